"""The number of requests that reads make, with checkpoints and with `cached_snapshot`."""

from concurrent.futures import ThreadPoolExecutor

import xarray as xr

from morfast.periods import Period
from morfast.store import cached_snapshot
from morfast.store.backend import transaction_log


def write_version(store, index):
    store.get_series("example").publish_window(Period(index, index + 1), xr.Dataset(), {})
    store.get_document("model").append_version({"index": index})


def assert_version_count(store, expected_count):
    document = store.get_document("model")
    assert len(store.get_series("example").list_windows()) == expected_count
    assert document.find_latest_version() == expected_count
    assert document.get_latest() == {"index": expected_count - 1}
    assert len(document.list_versions()) == expected_count


def test_a_new_process_replays_only_the_commits_after_the_checkpoint(store, read_keys):
    series = store.get_series("example")
    for index in range(200):
        series.publish_window(Period(index % 50, index % 50 + 1), xr.Dataset(), {"index": str(index)})
    expected = series.list_windows()
    transaction_log._get_shared_snapshot.cache_clear()
    read_keys.clear()
    assert series.list_windows() == expected
    assert len(expected) == 50
    assert len(read_keys) <= transaction_log.MIN_CHECKPOINT_INTERVAL + 2


def test_repeated_lookups_make_no_request_even_in_a_nested_context(store, read_keys):
    write_version(store, 0)
    with cached_snapshot():
        assert_version_count(store, 1)
        read_keys.clear()
        with cached_snapshot():
            assert_version_count(store, 1)
        assert_version_count(store, 1)
        assert read_keys == []
    assert_version_count(store, 1)
    assert read_keys


def test_a_cached_snapshot_sees_the_commits_of_every_thread(store):
    write_version(store, 0)
    with cached_snapshot(), ThreadPoolExecutor(1) as pool:
        assert_version_count(store, 1)
        write_version(store, 1)
        assert_version_count(store, 2)
        pool.submit(write_version, store, 2).result()
        assert_version_count(store, 3)


def test_an_append_in_a_cached_snapshot_follows_the_version_of_another_process(store, tmp_path):
    document = store.get_document("status")
    document.append_version({"writer": "first"})
    with cached_snapshot():
        assert document.find_latest_version() == 1
        (tmp_path / "north/records/status/0000000002.json").write_text('{"writer": "external"}')
        assert document.append_version({"writer": "last"}) == 3


def test_modifying_a_returned_document_does_not_change_the_cache(store):
    write_version(store, 0)
    with cached_snapshot():
        store.get_document("model").get_latest().clear()
        store.get_document("model").list_versions()[0].clear()
        assert_version_count(store, 1)
