"""Training of the network of `auto`: its mean on the error in the fields, and its variance on a sample of targets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from morfast.sensing.estimators.auto.amortised import AmortisedEstimator
from morfast.sensing.estimators.auto.objective import NetworkObjective
from morfast.sensing.estimators.auto.training_batches import TrainingBatchGenerator
from morfast.sensing.estimators.auto.training_data import SuperpositionSampler
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.nn.local_experts import (
    ExpertInputs,
    apply_experts,
    gather_expert_inputs,
    initialise_expert_weights,
    select_neighbourhoods,
)
from morfast.sensing.nn.mlp import Weights
from morfast.sensing.nn.soap import Soap
from morfast.sensing.nn.training_loop import THREAD_COUNT, to_compute_dtype, to_tensor, train_weights

PILOT_BATCH_COUNT = 16
"""The number of batches from which the neighbourhoods, the units and the initial loadings are taken."""
LEARNING_RATE = 1.4e-2
TOTAL_WEIGHT_DECAY = 500
"""The weight decay times the number of steps. It keeps a long run from memorising the events."""
MAX_WEIGHT_DECAY = 0.3


class _NetworkSize(NamedTuple):
    width: int
    depth: int
    max_factor_count: int
    batch_size: int


def train_network(
    problem: TrainingProblem, superpose: bool, steps: int, rng: np.random.Generator, on_step: Callable[[], object]
) -> AmortisedEstimator:
    """Train the local experts together with the error model.

    Args:
        problem: The tuned problem, without its held-out events.
        superpose: Whether to train on sums and multiples of events.
        steps: The number of steps, which also sets the network's size.
        rng: The generator of the initial weights and the batches.
        on_step: A function that is called after each step.
    """
    size = _choose_network_size(steps)
    batches = TrainingBatchGenerator(problem, size.batch_size, rng)
    samplers = [SuperpositionSampler(batches.examples.variants, superpose, child) for child in rng.spawn(THREAD_COUNT)]

    pilot_batches = [batches.draw_batch(samplers[0]) for _ in range(PILOT_BATCH_COUNT)]
    pilot_features = np.concatenate([batch.features for batch in pilot_batches])
    objective = NetworkObjective.from_batches(problem, pilot_batches, size.max_factor_count)

    channel_count = problem.examples.readings.shape[1]
    neighbourhoods = select_neighbourhoods(pilot_features[:, :channel_count])
    initial_weights = initialise_expert_weights(
        neighbourhoods,
        shared_feature_count=pilot_features.shape[1] - channel_count,
        width=size.width,
        depth=size.depth,
        outputs=objective.output_sizes,
        rng=rng,
    )
    initial_weights |= objective.initialise_error_model(rng)

    def compute_loss(sampler: SuperpositionSampler, weights: Weights) -> torch.Tensor:
        """Draw a batch, and return the log of its squared error plus its variance loss."""
        batch = batches.draw_batch(sampler)
        features, uncertainty = gather_expert_inputs(neighbourhoods, batch.features, batch.imputation_uncertainty)
        inputs = ExpertInputs(to_compute_dtype(to_tensor(features)), to_compute_dtype(to_tensor(uncertainty)))
        outputs = apply_experts({name: to_compute_dtype(values) for name, values in weights.items()}, inputs)
        correction = outputs.correction * objective.correction_unit
        variance_loss = objective.compute_variance_loss(batch, weights, correction, outputs.log_std)
        # The errors are relative to the amplitude, so this weight is between relative and absolute squared error.
        squared_errors = objective.compute_squared_errors(batch.coefficient_errors, correction)
        return (squared_errors * to_tensor(batch.amplitude)[:, 0]).mean().log() + variance_loss

    losses = [partial(compute_loss, sampler) for sampler in samplers]
    create_optimiser = partial(Soap, lr=LEARNING_RATE, weight_decay=min(TOTAL_WEIGHT_DECAY / steps, MAX_WEIGHT_DECAY))
    weights = train_weights(initial_weights, losses, create_optimiser, steps, on_step)
    weights, error_model = objective.separate_error_model(weights, batches.feature_extractor)
    return replace(error_model, weights=weights, neighbourhoods=neighbourhoods)


def _choose_network_size(steps: int) -> _NetworkSize:
    """Choose a smaller network for a short run, which learns more with one."""
    if steps <= 400:
        return _NetworkSize(width=64, depth=1, max_factor_count=128, batch_size=256)
    return _NetworkSize(width=64, depth=4, max_factor_count=256, batch_size=384 if steps <= 2000 else 512)
