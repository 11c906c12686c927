"""The outcome of a limit's check, by the size of the estimate from which paths passed the limit."""

from types import SimpleNamespace

import pytest

from morfast.assessment.findings import CredibleInterval, Exceedance, LimitCheck, Peak
from morfast.assessment.limits import Limit
from morfast.assessment.verdict import CheckOutcome
from morfast.periods import DAY, MINUTE, Period
from morfast.queries.checks.limits import _check_limit

PEAK_NS = 20_000 * DAY


@pytest.mark.parametrize(
    ("estimate", "age_days", "expected_outcome", "alarm_count"),
    [
        (90, 1, CheckOutcome.FAILED, 1),
        (90, 30, CheckOutcome.FAILED, 1),
        (20, 1, CheckOutcome.NOT_EVALUATED, 0),
        (20, 30, CheckOutcome.PASSED, 0),
    ],
)
def test_paths_that_pass_from_a_low_estimate_raise_no_alarm(estimate, age_days, expected_outcome, alarm_count):
    peak = Peak("weld", "MPa", PEAK_NS, estimate, estimate - 80, estimate + 80)
    findings = SimpleNamespace(
        exceedances=[Exceedance(Period(PEAK_NS, PEAK_NS + MINUTE), peak, 100, 0.2)],
        freshness=SimpleNamespace(last_frame=PEAK_NS + age_days * DAY),
    )
    check = LimitCheck("weld", "MPa", 100, "live", CredibleInterval(median=0.7, lower=0.4, upper=1.2), 0.2)

    result = _check_limit(SimpleNamespace(findings=findings), check, Limit("weld", "MPa", -100, 100), [])

    assert (result.outcome, len(result.detections)) == (expected_outcome, alarm_count)
