"""The ingest stage: each version of each logger file is read once, and is stored completely or not at all."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from morfast.context import StructureContext
from morfast.io.loggers.discovery import FileInfo
from morfast.periods import Period
from morfast.pipeline.jobs import Job
from morfast.queries.archive_listing import (
    RootMigration,
    find_aliases,
    get_file_signature,
)
from morfast.queries.ingest_warnings import truncate_warnings
from morfast.queries.pending_files import ArchiveState, load_archive_state, select_pending_files
from morfast.store import cached_snapshot
from morfast.store.backend.transaction_log import LogSnapshot
from morfast.store.readings.conflicts import summarise_conflicts
from morfast.store.readings.manifest import (
    FileRecord,
    clear_rejections,
    find_file_record,
    set_archive_root,
)
from morfast.store.readings.rate_tables import find_reading_windows
from morfast.store.readings.segment_metadata import deserialise_segments

MAX_JOB_BYTES = 256 * 2**20
MAX_JOB_FILE_COUNT = 500

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _IngestRequest:
    """The content of one job: files to read, or else the persistent problems that every run must report again.

    Attributes:
        migration: The change of archive root to commit first, or None if the job need not write to the store.
        files: The files to read, by name.
        aliases: The obsolete names of each of `files`.
        unmatched_patterns: The `archives` patterns that match no file.
        rejected_names: The rejected files that have not changed.
        deleted_rejected_names: The rejected files that no longer exist.
        unreadable_names: The deleted files whose samples cannot be read again after a change of settings.
    """

    migration: RootMigration | None = None
    files: dict[str, FileInfo] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    unmatched_patterns: list[str] = field(default_factory=list)
    rejected_names: list[str] = field(default_factory=list)
    deleted_rejected_names: list[str] = field(default_factory=list)
    unreadable_names: list[str] = field(default_factory=list)

    @classmethod
    def from_job(cls, job: Job) -> Self:
        values = {key: json.loads(text) for key, text in job.inputs.items()}
        return cls(
            migration=RootMigration(*values["migration"]) if values["migration"] else None,
            files={name: FileInfo(*file) for name, file in values["files"].items()},
            aliases=values["aliases"],
            unmatched_patterns=values["unmatched"],
            rejected_names=values["rejected"],
            deleted_rejected_names=values["deleted_rejected"],
            unreadable_names=values["unreadable"],
        )

    def to_job(self, period: Period) -> Job:
        values = {
            "migration": self.migration,
            "files": {name: [file.location, file.size, file.modified_ns] for name, file in self.files.items()},
            "aliases": self.aliases,
            "unmatched": self.unmatched_patterns,
            "rejected": self.rejected_names,
            "deleted_rejected": self.deleted_rejected_names,
            "unreadable": self.unreadable_names,
        }
        return Job(period, {key: json.dumps(value) for key, value in values.items()})


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan the reading of new and changed files, without opening any and without writing to the store.

    Args:
        context: The structure.
        period: The period whose samples are to be stored.

    Returns:
        A job for each batch of files, and one more if there are persistent problems to report or names to migrate.
    """
    state = load_archive_state(context)
    listing = state.listing
    pending_files = select_pending_files(state, period)
    aliases = find_aliases(listing, state.records, pending_files)
    requests = [
        _IngestRequest(state.migration, batch, {name: aliases[name] for name in batch})
        for batch in _split_into_batches(pending_files)
    ]
    rejected_names = [name for name, record in state.records.items() if record.rejection and name not in pending_files]
    maintenance_request = _IngestRequest(
        migration=state.migration if state.migration.old_root != state.migration.new_root else None,
        unmatched_patterns=listing.unmatched_patterns,
        rejected_names=[name for name in rejected_names if name in listing.files],
        deleted_rejected_names=[name for name in rejected_names if name not in listing.files],
        unreadable_names=_find_unreadable_names(state),
    )
    if maintenance_request != _IngestRequest():
        requests.append(maintenance_request)
    return [request.to_job(period) for request in requests]


def run_job(context: StructureContext, job: Job) -> list[str]:
    """Read a job's files into the store, and log the warnings about them.

    Args:
        context: The structure.
        job: A result of `plan_jobs`.

    Returns:
        The problems that did not stop the job: rejected files, and unmatched patterns if the store has no readings.
    """
    request = _IngestRequest.from_job(job)
    log = context.store.readings_log
    with cached_snapshot():
        if request.migration:
            # Jobs run in any order, so each requests the migration, and the first one commits it.
            set_archive_root(log, request.migration.new_root, request.migration.convert_name)
        if request.files:
            # The readers need pandas and Arrow, which a run with nothing new should not wait for.
            from morfast.pipeline.stages.ingest.ingestor import FileIngestor

            FileIngestor(context, job.period, request.aliases).ingest_files(request.files)
        if request.deleted_rejected_names:
            clear_rejections(log, request.deleted_rejected_names)
        snapshot = log.load_snapshot()
        has_readings = bool(context.store.list_raw_series())

    problems = []
    for name in [*request.files, *request.rejected_names]:
        record = find_file_record(snapshot, name)
        if record and record.rejection:
            problems.append(f"rejected {record.rejection}")
    warnings = _list_warnings(snapshot, request)
    unmatched_messages = [f"no file matches {pattern}" for pattern in request.unmatched_patterns]
    if has_readings:
        # The files may have been moved away after they were stored, which is not a failure.
        warnings += unmatched_messages
    else:
        problems += unmatched_messages
    for warning in truncate_warnings(warnings):
        logger.warning("%s: %s", context.name, warning)
    return problems


def _find_unreadable_names(state: ArchiveState) -> list[str]:
    """List the stored files that no longer exist under any name, but only on the first run after a settings change."""
    files = state.listing.files
    outdated_records = {
        name: record
        for name, record in state.records.items()
        if record.settings_fingerprint != state.settings_fingerprint and not record.rejection
    }
    if outdated_records.keys().isdisjoint(files):
        return []
    signatures = {get_file_signature(file) for file in files.values()}
    return [
        name for name, record in outdated_records.items() if name not in files and record.signature not in signatures
    ]


def _split_into_batches(files: Mapping[str, FileInfo]) -> Iterator[dict[str, FileInfo]]:
    # Files that are adjacent by name are usually adjacent in time, so two jobs seldom write the same window.
    batch: dict[str, FileInfo] = {}
    batch_bytes = 0
    for name, file in files.items():
        if len(batch) == MAX_JOB_FILE_COUNT or batch_bytes >= MAX_JOB_BYTES:
            yield batch
            batch = {}
            batch_bytes = 0
        batch[name] = file
        batch_bytes += file.size
    if batch:
        yield batch


def _list_warnings(snapshot: LogSnapshot, request: _IngestRequest) -> list[str]:
    stored_records = {}
    for name in request.files:
        record = find_file_record(snapshot, name)
        if record and record.stored_record:
            stored_records[name] = record.stored_record
    warnings = _list_conflicts(snapshot, stored_records)
    for name, record in stored_records.items():
        warnings += [f"{name}: {warning}" for warning in record.warnings]
    for name in request.unreadable_names:
        warnings.append(f"{name} no longer exists, so its samples stay as they were read with the earlier settings")
    return warnings


def _list_conflicts(snapshot: LogSnapshot, records: Mapping[str, FileRecord]) -> list[str]:
    """Describe the conflicts in the windows to which the files of `records` contribute."""
    if not records:
        return []
    period = Period.from_union(record.logged_period for record in records.values())
    rows = [
        row
        for row in find_reading_windows(snapshot, period).values()
        if any(segment.file.name in records for segment in deserialise_segments(row))
    ]
    return [str(conflict) for conflict in summarise_conflicts(rows)]
