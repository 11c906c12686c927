"""The distribution of a standardised error: a Gaussian scale mixture with unit variance.

The error is s(τ, η) ξ, where η and ξ are independent and standard normal. The tail weight τ = 0 gives the normal
distribution, and a larger τ gives heavier tails.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

TAIL_WEIGHT_GRID = np.linspace(0, 0.7, 51)
"""The values of τ at which the quantiles are tabulated."""

# Expectations over η use Gauss-Hermite quadrature.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(48)


class _QuantileCurve(NamedTuple):
    normal_scores: np.ndarray
    quantiles: np.ndarray


def compute_mixing_scale(τ: np.ndarray, η: np.ndarray) -> np.ndarray:
    """Compute s(τ, η) = exp(τ g(η)) / rms(τ), whose mean square over η is 1.

    Args:
        τ: The tail weights.
        η: Standard normal draws that broadcast against `τ`.
    """
    rms = np.interp(τ, TAIL_WEIGHT_GRID, _tabulate_rms()).astype(np.result_type(τ, η))
    return np.exp(τ * _add_skew(η)) / rms


def compute_mixture_quantiles(τ: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Interpolate the quantiles of the standardised error.

    Args:
        τ: The tail weights, of any shape.
        levels: The probabilities, shape (level,).

    Returns:
        The quantiles, shape (*τ.shape, level).
    """
    table = _tabulate_quantiles(tuple(levels))
    grid_step = TAIL_WEIGHT_GRID[1]
    positions = (τ / grid_step).clip(max=len(TAIL_WEIGHT_GRID) - 1.001).astype(np.float32)
    lower_indices = positions.astype(int)
    return table[lower_indices] + (positions % 1)[..., None] * np.diff(table, axis=0)[lower_indices]


def _add_skew(η: np.ndarray) -> np.ndarray:
    """Return g(η). The log-normal scale that g(η) = η would give has too few very large errors."""
    return η + 0.4 * η.clip(0, 3) ** 2


def _compute_cdf(τ: float, errors: np.ndarray) -> np.ndarray:
    return ndtr(errors[..., None] / compute_mixing_scale(np.asarray(τ), _NODES)) @ _WEIGHTS / _WEIGHTS.sum()


@cache
def _tabulate_rms() -> np.ndarray:
    return np.sqrt(np.exp(2 * TAIL_WEIGHT_GRID[:, None] * _add_skew(_NODES)) @ _WEIGHTS / _WEIGHTS.sum())


@lru_cache(16)
def _tabulate_quantiles(levels: tuple[float, ...]) -> np.ndarray:
    """Return the quantiles on (τ, level). Those for τ = 0 are exact."""
    normal_scores = ndtri(levels)
    rows = [np.interp(normal_scores, curve.normal_scores, curve.quantiles) for curve in _tabulate_curves()[1:]]
    return np.array([normal_scores, *rows], np.float32)


@cache
def _tabulate_curves() -> list[_QuantileCurve]:
    """Tabulate quantiles against normal scores, in which they are nearly linear even far into the tails."""
    negative_quantiles = -np.geomspace(400, 1e-4, 240)
    quantiles = np.r_[negative_quantiles, -negative_quantiles[::-1]]
    curves = []
    for τ in TAIL_WEIGHT_GRID:
        negative_scores = ndtri(_compute_cdf(τ, negative_quantiles).clip(min=1e-300))
        curves.append(_QuantileCurve(np.r_[negative_scores, -negative_scores[::-1]], quantiles))
    return curves
