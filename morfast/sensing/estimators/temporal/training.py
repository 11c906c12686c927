"""Training of the temporal network, with the loss and the error model of the frame-wise one."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from morfast.sensing.estimators.auto.amortised import AmortisedEstimator, NetworkInputs
from morfast.sensing.estimators.auto.objective import NetworkObjective
from morfast.sensing.estimators.auto.training_batches import TrainingBatch, TrainingBatchGenerator
from morfast.sensing.estimators.auto.training_data import SimulatedReadings
from morfast.sensing.estimators.temporal.calibration import TrainedNetwork
from morfast.sensing.estimators.temporal.excerpts import ExcerptSampler, simulate_faults
from morfast.sensing.estimators.temporal.features import GridInputs, extract_grid_inputs
from morfast.sensing.estimators.temporal.network import TemporalNetwork, gather_temporal_inputs
from morfast.sensing.estimators.temporal.sizing import TrainingPlan
from morfast.sensing.nn.delay_lines import MAX_DELAY
from morfast.sensing.nn.local_experts import select_neighbourhoods
from morfast.sensing.nn.mlp import Weights, apply_layer
from morfast.sensing.nn.soap import Soap
from morfast.sensing.nn.temporal_experts import (
    TemporalInputs,
    add_zero_taps,
    apply_temporal_experts,
    decimate_columns,
    initialise_temporal_weights,
    stack_taps,
)
from morfast.sensing.nn.training_loop import THREAD_COUNT, to_compute_dtype, to_tensor, train_weights
from morfast.sensing.posterior.spectral_draws import MAX_FACTORS

PILOT_BATCH_COUNT = 32
"""The number of batches from which the neighbourhoods, the units and the initial loadings are taken."""
VARIANCE_FRAME_COUNT = 64
"""The variance loss costs as much as the network, so it uses only this many frames of each batch."""


class _ExcerptBatch(NamedTuple):
    grid: GridInputs
    # These two are for the columns that the decimation keeps, and relative to the amplitude.
    coefficient_errors: np.ndarray  # (frame, mode), of the Gaussian mean
    frame_weights: np.ndarray  # (frame,)
    variance_rows: np.ndarray  # the frames of `variance_batch`, among those
    variance_batch: TrainingBatch


class _StackTaps(torch.autograd.Function):
    """`stack_taps` with a gradient of three operations. The automatic one copies the whole stack for each slice."""

    @staticmethod
    def forward(context: Any, h: torch.Tensor, tap_width: int, shift: int) -> torch.Tensor:
        context.sizes = h.shape[1], tap_width, shift
        return stack_taps(h, tap_width, shift)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        width, tap_width, shift = context.sizes
        own, earlier, later, _ = gradients[0].split([width, tap_width, tap_width, 1], dim=1)
        gradient = own.clone()
        gradient[:, :tap_width, :-shift] += earlier[..., shift:]
        gradient[:, :tap_width, shift:] += later[..., :-shift]
        return gradient, None, None


def train_temporal_network(
    batches: TrainingBatchGenerator,
    sampler: ExcerptSampler,
    plan: TrainingPlan,
    rng: np.random.Generator,
    on_step: Callable[[], object],
    frame_wise: AmortisedEstimator | None = None,
) -> TrainedNetwork:
    """Train the temporal experts together with the error model.

    Args:
        batches: The generator of the targets, with the training events and their mirror images.
        sampler: The sampler of excerpts from those events.
        plan: The network's size and the length of the training.
        rng: The generator of the initial weights and the batches.
        on_step: A function that is called after each step.
        frame_wise: The frame-wise network to start from, or None to start from random weights.
    """
    draw_batch = partial(_draw_batch, batches, sampler, plan)
    pilot_batches = [draw_batch(rng).variance_batch for _ in range(PILOT_BATCH_COUNT)]
    objective = NetworkObjective.from_batches(batches.problem, pilot_batches, MAX_FACTORS)
    if frame_wise is None:
        neighbourhoods, initial_weights = _initialise_network(pilot_batches, objective, plan, rng)
    else:
        assert frame_wise.neighbourhoods is not None
        neighbourhoods = frame_wise.neighbourhoods
        initial_weights = add_zero_taps(objective.convert_to_trainable_weights(frame_wise), plan.size.tap_width)

    def compute_loss(batch_rng: np.random.Generator, weights: Weights) -> torch.Tensor:
        batch = draw_batch(batch_rng)
        *arrays, stride = gather_temporal_inputs(neighbourhoods, batch.grid)
        features, uncertainty, presence, amplitude = (
            None if x is None else to_compute_dtype(to_tensor(x)) for x in arrays
        )
        layers = {name: to_compute_dtype(values) for name, values in weights.items()}
        inputs = TemporalInputs(features, uncertainty, presence, amplitude, stride)
        states = apply_temporal_experts(layers, plan.size.dilations, inputs, _StackTaps.apply, plan.decimation)
        correction = apply_layer(layers, "correction", states) * objective.correction_unit
        rows = batch.variance_rows
        log_std = apply_layer(layers, "log_std", states[rows])
        variance_loss = objective.compute_variance_loss(
            batch.variance_batch, weights, correction.detach()[rows], log_std
        )
        squared_errors = objective.compute_squared_errors(batch.coefficient_errors, correction)
        # The root of each excerpt's error keeps one with many failed gauges from dominating the gradient.
        excerpt_errors = (squared_errors * to_tensor(batch.frame_weights)).view(-1, plan.excerpt_count).mean(dim=0)
        return 2 * (excerpt_errors + 1e-12).sqrt().mean().log() + variance_loss

    losses = [partial(compute_loss, child) for child in rng.spawn(THREAD_COUNT)]
    create_optimiser = partial(Soap, lr=plan.learning_rate, weight_decay=plan.weight_decay)
    weights = train_weights(initial_weights, losses, create_optimiser, plan.steps, on_step)
    weights, error_model = objective.separate_error_model(weights, batches.feature_extractor)
    max_delay = MAX_DELAY if plan.size.delay_line_count else None
    network = TemporalNetwork(weights, neighbourhoods, np.array(plan.size.dilations), max_delay)
    return TrainedNetwork(network, error_model)


def _initialise_network(
    pilot_batches: list[TrainingBatch], objective: NetworkObjective, plan: TrainingPlan, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the neighbourhoods, and random weights of the network and of the error model."""
    pilot_features = np.concatenate([batch.features for batch in pilot_batches])
    channel_count = pilot_batches[0].imputation_uncertainty.shape[1]
    neighbourhoods = np.arange(channel_count)[None]
    if plan.expert_count > 1:
        neighbourhoods = select_neighbourhoods(pilot_features[:, :channel_count], plan.expert_count)
    feature_count = neighbourhoods.shape[1] + pilot_features.shape[1] - channel_count
    weights = initialise_temporal_weights(neighbourhoods, feature_count, plan.size, objective.output_sizes, rng)
    return neighbourhoods, weights | objective.initialise_error_model(rng)


def _draw_batch(
    batches: TrainingBatchGenerator, sampler: ExcerptSampler, plan: TrainingPlan, rng: np.random.Generator
) -> _ExcerptBatch:
    extractor = batches.feature_extractor
    excerpts = sampler.draw_excerpts(plan.excerpt_count, plan.excerpt_length, rng)
    exact_readings = excerpts.event_weights @ batches.readings + extractor.origin_readings
    (event_weights, is_present), simulated = simulate_faults(
        excerpts, exact_readings, batches.problem.noise_simulator, rng
    )
    grid = extract_grid_inputs(extractor, *simulated, is_present.ravel(), plan.excerpt_count)

    columns = decimate_columns(np.arange(is_present.size), plan.excerpt_count, plan.decimation)
    amplitude = grid.inputs.amplitude[columns]
    errors = event_weights[columns] @ batches.examples.coefficients
    errors -= grid.inputs.gaussian_mean[columns]
    errors *= grid.is_present[columns, None] / amplitude
    variance_rows = rng.choice(np.flatnonzero(grid.is_present[columns]), VARIANCE_FRAME_COUNT)
    variance_columns = columns[variance_rows]
    variance_batch = batches.create_batch(
        event_weights[variance_columns],
        batches.draw_probe_group(rng),
        SimulatedReadings(*(values[variance_columns] for values in simulated)),
        NetworkInputs(*(values[variance_columns] for values in grid.inputs)),
        rng,
    )
    # The errors are relative to the amplitude, so this weight is between relative and absolute squared error.
    frame_weights = amplitude[:, 0] * grid.is_present[columns]
    return _ExcerptBatch(grid, errors, frame_weights, variance_rows, variance_batch)
