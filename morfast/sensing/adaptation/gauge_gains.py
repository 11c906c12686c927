"""Each gauge's gain, estimated apart from the structure's difference from its model.

Both make the residual modes of the readings follow the leading ones (see `discrepancy`), but not in the same way. With
aⱼ the shape of leading mode j at the channels, the regression gives the residual part of

    δⱼ = aⱼ ⊙ (g + f) + εⱼ + sampling error + the effect of different traffic.

The gain errors g are independent between channels. The structure's f is common to channels that measure the same field
and respond alike, and its εⱼ differs between load patterns, which no gain does. The estimate is the posterior mean
of g, averaged over a grid of their sizes. So what the gauges cannot attribute stays in the readings as a discrepancy.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from morfast.sensing.adaptation.discrepancy import compute_regression_sums, get_reading_modes, regress_residual_modes
from morfast.sensing.posterior.linear_gaussian import JointGaussian

GAIN_STDS = (0.0, 0.01, 0.02, 0.03)
STRUCTURE_STDS = (0.0, 0.015, 0.05, 0.15)
TRAFFIC_FRACTIONS = (0.01, 0.05, 0.25, 1.5)
"""The fraction of a residual mode's variance that the site's traffic correlates with each leading mode."""
PATTERN_VARIANCE_RATIO = 0.25
"""The variance of the structure's effect that differs between load patterns, relative to that of f."""
MAX_GAIN_ERROR = 0.1
"""A larger error is a fault or a local effect, and must stay visible in the readings."""
ITERATION_COUNT = 2
MAX_FRAMES = 6000
LOADED_POWER_FRACTION = 0.1
"""A frame with much less than this fraction of the source's mean power is seldom among the `MAX_FRAMES`."""
MIN_FRAMES = 50
MIN_CHANNELS = 3
MIN_AVAILABILITY = 0.5
"""The gain of a channel is 1 unless it has at least this fraction of the readings of the most complete one."""


class _GainRegression(NamedTuple):
    """The linear model β = Jg + error, for each leading mode."""

    coefficients: np.ndarray  # β, (leading, residual)
    jacobian: np.ndarray  # J, (leading, residual, channel)
    sampling_variance: np.ndarray  # (leading, residual)
    traffic_variance: np.ndarray  # (residual,) at a traffic fraction of 1
    pattern_covariance: np.ndarray  # (leading, residual, residual) of ε, at a structure std of 1


class _Hypothesis(NamedTuple):
    log_evidence: float
    gain_errors: np.ndarray  # (channel,) the posterior mean of g
    variance: float  # the posterior variance of g, averaged over the channels


class GaugeGains(NamedTuple):
    """The factors by which the gauges' readings exceed the true response."""

    gains: np.ndarray  # (channel,)
    error_std: float  # the posterior standard deviation of a gain, as the root mean square over the channels


@dataclass(frozen=True, eq=False)
class GaugeGainEstimator:
    """The part of a model from which its gauges' gains are estimated."""

    second_moment: np.ndarray  # (channel, channel), of the noise-free whitened readings about the unloaded state
    channel_fields: np.ndarray  # (channel,) the index of the field that each channel measures

    def estimate_gains(self, responses: np.ndarray) -> GaugeGains:
        """Estimate each channel's gain. A factor that is common to all channels looks like traffic, and is not found.

        Args:
            responses: Whitened readings about the unloaded state, shape (frame, channel), with NaN where missing.

        Returns:
            The gains. They tend to 1 where the readings are too few or too small.
        """
        gains = np.ones(len(self.channel_fields))
        responses = self._select_frames(responses)
        reading_counts = np.isfinite(responses).sum(axis=0)
        channels = np.flatnonzero(reading_counts >= max(MIN_AVAILABILITY * reading_counts.max(), MIN_FRAMES))
        if len(channels) < MIN_CHANNELS:
            return GaugeGains(gains, 0.0)
        Γ = self.second_moment[np.ix_(channels, channels)]
        gaussian = JointGaussian(Γ[:0], Γ)
        kernel = _build_structure_kernel(Γ, self.channel_fields[channels])
        g = np.zeros(len(channels))
        # Gains also change the regressors and the imputed readings, so the model is linearised again.
        for _ in range(ITERATION_COUNT):
            regression = _regress_responses(gaussian, responses[:, channels] / (1 + g), kernel)
            regression = regression._replace(coefficients=regression.coefficients + regression.jacobian @ g)
            log_evidences, estimates, variances = zip(*_iter_hypotheses(regression, kernel), strict=True)
            probabilities = softmax(log_evidences)
            g = (probabilities @ estimates).clip(-MAX_GAIN_ERROR, MAX_GAIN_ERROR)
        gains[channels] += g
        return GaugeGains(gains, float(np.sqrt(max(probabilities @ variances, 0))))

    def _select_frames(self, responses: np.ndarray) -> np.ndarray:
        """Keep up to `MAX_FRAMES` frames, evenly spaced among the loaded ones, which may be few."""
        if len(responses) <= MAX_FRAMES:
            return responses
        power = np.nansum(np.square(responses), axis=1)
        half_weight_power = LOADED_POWER_FRACTION * np.trace(self.second_moment) + responses.shape[1]
        cumulative_weights = np.cumsum(np.square(power / (power + half_weight_power)))
        levels = np.linspace(0, cumulative_weights[-1], MAX_FRAMES, endpoint=False)
        return responses[np.unique(np.searchsorted(cumulative_weights, levels))]


def _build_structure_kernel(Γ: np.ndarray, channel_fields: np.ndarray) -> np.ndarray:
    """Return the correlation of f between channels. The model has no other measure of their distance than Γ."""
    std = np.sqrt(Γ.diagonal()) + 1e-12
    is_same_field = channel_fields[:, None] == channel_fields
    return is_same_field * (1 + np.square(Γ / np.outer(std, std))) / 2


def _regress_responses(gaussian: JointGaussian, responses: np.ndarray, kernel: np.ndarray) -> _GainRegression:
    k, ρ, V = get_reading_modes(gaussian)
    sums = compute_regression_sums(gaussian, responses, np.zeros(len(responses), int), 1)
    coefficients, sampling_variance = regress_residual_modes(sums, gaussian)
    # The regression divides each residual mode by its variance.
    projection = V[:, k:].T / (ρ[k:, None] + 1)
    pattern_covariance = PATTERN_VARIANCE_RATIO * projection @ (kernel * gaussian.covariance) @ projection.T
    # Noise in a regressor attenuates its coefficients, so a mode that no load excites says nothing of the gains.
    signal_fractions = 1 - 1 / np.square(np.nan_to_num(responses) @ V[:, :k]).mean(axis=0).clip(min=1)
    return _GainRegression(
        coefficients=coefficients.reshape(k, -1),
        jacobian=projection * (V[:, :k] * np.sqrt(ρ[:k]) * signal_fractions).T[:, None],
        sampling_variance=sampling_variance.reshape(k, -1) + 1e-12,
        traffic_variance=ρ[k:] / (ρ[k:] + 1) ** 2,
        pattern_covariance=ρ[:k, None, None] / ρ.sum() * pattern_covariance,
    )


def _iter_hypotheses(regression: _GainRegression, kernel: np.ndarray) -> Iterator[_Hypothesis]:
    """Yield the marginal likelihood and the estimate for each size of the gains, the structure and the traffic."""
    identity = np.eye(len(kernel))
    for structure_std, traffic_fraction in product(STRUCTURE_STDS, TRAFFIC_FRACTIONS):
        # With E the covariance of all but g and f, the data enter as H = JᵀE⁻¹J, b = JᵀE⁻¹β and βᵀE⁻¹β + log det E.
        H = np.zeros_like(identity)
        b = np.zeros(len(kernel))
        deviance = 0.0
        for mode, (β, J) in enumerate(zip(regression.coefficients, regression.jacobian, strict=True)):
            variance = regression.sampling_variance[mode] + traffic_fraction * regression.traffic_variance
            factor = cho_factor(np.diag(variance) + structure_std**2 * regression.pattern_covariance[mode])
            weighted_coefficients = cho_solve(factor, β)
            H += J.T @ cho_solve(factor, J)
            b += J.T @ weighted_coefficients
            deviance += β @ weighted_coefficients + 2 * np.log(factor[0].diagonal()).sum()
        for gain_std in GAIN_STDS:
            # By Woodbury's identity, with P the prior covariance of g + f, E[g] = σ²(I + HP)⁻¹b and
            # Cov[g] = σ²I − σ⁴(I + HP)⁻¹H.
            P = gain_std**2 * identity + structure_std**2 * kernel
            M = identity + H @ P
            inverse = np.linalg.inv(M)
            solution = inverse @ b
            gain_variance = gain_std**2 - gain_std**4 * (inverse * H).sum() / len(H)
            log_evidence = -(deviance + np.linalg.slogdet(M).logabsdet - b @ P @ solution) / 2
            yield _Hypothesis(log_evidence, gain_std**2 * solution, gain_variance)
