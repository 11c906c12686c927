"""Bayesian separation of a change in the gauges' levels into load and drift.

    r = a·Fξ + c·g + e·ε

Fξ is a load drawn from the model's sensor prior, c·g is thermal drift that the gauges share, and e·ε is each gauge's
own drift. ξ and ε are standard normal, and c is normal with the standard deviation σ. The scales a, σ and e are
unknown, and are summed over on logarithmic grids. The Bayes factor compares a > 0 with a = 0.
"""

from typing import NamedTuple

import numpy as np

from morfast.sensing.posterior.observations import group_by_missing_pattern
from morfast.sustained.shapes import DEFAULT_SCATTER_RATIO, SEASONAL_KELVINS, GaugeShapes

LOAD_SCALES = np.append(0.0, 0.03 * 2.5 ** np.arange(10))
"""The grid of a, in typical loads. The first value is the hypothesis of no load."""
COMMON_DRIFT_KELVINS = 3.0 ** np.arange(6)
"""The grid of σ."""
MIN_SCATTER_TO_NOISE_RATIO = 0.1
"""A baseline averages many samples, so the grid of e starts below the noise."""
MIN_SCATTER = 1e-3
MAX_SCATTER = 100.0

# A scale is log-uniform up to its bound, and its density falls with these powers beyond it.
COMMON_DRIFT_TAIL_EXPONENT = 4
SCATTER_TAIL_EXPONENT = 8
MAX_COMMON_DRIFT_BOUNDS = 4
"""Beyond this many bounds the tail of c is normal, so that no agreement of shape makes a far larger change drift."""
MIN_TAIL_RATIO = 0.01
"""This floor keeps a tail above the subnormal numbers, which are slow."""
MIN_UNBOUNDED_TAIL = 0.03
"""Scatter beyond a seasonal drift is rarer, by down to this factor, but new offsets can have any size."""

DEFAULT_SCATTER_PROBABILITY = 0.02
"""The prior probability that the gauges scatter more than they did in the zero period."""
MAX_UNBOUNDED_SCATTER_PROBABILITY = 0.3
FULL_REDUNDANCY_GAUGE_COUNT = 6
"""The scatter may have any size. With fewer gauges than this that would explain every load, so each gauge fewer makes
it ten times less probable."""

MIN_LOG_WEIGHT = -60.0
MAX_CHUNK_ROW_COUNT = 32
"""The arrays on (row, grid cell) of this many rows fit in the processor's cache."""


class DriftBounds(NamedTuple):
    """The largest plausible drift in each row, in scaled units. Every array has shape (row,).

    Attributes:
        common: The bound of σ.
        recent_common: The gauges scatter at least as if the common drift were this, because they lag differently.
        scatter: The part of the bound of e that does not depend on the common drift.
    """

    common: np.ndarray
    recent_common: np.ndarray
    scatter: np.ndarray


class LoadSeparation(NamedTuple):
    """The evidence for a load, and the posterior of aξ if there is one.

    Attributes:
        log_bayes_factor: The natural logarithm of the odds of a load, shape (row,).
        mean: The posterior mean, shape (row, factor).
        variance: The posterior variance, shape (row, factor).
    """

    log_bayes_factor: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def separate_load(changes: np.ndarray, shapes: GaugeShapes, bounds: DriftBounds) -> LoadSeparation:
    """Separate each row of level changes into load and drift.

    Args:
        changes: The scaled changes r, shape (row, gauge). NaN is missing, and a row with no value gives zeros.
        shapes: The shapes of load and drift.
        bounds: The largest plausible drift in each row.

    Returns:
        The evidence and the posterior of each row.
    """
    shape = (len(changes), shapes.load_factors.shape[1])
    result = LoadSeparation(np.zeros(len(changes)), np.zeros(shape), np.zeros(shape))
    for pattern_rows, missing_gauges in group_by_missing_pattern(changes):
        gauges = np.delete(np.arange(changes.shape[1]), missing_gauges)
        if not len(gauges):
            continue
        grid = _ScaleGrid(shapes, gauges)
        row_indices = np.arange(len(changes))[pattern_rows]
        for start in range(0, len(row_indices), MAX_CHUNK_ROW_COUNT):
            rows = row_indices[start : start + MAX_CHUNK_ROW_COUNT]
            part = grid.separate_rows(changes[np.ix_(rows, gauges)], DriftBounds(*(bound[rows] for bound in bounds)))
            for values, part_values in zip(result, part, strict=True):
                values[rows] = part_values
    return result


def _normalise_rows(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax of each row, and its log-sum-exp. Most weights would underflow, which makes SciPy's slow."""
    maximum = log_weights.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(log_weights - maximum, MIN_LOG_WEIGHT))
    total = weights.sum(axis=1, keepdims=True)
    return weights / total, (maximum + np.log(total))[:, 0]


class _ScaleGrid:
    """The terms that do not depend on the data, for some observed gauges and each cell (a, σ, e) of the grid.

    In the eigenbasis of FFᵀ, D = a²FFᵀ + e²I is diagonal, and the covariance D + σ²ggᵀ is a rank-one update of it.
    """

    def __init__(self, shapes: GaugeShapes, gauges: np.ndarray) -> None:
        factors = shapes.load_factors[gauges]
        eigenvalues, self._basis = np.linalg.eigh(factors @ factors.T)
        self._factors = self._basis.T @ factors
        direction = shapes.thermal_direction[gauges] @ self._basis
        self._shapes = shapes
        self._unbounded_probability = min(
            MAX_UNBOUNDED_SCATTER_PROBABILITY, 10.0 ** (len(gauges) - FULL_REDUNDANCY_GAUGE_COUNT)
        )

        self._min_scatter = max(MIN_SCATTER_TO_NOISE_RATIO * float(np.median(shapes.noise)), MIN_SCATTER)
        scatters = self._min_scatter * 2.0 ** np.arange(np.log2(MAX_SCATTER / self._min_scatter))
        grids = np.meshgrid(LOAD_SCALES, COMMON_DRIFT_KELVINS * shapes.drift_per_kelvin, scatters, indexing="ij")
        a, self._common_std, self._scatter = (grid.ravel() for grid in grids)
        self._unloaded_cell_count = int((a == 0).sum())
        self._load_variance = a[:, None] ** 2
        tail = (SEASONAL_KELVINS * shapes.drift_per_kelvin / 2 / self._scatter) ** 2
        self._unbounded_prior = self._unbounded_probability / len(scatters) * tail.clip(MIN_UNBOUNDED_TAIL, 1)

        self._precision = 1 / (self._load_variance * eigenvalues.clip(min=0) + self._scatter[:, None] ** 2)
        self._weighted_direction = self._precision * direction
        # This is the posterior variance of c.
        self._common_variance = 1 / (self._common_std**-2 + self._weighted_direction @ direction)
        self._log_determinant = np.log(self._common_std**2 / self._common_variance) - np.log(self._precision).sum(1)
        # The posterior variance of aξₖ is a² − a⁴ fₖᵀ(D + σ²ggᵀ)⁻¹fₖ.
        information = self._precision @ self._factors**2
        information -= self._common_variance[:, None] * (self._weighted_direction @ self._factors) ** 2
        self._factor_variance = (self._load_variance - self._load_variance**2 * information).clip(min=0)

    def separate_rows(self, changes: np.ndarray, bounds: DriftBounds) -> LoadSeparation:
        rotated = changes @ self._basis
        score = rotated @ self._weighted_direction.T
        common = score * self._common_variance
        log_likelihood = -0.5 * (rotated**2 @ self._precision.T - score * common + self._log_determinant)
        log_joint = log_likelihood + self._compute_log_prior(common, bounds)

        loaded = slice(self._unloaded_cell_count, None)
        weights, loaded_evidence = _normalise_rows(log_joint[:, loaded])
        _, unloaded_evidence = _normalise_rows(log_joint[:, : loaded.start])
        log_bayes_factor = loaded_evidence - np.log(len(LOAD_SCALES) - 1) - unloaded_evidence
        # In each cell the posterior mean of aξ is a²FᵀD⁻¹(r − ĉg).
        load_variance = self._load_variance[loaded]
        mean = rotated * (weights @ (load_variance * self._precision[loaded]))
        mean -= (weights * common[:, loaded]) @ (load_variance * self._weighted_direction[loaded])
        return LoadSeparation(log_bayes_factor, mean @ self._factors, weights @ self._factor_variance[loaded])

    def _compute_log_prior(self, common: np.ndarray, bounds: DriftBounds) -> np.ndarray:
        """Compute the log prior of σ and e, up to a constant in each row. The bounds of e follow ĉ."""
        # Single precision is enough for a prior, and faster.
        scatter = self._scatter.astype(np.float32)
        thermal_amplitude = np.maximum(np.abs(common), bounds.recent_common[:, None], dtype=np.float32)
        min_bound = (bounds.scatter[:, None] + self._min_scatter).astype(np.float32)
        prior = np.zeros(common.shape, np.float32)
        for probability, ratio in (
            (DEFAULT_SCATTER_PROBABILITY, DEFAULT_SCATTER_RATIO),
            (1 - DEFAULT_SCATTER_PROBABILITY - self._unbounded_probability, self._shapes.scatter_ratio),
        ):
            bound = ratio * thermal_amplitude + min_bound
            tail = np.clip(bound / scatter, MIN_TAIL_RATIO, 1) ** SCATTER_TAIL_EXPONENT
            lower_bound = self._shapes.min_scatter_ratio * thermal_amplitude + self._min_scatter
            prior += probability * tail * np.minimum(scatter / lower_bound, 1) ** 2 / np.log2(1 + bound / lower_bound)
        prior += self._unbounded_prior
        common_ratio = np.minimum(bounds.common[:, None] / self._common_std, 1, dtype=np.float32)
        excess = np.maximum(np.abs(common) / bounds.common[:, None] - MAX_COMMON_DRIFT_BOUNDS, 0)
        return np.log(prior) + COMMON_DRIFT_TAIL_EXPONENT * np.log(common_ratio) - excess**2 / 2
