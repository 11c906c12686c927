"""Delay lines whose taps the network spaces anew in every frame, so that one output layer suits loads at any speed.

A load that is a distance d past a gauge was over it d / v ago. So the state of each frame gives a few signals, such as
the axle load in a lane, and a slowness that stands for 1 / v. A frame reads those signals at delays that are multiples
of its slowness, which turns their history into their distribution along the lane. Like `mlp`, this module runs on both
NumPy arrays and torch tensors.
"""

from importlib import import_module
from math import ceil, exp
from typing import Any

import numpy as np

from morfast.sensing.nn.local_experts import draw_expert_matrices
from morfast.sensing.nn.mlp import ArrayOrTensor, Weights, apply_relu

SIGNALS_PER_LINE = 3
SIDE_TAP_COUNT = 12
"""The number of taps on either side of a frame. At a slowness of 1 they are one interval apart."""
OUTPUT_WIDTH = 192
LOG_SLOWNESS_RANGE = (-1.0, 1.6)
LOG_SLOWNESS_GAIN = 0.3
"""The factor on the slowness layer's output. It limits how far one step of training moves the outer taps."""
MAX_DELAY = ceil(SIDE_TAP_COUNT * exp(LOG_SLOWNESS_RANGE[1]))
"""In intervals."""


def initialise_delay_weights(line_count: int, width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw the weights of `line_count` delay lines on a state of this `width`. Each slowness starts near 1."""
    tap_count = SIGNALS_PER_LINE * line_count * (2 * SIDE_TAP_COUNT + 1)
    return {
        "line_signals": draw_expert_matrices(rng, 1, SIGNALS_PER_LINE * line_count, width, gain=0.25)[0],
        "line_slowness": draw_expert_matrices(rng, 1, line_count, width, gain=0.1)[0],
        "line_slowness_bias": np.zeros(line_count),
        "line_output": draw_expert_matrices(rng, 1, OUTPUT_WIDTH, width + tap_count, gain=1)[0],
    }


def apply_delay_lines(
    weights: Weights, h: ArrayOrTensor, amplitude: ArrayOrTensor, stride: int, columns: np.ndarray
) -> ArrayOrTensor:
    """Return the state of some columns, followed by `OUTPUT_WIDTH` features of that state and their taps.

    The arguments are those of `append_delay_taps`.
    """
    stacked = append_delay_taps(weights, h, amplitude, stride, columns)
    features = apply_relu(weights["line_output"] @ stacked)
    return _get_namespace(h).concat([stacked[: len(h)], features])


def append_delay_taps(
    weights: Weights, h: ArrayOrTensor, amplitude: ArrayOrTensor, stride: int, columns: np.ndarray
) -> ArrayOrTensor:
    """Return the state of some columns, followed by every signal at their taps. Signals are zero beyond both ends.

    Args:
        weights: The network's weights.
        h: The state, shape (row, column), relative to `amplitude`. It must be zero in a gap.
        amplitude: The amplitude of each column, shape (column,).
        stride: The number of columns in one interval.
        columns: The ascending indices of the columns to evaluate.

    Returns:
        The values, shape (row + signal × line × tap, selected column), relative to the selected columns' amplitudes.
    """
    xp = _get_namespace(h)
    margin = (MAX_DELAY + 1) * stride
    signals = weights["line_signals"] @ h * amplitude
    padding = xp.zeros((len(signals), margin), dtype=signals.dtype, device=h.device)
    table = xp.concat([padding, signals, padding], axis=1).reshape(SIGNALS_PER_LINE, -1)
    line_starts = (h.shape[1] + 2 * margin) * np.arange(len(weights["line_slowness"]))
    origins = xp.asarray(line_starts[:, None, None] + margin + columns, device=h.device)
    if len(columns) < h.shape[1]:
        h, amplitude = h[:, columns], amplitude[columns]

    log_slowness = LOG_SLOWNESS_GAIN * weights["line_slowness"] @ h + weights["line_slowness_bias"][:, None]
    tap_offsets = xp.arange(-SIDE_TAP_COUNT, SIDE_TAP_COUNT + 1, dtype=xp.float32, device=h.device)[:, None]
    # The axes are (line, tap, column).
    delays = xp.exp(log_slowness.clip(*LOG_SLOWNESS_RANGE))[:, None] * tap_offsets
    whole_delays = xp.floor(delays if xp is np else delays.detach())
    indices = (xp.asarray(whole_delays, dtype=xp.int64) * stride + origins).reshape(-1)
    lower, taps = (_take_columns(values, indices) for values in (table, table[:, stride:] - table[:, :-stride]))
    taps *= (delays - whole_delays).reshape(-1)
    taps += lower
    return xp.concat([h, taps.reshape(-1, len(columns)) * (1 / amplitude)])


def _get_namespace(values: ArrayOrTensor) -> Any:
    """Return NumPy or torch, which prediction does not import."""
    return np if isinstance(values, np.ndarray) else import_module("torch")


def _take_columns(values: ArrayOrTensor, indices: ArrayOrTensor) -> ArrayOrTensor:
    """Return `values[:, indices]`, by the operation that is several times as fast as indexing."""
    if isinstance(values, np.ndarray):
        # A reading that overflows gives a delay of NaN, whose index is arbitrary. The taps are then NaN too.
        return values.take(indices, axis=1, mode="clip")
    return values.gather(1, indices.expand(len(values), -1))
