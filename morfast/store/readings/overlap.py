"""Alignment of a file that starts within a timestamp that other files share.

If timestamps are coarser than the sampling interval, a file's first rows may follow the rows that an earlier file has
for that timestamp, or may repeat some of them. Their values and their number decide which.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from morfast.periods import SECOND
from morfast.sample_block import SampleBlock
from morfast.store.readings.segments import FileSegment

PROBE_ROW_COUNT = 200
"""The number of rows at the start of a segment from which the logger's behaviour is inferred."""

ROW_COUNT_TOLERANCE = 0.25
"""The fraction by which the number of rows in one timestamp may differ from the nominal number."""


class _ExistingRows(NamedTuple):
    """The values that aligned segments have for one timestamp, shape (channel, ordinal), with NaN where unknown."""

    values: np.ndarray
    first_ordinal: int


def infer_first_ordinal(segment: FileSegment, aligned_segments: list[FileSegment]) -> int:
    """Infer the ordinal of a segment's first row.

    Args:
        segment: A segment at the start of a file.
        aligned_segments: The segments that start no later, whose ordinals are final.

    Returns:
        The ordinal. It is negative if the segment has rows before the one that the others number zero.
    """
    samples = segment.samples
    timestamp = segment.first_timestamp
    logged_ordinal = int(samples.ordinals[0])
    neighbours = [other for other in aligned_segments if _shares_first_timestamp(other.samples, samples)]
    if not neighbours:
        return logged_ordinal

    new_values = samples.values[:, samples.find_timestamp(timestamp)]
    new_row_count = new_values.shape[1]
    existing = _collect_existing_rows(segment, neighbours)
    next_ordinal = existing.first_ordinal + existing.values.shape[1]
    has_later_timestamps = segment.last_timestamp > timestamp
    is_timestamp_complete = any(other.last_timestamp > timestamp for other in neighbours)
    nominal_count = next_ordinal if is_timestamp_complete else _estimate_rows_per_timestamp(segment, neighbours)

    def compute_count_error(first_ordinal: int) -> int:
        """Return how far the timestamp's row count would be from nominal if the segment started at this ordinal."""
        end_ordinal = first_ordinal + new_row_count
        if not has_later_timestamps:
            end_ordinal = max(next_ordinal, end_ordinal)
        return abs(end_ordinal - min(first_ordinal, 0) - nominal_count)

    appended_count = next_ordinal + new_row_count
    max_count = (1 + ROW_COUNT_TOLERANCE) * nominal_count + (1 if nominal_count > 1 else 0)
    can_append = not is_timestamp_complete and appended_count <= max_count
    matching_ordinal = _find_matching_ordinal(new_values, existing, compute_count_error)
    if matching_ordinal is not None:
        fits_row_count = compute_count_error(matching_ordinal) <= compute_count_error(next_ordinal)
        # Equal values alone do not prove an overlap if the logger often repeats a value.
        if not can_append or fits_row_count or not _has_repeated_rows(samples):
            return matching_ordinal
    if can_append:
        has_missing_rows = appended_count < (1 - ROW_COUNT_TOLERANCE) * nominal_count
        return max(next_ordinal, logged_ordinal) if has_missing_rows else next_ordinal
    if is_timestamp_complete and has_later_timestamps:
        return max(next_ordinal - new_row_count, 0)
    return logged_ordinal


def _shares_first_timestamp(other: SampleBlock, samples: SampleBlock) -> bool:
    """Return whether `other` has the first timestamp of `samples`, for any of the same channels."""
    shared_rows = other.find_timestamp(samples.timestamps[0])
    return shared_rows.stop > shared_rows.start and not other.units.keys().isdisjoint(samples.units)


def _collect_existing_rows(segment: FileSegment, neighbours: list[FileSegment]) -> _ExistingRows:
    timestamp = segment.first_timestamp
    blocks = [other.samples.select_samples(other.samples.find_timestamp(timestamp)) for other in neighbours]
    first_ordinal = min(int(block.ordinals[0]) for block in blocks)
    last_ordinal = max(int(block.ordinals[-1]) for block in blocks)
    existing_values = np.full((len(segment.samples.units), last_ordinal + 1 - first_ordinal), np.nan)
    for neighbour, block in zip(neighbours, blocks, strict=True):
        values = block.values.copy()
        if neighbour.is_file_end and neighbour.last_timestamp == timestamp and values.size > 1:
            # The last number of a file may be truncated.
            values[-1, -1] = np.nan
        values_by_channel = dict(zip(block.units, values, strict=True))
        columns = block.ordinals - first_ordinal
        for channel, channel_values in zip(segment.samples.units, existing_values, strict=True):
            if channel in values_by_channel:
                channel_values[columns] = np.fmax(channel_values[columns], values_by_channel[channel])
    return _ExistingRows(existing_values, first_ordinal)


def _find_matching_ordinal(
    new_values: np.ndarray, existing: _ExistingRows, compute_cost: Callable[[int], int]
) -> int | None:
    """Return the first ordinal of lowest cost at which `new_values` agree with the existing rows that they overlap."""
    forward_offsets = np.flatnonzero(~_find_differing_rows(existing.values, new_values[:, :1]))
    backward_offsets = -np.flatnonzero(~_find_differing_rows(new_values, existing.values[:, :1]))
    offsets = {*forward_offsets.tolist(), *backward_offsets.tolist()}
    for offset in sorted(offsets, key=lambda offset: (compute_cost(existing.first_ordinal + offset), abs(offset))):
        existing_part = existing.values[:, max(offset, 0) :]
        new_part = new_values[:, max(-offset, 0) :]
        overlap_length = min(existing_part.shape[1], new_part.shape[1])
        existing_part = existing_part[:, :overlap_length]
        new_part = new_part[:, :overlap_length]
        if (existing_part == new_part).any() and not _find_differing_rows(existing_part, new_part).any():
            return existing.first_ordinal + offset
    return None


def _find_differing_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return whether each sample of two (channel, sample) matrices differs in any channel. NaN matches any value."""
    return np.logical_or.reduce((left < right) | (left > right), axis=0)


def _has_repeated_rows(samples: SampleBlock) -> bool:
    probe = samples.values[:, :PROBE_ROW_COUNT]
    return not _find_differing_rows(probe[:, 1:], probe[:, :-1]).all()


def _estimate_rows_per_timestamp(segment: FileSegment, neighbours: list[FileSegment]) -> int:
    timestamps = [segment.samples.timestamps[:PROBE_ROW_COUNT], *(other.samples.timestamps for other in neighbours)]
    gaps_ns = np.diff(np.unique(np.concatenate(timestamps)))
    if len(gaps_ns):
        resolution_ns = gaps_ns.min()
    elif segment.first_timestamp % SECOND == 0:
        resolution_ns = SECOND
    else:
        return 1
    return max(round(resolution_ns / segment.step_ns), 1)
