"""The logger files that the ingest stage has yet to read. No file is opened."""

from statistics import median_low
from typing import NamedTuple

from morfast.context import StructureContext
from morfast.io.loggers.discovery import FileInfo
from morfast.periods import MINUTE, Period
from morfast.queries.archive_listing import (
    ArchiveListing,
    RootMigration,
    get_file_signature,
    list_archive,
    plan_root_migration,
)
from morfast.store import cached_snapshot
from morfast.store.readings.manifest import (
    FileRecord,
    fingerprint_reader_settings,
    get_archive_root,
    load_file_manifest,
)

LIVE_DELAY_NS = 20 * MINUTE
"""A live logger is always ahead of the last run. This is two intervals of the default schedule."""

LIVE_DELAY_STEPS = 2
"""A slow logger may be ahead by this many rows."""

_RATE_SAMPLE_FILE_COUNT = 20
_MAX_DURATION_RATIO = 10


class ArchiveState(NamedTuple):
    """The files that exist, and the manifest with its names as they will be after `migration`."""

    listing: ArchiveListing
    records: dict[str, FileRecord]
    migration: RootMigration
    settings_fingerprint: str


def load_archive_state(context: StructureContext) -> ArchiveState:
    """List a structure's logger files, and load the record of those that have been read."""
    listing = list_archive(context.settings.archives)
    log = context.store.readings_log
    with cached_snapshot():
        snapshot = log.load_snapshot()
        with snapshot.lock:
            records = load_file_manifest(log)
            recorded_root = get_archive_root(snapshot)
    migration = plan_root_migration(listing, records, recorded_root)
    migrated_records = {migration.convert_name(name): record for name, record in records.items()}
    return ArchiveState(listing, migrated_records, migration, fingerprint_reader_settings(context.settings))


def select_pending_files(state: ArchiveState, period: Period) -> dict[str, FileInfo]:
    """Select, by name, the files that are new, have changed, or were read with other settings or not for `period`."""

    def is_up_to_date(record: FileRecord | None, file: FileInfo) -> bool:
        return (
            record is not None
            and record.signature == get_file_signature(file)
            and record.settings_fingerprint == state.settings_fingerprint
            and not record.is_retryable
            and record.is_complete_for(period)
        )

    return {
        name: file for name, file in state.listing.files.items() if not is_up_to_date(state.records.get(name), file)
    }


def list_overdue_files(state: ArchiveState, period: Period, step_ns: int, now_ns: int) -> list[str]:
    """List the pending files, except for the little that a live logger has written in the last minutes.

    Args:
        state: The structure's files.
        period: The period whose readings are needed.
        step_ns: The interval between the logger's rows.
        now_ns: The current time.
    """
    overdue_names = []
    added_bytes_by_name = {}
    for name, file in select_pending_files(state, period).items():
        record = state.records.get(name)
        has_same_settings = record is None or record.settings_fingerprint == state.settings_fingerprint
        if record and has_same_settings and record.rejection and record.signature == get_file_signature(file):
            # The rejection is reported in its own right.
            continue
        added_bytes = file.size - (record.size_bytes if record else 0)
        # A file that has shrunk to a fraction was rotated, so all of it is new. Any other change is a correction.
        if record and 2 * file.size < record.size_bytes:
            added_bytes = file.size
        is_appended = record is None or added_bytes > 0
        if has_same_settings and is_appended and file.modified_ns > now_ns - LIVE_DELAY_NS:
            added_bytes_by_name[name] = added_bytes
        else:
            overdue_names.append(name)
    max_added_bytes = _estimate_bytes_per_ns(state) * max(LIVE_DELAY_NS, LIVE_DELAY_STEPS * step_ns)
    if sum(added_bytes_by_name.values()) > max_added_bytes:
        overdue_names += added_bytes_by_name
    return sorted(overdue_names)


def _estimate_bytes_per_ns(state: ArchiveState) -> float:
    """Estimate the rate at which the archive grows, from its latest files."""
    records = [record for record in state.records.values() if record.last_timestamp > record.first_timestamp]
    latest = sorted(records, key=lambda record: record.last_timestamp)[-_RATE_SAMPLE_FILE_COUNT:]
    if not latest:
        return 0.0
    # A stray timestamp makes its file seem to cover years.
    max_duration_ns = _MAX_DURATION_RATIO * median_low(record.logged_period.duration_ns for record in latest)
    latest = [record for record in latest if record.logged_period.duration_ns <= max_duration_ns]
    covered_ns = 0
    covered_end_ns = min(record.first_timestamp for record in latest)
    # The files of several loggers cover the same time, which is counted once.
    for period in sorted(record.logged_period for record in latest):
        covered_ns += max(period.end - max(period.start, covered_end_ns), 0)
        covered_end_ns = max(covered_end_ns, period.end)
    return sum(record.size_bytes for record in latest) / covered_ns
