"""A von Mises hot spot, from logger files to the report, under traffic and a sustained load of the opposite sign."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from morfast.instrumentation import hotspots
from morfast.instrumentation.terms import resolve_measurements
from morfast.periods import ALWAYS
from morfast.pipeline.stages.train import stage as train_stage
from morfast.queries.chart_data import add_chart_data
from morfast.report.view_models import StructureView
from tests.fixtures.beams import (
    GAUGE_POINTS,
    START,
    BeamFleet,
    compute_moments,
    create_snapshots,
    simulate_true_moments,
)
from tests.fixtures.stage_runs import load_context, run_pipeline

HOURS = np.arange(3 * 3600) / 3600
POINT = GAUGE_POINTS["M22"]
UPLIFT = np.outer(HOURS > 1.2, compute_moments(np.array([11.0]), np.array([-300.0]))[0])
MISES_PER_MOMENT = np.sqrt(1 + 0.3 + 0.3**2 + 3 * 0.5**2)
HEADER = "name,field,point,limit,limit_on,permanent,thermal\n"
LINEAR_ROW = f"moment,M,{POINT},9000,live,,\n"
DERIVED_ROWS = f"mises,SEQV,{POINT},3000,live,,\ntotal,SEQV,{POINT},9000,total,500,\n"


def add_stresses(moments):
    stresses = {"SX": moments.M, "SY": -0.3 * moments.M, "SXY": 0.5 * moments.M}
    return moments.assign(**stresses, SEQV=MISES_PER_MOMENT * abs(moments.M))


def simulate_moments():
    return pd.concat([simulate_true_moments(index, 1) for index in range(3)]) + UPLIFT


def write_beam(directory, rows, edit_readings=lambda readings: readings):
    """Write the beam, with a thermal case of the moment 100 per kelvin and a thermometer that reads 12 °C."""
    thermal = {"results": "thermal.nc", "cases": [{"thermometers": {"T": 1}, "neutral": 10}]}
    settings = {"source": {"snapshots": "beam.nc"}, "thermal": thermal, "channels": {"T": {"units": "degC"}}}
    fleet = BeamFleet(directory, file_format="parquet").write_fleet((), settings)
    add_stresses(create_snapshots()).to_netcdf(directory / "beam.nc")
    add_stresses(xr.full_like(create_snapshots(1), -100)).to_netcdf(directory / "thermal.nc")
    (directory / "hotspots.csv").write_text(HEADER + rows)
    readings = simulate_moments()[list(GAUGE_POINTS.values())].set_axis(list(GAUGE_POINTS), axis=1)
    readings += np.random.default_rng(0).normal(0, 1, readings.shape)
    temperatures = np.random.default_rng(1).normal(12, 0.01, len(readings))
    (directory / "beam").mkdir()
    edit_readings(readings).assign(T=temperatures).to_parquet(directory / "beam" / "0.parquet")
    return fleet.fleet_file


def run_structure(fleet_file):
    run_pipeline(fleet_file)
    return morfast.open_fleet(fleet_file)["beam"]


@pytest.fixture(scope="module")
def fleet_file(tmp_path_factory):
    fleet_file = write_beam(tmp_path_factory.mktemp("derived"), DERIVED_ROWS + LINEAR_ROW)
    run_pipeline(fleet_file)
    return fleet_file


@pytest.fixture(scope="module")
def beam(fleet_file):
    return morfast.open_fleet(fleet_file)["beam"]


def test_estimates_follow_the_von_mises_stress_of_the_sum_of_both_loads(beam):
    estimates = beam.estimates().sel(hotspot="mises").compute()
    expected = MISES_PER_MOMENT * simulate_moments()[POINT].abs().to_numpy()
    assert float(estimates["lower"].min()) >= 0
    is_settled = (HOURS < 0.7) | (HOURS > 1.7)
    assert np.abs(estimates["mean"].values - expected)[is_settled].mean() < 0.03 * expected.max()
    np.testing.assert_allclose(estimates["sustained"][HOURS > 2.5], -MISES_PER_MOMENT * UPLIFT[-1, POINT], rtol=0.05)


def test_limits_take_the_sum_of_both_loads_and_then_the_allowances(beam):
    findings = beam.findings()
    peak = MISES_PER_MOMENT * simulate_moments()[POINT].abs().max()
    utilisations = {check.hotspot: check.utilisation.median for check in findings.limits}
    assert {item.hotspot: item.mean for item in findings.peaks}["mises"] == pytest.approx(peak, rel=0.05)
    # Traffic relieves the uplift, so a sum of their von Mises stresses would pass the limit.
    assert utilisations["mises"] == pytest.approx(peak / 3000, rel=0.06)
    assert not findings.exceedances
    allowances = 9000 * utilisations["total"] - 3000 * utilisations["mises"]
    assert allowances == pytest.approx(500 + 200 * MISES_PER_MOMENT, rel=0.02)


def test_the_map_shows_the_derived_quantity(fleet_file, beam):
    view = add_chart_data(load_context(fleet_file), StructureView(beam.findings()))
    event = next(event for event in view.events if event.peak.hotspot != "moment")
    assert event.field == "von Mises"
    assert event.mean[POINT] == pytest.approx(event.peak.mean, rel=1e-3)


def test_a_linear_hot_spot_is_unchanged_by_derived_ones(beam, tmp_path):
    alone = run_structure(write_beam(tmp_path, LINEAR_ROW))
    names = ["mean", "std", "lower", "upper"]
    xr.testing.assert_equal(beam.estimates()[names].sel(hotspot=["moment"]), alone.estimates()[names])
    assert beam.findings().limits[-1] == alone.findings().limits[0]


def test_clipped_samples_are_judged_with_the_sustained_load(tmp_path):
    def add_clipped_uplift(readings):
        envelope = np.exp(-(((np.arange(len(readings)) - 9020) / 12) ** 2))
        return (readings + np.outer(0.6 * envelope, UPLIFT[-1, list(GAUGE_POINTS.values())])).clip(lower=-1700)

    beam = run_structure(write_beam(tmp_path, DERIVED_ROWS, add_clipped_uplift))
    detections = [item for check in beam.findings().checks for item in check.detections if item.kind == "limit"]
    assert {item.subject for item in detections} == {"mises"}
    assert min(item.onset_ns for item in detections) > (START + pd.Timedelta(hours=2.4)).value


def test_a_stored_linear_estimate_of_von_mises_stress_is_replaced(tmp_path, monkeypatch):
    fleet_file = write_beam(tmp_path, DERIVED_ROWS)
    with monkeypatch.context() as patch:
        patch.setattr(hotspots, "resolve_derived_measurements", resolve_measurements)
        context = run_pipeline(fleet_file, ("train",))
    assert train_stage.plan_jobs(context, ALWAYS)
    assert not train_stage.plan_jobs(run_pipeline(fleet_file, ("train",)), ALWAYS)
