"""The model, settings and stored windows from which a structure's report is made."""

from morfast.context import StructureContext
from morfast.periods import ALWAYS, Period
from morfast.queries.alarms import list_stored_episodes
from morfast.queries.models import find_model_record, list_model_records
from morfast.queries.stage_results import get_stage_results
from morfast.report.formatting import TimeFormatter, format_count
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import SeriesName, is_provisional

_SERIES_LABELS = {
    SeriesName.CONDITIONED: "Conditioned readings",
    SeriesName.MODE_TRACKS: "Tracked modes",
    SeriesName.TRENDS: "Trends",
    SeriesName.SCREENING: "Gauge screening",
    SeriesName.SUSTAINED: "Sustained load",
    SeriesName.REGIMES: "Regimes",
    SeriesName.ESTIMATES: "Estimates",
    SeriesName.ASSESSMENT: "Assessment",
}


def describe_provenance(context: StructureContext, period: Period | None) -> dict[str, str]:
    """Describe the inputs of a report, using only the store's indexes.

    Args:
        context: The structure.
        period: The period of the report, or None for the whole record.

    Returns:
        A line of text for each label. Any change to what the report shows changes one of these lines.
    """
    period = period or ALWAYS
    raw_windows = [window for series in context.store.list_raw_series() for window in series.list_windows(period)]
    windows_by_label = {"Readings": raw_windows}
    for name, label in _SERIES_LABELS.items():
        windows_by_label[label] = context.store.get_series(name).list_windows(period)

    lines = {}
    if context.settings.source:
        lines["Model"] = _describe_models(context, windows_by_label[_SERIES_LABELS[SeriesName.ESTIMATES]])
    lines["Settings"] = compute_fingerprint(context.settings)
    for label, windows in windows_by_label.items():
        if windows:
            fingerprint = compute_fingerprint([window.fingerprint for window in windows])
            lines[label] = f"{fingerprint}, {format_count(len(windows), 'window')}"
    all_windows = [window for windows in windows_by_label.values() for window in windows]
    lines["Provisional"] = _describe_provisional_windows(context, all_windows, period)
    return lines


def fingerprint_report_inputs(context: StructureContext, period: Period) -> str:
    """Fingerprint everything that a report depends on.

    Args:
        context: The structure.
        period: The period of the report.

    Returns:
        A fingerprint that changes whenever the report must be written again.
    """
    parts: list[object] = [describe_provenance(context, period), get_stage_results(context)]
    episodes = [
        (episode.id, episode.detection.cleared_ns, episode.is_withdrawn, len(episode.acknowledgements))
        for episode in list_stored_episodes(context)
    ]
    # Without episodes the fingerprint is that of morfast 0.2.0, whose pages are then still current.
    return compute_fingerprint(*parts, *episodes)


def _describe_models(context: StructureContext, estimate_windows: list[Window]) -> str:
    """Name the models behind the estimates, which after a retraining need not include the current one."""
    current = find_model_record(context)
    if current is None:
        return "None"
    fingerprints = {window.inputs["model"] for window in estimate_windows} or {current.fingerprint}
    records = [current] if fingerprints == {current.fingerprint} else list_model_records(context)
    latest_records = {record.fingerprint: record for record in records if record.fingerprint in fingerprints}
    return "; ".join(
        f"Version {record.version}, method {record.method}, {record.fingerprint}" for record in latest_records.values()
    )


def _describe_provisional_windows(context: StructureContext, windows: list[Window], period: Period) -> str:
    provisional_periods = [window.period for window in windows if is_provisional(window)]
    if not provisional_periods:
        return "Nothing"
    extent = Period.from_union(provisional_periods).clip_to(period)
    extent_text = TimeFormatter(context.settings.timezone).format_period(extent)
    return f"Windows within {extent_text}. Later readings may still change their numbers."
