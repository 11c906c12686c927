"""The manifest: the table, in the transaction log of readings, that records how each logger file was last read.

A file's name in the manifest is its path relative to the archive root, the directory that all of a structure's
`archives` patterns share. The names therefore survive a move of the whole archive.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from morfast.periods import ALWAYS, Period
from morfast.store.backend.transaction_log import LogSnapshot, TableChanges, TransactionLog
from morfast.store.fingerprints import compute_fingerprint
from morfast.store.readings.conflicts import deserialise_conflicts, serialise_conflicts
from morfast.store.readings.rate_tables import find_reading_windows
from morfast.store.readings.segment_metadata import deserialise_segments, serialise_segments
from morfast.store.series import WindowRow

if TYPE_CHECKING:
    from morfast.settings.fleet import StructureSettings

MANIFEST_TABLE = "files"
_ARCHIVE_TABLE = "archive"

# A row omits each key that has its default value.
_ROW_DEFAULTS: dict[str, Any] = {
    "start": ALWAYS.start,
    "end": ALWAYS.end,
    "first": 0,
    "last": -1,
    "head": "",
    "opening": "",
    "notes": [],
    "rejected": "",
    "passing": False,
    "earlier": None,
}


class FileRecord(NamedTuple):
    """One logger file as it was last read.

    Attributes:
        size_bytes: The file's size.
        modified_ns: Its modification time, in nanoseconds since 1970.
        settings_fingerprint: The result of `fingerprint_reader_settings` when it was read.
        requested_period: The period for which its samples were stored.
        first_timestamp: Its earliest timestamp, in nanoseconds since 1970.
        last_timestamp: Its latest timestamp, which is before `first_timestamp` if it has no samples.
        first_row_fingerprint: The hash of the values of its first row.
        start_fingerprint: See `FileVersion`.
        warnings: The reader's warnings.
        rejection: The reason why it was rejected, starting with its name. It is empty if the file was accepted.
        is_retryable: Whether it was rejected for a cause outside the file and the settings.
        fallback: If it was rejected, the record of the earlier version, or archive members, whose samples are stored.
    """

    size_bytes: int
    modified_ns: int
    settings_fingerprint: str
    requested_period: Period = ALWAYS
    first_timestamp: int = 0
    last_timestamp: int = -1
    first_row_fingerprint: str = ""
    start_fingerprint: str = ""
    warnings: tuple[str, ...] = ()
    rejection: str = ""
    is_retryable: bool = False
    fallback: FileRecord | None = None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Deserialise a row of the manifest."""
        values = {**_ROW_DEFAULTS, **row}
        return cls(
            size_bytes=values["size"],
            modified_ns=values["modified"],
            settings_fingerprint=values["settings"],
            requested_period=Period(values["start"], values["end"]),
            first_timestamp=values["first"],
            last_timestamp=values["last"],
            first_row_fingerprint=values["head"],
            start_fingerprint=values["opening"],
            warnings=tuple(values["notes"]),
            rejection=values["rejected"],
            is_retryable=values["passing"],
            fallback=cls.from_row(values["earlier"]) if values["earlier"] else None,
        )

    def to_row(self) -> dict[str, Any]:
        """Serialise the record as a row of the manifest."""
        values = {
            "size": self.size_bytes,
            "modified": self.modified_ns,
            "settings": self.settings_fingerprint,
            "start": self.requested_period.start,
            "end": self.requested_period.end,
            "first": self.first_timestamp,
            "last": self.last_timestamp,
            "head": self.first_row_fingerprint,
            "opening": self.start_fingerprint,
            "notes": list(self.warnings),
            "rejected": self.rejection,
            "passing": self.is_retryable,
            "earlier": self.fallback.to_row() if self.fallback else None,
        }
        return {key: value for key, value in values.items() if key not in _ROW_DEFAULTS or value != _ROW_DEFAULTS[key]}

    @property
    def signature(self) -> tuple[int, int]:
        """The size and the modification time, which identify a version of the file without opening it."""
        return self.size_bytes, self.modified_ns

    @property
    def logged_period(self) -> Period:
        """The period from the file's first timestamp to its last, inclusive."""
        return Period(self.first_timestamp, self.last_timestamp + 1)

    @property
    def stored_record(self) -> FileRecord | None:
        """The record of the version whose samples are in the store, if there is one."""
        return self.fallback if self.rejection else self

    def has_stored_samples(self) -> bool:
        """Return whether any of the file's timestamps may lie in the requested period."""
        return self._has_samples_in(self.requested_period)

    def is_complete_for(self, period: Period) -> bool:
        """Return whether reading the same version of the file for `period` would add nothing."""
        requested = self.requested_period
        if requested.start <= period.start and period.end <= requested.end:
            return True
        unread_before = Period(period.start, min(period.end, requested.start))
        unread_after = Period(max(period.start, requested.end), period.end)
        return not (self._has_samples_in(unread_before) or self._has_samples_in(unread_after))

    def _has_samples_in(self, period: Period) -> bool:
        is_either_empty = period.end <= period.start or self.last_timestamp < self.first_timestamp
        return not is_either_empty and period.overlaps(self.logged_period)


def fingerprint_reader_settings(settings: StructureSettings) -> str:
    """Hash the settings that determine how a logger file is read."""
    logger_values = settings.logger.model_dump(mode="json", exclude_defaults=True)
    return compute_fingerprint(settings.timezone, logger_values)[:12]


def load_file_manifest(log: TransactionLog) -> dict[str, FileRecord]:
    """Return the record of every file in a transaction log of readings, by name."""
    snapshot = log.load_snapshot()
    with snapshot.lock:
        return {name: FileRecord.from_row(row) for name, row in snapshot.get_table(MANIFEST_TABLE).items()}


def find_file_record(snapshot: LogSnapshot, name: str) -> FileRecord | None:
    """Return one file's record, or None if it has never been read.

    Args:
        snapshot: The tables of the transaction log of readings.
        name: The file's name in the manifest.
    """
    row = snapshot.get_table(MANIFEST_TABLE).get(name)
    return FileRecord.from_row(row) if row else None


def find_outdated_records(snapshot: LogSnapshot, settings_fingerprint: str) -> dict[str, FileRecord]:
    """Find the files whose stored samples were read with other settings.

    Args:
        snapshot: The tables of the transaction log of readings.
        settings_fingerprint: The current settings.

    Returns:
        Each such file's `stored_record`, by name.
    """
    outdated_records = {}
    with snapshot.lock:
        for name, row in snapshot.get_table(MANIFEST_TABLE).items():
            # Every job calls this, so the rows of up-to-date files are not deserialised.
            if row["settings"] == settings_fingerprint and "rejected" not in row:
                continue
            record = FileRecord.from_row(row).stored_record
            if record and record.settings_fingerprint != settings_fingerprint:
                outdated_records[name] = record
    return outdated_records


def clear_rejections(log: TransactionLog, names: Iterable[str]) -> None:
    """Remove the rejections of files that no longer exist. The samples of their earlier versions stay in the store.

    Args:
        log: The transaction log of readings.
        names: The files' names in the manifest.
    """

    def build_changes(snapshot: LogSnapshot) -> TableChanges:
        rows = {}
        for name in names:
            record = find_file_record(snapshot, name)
            if record and record.rejection:
                rows[name] = record.fallback.to_row() if record.fallback else None
        return {MANIFEST_TABLE: rows} if rows else {}

    log.commit_changes(build_changes)


def get_archive_root(snapshot: LogSnapshot) -> str | None:
    """Return the archive root at the last ingest, or None if it is not recorded, as in a store written by 0.2.0."""
    return snapshot.get_table(_ARCHIVE_TABLE).get("root")


def set_archive_root(log: TransactionLog, root: str, convert_name: Callable[[str], str]) -> None:
    """Record the archive root and rename every file, in one commit. Nothing is done if `root` is already recorded.

    Args:
        log: The transaction log of readings.
        root: The new archive root.
        convert_name: The one-to-one function from a file's current name to its name relative to `root`.
    """

    def build_changes(snapshot: LogSnapshot) -> TableChanges:
        if get_archive_root(snapshot) == root:
            return {}
        changes: dict[str, dict[str, Any]] = defaultdict(dict)
        changes[_ARCHIVE_TABLE]["root"] = root
        old_rows = snapshot.get_table(MANIFEST_TABLE)
        if all(convert_name(name) == name for name in old_rows):
            return changes
        # One file's new name can be another's old name, so the deletions come first.
        changes[MANIFEST_TABLE] = dict.fromkeys(old_rows)
        for old_name, row in old_rows.items():
            new_name = convert_name(old_name)
            record = FileRecord.from_row(row)
            if record.rejection:
                record = record._replace(rejection=new_name + record.rejection.removeprefix(old_name))
            changes[MANIFEST_TABLE][new_name] = record.to_row()
        for key, row in find_reading_windows(snapshot, ALWAYS).items():
            changes[key.table_name][key.row_key] = _rename_window_files(row, convert_name)
        return changes

    log.commit_changes(build_changes)


def _rename_window_files(row: WindowRow, convert_name: Callable[[str], str]) -> WindowRow:
    segments = []
    for segment in deserialise_segments(row):
        file = segment.file._replace(name=convert_name(segment.file.name))
        segments.append(segment._replace(file=file))
    conflicts = [
        conflict._replace(file_name=convert_name(conflict.file_name)) for conflict in deserialise_conflicts(row)
    ]
    return row | serialise_segments(segments) | serialise_conflicts(conflicts)
