"""Each gauge's zero level over time. It follows a jump of that gauge alone, and a stated re-zeroing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from morfast.sustained.shapes import GaugeShapes

ISOLATION_RATIO = 6
"""A change belongs to one gauge if it is this many times that of every other."""
MIN_JUMP_TO_NOISE_RATIO = 5


class Rezeroing(NamedTuple):
    """A time at which some gauges, given as a mask of shape (gauge,), received a new offset."""

    time_ns: int
    gauge_mask: np.ndarray


def track_zero_levels(
    times_ns: np.ndarray,
    levels: np.ndarray,
    shapes: GaugeShapes,
    zero: np.ndarray,
    start_row: int,
    rezeroings: Sequence[Rezeroing],
) -> np.ndarray:
    """Compute the zero level of every gauge in every row.

    Args:
        times_ns: Ascending timestamps, shape (row,).
        levels: The scaled levels, shape (row, gauge). NaN is missing.
        shapes: The gauges' noise.
        zero: The zero levels before `start_row`, shape (gauge,). NaN is a gauge that has had no reading.
        start_row: The first row whose offsets are not yet part of `zero`.
        rezeroings: The stated changes of offset. The load is taken to be the same before and after each.

    Returns:
        The zero levels, shape (row, gauge).
    """
    # A first row at the zero level is the predecessor of a gauge that returns after a long outage.
    padded = np.vstack([zero, levels])
    offsets = np.zeros(padded.shape)
    is_valid = np.isfinite(padded)
    for gauge in range(len(zero)):
        rows = np.flatnonzero(is_valid[:, gauge])
        jumps = np.diff(padded[rows, gauge])
        is_offset = _detect_isolated_jumps(padded, rows, jumps, MIN_JUMP_TO_NOISE_RATIO * shapes.noise[gauge], gauge)
        for rezeroing in rezeroings:
            next_index = np.searchsorted(rows[1:], 1 + np.searchsorted(times_ns, rezeroing.time_ns))
            if rezeroing.gauge_mask[gauge] and next_index < len(jumps):
                is_offset[next_index] = True
        offsets[rows[1:][is_offset], gauge] = jumps[is_offset]
    cumulative = offsets.cumsum(axis=0)
    zero_levels = zero + cumulative[1:] - cumulative[start_row]

    # A new gauge starts from the median change of the others.
    for gauge in np.flatnonzero(np.isnan(zero) & is_valid[1 + start_row :].any(axis=0)).tolist():
        first_row = start_row + is_valid[1 + start_row :, gauge].argmax()
        other_changes = levels[first_row] - zero_levels[first_row]
        change = np.nanmedian(other_changes) if np.isfinite(other_changes).any() else 0.0
        later_offsets = cumulative[1 + first_row :, gauge] - cumulative[1 + first_row, gauge]
        zero_levels[first_row:, gauge] = levels[first_row, gauge] - change + later_offsets
    return zero_levels


def mask_isolated_changes(changes: np.ndarray, amplitudes: np.ndarray, ratio: float = ISOLATION_RATIO) -> np.ndarray:
    """Replace by NaN, in each row, the change of a gauge whose amplitude is far larger than that of every other.

    Args:
        changes: The changes, shape (row, gauge).
        amplitudes: Their non-negative amplitudes, of the same shape. NaN is missing.
        ratio: The factor by which the largest amplitude must exceed the second largest.
    """
    if changes.shape[1] < 2:
        return changes
    finite_amplitudes = np.nan_to_num(amplitudes)
    second_largest = np.partition(finite_amplitudes, -2, axis=1)[:, -2:-1]
    return np.where(finite_amplitudes > ratio * second_largest, np.nan, changes)


def _detect_isolated_jumps(
    levels: np.ndarray, rows: np.ndarray, jumps: np.ndarray, min_jump: float, gauge: int
) -> np.ndarray:
    """Detect which of a gauge's `jumps` between its valid `rows` no other gauge shares over the same rows."""
    is_isolated = np.abs(jumps) > min_jump
    candidates = np.flatnonzero(is_isolated)
    other_changes = np.delete(np.abs(levels[rows[candidates + 1]] - levels[rows[candidates]]), gauge, axis=1)
    # With no other reading the maximum is NaN, and the jump is not isolated.
    largest_other = np.fmax.reduce(other_changes, axis=1, initial=np.nan)
    is_isolated[candidates] = np.abs(jumps[candidates]) > ISOLATION_RATIO * largest_other
    return is_isolated
