"""Check whether gauges saturate, and whether flagged samples could hide an exceedance."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from morfast.assessment.findings import Exceedance
from morfast.assessment.time_text import format_minute
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, MINUTE, Period
from morfast.queries.assessment_statistics import list_evaluable_limits
from morfast.queries.checks.hotspot_checks import Ambiguity, format_check_name
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.flagged_samples import AmbiguousFrame, list_period_ambiguous_frames
from morfast.queries.models import ModelVersion
from morfast.queries.readings import get_times_ns
from morfast.store import Window
from morfast.store.series_metadata import BaselineMetadata, SeriesName

MIN_CLIPPED_SAMPLES = 8
"""A gauge saturates once this many of its samples in one window are clipped. Fewer can be equal by chance."""
SATURATION_HOLD_NS = DAY
"""Only the heaviest loads saturate a gauge, so the fault has ended only after this long without clipping."""
MAX_AMBIGUITY_GAP_NS = HOUR
"""Ambiguous frames that are no further apart belong to one episode."""


class _ClippedMinute(NamedTuple):
    time_ns: int
    channel: str


def check_saturation(context: StructureContext, period: Period) -> list[CheckResult]:
    """Report the gauges that saturate as one fault, whether or not a limit is near.

    Args:
        context: The structure.
        period: The period of the findings.

    Returns:
        One result, or none if no gauge saturated.
    """
    searched_period = period.add_margins(before_ns=SATURATION_HOLD_NS)
    minutes = [
        minute
        for window in _list_flagged_windows(context, searched_period)
        for minute in _list_clipped_minutes(context, window)
        if searched_period.start <= minute.time_ns < period.end
    ]
    detections = []
    for group in _group_by_time(minutes, lambda minute: minute.time_ns, SATURATION_HOLD_NS):
        channels = sorted({minute.channel for minute in group})
        end_ns = group[-1].time_ns + SATURATION_HOLD_NS
        detections.append(
            Detection(
                kind="gauge",
                cause="saturation",
                subject="",
                status=Status.REPAIR_GAUGE,
                onset_ns=group[0].time_ns,
                raised_ns=group[0].time_ns,
                cleared_ns=end_ns if end_ns < period.end else None,
                text=f"{', '.join(channels)} saturated, last at {format_minute(group[-1].time_ns)}. "
                "Widen the range of the logger, or the `range` setting.",
                magnitude=len(channels),
                evidence={"channels": ", ".join(channels)},
            )
        )
    if not detections:
        return []
    text = "No gauge has saturated in the last 24 hours."
    return [CheckResult.from_detections("Saturation", "gauge", detections, text, f"{MIN_CLIPPED_SAMPLES} samples")]


def check_flagged_samples(inputs: CheckInputs, model_version: ModelVersion, period: Period) -> list[CheckResult]:
    """Evaluate each limit again with the flagged samples that a load could have caused.

    Args:
        inputs: The structure and its findings.
        model_version: The model of the findings.
        period: The period of the findings.

    Returns:
        A failed result for each limit that may have been exceeded unseen, or else one passed result.
    """
    thermal = inputs.context.settings.thermal
    limits = list_evaluable_limits(model_version.hotspot_table, thermal)
    if not limits:
        return []
    frames = [
        frame
        for frame in list_period_ambiguous_frames(inputs.context, period, model_version, limits)
        if not _is_logged(frame, inputs.findings.exceedances)
    ]
    results: list[CheckResult] = []
    for limit in limits:
        groups: list[list[AmbiguousFrame]] = []
        for cause in ("saturation", "flagged"):
            matching = [frame for frame in frames if (frame.hotspot, frame.cause) == (limit.hotspot, cause)]
            groups += _group_by_time(matching, lambda frame: frame.time_ns, MAX_AMBIGUITY_GAP_NS)
        if groups:
            detections = list(map(_describe_ambiguity, groups))
            ambiguity = Ambiguity(
                format_check_name("limit", limit.hotspot),
                "limit",
                CheckOutcome.FAILED,
                detections[-1].text,
                detections=detections,
                hotspot=limit.hotspot,
                reason=_explain_ambiguity(_find_worst_frame(groups[-1])),
            )
            results.append(ambiguity)
    text = "No flagged sample hides an exceedance."
    detectable_change = "an exceedance in clipped samples, or in flagged samples with the pattern of a load"
    return results or [CheckResult("Flagged samples", "limit", CheckOutcome.PASSED, text, detectable_change)]


def _list_flagged_windows(context: StructureContext, period: Period) -> list[Window]:
    windows = context.store.get_series(SeriesName.BASELINE).list_windows(period)
    return [window for window in windows if BaselineMetadata.from_window(window).has_flagged_response]


def _list_clipped_minutes(context: StructureContext, window: Window) -> list[_ClippedMinute]:
    """List each gauge's minutes with clipping, from the one in which it reaches `MIN_CLIPPED_SAMPLES` in the window."""
    minutes = context.store.get_series(SeriesName.BASELINE).load_window(window, ["flagged"])
    counts = minutes["flagged"].sel(flag="clipped").values
    rows, columns = np.nonzero((counts > 0) & (counts.cumsum(axis=0) >= MIN_CLIPPED_SAMPLES))
    pairs = zip(get_times_ns(minutes)[rows].tolist(), minutes["channel"].values[columns].tolist(), strict=True)
    return [_ClippedMinute(*pair) for pair in pairs]


def _is_logged(frame: AmbiguousFrame, exceedances: Iterable[Exceedance]) -> bool:
    """Return whether the estimates already show an exceedance of that limit at about the frame's time."""
    period = Period(frame.time_ns - MINUTE, frame.time_ns + MINUTE)
    return any(item.peak.hotspot == frame.hotspot and item.period.overlaps(period) for item in exceedances)


def _group_by_time[Item](items: Iterable[Item], get_time: Callable[[Item], int], max_gap_ns: int) -> list[list[Item]]:
    groups: list[list[Item]] = []
    for item in items:
        if not groups or get_time(item) - get_time(groups[-1][-1]) > max_gap_ns:
            groups.append([])
        groups[-1].append(item)
    return groups


def _find_worst_frame(frames: Sequence[AmbiguousFrame]) -> AmbiguousFrame:
    return max(frames, key=lambda frame: frame.utilisation)


def _explain_ambiguity(frame: AmbiguousFrame) -> str:
    channels = ", ".join(frame.channels)
    time = format_minute(frame.time_ns)
    if frame.cause == "saturation":
        return f"{channels} saturated at {time}, and the utilisation may have reached {frame.utilisation:.0%}"
    return (
        f"the flagged samples of {channels} at {time} have the pattern of a load, "
        f"and give a utilisation of {frame.utilisation:.0%} if they are real"
    )


def _describe_ambiguity(frames: Sequence[AmbiguousFrame]) -> Detection:
    worst = _find_worst_frame(frames)
    return Detection(
        kind="limit",
        cause=worst.cause,
        subject=worst.hotspot,
        status=Status.REVIEW,
        onset_ns=frames[0].time_ns,
        raised_ns=frames[0].time_ns,
        cleared_ns=frames[-1].time_ns + 1,
        text=f"{worst.hotspot} may have passed its limit: {_explain_ambiguity(worst)}.",
        magnitude=worst.utilisation,
        # The readings neither confirm nor refute the exceedance.
        certainty=0.5,
        evidence={"utilisation": worst.utilisation, "channels": ", ".join(worst.channels)},
    )
