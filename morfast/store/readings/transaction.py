"""An ingest transaction. One commit publishes the windows and the manifest rows of several files, or nothing."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from morfast.periods import SECOND
from morfast.sample_block import SampleBlock
from morfast.store.backend.transaction_log import LogSnapshot, TableChanges, TransactionLog
from morfast.store.backend.zarr_group import ZarrGroup
from morfast.store.readings.conflicts import FileConflict, serialise_conflicts
from morfast.store.readings.displacement import DISPLACED_KEY, Recording, find_displacements
from morfast.store.readings.manifest import MANIFEST_TABLE, find_file_record
from morfast.store.readings.merge import merge_segments
from morfast.store.readings.merge_plan import IngestBatch, MergePlan
from morfast.store.readings.rate_tables import WindowKey, find_window_period
from morfast.store.readings.segment_metadata import (
    FULL_RATE_SUPPORT,
    AssignedSegment,
    FileVersion,
    SegmentMetadata,
    deduplicate_segments,
    deserialise_segments,
    fingerprint_segments,
    serialise_segments,
    sort_by_priority,
)
from morfast.store.readings.segments import FileSegment, RateBlock, fingerprint_samples, split_into_segments
from morfast.store.readings.window_format import compute_delta, find_conflicts, read_segment_samples, write_window
from morfast.store.series import Window, WindowRow

BUFFER_BYTES = 128 * 2**20
"""The size of buffered samples at which a commit is due. At twice this size, further segments spill to the store."""


class IngestTransaction:
    """A buffer of segments, which lets small files share one write. Large files spill as unpublished windows.

    Args:
        log: The transaction log of readings.
        settings_fingerprint: The settings with which the files are read.
    """

    def __init__(self, log: TransactionLog, settings_fingerprint: str) -> None:
        self._log = log
        self._settings_fingerprint = settings_fingerprint
        self._initial_snapshot = log.load_snapshot()
        self._buffered_bytes = 0
        self._is_at_window_end = False
        # The next two are keyed by segment fingerprint.
        self._buffered_samples: dict[str, SampleBlock] = {}
        self._segment_groups: dict[str, str] = {}
        self._published_groups: dict[WindowKey, dict[str, str]] = {}
        # The rows of the groups that this transaction wrote, by window and by result of `fingerprint_segments`.
        self._written_rows: dict[tuple[WindowKey, str], WindowRow] = {}

    @property
    def is_commit_due(self) -> bool:
        """Whether the buffer is full. The limit is lower at a window's end, as a partial window is written twice."""
        limit_bytes = BUFFER_BYTES / 8 if self._is_at_window_end else BUFFER_BYTES
        return self._buffered_bytes >= limit_bytes

    def add_blocks(self, file: FileVersion, blocks: Iterable[RateBlock]) -> list[AssignedSegment]:
        """Split a file's blocks into segments, and buffer or spill them.

        Args:
            file: The file that is being read.
            blocks: Its samples, in the file's order.

        Returns:
            The segments. They are published only if they are passed to `commit_batch`.
        """
        segments = [self._add_segment(file, segment) for segment in split_into_segments(blocks)]
        if segments:
            step_ns = segments[0].window_key.step_ns
            window_period = find_window_period(segments[0].metadata.first_timestamp, step_ns)
            tolerance_ns = max(2 * step_ns, SECOND)
            self._is_at_window_end = segments[-1].metadata.last_timestamp + tolerance_ns >= window_period.end
        return segments

    def commit_batch(self, batch: IngestBatch) -> None:
        """Merge and write every window that `batch` changes, and publish them together with its manifest records."""

        def build_changes(snapshot: LogSnapshot) -> TableChanges:
            changes: dict[str, dict[str, Any]] = defaultdict(dict)
            plan = MergePlan(snapshot, batch)
            self._segment_groups |= plan.source_groups
            for key, unsorted_segments in plan.changed_windows.items():
                segments = sort_by_priority(unsorted_segments, self._settings_fingerprint)
                old_row = key.find_row(snapshot)
                if segments != deserialise_segments(old_row):
                    changes[key.table_name][key.row_key] = self._build_row(key, segments, old_row) if segments else None
            for name, record in batch.records.items():
                if record != find_file_record(snapshot, name):
                    changes[MANIFEST_TABLE][name] = record.to_row()
            return changes

        self._log.commit_changes(build_changes)

    def _add_segment(self, file: FileVersion, segment: FileSegment) -> AssignedSegment:
        metadata = segment.to_metadata(file)
        fingerprint = segment.fingerprint
        key = WindowKey.from_time(segment.first_timestamp, segment.step_ns)
        if key not in self._published_groups:
            self._published_groups[key] = _map_segments_to_group(key.find_row(self._initial_snapshot))
        published_groups = self._published_groups[key]

        if fingerprint in published_groups:
            self._segment_groups[fingerprint] = published_groups[fingerprint]
        elif fingerprint not in self._segment_groups and fingerprint not in self._buffered_samples:
            # A segment from the middle of a long file fills its window, which will probably be published unchanged.
            is_interior = not segment.is_file_start and not segment.is_file_end
            is_whole_window = is_interior and not published_groups and segment.rate_support == FULL_RATE_SUPPORT
            if is_whole_window or self._buffered_bytes >= 2 * BUFFER_BYTES:
                row = self._write_group([metadata], [segment])
                self._written_rows[key, fingerprint] = row
                self._segment_groups[fingerprint] = row["group"]
            else:
                self._buffered_samples[fingerprint] = segment.samples
                self._buffered_bytes += segment.samples.values.nbytes + segment.samples.timestamps.nbytes
        return AssignedSegment(key, metadata)

    def _build_row(self, key: WindowKey, segments: list[SegmentMetadata], old_row: WindowRow | None) -> WindowRow:
        """Return a window's new row, writing a group only if no existing one has the same segments."""
        distinct_segments = deduplicate_segments(segments)
        fingerprint = fingerprint_segments(distinct_segments)
        if old_row and old_row["inputs"]["pieces"] == fingerprint:
            return old_row | serialise_segments(segments)
        if (key, fingerprint) not in self._written_rows:
            loaded_segments = self._load_segments(key.step_ns, distinct_segments, old_row)
            self._written_rows[key, fingerprint] = self._write_group(distinct_segments, loaded_segments)
        version = old_row["version"] + 1 if old_row else 1
        return self._written_rows[key, fingerprint] | serialise_segments(segments) | {"version": version}

    def _load_segments(
        self, step_ns: int, segments: list[SegmentMetadata], old_row: WindowRow | None
    ) -> list[FileSegment]:
        group_names = self._segment_groups | _map_segments_to_group(old_row)
        stored_samples: dict[str, SampleBlock] = {}
        loaded_segments = []
        for segment in segments:
            fingerprint = segment.fingerprint
            if fingerprint not in stored_samples and fingerprint not in self._buffered_samples:
                path = self._log.get_group_path(group_names[fingerprint])
                stored_samples |= read_segment_samples(ZarrGroup(self._log.objects, path))
            samples = stored_samples.get(fingerprint) or self._buffered_samples[fingerprint]
            loaded_segments.append(
                FileSegment(
                    step_ns, samples, fingerprint, segment.is_file_start, segment.is_file_end, segment.rate_support
                )
            )
        return loaded_segments

    def _write_group(self, metadata: list[SegmentMetadata], segments: list[FileSegment]) -> WindowRow:
        """Merge segments and write them as an unpublished group. Return its row, without the list of segments."""
        merged = merge_segments(segments)
        deltas = [compute_delta(placement, merged.samples) for placement in merged.placements]
        period = find_window_period(segments[0].first_timestamp, segments[0].step_ns)
        group_name = self._log.create_group_name(period.start)
        summary = write_window(self._log.objects, self._log.get_group_path(group_name), merged, deltas)
        fingerprint = segments[0].fingerprint if len(segments) == 1 else fingerprint_samples(merged.samples)
        window = Window(period, 1, fingerprint, {"pieces": fingerprint_segments(metadata)}, summary, group_name)
        conflicts: list[FileConflict] = []
        for segment, placement, delta in zip(metadata, merged.placements, deltas, strict=True):
            conflicts += find_conflicts(segment.file.name, placement, delta, merged.samples)
        row = window.to_row() | serialise_conflicts(conflicts)
        recordings = [
            Recording(item.file.name, segment.samples) for item, segment in zip(metadata, segments, strict=True)
        ]
        has_displaced_readings = any(find_displacements(recordings))
        if conflicts or has_displaced_readings:
            row[DISPLACED_KEY] = has_displaced_readings
        return row


def _map_segments_to_group(row: WindowRow | None) -> dict[str, str]:
    if row is None:
        return {}
    return {segment.fingerprint: row["group"] for segment in deserialise_segments(row)}
