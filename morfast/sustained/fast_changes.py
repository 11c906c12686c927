"""Loads that arrive faster than drift can, and are held for as long as the levels stay where they went.

Shape alone cannot identify a load that moves all gauges alike, or a small load under a large thermal swing. Its rate
can, and over a few minutes drift barely disturbs the estimate.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.periods import HOUR, MINUTE
from morfast.sustained.margins import MAX_TRANSITION_NS
from morfast.sustained.separation import DriftBounds, separate_load
from morfast.sustained.shapes import GaugeShapes
from morfast.sustained.zero_levels import ISOLATION_RATIO

TEST_SPANS_NS = (3 * MINUTE, 20 * MINUTE)
MAX_KELVINS_PER_ROOT_HOUR = 9.0
"""The largest change of a structure's temperature grows as the root of the time: 2 K in 3 minutes, 5 K in 20."""
TYPICAL_TO_MAX_DRIFT_RATIO = 0.6
MIN_CHANGE_TO_NOISE_RATIO = 5
MIN_LOG_BAYES_FACTOR = 4.0
MAX_INTERPOLATED_ROW_COUNT = 3
"""The readings around a sudden step are flagged. The few gauges that it did not move would leave its size unbounded."""

# A held load fades as the fraction of it that the levels still show falls between these values, and is then released.
FADE_FRACTION = 0.5
RELEASE_FRACTION = 0.25
COMMON_DRIFT_DISCOUNT = 0.9
"""That fraction is measured mostly on the part of the load that common drift cannot imitate."""


class HeldLoad(NamedTuple):
    """The posterior of the load's factors aξ. Both arrays have shape (..., factor)."""

    mean: np.ndarray
    variance: np.ndarray


class HeldLoadTrack(NamedTuple):
    """The held load in each row, and the state from which the next period continues."""

    rows: HeldLoad
    final: HeldLoad


class _Spans(NamedTuple):
    first_row: np.ndarray  # (row,)
    speed: np.ndarray  # (row,), the largest change as a multiple of the largest drift


def track_held_load(
    times_ns: np.ndarray, changes: np.ndarray, shapes: GaugeShapes, initial: HeldLoad, rows: range
) -> HeldLoadTrack:
    """Accumulate the fast changes that have the shape of a load.

    Args:
        times_ns: Ascending timestamps that extend `MAX_TRANSITION_NS` beyond `rows` where the record does.
        changes: The scaled changes from the zero level, shape (row, gauge). NaN is missing.
        shapes: The shapes of load and drift.
        initial: The load from the transitions that ended before `rows`.
        rows: The rows to track.

    Returns:
        The load in `rows`, and the load from the transitions that ended before `rows.stop`.
    """
    shape = (len(changes), len(initial.mean))
    track = HeldLoad(np.zeros(shape), np.zeros(shape))
    held = initial
    next_row = rows.start
    for transition in _find_transitions(times_ns, changes, shapes):
        if transition.stop <= rows.start or transition.start >= rows.stop:
            continue
        increment = _estimate_increment(times_ns[transition], changes[transition], shapes)
        if increment is None:
            continue
        held = _hold_load(held, changes, shapes, slice(next_row, transition.start), track)
        # The track has the held load after fading, from which the transition starts.
        start_fade = _compute_fade(changes[transition][:1], held.mean[None], shapes)
        total = HeldLoad(start_fade * held.mean + increment.mean, start_fade * held.variance + increment.variance)
        amplitude = np.linalg.norm(total.mean @ shapes.load_factors.T, axis=1)
        fade = _compute_fade(changes[transition], total.mean, shapes)
        # What remains of a load that has been removed is the error of the two estimates.
        fade[amplitude < RELEASE_FRACTION * np.maximum.accumulate(amplitude)] = 0
        track.mean[transition] = fade * total.mean
        track.variance[transition] = fade * total.variance
        next_row = transition.stop
        if transition.stop <= rows.stop:
            held = HeldLoad(track.mean[next_row - 1].copy(), track.variance[next_row - 1].copy())
    held = _hold_load(held, changes, shapes, slice(next_row, rows.stop), track)
    return HeldLoadTrack(HeldLoad(*(values[rows.start : rows.stop] for values in track)), held)


def _compute_max_drift(elapsed_ns: np.ndarray, shapes: GaugeShapes) -> np.ndarray:
    return MAX_KELVINS_PER_ROOT_HOUR * shapes.drift_per_kelvin * np.sqrt(elapsed_ns / HOUR)


def _measure_spans(times_ns: np.ndarray, changes: np.ndarray, shapes: GaugeShapes, span_ns: int) -> _Spans:
    """Measure the change over at least `span_ns` that ends at each row, unless it is that of one gauge alone."""
    first_rows = (np.searchsorted(times_ns, times_ns - span_ns, side="right") - 1).clip(min=0)
    differences = np.nan_to_num(np.abs(changes - changes[first_rows]))
    differences[differences < MIN_CHANGE_TO_NOISE_RATIO * shapes.noise] = 0
    second_largest, largest = np.partition(differences, [-2, -1], axis=1)[:, -2:].T
    max_drift = _compute_max_drift(np.maximum(times_ns - times_ns[first_rows], span_ns), shapes)
    return _Spans(first_rows, (ISOLATION_RATIO * second_largest > largest) * largest / max_drift)


def _find_transitions(times_ns: np.ndarray, changes: np.ndarray, shapes: GaugeShapes) -> list[slice]:
    """Find the runs of rows in which several gauges move faster than drift can."""
    if changes.shape[1] < 2:
        return []
    # Entry i counts the fast spans that contain the step from row i to row i + 1.
    span_counts = np.zeros(len(times_ns), int)
    for span_ns in TEST_SPANS_NS:
        spans = _measure_spans(times_ns, changes, shapes, span_ns)
        is_fast = spans.speed > 1
        np.add.at(span_counts, spans.first_row[is_fast], 1)
        span_counts[is_fast] -= 1
    edges = np.flatnonzero(np.diff(span_counts.cumsum() > 0, prepend=False)).reshape(-1, 2)
    return [slice(first, last + 1) for first, last in edges if times_ns[last] - times_ns[first] <= MAX_TRANSITION_NS]


def _estimate_increment(times_ns: np.ndarray, changes: np.ndarray, shapes: GaugeShapes) -> HeldLoad | None:
    """Estimate the load that each row of a transition has added since its first, or None if it is not a load."""
    changes = pd.DataFrame(changes).interpolate(limit=MAX_INTERPOLATED_ROW_COUNT, limit_area="inside").to_numpy()
    zeros = np.zeros(len(times_ns))
    max_drift = _compute_max_drift(times_ns[-1] - times_ns[0] + zeros, shapes)
    # Drift is no likelier to make the whole change than to make its fastest part.
    speed = max(_measure_spans(times_ns, changes, shapes, span_ns).speed.max() for span_ns in TEST_SPANS_NS)
    max_drift = np.minimum(max_drift, np.nanmax(np.abs(changes - changes[0])) / max(speed, 1))
    max_drift = np.maximum(max_drift, _compute_max_drift(np.array(TEST_SPANS_NS[0]), shapes))
    bounds = DriftBounds(TYPICAL_TO_MAX_DRIFT_RATIO * max_drift, recent_common=zeros, scatter=zeros)
    separation = separate_load(changes - changes[0], shapes, bounds)
    if separation.log_bayes_factor.max() < MIN_LOG_BAYES_FACTOR:
        return None
    return HeldLoad(separation.mean, separation.variance)


def _hold_load(held: HeldLoad, changes: np.ndarray, shapes: GaugeShapes, rows: slice, track: HeldLoad) -> HeldLoad:
    """Write a held load into `rows` of `track` until it is released, and return what is still held after them."""
    if not held.mean.any() or rows.start >= rows.stop:
        return held
    fade = _compute_fade(changes[rows], held.mean[None], shapes)
    fade *= np.minimum.accumulate(fade > 0)
    track.mean[rows] = fade * held.mean
    track.variance[rows] = fade * held.variance
    return held if fade[-1, 0] else HeldLoad(np.zeros_like(held.mean), np.zeros_like(held.variance))


def _compute_fade(changes: np.ndarray, load_factors: np.ndarray, shapes: GaugeShapes) -> np.ndarray:
    """Compute the factor on a load, from 0 to 1, from how much of it each row shows, shape (row, 1)."""
    load = load_factors @ shapes.load_factors.T
    weights = shapes.remove_common_drift(load, COMMON_DRIFT_DISCOUNT)
    # A gauge with no reading is taken to carry the load still.
    shown = (np.where(np.isnan(changes), load, changes) * weights).sum(axis=1, keepdims=True)
    fraction = shown / np.maximum((load * weights).sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.interp(fraction, [RELEASE_FRACTION, FADE_FRACTION], [0, 1])
