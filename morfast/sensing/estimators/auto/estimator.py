"""The fitted `auto` estimator: an amortised estimate that is calibrated and then adapted to the structure."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from morfast.sensing.adaptation.binning import sum_by_bin
from morfast.sensing.adaptation.discrepancy import (
    ResidualRegression,
    compute_field_discrepancy,
    compute_regression_sums,
    estimate_gain_error,
    regress_residual_modes,
)
from morfast.sensing.adaptation.ensemble import EnsemblePrior
from morfast.sensing.adaptation.gauge_gains import GaugeGainEstimator
from morfast.sensing.adaptation.residual_scale import (
    RESIDUAL_COLUMN_COUNT,
    compute_residual_terms,
    estimate_residual_scale,
)
from morfast.sensing.adaptation.scale_likelihood import LIKELIHOOD_COLUMN_COUNT, ScaleLikelihood
from morfast.sensing.adaptation.transport import is_gate_open
from morfast.sensing.estimators.auto.amortised import AmortisedEstimate, AmortisedEstimator
from morfast.sensing.estimators.auto.calibration import StdCalibrator, TailCalibrator, compute_calibration_features
from morfast.sensing.estimators.auto.novelty import HISTORY_COLUMN_COUNT, NoveltyModel
from morfast.sensing.estimators.auto.peak_calibration import PeakCalibrator
from morfast.sensing.estimators.interface import CrossPrediction, PosteriorGroup
from morfast.sensing.posterior.coefficients import (
    CoefficientPosterior,
    CovarianceFactor,
    MultiplicativeError,
    TailCalibration,
)
from morfast.sensing.posterior.observations import ObservationBatch, group_by_missing_pattern
from morfast.sensing.posterior.random_streams import RandomStream
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum

MAX_CHUNK_FRAMES = 512
FIELD_ERROR_PER_GAIN_ERROR = 0.5
"""The gains' remaining errors partly cancel in a field, which depends on several gauges."""
NOVELTY_TAIL_WEIGHT = 0.35
"""The errors under new patterns differ far more in size, between frames and between points, than the usual ones."""


class _AutoStatistics(NamedTuple):
    """The sufficient statistics, in their stored order."""

    frame_count: np.ndarray  # (row, 1)
    residual_sums: np.ndarray
    likelihood: ScaleLikelihood
    regression_sums: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Self:
        column_ends = np.cumsum([1, RESIDUAL_COLUMN_COUNT, LIKELIHOOD_COLUMN_COUNT])
        frame_count, residual_sums, likelihood, regression_sums = np.split(matrix, column_ends, axis=1)
        return cls(frame_count, residual_sums, ScaleLikelihood.from_matrix(likelihood), regression_sums)

    def to_matrix(self) -> np.ndarray:
        return np.hstack([self.frame_count, self.residual_sums, self.likelihood.to_matrix(), self.regression_sums])


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    """The Gaussian approximation to the training coefficients, which is the result for a frame with no reading."""

    mean: np.ndarray  # (mode,)
    loadings: np.ndarray  # (mode, factor)

    def to_posterior(self, time_keys: np.ndarray) -> CoefficientPosterior:
        """Repeat the prior for each of the frames at `time_keys`."""
        frame_count = len(time_keys)
        std = np.ones((frame_count, self.loadings.shape[1]), np.float32)
        factor = CovarianceFactor(slice(None), self.loadings, std, RandomStream.BASE)
        return CoefficientPosterior(time_keys, np.tile(self.mean, (frame_count, 1)), lambda: [factor])


@dataclass(frozen=True, eq=False)
class CalibratedEstimator:
    """The `auto` method. It implements `Estimator`."""

    amortised: AmortisedEstimator
    std_calibrator: StdCalibrator
    # Its feature is the log amplitude, since noise dominates the error of small frames and wheel loads that of large.
    amplitude_tail_calibrator: TailCalibrator
    # Its feature is the fraction of missing readings, since a load beside a failed gauge can go undetected.
    dropout_tail_calibrator: TailCalibrator
    prior: CoefficientPrior
    ensemble: EnsemblePrior
    baseline_scale: float  # the residual scale of held-out events
    noise_variance_range: np.ndarray  # the lowest and the highest factor on R
    is_gauged: np.ndarray  # (field,) whether any sensor measures the field
    gain_estimator: GaugeGainEstimator | None = None  # None if the gauges are taken as exact
    peak_calibrator: PeakCalibrator | None = None
    novelty: NoveltyModel | None = None
    error_spectrum: ErrorSpectrum | None = None  # of the leading error factors, or None if it was not measured

    @property
    def max_chunk_frames(self) -> int:
        """The largest number of frames to pass to `infer_coefficients` at once."""
        return MAX_CHUNK_FRAMES

    def infer_coefficients(self, observations: ObservationBatch) -> list[PosteriorGroup]:
        """Return the calibrated and adapted posterior, or the prior for frames with no reading."""
        has_readings = observations.has_readings()
        if has_readings.all():
            return [PosteriorGroup(slice(None), self._infer_from_readings(observations))]
        empty_rows = np.flatnonzero(~has_readings)
        groups = [PosteriorGroup(empty_rows, self.prior.to_posterior(observations.time_keys[empty_rows]))]
        if has_readings.any():
            rows = np.flatnonzero(has_readings)
            groups.append(PosteriorGroup(rows, self._infer_from_readings(observations[rows])))
        return groups

    def calibrate_estimate(self, observations: ObservationBatch, estimate: AmortisedEstimate) -> CoefficientPosterior:
        """Apply the calibration and the adaptation to an amortised estimate.

        Args:
            observations: The frames and their adaptation.
            estimate: Their uncalibrated estimate. Its `std` is modified in place, and the result shares its arrays.
        """
        missing_fraction = observations.compute_missing_fraction()
        features = compute_calibration_features(estimate, observations.noise_variance, missing_fraction)
        frame_factor = self.std_calibrator.predict(features)[:, None]
        tails = self._predict_tails(estimate.amplitude, missing_fraction)
        std = estimate.std
        std *= frame_factor * np.sqrt(observations.scale[:, None], dtype=np.float32)

        error_stds = self.amortised.error_stds[:, None] * frame_factor
        # The posterior multiplies every error by `std_factor`, which must not apply to the model error.
        error_stds[0] = np.hypot(error_stds[0], self.compute_model_error_std(observations) / tails.std_factor)
        return CoefficientPosterior(
            time_keys=observations.time_keys,
            mean=estimate.mean,
            iter_factors=partial(
                self._iter_factors, observations, std, self._apply_novelty(observations, estimate, tails)
            ),
            tails=tails,
            multiplicative_errors=list(map(MultiplicativeError, self.amortised.error_filters, error_stds, strict=True)),
            field_gain=observations.compute_field_gain(len(self.is_gauged)),
            peak_scaling=self.peak_calibrator.predict(estimate.mean) if self.peak_calibrator else None,
        )

    def compute_model_error_std(
        self, observations: ObservationBatch, gain_sensitivity: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the relative error from the structure's model and the gauges' gains, shape (frame, field).

        Args:
            observations: The frames and their adaptation.
            gain_sensitivity: Each field's relative error for a unit error in every gain, or None for the default.
        """
        sensitivity = FIELD_ERROR_PER_GAIN_ERROR if gain_sensitivity is None else gain_sensitivity
        # The ensemble's variance and the discrepancy describe the same error, so only the larger one counts.
        structure_std = np.maximum(
            self.ensemble.compute_gain_std(observations.resolved_fraction),
            compute_field_discrepancy(observations.discrepancy, self.is_gauged),
        )
        return np.hypot(structure_std, sensitivity * observations.gauge_gain_std[:, None])

    def compute_sufficient_statistics(
        self, observations: ObservationBatch, bin_indices: np.ndarray, bin_count: int
    ) -> np.ndarray:
        """Sum the terms of the scale, the noise and the discrepancy; see `Estimator.compute_sufficient_statistics`."""
        extractor = self.amortised.feature_extractor
        centred_readings = observations.readings - extractor.origin_readings
        statistics = _AutoStatistics(
            frame_count=sum_by_bin(observations.has_readings()[:, None], bin_indices, bin_count),
            residual_sums=sum_by_bin(compute_residual_terms(extractor, observations.readings), bin_indices, bin_count),
            likelihood=ScaleLikelihood.from_readings(extractor.gaussian, centred_readings, bin_indices, bin_count),
            regression_sums=compute_regression_sums(extractor.gaussian, centred_readings, bin_indices, bin_count),
        )
        if self.novelty is None:
            return statistics.to_matrix()
        novelty_terms = self.novelty.compute_history_terms(extractor, observations.readings)
        return np.hstack([statistics.to_matrix(), sum_by_bin(novelty_terms, bin_indices, bin_count)])

    def compute_adaptation(self, sufficient_statistics: np.ndarray) -> dict[str, np.ndarray]:
        """Estimate the noise level, AST's scale, the model discrepancy and the ensemble's gains from each row."""
        extractor = self.amortised.feature_extractor
        novelty_start = sufficient_statistics.shape[1] - (HISTORY_COLUMN_COUNT if self.novelty else 0)
        statistics = _AutoStatistics.from_matrix(sufficient_statistics[:, :novelty_start])
        noise_variance = statistics.likelihood.estimate_noise_variance(statistics.frame_count[:, 0])
        noise_variance = noise_variance.clip(*self.noise_variance_range)
        scale = estimate_residual_scale(statistics.residual_sums, noise_variance, extractor, self.baseline_scale)
        relative_scale = scale / self.baseline_scale

        coefficients, sampling_variance = regress_residual_modes(statistics.regression_sums, extractor.gaussian)
        unexplained = self.ensemble.project_out_ensemble(coefficients)
        gains = self.ensemble.update_gains(coefficients, np.maximum(sampling_variance, unexplained**2))
        variables = {
            "scale": relative_scale,
            # Gauges that agree better than expected do not show that the field between them is better known.
            "gate": is_gate_open(relative_scale) & (relative_scale > 1),
            "noise": noise_variance,
            "discrepancy": estimate_gain_error(ResidualRegression(unexplained, sampling_variance), extractor.gaussian),
            "log_gain": gains.log_gain,
            "narrowed": gains.resolved_fraction,
        }
        if self.novelty is not None:
            novelty_sums = sufficient_statistics[:, novelty_start:]
            variables["novelty"] = self.novelty.estimate_novelty(novelty_sums, noise_variance)
        return variables

    def cross_predict(self, observations: ObservationBatch) -> CrossPrediction:
        """Predict each reading from the other channels, with a variance that follows the amplitude and adaptation."""
        extractor = self.amortised.feature_extractor
        centred_readings = observations.readings - extractor.origin_readings
        prediction = extractor.gaussian.predict_leave_one_out(centred_readings, observations.noise_variance)
        amplitude = extractor.standardise_readings(observations.readings, observations.noise_variance).amplitude
        signal_variance = self.baseline_scale * observations.scale[:, None] * prediction.signal_variance * amplitude**2
        noise_variance = observations.noise_variance[:, None] * prediction.noise_gain
        discrepancy_variance = (observations.discrepancy[:, None] * prediction.mean) ** 2
        std = np.sqrt(signal_variance + noise_variance + discrepancy_variance)
        return CrossPrediction(prediction.mean + extractor.origin_readings, std)

    def _infer_from_readings(self, observations: ObservationBatch) -> CoefficientPosterior:
        estimate = self.amortised.predict(observations.readings, observations.noise_variance)
        return self.calibrate_estimate(observations, estimate)

    def _predict_tails(self, amplitude: np.ndarray, missing_fraction: np.ndarray) -> TailCalibration:
        tails = self.amplitude_tail_calibrator.predict(np.log(amplitude))
        incomplete_rows = np.flatnonzero(missing_fraction)
        if len(incomplete_rows):
            dropout_tails = self.dropout_tail_calibrator.predict(missing_fraction[incomplete_rows])
            tail_weight = np.maximum(tails.tail_weight[incomplete_rows], dropout_tails.tail_weight)
            tails.tail_weight[incomplete_rows] = tail_weight
            tails.std_factor[incomplete_rows] *= dropout_tails.std_factor
        return tails

    @cached_property
    def _factor_novelty_variances(self) -> np.ndarray:
        """The variance of each error factor at unit std, in the units of the novelty model."""
        assert self.novelty is not None
        return self.novelty.convert_to_variance(np.square(self.amortised.loadings.T))

    def _apply_novelty(
        self, observations: ObservationBatch, estimate: AmortisedEstimate, tails: TailCalibration
    ) -> list[CovarianceFactor]:
        """Return the error that new patterns add, if any, and raise the tail weights of their frames in `tails`."""
        if self.novelty is None:
            return []
        variance = self.novelty.compute_variance(self.amortised.feature_extractor, observations)
        if not len(rows := np.flatnonzero(variance)):
            return []
        # A history of new patterns widens the other errors too, so only the remainder is added.
        std_factor = np.median(tails.std_factor[rows], axis=1)
        other_variance = np.square(estimate.std[rows, :-1] * std_factor[:, None]) @ self._factor_novelty_variances
        relative_std = self.compute_model_error_std(observations[rows]).min(axis=1, keepdims=True)
        other_variance += self.novelty.convert_to_variance(np.square(estimate.mean[rows] * relative_std))
        remainder = (variance[rows] - other_variance).clip(min=0)
        added_tail_weight = (NOVELTY_TAIL_WEIGHT - tails.tail_weight[rows]).clip(min=0)
        tails.tail_weight[rows] += added_tail_weight * (remainder / variance[rows])[:, None]
        # The posterior multiplies every error by `std_factor`, which was fitted to the usual patterns.
        std = np.sqrt(remainder, dtype=np.float32) / std_factor
        loadings = self.novelty.loadings
        return [CovarianceFactor(rows, loadings, std[:, None].repeat(loadings.shape[1], axis=1), RandomStream.NOVELTY)]

    def _iter_factors(
        self, observations: ObservationBatch, std: np.ndarray, novelty_factors: list[CovarianceFactor]
    ) -> Iterator[CovarianceFactor]:
        yield from novelty_factors
        amortised = self.amortised
        yield CovarianceFactor(slice(None), amortised.loadings, std[:, :-1], RandomStream.BASE, self.error_spectrum)
        gaussian = amortised.feature_extractor.gaussian
        for rows, missing_channels in group_by_missing_pattern(observations.readings, observations.noise_variance):
            if len(missing_channels):
                conditional = gaussian.condition_on_noise(observations.noise_variance[rows][0])
                loadings = conditional.factor_added_covariance(missing_channels).astype(np.float32)
                yield CovarianceFactor(rows, loadings, std[rows, -1:], RandomStream.MISSING_CHANNELS)
