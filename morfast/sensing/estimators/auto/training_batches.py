"""Batches for the network of `auto`: augmented readings, and the errors of the Gaussian reference on them."""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from morfast.sensing.estimators.auto.amortised import FeatureExtractor, NetworkInputs
from morfast.sensing.estimators.auto.training_data import SimulatedReadings, SuperpositionSampler
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.posterior.observations import group_by_missing_pattern

POINT_TARGET_COUNT = 160
MODE_TARGET_COUNT = 32
DROPOUT_GROUPS = [slice(0, 24), slice(24, 48)]
"""Each batch begins with these groups of frames, and each group has a different set of failed gauges."""


class TrainingBatch(NamedTuple):
    """The network's inputs and targets. Means and errors are divided by the frame's amplitude.

    The targets of the variance loss are some entries of the fields, and then `MODE_TARGET_COUNT` single modes.
    """

    features: np.ndarray  # (frame, feature)
    imputation_uncertainty: np.ndarray  # (frame, channel), for the frames of `DROPOUT_GROUPS` only
    amplitude: np.ndarray  # (frame, 1)
    gaussian_mean: np.ndarray  # (frame, mode)
    coefficient_errors: np.ndarray  # (frame, mode), of the Gaussian mean
    target_modes: np.ndarray  # (target, mode)
    target_errors: np.ndarray  # (frame, target), of the Gaussian mean
    dropout_variance: np.ndarray  # (frame, target), which the missing readings add to the Gaussian reference
    field_indicators: np.ndarray  # (point target, field), one-hot


class ProbeGroup(NamedTuple):
    """The probes of one batch."""

    indices: np.ndarray  # (probe,)
    values: np.ndarray  # (event, probe), contiguous so that the sparse product with it is fast


class TrainingBatchGenerator:
    """A source of batches from the events and their mirror images.

    Args:
        problem: The training problem.
        batch_size: The number of frames in a batch.
        rng: The generator that partitions the probes into groups, of which each batch uses one.
        feature_extractor: The Gaussian reference about the origin of `problem`, or None to fit it.
    """

    def __init__(
        self,
        problem: TrainingProblem,
        batch_size: int,
        rng: np.random.Generator,
        feature_extractor: FeatureExtractor | None = None,
    ) -> None:
        self.problem = problem
        self.batch_size = batch_size
        self.feature_extractor = feature_extractor or problem.fit_feature_extractor()
        self.examples = problem.collect_examples()
        self.readings = self.examples.readings.astype(np.float32)
        group_size = POINT_TARGET_COUNT if problem.extra_entries is None else POINT_TARGET_COUNT // 4
        group_count = ceil(problem.training_probe_count / group_size)
        self._probe_groups = [
            ProbeGroup(indices, np.ascontiguousarray(self.examples.probe_values[:, indices]))
            for indices in np.array_split(rng.permutation(problem.training_probe_count), group_count)
        ]

    def draw_batch(self, sampler: SuperpositionSampler) -> TrainingBatch:
        """Draw a batch. All randomness comes from `sampler`, so threads with different samplers are independent."""
        extractor = self.feature_extractor
        rng = sampler.rng
        event_weights = sampler.draw_weights(self.batch_size)
        probes = self.draw_probe_group(rng)
        exact_readings = event_weights @ self.readings + extractor.origin_readings
        simulated = self.problem.noise_simulator.simulate_readings(exact_readings, DROPOUT_GROUPS, rng)
        return self.create_batch(event_weights, probes, simulated, extractor.extract_features(*simulated), rng)

    def draw_probe_group(self, rng: np.random.Generator) -> ProbeGroup:
        """Choose the probes of a batch."""
        return self._probe_groups[rng.integers(len(self._probe_groups))]

    def create_batch(
        self,
        event_weights: sparse.csr_array,
        probes: ProbeGroup,
        simulated: SimulatedReadings,
        inputs: NetworkInputs,
        rng: np.random.Generator,
    ) -> TrainingBatch:
        """Draw the targets of the variance loss, and compute the errors of the Gaussian reference.

        Args:
            event_weights: The weight of each of `examples` in each frame, shape (frame, event).
            probes: A result of `draw_probe_group`.
            simulated: The frames' readings.
            inputs: The Gaussian estimate from those readings.
            rng: The generator of the targets.
        """
        problem = self.problem
        μ, amplitude, features, uncertainty = inputs
        coefficient_errors = (event_weights @ self.examples.coefficients - μ) / amplitude

        point_modes = problem.probes.modes[probes.indices]
        point_fields = problem.probes.field[probes.indices]
        point_errors = (event_weights @ probes.values - μ @ point_modes.T) / amplitude
        if problem.extra_entries is not None:
            # The probes alone are too few: the variance would be right at them, and too large between them.
            entries = rng.integers(len(problem.extra_entries), size=POINT_TARGET_COUNT - len(probes.indices))
            extra_modes = problem.extra_entries.modes[entries]
            point_modes = np.r_[point_modes, extra_modes]
            point_fields = np.r_[point_fields, problem.extra_entries.field[entries]]
            point_errors = np.c_[point_errors, coefficient_errors @ extra_modes.T]

        # Single modes are targets too, so that the loadings learn the correlations between the points' errors.
        mode_count = coefficient_errors.shape[1]
        mode_indices = rng.integers(mode_count, size=MODE_TARGET_COUNT)
        target_modes = np.r_[point_modes, np.eye(mode_count, dtype=np.float32)[mode_indices]]
        return TrainingBatch(
            features=features,
            imputation_uncertainty=uncertainty[: DROPOUT_GROUPS[-1].stop],
            amplitude=amplitude,
            gaussian_mean=(μ + self.feature_extractor.origin_coefficients) / amplitude,
            coefficient_errors=coefficient_errors,
            target_modes=target_modes,
            target_errors=np.c_[point_errors, coefficient_errors[:, mode_indices]],
            dropout_variance=self._compute_dropout_variance(simulated, target_modes),
            field_indicators=np.eye(problem.field_count)[point_fields],
        )

    def _compute_dropout_variance(self, simulated: SimulatedReadings, target_modes: np.ndarray) -> np.ndarray:
        variance = np.zeros((len(simulated.readings), len(target_modes)), np.float32)
        incomplete_rows = np.flatnonzero(np.isnan(simulated.readings).any(axis=1))
        for pattern_rows, missing_channels in group_by_missing_pattern(*(part[incomplete_rows] for part in simulated)):
            rows = incomplete_rows[pattern_rows]
            conditional = self.feature_extractor.gaussian.condition_on_noise(simulated.noise_variance[rows[0]])
            loadings = conditional.factor_added_covariance(missing_channels).astype(np.float32)
            variance[rows] = np.square(target_modes @ loadings).sum(axis=1)
        return variance
