"""The findings of any period: data freshness, health, interval coverage, peaks, limits and fatigue."""

from dataclasses import replace
from time import time_ns

import numpy as np

from morfast.assessment.availability import AvailabilityCurve, find_outages
from morfast.assessment.coverage import evaluate_coverage, evaluate_recent_coverage, summarise_coverage
from morfast.assessment.findings import CoverageAssessment, DataFreshness, Findings, LimitCheck, PeriodComparison
from morfast.assessment.limits import Limit, UtilisationIntervals, create_unevaluated_check, evaluate_limit
from morfast.assessment.peaks import PeakSelection, select_peaks
from morfast.assessment.status_rules import compare_periods
from morfast.assessment.verdict import CheckOutcome, CheckResult
from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, LATEST, Period
from morfast.queries.aggregates.merged_statistics import PeriodStatistics
from morfast.queries.alarms import add_verdict
from morfast.queries.assessment_statistics import list_limits
from morfast.queries.checks.data import NO_READINGS_TEXT, RESULTS_CHECK_NAME
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.checks.registry import run_all_checks
from morfast.queries.checks.signal_quality import merge_signal_quality
from morfast.queries.displaced_readings import assess_displaced_readings
from morfast.queries.fatigue_findings import add_fatigue_findings
from morfast.queries.health import evaluate_health
from morfast.queries.models import ModelVersion
from morfast.queries.period_statistics import (
    find_assessed_model,
    list_record_windows,
    merge_period_statistics,
)
from morfast.queries.record_extent import (
    find_last_reading_ns,
    get_record_period,
    list_logged_periods,
    load_logged_record,
)
from morfast.store import Window, cached_snapshot
from morfast.store.series_metadata import ConditionedMetadata, SeriesName, is_provisional

RECENT_CHANGE_NS = 7 * DAY
"""A report on the whole record compares its last week, or its last half if that is shorter, with the time before."""


def compute_findings(context: StructureContext, period: Period, now_ns: int | None = None) -> Findings:
    """Compute the findings of a period, and their change since the preceding period.

    Args:
        context: The structure.
        period: The period, whose ends are resolved as in `evaluate_period`.
        now_ns: The current time, which decides whether the readings are stale. The default is the system time.

    Returns:
        The findings, whose `period` is None if there are no readings in `period`.
    """
    with cached_snapshot():
        findings = evaluate_period(context, period, time_ns() if now_ns is None else now_ns)
        findings = _add_tracked_modes(context, findings)
        if findings.period is None or not findings.freshness.frames:
            return findings
        return replace(findings, change=_compare_with_previous_period(context, period, findings))


def evaluate_period(context: StructureContext, requested_period: Period, now_ns: int) -> Findings:
    """Compute the findings of a period, without the comparison with the preceding one.

    Args:
        context: The structure.
        requested_period: The period. It starts no earlier than the record. An open end becomes that of the readings,
            and an end in the future becomes the present.
        now_ns: The current time, which decides whether the readings are stale.

    Returns:
        The findings, whose `period` is None if there are no readings in `requested_period`.
    """
    with cached_snapshot():
        findings = _evaluate_readings(context, requested_period, now_ns)
        if findings.period and (model_version := find_assessed_model(context, findings.period)):
            period = findings.period
            findings = replace(findings, health=evaluate_health(context, period))
            findings = _add_estimate_findings(context, model_version, findings, period)
            if requested_period.end == LATEST:
                findings = replace(findings, trust=evaluate_recent_coverage(findings.trust))
        checks = run_all_checks(CheckInputs(context, requested_period, findings, now_ns))
        findings = merge_signal_quality(replace(findings, checks=checks))
        checks = _revoke_unearned_passes(findings.checks, has_readings=findings.period is not None)
        return add_verdict(context, replace(findings, checks=checks), requested_period)


def _add_tracked_modes(context: StructureContext, findings: Findings) -> Findings:
    series = context.store.get_series(SeriesName.MODE_TRACKS)
    if findings.period is None or not (days := series.list_windows(findings.period)):
        return findings
    # A structure with no accelerometer imports nothing of the modal package.
    from morfast.queries.paired_modes import list_tracked_modes

    return replace(findings, modes=list_tracked_modes(context, days[-1].period))


def _compare_with_previous_period(
    context: StructureContext, requested_period: Period, findings: Findings
) -> PeriodComparison | None:
    """Compare a period with the one of equal length before it, or the record's latest part with the part before it."""
    period = findings.period
    if period is None or (model_version := find_assessed_model(context, period)) is None:
        return None
    events = findings.events
    previous_period = Period(period.start - period.duration_ns, period.start)
    if requested_period.start != period.start:
        parts = _select_last_two_parts(list_record_windows(context, model_version, period), period)
        if parts is None:
            return None
        previous_period, period = parts
        statistics = merge_period_statistics(context, model_version, period)
        events = _select_peaks(context, model_version, statistics).events if statistics.frame_count else []
    previous_findings = evaluate_period(context, previous_period, now_ns=previous_period.end)
    if not previous_findings.freshness.frames:
        return None
    return compare_periods(findings.status, events, period, previous_findings)


def _select_last_two_parts(windows: list[Window], period: Period) -> tuple[Period, Period] | None:
    """Return the periods of the recent windows and of as many before them, the earlier first.

    Whole windows need not be assessed again, and counting them skips a gap between two campaigns.
    """
    if len(windows) < 2:
        return None
    recent_start_ns = windows[-1].period.clip_to(period).end - min(RECENT_CHANGE_NS, period.duration_ns // 2)
    count = max(sum(window.period.start >= recent_start_ns for window in windows[1:]), 1)
    previous, latest = (
        Period.from_union(window.period for window in part).clip_to(period)
        for part in (windows[-2 * count : -count], windows[-count:])
    )
    return previous, latest


def _select_peaks(
    context: StructureContext, model_version: ModelVersion, statistics: PeriodStatistics
) -> PeakSelection:
    table = model_version.hotspot_table
    event_count = context.settings.assessment.events
    return select_peaks(statistics.peaks_by_window, list(table.index), list(table.units), event_count)


def _evaluate_readings(context: StructureContext, requested_period: Period, now_ns: int) -> Findings:
    """Return the findings that need no model: the period with its ends resolved, and the freshness."""
    logged_periods = list_logged_periods(context, requested_period)
    record = load_logged_record(context)
    record_period = get_record_period(context)
    if not (logged_periods and record and record_period):
        return Findings(context.name)
    logged_period = Period.from_union(logged_periods)
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(logged_period)
    # The last frame represents a step of time.
    covered_end_ns = logged_period.end
    if windows:
        last_frames = ConditionedMetadata.from_window(windows[-1]).covered_period.clip_to(windows[-1].period)
        covered_end_ns = max(covered_end_ns, last_frames.end)
    end_ns = covered_end_ns
    if requested_period.end != LATEST:
        # Whole hours keep a report the same from one run to the next.
        present_ns = now_ns if requested_period.end <= now_ns else now_ns - now_ns % HOUR
        end_ns = min(requested_period.end, max(covered_end_ns, present_ns))
    period = Period(max(requested_period.start, record_period.start), end_ns)

    # A timestamp in the future comes from a wrong clock, and must not hide that the logger has stopped.
    past_ends_ns = [logged.end for logged in logged_periods if logged.start <= now_ns]
    last_frame_ns = max(past_ends_ns, default=logged_period.end) - 1
    if last_frame_ns >= requested_period.end:
        # The period ends within a window, and perhaps within an outage.
        last_frame_ns = find_last_reading_ns(context, requested_period)
    outages = find_outages(record.spans, record.max_silence_ns, min(now_ns, requested_period.end - 1))
    freshness = DataFreshness(
        last_frame=last_frame_ns,
        stale=not past_ends_ns or any(outage.cleared_ns is None for outage in outages),
        availability=AvailabilityCurve(record.spans).compute_availability(period),
        provisional=any(map(is_provisional, windows)),
    )
    return Findings(context.name, period, freshness=freshness)


def _revoke_unearned_passes(checks: list[CheckResult], has_readings: bool) -> list[CheckResult]:
    """Mark the passed checks as not evaluated if the period has no readings, or if its results are out of date."""
    results_check = next(check for check in checks if check.name == RESULTS_CHECK_NAME)
    is_outdated = results_check.outcome == CheckOutcome.NOT_EVALUATED
    if has_readings and not is_outdated:
        return checks
    text = results_check.text if is_outdated else NO_READINGS_TEXT
    return [
        replace(check, outcome=CheckOutcome.NOT_EVALUATED, text=text, detectable_change="")
        if check.outcome == CheckOutcome.PASSED
        else check
        # The check that causes this comes first, so that it gives the reason its key.
        for check in sorted(checks, key=lambda check: check is not results_check)
    ]


def _add_estimate_findings(
    context: StructureContext, model_version: ModelVersion, findings: Findings, period: Period
) -> Findings:
    """Return `findings` with the parts that come from the assessed estimates."""
    table = model_version.hotspot_table
    settings = context.settings
    statistics = merge_period_statistics(context, model_version, period)
    if statistics.frame_count:
        _add_displaced_readings(context, model_version, period, statistics)
    availability = min(statistics.observed_ns / period.duration_ns, 1.0)
    findings = replace(
        findings,
        freshness=replace(findings.freshness, availability=availability, frames=statistics.frame_count),
        trust=_evaluate_interval_coverage(model_version, statistics, settings.interval),
    )
    findings = add_fatigue_findings(context, model_version, findings, period, statistics)
    findings = _add_limit_findings(list_limits(table, settings.thermal), findings, statistics, settings.interval)
    if not statistics.frame_count:
        return findings
    peaks, events = _select_peaks(context, model_version, statistics)
    return replace(findings, peaks=peaks, events=events)


def _add_displaced_readings(
    context: StructureContext, model_version: ModelVersion, period: Period, statistics: PeriodStatistics
) -> None:
    """Add the peaks and utilisations of displaced recordings to `statistics`, each as if it were another window."""
    for peaks, limit_intervals in assess_displaced_readings(context, model_version, period):
        statistics.peaks_by_window.append(peaks)
        for hotspot, intervals in limit_intervals.items():
            statistics.limit_intervals_by_hotspot.setdefault(hotspot, []).append(intervals)


def _evaluate_interval_coverage(
    model_version: ModelVersion, statistics: PeriodStatistics, level: float
) -> CoverageAssessment:
    checks = summarise_coverage(statistics.check_coverage_by_day, model_version.check_channels, level)
    leave_one_out = summarise_coverage(statistics.leave_one_out_coverage_by_day, model_version.sensor_channels, level)
    return evaluate_coverage(level, checks, leave_one_out)


def _add_limit_findings(
    limits: list[Limit], findings: Findings, statistics: PeriodStatistics, level: float
) -> Findings:
    """Return `findings` with the limit checks, highest utilisation first, and the exceedances in order of time."""
    checks = []
    exceedances = []
    for limit in limits:
        intervals_by_window = statistics.limit_intervals_by_hotspot.get(limit.hotspot)
        if not (limit.is_evaluable and intervals_by_window):
            checks.append(create_unevaluated_check(limit))
            continue
        whole_windows = UtilisationIntervals.concatenate(intervals[:1] for intervals in intervals_by_window)
        possible_exceedances = UtilisationIntervals.concatenate(intervals[1:] for intervals in intervals_by_window)
        check, limit_exceedances = evaluate_limit(limit, whole_windows, possible_exceedances, level)
        checks.append(check)
        exceedances += limit_exceedances
    checks.sort(key=_get_median_utilisation, reverse=True)
    exceedances.sort(key=lambda exceedance: exceedance.period)
    return replace(findings, limits=checks, exceedances=exceedances)


def _get_median_utilisation(check: LimitCheck) -> float:
    return check.utilisation.median if check.utilisation else -np.inf
