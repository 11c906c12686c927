"""Tests of the rules that turn checks and alarm episodes into the indicators of a card."""

from dataclasses import replace

import pytest

from morfast.assessment.findings import DataFreshness, Findings
from morfast.assessment.health_findings import GaugeFault, HealthAssessment
from morfast.assessment.status_rules import list_reasons
from morfast.assessment.verdict import Acknowledgement, CheckOutcome, CheckResult, Detection, Episode, Status
from morfast.periods import HOUR, Period
from morfast.report.formatting import TimeFormatter
from morfast.report.indicators import list_indicators
from tests.report.examples import create_structure_view

LABELS_BY_KIND = {
    "structure": "Structure",
    "limit": "Limits",
    "fatigue": "Fatigue",
    "gauge": "Gauges",
    "data": "Data",
    "intervals": "Intervals",
}
PASSED_CHECKS = [CheckResult(label, kind, CheckOutcome.PASSED, "") for kind, label in LABELS_BY_KIND.items()]
HEALTHY = Findings("north", Period(0, HOUR), freshness=DataFreshness(HOUR, False, 1.0, 3600), checks=PASSED_CHECKS)
OVERLOAD = Detection("limit", "exceeded", "H1", Status.REVIEW, 0, 0, 60, "Overload.")
ENDED_FAULT = Detection("gauge", "gain", "G1", Status.REPAIR_GAUGE, 0, 0, 60, "Low gain.")


def get_indicators(**changes):
    findings = replace(HEALTHY, **changes)
    findings = replace(findings, reasons=list_reasons(findings))
    return {item.label: item for item in list_indicators(findings, TimeFormatter())}


def get_other_than_good(**changes):
    return {label: item.severity for label, item in get_indicators(**changes).items() if item.severity != "good"}


def test_every_indicator_is_good_when_every_check_passed():
    assert list(get_indicators()) == list(LABELS_BY_KIND.values())
    assert get_other_than_good() == {}


@pytest.mark.parametrize("kind", LABELS_BY_KIND)
@pytest.mark.parametrize("outcome", [CheckOutcome.FAILED, CheckOutcome.NOT_EVALUATED])
def test_one_check_that_did_not_pass_removes_the_green_of_its_kind_only(kind, outcome):
    checks = [*PASSED_CHECKS, CheckResult("Another", kind, outcome, "")]
    ((label, severity),) = get_other_than_good(checks=checks).items()
    assert label == LABELS_BY_KIND[kind]
    assert (severity == "unknown") == (outcome == CheckOutcome.NOT_EVALUATED)


def test_a_card_gives_the_fatigue_life_and_the_error_beside_the_coverage():
    example = create_structure_view().findings
    indicators = get_indicators(fatigue=example.fatigue, trust=example.trust)
    assert indicators["Fatigue"].detail == "at least 60 years, at H1"
    assert indicators["Intervals"].detail.endswith("covers 74% at 3 check gauges; the error there is 21%")


def test_nothing_is_good_without_checks_or_current_data():
    for changes in ({"checks": []}, {"period": None}, {"freshness": DataFreshness(0, stale=True)}):
        assert get_other_than_good(**changes).keys() == get_indicators(**changes).keys()


def test_an_unacknowledged_alarm_from_before_the_period_outranks_a_passed_check():
    assert get_other_than_good(alarms=[Episode("a", OVERLOAD)]) == {"Limits": "alarm"}


def test_an_acknowledged_alarm_leaves_its_failed_check_neither_red_nor_green():
    checks = [*PASSED_CHECKS, CheckResult.from_detections("Limit of H1", "limit", [OVERLOAD], "")]
    alarms = [Episode("a", OVERLOAD, [Acknowledgement(HOUR, "Ada", "Inspected.")])]
    indicator = get_indicators(checks=checks, alarms=alarms)["Limits"]
    assert (indicator.severity, indicator.value) == ("unknown", "Acknowledged")


def test_a_withdrawn_alarm_does_not_count():
    assert get_other_than_good(alarms=[Episode("a", OVERLOAD, is_withdrawn=True)]) == {}


def test_a_gauge_fault_is_a_warning_only_until_it_ends():
    health = HealthAssessment(gauge_faults=[GaugeFault("G1", "gain", Period(0, 60), ongoing=False)])
    assert get_other_than_good(health=health, alarms=[Episode("a", ENDED_FAULT)]) == {}
    ongoing_fault = replace(ENDED_FAULT, cleared_ns=None)
    assert get_other_than_good(alarms=[Episode("a", ongoing_fault)]) == {"Gauges": "warning"}


def test_indicators_that_need_a_model_are_omitted_without_their_checks():
    checks = [check for check in PASSED_CHECKS if check.kind in ("structure", "data")]
    assert list(get_indicators(checks=checks)) == ["Structure", "Data"]
