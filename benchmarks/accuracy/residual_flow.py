"""MoRF's few-step flow on the standardised residual of `auto`, as a rival to its closed-form joint samples.

The flow draws the leading principal components of the error, each in units of its predicted standard deviation. The
other components are drawn as `auto` draws them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from morfast.sensing.estimators.auto.amortised import AmortisedEstimate
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.auto.model_selection import _select_validation_events
from morfast.sensing.estimators.auto.training_data import SuperpositionSampler, TrainingSet
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.estimators.morf.flow import Flow
from morfast.sensing.estimators.morf.training import BATCH_SIZE, train_flow
from morfast.sensing.model import VirtualSensor
from morfast.sensing.posterior.scale_mixture import compute_mixing_scale

COMPONENT_COUNT = 48
FRAME_COUNT = 20_000
STEP_COUNT = 1500


@dataclass(frozen=True)
class ResidualFlow:
    """A sampler of the coefficients.

    Attributes:
        estimator: The estimator whose residual is drawn.
        projection: From errors in the coefficients to their components, shape (mode, component).
        reconstruction: The way back, shape (component, mode).
        flow: The trained flow, or None while it is being fitted.
        held_out_scale: The size of the standardised residual on held-out events, relative to that in training.
    """

    estimator: CalibratedEstimator
    projection: np.ndarray
    reconstruction: np.ndarray
    flow: Flow | None = None
    held_out_scale: float = 1.0

    @classmethod
    def fit(cls, estimator: CalibratedEstimator, problem: TrainingProblem, rng: np.random.Generator) -> Self:
        """Train the flow on events and sums of events that the network of `estimator` was trained on."""
        is_held_out = _select_validation_events(len(problem.examples))
        examples = problem.examples[~is_held_out]
        weights = SuperpositionSampler(examples.variants, True, rng).draw_weights(FRAME_COUNT // 2)
        sums = examples.subtract_origin(problem.origin).combine_events(weights)
        sums = TrainingSet(sums.coefficients, sums.readings + problem.origin.readings, sums.probe_values, sums.variants)
        frames = TrainingSet.concatenate([sums, examples[rng.integers(len(examples), size=FRAME_COUNT // 2)]])

        def estimate_events(events: TrainingSet) -> tuple[AmortisedEstimate, np.ndarray]:
            estimate = estimator.amortised.predict(events.draw_noisy_readings(rng), np.ones(len(events)))
            return estimate, events.coefficients - estimate.mean

        estimate, errors = estimate_events(frames)
        norms = np.sqrt(problem.mode_energies)
        relative_errors = errors * norms / estimate.amplitude[:, None]
        axes = np.linalg.eigh(relative_errors.T @ relative_errors).eigenvectors[:, -COMPONENT_COUNT:]
        sampler = cls(estimator, (axes * norms[:, None]).astype(np.float32), (axes.T / norms).astype(np.float32))
        residuals = errors @ sampler.projection / sampler._compute_component_std(estimate)
        conditions = sampler._build_conditions(estimate)

        def draw_batch() -> tuple[np.ndarray, np.ndarray]:
            rows = rng.integers(len(residuals), size=BATCH_SIZE)
            return residuals[rows], conditions[rows]

        flow = train_flow(draw_batch, STEP_COUNT, rng, lambda: None)
        estimate, errors = estimate_events(problem.examples[is_held_out])
        held_out_residuals = errors @ sampler.projection / sampler._compute_component_std(estimate)
        scale = float(np.abs(held_out_residuals).mean() / np.abs(residuals).mean())
        return cls(estimator, sampler.projection, sampler.reconstruction, flow, scale)

    def draw_coefficients(
        self, model: VirtualSensor, readings: pd.DataFrame, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw `count` samples for each row of `readings`, shape (frame, sample, mode)."""
        assert self.flow is not None
        whitened = model.observation_model.whiten_readings(readings[model.channels].to_numpy())
        estimate = self.estimator.amortised.predict(whitened, np.ones(len(whitened)))
        loadings = self.estimator.amortised.loadings
        shape = (len(whitened), count)
        tails = self.estimator.amplitude_tail_calibrator.predict(np.log(estimate.amplitude))
        mixing_scale = compute_mixing_scale(tails.tail_weight.mean(axis=1)[:, None], rng.standard_normal(shape))
        factors = rng.standard_normal((*shape, loadings.shape[1]), np.float32) * estimate.std[:, None, :-1]
        errors = factors @ loadings.T * mixing_scale[..., None].astype(np.float32)

        r0 = rng.standard_normal((*shape, COMPONENT_COUNT), np.float32)
        residuals = self.held_out_scale * self.flow.push_forward(r0, self._build_conditions(estimate))
        components = residuals * self._compute_component_std(estimate)[:, None]
        return estimate.mean[:, None] + errors + (components - errors @ self.projection) @ self.reconstruction

    def _compute_component_std(self, estimate: AmortisedEstimate) -> np.ndarray:
        return np.sqrt(
            np.square(estimate.std[:, :-1]) @ np.square(self.estimator.amortised.loadings.T @ self.projection)
        )

    def _build_conditions(self, estimate: AmortisedEstimate) -> np.ndarray:
        amplitude = estimate.amplitude[:, None]
        log_std = np.log(self._compute_component_std(estimate) / amplitude)
        mean = estimate.mean / amplitude
        return np.c_[mean[:, :COMPONENT_COUNT], mean @ self.projection, log_std - log_std.mean(axis=1, keepdims=True)]
