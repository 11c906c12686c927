"""Fitting of the temporal network, which is kept only if it clearly beats the other estimators on held-out records."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from morfast.periods import SECOND
from morfast.sensing.estimators.auto.model_selection import (
    MAX_ERROR_RATIO,
    MIN_IMPROVED_BLOCKS,
    VALIDATION_BLOCK_COUNT,
    AutoFit,
)
from morfast.sensing.estimators.auto.training_batches import TrainingBatchGenerator
from morfast.sensing.estimators.auto.training_data import TrainingSet
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.estimators.interface import TrainingProgressCallback, create_step_callback
from morfast.sensing.estimators.temporal.calibration import (
    HeldOutRecord,
    HeldOutSource,
    TrainedNetwork,
    calibrate_temporal_network,
)
from morfast.sensing.estimators.temporal.estimator import TemporalEstimator
from morfast.sensing.estimators.temporal.excerpts import ExcerptSampler
from morfast.sensing.estimators.temporal.sizing import PILOT_STEPS, TrainingSchedule, plan_fine_tuning, plan_training
from morfast.sensing.estimators.windowed.records import Records, Segment
from morfast.sensing.reduction.reduce import ReducedSnapshots

MAX_PROBES = 768
MAX_HELD_OUT_FRAMES = 10_000
VALIDATION_FOLD = 0
VALIDATION_STRIDE = 3
MAX_PILOT_ERROR_RATIO = 1.1
"""The full training runs only if the pilot's squared error is below this multiple of the linear window's."""
MAX_STRIDE_CHANGE = 0.04
"""The network's interval is the longest over which the innovations change by at most this fraction of their energy."""
MIN_RECORD_INTERVALS = 256
MAX_SLOW_CHANGE_RATIO = 0.25
"""A record is slow if its innovations change by less than this fraction of the median's, as at half the speed."""

type LinearEstimator = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""It maps whitened readings of consecutive events, and some of their rows, to the coefficients in those rows."""


class TemporalFit(NamedTuple):
    """The estimator, and its entries of `Model.scores`."""

    estimator: TemporalEstimator
    scores: dict[str, Any]


class ValidationSetup(NamedTuple):
    """The segments from which the held-out records are taken, and the linear estimator to beat on them."""

    segments: list[Segment]
    half_width: int  # the number of events before and after each segment that belong to its record
    estimate_linearly: LinearEstimator  # fitted without `VALIDATION_FOLD`


class _Candidate(NamedTuple):
    trained: TrainedNetwork
    records: list[HeldOutRecord]
    errors: np.ndarray  # (validation frame,) squared


def fit_temporal(
    source: ReducedSnapshots,
    records: Records,
    auto: AutoFit,
    validation: ValidationSetup,
    rng: np.random.Generator,
    schedule: TrainingSchedule,
    progress: TrainingProgressCallback | None,
) -> TemporalFit | None:
    """Train a short pilot and then the full network, and calibrate it. Return None if it is not clearly the best.

    Args:
        source: The reduced frames.
        records: Their records.
        auto: The frame-wise estimator.
        validation: The records that may be held out, and windowed least squares.
        rng: The random generator.
        schedule: The length and the starting point of the training.
        progress: A function that receives the completed and the total number of steps.
    """
    if not schedule.steps:
        return None
    # Importing torch takes seconds, and neither prediction nor least squares needs it.
    from morfast.sensing.estimators.temporal.training import train_temporal_network

    problem, superpose = _create_problem(source, auto)
    held_out_ranges = _select_held_out_ranges(validation)
    is_held_out = np.zeros(len(problem.examples), bool)
    for events in held_out_ranges:
        is_held_out[events] = True
    batches = TrainingBatchGenerator(
        problem.select_events(~is_held_out), 0, rng, auto.estimator.amortised.feature_extractor
    )
    lengths = _measure_training_runs(records, is_held_out)
    stride = _choose_stride(batches, lengths)
    sampler = ExcerptSampler.from_problem(batches.problem, lengths, stride, superpose)

    all_readings = [problem.examples[events].draw_noisy_readings(rng) for events in held_out_ranges]
    all_rows = [
        np.arange(validation.half_width, len(y) - validation.half_width, VALIDATION_STRIDE) for y in all_readings
    ]
    truth = np.concatenate(
        [problem.examples.coefficients[e][r] for e, r in zip(held_out_ranges, all_rows, strict=True)]
    )

    def compute_errors(estimate: LinearEstimator) -> np.ndarray:
        return problem.compute_squared_error(
            truth - np.concatenate(list(map(estimate, all_readings, all_rows, strict=True)))
        )

    frame_errors = compute_errors(lambda y, rows: auto.estimator.amortised.predict(y[rows], np.ones(len(rows))).mean)
    linear_errors = compute_errors(validation.estimate_linearly)
    baseline_errors = min(frame_errors, linear_errors, key=np.sum)
    on_step = create_step_callback(progress, schedule.total_steps)

    def train_candidate(step_count: int) -> _Candidate:
        frame_wise = auto.estimator.amortised
        if schedule.is_fine_tuning:
            assert frame_wise.weights is not None
            plan = plan_fine_tuning(frame_wise.weights, step_count)
        else:
            plan = plan_training(source.readings.shape[1], step_count)
        # Only a single expert has a slow pass.
        plan_sampler = _mark_slow_records(sampler, batches) if plan.expert_count == 1 else sampler
        trained = train_temporal_network(
            batches, plan_sampler, plan, rng, on_step, frame_wise if schedule.is_fine_tuning else None
        )
        pairs = zip(held_out_ranges, all_readings, strict=True)
        estimated = [trained.estimate_record(problem.examples[events], readings, stride) for events, readings in pairs]
        mean = np.concatenate([record.estimate.mean[rows] for record, rows in zip(estimated, all_rows, strict=True)])
        return _Candidate(trained, estimated, problem.compute_squared_error(truth - mean))

    max_pilot_error = MAX_PILOT_ERROR_RATIO * linear_errors.sum()
    if schedule.has_pilot and train_candidate(PILOT_STEPS).errors.sum() > max_pilot_error:
        return None
    candidate = train_candidate(schedule.steps)
    if not _is_clearly_better(candidate.errors, baseline_errors):
        return None

    held_out_problem = problem.select_events(np.r_[tuple(held_out_ranges)])
    held_out_lengths = np.array([len(readings) for readings in all_readings])
    held_out_sampler = ExcerptSampler.from_problem(held_out_problem, held_out_lengths, stride, superpose)
    held_out = HeldOutSource(
        held_out_problem, held_out_problem.collect_examples(), held_out_sampler, records.interval_ns
    )
    estimator = calibrate_temporal_network(candidate.trained, auto.estimator, held_out, candidate.records, rng)
    scores = {
        "window_seconds": round(estimator.radius * estimator.interval_ns / SECOND, 6),
        "window_estimator": "network",
        "window_error_over_frame_wise": float(candidate.errors.sum() / frame_errors.sum()) ** 0.5,
        "window_error_over_linear": float(candidate.errors.sum() / linear_errors.sum()) ** 0.5,
    }
    return TemporalFit(estimator, scores)


def _create_problem(source: ReducedSnapshots, auto: AutoFit) -> tuple[TrainingProblem, bool]:
    """Return the problem about the frame-wise estimator's origin, and whether its records may be superposed."""
    problem = TrainingProblem.from_snapshots(_limit_probes(source))
    extractor = auto.estimator.amortised.feature_extractor
    is_unloaded = problem.unloaded is not None and np.allclose(problem.unloaded.readings, extractor.origin_readings)
    # A frame-wise network has tested sums of events. Least squares is itself linear, so it has nothing against them.
    superpose = is_unloaded and (auto.scores["superposed"] or auto.scores["estimator"] == "linear")
    c = extractor.origin_coefficients[None].astype(np.float32)
    origin = TrainingSet(c, extractor.origin_readings[None], c @ problem.probes.modes.T, np.zeros(1, int))
    return replace(problem, unloaded=origin), superpose


def _limit_probes(source: ReducedSnapshots) -> ReducedSnapshots:
    """Keep the first `MAX_PROBES` probes, since training copies their values in every frame several times."""
    return replace(
        source,
        probe_matrix=source.probe_matrix[:MAX_PROBES],
        probe_values=source.probe_values[:, :MAX_PROBES],
        mirror_images=[
            image._replace(probe_values=image.probe_values[:, :MAX_PROBES]) for image in source.mirror_images
        ],
    )


def _select_held_out_ranges(validation: ValidationSetup) -> list[slice]:
    """Return evenly spaced segments of the validation fold, with their margins, of `MAX_HELD_OUT_FRAMES` in all."""
    margin = validation.half_width
    ranges = [slice(e.start - margin, e.stop + margin) for e, fold in validation.segments if fold == VALIDATION_FOLD]
    kept_fraction = min(MAX_HELD_OUT_FRAMES / sum(events.stop - events.start for events in ranges), 1)
    indices = np.linspace(0, len(ranges) - 1, max(round(kept_fraction * len(ranges)), 1)).round().astype(int)
    return [slice(ranges[i].start, min(ranges[i].stop, ranges[i].start + MAX_HELD_OUT_FRAMES)) for i in indices]


def _measure_training_runs(records: Records, is_held_out: np.ndarray) -> np.ndarray:
    """Return the lengths of the runs of consecutive events of one record that are not held out."""
    is_start = np.r_[True, is_held_out[:-1]]
    is_start[[record.start for record in records.slices]] = True
    return np.unique(np.cumsum(is_start)[~is_held_out], return_counts=True)[1]


def _choose_stride(batches: TrainingBatchGenerator, lengths: np.ndarray) -> int:
    """Return the number of events in one of the network's intervals, which is more than 1 in an oversampled source."""
    readings = batches.problem.examples.readings
    z = batches.feature_extractor.standardise_readings(readings, np.ones(len(readings))).mode_values
    max_stride = np.median(lengths.repeat(lengths)) // MIN_RECORD_INTERVALS
    max_change_energy = 2 * MAX_STRIDE_CHANGE * np.square(z).mean()
    stride = 1
    while stride < max_stride and np.square(z[stride + 1 :] - z[: -stride - 1]).mean() <= max_change_energy:
        stride += 1
    return stride


def _mark_slow_records(sampler: ExcerptSampler, batches: TrainingBatchGenerator) -> ExcerptSampler:
    """Return a sampler that speeds up slow records, on which the usual pass would spend much of its capacity."""
    extractor = batches.feature_extractor
    readings = batches.readings + extractor.origin_readings
    z = extractor.standardise_readings(readings, np.ones(len(readings))).mode_values
    lag = 2 * sampler.stride
    records = np.split(z, sampler.starts[1:])
    changes = np.array([np.square(y[lag:] - y[:-lag]).sum() / (np.square(y).sum() + 1e-30) for y in records])
    is_slow = changes < MAX_SLOW_CHANGE_RATIO * np.median(changes.repeat(sampler.lengths))
    is_long = sampler.lengths >= MIN_RECORD_INTERVALS * sampler.stride
    return replace(sampler, is_slow=is_slow & is_long)


def _is_clearly_better(errors: np.ndarray, baseline_errors: np.ndarray) -> bool:
    differences = np.array_split(errors - baseline_errors, VALIDATION_BLOCK_COUNT)
    improved_count = sum(block.sum() < 0 for block in differences)
    return errors.sum() < MAX_ERROR_RATIO * baseline_errors.sum() and improved_count >= MIN_IMPROVED_BLOCKS
