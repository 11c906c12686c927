"""Splitting a logger file into segments: its samples in one window at one sampling rate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from morfast.periods import MINUTE
from morfast.sample_block import SampleBlock
from morfast.signals.timestamps import find_runs
from morfast.store.fingerprints import compute_fingerprint
from morfast.store.readings.rate_tables import find_window_period
from morfast.store.readings.segment_metadata import FULL_RATE_SUPPORT, MIN_RATE_SUPPORT, FileVersion, SegmentMetadata


class RateBlock(NamedTuple):
    """A non-empty block of samples, with its sampling interval."""

    step_ns: int
    samples: SampleBlock


@dataclass(frozen=True, eq=False)
class FileSegment:
    """One file's samples in one window.

    Attributes:
        step_ns: The sampling interval.
        samples: The samples.
        fingerprint: The result of `fingerprint_samples` for them.
        is_file_start: Whether the file starts here, or resumes after a gap, possibly in the middle of a timestamp.
        is_file_end: Whether the file ends here, possibly in the middle of a number.
        rate_support: The number of timestamps from which `step_ns` was estimated, up to `FULL_RATE_SUPPORT`.
    """

    step_ns: int
    samples: SampleBlock
    fingerprint: str
    is_file_start: bool
    is_file_end: bool
    rate_support: int

    @property
    def first_timestamp(self) -> int:
        """The timestamp of the first sample, in nanoseconds since 1970."""
        return int(self.samples.timestamps[0])

    @property
    def last_timestamp(self) -> int:
        """The timestamp of the last sample, in nanoseconds since 1970."""
        return int(self.samples.timestamps[-1])

    def to_metadata(self, file: FileVersion) -> SegmentMetadata:
        """Return the log's record of this segment of `file`."""
        return SegmentMetadata(
            file=file,
            fingerprint=self.fingerprint,
            first_timestamp=self.first_timestamp,
            last_timestamp=self.last_timestamp,
            last_ordinal=int(self.samples.ordinals[-1]),
            is_file_start=self.is_file_start,
            is_file_end=self.is_file_end,
            rate_support=self.rate_support,
            channels_fingerprint=compute_fingerprint(list(self.samples.units))[:8],
        )


def fingerprint_samples(samples: SampleBlock) -> str:
    """Hash the channels, units, timestamps, ordinals and values of `samples`."""
    return compute_fingerprint(list(samples.units.items()), samples.timestamps, samples.ordinals, samples.values)


def split_into_segments(blocks: Iterable[RateBlock]) -> Iterator[FileSegment]:
    """Split and join a file's blocks at window boundaries, buffering one window for each rate and set of channels."""
    buffers: dict[tuple[int, tuple[str, ...]], _SegmentBuffer] = {}
    for step_ns, samples in blocks:
        key = (step_ns, tuple(samples.units))
        if key not in buffers:
            # Each change of columns starts a new buffer, so those of earlier windows are flushed to bound the memory.
            for old_key, buffer in list(buffers.items()):
                if buffer.find_window_end(buffer.last_timestamp) < samples.timestamps[0]:
                    yield buffers.pop(old_key).flush_segment(is_file_end=False)
            buffers[key] = _SegmentBuffer(step_ns, _compute_rate_support(samples))
        yield from buffers[key].add_samples(samples)
    for buffer in buffers.values():
        yield buffer.flush_segment(is_file_end=True)


@dataclass
class _SegmentBuffer:
    """The samples read so far in the current window, for one sampling rate and set of channels."""

    step_ns: int
    rate_support: int
    is_file_start: bool = True
    blocks: list[SampleBlock] = field(default_factory=list)

    @property
    def last_timestamp(self) -> int:
        return int(self.blocks[-1].timestamps[-1])

    def find_window_end(self, timestamp: int) -> int:
        # An uncertain rate may be revised later, so the narrowest windows are used: they nest in those of every rate.
        step_ns = self.step_ns if self.rate_support == FULL_RATE_SUPPORT else 0
        return find_window_period(timestamp, step_ns).end

    def add_samples(self, samples: SampleBlock) -> Iterator[FileSegment]:
        """Buffer `samples`, and yield each segment that they complete."""
        start = 0
        while start < len(samples.timestamps):
            timestamp = int(samples.timestamps[start])
            if self.blocks:
                previous_timestamp = self.last_timestamp
                if not previous_timestamp < timestamp < self.find_window_end(previous_timestamp):
                    yield self.flush_segment(is_file_end=False)
                    self.is_file_start = not 0 < timestamp - previous_timestamp <= MINUTE
            stop = int(np.searchsorted(samples.timestamps, self.find_window_end(timestamp)))
            self.blocks.append(samples.select_samples(slice(start, stop)))
            start = stop

    def flush_segment(self, is_file_end: bool) -> FileSegment:
        samples = SampleBlock.concatenate(self.blocks) if len(self.blocks) > 1 else self.blocks[0]
        self.blocks = []
        fingerprint = fingerprint_samples(samples)
        return FileSegment(self.step_ns, samples, fingerprint, self.is_file_start, is_file_end, self.rate_support)


def _compute_rate_support(samples: SampleBlock) -> int:
    run_starts, _ = find_runs(samples.timestamps)
    timestamp_count = len(run_starts)
    # If every row has a distinct timestamp, a few rows determine the rate. Coarser timestamps give it only on average.
    if MIN_RATE_SUPPORT <= timestamp_count == len(samples.timestamps):
        return FULL_RATE_SUPPORT
    return min(timestamp_count, FULL_RATE_SUPPORT)
