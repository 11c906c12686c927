"""What readers and writers do when a record, a window or a blob is lost or damaged."""

import json

import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.periods import Period
from morfast.store import compute_fingerprint, open_store
from morfast.store.series import INTACT_NEIGHBOUR_COUNT
from tests.fixtures.damage import clear_process_state, flip_byte
from tests.fixtures.loggers import LoggedStructure, make_recording

INVALID_RECORDS = ["{}", "", "null", "[1]", '{"commit": "a"', '{"other": 1}', "\0\0\0\0"]


def commit_rows(log, count):
    for index in range(count):
        log.commit_changes(lambda _, index=index: {"rows": {str(index): index}})


def publish_windows(series, count):
    return [
        series.publish_window(Period(index, index + 1), xr.Dataset({"a": ("time", [1.0])}), {})
        for index in range(count)
    ]


def get_chunk_path(tmp_path, series, window):
    return tmp_path / series.log.get_group_path(window.group) / "a/c.0"


@pytest.mark.parametrize(("version", "has_head"), [(1, True), (2, True), (4, True), (1, False), (3, False)])
def test_a_lost_commit_stops_readers_and_writers(store, tmp_path, version, has_head):
    commit_rows(store.readings_log, 4)
    path = tmp_path / store.readings_log.commits.get_key(version)
    path.unlink()
    if not has_head:
        (tmp_path / "north/readings/head.json").unlink()
    clear_process_state()
    with pytest.raises(InputError, match=rf"{path.name}: the store is damaged: this object is missing"):
        store.readings_log.load_snapshot()
    with pytest.raises(InputError, match="morfast verify"):
        commit_rows(store.readings_log, 1)
    assert not path.exists()


@pytest.mark.parametrize("content", INVALID_RECORDS)
@pytest.mark.parametrize("directory", ["readings/log", "records/model", "records/status", "records/acknowledgements"])
def test_an_invalid_record_gives_an_error_that_names_it(store, tmp_path, directory, content):
    path = tmp_path / "north" / directory / "0000000001.json"
    path.parent.mkdir(parents=True)
    path.write_text(content)
    read = store.list_raw_series if directory == "readings/log" else store.get_document(path.parent.name).get_latest
    with pytest.raises(InputError, match=f"{directory}/0000000001.json: the store is damaged"):
        read()


@pytest.mark.parametrize("content", INVALID_RECORDS)
def test_an_invalid_format_marker_gives_an_error_that_names_it(tmp_path, content):
    (tmp_path / "morfast.json").write_text(content)
    with pytest.raises(InputError, match=r"morfast\.json: the store is damaged"):
        open_store(tmp_path)


def test_a_changed_digit_is_detected_and_indentation_is_not_damage(store, tmp_path):
    document = store.get_document("example")
    document.append_version({"value": 12.5})
    path = tmp_path / document.get_key(1)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    assert document.get_latest() == {"value": 12.5}
    path.write_text(path.read_text().replace("12.5", "13.5"))
    with pytest.raises(InputError, match="fails its checksum"):
        document.get_latest()


@pytest.mark.parametrize("name", ["index.json", "head.json", "log/0000000005.json"])
def test_damage_to_a_redundant_record_loses_nothing(store, tmp_path, name):
    commit_rows(store.readings_log, 34)
    (tmp_path / "north/readings" / name).write_text("{}")
    clear_process_state()
    assert len(store.readings_log.load_snapshot().get_table("rows")) == 34


def test_a_lost_document_version_hides_no_later_one(store, tmp_path):
    document = store.get_document("example")
    for index in range(3):
        document.append_version({"index": index})
    (tmp_path / document.get_key(2)).unlink()
    assert document.append_version({"index": 3}) == 4
    with pytest.raises(InputError, match=r"0000000002\.json"):
        document.list_versions()


@pytest.mark.parametrize("damage", ["chunk", "missing chunk", "metadata"])
def test_a_reader_drops_a_damaged_window_and_the_window_that_marks_its_job_as_done(store, tmp_path, damage):
    conditioned, baseline = map(store.get_series, ["conditioned", "baseline"])
    windows = publish_windows(conditioned, 3)
    publish_windows(baseline, 3)
    path = get_chunk_path(tmp_path, conditioned, windows[1])
    if damage == "chunk":
        flip_byte(path)
    elif damage == "missing chunk":
        path.unlink()
    else:
        (path.parents[1] / "zarr.json").write_text("{}")
    with pytest.raises(InputError, match=r"the store is damaged.*`morfast run` will compute it again"):
        conditioned.load_window(windows[1])
    for series in (conditioned, baseline):
        assert [window.period.start for window in series.list_windows()] == [0, 2]


def test_one_read_drops_a_run_of_damaged_windows_without_reading_the_whole_series(store, tmp_path, read_keys):
    series = store.get_series("assessment")
    windows = publish_windows(series, INTACT_NEIGHBOUR_COUNT + 6)
    for index in (0, 1, 3):
        flip_byte(get_chunk_path(tmp_path, series, windows[index]))
    with pytest.raises(InputError):
        series.load_window(windows[1])
    assert series.list_windows() == [windows[2], *windows[4:]]
    assert not any(windows[-1].group in key for key in read_keys)


def test_a_reader_never_drops_damaged_readings(tmp_path):
    structure = LoggedStructure(tmp_path)
    structure.run_ingest(first=make_recording(100))
    fingerprints = structure.list_fingerprints()
    flip_byte(next(tmp_path.glob("store/north/readings/windows/*/reading/c*")))
    with pytest.raises(InputError, match="morfast verify"):
        structure.load_readings()
    assert structure.list_fingerprints() == fingerprints


def test_a_damaged_blob_can_be_stored_again(store, tmp_path):
    name = f"{compute_fingerprint(b'weights')}.model"
    store.put_blob(name, b"weights")
    flip_byte(next(tmp_path.glob("north/blobs/*")))
    with pytest.raises(InputError, match="fails its checksum"):
        store.get_blob(name)
    assert not store.has_blob(name)
    store.put_blob(name, b"weights")
    assert store.get_blob(name) == b"weights"
