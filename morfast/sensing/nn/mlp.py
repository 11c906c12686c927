"""A residual multilayer perceptron (MLP), as a pure function of its weights.

It uses only the operations that NumPy arrays and torch tensors have in common. So torch trains it, and a fitted model
predicts with NumPy alone, without importing torch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

type ArrayOrTensor = Any
type Weights = Mapping[str, ArrayOrTensor]


def initialise_weights(
    inputs: dict[str, int], width: int, hidden: int, depth: int, outputs: dict[str, int], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draw the initial weights, with which every output is zero.

    Args:
        inputs: The size of each named input. Its layer has no bias.
        width: The size of the residual stream.
        hidden: The size of each block's hidden layer.
        depth: The number of residual blocks.
        outputs: The size of each named output.
        rng: The random generator.

    Returns:
        Matrices of shape (input, output) and biases, in single precision.
    """
    weights = {name: rng.normal(0, size**-0.5, (size, width)) for name, size in inputs.items()}
    for block in range(depth):
        weights[f"hidden{block}"] = rng.normal(0, width**-0.5, (width, hidden))
        weights[f"hidden{block}_bias"] = np.zeros(hidden)
        weights[f"mix{block}"] = rng.normal(0, 0.7 * hidden**-0.5, (hidden, width))
    weights |= initialise_output_layers(width, outputs)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def initialise_output_layers(input_size: int, outputs: dict[str, int]) -> dict[str, np.ndarray]:
    """Create zero weights for `apply_layer`.

    Args:
        input_size: The size of the layers' common input.
        outputs: The size of each named output.
    """
    weights: dict[str, np.ndarray] = {}
    for name, size in outputs.items():
        weights[name] = np.zeros((input_size, size))
        weights[f"{name}_bias"] = np.zeros(size)
    return weights


def apply_layer(weights: Weights, name: str, x: ArrayOrTensor) -> ArrayOrTensor:
    """Compute xW + b.

    Args:
        weights: The network's weights.
        name: The key of W. That of b has the suffix `_bias`.
        x: The input, shape (row, input).
    """
    y = x @ weights[name]
    y += weights[f"{name}_bias"]
    return y


def apply_trunk(weights: Weights, h: ArrayOrTensor) -> ArrayOrTensor:
    """Apply every residual block: h ← h + ReLU(hW₁ + b)W₂.

    Args:
        weights: The network's weights.
        h: The sum of the input layers' outputs, shape (row, width).
    """
    for block in range(count_layers(weights, "mix")):
        update = apply_relu(apply_layer(weights, f"hidden{block}", h)) @ weights[f"mix{block}"]
        # Adding into the new array avoids an allocation and leaves the caller's `h` unchanged.
        update += h
        h = update
    return h


def count_layers(weights: Weights, prefix: str) -> int:
    """Count the layers that are numbered consecutively from 0.

    Args:
        weights: The network's weights.
        prefix: The layers' key without its number.
    """
    layer_count = 0
    while f"{prefix}{layer_count}" in weights:
        layer_count += 1
    return layer_count


def apply_relu(x: ArrayOrTensor) -> ArrayOrTensor:
    """Compute max(x, 0) in place."""
    if not isinstance(x, np.ndarray):
        return x.relu_()
    # NumPy's maximum takes four times as long against a scalar as against an array.
    return np.maximum(x, np.zeros(x.shape[1:], x.dtype), out=x)
