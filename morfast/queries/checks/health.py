"""Check the response to passing loads, each gauge against the others, and the gain that all gauges share."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from math import erf, nextafter, sqrt
from statistics import median

from morfast.assessment.common_faults import GAIN_FAULT_NOISE_RATIOS, MAX_CONCLUSIVE_NOISE_RATIO, MAX_WEAK_SIZE_RATIO
from morfast.assessment.health_findings import CommonFault, GaugeFault, HealthAssessment, StructuralAlarm
from morfast.assessment.time_text import format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.models import find_current_model

RESPONSE_CHECK = "Response to loads"
GAUGE_CHECK = "Gauges"
COMMON_GAIN_CHECK = "Common gain"

MARGINAL_CHANGE_TEXT = (
    "The response may have changed: it differs from the reference period by more than chance usually gives, but by "
    "too little for an alarm."
)

LISTED_GAUGE_COUNT = 3
"""A sentence about a structural change names at most this many gauges."""

_COMMON_FAULT_CERTAINTIES = {"no response": 0.9, "weak response": 0.5, "gain": 0.95, "reversed": 0.99}
"""These are judgements and not p-values: they allow for a closed road or a change of traffic as the other cause."""


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check the health of the structure and its gauges. It does not apply without a model or without readings."""
    current = find_current_model(inputs.context)
    if current is None or inputs.findings.period is None:
        return []
    return evaluate_checks(inputs.findings.health, len(current.sensor_channels))


def evaluate_checks(health: HealthAssessment, gauge_count: int) -> list[CheckResult]:
    """Derive the results of the three checks.

    Args:
        health: The health of the period.
        gauge_count: The number of gauges that feed the estimates.
    """
    missing_evidence = health.not_evaluated and f"Its health is not evaluated: {health.not_evaluated}."
    untested = ", ".join(health.untested_gauges)
    gauge_skip_reason = untested and (
        f"Not compared with the other gauges: {untested}. A gauge is screened only if it reads in the reference "
        "period; add a period in which it does to `reference`."
    )
    gain_skip_reason = (
        health.gain_not_evaluated and f"The gain of the gauges is not evaluated: {health.gain_not_evaluated}."
    )
    response = CheckResult.from_detections(
        RESPONSE_CHECK,
        "structure",
        [_describe_alarm(alarm) for alarm in health.structural_alarms],
        "It responds as in its reference period.",
        _format_detectable(health.detectable_changes, "in a member's response, of the part that no load can mimic"),
    )
    gauges = CheckResult.from_detections(
        GAUGE_CHECK,
        "gauge",
        _describe_gauge_faults(health.gauge_alarms, gauge_count),
        "The gauges agree.",
        _format_detectable(health.detectable_gain_changes, "in the gain of one gauge"),
    )
    common_gain = CheckResult.from_detections(
        COMMON_GAIN_CHECK,
        "gauge",
        [_describe_common_fault(fault) for fault in health.common_faults],
        "The gauges respond to loads, and nothing suggests that their gains have changed together.",
        _format_detectable_common_gain(health),
    )
    if missing_evidence:
        # One cause gives one reason, so the other two checks appear only if they have detected something.
        others = [result for result in (gauges, common_gain) if result.detections]
        return [_withhold_pass(result, missing_evidence) for result in (response, *others)]
    if health.has_marginal_change:
        response = _withhold_pass(response, MARGINAL_CHANGE_TEXT)
    return [response, _withhold_pass(gauges, gauge_skip_reason), _withhold_pass(common_gain, gain_skip_reason)]


def _withhold_pass(result: CheckResult, skip_reason: str | None) -> CheckResult:
    if not skip_reason or result.outcome == CheckOutcome.FAILED:
        return result
    return replace(result, outcome=CheckOutcome.NOT_EVALUATED, text=skip_reason, detectable_change="")


def _format_detectable(changes: Mapping[str, float], subject: str) -> str:
    if not changes:
        return ""
    worst_channel = max(changes, key=changes.__getitem__)
    return f"{median(changes.values()):.1%} {subject} ({changes[worst_channel]:.1%} at {worst_channel})"


def _format_detectable_common_gain(health: HealthAssessment) -> str:
    changes = ["the loss of all response"]
    if health.has_separate_passages:
        changes.append(f"a fall of {1 - MAX_WEAK_SIZE_RATIO:.0%} in every gain")
    if health.has_noise_floor:
        noise_ratio = GAIN_FAULT_NOISE_RATIOS[0] if health.has_separate_passages else MAX_CONCLUSIVE_NOISE_RATIO
        changes.append(f"a fall of {1 - noise_ratio:.0%} in signal and noise together")
    return ", or ".join(changes)


def _compute_certainty(z_score: float | None) -> float:
    # A large z-score rounds to 1, which a page would show as 100%, although no test gives that.
    return 1.0 if z_score is None else min(erf(z_score / sqrt(2)), nextafter(1, 0))


def _describe_alarm(alarm: StructuralAlarm) -> Detection:
    cleared_ns = None if alarm.ongoing else alarm.period.end
    changes = {f"change at {channel}": change for channel, change in alarm.changes.items()}
    gauges = ", ".join(list(alarm.changes or alarm.erratic_gauges)[:LISTED_GAUGE_COUNT])
    text = (
        f"The response has changed in a way that neither a load nor one gauge explains, most at {gauges}, "
        f"{format_time_span(alarm.period.start, cleared_ns)}."
    )
    if alarm.erratic_gauges:
        text += f" {', '.join(alarm.erratic_gauges)} ceased to follow the others, and are left out of the estimates."
    return Detection(
        kind="structure",
        cause="response",
        subject="",
        status=Status.INSPECT,
        onset_ns=alarm.period.start,
        raised_ns=alarm.raised or alarm.period.start,
        cleared_ns=cleared_ns,
        text=text,
        magnitude=alarm.magnitude or 1.0,
        certainty=_compute_certainty(alarm.z_score),
        evidence={"z_score": round(alarm.z_score or 0, 1), **changes},
    )


def _describe_gauge_faults(faults: list[GaugeFault], gauge_count: int) -> list[Detection]:
    """Describe each fault, but a silence that all gauges begin together only once."""
    silent_counts = Counter(fault.raised for fault in faults if fault.kind == "silent")
    detections = []
    common_silences: dict[int | None, GaugeFault] = {}
    for fault in faults:
        if fault.kind == "silent" and silent_counts[fault.raised] == gauge_count > 1:
            # It lasts until the last gauge reads again.
            earlier = common_silences.get(fault.raised, fault)
            common_silences[fault.raised] = max(earlier, fault, key=lambda item: (item.ongoing, item.period.end))
        else:
            detections.append(_describe_gauge_fault(fault))
    detections += [_describe_gauge_fault(replace(fault, channel="")) for fault in common_silences.values()]
    return sorted(detections, key=lambda detection: detection.raised_ns)


def _describe_gauge_fault(fault: GaugeFault) -> Detection:
    onset_ns = fault.onset or fault.period.start
    cleared_ns = None if fault.ongoing else fault.period.end
    evidence: dict[str, float | str] = {}
    magnitude = 1.0
    if fault.gain is not None:
        symptom = f"read {fault.gain:.0%} of what it should"
        magnitude = abs(fault.gain - 1)
        evidence = {"gain": fault.gain}
    elif fault.kind == "silent":
        symptom = "gave no usable readings"
    else:
        symptom = "was much noisier than the other gauges"
    if fault.test_statistic is not None:
        evidence["noise_ratio" if fault.kind == "noise" else "z_score"] = round(fault.test_statistic, 1)

    text = f"Gauge {fault.channel}" if fault.channel else "Every gauge"
    text += f" {symptom} {format_time_span(onset_ns, cleared_ns)}"
    text += "." if fault.kind == "drift" else ", and is left out of the estimates."
    has_recovered = fault.may_be_structural and not fault.ongoing
    # Local damage increases the strain beside it, which looks like a higher gain.
    if has_recovered:
        text += " It recovered by itself, as a crack that closes would; look for damage beside it."
    elif fault.gain is not None and fault.gain > 1:
        text += " If it proves healthy, look for damage right beside it."
    return Detection(
        kind="gauge",
        # One fault may show as a drift, a wrong gain and noise in turn, so these share a cause.
        cause="silent" if fault.kind == "silent" else "gain",
        subject=fault.channel,
        status=Status.INSPECT if has_recovered else Status.REPAIR_GAUGE,
        onset_ns=onset_ns,
        raised_ns=fault.raised or onset_ns,
        cleared_ns=cleared_ns,
        text=text,
        magnitude=magnitude,
        certainty=_compute_certainty(None if fault.gain is None else fault.test_statistic),
        evidence=evidence,
    )


def _describe_common_fault(fault: CommonFault) -> Detection:
    cleared_ns = None if fault.ongoing else fault.period.end
    span = format_time_span(fault.period.start, cleared_ns)
    gain = 0.0 if fault.gain is None else fault.gain
    texts = {
        "no response": f"Every gauge has given only noise {span}. Unless no loads came, check wiring and power.",
        "gain": f"Every gauge read {gain:.0%} of what it should {span}: signal and noise changed together. "
        "The estimates are wrong by that factor; check the logger's range and the excitation voltage.",
        "reversed": f"Every gauge read with the opposite sign {span}. Check the polarity of the excitation.",
        "weak response": f"Passages were as frequent as before but {gain:.0%} of the size {span}. Unless the loads "
        "are lighter, the estimates are too low; check the excitation voltage.",
    }
    return Detection(
        kind="gauge",
        cause=fault.kind,
        subject="",
        status=Status.REPAIR_GAUGE,
        onset_ns=fault.period.start,
        raised_ns=fault.raised,
        cleared_ns=cleared_ns,
        text=texts[fault.kind],
        magnitude=abs(gain - 1),
        certainty=_COMMON_FAULT_CERTAINTIES[fault.kind],
        evidence={"gain": gain},
    )
