"""Posteriors of the POD coefficients c given whitened readings y = Ac + ε, each as a sampling function."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from scipy.special import softmax
from sklearn.mixture import GaussianMixture

from benchmarks.accuracy.reference import MODEL_DIRECTORY
from morfast.sensing.estimators.morf.estimator import MorfAstEstimator
from morfast.sensing.estimators.morf.flow import HEUN_STEPS, Flow, compute_velocity, embed_time
from morfast.sensing.estimators.morf.training import BATCH_SIZE, train_flow
from morfast.sensing.fitting import choose_flow_step_count, fit_morf_ast
from morfast.sensing.nn.mlp import Weights, apply_layer, apply_trunk, initialise_weights
from morfast.sensing.nn.training_loop import to_tensor, train_weights
from morfast.sensing.reduction.reduce import ReducedSnapshots

FLOW_CHUNK_FRAME_COUNT = 16
GUIDED_STEP_COUNT = 25
ENSEMBLE_MEMBER_COUNT = 5
ENSEMBLE_TRAINING_STEP_COUNT = 1200
MIXTURE_COMPONENT_COUNT = 8

type CoefficientSampler = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
"""Maps whitened readings, shape (frame, channel), and a sample count to samples, shape (frame, sample, mode)."""


def create_residual_sampler(estimator: MorfAstEstimator, step_count: int = HEUN_STEPS) -> CoefficientSampler:
    """Create the sampler of MoRF, or of the Gaussian reference if the estimator has no flow.

    Args:
        estimator: The fitted estimator.
        step_count: The number of Heun steps through the flow.
    """

    def sample_coefficients(readings: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        eigenvalues, eigenvectors = estimator.eigenbasis
        mean = estimator.reference.compute_mean(readings, np.ones(len(readings)))
        residuals = rng.standard_normal((len(mean), sample_count, len(eigenvalues)), np.float32)
        if estimator.flow:
            residuals = _push_in_chunks(replace(estimator.flow, steps=step_count), residuals, mean)
        return mean[:, None] + residuals / np.sqrt(1 + eigenvalues) @ eigenvectors.T

    return sample_coefficients


def create_direct_sampler(
    source: ReducedSnapshots, conditioned_on: Literal["y", "μ"], cache_name: str
) -> CoefficientSampler:
    """Create the sampler of a flow that models c itself, instead of its residual.

    Args:
        source: The training data.
        conditioned_on: The flow's condition: the readings y, or the Gaussian posterior mean μ.
        cache_name: The prefix of the cached flow's file name.
    """
    gain = _fit_gaussian_estimator(source).reference.condition_on_noise(1.0).gain

    def compute_condition(readings: np.ndarray) -> np.ndarray:
        return readings if conditioned_on == "y" else readings @ gain.T

    flow = _load_or_train_flow(source, compute_condition, f"{cache_name}-direct-{conditioned_on}")

    def sample_coefficients(readings: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((len(readings), sample_count, len(gain)), np.float32)
        return _push_in_chunks(flow, noise, compute_condition(readings))

    return sample_coefficients


def create_guided_sampler(source: ReducedSnapshots, cache_name: str) -> CoefficientSampler:
    """Create a sampler that guides an unconditional flow: each Euler step's end point is conditioned on the readings.

    Args:
        source: The training data.
        cache_name: The prefix of the cached flow's file name.
    """
    flow = _load_or_train_flow(source, lambda readings: np.zeros_like(readings[:, :1]), f"{cache_name}-prior")
    reference = _fit_gaussian_estimator(source).reference
    A = source.sensor_modes

    def sample_coefficients(readings: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        y = readings.repeat(sample_count, axis=0)
        c = rng.standard_normal((len(y), A.shape[1]))
        for t in np.arange(GUIDED_STEP_COUNT) / GUIDED_STEP_COUNT:
            time_embedding = embed_time(np.array([t])) @ flow.weights["time"]
            end_point = c + (1 - t) * compute_velocity(flow.weights, c.astype(np.float32), time_embedding)
            gain = reference.condition_on_noise(1 + (t / (1 - t)) ** 2).gain
            end_point += (y - end_point @ A.T) @ gain.T
            c += (end_point - c) / (1 - t) / GUIDED_STEP_COUNT
        return c.reshape(len(readings), sample_count, -1).astype(np.float32)

    return sample_coefficients


def create_deep_ensemble_sampler(source: ReducedSnapshots) -> CoefficientSampler:
    """Train an ensemble of networks that each map the readings to a mean and a diagonal variance of c."""
    training_rng = np.random.default_rng(0)
    reading_std = source.readings.std(axis=0)
    mode_count = source.coefficients.shape[1]

    def predict_mean_and_log_std(weights: Weights, inputs: Any) -> tuple[Any, Any]:
        hidden = apply_trunk(weights, inputs @ weights["readings"])
        return apply_layer(weights, "mean", hidden), apply_layer(weights, "log_std", hidden).clip(-7, 3)

    def compute_loss(weights: Weights) -> torch.Tensor:
        coefficients, readings = _draw_training_batch(source, training_rng)
        mean, log_std = predict_mean_and_log_std(weights, to_tensor(readings / reading_std))
        standardised_errors = (to_tensor(coefficients) - mean) / log_std.exp()
        return (log_std + standardised_errors.square() / 2).mean()

    def train_member() -> Weights:
        input_sizes = {"readings": len(reading_std)}
        output_sizes = {"mean": mode_count, "log_std": mode_count}
        initial_weights = initialise_weights(input_sizes, 256, 256, 2, output_sizes, training_rng)
        create_optimiser = partial(torch.optim.AdamW, lr=3e-3, fused=True)
        return train_weights(
            initial_weights, [compute_loss], create_optimiser, ENSEMBLE_TRAINING_STEP_COUNT, lambda: None
        )

    members = [train_member() for _ in range(ENSEMBLE_MEMBER_COUNT)]

    def sample_coefficients(readings: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        inputs = (readings / reading_std).astype(np.float32)
        means, log_stds = zip(*(predict_mean_and_log_std(weights, inputs) for weights in members), strict=True)
        member_indices = rng.integers(len(members), size=sample_count)
        mean = np.stack(means, axis=1)[:, member_indices]
        std = np.exp(np.stack(log_stds, axis=1)[:, member_indices])
        return mean + std * rng.standard_normal(mean.shape, np.float32)

    return sample_coefficients


def create_mixture_sampler(source: ReducedSnapshots) -> CoefficientSampler:
    """Fit a Gaussian mixture to c, and condition it on the readings in closed form (Gaussian mixture regression)."""
    mixture = GaussianMixture(MIXTURE_COMPONENT_COUNT, reg_covar=1e-3, max_iter=30, tol=0.1, random_state=0)
    mixture.fit(source.coefficients)
    A = source.sensor_modes

    def sample_coefficients(readings: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        log_weights = []
        means = []
        covariance_factors = []
        for prior_weight, prior_mean, Σ in zip(mixture.weights_, mixture.means_, mixture.covariances_, strict=True):
            precision = np.linalg.inv(A @ Σ @ A.T + np.eye(len(A)))
            innovations = readings - A @ prior_mean
            squared_distances = (innovations @ precision * innovations).sum(axis=1)
            log_weights.append(np.log(prior_weight) + (np.linalg.slogdet(precision).logabsdet - squared_distances) / 2)
            means.append(prior_mean + innovations @ precision @ A @ Σ)
            covariance_factors.append(np.linalg.cholesky(Σ - Σ @ A.T @ precision @ A @ Σ))

        # Each sample's component is drawn by inverting the cumulative weights of its frame.
        cumulative_weights = softmax(log_weights, axis=0).cumsum(axis=0).T
        uniform = rng.random((len(readings), sample_count, 1))
        component_indices = (uniform > cumulative_weights[:, None, :-1]).sum(axis=2)
        samples = rng.standard_normal((*component_indices.shape, A.shape[1]), np.float32)
        for component_index, (mean, factor) in enumerate(zip(means, covariance_factors, strict=True)):
            is_selected = component_indices == component_index
            frame_indices, _ = np.nonzero(is_selected)
            samples[is_selected] = samples[is_selected] @ factor.T + mean[frame_indices]
        return samples

    return sample_coefficients


def _fit_gaussian_estimator(source: ReducedSnapshots) -> MorfAstEstimator:
    return fit_morf_ast(source, "gaussian", None, np.random.default_rng(0), None)


def _draw_training_batch(source: ReducedSnapshots, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw the coefficients and noisy whitened readings of random events."""
    event_indices = rng.integers(len(source.readings), size=BATCH_SIZE)
    noise = rng.standard_normal((BATCH_SIZE, len(source.sensor_modes)))
    return source.coefficients[event_indices], source.readings[event_indices] + noise


def _load_or_train_flow(
    source: ReducedSnapshots, compute_condition: Callable[[np.ndarray], np.ndarray], cache_name: str
) -> Flow:
    """Load a flow from noise to c, given a function of the readings. Train it first if it is not cached."""
    rng = np.random.default_rng(0)

    def draw_batch() -> tuple[np.ndarray, np.ndarray]:
        coefficients, readings = _draw_training_batch(source, rng)
        return coefficients, compute_condition(readings)

    path = MODEL_DIRECTORY / f"{cache_name}.npz"
    if not path.exists():
        flow = train_flow(draw_batch, choose_flow_step_count(source), rng, lambda: None)
        np.savez(path, condition_std=flow.condition_std, **flow.weights)
    weights = dict(np.load(path))
    condition_std = weights.pop("condition_std")
    return Flow(weights, condition_std)


def _push_in_chunks(flow: Flow, noise: np.ndarray, condition: np.ndarray) -> np.ndarray:
    chunks = [slice(start, start + FLOW_CHUNK_FRAME_COUNT) for start in range(0, len(noise), FLOW_CHUNK_FRAME_COUNT)]
    return np.concatenate([flow.push_forward(noise[chunk], condition[chunk]) for chunk in chunks])
