"""The calibrated windowed estimator, which falls back on the frame-wise one where a window is absent or unreliable."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from morfast.sensing.estimators.auto.calibration import TailCalibrator
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.interface import PosteriorGroup
from morfast.sensing.estimators.windowed.block_decoder import BlockDecoder
from morfast.sensing.estimators.windowed.filtering import FilteredFrames, FilterGroup, SequenceFilter
from morfast.sensing.estimators.windowed.indicators import SiteIndicators
from morfast.sensing.estimators.windowed.regression import WindowFilter, compute_principal_axes
from morfast.sensing.estimators.windowed.sampling import FrameSequence
from morfast.sensing.posterior.coefficients import CoefficientPosterior, CovarianceFactor, MultiplicativeError
from morfast.sensing.posterior.observations import ObservationBatch, group_by_missing_pattern
from morfast.sensing.posterior.random_streams import RandomStream
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum

CROSS_ERROR_MARGIN = 1.25
"""Cross errors widen the interval once their scale exceeds the predicted one by this factor, as for AST's gate."""
BLOCK_FRAMES = 512
MIN_LOAD_SCALE = 1e-6
MIN_GAP_SCALE = 0.1
"""Part of the error from a missing reading is its noise, which does not shrink with the load."""


class ErrorLoadings(NamedTuple):
    """The loadings of a filter's two errors in the coefficients, each of shape (mode, factor)."""

    load: np.ndarray
    noise: np.ndarray


class ErrorAxes(NamedTuple):
    """The principal axes of the complete filter's errors and correction, to which the spectra refer."""

    load: np.ndarray
    noise: np.ndarray
    correction: np.ndarray


@dataclass(frozen=True, eq=False)
class WindowedEstimator:
    """Windowed least squares with its error model.

    The error is the sum of three parts: one from the loads that the gauges do not resolve, whose variance follows
    the monitors; one from noise; and a constant relative error, which differs between records.
    """

    sequence_filter: SequenceFilter
    origin_coefficients: np.ndarray  # (mode,)
    mode_norms: np.ndarray  # (mode,) by which the regression's coefficients are scaled
    scale_weights: np.ndarray  # (4,) the weights of `build_scale_regressors` in the load error's variance
    tail_calibrator: TailCalibrator  # its feature is the log of the load error's variance
    gain_std: np.ndarray  # (field,) of the constant relative error
    load_spectrum: ErrorSpectrum | None = None
    noise_spectrum: ErrorSpectrum | None = None
    # The error of an incomplete window is part of the correction that the complete one would have made.
    correction_spectrum: ErrorSpectrum | None = None
    gain_sensitivity: np.ndarray | None = None  # (field,) the relative error for a unit error in every gauge's gain
    _loadings: WeakKeyDictionary[WindowFilter, ErrorLoadings] = field(default_factory=WeakKeyDictionary, init=False)

    @property
    def look_around_ns(self) -> int:
        """The largest distance in time between a frame and a reading that its result depends on."""
        return self.sequence_filter.look_around_ns

    def create_decoder(self, frame_wise: CalibratedEstimator, observations: ObservationBatch) -> WindowedDecoder:
        """Create the decoder of `observations`, which uses `frame_wise` for the frames that have no window."""
        return WindowedDecoder(estimator=frame_wise, observations=observations, block_size=BLOCK_FRAMES, windowed=self)

    @cached_property
    def error_axes(self) -> ErrorAxes:
        """The axes, each of shape (mode, factor)."""
        regression = self.sequence_filter.regression
        window_filter = regression.get_filter(regression.complete_key)
        covariances = (*window_filter.error_covariances, window_filter.correction_covariance)
        return ErrorAxes(*map(compute_principal_axes, covariances))

    def create_posterior(
        self,
        frame_wise: CalibratedEstimator,
        observations: ObservationBatch,
        group: FilterGroup,
        indicators: SiteIndicators,
    ) -> CoefficientPosterior:
        """Calibrate and adapt the estimate of one group.

        Args:
            frame_wise: The frame-wise estimator.
            observations: The group's frames.
            group: Their windowed estimate.
            indicators: Their indicators.
        """
        mean = (self.origin_coefficients + group.mean / self.mode_norms).astype(np.float32)
        weight = indicators.correction_weight
        if len(rows := np.flatnonzero(weight < 1)):
            frame_mean = frame_wise.amortised.predict(
                observations.readings[rows], observations.noise_variance[rows]
            ).mean
            mean[rows] += (1 - weight[rows, None]) * (frame_mean - mean[rows])

        load_scale = self.compute_load_scale(indicators, observations.scale)
        tails = self.tail_calibrator.predict(np.log(load_scale))
        model_error_std = frame_wise.compute_model_error_std(observations, self.gain_sensitivity)
        # The posterior multiplies every error by `std_factor`, which must not apply to the relative errors.
        relative_std = np.hypot(self.gain_std, model_error_std) / tails.std_factor
        return CoefficientPosterior(
            time_keys=observations.time_keys,
            mean=mean,
            iter_factors=partial(self._iter_factors, group, load_scale, indicators.noise_scale),
            tails=tails,
            multiplicative_errors=[MultiplicativeError(np.ones(mean.shape[1]), relative_std.astype(np.float32))],
            field_gain=observations.compute_field_gain(len(self.gain_std)),
        )

    def compute_load_scale(self, indicators: SiteIndicators, history_scale: np.ndarray) -> np.ndarray:
        """Return the load error's variance relative to the source's, shape (frame,).

        Args:
            indicators: The frames' indicators.
            history_scale: AST's scale of each frame. It has the same cause as large cross errors, so the larger counts.
        """
        predicted = build_scale_regressors(indicators) @ self.scale_weights
        observed = np.maximum(indicators.cross_error_scale / CROSS_ERROR_MARGIN, indicators.rejected_scale)
        return np.maximum(history_scale * predicted, observed) + MIN_LOAD_SCALE

    def _iter_factors(
        self, group: FilterGroup, load_scale: np.ndarray, noise_scale: np.ndarray
    ) -> Iterator[CovarianceFactor]:
        load_std, noise_std = np.sqrt([load_scale, noise_scale], dtype=np.float32)[..., None]
        regression = self.sequence_filter.regression
        window_filter = regression.get_filter(group.key)
        axes = self.error_axes
        load_axes, load_spectrum = axes.correction, self.correction_spectrum
        if group.key._replace(noise_factor=1.0, load_level=1.0) == regression.complete_key:
            load_axes, load_spectrum = axes.load, self.load_spectrum
        if window_filter not in self._loadings:
            pairs = zip(window_filter.error_covariances, (load_axes, axes.noise), strict=True)
            self._loadings[window_filter] = ErrorLoadings(*(self._factor_along_axes(*pair) for pair in pairs))
        loadings = self._loadings[window_filter]
        for factor_loadings, std, stream, spectrum in (
            (loadings.load, load_std, RandomStream.BASE, load_spectrum),
            (loadings.noise, noise_std, RandomStream.NOISE, self.noise_spectrum),
        ):
            if factor_loadings.any():
                factor_std = std.repeat(factor_loadings.shape[1], axis=1)
                yield CovarianceFactor(slice(None), factor_loadings, factor_std, stream, spectrum)
        yield from self._iter_gap_factors(window_filter, group.is_missing, load_std.clip(min=MIN_GAP_SCALE**0.5))

    def _iter_gap_factors(
        self, window_filter: WindowFilter, is_missing: np.ndarray, std: np.ndarray
    ) -> Iterator[CovarianceFactor]:
        axes = self.error_axes.correction
        incomplete_rows = np.flatnonzero(is_missing.any(axis=1))
        for pattern_rows, missing_features in group_by_missing_pattern(
            np.where(is_missing[incomplete_rows], np.nan, 0)
        ):
            # A triangular factor with a positive diagonal is unique, so paths stay continuous as a gap moves by.
            R = np.linalg.qr(window_filter.conditional.factor_added_covariance(missing_features).T @ axes, mode="r")
            loadings = axes @ R.T * np.copysign(1, R.diagonal()) / self.mode_norms[:, None]
            rows = incomplete_rows[pattern_rows]
            yield CovarianceFactor(
                rows, loadings.astype(np.float32), std[rows], RandomStream.MISSING_CHANNELS, self.correction_spectrum
            )

    def _factor_along_axes(self, covariance: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Apply the symmetric root of `covariance` to `axes`, so that a factor means the same in every filter."""
        eigenvalues, V = np.linalg.eigh(covariance)
        root = V * np.sqrt(eigenvalues.clip(min=0)) @ V.T
        return (root @ axes / self.mode_norms[:, None]).astype(np.float32)


@dataclass(eq=False, kw_only=True)
class WindowedDecoder(BlockDecoder[FilteredFrames]):
    """A decoder that estimates each frame from its window, and with `estimator` if it has none."""

    estimator: CalibratedEstimator
    windowed: WindowedEstimator

    def __post_init__(self) -> None:
        observations = self.observations
        look_around_ns = self.windowed.look_around_ns
        self._sequence = FrameSequence.from_times(observations.time_keys, observations.readings, look_around_ns)
        # A single frame cannot tell more noise from unfamiliar loads, so only the monitors may raise the error.
        self._noise_variance = observations.noise_variance.clip(max=1)

    def estimate_block(self, frames: np.ndarray) -> FilteredFrames:
        """Filter the consecutive `frames`."""
        return self.windowed.sequence_filter.filter_frames(self._sequence, frames, self._noise_variance)

    def iter_block_posteriors(
        self, block: FilteredFrames, block_rows: np.ndarray, observations: ObservationBatch
    ) -> Iterator[PosteriorGroup]:
        """Yield a posterior for each filter that some of `block_rows` use."""
        for group in block.groups:
            if len(rows := np.flatnonzero(np.isin(block_rows, group.rows))):
                group_rows = np.searchsorted(group.rows, block_rows[rows])
                selected = FilterGroup(group.key, rows, group.mean[group_rows], group.is_missing[group_rows])
                indicators = SiteIndicators(*(values[block_rows[rows]] for values in block.indicators))
                posterior = self.windowed.create_posterior(self.estimator, observations[rows], selected, indicators)
                yield PosteriorGroup(rows, posterior)


def build_scale_regressors(indicators: SiteIndicators) -> np.ndarray:
    """Return a constant and the three scales, shape (frame, 4)."""
    return np.c_[np.ones_like(indicators.amplitude_scale), *indicators[:3]]
