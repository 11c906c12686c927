"""The verdict on faults of the record itself, from logger files through the pipeline to the findings."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from morfast.assessment.verdict import CheckOutcome, Status
from morfast.periods import ALWAYS, DAY, HOUR, MINUTE, Period
from morfast.pipeline.runner import ALL_STAGES
from morfast.queries.findings import evaluate_period
from morfast.queries.ingest_warnings import list_ingest_warnings
from tests.fixtures.beams import (
    GAUGE_OFFSET,
    GAUGE_POINTS,
    NOISE,
    SPAN,
    START,
    BeamFleet,
    compute_moments,
    create_snapshots,
)
from tests.fixtures.stage_runs import load_context, run_pipeline

START_NS = START.value
END_NS = START_NS + 2 * HOUR
ROW_COUNT = 7200
OVERLOAD_ROW = 6000
OVERLOAD_MPA = 150
# The alarms stage would find these readings stale, since it uses the system time.
STAGES = tuple(name for name in ALL_STAGES if name != "alarms")
HOTSPOTS = "name,field,point,limit,limit_on,detail\nmidspan,M,20,100,live,160\n"


def simulate_readings(first_row=0, row_count=ROW_COUNT, seed=0, overload_row=None):
    """Simulate readings at 1 Hz of a crossing every 30 s that takes midspan to about 20 MPa."""
    rng = np.random.default_rng(seed)
    seconds = first_row + np.arange(row_count)
    peaks_mpa = rng.lognormal(3, 0.25, seconds[-1] // 30 + 1)
    if overload_row is not None:
        peaks_mpa[overload_row // 30] = OVERLOAD_MPA
    stresses = compute_moments(seconds % 30 * SPAN / 10, peaks_mpa[seconds // 30] * 4 / SPAN)
    values = stresses[:, list(GAUGE_POINTS.values())] + rng.normal(GAUGE_OFFSET, NOISE, (row_count, len(GAUGE_POINTS)))
    times = START + pd.to_timedelta(seconds, "s")
    return pd.DataFrame(values.round(2), times.rename("time"), list(GAUGE_POINTS))


def write_readings(fleet, name, readings, modified_ns=END_NS):
    path = fleet.directory / "beam" / name
    path.parent.mkdir(exist_ok=True)
    readings.to_csv(path, date_format="%Y-%m-%d %H:%M:%S.%f")
    os.utime(path, ns=(modified_ns, modified_ns))


def evaluate_fleet(fleet, period=ALWAYS, now_ns=END_NS + MINUTE):
    return evaluate_period(load_context(fleet.fleet_file), period, now_ns)


def get_check(findings, name):
    return next(check for check in findings.checks if check.name == name)


def change_settings(fleet, **settings):
    content = yaml.safe_load(fleet.fleet_file.read_text())
    content["structures"]["beam"] |= settings
    fleet.fleet_file.write_text(yaml.safe_dump(content))


@pytest.fixture(scope="module")
def healthy_fleet(tmp_path_factory):
    """Two hours of ordinary traffic, fully assessed. Tests must not change it."""
    directory = tmp_path_factory.mktemp("sound")
    fleet = BeamFleet(directory).write_fleet((), {"source": {"snapshots": "stress.nc"}})
    snapshots = create_snapshots() / 12
    snapshots.M.attrs["units"] = "MPa"
    snapshots.to_netcdf(directory / "stress.nc")
    (directory / "hotspots.csv").write_text(HOTSPOTS)
    write_readings(fleet, "m.csv", simulate_readings())
    run_pipeline(fleet.fleet_file, STAGES)
    return fleet


@pytest.fixture(scope="module")
def healthy_findings(healthy_fleet):
    return evaluate_fleet(healthy_fleet)


@pytest.fixture
def fleet(healthy_fleet, tmp_path):
    return BeamFleet(shutil.copytree(healthy_fleet.directory, tmp_path / "fleet"))


def test_a_sound_record_passes_and_each_check_states_its_margin(healthy_findings):
    for name in ("Data", "Results", "Limit of midspan", "Fatigue of midspan", "Intervals"):
        check = get_check(healthy_findings, name)
        assert check.outcome == CheckOutcome.PASSED, check
        assert check.detectable_change


@pytest.mark.parametrize("name", ["a.csv", "z.csv"], ids=["displaced overload", "stored overload"])
def test_an_overload_in_either_of_two_recordings_of_one_time_is_found(fleet, name):
    write_readings(fleet, name, simulate_readings(5400, 1800, seed=1, overload_row=OVERLOAD_ROW))
    run_pipeline(fleet.fleet_file, STAGES)
    findings = evaluate_fleet(fleet)
    (detection,) = get_check(findings, "Limit of midspan").detections
    assert detection.magnitude == pytest.approx(findings.peaks[0].mean / 100)
    assert detection.onset_ns == START_NS + OVERLOAD_ROW // 60 * MINUTE
    assert ("a.csv" in detection.text) == (name == "a.csv")
    assert findings.peaks[0].mean == pytest.approx(OVERLOAD_MPA, rel=0.15)


@pytest.mark.parametrize("offset", ["0ms", "300ms"], ids=["same timestamps", "interleaved timestamps"])
def test_an_overload_before_a_clock_reset_within_a_file_is_found(fleet, offset):
    repeated = simulate_readings(5400, 1800, seed=1).shift(freq=offset)
    write_readings(fleet, "m.csv", pd.concat([simulate_readings(overload_row=OVERLOAD_ROW), repeated]))
    run_pipeline(fleet.fleet_file, STAGES)
    assert get_check(evaluate_fleet(fleet), "Limit of midspan").outcome == CheckOutcome.FAILED


def test_a_clock_reset_in_ordinary_traffic_is_harmless(fleet, healthy_findings):
    write_readings(fleet, "m.csv", pd.concat([simulate_readings(), simulate_readings(5400, 1800, seed=1)]))
    run_pipeline(fleet.fleet_file, STAGES)
    assert evaluate_fleet(fleet).status == healthy_findings.status


@pytest.mark.parametrize(
    ("row", "stray_time"), [(3600, "1970-01-01"), (0, "2025-12-01"), (ROW_COUNT - 1, "2099-01-01")]
)
def test_a_stray_timestamp_changes_nothing(fleet, healthy_findings, row, stray_time):
    readings = simulate_readings()
    write_readings(fleet, "m.csv", readings.rename({readings.index[row]: pd.Timestamp(stray_time)}))
    shutil.rmtree(fleet.directory / "store" / "beam" / "readings")
    context = run_pipeline(fleet.fleet_file, STAGES)
    findings = evaluate_fleet(fleet)
    assert findings.status == healthy_findings.status
    assert findings.period.duration_ns == pytest.approx(2 * HOUR, rel=1e-3)
    assert findings.fatigue[0].observed == pytest.approx(1, abs=1e-3)
    assert stray_time in " ".join(list_ingest_warnings(context))


@pytest.mark.parametrize("period", [Period(start=START_NS - 365 * DAY), Period(end=END_NS + 9 * DAY)])
def test_fatigue_is_not_extrapolated_beyond_the_record(healthy_fleet, healthy_findings, period):
    findings = evaluate_fleet(healthy_fleet, period, now_ns=END_NS + 10 * DAY)
    assert findings.fatigue == healthy_findings.fatigue


def test_a_start_before_the_record_changes_nothing(healthy_fleet, healthy_findings):
    assert evaluate_fleet(healthy_fleet, Period(start=START_NS - 365 * DAY)) == healthy_findings


def test_silence_at_the_end_of_a_period_counts(healthy_fleet):
    findings = evaluate_fleet(healthy_fleet, Period(START_NS, END_NS + 9 * DAY), now_ns=END_NS + 6 * HOUR)
    assert findings.period == Period(START_NS, END_NS + 6 * HOUR)
    assert findings.freshness.availability == pytest.approx(0.25)
    assert get_check(findings, "Data").outcome == CheckOutcome.FAILED


def test_a_period_without_readings_has_no_passed_check(healthy_fleet):
    findings = evaluate_fleet(healthy_fleet, Period(START_NS - 2 * DAY, START_NS - DAY))
    assert findings.status == Status.RESTORE_DATA
    assert CheckOutcome.PASSED not in [check.outcome for check in findings.checks]


@pytest.mark.parametrize(
    "settings",
    [
        {"channels": {"M15": {"gain": 2}}},
        {"timezone": "+01:00"},
        {"interval": 0.8},
        {"assessment": {"gauge_change": 0.3}},
        {"assessment": {"paths": 20}},
        {"training": {"method": "gaussian", "seed": 1}},
    ],
    ids=str,
)
def test_a_changed_setting_leaves_no_passed_check_but_the_stored_numbers(fleet, healthy_findings, settings):
    change_settings(fleet, **settings)
    findings = evaluate_fleet(fleet)
    assert get_check(findings, "Results").outcome == CheckOutcome.NOT_EVALUATED
    assert CheckOutcome.PASSED not in [check.outcome for check in findings.checks]
    assert findings.peaks == healthy_findings.peaks


def test_a_changed_limit_is_not_evaluated_until_a_run_and_hides_no_exceedance(fleet):
    (fleet.directory / "hotspots.csv").write_text(HOTSPOTS.replace(",100,", ",25,"))
    assert evaluate_fleet(fleet).status == Status.NOT_EVALUATED
    run_pipeline(fleet.fleet_file, STAGES)
    assert evaluate_fleet(fleet).status == Status.REVIEW

    (fleet.directory / "hotspots.csv").write_text(HOTSPOTS)
    run_pipeline(fleet.fleet_file, ("train",))
    findings = evaluate_fleet(fleet)
    assert findings.exceedances
    assert get_check(findings, "Results").outcome == CheckOutcome.NOT_EVALUATED


def test_new_readings_are_not_evaluated_until_the_last_stage_has_run(fleet):
    write_readings(fleet, "n.csv", simulate_readings(ROW_COUNT, 3600, seed=1), END_NS + HOUR)
    for stages in [(), ("ingest",), ("condition",), ("train", "trends", "screen", "sustained", "summarise", "segment")]:
        run_pipeline(fleet.fleet_file, stages)
        assert evaluate_fleet(fleet, now_ns=END_NS + HOUR).status == Status.NOT_EVALUATED, stages
    run_pipeline(fleet.fleet_file, STAGES)
    assert get_check(evaluate_fleet(fleet, now_ns=END_NS + HOUR), "Results").outcome == CheckOutcome.PASSED


@pytest.mark.parametrize(("age_ns", "expected"), [(MINUTE, CheckOutcome.PASSED), (HOUR, CheckOutcome.NOT_EVALUATED)])
def test_the_last_minutes_of_a_live_logger_may_await_the_next_run(fleet, age_ns, expected):
    write_readings(fleet, "n.csv", simulate_readings(ROW_COUNT, 600), END_NS + 10 * MINUTE)
    assert get_check(evaluate_fleet(fleet, now_ns=END_NS + 10 * MINUTE + age_ns), "Results").outcome == expected
