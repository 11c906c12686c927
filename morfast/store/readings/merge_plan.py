"""Planning which segments each window of readings will be merged from, after some files have been read."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from morfast.periods import Period
from morfast.store.backend.transaction_log import LogSnapshot
from morfast.store.readings.manifest import MANIFEST_TABLE, FileRecord, find_file_record
from morfast.store.readings.rate_tables import WindowKey, find_reading_windows, list_steps
from morfast.store.readings.segment_metadata import (
    FULL_RATE_SUPPORT,
    AssignedSegment,
    SegmentMetadata,
    compute_max_gap_ns,
    deserialise_segments,
)
from morfast.store.readings.strays import find_stray_windows


@dataclass
class IngestBatch:
    """The results of reading some files, to be committed together.

    Attributes:
        records: Each file's new record in the manifest, by name.
        segments: The new segments of each file that was accepted, by name.
        aliases: For each accepted file, the obsolete names under which it may also be stored.
        misread_periods: By start fingerprint, the old timestamps of files that were stored with settings that have
            since been corrected, and that have now been read again.
    """

    records: dict[str, FileRecord] = field(default_factory=dict)
    segments: dict[str, list[AssignedSegment]] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    misread_periods: dict[str, Period] = field(default_factory=dict)


class MergePlan:
    """The windows that a batch changes. Only those near its segments are examined, whatever the size of the store.

    Args:
        snapshot: The tables of the transaction log of readings.
        batch: The files that were read.

    Attributes:
        changed_windows: The new segments of each window that may have changed, in no order of priority.
        source_groups: By segment fingerprint, the Zarr group that holds a stored segment that moves to another window.
    """

    def __init__(self, snapshot: LogSnapshot, batch: IngestBatch) -> None:
        self.changed_windows: dict[WindowKey, list[SegmentMetadata]] = {}
        self.source_groups: dict[str, str] = {}
        self._snapshot = snapshot
        self._segments_by_window: dict[WindowKey, list[SegmentMetadata]] = {}
        self._drop_corrected_strays(batch)
        self._drop_superseded_segments(batch)
        new_segments = [segment for segments in batch.segments.values() for segment in segments]
        for key, segment in new_segments:
            self._edit_segments(key).append(segment)
        self._reassign_short_segments(new_segments)

    def _get_segments(self, key: WindowKey) -> list[SegmentMetadata]:
        if key not in self._segments_by_window:
            self._segments_by_window[key] = deserialise_segments(key.find_row(self._snapshot))
        return self._segments_by_window[key]

    def _edit_segments(self, key: WindowKey) -> list[SegmentMetadata]:
        """Mark a window as changed, and return its segments for the caller to modify."""
        return self.changed_windows.setdefault(key, self._get_segments(key))

    def _find_stored_windows(self, periods: Iterable[Period]) -> set[WindowKey]:
        return {key for period in periods for key in find_reading_windows(self._snapshot, period)}

    def _drop_corrected_strays(self, batch: IngestBatch) -> None:
        """Drop a file's stray rows if its new version covers all its other rows, and so is a correction.

        A file that was rotated or truncated does not cover them, and loses nothing.
        """
        stray_keys = find_stray_windows(self._snapshot)
        if not stray_keys:
            return
        for name, new_segments in batch.segments.items():
            record = find_file_record(self._snapshot, name)
            previous = record.stored_record if record else None
            if previous is None or not new_segments:
                continue
            old_segments = [
                AssignedSegment(key, segment)
                for key in self._find_stored_windows([previous.logged_period])
                for segment in self._get_segments(key)
                if segment.file.name == name and segment.file.start_fingerprint == previous.start_fingerprint
            ]
            new_period = Period.from_union(segment.period for _, segment in new_segments)
            regular_periods = [segment.period for key, segment in old_segments if key not in stray_keys]
            if Period.from_union([new_period, *regular_periods]) == new_period:
                for key, segment in old_segments:
                    if key in stray_keys:
                        self._edit_segments(key).remove(segment)

    def _drop_superseded_segments(self, batch: IngestBatch) -> None:
        """Drop the stored segments that were misread, or that a new version of their file covers."""
        manifest = self._snapshot.get_table(MANIFEST_TABLE)
        newer_by_file = defaultdict(list)
        newer_by_window = defaultdict(list)
        for name, segments in batch.segments.items():
            stored_names = [other for other in (name, *batch.aliases.get(name, ())) if other in manifest]
            for stored_name in stored_names:
                for key, segment in segments:
                    newer_by_file[stored_name].append(segment)
                    newer_by_window[stored_name, key].append(segment)
        replaced_starts = {name: self._list_replaced_starts(name, batch.records[name]) for name in batch.segments}

        def is_obsolete(key: WindowKey, segment: SegmentMetadata) -> bool:
            misread_period = batch.misread_periods.get(segment.file.start_fingerprint)
            if misread_period and segment.last_timestamp < misread_period.end:
                return True
            name = segment.file.name
            if name not in newer_by_file:
                return False
            if name in replaced_starts and segment.file.start_fingerprint not in replaced_starts[name]:
                # This is another recording, as after a rotation with the clock set back, so only a copy replaces it.
                return any(newer.fingerprint == segment.fingerprint for newer in newer_by_window[name, key])
            # Trying the same window first avoids a cost that is quadratic in the length of the file.
            return _is_superseded(segment, newer_by_window[name, key]) or _is_superseded(segment, newer_by_file[name])

        periods = [Period.from_union(segment.period for segment in segments) for segments in newer_by_file.values()]
        for key in self._find_stored_windows([*periods, *batch.misread_periods.values()]):
            stored_segments = self._get_segments(key)
            remaining_segments = [segment for segment in stored_segments if not is_obsolete(key, segment)]
            if len(remaining_segments) < len(stored_segments):
                self._edit_segments(key)[:] = remaining_segments

    def _list_replaced_starts(self, name: str, record: FileRecord) -> set[str]:
        """List the start fingerprints of the versions of a file that its new version extends or corrects."""
        last_record = find_file_record(self._snapshot, name)
        previous = last_record.stored_record if last_record else None
        current = record.stored_record
        if previous is None or current is None:
            return set()
        stray_starts_ns = {period.start for period in find_stray_windows(self._snapshot).values()}
        if current.first_timestamp <= previous.first_timestamp or previous.first_timestamp in stray_starts_ns:
            return {current.start_fingerprint, previous.start_fingerprint}
        return {current.start_fingerprint}

    def _reassign_short_segments(self, new_segments: list[AssignedSegment]) -> None:
        """Give each segment that is too short to determine its rate that of a longer neighbour, new or stored."""
        all_steps_ns = {*list_steps(self._snapshot), *(key.step_ns for key in self.changed_windows)}
        if len(all_steps_ns) == 1:
            return
        nearby_periods = []
        for key, segment in new_segments:
            margin_ns = compute_max_gap_ns(key.step_ns)
            nearby_periods.append(segment.period.add_margins(margin_ns, margin_ns))

        steps_by_channels = defaultdict(set)
        short_segments = []
        for key in sorted({*self._find_stored_windows(nearby_periods), *self.changed_windows}):
            for segment in self._get_segments(key):
                steps_by_channels[segment.channels_fingerprint].add(key.step_ns)
                if segment.rate_support < FULL_RATE_SUPPORT:
                    short_segments.append(AssignedSegment(key, segment))

        for key, segment in sorted(short_segments, key=lambda assigned: -assigned.metadata.rate_support):
            candidate_steps_ns = steps_by_channels[segment.channels_fingerprint]
            if len(candidate_steps_ns) > 1:
                step_ns = self._select_step(segment, key.step_ns, candidate_steps_ns)
                if step_ns != key.step_ns:
                    self._move_segment(segment, key, WindowKey.from_time(segment.first_timestamp, step_ns))

    def _select_step(self, segment: SegmentMetadata, current_step_ns: int, candidate_steps_ns: set[int]) -> int:
        """Return the sampling interval of the best-supported neighbour that can supply the segment's rate."""
        offers = []
        for step_ns in candidate_steps_ns:
            margin_ns = compute_max_gap_ns(step_ns)
            times_ns = (
                segment.first_timestamp - margin_ns,
                segment.first_timestamp,
                segment.last_timestamp + margin_ns,
            )
            for key in {WindowKey.from_time(time_ns, step_ns) for time_ns in times_ns}:
                for neighbour in self._get_segments(key):
                    if neighbour.can_supply_rate(segment, step_ns, current_step_ns):
                        offers.append((neighbour.rate_support, step_ns))
        _, best_step_ns = max(offers, default=(0, current_step_ns))
        return best_step_ns

    def _move_segment(self, segment: SegmentMetadata, source: WindowKey, destination: WindowKey) -> None:
        row = source.find_row(self._snapshot)
        if row and any(stored.fingerprint == segment.fingerprint for stored in deserialise_segments(row)):
            self.source_groups[segment.fingerprint] = row["group"]
        self._edit_segments(source).remove(segment)
        self._edit_segments(destination).append(segment)


def _is_superseded(segment: SegmentMetadata, newer_segments: list[SegmentMetadata]) -> bool:
    # An alias may be a different file with a similar path, so under another name the channels must match too.
    successors = [
        newer
        for newer in newer_segments
        if newer.file.name == segment.file.name or newer.channels_fingerprint == segment.channels_fingerprint
    ]
    return segment.is_superseded_by(successors)
