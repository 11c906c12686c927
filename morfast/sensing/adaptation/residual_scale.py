"""AST's scale for `auto`: the ratio of the leave-one-out residuals' variance to its predicted value.

The network already follows each frame's amplitude, so the predicted variance includes that amplitude, and held-out
events give the baseline of the ratio. Different traffic then leaves the scale near 1, and only errors that the
estimator does not explain raise it.
"""

from typing import NamedTuple

import numpy as np

from morfast.sensing.estimators.auto.amortised import FeatureExtractor

MAX_STANDARDISED_SQUARE = 50.0
"""A squared residual is clipped at this many variances, so that one outlier cannot dominate."""
PRIOR_FRAME_COUNT = 30.0
"""The baseline scale has the weight of this many frames."""
MIN_SCALE = 1e-2


class ResidualTerms(NamedTuple):
    """Weighted sums over the channels, in their stored order. They add over frames, and hold for any noise level."""

    squared_residual: np.ndarray
    noise_gain: np.ndarray
    scaled_signal_variance: np.ndarray  # at the frame's amplitude
    unit_signal_variance: np.ndarray  # at amplitude 1
    frame_weight: np.ndarray


RESIDUAL_COLUMN_COUNT = len(ResidualTerms._fields)


def compute_residual_terms(feature_extractor: FeatureExtractor, readings: np.ndarray) -> np.ndarray:
    """Compute each frame's contribution to the estimate of the scale.

    Args:
        feature_extractor: The Gaussian reference and its origin.
        readings: The whitened readings, shape (frame, channel), with NaN where they are missing.

    Returns:
        The columns of `ResidualTerms`, shape (frame, RESIDUAL_COLUMN_COUNT).
    """
    unit_noise = np.ones(len(readings))
    centred_readings = readings - feature_extractor.origin_readings
    prediction = feature_extractor.gaussian.predict_leave_one_out(centred_readings, unit_noise)
    amplitude = feature_extractor.standardise_readings(readings, unit_noise).amplitude
    scaled_signal_variance = prediction.signal_variance * amplitude**2
    variance = prediction.noise_gain + scaled_signal_variance
    residuals = np.nan_to_num(centred_readings) - prediction.mean

    # The score equation of a Gaussian likelihood weights each squared residual by signal / variance².
    is_observed = np.isfinite(readings)
    observed_count = is_observed.sum(axis=1, keepdims=True)
    weights = (is_observed & (observed_count > 1)) * scaled_signal_variance / variance**2
    terms = ResidualTerms(
        squared_residual=np.minimum(residuals**2, MAX_STANDARDISED_SQUARE * variance),
        noise_gain=prediction.noise_gain,
        scaled_signal_variance=scaled_signal_variance,
        unit_signal_variance=prediction.signal_variance,
        frame_weight=variance / np.maximum(observed_count, 1),
    )
    return np.column_stack([np.einsum("fc,fc->f", weights, term) for term in terms])


def estimate_residual_scale(
    residual_sums: np.ndarray, noise_variance: np.ndarray, feature_extractor: FeatureExtractor, baseline_scale: float
) -> np.ndarray:
    """Estimate the factor on the signal variance that accounts for the residuals.

    Args:
        residual_sums: Sums of `compute_residual_terms`, shape (row, RESIDUAL_COLUMN_COUNT).
        noise_variance: The factor on R in each row, shape (row,).
        feature_extractor: The Gaussian reference.
        baseline_scale: The value towards which the estimate is shrunk.
    """
    sums = ResidualTerms(*residual_sums.T)
    # The amplitude was computed at unit noise variance, so it is too low if the true noise is lower.
    ρ = feature_extractor.gaussian.spectrum.eigenvalues
    noise_fraction = (ρ / (ρ + 1) ** 2).sum() / max((ρ / (ρ + 1)).sum(), 1e-6)
    amplitude_correction = (1 - noise_variance).clip(min=0) * noise_fraction * sums.unit_signal_variance
    signal_variance = sums.scaled_signal_variance + amplitude_correction

    # scale = (residual² − noise) / signal, with a prior at the baseline.
    prior_weight = PRIOR_FRAME_COUNT * (signal_variance + 1e-9) / (sums.frame_weight + 1e-9)
    excess_variance = sums.squared_residual - noise_variance * sums.noise_gain
    scale = (excess_variance + prior_weight * baseline_scale) / (signal_variance + prior_weight)
    return np.maximum(scale, MIN_SCALE)
