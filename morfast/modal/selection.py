"""Identify one band at several model orders, and select the poles that are modes."""

from dataclasses import dataclass, field

import numpy as np

from morfast.modal.bands import SKIPPED_LAG_COUNT, Band
from morfast.modal.peaks import compute_peak_energy, is_harmonic, is_in_stopband, is_resonance
from morfast.modal.subspace import Realisation, build_hankel_matrix, decompose_correlations, realise_model
from morfast.modal.uncertainty import compute_block_deviations

MAX_DAMPING_RATIO = 0.2
ORDER_INCREMENTS = (0, 2, 4, 6, 8)
"""The model orders are the number of significant canonical correlations plus each of these."""
MIN_STRENGTH = 1.0
"""The smallest strength of a mode's pole, relative to the largest canonical correlation of noise."""
MIN_STABLE_FRACTION = 0.6
MIN_RETAINED_STRENGTH = 0.6
MAX_NOISE_LEVEL = 0.7
"""A few impacts are few effective samples, yet their free decays identify the modes. This cap lets those through."""


@dataclass(frozen=True)
class Mode:
    """One mode. `shape` and `shape_std` are on the used channels in their own units, and the largest entry is 1."""

    frequency: float
    damping_ratio: float
    frequency_std: float
    damping_ratio_std: float
    shape: np.ndarray
    shape_std: np.ndarray
    energy: float


@dataclass(frozen=True)
class DiagramPole:
    """One pole of the stabilisation diagram. A stable pole is significant and recurs at most other orders."""

    frequency: float
    damping_ratio: float
    order: int
    is_stable: bool


@dataclass(frozen=True)
class BandResult:
    """The modes, the frequencies of the harmonics, and all poles of one band."""

    modes: list[Mode] = field(default_factory=list)
    harmonic_frequencies: list[float] = field(default_factory=list)
    poles: list[DiagramPole] = field(default_factory=list)


def compute_mac(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute the modal assurance criterion between the rows of `first` and of `second`, on (first, second)."""
    norms = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return (np.abs(first.conj() @ second.T) / norms.clip(np.finfo(float).tiny)) ** 2


def compute_noise_level(channel_count: int, block_row_count: int, sample_count: float) -> float:
    """Compute the canonical correlation that white noise rarely exceeds.

    At one frequency the weighted Hankel matrix of noise acts as a random square matrix, whose norm is twice the root
    of `channel_count` in units of √(block_row_count / sample_count). The other term allows for the largest of
    `block_row_count` such frequencies.
    """
    norm = 2 * np.sqrt(channel_count) + np.sqrt(np.log(block_row_count) / channel_count) / 2
    return min(float(np.tanh(norm * np.sqrt(block_row_count / sample_count))), MAX_NOISE_LEVEL)


def identify_band(band: Band) -> BandResult:
    """Identify the modes in the octave of `band`."""
    correlations = band.correlate(band.lines, band.lag_count)
    corrected = correlations / band.compute_gap_factors(band.lag_count)[:, None, None]
    hankel = build_hankel_matrix(corrected[SKIPPED_LAG_COUNT:])
    subspace = decompose_correlations(correlations[: 2 * band.block_row_count], hankel)
    noise_level = compute_noise_level(len(band.lines), band.block_row_count, band.effective_sample_count)
    significant_count = int(np.count_nonzero(subspace.canonical_correlations > noise_level))
    if significant_count == 0:
        return BandResult()

    max_order = len(subspace.canonical_correlations)
    first_order = max(min(significant_count, max_order - ORDER_INCREMENTS[2]), 2)
    orders = [first_order + increment for increment in ORDER_INCREMENTS if first_order + increment <= max_order]
    realisations = [realise_model(subspace, order) for order in orders]
    result = BandResult()
    stable_indices = []
    for order, realisation in zip(orders, realisations, strict=True):
        indices = _find_candidates(band, realisation)
        is_stable = realisation.strengths[indices] > MIN_STRENGTH * noise_level
        is_stable &= _compute_recurrence(band, realisation, indices, realisations) >= MIN_STABLE_FRACTION
        stable_indices.append(indices[is_stable])
        for pole, stable in zip(band.convert_eigenvalues(realisation.eigenvalues[indices]), is_stable, strict=True):
            result.poles.append(DiagramPole(abs(pole) / (2 * np.pi), -pole.real / abs(pole), order, bool(stable)))

    # The lowest order that has all stable poles has the fewest noise poles to disturb them.
    best = int(np.argmax([len(indices) for indices in stable_indices]))
    realisation = realisations[best]
    mode_indices = []
    for index in stable_indices[best]:
        pole = complex(band.convert_eigenvalues(realisation.eigenvalues[index]))
        shape = realisation.shapes[index]
        if not is_resonance(band, pole, shape) or is_in_stopband(band, pole, shape):
            continue
        if is_harmonic(band, pole, shape):
            result.harmonic_frequencies.append(abs(pole) / (2 * np.pi))
        else:
            mode_indices.append(index)
    if mode_indices:
        result.modes.extend(_estimate_modes(band, *_raise_order(realisations[best:], np.array(mode_indices))))
    return result


def _raise_order(realisations: list[Realisation], indices: np.ndarray) -> tuple[Realisation, np.ndarray]:
    """Find the poles at `indices` of the first model in the last model in which no noise pole disturbs them.

    The lowest order ignores whatever lies just below the noise level, such as the tails of modes in other bands. That
    biases a pole by about its standard deviation. Spare states absorb it.
    """
    first = realisations[0]
    for realisation in realisations[:0:-1]:
        matches = np.abs(first.eigenvalues[indices, None] - realisation.eigenvalues).argmin(axis=1)
        is_undisturbed = realisation.strengths[matches] > MIN_RETAINED_STRENGTH * first.strengths[indices]
        if is_undisturbed.all() and len(set(matches)) == len(matches):
            return realisation, matches
    return first, indices


def _find_candidates(band: Band, realisation: Realisation) -> np.ndarray:
    """Find the indices of the oscillating poles in the band's octave that are not too heavily damped."""
    indices = np.flatnonzero(realisation.eigenvalues.imag > 0)
    poles = band.convert_eigenvalues(realisation.eigenvalues[indices])
    is_in_octave = band.octave.contains(np.abs(poles) / (2 * np.pi))
    return indices[is_in_octave & (np.abs(poles.real) < MAX_DAMPING_RATIO * np.abs(poles))]


def _compute_recurrence(
    band: Band, realisation: Realisation, indices: np.ndarray, realisations: list[Realisation]
) -> np.ndarray:
    """Compute the fraction of `realisations` with a pole within about one half-width of each pole at `indices`."""
    eigenvalues = realisation.eigenvalues[indices, None]
    line_angle = np.pi / band.lines.shape[1]
    tolerances = 0.5 * np.abs(1 - np.abs(eigenvalues)) + line_angle
    return np.mean([(np.abs(eigenvalues - other.eigenvalues) < tolerances).any(axis=1) for other in realisations], 0)


def _estimate_modes(band: Band, realisation: Realisation, indices: np.ndarray) -> list[Mode]:
    """Expand the shapes of the poles at `indices` to all used channels, and compute their uncertainties."""
    lag_count = SKIPPED_LAG_COUNT + band.block_row_count + 1
    correlations = band.correlate(band.channel_lines, lag_count) / band.compute_gap_factors(lag_count)[:, None, None]
    first_block_row = correlations[SKIPPED_LAG_COUNT + 1 :].transpose(1, 0, 2).reshape(len(band.channel_lines), -1)
    channel_shapes = realisation.instruments @ first_block_row.T
    deviations = compute_block_deviations(band, realisation, indices, channel_shapes)
    channel_rms = band.record.channel_rms[band.record.is_channel_used]

    modes = []
    for mode_index, pole_index in enumerate(indices):
        eigenvalue = realisation.eigenvalues[pole_index]
        pole = complex(band.convert_eigenvalues(eigenvalue))
        # With s = ω exp(iθ) and ζ = −cos θ, δs / s = δω / ω + i δθ.
        relative_changes = deviations.eigenvalues[:, mode_index] / (eigenvalue * band.time_step * pole)
        frequency = abs(pole) / (2 * np.pi)
        shape = channel_shapes[pole_index] * channel_rms
        largest = np.argmax(np.abs(shape))
        shape_changes = deviations.shapes[:, mode_index] * channel_rms / shape[largest]
        shape /= shape[largest]
        modes.append(
            Mode(
                frequency=frequency,
                damping_ratio=-pole.real / abs(pole),
                frequency_std=frequency * float(np.linalg.norm(relative_changes.real)),
                damping_ratio_std=pole.imag / abs(pole) * float(np.linalg.norm(relative_changes.imag)),
                shape=shape,
                shape_std=np.linalg.norm(shape_changes - shape_changes[:, [largest]] * shape, axis=0),
                energy=compute_peak_energy(band, pole, channel_shapes[pole_index]),
            )
        )
    return modes
