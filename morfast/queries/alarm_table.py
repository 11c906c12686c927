"""A structure's alarm episodes as a table."""

from collections.abc import Sequence

import pandas as pd

from morfast.assessment.verdict import Episode
from morfast.context import StructureContext
from morfast.periods import ALWAYS, Period
from morfast.queries.alarm_log import AlarmLog
from morfast.queries.alarms import list_stored_episodes
from morfast.queries.findings import compute_findings


def list_episodes(context: StructureContext, period: Period) -> list[Episode]:
    """List the episodes of the structure `context` that overlap `period`, in the order in which they were raised.

    Where the `alarms` stage has never completed, as in a store of version 0.2.0, the checks are evaluated instead.
    """
    episodes = list_stored_episodes(context)
    if not episodes and not AlarmLog(context.store).load_state().inputs:
        episodes = compute_findings(context, ALWAYS).alarms
    return [episode for episode in episodes if episode.detection.overlaps(period)]


def load_alarm_table(context: StructureContext, period: Period) -> pd.DataFrame:
    """Return a row for each episode of the structure `context` that overlaps `period`. The columns are public."""
    episodes = list_episodes(context, period)
    detections = [episode.detection for episode in episodes]
    acknowledgements = [episode.acknowledgement for episode in episodes]
    columns = {
        "id": pd.Series([episode.id for episode in episodes], dtype="str"),
        "kind": pd.Series([item.kind for item in detections], dtype="str"),
        "status": pd.Series([item.status.value for item in detections], dtype="str"),
        "subject": pd.Series([item.subject for item in detections], dtype="str"),
        "onset": _to_datetimes([item.onset_ns for item in detections]),
        "raised": _to_datetimes([item.raised_ns for item in detections]),
        "cleared": _to_datetimes([item.cleared_ns for item in detections]),
        "acknowledged": _to_datetimes([item.time_ns if item else None for item in acknowledgements]),
        "acknowledged_by": pd.Series([item.name if item else None for item in acknowledgements], dtype="str"),
        "note": pd.Series([item.note if item else None for item in acknowledgements], dtype="str"),
        "withdrawn": pd.Series([episode.is_withdrawn for episode in episodes], dtype=bool),
        "cause": pd.Series([item.cause for item in detections], dtype="str"),
        "text": pd.Series([item.text for item in detections], dtype="str"),
        "magnitude": pd.Series([item.magnitude for item in detections], dtype=float),
        "certainty": pd.Series([item.certainty for item in detections], dtype=float),
        "evidence": pd.Series([item.evidence for item in detections], dtype=object),
    }
    return pd.DataFrame(columns)


def _to_datetimes(times_ns: Sequence[int | None]) -> pd.Series:
    # The times are converted one by one, because a list with None would pass through float64 and be rounded.
    timestamps = [pd.NaT if time_ns is None else pd.Timestamp(time_ns, tz="UTC") for time_ns in times_ns]
    return pd.Series(timestamps, dtype="datetime64[ns, UTC]")
