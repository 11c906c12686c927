"""The published methods: the Gaussian reference (step 4) or MoRF (step 5), each followed by AST (steps 6 and 7)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from morfast.sensing.adaptation.binning import sum_by_bin
from morfast.sensing.adaptation.scale_likelihood import LIKELIHOOD_COLUMN_COUNT, ScaleLikelihood
from morfast.sensing.adaptation.transport import compute_bures_map, is_gate_open
from morfast.sensing.estimators.interface import CrossPrediction, PosteriorGroup
from morfast.sensing.estimators.morf.flow import Flow
from morfast.sensing.estimators.morf.flow_posterior import FlowPosterior
from morfast.sensing.posterior.coefficients import CoefficientPosterior, CovarianceFactor
from morfast.sensing.posterior.linear_gaussian import Eigendecomposition, JointGaussian
from morfast.sensing.posterior.observations import ObservationBatch, group_by_missing_pattern
from morfast.sensing.posterior.random_streams import RandomStream

MAX_GAUSSIAN_CHUNK_FRAMES = 4096
MAX_FLOW_CHUNK_FRAMES = 4
"""The flow integrates 500 samples for each frame."""


class _MorfAstStatistics(NamedTuple):
    """The sufficient statistics, in their stored order."""

    frame_count: np.ndarray  # (row, 1)
    reference_likelihood: ScaleLikelihood
    untruncated_likelihood: ScaleLikelihood

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Self:
        frame_count, reference, untruncated = np.split(matrix, [1, 1 + LIKELIHOOD_COLUMN_COUNT], axis=1)
        return cls(frame_count, ScaleLikelihood.from_matrix(reference), ScaleLikelihood.from_matrix(untruncated))

    def to_matrix(self) -> np.ndarray:
        return np.hstack(
            [self.frame_count, self.reference_likelihood.to_matrix(), self.untruncated_likelihood.to_matrix()]
        )


class _PosteriorDiagonals(NamedTuple):
    """Two diagonal matrices in the eigenbasis of AᵀR⁻¹A, each of shape (frame, mode)."""

    reference_std: np.ndarray  # (1 + ρ)^−½
    bures_map: np.ndarray  # t


@dataclass(frozen=True, eq=False)
class MorfAstEstimator:
    """The `paper` method, or the `gaussian` method if there is no flow. It implements `Estimator`."""

    reference: JointGaussian  # Γ = AAᵀ
    untruncated: JointGaussian  # Γ = AAᵀ + Σ_tr
    is_noise_known: bool  # otherwise the history also gives the noise level
    flow: Flow | None = None

    @property
    def max_chunk_frames(self) -> int:
        """The largest number of frames to pass to `infer_coefficients` at once."""
        return MAX_GAUSSIAN_CHUNK_FRAMES if self.flow is None else MAX_FLOW_CHUNK_FRAMES

    @cached_property
    def eigenbasis(self) -> Eigendecomposition:
        """ρ and E in single precision, with AᵀR⁻¹A = E diag(ρ) Eᵀ. So Σ = LLᵀ for L = E diag(1 + ρ)^−½."""
        ρ, E = np.linalg.eigh(self.reference.cross_covariance @ self.reference.cross_covariance.T)
        return Eigendecomposition(ρ.clip(min=0).astype(np.float32), E.astype(np.float32))

    def infer_coefficients(self, observations: ObservationBatch) -> list[PosteriorGroup]:
        """Return the posterior of the coefficients, with AST applied."""
        μ = self.reference.compute_mean(observations.readings, observations.noise_variance)
        if self.flow is None:
            return [PosteriorGroup(slice(None), self._create_gaussian_posterior(observations, μ))]
        groups = []
        has_readings = observations.has_readings()
        if has_readings.any():
            rows = np.flatnonzero(has_readings)
            groups.append(PosteriorGroup(rows, self._create_flow_posterior(self.flow, observations[rows], μ[rows])))
        if not has_readings.all():
            # With no reading there is nothing to condition the flow on, and the Gaussian reference gives the prior.
            rows = np.flatnonzero(~has_readings)
            groups.append(PosteriorGroup(rows, self._create_gaussian_posterior(observations[rows], μ[rows])))
        return groups

    def compute_sufficient_statistics(
        self, observations: ObservationBatch, bin_indices: np.ndarray, bin_count: int
    ) -> np.ndarray:
        """Sum the likelihood of α under both forms of Γ; see `Estimator.compute_sufficient_statistics`."""
        readings = observations.readings
        statistics = _MorfAstStatistics(
            frame_count=sum_by_bin(observations.has_readings()[:, None], bin_indices, bin_count),
            reference_likelihood=ScaleLikelihood.from_readings(self.reference, readings, bin_indices, bin_count),
            untruncated_likelihood=ScaleLikelihood.from_readings(self.untruncated, readings, bin_indices, bin_count),
        )
        return statistics.to_matrix()

    def compute_adaptation(self, sufficient_statistics: np.ndarray) -> dict[str, np.ndarray]:
        """Step 6: estimate α_v = α̂(AAᵀ) for the map, and α_g = α̂(AAᵀ + Σ_tr) for the gate."""
        statistics = _MorfAstStatistics.from_matrix(sufficient_statistics)
        if self.is_noise_known:
            noise_variance = np.ones(len(sufficient_statistics))
        else:
            noise_variance = statistics.untruncated_likelihood.estimate_noise_variance(statistics.frame_count[:, 0])
        α_v = statistics.reference_likelihood.estimate_scale(noise_variance)
        α_g = statistics.untruncated_likelihood.estimate_scale(noise_variance)
        return {"scale": α_v, "gate": is_gate_open(α_g), "noise": noise_variance}

    def cross_predict(self, observations: ObservationBatch) -> CrossPrediction:
        """Predict each reading from the other channels, with the signal variance multiplied by α."""
        prediction = self.untruncated.predict_leave_one_out(observations.readings, observations.noise_variance)
        signal_variance = observations.scale[:, None] * prediction.signal_variance
        noise_variance = observations.noise_variance[:, None] * prediction.noise_gain
        return CrossPrediction(prediction.mean, np.sqrt(signal_variance + noise_variance))

    def _create_gaussian_posterior(self, observations: ObservationBatch, μ: np.ndarray) -> CoefficientPosterior:
        return CoefficientPosterior(observations.time_keys, μ, partial(self._iter_gaussian_factors, observations))

    def _create_flow_posterior(self, flow: Flow, observations: ObservationBatch, μ: np.ndarray) -> FlowPosterior:
        diagonals = self._compute_diagonals(observations)
        return FlowPosterior(
            observations.time_keys,
            μ,
            partial(self._iter_missing_channel_factors, observations),
            flow,
            self.eigenbasis.eigenvectors,
            diagonals.reference_std,
            diagonals.bures_map,
        )

    def _compute_diagonals(self, observations: ObservationBatch) -> _PosteriorDiagonals:
        ρ = self.eigenbasis.eigenvalues / observations.noise_variance[:, None].astype(np.float32)
        α_v = observations.scale[:, None].astype(np.float32)
        return _PosteriorDiagonals(1 / np.sqrt(1 + ρ), compute_bures_map(α_v, ρ))

    def _iter_gaussian_factors(self, observations: ObservationBatch) -> Iterator[CovarianceFactor]:
        diagonals = self._compute_diagonals(observations)
        std = diagonals.reference_std * diagonals.bures_map
        yield CovarianceFactor(slice(None), self.eigenbasis.eigenvectors, std, RandomStream.BASE)
        yield from self._iter_missing_channel_factors(observations)

    def _iter_missing_channel_factors(self, observations: ObservationBatch) -> Iterator[CovarianceFactor]:
        patterns = group_by_missing_pattern(observations.readings, observations.scale, observations.noise_variance)
        for rows, missing_channels in patterns:
            if not len(missing_channels):
                continue
            # A prior covariance αI with noise σ² gives α times the posterior covariance of I with noise σ²/α.
            α = observations.scale[rows]
            conditional = self.reference.condition_on_noise(observations.noise_variance[rows][0] / α[0])
            loadings = conditional.factor_added_covariance(missing_channels).astype(np.float32)
            std = np.sqrt(α[:, None], dtype=np.float32)
            yield CovarianceFactor(rows, loadings, std, RandomStream.MISSING_CHANNELS)
