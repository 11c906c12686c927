"""The timing of TDMS waveforms, and files that a power failure has cut short."""

import struct

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

import morfast

START = np.datetime64("2026-03-14T10:00:00", "us")
VALUES = np.random.default_rng(0).normal(size=150)


def add_seconds(seconds):
    return START + np.rint(np.asarray(seconds) * 1e6).astype("m8[us]")


def write_segments(path, properties_by_segment, names=("A",), index_file=False):
    with TdmsWriter(str(path), index_file=index_file) as file:
        for values, properties in zip(np.split(VALUES, len(properties_by_segment)), properties_by_segment, strict=True):
            file.write_segment([ChannelObject("Bridge", name, values, properties) for name in names])
    return path


def create_timing(start_seconds=0, step=0.1, **properties):
    return {"wf_start_time": add_seconds(start_seconds), "wf_increment": step, **properties}


def assert_seconds(readings, expected_seconds):
    np.testing.assert_array_equal(readings.time, add_seconds(expected_seconds))
    np.testing.assert_array_equal(readings.A, VALUES[: len(expected_seconds)])


@pytest.mark.parametrize(
    ("unit", "unit_seconds"), [("ms", 1e-3), ("µs", 1e-6), ("[min]", 60), ("s", 1), ("", 1), ("Time", 1)]
)
def test_step_and_offset_are_in_the_stated_unit(tmp_path, unit, unit_seconds):
    path = write_segments(tmp_path / "log", [create_timing(step=10.0, wf_start_offset=30.0, wf_xunit_string=unit)])
    assert_seconds(morfast.read(path), (30 + 10 * np.arange(150)) * unit_seconds)


@pytest.mark.parametrize("unit", ["m", "1/s", "rpm"])
def test_unit_that_is_not_of_time_is_named(tmp_path, unit):
    path = write_segments(tmp_path / "log", [create_timing(step=10.0, wf_xunit_string=unit)])
    with pytest.raises(morfast.InputError, match=f"{unit}.*logger.time_unit"):
        morfast.read(path)
    assert_seconds(morfast.read(path, time_unit="ms"), np.arange(150) / 100)


@pytest.mark.parametrize(
    ("properties_by_segment", "expected_starts"),
    [
        ([create_timing(0), create_timing(600), create_timing(1200)], [0, 600, 1200]),
        ([create_timing(0), {"wf_start_offset": 60.0}, {}], [0, 60, 65]),
        ([create_timing(0), create_timing(0), create_timing(0)], [0, 5, 10]),
        ([create_timing(0), create_timing(5.02), create_timing(9.7)], [0, 5, 10]),
        ([create_timing(0), create_timing(5), create_timing(10.5)], [0, 5, 10.5]),
        ([{}, {}, create_timing(0)], [0, 5, 10]),
    ],
    ids=["triggered", "offset", "restated", "jitter", "short gap", "stated on closing"],
)
def test_each_segment_starts_when_it_states(tmp_path, properties_by_segment, expected_starts):
    readings = morfast.read(write_segments(tmp_path / "log", properties_by_segment, names="AB"))
    assert list(readings) == ["A", "B"]
    assert_seconds(readings, np.add.outer(expected_starts, np.arange(50) / 10).ravel())


def test_overlapping_segments_keep_their_starts(tmp_path):
    path = write_segments(tmp_path / "log", [create_timing(0), create_timing(5.55)])
    with pytest.warns(UserWarning, match="clock was set back"):
        readings = morfast.read(path)
    np.testing.assert_array_equal(readings.A.sel(time=add_seconds(5.55 + np.arange(75) / 10)), VALUES[75:])


def test_step_may_change_between_segments(tmp_path):
    path = write_segments(tmp_path / "log", [create_timing(), {"wf_increment": 0.5}])
    assert_seconds(morfast.read(path), np.r_[np.arange(75) / 10, 7.5 + np.arange(75) / 2])


@pytest.mark.parametrize(("lost_samples", "tail_bytes"), [(0, 4096), (0, 5), (20, 4096), (20, 0), (52, 70_000)])
def test_zero_filled_tail_is_not_read_as_samples(tmp_path, lost_samples, tail_bytes):
    path = write_segments(tmp_path / "log", [create_timing(), {}, {}])
    content = path.read_bytes()
    path.write_bytes(content[: len(content) - 8 * lost_samples] + bytes(tail_bytes))
    with pytest.warns(UserWarning, match="truncated"):
        assert_seconds(morfast.read(path), np.arange(max(100, 150 - lost_samples)) / 10)


def test_readings_of_zero_at_the_end_are_read(tmp_path):
    with TdmsWriter(tmp_path / "log") as file:
        file.write_segment([ChannelObject("Bridge", "A", np.zeros(100), create_timing())])
    assert morfast.read(tmp_path / "log").A.count() == 100


def test_corrupt_lead_in_is_rejected_with_its_offset(tmp_path):
    path = write_segments(tmp_path / "log", [create_timing(), {}])
    head, _, tail = path.read_bytes().rpartition(b"TDSm")
    path.write_bytes(head + bytes(4) + tail)
    with pytest.raises(morfast.InputError, match=f"byte {len(head)}"):
        morfast.read(path)


def test_impossible_sample_count_is_rejected(tmp_path):
    path = write_segments(tmp_path / "log", [create_timing()])
    path.write_bytes(path.read_bytes().replace(struct.pack("<Q", 150), struct.pack("<Q", 2**55)))
    with pytest.raises(morfast.InputError, match="corrupt"):
        morfast.read(path)


def test_outdated_index_file_is_ignored(tmp_path):
    path = write_segments(tmp_path / "log.tdms", [create_timing(), {}, {}], index_file=True)
    index_path = tmp_path / "log.tdms_index"
    index_path.write_bytes(index_path.read_bytes().rpartition(b"TDSh")[0])
    assert_seconds(morfast.read(path), np.arange(150) / 10)
