"""Merging the segments of one window. The result does not depend on the order in which their files arrived."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from morfast.sample_block import SampleBlock
from morfast.store.readings.overlap import infer_first_ordinal
from morfast.store.readings.segments import FileSegment


class SegmentPlacement(NamedTuple):
    """A segment's position in a merged window.

    Attributes:
        segment: The segment, with its ordinals as they were read.
        sample_indices: The index in the window of each of its samples, shape (sample,).
        is_overlapped: Whether another segment has any of the same samples.
    """

    segment: FileSegment
    sample_indices: np.ndarray
    is_overlapped: bool


@dataclass(frozen=True, eq=False)
class MergedWindow:
    """A window's samples, and the placements of its segments in order of increasing priority."""

    samples: SampleBlock
    placements: list[SegmentPlacement]


class _MergedAxis(NamedTuple):
    """The union of the time axes of several blocks, with the fields of `SegmentPlacement` for each block."""

    timestamps: np.ndarray
    ordinals: np.ndarray
    sample_indices: list[np.ndarray]
    is_overlapped: list[bool]


def merge_segments(segments: Sequence[FileSegment]) -> MergedWindow:
    """Merge segments. Where they differ the last one wins, but a missing or truncated value overrides nothing."""
    if len(segments) == 1:
        samples = segments[0].samples
        return MergedWindow(samples, [SegmentPlacement(segments[0], np.arange(len(samples.timestamps)), False)])
    aligned = _align_segments(segments)
    axis = _merge_axes([aligned[segment].samples for segment in segments])
    placements = list(map(SegmentPlacement, segments, axis.sample_indices, axis.is_overlapped, strict=True))
    units = {channel: "" for segment in aligned for channel in segment.samples.units}
    values = np.empty((len(units), len(axis.timestamps)))
    if any(axis.is_overlapped) or any(len(segment.samples.units) < len(units) for segment in segments):
        values.fill(np.nan)
    for segment, sample_indices, is_overlapped in placements:
        units |= {channel: unit for channel, unit in segment.samples.units.items() if unit}
        index = build_matrix_index(units, segment.samples.units, sample_indices)
        values[index] = _overlay_values(segment, values[index]) if is_overlapped else segment.samples.values
    return MergedWindow(SampleBlock(units, axis.timestamps, axis.ordinals, values), placements)


def build_matrix_index(
    channels: Collection[str], selected_channels: Collection[str], sample_indices: np.ndarray
) -> tuple:
    """Build a NumPy index into a (channel, sample) matrix, from slices where possible, which are several times faster.

    Args:
        channels: The matrix's channels, in order.
        selected_channels: The channels to select.
        sample_indices: The samples to select, in increasing order.
    """
    is_slice = is_contiguous(sample_indices)
    columns = slice(sample_indices[0], sample_indices[-1] + 1) if is_slice else sample_indices
    if list(channels) == list(selected_channels):
        return slice(None), columns
    index_by_channel = {channel: index for index, channel in enumerate(channels)}
    channel_indices = [index_by_channel[channel] for channel in selected_channels]
    if is_slice:
        return channel_indices, columns
    return np.ix_(np.array(channel_indices, int), sample_indices)


def is_contiguous(indices: np.ndarray) -> bool:
    """Return whether strictly increasing `indices` have no gaps."""
    return indices[-1] - indices[0] == len(indices) - 1


def renumber_first_timestamp(samples: SampleBlock, first_ordinal: int) -> SampleBlock:
    """Return a block with the ordinals of its first timestamp shifted.

    Args:
        samples: The block, which is not modified.
        first_ordinal: The new ordinal of its first sample.
    """
    if first_ordinal == samples.ordinals[0]:
        return samples
    ordinals = samples.ordinals.copy()
    ordinals[samples.find_timestamp(samples.timestamps[0])] += first_ordinal - samples.ordinals[0]
    return replace(samples, ordinals=ordinals)


def _overlay_values(segment: FileSegment, existing_values: np.ndarray) -> np.ndarray:
    """Return the segment's values, with `existing_values` in place of those that are missing or truncated."""
    values = segment.samples.values
    use_existing = np.isnan(values)
    if segment.is_file_end and _is_truncation(values[-1, -1], existing_values[-1, -1]):
        use_existing[-1, -1] = True
    return np.where(use_existing, existing_values, values)


def _is_truncation(value: float, complete_value: float) -> bool:
    """Return whether the text of `value` is a prefix of `complete_value` in positional or scientific notation."""
    prefix = str(value).removesuffix(".0")
    return str(complete_value).startswith(prefix) or f"{complete_value:.14e}".startswith(prefix)


def _align_segments(segments: Sequence[FileSegment]) -> dict[FileSegment, FileSegment]:
    """Map each segment, in order of time, to a copy whose first timestamp's ordinals agree with the earlier ones."""

    def get_sort_key(segment: FileSegment) -> tuple[int, bool, bool]:
        return segment.first_timestamp, segment.is_file_start, segment.last_timestamp > segment.first_timestamp

    aligned: dict[FileSegment, FileSegment] = {}
    overlapping: list[FileSegment] = []
    for segment in sorted(segments, key=get_sort_key):
        overlapping = [earlier for earlier in overlapping if earlier.last_timestamp >= segment.first_timestamp]
        aligned[segment] = segment
        if segment.is_file_start and overlapping:
            first_ordinal = infer_first_ordinal(segment, overlapping)
            aligned[segment] = replace(segment, samples=renumber_first_timestamp(segment.samples, first_ordinal))
        overlapping.append(aligned[segment])
    return aligned


def _merge_axes(blocks: list[SampleBlock]) -> _MergedAxis:
    timestamps = np.concatenate([block.timestamps for block in blocks])
    ordinals = np.concatenate([block.ordinals for block in blocks])
    order = np.lexsort((ordinals, timestamps))
    timestamps = timestamps[order]
    ordinals = ordinals[order]
    is_distinct = np.r_[True, (timestamps[1:] != timestamps[:-1]) | (ordinals[1:] != ordinals[:-1])]
    merged_indices = np.empty(len(order), np.int64)
    merged_indices[order] = np.cumsum(is_distinct) - 1
    timestamps = timestamps[is_distinct]
    ordinals = ordinals[is_distinct]

    # Alignment gives negative ordinals to rows that precede those numbered from zero, so such timestamps are shifted.
    first_ordinals = ordinals[np.searchsorted(timestamps, timestamps)]
    ordinals -= np.minimum(first_ordinals, 0)

    block_offsets = [0, *accumulate(len(block.timestamps) for block in blocks)]
    multiplicities = np.bincount(merged_indices)[merged_indices]
    is_overlapped = np.maximum.reduceat(multiplicities, block_offsets[:-1]) > 1
    sample_indices = [merged_indices[start:end] for start, end in pairwise(block_offsets)]
    return _MergedAxis(timestamps, ordinals, sample_indices, is_overlapped.tolist())
