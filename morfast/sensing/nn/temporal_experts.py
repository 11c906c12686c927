"""The temporal network: local experts whose residual layers are dilated convolutions in time.

Each layer sees an expert's whole state in the current frame, and a part of it in an earlier and in a later frame. Few
channels need only one expert, whose output layers may also read `delay_lines`. Like `mlp`, this module runs on both
NumPy arrays and torch tensors.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import gcd
from typing import NamedTuple

import numpy as np

from morfast.sensing.nn import delay_lines
from morfast.sensing.nn.local_experts import draw_expert_matrices, exchange_messages, initialise_message_weights
from morfast.sensing.nn.mlp import ArrayOrTensor, Weights, apply_relu, count_layers, initialise_output_layers

type TapFunction = Callable[[ArrayOrTensor, int, int], ArrayOrTensor]
"""A function with the arguments and the result of `stack_taps`."""


class TemporalSize(NamedTuple):
    """The sizes of each expert."""

    width: int
    tap_width: int  # the part of the state that a layer sees in the earlier and in the later frame
    hidden_width: int  # 0 for layers of a single matrix
    output_width: int  # 0 if the output layers read the state itself
    dilations: tuple[int, ...]  # of each residual layer, in intervals
    delay_line_count: int = 0  # only for a single expert without `output_width`


class TemporalInputs(NamedTuple):
    """The inputs of every expert, on a grid of columns."""

    features: ArrayOrTensor  # (expert, feature, column), of which the first are those of the neighbourhood's channels
    imputation_uncertainty: ArrayOrTensor | None  # (expert, neighbour, column), or None if no reading is missing
    presence: ArrayOrTensor | None  # (column,) 1 or, in a gap, 0; None if there is no gap
    amplitude: ArrayOrTensor  # (column,) that the features are relative to
    stride: int  # the number of columns in one interval


def initialise_temporal_weights(
    neighbourhoods: np.ndarray,
    feature_count: int,
    size: TemporalSize,
    outputs: dict[str, int],
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Draw the initial weights, with which every output is zero.

    Args:
        neighbourhoods: The channel indices, shape (expert, neighbour).
        feature_count: The number of features of each expert.
        size: The sizes of each expert.
        outputs: The size of each named output.
        rng: The random generator.

    Returns:
        The weights in single precision. The experts' matrices have the shape (expert, output, input).
    """
    expert_count, neighbour_count = neighbourhoods.shape

    draw_matrices = partial(draw_expert_matrices, rng, expert_count)
    weights = {
        "input": draw_matrices(size.width, feature_count + 2 * neighbour_count + 1, gain=1.2),
        "missing_input": draw_matrices(size.width, neighbour_count, gain=0),
    }
    stacked_width = size.width + 2 * size.tap_width + 1
    for layer in range(len(size.dilations)):
        if size.hidden_width:
            weights[f"hidden{layer}"] = draw_matrices(size.hidden_width, stacked_width, gain=1)
            weights[f"mix{layer}"] = draw_matrices(size.width, size.hidden_width, gain=0.5)
        else:
            weights[f"hidden{layer}"] = draw_matrices(size.width, stacked_width, gain=0.6)
    if expert_count > 1:
        weights |= initialise_message_weights(expert_count, size.width, len(size.dilations), rng)
    if size.output_width:
        weights["expert_output"] = draw_matrices(size.output_width, size.width, gain=1)
    state_size = expert_count * (size.output_width or size.width)
    if size.delay_line_count:
        weights |= delay_lines.initialise_delay_weights(size.delay_line_count, size.width, rng)
        state_size += delay_lines.OUTPUT_WIDTH
    weights |= initialise_output_layers(state_size, outputs)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def add_zero_taps(weights: dict[str, np.ndarray], tap_width: int) -> dict[str, np.ndarray]:
    """Convert the weights of `local_experts` to those of temporal experts that compute the same function.

    Args:
        weights: The frame-wise weights. The layers keep their names, by which `apply_temporal_experts` knows them.
        tap_width: The part of the state that a residual layer sees in the earlier and in the later frame.
    """
    tap_widths = {f"residual{layer}": tap_width for layer in range(count_layers(weights, "residual"))}
    tap_widths["input"] = weights["missing_input"].shape[2]
    return weights | {
        name: np.pad(weights[name], [(0, 0), (0, 0), (0, 2 * width + 1)]) for name, width in tap_widths.items()
    }


def stack_taps(h: ArrayOrTensor, tap_width: int, shift: int) -> ArrayOrTensor:
    """Stack `h`, its first `tap_width` rows `shift` columns earlier and later, and a row of ones for the bias.

    Args:
        h: The experts' states, shape (expert, row, column). They are taken as zero beyond both ends.
        tap_width: The number of rows in each tap.
        shift: The distance of the taps, in columns.
    """
    expert_count, width, column_count = h.shape
    shape = (expert_count, width + 2 * tap_width + 1, column_count)
    stacked = np.empty(shape, h.dtype) if isinstance(h, np.ndarray) else h.new_empty(shape)
    earlier, later = stacked[:, width : width + tap_width], stacked[:, width + tap_width : -1]
    stacked[:, :width] = h
    stacked[:, -1] = 1
    earlier[..., :shift] = 0
    earlier[..., shift:] = h[:, :tap_width, :-shift]
    later[..., :-shift] = h[:, :tap_width, shift:]
    later[..., -shift:] = 0
    return stacked


def apply_temporal_experts(
    weights: Weights,
    dilations: Sequence[int],
    inputs: TemporalInputs,
    stack: TapFunction = stack_taps,
    decimation: int = 1,
) -> ArrayOrTensor:
    """Compute the input of the output layers, shape (column, output).

    Args:
        weights: The network's weights.
        dilations: The distance of each residual layer's taps, in intervals.
        inputs: The inputs, in the same array type as `weights`.
        stack: The function that stacks the taps.
        decimation: A power of 2. Only the columns of every such interval are returned, and the layers from which on
            all dilations are even skip the others, unless delay lines read them. The number of intervals must be a
            multiple of it.
    """
    features, uncertainty, presence, amplitude, stride = inputs
    has_delay_lines = "line_signals" in weights

    def convolve(W: ArrayOrTensor, h: ArrayOrTensor, shift: int) -> ArrayOrTensor:
        # A gap must have the same effect as the end of the readings, or results would depend on where they are cut.
        return W @ stack(h if presence is None else h * presence, (W.shape[2] - h.shape[1]) // 2, shift)

    h = convolve(weights["input"], features, stride)
    if uncertainty is not None:
        h += weights["missing_input"] @ uncertainty
    prefix = "hidden"
    if "residual0" in weights:
        # The network began as a frame-wise one, whose input layer has an activation.
        prefix = "residual"
        h = apply_relu(h)
    step = 1
    for layer, dilation in enumerate(dilations):
        if not has_delay_lines and (factor := gcd(decimation, *dilations[layer:]) // step) > 1:
            step *= factor
            h = decimate_columns(h, stride, factor)
            presence = None if presence is None else decimate_columns(presence, stride, factor)
        if f"message_mixer{layer}" in weights:
            h = exchange_messages(weights, layer, h)
        update = apply_relu(convolve(weights[f"{prefix}{layer}"], h, dilation // step * stride))
        if f"mix{layer}" in weights:
            update = weights[f"mix{layer}"] @ update
        h = np.add(update, h, out=update) if isinstance(h, np.ndarray) else update + h
    if has_delay_lines:
        columns = decimate_columns(np.arange(h.shape[2]), stride, decimation)
        state = h[0] if presence is None else h[0] * presence
        return delay_lines.apply_delay_lines(weights, state, amplitude, stride, columns).T
    h = decimate_columns(h, stride, decimation // step)
    if "expert_output" in weights:
        h = weights["expert_output"] @ h
    return h.reshape(-1, h.shape[2]).T


def decimate_columns(values: ArrayOrTensor, stride: int, factor: int) -> ArrayOrTensor:
    """Keep the first `stride` of every `factor` × `stride` columns, on the last axis of `values`."""
    if factor == 1:
        return values
    leading_shape = values.shape[:-1]
    return values.reshape(*leading_shape, -1, factor, stride)[..., 0, :].reshape(*leading_shape, -1)
