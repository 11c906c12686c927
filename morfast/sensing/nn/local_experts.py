"""The network of `auto`: small experts that each see one neighbourhood of channels, combined by a linear layer.

The error of a linear estimate is local, such as the peak under a wheel. An expert that sees only the nearby gauges
cannot memorise individual training events, so it learns far more from the same events than one large network.
Like `mlp`, this module runs on both NumPy arrays and torch tensors.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from morfast.sensing.nn.mlp import (
    ArrayOrTensor,
    Weights,
    apply_layer,
    apply_relu,
    count_layers,
    initialise_output_layers,
)

MIN_NEIGHBOURHOOD_SIZE = 40
CHANNELS_PER_EXPERT = 8
MIN_EXPERTS = 6
MAX_EXPERTS = 32
EXPERT_OUTPUT_SIZE = 24
MESSAGE_SIZE = 8
"""The experts exchange messages of this size between layers, since a lorry is longer than a neighbourhood."""


class ExpertInputs(NamedTuple):
    """The inputs of every expert."""

    features: ArrayOrTensor  # (expert, feature, frame)
    # This array may omit the last frames, if they have no missing readings.
    imputation_uncertainty: ArrayOrTensor  # (expert, neighbour, frame)


class ExpertOutputs(NamedTuple):
    """The outputs of the whole network, relative to the frame's amplitude."""

    correction: ArrayOrTensor  # (frame, mode), to the Gaussian mean
    log_std: ArrayOrTensor  # (frame, factor + 1): of each error factor, then of the error from missing readings


def choose_expert_count(channel_count: int) -> int:
    """Return the default number of experts for `channel_count` channels."""
    return int(np.clip(channel_count // CHANNELS_PER_EXPERT, MIN_EXPERTS, MAX_EXPERTS))


def select_neighbourhoods(innovations: np.ndarray, expert_count: int | None = None) -> np.ndarray:
    """Choose each expert's channels, without using the gauges' positions.

    Two channels are neighbours if the magnitudes of their innovations are correlated. The experts' seed channels are
    chosen by farthest-point sampling in that similarity.

    Args:
        innovations: The whitened readings of some training frames, shape (frame, channel).
        expert_count: The number of experts, or None to choose it from the number of channels.

    Returns:
        The channel indices, shape (expert, neighbour).
    """
    channel_count = innovations.shape[1]
    magnitudes = np.abs(innovations) - np.abs(innovations).mean(axis=0)
    magnitudes /= np.linalg.norm(magnitudes, axis=0) + 1e-30
    similarity = magnitudes.T @ magnitudes
    # A channel with little signal is dissimilar to all others, so a penalty keeps it from becoming a seed.
    std = innovations.std(axis=0)
    penalty = 2 * (std < np.median(std) / 2)

    expert_count = expert_count or choose_expert_count(channel_count)
    seed_channels = [similarity.sum(axis=1).argmax()]
    while len(seed_channels) < expert_count:
        seed_channels.append((similarity[seed_channels].max(axis=0) + penalty).argmin())
    neighbourhood_size = max(MIN_NEIGHBOURHOOD_SIZE, 2 * channel_count // MAX_EXPERTS)
    return np.argsort(-similarity[seed_channels], axis=1)[:, :neighbourhood_size]


def initialise_expert_weights(
    neighbourhoods: np.ndarray,
    shared_feature_count: int,
    width: int,
    depth: int,
    outputs: dict[str, int],
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Draw the initial weights, with which every output is zero.

    Args:
        neighbourhoods: The channel indices, shape (expert, neighbour).
        shared_feature_count: The number of features that every expert receives besides its channels.
        width: The size of an expert's hidden state.
        depth: The number of residual layers.
        outputs: The size of each named output.
        rng: The random generator.

    Returns:
        The weights in single precision. The experts' matrices have the shape (expert, output, input).
    """
    expert_count, neighbour_count = neighbourhoods.shape

    draw_matrices = partial(draw_expert_matrices, rng, expert_count)
    weights = {
        "input": draw_matrices(width, neighbour_count + shared_feature_count, gain=1.4),
        "missing_input": draw_matrices(width, neighbour_count, gain=0),
    }
    for layer in range(depth):
        weights[f"residual{layer}"] = draw_matrices(width, width, gain=0.7)
    weights["expert_output"] = draw_matrices(EXPERT_OUTPUT_SIZE, width, gain=1)
    weights |= initialise_message_weights(expert_count, width, depth, rng)
    weights |= initialise_output_layers(expert_count * EXPERT_OUTPUT_SIZE, outputs)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def draw_expert_matrices(
    rng: np.random.Generator, expert_count: int, output_size: int, input_size: int, gain: float
) -> np.ndarray:
    """Draw a matrix for each expert that multiplies the root mean square of its input by about `gain`."""
    return rng.normal(0, gain * input_size**-0.5, (expert_count, output_size, input_size))


def initialise_message_weights(
    expert_count: int, width: int, depth: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draw the weights of `exchange_messages` before all but the first of `depth` layers of this `width`."""
    total_size = expert_count * MESSAGE_SIZE
    weights = {}
    for layer in range(1, depth):
        weights[f"message_encoder{layer}"] = draw_expert_matrices(rng, expert_count, MESSAGE_SIZE, width, gain=1)
        weights[f"message_decoder{layer}"] = draw_expert_matrices(rng, expert_count, width, MESSAGE_SIZE, gain=0.5)
        weights[f"message_mixer{layer}"] = rng.normal(0, 0.3 * total_size**-0.5, (total_size, total_size))
    return weights


def gather_expert_inputs(
    neighbourhoods: np.ndarray, features: np.ndarray, imputation_uncertainty: np.ndarray
) -> ExpertInputs:
    """Give each expert the inputs of its neighbourhood.

    Args:
        neighbourhoods: The channel indices, shape (expert, neighbour).
        features: One column for each channel, then the columns that every expert receives, shape (frame, feature).
        imputation_uncertainty: The uncertainty of each reading in the first frames, shape (frame, channel).
    """
    channel_count = imputation_uncertainty.shape[1]
    shared_columns = np.tile(np.arange(channel_count, features.shape[1]), (len(neighbourhoods), 1))
    columns = np.hstack([neighbourhoods, shared_columns])
    return ExpertInputs(
        features=np.ascontiguousarray(features.T)[columns],
        imputation_uncertainty=np.ascontiguousarray(imputation_uncertainty.T)[neighbourhoods],
    )


def apply_experts(weights: Weights, inputs: ExpertInputs) -> ExpertOutputs:
    """Run the forward pass.

    Args:
        weights: The network's weights.
        inputs: A result of `gather_expert_inputs`, in the same array type as `weights`.
    """
    frame_count = inputs.features.shape[2]
    incomplete_frame_count = inputs.imputation_uncertainty.shape[2]
    h = weights["input"] @ inputs.features
    h[..., :incomplete_frame_count] += weights["missing_input"] @ inputs.imputation_uncertainty
    h = apply_relu(h)
    for layer in range(count_layers(weights, "residual")):
        if layer > 0:
            h = exchange_messages(weights, layer, h)
        h = _apply_residual_layer(weights[f"residual{layer}"], h)
    return apply_output_layers(weights, (weights["expert_output"] @ h).reshape(-1, frame_count).T)


def apply_output_layers(weights: Weights, expert_outputs: ArrayOrTensor) -> ExpertOutputs:
    """Combine `expert_outputs`, shape (frame, output), by the linear output layers in `weights`."""
    return ExpertOutputs(
        correction=apply_layer(weights, "correction", expert_outputs),
        log_std=apply_layer(weights, "log_std", expert_outputs),
    )


def exchange_messages(weights: Weights, layer: int, h: ArrayOrTensor) -> ArrayOrTensor:
    """Add a low-rank linear function of all experts' states to each expert's state."""
    sent = weights[f"message_encoder{layer}"] @ h
    received = (weights[f"message_mixer{layer}"] @ sent.reshape(-1, sent.shape[2])).reshape(sent.shape)
    update = weights[f"message_decoder{layer}"] @ received
    # NumPy adds in place, whereas torch may need both operands for the gradient.
    return np.add(update, h, out=update) if isinstance(update, np.ndarray) else update + h


def _apply_residual_layer(W: ArrayOrTensor, h: ArrayOrTensor) -> ArrayOrTensor:
    """Compute h + max(Wh, 0)."""
    if not isinstance(h, np.ndarray):
        return apply_relu(W @ h) + h
    # The equal form max((W + I)h, h) saves a pass over memory, but is too inexact in training's bfloat16.
    activated = (W + np.eye(h.shape[1], dtype=h.dtype)) @ h
    return np.maximum(activated, h, out=activated)
