"""Step 4, the Gaussian reference, with missing readings conditioned out.

With R = I, the paper's μ(y) = ΣAᵀy equals Ky, where K = AᵀΛ and Λ = (AAᵀ + I)⁻¹. Given the observed readings o, the
missing readings m have the mean −Λ_mm⁻¹Λ_mo y_o and the covariance Λ_mm⁻¹. So K applied to the imputed readings is the
exact posterior mean, and Σ grows by K_m Λ_mm⁻¹ K_mᵀ. Each pattern of missing channels costs one factorisation of Λ_mm.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from morfast.sensing.posterior.observations import group_by_missing_pattern

MAX_CACHED_NOISE_LEVELS = 64


class Eigendecomposition(NamedTuple):
    """A symmetric matrix as V diag(ρ) Vᵀ."""

    eigenvalues: np.ndarray  # ρ
    eigenvectors: np.ndarray  # V, in columns


class LeaveOneOutOperator(NamedTuple):
    """The errors of predicting each reading from the other channels."""

    error_matrix: np.ndarray  # (channel, channel), which maps imputed readings to those errors
    variance: np.ndarray  # (channel,) of those errors


class LeaveOneOutPrediction(NamedTuple):
    """Each reading as predicted from the other channels. Every array has the shape (frame, channel)."""

    mean: np.ndarray
    signal_variance: np.ndarray  # the part of the error variance that is not caused by noise
    noise_gain: np.ndarray  # the error variance that is caused by noise of unit variance


@dataclass(frozen=True, eq=False)
class LinearConditional:
    """The distribution of the coefficients given the readings, at one noise variance."""

    precision: np.ndarray  # Λ, (channel, channel)
    gain: np.ndarray  # K, (mode, channel)

    def factor_missing_covariance(self, missing_channels: np.ndarray) -> np.ndarray:
        """Return U, such that UUᵀ = Λ_mm⁻¹ is the covariance of the missing readings given the observed ones."""
        if not len(missing_channels):
            return np.empty((0, 0))
        cholesky_factor, _ = lapack.dpotrf(self.precision[missing_channels[:, None], missing_channels])
        inverse_factor, _ = lapack.dtrtri(cholesky_factor)
        return inverse_factor

    def factor_added_covariance(self, missing_channels: np.ndarray) -> np.ndarray:
        """Return F = K_m U, shape (mode, missing), such that the missing channels add FFᵀ to the covariance of c."""
        return self.gain[:, missing_channels] @ self.factor_missing_covariance(missing_channels)

    def impute_missing(self, readings: np.ndarray, missing_channels: np.ndarray) -> np.ndarray:
        """Replace the missing readings by their conditional mean.

        Args:
            readings: The whitened readings, shape (frame, channel). They are not modified.
            missing_channels: The indices of the channels that are missing in all of these frames.
        """
        if not len(missing_channels):
            return readings
        U = self.factor_missing_covariance(missing_channels)
        imputed = readings.copy()
        imputed[:, missing_channels] = 0
        # y_m = −Λ_mm⁻¹ Λ_mo y_o
        imputed[:, missing_channels] = -(imputed @ self.precision[missing_channels].T) @ U @ U.T
        return imputed

    def build_leave_one_out_operator(self, missing_channels: np.ndarray) -> LeaveOneOutOperator:
        """Return the map from imputed readings to leave-one-out errors, which are zero at `missing_channels`."""
        U = self.factor_missing_covariance(missing_channels)
        # The precision of the observed readings alone is the Schur complement P = Λ − Λ_·m Λ_mm⁻¹ Λ_m·.
        update = self.precision[:, missing_channels] @ U
        P = self.precision - update @ update.T
        P[missing_channels] = 0
        P[:, missing_channels] = 0
        diagonal = np.diag(P).copy()
        diagonal[missing_channels] = 1 / (U**2).sum(axis=1)
        # The error at channel i is (Py)ᵢ / Pᵢᵢ, and its variance is 1 / Pᵢᵢ.
        return LeaveOneOutOperator(P / diagonal[:, None], 1 / diagonal)


@dataclass(frozen=True, eq=False)
class JointGaussian:
    """The joint zero-mean Gaussian distribution of the coefficients and the noise-free whitened readings."""

    cross_covariance: np.ndarray  # (mode, channel): Aᵀ
    covariance: np.ndarray  # (channel, channel): Γ = AAᵀ, or AAᵀ + Σ_tr in the untruncated form

    @cached_property
    def spectrum(self) -> Eigendecomposition:
        """The eigendecomposition of Γ, in ascending order."""
        ρ, V = np.linalg.eigh(self.covariance)
        return Eigendecomposition(ρ.clip(min=0), V)

    def condition_on_noise(self, noise_variance: float) -> LinearConditional:
        """Return the conditional for whitened readings with this noise variance. The result is cached."""
        return self._conditional_cache(noise_variance)

    def compute_mean(self, readings: np.ndarray, noise_variance: np.ndarray) -> np.ndarray:
        """Compute the posterior mean μ(y) = Ky of each frame.

        Args:
            readings: The whitened readings, shape (frame, channel), with NaN where they are missing.
            noise_variance: The noise variance of each frame, shape (frame,).

        Returns:
            μ, shape (frame, mode), in single precision.
        """
        μ = np.empty((len(readings), len(self.cross_covariance)), np.float32)
        for rows, missing_channels in group_by_missing_pattern(readings, noise_variance):
            conditional = self.condition_on_noise(noise_variance[rows][0])
            μ[rows] = conditional.impute_missing(readings[rows], missing_channels) @ conditional.gain.T
        return μ

    def predict_leave_one_out(self, readings: np.ndarray, noise_variance: np.ndarray) -> LeaveOneOutPrediction:
        """Predict each reading from the other channels. A missing reading is predicted from all observed ones.

        Args:
            readings: The whitened readings, shape (frame, channel), with NaN where they are missing.
            noise_variance: The noise variance of each frame, shape (frame,).
        """
        mean = np.empty(readings.shape)
        signal_variance = np.empty(readings.shape)
        noise_gain = np.empty(readings.shape)
        for rows, missing_channels in group_by_missing_pattern(readings, noise_variance):
            group_noise_variance = noise_variance[rows][0]
            conditional = self.condition_on_noise(group_noise_variance)
            operator = conditional.build_leave_one_out_operator(missing_channels)
            imputed = conditional.impute_missing(readings[rows], missing_channels)
            group_noise_gain = np.maximum((operator.error_matrix**2).sum(axis=1), 1)
            mean[rows] = imputed - imputed @ operator.error_matrix.T
            noise_gain[rows] = group_noise_gain
            signal_variance[rows] = np.maximum(operator.variance - group_noise_variance * group_noise_gain, 0)
        return LeaveOneOutPrediction(mean, signal_variance, noise_gain)

    @cached_property
    def _conditional_cache(self) -> Callable[[float], LinearConditional]:
        # The cache belongs to the instance and does not refer back to it, so both are freed with the model.
        build = partial(_build_conditional, self.spectrum, self.cross_covariance)
        return lru_cache(MAX_CACHED_NOISE_LEVELS)(build)


def _build_conditional(
    spectrum: Eigendecomposition, cross_covariance: np.ndarray, noise_variance: float
) -> LinearConditional:
    ρ, V = spectrum
    # Λ = (Γ + σ²I)⁻¹ = V diag(ρ + σ²)⁻¹ Vᵀ, and K = AᵀΛ.
    precision = V / (ρ + noise_variance) @ V.T
    gain = cross_covariance @ V / (ρ + noise_variance) @ V.T
    return LinearConditional(precision, gain)
