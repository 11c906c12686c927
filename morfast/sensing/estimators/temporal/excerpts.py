"""Excerpts of the source's records as training examples, and their augmentation.

Resampling a record gives readings at another rate, which on a quasi-static structure are loads at another speed. In a
linear structure, sums and multiples of one variant's records are records too. The frames of a batch are interleaved:
frame t of excerpt b is row t × excerpt_count + b.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from morfast.sensing.estimators.auto.training_data import (
    ADDED_EVENT_WEIGHT_RANGE,
    ATTENUATION_PROBABILITY,
    RESCALING_LOG_STD,
    SensorNoiseSimulator,
    SimulatedReadings,
    draw_attenuation,
)
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.estimators.temporal.estimator import SLOW_STRIDE_FACTOR

SPEED_PROBABILITIES = (0.66, 0.3, 0.04)
"""The probabilities that an excerpt has its own speed, between half and twice that, or at most a quarter of it."""
SLOW_PASS_PROBABILITY = 0.85
"""The probability that an excerpt of a slow record has the intervals of the slow pass."""
SUM_PROBABILITY = 0.5
DROPOUT_PROBABILITY = 0.12
GAP_PROBABILITY = 0.04
OUTAGE_PROBABILITIES = (0.6, 0.2, 0.2)
"""The probabilities that readings are missing in a whole excerpt, in one run of frames, or in scattered frames."""
CUBIC_NODES = np.arange(-1, 3)
DIRECTION_LAG = 4


class Excerpts(NamedTuple):
    """A batch of interleaved excerpts."""

    event_weights: sparse.csr_array  # (frame, event)
    is_present: np.ndarray  # (time, excerpt), which is false in gaps and beyond the end of a record


@dataclass(frozen=True, eq=False)
class ExcerptSampler:
    """A sampler of excerpts from some records, and from their mirror images."""

    starts: np.ndarray  # (record,) the first event
    lengths: np.ndarray  # (record,)
    directions: np.ndarray  # (record,) 1, or −1 for an image that is traversed backwards
    variants: np.ndarray  # (record,)
    stride: int  # the number of events in one of the network's intervals
    superpose: bool
    attenuation_probability: float = ATTENUATION_PROBABILITY
    is_slow: np.ndarray | None = None  # (record,) whether the slow pass would estimate it; None for no record

    @classmethod
    def from_problem(cls, problem: TrainingProblem, lengths: np.ndarray, stride: int, superpose: bool) -> Self:
        """Index the events of `problem`, followed by those of each of its mirror images.

        Args:
            problem: The events of consecutive records.
            lengths: The number of events in each record.
            stride: The number of events in one of the network's intervals.
            superpose: Whether to draw sums and multiples.
        """
        copy_count = 1 + len(problem.mirror_images)
        readings = problem.examples.readings
        directions = [_choose_direction(readings, image.readings, stride) for image in problem.mirror_images]
        all_lengths = np.tile(lengths, copy_count)
        starts = np.cumsum(all_lengths) - all_lengths
        variants = problem.examples.variants[starts % len(readings)]
        return cls(starts, all_lengths, np.repeat([1, *directions], len(lengths)), variants, stride, superpose)

    def draw_excerpts(
        self, excerpt_count: int, length: int, rng: np.random.Generator, speed: float | None = None
    ) -> Excerpts:
        """Draw a batch.

        Args:
            excerpt_count: The number of excerpts.
            length: The number of frames in each.
            rng: The random generator.
            speed: The factor on the records' speed, or None for random ones.
        """
        first_records = rng.choice(len(self.lengths), excerpt_count, p=self.lengths / self.lengths.sum())
        # Each excerpt is the sum of two terms of one variant, of which the second may have the weight 0.
        is_same_variant = self.variants[first_records, None] == self.variants
        second_records = (rng.random(is_same_variant.shape) * is_same_variant).argmax(axis=1)
        records = np.c_[first_records, second_records]
        gains = np.tile([1.0, 0.0], (excerpt_count, 1))
        if self.superpose:
            is_sum = rng.random(excerpt_count) < SUM_PROBABILITY
            gains[:, 1] = is_sum * rng.uniform(*ADDED_EVENT_WEIGHT_RANGE, excerpt_count)
            attenuation = draw_attenuation(excerpt_count, self.attenuation_probability, rng)
            gains *= (attenuation * rng.lognormal(0, RESCALING_LOG_STD, excerpt_count))[:, None]

        steps = self.stride * (_draw_speeds(records.shape, rng) if speed is None else np.full(records.shape, speed))
        if self.is_slow is not None:
            steps[self.is_slow[records] & (rng.random(records.shape) < SLOW_PASS_PROBABILITY)] *= SLOW_STRIDE_FACTOR
        last_positions = self.lengths[records] - 1
        first_positions = np.floor(rng.random(records.shape) * (last_positions - steps * (length - 1)).clip(min=0))
        positions = first_positions + steps * np.arange(length)[:, None, None]
        is_present = ((positions <= last_positions) | (gains == 0)).all(axis=2)
        whole_positions = positions.astype(int)
        nodes = (whole_positions[..., None] + CUBIC_NODES).clip(0, last_positions[..., None])
        nodes = np.where(self.directions[records, None] > 0, nodes, last_positions[..., None] - nodes)
        weights = _compute_cubic_weights(positions - whole_positions) * gains[..., None]
        row_starts = np.arange(is_present.size + 1) * weights[0, 0].size
        matrix = sparse.csr_array(
            (weights.astype(np.float32).ravel(), (nodes + self.starts[records, None]).ravel(), row_starts),
            shape=(is_present.size, self.lengths.sum()),
        )
        matrix.eliminate_zeros()
        return Excerpts(matrix, is_present)


def simulate_faults(
    excerpts: Excerpts, exact_readings: np.ndarray, simulator: SensorNoiseSimulator, rng: np.random.Generator
) -> tuple[Excerpts, SimulatedReadings]:
    """Give each excerpt a noise level, and some of them failed gauges or gaps.

    Args:
        excerpts: The batch.
        exact_readings: Its noise-free whitened readings, shape (frame, channel).
        simulator: The model of the noise and of the gauges that fail together.
        rng: The random generator.

    Returns:
        The batch with its gaps, and its readings.
    """
    length, excerpt_count = excerpts.is_present.shape
    noise_variance = np.tile(simulator.draw_noise_variance(excerpt_count, rng), length)
    noise = rng.standard_normal(exact_readings.shape, np.float32)
    readings = exact_readings + np.sqrt(noise_variance[:, None], dtype=np.float32) * noise
    for excerpt in np.flatnonzero(rng.random(excerpt_count) < DROPOUT_PROBABILITY):
        rows = np.flatnonzero(_draw_outage(length, OUTAGE_PROBABILITIES, rng)) * excerpt_count + excerpt
        readings[rows[:, None], simulator.draw_failed_channels(rng)] = np.nan
    is_present = excerpts.is_present.copy()
    for excerpt in np.flatnonzero(rng.random(excerpt_count) < GAP_PROBABILITY):
        is_present[1:, excerpt] &= ~_draw_outage(length - 1, (0, 0.5, 0.5), rng)
    return excerpts._replace(is_present=is_present), SimulatedReadings(readings, noise_variance)


def _draw_speeds(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    speeds = [np.ones(shape), 2 ** rng.uniform(-1, 1, shape), rng.uniform(-0.1, 0.25, shape).clip(min=0)]
    return np.choose(rng.choice(len(speeds), shape, p=SPEED_PROBABILITIES), speeds)


def _draw_outage(length: int, probabilities: tuple[float, ...], rng: np.random.Generator) -> np.ndarray:
    """Return a mask of all frames, of one run of frames, or of scattered frames, with these `probabilities`."""
    start, stop = np.sort(rng.integers(length + 1, size=2))
    frames = np.arange(length)
    masks = [frames >= 0, (frames >= start) & (frames < stop), rng.random(length) < rng.random() ** 2 / 2]
    return masks[rng.choice(len(masks), p=probabilities)]


def _compute_cubic_weights(x: np.ndarray) -> np.ndarray:
    """Return Lagrange's weights of `CUBIC_NODES` at the positions `x`, on a new last axis."""
    inner, outer = x * (x - 1) / 6, (x + 1) * (x - 2) / 2
    return np.stack([inner * (2 - x), outer * (x - 1), -outer * x, inner * (x + 1)], axis=-1)


def _choose_direction(readings: np.ndarray, image_readings: np.ndarray, stride: int) -> int:
    """Return −1 if a mirror image's loads travel against the source's, as under the reflection of a one-way road.

    The antisymmetric part of the readings' lagged covariance changes its sign with the direction of time.
    """
    lag = DIRECTION_LAG * stride
    own, image = (y[lag:].T @ y[:-lag] for y in (readings, image_readings))
    return 1 if ((own - own.T) * (image - image.T)).sum() >= 0 else -1
