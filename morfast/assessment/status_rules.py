"""The rules that derive the required action from findings.

Only a structure that passed every check, and has no alarm that awaits acknowledgement, requires no action.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from morfast.assessment.findings import Findings, Peak, PeriodComparison, Reason, Status
from morfast.assessment.time_text import format_minute, format_time_length
from morfast.assessment.verdict import CheckOutcome, CheckResult, Episode, ReasonKind
from morfast.periods import Period

MIN_REPORTED_LOAD_RATIO = 1.25
"""Heavier loads are mentioned only above this ratio to the reference period, as loads always vary somewhat."""

_STATUS_OF_FAILED_CHECK: dict[ReasonKind, Status] = {
    "structure": Status.INSPECT,
    "limit": Status.REVIEW,
    "fatigue": Status.REVIEW,
    "data": Status.RESTORE_DATA,
    "gauge": Status.REPAIR_GAUGE,
    "intervals": Status.CHECK_MODEL,
    "traffic": Status.REVIEW,
}
"""The status that a failed check gives, by its kind, if none of its detections accounts for the failure."""


def list_reasons(findings: Findings) -> list[Reason]:
    """List the causes of a structure's status from its checks and alarms: at least one, most urgent first."""
    reasons = [*_list_alarm_reasons(findings.alarms), *_list_check_reasons(findings.checks)]
    # One cause, such as outdated results, can give many checks the same text.
    reasons_by_text: dict[str, Reason] = {}
    for reason in sorted(reasons, key=lambda reason: reason.status.rank):
        reasons_by_text.setdefault(reason.text, reason)
    if reasons_by_text:
        return list(reasons_by_text.values())
    # Any check that failed did so on alarms that have since ended and been acknowledged.
    if any(check.kind == "structure" for check in findings.checks):
        return [_create_no_action_reason(findings)]
    text = "No check on the structure itself could be made. Run `morfast run`, and then `morfast check`."
    return [Reason(Status.NOT_EVALUATED, "structure", "unevaluated:structure", text)]


def compare_periods(status: Status, events: Sequence[Peak], period: Period, previous: Findings) -> PeriodComparison:
    """Compare the status and the largest event with those of the preceding period.

    Args:
        status: The current status.
        events: The events of `period`, largest first.
        period: The latest period.
        previous: The findings of the preceding period, which has readings.

    Returns:
        The comparison, with its text for the user.
    """
    assert previous.period is not None
    text = "The same status as" if status == previous.status else f"Was “{previous.status}”"
    text += f" in the {format_time_length(previous.period.duration_ns)} to {format_minute(previous.period.end)}."
    peak_ratio = None
    previous_peaks = {peak.hotspot: abs(peak.mean) for peak in previous.peaks}
    if events and previous_peaks.get(events[0].hotspot):
        peak_ratio = abs(events[0].mean) / previous_peaks[events[0].hotspot]
        text += (
            f" The peak at {events[0].hotspot} in the last {format_time_length(period.duration_ns)} is "
            f"{peak_ratio:.2f} times what it was then."
        )
    return PeriodComparison(previous.period, previous.status, text, peak_ratio)


def _list_alarm_reasons(episodes: Sequence[Episode]) -> list[Reason]:
    """Give one reason for each matter, which describes its worst episode. Active matters come first."""
    episodes_by_matter = defaultdict(list)
    for episode in sorted(episodes, key=_rank_episode):
        if episode.requires_action:
            episodes_by_matter[episode.detection.matter].append(episode)
    reasons = []
    for worst, *others in episodes_by_matter.values():
        detection = worst.detection
        text = detection.text
        if others:
            first_onset_ns = min(episode.detection.onset_ns for episode in (worst, *others))
            text += f" It is one of {len(others) + 1} such alarms since {format_minute(first_onset_ns)}."
        if not worst.is_active:
            text += f" Alarm {worst.id} has ended, and awaits acknowledgement."
        reasons.append(Reason(detection.status, detection.kind, detection.key, text))
    return reasons


def _rank_episode(episode: Episode) -> tuple[int, bool, float, int]:
    detection = episode.detection
    return detection.status.rank, not episode.is_active, -detection.magnitude, -detection.raised_ns


def _list_check_reasons(checks: Sequence[CheckResult]) -> Iterator[Reason]:
    """Yield a reason for each check that is not evaluated, or that failed without raising an alarm."""
    for check in checks:
        has_alarm = any(item.cleared_ns is None or item.needs_acknowledgement for item in check.detections)
        if check.outcome == CheckOutcome.NOT_EVALUATED:
            yield Reason(Status.NOT_EVALUATED, check.kind, f"unevaluated:{check.name}", check.text)
        elif check.outcome == CheckOutcome.FAILED and not has_alarm:
            yield Reason(_STATUS_OF_FAILED_CHECK[check.kind], check.kind, f"failed:{check.name}", check.text)


def _create_no_action_reason(findings: Findings) -> Reason:
    text = "The structure behaves as in its reference period, and every check passed."
    if any(check.outcome == CheckOutcome.FAILED for check in findings.checks):
        text = "The alarms in this period have ended and been acknowledged, and every other check passed."
    load_ratio = findings.health.load_ratio
    if load_ratio and load_ratio > MIN_REPORTED_LOAD_RATIO:
        text += f" Loads were heavier: {load_ratio:.1f} times the reference period's response."
    return Reason(Status.NO_ACTION, "traffic", "sound", text)
