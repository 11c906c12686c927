"""The part of the gauges' changes that neither a load nor common drift gives, against what temperature can do.

The trends learn their tolerances, which are wide under wind and outside the temperatures of a short reference. The
bound here is physical, so it needs no reference.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.periods import HOUR
from morfast.sensing.posterior.observations import group_by_missing_pattern
from morfast.sustained.fast_changes import MAX_KELVINS_PER_ROOT_HOUR
from morfast.sustained.margins import SWING_NS
from morfast.sustained.shapes import GaugeShapes
from morfast.sustained.zero_levels import MIN_JUMP_TO_NOISE_RATIO

SPANS_NS = (2 * HOUR, 4 * HOUR, SWING_NS)
THERMAL_LAG_NS = HOUR
"""The temperatures of this time before a span count towards its range."""
MIN_KELVINS = 4.0
UNMEASURED_KELVINS_FACTOR = 2
"""With no thermometer the trends cannot explain an unusually sensitive gauge either, so the bound is wider."""
DIFFERENTIAL_DRIFT_FRACTION = 1 / 3
"""A gauge's thermal response differs from that of the others by up to this fraction of the free expansion."""
COMMON_DRIFT_RATIO = 2
"""One gauge's own thermal response may be this many times the common one."""
MIN_UNEXPLAINED_FRACTION = 1 / 3
"""A change is thermal if the environmental model leaves less than this fraction of it."""
MIN_RELATIVE_SIZE = 0.5
"""A change below this fraction of a typical load is not reported."""

LOAD_VARIANCE_FRACTION = 0.98
"""The shapes of load are the leading factors that hold this fraction of the prior's variance."""
LOAD_SHAPE_ERROR = 0.25
"""A real load leaves a residual of up to this fraction of its largest reading."""
LONE_LOAD_SHAPE_ERROR = 0.5
"""The same for the error of predicting one gauge from the others."""
MIN_DEGREES_OF_FREEDOM = 3
MIN_REDUNDANCY = 0.2
"""A gauge that keeps less than this fraction of its own change in the residual is not tested alone."""
MIN_ISOLATION_RATIO = 5
"""A residual is one gauge's if its standardised size is this many times the scatter of the others."""


class ResidualFit(NamedTuple):
    """The least-squares fit of the shapes of load and of common drift to changes. An untested gauge has zeros.

    Attributes:
        residuals: The changes minus the fit, shape (row, gauge).
        lone_changes: Each gauge's change minus what the other gauges predict for it, shape (row, gauge).
        is_isolated: Whether that gauge alone accounts for the residuals, shape (row, gauge).
        common_drift: The magnitude of the common drift, fitted without an isolated gauge, shape (row,).
        load: The largest magnitude of the load in the same fit, shape (row,).
        other_residual: The largest residual of the fit without the gauge that fits worst, shape (row,).
    """

    residuals: np.ndarray
    lone_changes: np.ndarray
    is_isolated: np.ndarray
    common_drift: np.ndarray
    load: np.ndarray
    other_residual: np.ndarray


def fit_residuals(changes: np.ndarray, shapes: GaugeShapes) -> ResidualFit:
    """Fit the shapes of load and of common drift to each row.

    Args:
        changes: The scaled changes, shape (row, gauge). NaN is missing.
        shapes: The shapes. A row with fewer than `MIN_DEGREES_OF_FREEDOM` more gauges than shapes gives zeros.
    """
    variances = np.square(shapes.load_factors).sum(axis=0)
    order = np.argsort(-variances)
    factor_count = 1 + np.searchsorted(variances[order].cumsum(), LOAD_VARIANCE_FRACTION * variances.sum())
    design = np.column_stack([shapes.thermal_direction, shapes.load_factors[:, order[:factor_count]]])
    row_count, gauge_count = changes.shape
    fit = ResidualFit(
        residuals=np.zeros(changes.shape),
        lone_changes=np.zeros(changes.shape),
        is_isolated=np.zeros(changes.shape, bool),
        common_drift=np.zeros(row_count),
        load=np.zeros(row_count),
        other_residual=np.zeros(row_count),
    )
    for pattern_rows, missing_gauges in group_by_missing_pattern(changes):
        gauges = np.delete(np.arange(gauge_count), missing_gauges)
        degrees_of_freedom = len(gauges) - design.shape[1]
        if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
            continue
        rows = np.arange(row_count)[pattern_rows]
        cells = np.ix_(rows, gauges)
        inverse = np.linalg.pinv(design[gauges])
        coefficients = changes[cells] @ inverse.T
        residuals = changes[cells] - coefficients @ design[gauges].T
        # With the leverage h, the leave-one-out residual is e / (1 − h), and it accounts for e² / (1 − h) of Σe².
        projector = np.eye(len(gauges)) - design[gauges] @ inverse
        redundancy = np.diag(projector)
        lone_changes = (redundancy >= MIN_REDUNDANCY) * residuals / np.maximum(redundancy, MIN_REDUNDANCY)
        explained_squares = lone_changes * residuals
        other_variance = (np.square(residuals).sum(axis=1, keepdims=True) - explained_squares) / (
            degrees_of_freedom - 1
        )
        is_largest = explained_squares == explained_squares.max(axis=1, keepdims=True)
        fit.residuals[cells] = residuals
        fit.lone_changes[cells] = lone_changes
        fit.is_isolated[cells] = is_largest & (explained_squares > MIN_ISOLATION_RATIO**2 * np.abs(other_variance))
        fit.other_residual[rows] = np.abs(residuals - (is_largest * lone_changes) @ projector).max(axis=1)
        # A lone change would otherwise raise its own bound in proportion, and never pass it.
        coefficients -= (fit.is_isolated[cells] * lone_changes) @ inverse.T
        fit.common_drift[rows] = np.abs(coefficients[:, 0])
        fit.load[rows] = np.abs(coefficients[:, 1:] @ design[gauges, 1:].T).max(axis=1)
    return fit


class BaselineHistory(NamedTuple):
    """The scaled baselines whose changes are tested. Matrices have shape (row, gauge), and NaN is missing.

    Attributes:
        times_ns: Ascending timestamps, shape (row,).
        baselines: The baselines.
        environmental: The part that the environment channels explain, or zero.
        zero_levels: The zero level of `baselines` minus `environmental`.
        temperatures: The readings of the thermometers in kelvins from any origin, with a `DatetimeIndex`.
    """

    times_ns: np.ndarray
    baselines: np.ndarray
    environmental: np.ndarray
    zero_levels: np.ndarray
    temperatures: pd.DataFrame


class SpanTest(NamedTuple):
    """The changes over one span that ends at each row, as multiples of their bounds. Above 1 is not thermal.

    Attributes:
        first_rows: The row at which the span starts, shape (row,).
        lone_ratios: The ratio of each gauge that moved alone, or zero, shape (row, gauge).
        shared_ratios: The ratio that at least two gauges reach, or zero if one gauge moved alone, shape (row,).
    """

    first_rows: np.ndarray
    lone_ratios: np.ndarray
    shared_ratios: np.ndarray


def count_offsets(history: BaselineHistory) -> np.ndarray:
    """Count each gauge's new offsets up to each row: large jumps that moved its zero level or followed its absence."""
    previous = pd.DataFrame(history.baselines).ffill().shift().to_numpy()
    may_be_offset = np.zeros(previous.shape, bool)
    may_be_offset[1:] = np.isnan(history.baselines[:-1]) | (np.diff(history.zero_levels, axis=0) != 0)
    return np.cumsum(may_be_offset & (np.abs(history.baselines - previous) > MIN_RELATIVE_SIZE / 2), axis=0)


def compare_spans(history: BaselineHistory, shapes: GaugeShapes) -> list[SpanTest]:
    """Compare the changes over each of `SPANS_NS` with what temperature can do.

    Args:
        history: The baselines.
        shapes: The shapes of load and drift.
    """
    offset_counts = count_offsets(history)
    levels = history.baselines - history.environmental
    from_zero = fit_residuals(levels - history.zero_levels, shapes).residuals
    min_size = np.maximum(MIN_RELATIVE_SIZE, MIN_JUMP_TO_NOISE_RATIO * shapes.noise)
    tests = []
    for span_ns in SPANS_NS:
        first_rows = np.searchsorted(history.times_ns, history.times_ns - span_ns)
        mask = np.where(offset_counts == offset_counts[first_rows], 1.0, np.nan)
        fit = fit_residuals(mask * (history.baselines - history.baselines[first_rows]), shapes)
        unexplained = fit_residuals(mask * (levels - levels[first_rows]), shapes)
        thermal = DIFFERENTIAL_DRIFT_FRACTION * shapes.drift_per_kelvin * _compute_kelvins(history, span_ns)
        bound = np.maximum(np.hypot(thermal, LOAD_SHAPE_ERROR * fit.load)[:, None], min_size)

        # A change that the environmental model explains is thermal, whatever its size.
        lone_sizes = _limit_magnitudes(fit.lone_changes, unexplained.lone_changes)
        lone_bound = np.maximum(COMMON_DRIFT_RATIO * fit.common_drift, LONE_LOAD_SHAPE_ERROR * fit.load)
        lone_ratios = fit.is_isolated * lone_sizes / np.maximum(bound, lone_bound[:, None])
        # A change back towards the zero level is the end of an unusual load.
        shared_ratios = _limit_magnitudes(fit.residuals, unexplained.residuals, from_zero) / bound
        second_largest = np.sort(shared_ratios, axis=1)[:, -2:].min(axis=1)
        # The fit spreads one gauge's change over the others.
        is_shared = ~fit.is_isolated.any(axis=1) & (fit.other_residual > bound.min(axis=1))
        tests.append(SpanTest(first_rows, lone_ratios, is_shared * second_largest))
    return tests


def _limit_magnitudes(values: np.ndarray, *alternatives: np.ndarray) -> np.ndarray:
    """Return the magnitudes of `values`, up to twice the smallest alternative estimate, or zero if that is far less."""
    magnitudes = np.abs(values)
    smallest = np.min(np.sign(values) * np.array(alternatives), axis=0)
    return np.where(smallest > MIN_UNEXPLAINED_FRACTION * magnitudes, np.minimum(magnitudes, 2 * smallest), 0)


def _compute_kelvins(history: BaselineHistory, span_ns: int) -> np.ndarray:
    """Compute the largest range of any thermometer over the span that ends at each row, or else a bound on it."""
    windows = history.temperatures.rolling(pd.Timedelta(span_ns + THERMAL_LAG_NS), min_periods=2)
    ranges = (windows.max() - windows.min()).max(axis=1)
    ranges = ranges.reindex(pd.to_datetime(history.times_ns), method="nearest", tolerance=pd.Timedelta(THERMAL_LAG_NS))
    unmeasured = UNMEASURED_KELVINS_FACTOR * MAX_KELVINS_PER_ROOT_HOUR * np.sqrt(span_ns / HOUR)
    return np.maximum(np.nan_to_num(ranges.to_numpy(float), nan=unmeasured), MIN_KELVINS)
