"""Saturation, flagged samples and a low rate reach the verdict through the pipeline."""

import numpy as np
import pandas as pd
import pytest

from morfast.assessment.verdict import CheckOutcome, Status
from morfast.periods import ALWAYS, SECOND
from morfast.pipeline.runner import ALL_STAGES, run_stages
from morfast.queries.findings import compute_findings
from morfast.services.check import check_structure
from tests.fixtures.beams import START, BeamFleet, create_snapshots
from tests.fixtures.crossings import OVERLOAD, log_stresses, simulate_viaduct
from tests.fixtures.stage_runs import load_context, run_pipeline

POINTS = (4, 9, 15, 22, 28, 33, 37)
STAGES = tuple(stage for stage in ALL_STAGES if stage != "alarms")


def simulate_beam(rate_hz=2, speed=2, minutes=40):
    """Simulate the stresses at the gauges of `BeamFleet`'s beam, with one overload."""
    return simulate_viaduct(rate_hz, 1, np.divide(POINTS, 2), speed, headway_seconds=30, minutes=minutes)


def write_log(directory, stresses, rate_hz=2, saturation=np.inf, start=START, units=None):
    """Write the stresses as a logger file of the beam."""
    times = start + pd.to_timedelta(np.arange(stresses.shape[1]) / rate_hz, "s")
    columns = [f"M{point} [{units}]" if units else f"M{point}" for point in POINTS]
    table = pd.DataFrame(log_stresses(stresses, rate_hz, saturation).values.T, times.rename("time"), columns)
    (directory / "beam").mkdir(exist_ok=True)
    table.to_csv(directory / "beam" / f"{start:%d%H%M}.csv", date_format="%Y-%m-%d %H:%M:%S.%f")


def write_fleet(directory, limit=200, **settings):
    """Write a fleet whose field is a stress, with a limit and a fatigue detail at midspan."""
    fleet = BeamFleet(directory).write_fleet((), {"source": {"snapshots": "beam.nc"}, **settings})
    snapshots = create_snapshots()
    snapshots["M"] = (snapshots.M / 10).assign_attrs(units="MPa")
    snapshots.to_netcdf(directory / "beam.nc")
    pd.read_csv(directory / "sensors.csv").assign(noise=0.2).to_csv(directory / "sensors.csv", index=False)
    (directory / "hotspots.csv").write_text(f"name,field,point,limit,limit_on,detail\nmid,M,20,{limit},live,160\n")
    return fleet.fleet_file


def evaluate_beam(directory, limit, **settings):
    """Run the pipeline, and return the findings with their checks by name."""
    findings = compute_findings(run_pipeline(write_fleet(directory, limit, **settings), STAGES), ALWAYS)
    return findings, {check.name: check for check in findings.checks}


def list_causes(check):
    """List the cause and the status of each detection."""
    return [(detection.cause, detection.status) for detection in check.detections]


def test_resolved_response_with_electrical_spikes_passes(tmp_path):
    stresses = simulate_beam(1)
    stresses[3, 500] += 400
    stresses[:, 900] += 400
    write_log(tmp_path, stresses, 1)
    findings, checks = evaluate_beam(tmp_path, 200)
    for name in ("Limit of mid", "Flagged samples", "Sampling rate"):
        assert checks[name].outcome == CheckOutcome.PASSED
    assert findings.peaks[0].mean == pytest.approx(OVERLOAD, rel=0.15)


@pytest.mark.parametrize("settings", [{}, {"channels": {"M*": {"range": [0, 104]}}}], ids=["clipped", "out of range"])
def test_saturation_near_a_limit_requires_a_review(tmp_path, settings):
    write_log(tmp_path, simulate_beam(), saturation=55)
    findings, checks = evaluate_beam(tmp_path, 130, **settings)
    assert checks["Limit of mid"].outcome == CheckOutcome.FAILED
    assert list_causes(checks["Limit of mid"]) == [("saturation", Status.REVIEW)]
    assert "saturated" in findings.limits[0].not_evaluated
    assert findings.peaks[0].mean > 53


def test_saturation_far_from_a_limit_is_a_gauge_fault(tmp_path):
    write_log(tmp_path, simulate_beam(), saturation=70)
    _, checks = evaluate_beam(tmp_path, 500)
    assert checks["Limit of mid"].outcome == CheckOutcome.PASSED
    assert list_causes(checks["Saturation"]) == [("saturation", Status.REPAIR_GAUGE)]


def test_flagged_samples_with_the_pattern_of_a_load_require_a_review(tmp_path):
    stresses = simulate_beam(10, minutes=20)
    stresses[:, 3000] = 2 * stresses[:, stresses[3].argmax()]
    write_log(tmp_path, stresses, 10)
    _, checks = evaluate_beam(tmp_path, 200)
    (detection,) = checks["Limit of mid"].detections
    assert (detection.cause, detection.status, detection.raised_ns) == (
        "flagged",
        Status.REVIEW,
        START.value + 300 * SECOND,
    )


def test_low_rate_leaves_limits_and_fatigue_not_evaluated(tmp_path):
    write_log(tmp_path, simulate_beam(1, speed=13), 1)
    findings, checks = evaluate_beam(tmp_path, 200)
    assert checks["Limit of mid"].outcome == checks["Fatigue of mid"].outcome == CheckOutcome.NOT_EVALUATED
    assert findings.limits[0].probability is findings.fatigue[0].damage is None
    assert "log at 20 Hz or more" in findings.fatigue[0].not_evaluated


def test_exceedance_counts_at_a_low_rate(tmp_path):
    write_log(tmp_path, simulate_beam(1, speed=13), 1)
    _, checks = evaluate_beam(tmp_path, 60)
    assert list_causes(checks["Limit of mid"]) == [("exceeded", Status.REVIEW)]
    assert checks["Sampling rate"].outcome == CheckOutcome.NOT_EVALUATED


def test_vibration_that_the_frame_rate_removes_is_not_evaluated(tmp_path):
    stresses = simulate_beam(10, minutes=20)
    stresses *= 1 + 0.4 * np.sin(np.arange(stresses.shape[1]))
    write_log(tmp_path, stresses, 10)
    findings, _ = evaluate_beam(tmp_path, 300, conditioning={"rate": 1})
    assert "raise `conditioning.rate`" in findings.limits[0].not_evaluated


def test_low_rate_that_was_raised_is_an_ambiguity_to_acknowledge(tmp_path):
    write_log(tmp_path, simulate_beam(1, speed=13), 1)
    write_log(tmp_path, simulate_beam(10, speed=13, minutes=10), 10, start=START + pd.Timedelta(hours=2))
    _, checks = evaluate_beam(tmp_path, 200)
    assert list_causes(checks["Sampling rate"]) == [("rate", Status.REVIEW)]
    assert checks["Limit of mid"].outcome == CheckOutcome.PASSED


def test_transducer_output_without_a_gain_is_refused(tmp_path):
    write_log(tmp_path, simulate_beam(minutes=10), units="mV/V")
    channels = {f"M{point}": {"column": f"M{point} [mV/V]"} for point in POINTS}
    (problem,) = run_stages(load_context(write_fleet(tmp_path, channels=channels)), STAGES, ALWAYS).problems
    assert "mV/V" in problem
    assert "`gain`" in problem


@pytest.mark.parametrize(("load_factor", "expected"), [(1, "ok"), (0, "failed")])
def test_check_is_ok_only_if_gauges_follow_the_source(tmp_path, load_factor, expected):
    write_log(tmp_path, load_factor * simulate_beam(minutes=10))
    assert check_structure(load_context(write_fleet(tmp_path)), ALWAYS).outcome == expected


def test_check_without_readings_is_not_evaluated(tmp_path):
    write_log(tmp_path, simulate_beam(minutes=10))
    context = load_context(write_fleet(tmp_path))
    assert check_structure(context, context.parse_period("2026-04-01", None)).outcome == "not evaluated"


def test_check_without_a_source_is_ok(tmp_path):
    write_log(tmp_path, simulate_beam(minutes=10))
    fleet_file = write_fleet(tmp_path, source=None, sensors=None, hotspots=None)
    assert check_structure(load_context(fleet_file), ALWAYS).outcome == "ok"
