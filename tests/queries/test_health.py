"""The health checks, from a beam's logger files through the stored screening."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from morfast.assessment.health_findings import CommonFault, GaugeFault, HealthAssessment
from morfast.assessment.verdict import CheckOutcome, Status
from morfast.periods import ALWAYS, HOUR, MINUTE, Period
from morfast.queries import health_history
from morfast.queries.checks.health import COMMON_GAIN_CHECK, GAUGE_CHECK, RESPONSE_CHECK, evaluate_checks
from morfast.queries.health import evaluate_health
from tests.fixtures.beams import GAUGE_OFFSET, GAUGE_POINTS, START, BeamFleet, create_sensors
from tests.fixtures.stage_runs import run_pipeline

STAGES = ("ingest", "condition", "train", "screen")
START_NS = START.value


def write_beam(directory, hour_count=4, alter=None, **settings):
    """Write a beam's files. `alter` changes in place the response of each file, given the hours since `START`."""
    fleet = BeamFleet(directory).write_fleet(range(hour_count), settings)
    for path in (directory / "beam").iterdir() if alter else ():
        response = pd.read_csv(path, index_col="time", parse_dates=True) - GAUGE_OFFSET
        alter(response, (response.index - START) / pd.Timedelta(hours=1))
        (response + GAUGE_OFFSET).round(2).to_csv(path)
    return fleet.fleet_file


def run_checks(context, period=ALWAYS):
    return {check.name: check for check in evaluate_checks(evaluate_health(context, period), len(GAUGE_POINTS))}


def format_hours(start_hours, end_hours):
    return {"start": str(START + pd.Timedelta(hours=start_hours)), "end": str(START + pd.Timedelta(hours=end_hours))}


def reduce_one_gain(response, hours):
    response.loc[hours >= 2.55, "M22"] *= 0.7


def test_a_healthy_record_passes_on_a_reference_that_has_grown(tmp_path):
    context = run_pipeline(write_beam(tmp_path), STAGES)
    checks = run_checks(context)
    assert [check.outcome for check in checks.values()] == [CheckOutcome.PASSED] * 3
    assert all(check.detectable_change for check in checks.values())
    assert evaluate_health(context, ALWAYS).reference == Period(START_NS, START_NS + 2 * HOUR)


def test_a_fault_in_the_third_hour_has_its_true_onset_in_any_period(tmp_path, monkeypatch):
    context = run_pipeline(write_beam(tmp_path, alter=reduce_one_gain), STAGES)
    (detection,) = run_checks(context)[GAUGE_CHECK].detections
    assert (detection.subject, detection.status, detection.cleared_ns) == ("M22", Status.REPAIR_GAUGE, None)
    assert detection.onset_ns == pytest.approx(START_NS + 2.55 * HOUR, abs=MINUTE, rel=0)
    monkeypatch.setattr(health_history, "WARM_UP_NS", MINUTE)
    (later,) = run_checks(context, Period(START_NS + 210 * MINUTE, START_NS + 4 * HOUR))[GAUGE_CHECK].detections
    assert (later.onset_ns, later.raised_ns) == (detection.onset_ns, detection.raised_ns)
    assert run_checks(context, Period(START_NS, START_NS + 2 * HOUR))[GAUGE_CHECK].detections == []


def test_a_second_reference_clears_an_alarm_and_keeps_it_in_the_record(tmp_path):
    reference = [format_hours(0, 1), format_hours(3, 3.5)]
    checks = run_checks(run_pipeline(write_beam(tmp_path, alter=reduce_one_gain, reference=reference), STAGES))
    assert [check.outcome for check in checks.values()] == [CheckOutcome.PASSED] * 3
    assert [detection.cleared_ns for detection in checks[GAUGE_CHECK].detections] == [START_NS + 3 * HOUR]


@pytest.mark.parametrize(("gain", "expected_outcome"), [(1.3, CheckOutcome.FAILED), (0.3, CheckOutcome.PASSED)])
def test_an_ended_change_of_gain_needs_acknowledgement_if_damage_could_explain_it(tmp_path, gain, expected_outcome):
    def change_gain_briefly(response, hours):
        response.loc[(hours >= 2.5) & (hours < 3), "M22"] *= gain

    check = run_checks(run_pipeline(write_beam(tmp_path, alter=change_gain_briefly), STAGES))[GAUGE_CHECK]
    (detection,) = check.detections
    assert detection.cleared_ns is not None
    assert check.outcome == expected_outcome
    assert detection.needs_acknowledgement == (expected_outcome == CheckOutcome.FAILED)


def test_noise_alone_is_not_evaluated(tmp_path):
    def disconnect(response, hours):
        response.loc[hours >= 2] = np.random.default_rng(0).normal(size=response.shape)[hours >= 2]

    context = run_pipeline(write_beam(tmp_path, alter=disconnect), STAGES)
    for period in (ALWAYS, Period(START_NS + 130 * MINUTE, START_NS + 150 * MINUTE)):
        assert [check.outcome for check in run_checks(context, period).values()] == [CheckOutcome.NOT_EVALUATED]


def test_a_gauge_that_was_absent_from_a_stated_reference_is_named_until_it_is_screened(tmp_path):
    def connect_late(response, hours):
        response.loc[hours < 1, "M22"] = np.nan
        reduce_one_gain(response, hours)

    context = run_pipeline(write_beam(tmp_path, alter=connect_late, reference=format_hours(0, 1)), STAGES)
    early_check = run_checks(context, Period(START_NS, START_NS + 90 * MINUTE))[GAUGE_CHECK]
    assert early_check.outcome == CheckOutcome.NOT_EVALUATED
    assert "M22" in early_check.text
    assert run_checks(context)[GAUGE_CHECK].detections[-1].evidence["gain"] == pytest.approx(0.7, abs=0.03)


def test_a_gauge_that_starts_late_is_screened_before_the_default_reference_doubles(tmp_path):
    def start_late_and_fail(response, hours):
        response.loc[hours < 1.8, "M22"] = np.nan
        response.loc[hours >= 3.2, "M22"] *= 0.3

    context = run_pipeline(write_beam(tmp_path, alter=start_late_and_fail), STAGES)
    fault = evaluate_health(context, ALWAYS).gauge_alarms[-1]
    assert (fault.channel, fault.ongoing, fault.gain) == ("M22", True, pytest.approx(0.3, abs=0.05))


def test_screening_of_another_model_is_not_evaluated(tmp_path):
    fleet_file = write_beam(tmp_path, alter=reduce_one_gain)
    run_pipeline(fleet_file, STAGES)
    create_sensors()[::-1].to_csv(tmp_path / "sensors.csv", index=False)
    checks = run_checks(run_pipeline(fleet_file, ("train",)))
    assert checks[RESPONSE_CHECK].outcome == CheckOutcome.NOT_EVALUATED
    assert [(item.subject, item.cleared_ns) for item in checks[GAUGE_CHECK].detections] == [("M22", None)]


def test_a_silence_of_all_gauges_is_one_detection():
    faults = [GaugeFault(channel, "silent", Period(0, HOUR), True, raised=HOUR) for channel in "ABC"]
    _, gauges, _ = evaluate_checks(HealthAssessment(not_evaluated=None, gauge_alarms=faults), gauge_count=3)
    assert [detection.subject for detection in gauges.detections] == [""]


def test_a_common_fault_fails_although_the_response_is_not_evaluated():
    fault = CommonFault("no response", Period(0, 30 * HOUR), True, 24 * HOUR)
    health = HealthAssessment(not_evaluated="no loads came", common_faults=[fault])
    outcomes = {check.name: check.outcome for check in evaluate_checks(health, gauge_count=3)}
    assert outcomes == {RESPONSE_CHECK: CheckOutcome.NOT_EVALUATED, COMMON_GAIN_CHECK: CheckOutcome.FAILED}


@pytest.mark.parametrize(
    ("ambiguity", "check_name"),
    [
        ({"has_marginal_change": True}, RESPONSE_CHECK),
        ({"untested_gauges": ["A"]}, GAUGE_CHECK),
        ({"gain_not_evaluated": "the passages are smaller"}, COMMON_GAIN_CHECK),
    ],
)
def test_each_ambiguity_prevents_the_pass_of_its_check(ambiguity, check_name):
    checks = evaluate_checks(replace(HealthAssessment(not_evaluated=None), **ambiguity), gauge_count=3)
    assert [check.name for check in checks if check.outcome != CheckOutcome.PASSED] == [check_name]
