"""Check that the frame rate resolves the response at the hot spots that have a limit or a fatigue detail."""

from typing import Literal

from morfast.assessment.findings import Findings
from morfast.assessment.time_text import format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.periods import Period
from morfast.queries.checks.hotspot_checks import Ambiguity, format_check_name
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.models import ModelVersion
from morfast.queries.sampling_rate import RateResolution, evaluate_rates
from morfast.signals.resolution import MAX_BOUNDED_PEAK_LOSS, MAX_PEAK_LOSS, is_limit_resolved

CHECK_NAME = "Sampling rate"


def check_sampling_rate(inputs: CheckInputs, model_version: ModelVersion, period: Period) -> list[CheckResult]:
    """Check the period's last rate, and report any earlier rate that was too low as an ambiguity that has ended.

    Args:
        inputs: The structure and its findings.
        model_version: The model of the findings.
        period: The period of the findings.

    Returns:
        The check of the rate, followed by a result that is not evaluated for each limit and detail that it fails.
    """
    findings = inputs.findings
    hotspots = {row.hotspot for row in findings.limits if row.utilisation}
    hotspots |= {row.hotspot for row in findings.fatigue if row.damage}
    resolutions = evaluate_rates(inputs.context, model_version, period, sorted(hotspots)) if hotspots else []
    # A response that never rises above the noise has no peak to lose, unless the filter has removed it.
    resolutions = [item for item in resolutions if item.peak_losses or item.filter_loss > MAX_PEAK_LOSS]
    if not resolutions:
        return []
    *earlier, latest = resolutions
    detections = [_describe_earlier_rate(item) for item in earlier if _list_unresolved_checks(findings, item)]
    if unresolved_checks := _list_unresolved_checks(findings, latest):
        text = f"The rate is too low: {_explain_loss(latest)}."
        result = CheckResult(CHECK_NAME, "data", CheckOutcome.NOT_EVALUATED, text, detections=detections)
        return [result, *unresolved_checks]

    text = f"At {latest.rate_hz:.3g} Hz the frames miss about {latest.largest_loss:.0%} of the largest peaks."
    max_loss = MAX_PEAK_LOSS
    if latest.largest_loss > MAX_PEAK_LOSS:
        text += " The limits concerned have margin enough for that."
        max_loss = MAX_BOUNDED_PEAK_LOSS
    return [CheckResult.from_detections(CHECK_NAME, "data", detections, text, f"a loss of {max_loss:.0%} of the peaks")]


def _list_unresolved_checks(findings: Findings, resolution: RateResolution) -> list[CheckResult]:
    """List a result that is not evaluated for each limit and fatigue detail that a rate is too low for."""

    def create_ambiguity(kind: Literal["limit", "fatigue"], hotspot: str, subject_text: str) -> Ambiguity:
        name = format_check_name(kind, hotspot)
        reason = _explain_loss(resolution)
        text = f"{subject_text} is not evaluated: {reason}."
        return Ambiguity(name, kind, CheckOutcome.NOT_EVALUATED, text, hotspot=hotspot, reason=reason)

    results: list[CheckResult] = []
    for limit in findings.limits:
        if limit.utilisation and not is_limit_resolved(resolution.get_loss(limit.hotspot), limit.utilisation.upper):
            results.append(create_ambiguity("limit", limit.hotspot, "The limit"))
    for detail in findings.fatigue:
        if detail.damage and resolution.get_loss(detail.hotspot) > MAX_PEAK_LOSS:
            results.append(create_ambiguity("fatigue", detail.hotspot, "Fatigue"))
    return results


def _explain_loss(resolution: RateResolution) -> str:
    action = "raise `conditioning.rate` to" if resolution.filter_loss > MAX_PEAK_LOSS else "log at"
    return (
        f"a rate of {resolution.rate_hz:.3g} Hz does not resolve the response, and misses about "
        f"{resolution.largest_loss:.0%} of its peaks; {action} {resolution.required_rate_hz:g} Hz or more"
    )


def _describe_earlier_rate(resolution: RateResolution) -> Detection:
    period = resolution.period
    return Detection(
        kind="data",
        cause="rate",
        subject="",
        status=Status.REVIEW,
        onset_ns=period.start,
        raised_ns=period.end,
        cleared_ns=period.end,
        text=f"Peaks and fatigue damage are too low for {format_time_span(period.start, period.end)}: the rate of "
        f"{resolution.rate_hz:.3g} Hz missed about {resolution.largest_loss:.0%} of the peaks.",
        magnitude=resolution.largest_loss,
        evidence={"rate_hz": resolution.rate_hz, "peak_loss": resolution.largest_loss},
    )
