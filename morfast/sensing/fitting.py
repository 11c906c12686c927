"""Fitting of a virtual sensor to snapshots and a sensor table."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from morfast.errors import InputError
from morfast.periods import SECOND
from morfast.sensing.estimators.auto.error_spectrum import add_error_spectrum
from morfast.sensing.estimators.auto.model_selection import AutoFit, choose_step_count, fit_auto
from morfast.sensing.estimators.interface import (
    Estimator,
    StagedProgress,
    TrainingProgressCallback,
    create_step_callback,
)
from morfast.sensing.estimators.morf.estimator import MorfAstEstimator
from morfast.sensing.estimators.temporal.sizing import schedule_training
from morfast.sensing.estimators.windowed.fitting import WindowedFit, fit_windowed
from morfast.sensing.estimators.windowed.records import Records, find_records
from morfast.sensing.model import VirtualSensor
from morfast.sensing.posterior.linear_gaussian import JointGaussian
from morfast.sensing.reduction.reduce import ReducedSnapshots, reduce_snapshots
from morfast.sensing.reduction.superposition import RECORD_FRAME_COUNT, SuperposedSource, simulate_records

METHODS = ("auto", "gaussian", "paper")
MIN_FLOW_STEPS = 300
MAX_FLOW_STEPS = 6000


class _TimeSeries(NamedTuple):
    frames: ReducedSnapshots
    records: Records
    is_superposed: bool = False  # whether the frames are sums of load cases


def fit_virtual_sensor(
    snapshots: xr.Dataset,
    sensors: pd.DataFrame,
    method: str = "auto",
    seed: int = 0,
    steps: int | None = None,
    unloaded: xr.Dataset | None = None,
    progress: TrainingProgressCallback | None = None,
    crossings: SuperposedSource | None = None,
) -> VirtualSensor:
    """Reduce the snapshots and fit an estimator to them.

    Args:
        snapshots: The training events, with a variable for each field on (event, point). With an evenly spaced
            coordinate `time` on `event`, "auto" uses a window of frames if that helps on held-out records.
        sensors: A table with the columns channel, field and point, and optionally weight and noise.
        method: One of `METHODS`.
        seed: The seed of every random draw. The same seed gives the same model on any number of threads.
        steps: The number of training steps, or None to choose it from the size of `snapshots`.
        unloaded: The fields under no load, where they are not zero.
        progress: A function that receives the completed and the total number of training steps.
        crossings: The same structure under loads that vary in time, from which "auto" learns its window.

    Raises:
        InputError: If an argument is invalid, or the snapshots are too few or constant.
    """
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; use one of {', '.join(METHODS)}")
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    if steps is not None and steps < 1:
        raise InputError(f"steps must be at least 1, not {steps}")
    rng = np.random.default_rng(seed)
    estimator: Estimator
    windowed = None
    scores: dict[str, Any] = {}
    # The order of a sum depends on the number of threads, and training would magnify the rounding difference.
    with threadpool_limits(1):
        reduced = reduce_snapshots(snapshots, sensors, unloaded, rng, as_published=method != "auto")
        if method == "auto":
            series = _find_time_series(snapshots, reduced, sensors, crossings, rng)
            auto, (windowed, window_scores) = _fit_auto_estimators(reduced, series, steps, rng, progress)
            estimator, scores = auto.estimator, auto.scores | window_scores
        else:
            estimator = fit_morf_ast(reduced, method, steps, rng, progress)
    return VirtualSensor(
        method, reduced.field_index, reduced.basis, reduced.observation_model, estimator, scores, windowed
    )


def _fit_auto_estimators(
    reduced: ReducedSnapshots,
    series: _TimeSeries | None,
    steps: int | None,
    rng: np.random.Generator,
    progress: TrainingProgressCallback | None,
) -> tuple[AutoFit, WindowedFit]:
    """Fit the frame-wise estimator and, if there is a `series`, the one that uses time, within one training budget."""
    if series is None:
        return fit_auto(reduced, steps, rng, progress), WindowedFit(None, {})
    frame_count, channel_count = series.frames.readings.shape
    create_schedule = partial(schedule_training, frame_count, channel_count, steps)
    frame_wise_steps = steps or choose_step_count(reduced)
    stages = StagedProgress(progress)
    frame_wise_progress = stages.start_stage(later_steps=create_schedule(frame_wise_steps).total_steps)
    auto = fit_auto(reduced, steps, rng, frame_wise_progress, series.is_superposed)
    schedule = create_schedule(frame_wise_steps if auto.scores["estimator"] == "network" else 0)
    windowed = fit_windowed(series.frames, series.records, auto, rng, schedule, stages.start_stage())
    if windowed.estimator is None:
        interval_ns, slices = series.records
        folds = [] if series.is_superposed else auto.folds
        estimator = add_error_spectrum(auto.estimator, folds, series.frames, slices, interval_ns, rng)
        auto = auto._replace(estimator=estimator)
    stages.report_completion()
    return auto, windowed


def _find_time_series(
    snapshots: xr.Dataset,
    reduced: ReducedSnapshots,
    sensors: pd.DataFrame,
    crossings: SuperposedSource | None,
    rng: np.random.Generator,
) -> _TimeSeries | None:
    """Simulate records of `crossings`, or else find those of `snapshots`. Return None if there are none."""
    if crossings is None:
        records = find_records(snapshots, reduced.variants)
        return records and _TimeSeries(reduced, records)
    _, H = reduced.field_index.build_observation_matrix(reduced.field_index.resolve_terms(sensors))
    frames = simulate_records(crossings, reduced, H, rng)
    slices = [slice(start, start + RECORD_FRAME_COUNT) for start in range(0, len(frames.readings), RECORD_FRAME_COUNT)]
    return _TimeSeries(frames, Records(SECOND / crossings.rate_hz, slices), is_superposed=True)


def fit_morf_ast(
    source: ReducedSnapshots,
    method: str,
    steps: int | None,
    rng: np.random.Generator,
    progress: TrainingProgressCallback | None,
) -> MorfAstEstimator:
    """Build the Gaussian reference (step 4) and, for the `paper` method, train MoRF's flow (step 5).

    Args:
        source: The reduced snapshots.
        method: "gaussian" or "paper".
        steps: The number of training steps, or None for `choose_flow_step_count`.
        rng: The generator of the initial weights and the batches.
        progress: A function that receives the completed and the total number of steps.
    """
    A = source.sensor_modes
    estimator = MorfAstEstimator(
        reference=JointGaussian(A.T, A @ A.T),
        # It is used only for distributions of readings, so it has no coefficients.
        untruncated=JointGaussian(A.T[:0], source.observation_model.covariance),
        is_noise_known=source.observation_model.noise_source != "assumed",
    )
    if method != "paper":
        return estimator
    # Importing torch takes seconds, and neither prediction nor the `gaussian` method needs it.
    from morfast.sensing.estimators.morf.training import create_residual_sampler, train_flow

    step_count = steps or choose_flow_step_count(source)
    draw_batch = create_residual_sampler(estimator, source.coefficients, source.readings, rng)
    flow = train_flow(draw_batch, step_count, rng, create_step_callback(progress, step_count))
    return replace(estimator, flow=flow)


def choose_flow_step_count(source: ReducedSnapshots) -> int:
    """Return the default length of the flow's training: one step for each event, within fixed limits."""
    return min(MAX_FLOW_STEPS, max(MIN_FLOW_STEPS, len(source.readings)))
