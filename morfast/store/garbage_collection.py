"""Deletion of superseded windows, old commits and old document versions, safely while other processes use the store."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from morfast.periods import DAY, MINUTE
from morfast.store.backend.object_store import DamagedStoreError
from morfast.store.backend.records import encode_record, read_record
from morfast.store.backend.transaction_log import TransactionLog, compute_checkpoint_interval, parse_write_time
from morfast.store.structure import WATERMARK_SUFFIX, StructureStore

GRACE_PERIOD_NS = 30 * MINUTE
"""How long `compact_store` leaves a superseded window to the readers that have listed it."""

ORPHAN_AGE_NS = DAY
"""The age at which an unpublished window is taken for a killed job's, and the interval between searches for them."""

UNPACKED_STATUS_COUNT = 16

_STATE_SCHEMA = {"swept": dict, "searched": int}


@dataclass
class CollectionResult:
    """The number of windows deleted, and their total size."""

    window_count: int = 0
    byte_count: int = 0


def compact_store(store: StructureStore, grace_period_ns: int = GRACE_PERIOD_NS) -> CollectionResult:
    """Delete the windows that were superseded since the last call, and bound the numbers of commits and versions.

    A call reads only the commits that are new to it. Once a day it also lists the derived windows, to find those of
    killed jobs. It deletes a window of readings only if a commit says that it was superseded.

    Args:
        store: One structure's part of the store.
        grace_period_ns: A window that was superseded within this time is left to a later call.

    Raises:
        DamagedStoreError: If a log or document is damaged. The others have been compacted.
    """
    now_ns = time.time_ns()
    state = _load_state(store)
    is_search_due = not 0 <= now_ns - state["searched"] < ORPHAN_AGE_NS
    result = CollectionResult()
    swept_versions = {}
    errors = []
    for log in store.list_transaction_logs():
        try:
            if is_search_due and log is not store.readings_log:
                _delete_unreferenced_groups(log, now_ns - max(ORPHAN_AGE_NS, grace_period_ns), result)
            swept_version = state["swept"].get(log.prefix, 0)
            swept_versions[log.prefix] = _compact_log(log, swept_version, now_ns - grace_period_ns, result)
        except DamagedStoreError as error:
            errors.append(error)
    new_state = {"swept": swept_versions, "searched": now_ns if is_search_due else state["searched"]}
    is_store_empty = not store.objects.list_directories(store.prefix)
    if new_state != state and not is_store_empty:
        store.objects.write_bytes(_get_state_key(store), encode_record(new_state))
    _compact_documents(store)
    if errors:
        raise errors[0]
    return result


def collect_garbage(store: StructureStore, older_than_ns: int = DAY, dry_run: bool = False) -> CollectionResult:
    """Delete every Zarr group that no transaction log refers to, and then call `compact_store`.

    Args:
        store: One structure's part of the store.
        older_than_ns: The grace period. A group that was written or referenced within it is not deleted.
        dry_run: Whether to only count what would be deleted.
    """
    cutoff_ns = time.time_ns() - older_than_ns
    result = CollectionResult()
    for log in store.list_transaction_logs():
        # Windows of readings without any commit mean that the journal is lost, and a repair needs them.
        if log is not store.readings_log or log.load_snapshot(refresh=True).version:
            _delete_unreferenced_groups(log, cutoff_ns, result, dry_run)
    if not dry_run:
        compaction = compact_store(store, older_than_ns)
        result.window_count += compaction.window_count
        result.byte_count += compaction.byte_count
    return result


def _compact_log(log: TransactionLog, swept_version: int, cutoff_ns: int, result: CollectionResult) -> int:
    """Delete what the commits after `swept_version` and before `cutoff_ns` retired, and return the last of them."""
    # Loading the snapshot proves that no commit is lost, whose windows a repair would need.
    snapshot = log.load_snapshot(refresh=True)
    if swept_version > snapshot.version:
        # The log was deleted and created again.
        swept_version = 0
    stored_versions = log.commits.list_files().stored
    retired_groups: set[str] = set()
    for version in (number for number in stored_versions if swept_version < number <= snapshot.version):
        # An invalid commit is covered by a checkpoint, or the snapshot would not have loaded.
        with suppress(DamagedStoreError):
            commit = log.commits.require_version(version)
            if commit["at"] >= cutoff_ns:
                break
            retired_groups.update(commit["retired"])
        swept_version = version
    with snapshot.lock:
        live_groups = snapshot.get_group_names()
        garbage = [name for name in retired_groups if name not in live_groups]
        checkpoint_interval = compute_checkpoint_interval(snapshot)
    _delete_groups(log, garbage, result)

    if snapshot.version - log.find_base_version() >= checkpoint_interval:
        log.write_base(snapshot)
    # The commit of the base stays, because a reader identifies its snapshot by it.
    first_retained_version = min(log.find_base_version(), swept_version + 1)
    log.commits.delete_versions(version for version in stored_versions if version < first_retained_version)
    return swept_version


def _compact_documents(store: StructureStore) -> None:
    """Models and acknowledgements stay as they are. The history of the status is evidence, so it is packed."""
    for document in store.list_documents():
        if document.prefix.endswith(WATERMARK_SUFFIX):
            document.delete_versions(document.list_files().stored[:-1])
    store.get_document("status").pack_versions(UNPACKED_STATUS_COUNT)


def _delete_unreferenced_groups(
    log: TransactionLog, cutoff_ns: int, result: CollectionResult, dry_run: bool = False
) -> None:
    group_names = _find_unreferenced_groups(log, cutoff_ns)
    if group_names and not dry_run:
        log.advance_fence(cutoff_ns)
        # A writer may have published one of the groups between the search and the fence.
        group_names &= _find_unreferenced_groups(log, cutoff_ns)
    _delete_groups(log, group_names, result, dry_run)


def _find_unreferenced_groups(log: TransactionLog, cutoff_ns: int) -> set[str]:
    names = log.list_group_names() - log.collect_live_groups(cutoff_ns)
    return {name for name in names if parse_write_time(name) < cutoff_ns}


def _delete_groups(log: TransactionLog, names: Iterable[str], result: CollectionResult, dry_run: bool = False) -> None:
    for path in map(log.get_group_path, names):
        sizes = log.objects.list_object_sizes(path)
        result.window_count += bool(sizes)
        result.byte_count += sum(sizes.values())
        if not dry_run:
            log.objects.delete_directory(path)


def _load_state(store: StructureStore) -> dict[str, Any]:
    """Load the last commit of each log whose retired groups are deleted, and the time of the last orphan search."""
    # The state is only a cache.
    with suppress(DamagedStoreError):
        if state := read_record(store.objects, _get_state_key(store), _STATE_SCHEMA):
            return state
    return {"swept": {}, "searched": 0}


def _get_state_key(store: StructureStore) -> str:
    return f"{store.prefix}/compaction.json"
