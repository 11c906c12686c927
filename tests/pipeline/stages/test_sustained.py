"""Sustained load and thermal stress, from logger files to estimates and checks."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from morfast.assessment.verdict import CheckOutcome, Status
from morfast.periods import ALWAYS
from morfast.pipeline.runner import run_stages
from morfast.pipeline.stages import sustained
from tests.fixtures.beams import GAUGE_POINTS, START, BeamFleet, X, compute_moments, simulate_true_moments
from tests.fixtures.stage_runs import load_context, run_pipeline
from tests.fixtures.towers import write_tower_fleet

HOUR_COUNT = 4
"""The record starts two hours before midnight, so it spans two days of the stage."""
HOURS = np.arange(HOUR_COUNT * 3600) / 3600
MIDSPAN_LOAD = compute_moments(np.array([10.0]), np.array([0.2]))[0]
LIVE_LIMIT = "name,field,point,limit,limit_on\nmidspan,M,20,1500,live\n"


def write_beam(directory, added_field=0.0, hotspots=LIVE_LIMIT, columns=None, **settings):
    """Write a beam whose moments, shape (time, point), are those of traffic plus `added_field`."""
    fleet = BeamFleet(directory, file_format="parquet").write_fleet((), settings)
    (directory / "hotspots.csv").write_text(hotspots)
    moments = pd.concat([simulate_true_moments(index, 1) for index in range(HOUR_COUNT)]) + added_field
    readings = moments[list(GAUGE_POINTS.values())].set_axis(list(GAUGE_POINTS), axis=1)
    readings += np.random.default_rng(0).normal(500, 1, readings.shape)
    (directory / "beam").mkdir()
    for hour, part in enumerate(np.split(np.arange(len(readings)), HOUR_COUNT)):
        readings.assign(**(columns or {})).iloc[part].to_parquet(directory / "beam" / f"{hour}.parquet")
    return fleet.fleet_file


def run_structure(fleet_file):
    run_pipeline(fleet_file)
    (structure,) = morfast.open_fleet(fleet_file).values()
    return structure


def get_check(structure, name):
    return next(check for check in structure.findings().checks if check.name == name)


@pytest.fixture(scope="module")
def stepped_fleet_file(tmp_path_factory):
    fleet_file = write_beam(tmp_path_factory.mktemp("step"), np.outer(2000 * (HOURS > 1.2), MIDSPAN_LOAD))
    run_pipeline(fleet_file)
    return fleet_file


def test_a_permanent_step_reaches_the_estimates_and_the_limit(stepped_fleet_file):
    beam = morfast.open_fleet(stepped_fleet_file)["beam"]
    sustained_part = beam.estimates()["sustained"].values[:, 0]
    assert not sustained_part[HOURS < 0.7].any()
    # The gauges lie either side of the peak, so the Gaussian estimate of any midspan load is a tenth too low.
    np.testing.assert_allclose(sustained_part[HOURS > 2], 2000, rtol=0.15)
    assert get_check(beam, "Limit of midspan").detections[-1].status == Status.REVIEW


def test_the_posterior_agrees_with_the_estimates_and_its_own_samples(stepped_fleet_file):
    beam = morfast.open_fleet(stepped_fleet_file)["beam"]
    frames = [100, 10_000]
    posterior = beam.posterior().sel(point=20).isel(time=frames)
    estimates = beam.estimates().isel(hotspot=0, time=frames)
    np.testing.assert_allclose(posterior.quantile(0.95).M, estimates["upper"], rtol=1e-3)
    np.testing.assert_allclose(posterior.paths(1000).M.std("sample"), estimates["std"], rtol=0.1)


def test_files_that_arrive_in_any_order_give_the_same_estimates(stepped_fleet_file, tmp_path):
    fleet_file = write_beam(tmp_path, np.outer(2000 * (HOURS > 1.2), MIDSPAN_LOAD))
    late_file = tmp_path / "beam" / "0.parquet"
    late_file.rename(tmp_path / "withheld")
    run_pipeline(fleet_file, ("ingest", "condition", "train", "trends", "screen", "sustained"))
    (tmp_path / "withheld").rename(late_file)
    expected = morfast.open_fleet(stepped_fleet_file)["beam"].estimates()
    xr.testing.assert_equal(run_structure(fleet_file).estimates(), expected)
    assert sustained.plan_jobs(load_context(fleet_file), ALWAYS) == []


def test_a_stated_zero_period_gives_the_load_before_it(tmp_path):
    zero = {"start": str(START + pd.Timedelta(hours=3)), "end": str(START + pd.Timedelta(hours=4))}
    added_field = np.outer(np.interp(HOURS, [1, 2.8], [500, 0]), MIDSPAN_LOAD)
    beam = run_structure(write_beam(tmp_path, added_field, conditioning={"zero": zero}))
    sustained_part = beam.estimates()["sustained"].values[:, 0]
    assert sustained_part[600] == pytest.approx(500, rel=0.15)
    assert not sustained_part[HOURS > 3].any()


def test_common_drift_adds_no_load_and_passes(tmp_path):
    beam = run_structure(write_beam(tmp_path, 300 * np.sin(2 * np.pi * HOURS / 24)[:, None]))
    assert not beam.estimates()["sustained"].values.any()
    assert get_check(beam, "Sustained load").outcome == CheckOutcome.PASSED


def write_tower_with_drift(directory):
    write_tower_fleet(directory, 0, (0, 2, 4, 6), has_thermometer=True)
    readings = pd.read_parquet(directory / "logger.parquet")
    readings["S2"] += np.interp(np.arange(len(readings)) / 3600, [4.5, 6], [0, 25])
    readings.to_parquet(directory / "logger.parquet")
    return directory / "fleet.yaml"


def test_a_gauge_that_drifts_under_wind_is_reported_once(tmp_path):
    tower = run_structure(write_tower_with_drift(tmp_path))

    assert get_check(tower, "Unexplained drift").outcome == CheckOutcome.FAILED
    assert list(tower.alarms().query("kind != 'data'")["subject"]) == ["S2"]


def test_a_change_that_may_be_load_or_drift_is_not_evaluated(tmp_path):
    fleet_file = write_beam(tmp_path, 230 * HOURS[:, None], LIVE_LIMIT.replace("1500", "1000"))
    # One gauge cannot tell a load from drift.
    (tmp_path / "sensors.csv").write_text("channel,field,point,noise\nM22,M,22,1\n")
    assert get_check(run_structure(fleet_file), "Sustained load").outcome == CheckOutcome.NOT_EVALUATED


def test_the_prior_logs_no_exceedance(tmp_path):
    fleet_file = write_beam(tmp_path, hotspots=LIVE_LIMIT.replace("1500", "300"))
    (tmp_path / "sensors.csv").write_text("channel,field,point,noise\nM4,M,4,10000\nM9,M,9,10000\n")
    beam = run_structure(fleet_file)
    assert beam.findings().exceedances == []
    assert get_check(beam, "Informative gauges").outcome == CheckOutcome.NOT_EVALUATED


def write_thermal_beam(directory, thermometer="top", case_count=1):
    """Write a beam in which a difference of 10 K between top and bottom causes 400 kN·m, and reaches 25 K."""
    hotspots = "name,field,point,limit,limit_on,permanent\nmidspan,M,20,2000,total,800\n"
    thermal = {"results": "thermal.npz", "cases": [{"thermometers": {thermometer: 1, "bottom": -1}, "kelvins": 10}]}
    columns = {"top": 5 + np.interp(HOURS, [2.5, 3], [0, 25]), "bottom": 5.0}
    channels = {name: {"units": "degC"} for name in columns}
    fleet_file = write_beam(directory, hotspots=hotspots, columns=columns, channels=channels, thermal=thermal)
    np.savez(directory / "thermal.npz", M=np.full((case_count, len(X)), 400.0), x=X)
    return fleet_file


def test_thermal_stress_replaces_the_allowance(tmp_path):
    beam = run_structure(write_thermal_beam(tmp_path))
    findings = beam.findings()
    warm_peak = float(beam.estimates()["mean"][HOURS > 3].max())
    assert findings.limits[0].utilisation.median == pytest.approx((800 + 1000 + warm_peak) / 2000, rel=0.02)
    assert findings.exceedances[0].period.start > (START + pd.Timedelta(hours=2.5)).value


def add_thermal_overload(readings, row):
    """Add a midspan load of 1,600 kN·m at `row`, which passes the limit only with the thermal stress."""
    envelope = np.exp(-(((np.arange(len(readings)) - row) / 12) ** 2))
    overloaded = readings.copy()
    overloaded[list(GAUGE_POINTS)] += np.outer(1600 * envelope, MIDSPAN_LOAD[list(GAUGE_POINTS.values())])
    return overloaded


def write_warm_beam(directory):
    """Write the thermal beam with a limit that traffic keeps, and return its fleet file and its last logger file."""
    fleet_file = write_thermal_beam(directory)
    hotspots_file = directory / "hotspots.csv"
    hotspots_file.write_text(hotspots_file.read_text().replace("2000", "3100"))
    return fleet_file, directory / "beam" / "3.parquet"


def test_displaced_readings_include_the_thermal_stress(tmp_path):
    fleet_file, last_file = write_warm_beam(tmp_path)
    readings = pd.read_parquet(last_file)
    add_thermal_overload(readings, 1800).to_parquet(last_file)
    repeated = readings.iloc[600:].copy()
    repeated[list(GAUGE_POINTS)] = repeated[list(GAUGE_POINTS)].to_numpy()[::-1]
    repeated.to_parquet(last_file.with_stem("4"))
    assert "displaced readings" in get_check(run_structure(fleet_file), "Limit of midspan").text


def test_clipped_samples_include_the_thermal_stress(tmp_path):
    fleet_file, last_file = write_warm_beam(tmp_path)
    add_thermal_overload(pd.read_parquet(last_file), 1800).clip(upper=1550).to_parquet(last_file)
    detections = [item for check in run_structure(fleet_file).findings().checks for item in check.detections]
    assert ("limit", "saturation") in [(item.kind, item.cause) for item in detections]


def test_thermal_stress_without_its_thermometer_is_not_evaluated(tmp_path):
    beam = run_structure(write_thermal_beam(tmp_path, thermometer="absent"))
    assert get_check(beam, "Thermal stress").outcome == CheckOutcome.NOT_EVALUATED


def test_a_wrong_number_of_thermal_cases_names_the_file(tmp_path):
    context = load_context(write_thermal_beam(tmp_path, case_count=2))
    (problem,) = run_stages(context, ("ingest", "condition", "train", "sustained"), ALWAYS).problems
    assert "thermal.npz" in problem
    assert "holds 2 load cases" in problem


@pytest.mark.parametrize(("gauge_levels", "has_thermometer"), [((2,), False), ((2, 5), True)])
def test_a_tower_in_steady_wind_has_its_peak_and_its_coverage(tmp_path, gauge_levels, has_thermometer):
    true_stress = write_tower_fleet(tmp_path, 1, gauge_levels, has_thermometer=has_thermometer).to_numpy()
    estimates = run_structure(tmp_path / "fleet.yaml").estimates().isel(hotspot=0).compute()
    assert float(estimates["mean"].max()) == pytest.approx(true_stress.max(), rel=0.05)
    assert 0.85 <= float(((estimates["lower"] <= true_stress) & (true_stress <= estimates["upper"])).mean()) <= 0.97
