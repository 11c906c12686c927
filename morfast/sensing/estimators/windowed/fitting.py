"""Fitting of the estimators that use time. One is kept only if it clearly beats the others on held-out records."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from morfast.periods import SECOND
from morfast.sensing.estimators.auto.calibration import TailCalibrator
from morfast.sensing.estimators.auto.model_selection import AutoFit
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.estimators.interface import TrainingProgressCallback
from morfast.sensing.estimators.temporal.estimator import TemporalEstimator
from morfast.sensing.estimators.temporal.fitting import VALIDATION_FOLD, ValidationSetup, fit_temporal
from morfast.sensing.estimators.temporal.sizing import TrainingSchedule
from morfast.sensing.estimators.windowed.calibration import HeldOutRun, calibrate_windowed_estimator
from morfast.sensing.estimators.windowed.estimator import WindowedEstimator
from morfast.sensing.estimators.windowed.filtering import SequenceFilter
from morfast.sensing.estimators.windowed.layout import WindowLayout
from morfast.sensing.estimators.windowed.records import Records, split_into_segments
from morfast.sensing.estimators.windowed.regression import WindowRegression
from morfast.sensing.estimators.windowed.selection import (
    FoldMoments,
    TimeSeries,
    choose_origin_and_static_weight,
    choose_window,
)
from morfast.sensing.reduction.reduce import ReducedSnapshots

MAX_HALF_WIDTH = 256
MAX_HALF_WIDTH_NS = 30 * SECOND
RECORD_LENGTH_PER_HALF_WIDTH = 6
MIN_FRAMES = 300
FRAMES_PER_FEATURE = 5
MAX_ERROR_RATIO = 0.85
"""A window is used only if its squared error is below this fraction of the frame-wise one, and lower in most folds."""
MIN_IMPROVED_FOLD_FRACTION = 0.75
INTERPOLATION_FACTORS = (2, 4, 8)
MAX_INTERPOLATION_ERROR = 1e-3
"""An interpolation error may have this fraction of the readings' variance, plus a quarter of the noise's."""
INTERVAL_TOLERANCE = 1.1


class WindowedFit(NamedTuple):
    """The estimator, or None if a window does not help, and the entries of `Model.scores` that say so."""

    estimator: WindowedEstimator | TemporalEstimator | None
    scores: dict[str, Any]


def fit_windowed(
    source: ReducedSnapshots,
    records: Records,
    auto: AutoFit,
    rng: np.random.Generator,
    schedule: TrainingSchedule,
    progress: TrainingProgressCallback | None = None,
) -> WindowedFit:
    """Fit windowed least squares, try the temporal network against it, and calibrate whichever is accepted.

    Args:
        source: The reduced snapshots.
        records: Their records.
        auto: The frame-wise estimator to beat.
        rng: The random generator.
        schedule: The length and the starting point of the network's training.
        progress: A function that receives the completed and the total number of its steps.
    """
    no_window = WindowedFit(None, {"window_seconds": 0.0})
    problem = TrainingProblem.from_snapshots(source)
    mode_norms = np.sqrt(problem.mode_energies)
    series = TimeSeries(source.readings, source.coefficients * mode_norms)
    noise_variance = np.where(source.contains_noise, 0.0, 1.0)
    layout = _create_longest_layout(records, len(noise_variance))
    segments = split_into_segments(records, layout.half_width, series.readings)
    if not layout.half_width or sum(events.stop - events.start for events, _ in segments) < MIN_FRAMES:
        return no_window

    choice = choose_window(FoldMoments.accumulate(series, segments, layout, noise_variance))
    if choice.error_ratio > MAX_ERROR_RATIO or choice.improved_fraction < MIN_IMPROVED_FOLD_FRACTION:
        return no_window

    segments = split_into_segments(records, choice.layout.half_width, series.readings)
    moments = FoldMoments.accumulate(series, segments, choice.layout, noise_variance)
    unloaded = None
    if problem.unloaded is not None:
        unloaded = TimeSeries(problem.unloaded.readings[0], np.zeros_like(mode_norms))
    origin, static_weight = choose_origin_and_static_weight(moments, choice.ridge, unloaded)
    regression, *fold_regressions = _fit_regressions(moments.subtract_origin(origin), choice.ridge, static_weight)

    estimate_linearly = partial(_apply_regression, fold_regressions[VALIDATION_FOLD], origin, mode_norms)
    validation = ValidationSetup(segments, choice.layout.half_width, estimate_linearly)
    if temporal := fit_temporal(source, records, auto, validation, rng, schedule, progress):
        return WindowedFit(*temporal)
    error_ratio = choice.error_ratio / auto.scores["error_over_linear"] ** 2
    if error_ratio > MAX_ERROR_RATIO:
        return no_window

    max_interval_ns = _find_interpolation_factor(series, records, noise_variance) * records.interval_ns
    sequence_filter = SequenceFilter(regression, records.interval_ns, max_interval_ns, origin.readings)
    estimator = WindowedEstimator(
        sequence_filter=sequence_filter,
        origin_coefficients=origin.targets / mode_norms,
        mode_norms=mode_norms,
        scale_weights=np.zeros(4),
        tail_calibrator=TailCalibrator.create_identity(problem.field_count),
        gain_std=np.zeros(problem.field_count),
    )
    runs = [
        HeldOutRun(replace(sequence_filter, regression=fold_regressions[fold]), events) for events, fold in segments
    ]
    scores = {
        "window_seconds": round(choice.layout.half_width * records.interval_ns / SECOND, 6),
        "window_estimator": "linear",
        "window_error_over_frame_wise": error_ratio**0.5,
    }
    return WindowedFit(calibrate_windowed_estimator(estimator, auto.estimator, problem, runs, rng), scores)


def _apply_regression(
    regression: WindowRegression, origin: TimeSeries, mode_norms: np.ndarray, readings: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the coefficients in those `rows` of consecutive `readings`, each of which has a complete window."""
    features = regression.layout.average_blocks(readings[rows[:, None] + regression.layout.lags]) - origin.readings
    gain = regression.get_filter(regression.complete_key).conditional.gain
    return (origin.targets + features.reshape(len(rows), -1) @ gain.T) / mode_norms


def _create_longest_layout(records: Records, channel_count: int) -> WindowLayout:
    lengths = np.array([record.stop - record.start for record in records.slices])
    typical_length = int(np.median(lengths.repeat(lengths)))
    half_width = min(
        MAX_HALF_WIDTH, int(MAX_HALF_WIDTH_NS / records.interval_ns), typical_length // RECORD_LENGTH_PER_HALF_WIDTH
    )
    return WindowLayout.create(half_width, channel_count, lengths.sum() // FRAMES_PER_FEATURE)


def _fit_regressions(moments: FoldMoments, ridge: float, static_weight: float) -> list[WindowRegression]:
    """Return the regression on all folds and then that without each fold, all with the errors of the held-out folds."""
    folds = [None, *range(len(moments.sums))]
    regressions = [moments.create_regression(ridge, static_weight, fold) for fold in folds]
    error_scatter = 0.0
    held_out_variance = 0.0
    for regression, sums in zip(regressions[1:], moments.sums, strict=True):
        window_filter = regression.get_filter(regression.complete_key)
        gain = window_filter.conditional.gain
        residual_map = np.c_[np.zeros(len(gain)), -gain, np.eye(len(gain))]
        error_scatter += residual_map @ sums @ residual_map.T
        E = window_filter.cross_error_matrix
        held_out_variance += (E @ sums[moments.features, moments.features] * E).sum(axis=1)
    total_weight = moments.sums[:, 0, 0].sum()
    completed = []
    for regression in regressions:
        E = regression.get_filter(regression.complete_key).cross_error_matrix
        inflation = (held_out_variance / total_weight + 1e-9) / ((E @ regression.covariance * E).sum(axis=1) + 1e-9)
        completed.append(
            replace(regression, error_covariance=error_scatter / total_weight, cross_error_inflation=inflation)
        )
    return completed


def _find_interpolation_factor(series: TimeSeries, records: Records, noise_variance: np.ndarray) -> float:
    """Return how many times sparser than the source the readings may be, for a cubic to restore it."""
    y = series.readings
    tolerance = MAX_INTERPOLATION_ERROR * y.var(axis=0) + noise_variance / 4
    accepted_factor = 1.0
    for factor in INTERPOLATION_FACTORS:
        step = factor // 2
        rows = np.concatenate([np.arange(record.start + 3 * step, record.stop - 3 * step) for record in records.slices])
        if not len(rows):
            break
        midpoints = (9 * (y[rows - step] + y[rows + step]) - y[rows - 3 * step] - y[rows + 3 * step]) / 16
        excess = (np.square(midpoints - y[rows]).mean(axis=0) / (tolerance + 1e-30)).max()
        if excess > 1:
            # The variance of a cubic's error grows as the eighth power of the interval.
            return INTERVAL_TOLERANCE * max(accepted_factor, factor / excess ** (1 / 8))
        accepted_factor = factor
    return INTERVAL_TOLERANCE * accepted_factor
