"""Fitting of `auto`. Held-out events decide whether events superpose and whether a network beats least squares."""

from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from morfast.sensing.adaptation.discrepancy import compute_regression_sums, regress_residual_modes
from morfast.sensing.adaptation.ensemble import EnsemblePrior
from morfast.sensing.adaptation.gauge_gains import GaugeGainEstimator
from morfast.sensing.estimators.auto.amortised import AmortisedEstimator, FeatureExtractor
from morfast.sensing.estimators.auto.calibration import StdCalibrator, TailCalibrator
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator, CoefficientPrior
from morfast.sensing.estimators.auto.held_out_calibration import calibrate_estimator
from morfast.sensing.estimators.auto.least_squares import factor_covariance, fit_least_squares, tune_least_squares
from morfast.sensing.estimators.auto.training_data import TrainingSet, assign_blocked_folds
from morfast.sensing.estimators.auto.training_problem import HeldOutFold, TrainingProblem
from morfast.sensing.estimators.interface import TrainingProgressCallback, create_step_callback
from morfast.sensing.reduction.reduce import ReducedSnapshots

MIN_NETWORK_EVENTS = 150
PILOT_STEPS = 120
MAX_STEPS_WITHOUT_PILOT = 400
"""A training this short is its own pilot, if there is no choice to make before it."""
MAX_STEPS = 4200
# A source with at least this many events and channels trains for `MAX_STEPS`.
FULL_EVENT_COUNT = 9000
FULL_CHANNEL_COUNT = 160
VALIDATION_FOLD_INDEX = 2
MIN_VALIDATION_FRAMES = 1000

SUPERPOSITION_ALLOWANCE = 0.06
"""Sums of events are harder to learn, so their pilot error may be this much higher. Invalid sums cost far more."""
MAX_PILOT_ERROR_RATIO = 0.995
"""The full training runs only if the pilot's error ratio is below this."""
MAX_ERROR_RATIO = 0.92
"""A network replaces least squares only if its error ratio is below this, and it is better in most blocks."""
VALIDATION_BLOCK_COUNT = 5
MIN_IMPROVED_BLOCKS = 4


class AutoFit(NamedTuple):
    """The fitted estimator, and the decisions that led to it."""

    estimator: CalibratedEstimator
    scores: dict[str, Any]  # `Model.scores`, whose keys are stored and public
    folds: list[HeldOutFold]


class _NetworkCandidate(NamedTuple):
    network: AmortisedEstimator
    is_superposed: bool
    error_ratio: float  # its squared error on held-out events, divided by that of least squares
    is_accepted: bool


def fit_auto(
    source: ReducedSnapshots,
    steps: int | None,
    rng: np.random.Generator,
    progress: TrainingProgressCallback | None,
    is_linear: bool = False,
) -> AutoFit:
    """Tune least squares, try a network on top of it, and calibrate whichever is accepted.

    Args:
        source: The reduced snapshots.
        steps: The number of training steps, or None to choose it from the size of `source`.
        rng: The random generator.
        progress: A function that receives the completed and the total number of steps.
        is_linear: Whether the structure is known to be linear, so that sums of events need no test.
    """
    problem = tune_least_squares(TrainingProblem.from_snapshots(source), rng)
    is_held_out = _select_validation_events(len(problem.examples))
    candidate = None
    if len(problem.examples) >= MIN_NETWORK_EVENTS:
        step_count = steps or choose_step_count(source)
        training_problem = problem.select_events(~is_held_out)
        held_out = problem.examples[is_held_out]
        candidate = _select_network(training_problem, held_out, step_count, is_linear, rng, progress)

    if candidate is not None and candidate.is_accepted:
        amortised = candidate.network
        folds = [HeldOutFold(amortised, problem.examples[is_held_out], is_held_out)]
        is_superposed = candidate.is_superposed
        scores = {
            "estimator": "network",
            "superposed": is_superposed,
            "error_over_linear": candidate.error_ratio**0.5,
            "mirrors": len(problem.mirror_images),
        }
    else:
        amortised, folds = fit_least_squares(problem, rng)
        is_superposed = False
        scores = {"estimator": "linear", "superposed": False, "error_over_linear": 1.0, "mirrors": 0}

    ensemble = _fit_ensemble_prior(source, amortised.feature_extractor)
    # The variants' gains have been divided out of the events, so they are calibrated as the events of one model.
    uncalibrated = CalibratedEstimator(
        amortised=amortised,
        std_calibrator=StdCalibrator.create_identity(),
        amplitude_tail_calibrator=TailCalibrator.create_identity(problem.field_count),
        dropout_tail_calibrator=TailCalibrator.create_identity(problem.field_count),
        prior=_fit_coefficient_prior(problem.examples.coefficients),
        ensemble=ensemble.remove_variance(),
        baseline_scale=1.0,
        noise_variance_range=np.array(problem.noise_simulator.noise_variance_range),
        is_gauged=source.is_gauged,
    )
    calibrated = calibrate_estimator(uncalibrated, problem, folds, is_superposed, rng)
    estimator = replace(calibrated, ensemble=ensemble, gain_estimator=_create_gain_estimator(source))
    # The pipeline plans from the scores, without loading the model.
    return AutoFit(estimator, scores | {"gauge_gains": True}, folds)


def _create_gain_estimator(source: ReducedSnapshots) -> GaugeGainEstimator:
    observation_model = source.observation_model
    unloaded = observation_model.whiten_readings(observation_model.unloaded)
    return GaugeGainEstimator(observation_model.covariance + np.outer(unloaded, unloaded), source.channel_fields)


def _select_validation_events(event_count: int) -> np.ndarray:
    """Return a mask of one blocked fold, which is a smaller fraction of a larger source."""
    if event_count < 2000:
        fold_count = 5
    elif event_count < 6000:
        fold_count = 10
    else:
        fold_count = 14
    return assign_blocked_folds(event_count, fold_count) == VALIDATION_FOLD_INDEX


def choose_step_count(source: ReducedSnapshots) -> int:
    """Train for longer with more events and more channels, since they carry more information."""
    event_count, channel_count = source.readings.shape
    event_factor = min(event_count / FULL_EVENT_COUNT, 1)
    channel_factor = min(channel_count / FULL_CHANNEL_COUNT, 1) ** 0.5
    return max(PILOT_STEPS, round(MAX_STEPS * event_factor * channel_factor))


def _fit_coefficient_prior(coefficients: np.ndarray) -> CoefficientPrior:
    covariance = np.atleast_2d(np.cov(coefficients.T))
    return CoefficientPrior(coefficients.mean(axis=0), factor_covariance(covariance))


def _fit_ensemble_prior(source: ReducedSnapshots, extractor: FeatureExtractor) -> EnsemblePrior:
    variants = source.variants
    gains = source.variant_gains
    if np.ptp(gains) == 0:
        # Variants with equal gains are pooled into an ensemble of one.
        variants = np.zeros_like(variants)
        gains = gains[:1]
    centred_readings = source.readings - extractor.origin_readings
    regression_sums = compute_regression_sums(extractor.gaussian, centred_readings, variants, len(gains))
    regression = regress_residual_modes(regression_sums, extractor.gaussian)
    return EnsemblePrior.fit(regression.coefficients, np.log(gains))


def _select_network(
    problem: TrainingProblem,
    held_out: TrainingSet,
    step_count: int,
    is_linear: bool,
    rng: np.random.Generator,
    progress: TrainingProgressCallback | None,
) -> _NetworkCandidate:
    """Train short pilots with and without superposition, and then train the better option in full."""
    # Importing torch takes seconds, and neither prediction nor least squares needs it.
    from morfast.sensing.estimators.auto.training import train_network

    # Sums of events are meaningful only about the unloaded state.
    superposition_options = [False]
    if problem.unloaded is not None:
        superposition_options = [True] if is_linear else [False, True]
    is_pilot_useful = len(superposition_options) > 1 or step_count > MAX_STEPS_WITHOUT_PILOT
    pilot_steps = min(step_count, PILOT_STEPS) if is_pilot_useful else step_count
    full_steps = step_count if step_count > pilot_steps else 0
    total_steps = len(superposition_options) * pilot_steps + full_steps
    on_step = create_step_callback(progress, total_steps)
    # A small validation set is repeated with different noise.
    repeat_count = ceil(MIN_VALIDATION_FRAMES / len(held_out))
    validation_set = held_out[np.tile(np.arange(len(held_out)), repeat_count)]
    validation_readings = validation_set.draw_noisy_readings(rng)

    def train_candidate(superpose: bool, steps: int) -> _NetworkCandidate:
        network = train_network(problem, superpose, steps, rng, on_step)
        return _validate_network(network, superpose, problem, validation_set.coefficients, validation_readings)

    pilots = [train_candidate(superpose, pilot_steps) for superpose in superposition_options]
    best = min(pilots, key=_compute_pilot_cost)
    if full_steps and best.error_ratio < MAX_PILOT_ERROR_RATIO:
        fully_trained = train_candidate(best.is_superposed, full_steps)
        if fully_trained.error_ratio < best.error_ratio:
            best = fully_trained
    if progress is not None:
        progress(total_steps, total_steps)
    return best


def _compute_pilot_cost(pilot: _NetworkCandidate) -> float:
    return pilot.error_ratio - SUPERPOSITION_ALLOWANCE if pilot.is_superposed else pilot.error_ratio


def _validate_network(
    network: AmortisedEstimator,
    is_superposed: bool,
    problem: TrainingProblem,
    coefficients: np.ndarray,
    readings: np.ndarray,
) -> _NetworkCandidate:
    """Shrink the network's correction by the factor that is best on held-out events, and compare with least squares."""
    unit_noise = np.ones(len(readings))
    linear_mean = replace(network, weights=None).predict(readings, unit_noise).mean
    correction = network.predict(readings, unit_noise).mean - linear_mean
    linear_errors = coefficients - linear_mean

    # shrinkage = ⟨error, correction⟩ / ⟨correction, correction⟩, in the metric of the scaled fields.
    inner_product = (linear_errors * correction).sum(axis=0) @ problem.mode_energies
    squared_norm = np.square(correction).sum(axis=0) @ problem.mode_energies
    shrinkage = np.float32(np.clip(inner_product / (squared_norm + 1e-30), 0, 1))
    weights = dict(network.weights or {})
    for name in ("correction", "correction_bias"):
        weights[name] = weights[name] * shrinkage

    linear_loss = problem.compute_squared_error(linear_errors)
    network_loss = problem.compute_squared_error(coefficients - (linear_mean + shrinkage * correction))
    error_ratio = float(network_loss.sum() / (linear_loss.sum() + 1e-30))
    block_differences = np.array_split(network_loss - linear_loss, VALIDATION_BLOCK_COUNT)
    improved_block_count = sum(differences.sum() < 0 for differences in block_differences)
    is_accepted = error_ratio < MAX_ERROR_RATIO and improved_block_count >= MIN_IMPROVED_BLOCKS
    return _NetworkCandidate(replace(network, weights=weights), is_superposed, error_ratio, is_accepted)
