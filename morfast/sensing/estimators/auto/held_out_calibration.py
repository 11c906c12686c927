"""Fitting of the calibrators, and of the baseline residual scale, to the errors on held-out events."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from morfast.sensing.adaptation.residual_scale import compute_residual_terms, estimate_residual_scale
from morfast.sensing.estimators.auto.amortised import AmortisedEstimate, AmortisedEstimator
from morfast.sensing.estimators.auto.calibration import StdCalibrator, TailCalibrator, compute_calibration_features
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.auto.novelty import NoveltyModel
from morfast.sensing.estimators.auto.peak_calibration import HeldOutPosterior, PeakCalibrator
from morfast.sensing.estimators.auto.training_data import SuperpositionSampler, TrainingSet, draw_attenuation
from morfast.sensing.estimators.auto.training_problem import HeldOutFold, TrainingProblem
from morfast.sensing.posterior.observations import ObservationBatch

CALIBRATION_FRAME_COUNT = 6000
CALIBRATION_ATTENUATION_PROBABILITY = 0.25
DROPOUT_GROUP_FRAMES = 20
MIN_PEAK_EVENTS = 100
"""Fewer held-out events than this cannot show whether the extremes are miscalibrated."""
MAX_PEAK_FRAMES = 1000
MIN_PEAK_AMPLITUDE = 0.15
"""The extreme of a frame with a smaller amplitude than this matters to no limit."""


class CalibrationFrames(NamedTuple):
    """Simulated readings of held-out events."""

    observations: ObservationBatch
    probe_values: np.ndarray  # (frame, probe), the truth
    is_nominal: np.ndarray  # (frame,) whether the frame is an unmodified event, with every gauge at nominal noise


class FoldEvaluation(NamedTuple):
    """The errors of an uncalibrated estimate."""

    features: np.ndarray  # (frame, feature)
    standardised_errors: np.ndarray  # (frame, probe)
    missing_fraction: np.ndarray  # (frame,)
    is_nominal: np.ndarray  # (frame,)
    residual_sums: np.ndarray  # (statistic,) over the nominal frames
    amortised: AmortisedEstimator  # whose error model applies
    frames: CalibrationFrames
    estimate: AmortisedEstimate


def calibrate_estimator(
    estimator: CalibratedEstimator,
    problem: TrainingProblem,
    folds: list[HeldOutFold],
    superpose: bool,
    rng: np.random.Generator,
) -> CalibratedEstimator:
    """Simulate readings of the held-out events, and fit the calibrators to the errors on them.

    Args:
        estimator: The estimator, with identity calibrators.
        problem: The training problem.
        folds: The held-out events, with the estimators that have not seen them.
        superpose: Whether sums of events are valid events.
        rng: The generator of the simulated frames.

    Returns:
        The estimator with its calibrators, its baseline scale and its model of new patterns.
    """
    evaluations = []
    for fold in folds:
        frames = _simulate_frames(problem, fold.examples, CALIBRATION_FRAME_COUNT // len(folds), superpose, rng)
        estimate = fold.estimator.predict(frames.observations.readings, frames.observations.noise_variance)
        evaluations.append(evaluate_estimate(replace(estimator, amortised=fold.estimator), problem, frames, estimate))
    estimator = fit_calibrators(estimator, problem, evaluations, sum(len(fold.examples) for fold in folds))
    held_out = [(evaluation.amortised.feature_extractor, evaluation.frames.observations) for evaluation in evaluations]
    return replace(estimator, novelty=NoveltyModel.fit(problem, estimator.amortised.feature_extractor, held_out))


def fit_calibrators(
    estimator: CalibratedEstimator, problem: TrainingProblem, evaluations: list[FoldEvaluation], event_count: int
) -> CalibratedEstimator:
    """Fit the calibrators in sequence, each to the errors that the previous ones leave, and the baseline scale.

    Args:
        estimator: The estimator, with identity calibrators.
        problem: The training problem.
        evaluations: The results of `evaluate_estimate`.
        event_count: The number of independent events behind them.
    """
    features = np.concatenate([evaluation.features for evaluation in evaluations])
    errors = np.concatenate([evaluation.standardised_errors for evaluation in evaluations])
    missing_fraction = np.concatenate([evaluation.missing_fraction for evaluation in evaluations])
    is_nominal = np.concatenate([evaluation.is_nominal for evaluation in evaluations])

    std_calibrator = StdCalibrator.fit(features, errors, event_count)
    errors = errors / std_calibrator.predict(features)[:, None]

    log_amplitude = features[:, 0]
    probe_fields = problem.probes.field[select_calibration_probes(problem)]
    field_masks = [select_field_probes(probe_fields, field) for field in range(problem.field_count)]
    amplitude_calibrator = TailCalibrator.fit(log_amplitude[is_nominal], errors[is_nominal], field_masks, event_count)

    dropout_calibrator = estimator.dropout_tail_calibrator
    has_dropout = missing_fraction > 0
    if has_dropout.any():
        std_factor = amplitude_calibrator.predict(log_amplitude[has_dropout]).std_factor
        dropout_errors = errors[has_dropout] / std_factor[:, probe_fields]
        dropout_calibrator = TailCalibrator.fit(missing_fraction[has_dropout], dropout_errors, field_masks, event_count)

    residual_sums = np.sum([evaluation.residual_sums for evaluation in evaluations], axis=0, keepdims=True)
    [baseline_scale] = estimate_residual_scale(
        residual_sums, np.ones(1), estimator.amortised.feature_extractor, baseline_scale=1.0
    )
    estimator = replace(
        estimator,
        std_calibrator=std_calibrator,
        amplitude_tail_calibrator=amplitude_calibrator,
        dropout_tail_calibrator=dropout_calibrator,
        baseline_scale=float(baseline_scale),
    )
    if event_count < MIN_PEAK_EVENTS:
        return estimator
    return replace(estimator, peak_calibrator=_fit_peak_calibrator(estimator, problem, evaluations))


def _fit_peak_calibrator(
    estimator: CalibratedEstimator, problem: TrainingProblem, evaluations: list[FoldEvaluation]
) -> PeakCalibrator | None:
    """Fit the peak scaling to the loaded nominal frames, or return None if there are none."""
    probe_mask = select_calibration_probes(problem)
    rows_by_fold = [
        np.flatnonzero(evaluation.is_nominal & (evaluation.estimate.amplitude > MIN_PEAK_AMPLITUDE))
        for evaluation in evaluations
    ]
    stride = ceil(sum(map(len, rows_by_fold)) / MAX_PEAK_FRAMES)
    if not stride:
        return None
    held_out = []
    for evaluation, loaded_rows in zip(evaluations, rows_by_fold, strict=True):
        if len(rows := loaded_rows[::stride]):
            estimate = AmortisedEstimate(*(values[rows] for values in evaluation.estimate))
            fold_estimator = replace(estimator, amortised=evaluation.amortised)
            posterior = fold_estimator.calibrate_estimate(evaluation.frames.observations[rows], estimate)
            held_out.append(HeldOutPosterior(posterior, evaluation.frames.probe_values[np.ix_(rows, probe_mask)]))
    return PeakCalibrator.fit(held_out, problem.probes.select_outputs(probe_mask), problem.field_count)


def select_calibration_probes(problem: TrainingProblem) -> np.ndarray:
    """Return a mask of the probes that vary and, on a large mesh, were not used in training."""
    mask = np.square(problem.probes.modes).sum(axis=1) > 1e-10
    if problem.extra_entries is not None:
        mask[: problem.training_probe_count] = False
    return mask


def select_field_probes(probe_fields: np.ndarray, field: int) -> np.ndarray:
    """Return a mask of the field's probes, or of all probes if the field has none."""
    mask = probe_fields == field
    return mask if mask.any() else np.ones_like(mask)


def _simulate_frames(
    problem: TrainingProblem, examples: TrainingSet, frame_count: int, superpose: bool, rng: np.random.Generator
) -> CalibrationFrames:
    """Simulate nominal frames and as many augmented ones, of which half have failed gauges."""
    half_count = frame_count // 2
    nominal_rows = rng.permutation(max(half_count, len(examples)))[:half_count] % len(examples)
    nominal = examples[np.sort(nominal_rows)]

    weights = SuperpositionSampler(examples.variants, superpose, rng).draw_weights(half_count)
    if problem.unloaded is not None:
        attenuation = draw_attenuation(half_count, CALIBRATION_ATTENUATION_PROBABILITY, rng)
        weights = weights.multiply(attenuation[:, None].astype(np.float32)).tocsr()
    origin = problem.origin
    augmented = examples.subtract_origin(origin).combine_events(weights)
    group_starts = range(0, half_count // 2, DROPOUT_GROUP_FRAMES)
    dropout_groups = [slice(start, start + DROPOUT_GROUP_FRAMES) for start in group_starts]
    simulated = problem.noise_simulator.simulate_readings(augmented.readings + origin.readings, dropout_groups, rng)

    frame_indices = np.arange(2 * half_count)
    readings = np.r_[nominal.draw_noisy_readings(rng), simulated.readings]
    noise_variance = np.r_[np.ones(half_count), simulated.noise_variance]
    return CalibrationFrames(
        observations=replace(ObservationBatch.from_readings(frame_indices, readings), noise_variance=noise_variance),
        probe_values=np.r_[nominal.probe_values, augmented.probe_values + origin.probe_values],
        is_nominal=frame_indices < half_count,
    )


def evaluate_estimate(
    estimator: CalibratedEstimator, problem: TrainingProblem, frames: CalibrationFrames, estimate: AmortisedEstimate
) -> FoldEvaluation:
    """Standardise the errors of an estimate at the calibration probes.

    Args:
        estimator: The estimator whose error model applies, with identity calibrators.
        problem: The training problem.
        frames: The held-out frames.
        estimate: Their estimate.
    """
    observations = frames.observations
    probe_mask = select_calibration_probes(problem)
    missing_fraction = observations.compute_missing_fraction()
    features = compute_calibration_features(estimate, observations.noise_variance, missing_fraction)
    posterior = estimator.calibrate_estimate(observations, estimate)
    errors = frames.probe_values - posterior.compute_mean(problem.probes)
    standardised_errors = errors / (posterior.compute_std(problem.probes) + 1e-30)
    nominal_readings = observations.readings[frames.is_nominal]
    residual_sums = compute_residual_terms(estimator.amortised.feature_extractor, nominal_readings).sum(axis=0)
    return FoldEvaluation(
        features,
        standardised_errors[:, probe_mask],
        missing_fraction,
        frames.is_nominal,
        residual_sums,
        estimator.amortised,
        frames,
        estimate,
    )
