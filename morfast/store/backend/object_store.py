"""Bytes by key, in a local directory or under an S3 prefix. All of the store's I/O passes through this module."""

import json
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store

from morfast.errors import InputError, SettingsError
from morfast.io.s3 import format_s3_error, open_bucket
from morfast.store.backend import local_files
from morfast.store.fingerprints import compute_fingerprint

FORMAT_VERSION = 1
FORMAT_KEY = "morfast.json"
REPAIR_ADVICE = "restore it from a backup, or run `morfast verify --repair`"
MAX_CONCURRENT_REQUESTS = 16
CONFLICT_RETRY_DELAYS_SECONDS = (0.05, 0.1, 0.2, 0.5, 1, 2, 4, 8)


class DamagedStoreError(InputError):
    """An object of the store is missing or invalid."""

    defect = "is invalid"
    """What is wrong with the object, as the end of a sentence about it."""


def encode_key(name: str) -> str:
    """Encode any name as one path segment. Different names get different keys, even on a case-insensitive disk."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        return name
    readable_part = re.sub(r"[^A-Za-z0-9-]", "_", name)[:48]
    return f"{readable_part}.{compute_fingerprint(name)[:12]}"


def encode_json(value: Any) -> bytes:
    """Encode `value` as compact JSON, with NumPy arrays and scalars as lists and numbers."""
    return json.dumps(value, separators=(",", ":"), default=lambda array: array.tolist()).encode()


class ObjectStore:
    """A key-value store of bytes. Nothing is created, not even the directory, before the first write.

    Args:
        location: A local directory or an s3:// address.

    Raises:
        SettingsError: If `location` has another URL scheme.
        InputError: If the store has a newer format than `FORMAT_VERSION`.
    """

    def __init__(self, location: str) -> None:
        self.is_remote = location.startswith("s3://")
        if "://" in location and not self.is_remote:
            raise SettingsError("`store` must be a local directory or an s3:// address", location)
        self.location = location.rstrip("/") if self.is_remote else str(Path(location).absolute())
        self._has_format_marker = self._check_format_marker()

    def __reduce__(self) -> tuple[type[ObjectStore], tuple[str]]:
        return ObjectStore, (self.location,)

    def read_bytes(self, key: str, byte_range: tuple[int, int] | None = None) -> bytes | None:
        """Read an object.

        Args:
            key: The object's key.
            byte_range: The start and end offsets to read, or None for the whole object.

        Returns:
            The content, or None if the object does not exist.
        """
        with self._guard_request("read", key):
            try:
                if not self.is_remote:
                    return local_files.read_file(self._get_path(key), byte_range)
                response = obstore.get(self._client, key, options={"range": byte_range} if byte_range else {})
                return bytes(response.bytes())
            except FileNotFoundError:
                return None

    def write_bytes(self, key: str, content: bytes, *, overwrite: bool = True) -> bool:
        """Write an object atomically.

        Args:
            key: The object's key.
            content: The bytes to write.
            overwrite: Whether an existing object is replaced.

        Returns:
            False if `overwrite` is false and the object exists.
        """
        with self._guard_request("write to", key):
            self._ensure_format_marker()
            return self._put_object(key, content, overwrite)

    def write_batch(self, contents: Mapping[str, bytes]) -> None:
        """Write new objects by key. This is not atomic, so no commit may refer to them until it has returned."""
        with self._guard_request("write to", *contents):
            self._ensure_format_marker()
            if self.is_remote:
                self.map_concurrently(lambda key: self._put_object(key, contents[key], overwrite=True), contents)
            else:
                local_files.create_files({Path(self._get_path(key)): content for key, content in contents.items()})

    def has_object(self, key: str) -> bool:
        """Return whether the object `key` exists, without reading it."""
        with self._guard_request("read", key):
            if not self.is_remote:
                return Path(self._get_path(key)).is_file()
            try:
                obstore.head(self._client, key)
            except FileNotFoundError:
                return False
            return True

    def note_absence(self, key: str) -> None:
        """Note that a listing has shown `key` not to exist. Only `ObservedObjectStore` keeps such notes."""

    def list_file_names(self, prefix: str) -> list[str]:
        """List the names of the objects in the directory `prefix`, which must have no subdirectory, in order."""
        with self._guard_request("read", prefix):
            if self.is_remote:
                return sorted(key.rpartition("/")[2] for key in self.list_object_sizes(prefix))
            return [entry.name for entry in local_files.list_entries(self._get_path(prefix))]

    def list_directories(self, prefix: str) -> list[str]:
        """List the keys of the directories immediately under `prefix`, in order."""
        with self._guard_request("read", prefix):
            if self.is_remote:
                return sorted(obstore.list_with_delimiter(self._client, prefix)["common_prefixes"])
            entries = local_files.list_entries(self._get_path(prefix))
            return [f"{prefix.rstrip('/')}/{entry.name}" for entry in entries if entry.is_dir()]

    def list_object_sizes(self, prefix: str) -> dict[str, int]:
        """Return the size in bytes of every object under `prefix`, by key."""
        with self._guard_request("read", prefix):
            return {item["path"]: item["size"] for item in obstore.list(self._client, prefix).collect()}

    def delete_objects(self, keys: Collection[str]) -> None:
        """Delete those of the objects `keys` that exist."""
        with self._guard_request("delete from", *keys):
            if not self.is_remote:
                for key in keys:
                    Path(self._get_path(key)).unlink(missing_ok=True)
            elif keys:
                obstore.delete(self._client, list(keys))

    def delete_directory(self, prefix: str) -> None:
        """Delete every object under `prefix`, if another process has not done so."""
        with self._guard_request("delete from", prefix):
            if self.is_remote:
                self.delete_objects(self.list_object_sizes(prefix))
                return
            # A listing would omit the temporary files that a killed writer leaves on a disk.
            with suppress(FileNotFoundError):
                shutil.rmtree(self._get_path(prefix))

    def map_concurrently[Item, Response](
        self, request: Callable[[Item], Response], items: Collection[Item]
    ) -> list[Response]:
        """Make many small requests: concurrently on S3, where network latency dominates, and serially on a disk.

        Args:
            request: The function that makes one request.
            items: Its arguments.

        Returns:
            The responses, in the order of `items`.
        """
        if not self.is_remote or len(items) < 2:
            return list(map(request, items))
        with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            return list(pool.map(request, items))

    def create_corruption_error(self, key: str, cause: str, advice: str = REPAIR_ADVICE) -> DamagedStoreError:
        """Create the error for a corrupt object.

        Args:
            key: The object's key.
            cause: The end of a sentence that starts with "this object".
            advice: What the user can do.
        """
        error = DamagedStoreError(f"the store is damaged: this object {cause}; {advice}", self._get_path(key))
        error.defect = cause
        return error

    @cached_property
    def _client(self) -> LocalStore | S3Store:
        if self.is_remote:
            return open_bucket(self.location)
        return LocalStore(Path(self.location).resolve(strict=True))

    def _get_path(self, key: str) -> str:
        return f"{self.location}/{key}"

    def _check_format_marker(self) -> bool:
        """Return whether the store has a format marker, and refuse one that is invalid or too new."""
        content = self.read_bytes(FORMAT_KEY)
        if content is None:
            return False
        try:
            format_version = int(json.loads(content)["format"])
        except ValueError, TypeError, KeyError:
            cause = f'the store is damaged: this object must hold {{"format": {FORMAT_VERSION}}}; write that to it'
            raise DamagedStoreError(cause, self._get_path(FORMAT_KEY)) from None
        if format_version > FORMAT_VERSION:
            cause = f"the store has format {format_version}, newer than {FORMAT_VERSION}; upgrade morfast"
            raise InputError(cause, self.location)
        return True

    def _ensure_format_marker(self) -> None:
        if not self._has_format_marker:
            self._put_object(FORMAT_KEY, encode_json({"format": FORMAT_VERSION}), overwrite=False)
            self._has_format_marker = True

    def _put_object(self, key: str, content: bytes, overwrite: bool) -> bool:
        if not self.is_remote:
            return local_files.write_file(Path(self._get_path(key)), content, overwrite)
        client = open_bucket(self.location, len(content))
        for delay_seconds in CONFLICT_RETRY_DELAYS_SECONDS:
            try:
                obstore.put(client, key, content, mode="overwrite" if overwrite else "create", use_multipart=False)
            except AlreadyExistsError:
                # obstore raises this for HTTP 412, which means that the object exists, and for 409, which does not.
                if not overwrite and self.has_object(key):
                    return False
                time.sleep(delay_seconds)
            else:
                return True
        raise OSError(f"the server answered every attempt to write {key} with HTTP 409 (conflict)")

    @contextmanager
    def _guard_request(self, action: str, *keys: str) -> Iterator[None]:
        """Validate the keys of a request, and convert its I/O errors to one-line `OSError`s."""
        for key in keys:
            # Some keys come from the store's transaction logs, which may be corrupt.
            if ".." in key.replace("\\", "/").split("/"):
                raise self.create_corruption_error(key, "has a key with `..`, which leads out of the store")
        try:
            yield
        except (BaseError, OSError) as error:
            raise OSError(f"{self.location}: cannot {action} the store: {format_s3_error(error)}") from None
