"""Check the coverage of the intervals."""

from morfast.assessment.coverage import MAX_SHORTFALL, RECENT_DAY_COUNT, find_undercovered_periods
from morfast.assessment.time_text import format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.periods import DAY, LATEST, Period
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.record_extent import get_record_period


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check the coverage of the intervals."""
    findings = inputs.findings
    trust = findings.trust
    period = findings.period
    if period is None or not findings.freshness.frames:
        return []
    if trust.verdict == "not evaluated":
        text = "The intervals are not evaluated: too few readings can be compared with them."
        return [CheckResult("Intervals", "intervals", CheckOutcome.NOT_EVALUATED, text)]

    failures = find_undercovered_periods(trust) if inputs.requested_period.end == LATEST else []
    detections = []
    for failure in failures:
        if failure.end == LATEST or _has_short_look_back(inputs, period, failure):
            continue
        text = f"The intervals were too narrow {format_time_span(max(failure.start, period.start), failure.end)}."
        detections.append(_create_detection(max(failure.start, period.start), failure.end, text))
    if trust.verdict == "fails":
        start_ns = failures[-1].start if failures and failures[-1].end == LATEST else period.start
        detections.append(_create_detection(max(start_ns, period.start), None, trust.text))
    detectable_change = f"a coverage {MAX_SHORTFALL * 100:g} points short"
    return [CheckResult.from_detections("Intervals", "intervals", detections, trust.text, detectable_change)]


def _has_short_look_back(inputs: CheckInputs, period: Period, failure: Period) -> bool:
    """Return whether a failure rests only on days whose look-back the start of the period has cut."""
    record_period = get_record_period(inputs.context)
    is_record_cut = record_period is not None and record_period.start < period.start
    return is_record_cut and failure.end < period.start + RECENT_DAY_COUNT * DAY


def _create_detection(start_ns: int, cleared_ns: int | None, text: str) -> Detection:
    return Detection("intervals", "coverage", "", Status.CHECK_MODEL, start_ns, start_ns, cleared_ns, text)
