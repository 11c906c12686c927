"""The indicators on a structure's card: one for each kind of check.

The severity of an indicator comes from the checks and alarm episodes of its kind. Measurements supply only its text.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from morfast.assessment.findings import Findings
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Episode, ReasonKind, Status
from morfast.report.formatting import (
    TimeFormatter,
    format_count,
    format_interval,
    format_number,
    format_percent,
    format_unit,
)

type IndicatorSeverity = Literal["alarm", "warning", "unknown", "good"]
"""Selects the colour and icon. Each value is a class in templates/report.css."""

type _IndicatorText = tuple[str, str]
"""The value and the detail of an indicator."""

type _Describer = Callable[[Findings, list[Detection]], _IndicatorText]
"""Describes one kind from the findings, and from the detections of that kind that require action."""

SEVERITY_BY_STATUS: dict[Status, IndicatorSeverity] = {
    Status.INSPECT: "alarm",
    Status.REVIEW: "alarm",
    Status.RESTORE_DATA: "warning",
    Status.REPAIR_GAUGE: "warning",
    Status.CHECK_MODEL: "warning",
    Status.NOT_EVALUATED: "unknown",
    Status.NO_ACTION: "good",
}

_MAX_LISTED_NAMES = 3


@dataclass(frozen=True)
class SummaryIndicator:
    """One result in a summary: structure, limits, fatigue, gauges, data or intervals."""

    label: str
    severity: IndicatorSeverity
    value: str
    detail: str = ""


def list_indicators(findings: Findings, time_formatter: TimeFormatter) -> list[SummaryIndicator]:
    """List the indicators that apply to a structure.

    Args:
        findings: The assessment of the period.
        time_formatter: The time zone of the indicators' texts.
    """
    kinds = {check.kind for check in findings.checks} | {episode.detection.kind for episode in findings.alarms}
    indicators = [_create_indicator(findings, "structure", "Structure", _describe_structure)]
    if "limit" in kinds:
        indicators.append(_create_indicator(findings, "limit", "Limits", _describe_limits))
    elif findings.events:
        indicators.append(SummaryIndicator("Limits", "unknown", "None set", _describe_peak(findings)))
    if "fatigue" in kinds:
        indicators.append(_create_indicator(findings, "fatigue", "Fatigue", _describe_fatigue))
    if "gauge" in kinds:
        indicators.append(_create_indicator(findings, "gauge", "Gauges", _describe_gauges))
    indicators.append(
        _create_indicator(findings, "data", "Data", lambda _, alarms: _describe_data(findings, alarms, time_formatter))
    )
    if "intervals" in kinds:
        indicators.append(_create_indicator(findings, "intervals", "Intervals", _describe_intervals))
    return indicators


def get_episode_severity(episode: Episode) -> IndicatorSeverity:
    """Return the severity of an episode. One that no longer requires action is history, which is never green."""
    return SEVERITY_BY_STATUS[episode.detection.status] if episode.requires_action else "unknown"


def get_check_severity(check: CheckResult, findings: Findings) -> IndicatorSeverity:
    """Return the severity of a check.

    Args:
        check: One of `findings.checks`.
        findings: The assessment of the period. A passed check is good only while its data is current.
    """
    if check.outcome == CheckOutcome.PASSED:
        return "unknown" if findings.period is None or findings.freshness.stale else "good"
    if check.outcome == CheckOutcome.NOT_EVALUATED:
        return "unknown"
    statuses = [
        episode.detection.status
        for episode in findings.alarms
        if episode.requires_action and episode.detection in check.detections
    ]
    statuses += [reason.status for reason in findings.reasons if reason.text == check.text]
    return _get_most_urgent_severity(statuses)


def get_overall_coverage(findings: Findings) -> float | None:
    """Return the empirical coverage at the check gauges, or by leave-one-out prediction if there are none."""
    comparison = findings.trust.checks or findings.trust.leave_one_out
    return comparison.overall.coverage.get(findings.trust.level) if comparison else None


def _create_indicator(findings: Findings, kind: ReasonKind, label: str, describe: _Describer) -> SummaryIndicator:
    episodes = [episode for episode in findings.alarms if episode.detection.kind == kind]
    alarms = [episode.detection for episode in episodes if episode.requires_action]
    if alarms:
        severity = _get_most_urgent_severity(alarm.status for alarm in alarms)
        return SummaryIndicator(label, severity, *describe(findings, alarms))

    checks = [check for check in findings.checks if check.kind == kind]
    unevaluated = [check for check in checks if check.outcome == CheckOutcome.NOT_EVALUATED]
    failed = [check for check in checks if check.outcome == CheckOutcome.FAILED]
    failed_names = _join_names(check.name for check in failed)
    # A check that failed without an alarm has a reason of its own.
    severity = _get_most_urgent_severity(reason.status for reason in findings.reasons if reason.kind == kind)
    if failed and severity in ("alarm", "warning"):
        return SummaryIndicator(label, severity, "Check failed", failed_names)
    if len(unevaluated) == len(checks) or findings.period is None:
        return SummaryIndicator(label, "unknown", "Not evaluated")
    if unevaluated:
        detail = f"not evaluated: {_join_names(check.name for check in unevaluated)}"
        return SummaryIndicator(label, "unknown", "Partly evaluated", detail)
    if failed:
        is_acknowledged = any(episode.acknowledgement for episode in episodes)
        return SummaryIndicator(label, "unknown", "Acknowledged" if is_acknowledged else "Check failed", failed_names)
    return SummaryIndicator(label, get_check_severity(checks[0], findings), *describe(findings, []))


def _get_most_urgent_severity(statuses: Iterable[Status]) -> IndicatorSeverity:
    """Return the severity of the most urgent status, or "unknown" if none requires action."""
    return SEVERITY_BY_STATUS[min([Status.NOT_EVALUATED, *statuses], key=lambda status: status.rank)]


def _join_names(names: Iterable[str]) -> str:
    """Join the first few distinct, non-empty names."""
    distinct_names = [name for name in dict.fromkeys(names) if name]
    text = ", ".join(distinct_names[:_MAX_LISTED_NAMES])
    return f"{text} and others" if len(distinct_names) > _MAX_LISTED_NAMES else text


def _describe_structure(_findings: Findings, alarms: list[Detection]) -> _IndicatorText:
    if alarms:
        return "Change found", _join_names(alarm.subject for alarm in alarms) or format_count(len(alarms), "alarm")
    return "No change found", "against the reference period"


def _describe_peak(findings: Findings) -> str:
    peak = findings.events[0]
    return f"peak {format_number(peak.mean)} ({format_unit(peak.units)}) at {peak.hotspot}"


def _describe_limits(findings: Findings, alarms: list[Detection]) -> _IndicatorText:
    evaluated_limits = [check for check in findings.limits if not check.not_evaluated]
    utilisations = {check.hotspot: check.utilisation for check in evaluated_limits if check.utilisation}
    if alarms:
        # An alarm may be on a channel's level, or date from before the period, so the utilisation may not show it.
        return "May be exceeded", _join_names(alarm.subject for alarm in alarms)
    if not utilisations:
        return "Not exceeded", ""
    hotspot = max(utilisations, key=lambda name: utilisations[name].median)
    utilisation = utilisations[hotspot]
    detail = f"at {hotspot}"
    if format_percent(utilisation.lower) != format_percent(utilisation.upper):
        detail = f"{format_interval(utilisation, format_percent)}, {detail}"
    return f"{format_percent(utilisation.median)} used", detail


def _describe_fatigue(findings: Findings, alarms: list[Detection]) -> _IndicatorText:
    if alarms:
        return "Short life", _join_names(alarm.subject for alarm in alarms)
    lives = [(item.governing_years.lower, item.hotspot) for item in findings.fatigue if item.governing_years]
    years, hotspot = min(lives, default=(math.inf, ""))
    if math.isinf(years):
        return "No damage", "in this record"
    return "Life sufficient", f"at least {format_number(years, 2)} years, at {hotspot}"


def _describe_gauges(findings: Findings, alarms: list[Detection]) -> _IndicatorText:
    if alarms:
        subjects = [alarm.subject for alarm in alarms]
        return f"{len(set(subjects))} faulty" if all(subjects) else "Fault found", _join_names(subjects)
    past_faults = [item for item in findings.alarms if item.detection.kind == "gauge" and not item.is_withdrawn]
    if past_faults:
        return "No fault now", f"{format_count(len(past_faults), 'earlier fault')} ended"
    return "No fault found", ""


def _describe_data(findings: Findings, alarms: list[Detection], time_formatter: TimeFormatter) -> _IndicatorText:
    freshness = findings.freshness
    if freshness.last_frame is None:
        return "None", "in this period"
    detail = f"last {time_formatter.format_minute(freshness.last_frame)}"
    if freshness.stale:
        return "Stale", detail
    if alarms:
        return "Incomplete" if any(alarm.cause == "gaps" for alarm in alarms) else "Problem found", detail
    return f"{format_percent(freshness.availability)} complete", detail


def _describe_intervals(findings: Findings, alarms: list[Detection]) -> _IndicatorText:
    assessment = findings.trust
    coverage = get_overall_coverage(findings)
    detail = ""
    if coverage is not None:
        check_gauge_count = len(assessment.checks.gauges) if assessment.checks else 0
        source = f"at {format_count(check_gauge_count, 'check gauge')}" if check_gauge_count else "of left-out readings"
        detail = f"the {format_percent(assessment.level)} interval covers {format_percent(coverage)} {source}"
    if comparison := assessment.checks or assessment.leave_one_out:
        # An interval can cover by being wide, so the coverage alone says nothing of the accuracy.
        detail += f"; the error there is {format_percent(comparison.overall.error)}"
    if alarms:
        return "Do not hold", detail
    return "Hold, but wide" if assessment.verdict == "too wide" else "Hold", detail
