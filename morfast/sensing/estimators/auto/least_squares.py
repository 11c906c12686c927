"""The linear estimator of `auto`: the Gaussian reference, with an error covariance from cross-validation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from morfast.sensing.estimators.auto.amortised import AmortisedEstimator
from morfast.sensing.estimators.auto.training_data import TrainingSet, assign_blocked_folds
from morfast.sensing.estimators.auto.training_problem import HeldOutFold, TrainingProblem

MAX_FOLDS = 10
MAX_TUNING_EVENTS = 3000
RIDGES = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1)
MAX_RIDGE_ERROR_RATIO = 0.96
"""A ridge is used only if it reduces the squared error of ordinary least squares to this fraction."""
MAX_UNLOADED_ERROR_RATIO = 1.01
"""A regression through the unloaded state estimates unloaded frames as unloaded, which is worth a 1% larger error."""


class LeastSquaresFit(NamedTuple):
    """The linear estimator, and its cross-validation folds."""

    estimator: AmortisedEstimator
    folds: list[HeldOutFold]  # whose estimators have seen neither the fold's events nor their errors


class _FoldSplit(NamedTuple):
    training: TrainingProblem
    held_out: TrainingSet
    is_held_out: np.ndarray  # (event,)


class _HeldOutErrors(NamedTuple):
    errors: np.ndarray  # (event, mode)
    amplitude: np.ndarray  # (event, 1)


def tune_least_squares(problem: TrainingProblem, rng: np.random.Generator) -> TrainingProblem:
    """Choose the origin and the ridge by blocked cross-validation.

    Args:
        problem: The problem, with no ridge.
        rng: The generator of the noise on the held-out readings.

    Returns:
        The problem with the chosen `unloaded` and `ridge`.
    """
    event_count = len(problem.examples)
    sampled_rows = np.arange(0, event_count, 1 + event_count // MAX_TUNING_EVENTS)
    sample = replace(problem, mirror_images=[]).select_events(sampled_rows)
    # Every candidate gets the same noise, so that the comparison is paired.
    noise_seed = int(rng.integers(2**32))

    ordinary_error = _cross_validate(replace(sample, unloaded=None), noise_seed)
    unloaded = problem.unloaded
    if unloaded is not None and _cross_validate(sample, noise_seed) >= MAX_UNLOADED_ERROR_RATIO * ordinary_error:
        unloaded = None

    errors_by_ridge = {}
    # A ridge compensates for too few events, so it is of no use if there are enough to subsample.
    if len(sampled_rows) == event_count:
        for ridge in RIDGES:
            errors_by_ridge[ridge] = _cross_validate(replace(sample, unloaded=unloaded, ridge=ridge), noise_seed)
    errors_by_ridge[0.0] = MAX_RIDGE_ERROR_RATIO * ordinary_error
    return replace(problem, unloaded=unloaded, ridge=min(errors_by_ridge, key=errors_by_ridge.__getitem__))


def fit_least_squares(problem: TrainingProblem, rng: np.random.Generator) -> LeastSquaresFit:
    """Fit the linear estimator, with the covariance of its cross-validated errors as its error model.

    Args:
        problem: The tuned problem.
        rng: The generator of the noise on the held-out readings.
    """
    splits = list(_iter_splits(replace(problem, mirror_images=[])))
    scatter_matrices = []
    for split in splits:
        errors, amplitude = _compute_held_out_errors(split, rng)
        # The errors are only partly normalised by the amplitude, since the error from noise does not shrink with it.
        errors /= np.sqrt(amplitude**2 + np.mean(amplitude**2) / 4)
        scatter_matrices.append(errors.T @ errors)
    total_scatter = np.sum(scatter_matrices, axis=0)
    folds = [
        HeldOutFold(
            _create_linear_estimator(split.training, total_scatter - scatter), split.held_out, split.is_held_out
        )
        for split, scatter in zip(splits, scatter_matrices, strict=True)
    ]
    return LeastSquaresFit(_create_linear_estimator(problem, total_scatter), folds)


def factor_covariance(covariance: np.ndarray) -> np.ndarray:
    """Return loadings F in single precision, such that FFᵀ equals `covariance`."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance.astype(float))
    return (eigenvectors * np.sqrt(eigenvalues.clip(min=1e-20))).astype(np.float32)


def _create_linear_estimator(problem: TrainingProblem, error_scatter: np.ndarray) -> AmortisedEstimator:
    return AmortisedEstimator(
        feature_extractor=problem.fit_feature_extractor(),
        loadings=factor_covariance(error_scatter / len(problem.examples)),
        # The only multiplicative error is the unfiltered one, which is zero until adaptation adds to it.
        error_filters=np.ones((1, len(error_scatter)), np.float32),
        error_stds=np.zeros((1, problem.field_count), np.float32),
    )


def _iter_splits(problem: TrainingProblem) -> Iterator[_FoldSplit]:
    event_count = len(problem.examples)
    fold_indices = assign_blocked_folds(event_count, min(MAX_FOLDS, event_count))
    for fold in np.unique(fold_indices):
        is_held_out = fold_indices == fold
        yield _FoldSplit(problem.select_events(~is_held_out), problem.examples[is_held_out], is_held_out)


def _cross_validate(problem: TrainingProblem, noise_seed: int) -> float:
    """Return the total squared error in the scaled fields over all folds."""
    rng = np.random.default_rng(noise_seed)
    fold_errors = []
    for split in _iter_splits(problem):
        errors = _compute_held_out_errors(split, rng).errors.astype(float)
        fold_errors.append(float(problem.compute_squared_error(errors).sum()))
    return sum(fold_errors)


def _compute_held_out_errors(split: _FoldSplit, rng: np.random.Generator) -> _HeldOutErrors:
    extractor = split.training.fit_feature_extractor()
    inputs = extractor.extract_features(split.held_out.draw_noisy_readings(rng), np.ones(len(split.held_out)))
    errors = split.held_out.coefficients - extractor.origin_coefficients - inputs.gaussian_mean
    return _HeldOutErrors(errors, inputs.amplitude)
