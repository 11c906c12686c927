"""Columns whose names end in a unit, and units that change from one logger file to the next."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml

import morfast
from morfast.periods import ALWAYS
from morfast.pipeline.runner import run_stages
from morfast.store.series_metadata import SeriesName
from tests.fixtures import beams
from tests.fixtures.stage_runs import load_context, run_pipeline

ROW_COUNT = 120
MILLIMETRES = 2 + np.sin(np.arange(ROW_COUNT) / 5)


def write_log(path, start, columns, unit=None):
    table = pd.DataFrame(columns, pd.date_range(start, periods=ROW_COUNT, freq="1s"))
    header, *rows = table.to_csv(index_label="time").splitlines()
    path.write_text("\n".join([header, *([f",{unit}"] if unit else []), *rows, ""]), encoding="utf-8")


def write_fleet_file(directory, sensor_channel=None, **settings):
    settings = {"timezone": "UTC", "archives": "log*.csv", "conditioning": {"baseline": "none"}} | settings
    if sensor_channel:
        (directory / "sensors.csv").write_text(f"channel,field,point\n{sensor_channel},w,1\n", encoding="utf-8")
        settings["sensors"] = "sensors.csv"
    fleet_file = directory / "fleet.yaml"
    fleet_file.write_text(yaml.safe_dump({"structures": {"north": settings}}))
    return fleet_file


def run_structure(directory, sensor_channel=None, **settings):
    fleet_file = write_fleet_file(directory, sensor_channel, **settings)
    run_pipeline(fleet_file, ("ingest", "condition"))
    return morfast.open_fleet(fleet_file)["north"]


def get_response(structure, channel):
    return structure.conditioned().response.sel(channel=channel).dropna("time")


@pytest.mark.parametrize(
    ("sensor_channel", "key", "expected_name"),
    [
        (None, "S40", "S40"),
        (None, "S40 [mm]", "S40 [mm]"),
        (None, "S4?", "S40 [mm]"),
        ("S40", "S40", "S40"),
        ("S40", "S40 [mm]", "S40"),
        ("S40", "*mm]", "S40"),
        ("S40 [mm]", "S40", "S40 [mm]"),
    ],
)
def test_gauge_answers_to_both_names(tmp_path, sensor_channel, key, expected_name):
    write_log(tmp_path / "log.csv", "2026-03-01", {"S40 [mm]": MILLIMETRES})
    structure = run_structure(tmp_path, sensor_channel, channels={key: {"gain": 3}})
    assert list(structure.readings()) == ["S40 [mm]"]
    np.testing.assert_allclose(get_response(structure, expected_name), 3 * MILLIMETRES, rtol=1e-4)


def test_short_name_in_the_sensors_table_takes_effect_on_stored_readings(tmp_path):
    write_log(tmp_path / "log.csv", "2026-03-01", {"S40 [mm]": MILLIMETRES, "S41 [mm]": MILLIMETRES})
    assert list(run_structure(tmp_path, "S40 [mm]").conditioned().channel) == ["S40 [mm]", "S41 [mm]"]
    assert list(run_structure(tmp_path, "S40").conditioned().channel) == ["S40", "S41 [mm]"]


@pytest.mark.parametrize("column", ["Bru\u0308cke 2", "Brücke\xa02 [mm]"])
def test_column_answers_to_a_name_that_looks_the_same(tmp_path, column):
    write_log(tmp_path / "log.csv", "2026-03-01", {column: MILLIMETRES})
    assert list(run_structure(tmp_path, "Brücke 2").conditioned().channel) == ["Brücke 2"]


def test_short_name_that_is_another_column_is_not_an_alias(tmp_path):
    write_log(tmp_path / "log.csv", "2026-03-01", {"S40": MILLIMETRES, "S40 [mV]": 2 * MILLIMETRES})
    structure = run_structure(tmp_path, "S40", channels={"S40": {"gain": 3}})
    np.testing.assert_allclose(get_response(structure, "S40"), 3 * MILLIMETRES, rtol=1e-4)
    np.testing.assert_allclose(get_response(structure, "S40 [mV]"), 2 * MILLIMETRES, rtol=1e-4)


@pytest.mark.parametrize("second_start", ["2026-03-01 00:02", "2026-03-04"], ids=["same window", "later window"])
class TestUnitChange:
    """The first file is in mm, and the second has the same displacements in um."""

    def write_logs(self, directory, second_start):
        write_log(directory / "log1.csv", "2026-03-01", {"G1": MILLIMETRES}, "mm")
        write_log(directory / "log2.csv", second_start, {"G1": 1000 * MILLIMETRES}, "um")

    def test_readings_and_response_are_in_the_last_unit(self, tmp_path, second_start):
        self.write_logs(tmp_path, second_start)
        structure = run_structure(tmp_path)
        response = get_response(structure, "G1")
        assert structure.readings().G1.units == response.units == "um"
        for values in (structure.readings().G1, response):
            np.testing.assert_allclose(values, np.tile(1000 * MILLIMETRES, 2), rtol=1e-4)

    def test_gain_applies_to_the_numbers_as_logged(self, tmp_path, second_start):
        self.write_logs(tmp_path, second_start)
        channels = {"G1": {"gain": 1, "units": "mm", "changes": [{"start": second_start, "gain": 0.001}]}}
        response = get_response(run_structure(tmp_path, channels=channels), "G1")
        np.testing.assert_allclose(response, np.tile(MILLIMETRES, 2), rtol=1e-4)

    @pytest.mark.parametrize(
        ("first_unit", "second_unit", "settings"),
        [("mm", "m", {"units": "mm"}), ("mV/V", "V/V", {"units": "microstrain"}), ("mV/V", "V/V", {})],
    )
    @pytest.mark.parametrize("is_in_header", [False, True])
    def test_one_gain_for_two_units_is_refused(
        self, tmp_path, second_start, first_unit, second_unit, settings, is_in_header
    ):
        for name, start, unit in (("log1.csv", "2026-03-01", first_unit), ("log2.csv", second_start, second_unit)):
            column = f"G1 [{unit}]" if is_in_header else "G1"
            write_log(tmp_path / name, start, {column: MILLIMETRES}, None if is_in_header else unit)
        second_time = pd.Timestamp(second_start).isoformat()
        message = f"gauge G1: .* in {first_unit} at 2026-03-01T00:00:00Z and in {second_unit} at {second_time}Z"
        context = load_context(write_fleet_file(tmp_path, channels={"G1": {"gain": 480, **settings}}))
        assert re.search(message, str(run_stages(context, ("ingest", "condition")).problems))
        assert not context.store.get_series(SeriesName.CONDITIONED).list_windows(ALWAYS)

    def test_unit_in_the_header_may_change(self, tmp_path, second_start):
        write_log(tmp_path / "log1.csv", "2026-03-01", {"G1 [mm]": MILLIMETRES})
        write_log(tmp_path / "log2.csv", second_start, {"G1 [um]": 1000 * MILLIMETRES})
        response = get_response(run_structure(tmp_path, "G1", channels={"G1": {"units": "mm"}}), "G1")
        np.testing.assert_allclose(response, np.tile(MILLIMETRES, 2), rtol=1e-4)


def test_overlap_of_files_in_two_units_is_converted_once(tmp_path):
    write_log(tmp_path / "log1.csv", "2026-03-01 00:00", {"G1": np.full(ROW_COUNT, 2.5)}, "mm")
    write_log(tmp_path / "log2.csv", "2026-03-01 00:01", {"G1": np.full(ROW_COUNT, 2500.0)}, "um")
    np.testing.assert_allclose(run_structure(tmp_path).readings().G1, np.full(180, 2500.0))


def test_model_takes_readings_whose_names_end_in_a_unit(tmp_path):
    sensors = beams.create_sensors()
    model = morfast.fit(beams.create_snapshots(100), sensors, method="gaussian")
    write_log(tmp_path / "log.csv", "2026-03-01", {f"{name} [kN*m]": MILLIMETRES for name in sensors.channel})
    readings = morfast.read(tmp_path / "log.csv", "UTC")
    xr.testing.assert_equal(model.predict(readings).mean(), model.predict(readings[list(sensors.channel)]).mean())
