"""Check the remaining life of each fatigue detail."""

from math import isinf

from morfast.assessment.fatigue import YEAR_NS, compute_remaining_years
from morfast.assessment.findings import CredibleInterval, FatigueAssessment, LongTermFatigue
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.queries.checks.hotspot_checks import format_check_name
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.record_extent import get_record_period

MIN_MAGNITUDE_YEARS = 0.01
"""A shorter remaining life counts as this one, so that the magnitude of an exhausted detail is finite."""


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check the remaining life of each fatigue detail."""
    record_period = get_record_period(inputs.context)
    if record_period is None:
        return []
    min_years = inputs.context.settings.assessment.remaining_years
    return [_check_detail(detail, min_years, record_period.start) for detail in inputs.findings.fatigue]


def _check_detail(detail: FatigueAssessment, min_years: float, record_start_ns: int) -> CheckResult:
    if detail.remaining_years is None:
        return _create_unevaluated_result(detail.hotspot, detail.not_evaluated)
    record_result = _check_life(detail.hotspot, detail.remaining_years, "the record's", min_years, record_start_ns)
    long_term = detail.long_term
    if long_term is None:
        return record_result

    # The extrapolated bins can withhold a pass, but only the observed ones raise an alarm.
    if long_term.observed_annual_damage and detail.total_damage:
        observed_years = compute_remaining_years(detail.total_damage, long_term.observed_annual_damage, YEAR_NS)
        years = long_term.remaining_years
        if observed_years.lower < min_years or (years and years.lower >= min_years):
            rate_name = "the long-term" if years else "the observed part of the long-term"
            return _check_life(detail.hotspot, years or observed_years, rate_name, min_years, record_start_ns)
    if record_result.outcome == CheckOutcome.FAILED and long_term.not_evaluated:
        return record_result
    return _create_unevaluated_result(detail.hotspot, _explain_long_term(long_term, min_years))


def _explain_long_term(long_term: LongTermFatigue, min_years: float) -> str:
    return long_term.not_evaluated or (
        f"the bins of {long_term.channel} with too little data could shorten the life to under {min_years:g} years"
    )


def _create_unevaluated_result(hotspot: str, reason: str | None) -> CheckResult:
    text = f"The fatigue of {hotspot} is not evaluated: {reason}."
    return CheckResult(format_check_name("fatigue", hotspot), "fatigue", CheckOutcome.NOT_EVALUATED, text)


def _format_years(years: float) -> str:
    return f"{years:,.1f}" if years < 100 else f"{years:,.0f}"


def _check_life(
    hotspot: str, years: CredibleInterval, rate_name: str, min_years: float, record_start_ns: int
) -> CheckResult:
    """Compare the remaining `years` with `min_years`. `rate_name` completes the phrase "at ... rate"."""
    name = format_check_name("fatigue", hotspot)
    if isinf(years.lower):
        text = f"No stress range at {hotspot} reached the cut-off limit."
        return CheckResult(name, "fatigue", CheckOutcome.PASSED, text, "any stress range above the cut-off limit")

    if isinf(years.upper):
        life_text = f"at least {_format_years(years.lower)} years"
    else:
        median, lower, upper = map(_format_years, (years.median, years.lower, years.upper))
        life_text = f"{median} years ({lower} to {upper})"
    text = f"{hotspot} has {life_text} of fatigue life left at {rate_name} rate."
    if years.lower >= min_years:
        margin = _format_years(years.lower - min_years)
        margin_text = f"{margin} years less life, which would leave the required {min_years:g}"
        return CheckResult(name, "fatigue", CheckOutcome.PASSED, text, margin_text)
    # The life follows from the damage of the whole record, whose start is the same in every run and every report.
    detection = Detection(
        kind="fatigue",
        cause="life",
        subject=hotspot,
        status=Status.REVIEW,
        onset_ns=record_start_ns,
        raised_ns=record_start_ns,
        cleared_ns=None,
        text=text,
        magnitude=min_years / max(years.lower, MIN_MAGNITUDE_YEARS),
        evidence={"remaining_years_lower": years.lower, "required_years": min_years},
    )
    return CheckResult(name, "fatigue", CheckOutcome.FAILED, text, detections=[detection])
