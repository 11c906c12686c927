"""Spectra of wind, waves, footfall and machines, and Gaussian loads that have them.

Each shape is a function of x = frequency × period, up to a factor.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.integrate import cumulative_trapezoid

from morfast.settings.modes import SpectrumName

JONSWAP_PEAK_ENHANCEMENT = 3.3
HARMONIC_RELATIVE_WIDTH = 0.03
"""The standard deviation of a harmonic load's frequency within one record, over its mean."""

_GRID = np.geomspace(1e-6, 1e6, 2**15)


def _compute_kaimal(x: np.ndarray) -> np.ndarray:
    """The turbulence spectrum of IEC 61400-1, whose period is the length scale over the mean wind speed."""
    return (1 + 6 * x) ** (-5 / 3)


def _compute_jonswap(x: np.ndarray) -> np.ndarray:
    """The spectrum of a developing sea, whose period is that of its peak."""
    width = np.where(x < 1, 0.07, 0.09)
    return x**-5 * np.exp(-1.25 * x**-4) * JONSWAP_PEAK_ENHANCEMENT ** np.exp(-0.5 * ((x - 1) / width) ** 2)


def _compute_harmonic(x: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * ((x - 1) / HARMONIC_RELATIVE_WIDTH) ** 2)


def _compute_white(x: np.ndarray) -> np.ndarray:
    return (x < 1).astype(float)


_SHAPES: dict[SpectrumName, Callable[[np.ndarray], np.ndarray]] = {
    "kaimal": _compute_kaimal,
    "jonswap": _compute_jonswap,
    "harmonic": _compute_harmonic,
    "white": _compute_white,
}


def compute_variance_fractions(spectrum: SpectrumName, period: float, edges_hz: np.ndarray) -> np.ndarray:
    """Compute the fraction of a load's variance in each band of frequency.

    Args:
        spectrum: The shape of the spectrum.
        period: Its period, in seconds.
        edges_hz: The increasing edges of the bands, shape (band + 1,).
    """
    return np.diff(np.interp(edges_hz * period, _GRID, _integrate_shape(spectrum)))


def draw_fourier_coefficients(
    spectrum: SpectrumName, period: float, frame_count: int, rate_hz: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw a periodic Gaussian load of unit variance, less its part above the Nyquist frequency.

    Args:
        spectrum: The shape of the spectrum.
        period: Its period, in seconds.
        frame_count: The even number of frames after which the load repeats.
        rate_hz: The frame rate.
        rng: The generator of the amplitudes and phases.

    Returns:
        The coefficients for `irfft` with `norm="forward"`, shape (frame_count / 2 + 1,). The variance below the lowest
        frequency is a random constant.
    """
    band_count = frame_count // 2
    edges_hz = (np.arange(band_count + 1) - 0.5) * rate_hz / frame_count
    std = np.sqrt(compute_variance_fractions(spectrum, period, edges_hz))
    normals = rng.standard_normal((2, band_count))
    coefficients = std * (normals[0] + 1j * normals[1]) / 2
    coefficients[0] = std[0] * normals[0, 0]
    return np.append(coefficients, 0)


@cache
def _integrate_shape(spectrum: SpectrumName) -> np.ndarray:
    """Return the fraction of the variance below each x of `_GRID`."""
    cumulative = cumulative_trapezoid(_SHAPES[spectrum](_GRID), _GRID, initial=0)
    return cumulative / cumulative[-1]
