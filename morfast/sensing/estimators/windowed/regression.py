"""Least squares from the features x of a window to the coefficients c at its centre.

With Γ = E[xxᵀ], C = E[cxᵀ] and the covariance N of the noise in x, the gain is

    K = (C + K₀S)(Γ + N + S)⁻¹,

where K₀ is the gain of frame-wise least squares. S is the covariance of pseudo-observations to which K₀ is the answer:
white ones, which act as a ridge, and constant ones, which stand for static loads. So a pattern or a frequency that the
source lacks is estimated frame by frame. The same moments give the filter of any subset of the features.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from morfast.sensing.estimators.windowed.layout import WindowLayout
from morfast.sensing.posterior.linear_gaussian import LinearConditional

MAX_CACHED_FILTERS = 24
MAX_CORRECTION_MONITORS = 16


class FilterKey(NamedTuple):
    """The features that a filter uses, their noise, and the level of load for which it is best."""

    block_count: int
    dead_channels: tuple[int, ...] = ()
    noise_factor: float = 1.0
    load_level: float = 1.0


class NormalEquations(NamedTuple):
    """The regularised moments, such that K `covariance` = `cross_covariance`."""

    covariance: np.ndarray  # Γ + N + S
    cross_covariance: np.ndarray  # C + K₀S
    frame_gain: np.ndarray  # K₀, (mode, channel)


class Monitor(NamedTuple):
    """Linear functions of the features, whose sum of squares is observable at a site and indicates the error's size."""

    matrix: np.ndarray  # (function, feature)
    signal_energy: float  # the expected sum of squares under the source's loads, without noise
    noise_energy: float


class Monitors(NamedTuple):
    """The monitors of a filter."""

    amplitude: Monitor  # the whitened readings of the central frame
    correction: Monitor  # the difference between the windowed and the frame-wise estimate
    cross_error: Monitor  # the errors of predicting each reading from the other channels' windows
    frame_cross_error: Monitor  # the same from the other channels' central frame, with the same weights


class ErrorEnergies(NamedTuple):
    """The expected sums over the modes of the windowed estimate's squared errors."""

    load: float
    noise: float
    noise_with_correction: float  # the product of the noise error and the correction


@dataclass(frozen=True, eq=False)
class WindowRegression:
    """The moments of the source's windows, and the regularisation. Coefficients are scaled by their modes' norms."""

    layout: WindowLayout
    covariance: np.ndarray  # Γ, (feature, feature), noise-free
    cross_covariance: np.ndarray  # C, (mode, feature)
    noise_variance: np.ndarray  # (channel,), which is 0 where the source's readings contain their noise already
    ridge: float
    static_weight: float
    # These two come from held-out records, and are None until those have been evaluated.
    error_covariance: np.ndarray | None = None  # (mode, mode), of the complete filter without noise
    cross_error_inflation: np.ndarray | None = None  # (channel,) held-out over in-sample variance of the cross errors

    @property
    def complete_key(self) -> FilterKey:
        """The key of the filter that uses every feature."""
        return FilterKey(len(self.layout.block_sizes))

    def get_filter(self, key: FilterKey) -> WindowFilter:
        """Return the filter for `key`. The result is cached."""
        return self._filter_cache(key)

    def compute_feature_noise(self) -> np.ndarray:
        """Return the diagonal of N, shape (feature,)."""
        return (self.noise_variance / self.layout.block_sizes[:, None]).ravel()

    def build_normal_equations(self, load_level: float = 1.0) -> NormalEquations:
        """Add the noise and the pseudo-observations to the moments, for loads of `load_level` times their variance."""
        channel_count = len(self.noise_variance)
        centre = slice(channel_count)
        block_sizes = self.layout.block_sizes
        # The whitened readings have noise of unit variance, which keeps a constant channel from being singular.
        white_variance = self.ridge * (self.covariance.diagonal()[centre] + 1)
        frame_covariance = self.covariance[centre, centre] + np.diag(self.noise_variance + white_variance)
        frame_gain = np.linalg.solve(frame_covariance, self.cross_covariance[:, centre].T).T
        S = np.tile(self.static_weight * frame_covariance, (len(block_sizes), len(block_sizes)))
        S[np.diag_indices_from(S)] += (white_variance / block_sizes[:, None]).ravel()
        covariance = self.covariance + S
        covariance[np.diag_indices_from(S)] += self.compute_feature_noise() / load_level
        return NormalEquations(covariance, self.cross_covariance + frame_gain @ S[centre], frame_gain)

    def select_features(self, key: FilterKey) -> WindowRegression:
        """Return the regression on the features of `key` alone."""
        channel_count = len(self.noise_variance)
        channels = np.delete(np.arange(channel_count), list(key.dead_channels))
        features = (np.arange(key.block_count)[:, None] * channel_count + channels).ravel()
        inflation = self.cross_error_inflation
        return replace(
            self,
            layout=self.layout.truncate(key.block_count),
            covariance=self.covariance[np.ix_(features, features)],
            cross_covariance=self.cross_covariance[:, features],
            noise_variance=self.noise_variance[channels] * key.noise_factor,
            cross_error_inflation=None if inflation is None else inflation[channels],
        )

    def compute_error_change(self, gain: np.ndarray) -> np.ndarray:
        """Return the in-sample covariance of the noise-free error c − Kx, less that of c, shape (mode, mode)."""
        product = gain @ self.cross_covariance.T
        return gain @ self.covariance @ gain.T - product - product.T

    @cached_property
    def _filter_cache(self) -> Callable[[FilterKey], WindowFilter]:
        # The cache refers to a copy of the instance, so that no reference cycle keeps the model alive.
        regression = replace(self)
        return lru_cache(MAX_CACHED_FILTERS)(partial(_create_filter, regression, WindowFilter(regression, None)))


@dataclass(frozen=True, eq=False)
class WindowFilter:
    """The solution of a regression, with its error model."""

    regression: WindowRegression
    complete_filter: WindowFilter | None  # the filter of all features, unless this is that filter
    load_level: float = 1.0

    @cached_property
    def conditional(self) -> LinearConditional:
        """The gain, and the precision with which missing features are conditioned out."""
        precision = linalg.inv(self._equations.covariance, assume_a="pos", check_finite=False)
        return LinearConditional(precision, self._equations.cross_covariance @ precision)

    @cached_property
    def error_covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariances of the error from the source's loads and of that from noise, each of shape (mode, mode)."""
        gain = self.conditional.gain
        load_covariance = self.regression.error_covariance
        assert load_covariance is not None
        if self.complete_filter is not None:
            load_covariance = load_covariance + self._error_change - self.complete_filter._error_change
        return load_covariance, gain * self.regression.compute_feature_noise() @ gain.T

    @property
    def frame_gain(self) -> np.ndarray:
        """K₀, shape (mode, channel)."""
        return self._equations.frame_gain

    @property
    def correction_matrix(self) -> np.ndarray:
        """The map from features to the windowed less the frame-wise estimate, shape (mode, feature)."""
        gain = self.conditional.gain
        return gain - np.pad(self.frame_gain, [(0, 0), (0, gain.shape[1] - self.frame_gain.shape[1])])

    @cached_property
    def correction_covariance(self) -> np.ndarray:
        """The covariance of that difference without noise, shape (mode, mode)."""
        matrix = self.correction_matrix
        return matrix @ self.regression.covariance @ matrix.T

    @cached_property
    def cross_error_matrix(self) -> np.ndarray:
        """The map from features to the error of each central reading given the other channels, (channel, feature)."""
        channel_count = len(self.regression.noise_variance)
        precision = self.conditional.precision
        # The errors of a channel's features f, given all others, are Λ_ff⁻¹ (Λx)_f, and the central one is the first.
        blocks = (slice(channel, None, channel_count) for channel in range(channel_count))
        return np.array([np.linalg.inv(precision[block, block])[0] @ precision[block] for block in blocks])

    @cached_property
    def monitors(self) -> Monitors:
        """The observable indicators of the error's size."""
        channel_count = len(self.regression.noise_variance)
        centre = slice(channel_count)
        covariance = self._equations.covariance
        frame_covariance = covariance[centre, centre]
        selection = np.eye(channel_count, len(covariance))
        whitening = np.linalg.solve(np.linalg.cholesky(frame_covariance), selection)
        directions = compute_principal_axes(self.correction_covariance)[:, :MAX_CORRECTION_MONITORS]

        frame_precision = np.linalg.inv(frame_covariance)
        frame_cross_errors = frame_precision / frame_precision.diagonal()[:, None] @ selection
        inflation = self.regression.cross_error_inflation
        assert inflation is not None
        signal_variance, noise_variance = self._compute_variances(self.cross_error_matrix)
        signal_variance *= inflation
        weights = 1 / np.sqrt(signal_variance + noise_variance + 1e-6)
        cross_error = Monitor(
            weights[:, None] * self.cross_error_matrix, weights**2 @ signal_variance, weights**2 @ noise_variance
        )
        return Monitors(
            amplitude=self._create_monitor(whitening),
            correction=self._create_monitor(directions.T @ self.correction_matrix),
            cross_error=cross_error,
            frame_cross_error=self._create_monitor(weights[:, None] * frame_cross_errors),
        )

    @cached_property
    def error_energies(self) -> ErrorEnergies:
        """The terms from which the best weight of the correction follows."""
        load, noise = (covariance.trace() for covariance in self.error_covariances)
        weighted_gain = self.conditional.gain * self.regression.compute_feature_noise()
        return ErrorEnergies(load, noise, (weighted_gain * self.correction_matrix).sum())

    @cached_property
    def _equations(self) -> NormalEquations:
        return self.regression.build_normal_equations(self.load_level)

    @cached_property
    def _error_change(self) -> np.ndarray:
        return self.regression.compute_error_change(self.conditional.gain)

    def _compute_variances(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance of each row's function of the features, from the source's loads and from noise."""
        signal_variance = (matrix @ self.regression.covariance * matrix).sum(axis=1).clip(min=0)
        return signal_variance, np.square(matrix) @ self.regression.compute_feature_noise()

    def _create_monitor(self, matrix: np.ndarray) -> Monitor:
        signal_variance, noise_variance = self._compute_variances(matrix)
        return Monitor(matrix, signal_variance.sum(), noise_variance.sum())


def compute_principal_axes(covariance: np.ndarray) -> np.ndarray:
    """Return the eigenvectors in columns, by descending eigenvalue, each with a positive largest element."""
    axes = np.linalg.eigh(covariance).eigenvectors[:, ::-1]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])


def _create_filter(regression: WindowRegression, complete_filter: WindowFilter, key: FilterKey) -> WindowFilter:
    if key == regression.complete_key:
        return complete_filter
    return WindowFilter(regression.select_features(key), complete_filter, key.load_level)
