"""Identify the modes of a record of ambient vibration, with no settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morfast.modal.bands import extract_band, list_octaves
from morfast.modal.preparation import transform_record
from morfast.modal.selection import Mode, compute_mac, identify_band
from morfast.modal.spectra import Spectrum, compute_spectrum

MIN_FRAME_COUNT = 256
MIN_DUPLICATE_MAC = 0.8
MIN_SIDE_PEAK_MAC = 0.99
MAX_SIDE_PEAK_DISTANCE = 0.015
MIN_SIDE_PEAK_CHANNEL_COUNT = 4
"""On fewer channels, distinct modes often have the same shape."""
MAX_OVERTONE_WIDTH = 0.003
"""The relative half-width of an overtone of a machine whose speed wanders, and its distance from the exact multiple."""
MAX_OVERTONE_NUMBER = 6
TARGET_TOLERANCE = 1.1
"""An octave is identified if it holds a frequency within this factor of a target frequency."""


@dataclass(frozen=True)
class StabilisationDiagram:
    """The poles of every band and model order, on (pole,). A stable pole is significant and recurs at most orders."""

    frequency: np.ndarray
    damping_ratio: np.ndarray
    order: np.ndarray
    is_stable: np.ndarray


@dataclass(frozen=True)
class IdentifiedModes:
    """The modes of one record, in order of frequency.

    Attributes:
        frequency: The undamped natural frequency in Hz, on (mode,).
        damping_ratio: The fraction of critical damping.
        frequency_std: The standard deviation of `frequency`.
        damping_ratio_std: The standard deviation of `damping_ratio`.
        shape: Complex, on (mode, channel), in the channels' units. The largest entry is 1, and an unused channel has 0.
        shape_std: The standard deviation of `shape`, which is NaN for an unused channel.
        is_channel_used: False for a channel that is constant or mostly missing.
        channel_rms: The RMS of each channel about its trend, which is NaN for an unused channel.
        harmonic_frequency: The frequencies in Hz of the forced sinusoids, which are not modes.
        poles: The stabilisation diagram.
        spectrum: The leading singular values of the spectral density matrix.
    """

    frequency: np.ndarray
    damping_ratio: np.ndarray
    frequency_std: np.ndarray
    damping_ratio_std: np.ndarray
    shape: np.ndarray
    shape_std: np.ndarray
    is_channel_used: np.ndarray
    channel_rms: np.ndarray
    harmonic_frequency: np.ndarray
    poles: StabilisationDiagram
    spectrum: Spectrum


def identify_array_modes(
    values: np.ndarray,
    rate_hz: float,
    max_frequency: float | None = None,
    target_frequencies: Sequence[float] | np.ndarray | None = None,
) -> IdentifiedModes:
    """Identify modes by covariance-driven stochastic subspace identification, one octave at a time.

    Args:
        values: Evenly sampled readings on (frame, channel), in any mix of units, with NaN for gaps.
        rate_hz: The sampling rate.
        max_frequency: The highest frequency of interest in Hz. By default the Nyquist frequency.
        target_frequencies: If given, only the octaves that hold these frequencies in Hz are identified.

    Returns:
        The modes. A record with fewer than `MIN_FRAME_COUNT` frames, or with no live channel, has none.
    """
    if len(values) < MIN_FRAME_COUNT:
        values = np.full((MIN_FRAME_COUNT, values.shape[1]), np.nan)
    record = transform_record(values, rate_hz)
    upper_limit = rate_hz / 2 if max_frequency is None else max_frequency
    octaves = [octave for octave in list_octaves(record) if len(record.lines) and octave.lower < upper_limit]
    if target_frequencies is not None:
        targets = np.outer(target_frequencies, [1 / TARGET_TOLERANCE, TARGET_TOLERANCE])
        octaves = [octave for octave in octaves if octave.contains(targets).any()]
    results = [identify_band(extract_band(record, octave)) for octave in octaves]

    is_used = record.is_channel_used
    modes = _merge_duplicates([mode for result in results for mode in result.modes], record.channel_rms[is_used])
    harmonics = np.array([frequency for result in results for frequency in result.harmonic_frequencies])
    overtones = [mode.frequency for mode in modes if _is_overtone(mode, harmonics)]
    modes = [mode for mode in modes if mode.frequency <= upper_limit and mode.frequency not in overtones]
    shape = np.zeros((len(modes), len(is_used)), complex)
    shape_std = np.full(shape.shape, np.nan)
    for index, mode in enumerate(modes):
        shape[index, is_used] = mode.shape
        shape_std[index, is_used] = mode.shape_std
    harmonics = np.sort(np.append(harmonics, overtones))
    is_distinct = np.diff(harmonics, prepend=-np.inf) > 2 * record.line_spacing
    poles = [pole for result in results for pole in result.poles if pole.frequency <= upper_limit]
    return IdentifiedModes(
        frequency=np.array([mode.frequency for mode in modes]),
        damping_ratio=np.array([mode.damping_ratio for mode in modes]),
        frequency_std=np.array([mode.frequency_std for mode in modes]),
        damping_ratio_std=np.array([mode.damping_ratio_std for mode in modes]),
        shape=shape,
        shape_std=shape_std,
        is_channel_used=is_used,
        channel_rms=record.channel_rms,
        harmonic_frequency=harmonics[is_distinct & (harmonics <= upper_limit)],
        poles=StabilisationDiagram(
            frequency=np.array([pole.frequency for pole in poles]),
            damping_ratio=np.array([pole.damping_ratio for pole in poles]),
            order=np.array([pole.order for pole in poles], int),
            is_stable=np.array([pole.is_stable for pole in poles], bool),
        ),
        spectrum=compute_spectrum(record),
    )


def _is_overtone(mode: Mode, harmonics: np.ndarray) -> bool:
    """Test whether `mode` is a narrow peak at a whole multiple of one of the frequencies `harmonics`."""
    multiples = np.outer(harmonics, np.arange(2, MAX_OVERTONE_NUMBER + 1))
    is_at_multiple = bool((np.abs(multiples / mode.frequency - 1) < MAX_OVERTONE_WIDTH).any())
    return is_at_multiple and mode.damping_ratio < MAX_OVERTONE_WIDTH


def _merge_duplicates(modes: list[Mode], channel_rms: np.ndarray) -> list[Mode]:
    """Keep the most precise estimate of each mode that two bands report, or that one model splits in two."""
    distinct_modes: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: mode.frequency_std):
        if not any(_is_same_mode(mode, other, channel_rms) for other in distinct_modes):
            distinct_modes.append(mode)
    whole = [
        mode for mode in distinct_modes if not any(_is_side_peak(mode, other, channel_rms) for other in distinct_modes)
    ]
    return sorted(whole, key=lambda mode: mode.frequency)


def _is_side_peak(mode: Mode, other: Mode, channel_rms: np.ndarray) -> bool:
    """Test whether `mode` is a weaker part of `other`, as when a frequency moves with temperature or amplitude."""
    if len(channel_rms) < MIN_SIDE_PEAK_CHANNEL_COUNT or mode.energy >= other.energy:
        return False
    is_near = abs(mode.frequency / other.frequency - 1) < MAX_SIDE_PEAK_DISTANCE
    return is_near and _compute_scaled_mac(mode, other, channel_rms) > MIN_SIDE_PEAK_MAC


def _compute_scaled_mac(first: Mode, second: Mode, channel_rms: np.ndarray) -> float:
    return compute_mac(first.shape[None] / channel_rms, second.shape[None] / channel_rms).item()


def _is_same_mode(first: Mode, second: Mode, channel_rms: np.ndarray) -> bool:
    """Test whether two modes have one shape, and frequencies that neither their widths nor their errors separate."""
    half_width = max(first.frequency * first.damping_ratio, second.frequency * second.damping_ratio)
    tolerance = max(half_width, 3 * np.hypot(first.frequency_std, second.frequency_std))
    mac = _compute_scaled_mac(first, second, channel_rms)
    return abs(first.frequency - second.frequency) < tolerance and mac > MIN_DUPLICATE_MAC
