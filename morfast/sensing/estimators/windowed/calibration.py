"""Fitting of the windowed estimator's error model to its errors on held-out records."""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from morfast.sensing.estimators.auto.calibration import TailCalibrator
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.auto.held_out_calibration import select_field_probes
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.estimators.windowed.estimator import WindowedEstimator, build_scale_regressors
from morfast.sensing.estimators.windowed.filtering import FilterGroup, SequenceFilter
from morfast.sensing.estimators.windowed.indicators import SiteIndicators
from morfast.sensing.estimators.windowed.load_level import (
    LOAD_LEVELS,
    choose_load_levels,
    compute_level_errors,
    create_level_monitor,
)
from morfast.sensing.estimators.windowed.regression import WindowRegression
from morfast.sensing.estimators.windowed.sampling import FrameSequence
from morfast.sensing.posterior.observations import ObservationBatch
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum

MAX_CALIBRATION_FRAMES = 24_000
MAX_CALIBRATION_RUNS = 200
MAX_CALIBRATION_PROBES = 256
MIN_RELATIVE_PROBE_STD = 0.05
FRAMES_PER_EVENT = 20
"""Consecutive errors are correlated, so this many frames count as one event of `TailCalibrator.fit`."""
SCALE_ITERATIONS = 8
MIN_SLOPE_FRAMES = 1000
"""Shorter runs are pooled, since the slope of a short run is mostly sampling error."""
MAX_GAIN_VARIANCE_FRACTION = 0.25
FEATURE_FRAME_STRIDE = 7
SENSITIVITY_QUANTILE = 0.75
"""The sensitivity to gain errors depends on the mix of loads, so it is this quantile of the records' values."""


class HeldOutRun(NamedTuple):
    """Consecutive events that have complete windows, and a filter that was fitted without them."""

    sequence_filter: SequenceFilter
    events: slice


class _RunResult(NamedTuple):
    events: slice
    group: FilterGroup  # from noisy readings
    indicators: SiteIndicators
    observations: ObservationBatch
    load_errors: np.ndarray  # (frame, mode), from noise-free readings, and scaled like the regression's coefficients
    noise_errors: np.ndarray  # (frame, mode)
    corrections: np.ndarray  # (frame, mode), the noise-free windowed less the frame-wise estimate


def calibrate_windowed_estimator(
    estimator: WindowedEstimator,
    frame_wise: CalibratedEstimator,
    problem: TrainingProblem,
    runs: list[HeldOutRun],
    rng: np.random.Generator,
) -> WindowedEstimator:
    """Fit the load error's scale, the errors' spectra, the tails, the relative errors and the load levels.

    Args:
        estimator: The uncalibrated estimator.
        frame_wise: The frame-wise estimator.
        problem: The source's events.
        runs: The held-out events.
        rng: The generator of the noise.
    """
    runs = _subsample_runs(runs)
    results = [_evaluate_run(estimator, problem, run, rng) for run in runs]
    estimator = replace(estimator, scale_weights=_fit_scale_weights(estimator, results))

    load_scales = [estimator.compute_load_scale(result.indicators, np.ones(1)) for result in results]
    axes = estimator.error_axes
    load_errors = [
        result.load_errors @ axes.load / np.sqrt(scale[:, None])
        for result, scale in zip(results, load_scales, strict=True)
    ]
    interval_ns = estimator.sequence_filter.interval_ns
    probe_indices = np.flatnonzero(np.square(problem.probes.modes).sum(axis=1) > 1e-10)[:MAX_CALIBRATION_PROBES]
    probes = problem.probes.select_outputs(probe_indices)
    field_masks = [select_field_probes(probes.field, field) for field in range(problem.field_count)]
    estimator = replace(
        estimator,
        load_spectrum=ErrorSpectrum.fit(load_errors, interval_ns),
        noise_spectrum=ErrorSpectrum.fit([result.noise_errors @ axes.noise for result in results], interval_ns),
        correction_spectrum=ErrorSpectrum.fit(
            [result.corrections @ axes.correction for result in results], interval_ns
        ),
    )

    # The variants' gains have been divided out of the events, so they are calibrated as the events of one model.
    frame_wise = replace(frame_wise, ensemble=frame_wise.ensemble.remove_variance())
    errors = []
    stds = []
    for result in results:
        posterior = estimator.create_posterior(frame_wise, result.observations, result.group, result.indicators)
        truth = problem.examples.probe_values[result.events, probe_indices]
        errors.append(truth - posterior.compute_mean(probes))
        stds.append(posterior.compute_std(probes) + 1e-30)
    std = np.concatenate(stds)
    # An entry that a gauge measures exactly has only rounding errors, which must not calibrate the others.
    mean_std = std.mean(axis=0)
    tail_masks = [mask & (mean_std >= MIN_RELATIVE_PROBE_STD * mean_std[mask].mean()) for mask in field_masks]
    log_scale = np.log(np.concatenate(load_scales))
    tails = TailCalibrator.fit(log_scale, np.concatenate(errors) / std, tail_masks, len(log_scale) // FRAMES_PER_EVENT)
    # The fields count alike, and within each the least well known probes count the most.
    variance = np.square(std, dtype=float).mean(axis=0)
    probe_weights = variance / np.bincount(probes.field, variance)[probes.field]
    monitor = create_level_monitor(estimator.sequence_filter.regression)
    load_levels = choose_load_levels(_compute_level_errors(estimator, problem, runs, probes, monitor), probe_weights)
    if load_levels is not None:
        # One filter for all loads underestimates the large ones, which the filters for each level do not.
        add_levels = partial(replace, load_levels=load_levels, level_monitor=monitor)
        estimator = replace(estimator, sequence_filter=add_levels(estimator.sequence_filter))
        runs = [HeldOutRun(add_levels(run.sequence_filter), run.events) for run in runs]
        results = [_evaluate_run(estimator, problem, run, rng) for run in runs]
    # One relative error for a field overstates that of its best-known points, so the tails are fitted without it.
    gain_std = _estimate_gain_std(estimator, results, probes, field_masks)
    squared_sensitivities = _compute_squared_sensitivities(estimator, problem, runs, probes)
    sensitivity = np.sqrt([np.average(squared_sensitivities[mask], weights=variance[mask]) for mask in field_masks])
    return replace(estimator, tail_calibrator=tails, gain_std=gain_std, gain_sensitivity=sensitivity)


def _sample_features(problem: TrainingProblem, run: HeldOutRun) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of some events of `run`, and their noise-free features, shape (event, block, channel)."""
    sequence_filter, events = run
    layout = sequence_filter.regression.layout
    rows = np.arange(events.start, events.stop, FEATURE_FRAME_STRIDE)
    windows = problem.examples.readings[rows[:, None] + layout.lags]
    return rows, layout.average_blocks(windows) - sequence_filter.origin_readings


def _compute_squared_sensitivities(
    estimator: WindowedEstimator, problem: TrainingProblem, runs: list[HeldOutRun], probes: OutputOperator
) -> np.ndarray:
    """Return the summed variance of the channels' terms in each probe's estimate, over its own, shape (probe,).

    The estimate's relative variance from independent gain errors is this multiple of theirs. It is large where a load
    is inferred from a small difference between gauges, as waves are below a tower's gauges.
    """
    regression = estimator.sequence_filter.regression
    gains = probes.modes / estimator.mode_norms @ regression.get_filter(regression.complete_key).conditional.gain
    ratios = []
    for run in runs:
        _, features = _sample_features(problem, run)
        # The axes are (channel, event, probe).
        terms = features.transpose(2, 0, 1) @ gains.reshape(len(gains), *features.shape[1:]).T
        ratios.append(terms.var(axis=1).sum(axis=0) / (terms.sum(axis=0).var(axis=0) + 1e-30))
    return np.quantile(ratios, SENSITIVITY_QUANTILE, axis=0)


def _compute_level_errors(
    estimator: WindowedEstimator,
    problem: TrainingProblem,
    runs: list[HeldOutRun],
    probes: OutputOperator,
    level_monitor: np.ndarray,
) -> np.ndarray:
    """Return the relative errors at `probes` on (amplitude bin, load level, probe), averaged over `runs`."""
    probe_map = probes.modes / estimator.mode_norms

    @cache
    def solve_gains(regression: WindowRegression) -> list[np.ndarray]:
        systems = map(regression.build_normal_equations, LOAD_LEVELS)
        return [linalg.solve(Γ, (probe_map @ C).T, assume_a="pos", check_finite=False) for Γ, C, _ in systems]

    errors = []
    for run in runs:
        regression = run.sequence_filter.regression
        rows, features = _sample_features(problem, run)
        targets = (problem.examples.coefficients[rows] - estimator.origin_coefficients) @ probes.modes.T
        errors.append(compute_level_errors(regression, level_monitor, solve_gains(regression), features, targets))
    return np.mean(errors, axis=0)


def _subsample_runs(runs: list[HeldOutRun]) -> list[HeldOutRun]:
    """Keep evenly spaced runs, and the same central fraction of each."""
    runs = [runs[index] for index in np.unique(np.linspace(0, len(runs) - 1, MAX_CALIBRATION_RUNS).round().astype(int))]
    excess_fraction = max(0, 1 - MAX_CALIBRATION_FRAMES / sum(run.events.stop - run.events.start for run in runs))
    trimmed_runs = []
    for sequence_filter, events in runs:
        margin = int((events.stop - events.start) * excess_fraction / 2)
        trimmed_runs.append(HeldOutRun(sequence_filter, slice(events.start + margin, events.stop - margin)))
    return trimmed_runs


def _evaluate_run(
    estimator: WindowedEstimator, problem: TrainingProblem, run: HeldOutRun, rng: np.random.Generator
) -> _RunResult:
    sequence_filter, events = run
    regression = sequence_filter.regression
    half_width = regression.layout.half_width
    exact_readings = problem.examples.readings[events.start - half_width : events.stop + half_width]
    noisy_readings = exact_readings + np.sqrt(regression.noise_variance) * rng.standard_normal(exact_readings.shape)
    time_keys = np.round(np.arange(len(exact_readings)) * sequence_filter.interval_ns).astype(np.int64)
    rows = np.arange(half_width, len(time_keys) - half_width)

    def filter_readings(readings: np.ndarray) -> tuple[np.ndarray, SiteIndicators]:
        # Only frames with a complete window are evaluated, so every frame is in a group.
        sequence = FrameSequence(time_keys, readings)
        groups, indicators = sequence_filter.filter_frames(sequence, rows, np.ones(len(readings)), only_requested=True)
        order = np.concatenate([group.rows for group in groups]).argsort()
        return np.concatenate([group.mean for group in groups])[order], indicators

    mean, indicators = filter_readings(noisy_readings)
    exact_mean = filter_readings(exact_readings)[0] if regression.noise_variance.any() else mean
    targets = (problem.examples.coefficients[events] - estimator.origin_coefficients) * estimator.mode_norms
    frame_gain = regression.get_filter(regression.complete_key).frame_gain
    return _RunResult(
        events=events,
        group=FilterGroup(regression.complete_key, rows, mean, np.zeros((len(rows), 0), bool)),
        indicators=indicators,
        observations=ObservationBatch.from_readings(time_keys[rows], noisy_readings[rows]),
        load_errors=targets - exact_mean,
        noise_errors=exact_mean - mean,
        corrections=exact_mean - (exact_readings[rows] - sequence_filter.origin_readings) @ frame_gain.T,
    )


def _fit_scale_weights(estimator: WindowedEstimator, results: list[_RunResult]) -> np.ndarray:
    """Regress the load error's energy on the indicators: a gamma regression with non-negative weights, by IRLS."""
    regression = estimator.sequence_filter.regression
    load_covariance, noise_covariance = regression.get_filter(regression.complete_key).error_covariances
    expected_energy = load_covariance.trace() + 1e-30
    energy = np.concatenate([np.square(result.load_errors).sum(axis=1) for result in results]) / expected_energy
    X = np.concatenate([build_scale_regressors(result.indicators) for result in results])
    # A load error far below the noise error does not matter, and must not dominate the fit.
    floor = 0.01 * energy.mean() + 0.1 * noise_covariance.trace() / expected_energy + 1e-30
    weights = np.full(X.shape[1], energy.mean() / X.shape[1])
    for _ in range(SCALE_ITERATIONS):
        predicted = X @ weights + floor
        weights = (weights + nnls(X / predicted[:, None], energy / predicted)[0]) / 2
    return weights


def _estimate_gain_std(
    estimator: WindowedEstimator, results: list[_RunResult], probes: OutputOperator, field_masks: list[np.ndarray]
) -> np.ndarray:
    """Return the root mean square over runs of the slope of each field's load error on its fluctuating estimate.

    Fatigue damage is a power of the amplitude, so it is sensitive to this error, which does not average out.
    """
    probe_map = probes.modes / estimator.mode_norms
    origin = estimator.origin_coefficients * estimator.mode_norms
    errors = np.concatenate([result.load_errors for result in results]) @ probe_map.T
    means = (np.concatenate([result.group.mean for result in results]) + origin) @ probe_map.T
    run_starts = np.cumsum([0, *(len(result.load_errors) for result in results[:-1])])
    _, first_runs = np.unique(run_starts // MIN_SLOPE_FRAMES, return_index=True)
    # Each probe has its own slope in each pool of runs. The least well known probes count the most.
    error_energy = np.square(errors).sum(axis=0) + 1e-30
    slope_variances = []
    pool_sizes = []
    for rows in np.split(np.arange(len(errors)), run_starts[first_runs[1:]]):
        fluctuations = means[rows] - means[rows].mean(axis=0)
        squares = np.square(fluctuations).sum(axis=0) + 1e-30
        slopes = (fluctuations * errors[rows]).sum(axis=0) / squares
        slope_variances.append([np.average(slopes[mask] ** 2, weights=error_energy[mask]) for mask in field_masks])
        pool_sizes.append(len(rows))
    # The relative error also multiplies a large static part of the mean, where it must not exceed the errors seen.
    limits = [error_energy[mask].sum() / (np.square(means[:, mask]).sum() + 1e-30) for mask in field_masks]
    variance = np.average(slope_variances, axis=0, weights=pool_sizes)
    return np.sqrt(np.minimum(variance, MAX_GAIN_VARIANCE_FRACTION * np.array(limits)))
