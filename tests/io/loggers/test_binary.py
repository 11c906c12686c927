"""Binary logger formats, each written by its reference library."""

import h5py
import numpy as np
import pandas as pd
import pytest
import pyuff
from nptdms import ChannelObject, TdmsWriter
from scipy import io

import morfast

TIMES = pd.date_range("2026-03-14 10:00", periods=50, freq="100ms", name="time", unit="ns")
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)).round(3), TIMES, ["A", "B"])


def create_waveform(name, values, step_seconds):
    properties = {"wf_start_time": TIMES[0].to_datetime64(), "wf_increment": step_seconds}
    return ChannelObject("Bridge", name, values, properties)


def write_tdms(path):
    with TdmsWriter(path) as file:
        file.write_segment([create_waveform(name, column.to_numpy(), 0.1) for name, column in TABLE.items()])


def write_matlab(path):
    io.savemat(path, {"time": TIMES.asi8 / 1e9, **TABLE.to_dict("list")}, appendmat=False)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.update({"log/time": TIMES.asi8, "log/A": TABLE.A, "log/B": TABLE.B})


def write_netcdf(path):
    TABLE.to_xarray().to_netcdf(path, engine="h5netcdf")


def write_parquet(path):
    TABLE.to_parquet(path)


def write_excel(path):
    with path.open("wb") as file:
        TABLE.to_excel(file, engine="openpyxl")


def write_uff(path, **fields):
    common_fields = {
        "type": 58,
        "binary": 0,
        "func_type": 1,
        "rsp_dir": 3,
        "ref_dir": 0,
        "ref_node": 0,
        "id3": "14-Mar-26 10:00:00",
        "x": np.arange(50) / 10,
        "abscissa_spacing": 1,
        "abscissa_spec_data_type": 17,
        "ordinate_spec_data_type": 3,
        "orddenom_spec_data_type": 0,
    }
    records = [
        common_fields | fields | {"id1": name, "rsp_node": node, "data": TABLE[name].to_numpy()}
        for node, name in enumerate(TABLE, 1)
    ]
    pyuff.UFF(str(path)).write_datasets(records, "overwrite")


@pytest.mark.filterwarnings("error:UFF.*is deprecated")
@pytest.mark.parametrize(
    "write_file", [write_tdms, write_matlab, write_hdf5, write_netcdf, write_parquet, write_excel, write_uff]
)
def test_format_is_detected_from_content_and_read_exactly(tmp_path, write_file):
    write_file(tmp_path / "log")
    readings = morfast.read(tmp_path / "log", "UTC")
    assert np.abs(readings.time.values - TIMES.values).max() <= np.timedelta64(1, "us")
    np.testing.assert_allclose(readings.to_dataarray().T, TABLE)


@pytest.mark.parametrize("write_file", [write_matlab, write_hdf5, write_netcdf, write_parquet, write_excel])
def test_truncated_file_is_rejected_with_its_name(tmp_path, write_file):
    path = tmp_path / "north"
    write_file(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(morfast.InputError, match="north"):
        morfast.read(path, "UTC")


def test_channels_at_different_rates_have_separate_times(tmp_path):
    with TdmsWriter(tmp_path / "log.tdms") as file:
        file.write_segment([create_waveform("A", TABLE.A.to_numpy(), 0.1), create_waveform("T", np.arange(5.0), 1.0)])
    readings = morfast.read(tmp_path / "log.tdms")
    np.testing.assert_array_equal(readings["T"].dropna("time").time, TIMES[::10])
    assert readings.A.count() == 50


@pytest.mark.parametrize(("name", "encoding"), [("Süd", "cp1252"), ("Przęsło", "cp1250"), ("ε22", "utf-8")])
def test_hdf5_matrix_takes_names_and_units_from_byte_string_attributes(tmp_path, name, encoding):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update({"time": TIMES.asi8, "data": TABLE.to_numpy()})
        file["data"].attrs["names"] = np.array([name.encode(encoding), b"B"])
        file["data"].attrs["units"] = np.bytes_("°C".encode(encoding))
    readings = morfast.read(tmp_path / "log.h5", encoding=encoding)
    assert {name: channel.units for name, channel in readings.items()} == {name: "°C", "B": "°C"}


def test_groups_with_the_same_names_and_times_prefix_their_channels(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update({"time": TIMES.asi8, "north/strain": TABLE.A, "south/strain": TABLE.B})
    readings = morfast.read(tmp_path / "log.h5")
    assert list(readings) == ["north/strain", "south/strain"]
    np.testing.assert_array_equal(readings.to_dataarray().T, TABLE)


@pytest.mark.parametrize("spacing", [0, 1])
@pytest.mark.parametrize("label", [{"abscissa_axis_units_lab": "ms"}, {"abscissa_axis_lab": "Time [ms]"}])
def test_uff_abscissa_is_in_its_stated_unit(tmp_path, spacing, label):
    write_uff(tmp_path / "log", x=100.0 * np.arange(50), abscissa_spacing=spacing, **label)
    np.testing.assert_array_equal(morfast.read(tmp_path / "log", "UTC").time, TIMES)


def test_uff_abscissa_in_another_unit_needs_a_setting(tmp_path):
    write_uff(tmp_path / "log", x=100.0 * np.arange(50), abscissa_axis_units_lab="ticks")
    with pytest.raises(morfast.InputError, match=r"'ticks'.*logger\.time_unit"):
        morfast.read(tmp_path / "log", "UTC")
    np.testing.assert_array_equal(morfast.read(tmp_path / "log", "UTC", time_unit="ms").time, TIMES)
