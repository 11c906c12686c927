"""A prior over an ensemble of model variants, and its update from a structure's history.

Variants differ mostly by a gain on each field that no gauge measures: a moment is a curvature times a stiffness. Those
gains are divided out before training, and return as a variance in the posterior. The variants also differ in the
regression coefficients of `discrepancy`, so the coefficients of a structure's history are informative about its gains.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

MIN_EVENTS_PER_VARIANT = 30
GAIN_ITERATIONS = 4
GAIN_RANGE = (0.5, 2)
MIN_VARIANTS_FOR_REGRESSION = 8
MAX_PRINCIPAL_COMPONENTS = 3
MAX_VARIANCE_RATIO = 0.9
"""A further principal component is used only if it reduces the leave-one-out variance below this fraction."""
MAX_GAIN_STANDARD_DEVIATIONS = 3


class GainUpdate(NamedTuple):
    """The posterior of a structure's gains. Both arrays have the shape (row, field)."""

    log_gain: np.ndarray
    resolved_fraction: np.ndarray  # of `EnsemblePrior.explained_variance`


def estimate_variant_gains(
    readings: np.ndarray,
    probe_values: np.ndarray,
    probe_fields: np.ndarray,
    variants: np.ndarray,
    is_gauged: np.ndarray,
) -> np.ndarray:
    """Estimate each variant's gain on each ungauged field, by alternating least squares.

    Args:
        readings: The whitened readings about the unloaded state, shape (event, channel).
        probe_values: The values at the probes about the unloaded state, shape (event, probe).
        probe_fields: The field index of each probe, shape (probe,).
        variants: The variant index of each event, shape (event,).
        is_gauged: Whether any sensor measures each field, shape (field,).

    Returns:
        The gains, shape (variant, field), with a geometric mean of 1. They are all 1 if there is only one variant,
        or if a variant has too few events.
    """
    gains = np.ones((variants.max() + 1, len(is_gauged)))
    if len(gains) < 2 or np.bincount(variants).min() < MIN_EVENTS_PER_VARIANT:
        return gains
    # The ridge, nI, stands for noise of unit variance on the readings.
    event_count, channel_count = readings.shape
    ridge_inverse = np.linalg.solve(readings.T @ readings + event_count * np.eye(channel_count), readings.T)
    for field in np.intersect1d(np.flatnonzero(~is_gauged), probe_fields):
        values = probe_values[:, probe_fields == field]
        for _ in range(GAIN_ITERATIONS):
            # One regression is fitted to all variants, and then one gain to each variant.
            predicted = readings @ (ridge_inverse @ (values / gains[variants, field, None]))
            cross_products = np.bincount(variants, (predicted * values).sum(axis=1))
            squared_norms = np.bincount(variants, (predicted * predicted).sum(axis=1))
            field_gains = (cross_products / (squared_norms + 1e-300)).clip(*GAIN_RANGE)
            gains[:, field] = field_gains / np.exp(np.log(field_gains).mean())
    return gains


@dataclass(frozen=True, eq=False)
class EnsemblePrior:
    """A principal component regression of the variants' log gains on their discrepancy coefficients."""

    mean_coefficients: np.ndarray  # (coefficient,)
    principal_directions: np.ndarray  # (component, coefficient), orthonormal
    gain_map: np.ndarray  # (coefficient, field), from centred coefficients to log gains
    explained_variance: np.ndarray  # (field,) the part of the log gains' variance that the coefficients explain
    unexplained_variance: np.ndarray  # (field,)

    @classmethod
    def fit(cls, coefficients: np.ndarray, log_gains: np.ndarray) -> Self:
        """Fit the regression, with each field's number of components chosen by leave-one-out cross-validation.

        Args:
            coefficients: Each variant's `ResidualRegression.coefficients`, shape (variant, coefficient).
            log_gains: Each variant's log gains, with zero mean, shape (variant, field).
        """
        n = len(log_gains)
        mean_coefficients = coefficients.mean(axis=0)
        U, σ, Vt = np.linalg.svd(coefficients - mean_coefficients, full_matrices=False)
        # A new variant is farther from the sample mean than the sampled variants are.
        total_variance = np.square(log_gains).sum(axis=0) / max(n - 1, 1) * (1 + 1 / n + 8 / n**2)

        unexplained_variance = total_variance
        gain_map = np.zeros((coefficients.shape[1], log_gains.shape[1]))
        max_rank = min(MAX_PRINCIPAL_COMPONENTS, int((σ > 1e-9).sum())) if n >= MIN_VARIANTS_FOR_REGRESSION else 0
        for rank in range(1, max_rank + 1):
            scores = U[:, :rank]
            # The leave-one-out residual is the ordinary residual divided by 1 − leverage.
            leverage = 1 / n + np.square(scores).sum(axis=1)
            residuals = log_gains - scores @ scores.T @ log_gains
            leave_one_out_variance = np.square(residuals / (1.001 - leverage[:, None])).mean(axis=0)
            is_better = leave_one_out_variance < MAX_VARIANCE_RATIO * unexplained_variance
            gain_map[:, is_better] = (Vt[:rank].T / σ[:rank] @ scores.T @ log_gains)[:, is_better]
            unexplained_variance = np.where(is_better, leave_one_out_variance, unexplained_variance)
        return cls(
            mean_coefficients=mean_coefficients,
            principal_directions=Vt[: min(MAX_PRINCIPAL_COMPONENTS, n - 1)],
            gain_map=gain_map,
            explained_variance=total_variance - unexplained_variance,
            unexplained_variance=unexplained_variance,
        )

    def remove_variance(self) -> Self:
        """Return the prior of a structure whose gains are known to be 1."""
        zero_variance = np.zeros_like(self.explained_variance)
        return replace(self, explained_variance=zero_variance, unexplained_variance=zero_variance)

    def project_out_ensemble(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the part of the coefficients, shape (row, coefficient), that no variant of the ensemble explains."""
        centred = coefficients - self.mean_coefficients
        return centred - centred @ self.principal_directions.T @ self.principal_directions

    def update_gains(self, coefficients: np.ndarray, error_variance: np.ndarray) -> GainUpdate:
        """Estimate a structure's log gains, shrunk towards zero according to the coefficients' errors.

        Args:
            coefficients: The structure's discrepancy coefficients, shape (row, coefficient).
            error_variance: The variance of each coefficient's error, of the same shape.
        """
        gain_error_variance = error_variance @ self.gain_map**2
        resolved_fraction = self.explained_variance / (self.explained_variance + gain_error_variance + 1e-12)
        log_gain = resolved_fraction * ((coefficients - self.mean_coefficients) @ self.gain_map)
        limit = MAX_GAIN_STANDARD_DEVIATIONS * np.sqrt(self.explained_variance)
        return GainUpdate(log_gain.clip(-limit, limit), resolved_fraction)

    def compute_gain_std(self, resolved_fraction: np.ndarray) -> np.ndarray:
        """Return the standard deviation of the log gains that remains after an update, shape (row, field)."""
        return np.sqrt(self.unexplained_variance + (1 - resolved_fraction) * self.explained_variance)
