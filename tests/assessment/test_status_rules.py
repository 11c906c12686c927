"""The status that checks, alarms and acknowledgements give."""

from dataclasses import replace

import pytest

from morfast.assessment.findings import Findings
from morfast.assessment.status_rules import list_reasons
from morfast.assessment.verdict import Acknowledgement, CheckOutcome, CheckResult, Episode, Status
from tests.fixtures.detections import create_checks, create_detection


def evaluate(*episodes, checks=None):
    if checks is None:
        checks = create_checks(*(episode.detection for episode in episodes if not episode.is_withdrawn))
    findings = Findings("north", checks=checks, alarms=list(episodes))
    return replace(findings, reasons=list_reasons(findings))


def acknowledge(detection):
    return Episode("a1", detection, [Acknowledgement(0, "Ada", "Inspected.", detection.severity)])


@pytest.mark.parametrize("kind", ["structure", "limit", "data", "gauge", "intervals"])
def test_an_active_alarm_gives_its_status_even_if_acknowledged(kind):
    detection = create_detection(kind)
    assert evaluate(Episode("a1", detection)).status == detection.status
    assert evaluate(acknowledge(detection)).status == detection.status


@pytest.mark.parametrize("kind", ["structure", "limit"])
def test_an_ended_structural_alarm_gives_its_status_until_acknowledged(kind):
    detection = create_detection(kind, cleared=2)
    findings = evaluate(Episode("a1", detection))
    assert findings.status == detection.status
    assert "a1" in findings.reasons[0].text
    assert evaluate(acknowledge(detection)).status == Status.NO_ACTION


@pytest.mark.parametrize("kind", ["data", "gauge", "intervals"])
def test_an_ended_fault_gives_no_status(kind):
    assert evaluate(Episode("a1", create_detection(kind, cleared=2))).status == Status.NO_ACTION


@pytest.mark.parametrize(("magnitude", "expected"), [(1.4, Status.NO_ACTION), (1.6, Status.REVIEW)])
def test_an_acknowledgement_does_not_cover_a_much_worse_episode(magnitude, expected):
    episode = acknowledge(create_detection(cleared=2))
    assert evaluate(replace(episode, detection=create_detection(cleared=3, magnitude=magnitude))).status == expected


def test_a_withdrawn_alarm_gives_no_status():
    assert (
        evaluate(Episode("a1", create_detection("structure", cleared=2), is_withdrawn=True)).status == Status.NO_ACTION
    )


def test_the_episodes_of_one_matter_give_one_reason_about_the_worst():
    detections = [create_detection(onset=hour, cleared=hour + 0.5, magnitude=9 - abs(hour - 3)) for hour in range(7)]
    (reason,) = evaluate(*(Episode(f"a{index}", item) for index, item in enumerate(detections))).reasons
    assert reason.key == "limit:midspan"
    assert reason.text.startswith(detections[3].text)
    assert "7 such alarms" in reason.text


def test_reasons_are_ordered_by_urgency():
    kinds = ["gauge", "structure", "intervals", "data", "limit"]
    reasons = evaluate(*(Episode(kind, create_detection(kind)) for kind in kinds)).reasons
    assert [reason.status for reason in reasons] == list(Status)[:5]


@pytest.mark.parametrize("kind", ["structure", "limit", "data", "gauge", "intervals"])
def test_a_check_that_did_not_pass_prevents_green(kind):
    assert evaluate(checks=create_checks(unevaluated_kinds=[kind])).status == Status.NOT_EVALUATED
    failed_check = CheckResult("other", kind, CheckOutcome.FAILED, "It failed without a detection.")
    assert evaluate(checks=[*create_checks(), failed_check]).status == create_detection(kind).status


def test_green_needs_a_check_on_the_structure_itself():
    assert evaluate(checks=create_checks()).status == Status.NO_ACTION
    assert evaluate(checks=[]).status == Status.NOT_EVALUATED
    assert (
        evaluate(checks=[item for item in create_checks() if item.kind != "structure"]).status == Status.NOT_EVALUATED
    )


def test_checks_that_are_not_evaluated_for_one_cause_give_one_reason():
    checks = [replace(check, outcome=CheckOutcome.NOT_EVALUATED, text="Outdated.") for check in create_checks()]
    assert len(evaluate(checks=checks).reasons) == 1


@pytest.mark.parametrize(
    ("kind", "subject", "expected"),
    [
        ("structure", "", "structure"),
        ("limit", "midspan", "limit:midspan"),
        ("data", "", "stale"),
        ("gauge", "S4", "gauge:S4:gain"),
        ("intervals", "", "intervals"),
    ],
)
def test_keys_are_those_of_released_versions(kind, subject, expected):
    assert create_detection(kind, subject=subject).key == expected
