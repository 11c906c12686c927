"""Model discrepancy: how far the structure differs from its model, as far as its gauges show.

The eigenvectors of the readings' covariance are split into a few leading modes and the residual modes. On the model
the two are uncorrelated, and the weakest residual modes stay near zero under any load. On a structure that differs,
those modes follow the loads. Regressing them on the leading modes detects a difference far below the noise level,
whatever the traffic.
"""

from typing import NamedTuple

import numpy as np

from morfast.sensing.adaptation.binning import sum_by_bin
from morfast.sensing.posterior.linear_gaussian import JointGaussian
from morfast.sensing.posterior.observations import group_by_missing_pattern

MAX_LEADING_MODES = 4
REGRESSION_RIDGE = 0.1
TRAFFIC_VARIANCE_FRACTION = 0.15
"""The fraction of a residual mode's variance that different traffic can correlate with the leading modes."""
SIGNIFICANCE_STANDARD_ERRORS = 4

# Gauges show only a small part of an error in stiffness, so these factors come from simulated decks.
GAUGED_ERROR_FACTOR = 3.0
"""The error in a gauged field was a few times the gain error at the gauges."""
UNGAUGED_ERROR = 0.14
"""The error in a field that is derived through the stiffnesses was a tenth or more once any gain error showed."""
SATURATING_GAIN_ERROR = 0.008
"""The gain error from which `UNGAUGED_ERROR` applies in full."""


class ResidualRegression(NamedTuple):
    """The regression of the residual modes on the leading modes, flattened to the shape (row, leading × residual)."""

    coefficients: np.ndarray
    sampling_variance: np.ndarray


class ReadingModes(NamedTuple):
    """The eigendecomposition of the readings' covariance, of which the first `leading_count` modes are regressors."""

    leading_count: int
    eigenvalues: np.ndarray  # in descending order
    eigenvectors: np.ndarray


def compute_regression_sums(
    gaussian: JointGaussian, readings: np.ndarray, bin_indices: np.ndarray, bin_count: int
) -> np.ndarray:
    """Sum the terms of the weighted normal equations over the frames of each bin.

    Args:
        gaussian: The Gaussian reference.
        readings: The whitened readings about its origin, shape (frame, channel), with NaN where they are missing.
        bin_indices: The bin of each frame, shape (frame,).
        bin_count: The number of bins.

    Returns:
        The products of every mode with each leading mode, and then the terms of every mode's sampling variance,
        shape (bin, (leading + 1) × channel).
    """
    k, ρ, V = get_reading_modes(gaussian)
    imputed = np.copy(readings)
    for rows, missing_channels in group_by_missing_pattern(readings):
        imputed[rows] = gaussian.condition_on_noise(1.0).impute_missing(imputed[rows], missing_channels)
    mode_values = imputed @ V
    regressors = mode_values[:, :k] / np.sqrt(ρ[:k])
    squared_norms = np.square(regressors).sum(axis=1, keepdims=True)
    # The weights keep the few frames with the largest loads from dominating.
    weighted_values = mode_values / (0.3 * max(k, 1) + squared_norms)
    products = [weighted_values * regressor[:, None] for regressor in regressors.T]
    return sum_by_bin(np.hstack([*products, weighted_values**2 * squared_norms]), bin_indices, bin_count)


def regress_residual_modes(regression_sums: np.ndarray, gaussian: JointGaussian) -> ResidualRegression:
    """Solve the ridge regression of each row. Each residual mode is divided by its variance, ρ + 1.

    Args:
        regression_sums: Weighted sums of rows of `compute_regression_sums`.
        gaussian: The Gaussian reference.
    """
    k, ρ, _ = get_reading_modes(gaussian)
    row_count = len(regression_sums)
    products, scatter = np.split(regression_sums.reshape(row_count, k + 1, len(ρ)), [k], axis=1)

    # β = (XᵀWX + λI)⁻¹ XᵀWY
    inverse_gram = np.linalg.inv(products[..., :k] / np.sqrt(ρ[:k]) + REGRESSION_RIDGE * np.eye(k))
    coefficients = inverse_gram @ products[..., k:] / (ρ[k:] + 1)

    # This is the sandwich estimate of the variance, with an isotropic middle term.
    squared_row_norms = np.square(inverse_gram).sum(axis=2, keepdims=True)
    variance = scatter[..., k:] / (ρ[k:] + 1) ** 2 * squared_row_norms / max(k, 1)
    # With hardly any load the ridge dominates and the regression is undetermined, which this term expresses.
    ridge_fraction = REGRESSION_RIDGE * np.abs(inverse_gram).max(axis=2, keepdims=True, initial=0)
    variance += ridge_fraction**4 * 1e3
    return ResidualRegression(coefficients.reshape(row_count, -1), variance.reshape(row_count, -1))


def estimate_gain_error(regression: ResidualRegression, gaussian: JointGaussian) -> np.ndarray:
    """Estimate the standard deviation of random gauge gains that would give regression coefficients this large.

    Args:
        regression: The coefficients that are to be explained.
        gaussian: The Gaussian reference.

    Returns:
        The relative gain error of each row. It is 0 where sampling error or traffic can explain the coefficients.
    """
    k, ρ, V = get_reading_modes(gaussian)
    mode_weights = 1 / (ρ[k:] + 1) ** 2

    def accumulate_from_weakest(values: np.ndarray) -> np.ndarray:
        by_residual_mode = values.reshape(len(values), k, len(mode_weights)).sum(axis=1)
        return by_residual_mode[:, ::-1].cumsum(axis=1)

    # The test statistic is a sum over the n weakest modes, at the n that gives the largest excess.
    observed = accumulate_from_weakest(regression.coefficients**2)
    from_sampling = accumulate_from_weakest(regression.sampling_variance)
    from_traffic = TRAFFIC_VARIANCE_FRACTION * (ρ[k:] * mode_weights)[::-1].cumsum()
    standard_error = np.sqrt(2 * accumulate_from_weakest(regression.sampling_variance**2))
    excess = (observed - from_sampling - from_traffic - SIGNIFICANCE_STANDARD_ERRORS * standard_error).max(axis=1)

    excess_per_gain_variance = mode_weights @ (V[:, k:].T ** 2 @ (V[:, :k] ** 2 @ ρ[:k]))
    return np.sqrt(excess.clip(min=0) / (excess_per_gain_variance + 1e-300))


def compute_field_discrepancy(gain_error: np.ndarray, is_gauged: np.ndarray) -> np.ndarray:
    """Convert the gain error at the gauges to a relative standard deviation in each field.

    Args:
        gain_error: The result of `estimate_gain_error` for each frame, shape (frame,).
        is_gauged: Whether any sensor measures each field, shape (field,).

    Returns:
        The relative standard deviation, shape (frame, field).
    """
    gauged_error = np.minimum(GAUGED_ERROR_FACTOR * gain_error, np.hypot(gain_error, UNGAUGED_ERROR))[:, None]
    ungauged_error = UNGAUGED_ERROR * np.sqrt(gain_error[:, None] / SATURATING_GAIN_ERROR).clip(max=1)
    return np.where(is_gauged, gauged_error, np.maximum(gauged_error, ungauged_error))


def get_reading_modes(gaussian: JointGaussian) -> ReadingModes:
    """Return the modes of the readings of `gaussian`, strongest first."""
    ρ, V = gaussian.spectrum
    return ReadingModes(min(MAX_LEADING_MODES, len(ρ) // 3), ρ[::-1] + 1e-12, V[:, ::-1])
