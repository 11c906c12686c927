"""Estimation of how much of a response's peaks falls between its samples, from the samples themselves.

A resolved peak is predictable from its neighbours. The error of cubic interpolation at the largest samples therefore
measures the loss: for a load that crosses a span in N samples, the mean loss is 1 / (2N) of the peak.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_PEAK_LOSS = 0.12
"""The largest estimated loss at which a response counts as resolved. docs/conditioning.md has the calibration."""
MAX_BOUNDED_PEAK_LOSS = 0.2
"""Up to this mean loss every crossing has several samples, so that no peak loses more than twice as much."""
WORST_LOSS_FACTOR = 2.0
TARGET_PEAK_LOSS = 0.03
"""The loss at the rate that is recommended. It is low, since an unresolved record hides how fast its response is."""
LOSS_PER_INTERPOLATION_ERROR = 0.6
"""The mean loss of a triangular peak over its mean interpolation error."""
LOSS_PER_NEIGHBOUR_DROP = 0.5
"""The mean loss of a triangular peak, symmetric or not, over the mean drop from its largest sample to the next."""
BLOCK_FRAMES = 60
"""Each block of this many frames gives one peak."""
TOP_PEAK_FRACTION = 0.1
"""Only the largest peaks count, because they decide limits and fatigue."""
MIN_PEAK_COUNT = 3
MIN_PEAK_TO_NOISE = 8.0
"""A smaller peak, in standard deviations of the noise, may be noise, whose samples are never predictable."""
MAX_STENCIL_STEPS = 5.5
"""Five consecutive frames that span more sampling steps than this have a gap between them."""

_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1])
_MEDIAN_FOURTH_DIFFERENCE = 0.6745 * np.sqrt(70)  # That of white noise of unit variance, in magnitude.


class PeakSharpness(NamedTuple):
    """The largest sample of each block, and two measures of its sharpness, each of shape (block,).

    Attributes:
        heights: Its magnitude, or 0 if it is within the noise or lies beside a gap.
        areas: Its sum with its two neighbours, which unlike the height hardly depends on where the samples fall.
        interpolation_errors: Its excess over the cubic through its four neighbours.
        neighbour_drops: Its excess over the larger of its two neighbours.
    """

    heights: np.ndarray
    areas: np.ndarray
    interpolation_errors: np.ndarray
    neighbour_drops: np.ndarray


_NO_PEAKS = PeakSharpness(*np.empty((len(PeakSharpness._fields), 0)))


def measure_peak_sharpness(time: np.ndarray, response: np.ndarray, step_ns: int, max_noise: float) -> PeakSharpness:
    """Find the peak of each block of a response, and measure how sharp it is.

    Args:
        time: Ascending timestamps in nanoseconds, shape (time,).
        response: The response, shape (time,). NaN is missing.
        step_ns: The nominal sampling step.
        max_noise: An upper bound on the standard deviation of the noise. Without it, a continuous vibration that
            the rate does not resolve could not be told from noise.
    """
    if len(response) < len(_FOURTH_DIFFERENCE):
        return _NO_PEAKS
    stencils = np.lib.stride_tricks.sliding_window_view(response.astype(float), len(_FOURTH_DIFFERENCE))
    fourth_differences = stencils @ _FOURTH_DIFFERENCE
    is_complete = np.isfinite(fourth_differences) & (time[4:] - time[:-4] < MAX_STENCIL_STEPS * step_ns)
    if not is_complete.any():
        return _NO_PEAKS
    noise = min(np.median(np.abs(fourth_differences[is_complete])) / _MEDIAN_FOURTH_DIFFERENCE, max_noise)

    stencils = stencils - np.median(stencils[is_complete, 2])
    magnitudes = np.where(is_complete, np.abs(stencils[:, 2]), 0)
    blocks = np.pad(magnitudes, (0, -len(magnitudes) % BLOCK_FRAMES)).reshape(-1, BLOCK_FRAMES)
    peaks = blocks.argmax(axis=1) + BLOCK_FRAMES * np.arange(len(blocks))
    sign = np.sign(stencils[peaks, 2])
    drops = sign[:, None] * (stencils[peaks, 2:3] - stencils[peaks])
    # The largest sample of a block tends to be one that the noise has raised, by about one standard deviation.
    interpolation_errors = sign * fourth_differences[peaks] / _FOURTH_DIFFERENCE[2] - noise
    areas = np.abs(stencils[peaks, 1:4]).sum(axis=1)
    # The largest sample at the edge of a block may lie on the flank of a peak in the next block.
    is_peak = (magnitudes[peaks] > MIN_PEAK_TO_NOISE * noise) & (drops.min(axis=1) >= 0)
    measures = [magnitudes[peaks], areas, interpolation_errors, np.minimum(drops[:, 1], drops[:, 3])]
    return PeakSharpness(*np.where(is_peak, measures, 0))


def estimate_peak_loss(parts: Sequence[PeakSharpness]) -> float | None:
    """Estimate the fraction of the largest peaks that falls between samples, or None if too few exceed the noise."""
    peaks = PeakSharpness(*np.hstack([_NO_PEAKS, *parts]))
    peak_count = max(MIN_PEAK_COUNT, round(TOP_PEAK_FRACTION * len(peaks.heights)))
    largest = np.argsort(-peaks.areas, kind="stable")[:peak_count]
    if np.count_nonzero(peaks.heights[largest]) < MIN_PEAK_COUNT:
        return None
    # The first measure overrates the loss of an asymmetric peak, and the second that of a rounded one.
    loss = min(
        LOSS_PER_INTERPOLATION_ERROR * peaks.interpolation_errors[largest].sum(),
        LOSS_PER_NEIGHBOUR_DROP * peaks.neighbour_drops[largest].sum(),
    )
    return max(float(loss / peaks.heights[largest].sum()), 0.0)


def is_limit_resolved(peak_loss: float, utilisation: float) -> bool:
    """Return whether the samples show if a limit was kept.

    Args:
        peak_loss: The estimated mean loss of the peaks.
        utilisation: The largest utilisation in the samples.
    """
    has_margin = peak_loss <= MAX_BOUNDED_PEAK_LOSS and utilisation < 1 - WORST_LOSS_FACTOR * peak_loss
    return peak_loss <= MAX_PEAK_LOSS or has_margin


def compute_required_rate(rate_hz: float, peak_loss: float) -> float:
    """Compute the rate that reduces a loss to `TARGET_PEAK_LOSS`, rounded up to 1, 2 or 5 times a power of ten.

    Args:
        rate_hz: The present rate.
        peak_loss: The estimated loss at that rate, which is inversely proportional to the rate.
    """
    if peak_loss <= 0:
        return rate_hz
    required_hz = rate_hz * peak_loss / TARGET_PEAK_LOSS
    candidates = 10 ** np.floor(np.log10(required_hz)) * np.array([1, 2, 5, 10])
    return float(candidates[candidates >= required_hz][0])
