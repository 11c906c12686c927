"""The size of the windowed estimate's error, and the weight that its correction deserves, as the monitors show them.

The correction d is the windowed less the frame-wise estimate. A scale is a variance relative to that in the source.
"""

from typing import NamedTuple

import numpy as np

NOISE_SHRINKAGE = 0.3
"""A monitor's scale is shrunk towards the amplitude's, with the weight of this fraction of its noise energy."""
MIN_NOISE_SCALE = 0.05
NOVELTY_THRESHOLD = 2.0
"""The correction keeps its full weight while the cross errors' scale is at most this many times the amplitude's."""
MAX_ERROR_UNDERSTATEMENT = 10.0
"""Unfamiliar loads are taken to raise the load error's variance by at most this many times the cross errors' scale."""
TINY = 1e-30


class SiteIndicators(NamedTuple):
    """What the monitors show around each frame. Every array has the shape (frame,)."""

    amplitude_scale: np.ndarray
    correction_scale: np.ndarray
    cross_error_scale: np.ndarray
    correction_weight: np.ndarray  # from 0, for the frame-wise estimate, to 1
    rejected_scale: np.ndarray  # the load error's scale if the part of d that was rejected as unfamiliar is right
    noise_scale: np.ndarray  # of the noise error, at that weight


def compute_indicators(monitor_energies: np.ndarray, error_energies: np.ndarray) -> SiteIndicators:
    """Convert sums over each frame's neighbours to indicators.

    Args:
        monitor_energies: The observed, the expected signal's and the noise's energy of each of `Monitors`, shape
            (frame, monitor, 3).
        error_energies: The `ErrorEnergies`, shape (frame, 3).
    """
    observed, signal, noise = monitor_energies.T
    load_error, noise_error, noise_with_correction = error_energies.T.clip(min=TINY)
    excess = (observed - noise).clip(min=0)
    prior_weight = NOISE_SHRINKAGE * noise + TINY
    amplitude_scale = excess[0] / (signal[0] + prior_weight[0])
    _, correction_scale, cross_error_scale, _ = (excess + prior_weight * amplitude_scale) / (signal + prior_weight)
    _, correction_excess, _, _ = excess
    _, correction_signal, _, _ = signal
    _, correction_energy, cross_error_energy, frame_cross_error_energy = excess + noise + TINY

    # Under small loads d is mostly amplified noise. At the scale x its best weight is 1 − (1 − x) E[noise · d] / E[d²].
    deficit = (1 - correction_excess / (correction_signal + TINY)).clip(min=0)
    shrinkage = (deficit * noise_with_correction / correction_energy).clip(max=1)

    # The correction is rejected where the cross errors exceed both their expected size and the frame-wise ones, but
    # not beyond the fraction of it that can be error.
    novelty = cross_error_scale / (NOVELTY_THRESHOLD * amplitude_scale + TINY)
    rejection = 1 - np.minimum(novelty, cross_error_energy / frame_cross_error_energy).clip(min=1) ** -2
    rejection = np.minimum(rejection, MAX_ERROR_UNDERSTATEMENT * cross_error_scale * load_error / correction_energy)
    return SiteIndicators(
        amplitude_scale=amplitude_scale,
        correction_scale=correction_scale,
        cross_error_scale=cross_error_scale,
        correction_weight=(1 - shrinkage) * (1 - rejection),
        rejected_scale=rejection**2 * correction_energy / load_error,
        noise_scale=(1 - shrinkage**2 * correction_energy / noise_error).clip(min=MIN_NOISE_SCALE),
    )
