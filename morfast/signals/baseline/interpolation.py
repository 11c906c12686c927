"""Linear interpolation and extrapolation of many channels at once."""

import numpy as np


def interpolate_rows(query_time: np.ndarray, time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate every row linearly, as `np.interp` does one. The end values are held outside `time`.

    Args:
        query_time: The times to evaluate, shape (query,).
        time: The ascending times of the values, shape (time,).
        values: The values, shape (row, time).

    Returns:
        The interpolated values, shape (row, query).
    """
    position = np.interp(query_time, time, np.arange(len(time)))
    lower = position.astype(int)
    upper = np.minimum(lower + 1, len(time) - 1)
    return values[:, lower] + (position - lower) * (values[:, upper] - values[:, lower])


def extrapolate_rows(query_time: np.ndarray, time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate every row linearly, and extend it beyond each end by odd reflection about the end point.

    Odd reflection continues a trend for as long as it was observed, and no longer.

    Args:
        query_time: The times to evaluate, shape (query,).
        time: The ascending times of the values, shape (time,).
        values: The values, shape (row, time).

    Returns:
        The interpolated and extrapolated values, shape (row, query).
    """
    result = interpolate_rows(query_time, time, values)
    is_outside = (query_time < time[0]) | (query_time > time[-1])
    reflected_time = np.where(query_time < time[0], 2 * time[0] - query_time, 2 * time[-1] - query_time)
    result[:, is_outside] = 2 * result[:, is_outside] - interpolate_rows(reflected_time[is_outside], time, values)
    return result
