"""Order statistics along time and across channels."""

from math import ceil, floor

import numpy as np


def compute_quantile(values: np.ndarray, probability: float) -> np.ndarray:
    """Compute a quantile along the last axis, ignoring NaN.

    The result is that of `np.nanquantile` with `method="midpoint"`. That function is many times slower, and warns
    about a row that is all NaN.

    Args:
        values: The samples, shape (..., sample).
        probability: The probability of the quantile, from 0 to 1.

    Returns:
        The quantile, shape (...). It is NaN for a row that is all NaN.
    """
    sorted_values = np.sort(values, axis=-1)
    # NaN sorts last. Without any, all rows have the quantile at the same indices, which is several times faster.
    if values.shape[-1] and not np.isnan(sorted_values[..., -1]).any():
        index = probability * (values.shape[-1] - 1)
        return (sorted_values[..., floor(index)] + sorted_values[..., ceil(index)]) / 2
    valid_count = (~np.isnan(sorted_values)).sum(axis=-1, keepdims=True)
    position = probability * np.maximum(valid_count - 1, 0)
    lower = np.take_along_axis(sorted_values, np.floor(position).astype(int), axis=-1)
    upper = np.take_along_axis(sorted_values, np.ceil(position).astype(int), axis=-1)
    return (lower + upper)[..., 0] / 2


def compute_median(values: np.ndarray) -> np.ndarray:
    """Compute the median along the last axis, ignoring NaN."""
    return compute_quantile(values, 0.5)


def compute_upper_quartile_magnitude(values: np.ndarray) -> np.ndarray:
    """Compute the magnitude that a quarter of the channels, and at least two, equal or exceed.

    A load affects many channels and a gauge fault affects one, so this statistic responds to loads only.

    Args:
        values: One value for each channel, shape (channel, ...).

    Returns:
        The order statistic of the absolute values, shape (...).
    """
    rank = min(len(values), max(2, ceil(len(values) / 4)))
    return np.partition(np.abs(values), -rank, axis=0)[-rank]
