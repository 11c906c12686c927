"""A store, and one structure's part of it.

The modules that need NumPy and xarray are imported on first use, so that reading logs and documents does not load them.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from os import PathLike, fspath
from typing import TYPE_CHECKING

from morfast.periods import ALWAYS, Period
from morfast.store.backend.object_store import ObjectStore, encode_key
from morfast.store.backend.records import RecordSchema
from morfast.store.backend.transaction_log import TransactionLog
from morfast.store.backend.versioned_document import VersionedDocument
from morfast.store.fingerprints import FINGERPRINT_LENGTH, compute_fingerprint
from morfast.store.readings.rate_tables import WindowKey, format_table_name, list_steps
from morfast.store.readings.strays import find_stray_windows
from morfast.store.series import Series, Window, format_row_key

if TYPE_CHECKING:
    import xarray as xr

WATERMARK_SUFFIX = "-watermark"
"""The end of the name of a document that is only a cache, and of which only the latest version is ever read."""

_DOCUMENT_SCHEMAS: dict[str, RecordSchema] = {
    "model": {
        **dict.fromkeys(["fingerprint", "trained_on", "method", "model", "layout"], str),
        **{"version": int, "inputs": dict, "scores": dict},
    },
    "status": {"stages": dict},
    "acknowledgements": {"episode": str, "time": int, "name": str, "note": str, "status": object, "magnitude": object},
}
_WATERMARK_SCHEMA = {"end": int, "input_end": int, "fingerprint": str}
_CONTENT_ADDRESS = re.compile(rf"([0-9a-f]{{{FINGERPRINT_LENGTH}}})\.\w+")


def open_store(location: str | PathLike[str]) -> Store:
    """Open a local directory or an s3:// address. A missing store reads as empty, and the first write creates it."""
    return Store(ObjectStore(fspath(location)))


class Store:
    """The stored data of a fleet, with a directory for each structure."""

    def __init__(self, objects: ObjectStore) -> None:
        self.objects = objects

    def get_structure(self, name: str) -> StructureStore:
        """Return the part of the store that belongs to the structure `name`."""
        return StructureStore(self.objects, encode_key(name))


class RawSeries(Series):
    """The readings logged at one rate. They load with a variable per channel, and `stamp` and `ordinal` along time.

    Args:
        log: The structure's transaction log of readings.
        step_ns: The sampling interval.
        excluded_keys: The windows that the series omits.
    """

    def __init__(self, log: TransactionLog, step_ns: int, excluded_keys: Collection[WindowKey] = ()) -> None:
        super().__init__(log, format_table_name(step_ns))
        self.step_ns = step_ns
        self._excluded_row_keys = {key.row_key for key in excluded_keys if key.step_ns == step_ns}

    def list_windows(self, period: Period = ALWAYS) -> list[Window]:
        """List the current windows that overlap `period` and are not excluded, in order of time."""
        windows = super().list_windows(period)
        if not self._excluded_row_keys:
            return windows
        return [window for window in windows if format_row_key(window.period.start) not in self._excluded_row_keys]

    def discard_damaged(self, window: Window) -> bool:
        """Leave a damaged window in place and return False, because no run can compute readings again."""
        return False

    def get_channel_units(self, window: Window) -> dict[str, str]:
        """Return the unit, as logged, of each channel of `window`."""
        from morfast.store.readings.window_format import read_channel_units

        return read_channel_units(self.open_window(window))

    def load_window(self, window: Window, variables: Iterable[str] | None = None) -> xr.Dataset:
        """Load a window into memory, with every sample in the unit that its file states.

        Args:
            window: A window of this series.
            variables: The channels to load, or None for all.
        """
        from morfast.store.readings.datasets import load_raw_readings

        return load_raw_readings(self, [window], ALWAYS, variables, as_logged=True)

    def load_period(self, period: Period = ALWAYS, variables: Iterable[str] | None = None) -> xr.Dataset:
        """Load a period into memory.

        Args:
            period: The period to load.
            variables: The channels to load, or None for all.
        """
        from morfast.store.readings.datasets import load_raw_readings

        return load_raw_readings(self, self.list_windows(period), period, variables)

    def open_period(self, period: Period = ALWAYS) -> xr.Dataset:
        """Open `period` with a Dask array for each channel. Only the times are read."""
        from morfast.store.readings.datasets import open_raw_readings

        return open_raw_readings([self], period)


class StructureStore:
    """One structure's readings, derived series, documents and blobs.

    Args:
        objects: The fleet's object store.
        prefix: The key of the structure's directory.
    """

    def __init__(self, objects: ObjectStore, prefix: str) -> None:
        self.objects = objects
        self.prefix = prefix
        self.readings_log = TransactionLog(objects, f"{prefix}/readings")
        self.alarm_log = TransactionLog(objects, f"{prefix}/alarms")

    def get_series(self, name: str) -> Series:
        """Return the derived series `name`, which is empty until a window is published."""
        return Series(TransactionLog(self.objects, f"{self.prefix}/series/{encode_key(name)}"))

    def list_raw_series(self) -> list[RawSeries]:
        """List a series for each sampling rate that has readings, fastest first, without the stray windows."""
        snapshot = self.readings_log.load_snapshot()
        with snapshot.lock:
            stray_keys = find_stray_windows(snapshot)
            stray_counts = Counter(key.step_ns for key in stray_keys)
            return [
                RawSeries(self.readings_log, step_ns, stray_keys)
                for step_ns in list_steps(snapshot)
                if len(snapshot.get_table(format_table_name(step_ns))) > stray_counts[step_ns]
            ]

    def open_readings(self, period: Period = ALWAYS) -> xr.Dataset:
        """Open every channel as logged, lazily, on the union of the times of all rates in `period`."""
        from morfast.store.readings.datasets import open_raw_readings

        steps_ns = list_steps(self.readings_log.load_snapshot())
        return open_raw_readings([RawSeries(self.readings_log, step_ns) for step_ns in steps_ns], period)

    def get_document(self, name: str) -> VersionedDocument:
        """Return the versioned document `name`, which has no versions until one is written."""
        return self._open_document(f"{self.prefix}/records/{encode_key(name)}")

    def list_documents(self) -> list[VersionedDocument]:
        """List the documents that have been written."""
        return list(map(self._open_document, self.objects.list_directories(f"{self.prefix}/records")))

    def put_blob(self, name: str, content: bytes) -> None:
        """Store an immutable blob.

        Args:
            name: The blob's name. If it exists, its content is left unchanged.
            content: The bytes to store.
        """
        self.objects.write_bytes(self._get_blob_key(name), content, overwrite=False)

    def has_blob(self, name: str) -> bool:
        """Return whether the blob `name` exists, without reading it."""
        return self.objects.has_object(self._get_blob_key(name))

    def get_blob(self, name: str, remove_damaged: bool = True) -> bytes:
        """Read a blob.

        Args:
            name: The blob's name. If it is a fingerprint with an extension, the content must have that fingerprint.
            remove_damaged: Whether a blob with other content is renamed, so that the next run makes it again.

        Raises:
            DamagedStoreError: If the blob is missing or damaged.
        """
        key = self._get_blob_key(name)
        content = self.objects.read_bytes(key)
        advice = "`morfast run` will train the model again"
        if content is None:
            raise self.objects.create_corruption_error(key, "is missing", advice)
        address = _CONTENT_ADDRESS.fullmatch(name)
        if address is None or address[1] == compute_fingerprint(content):
            return content
        if remove_damaged:
            with suppress(OSError):
                self.objects.write_bytes(f"{key}.damaged", content)
                self.objects.delete_objects([key])
                raise self.objects.create_corruption_error(key, "fails its checksum", advice)
        raise self.objects.create_corruption_error(key, "fails its checksum")

    def list_series_logs(self) -> list[TransactionLog]:
        """List the transaction log of each derived series."""
        prefixes = self.objects.list_directories(f"{self.prefix}/series")
        return [TransactionLog(self.objects, prefix) for prefix in prefixes]

    def list_transaction_logs(self) -> list[TransactionLog]:
        """List the transaction logs of the readings, of the alarms and of each derived series."""
        return [self.readings_log, self.alarm_log, *self.list_series_logs()]

    def _open_document(self, prefix: str) -> VersionedDocument:
        name = prefix.rpartition("/")[2]
        schema = _WATERMARK_SCHEMA if name.endswith(WATERMARK_SUFFIX) else _DOCUMENT_SCHEMAS.get(name)
        return VersionedDocument(self.objects, prefix, schema)

    def _get_blob_key(self, name: str) -> str:
        return f"{self.prefix}/blobs/{encode_key(name)}"
