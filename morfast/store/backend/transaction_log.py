"""Tables of small rows that change by atomic commits, under optimistic concurrency control.

Each commit is one version of a create-only document. A checkpoint of the tables saves replaying all the commits.
`head.json` holds a number that the log has reached, so a missing commit is not taken for the end of the log.
A base is a create-only checkpoint, and only the commits before the latest base are ever deleted.
"""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from math import isqrt
from secrets import token_hex
from typing import Any

from morfast.periods import format_time
from morfast.store.backend.log_snapshot import LogSnapshot, TableChanges, collect_groups
from morfast.store.backend.object_store import DamagedStoreError, ObjectStore
from morfast.store.backend.read_cache import read_through_cache
from morfast.store.backend.records import encode_record, read_record
from morfast.store.backend.versioned_document import VersionedDocument

_GROUP_NAME = re.compile(r"\w+_\d+_[0-9a-f]{8}\.zarr")
_COMMIT_SCHEMA = {"commit": str, "at": int, "changes": dict, "retired": list}
_CHECKPOINT_SCHEMA = {"version": int, "commit": str, "tables": dict}
_HEAD_SCHEMA = {"version": int}

MIN_CHECKPOINT_INTERVAL = 32
"""The minimum number of commits between checkpoints."""


@lru_cache(maxsize=64)
def _get_shared_snapshot(location: str, prefix: str) -> LogSnapshot:
    """Return this process's snapshot of a log. The arguments are only the cache key."""
    return LogSnapshot()


class TransactionLog:
    """The commits in `log/`, the checkpoints `index.json` and `bases/`, and the Zarr groups in `windows/`.

    Args:
        objects: The store that holds the log.
        prefix: The key of its directory.
    """

    def __init__(self, objects: ObjectStore, prefix: str) -> None:
        self.objects = objects
        self.prefix = prefix
        self.commits = VersionedDocument(objects, f"{prefix}/log", _COMMIT_SCHEMA)
        self.bases = VersionedDocument(objects, f"{prefix}/bases", _CHECKPOINT_SCHEMA)
        self.index_key = f"{prefix}/index.json"
        self.head_key = f"{prefix}/head.json"

    def load_snapshot(self, refresh: bool = False) -> LogSnapshot:
        """Return the current tables, which takes three small reads if nothing has changed.

        Inside `cached_snapshot`, only the first call reads the store, unless `refresh` is true.

        Raises:
            DamagedStoreError: If a commit that no checkpoint covers is missing or invalid.
        """
        return read_through_cache((self.objects.location, self.prefix), self._update_snapshot, refresh)

    def commit_changes(self, build_changes: Callable[[LogSnapshot], TableChanges]) -> None:
        """Commit what `build_changes` returns for the latest snapshot, calling it again after each lost race."""
        while True:
            snapshot = self.load_snapshot(refresh=True)
            with snapshot.lock:
                changes = build_changes(snapshot)
                if not changes:
                    return
                version = snapshot.version + 1
                commit = build_commit(changes, self._list_retired_groups(snapshot, changes))
                if self._create_commit(version, commit):
                    self.write_head(version)
                    self._write_index_if_due(version)
                    return

    def read_head(self) -> int:
        """Return a version that the log has reached. It is 0 if `head.json` is missing or invalid."""
        with suppress(DamagedStoreError):
            if head := read_record(self.objects, self.head_key, _HEAD_SCHEMA):
                return head["version"]
        return 0

    def write_head(self, version: int) -> None:
        """Record that the commit `version` exists."""
        # The commit stands without this, and Windows refuses to replace a file while another process reads it.
        with suppress(OSError):
            self.objects.write_bytes(self.head_key, encode_record({"version": version}))

    def read_index(self) -> dict[str, Any] | None:
        """Read the checkpoint `index.json`, or return None if there is none."""
        return read_record(self.objects, self.index_key, _CHECKPOINT_SCHEMA)

    def find_base_version(self) -> int:
        """Return the version of the latest base, or 0 if there is none."""
        return self.bases.list_files().last_version

    def write_base(self, snapshot: LogSnapshot) -> None:
        """Store `snapshot` as the index and as a base, so that there are two copies of it, and delete earlier bases."""
        with snapshot.lock:
            version = snapshot.version
            content = encode_record(snapshot.to_checkpoint())
        self.objects.write_bytes(self.index_key, content)
        self.objects.write_bytes(self.bases.get_key(version), content, overwrite=False)
        self.bases.delete_versions(number for number in self.bases.list_files().stored if number < version)

    def iter_checkpoints(self) -> Iterator[dict[str, Any] | None]:
        """Yield the index and the latest base where they are valid, and then None for the empty log."""
        for read_checkpoint in (self.read_index, lambda: self.bases.read_version(self.find_base_version())):
            try:
                checkpoint = read_checkpoint()
            except DamagedStoreError:
                continue
            if checkpoint:
                yield checkpoint
        yield None

    def create_group_name(self, start_ns: int) -> str:
        """Create a unique Zarr group name from a window's start, the current time and a random part."""
        start_label = format_time(start_ns).replace("-", "").replace(":", "")
        return f"{start_label}_{time.time_ns()}_{token_hex(4)}.zarr"

    def get_group_path(self, group_name: str) -> str:
        """Return the key of a Zarr group's directory."""
        return f"{self.prefix}/windows/{group_name}"

    def list_group_names(self) -> set[str]:
        """List the Zarr groups that are stored, whether or not a row refers to them."""
        names = (path.rpartition("/")[2] for path in self.objects.list_directories(self.get_group_path("")))
        return set(filter(_GROUP_NAME.fullmatch, names))

    def collect_live_groups(self, since_ns: int) -> set[str]:
        """Return the names of the groups that are referenced now, or were at any time since `since_ns`."""
        snapshot = self.load_snapshot(refresh=True)
        with snapshot.lock:
            group_names = set(snapshot.get_group_names())
            version = snapshot.version
        while (commit := self.commits.read_version(version)) and commit["at"] >= since_ns:
            group_names.update(commit["retired"])
            version -= 1
        return group_names

    def advance_fence(self, fence_ns: int) -> None:
        """Make later commits refuse any unreferenced group written before `fence_ns`, so that it can be deleted."""

        def build_changes(snapshot: LogSnapshot) -> TableChanges:
            return {"clean": {"before": fence_ns}} if fence_ns > _get_fence_ns(snapshot) else {}

        self.commit_changes(build_changes)

    def _update_snapshot(self) -> LogSnapshot:
        snapshot = _get_shared_snapshot(self.objects.location, self.prefix)
        with snapshot.lock:
            # The head is read first, because a commit that appears during the replay may advance it.
            head_version = self.read_head()
            if self._has_last_commit(snapshot):
                with suppress(DamagedStoreError):
                    self._replay_commits(snapshot, head_version)
                    return snapshot
            if head_version or self.objects.list_directories(self.prefix):
                self._reload_snapshot(snapshot, head_version)
            else:
                snapshot.restore_checkpoint(None)
                self.objects.note_absence(self.commits.get_key(1))
        return snapshot

    def _has_last_commit(self, snapshot: LogSnapshot) -> bool:
        """A different commit under the same version means that the store was deleted and created again."""
        try:
            commit = self.commits.read_version(snapshot.version)
        except DamagedStoreError:
            return False
        return commit is not None and commit["commit"] == snapshot.commit_id

    def _replay_commits(self, snapshot: LogSnapshot, min_version: int) -> None:
        for commit in self.commits.iter_versions_after(snapshot.version):
            snapshot.apply_commit(commit)
        if snapshot.version < min_version:
            raise self.commits.create_missing_error(snapshot.version + 1)

    def _reload_snapshot(self, snapshot: LogSnapshot, head_version: int) -> None:
        errors = []
        for checkpoint in self.iter_checkpoints():
            # The shared snapshot stays as it is after a failure, because other threads may still be reading it.
            candidate = LogSnapshot()
            candidate.restore_checkpoint(checkpoint)
            min_version = head_version
            # morfast 0.2.0 wrote no head, and a writer that stalled may have overwritten the head and the index.
            if not head_version or not self._has_last_commit(candidate):
                min_version = max(head_version, self.commits.list_files().last_version)
            try:
                self._replay_commits(candidate, min_version)
            except DamagedStoreError as error:
                errors.append(error)
                continue
            snapshot.restore_checkpoint(candidate.to_checkpoint())
            return
        raise errors[0]

    def _create_commit(self, version: int, commit: Mapping[str, Any]) -> bool:
        # The commit that won the race may have been deleted since, which would leave its number free.
        if self.read_head() >= version:
            return False
        if not self.commits.create_version(version, commit):
            # A request that is retried after a lost response collides with the commit that it wrote itself.
            existing_commit = self.commits.read_version(version)
            if existing_commit is None or existing_commit["commit"] != commit["commit"]:
                return False
        # If this process stalled after reading the head, its commit may lie before the base, where no reader looks.
        if version < self.find_base_version():
            raise OSError(f"{self.objects.location}: the store was compacted during this write; run it again")
        return True

    def _list_retired_groups(self, snapshot: LogSnapshot, changes: TableChanges) -> list[str]:
        """List the groups that `changes` supersede, and refuse new ones that garbage collection may have deleted."""
        old_rows = {name: {key: snapshot.get_table(name).get(key) for key in rows} for name, rows in changes.items()}
        old_groups = collect_groups(old_rows)
        new_groups = collect_groups(changes)
        if any(parse_write_time(name) < _get_fence_ns(snapshot) for name in new_groups - old_groups):
            raise OSError(f"{self.objects.location}: `morfast clean` ran on the store during this write; run it again")
        return sorted(old_groups - new_groups)

    def _write_index_if_due(self, version: int) -> None:
        # The refresh also makes the new commit visible inside `cached_snapshot`.
        snapshot = self.load_snapshot(refresh=True)
        if version % compute_checkpoint_interval(snapshot) == 0:
            self.objects.write_bytes(self.index_key, encode_record(snapshot.to_checkpoint()))


def build_commit(changes: TableChanges, retired_groups: list[str]) -> dict[str, Any]:
    """Build the record of a commit of `changes`, after which no row refers to `retired_groups`."""
    return {"commit": token_hex(8), "at": time.time_ns(), "changes": changes, "retired": retired_groups}


def compute_checkpoint_interval(snapshot: LogSnapshot) -> int:
    """Return the number of commits between the checkpoints of a log with the tables of `snapshot`."""
    row_count = sum(len(table) for table in snapshot.tables.values())
    # An interval near the square root of the row count balances writing checkpoints against replaying commits.
    return max(MIN_CHECKPOINT_INTERVAL, 1 << isqrt(row_count // 4).bit_length())


def parse_write_time(group_name: str) -> int:
    """Return the time at which a group was written, in nanoseconds since 1970, from its name."""
    return int(group_name.split("_")[1])


def _get_fence_ns(snapshot: LogSnapshot) -> int:
    return snapshot.get_table("clean").get("before", 0)
