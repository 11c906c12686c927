"""The trained temporal network, which corrects the Gaussian mean and gives each error factor's std in one pass."""

from dataclasses import dataclass

import numpy as np

from morfast.sensing.estimators.auto.amortised import AmortisedEstimate, FeatureExtractor, apply_outputs
from morfast.sensing.estimators.temporal.features import AMPLITUDE_RADIUS, MOTION_LAGS, MOTION_RADIUS, GridInputs
from morfast.sensing.nn.local_experts import apply_output_layers, gather_expert_inputs
from morfast.sensing.nn.temporal_experts import TemporalInputs, apply_temporal_experts


@dataclass(frozen=True, eq=False)
class TemporalNetwork:
    """The weights of `temporal_experts`, and the channels that each expert sees."""

    weights: dict[str, np.ndarray]
    neighbourhoods: np.ndarray  # (expert, neighbour)
    dilations: np.ndarray  # (layer,)
    max_delay: int | None = None  # of the delay lines in intervals, or None if there are none

    @property
    def radius(self) -> int:
        """The number of intervals on either side of a frame on which its estimate and its motion depend."""
        estimate_radius = int(self.dilations.sum()) + 1 + (self.max_delay or 0) + AMPLITUDE_RADIUS
        return max(estimate_radius, MOTION_RADIUS + max(MOTION_LAGS))

    def predict(self, extractor: FeatureExtractor, grid: GridInputs, columns: np.ndarray | slice) -> AmortisedEstimate:
        """Estimate the coefficients and the standard deviations of their error factors.

        Args:
            extractor: The map that gave `grid`.
            grid: The inputs. Their Gaussian mean may be overwritten.
            columns: The columns to estimate.
        """
        inputs = gather_temporal_inputs(self.neighbourhoods, grid)
        states = apply_temporal_experts(self.weights, self.dilations.tolist(), inputs)
        mean = grid.inputs.gaussian_mean[columns]
        mean += extractor.origin_coefficients
        return apply_outputs(apply_output_layers(self.weights, states[columns]), mean, grid.inputs.amplitude[columns])


def gather_temporal_inputs(neighbourhoods: np.ndarray, grid: GridInputs) -> TemporalInputs:
    """Give each expert the inputs in `grid` of its channels, which `neighbourhoods` lists."""
    uncertainty = grid.inputs.imputation_uncertainty
    is_complete = not uncertainty.any()
    gathered = gather_expert_inputs(neighbourhoods, grid.inputs.features, uncertainty[: 0 if is_complete else None])
    return TemporalInputs(
        features=gathered.features,
        imputation_uncertainty=None if is_complete else gathered.imputation_uncertainty,
        presence=None if grid.is_present.all() else grid.is_present.astype(np.float32),
        amplitude=grid.inputs.amplitude[:, 0],
        stride=grid.stride,
    )
