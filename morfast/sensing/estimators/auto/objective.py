"""The loss that the networks of `auto` share: the error in the fields, and the deviance under the error model."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch.nn.functional import pad

from morfast.sensing.estimators.auto.amortised import LOG_STD_RANGE, AmortisedEstimator, FeatureExtractor
from morfast.sensing.estimators.auto.training_batches import MODE_TARGET_COUNT, TrainingBatch
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.nn.mlp import Weights
from morfast.sensing.nn.training_loop import to_compute_dtype, to_tensor

MAX_FACTORS_PER_MODE = 3
FILTERED_ERROR_COUNT = 3
VARIANCE_LOSS_WEIGHT = 0.15
DEGREES_OF_FREEDOM = 6
"""The variance loss is that of Student's t, so that a rare large error does not widen every interval."""


class _MultiplicativeErrorTensors(NamedTuple):
    filters: torch.Tensor  # (multiplicative error, mode)
    stds: torch.Tensor  # (multiplicative error, field)


@dataclass(frozen=True, eq=False)
class NetworkObjective:
    """The terms of the training loss. The weights are learnt in units of the Gaussian reference's error."""

    pilot_errors: np.ndarray  # (frame, mode), in units of `correction_unit`
    factor_count: int
    field_count: int
    correction_unit: torch.Tensor  # (mode,)
    loading_unit: torch.Tensor  # (mode, 1)
    mode_weights: torch.Tensor  # (mode,), normalised so that the Gaussian reference has a squared error of about 1
    variance_floor: float

    @classmethod
    def from_batches(cls, problem: TrainingProblem, pilot_batches: list[TrainingBatch], max_factor_count: int) -> Self:
        """Take the units from the Gaussian reference's errors in some batches.

        Args:
            problem: The training problem.
            pilot_batches: The batches.
            max_factor_count: The largest number of error factors.
        """
        pilot_errors = np.concatenate([batch.coefficient_errors for batch in pilot_batches])
        point_variances = [np.mean(batch.target_errors[:, :-MODE_TARGET_COUNT] ** 2) for batch in pilot_batches]
        error_rms = np.sqrt(np.mean(pilot_errors**2, axis=0)) + np.float32(1e-12)
        factor_count = min(max_factor_count, MAX_FACTORS_PER_MODE * len(error_rms))
        return cls(
            pilot_errors=pilot_errors / error_rms,
            factor_count=factor_count,
            field_count=problem.field_count,
            correction_unit=to_tensor(error_rms),
            loading_unit=to_tensor(error_rms[:, None] * 8 / np.sqrt(factor_count)),
            mode_weights=to_tensor(problem.mode_energies / (problem.mode_energies @ error_rms**2)),
            variance_floor=1e-8 * float(np.mean(point_variances)),
        )

    @property
    def output_sizes(self) -> dict[str, int]:
        """The size of each of the network's outputs."""
        return {"correction": len(self.correction_unit), "log_std": self.factor_count + 1}

    def initialise_error_model(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Start the loadings as random observed errors, and the filters as high-pass filters over the modes.

        The filters and the stds are flat vectors, so that the optimiser applies no weight decay to them.
        """
        rows = rng.choice(len(self.pilot_errors), self.factor_count, replace=False)
        mode_positions = np.linspace(0, 1, self.pilot_errors.shape[1])
        high_pass_filters = [mode_positions > cutoff for cutoff in np.geomspace(0.03, 0.4, FILTERED_ERROR_COUNT)]
        raw_stds = np.r_[-1.0, np.full(FILTERED_ERROR_COUNT, -0.5)]
        return {
            "loadings": self.pilot_errors[rows].T * 0.1,
            "error_stds": raw_stds.repeat(self.field_count),
            "error_filters": np.ravel(high_pass_filters) / 2,
        }

    def separate_error_model(
        self, trained_weights: dict[str, np.ndarray], extractor: FeatureExtractor
    ) -> tuple[dict[str, np.ndarray], AmortisedEstimator]:
        """Multiply the units into `trained_weights`, and return those of the network and the error model."""
        weights = dict(trained_weights)
        for name in ("correction", "correction_bias"):
            weights[name] = weights[name] * self.correction_unit.cpu().numpy()
        loadings = weights.pop("loadings") * self.loading_unit.cpu().numpy()
        raw_filters = to_tensor(weights.pop("error_filters"))
        raw_stds = to_tensor(weights.pop("error_stds"))
        filters, stds = _decode_multiplicative_errors(raw_filters, raw_stds)
        return weights, AmortisedEstimator(extractor, loadings, filters.cpu().numpy(), stds.cpu().numpy())

    def convert_to_trainable_weights(self, estimator: AmortisedEstimator) -> dict[str, np.ndarray]:
        """Invert `separate_error_model` for a network, and keep the `factor_count` largest of its error factors."""
        estimator = estimator.select_largest_factors(self.mode_weights.cpu().numpy(), self.factor_count)
        assert estimator.weights is not None
        weights = dict(estimator.weights)
        for name in ("correction", "correction_bias"):
            weights[name] = weights[name] / self.correction_unit.cpu().numpy()
        return weights | {
            "loadings": estimator.loadings / self.loading_unit.cpu().numpy(),
            "error_stds": np.log(estimator.error_stds).ravel() / 4,
            "error_filters": estimator.error_filters[1:].ravel() / 2,
        }

    def compute_squared_errors(self, coefficient_errors: np.ndarray, correction: torch.Tensor) -> torch.Tensor:
        """Return each frame's squared error in the fields, from two arrays of shape (frame, mode)."""
        return (to_tensor(coefficient_errors) - correction).square() @ self.mode_weights

    def compute_variance_loss(
        self, batch: TrainingBatch, weights: Weights, correction: torch.Tensor, log_std: torch.Tensor
    ) -> torch.Tensor:
        """Return the weighted mean deviance of the targets' errors under the error model.

        Args:
            batch: The frames.
            weights: The weights of the network and of the error model.
            correction: The network's correction in the coefficients' units, which gets no gradient from this loss.
            log_std: The network's `log_std`.
        """
        correction = correction.detach()
        target_modes = to_tensor(batch.target_modes)
        factor_variance = (2 * log_std.float().clamp(*LOG_STD_RANGE)).exp()
        loadings = to_compute_dtype(weights["loadings"] * self.loading_unit)
        squared_loadings = (to_compute_dtype(target_modes) @ loadings).square()

        # The multiplicative errors belong to fields, so they apply to the point targets only.
        filters, stds = _decode_multiplicative_errors(weights["error_filters"], weights["error_stds"])
        filtered_means = to_compute_dtype(filters[:, None] * (to_tensor(batch.gaussian_mean) + correction))
        point_values = filtered_means @ to_compute_dtype(target_modes[:-MODE_TARGET_COUNT].T)
        multiplicative_std = point_values * (stds @ to_tensor(batch.field_indicators).T)[:, None]

        additive_variance = to_compute_dtype(factor_variance[:, :-1]) @ squared_loadings.T
        dropout_variance = factor_variance[:, -1:] * to_tensor(batch.dropout_variance)
        variance = additive_variance + dropout_variance + self.variance_floor
        variance = variance + pad(multiplicative_std.square().sum(dim=0), (0, MODE_TARGET_COUNT))

        # −2 log p = log σ² + (ν + 1) log(1 + e² / ((ν − 2) σ²)) + constant
        ν = DEGREES_OF_FREEDOM
        errors = to_tensor(batch.target_errors) - correction @ target_modes.T
        deviance = variance.log() + (ν + 1) * torch.log1p(errors.square() / ((ν - 2) * variance))
        # Weights that depend on the inputs alone do not move the optimum. These favour the peaks of each frame.
        peak_weights = _compute_peak_weights(point_values[0].detach().float())
        return VARIANCE_LOSS_WEIGHT * (deviance * pad(peak_weights, (0, MODE_TARGET_COUNT), value=1)).mean()


def _decode_multiplicative_errors(raw_filters: torch.Tensor, raw_stds: torch.Tensor) -> _MultiplicativeErrorTensors:
    """Convert the trained vectors to filters 2w, after one filter of ones, and to standard deviations exp(4w)."""
    learnt_filters = 2 * raw_filters.view(FILTERED_ERROR_COUNT, -1)
    filters = torch.cat([torch.ones_like(learnt_filters[:1]), learnt_filters])
    return _MultiplicativeErrorTensors(filters, (4 * raw_stds).exp().view(FILTERED_ERROR_COUNT + 1, -1))


def _compute_peak_weights(point_values: torch.Tensor) -> torch.Tensor:
    """Weight each point by its square relative to the frame's mean square, so that light frames count equally."""
    squares = point_values.square()
    return 0.6 + 0.5 * (squares / (squares.mean(dim=1, keepdim=True) + 1e-12)).clamp(max=12)
