"""The level of the load in a window, which selects among filters of the same regression.

The best linear filter depends on the ratio of signal to noise. One filter for a whole source therefore amplifies noise
under small loads, and underestimates large ones. A level is a variance relative to that in the source.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from morfast.sensing.estimators.windowed.regression import WindowRegression

LOAD_LEVELS = 2.0 ** np.arange(-4, 6)
AMPLITUDE_EDGES = 2.0 ** np.arange(-3.5, 4)
"""The edges between the bins of a window's variance, relative to that in the source."""
MIN_OBSERVED_FRACTION = 0.4
"""A channel counts only if this fraction of its window has readings."""
NEIGHBOUR_WEIGHT = 0.15
MAX_ERROR_RATIO = 0.97
"""Several filters cost time, so they must lower the squared error to this fraction."""
MAX_MONITOR_PATTERNS = 32
MIN_MONITOR_RATIO = 0.03
"""A smaller ratio of the level monitor's energy to that in the source cannot be distinguished from noise."""


def create_level_monitor(regression: WindowRegression) -> np.ndarray:
    """Find the patterns of the features in which the estimate is most sensitive to the level.

    They are near the noise, so the variance of a window, which its strongest load dominates, says little about them.

    Returns:
        The weighted patterns, shape (pattern, feature). Their energy in the source's noise-free windows is 1.
    """
    Γ = regression.covariance
    noise_std = np.sqrt(regression.compute_feature_noise() + 1e-9 * (Γ.diagonal() + 1))
    λ, U = np.linalg.eigh(Γ / np.outer(noise_std, noise_std))
    λ, patterns = λ.clip(min=0), U.T / noise_std
    # The gain of a pattern u is Cu / (λ + 1 / level), whose derivative by the log of the level is Cu / (λ + 1)² at 1.
    weights = np.square(patterns @ regression.cross_covariance.T).sum(axis=1) / (λ + 1) ** 4
    kept = np.argsort(-weights * (λ + 1))[:MAX_MONITOR_PATTERNS]
    return np.sqrt(weights[kept, None] / (weights[kept] @ λ[kept] + 1e-300)) * patterns[kept]


def find_amplitude_bins(
    regression: WindowRegression,
    features: np.ndarray,
    level_monitor: np.ndarray | None = None,
    noise_factor: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Compare the variance within each window with that in the source, so that static loads do not count.

    Args:
        regression: The regression on all features.
        features: The windows' features, shape (frame, block, channel), with NaN where there is no reading.
        level_monitor: A result of `create_level_monitor`. A complete window then gets the geometric mean of the ratio
            of its variance and that of the monitor's energy, which alone is too noisy.
        noise_factor: The factor on the noise variance in the monitor's energy, shape (frame,).

    Returns:
        The index of each frame's bin among `AMPLITUDE_EDGES`. If no channel counts, it is that of the ratio 1.
    """
    block_count, channel_count = features.shape[1:]
    block_weights = regression.layout.block_sizes / regression.layout.block_sizes.sum()
    Γ = np.einsum("acbc->abc", regression.covariance.reshape(block_count, channel_count, block_count, channel_count))
    signal_variance = block_weights @ np.einsum("aac->ac", Γ) - block_weights @ (block_weights @ Γ)
    noise_variance = regression.noise_variance * (block_count - 1) / regression.layout.block_sizes.sum()

    is_observed = ~np.isnan(features)
    values = np.where(is_observed, features, 0)
    observed_fraction = block_weights @ is_observed
    divisor = observed_fraction.clip(min=MIN_OBSERVED_FRACTION)
    variance = block_weights @ np.square(values) / divisor - np.square(block_weights @ values / divisor)
    channel_weights = (observed_fraction >= MIN_OBSERVED_FRACTION) / (signal_variance + noise_variance + 1e-12)
    observed = (channel_weights * (variance - noise_variance)).sum(axis=1)
    expected = channel_weights @ signal_variance
    ratios = np.divide(observed, expected, out=np.ones(len(features)), where=expected > 0)
    if level_monitor is not None:
        noise_energy = noise_factor * (np.square(level_monitor) @ regression.compute_feature_noise()).sum()
        energy = np.square(features.reshape(len(features), -1) @ level_monitor.T).sum(axis=1) - noise_energy
        ratios = np.where(np.isnan(energy), ratios, np.sqrt(ratios.clip(min=0) * energy.clip(min=MIN_MONITOR_RATIO)))
    return np.searchsorted(AMPLITUDE_EDGES, ratios)


def choose_load_levels(errors: np.ndarray, output_weights: np.ndarray) -> np.ndarray | None:
    """Choose the level of each amplitude bin. The load that is near the noise need not be in proportion to it.

    Args:
        errors: The result of `compute_level_errors`, averaged over held-out runs.
        output_weights: The importance of each output.

    Returns:
        One of `LOAD_LEVELS` for each bin, or None if one filter for all loads is about as good.
    """
    # A bin has few independent frames, or none, so it borrows from its neighbours.
    bins = np.arange(len(errors))
    mean_errors = np.average(errors, axis=2, weights=output_weights)
    level_indices = (NEIGHBOUR_WEIGHT ** np.abs(bins[:, None] - bins) @ mean_errors).argmin(axis=1)
    return LOAD_LEVELS[level_indices] if mean_errors[bins, level_indices].sum() <= MAX_ERROR_RATIO else None


def compute_level_errors(
    regression: WindowRegression,
    level_monitor: np.ndarray | None,
    gains: Sequence[np.ndarray],
    features: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """Compute the expected squared errors in one run, as fractions of that of the whole run at the level 1.

    Args:
        regression: The regression on all features.
        level_monitor: A result of `create_level_monitor`, or None.
        gains: The map from features to outputs at each of `LOAD_LEVELS`, each of shape (feature, output).
        features: The run's noise-free features, shape (frame, block, channel).
        targets: Its true outputs, shape (frame, output).

    Returns:
        The errors, shape (amplitude bin, level, output).
    """
    noise_free = replace(regression, noise_variance=np.zeros_like(regression.noise_variance))
    is_in_bin = np.arange(len(AMPLITUDE_EDGES) + 1)[:, None] == find_amplitude_bins(noise_free, features, level_monitor)
    x = features.reshape(len(features), -1)
    feature_noise = regression.compute_feature_noise()
    frame_errors = (np.square(targets - x @ gain) + feature_noise @ np.square(gain) + 1e-30 for gain in gains)
    errors = np.stack([is_in_bin @ level_errors for level_errors in frame_errors], axis=1)
    return errors / errors[:, LOAD_LEVELS == 1].sum(axis=0)
