"""The sustained load in one period, from the gauges' baselines.

The change from the zero level, less what the environment explains, is split into a held load that arrived fast, a
remainder that has the shape of a load, and drift.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from morfast.periods import DAY, HOUR, MINUTE, Period
from morfast.sustained.fast_changes import HeldLoad, track_held_load
from morfast.sustained.margins import SWING_NS
from morfast.sustained.separation import DriftBounds, separate_load
from morfast.sustained.shapes import DEFAULT_SCATTER_RATIO, SEASONAL_KELVINS, GaugeShapes
from morfast.sustained.zero_levels import Rezeroing, mask_isolated_changes, track_zero_levels
from morfast.trends.regression import MAD_TO_STD

LAG_SWING_FRACTION = 0.3
"""Unequal lags of up to two hours scatter the gauges as much as this fraction of the daily swing does."""
ENVIRONMENT_ERROR_FRACTION = 0.3
"""The environmental model may be wrong by this fraction of the swing that it explains."""
ENVIRONMENT_STD_COUNT = 3
REFERENCE_AGE_RANGE_NS = (16 * HOUR, 32 * HOUR)
"""A default reference may contain a load, which is learnt as a thermal response until a daily cycle separates them. The
gauges' differences in thermal response gain their weight over these ages."""

MIN_LOAD_TO_NOISE_RATIO = 2.0
MIN_RELATIVE_LOAD = 0.03
"""A load below both of these, in noise and in typical loads, is within the error of a baseline. Twice that counts in
full."""
LOG_BAYES_FACTOR_RANGE = (3.0, 5.0)
"""The weight of a load rises from 0 to 1 over these odds, which are 20 and 150 to 1."""
DECISIVE_LOG_BAYES_FACTOR = 8.0
MIN_UNRESOLVED_LOG_BAYES_FACTOR = -1.0
"""At lower odds, 1 to 3, a change is drift."""
EVIDENCE_WINDOW_NS = 15 * MINUTE
"""Evidence that is not decisive is averaged over this time, so that a weight that fluctuates adds no fatigue cycles."""
MISFIT_RATIO_RANGE = (0.25, 0.5)
"""The weight of a load falls from 1 to 0 over these ratios of the unexplained scatter to the load."""
MIN_GAUGES_FOR_MEDIAN = 4
FEW_GAUGES_ISOLATION_RATIO = 20


class GaugeLevels(NamedTuple):
    """The scaled baselines of the gauges. Every row has a level of at least one gauge.

    Attributes:
        times_ns: Ascending timestamps, shape (row,).
        levels: The baselines minus `environmental`, shape (row, gauge). NaN is missing or excluded.
        environmental: The part that the environment channels explain, or zero, shape (row, gauge).
        environmental_std: The typical error of that part, shape (row,). It is infinite where there is no model.
    """

    times_ns: np.ndarray
    levels: np.ndarray
    environmental: np.ndarray
    environmental_std: np.ndarray


class SustainedState(NamedTuple):
    """What one period passes to the next: the scaled zero levels, shape (gauge,), and the held load."""

    zero: np.ndarray
    held: HeldLoad

    @classmethod
    def from_zero_levels(cls, levels: np.ndarray, shapes: GaugeShapes) -> Self:
        """Create the unloaded state from the levels of a zero period, shape (row, gauge)."""
        zeros = np.zeros(shapes.load_factors.shape[1])
        return cls(pd.DataFrame(levels).median().to_numpy(), HeldLoad(zeros, zeros))


class SustainedLoad(NamedTuple):
    """The sustained load, as factors of `GaugeShapes.load_factors`. It is exactly zero where there is no evidence.

    Attributes:
        times_ns: The timestamps, shape (row,).
        mean: The load, shape (row, factor).
        variance: Its variance, which allows for drift, shape (row, factor).
        unresolved: The further change that may be load or drift, shape (row, factor).
        state: The state at the end of the period.
        zero_levels: The zero levels in every row of the record, margins included, shape (record row, gauge).
    """

    times_ns: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    unresolved: np.ndarray
    state: SustainedState
    zero_levels: np.ndarray


def estimate_sustained_load(
    record: GaugeLevels,
    period: Period,
    shapes: GaugeShapes,
    state: SustainedState,
    zero_time_ns: int,
    rezeroings: Sequence[Rezeroing] = (),
    default_reference_ns: int | None = None,
) -> SustainedLoad:
    """Estimate the sustained load in a period.

    Args:
        record: The levels from `LOOK_BACK_NS` before the period to `LOOK_AHEAD_NS` after it.
        period: The period.
        shapes: The shapes of load and drift.
        state: The state at the start of the period.
        zero_time_ns: The time of the zero level, since which the gauges have drifted.
        rezeroings: The stated changes of offset since the period before.
        default_reference_ns: The start of the environmental model's reference, or None if the user has stated one.

    Returns:
        The load in each row of `record` within the period.
    """
    times_ns = record.times_ns
    rows = range(*np.searchsorted(times_ns, [period.start, period.end]))
    if not rows:
        empty = np.zeros((0, len(state.held.mean)))
        return SustainedLoad(times_ns[:0], empty, empty, empty, state, np.tile(state.zero, (len(times_ns), 1)))
    inside = slice(rows.start, rows.stop)
    zero_levels = track_zero_levels(times_ns, record.levels, shapes, state.zero, rows.start, rezeroings)
    changes = record.levels - zero_levels + _compute_insignificant_response(record, shapes, default_reference_ns)
    held, final_held = track_held_load(times_ns, changes, shapes, state.held, rows)

    record = record._replace(environmental=_remove_offsets(record, rezeroings))
    min_load = _compute_min_load(record, shapes)[inside]
    remainder = changes[inside] - held.mean @ shapes.load_factors.T
    if len(state.zero) >= MIN_GAUGES_FOR_MEDIAN:
        remainder = mask_isolated_changes(remainder, np.abs(remainder - _compute_row_medians(remainder)[:, None]))
    else:
        # Drift and load can cancel at one of a few gauges for a while, so any recent change of a gauge counts.
        amplitudes = _roll(times_ns, np.abs(changes), SWING_NS).max().to_numpy()[inside]
        remainder = mask_isolated_changes(remainder, amplitudes, FEW_GAUGES_ISOLATION_RATIO)
    is_held = held.mean.any(axis=1)
    remainder[~is_held & ~(np.abs(remainder) > min_load).any(axis=1)] = np.nan
    bounds = DriftBounds(*(bound[inside] for bound in _compute_drift_bounds(record, changes, shapes, zero_time_ns)))
    separation = separate_load(remainder, shapes, bounds)

    relative_load = (np.abs(separation.mean @ shapes.load_factors.T) / min_load).max(axis=1)
    significance = np.clip(relative_load - 1, 0, 1)
    evidence = _smooth_evidence(times_ns[inside], separation.log_bayes_factor)
    has_witness = np.isfinite(remainder).sum(axis=1) > 1
    weight = (significance * has_witness * np.interp(evidence, LOG_BAYES_FACTOR_RANGE, [0, 1]))[:, None]
    weight *= _compute_fit_weight(remainder, separation.mean, shapes, bounds)[:, None]
    # A load that is known to be present also varies, so the remainder then needs no more than its own probability.
    probability = (has_witness * expit(separation.log_bayes_factor))[:, None]
    weight = np.maximum(weight, is_held[:, None] * probability)
    unresolved_weight = (significance * (evidence > MIN_UNRESOLVED_LOG_BAYES_FACTOR))[:, None] - weight
    # This is the mean square error of the estimate if the remainder is load with that probability.
    probability = np.maximum(probability, weight)
    squared_bias = probability * (1 - weight) ** 2 + (1 - probability) * weight**2
    return SustainedLoad(
        times_ns=times_ns[inside],
        mean=held.mean + weight * separation.mean,
        variance=held.variance + probability * separation.variance + squared_bias * separation.mean**2,
        unresolved=unresolved_weight.clip(min=0) * separation.mean,
        state=SustainedState(zero_levels[rows.stop - 1], final_held),
        zero_levels=zero_levels,
    )


def _roll(times_ns: np.ndarray, values: np.ndarray, width_ns: int, center: bool = False) -> pd.api.typing.Rolling:
    return pd.DataFrame(values, pd.to_datetime(times_ns)).rolling(pd.Timedelta(width_ns), center=center)


def _compute_swing(times_ns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Compute the largest range of any column over the preceding `SWING_NS`, shape (row,)."""
    windows = _roll(times_ns, values, SWING_NS)
    return np.nan_to_num((windows.max() - windows.min()).to_numpy()).max(axis=1)


def _compute_row_medians(values: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(values), axis=1).filled(0.0)


def _compute_insignificant_response(
    record: GaugeLevels, shapes: GaugeShapes, default_reference_ns: int | None
) -> np.ndarray:
    """Compute the part of the gauges' differences in thermal response that James-Stein shrinkage takes for error.

    Subtracting it would add the error of the environmental model to the load.
    """
    differences = shapes.remove_common_drift(record.environmental)
    mean_square = np.square(differences).mean(axis=1)
    error_variance = np.nan_to_num(np.square(record.environmental_std), posinf=0)
    fraction = error_variance / np.maximum(np.maximum(mean_square, error_variance), np.finfo(float).tiny)
    if default_reference_ns is not None:
        ages_ns = record.times_ns - default_reference_ns
        fraction = np.maximum(fraction, np.interp(ages_ns, REFERENCE_AGE_RANGE_NS, [1, 0]))
    return fraction[:, None] * differences


def _remove_offsets(record: GaugeLevels, rezeroings: Sequence[Rezeroing]) -> np.ndarray:
    """Return the environmental part without the new offsets that it includes, which are no part of its swing."""
    increments = np.diff(record.environmental, axis=0, prepend=record.environmental[:1])
    increments = np.nan_to_num(mask_isolated_changes(increments, np.abs(increments)))
    for time_ns, gauge_mask in rezeroings:
        row = np.searchsorted(record.times_ns, time_ns)
        increments[row : row + 1, gauge_mask] = 0
    return increments.cumsum(axis=0)


def _compute_min_load(record: GaugeLevels, shapes: GaugeShapes) -> np.ndarray:
    """Compute the smallest load that counts, shape (row, gauge). A thermal response may have the shape of a load."""
    thermal_swing = _compute_swing(record.times_ns, shapes.remove_common_drift(record.environmental))
    baseline_error = np.maximum(MIN_LOAD_TO_NOISE_RATIO * shapes.noise, MIN_RELATIVE_LOAD)
    return np.maximum(baseline_error, ENVIRONMENT_ERROR_FRACTION * thermal_swing[:, None])


def _compute_drift_bounds(
    record: GaugeLevels, changes: np.ndarray, shapes: GaugeShapes, zero_time_ns: int
) -> DriftBounds:
    times_ns = record.times_ns
    environment_error = ENVIRONMENT_ERROR_FRACTION * _compute_swing(times_ns, record.environmental)
    unexplained = shapes.drift_per_kelvin + environment_error + ENVIRONMENT_STD_COUNT * record.environmental_std
    common_swing = _compute_swing(times_ns, _compute_row_medians(changes[:, shapes.thermal_direction > 0]))
    # A gauge's own drift is a random walk of up to its noise in a day.
    random_walk = np.median(shapes.noise) * np.sqrt(np.abs(times_ns - zero_time_ns) / DAY)
    return DriftBounds(
        common=np.minimum(SEASONAL_KELVINS * shapes.drift_per_kelvin, unexplained),
        recent_common=LAG_SWING_FRACTION * common_swing + environment_error,
        scatter=random_walk,
    )


def _compute_fit_weight(changes: np.ndarray, load: np.ndarray, shapes: GaugeShapes, bounds: DriftBounds) -> np.ndarray:
    """Compute a weight that falls from 1 to 0 as the change that neither load nor drift explains approaches the load.

    The Bayes factor takes such a residual for independent errors of the gauges. Creep, moisture and a season's thermal
    gradient move neighbouring gauges alike, so that a part of them fits a load and is no evidence of one.

    Args:
        changes: The scaled changes, shape (row, gauge). NaN is missing.
        load: The fitted factors, shape (row, factor).
        shapes: The shapes of load and drift.
        bounds: The largest plausible drift in each row.

    Returns:
        The weights, shape (row,).
    """
    fitted = load @ shapes.load_factors.T
    drift = changes - fitted
    is_main = shapes.thermal_direction > 0
    common = _compute_row_medians(drift[:, is_main])
    # The median ignores a few faulty gauges.
    scatter = MAD_TO_STD * _compute_row_medians(np.abs(drift - common[:, None] * shapes.thermal_direction))
    max_scatter = DEFAULT_SCATTER_RATIO * np.maximum(np.abs(common), bounds.recent_common) + bounds.scatter
    load_rms = np.sqrt(np.square(fitted).mean(axis=1))
    return np.interp((scatter - max_scatter) / np.maximum(load_rms, MIN_RELATIVE_LOAD), MISFIT_RATIO_RANGE, [1, 0])


def _smooth_evidence(times_ns: np.ndarray, log_bayes_factor: np.ndarray) -> np.ndarray:
    clipped = log_bayes_factor.clip(-DECISIVE_LOG_BAYES_FACTOR, DECISIVE_LOG_BAYES_FACTOR)
    mean = _roll(times_ns, clipped, EVIDENCE_WINDOW_NS, center=True).mean().to_numpy()[:, 0]
    margin = DECISIVE_LOG_BAYES_FACTOR - LOG_BAYES_FACTOR_RANGE[1]
    return np.maximum(mean, clipped - margin)
