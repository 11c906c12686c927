"""Step 5, MoRF: a conditional flow from N(0, I) to the whitened residual r = L⁻¹(c − μ(y))."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from morfast.sensing.nn.mlp import ArrayOrTensor, Weights, apply_layer, apply_trunk

HEUN_STEPS = 4
_FREQUENCIES = np.pi * np.arange(1, 9)
TIME_FEATURE_COUNT = 2 * len(_FREQUENCIES)


def embed_time(t: np.ndarray) -> np.ndarray:
    """Return the Fourier features of flow times between 0 and 1, shape (len(t), TIME_FEATURE_COUNT)."""
    angles = t[:, None] * _FREQUENCIES / 2
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)


def compute_velocity(weights: Weights, r: ArrayOrTensor, context: ArrayOrTensor) -> ArrayOrTensor:
    """Evaluate the velocity field v(r, t | condition).

    Args:
        weights: The network's weights.
        r: The state, shape (row, mode).
        context: The sum of the outputs of the input layers `condition` and `time`, shape (row, width).
    """
    return apply_layer(weights, "velocity", apply_trunk(weights, r @ weights["state"] + context))


@dataclass(frozen=True, eq=False)
class Flow:
    """A trained velocity field, and its integrator."""

    weights: dict[str, np.ndarray]
    condition_std: np.ndarray  # (condition,), by which the condition is standardised
    steps: int = HEUN_STEPS

    def push_forward(self, r: np.ndarray, condition: np.ndarray) -> np.ndarray:
        """Integrate dr/dt = v(r, t | condition) from t = 0 to 1 by Heun's method.

        Args:
            r: Standard normal draws, shape (frame, sample, mode).
            condition: The condition of each frame, shape (frame, condition). In MoRF it is μ(y).

        Returns:
            The residuals, of the same shape as `r`.
        """
        frame_count, sample_count, mode_count = r.shape
        frame_context = (condition / self.condition_std).astype(np.float32) @ self.weights["condition"]
        context = frame_context.repeat(sample_count, axis=0)
        time_contexts = embed_time(np.linspace(0, 1, self.steps + 1)) @ self.weights["time"]
        r = r.reshape(-1, mode_count)
        for start_context, end_context in pairwise(time_contexts):
            # r ← r + h (v(r, t) + v(r + h v(r, t), t + h)) / 2, with h = 1 / steps.
            start_velocity = compute_velocity(self.weights, r, context + start_context)
            end_velocity = compute_velocity(self.weights, r + start_velocity / self.steps, context + end_context)
            r = r + (start_velocity + end_velocity) / (2 * self.steps)
        return r.reshape(frame_count, sample_count, mode_count)
