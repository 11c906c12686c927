"""Sampling of the windows around frames at the source's interval, whatever the rate and regularity of the readings.

Every decision depends only on the timestamps within a window, so no result depends on how the readings are chunked.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

# The distances are fractions of the source's interval.
EXACT_DISTANCE = 2e-3
MAX_SNAP_DISTANCE = 0.5
"""A reading with a jittered timestamp stands for a lag that is at most this far away."""
MAX_STRIDE_DEVIATION = 0.03
MAX_SPREAD_PER_ROUGHNESS = 1.5
"""The ratio is about 0.75 for independent jitter, and a quarter of the window's length for a drift."""
INTERPOLATION_NODES = np.arange(-2, 2)
"""The rows of a cubic's nodes, relative to the first row after the requested time."""


class SampledWindows(NamedTuple):
    """The windows of some frames."""

    values: np.ndarray  # (frame, lag, channel), with NaN where there is no reading
    noise_factor: np.ndarray  # (frame,) a power of 2: how much the sparseness of the readings raises their noise power


@dataclass(frozen=True, eq=False)
class FrameSequence:
    """Readings on a strictly increasing clock, on which separate records are too far apart to share a window."""

    clock_ns: np.ndarray  # (frame,)
    readings: np.ndarray  # (frame, channel)

    @classmethod
    def from_times(cls, time_keys: np.ndarray, readings: np.ndarray, look_around_ns: int) -> Self:
        """Start a new record wherever the time does not increase.

        Args:
            time_keys: The time of each frame in nanoseconds, shape (frame,).
            readings: The whitened readings, shape (frame, channel). They are not copied.
            look_around_ns: The largest distance between a frame and a reading that it uses.
        """
        steps_ns = np.diff(time_keys, prepend=time_keys[:1])
        steps_ns[(steps_ns <= 0) | (steps_ns > look_around_ns)] = look_around_ns + 1
        return cls(np.cumsum(steps_ns), readings)

    def find_neighbours(self, rows: np.ndarray, radius_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the stop of the range of rows that are within `radius_ns` of each of `rows`."""
        times_ns = self.clock_ns[rows]
        starts = np.searchsorted(self.clock_ns, times_ns - radius_ns)
        return starts, np.searchsorted(self.clock_ns, times_ns + radius_ns, side="right")

    def sample_windows(
        self, rows: np.ndarray, lags: np.ndarray, interval_ns: float, max_interval_ns: float
    ) -> SampledWindows:
        """Take the nearest readings if their rate is a multiple of the source's, and otherwise interpolate.

        Args:
            rows: The frames at the centres of the windows, shape (frame,).
            lags: The lags in units of `interval_ns`, shape (lag,).
            interval_ns: The source's sampling interval.
            max_interval_ns: The longest interval between readings that may be interpolated.
        """
        times_ns = self.clock_ns[rows, None] + np.round(lags * interval_ns).astype(np.int64)
        nearest_rows, offsets = self._find_nearest(times_ns, interval_ns)
        is_sampled = np.abs(offsets) < EXACT_DISTANCE
        needs_interpolation = np.zeros_like(is_sampled)
        if len(inexact := np.flatnonzero(~is_sampled.all(axis=1))):
            # The offsets' circular mean is the jitter of the centre's own timestamp, which must not add to theirs.
            is_near = np.abs(offsets[inexact]) <= MAX_SNAP_DISTANCE
            shifts = np.angle(_average_where(np.exp(2j * np.pi * offsets[inexact]), is_near)) / (2 * np.pi)
            shifted_times_ns = times_ns[inexact] + np.round(shifts * interval_ns).astype(np.int64)
            snapped_rows, snapped_offsets = self._find_nearest(shifted_times_ns, interval_ns)
            is_jittered = _is_jittered_grid(snapped_rows, snapped_offsets)
            nearest_rows[inexact[is_jittered]] = snapped_rows[is_jittered]
            is_sampled[inexact[is_jittered]] = np.abs(snapped_offsets[is_jittered]) <= MAX_SNAP_DISTANCE
            needs_interpolation[inexact[~is_jittered]] = ~is_sampled[inexact[~is_jittered]]

        values = self.readings[nearest_rows]
        values[~is_sampled] = np.nan
        noise_factor = np.ones(len(rows))
        if needs_interpolation.any():
            spacing_ns = np.full(times_ns.shape, np.inf)
            interpolated = self._interpolate(times_ns[needs_interpolation], max_interval_ns)
            values[needs_interpolation], spacing_ns[needs_interpolation] = interpolated
            mean_spacing_ns = _average_where(spacing_ns, spacing_ns <= max_interval_ns)[:, 0]
            noise_factor = 2 ** np.round(np.log2((mean_spacing_ns / interval_ns).clip(min=1)))
        return SampledWindows(values, noise_factor)

    def _find_nearest(self, times_ns: np.ndarray, interval_ns: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the row that is nearest to each of `times_ns`, and its signed distance in units of `interval_ns`."""
        next_rows = np.searchsorted(self.clock_ns, times_ns)
        earlier_rows = (next_rows - 1).clip(min=0)
        later_rows = next_rows.clip(max=len(self.clock_ns) - 1)
        is_earlier_nearer = times_ns - self.clock_ns[earlier_rows] < self.clock_ns[later_rows] - times_ns
        nearest_rows = np.where(is_earlier_nearer, earlier_rows, later_rows)
        return nearest_rows, (self.clock_ns[nearest_rows] - times_ns) / interval_ns

    def _interpolate(self, times_ns: np.ndarray, max_interval_ns: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the cubic through the four nearest readings, and their largest interval, at each of `times_ns`."""
        next_rows = np.searchsorted(self.clock_ns, times_ns)
        node_rows = (next_rows + INTERPOLATION_NODES[:, None]).clip(0, len(self.clock_ns) - 1)
        offsets = (self.clock_ns[node_rows] - times_ns).astype(float)
        steps_ns = np.diff(offsets, axis=0)
        spacing_ns = np.where(steps_ns.min(axis=0) > 0, steps_ns.max(axis=0), np.inf)
        is_valid = spacing_ns <= max_interval_ns
        offsets[:, ~is_valid] = INTERPOLATION_NODES[:, None]
        values = np.zeros((len(times_ns), self.readings.shape[1]))
        for node, rows in enumerate(node_rows):
            # Lagrange's weight is Π xⱼ / (xⱼ − xᵢ) over the other nodes j, where x is the offset from the time.
            others = np.delete(offsets, node, axis=0)
            values += (others / (others - offsets[node])).prod(axis=0)[:, None] * self.readings[rows]
        values[~is_valid] = np.nan
        return values, spacing_ns


def _average_where(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the mean of each row's masked values, or 0 if there are none, shape (row, 1)."""
    return values.sum(axis=1, where=mask, keepdims=True) / mask.sum(axis=1, keepdims=True).clip(min=1)


def _is_jittered_grid(nearest_rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return whether each window's readings are at a multiple of the source's rate, apart from timestamp errors.

    Then consecutive lags are a constant number of rows apart, and the offsets are as rough as they are large.
    At a slightly different rate they drift smoothly instead.
    """
    is_near = np.abs(offsets) <= MAX_SNAP_DISTANCE
    is_pair = is_near[:, 1:] & is_near[:, :-1]
    strides = np.diff(nearest_rows)
    mean_stride = _average_where(strides, is_pair)
    stride_deviation = _average_where(np.abs(strides - np.round(mean_stride)), is_pair)
    changes = np.abs(np.diff(offsets))
    roughness = _average_where(np.minimum(changes, 1 - changes), is_pair)
    spread = _average_where(np.abs(offsets - _average_where(offsets, is_near)), is_near)
    is_grid = (mean_stride > 0.5) & (stride_deviation <= MAX_STRIDE_DEVIATION)
    return (is_grid & (spread <= MAX_SPREAD_PER_ROUGHNESS * roughness + EXACT_DISTANCE))[:, 0]
