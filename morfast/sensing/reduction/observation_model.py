"""Step 3, the observation model: y = b + Ac + ε, with A = HΦ, b = Hz̄ and ε ~ N(0, R).

The estimators work with whitened readings, (y − b) / noise, for which R = I.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from morfast.sensing.reduction.pod import Basis

ASSUMED_NOISE = 0.05
"""The paper's noise, as a fraction of the field's standard deviation. It is the default until there is a history."""
MIN_RELATIVE_NOISE = 1e-5
"""Conditioning on readings with less noise than this fraction of their standard deviation is ill-conditioned."""
MIN_MEASURED_NOISE = 0.01
"""Snapshots count as measurements if their median unpredictable part exceeds this fraction of a reading's std."""

type NoiseSource = Literal["stated", "assumed", "measured"]
"""The origin of the noise levels. "measured" means that the snapshots are measurements, and contain the noise."""


class NoiseLevels(NamedTuple):
    """The noise of every channel."""

    std: np.ndarray  # (channel,), in the fields' units
    source: NoiseSource


@dataclass(frozen=True, eq=False)
class ObservationModel:
    """The distribution of the readings over the training events."""

    channels: list[str]
    mean: np.ndarray  # b, (channel,), in the fields' units
    noise: np.ndarray  # √diag(R), (channel,), in the fields' units
    unloaded: np.ndarray  # (channel,) the readings under no load, in the fields' units
    covariance: np.ndarray  # AAᵀ + Σ_tr, (channel, channel), of the noise-free whitened readings
    noise_source: NoiseSource

    @property
    def std(self) -> np.ndarray:
        """The standard deviation of each channel, noise included, in the fields' units."""
        return self.noise * np.sqrt(np.diag(self.covariance) + 1)

    def whiten_readings(self, readings: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return (y − b) / noise.

        Args:
            readings: The readings y in the fields' units, shape (..., channel).
            out: The array for the result, which may be `readings` itself. None allocates a new one.
        """
        whitened = np.subtract(readings, self.mean, out=out)
        whitened /= self.noise
        return whitened


def estimate_noise_levels(terms: pd.DataFrame, H: sparse.csr_array, readings: np.ndarray, basis: Basis) -> NoiseLevels:
    """Take each channel's noise from the sensor table, and estimate it where the table gives none.

    Args:
        terms: The resolved sensor table.
        H: The observation matrix, shape (channel, entry).
        readings: The snapshots' readings in the fields' units, shape (event, channel).
        basis: The POD basis.
    """
    channel_terms = terms.groupby("channel", sort=False)
    stated_noise = channel_terms.noise.first().to_numpy(float)
    reading_std = readings.std(axis=0)
    snapshot_noise = _estimate_snapshot_noise(H, basis)
    is_measured = np.median(snapshot_noise / np.where(reading_std > 0, reading_std, np.inf)) > MIN_MEASURED_NOISE
    assumed_noise = _compute_assumed_noise(H, reading_std, channel_terms.field.first().to_numpy())
    # Measured snapshots contain the gauges' noise already. Adding a quarter of it keeps the readings from being exact.
    estimated_noise = np.where(is_measured & (snapshot_noise > 0), snapshot_noise / 4, assumed_noise)
    noise = np.where(np.isnan(stated_noise), estimated_noise, stated_noise)

    source: NoiseSource = "stated"
    if is_measured:
        source = "measured"
    elif np.isnan(stated_noise).any():
        source = "assumed"
    return NoiseLevels(np.maximum(noise, MIN_RELATIVE_NOISE * reading_std), source)


def _compute_assumed_noise(H: sparse.csr_array, reading_std: np.ndarray, channel_fields: np.ndarray) -> np.ndarray:
    """Return `ASSUMED_NOISE` times the standard deviation pooled over each field's channels, or 1 if that is zero."""
    row_norms = np.sqrt(H.power(2).sum(axis=1)).clip(min=np.finfo(float).tiny)
    pooled_variance = pd.Series((reading_std / row_norms) ** 2).groupby(channel_fields).transform("mean")
    noise = ASSUMED_NOISE * row_norms * np.sqrt(pooled_variance.to_numpy())
    return np.where(noise > 0, noise, 1.0)


def _estimate_snapshot_noise(H: sparse.csr_array, basis: Basis) -> np.ndarray:
    """Return the std of the part of each reading that no other entry predicts. It is zero unless Φ has full rank."""
    entry_count, mode_count = basis.modes.shape
    entry_noise = np.zeros(entry_count)
    # Far more entries than modes means a simulated mesh, for which the test is not worth its cost.
    if entry_count < 10 * mode_count:
        entry_std = np.linalg.norm(basis.modes, axis=1)
        varying_entries = np.flatnonzero(entry_std > 1e-6 * entry_std.max(initial=0))
        if len(varying_entries) == mode_count:
            # The conditional variance of entry i is 1 / Pᵢᵢ, where P = (ΦΦᵀ)⁻¹.
            inverse_modes = np.linalg.pinv(basis.modes[varying_entries].astype(float))
            entry_noise[varying_entries] = 1 / np.linalg.norm(inverse_modes, axis=0)
    return np.sqrt(H.power(2) @ (entry_noise * basis.entry_scale) ** 2)
