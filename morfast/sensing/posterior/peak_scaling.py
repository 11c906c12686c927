"""A factor on the error that grows with the output's own size, since a frame's peaks are its least certain part."""

from typing import NamedTuple

import numpy as np

from morfast.sensing.posterior.output_operator import OutputOperator


class PeakScaling(NamedTuple):
    """The factor base + excess × min(m² / peak², 1) on the error of a value whose mean is m."""

    base: np.ndarray  # (field,)
    excess: np.ndarray  # (field,)
    inverse_squared_peak: np.ndarray  # (frame, field): 1 / peak², in the basis's scaled units

    def compute_factor(self, outputs: OutputOperator, component_means: np.ndarray) -> np.ndarray:
        """Return the factor of each output, shape (frame, output). It is a weighted mean if an output mixes fields.

        Args:
            outputs: The linear functions of the coefficients.
            component_means: The means of `outputs.components`, shape (frame, component).
        """
        components = outputs.components
        factor = components.broadcast_fields(self.inverse_squared_peak)
        factor *= component_means
        factor *= component_means
        if outputs.component_shares is not None:
            factor /= np.square(outputs.component_shares) + 1e-20
        # NumPy's minimum is several times as fast against an array as against a scalar.
        np.minimum(factor, np.ones(len(components), factor.dtype), out=factor)
        factor *= self.excess[components.field]
        factor += self.base[components.field]
        return factor if outputs.component_shares is None else outputs.sum_components(factor * outputs.component_shares)
