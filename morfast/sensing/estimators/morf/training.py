"""Training of step 5 by conditional flow matching: straight paths from r₀ ~ N(0, I) to r₁, with the target r₁ − r₀."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from morfast.sensing.estimators.morf.estimator import MorfAstEstimator
from morfast.sensing.estimators.morf.flow import TIME_FEATURE_COUNT, Flow, compute_velocity, embed_time
from morfast.sensing.nn.mlp import Weights, initialise_weights
from morfast.sensing.nn.training_loop import to_compute_dtype, to_tensor, train_weights

BATCH_SIZE = 256
PILOT_BATCH_COUNT = 16
"""The number of batches from which the condition's standard deviation is estimated."""
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.05
DEPTH = 3
# With 192 modes the full width gives a million weights. Short runs use the narrow network.
FULL_WIDTH = 288
NARROW_WIDTH = 96
MIN_FULL_WIDTH_STEPS = 2000

type FlowBatchSampler = Callable[[], tuple[np.ndarray, np.ndarray]]
"""It draws a batch of targets, shape (row, mode), and their conditions, shape (row, condition)."""


def create_residual_sampler(
    estimator: MorfAstEstimator, coefficients: np.ndarray, readings: np.ndarray, rng: np.random.Generator
) -> FlowBatchSampler:
    """Return a function that draws batches of r = L⁻¹(c − μ(y)) and μ(y), with new noise on the readings each time.

    Args:
        estimator: The Gaussian reference.
        coefficients: The events' coefficients c, shape (event, mode).
        readings: The events' noise-free whitened readings, shape (event, channel).
        rng: The generator of the events and the noise.
    """
    ρ, E = estimator.eigenbasis
    K = estimator.reference.condition_on_noise(1.0).gain

    def draw_batch() -> tuple[np.ndarray, np.ndarray]:
        events = rng.integers(len(coefficients), size=BATCH_SIZE)
        y = readings[events] + rng.standard_normal((BATCH_SIZE, readings.shape[1]))
        μ = y @ K.T
        # L⁻¹ = diag(1 + ρ)^½ Eᵀ
        r = (coefficients[events] - μ).astype(np.float32) @ E * np.sqrt(1 + ρ)
        return r, μ

    return draw_batch


def train_flow(
    draw_batch: FlowBatchSampler, steps: int, rng: np.random.Generator, on_step: Callable[[], object]
) -> Flow:
    """Train a flow from N(0, I) to the targets, given their conditions.

    Args:
        draw_batch: The source of targets and conditions.
        steps: The number of training steps, which also sets the network's width.
        rng: The generator of the initial weights, of r₀ and of t.
        on_step: A function that is called after each step.
    """
    pilot_targets, pilot_conditions = zip(*[draw_batch() for _ in range(PILOT_BATCH_COUNT)], strict=True)
    conditions = np.concatenate(pilot_conditions)
    condition_std = np.maximum(conditions.std(axis=0), 1e-6 * conditions.std() + 1e-30)
    mode_count = pilot_targets[0].shape[1]
    width = FULL_WIDTH if steps >= MIN_FULL_WIDTH_STEPS else NARROW_WIDTH
    initial_weights = initialise_weights(
        inputs={"state": mode_count, "condition": len(condition_std), "time": TIME_FEATURE_COUNT},
        width=width,
        hidden=5 * width // 3,
        depth=DEPTH,
        outputs={"velocity": mode_count},
        rng=rng,
    )

    def compute_loss(weights: Weights) -> torch.Tensor:
        r1, condition = draw_batch()
        r0 = rng.standard_normal(r1.shape, np.float32)
        t = rng.random(len(r1), np.float32)
        # The loss is the mean of (v(rₜ, t | condition) − (r₁ − r₀))², with rₜ = r₀ + t (r₁ − r₀).
        r_t = to_compute_dtype(to_tensor(r0 + t[:, None] * (r1 - r0)))
        condition_features = to_compute_dtype(to_tensor(condition / condition_std))
        time_features = to_compute_dtype(to_tensor(embed_time(t)))
        weights = {name: to_compute_dtype(values) for name, values in weights.items()}
        context = condition_features @ weights["condition"] + time_features @ weights["time"]
        return (compute_velocity(weights, r_t, context) - to_tensor(r1 - r0)).square().mean()

    create_optimiser = partial(torch.optim.AdamW, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    return Flow(train_weights(initial_weights, [compute_loss], create_optimiser, steps, on_step), condition_std)
