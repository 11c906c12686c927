"""Choice of the window, the regularisation and the origin by cross-validation over whole records."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from morfast.sensing.estimators.windowed.layout import WindowLayout
from morfast.sensing.estimators.windowed.records import Segment, compute_powers
from morfast.sensing.estimators.windowed.regression import WindowRegression
from morfast.sensing.parallel import split_into_chunks

MAX_MOMENT_FRAMES = 40_000
MAX_CHUNK_FRAMES = 1024
POWER_FLOOR = 0.25
"""A segment's weight is inverse to its power plus this fraction of a typical power, so no record dominates."""
RIDGES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)
STATIC_WEIGHTS = (0.3, 0.03, 3e-3, 3e-4)
QUIET_ERROR_FRACTION = 0.2
"""A fold whose frame-wise error is below this fraction of the mean has too little load for a window to improve."""
ERROR_TOLERANCE = 1.02
"""A shorter window, more regularisation and the unloaded origin are each worth this factor on the squared error."""


class TimeSeries(NamedTuple):
    """The source's events, or a single one."""

    readings: np.ndarray  # (event, channel), whitened
    targets: np.ndarray  # (event, mode): the coefficients times their modes' norms


@dataclass(frozen=True, eq=False)
class FoldMoments:
    """The weighted sums of zzᵀ over each fold's frames, where z = (1, features, targets)."""

    layout: WindowLayout
    noise_variance: np.ndarray  # (channel,)
    sums: np.ndarray  # (fold, z, z)

    @classmethod
    def accumulate(
        cls, series: TimeSeries, segments: list[Segment], layout: WindowLayout, noise_variance: np.ndarray
    ) -> Self:
        """Sum over at most about `MAX_MOMENT_FRAMES` frames of `segments`."""
        size = 1 + len(layout.block_sizes) * len(noise_variance) + series.targets.shape[1]
        sums = np.zeros((max(segment.fold for segment in segments) + 1, size, size))
        stride = 1 + sum(events.stop - events.start for events, _ in segments) // MAX_MOMENT_FRAMES
        powers = compute_powers(series.readings, [segment.events for segment in segments])
        root_weights = (powers + POWER_FLOOR * max(np.median(powers), POWER_FLOOR * powers.mean())) ** -0.5
        for fold, fold_sums in enumerate(sums):
            indices = [index for index, segment in enumerate(segments) if segment.fold == fold]
            ranges = [np.arange(segments[index].events.start, segments[index].events.stop, stride) for index in indices]
            rows = np.concatenate(ranges)
            row_weights = root_weights[indices].repeat(list(map(len, ranges)))
            for chunk in split_into_chunks(len(rows), MAX_CHUNK_FRAMES):
                features = layout.average_blocks(series.readings[rows[chunk, None] + layout.lags])
                z = np.c_[np.ones(len(features)), features.reshape(len(features), -1), series.targets[rows[chunk]]]
                z *= row_weights[chunk, None]
                fold_sums += z.T @ z
        return cls(layout, noise_variance, sums)

    @property
    def features(self) -> slice:
        """The position of the features in z."""
        return slice(1, 1 + len(self.layout.block_sizes) * len(self.noise_variance))

    @property
    def targets(self) -> slice:
        """The position of the targets in z."""
        return slice(self.features.stop, None)

    def compute_mean(self) -> TimeSeries:
        """Return the weighted mean event."""
        first_row = self.sums[:, 0].sum(axis=0)
        mean = first_row / first_row[0]
        return TimeSeries(mean[self.features][: len(self.noise_variance)], mean[self.targets])

    def subtract_origin(self, origin: TimeSeries) -> Self:
        """Return the sums about the single event `origin`."""
        offset = np.r_[0, np.tile(origin.readings, len(self.layout.block_sizes)), origin.targets]
        sums = self.sums - offset[:, None] * self.sums[:, None, 0]
        sums -= sums[:, :, :1] * offset
        return replace(self, sums=sums)

    def create_regression(self, ridge: float, static_weight: float, held_out_fold: int | None) -> WindowRegression:
        """Create the regression on all folds but `held_out_fold`."""
        sums = self.sums.sum(axis=0)
        if held_out_fold is not None:
            sums -= self.sums[held_out_fold]
        sums /= sums[0, 0]
        covariance = sums[self.features, self.features]
        cross_covariance = sums[self.targets, self.features]
        return WindowRegression(self.layout, covariance, cross_covariance, self.noise_variance, ridge, static_weight)

    def cross_validate(self, ridge: float, static_weight: float, block_counts: np.ndarray) -> np.ndarray:
        """Return the expected sum of squared errors, noise included, on (fold, each of `block_counts`)."""
        errors = np.empty((len(self.sums), len(block_counts)))
        for fold, sums in enumerate(self.sums):
            regression = self.create_regression(ridge, static_weight, fold)
            equations = regression.build_normal_equations()
            # The factor of a leading block of a matrix is the leading block of its factor, so one serves all windows.
            L = linalg.cholesky(equations.covariance, lower=True, check_finite=False)
            whitened = linalg.solve_triangular(L, equations.cross_covariance.T, lower=True, check_finite=False)
            covariance = sums[self.features, self.features] + np.diag(sums[0, 0] * regression.compute_feature_noise())
            for index, n in enumerate(block_counts * len(self.noise_variance)):
                gain = linalg.solve_triangular(L[:n, :n], whitened[:n], trans="T", lower=True, check_finite=False).T
                residual = gain @ covariance[:n, :n] - 2 * sums[self.targets, self.features][:, :n]
                errors[fold, index] = sums[self.targets, self.targets].trace() + (residual * gain).sum()
        return errors.clip(min=1e-300)


class WindowChoice(NamedTuple):
    """The chosen window and ridge."""

    layout: WindowLayout
    ridge: float
    error_ratio: float  # its squared error over that of frame-wise least squares
    improved_fraction: float  # of the folds that are not quiet


def choose_window(moments: FoldMoments) -> WindowChoice:
    """Choose the shortest window and then the largest ridge whose errors are close to the least."""
    block_counts = moments.layout.nested_block_counts
    centred = moments.subtract_origin(moments.compute_mean())
    fold_errors = np.array([centred.cross_validate(ridge, 0.0, block_counts) for ridge in RIDGES])
    errors = fold_errors.sum(axis=1)
    level = np.argmax(errors.min(axis=0) <= ERROR_TOLERANCE * errors.min())
    ridge_index = np.flatnonzero(errors[:, level] <= ERROR_TOLERANCE * errors[:, level].min())[-1]
    frame_errors = fold_errors[errors[:, 0].argmin(), :, 0]
    is_improved = fold_errors[ridge_index, :, level] < frame_errors
    return WindowChoice(
        layout=moments.layout.truncate(block_counts[level]),
        ridge=RIDGES[ridge_index],
        improved_fraction=is_improved[frame_errors >= QUIET_ERROR_FRACTION * frame_errors.mean()].mean(),
        error_ratio=float(errors[ridge_index, level] / frame_errors.sum()),
    )


def choose_origin_and_static_weight(
    moments: FoldMoments, ridge: float, unloaded: TimeSeries | None
) -> tuple[TimeSeries, float]:
    """Prefer the unloaded state to the mean, and then a large static weight, as long as they cost little.

    Args:
        moments: The sums for the chosen window.
        ridge: The chosen ridge.
        unloaded: The unloaded state, or None if it cannot be the origin.
    """

    def compute_error(origin: TimeSeries, static_weight: float) -> float:
        block_counts = moments.layout.nested_block_counts[-1:]
        return moments.subtract_origin(origin).cross_validate(ridge, static_weight, block_counts).sum()

    origin = moments.compute_mean()
    error = compute_error(origin, 0.0)
    if unloaded is not None and (unloaded_error := compute_error(unloaded, 0.0)) <= ERROR_TOLERANCE * error:
        origin, error = unloaded, unloaded_error
    affordable = (weight for weight in STATIC_WEIGHTS if compute_error(origin, weight) <= ERROR_TOLERANCE * error)
    return origin, next(affordable, 0.0)
