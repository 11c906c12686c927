"""The observations of the HSMM: the RMS and the availability of the sensors in each minute."""

from typing import NamedTuple

import numpy as np

from morfast.periods import MINUTE

BIN_NS = MINUTE
LOG_RMS_COLUMN = 0
"""The index of the log RMS among the features. The availability follows it."""
MIN_POWER = 1e-12
"""This is added to the mean square, so that its logarithm is finite where every reading is exactly zero."""


class FeatureBins(NamedTuple):
    """The features of the bins that hold at least one frame.

    Attributes:
        starts: The ascending start of each bin in nanoseconds, shape (bin,).
        bin_indices: The index of each frame's bin, shape (frame,).
        features: The log RMS and the fraction of readings present, shape (bin, 2). NaN where there is no reading.
    """

    starts: np.ndarray
    bin_indices: np.ndarray
    features: np.ndarray


def compute_bin_features(times: np.ndarray, values: np.ndarray, scale: np.ndarray) -> FeatureBins:
    """Compute the features of each minute.

    Args:
        times: The timestamps in nanoseconds, shape (frame,).
        values: The readings, shape (frame, channel). NaN is missing.
        scale: The value that each channel is divided by, shape (channel,). A scale of 0 is treated as 1.

    Returns:
        The bins and their features.
    """
    starts, bin_indices = np.unique(times - times % BIN_NS, return_inverse=True)
    scaled = values / np.where(scale > 0, scale, 1).astype(values.dtype)
    is_missing = ~np.isfinite(scaled)
    scaled[is_missing] = 0
    square_sums = np.bincount(bin_indices, np.einsum("ij,ij->i", scaled, scaled))
    expected_counts = np.bincount(bin_indices) * values.shape[1]
    valid_counts = expected_counts - np.bincount(bin_indices, is_missing.sum(axis=1))
    log_rms = 0.5 * np.log(square_sums / np.maximum(valid_counts, 1) + MIN_POWER)
    features = np.column_stack([log_rms, valid_counts / expected_counts])
    features[valid_counts == 0] = np.nan
    return FeatureBins(starts, bin_indices, features)
