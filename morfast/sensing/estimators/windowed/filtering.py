"""Application of windowed least squares to a sequence of readings, with dead gauges, gaps and the ends of records."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from morfast.sensing.estimators.windowed.indicators import SiteIndicators, compute_indicators
from morfast.sensing.estimators.windowed.load_level import find_amplitude_bins
from morfast.sensing.estimators.windowed.regression import (
    ErrorEnergies,
    FilterKey,
    Monitors,
    WindowFilter,
    WindowRegression,
)
from morfast.sensing.estimators.windowed.sampling import FrameSequence
from morfast.sensing.parallel import split_into_chunks
from morfast.sensing.posterior.observations import group_by_missing_pattern

MAX_MISSING_FEATURES = 64
"""A window is shortened until at most this many of its features are missing, which bounds the cost of a frame."""
RECORD_END_COST = 0.25
"""A feature beyond the end of a record counts as this much of a missing one, since few frames are near an end."""
DEAD_CHANNEL_BLOCKS = 9
"""A channel that is missing in this many central blocks is left out of the filter."""
MAX_CHUNK_FRAMES = 512
SMOOTHING_RADIUS_RANGE = (24, 96)
"""The monitors are averaged over the window's half width in frames, within these limits."""
MIN_RETAINED_FRACTION = 0.1


class FilterGroup(NamedTuple):
    """Frames that share a filter."""

    key: FilterKey
    rows: np.ndarray  # the indices into the requested frames
    mean: np.ndarray  # (row, mode), about the origin and scaled like the regression's coefficients
    is_missing: np.ndarray  # (row, feature)


class FilteredFrames(NamedTuple):
    """The result for some frames. Those in no group have no usable window."""

    groups: list[FilterGroup]
    indicators: SiteIndicators


@dataclass(frozen=True, eq=False)
class SequenceFilter:
    """A regression, with the time step and the origin of its windows."""

    regression: WindowRegression
    interval_ns: float
    max_interval_ns: float  # the longest interval between readings that may be interpolated
    origin_readings: np.ndarray  # (channel,), whitened
    load_levels: np.ndarray | None = None  # (amplitude bin,), or None if one filter serves all loads
    level_monitor: np.ndarray | None = None  # (pattern, feature), or None if the bins follow the variance alone

    @property
    def look_around_ns(self) -> int:
        """The largest distance in time between a frame and a reading that its result depends on."""
        window_ns = self.regression.layout.half_width * self.interval_ns
        return self._smoothing_radius_ns + round(window_ns + 3 * self.max_interval_ns)

    def filter_frames(
        self, sequence: FrameSequence, rows: np.ndarray, noise_variance: np.ndarray, only_requested: bool = False
    ) -> FilteredFrames:
        """Estimate some frames, and average the monitors over their neighbours.

        Args:
            sequence: All readings.
            rows: The frames to estimate, in ascending order and without repetition.
            noise_variance: The factor on the noise variance of every frame of `sequence`.
            only_requested: Whether to use no neighbour before the first or after the last of `rows`.
        """
        starts, stops = sequence.find_neighbours(rows, self._smoothing_radius_ns)
        if only_requested:
            starts, stops = starts.clip(min=rows[0]), stops.clip(max=rows[-1] + 1)
        # The ranges are made disjoint, so that each neighbour is listed once.
        new_starts = np.maximum(starts, np.r_[0, stops[:-1]])
        neighbours = np.concatenate([np.arange(start, stop) for start, stop in zip(new_starts, stops, strict=True)])
        request_indices = np.full(len(neighbours), -1)
        request_indices[np.searchsorted(neighbours, rows)] = np.arange(len(rows))

        # The last axis holds the observed, the expected signal's and the noise's energy. The last row pads `reduceat`.
        energies = np.zeros((len(neighbours) + 1, len(Monitors._fields), 3))
        error_energies = np.zeros((len(neighbours) + 1, len(ErrorEnergies._fields)))
        groups = []
        for chunk in split_into_chunks(len(neighbours), MAX_CHUNK_FRAMES):
            chunk_rows = neighbours[chunk]
            features, noise_factor = self._extract_features(sequence, chunk_rows)
            for key, indices in self._group_by_filter(features, noise_factor * noise_variance[chunk_rows]):
                window_filter = self.regression.get_filter(key)
                x = np.delete(features[indices, : key.block_count], list(key.dead_channels), axis=2)
                x = x.reshape(len(indices), -1)
                is_missing = np.isnan(x)
                energies[chunk][indices] = _impute_and_monitor(window_filter, x)
                error_energies[chunk][indices] = window_filter.error_energies
                requested = request_indices[chunk][indices]
                if (is_requested := requested >= 0).any():
                    mean = x[is_requested] @ window_filter.conditional.gain.T
                    groups.append(FilterGroup(key, requested[is_requested], mean, is_missing[is_requested]))
        edges = np.searchsorted(neighbours, np.c_[starts, stops].ravel())
        sums = (np.add.reduceat(terms, edges)[::2] for terms in (energies, error_energies))
        return FilteredFrames(groups, compute_indicators(*sums))

    @property
    def _smoothing_radius_ns(self) -> int:
        # The extra half step keeps jitter from moving a neighbour across the boundary.
        return round((np.clip(self.regression.layout.half_width, *SMOOTHING_RADIUS_RANGE) + 0.5) * self.interval_ns)

    def _extract_features(self, sequence: FrameSequence, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        layout = self.regression.layout
        windows = sequence.sample_windows(rows, layout.lags, self.interval_ns, self.max_interval_ns)
        return layout.average_blocks(windows.values) - self.origin_readings, windows.noise_factor

    def _group_by_filter(self, features: np.ndarray, noise_factor: np.ndarray) -> list[tuple[FilterKey, np.ndarray]]:
        """Choose each frame's filter from its features, shape (frame, block, channel). Some frames may get none."""
        is_missing = np.isnan(features)
        is_dead = is_missing[:, :DEAD_CHANNEL_BLOCKS].all(axis=1)
        block_counts = self.regression.layout.nested_block_counts
        block_costs = np.where(_find_blocks_beyond_record(is_missing), RECORD_END_COST, 1)
        missing_counts = (block_costs * (is_missing & ~is_dead[:, None]).sum(axis=2)).cumsum(axis=1)[
            :, block_counts - 1
        ]
        levels = ((missing_counts <= MAX_MISSING_FEATURES).sum(axis=1) - 1).clip(min=0)
        neighbour_counts = (~is_missing[:, 1:] & ~is_dead[:, None]).sum(axis=2).cumsum(axis=1)
        neighbour_counts = neighbour_counts[np.arange(len(levels)), block_counts[levels] - 2]
        usable = np.flatnonzero((levels > 0) & (neighbour_counts > 0) & ~is_missing[:, 0].all(axis=1))

        groups = []
        dead_pattern = np.where(is_dead[usable], np.nan, 0)
        load_levels = np.ones(len(features))
        if self.load_levels is not None:
            bins = find_amplitude_bins(self.regression, features, self.level_monitor, noise_factor)
            load_levels = self.load_levels[bins]
        labels = levels[usable], noise_factor[usable], load_levels[usable]
        for rows, dead_channels in group_by_missing_pattern(dead_pattern, *labels):
            first = usable[rows][0]
            factors = float(noise_factor[first]), float(load_levels[first])
            key = FilterKey(int(block_counts[levels[first]]), tuple(dead_channels.tolist()), *factors)
            groups.append((key, usable[rows]))
        return groups


def _find_blocks_beyond_record(is_missing: np.ndarray) -> np.ndarray:
    """Return a (frame, block) mask of the blocks from which on every channel is missing, out to the window's edge."""
    is_beyond = is_missing.all(axis=2)
    for side in (is_beyond[:, -1:0:-2], is_beyond[:, -2:0:-2]):
        side[:] = np.logical_and.accumulate(side, axis=1)
    return is_beyond


def _impute_and_monitor(window_filter: WindowFilter, x: np.ndarray) -> np.ndarray:
    """Impute the features `x` in place, and return each monitor's energies, shape (frame, monitor, 3)."""
    monitors = window_filter.monitors
    matrix = np.vstack([monitor.matrix for monitor in monitors])
    starts = np.cumsum([0, *(len(monitor.matrix) for monitor in monitors[:-1])])
    expected = np.array([(monitor.signal_energy, monitor.noise_energy) for monitor in monitors])
    lost_energy = np.zeros((len(x), len(monitors)))
    incomplete_rows = np.flatnonzero(np.isnan(x).any(axis=1))
    for pattern_rows, missing_features in group_by_missing_pattern(x[incomplete_rows]):
        rows = incomplete_rows[pattern_rows]
        x[rows] = window_filter.conditional.impute_missing(x[rows], missing_features)
        U = window_filter.conditional.factor_missing_covariance(missing_features)
        lost_energy[rows] = np.add.reduceat(np.square(matrix[:, missing_features] @ U).sum(axis=1), starts)
    # Imputed features have less energy than observed ones, which must not be taken for a smaller load.
    retained_fraction = (1 - lost_energy / (expected.sum(axis=1) + 1e-30)).clip(min=MIN_RETAINED_FRACTION)
    observed = np.add.reduceat(np.square(x @ matrix.T), starts, axis=1)
    return np.concatenate([observed[..., None], retained_fraction[..., None] * expected], axis=2)
