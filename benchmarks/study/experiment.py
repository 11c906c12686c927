"""One source and its test events. Samples are drawn once, and then transformed and scored in several ways."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.accuracy.reference import CachedDeckSetup
from benchmarks.study.samplers import CoefficientSampler, create_residual_sampler
from morfast.sensing.adaptation.transport import compute_bures_map, transport_samples
from morfast.sensing.estimators.morf.estimator import MorfAstEstimator
from morfast.sensing.model import VirtualSensor
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.reduction.reduce import ReducedSnapshots, reduce_snapshots
from morfast.sensing.scores import compute_sample_statistics
from tests.fixtures.reference_deck import MOMENT_FIELDS, DeckCase

EVENT_COUNT = 400
POINT_COUNT = 192
SAMPLE_COUNT = 64

type SampleTransform = Callable[[np.ndarray, str], np.ndarray]
"""Maps coefficient samples, shape (frame, sample, mode), and their domain's name, to new samples."""


class AstState(NamedTuple):
    """AST's variance scale α_v in a domain, and whether its gate is open."""

    scale: float
    is_gate_open: bool


class StudyExperiment:
    """Draws and scores posterior samples on one deck setup. Test cases and samples are cached in memory."""

    def __init__(self, setup: CachedDeckSetup) -> None:
        self.setup = setup
        self.cache_name = setup.get_cache_name("study")
        self._cases: dict[str, DeckCase] = {}
        self._samples: dict[tuple[CoefficientSampler, str], np.ndarray] = {}

    @cached_property
    def source(self) -> ReducedSnapshots:
        """The training snapshots in the POD basis. The seed gives the same basis as that of `model`."""
        return reduce_snapshots(self.setup.generate_snapshots(), self.setup.sensors, None, np.random.default_rng(0))

    @cached_property
    def model(self) -> VirtualSensor:
        """The model of the `paper` method."""
        return self.setup.load_model("paper")

    @property
    def estimator(self) -> MorfAstEstimator:
        """The estimator of `model`."""
        estimator = self.model.estimator
        assert isinstance(estimator, MorfAstEstimator)
        return estimator

    @cached_property
    def morf_sampler(self) -> CoefficientSampler:
        """The sampler of MoRF, without AST."""
        return create_residual_sampler(self.estimator)

    def get_case(self, domain: str) -> DeckCase:
        """Return a domain's test case, with the truth at `POINT_COUNT` points."""
        if domain not in self._cases:
            case = self.setup.create_case(domain, EVENT_COUNT)
            stride = len(self.setup.scored_points) // POINT_COUNT
            self._cases[domain] = case._replace(truth=case.truth.isel(point=slice(None, None, stride)))
        return self._cases[domain]

    def whiten_readings(self, readings: pd.DataFrame) -> np.ndarray:
        """Centre readings, shape (frame, channel), and divide them by their noise."""
        return self.source.observation_model.whiten_readings(readings.to_numpy())

    def draw_samples(self, sampler: CoefficientSampler, readings: pd.DataFrame) -> np.ndarray:
        """Draw coefficient samples, shape (frame, sample, mode), with a fixed seed.

        Args:
            sampler: The posterior.
            readings: The readings, shape (frame, channel).
        """
        return sampler(self.whiten_readings(readings), SAMPLE_COUNT, np.random.default_rng(0))

    def compute_statistics(self, samples: np.ndarray, truth: xr.Dataset) -> np.ndarray:
        """Compute the scoring statistics of the moments, shape (frame, field, statistic).

        Args:
            samples: Coefficient samples, shape (frame, sample, mode).
            truth: The true moments, shape (event, point). Events beyond the last frame are ignored.
        """
        frame_count, sample_count, mode_count = samples.shape
        operator = OutputOperator.from_points(self.source.basis, truth.point.values)
        field_statistics = []
        for field in MOMENT_FIELDS:
            is_field = operator.field == self.source.field_index.fields.index(field)
            # Scoring is done in the basis's standardised units, which avoids rescaling every sample.
            outputs = samples.reshape(-1, mode_count).astype(np.float32) @ operator.modes[is_field].T
            outputs = outputs.reshape(frame_count, sample_count, -1).swapaxes(0, 1)
            true_values = truth[field].values[:frame_count]
            standardised_truth = (true_values - operator.offset[is_field]) / operator.scale[is_field]
            statistics = compute_sample_statistics(standardised_truth.astype(np.float32), outputs)
            # The first statistic normalises the errors, and must be the mean square of the truth with its offset.
            statistics[:, 0] = np.square(true_values / operator.scale[is_field]).mean(axis=1)
            field_statistics.append(statistics)
        return np.stack(field_statistics, axis=1)

    def evaluate_sampler(
        self, sampler: CoefficientSampler, domains: Sequence[str], transform: SampleTransform | None = None
    ) -> list[np.ndarray]:
        """Compute the scoring statistics of a sampler in each of several domains.

        Args:
            sampler: The posterior.
            domains: The domains' names.
            transform: A map that is applied to the samples first, such as `apply_ast`.
        """
        domain_statistics = []
        for domain in domains:
            case = self.get_case(domain)
            if (sampler, domain) not in self._samples:
                self._samples[sampler, domain] = self.draw_samples(sampler, case.readings)
            samples = self._samples[sampler, domain]
            if transform:
                samples = transform(samples, domain)
            domain_statistics.append(self.compute_statistics(samples, case.truth))
        return domain_statistics

    def estimate_ast_state(self, domain: str, history_count: int | None = None) -> AstState:
        """Estimate AST's scale and gate from a domain's history.

        Args:
            domain: The domain's name.
            history_count: The number of history events to use, or None for all.
        """
        case = self.get_case(domain)
        adaptation = self.model.predict(case.readings[:1], history=case.history[:history_count]).adaptation
        return AstState(float(adaptation["scale"][0]), bool(adaptation["gate"][0]))

    def apply_bures_map(self, samples: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
        """Transport samples about their mean to the posterior covariance under a rescaled prior.

        Args:
            samples: Coefficient samples, shape (frame, sample, mode).
            scale: α, as a scalar or with shape (frame,).
        """
        eigenvalues, eigenvectors = self.estimator.eigenbasis
        factors = compute_bures_map(np.reshape(scale, (-1, 1, 1)), eigenvalues).astype(np.float32)
        mean = samples.mean(axis=1, keepdims=True)
        return transport_samples(samples @ eigenvectors, mean @ eigenvectors, factors) @ eigenvectors.T

    def apply_ast(self, samples: np.ndarray, domain: str, history_count: int | None = None) -> np.ndarray:
        """Apply AST: transport the samples if the domain's gate is open.

        Args:
            samples: Coefficient samples, shape (frame, sample, mode).
            domain: The domain's name.
            history_count: The number of history events to use, or None for all.
        """
        state = self.estimate_ast_state(domain, history_count)
        return self.apply_bures_map(samples, state.scale) if state.is_gate_open else samples


def get_gated_scale(adaptation: xr.Dataset) -> np.ndarray:
    """Return each frame's scale α where its gate is open, and 1 elsewhere."""
    return adaptation["scale"].where(adaptation["gate"], 1).values
