"""Deletion of superseded and unpublished windows."""

import time

import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.periods import HOUR, Period
from morfast.store.backend import zarr_group
from morfast.store.garbage_collection import collect_garbage
from tests.fixtures.loggers import LoggedStructure, make_recording

PERIOD = Period(0, 1)


def make_dataset(value):
    return xr.Dataset({"a": ("time", [value])})


def test_a_superseded_window_is_deleted_only_after_the_grace_period(store, monkeypatch):
    series = store.get_series("example")
    start_ns = time.time_ns()

    def set_clock(elapsed_hours):
        monkeypatch.setattr(time, "time_ns", lambda: start_ns + elapsed_hours * HOUR)

    set_clock(0)
    old_window = series.publish_window(PERIOD, make_dataset(1), {})
    set_clock(100)
    new_window = series.publish_window(PERIOD, make_dataset(2), {})
    set_clock(110)
    assert collect_garbage(store).window_count == 0
    set_clock(130)
    assert collect_garbage(store, 24 * HOUR, dry_run=True).window_count == 1
    xr.testing.assert_equal(series.load_window(old_window), make_dataset(1))
    assert collect_garbage(store).window_count == 1
    xr.testing.assert_equal(series.load_window(new_window), make_dataset(2))
    with pytest.raises(InputError, match="morfast clean"):
        series.load_window(old_window)


def test_a_group_that_is_deleted_before_its_commit_is_not_published(store, monkeypatch):
    original_write_dataset = zarr_group.write_dataset

    def write_and_collect(*arguments):
        original_write_dataset(*arguments)
        collect_garbage(store, older_than_ns=0)

    monkeypatch.setattr(zarr_group, "write_dataset", write_and_collect)
    with pytest.raises(OSError, match="run it again"):
        store.get_series("example").publish_window(PERIOD, make_dataset(1), {})
    assert store.get_series("example").list_windows() == []


def test_the_command_deletes_only_superseded_windows(tmp_path, cli):
    structure = LoggedStructure(tmp_path)
    recording = make_recording()
    for row_count in (100, 400):
        structure.run_ingest(live=recording[:row_count])
    unrelated_directory = tmp_path / "store/north/readings/windows/unrelated"
    unrelated_directory.mkdir()
    fleet_file = tmp_path / "fleet.yaml"
    fleet_file.write_text("structures: {north: {archives: logger/*.csv}}")
    assert "deleted 0 windows" in cli("clean", fleet_file).stdout
    assert "north: deleted 1 window " in cli("clean", fleet_file, "--older-than", 0).stdout
    assert unrelated_directory.exists()
    structure.assert_stored(recording)
