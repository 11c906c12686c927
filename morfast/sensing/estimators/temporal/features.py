"""The temporal network's inputs, from the frame-wise inputs on a grid of columns.

Columns that are `stride` apart are one interval apart, whether they are readings at a multiple of the network's rate or
the interleaved excerpts of a batch. Beyond both ends of the grid there are no frames.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from morfast.sensing.estimators.auto.amortised import LOG_AMPLITUDE_RANGE, FeatureExtractor, NetworkInputs

AMPLITUDE_RADIUS = 8
AMPLITUDE_KERNEL = np.hanning(2 * AMPLITUDE_RADIUS + 3)[1:-1]
SCALAR_FEATURE_COUNT = 3
"""The last frame-wise features, of which the first is the log amplitude, are not divided by the amplitude."""
MOTION_LAGS = (1, 4, 16)
MOTION_RADIUS = 40
NOISE_MOTION = 0.4
"""The motion that is assumed of readings that are only noise. It is about that of slow traffic."""
TINY = 1e-12


class GridInputs(NamedTuple):
    """The frame-wise inputs of every column, relative to an amplitude that is smooth in time."""

    inputs: NetworkInputs
    is_present: np.ndarray  # (column,) whether the column has a frame with a reading
    stride: int


class Motion(NamedTuple):
    """How much the readings around each column tell beyond its own frame. Both arrays have the shape (column,)."""

    change: np.ndarray  # the signal's change over `MOTION_LAGS`: 0 for a standing load, and 1 for independent frames
    coverage: np.ndarray  # the fraction of the neighbouring columns that have a frame


def extract_grid_inputs(
    extractor: FeatureExtractor, readings: np.ndarray, noise_variance: np.ndarray, is_present: np.ndarray, stride: int
) -> GridInputs:
    """Compute the frame-wise inputs, and average their amplitude over the neighbouring frames.

    Args:
        extractor: The map from readings to frame-wise inputs.
        readings: The whitened readings, shape (column, channel). They are ignored where `is_present` is false.
        noise_variance: The noise variance, shape (column,).
        is_present: Whether each column has a frame with a reading.
        stride: The number of columns in one interval.
    """
    if not is_present.all():
        readings = np.where(is_present[:, None], readings, extractor.origin_readings)
    inputs = extractor.extract_features(readings, noise_variance)
    energy = _convolve_columns(np.square(inputs.amplitude[:, 0]) * is_present, AMPLITUDE_KERNEL, stride)
    total_weight = _convolve_columns(is_present, AMPLITUDE_KERNEL, stride)
    amplitude = np.sqrt((energy + TINY) / (total_weight + TINY), dtype=np.float32)[:, None]
    inputs.features[:, :-SCALAR_FEATURE_COUNT] *= inputs.amplitude / amplitude
    inputs.features[:, -SCALAR_FEATURE_COUNT] = np.log(amplitude[:, 0]).clip(*LOG_AMPLITUDE_RANGE)
    return GridInputs(inputs._replace(amplitude=amplitude), is_present, stride)


def compute_motion(
    extractor: FeatureExtractor, grid: GridInputs, noise_variance: np.ndarray, lags: tuple[int, ...] = MOTION_LAGS
) -> Motion:
    """Compare the energy of the innovations' changes, less their noise, with the energy of the innovations.

    Args:
        extractor: The map that gave `grid`.
        grid: The inputs.
        noise_variance: The noise variance, shape (column,).
        lags: The lags of the changes, in intervals.
    """
    inputs, is_present, stride = grid
    z = inputs.features[:, : len(extractor.origin_readings)] * inputs.amplitude
    energy = np.einsum("fc,fc->f", z, z)
    ρ = extractor.gaussian.spectrum.eigenvalues
    levels, level_indices = np.unique(noise_variance, return_inverse=True)
    noise_energy = (levels * (ρ / np.square(ρ + levels[:, None])).sum(axis=1))[level_indices]

    change_energy, pair_energy = np.zeros((2, len(z)))
    for shift in np.multiply(lags, stride):
        is_pair = is_present[shift:] & is_present[:-shift]
        mean_energy = (energy[shift:] + energy[:-shift]) / 2
        products = np.einsum("fc,fc->f", z[shift:], z[:-shift])
        change_energy[shift:] += is_pair * (mean_energy - products - (1 - NOISE_MOTION) * noise_energy[shift:])
        pair_energy[shift:] += is_pair * mean_energy
    kernel = np.full(2 * MOTION_RADIUS + 1, 1 / (2 * MOTION_RADIUS + 1))
    change_sum, pair_sum, coverage = (
        _convolve_columns(values, kernel, stride) for values in (change_energy, pair_energy, is_present)
    )
    return Motion(change_sum / (pair_sum + TINY), coverage)


def _convolve_columns(values: np.ndarray, kernel: np.ndarray, stride: int) -> np.ndarray:
    """Convolve `values`, shape (column,), with a centred `kernel` whose taps are `stride` columns apart."""
    padded = np.zeros(-(-len(values) // stride) * stride)
    padded[: len(values)] = values
    return ndimage.convolve1d(padded.reshape(-1, stride), kernel, axis=0, mode="constant").ravel()[: len(values)]
