"""miniSEED files, written by libmseed."""

import sys

import numpy as np
import pymseed
import pytest

import morfast

START = np.datetime64("2026-03-14T10:00:00.25", "ns")
COUNTS = np.random.default_rng(0).integers(-5000, 5000, 1000, np.int32)
NAME = "XX.PIER.00.HNZ"


def write_miniseed(path, version, starts_seconds=(0,)):
    traces = pymseed.MS3TraceList()
    for seconds in starts_seconds:
        start_ns = int(START.astype(np.int64)) + seconds * 10**9
        traces.add_data("FDSN:XX_PIER_00_H_N_Z", COUNTS, "i", 200.0, starttime=start_ns)
        traces.add_data("FDSN:XX_PIER_00_H_N_E", -COUNTS, "i", 200.0, starttime=start_ns)
    traces.to_file(path, max_record_length=512, format_version=version)
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_channels_are_read_in_utc_with_their_gaps(tmp_path, version):
    readings = morfast.read(write_miniseed(tmp_path / "log", version, (0, 60)), "Asia/Tokyo")
    expected_ms = np.add.outer([0, 60_000], 5 * np.arange(1000)).ravel()
    np.testing.assert_array_equal(readings.time, START + expected_ms.astype("m8[ms]"))
    np.testing.assert_array_equal(readings[NAME], np.tile(COUNTS, 2))
    np.testing.assert_array_equal(readings["XX.PIER.00.HNE"], -np.tile(COUNTS, 2))
    assert readings[NAME].units == "counts"


@pytest.mark.parametrize("version", [2, 3])
def test_growing_file_is_read_to_its_last_whole_record(tmp_path, version):
    path = write_miniseed(tmp_path / "log", version)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.warns(UserWarning, match="truncated"):
        values = morfast.read(path)[NAME].dropna("time")
    assert 700 < len(values) < 1000
    np.testing.assert_array_equal(values, COUNTS[: len(values)])


@pytest.mark.parametrize("version", [2, 3])
def test_corrupt_record_is_rejected(tmp_path, version):
    path = write_miniseed(tmp_path / "log", version)
    content = bytearray(path.read_bytes())
    content[210] ^= 0x10
    path.write_bytes(content)
    with pytest.raises(morfast.InputError, match="miniSEED file is corrupt"):
        morfast.read(path)


def test_missing_library_names_the_extra(tmp_path, monkeypatch):
    path = write_miniseed(tmp_path / "log", 3)
    monkeypatch.setitem(sys.modules, "pymseed", None)
    with pytest.raises(morfast.InputError, match=r"morfast\[miniSEED\]"):
        morfast.read(path)
