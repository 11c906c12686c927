"""The ingest stage: what it stores, what it rejects, and how it follows changes to files and settings."""

import warnings
import zipfile

import numpy as np
import pytest
import xarray as xr

from morfast.io.loggers.datasets import read_logger_file
from morfast.io.loggers.text import batch_reader
from morfast.periods import ALWAYS, HOUR, SECOND, Period, parse_time
from morfast.pipeline.stages.ingest import ingestor
from morfast.pipeline.stages.ingest import stage as ingest
from morfast.queries.ingest_warnings import list_ingest_warnings
from morfast.store.readings import transaction
from morfast.store.readings.manifest import load_file_manifest
from tests.fixtures.loggers import LoggedStructure, SimulatedRecording, make_recording, open_zarr_store

SECOND_HEADER = "time,other,columns\n2026-03-02T02:00:00,1,2\n"
"""Text that makes a file unreadable when it is appended."""


@pytest.fixture
def structure(tmp_path):
    return LoggedStructure(tmp_path)


def test_readings_open_lazily_and_equal_the_file(structure):
    recording = make_recording(channels=["W/N.01", "µε", "a", "A"])
    assert structure.run_ingest(one=recording) == []
    structure.assert_stored(recording)
    assert structure.context.store.open_readings()["µε"].chunks
    xr.testing.assert_equal(structure.load_readings(), read_logger_file(structure.get_path("one"), "UTC"))
    period = Period(parse_time(recording.timestamps[150]), parse_time(recording.timestamps[250]))
    np.testing.assert_array_equal(structure.load_readings(period)["a"], recording.values[150:250, 2])


def test_readings_open_with_xarray_alone(structure):
    recording = make_recording(channels=["W/N.01", "µε", "a", "A"])
    structure.run_ingest(one=recording)
    (series,) = structure.context.store.list_raw_series()
    dataset = xr.concat([xr.open_zarr(open_zarr_store(series, window)) for window in series.list_windows()], "time")
    values = dataset["reading"].round(dataset["reading"].decimals)
    np.testing.assert_array_equal(values.sel(channel="W/N.01"), recording.values[:, 0])
    np.testing.assert_array_equal(dataset["time"], recording.timestamps)


@pytest.mark.parametrize("directory_name", ["footbridge", "catman", "tdms", "toa5"])
def test_real_files_are_stored_as_they_are_read(structure, real_data, directory_name):
    directory = real_data / directory_name
    structure.settings = {"timezone": "Europe/Berlin", "archives": [f"{directory}/*"]}
    assert structure.run_ingest() == []
    with warnings.catch_warnings(action="ignore"):
        datasets = [read_logger_file(path, "Europe/Berlin") for path in sorted(directory.iterdir())]
    expected = xr.concat(datasets, "time", join="outer").sortby("time")
    stored = structure.load_readings()
    xr.testing.assert_equal(stored, expected)
    assert {name: stored[name].units for name in stored} == {name: expected[name].units for name in expected}


def test_a_rerun_plans_no_job_and_a_resent_file_writes_no_group(structure):
    recording = make_recording()
    structure.run_ingest(one=recording)
    assert ingest.plan_jobs(structure.context, ALWAYS) == []
    groups = set(structure.directory.rglob("*.zarr"))
    structure.run_ingest(one=recording, again=recording)
    assert set(structure.directory.rglob("*.zarr")) == groups
    structure.assert_stored(recording)


def test_a_rejected_file_stores_nothing_and_is_retried_when_it_changes(structure, monkeypatch):
    monkeypatch.setattr(batch_reader, "BATCH_BYTES", 4096)
    monkeypatch.setattr(transaction, "BUFFER_BYTES", 1)
    valid = make_recording()
    later = make_recording(seed=1).shift_hours(1)
    (problem,) = structure.run_ingest(bad=later.csv_text + SECOND_HEADER, good=valid)
    assert problem.startswith("rejected bad.csv: line 402")
    structure.assert_stored(valid)
    records = load_file_manifest(structure.context.store.readings_log)
    assert [name for name, record in records.items() if record.rejection] == ["bad.csv"]
    with monkeypatch.context() as patch:
        patch.delattr(ingestor, "iter_read_results")
        assert structure.run_ingest() == [problem]
    assert structure.run_ingest(bad=later) == []
    assert structure.load_readings().sizes["time"] == 800


def test_an_invalid_zip_member_is_rejected_and_the_others_are_stored(structure, monkeypatch):
    monkeypatch.setattr(batch_reader, "BATCH_BYTES", 4096)
    recording = make_recording()
    structure.settings["archives"] = [str(structure.directory / "logger" / "*.zip")]
    with zipfile.ZipFile(structure.directory / "logger" / "march.zip", "w") as archive:
        archive.writestr("a.csv", recording[:200].csv_text)
        archive.writestr("b.csv", recording.shift_hours(1).csv_text + SECOND_HEADER)
        archive.writestr("c.csv", recording[200:].csv_text)
    (problem,) = structure.run_ingest()
    assert problem.startswith("rejected march.zip/b.csv: line 402")
    structure.assert_stored(recording)


def test_readings_that_fail_their_schema_are_rejected(structure):
    text = "time,a\n" + "".join(f"2026-03-02T00:00:00.{row // 4:09},{row}\n" for row in range(400))
    structure.settings["logger"] = {"rate": 20}
    (problem,) = structure.run_ingest(dense=text)
    assert problem.startswith("rejected dense.csv: more rows share a ")
    assert structure.context.store.list_raw_series() == []


def test_a_rejection_is_cleared_by_a_setting_or_by_deleting_the_file(structure):
    structure.settings["timezone"] = None
    assert len(structure.run_ingest(one=make_recording(), invalid="not a table\n")) == 2
    structure.settings["timezone"] = "UTC"
    assert len(structure.run_ingest()) == 1
    structure.get_path("invalid").unlink()
    assert structure.run_ingest() == []
    assert ingest.plan_jobs(structure.context, ALWAYS) == []
    structure.assert_stored(make_recording())


def test_a_file_that_could_not_be_opened_is_retried_on_the_next_run(structure, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(ingestor, "iter_read_results", raise_permission_error)
        assert structure.run_ingest(one=make_recording()) == ["rejected one.csv: [Errno 13] Permission denied"]
    assert structure.run_ingest() == []
    structure.assert_stored(make_recording())


@pytest.mark.parametrize("file_change", ["none", "grown", "renamed", "rotated", "corrupted"])
def test_a_corrected_time_zone_moves_the_samples(structure, file_change):
    recording = make_recording()
    structure.run_ingest(one=recording[:300] if file_change in ("grown", "rotated") else recording)
    if file_change == "grown":
        structure.write_files(one=recording)
    elif file_change == "renamed":
        structure.get_path("one").rename(structure.get_path("two"))
    elif file_change == "rotated":
        structure.get_path("one").unlink()
        structure.run_ingest(two=recording)
    elif file_change == "corrupted":
        assert structure.run_ingest(one="corrupted\n")
        structure.write_files(one=recording)
    structure.settings["timezone"] = "+01:00"
    structure.run_ingest()
    structure.assert_stored(recording.shift_hours(-1))


def test_a_corrected_time_zone_preserves_the_samples_of_deleted_files(structure, caplog):
    deleted = make_recording()
    remaining = make_recording(300, seed=1).shift_hours(1)
    structure.run_ingest(z_deleted=deleted, remaining=remaining)
    structure.get_path("z_deleted").unlink()
    structure.settings["timezone"] = "+01:00"
    structure.run_ingest()
    structure.assert_stored(SimulatedRecording(deleted.timestamps, np.r_[remaining.values, deleted.values[300:]]))
    outdated_warnings = [text for text in list_ingest_warnings(structure.context) if "earlier `timezone`" in text]
    assert [text.partition(":")[0] for text in outdated_warnings] == ["z_deleted.csv"]
    assert "z_deleted.csv no longer exists" in caplog.text
    structure.settings["timezone"] = "UTC"
    structure.run_ingest()
    structure.assert_stored(deleted.append_rows(remaining))


def test_an_unmatched_pattern_is_a_problem_if_the_store_is_empty(structure):
    assert structure.run_ingest() == [f"no file matches {structure.directory}/logger/*.csv"]
    assert not (structure.directory / "store").exists()


def test_an_unmatched_pattern_is_a_warning_if_the_store_has_readings(structure, caplog):
    structure.run_ingest(one=make_recording())
    structure.get_path("one").unlink()
    assert structure.run_ingest() == []
    assert "no file matches" in caplog.text
    structure.assert_stored(make_recording())


def test_each_outlying_timestamp_adds_only_one_window(structure):
    recording = make_recording()
    recording.timestamps[100] = np.datetime64("1970-01-01T00:00:05")
    recording.timestamps[300] = np.datetime64("2099-12-31")
    structure.run_ingest(one=recording)
    assert len(structure.list_fingerprints()) <= 4
    with warnings.catch_warnings(action="ignore"):
        xr.testing.assert_equal(structure.load_readings(), read_logger_file(structure.get_path("one"), "UTC"))


def test_a_period_limits_the_samples_and_a_later_run_adds_the_rest(structure):
    recording = make_recording()
    later = make_recording(seed=1).shift_hours(5)
    period = Period(parse_time(recording.timestamps[100]), parse_time(recording.timestamps[300]))
    structure.run_ingest(period, one=recording, two=later)
    structure.assert_stored(recording[100:300])
    assert ingest.plan_jobs(structure.context, period) == []
    structure.run_ingest(period.add_margins(-5 * HOUR, 5 * HOUR))
    assert structure.load_readings().sizes["time"] == 400
    structure.run_ingest()
    structure.assert_stored(recording.append_rows(later))


def test_the_batch_and_buffer_sizes_do_not_change_the_store(tmp_path, monkeypatch):
    recording = make_recording(3000, 10 * SECOND)
    buffered = LoggedStructure(tmp_path / "buffered")
    buffered.run_ingest(one=recording[:2000], two=recording[1000:])
    monkeypatch.setattr(batch_reader, "BATCH_BYTES", 8192)
    monkeypatch.setattr(transaction, "BUFFER_BYTES", 0)
    unbuffered = LoggedStructure(tmp_path / "unbuffered")
    unbuffered.run_ingest(one=recording[:2000], two=recording[1000:])
    unbuffered.assert_stored(recording)
    assert unbuffered.list_fingerprints() == buffered.list_fingerprints()


def test_the_command_stores_the_valid_files_and_exits_with_1(structure, cli):
    structure.write_files(good=make_recording(), bad="not a table\n")
    fleet_file = structure.directory / "fleet.yaml"
    fleet_file.write_text("structures: {north: {timezone: UTC, archives: logger/*.csv}}")
    assert "rejected bad.csv" in cli("ingest", fleet_file, status=1).stderr
    structure.assert_stored(make_recording())
