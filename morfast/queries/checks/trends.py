"""Check the trends: lasting changes that the environment does not explain, and the owner's rules."""

from morfast.assessment.time_text import format_minute, format_time_length
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection
from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, Period
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.trend_detections import format_channels, format_quantity, list_trend_detections
from morfast.settings.trends import is_channel_match
from morfast.store.series_metadata import SeriesName
from morfast.store.trend_serialisation import TrendMetadata
from morfast.trends.changes import MIN_RUN_ROW_COUNT, SEVERE_RATIO
from morfast.trends.references import REFIT_AGES_NS
from morfast.trends.state import ChangeShape, Excursion

TRENDS_CHECK_NAME = "Trends"
RECENT_WINDOW_COUNT = 8
"""The latest windows are read together, because a slow sensor is absent from most days."""


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check the structure's trends, the zeros of its gauges, and the owner's rules."""
    context = inputs.context
    period = inputs.findings.period
    if period is None:
        return []
    all_windows = context.store.get_series(SeriesName.TRENDS).list_windows(Period(end=period.end))
    windows = [window for window in all_windows if window.period.overlaps(period)]
    recent = [TrendMetadata.from_window(window) for window in windows[-RECENT_WINDOW_COUNT:]]
    detections = list_trend_detections(all_windows, period, context.settings.trends.false_alarms_per_year)
    by_kind = {kind: [item for item in detections if item.kind == kind] for kind in ("structure", "gauge", "limit")}

    results = []
    if recent:
        is_reference_frozen = bool(context.settings.list_reference_periods())
        is_reference_frozen |= windows[-1].period.start - all_windows[0].period.start > REFIT_AGES_NS[-1]
        results += _check_structure(context, recent, period, by_kind["structure"], is_reference_frozen)
    else:
        text = "Its trends have not been computed for this period: run `morfast reconstruct`."
        results.append(CheckResult(TRENDS_CHECK_NAME, "structure", CheckOutcome.NOT_EVALUATED, text))
    if by_kind["gauge"]:
        text = "Each gauge that moved alone is steady again."
        results.append(CheckResult.from_detections("Gauge zeros", "gauge", by_kind["gauge"], text))
    if context.settings.trends.rules:
        channels = {channel for window in windows for channel in TrendMetadata.from_window(window).rule_channels}
        results.append(_check_rules(context, channels, by_kind["limit"]))
    return results


def _check_structure(
    context: StructureContext,
    recent: list[TrendMetadata],
    period: Period,
    detections: list[Detection],
    is_reference_frozen: bool,
) -> list[CheckResult]:
    if detections:
        return [CheckResult.from_detections(TRENDS_CHECK_NAME, "structure", detections, "")]
    has_structural_channels = any(
        item.tested_count or item.unmodelled_channels or item.missing_inputs for item in recent
    )
    if not has_structural_channels:
        return []
    if skip_reason := _explain_not_evaluated(context, recent, period, is_reference_frozen):
        return [CheckResult(TRENDS_CHECK_NAME, "structure", CheckOutcome.NOT_EVALUATED, skip_reason)]

    tolerances = {unit: bounds for item in recent for unit, bounds in item.tolerances.items()}
    sizes = []
    for unit, (lowest, highest) in sorted(tolerances.items()):
        lowest_text, highest_text = format_quantity(lowest), format_quantity(highest)
        sizes.append(
            format_quantity(highest, unit)
            if lowest_text == highest_text
            else f"{lowest_text} to {format_quantity(highest, unit)}"
        )
    text = "No channel has lastingly left the range that its reference period and the environment give."
    if unmodelled := recent[-1].unmodelled_channels:
        text += f" There are too few readings so far to test {format_channels(unmodelled)}."
    detectable_change = f"a shift of {', '.join(sizes)} that lasts a day, at the end of the period"
    return [CheckResult(TRENDS_CHECK_NAME, "structure", CheckOutcome.PASSED, text, detectable_change)]


def _explain_not_evaluated(
    context: StructureContext, recent: list[TrendMetadata], period: Period, is_reference_frozen: bool
) -> str:
    """Return why the trends cannot pass, or "" if they can."""
    latest = recent[-1]
    if not any(item.tested_count for item in recent) and latest.unmodelled_channels:
        return "Its trends are not evaluated: the reference period has too few readings."
    if latest.missing_inputs:
        return f"Its trends are not evaluated: {format_channels(latest.missing_inputs)} gave no readings."
    if is_reference_frozen and latest.unmodelled_channels and _is_reference_over(context, period):
        channels = format_channels(latest.unmodelled_channels)
        return (
            f"The trend of {channels} is not evaluated: the reference period has too few readings. "
            "Add a later period to `reference`, or list the channel in `trends.exclude`."
        )
    rises = [item for item in latest.state.changes if item.shape == ChangeShape.POSSIBLE_FROST and not item.cleared_ns]
    if rises := [item for item in rises if item.raised_ns < period.end]:
        return (
            f"Its trends are not evaluated: {format_channels(sorted(item.channel for item in rises))} rose from "
            f"{format_minute(min(item.onset_ns for item in rises))}. Frost does that, and so does a seized bearing. "
            "Log a thermometer to tell them apart."
        )
    excursions = {
        channel: excursion
        for channel, excursion in latest.state.excursions.items()
        if _is_suspicious(excursion, latest.last_ns or 0, context) and excursion.start_ns < period.end
    }
    if not excursions:
        return ""
    start_ns = min(excursion.start_ns for excursion in excursions.values())
    load_duration = format_time_length(round(context.settings.trends.load_hours * HOUR))
    return (
        f"Its trends are not evaluated: {format_channels(sorted(excursions))} left the expected range at "
        f"{format_minute(start_ns)}. A load can be told from a lasting change after {load_duration} to a day."
    )


def _is_reference_over(context: StructureContext, period: Period) -> bool:
    """Return whether a stated reference ended so long ago that it cannot be why a slow sensor lacks a model."""
    references = [item for item in context.settings.list_reference_periods() if item.start < period.end]
    return not references or period.end - references[-1].end > DAY


def _is_suspicious(excursion: Excursion, last_ns: int, context: StructureContext) -> bool:
    """Return whether an excursion is too long or too large to be noise, or a load that the limits already see."""
    ratio = abs(excursion.size) / excursion.tolerance
    # Noise cannot halve a shift of this size, so the load has ended.
    if excursion.miss_count and ratio >= SEVERE_RATIO:
        return False
    may_be_load = last_ns - excursion.start_ns < context.settings.trends.load_hours * HOUR
    # With a source, the sustained stage carries a moderate load to the hot spots.
    if may_be_load and context.settings.source and ratio < SEVERE_RATIO:
        return False
    if excursion.row_count >= MIN_RUN_ROW_COUNT:
        return ratio >= 1
    return excursion.row_count > 1 and ratio >= SEVERE_RATIO


def _check_rules(context: StructureContext, channels: set[str], detections: list[Detection]) -> CheckResult:
    patterns = context.settings.trends.rules
    unmatched = [pattern for pattern in patterns if not any(is_channel_match(name, pattern) for name in channels)]
    if unmatched and not detections:
        text = (
            f"The rule for {format_channels(unmatched)} is not evaluated: no such channel has readings in the period."
        )
        return CheckResult("Rules", "limit", CheckOutcome.NOT_EVALUATED, text)
    text = f"The readings of {format_channels(sorted(channels))} kept their rules."
    return CheckResult.from_detections("Rules", "limit", detections, text, "any reading that breaks a rule")
