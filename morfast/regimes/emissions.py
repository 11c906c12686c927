"""The emission distribution of each regime: a Gaussian mixture with diagonal covariance.

One regime has minutes with a lorry and minutes without. A single Gaussian would split it into two states that
alternate rapidly.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from morfast.regimes.features import LOG_RMS_COLUMN

COMPONENT_COUNT = 2
MIN_STD = 0.05
"""Regimes that differ by less than 5% in RMS or in availability are the same regime."""
MIN_RESPONSIBILITY = 1e-12
"""This is added to every responsibility, so that a component with no bins still has a mean."""


@dataclass(frozen=True)
class Emissions:
    """The parameters of each state's Gaussian mixture.

    Attributes:
        weight: The mixture weights, shape (state, component).
        mean: The means, shape (state, component, feature).
        std: The standard deviations, shape (state, component, feature).
    """

    weight: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, responsibilities: np.ndarray) -> Self:
        """Perform the maximisation step of EM, with Laplace smoothing of the mixture weights.

        Args:
            features: The observations, shape (bin, feature).
            responsibilities: The probability that each component emitted each bin, shape (state, component, bin).

        Returns:
            The fitted parameters.
        """
        responsibilities = responsibilities + MIN_RESPONSIBILITY
        bin_counts = responsibilities.sum(axis=2, keepdims=True)
        mean = responsibilities @ features / bin_counts
        variance = responsibilities @ features**2 / bin_counts - mean**2
        weight = (bin_counts[..., 0] + 1) / (bin_counts.sum(axis=1) + COMPONENT_COUNT)
        return cls(weight, mean, np.sqrt(np.maximum(variance, MIN_STD**2)))

    def compute_log_joint(self, features: np.ndarray) -> np.ndarray:
        """Compute log P(component, features | state), shape (state, component, bin)."""
        log_constant = np.log(self.weight) - np.log(np.sqrt(2 * np.pi) * self.std).sum(axis=2)
        log_joint = np.repeat(log_constant[..., None], len(features), axis=2)
        for index, feature in enumerate(features.T):
            log_joint -= 0.5 * ((feature - self.mean[..., index, None]) / self.std[..., index, None]) ** 2
        return log_joint

    def compute_log_likelihood(self, features: np.ndarray) -> np.ndarray:
        """Compute log P(features | state), shape (bin, state)."""
        return marginalise_components(self.compute_log_joint(features))

    def compute_mean_levels(self) -> np.ndarray:
        """Compute each state's mean log RMS, shape (state,)."""
        return (self.weight * self.mean[..., LOG_RMS_COLUMN]).sum(axis=1)


def marginalise_components(log_joint: np.ndarray) -> np.ndarray:
    """Reduce the result of `Emissions.compute_log_joint` to log P(features | state), shape (bin, state)."""
    return np.logaddexp.reduce(log_joint, axis=1).T
