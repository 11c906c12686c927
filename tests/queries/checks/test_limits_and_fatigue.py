"""The checks of limits, fatigue and intervals, on constructed findings."""

from dataclasses import replace
from math import inf
from types import SimpleNamespace

import pytest

from morfast.assessment.findings import (
    CoverageAssessment,
    CredibleInterval,
    DataFreshness,
    Exceedance,
    FatigueAssessment,
    Findings,
    LimitCheck,
    Peak,
)
from morfast.assessment.limits import Limit
from morfast.assessment.verdict import CheckOutcome, Status
from morfast.periods import ALWAYS, HOUR, MINUTE, SECOND, Period
from morfast.queries.checks import fatigue, intervals, limits
from morfast.queries.checks.inputs import CheckInputs
from tests.fixtures.loggers import LoggedStructure

PERIOD = Period(0, 2 * HOUR)
FINDINGS = Findings("north", PERIOD, freshness=DataFreshness(PERIOD.end - SECOND, False, 1.0, 7200))


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    """Run the check of a module on `FINDINGS` with some fields replaced, and return its only result."""
    model = SimpleNamespace(hotspot_table=None)
    monkeypatch.setattr(limits, "find_assessed_model", lambda *_: model)
    monkeypatch.setattr(limits, "list_limits", lambda *_: [Limit("weld", "MPa", -100, 100)])
    monkeypatch.setattr(fatigue, "get_record_period", lambda _: PERIOD)
    context = LoggedStructure(tmp_path).context

    def run_module(module, **fields):
        (result,) = module.run_checks(CheckInputs(context, ALWAYS, replace(FINDINGS, **fields), PERIOD.end))
        return result

    return run_module


def create_exceedance(minute, mean):
    peak = Peak("weld", "MPa", minute * MINUTE + SECOND, mean, mean - 1, mean + 1)
    return Exceedance(Period(minute * MINUTE, (minute + 1) * MINUTE), peak, 100, 1.0)


def create_limit_check(probability):
    return LimitCheck("weld", "MPa", 100, "live", CredibleInterval(0.7, 0.6, 0.8), probability)


def test_separate_exceedances_are_separate_detections_and_close_ones_are_joined(run_check):
    exceedances = [create_exceedance(*item) for item in [(10, 110), (15, -130), (60, 120), (119, 105)]]
    result = run_check(limits, limits=[create_limit_check(1.0)], exceedances=exceedances)
    assert [(item.onset_ns, item.raised_ns, item.cleared_ns) for item in result.detections] == [
        (10 * MINUTE, 11 * MINUTE, 16 * MINUTE),
        (60 * MINUTE, 61 * MINUTE, 61 * MINUTE),
        (119 * MINUTE, PERIOD.end - SECOND, None),
    ]
    assert [item.magnitude for item in result.detections] == pytest.approx([1.3, 1.2, 1.05])


@pytest.mark.parametrize(("probability", "expected"), [(0.04, CheckOutcome.PASSED), (0.3, CheckOutcome.FAILED)])
def test_the_probability_of_the_whole_period_decides_without_any_exceedance(run_check, probability, expected):
    result = run_check(limits, limits=[create_limit_check(probability)], peaks=[create_exceedance(5, 70).peak])
    assert result.outcome == expected
    assert result.detectable_change.startswith("20%") == (expected == CheckOutcome.PASSED)


def test_a_limit_without_its_allowances_is_not_evaluated(run_check):
    check = LimitCheck("weld", "MPa", 100, "total", not_evaluated="an allowance is missing")
    assert run_check(limits, limits=[check]).outcome == CheckOutcome.NOT_EVALUATED


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        (CredibleInterval(inf, inf, inf), CheckOutcome.PASSED),
        (CredibleInterval(20, 11, 40), CheckOutcome.PASSED),
        (CredibleInterval(20, 9, 40), CheckOutcome.FAILED),
        (CredibleInterval(0, 0, 0), CheckOutcome.FAILED),
        (None, CheckOutcome.NOT_EVALUATED),
    ],
)
def test_the_lower_end_of_the_fatigue_life_decides(run_check, years, expected):
    assert run_check(fatigue, fatigue=[FatigueAssessment("weld", 71, 1, remaining_years=years)]).outcome == expected


def test_a_short_fatigue_life_is_the_same_detection_in_every_period(run_check):
    details = [FatigueAssessment("weld", 71, 1, remaining_years=CredibleInterval(5, 4, 6))]
    assert run_check(fatigue, fatigue=details) == run_check(fatigue, fatigue=details, period=Period(HOUR, 2 * HOUR))


def test_intervals_that_fail_are_a_detection_and_untested_ones_do_not_pass(run_check):
    (detection,) = run_check(intervals, trust=CoverageAssessment(verdict="fails")).detections
    assert (detection.status, detection.cleared_ns) == (Status.CHECK_MODEL, None)
    assert run_check(intervals).outcome == CheckOutcome.NOT_EVALUATED
