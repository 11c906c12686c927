"""The covariance of the gauges in a reference period, in which the structure is known to be healthy.

It is estimated from the structure's readings, so a structure that differs from its FE model raises no alarm. All
readings here are in units of their gauge's noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.segmentation import (
    GaugeMask,
    Passages,
    ReadingBlock,
    compute_covariance,
    compute_effective_sample_size,
    compute_gauge_power,
    compute_noise_floor,
    compute_passage_power,
    find_available_gauges,
    impute_and_demean,
    sample_evenly,
)

MIN_GAUGES = 3
"""With two gauges that disagree, neither can be identified as the faulty one."""
MIN_REFERENCE_PASSAGES = 10
"""The minimum effective number of loaded passages for estimating a covariance."""
MAX_REFERENCE_PASSAGES = 4000
"""More loaded passages than this are subsampled, which bounds the cost of a long reference period."""
MIN_LOADED_POWER_FRACTION = 0.05
"""A passage with less than this fraction of a typical load's power is mostly noise, and is omitted."""
PRIOR_WEIGHT = 0.02
"""This fraction of the model's covariance is added, to represent loads that the reference period did not contain."""
MIN_RIDGE = 1e-3
"""This multiple of the noise variance keeps the covariance invertible, however many frames there are."""
IMPUTATION_ITERATIONS = 3
"""Missing readings are imputed from the model's covariance first, and then from the successive estimates."""


class InsufficientReferenceError(Exception):
    """The reference period has too few gauges or loads to estimate a covariance. The message gives the cause."""


class LoadPrior(NamedTuple):
    """The mean, shape (gauge,), and the covariance, shape (gauge, gauge), of the gauges under the structural model.

    `vibration_gauges` has the indices of those that measure only acceleration or velocity.
    """

    mean: NDArray
    covariance: NDArray
    vibration_gauges: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    """The statistics of the healthy structure.

    Attributes:
        gauges: The gauges that worked in the reference period. `passages` and `covariance` are zero for the others.
        passages: The loaded passages, imputed and with zero mean.
        covariance: Their regularised covariance, shape (gauge, gauge).
        min_relative_power: The power above which a passage is loaded, relative to the mean variance of the gauges.
        power: Each gauge's mean square, including the unloaded passages, shape (gauge,).
        noise_floor: Each gauge's RMS in its quiet passages, shape (gauge,).
        blocks: The blocks that the model was fitted on.
        prior: The readings that the structural model expects.
    """

    gauges: GaugeMask
    passages: Passages
    covariance: NDArray[np.float64]
    min_relative_power: float
    power: NDArray[np.float64]
    noise_floor: NDArray[np.float64]
    blocks: Sequence[ReadingBlock]
    prior: LoadPrior

    @classmethod
    def fit(cls, blocks: Sequence[ReadingBlock], prior: LoadPrior) -> Self:
        """Estimate the model from the blocks of the reference period.

        Args:
            blocks: The blocks, whose passages must all have the same number of frames.
            prior: The readings that the structural model expects.

        Returns:
            The fitted model.

        Raises:
            InsufficientReferenceError: There are too few working gauges, or too few loads.
        """
        if not blocks:
            raise InsufficientReferenceError("there are no readings in the reference period")
        readings = np.concatenate([block.passages for block in blocks])
        is_varying = (np.nan_to_num(np.diff(readings, axis=1)) != 0).any(axis=(0, 1))
        gauges = find_available_gauges(readings) & is_varying
        if gauges.sum() < MIN_GAUGES:
            raise InsufficientReferenceError(f"fewer than {MIN_GAUGES} gauges have readings in the reference period")

        responses = [block.passages[..., gauges] for block in blocks if block.has_response]
        if not responses:
            raise InsufficientReferenceError("the gauges give only noise in the reference period")

        submatrix = np.ix_(gauges, gauges)
        prior_covariance = prior.covariance[submatrix]
        covariance = prior_covariance + np.eye(len(prior_covariance))
        iteration_count = IMPUTATION_ITERATIONS if np.isnan(readings[..., gauges]).any() else 1
        for _ in range(iteration_count):
            imputed = impute_and_demean(np.concatenate(responses), np.linalg.inv(covariance))
            power = compute_passage_power(imputed)
            if compute_effective_sample_size(power) < MIN_REFERENCE_PASSAGES:
                raise InsufficientReferenceError(
                    f"the reference period holds fewer than {MIN_REFERENCE_PASSAGES} separate loads; "
                    "set a longer `reference`"
                )
            # The power of a typical load is the power-weighted mean, which unloaded passages barely affect.
            min_power = MIN_LOADED_POWER_FRACTION * (power @ power) / power.sum()
            loaded = imputed[power > min_power]
            loaded = loaded[sample_evenly(len(loaded), MAX_REFERENCE_PASSAGES)]
            covariance = _estimate_regularised_covariance(loaded, prior_covariance)

        all_passages = np.zeros((*loaded.shape[:2], len(gauges)), np.float32)
        all_passages[..., gauges] = loaded
        all_covariance = np.zeros((len(gauges), len(gauges)))
        all_covariance[submatrix] = covariance
        min_relative_power = min_power * gauges.sum() / np.trace(covariance)
        return cls(
            gauges=gauges,
            passages=all_passages,
            covariance=all_covariance,
            min_relative_power=min_relative_power,
            power=compute_gauge_power(readings),
            noise_floor=compute_noise_floor(readings),
            blocks=blocks,
            prior=prior,
        )

    @property
    def temperature(self) -> float:
        """The mean temperature of the blocks with loads, in °C, or NaN if there is no thermometer."""
        temperatures = [block.temperature for block in self.blocks if block.has_response]
        known = [temperature for temperature in temperatures if np.isfinite(temperature)]
        return float(np.mean(known)) if known else np.nan

    def compute_precision(self, gauges: GaugeMask) -> NDArray:
        """Compute the inverse covariance of the selected gauges."""
        return np.linalg.inv(self.covariance[np.ix_(gauges, gauges)])

    def select_loaded_passages(self, readings: Passages, gauges: GaugeMask) -> Passages:
        """Select the passages that carry a load, and preprocess them as the reference passages were.

        Args:
            readings: The passages, on all gauges.
            gauges: The gauges to retain.

        Returns:
            The loaded passages on the retained gauges, imputed and with zero mean.
        """
        imputed = impute_and_demean(readings[..., gauges], self.compute_precision(gauges))
        min_power = self.min_relative_power * self.covariance.diagonal()[gauges].mean()
        return imputed[compute_passage_power(imputed) > min_power]


def _estimate_regularised_covariance(passages: Passages, prior_covariance: NDArray) -> NDArray[np.float64]:
    """Add a fraction of the prior, scaled to the same trace, and a ridge to the sample covariance."""
    sample_covariance = compute_covariance(passages)
    passage_count, frame_count, gauge_count = passages.shape
    prior_term = PRIOR_WEIGHT * prior_covariance * np.trace(sample_covariance) / np.trace(prior_covariance)
    # The smallest sample eigenvalues are biased downwards, the more so the fewer frames there are for each gauge.
    ridge = gauge_count / (passage_count * frame_count) + MIN_RIDGE
    return sample_covariance + prior_term + ridge * np.eye(gauge_count)
