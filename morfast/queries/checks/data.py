"""Check the record itself: that the data is recent and complete, and that the results are those of all of it."""

from morfast.assessment.availability import AvailabilityCurve, ObservedSpan, Shortfall, find_outages
from morfast.assessment.time_text import format_minute, format_time_length, format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.periods import ALWAYS, DAY, EARLIEST, LATEST, MINUTE, Period
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.outdated_results import find_outdated_cause
from morfast.queries.period_statistics import list_assessed_spans
from morfast.queries.record_extent import LoggedRecord, load_logged_record
from morfast.queries.stage_results import StageProblem, list_stage_problems
from morfast.report.formatting import format_percent

RESULTS_CHECK_NAME = "Results"
"""The check that is not evaluated while the stored results are out of date."""

NO_READINGS_TEXT = "There are no readings in this period."

MIN_PROBLEM_DURATION_NS = MINUTE
"""A problem of a stage that ended sooner was solved by a retry, and needs nobody's attention."""


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check that the data is recent and complete, that every stage ran, and that the results are up to date."""
    record = load_logged_record(inputs.context)
    step_ns = record.step_ns if record else 0
    outdated_cause = find_outdated_cause(inputs.context, inputs.requested_period, step_ns, inputs.now_ns)
    return [_check_readings(inputs, record, outdated_cause is None), _check_results(inputs, outdated_cause)]


def _check_readings(inputs: CheckInputs, record: LoggedRecord | None, is_up_to_date: bool) -> CheckResult:
    period = inputs.findings.period
    detections = _detect_outages(inputs, record) if record else []
    # Without readings there is no time in the data. This one keeps a report the same from one run to the next.
    today_ns = inputs.now_ns - inputs.now_ns % DAY
    if record is None or period is None:
        if all(detection.cleared_ns is not None for detection in detections):
            start_ns = inputs.requested_period.start
            onset_ns = today_ns if start_ns == EARLIEST else start_ns
            detections.append(_create_detection("none", Shortfall(onset_ns, onset_ns, None), NO_READINGS_TEXT))
        return CheckResult.from_detections("Data", "data", detections, "")

    if record.spans[0].period.start > inputs.now_ns:
        text = f"Every reading is dated in the future, from {format_minute(period.start)}. Check the logger's clock."
        detections.append(_create_detection("future", Shortfall(today_ns, today_ns, None), text))
    # Readings that await a run have no estimates, but are not missing.
    assessed_spans = list_assessed_spans(inputs.context, ALWAYS) if is_up_to_date else []
    availability, judged_text, shortfalls = _evaluate_availability(inputs, record, period, assessed_spans)
    min_availability = inputs.context.settings.assessment.availability
    availability_text = format_percent(availability) if availability < 0.01 else f"{availability:.0%}"
    for shortfall in shortfalls:
        text = f"There is data for only {availability_text} of {judged_text}, and {min_availability:.0%} is required."
        if shortfall.cleared_ns is not None:
            span_text = format_time_span(shortfall.raised_ns, shortfall.cleared_ns)
            text = f"There was data for under {min_availability:.0%} of the preceding time {span_text}."
        detections.insert(0, _create_detection("gaps", shortfall, text))
    return CheckResult.from_detections(
        "Data",
        "data",
        detections,
        f"The readings are recent, and cover {availability_text} of {judged_text}.",
        f"{format_time_length(record.max_silence_ns)} of silence, or {1 - min_availability:.0%} of the time missing",
    )


def _detect_outages(inputs: CheckInputs, record: LoggedRecord) -> list[Detection]:
    requested_period = inputs.requested_period
    detections = []
    for outage in find_outages(record.spans, record.max_silence_ns, min(inputs.now_ns, requested_period.end - 1)):
        if outage.cleared_ns is None:
            text = f"There are no readings since {format_minute(outage.onset_ns)}."
        elif outage.cleared_ns > requested_period.start:
            text = f"There were no readings {format_time_span(outage.onset_ns, outage.cleared_ns)}."
        else:
            continue
        detections.append(_create_detection("stale", outage, text))
    return detections


def _evaluate_availability(
    inputs: CheckInputs, record: LoggedRecord, period: Period, assessed_spans: list[ObservedSpan]
) -> tuple[float, str, list[Shortfall]]:
    """Return the availability that is judged, the name of the time that it refers to, and its shortfalls."""
    spans = assessed_spans or record.spans
    curve = AvailabilityCurve(spans)
    min_availability = inputs.context.settings.assessment.availability
    record_start_ns = spans[0].period.start
    # Readings that are dated in the future do not extend the record.
    end_ns = max((span.period.end for span in spans if span.period.start <= inputs.now_ns), default=period.end)
    is_long = period.start <= record_start_ns or end_ns - period.start >= record.recent_ns
    if inputs.requested_period.end == LATEST and is_long:
        recent_period = Period(max(end_ns - record.recent_ns, record_start_ns), end_ns)
        shortfalls = [
            shortfall
            for shortfall in curve.find_shortfalls(Period(record_start_ns, end_ns), record.recent_ns, min_availability)
            if shortfall.cleared_ns is None or shortfall.cleared_ns > period.start
        ]
        is_whole_record = recent_period.start == record_start_ns
        judged_text = "the period" if is_whole_record else f"the last {format_time_length(record.recent_ns)}"
        return curve.compute_availability(recent_period), judged_text, shortfalls

    # Unlike the curve, the findings count the frames of a window that the period cuts.
    availability = inputs.findings.freshness.availability if assessed_spans else curve.compute_availability(period)
    if availability >= min_availability:
        return availability, "the period", []
    shortfalls = curve.find_shortfalls(period, period.duration_ns, min_availability)
    last = shortfalls[-1] if shortfalls else Shortfall(period.start, period.end, None)
    return availability, "the period", [last._replace(cleared_ns=None)]


def _create_detection(cause: str, shortfall: Shortfall, text: str) -> Detection:
    return Detection("data", cause, "", Status.RESTORE_DATA, *shortfall, text)


def _check_results(inputs: CheckInputs, outdated_cause: str | None) -> CheckResult:
    problems = list_stage_problems(inputs.context)
    detections = [_describe_stage_problem(item) for item in problems if _is_relevant(item, inputs.requested_period)]
    if outdated_cause:
        text = f"The results are out of date: {outdated_cause}. Run `morfast run`."
        return CheckResult(RESULTS_CHECK_NAME, "data", CheckOutcome.NOT_EVALUATED, text, detections=detections)
    text = "Every stage has run on the logger files with the current settings."
    detectable_change = "any changed setting, table or file, except a live logger's last minutes"
    return CheckResult.from_detections(RESULTS_CHECK_NAME, "data", detections, text, detectable_change)


def _is_relevant(problem: StageProblem, period: Period) -> bool:
    # A notification that could not be delivered says nothing about the results.
    if problem.stage == "alarms" and not problem.is_failure:
        return False
    if problem.end_ns is None:
        return True
    duration = Period(problem.start_ns, problem.end_ns)
    return duration.duration_ns >= MIN_PROBLEM_DURATION_NS and duration.overlaps(period)


def _describe_stage_problem(problem: StageProblem) -> Detection:
    cause_count = len(problem.causes)
    if problem.is_failure:
        text = f"The {problem.stage} stage failed, so results may be missing or out of date: {problem.causes[0]}"
    else:
        count_text = "1 problem" if cause_count == 1 else f"{cause_count:,} problems"
        text = f"The {problem.stage} stage reported {count_text}: {problem.causes[0]}"
    return Detection(
        kind="data",
        cause="failed" if problem.is_failure else "problems",
        subject=problem.stage,
        status=Status.RESTORE_DATA,
        onset_ns=problem.start_ns,
        raised_ns=problem.start_ns,
        cleared_ns=problem.end_ns,
        text=text,
        magnitude=cause_count,
    )
