"""An added error for load patterns that the source lacked, as far as a frame's readings show them.

Two distances tell how far the readings are from the source's:

- the residual distance is their mean square in the combinations of gauges that the source keeps quiet;
- the pattern distance is their mean square distance from the nearest multiple of one of the source's patterns. It
  serves where the gauges are too few to have quiet combinations.

Each counts beyond what held-out events give. The error that goes with a unit of each is found by holding out whole
clusters of patterns, since a held-out event of a load case that training has seen says nothing about a new case.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import ndtri

from morfast.sensing.estimators.auto.amortised import FeatureExtractor
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.posterior.observations import ObservationBatch

MAX_EVENTS = 1500
MAX_FOLDS = 8
MAX_PATTERNS = 48
MIN_CLUSTER_HEIGHT = 0.03
"""Clusters that join below this fraction of the dendrogram's height are one load case."""
MIN_QUIET_MODES = 4
"""With this many modes below the noise the pattern distance, which takes a sum of cases for a new one, is unused."""
THRESHOLD_QUANTILE = 0.995
HISTORY_MARGIN = 1.5
"""A history's mean distances count beyond this multiple of those of held-out events."""
PRIOR_FRAME_COUNT = 10
HISTORY_COLUMN_COUNT = 8
MIN_LOAD_CONTRAST = 0.1
"""Loaded and quiet frames must differ by more than this fraction in mean square to tell noise from new patterns."""
MAX_FACTORS = 48
INFLATION_PROBE_COUNT = 256
INFLATION_RANGE = (1.0, 8.0)
FEW_GAUGES_INFLATION = 2.0
"""Without quiet modes most of a new pattern's distance is within the usual range. It is from simulated plates."""


class _Distances(NamedTuple):
    """The residual and the pattern distance, each array of shape (frame, 2), in whitened units."""

    observed: np.ndarray
    unit: np.ndarray  # the value of which the usual distance is a constant multiple
    mean_square: np.ndarray  # (frame,) of the readings


@dataclass(frozen=True, eq=False)
class NoveltyModel:
    """The map from a frame's readings to the size of the added error."""

    patterns: np.ndarray  # (pattern, channel) of unit norm, in the eigenbasis of the readings; it may have no rows
    ratio_thresholds: np.ndarray  # (2,) the upper limits of the observed distances over their units
    mean_ratios: np.ndarray  # (2,)
    variance_per_distance: np.ndarray  # (2,)
    loadings: np.ndarray  # (mode, factor) of the error at unit variance
    mode_energies: np.ndarray  # (mode,) the sum of squares in the scaled fields of a unit coefficient

    @classmethod
    def fit(
        cls,
        problem: TrainingProblem,
        extractor: FeatureExtractor,
        held_out: Sequence[tuple[FeatureExtractor, ObservationBatch]],
    ) -> Self | None:
        """Fit the model, or return None if the source has a single pattern.

        Args:
            problem: The tuned problem.
            extractor: The estimator's Gaussian reference.
            held_out: Noisy frames like the source's, each with a Gaussian reference that has not seen them.
        """
        problem = replace(problem, mirror_images=[])
        problem = problem.select_events(np.arange(0, len(problem.examples), 1 + len(problem.examples) // MAX_EVENTS))
        events = problem.examples.subtract_origin(problem.origin)
        tree = _build_pattern_tree(events.coefficients * np.sqrt(problem.mode_energies))
        folds = _cut_tree(tree, MAX_FOLDS)
        if np.ptp(folds) == 0:
            return None
        clusters = _cut_tree(tree, MAX_PATTERNS)
        directions = _find_directions(events.readings, clusters)
        direction_folds = folds[np.unique(clusters, return_index=True)[1]]
        if (extractor.gaussian.spectrum.eigenvalues < 1).sum() >= MIN_QUIET_MODES:
            directions, direction_folds = directions[:0], direction_folds[:0]

        errors = np.empty_like(events.coefficients)
        distances = np.empty((len(events), 2))
        for fold in np.unique(folds):
            rows = folds == fold
            fold_extractor = problem.select_events(~rows).fit_feature_extractor()
            examples = problem.examples[rows]
            unit_noise = np.ones(len(examples))
            mean = fold_extractor.extract_features(examples.readings, unit_noise).gaussian_mean
            errors[rows] = examples.coefficients - fold_extractor.origin_coefficients - mean
            patterns = _rotate_directions(directions[direction_folds != fold], fold_extractor)
            distances[rows] = _compute_distances(fold_extractor, patterns, examples.readings, unit_noise).observed

        ratios = []
        for fold_extractor, frames in held_out:
            patterns = _rotate_directions(directions, fold_extractor)
            observed, unit, _ = _compute_distances(fold_extractor, patterns, frames.readings, frames.noise_variance)
            ratios.append(observed / unit)
        inflation = _estimate_inflation(errors @ problem.probes.modes[:INFLATION_PROBE_COUNT].T, folds)
        inflation *= FEW_GAUGES_INFLATION if len(directions) else 1
        mode_norms = np.sqrt(problem.mode_energies) + 1e-30
        _, σ, Vt = np.linalg.svd(errors * mode_norms / np.sqrt(len(errors)), full_matrices=False)
        loadings = Vt[:MAX_FACTORS].T * σ[:MAX_FACTORS] / mode_norms[:, None]
        # A distance within the scatter that noise gives it cannot be observed, so it must not be the unit of an error.
        noise_scatter = np.sqrt(2) * np.linalg.norm(_compute_mode_weights(extractor.gaussian.spectrum.eigenvalues, 1.0))
        return cls(
            patterns=_rotate_directions(directions, extractor),
            ratio_thresholds=np.quantile(np.concatenate(ratios), THRESHOLD_QUANTILE, axis=0),
            mean_ratios=np.concatenate(ratios).mean(axis=0),
            variance_per_distance=inflation / distances.mean(axis=0).clip(min=noise_scatter),
            loadings=loadings.astype(np.float32),
            mode_energies=problem.mode_energies.astype(np.float32),
        )

    def compute_variance(self, extractor: FeatureExtractor, observations: ObservationBatch) -> np.ndarray:
        """Return the factor on the covariance of `loadings` in each frame. It is 0 for a usual pattern."""
        distances = _compute_distances(extractor, self.patterns, observations.readings, observations.noise_variance)
        frame_variance = (distances.observed - self.ratio_thresholds * distances.unit) * self.variance_per_distance
        # A new pattern can fit the gauges by chance, so no frame counts as more usual than its history.
        return np.maximum(frame_variance.max(axis=1), observations.novelty * distances.mean_square)

    def convert_to_variance(self, squared_errors: np.ndarray) -> np.ndarray:
        """Express errors in the coefficients, shape (frame, mode), as factors on the covariance of `loadings`."""
        return squared_errors @ self._mode_variances

    @cached_property
    def _mode_variances(self) -> np.ndarray:
        return self.mode_energies / (np.square(self.loadings).sum(axis=1) @ self.mode_energies + 1e-30)

    def compute_history_terms(self, extractor: FeatureExtractor, readings: np.ndarray) -> np.ndarray:
        """Return the terms of `estimate_novelty` from whitened readings, shape (frame, HISTORY_COLUMN_COUNT)."""
        observed, unit, mean_square = _compute_distances(extractor, self.patterns, readings, np.ones(len(readings)))
        terms = np.c_[observed - HISTORY_MARGIN * self.mean_ratios * unit, np.ones(len(readings)), mean_square]
        # The weights keep the largest frames from dominating, and those with no load from counting.
        half_weight_square = 1 + 0.1 * extractor.gaussian.spectrum.eigenvalues.mean()
        has_readings = np.isfinite(readings).any(axis=1)
        weights = has_readings * mean_square / np.square(mean_square + half_weight_square)
        quiet_weights = has_readings / np.square(mean_square + half_weight_square / 10)
        return np.c_[terms * weights[:, None], terms * quiet_weights[:, None]]

    def estimate_novelty(self, history_sums: np.ndarray, noise_variance: np.ndarray) -> np.ndarray:
        """Return the variance that a history adds for each unit of the readings' mean square, shape (row,).

        Args:
            history_sums: Weighted sums of `compute_history_terms`.
            noise_variance: The history's noise variance, shape (row,), which explains part of its distances.
        """
        loaded_sums, quiet_sums = np.split(history_sums, 2, axis=1)
        # New patterns raise the estimate of the noise too. But their distance grows with the load and that of noise
        # does not, so the line through the means of the loaded and of the quiet frames is followed to zero load.
        y1, _, _, x1 = (loaded_sums / (loaded_sums[:, 2:3] + 1e-30)).T
        y0, _, _, x0 = (quiet_sums / (quiet_sums[:, 2:3] + 1e-30)).T
        slope = (y1 - y0) * (x1 - x0) / (np.square(x1 - x0) + np.square(MIN_LOAD_CONTRAST * x1) + 1e-30)
        added_noise = np.minimum(y0 - slope * x0, noise_variance - 1).clip(min=0)

        excess, weight, mean_square = np.split(loaded_sums, [2, 3], axis=1)
        excess = excess - HISTORY_MARGIN * added_noise[:, None] * weight
        return (excess * self.variance_per_distance / (mean_square + PRIOR_FRAME_COUNT)).max(axis=1).clip(min=0)


def _compute_distances(
    extractor: FeatureExtractor, patterns: np.ndarray, readings: np.ndarray, noise_variance: np.ndarray
) -> _Distances:
    mode_values, amplitude, _ = extractor.standardise_readings(readings, noise_variance)
    ρ = extractor.gaussian.spectrum.eigenvalues.clip(min=1e-12).astype(np.float32)
    σ2 = noise_variance[:, None].astype(np.float32)
    # The Wiener filter is undone, which gives the imputed readings in the eigenbasis.
    y = mode_values * (ρ + σ2) / np.sqrt(ρ)
    weights = _compute_mode_weights(ρ, σ2)
    residual_distance = np.einsum("fi,fi,fi->f", weights, y, y)
    residual_unit = np.square(amplitude[:, 0]) * (weights @ ρ) + noise_variance

    mean_square = np.einsum("fi,fi->f", y, y) / len(ρ)
    pattern_distance = np.zeros_like(mean_square)
    if len(patterns):
        pattern_distance = mean_square - np.square(y @ patterns.T).max(axis=1) / len(ρ)
        # Noise alone seldom gives more than this.
        pattern_distance -= noise_variance * (1 + 3 * np.sqrt(2 / len(ρ)))
    observed = np.c_[residual_distance, pattern_distance.clip(min=0)]
    return _Distances(observed, np.c_[residual_unit, mean_square + noise_variance], mean_square)


def _compute_mode_weights(ρ: np.ndarray, σ2: np.ndarray | float) -> np.ndarray:
    """Return the weights of the score test for a further variance that is equal in all modes, on the last axis."""
    weights = 1 / np.square(ρ + σ2)
    return weights / weights.sum(axis=-1, keepdims=True)


def _estimate_inflation(errors: np.ndarray, folds: np.ndarray) -> float:
    """Return the factor on the variance by which 95% of each fold's errors, (event, probe), are within the others'.

    It is large if there are few cases, since each has its errors at other points.
    """
    standardised = []
    for fold in np.unique(folds):
        variance = np.square(errors[folds != fold]).mean(axis=0)
        is_varying = variance > 1e-6 * variance.mean()
        standardised.append(np.abs(errors[folds == fold][:, is_varying] / np.sqrt(variance[is_varying])).ravel())
    values = np.concatenate(standardised)
    return float(np.clip(np.square(np.quantile(values, 0.95) / ndtri(0.975)), *INFLATION_RANGE)) if len(values) else 1.0


def _build_pattern_tree(events: np.ndarray) -> np.ndarray:
    """Cluster the events by Ward's method, whatever their size and sign."""
    directions = events / (np.linalg.norm(events, axis=1, keepdims=True) + 1e-30)
    cosines = np.abs(directions @ directions.T)[np.triu_indices(len(events), 1)]
    return linkage(np.sqrt((2 - 2 * cosines).clip(min=0)), "ward")


def _cut_tree(tree: np.ndarray, max_cluster_count: int) -> np.ndarray:
    heights = tree[:, 2]
    return fcluster(tree, max(heights[-max_cluster_count:][0], MIN_CLUSTER_HEIGHT * heights[-1], 1e-2), "distance")


def _find_directions(readings: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return the leading singular vector of each cluster's readings, shape (cluster, channel)."""
    decompositions = (np.linalg.svd(readings[clusters == index], full_matrices=False) for index in np.unique(clusters))
    return np.array([decomposition.Vh[0] for decomposition in decompositions])


def _rotate_directions(directions: np.ndarray, extractor: FeatureExtractor) -> np.ndarray:
    return (directions @ extractor.gaussian.spectrum.eigenvectors).astype(np.float32)
