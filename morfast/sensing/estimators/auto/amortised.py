"""Amortised inference: one pass through a network corrects the Gaussian mean and gives each error factor's std.

The frame's amplitude is divided out of the inputs and multiplied into the outputs, so the network generalises to
heavier traffic than it was trained on.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from morfast.sensing.nn.local_experts import ExpertOutputs, apply_experts, gather_expert_inputs
from morfast.sensing.posterior.linear_gaussian import JointGaussian
from morfast.sensing.posterior.observations import group_by_missing_pattern

LEADING_FEATURE_COUNT = 8
"""Every expert receives this many leading modes of the readings."""
LOG_AMPLITUDE_RANGE = (-4, 3)
LOG_STD_RANGE = (-12, 6)


class StandardisedReadings(NamedTuple):
    """The readings after imputation and Wiener filtering."""

    mode_values: np.ndarray  # (frame, channel): the posterior mean of the readings' unit-variance eigenmodes
    amplitude: np.ndarray  # (frame, 1): their norm, relative to its root mean square in training
    imputation_uncertainty: np.ndarray  # (frame, channel): ½ log(1 + variance) of a missing reading, and otherwise 0


class NetworkInputs(NamedTuple):
    """The Gaussian estimate of some frames, and the inputs from which the network corrects it."""

    gaussian_mean: np.ndarray  # μ about the origin, (frame, mode)
    amplitude: np.ndarray  # (frame, 1)
    # The columns are the innovations and the leading modes, both divided by the amplitude, then the log amplitude,
    # the log of the noise's standard deviation, and 1.
    features: np.ndarray  # (frame, feature)
    imputation_uncertainty: np.ndarray  # (frame, channel)


class AmortisedEstimate(NamedTuple):
    """The uncalibrated posterior of some frames."""

    mean: np.ndarray  # (frame, mode)
    std: np.ndarray  # (frame, factor + 1): of each error factor, then of the error from missing readings
    amplitude: np.ndarray  # (frame,)


class _ReadingEigenbasis(NamedTuple):
    eigenvalues: np.ndarray  # ρ, ascending, positive and in single precision
    eigenvectors: np.ndarray  # V
    coefficient_map: np.ndarray  # (channel, mode), from `mode_values` to μ


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """The map from readings to the network's inputs."""

    gaussian: JointGaussian  # about the origin, which is the unloaded state or else the mean
    origin_readings: np.ndarray  # (channel,), whitened
    origin_coefficients: np.ndarray  # (mode,)

    def standardise_readings(self, readings: np.ndarray, noise_variance: np.ndarray) -> StandardisedReadings:
        """Impute the missing readings, and express each frame in the eigenbasis of the readings' covariance.

        Args:
            readings: The whitened readings, shape (frame, channel), with NaN where they are missing.
            noise_variance: The noise variance of each frame, shape (frame,).
        """
        ρ, V, _ = self._eigenbasis
        imputed = readings - self.origin_readings
        imputation_uncertainty = np.zeros(readings.shape, np.float32)
        expected_energy = np.full((len(readings), 1), (ρ / (ρ + 1)).sum() + 1e-6, np.float32)

        incomplete_rows = np.flatnonzero(np.isnan(readings).any(axis=1))
        patterns = group_by_missing_pattern(readings[incomplete_rows], noise_variance[incomplete_rows])
        for pattern_rows, missing_channels in patterns:
            rows = incomplete_rows[pattern_rows]
            σ2 = noise_variance[rows[0]]
            conditional = self.gaussian.condition_on_noise(σ2)
            imputed[rows] = conditional.impute_missing(imputed[rows], missing_channels)
            U = conditional.factor_missing_covariance(missing_channels)
            imputation_uncertainty[rows[:, None], missing_channels] = np.log1p((U**2).sum(axis=1)) / 2
            # Imputed readings have less energy than observed ones, which must not reduce the amplitude.
            missing_energy = np.square(U.T @ V[missing_channels]).sum(axis=0) @ (ρ / (ρ + σ2) ** 2)
            expected_energy[rows] *= max(1 - missing_energy / ((ρ / (ρ + σ2)).sum() + 1e-6), 1e-3)

        # The posterior mean of the unit-variance modes is diag(√ρ / (ρ + σ²)) Vᵀy.
        wiener_gain = np.sqrt(ρ) / (ρ + noise_variance[:, None].astype(np.float32))
        mode_values = (imputed @ V).astype(np.float32) * wiener_gain
        relative_energy = np.einsum("fi,fi->f", mode_values, mode_values)[:, None] / expected_energy
        return StandardisedReadings(mode_values, np.sqrt(relative_energy + np.float32(1e-6)), imputation_uncertainty)

    def extract_features(self, readings: np.ndarray, noise_variance: np.ndarray) -> NetworkInputs:
        """Compute the Gaussian mean and the network's inputs.

        Args:
            readings: The whitened readings, shape (frame, channel), with NaN where they are missing.
            noise_variance: The noise variance of each frame, shape (frame,).
        """
        mode_values, amplitude, imputation_uncertainty = self.standardise_readings(readings, noise_variance)
        normalised = mode_values / amplitude
        # Rotating back to the channels (ZCA whitening) gives the innovation at each gauge.
        innovations = normalised @ self._eigenbasis.eigenvectors.T.astype(np.float32)
        features = np.hstack(
            [
                innovations,
                normalised[:, -LEADING_FEATURE_COUNT:],
                np.log(amplitude).clip(*LOG_AMPLITUDE_RANGE),
                np.log(noise_variance[:, None], dtype=np.float32) / 2,
                np.ones_like(amplitude),
            ]
        )
        μ = mode_values @ self._eigenbasis.coefficient_map
        return NetworkInputs(μ, amplitude, features, imputation_uncertainty)

    @cached_property
    def _eigenbasis(self) -> _ReadingEigenbasis:
        ρ, V = self.gaussian.spectrum
        ρ = np.maximum(ρ, 1e-12)
        coefficient_map = (self.gaussian.cross_covariance @ V / np.sqrt(ρ)).T
        return _ReadingEigenbasis(ρ.astype(np.float32), V, coefficient_map.astype(np.float32))


@dataclass(frozen=True, eq=False)
class AmortisedEstimator:
    """The network and its error model. Without weights it is least squares, with the amplitude as every std."""

    feature_extractor: FeatureExtractor
    loadings: np.ndarray  # (mode, factor)
    error_filters: np.ndarray  # (multiplicative error, mode); the first filter is all ones
    error_stds: np.ndarray  # (multiplicative error, field)
    weights: dict[str, np.ndarray] | None = None
    neighbourhoods: np.ndarray | None = None  # (expert, neighbour)

    def predict(self, readings: np.ndarray, noise_variance: np.ndarray) -> AmortisedEstimate:
        """Estimate the coefficients and the standard deviations of their error factors.

        Args:
            readings: The whitened readings, shape (frame, channel), with NaN where they are missing.
            noise_variance: The noise variance of each frame, shape (frame,).
        """
        mean, amplitude, features, uncertainty = self.feature_extractor.extract_features(readings, noise_variance)
        mean += self.feature_extractor.origin_coefficients
        if self.weights is None or self.neighbourhoods is None:
            return AmortisedEstimate(mean, amplitude.repeat(self.loadings.shape[1] + 1, axis=1), amplitude[:, 0])
        if not uncertainty.any():
            # With no rows, the layer for missing readings costs nothing.
            uncertainty = uncertainty[:0]
        expert_inputs = gather_expert_inputs(self.neighbourhoods, features, uncertainty)
        return apply_outputs(apply_experts(self.weights, expert_inputs), mean, amplitude)

    def project_errors(self, errors: np.ndarray, mode_energies: np.ndarray) -> np.ndarray:
        """Project `errors`, shape (frame, mode), on each error factor's pattern, in the metric `mode_energies`."""
        return errors @ (mode_energies[:, None] * self.loadings)

    def select_largest_factors(self, mode_energies: np.ndarray, count: int | None = None) -> Self:
        """Keep `count` error factors, or all, in descending order of their variance in the metric `mode_energies`."""
        variances = mode_energies @ np.square(self.loadings)
        if self.weights is not None:
            variances *= np.exp(2 * self.weights["log_std_bias"][:-1])
        factors = np.argsort(-variances)[:count]
        # The last std is that of the error from missing readings.
        columns = np.r_[factors, -1]
        weights = self.weights and self.weights | {
            name: self.weights[name][..., columns] for name in ("log_std", "log_std_bias")
        }
        return replace(self, loadings=self.loadings[:, factors], weights=weights)


def apply_outputs(outputs: ExpertOutputs, mean: np.ndarray, amplitude: np.ndarray) -> AmortisedEstimate:
    """Convert a network's outputs to an estimate.

    Args:
        outputs: The outputs, which are overwritten.
        mean: The Gaussian mean μ, shape (frame, mode), which is overwritten.
        amplitude: The amplitude that the outputs are relative to, shape (frame, 1).
    """
    correction, log_std = outputs
    # mean = μ + amplitude × correction, and std = amplitude × exp(log_std), both in place.
    correction *= amplitude
    mean += correction
    log_std.clip(*LOG_STD_RANGE, out=log_std)
    std = np.exp(log_std, out=log_std)
    std *= amplitude
    return AmortisedEstimate(mean, std, amplitude[:, 0])
