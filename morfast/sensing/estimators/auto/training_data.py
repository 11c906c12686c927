"""Snapshots as training examples, and their augmentation by superposition, noise and gauge dropout."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from morfast.sensing.posterior.linear_gaussian import JointGaussian

EVENT_COUNT_PROBABILITIES = (0.1, 0.3, 0.4, 0.2)
"""The probabilities that an example is the sum of one, two, three or four events."""
ADDED_EVENT_WEIGHT_RANGE = (0.25, 1.2)
RESCALING_LOG_STD = 0.25
ATTENUATION_PROBABILITY = 0.04
"""This fraction of examples is scaled towards the unloaded state, in which a structure spends most of its time."""
MIN_LOG10_ATTENUATION = -2.5

# These are the probabilities that a frame has a random noise level instead of the nominal one.
ASSUMED_NOISE_VARIATION_PROBABILITY = 0.5
STATED_NOISE_VARIATION_PROBABILITY = 0.06
DROPOUT_MODE_PROBABILITIES = (0.6, 0.2, 0.2)
"""The probabilities that the failed channels are random, on one cable, or in one part of the structure."""
DROPOUT_EXPONENT = 2.2
"""The fraction of failed channels is a uniform draw to this power, so that small failures are the most frequent."""

EVENTS_PER_BLOCK_CYCLE = 600
MAX_BLOCKS_PER_FOLD = 10


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Events as the inputs and the targets of an estimator."""

    coefficients: np.ndarray  # (event, mode)
    readings: np.ndarray  # (event, channel), noise-free and whitened
    probe_values: np.ndarray  # (event, probe), in the basis's scaled units
    variants: np.ndarray  # (event,)

    def __len__(self) -> int:
        return len(self.variants)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.coefficients[rows], self.readings[rows], self.probe_values[rows], self.variants[rows])

    @classmethod
    def concatenate(cls, training_sets: list[Self]) -> Self:
        """Join the events of several sets."""
        return cls(
            np.concatenate([events.coefficients for events in training_sets]),
            np.concatenate([events.readings for events in training_sets]),
            np.concatenate([events.probe_values for events in training_sets]),
            np.concatenate([events.variants for events in training_sets]),
        )

    def subtract_origin(self, origin: Self) -> Self:
        """Return the events relative to the single event in `origin`."""
        return replace(
            self,
            coefficients=self.coefficients - origin.coefficients,
            readings=self.readings - origin.readings,
            probe_values=self.probe_values - origin.probe_values,
        )

    def combine_events(self, weights: sparse.csr_array | np.ndarray) -> Self:
        """Return linear combinations of the events, with weights of shape (combination, event)."""
        variants = np.zeros(weights.shape[0], int)
        return type(self)(weights @ self.coefficients, weights @ self.readings, weights @ self.probe_values, variants)

    def compute_mean(self) -> Self:
        """Return the mean event, as a set of length 1."""
        return self.combine_events(np.full((1, len(self)), 1 / len(self), np.float32))

    def draw_noisy_readings(self, rng: np.random.Generator) -> np.ndarray:
        """Return the readings with new noise at the nominal level."""
        return self.readings + rng.standard_normal(self.readings.shape)

    def fit_gaussian(self, ridge: float = 0.0) -> JointGaussian:
        """Return the second moments about zero, with the readings' variances inflated by the factor 1 + `ridge`.

        Conditioning on the result is least squares from readings to coefficients, without an intercept.
        """
        covariance = self.readings.T @ self.readings / len(self)
        covariance[np.diag_indices_from(covariance)] *= 1 + ridge
        return JointGaussian(self.coefficients.T @ self.readings / len(self), covariance)


class SuperpositionSampler:
    """A sampler of training examples. In a linear structure, sums and multiples of one variant's events are events too.

    Args:
        variants: The variant index of each event, shape (event,).
        superpose: Whether to draw sums and multiples. Otherwise each example is one unscaled event.
        rng: The random generator.
    """

    def __init__(self, variants: np.ndarray, superpose: bool, rng: np.random.Generator) -> None:
        self.superpose = superpose
        self.rng = rng
        self._events_by_variant = np.argsort(variants, kind="stable")
        # For each event, these give the range of `_events_by_variant` that holds its variant.
        self._variant_starts = np.searchsorted(variants[self._events_by_variant], variants)
        self._variant_sizes = np.bincount(variants)[variants]

    def draw_weights(self, example_count: int) -> sparse.csr_array:
        """Draw the weight of each event in each example, shape (example, event)."""
        rng = self.rng
        event_count = len(self._events_by_variant)
        term_counts = np.ones(example_count, int)
        if self.superpose:
            term_counts += rng.choice(len(EVENT_COUNT_PROBABILITIES), example_count, p=EVENT_COUNT_PROBABILITIES)
        row_starts = np.r_[0, np.cumsum(term_counts)]

        # Each example has a first event with weight 1, and further events of the same variant with random weights.
        first_events = rng.integers(event_count, size=example_count)
        first_event_by_term = first_events.repeat(term_counts)
        offsets = rng.integers(self._variant_sizes[first_event_by_term])
        events = self._events_by_variant[self._variant_starts[first_event_by_term] + offsets]
        weights = rng.uniform(*ADDED_EVENT_WEIGHT_RANGE, len(events))
        events[row_starts[:-1]] = first_events
        weights[row_starts[:-1]] = 1

        if self.superpose:
            rescaling = rng.lognormal(0, RESCALING_LOG_STD, example_count)
            attenuation = draw_attenuation(example_count, ATTENUATION_PROBABILITY, rng)
            weights *= (rescaling * attenuation).repeat(term_counts)
        return sparse.csr_array((weights.astype(np.float32), events, row_starts), shape=(example_count, event_count))


class SimulatedReadings(NamedTuple):
    """Whitened readings with noise and dropout."""

    readings: np.ndarray  # (frame, channel), with NaN at the failed channels
    noise_variance: np.ndarray  # (frame,)


@dataclass(frozen=True, eq=False)
class SensorNoiseSimulator:
    """A model of real measurements, which have an uncertain noise level and failed gauges."""

    covariance: np.ndarray  # (channel, channel), of the noise-free whitened readings
    noise_variance_range: tuple[float, float]

    def simulate_readings(
        self, exact_readings: np.ndarray, dropout_groups: list[slice], rng: np.random.Generator
    ) -> SimulatedReadings:
        """Add noise to every frame, and remove channels from some frames.

        Args:
            exact_readings: The noise-free whitened readings, shape (frame, channel).
            dropout_groups: Groups of frames, each of which gets one set of failed channels and one noise level.
            rng: The random generator.
        """
        noise_variance = self.draw_noise_variance(len(exact_readings), rng)
        for rows in dropout_groups:
            noise_variance[rows] = noise_variance[rows][0]
        noise = np.sqrt(noise_variance[:, None]) * rng.standard_normal(exact_readings.shape, np.float32)
        readings = exact_readings + noise
        for rows in dropout_groups:
            readings[rows, self.draw_failed_channels(rng)] = np.nan
        return SimulatedReadings(readings, noise_variance)

    def draw_noise_variance(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `count` factors on the noise variance, which are powers of 2 and mostly 1."""
        min_log2, max_log2 = np.log2(self.noise_variance_range)
        random_variance = 2.0 ** np.round(rng.uniform(min_log2, max_log2, count))
        # Only an assumed noise level has a range that extends below the nominal one.
        probability = ASSUMED_NOISE_VARIATION_PROBABILITY if min_log2 < 0 else STATED_NOISE_VARIATION_PROBABILITY
        return np.where(rng.random(count) < probability, random_variance, 1)

    def draw_failed_channels(self, rng: np.random.Generator) -> np.ndarray:
        """Draw channels that fail together. At least one channel remains."""
        channel_count = len(self.covariance)
        first_channel = rng.integers(channel_count)
        similarity = np.abs(self.covariance[first_channel]) / np.sqrt(self.covariance.diagonal() + 1)
        random_order = rng.permutation(channel_count)
        cable_order = np.roll(np.arange(channel_count), -first_channel)
        similarity_order = np.argsort(-similarity)
        orders = [random_order, cable_order, similarity_order]
        order = orders[rng.choice(len(orders), p=DROPOUT_MODE_PROBABILITIES)]
        failed_count = int(channel_count * rng.random() ** DROPOUT_EXPONENT) + 1
        return order[: min(failed_count, channel_count - 1)]


def draw_attenuation(example_count: int, probability: float, rng: np.random.Generator) -> np.ndarray:
    """Draw factors that scale some examples towards the unloaded state.

    Args:
        example_count: The number of factors.
        probability: The probability that a factor is log-uniform below 1. The other factors are 1.
        rng: The random generator.
    """
    is_attenuated = rng.random(example_count) < probability
    return np.where(is_attenuated, 10 ** rng.uniform(MIN_LOG10_ATTENUATION, 0, example_count), 1)


def assign_blocked_folds(event_count: int, fold_count: int) -> np.ndarray:
    """Assign events to cross-validation folds in a few long contiguous blocks, since neighbours may be correlated.

    Args:
        event_count: The number of events.
        fold_count: The number of folds.

    Returns:
        The fold index of each event.
    """
    blocks_per_fold = int(np.clip(event_count // EVENTS_PER_BLOCK_CYCLE, 1, MAX_BLOCKS_PER_FOLD))
    block_indices = np.arange(event_count) * (fold_count * blocks_per_fold) // event_count
    return block_indices % fold_count
