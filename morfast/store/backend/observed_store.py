"""An object store that can tell cheaply whether anything that was read from it has since changed.

Only logs and documents change, and only by gaining the next version. Every other object is immutable.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from morfast.store.backend.object_store import ObjectStore

_VERSION_KEY = re.compile(r".*(?<!/bases)/\d{10}\.json")

_HEAD_BYTES = 48
"""A commit starts with its random ID, which tells it from a commit of a store that was deleted and created again."""


class StoreHeads(NamedTuple):
    """Where each log and document ended: the first bytes of its last version, and None for the next, by key."""

    first_bytes_by_key: dict[str, bytes | None]

    def matches_store(self, objects: ObjectStore) -> bool:
        """Return whether every log and document in `objects` still ends there. Each takes at most two small reads."""

        def matches_object(key: str) -> bool:
            return objects.read_bytes(key, (0, _HEAD_BYTES)) == self.first_bytes_by_key[key]

        return all(objects.map_concurrently(matches_object, self.first_bytes_by_key))


class ObservedObjectStore(ObjectStore):
    """An `ObjectStore` at `location` that records which versions were read, and which were missing."""

    def __init__(self, location: str) -> None:
        self._first_bytes_by_key: dict[str, bytes | None] = {}
        super().__init__(location)

    def read_bytes(self, key: str, byte_range: tuple[int, int] | None = None) -> bytes | None:
        """Read `byte_range` of the object `key`, as `ObjectStore.read_bytes` does."""
        content = super().read_bytes(key, byte_range)
        if byte_range is None and _VERSION_KEY.fullmatch(key):
            # The first read counts, so that a version that appeared in between is seen as a change.
            self._first_bytes_by_key.setdefault(key, content and content[:_HEAD_BYTES])
        return content

    def note_absence(self, key: str) -> None:
        """Record that the version `key` was missing."""
        self._first_bytes_by_key.setdefault(key, None)

    def get_heads(self) -> StoreHeads:
        """Return the last version that was present in each directory that was read, and the next that were missing."""
        keys_by_directory: dict[str, list[str]] = defaultdict(list)
        for key, first_bytes in sorted(self._first_bytes_by_key.items()):
            keys = keys_by_directory[key.rpartition("/")[0]]
            if first_bytes is not None:
                keys[:] = [key]
            elif len(keys) < 2:
                keys.append(key)
        return StoreHeads({key: self._first_bytes_by_key[key] for keys in keys_by_directory.values() for key in keys})
