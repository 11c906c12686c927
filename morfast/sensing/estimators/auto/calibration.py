"""Two calibrators of standardised errors: a factor on each frame's std, and then each field's scale and tails."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from morfast.sensing.estimators.auto.amortised import AmortisedEstimate
from morfast.sensing.posterior.coefficients import TailCalibration
from morfast.sensing.posterior.scale_mixture import TAIL_WEIGHT_GRID, compute_mixture_quantiles
from morfast.sensing.scores import ACE_COVERAGES, NOMINAL_COVERAGES

CALIBRATION_FEATURE_COUNT = 5
MAX_STD_KNOTS = 6
EVENTS_PER_STD_KNOT = 40
MAX_TAIL_KNOTS = 5
EVENTS_PER_TAIL_KNOT = 120
COVERAGE_TOLERANCES = np.r_[np.full(len(ACE_COVERAGES), 0.01), 0.004, 0.002]
"""The acceptable error in each of `NOMINAL_COVERAGES`, which sets its weight in the fit of the tails."""
COVERAGE_STEP = 1e-3
"""The step of the finite difference that gives the derivative of the coverage."""


def compute_calibration_features(
    estimate: AmortisedEstimate, noise_variance: np.ndarray, missing_fraction: np.ndarray
) -> np.ndarray:
    """Compute the regressors of `StdCalibrator`.

    Args:
        estimate: The uncalibrated estimate.
        noise_variance: The noise variance of each frame, shape (frame,).
        missing_fraction: The fraction of each frame's readings that is missing, shape (frame,).

    Returns:
        The features, shape (frame, CALIBRATION_FEATURE_COUNT). The first is the log amplitude.
    """
    log_amplitude = np.log(estimate.amplitude)
    log_relative_std = np.log(estimate.std[:, :-1].mean(axis=1) / estimate.amplitude)
    return np.c_[log_amplitude, log_relative_std, np.log(noise_variance), missing_fraction, np.sqrt(missing_fraction)]


@dataclass(frozen=True, eq=False)
class StdCalibrator:
    """A factor on each frame's std, whose log is piecewise linear in the first feature and linear in the others."""

    knots: np.ndarray  # (knot,) log amplitudes
    feature_ranges: np.ndarray  # (2, feature): the lower and upper limits, beyond which the factor is constant
    coefficients: np.ndarray  # (knot + feature − 1,)

    @classmethod
    def create_identity(cls) -> Self:
        """Create the calibrator whose factor is always 1."""
        return cls(np.zeros(1), np.zeros((2, CALIBRATION_FEATURE_COUNT)), np.zeros(CALIBRATION_FEATURE_COUNT))

    @classmethod
    def fit(cls, features: np.ndarray, standardised_errors: np.ndarray, event_count: int) -> Self:
        """Fit a ridge regression to the centred log of each frame's mean absolute standardised error.

        Args:
            features: The result of `compute_calibration_features`, shape (frame, feature).
            standardised_errors: The errors divided by their predicted std, shape (frame, probe).
            event_count: The number of distinct events behind the frames. Fewer events give fewer knots.
        """
        knot_count = int(np.clip(event_count // EVENTS_PER_STD_KNOT, 2, MAX_STD_KNOTS))
        levels = np.linspace(0, 1, knot_count)
        # The knots are denser at low amplitudes, and the small offset keeps them distinct.
        knots = np.quantile(features[:, 0], 0.005 + 0.99 * levels**1.5) + 1e-6 * levels
        calibrator = cls(knots, np.quantile(features, [0.002, 0.998], axis=0), coefficients=np.empty(0))
        # β = (XᵀX + I)⁻¹ Xᵀ(y − ȳ)
        X = calibrator._build_design_matrix(features)
        y = np.log(np.abs(standardised_errors).mean(axis=1) + 1e-6)
        coefficients = np.linalg.solve(X.T @ X + np.eye(X.shape[1]), X.T @ (y - y.mean()))
        return replace(calibrator, coefficients=coefficients)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the factor on the std of each frame, shape (frame,)."""
        return np.exp(self._build_design_matrix(features) @ self.coefficients).astype(np.float32)

    def _build_design_matrix(self, features: np.ndarray) -> np.ndarray:
        centred_features = features.clip(*self.feature_ranges) - self.feature_ranges.mean(axis=0)
        return np.hstack([_evaluate_hat_functions(features[:, 0], self.knots), centred_features[:, 1:]])


@dataclass(frozen=True, eq=False)
class TailCalibrator:
    """Each field's factor on the std and its tail weight, as piecewise linear functions of one feature of a frame."""

    knots: np.ndarray  # (knot,)
    std_factor: np.ndarray  # (knot, field)
    tail_weight: np.ndarray  # τ, (knot, field)

    @classmethod
    def create_identity(cls, field_count: int) -> Self:
        """Create the calibrator that leaves the errors Gaussian and their std unchanged."""
        return cls(np.zeros(1), np.ones((1, field_count)), np.zeros((1, field_count)))

    @classmethod
    def fit(
        cls, feature: np.ndarray, standardised_errors: np.ndarray, field_masks: list[np.ndarray], event_count: int
    ) -> Self:
        """Fit the scale mixture to each field, in equally large groups of frames that are sorted by the feature.

        Args:
            feature: The feature of each frame, shape (frame,).
            standardised_errors: The errors divided by their predicted std, shape (frame, probe).
            field_masks: For each field, which probes calibrate it, shape (probe,).
            event_count: The number of distinct events behind the frames. Fewer events give fewer groups.
        """
        knot_count = int(np.clip(event_count // EVENTS_PER_TAIL_KNOT, 1, MAX_TAIL_KNOTS))
        groups = np.array_split(np.argsort(feature), knot_count)
        std_factor = np.empty((knot_count, len(field_masks)))
        tail_weight = np.empty((knot_count, len(field_masks)))
        for knot, rows in enumerate(groups):
            for field, mask in enumerate(field_masks):
                errors = standardised_errors[np.ix_(rows, mask)]
                std_factor[knot, field], tail_weight[knot, field] = _fit_scale_mixture(errors)
        knots = np.array([np.median(feature[rows]) for rows in groups])
        return cls(knots, std_factor, tail_weight)

    def predict(self, feature: np.ndarray) -> TailCalibration:
        """Interpolate the calibration at each frame's feature, shape (frame,)."""
        knot_weights = _evaluate_hat_functions(feature, self.knots)
        return TailCalibration(
            std_factor=(knot_weights @ self.std_factor).astype(np.float32),
            tail_weight=(knot_weights @ self.tail_weight).astype(np.float32),
        )


def _evaluate_hat_functions(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the piecewise linear basis functions at `x`, shape (len(x), knot). They are constant beyond the knots."""
    return np.column_stack([np.interp(x, knots, knot_values) for knot_values in np.eye(len(knots))])


def _fit_scale_mixture(standardised_errors: np.ndarray) -> TailCalibration:
    """Return the scalar factor and tail weight whose central intervals come closest to their nominal coverage."""
    log_bounds = _compute_log_half_widths(NOMINAL_COVERAGES)
    # The weight of a bound is the squared change in coverage that an error in it would cause, in tolerances.
    coverage_slopes = COVERAGE_STEP / (_compute_log_half_widths(NOMINAL_COVERAGES + COVERAGE_STEP) - log_bounds)
    weights = (coverage_slopes / COVERAGE_TOLERANCES) ** 2
    log_ratios = np.log(np.quantile(np.abs(standardised_errors), NOMINAL_COVERAGES) + 1e-6) - log_bounds
    # For each τ the best log factor is a weighted mean, and the best τ leaves the smallest weighted variance.
    log_factors = np.average(log_ratios, axis=1, weights=weights)
    best_index = np.average((log_ratios - log_factors[:, None]) ** 2, axis=1, weights=weights).argmin()
    return TailCalibration(np.exp(log_factors[best_index]), TAIL_WEIGHT_GRID[best_index])


def _compute_log_half_widths(coverages: np.ndarray) -> np.ndarray:
    """Return the log of the upper bound of each central interval, shape (τ, coverage)."""
    return np.log(compute_mixture_quantiles(TAIL_WEIGHT_GRID, (1 + coverages) / 2), dtype=float)
