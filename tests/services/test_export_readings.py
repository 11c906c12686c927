"""Export of the raw readings, and the CF units of NetCDF."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from morfast.cli.main import app
from morfast.errors import InputError, SettingsError
from morfast.io.exports import write_export
from morfast.periods import ALWAYS
from morfast.services.export_readings import export_readings
from tests.fixtures.stage_runs import run_pipeline

FAST_TIMES = pd.date_range("2026-03-01T23:59", periods=120, freq="s")
SLOW_TIMES = pd.date_range("2026-03-02T00:00:30", periods=5, freq="min")


@pytest.fixture(scope="module")
def fleet_file(tmp_path_factory):
    """Two rates. The fast record crosses midnight, and the slow one starts after it."""
    directory = tmp_path_factory.mktemp("fleet")
    pd.DataFrame({"time": FAST_TIMES, "S1/top [microstrain]": np.arange(120.0)}).to_csv(
        directory / "a.csv", index=False
    )
    pd.DataFrame({"time": SLOW_TIMES, "T [°C]": np.arange(5.0)}).to_csv(directory / "b.csv", index=False)
    (directory / "fleet.yaml").write_text("structures: {site: {timezone: UTC, archives: '*.csv'}}")
    return directory / "fleet.yaml"


@pytest.fixture(scope="module")
def context(fleet_file):
    return run_pipeline(fleet_file, ["ingest"])


def test_netcdf_holds_every_rate_with_cf_units(context, tmp_path):
    assert export_readings(context, ALWAYS, tmp_path / "raw.nc", [], 1) == 124
    exported = xr.load_dataset(tmp_path / "raw.nc")
    stored = context.store.open_readings().compute()
    np.testing.assert_array_equal(exported.time, FAST_TIMES.union(SLOW_TIMES))
    variables = {variable.attrs.get("long_name", name): variable for name, variable in exported.items()}
    for name, expected in stored.items():
        np.testing.assert_array_equal(variables[name], expected)
    assert [variables[name].attrs["units"] for name in stored] == ["1e-06", "degC"]


def test_the_command_thins_one_channel_across_windows(context, fleet_file, tmp_path):
    channel = next(iter(context.store.open_readings()))
    arguments = ["export", fleet_file, tmp_path / "raw.csv", "--readings", "--channel", channel, "--every", 7]
    assert "Wrote 18 rows" in CliRunner().invoke(app, list(map(str, arguments))).output
    table = pd.read_csv(tmp_path / "raw.csv", index_col="time")
    np.testing.assert_array_equal(table.to_numpy().ravel(), np.arange(0, 120, 7))


def test_an_empty_period_or_an_unknown_channel_writes_nothing(context, tmp_path):
    with pytest.raises(InputError, match="no readings in that period"):
        export_readings(context, context.parse_period(end="2020-01-01"), tmp_path / "raw.nc", [], 1)
    with pytest.raises(SettingsError, match="no channel 'X'"):
        export_readings(context, ALWAYS, tmp_path / "raw.nc", ["X"], 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("units", "expected"), [(["microstrain", "µm/m"], "1e-06"), (["MPa", "mm"], None)])
def test_hot_spots_have_a_unit_attribute_only_if_they_share_it(tmp_path, units, expected):
    coords = {"time": FAST_TIMES[:1], "hotspot": ["a", "b"], "units": ("hotspot", units)}
    write_export(tmp_path / "hot.nc", [xr.Dataset({"mean": (("time", "hotspot"), [[1.0, 2.0]])}, coords)], None)
    exported = xr.load_dataset(tmp_path / "hot.nc")
    assert exported["mean"].attrs.get("units") == expected
    assert exported["cf_units"].values.tolist() == ([expected] * 2 if expected else units)
