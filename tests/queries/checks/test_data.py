"""The check of the data, on structures that have only logger files."""

import numpy as np
import pytest

from morfast.assessment.verdict import CheckOutcome
from morfast.periods import ALWAYS, DAY, HOUR, MINUTE, Period
from morfast.pipeline.runner import run_stages
from morfast.queries.findings import evaluate_period
from tests.fixtures.loggers import START_TIME, LoggedStructure, make_recording

START_NS = int(START_TIME.astype(np.int64))


@pytest.fixture
def structure(tmp_path):
    return LoggedStructure(tmp_path)


def run_check(structure, now_ns, period=ALWAYS, name="Data"):
    return next(check for check in evaluate_period(structure.context, period, now_ns).checks if check.name == name)


def list_outage_hours(check):
    outages = [(item.onset_ns, item.raised_ns, item.cleared_ns) for item in check.detections if item.cause == "stale"]
    return [tuple(time_ns and (time_ns - START_NS) / HOUR for time_ns in outage) for outage in outages]


def test_each_outage_is_a_detection_with_times_from_the_data(structure):
    structure.run_ingest(one=make_recording(1000, HOUR)[np.r_[:100, 150:200, 300:1000]])
    run_stages(structure.context, ("condition", "trends"))
    check = run_check(structure, START_NS + 1001 * HOUR)
    assert check.outcome == CheckOutcome.PASSED
    assert list_outage_hours(check) == [(100, 126, 150), (200, 226, 300)]
    for hour_count in (1027, 5000):
        check = run_check(structure, START_NS + hour_count * HOUR)
        assert check.outcome == CheckOutcome.FAILED
        assert list_outage_hours(check)[-1] == (1000, 1026, None)


def test_a_bounded_period_is_judged_whole(structure):
    structure.run_ingest(one=make_recording(1000, HOUR)[np.r_[:100, 300:1000]])
    run_stages(structure.context, ("condition", "trends"))
    now_ns = START_NS + 1000 * HOUR
    assert run_check(structure, now_ns, Period(START_NS, now_ns)).outcome == CheckOutcome.FAILED
    assert run_check(structure, now_ns, Period(START_NS + 300 * HOUR, now_ns)).outcome == CheckOutcome.PASSED
    within_outage = run_check(structure, now_ns, Period(START_NS + 110 * HOUR, START_NS + 200 * HOUR))
    assert list_outage_hours(within_outage) == [(100, 126, None)]


def test_a_small_availability_is_not_rounded_to_zero(structure):
    structure.run_ingest(one=make_recording(1000, HOUR)[np.r_[:2, 998:1000]])
    check = run_check(structure, START_NS + 1000 * HOUR, Period(START_NS, START_NS + 1000 * HOUR))
    assert "data for only 0.4% of the period" in check.detections[0].text


def test_many_short_gaps_fail_without_an_outage(structure):
    structure.run_ingest(one=make_recording(600, MINUTE)[np.arange(600) % 60 < 40])
    check = run_check(structure, START_NS + 10 * HOUR)
    assert [(item.cause, item.cleared_ns) for item in check.detections] == [("gaps", None)]


@pytest.mark.parametrize("file_count", [1, 12], ids=["one file", "a file for each reading"])
def test_uneven_weekly_readings_are_stale_only_after_three_weeks(structure, file_count):
    recording = make_recording(12, 7 * DAY)
    recording.timestamps += np.random.default_rng(0).integers(-40, 40, 12) * np.timedelta64(1, "h")
    structure.run_ingest(**{f"part{rows[0]}": recording[rows] for rows in np.split(np.arange(12), file_count)})
    last_ns = int(recording.timestamps[-1].astype(np.int64))
    assert run_check(structure, last_ns + 15 * DAY).detections == []
    assert run_check(structure, last_ns + 25 * DAY).outcome == CheckOutcome.FAILED


def test_a_thermometer_that_keeps_logging_hides_no_outage_of_the_gauges(structure):
    structure.run_ingest(gauges=make_recording(1440, MINUTE), thermometer=make_recording(96, HOUR, channels="T"))
    assert list_outage_hours(run_check(structure, START_NS + 96 * HOUR)) == [(24, 50, None)]


def test_a_change_of_rate_is_no_outage(structure):
    structure.run_ingest(fast=make_recording(1440, MINUTE), slow=make_recording(96, HOUR)[24:])
    assert run_check(structure, START_NS + 96 * HOUR).detections == []


def test_readings_that_are_all_in_the_future_fail(structure):
    structure.run_ingest(one=make_recording())
    assert [item.cause for item in run_check(structure, START_NS - DAY).detections] == ["future"]


def test_a_rejected_file_is_a_detection_until_it_is_removed(structure):
    structure.write_files(one=make_recording(), broken="no readings\n")
    run_stages(structure.context, ("ingest",))
    (detection,) = run_check(structure, START_NS, name="Results").detections
    assert (detection.cause, detection.subject, detection.cleared_ns) == ("problems", "ingest", None)
    assert "broken.csv" in detection.text

    structure.get_path("broken").unlink()
    run_stages(structure.context, ("ingest",))
    assert run_check(structure, START_NS, name="Results").detections == []


def test_a_failure_that_has_ended_is_still_listed_unless_a_retry_solved_it(structure):
    results = [("10:00:00", ["disk full"]), ("10:00:05", []), ("11:00:00", ["disk full"]), ("12:00:00", [])]
    for time, problems in results:
        result = {"time": f"2026-03-02T{time}Z", "problems": problems, "failed": bool(problems)}
        structure.context.store.get_document("status").append_version({"stages": {"assess": result}})
    (detection,) = run_check(structure, START_NS, name="Results").detections
    assert (detection.cause, detection.cleared_ns - detection.onset_ns) == ("failed", HOUR)
