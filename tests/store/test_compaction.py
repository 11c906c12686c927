"""`compact_store`, which a scheduled run calls every time."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.periods import DAY, MINUTE, Period
from morfast.store.backend import transaction_log
from morfast.store.backend.object_store import ObjectStore
from morfast.store.backend.observed_store import ObservedObjectStore
from morfast.store.backend.transaction_log import TransactionLog
from morfast.store.backend.versioned_document import VersionedDocument
from morfast.store.garbage_collection import UNPACKED_STATUS_COUNT, compact_store
from morfast.store.structure import StructureStore
from tests.fixtures.damage import clear_process_state
from tests.fixtures.loggers import LoggedStructure, make_recording

CHECKPOINT_INTERVAL = 4


@pytest.fixture(autouse=True)
def short_checkpoint_interval(monkeypatch):
    monkeypatch.setattr(transaction_log, "MIN_CHECKPOINT_INTERVAL", CHECKPOINT_INTERVAL)


@pytest.fixture
def advance_clock(monkeypatch):
    offsets_ns = []
    original_time_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: original_time_ns() + sum(offsets_ns))
    return offsets_ns.append


def commit_rows(log, keys):
    for key in keys:
        log.commit_changes(lambda _, key=key: {"rows": {str(key): 1}})


def load_keys(log):
    clear_process_state()
    return set(log.load_snapshot().get_table("rows"))


def test_files_and_requests_do_not_grow_with_the_number_of_runs(store, tmp_path, advance_clock, read_keys):
    series = store.get_series("example")
    file_counts = []
    read_counts = []
    for index in range(40):
        series.publish_window(Period(0, 1), xr.Dataset(attrs={"index": index}), {})
        store.get_document("example-watermark").append_version({"end": index})
        read_keys.clear()
        compact_store(store)
        read_counts.append(len(read_keys))
        file_counts.append(len(list(tmp_path.rglob("*.json"))))
        advance_clock(10 * MINUTE)
    assert max(file_counts[20:]) <= max(file_counts[:12])
    assert max(read_counts[20:]) <= max(read_counts[:12])
    # These are the current version, and those that were superseded within the grace period.
    assert len(series.log.list_group_names()) == 4
    clear_process_state()
    assert series.load_window(series.list_windows()[0]).attrs == {"index": 39}
    assert store.get_document("example-watermark").get_latest() == {"end": 39}


def test_a_growing_file_leaves_one_version_of_each_window(tmp_path):
    structure = LoggedStructure(tmp_path)
    recording = make_recording()
    for row_count in range(50, 401, 50):
        structure.run_ingest(live=recording[:row_count])
        compact_store(structure.context.store, 0)
    clear_process_state()
    structure.assert_stored(recording)
    assert len(structure.context.store.readings_log.list_group_names()) == 2


def test_a_lazy_reader_of_a_deleted_window_gets_an_error_and_drops_nothing(store, tmp_path):
    structure = LoggedStructure(tmp_path, str(tmp_path))
    series = store.get_series("example")
    recording = make_recording(100)
    lazy_datasets = []
    for row_count in (50, 100):
        structure.run_ingest(live=recording[:row_count])
        dataset = xr.Dataset({"a": ("time", [row_count])}, {"time": recording.timestamps[:1]})
        window = series.publish_window(Period(0, 2**62), dataset, {})
        lazy_datasets = lazy_datasets or [store.open_readings(), series.open_period()]
    compact_store(store, 0)
    for dataset in lazy_datasets:
        with pytest.raises(InputError, match=r"this window no longer exists.*open the series again"):
            dataset.compute(scheduler="synchronous")
    assert series.list_windows() == [window]
    structure.assert_stored(recording)


def test_an_unpublished_window_is_deleted_after_a_day_unless_it_holds_readings(store, tmp_path, advance_clock):
    logs = [store.readings_log, store.get_series("example").log]
    for log in logs:
        store.objects.write_bytes(f"{log.get_group_path(log.create_group_name(0))}/zarr.json", b"{}")
    assert compact_store(store).window_count == 0
    advance_clock(2 * DAY)
    assert compact_store(store).window_count == 1
    assert [len(log.list_group_names()) for log in logs] == [1, 0]


def test_a_missing_store_is_not_created(store, tmp_path):
    compact_store(store)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["index.json", "head.json", "bases/0000000009.json", "log/0000000009.json"])
def test_a_compacted_log_survives_the_loss_of_one_redundant_file(store, tmp_path, name):
    commit_rows(store.readings_log, range(9))
    compact_store(store, 0)
    assert store.readings_log.commits.list_files().stored == [9]
    (tmp_path / "north/readings" / name).unlink()
    assert len(load_keys(store.readings_log)) == 9
    commit_rows(store.readings_log, ["next"])
    assert len(load_keys(store.readings_log)) == 10


def test_a_commit_that_is_lost_after_compaction_is_detected_and_stops_only_its_own_log(store, tmp_path):
    commit_rows(store.readings_log, range(9))
    compact_store(store, 0)
    commit_rows(store.readings_log, range(9, 11))
    commit_rows(store.alarm_log, range(5))
    (tmp_path / store.readings_log.commits.get_key(10)).unlink()
    clear_process_state()
    with pytest.raises(InputError, match=r"0000000010\.json"):
        compact_store(store, 0)
    assert store.alarm_log.commits.list_files().stored == [5]


def test_an_old_index_and_head_from_a_stalled_writer_hide_no_commit(store, tmp_path):
    commit_rows(store.readings_log, range(4))
    old_contents = {path: path.read_bytes() for path in tmp_path.glob("north/readings/*.json")}
    commit_rows(store.readings_log, range(4, 9))
    compact_store(store, 0)
    for path, content in old_contents.items():
        path.write_bytes(content)
    assert len(load_keys(store.readings_log)) == 9


def overtake_writer(store):
    """Commit and compact as another process would, until the number of the next commit is free again."""
    clear_process_state()
    commit_rows(store.readings_log, range(1, 9))
    compact_store(store, 0)


def test_a_writer_with_an_old_snapshot_does_not_reuse_a_deleted_number(store):
    log = store.readings_log
    commit_rows(log, [0])
    seen_versions = []

    def build_changes(snapshot):
        seen_versions.append(snapshot.version)
        if snapshot.version == 1:
            overtake_writer(store)
        return {"rows": {"late": 1}}

    log.commit_changes(build_changes)
    assert seen_versions == [1, 9]
    assert log.commits.list_files().stored == [9, 10]
    assert len(load_keys(log)) == 10


def test_a_writer_that_stalls_inside_its_request_reports_no_success(store, monkeypatch):
    commit_rows(store.readings_log, [0])
    original_create_version = VersionedDocument.create_version

    def create_version(*arguments):
        monkeypatch.setattr(VersionedDocument, "create_version", original_create_version)
        overtake_writer(store)
        return original_create_version(*arguments)

    monkeypatch.setattr(VersionedDocument, "create_version", create_version)
    with pytest.raises(OSError, match="run it again"):
        commit_rows(store.readings_log, ["late"])
    assert load_keys(store.readings_log) == set(map(str, range(9)))


def test_concurrent_writers_and_compaction_lose_no_acknowledged_commit(store, tmp_path):
    def write_rows(writer_index):
        # Another spelling of the location gives the thread its own snapshot, as a process has.
        objects = ObjectStore(f"{tmp_path}{f'/../{tmp_path.name}' * (writer_index + 1)}")
        log = TransactionLog(objects, store.readings_log.prefix)
        keys = {f"{writer_index}-{index}" for index in range(20)}
        for key in sorted(keys):
            try:
                commit_rows(log, [key])
            except OSError as error:
                assert "compacted" in str(error)
                keys.remove(key)
            compact_store(StructureStore(objects, store.prefix), 0)
        return keys

    with ThreadPoolExecutor(3) as pool:
        acknowledged_keys = set().union(*pool.map(write_rows, range(3)))
    assert len(acknowledged_keys) > 30
    assert load_keys(store.readings_log) >= acknowledged_keys


def test_an_observer_sees_changes_to_a_compacted_log_and_to_a_document(store, tmp_path):
    commit_rows(store.readings_log, range(9))
    compact_store(store, 0)
    changes = [
        lambda: commit_rows(store.readings_log, ["next"]),
        lambda: store.get_document("status").append_version({"stages": {}}),
    ]
    for change in changes:
        observed = StructureStore(ObservedObjectStore(str(tmp_path)), store.prefix)
        load_keys(observed.readings_log)
        observed.get_document("status").get_latest()
        assert observed.objects.get_heads().matches_store(store.objects)
        change()
        assert not observed.objects.get_heads().matches_store(store.objects)


def test_the_whole_history_of_the_status_survives_in_few_files(store, tmp_path):
    status = store.get_document("status")
    expected = [{"index": index} for index in range(5 * UNPACKED_STATUS_COUNT)]
    for document in expected:
        status.append_version(document)
        compact_store(store)
    assert status.list_versions() == expected
    assert status.get_latest() == expected[-1]
    assert len(list((tmp_path / status.prefix).iterdir())) <= 2 * UNPACKED_STATUS_COUNT
