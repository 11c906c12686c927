"""Check that nothing which conditioning removed, or which fell between samples, could have changed the verdict.

An ambiguity about a limit or a fatigue detail is returned under the name of that limit's or detail's own check, and
`merge_signal_quality` then joins the two.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from morfast.assessment.findings import FatigueAssessment, Findings, LimitCheck
from morfast.assessment.verdict import CheckOutcome, CheckResult
from morfast.queries.checks import flagged_samples, sampling_rate
from morfast.queries.checks.hotspot_checks import Ambiguity
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.period_statistics import find_assessed_model

_OUTCOMES_BY_SEVERITY = (CheckOutcome.PASSED, CheckOutcome.NOT_EVALUATED, CheckOutcome.FAILED)


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check the saturation of the gauges, the flagged samples and the sampling rate."""
    period = inputs.findings.period
    if period is None:
        return []
    results = flagged_samples.check_saturation(inputs.context, period)
    model_version = find_assessed_model(inputs.context, period)
    if model_version is not None and inputs.findings.freshness.frames:
        results += flagged_samples.check_flagged_samples(inputs, model_version, period)
        results += sampling_rate.check_sampling_rate(inputs, model_version, period)
    return results


def merge_signal_quality(findings: Findings) -> Findings:
    """Join the checks that have the same name, and withdraw the results of ambiguous limits and details."""
    checks_by_name: dict[str, list[CheckResult]] = {}
    for check in findings.checks:
        checks_by_name.setdefault(check.name, []).append(check)
    # The ambiguity overrules a pass. An exceedance that was seen all the same still counts.
    ambiguities = {
        (check.kind, check.hotspot): check
        for first_check, *other_checks in checks_by_name.values()
        for check in other_checks
        if isinstance(check, Ambiguity) and first_check.outcome == CheckOutcome.PASSED
    }
    return replace(
        findings,
        checks=[_join_checks(checks) for checks in checks_by_name.values()],
        limits=[_withdraw_limit(row, ambiguities.get(("limit", row.hotspot))) for row in findings.limits],
        fatigue=[_withdraw_fatigue(row, ambiguities.get(("fatigue", row.hotspot))) for row in findings.fatigue],
    )


def _join_checks(checks: Sequence[CheckResult]) -> CheckResult:
    worst_check = max(checks, key=lambda check: _OUTCOMES_BY_SEVERITY.index(check.outcome))
    return replace(worst_check, detections=[detection for check in checks for detection in check.detections])


def _withdraw_limit(row: LimitCheck, ambiguity: Ambiguity | None) -> LimitCheck:
    if ambiguity is None:
        return row
    # What the gauges did show stays, as a lower bound.
    return replace(row, probability=None, not_evaluated=ambiguity.reason)


def _withdraw_fatigue(row: FatigueAssessment, ambiguity: Ambiguity | None) -> FatigueAssessment:
    if ambiguity is None:
        return row
    results: dict[str, Any] = dict.fromkeys(("damage", "total_damage", "remaining_years", "long_term"))
    return replace(row, **results, range_edges=[], cycles=[], not_evaluated=ambiguity.reason)
