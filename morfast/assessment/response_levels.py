"""Measures of one block that reveal a change of all gains together, which comparing the gauges cannot.

Traffic changes how large and how frequent the passages are. It changes neither the noise floor nor the side to which
loads push, whereas a gain that is common to all gauges does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.reference_model import ReferenceModel
from morfast.assessment.segmentation import (
    GaugeMask,
    Passages,
    compute_effective_sample_size,
    compute_passage_power,
    is_coherent,
    sample_evenly,
    select_complete_passages,
)

MIN_PASSAGE_COUNT = 30
"""A block with fewer complete passages is not measured, as its largest load says little about the traffic."""
MAX_REFERENCE_BLOCK_COUNT = 24
"""The reference levels are medians over at most this many blocks."""
NOISE_COMPONENT_FRACTION = 1 / 3
"""The noise floor is measured in this fraction of the principal components: those that loads excite least."""
QUIET_PASSAGE_FRACTION = 1 / 3
"""The noise floor is measured in this fraction of the passages: those with the least load."""
MAX_LOAD_LEAKAGE = 0.2
"""Where loads cause more than this fraction of the floor's power, the floor is no measure of the noise."""
MAX_NOISE_UNDER_LOAD = 1.5
"""Where no passage is unloaded, a floor above this multiple of the stated noise may be response."""
MAX_REFERENCE_NOISE_VARIATION = 1.35
"""A floor whose deciles in the reference period differ by more than this factor is too unsteady to show a gain."""
MIN_PASSAGE_CONTRAST = 40
"""Loads are separate passages, unlike wind or waves, if a block's largest has this multiple of its background power."""
BACKGROUND_MARGIN = 2
"""A passage carries a load of its own by as much as its power exceeds this multiple of the background."""
MIN_REFERENCE_SKEWNESS = 0.7
"""Loads push to one side only if the reference period's response has at least this skewness."""
MIN_PRIOR_MEAN_TO_STD = 0.15
"""The model's loads must also have a mean of this many standard deviations. Those of wind from any side do not."""


class ResponseLevels(NamedTuple):
    """The measures of one block, each over its value in the reference period. NaN is not measurable.

    Attributes:
        size: The RMS of the largest passage.
        rate: The effective fraction of the passages that carry a load, which does not depend on their scale.
            It is NaN where the loads are continuous.
        noise: The RMS of the noise floor.
        skewness: The skewness in the direction of the model's mean load. It is negative if loads push to the other
            side.
    """

    size: float = np.nan
    rate: float = np.nan
    noise: float = np.nan
    skewness: float = np.nan


class ResponseMeter:
    """Measures the levels of blocks against the reference period.

    Args:
        reference: The model of the healthy structure.
        gauges: The gauges to use, which must have worked in the reference period.
    """

    def __init__(self, reference: ReferenceModel, gauges: GaugeMask) -> None:
        self._gauges = gauges
        _, components = np.linalg.eigh(reference.covariance[np.ix_(gauges, gauges)])
        noise_component_count = max(1, int(NOISE_COMPONENT_FRACTION * len(components)))
        self._noise_components = components[:, :noise_component_count].astype(np.float32)
        self._load_components = components[:, noise_component_count:].astype(np.float32)
        self._mean_load = reference.prior.mean[gauges]

        blocks = [block for block in reference.blocks if block.has_response]
        readings = [blocks[index].passages for index in sample_evenly(len(blocks), MAX_REFERENCE_BLOCK_COUNT)]
        sizes, rates, noises, skewnesses = np.array([self._measure_absolute_levels(item) for item in readings]).T
        contrast = compute_finite_median(np.array([self._measure_contrast(item) for item in readings]))
        skewness = compute_finite_median(skewnesses)
        # The prior is projected on its own mean, so the mean of that projection is the squared norm.
        prior_std = np.sqrt(self._mean_load @ reference.prior.covariance[np.ix_(gauges, gauges)] @ self._mean_load)
        is_prior_one_sided = self._mean_load @ self._mean_load > MIN_PRIOR_MEAN_TO_STD * prior_std
        is_one_sided = is_prior_one_sided and abs(skewness) >= MIN_REFERENCE_SKEWNESS
        # Dense traffic has no unloaded background, but unlike wind it pushes to one side.
        has_separate_passages = is_one_sided or contrast >= MIN_PASSAGE_CONTRAST
        self._reference_levels = ResponseLevels(
            size=compute_finite_median(sizes),
            rate=compute_finite_median(rates) if has_separate_passages else np.nan,
            noise=compute_finite_median(noises) if _is_steady(noises) else np.nan,
            skewness=skewness if is_one_sided else np.nan,
        )

    def measure_levels(self, readings: Passages) -> ResponseLevels:
        """Measure the levels of one block, relative to those of the reference period."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.divide(self._measure_absolute_levels(readings), self._reference_levels)
        return ResponseLevels(*np.where(np.isfinite(ratios), ratios, np.nan).tolist())

    def _measure_absolute_levels(self, readings: Passages) -> ResponseLevels:
        passages = select_complete_passages(readings, self._gauges)
        if len(passages) < MIN_PASSAGE_COUNT:
            return ResponseLevels()
        power = compute_passage_power(passages)
        # Noise would otherwise count as many small loads.
        load_power = np.maximum(power - BACKGROUND_MARGIN * _compute_background(power), 0)
        response = readings[..., self._gauges].reshape(-1, passages.shape[2]) @ self._mean_load
        return ResponseLevels(
            size=float(np.sqrt(np.ptp(power))),
            rate=float(compute_effective_sample_size(load_power)) / len(passages),
            noise=self._measure_noise(passages),
            skewness=_compute_skewness(response[np.isfinite(response)]),
        )

    def _measure_contrast(self, readings: Passages) -> float:
        power = compute_passage_power(select_complete_passages(readings, self._gauges))
        return power.max() / _compute_background(power) if len(power) >= MIN_PASSAGE_COUNT else np.nan

    def _measure_noise(self, passages: Passages) -> float:
        """Measure the floor. The passages are ranked on other components, so that the selection does not bias it."""
        load_power = compute_passage_power(passages @ self._load_components)
        noise_power = compute_passage_power(passages @ self._noise_components)
        order = np.argsort(load_power)
        quiet = order[: int(QUIET_PASSAGE_FRACTION * len(order))]
        floor_power = noise_power[quiet].mean()
        if not is_coherent(passages[quiet]):
            return float(np.sqrt(floor_power))
        leakage_per_load = (noise_power.mean() - floor_power) / (load_power.mean() - load_power[quiet].mean())
        is_noise = leakage_per_load * load_power[quiet].mean() < MAX_LOAD_LEAKAGE * floor_power
        return float(np.sqrt(floor_power)) if is_noise and floor_power < MAX_NOISE_UNDER_LOAD**2 else np.nan


def compute_finite_median(values: NDArray) -> float:
    """Compute the median of the finite values, or NaN if there are none."""
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else np.nan


def _compute_background(power: NDArray) -> float:
    return max(float(np.quantile(power, 0.25)), float(np.finfo(np.float32).tiny))


def _is_steady(noises: NDArray) -> bool:
    finite = noises[np.isfinite(noises)]
    return len(finite) > 0 and bool(np.quantile(finite, 0.9) < MAX_REFERENCE_NOISE_VARIATION * np.quantile(finite, 0.1))


def _compute_skewness(response: NDArray) -> float:
    """Compute the skewness about the mean, or 0 if that about the baseline has the other sign, as under a queue."""
    deviation = response - response.mean()
    third_moment = np.mean(deviation**3)
    if third_moment * np.mean(response**3) <= 0:
        return 0.0
    return float(third_moment / deviation.std() ** 3)
