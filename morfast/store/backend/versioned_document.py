"""Numbered JSON documents. Each version is create-only, so that two writers can never both write it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from morfast.store.backend.object_store import MAX_CONCURRENT_REQUESTS, DamagedStoreError, ObjectStore
from morfast.store.backend.read_cache import read_through_cache
from morfast.store.backend.records import RecordSchema, encode_record, read_record

_FILE_NAME = re.compile(r"(\d{10})\.(json|lost|pack)")
_PACK_SCHEMA = {"versions": list}

# Each write by this process replaces its document's token, which invalidates the cached lookups of every thread.
_write_tokens: dict[tuple[str, str], object] = {}


class VersionListing(NamedTuple):
    """The numbers of a document's files, each in ascending order.

    Attributes:
        stored: The versions that have a file.
        lost: The versions that a repair has declared lost, which readers skip.
        packs: The files that each hold every version up to their number.
    """

    stored: list[int]
    lost: list[int]
    packs: list[int]

    @property
    def last_version(self) -> int:
        """The highest number in use, or 0 if there is none."""
        return max([0, *self.stored[-1:], *self.lost[-1:], *self.packs[-1:]])

    def list_unpacked_versions(self) -> list[int]:
        """List the versions that must each have a valid file."""
        versions = range(max(self.packs, default=0) + 1, self.last_version + 1)
        return sorted(set(versions) - set(self.lost))


class VersionedDocument:
    """Versions 1, 2, 3... of one document.

    Args:
        objects: The store that holds the versions.
        prefix: The key of their directory.
        schema: What a version without a checksum must hold.
    """

    def __init__(self, objects: ObjectStore, prefix: str, schema: RecordSchema | None = None) -> None:
        self.objects = objects
        self.prefix = prefix
        self._schema = schema or {}

    def get_key(self, version: int, suffix: str = "json") -> str:
        """Return the key of the file of `version` that has the extension `suffix`."""
        return f"{self.prefix}/{version:010d}.{suffix}"

    def read_version(self, version: int) -> dict[str, Any] | None:
        """Read one version, bypassing `cached_snapshot`. Return None if it does not exist."""
        return read_record(self.objects, self.get_key(version), self._schema) if version else None

    def require_version(self, version: int) -> dict[str, Any]:
        """Read one version, and raise `DamagedStoreError` if it is missing or invalid."""
        document = self.read_version(version)
        if document is None:
            raise self.create_missing_error(version)
        return document

    def create_missing_error(self, version: int) -> DamagedStoreError:
        """Create the error for a `version` that was written and no longer exists."""
        return self.objects.create_corruption_error(self.get_key(version), "is missing")

    def create_version(self, version: int, document: Mapping[str, Any]) -> bool:
        """Write one version, unless it exists.

        Args:
            version: The number that follows the latest version.
            document: The content, which must be serialisable as JSON and not empty.

        Returns:
            False if another writer created this version first.
        """
        return self._create_file(self.get_key(version), document)

    def append_version(self, document: Mapping[str, Any]) -> int:
        """Write `document` as the next version, retrying after a lost race, and return its number."""
        while True:
            version = self.list_files().last_version + 1
            # A number below a pack was free only because `pack_versions` deleted its file.
            if self.create_version(version, document) and version > max(self.list_files().packs, default=0):
                return version

    def find_damaged_versions(self, allow_gaps: bool = False) -> dict[int, DamagedStoreError]:
        """Read every file, and return the errors by version. A missing version is one unless `allow_gaps` is true."""
        listing = self.list_files()
        readers: dict[int, Callable[[], object]] = {max(listing.packs, default=0): partial(self.read_pack, listing)}
        for version in set(listing.stored) - set(listing.lost) if allow_gaps else listing.list_unpacked_versions():
            readers[version] = partial(self.read_version if allow_gaps else self.require_version, version)
        errors = {}
        for version, read in readers.items():
            try:
                read()
            except DamagedStoreError as error:
                errors[version] = error
        # A compaction may have packed some of the versions since the listing.
        return errors if self.list_files().packs == listing.packs else self.find_damaged_versions(allow_gaps)

    def mark_lost(self, version: int) -> None:
        """Make readers skip a missing or invalid `version`. Its file, if any, is left as it is."""
        self._create_file(self.get_key(version, "lost"), {"lost": version})

    def delete_versions(self, versions: Iterable[int]) -> None:
        """Delete the files of `versions`."""
        self.objects.delete_objects([self.get_key(version) for version in versions])

    def pack_versions(self, keep_count: int) -> None:
        """Move all but the last `keep_count` versions into one file, once as many again have accumulated."""
        listing = self.list_files()
        versions = listing.list_unpacked_versions()[:-keep_count]
        if len(versions) < keep_count:
            return
        documents = self.read_pack(listing) + self.objects.map_concurrently(self.require_version, versions)
        self._create_file(self.get_key(versions[-1], "pack"), {"versions": documents})
        self.delete_versions(version for version in listing.stored if version <= versions[-1])
        self.objects.delete_objects([self.get_key(version, "pack") for version in listing.packs])

    def read_pack(self, listing: VersionListing) -> list[dict[str, Any]]:
        """Read the versions in the latest pack of `listing`, if it has one that is not declared lost."""
        if not listing.packs or listing.packs[-1] in listing.lost:
            return []
        key = self.get_key(listing.packs[-1], "pack")
        pack = read_record(self.objects, key, _PACK_SCHEMA)
        if pack is None:
            raise self.objects.create_corruption_error(key, "is missing")
        return pack["versions"]

    def list_files(self) -> VersionListing:
        """List the document's files, bypassing `cached_snapshot`."""
        numbers: dict[str, list[int]] = {"json": [], "lost": [], "pack": []}
        for match in filter(None, map(_FILE_NAME.fullmatch, self.objects.list_file_names(self.prefix))):
            numbers[match[2]].append(int(match[1]))
        return VersionListing(numbers["json"], numbers["lost"], numbers["pack"])

    def find_latest_version(self) -> int:
        """Return the number of the latest version, or 0 if there is none."""
        return self._get_listing().last_version

    def get_latest(self) -> dict[str, Any] | None:
        """Return the latest version, or None if there is none."""
        # Callers may modify the documents that they get.
        return deepcopy(self._cache_lookup("latest", lambda: self._read_listed(self._read_latest)))

    def list_versions(self) -> list[dict[str, Any]]:
        """Return every version, oldest first, and raise `DamagedStoreError` if one is missing or invalid."""
        return deepcopy(self._cache_lookup("versions", lambda: self._read_listed(self._read_all)))

    def iter_versions_after(self, version: int) -> Iterator[dict[str, Any]]:
        """Yield the versions from `version` + 1 to the first that is missing. They are read in batches that double."""
        batch_size = 1
        while True:
            batch = range(version + 1, version + 1 + batch_size)
            for document in self.objects.map_concurrently(self.read_version, batch):
                if document is None:
                    return
                yield document
            version += batch_size
            batch_size = min(2 * batch_size, MAX_CONCURRENT_REQUESTS)

    def _read_latest(self, listing: VersionListing) -> dict[str, Any] | None:
        versions = (version for version in reversed(listing.stored) if version not in listing.lost)
        version = next(versions, None)
        return None if version is None else self.require_version(version)

    def _read_all(self, listing: VersionListing) -> list[dict[str, Any]]:
        unpacked = self.objects.map_concurrently(self.require_version, listing.list_unpacked_versions())
        return self.read_pack(listing) + unpacked

    def _read_listed[Value](self, read: Callable[[VersionListing], Value]) -> Value:
        try:
            return read(self._get_listing())
        except DamagedStoreError:
            # A compaction may have deleted a file since the listing.
            return read(self.list_files())

    def _get_listing(self) -> VersionListing:
        def load_listing() -> VersionListing:
            listing = self.list_files()
            self.objects.note_absence(self.get_key(listing.last_version + 1))
            return listing

        return self._cache_lookup("listing", load_listing)

    def _create_file(self, key: str, record: Mapping[str, Any]) -> bool:
        try:
            return self.objects.write_bytes(key, encode_record(record), overwrite=False)
        finally:
            _write_tokens[self.objects.location, self.prefix] = object()

    def _cache_lookup[Value](self, lookup_name: str, load: Callable[[], Value]) -> Value:
        identity = (self.objects.location, self.prefix)
        return read_through_cache((identity, lookup_name, _write_tokens.get(identity)), load)
