"""Fitting of the temporal network's calibrators, weight and error spectrum to its errors on held-out records."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from morfast.sensing.estimators.auto.amortised import AmortisedEstimate, AmortisedEstimator
from morfast.sensing.estimators.auto.calibration import StdCalibrator, TailCalibrator
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.auto.held_out_calibration import (
    CALIBRATION_ATTENUATION_PROBABILITY,
    CalibrationFrames,
    FoldEvaluation,
    evaluate_estimate,
    fit_calibrators,
)
from morfast.sensing.estimators.auto.training_data import TrainingSet
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.estimators.temporal.estimator import SLOW_STRIDE_FACTOR, TemporalEstimator
from morfast.sensing.estimators.temporal.excerpts import ExcerptSampler, simulate_faults
from morfast.sensing.estimators.temporal.features import MOTION_LAGS, compute_motion, extract_grid_inputs
from morfast.sensing.estimators.temporal.network import TemporalNetwork
from morfast.sensing.estimators.windowed.calibration import FRAMES_PER_EVENT
from morfast.sensing.posterior.observations import ObservationBatch
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum

FAULT_BATCH_SHAPE = (32, 192)
"""The number of excerpts in a batch, and their length."""
FAULT_BATCH_COUNT = 8
FRAMES_PER_BATCH = 768
"""This many frames of a batch are evaluated, since consecutive errors are correlated."""
MAX_MOTION_ERROR_RATIO = 0.85
"""The network is used at a motion only if its squared error there is below this fraction of the frame-wise one."""
MAX_SLOW_ERROR_RATIO = 0.9
"""The same for the slow pass against the usual one."""
MAX_OWN_SPEED_EXCESS = 0.01
"""The squared error that the slow pass may add in frames at their own speed, over that of all frames at a motion."""


class MotionComparison(NamedTuple):
    """How the network is compared with the frame-wise estimator."""

    lags: tuple[int, ...]  # of `Motion.change`
    speeds: tuple[float, ...]  # the factors on the records' speed
    batch_shape: tuple[int, int]  # at each speed
    knot_count: int
    tries_slow_pass: bool


LONG_WINDOW_COMPARISON = MotionComparison(
    MOTION_LAGS, (0, 0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 3, 1 / 2, 1, 1, 1, 1, 1.4, 2, 4, 8), (20, 512), 18, True
)
SHORT_WINDOW_COMPARISON = MotionComparison(
    (1,), (0, 0, 1 / 16, 1 / 4, 1 / 2, 1, 1, 1, 1, 1.4, 1.4, 2, 3, 6), FAULT_BATCH_SHAPE, 12, False
)
"""Dense gauges change completely within a few intervals, so only the shortest lag shows loads that are too fast."""


class HeldOutRecord(NamedTuple):
    """The network's estimate of a whole held-out record, at the nominal noise."""

    examples: TrainingSet
    readings: np.ndarray  # (frame, channel), with noise
    estimate: AmortisedEstimate


class HeldOutSource(NamedTuple):
    """The held-out records."""

    problem: TrainingProblem
    examples: TrainingSet  # its events and their mirror images, about the origin
    sampler: ExcerptSampler
    interval_ns: float  # between events


class TrainedNetwork(NamedTuple):
    """A temporal network, and its uncalibrated error model."""

    network: TemporalNetwork
    error_model: AmortisedEstimator  # it has no weights

    @property
    def motion_comparison(self) -> MotionComparison:
        """The comparison that suits the network's window."""
        is_short = self.network.dilations.sum() < max(MOTION_LAGS)
        return SHORT_WINDOW_COMPARISON if is_short else LONG_WINDOW_COMPARISON

    def estimate_record(self, examples: TrainingSet, readings: np.ndarray, stride: int) -> HeldOutRecord:
        """Estimate the consecutive `examples` from `readings`, of which `stride` make one interval."""
        extractor = self.error_model.feature_extractor
        grid = extract_grid_inputs(extractor, readings, np.ones(len(readings)), np.ones(len(readings), bool), stride)
        return HeldOutRecord(examples, readings, self.network.predict(extractor, grid, slice(None)))


class _EstimatedExcerpts(NamedTuple):
    examples: TrainingSet  # about the origin
    observations: ObservationBatch
    estimate: AmortisedEstimate
    change: np.ndarray  # (frame,) `Motion.change`
    slow_mean: np.ndarray  # (frame, mode) from the slow pass, or the usual mean if that is not tried


class _MotionWeights(NamedTuple):
    """The fields of `TemporalEstimator` that choose between the estimates."""

    motion_knots: np.ndarray
    motion_weights: np.ndarray
    slow_weights: np.ndarray | None


def calibrate_temporal_network(
    trained: TrainedNetwork,
    frame_wise: CalibratedEstimator,
    held_out: HeldOutSource,
    records: list[HeldOutRecord],
    rng: np.random.Generator,
) -> TemporalEstimator:
    """Fit the calibrators, the weight against the frame-wise estimate, and the spectrum of the error factors.

    Args:
        trained: The network.
        frame_wise: The frame-wise estimator.
        held_out: The held-out records.
        records: The network's estimates of them.
        rng: The generator of the excerpts and of their readings.
    """
    problem = held_out.problem
    # The variants' gains have been divided out of the events, so they are calibrated as the events of one model.
    uncalibrated = replace(
        frame_wise,
        amortised=trained.error_model,
        std_calibrator=StdCalibrator.create_identity(),
        amplitude_tail_calibrator=TailCalibrator.create_identity(problem.field_count),
        dropout_tail_calibrator=TailCalibrator.create_identity(problem.field_count),
        ensemble=frame_wise.ensemble.remove_variance(),
        peak_calibrator=None,
        novelty=None,
    )
    evaluations = [_evaluate_record(uncalibrated, problem, record) for record in records]
    sampler = replace(held_out.sampler, attenuation_probability=CALIBRATION_ATTENUATION_PROBABILITY)
    for _ in range(FAULT_BATCH_COUNT):
        examples, observations, estimate, *_ = _estimate_excerpts(
            trained, held_out._replace(sampler=sampler), None, rng
        )
        probe_values = examples.probe_values + problem.origin.probe_values
        frames = CalibrationFrames(observations, probe_values, np.zeros(len(examples), bool))
        evaluations.append(evaluate_estimate(uncalibrated, problem, frames, estimate))
    calibrated = fit_calibrators(uncalibrated, problem, evaluations, len(problem.examples) // FRAMES_PER_EVENT)

    errors = (record.examples.coefficients - record.estimate.mean for record in records)
    factor_errors = [trained.error_model.project_errors(values, problem.mode_energies) for values in errors]
    return TemporalEstimator(
        network=trained.network,
        calibrated=replace(calibrated, ensemble=frame_wise.ensemble, novelty=frame_wise.novelty),
        interval_ns=held_out.interval_ns * held_out.sampler.stride,
        spectrum=ErrorSpectrum.fit(factor_errors, held_out.interval_ns),
        motion_lags=np.array(trained.motion_comparison.lags),
        **_fit_motion_weights(trained, frame_wise.amortised, held_out, rng)._asdict(),
    )


def _evaluate_record(estimator: CalibratedEstimator, problem: TrainingProblem, record: HeldOutRecord) -> FoldEvaluation:
    rows = np.arange(0, len(record.readings), 1 + len(problem.examples) // (FAULT_BATCH_COUNT * FRAMES_PER_BATCH))
    observations = ObservationBatch.from_readings(rows, record.readings[rows])
    frames = CalibrationFrames(observations, record.examples.probe_values[rows], np.ones(len(rows), bool))
    estimate = AmortisedEstimate(*(values[rows] for values in record.estimate))
    return evaluate_estimate(estimator, problem, frames, estimate)


def _estimate_excerpts(
    trained: TrainedNetwork,
    held_out: HeldOutSource,
    speed: float | None,
    rng: np.random.Generator,
) -> _EstimatedExcerpts:
    """Estimate some frames of one batch: at `speed` without faults, or else at random speeds with them."""
    extractor = trained.error_model.feature_extractor
    problem, examples, sampler, _ = held_out
    comparison = trained.motion_comparison
    excerpt_count, length = FAULT_BATCH_SHAPE if speed is None else comparison.batch_shape
    excerpts = sampler.draw_excerpts(excerpt_count, length, rng, speed)
    exact_readings = excerpts.event_weights @ examples.readings + extractor.origin_readings
    readings, noise_variance = exact_readings + rng.standard_normal(exact_readings.shape), np.ones(len(exact_readings))
    if speed is None:
        excerpts, (readings, noise_variance) = simulate_faults(excerpts, exact_readings, problem.noise_simulator, rng)
    extract_grid = partial(extract_grid_inputs, extractor, readings, noise_variance, excerpts.is_present.ravel())
    grid = extract_grid(excerpt_count)
    columns = rng.choice(np.flatnonzero(grid.is_present), FRAMES_PER_BATCH)
    estimate = slow_estimate = trained.network.predict(extractor, grid, columns)
    if speed is not None and speed <= 1 and comparison.tries_slow_pass:
        slow_estimate = trained.network.predict(extractor, extract_grid(SLOW_STRIDE_FACTOR * excerpt_count), columns)
    observations = ObservationBatch.from_readings(columns, readings[columns])
    return _EstimatedExcerpts(
        examples=examples.combine_events(excerpts.event_weights[columns]),
        observations=replace(observations, noise_variance=noise_variance[columns]),
        estimate=estimate,
        change=compute_motion(extractor, grid, noise_variance, comparison.lags).change[columns],
        slow_mean=slow_estimate.mean,
    )


def _fit_motion_weights(
    trained: TrainedNetwork, frame_wise: AmortisedEstimator, held_out: HeldOutSource, rng: np.random.Generator
) -> _MotionWeights:
    """Return the knots of `Motion.change`, and at each a weight of 1 for a pass that is clearly better, or else 0."""
    problem = held_out.problem
    comparison = trained.motion_comparison
    terms = []
    for speed in comparison.speeds:
        examples, observations, estimate, change, slow_mean = _estimate_excerpts(trained, held_out, speed, rng)
        truth = examples.coefficients + problem.origin.coefficients
        frame_mean = frame_wise.predict(observations.readings, observations.noise_variance).mean
        errors = [problem.compute_squared_error(truth - mean) for mean in (estimate.mean, slow_mean, frame_mean)]
        relative_errors = errors / estimate.amplitude
        terms.append(np.vstack([change, relative_errors, (speed == 1) * (relative_errors[1] - relative_errors[0])]))
    all_terms = np.hstack(terms)
    groups = np.array_split(all_terms[:, np.argsort(all_terms[0])], comparison.knot_count, axis=1)
    knots, usual_error, slow_error, frame_error, own_speed_excess = np.transpose([item.mean(axis=1) for item in groups])
    # A slowed record of a structure that vibrates is not physical, so the records are also tested at their own speed.
    is_slow = slow_error < MAX_SLOW_ERROR_RATIO * usual_error
    is_slow &= own_speed_excess <= MAX_OWN_SPEED_EXCESS * usual_error
    is_better = np.where(is_slow, slow_error, usual_error) < MAX_MOTION_ERROR_RATIO * frame_error
    if not (is_slow & is_better).any():
        return _MotionWeights(knots, is_better.astype(float), None)
    # While the network's weight falls to 0 towards a standstill, the pass stays that of the last knot with a weight.
    lowest_knot = is_better.argmax()
    is_slow[:lowest_knot] = is_slow[lowest_knot]
    return _MotionWeights(knots, is_better.astype(float), is_slow.astype(float))
