"""The data from which `auto` learns, and the metric in which its errors are evaluated."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from morfast.sensing.estimators.auto.amortised import AmortisedEstimator, FeatureExtractor
from morfast.sensing.estimators.auto.training_data import SensorNoiseSimulator, TrainingSet
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.reduction.reduce import ReducedSnapshots

NOISE_VARIANCE_RANGES = {"stated": (1.0, 16.0), "assumed": (1 / 64, 16.0), "measured": (1.0, 1.0)}
"""The range of the factor on R. A stated noise may be too low, and an assumed one may be far too low or too high."""
MAX_EXTRA_ENTRIES = 2**15


class HeldOutFold(NamedTuple):
    """Some events, and an estimator that was fitted without them."""

    estimator: AmortisedEstimator
    examples: TrainingSet
    is_held_out: np.ndarray  # (event,) the mask of `examples` in the source


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """The training events, with the hyperparameters of the linear estimator."""

    examples: TrainingSet
    mirror_images: list[TrainingSet]  # of the same events, under each symmetry
    probes: OutputOperator
    # These are many more entries, of which only the part within the basis is known. It is None if the probes are
    # most of the field.
    extra_entries: OutputOperator | None
    mode_energies: np.ndarray  # (mode,) the sum of squares in the scaled fields of a unit coefficient
    field_count: int
    noise_simulator: SensorNoiseSimulator
    unloaded: TrainingSet | None  # the unloaded state if it is the origin; None if the mean is
    ridge: float = 0.0

    @classmethod
    def from_snapshots(cls, source: ReducedSnapshots) -> Self:
        """Create the problem for all events, with no ridge."""
        observation_model = source.observation_model
        probes = OutputOperator.from_matrix(source.basis, source.probe_matrix)

        def create_training_set(c: np.ndarray, readings: np.ndarray, probe_values: np.ndarray) -> TrainingSet:
            scaled_values = probe_values / probes.scale.astype(np.float32)
            return TrainingSet(c.astype(np.float32), readings, scaled_values, source.variants)

        examples = create_training_set(source.coefficients, source.readings, source.probe_values)
        unloaded = None
        if source.is_about_unloaded:
            zero_event = examples.combine_events(np.zeros((1, len(examples)), np.float32))
            unloaded_readings = observation_model.whiten_readings(observation_model.unloaded)
            unloaded = replace(zero_event, readings=unloaded_readings[None])
        noise_variance_range = NOISE_VARIANCE_RANGES[observation_model.noise_source]
        return cls(
            examples=examples,
            mirror_images=[create_training_set(*image) for image in source.mirror_images],
            probes=probes,
            extra_entries=_sample_extra_entries(source),
            mode_energies=source.basis.compute_mode_energies(),
            field_count=len(source.field_index.fields),
            noise_simulator=SensorNoiseSimulator(observation_model.covariance, noise_variance_range),
            unloaded=unloaded,
        )

    @property
    def training_probe_count(self) -> int:
        """The number of probes that a network trains on. It fits them better than others, so the rest calibrate it."""
        return len(self.probes) if self.extra_entries is None else len(self.probes) // 3

    @property
    def origin(self) -> TrainingSet:
        """The event about which the estimator is linear: the unloaded state or the mean."""
        return self.examples.compute_mean() if self.unloaded is None else self.unloaded

    def select_events(self, rows: np.ndarray) -> Self:
        """Return the problem for some of the events and their mirror images."""
        return replace(self, examples=self.examples[rows], mirror_images=[image[rows] for image in self.mirror_images])

    def collect_examples(self) -> TrainingSet:
        """Return the events and then their mirror images, about the origin."""
        return TrainingSet.concatenate([self.examples, *self.mirror_images]).subtract_origin(self.origin)

    def fit_feature_extractor(self) -> FeatureExtractor:
        """Fit the Gaussian reference about the origin."""
        origin = self.origin
        gaussian = self.examples.subtract_origin(origin).fit_gaussian(self.ridge)
        return FeatureExtractor(gaussian, origin.readings[0], origin.coefficients[0])

    def compute_squared_error(self, coefficient_errors: np.ndarray) -> np.ndarray:
        """Return each event's sum of squared errors in the scaled fields, from errors of shape (event, mode)."""
        return np.square(coefficient_errors) @ self.mode_energies


def _sample_extra_entries(source: ReducedSnapshots) -> OutputOperator | None:
    other_entries = np.setdiff1d(np.arange(source.field_index.size), source.probe_matrix.indices)
    if len(other_entries) < source.probe_matrix.shape[0]:
        return None
    entries = np.random.default_rng(0).permutation(other_entries)[:MAX_EXTRA_ENTRIES]
    return OutputOperator.from_entries(source.basis, entries)
