"""MoRF's posterior of the coefficients, which is represented by samples c = μ + Lr."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from morfast.sensing.adaptation.transport import transport_samples
from morfast.sensing.estimators.morf.flow import Flow
from morfast.sensing.posterior.coefficients import CoefficientPosterior, CovarianceFactor
from morfast.sensing.posterior.output_operator import OutputOperator, apply_matrix
from morfast.sensing.posterior.random_streams import IndependentNormals, RandomStream

DEFAULT_NORMALS = IndependentNormals(sample_count=500, seed=0)
"""The draws from which the mean, the standard deviation and the quantiles are estimated."""


class FlowPosterior(CoefficientPosterior):
    """The posterior that a flow defines, with AST applied to its samples.

    Args:
        time_keys: The time of each frame, shape (frame,).
        μ: The mean of the Gaussian reference, shape (frame, mode).
        iter_factors: The source of the Gaussian errors that missing channels add.
        flow: The flow to the whitened residual r.
        eigenvectors: E, the eigenvectors of AᵀR⁻¹A, shape (mode, mode).
        reference_std: The diagonal D of L = ED, shape (frame, mode).
        bures_map: The diagonal t of AST's map in the basis E, shape (frame, mode).
    """

    def __init__(
        self,
        time_keys: np.ndarray,
        μ: np.ndarray,
        iter_factors: Callable[[], Iterable[CovarianceFactor]],
        flow: Flow,
        eigenvectors: np.ndarray,
        reference_std: np.ndarray,
        bures_map: np.ndarray,
    ) -> None:
        super().__init__(time_keys, μ, iter_factors)
        self.flow = flow
        self.eigenvectors = eigenvectors
        self.reference_std = reference_std
        self.bures_map = bures_map

    @property
    def nbytes(self) -> int:
        """The memory that the default samples take."""
        return DEFAULT_NORMALS.sample_count * self.mean.nbytes

    def compute_mean(self, outputs: OutputOperator) -> np.ndarray:
        """Return the mean of the default samples, which AST does not change."""
        return (self.mean + self._default_residuals.mean(axis=1) @ self.eigenvectors.T) @ outputs.modes.T

    def compute_std(self, outputs: OutputOperator) -> np.ndarray:
        """Return the standard deviation of the default samples."""
        return self.draw_samples(outputs, DEFAULT_NORMALS).std(axis=1, ddof=1)

    def compute_quantiles(self, outputs: OutputOperator, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles of the default samples; see `CoefficientPosterior.compute_quantiles`."""
        return np.quantile(self.draw_samples(outputs, DEFAULT_NORMALS), levels, axis=1).swapaxes(0, 1)

    def draw_samples(self, outputs: OutputOperator, normals: IndependentNormals) -> np.ndarray:
        """Draw c = μ + Lr and apply the outputs to it; see `CoefficientPosterior.draw_samples`."""
        residuals = self._default_residuals if normals == DEFAULT_NORMALS else self._draw_residuals(normals)
        if (self.bures_map != 1).any():
            residual_mean = self._default_residuals.mean(axis=1, keepdims=True)
            residuals = transport_samples(residuals, residual_mean, self.bures_map[:, None])
        coefficients = self.mean[:, None] + apply_matrix(residuals, self.eigenvectors)
        samples = apply_matrix(coefficients, outputs.modes)
        if missing_channel_factors := list(self.iter_factors()):
            return samples + self._draw_factor_errors(missing_channel_factors, outputs, normals)
        return samples

    @cached_property
    def _default_residuals(self) -> np.ndarray:
        return self._draw_residuals(DEFAULT_NORMALS)

    def _draw_residuals(self, normals: IndependentNormals) -> np.ndarray:
        """Return Dr, which is c − μ in the basis E, shape (frame, sample, mode)."""
        r0 = normals.draw_normals(self.time_keys, RandomStream.BASE, self.mean.shape[1])
        return self.flow.push_forward(r0, self.mean) * self.reference_std[:, None]
