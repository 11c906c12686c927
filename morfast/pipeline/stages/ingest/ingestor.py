"""Parsing logger files and committing their samples to the store, together with their records in the manifest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from posixpath import basename
from typing import NamedTuple

import numpy as np

from morfast.context import StructureContext
from morfast.errors import InputError, MorfastError
from morfast.io.loggers.blocks import LoggerBlock
from morfast.io.loggers.discovery import FileInfo
from morfast.io.loggers.reader import ReadFailure, iter_read_results
from morfast.periods import Period
from morfast.sample_block import SampleBlock
from morfast.schemas.readings import validate_readings
from morfast.store import compute_fingerprint
from morfast.store.readings.manifest import (
    FileRecord,
    find_file_record,
    find_outdated_records,
    fingerprint_reader_settings,
)
from morfast.store.readings.merge_plan import IngestBatch
from morfast.store.readings.segment_metadata import AssignedSegment, FileVersion
from morfast.store.readings.segments import RateBlock
from morfast.store.readings.transaction import IngestTransaction

MAX_WARNINGS_PER_FILE = 20
PREFETCH_BYTES = 24 * 2**20


class _ValidatedBlock(NamedTuple):
    """A block of one member of a file. A file that is not a zip or tar archive has one member, whose name is empty."""

    member: str
    step_ns: int
    samples: SampleBlock
    warnings: list[str]


class _MemberResult(NamedTuple):
    """The file's record with one more member included, that member's segments, and its first error if it failed."""

    record: FileRecord
    segments: list[AssignedSegment]
    error: Exception | None


type _ReadEvent = _ValidatedBlock | ReadFailure


class FileIngestor:
    """Reads files into the store in as few transactions as its memory limit allows.

    Args:
        context: The structure.
        period: The period whose samples are to be stored.
        aliases: For each file name, the obsolete names under which the file may also be stored.
    """

    def __init__(self, context: StructureContext, period: Period, aliases: Mapping[str, list[str]]) -> None:
        self._settings = context.settings
        self._log = context.store.readings_log
        self._period = period
        self._aliases = aliases
        self._settings_fingerprint = fingerprint_reader_settings(context.settings)
        self._outdated_by_size: dict[int, dict[str, FileRecord]] = defaultdict(dict)
        for name, record in find_outdated_records(self._log.load_snapshot(), self._settings_fingerprint).items():
            self._outdated_by_size[record.size_bytes][name] = record
        self._begin_transaction()

    def ingest_files(self, files: Mapping[str, FileInfo]) -> None:
        """Read and commit `files`, given by name. A second thread parses while this one compresses and writes."""
        with ThreadPoolExecutor(1) as pool:
            events = _prefetch_events(chain.from_iterable(map(self._parse_file, files.values())), pool)
            for name, file in files.items():
                file_events = iter(lambda: next(events), None)
                self._ingest_file(name, file, file_events)
                if self._transaction.is_commit_due:
                    self._commit_transaction()
        self._commit_transaction()

    def _begin_transaction(self) -> None:
        self._transaction = IngestTransaction(self._log, self._settings_fingerprint)
        self._batch = IngestBatch()

    def _commit_transaction(self) -> None:
        self._transaction.commit_batch(self._batch)
        self._begin_transaction()

    def _parse_file(self, file: FileInfo) -> Iterator[_ReadEvent | None]:
        """Yield a file's blocks and failures, and then None to mark its end."""
        try:
            for result in iter_read_results(file.location, self._settings.logger, self._settings.timezone):
                yield result if isinstance(result, ReadFailure) else _validate_block(result, file)
        except (MorfastError, OSError, MemoryError) as error:
            # This only rejects the file. An error of the store is raised in the other thread, and stops the job.
            yield ReadFailure(None, error)
        yield None

    def _ingest_file(self, name: str, file: FileInfo, events: Iterator[_ReadEvent]) -> None:
        last_record = find_file_record(self._log.load_snapshot(), name)
        previous = last_record.stored_record if last_record else None
        period = self._period
        if previous and previous.has_stored_samples():
            # The stored period is read again too, or it would keep the values of the old version and settings.
            period = Period.from_union([period, previous.requested_period])
        empty_record = FileRecord(file.size, file.modified_ns, self._settings_fingerprint, period)

        accepted: FileRecord | None = None
        segments: list[AssignedSegment] = []
        errors_by_member: dict[str | None, Exception] = {}
        for member, member_events in groupby(events, lambda event: event.member):
            result = self._ingest_member(name, accepted or empty_record, member_events)
            if result.error is None:
                accepted = result.record
                segments += result.segments
            else:
                errors_by_member[member] = result.error
        if None in errors_by_member:
            # An error that belongs to no member rejects the whole file.
            accepted = None

        if accepted:
            self._batch.segments[name] = segments
            self._batch.aliases[name] = self._aliases.get(name, [])
            self._mark_misread_versions(name, accepted, previous)
        if errors := list(errors_by_member.values()):
            self._batch.records[name] = empty_record._replace(
                rejection=_format_rejection(name, file, errors),
                is_retryable=any(map(_is_retryable, errors)),
                fallback=accepted or previous,
            )
        else:
            self._batch.records[name] = accepted or empty_record

    def _ingest_member(self, name: str, record: FileRecord, events: Iterator[_ReadEvent]) -> _MemberResult:
        """Add one member's blocks to the transaction. `record` describes the members that were accepted before it."""
        errors = []
        warnings = list(record.warnings)
        extreme_timestamps = []
        first_event = next(events)
        if record.first_row_fingerprint:
            extreme_timestamps = [record.first_timestamp, record.last_timestamp]
        elif isinstance(first_event, _ValidatedBlock):
            record = _fingerprint_first_row(record, first_event.samples)
        period = record.requested_period

        def iter_requested_blocks() -> Iterator[RateBlock]:
            for event in chain([first_event], events):
                if isinstance(event, ReadFailure):
                    errors.append(event.error)
                    continue
                timestamps = event.samples.timestamps
                warnings.extend(event.warnings)
                extreme_timestamps.extend((int(timestamps[0]), int(timestamps[-1])))
                start, stop = np.searchsorted(timestamps, [period.start, period.end])
                if start < stop:
                    yield RateBlock(event.step_ns, event.samples.select_samples(slice(start, stop)))

        file = FileVersion(name, self._settings_fingerprint, record.start_fingerprint)
        segments = self._transaction.add_blocks(file, iter_requested_blocks())
        record = record._replace(
            first_timestamp=min(extreme_timestamps, default=0),
            last_timestamp=max(extreme_timestamps, default=-1),
            warnings=tuple(warnings[:MAX_WARNINGS_PER_FILE]),
        )
        return _MemberResult(record, segments, errors[0] if errors else None)

    def _mark_misread_versions(self, name: str, record: FileRecord, previous: FileRecord | None) -> None:
        """Mark for removal the samples of this same file that were stored with other settings.

        Timestamps alone cannot identify the file, because a change of time zone shifts them.
        """
        if previous is None:
            misread_records = [
                old_record
                for old_name, old_record in self._outdated_by_size[record.size_bytes].items()
                if old_record.first_row_fingerprint == record.first_row_fingerprint
                and (old_record.modified_ns == record.modified_ns or basename(old_name) == basename(name))
            ]
        elif previous.settings_fingerprint != self._settings_fingerprint and _is_same_recording(previous, record):
            misread_records = [previous]
        else:
            return
        periods = self._batch.misread_periods
        for old_record in misread_records:
            marked_period = periods.get(old_record.start_fingerprint, old_record.logged_period)
            periods[old_record.start_fingerprint] = Period.from_union([old_record.logged_period, marked_period])


def _is_same_recording(old_record: FileRecord, new_record: FileRecord) -> bool:
    """Return whether a file is unchanged or starts as it did. If not, it was overwritten by another recording."""
    return (
        old_record.signature == new_record.signature
        or old_record.first_row_fingerprint == new_record.first_row_fingerprint
        or old_record.first_timestamp == new_record.first_timestamp
    )


def _fingerprint_first_row(record: FileRecord, samples: SampleBlock) -> FileRecord:
    row_fingerprint = compute_fingerprint(samples.values[:, 0])[:12]
    start_fingerprint = compute_fingerprint(record.settings_fingerprint, int(samples.timestamps[0]), row_fingerprint)
    return record._replace(first_row_fingerprint=row_fingerprint, start_fingerprint=start_fingerprint[:12])


def _validate_block(block: LoggerBlock, file: FileInfo) -> _ReadEvent:
    try:
        validate_readings(block.values, block.times, block.timestamps, block.ordinals, block.step_ns)
    except InputError as error:
        member_location = f"{file.location}/{block.member}".rstrip("/")
        return ReadFailure(block.member, InputError(error.cause, member_location))
    samples = SampleBlock(block.units, block.timestamps, block.ordinals.astype(np.int32), block.values)
    return _ValidatedBlock(block.member, block.step_ns, samples, list(block.warnings))


def _prefetch_events(events: Iterator[_ReadEvent | None], pool: ThreadPoolExecutor) -> Iterator[_ReadEvent | None]:
    """Yield `events`, while `pool` produces the next `PREFETCH_BYTES` of them."""

    def collect_batch() -> list[_ReadEvent | None]:
        batch = []
        batch_bytes = 0
        for event in events:
            batch.append(event)
            if isinstance(event, _ValidatedBlock):
                batch_bytes += event.samples.values.nbytes
            if batch_bytes >= PREFETCH_BYTES:
                break
        return batch

    future = pool.submit(collect_batch)
    while batch := future.result():
        future = pool.submit(collect_batch)
        yield from batch


def _format_rejection(name: str, file: FileInfo, errors: list[Exception]) -> str:
    """Describe the first error, with the file's name in place of its location."""
    cause = str(errors[0]).removeprefix(file.location)
    rejection = name + cause if cause.startswith((":", "/")) else f"{name}: {cause}"
    if len(errors) > 1:
        rejection += f" (and {len(errors) - 1:,} more of the files in it)"
    return rejection


def _is_retryable(error: BaseException | None) -> bool:
    """Return whether the root cause is outside the file and its settings, such as a lock or a missing library."""
    while isinstance(error, MorfastError):
        error = error.__context__
    return isinstance(error, OSError | ImportError | MemoryError)
