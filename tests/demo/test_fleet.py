"""Tests of the demo fleet's files and simulation."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.integrate import cumulative_trapezoid

import morfast
from morfast.demo import tower
from morfast.demo.bridges import BRIDGES
from morfast.demo.fleet import MARKER_FILE_NAME, prepare_demo, write_fleet
from morfast.demo.pier import write_pier
from morfast.demo.simulation import simulate_logger_record, simulate_response
from morfast.errors import SettingsError
from morfast.io.loggers.datasets import read_logger_file
from morfast.io.loggers.discovery import list_files
from morfast.settings.loading import load_fleet
from tests.fixtures.stage_runs import run_pipeline

DURATION_MINUTES = 5


@pytest.fixture(scope="module")
def fleet_file(tmp_path_factory):
    """The result of `prepare_demo` in a directory that does not exist, with a short record."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("morfast.demo.fleet.write_fleet", partial(write_fleet, duration_minutes=DURATION_MINUTES))
        return prepare_demo(tmp_path_factory.mktemp("demo") / "new" / "fleet")


def test_prepare_demo_writes_a_valid_fleet_with_every_input(fleet_file):
    assert list(load_fleet(fleet_file).structures) == [
        "canal-bridge",
        "mill-road",
        "valley-viaduct",
        "harbour-tower",
        "river-pier",
    ]
    assert fleet_file.with_name(MARKER_FILE_NAME).exists()
    for bridge in BRIDGES:
        file_names = {path.name for path in fleet_file.with_name(bridge.name).iterdir()}
        assert file_names == {"logger", "sensors.csv", "hotspots.csv"}


@pytest.mark.parametrize("bridge", BRIDGES, ids=lambda bridge: bridge.name)
def test_logger_files_are_read_back_as_simulated(fleet_file, bridge):
    structure = load_fleet(fleet_file).structures[bridge.name]
    (file,) = list_files(structure.archives)
    readings = read_logger_file(file.location, timezone=structure.timezone)
    times = readings.get_index("time")
    assert times[0].value == structure.reference.to_period(structure.timezone).start

    local_start = times[0].tz_localize("UTC").tz_convert(bridge.timezone)
    expected = simulate_logger_record(bridge, local_start, 60 * DURATION_MINUTES).readings
    assert times.equals(expected.index.tz_convert(None))
    np.testing.assert_allclose(readings.to_dataframe()[expected.columns], expected, atol=1e-3)


def test_a_weakened_girder_has_larger_strains_only_after_the_fault_starts():
    bridge = BRIDGES[2]
    healthy = simulate_response(replace(bridge, weakened_girder=None), bridge.welds, 300)["Girder 2 weld"]
    weakened = simulate_response(bridge, bridge.welds, 300)["Girder 2 weld"]
    ratio = (weakened / healthy)[healthy > 10]
    np.testing.assert_allclose(ratio.loc[:179], 1)
    assert 1.1 < ratio.loc[180:].median() < 1 / 0.75


def test_the_towers_static_cases_agree_with_its_modes_and_with_its_stresses():
    static, shapes, system = tower.solve_cantilever()
    for name in ("ux", "uy"):
        modal_sum = system.static_coordinates @ shapes[name].values
        np.testing.assert_allclose(modal_sum, static[name], atol=2e-3 * static[name].max().item())
    east_face = static.sel(event="wind_x_high").isel(point=slice(0, None, 8))
    curvature = -east_face["stress"].values * 1e6 / (tower.MODULUS * east_face.x.values)
    rotation = cumulative_trapezoid(curvature, east_face.z, initial=0)
    assert np.trapezoid(rotation, east_face.z) == pytest.approx(east_face["ux"][-1].item(), rel=0.01)


def test_the_towers_sensors_resolve_against_its_source(fleet_file):
    directory = fleet_file.with_name(tower.NAME)
    gauges = pd.read_csv(directory / "sensors.csv").query("field == 'stress'")
    readings = morfast.simulate_readings(morfast.read_snapshots(directory / "static.nc"), gauges)
    np.testing.assert_allclose(readings["E15"], -readings["W15"], atol=1e-6)
    assert readings["E15"].min() < -1


def test_the_pier_is_to_be_inspected_for_its_settlement(tmp_path):
    structures = write_pier(tmp_path, pd.Timestamp.now("UTC").floor("h"))
    (tmp_path / "fleet.yaml").write_text(yaml.safe_dump({"structures": structures}))
    run_pipeline(tmp_path / "fleet.yaml")
    (alarm,) = morfast.open_fleet(tmp_path / "fleet.yaml")["river-pier"].alarms().itertuples()
    assert alarm.status == "Inspect the structure"
    assert "Level_north" in alarm.text
    assert "Level_abutment" not in alarm.text


@pytest.mark.parametrize("relative_path", [".", "fleet.yaml"])
def test_a_path_in_use_is_refused_and_not_modified(tmp_path, relative_path):
    (tmp_path / "fleet.yaml").write_text("mine")
    with pytest.raises(SettingsError, match="not a demo's directory"):
        prepare_demo(tmp_path / relative_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("fleet.yaml", "mine")]


def test_a_rerun_preserves_an_edited_fleet_file(tmp_path):
    (tmp_path / MARKER_FILE_NAME).touch()
    (tmp_path / "fleet.yaml").write_text("edited")
    assert prepare_demo(tmp_path).read_text() == "edited"
