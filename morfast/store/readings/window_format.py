"""The Zarr group of a window of readings.

It holds each merged sample once, and enough besides to restore every segment exactly: the segment's samples and
channels, and the few values in which it differs from the merged window. A window can therefore be merged again when one
file changes, even if the other files have been deleted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from morfast.sample_block import SampleBlock
from morfast.signals.timestamps import interpolate_timestamps
from morfast.store.backend.object_store import ObjectStore
from morfast.store.backend.zarr_array import ZarrArray
from morfast.store.backend.zarr_group import ZarrGroup, write_group
from morfast.store.readings.conflicts import UNIT_PREFIX, FileConflict
from morfast.store.readings.merge import (
    MergedWindow,
    SegmentPlacement,
    build_matrix_index,
    is_contiguous,
    renumber_first_timestamp,
)


class SegmentDelta(NamedTuple):
    """The values of a segment that differ from the merged window, and their flat indices in the segment's matrix."""

    flat_indices: np.ndarray
    values: np.ndarray


_EMPTY_DELTA = SegmentDelta(np.empty(0, np.int64), np.empty(0))


def compute_delta(placement: SegmentPlacement, merged: SampleBlock) -> SegmentDelta:
    """Find the values of a segment whose bit patterns differ from those of the merged window.

    Args:
        placement: The segment and its position in the window.
        merged: The window's samples.
    """
    if not placement.is_overlapped:
        return _EMPTY_DELTA
    values = placement.segment.samples.values
    is_different = _select_merged_values(placement, merged).view(np.int64) != values.view(np.int64)
    return SegmentDelta(np.flatnonzero(is_different), values[is_different])


def find_conflicts(
    file_name: str, placement: SegmentPlacement, delta: SegmentDelta, merged: SampleBlock
) -> Iterator[FileConflict]:
    """Yield a conflict if any of a segment's numbers was overridden, and another if any of its units was.

    Args:
        file_name: The name of the segment's file.
        placement: The segment and its position in the window.
        delta: The result of `compute_delta` for it.
        merged: The window's samples.
    """
    samples = placement.segment.samples
    sample_count = len(samples.timestamps)
    if len(delta.values):
        channel_indices, sample_indices = np.divmod(delta.flat_indices, sample_count)
        stored_values = _select_merged_values(placement, merged)[channel_indices, sample_indices]
        # A missing value is not a conflict, and both comparisons are false for NaN.
        conflicting = np.flatnonzero((stored_values < delta.values) | (stored_values > delta.values))
        if len(conflicting):
            first = conflicting[np.argmin(sample_indices[conflicting])]
            yield FileConflict(
                file_name=file_name,
                value_count=len(conflicting),
                channel=list(samples.units)[channel_indices[first]],
                timestamp=int(samples.timestamps[sample_indices[first]]),
                file_value=f"{delta.values[first]}",
                stored_value=f"{stored_values[first]}",
            )
    overridden_channels = [name for name, unit in samples.units.items() if unit and unit != merged.units[name]]
    if overridden_channels:
        channel = overridden_channels[0]
        yield FileConflict(
            file_name=file_name,
            value_count=sample_count,
            channel=channel,
            timestamp=placement.segment.first_timestamp,
            file_value=UNIT_PREFIX + samples.units[channel],
            stored_value=merged.units[channel],
        )


def write_window(objects: ObjectStore, path: str, window: MergedWindow, deltas: list[SegmentDelta]) -> dict[str, int]:
    """Write a merged window as a new Zarr group.

    Args:
        objects: The store.
        path: The key of the group's directory, which must be unused.
        window: The merged samples and the placements of their segments.
        deltas: The result of `compute_delta` for each placement.

    Returns:
        The summary for the window's row in the log.
    """
    samples = window.samples
    step_ns = window.placements[0].segment.step_ns
    variables = {"reading": ZarrArray(("channel", "time"), samples.values, is_raw_readings=True)}
    if any(len(delta.values) for delta in deltas):
        variables["other_cell"] = ZarrArray(("other",), np.concatenate([delta.flat_indices for delta in deltas]))
        variables["other_value"] = ZarrArray(("other",), np.concatenate([delta.values for delta in deltas]))

    descriptions = {}
    delta_offset = 0
    for (segment, sample_indices, _), delta in zip(window.placements, deltas, strict=True):
        has_window_units = list(segment.samples.units.items()) == list(samples.units.items())
        descriptions[segment.fingerprint] = {
            "units": None if has_window_units else segment.samples.units,
            "runs": _encode_ranges(sample_indices),
            "first_ordinal": int(segment.samples.ordinals[0]),
            "other": [delta_offset, delta_offset + len(delta.values)],
        }
        delta_offset += len(delta.values)

    times_ns = interpolate_timestamps(samples.timestamps, samples.ordinals, step_ns)
    coordinates = {
        "time": ZarrArray(("time",), times_ns.view("datetime64[ns]")),
        "stamp": ZarrArray(("time",), samples.timestamps.view("datetime64[ns]")),
        "ordinal": ZarrArray(("time",), samples.ordinals),
        "channel": ZarrArray(("channel",), np.array(list(samples.units), object)),
        "units": ZarrArray(("channel",), np.array(list(samples.units.values()), object)),
    }
    write_group(objects, path, variables, coordinates, {"step_ns": step_ns, "pieces": descriptions})
    return {
        "frames": len(times_ns),
        "first": int(times_ns[0]),
        "last": int(times_ns[-1]),
        "channels": len(samples.units),
    }


def read_channel_units(group: ZarrGroup) -> dict[str, str]:
    """Read the unit of each channel of a window, in the order of the rows of `reading`."""
    return dict(zip(group.read_array("channel"), group.read_array("units"), strict=True))


def read_segment_channels(group: ZarrGroup, segment_fingerprint: str) -> list[str]:
    """Read the channel names of one segment of a window."""
    return list(group.attrs["pieces"][segment_fingerprint]["units"] or group.read_array("channel"))


def read_segment_samples(group: ZarrGroup) -> dict[str, SampleBlock]:
    """Restore the samples of each segment of a window as they were read from its file, by segment fingerprint."""
    window_units = read_channel_units(group)
    timestamps = group.read_array("stamp").view(np.int64)
    ordinals = group.read_array("ordinal")
    window_values = group.read_array("reading")
    descriptions = group.attrs["pieces"]
    delta_slices = {fingerprint: slice(*description["other"]) for fingerprint, description in descriptions.items()}
    deltas = _EMPTY_DELTA
    if any(delta_slice.start < delta_slice.stop for delta_slice in delta_slices.values()):
        deltas = SegmentDelta(group.read_array("other_cell"), group.read_array("other_value"))

    samples_by_fingerprint = {}
    for fingerprint, description in descriptions.items():
        units = description["units"] or window_units
        sample_indices = decode_ranges(description["runs"])
        values = window_values[build_matrix_index(window_units, units, sample_indices)]
        delta_slice = delta_slices[fingerprint]
        if delta_slice.start < delta_slice.stop:
            values = values.copy()
            values.flat[deltas.flat_indices[delta_slice]] = deltas.values[delta_slice]
        samples = SampleBlock(units, timestamps[sample_indices], ordinals[sample_indices], values)
        samples_by_fingerprint[fingerprint] = renumber_first_timestamp(samples, description["first_ordinal"])
    return samples_by_fingerprint


def _select_merged_values(placement: SegmentPlacement, merged: SampleBlock) -> np.ndarray:
    index = build_matrix_index(merged.units, placement.segment.samples.units, placement.sample_indices)
    return merged.values[index]


def decode_ranges(ranges: list[list[int]]) -> np.ndarray:
    """Return the indices in a segment's half-open ranges."""
    return np.concatenate([np.arange(start, end) for start, end in ranges])


def _encode_ranges(indices: np.ndarray) -> list[list[int]]:
    """Encode increasing indices as half-open ranges."""
    if is_contiguous(indices):
        return [[int(indices[0]), int(indices[-1]) + 1]]
    gap_positions = np.flatnonzero(np.diff(indices) != 1)
    starts = indices[np.r_[0, gap_positions + 1]]
    ends = indices[np.r_[gap_positions, -1]] + 1
    return np.column_stack([starts, ends]).tolist()
