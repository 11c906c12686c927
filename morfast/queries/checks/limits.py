"""Check each hot spot against its limit, and the readings that another recording has displaced."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from morfast.assessment.findings import Exceedance, LimitCheck, Peak
from morfast.assessment.limits import Limit, group_exceedances
from morfast.assessment.time_text import format_minute, format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.periods import DAY, MINUTE, Period
from morfast.queries.assessment_statistics import list_limits
from morfast.queries.checks.hotspot_checks import format_check_name
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.displaced_readings import DisplacedResponse, list_displaced_responses
from morfast.queries.period_statistics import find_assessed_model

MIN_ALARM_UTILISATION = 0.5
"""Paths that pass a limit from a lower estimate show that the gauges said little, and not that a load came."""
UNCERTAIN_NS = 7 * DAY
"""Such paths keep the check from passing for this long. They stay in the exceedance log."""
MAX_DISPLACED_RANGE_EXCESS = 0.5
"""Where no limit judges displaced readings, they may pass the others' extremes by this fraction of their range."""


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check each hot spot against its limit, and the readings that another recording has displaced."""
    findings = inputs.findings
    if findings.period is None:
        return []
    model = find_assessed_model(inputs.context, findings.period)
    thermal = inputs.context.settings.thermal
    limits = {limit.hotspot: limit for limit in list_limits(model.hotspot_table, thermal)} if model else {}
    displaced = list_displaced_responses(inputs.context, findings.period)
    results = [_check_limit(inputs, check, limits[check.hotspot], displaced) for check in findings.limits]
    if displaced:
        has_limit = any(not check.not_evaluated for check in findings.limits)
        results.append(_check_displaced_readings(displaced, model.sensor_channels if model and has_limit else []))
    return results


def _check_limit(
    inputs: CheckInputs, check: LimitCheck, limit: Limit, displaced: Sequence[DisplacedResponse]
) -> CheckResult:
    name = format_check_name("limit", check.hotspot)
    utilisation = check.utilisation
    if utilisation is None or check.probability is None:
        text = f"The limit of {check.hotspot} is not evaluated: {check.not_evaluated}."
        return CheckResult(name, "limit", CheckOutcome.NOT_EVALUATED, text)

    findings = inputs.findings
    exceedances = [item for item in findings.exceedances if item.peak.hotspot == check.hotspot]
    if not exceedances and check.probability >= inputs.context.settings.assessment.limit_probability:
        # No single minute reaches the threshold, but all of them together do.
        peak = next(peak for peak in findings.peaks if peak.hotspot == check.hotspot)
        minute_start_ns = peak.time - peak.time % MINUTE
        minute = Period(minute_start_ns, minute_start_ns + MINUTE)
        exceedances = [Exceedance(minute, peak, check.limit, check.probability)]
    last_frame_ns = findings.freshness.last_frame or 0
    detections = [
        _note_displacement(_describe_exceedances(limit, group, last_frame_ns), displaced)
        for group in group_exceedances(exceedances)
    ]
    uncertain = [item for item in detections if item.magnitude < MIN_ALARM_UTILISATION]
    result = CheckResult.from_detections(
        name,
        "limit",
        [item for item in detections if item.magnitude >= MIN_ALARM_UTILISATION],
        f"{check.hotspot} reached {utilisation.median:.0%} of its limit of {check.limit:g} {check.units} "
        f"({utilisation.lower:.0%} to {utilisation.upper:.0%}).",
        f"{max(1 - utilisation.upper, 0):.0%} of the limit above the largest response",
    )
    if result.outcome == CheckOutcome.PASSED and uncertain and uncertain[-1].onset_ns > last_frame_ns - UNCERTAIN_NS:
        text = (
            f"The limit of {check.hotspot} is not evaluated: at {format_minute(uncertain[-1].onset_ns)} the estimate "
            f"was {uncertain[-1].magnitude:.0%} of it, but too uncertain to rule out an exceedance."
        )
        return CheckResult(name, "limit", CheckOutcome.NOT_EVALUATED, text)
    return result


def _describe_exceedances(limit: Limit, group: Sequence[Exceedance], last_frame_ns: int) -> Detection:
    """Describe exceedances that are minutes apart, in order of time, as one."""

    def compute_utilisation(peak: Peak) -> float:
        return float(limit.compute_utilisations(np.array(peak.mean)).max())

    worst = max(group, key=lambda item: compute_utilisation(item.peak))
    utilisation = compute_utilisation(worst.peak)
    probability = max(item.probability for item in group)
    period = Period.from_union(item.period for item in group)
    return Detection(
        kind="limit",
        cause="exceeded",
        subject=limit.hotspot,
        status=Status.REVIEW,
        onset_ns=period.start,
        # The windows keep exceedances by the minute, and later readings may move the peak but not this time.
        raised_ns=min(period.start + MINUTE, last_frame_ns),
        cleared_ns=period.end if period.end <= last_frame_ns else None,
        text=f"{limit.hotspot} passed its limit with probability {probability:.0%} (utilisation {utilisation:.0%}) "
        f"at {format_minute(worst.peak.time)}.",
        magnitude=max(utilisation, np.finfo(float).eps.item()),
        certainty=probability,
        evidence={"utilisation": utilisation, "peak": worst.peak.mean, "limit": worst.limit, "units": limit.units},
    )


def _note_displacement(detection: Detection, displaced: Sequence[DisplacedResponse]) -> Detection:
    """Name the file that has the readings, since the stored estimates of that time may show no exceedance."""
    period = Period(detection.onset_ns, detection.cleared_ns or detection.raised_ns + 1)
    file_names = sorted({item.file_name for item in displaced if item.period.overlaps(period)})
    if not file_names:
        return detection
    note = f"That time was logged twice, and this includes the displaced readings of {', '.join(file_names)}."
    return replace(detection, text=f"{detection.text} {note}")


def _check_displaced_readings(displaced: Sequence[DisplacedResponse], judged_channels: Sequence[str]) -> CheckResult:
    """Check the displaced readings of the channels that do not reach a limit through the model."""
    detections: list[Detection] = []
    for item in displaced:
        excesses = {name: excess for name, excess in item.range_excesses.items() if name not in judged_channels}
        channel = max(excesses, key=excesses.__getitem__, default=None)
        if channel is None or excesses[channel] <= MAX_DISPLACED_RANGE_EXCESS:
            continue
        onset_ns = item.period.start
        # One overlap may span several windows of readings.
        if detections and onset_ns - (detections[-1].cleared_ns or 0) <= MINUTE:
            onset_ns = min(detections.pop().onset_ns, onset_ns)
        text = (
            f"The time {format_time_span(onset_ns, item.period.end)} was logged twice, as when a clock is set back. "
            f"The readings of {channel} in {item.file_name} go far beyond the others, and could not be assessed."
        )
        detections.append(
            Detection(
                kind="data",
                cause="displaced",
                subject="",
                status=Status.REVIEW,
                onset_ns=onset_ns,
                raised_ns=onset_ns,
                cleared_ns=item.period.end,
                text=text,
                magnitude=1 + excesses[channel],
                evidence={"file": item.file_name, "channel": channel},
            )
        )
    return CheckResult.from_detections(
        "Times logged twice",
        "data",
        detections,
        "Some times were logged twice, and the displaced readings were examined too.",
        f"a limit passed, or else readings {MAX_DISPLACED_RANGE_EXCESS:.0%} of their range beyond the others",
    )
