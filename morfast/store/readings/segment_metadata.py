"""The log's record of the file segments that a window of readings was merged from, and their priority."""

from collections.abc import Iterable, Sequence
from posixpath import splitext
from typing import Any, NamedTuple, Self

from morfast.periods import MINUTE, Period
from morfast.store.fingerprints import compute_fingerprint
from morfast.store.readings.rate_tables import WindowKey
from morfast.store.series import WindowRow

FULL_RATE_SUPPORT = 60
"""The number of distinct timestamps from which an estimated sampling rate is taken as certain."""

MIN_RATE_SUPPORT = 3
"""The number of distinct timestamps below which a segment gives no information about its sampling rate."""

MAX_RELATIVE_STEP_ERROR = 0.2
"""The error allowed in a sampling interval that was estimated with less than `FULL_RATE_SUPPORT`."""


def compute_max_gap_ns(step_ns: int) -> int:
    """Return the longest gap between two segments of one continuous recording with sampling interval `step_ns`."""
    return max(MINUTE, 2 * step_ns)


class FileVersion(NamedTuple):
    """One version of a logger file, as read with one set of settings.

    Attributes:
        name: The file's name in the manifest.
        settings_fingerprint: The fingerprint of the settings that it was read with.
        start_fingerprint: The fingerprint of those settings and of its first row, which a copy or a longer version of
            the file shares.
    """

    name: str
    settings_fingerprint: str
    start_fingerprint: str


class SegmentMetadata(NamedTuple):
    """The provenance and extent of one `FileSegment`.

    Attributes:
        file: The version of the file that it came from.
        fingerprint: The hash of its samples.
        first_timestamp: The timestamp of its first sample, in nanoseconds since 1970.
        last_timestamp: The timestamp of its last sample.
        last_ordinal: The ordinal of its last sample.
        is_file_start: See `FileSegment`.
        is_file_end: See `FileSegment`.
        rate_support: See `FileSegment`.
        channels_fingerprint: The hash of its channel names.
    """

    file: FileVersion
    fingerprint: str
    first_timestamp: int
    last_timestamp: int
    last_ordinal: int
    is_file_start: bool
    is_file_end: bool
    rate_support: int
    channels_fingerprint: str

    @classmethod
    def from_list(cls, values: Sequence[Any]) -> Self:
        """Deserialise a result of `to_list`."""
        return cls(
            file=FileVersion(name=values[0], settings_fingerprint=values[1], start_fingerprint=values[2]),
            fingerprint=values[3],
            first_timestamp=values[4],
            last_timestamp=values[5],
            last_ordinal=values[6],
            is_file_start=values[7],
            is_file_end=values[8],
            rate_support=values[9],
            channels_fingerprint=values[10],
        )

    def to_list(self) -> list[Any]:
        """Serialise the metadata for the log. The order of the items is part of the store's format."""
        return [
            self.file.name,
            self.file.settings_fingerprint,
            self.file.start_fingerprint,
            self.fingerprint,
            self.first_timestamp,
            self.last_timestamp,
            self.last_ordinal,
            self.is_file_start,
            self.is_file_end,
            self.rate_support,
            self.channels_fingerprint,
        ]

    @property
    def period(self) -> Period:
        """The period from the first timestamp to the last, inclusive."""
        return Period(self.first_timestamp, self.last_timestamp + 1)

    def is_superseded_by(self, newer_segments: Sequence[SegmentMetadata]) -> bool:
        """Return whether the segments of a later version of the same file cover the whole of this segment.

        If they do not, the file was overwritten or truncated, and this segment has samples that must be preserved.
        """
        if any(segment.fingerprint == self.fingerprint for segment in newer_segments):
            return True
        settings_fingerprint = self.file.settings_fingerprint
        comparable = [other for other in newer_segments if other.file.settings_fingerprint == settings_fingerprint]
        is_start_covered = any(_covers_start(other, self) for other in comparable)
        return is_start_covered and any(_covers_end(other, self) for other in comparable)

    def can_supply_rate(self, short_segment: SegmentMetadata, step_ns: int, short_step_ns: int) -> bool:
        """Return whether another segment continues this recording, but is too short to determine its rate.

        Args:
            short_segment: The other segment.
            step_ns: This segment's sampling interval.
            short_step_ns: The sampling interval that was estimated for `short_segment`.
        """
        if self.rate_support <= short_segment.rate_support:
            return False
        if self.channels_fingerprint != short_segment.channels_fingerprint:
            return False
        gap_ns = max(
            self.first_timestamp - short_segment.last_timestamp, short_segment.first_timestamp - self.last_timestamp
        )
        if gap_ns > compute_max_gap_ns(step_ns):
            return False
        is_step_similar = abs(short_step_ns - step_ns) <= MAX_RELATIVE_STEP_ERROR * step_ns
        return is_step_similar or short_segment.rate_support < MIN_RATE_SUPPORT


class AssignedSegment(NamedTuple):
    """A segment, with the window that it belongs to."""

    window_key: WindowKey
    metadata: SegmentMetadata


def deserialise_segments(row: WindowRow | None) -> list[SegmentMetadata]:
    """Return the segments of a window's row, in order of increasing priority. A missing row has none."""
    return [SegmentMetadata.from_list(values) for values in row["claims"]] if row else []


def map_segments_by_channels(row: WindowRow) -> dict[str, str]:
    """Return the fingerprint of one segment of a window's row for each `channels_fingerprint` in it."""
    # Every run visits all windows, so the segments are not deserialised.
    return {values[10]: values[3] for values in row["claims"]}


def serialise_segments(segments: Iterable[SegmentMetadata]) -> WindowRow:
    """Return the part of a window's row that lists its segments."""
    return {"claims": [segment.to_list() for segment in segments]}


def sort_by_priority(segments: Iterable[SegmentMetadata], settings_fingerprint: str) -> list[SegmentMetadata]:
    """Sort segments so that the one whose values are stored in a conflict comes last.

    Args:
        segments: One window's segments. The sort is stable, so a file's later versions must follow its earlier ones.
        settings_fingerprint: The current settings. Segments that were read with them outrank all others, and the file
            name decides the rest.
    """

    def get_priority(segment: SegmentMetadata) -> tuple[bool, str, str]:
        stem, suffix = splitext(segment.file.name)
        return segment.file.settings_fingerprint == settings_fingerprint, stem, suffix

    return sorted(segments, key=get_priority)


def deduplicate_segments(segments: list[SegmentMetadata]) -> list[SegmentMetadata]:
    """Return only the last of each set of segments that have the same samples."""
    last_by_fingerprint = {segment.fingerprint: segment for segment in segments}
    return [segment for segment in segments if last_by_fingerprint[segment.fingerprint] is segment]


def fingerprint_segments(segments: list[SegmentMetadata]) -> str:
    """Hash the properties of deduplicated, sorted segments that determine the result of merging them."""
    if len(segments) == 1:
        return segments[0].fingerprint
    return compute_fingerprint(
        [(segment.fingerprint, segment.is_file_start, segment.is_file_end) for segment in segments]
    )


def _covers_start(newer: SegmentMetadata, older: SegmentMetadata) -> bool:
    if not newer.first_timestamp <= older.first_timestamp <= newer.last_timestamp:
        return False
    # A file that was restarted in the middle of a timestamp lacks that timestamp's earlier rows.
    is_restarted = newer.is_file_start and not older.is_file_start
    return newer.first_timestamp < older.first_timestamp or not is_restarted


def _covers_end(newer: SegmentMetadata, older: SegmentMetadata) -> bool:
    if newer.first_timestamp > older.last_timestamp:
        return False
    return (older.last_timestamp, older.last_ordinal) <= (newer.last_timestamp, newer.last_ordinal)
