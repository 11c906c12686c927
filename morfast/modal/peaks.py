"""Tests of a pole against the Fourier lines around it: is it a resonance, and is it a harmonic?"""

import numpy as np
from scipy import fft

from morfast.modal.bands import Band

MIN_PROMINENCE = 1.4
"""A resonance exceeds both its flanks by this ratio of power, which is above a filter's passband ripple of 1 dB."""
PROMINENCE_STANDARD_ERRORS = 2.0
MIN_HALF_WIDTH_LINES = 2.0
FLANK_DISTANCES = (2, 4, 8, 16)
"""Each flank spans from one of these multiples of the half-power half-width to twice that multiple."""
MIN_DECAY_COUNT = 0.7
"""A pole that decays by fewer time constants than this within the record cannot be told from a sinusoid."""
MIN_DAMPING_RATIO = 2e-4
"""Even a stay cable is damped more than this."""
SINUSOID_LINE_COUNT = 5
ENVELOPE_MARGIN_LINES = (6, 24, 96)
"""A narrow filter isolates a weak sinusoid, and a wide one follows a sinusoid whose frequency wanders."""
MAX_ENERGY_GROWTH = 4.0
"""A wider filter whose energy grows by more than this measures a neighbour instead of the pole."""
CONSTANT_ENVELOPE_VARIANCE = 0.06
PLATEAU_QUANTILES = (0.65, 0.95)
MIN_PLATEAU_RATIO = 0.85
"""A machine that runs for part of the record has equal power at both quantiles. A mode's ratio is 0.35."""
STOPBAND_LEVEL = 1e-4


def is_resonance(band: Band, pole: complex, shape: np.ndarray) -> bool:
    """Test whether the power in the direction of `shape` falls on both sides of `pole`, which is in rad/s.

    The poles that model a filter's edge or coloured noise fail this. `shape` is on the band's projection channels.
    """
    centre, half_width = _convert_to_lines(band, pole)
    half_width = max(half_width, MIN_HALF_WIDTH_LINES)
    # Beyond a factor of two in frequency, a fall in power says nothing about this pole.
    first_line = int(max(centre - 2 * FLANK_DISTANCES[-1] * half_width, centre / 2))
    end_line = int(min(centre + 2 * FLANK_DISTANCES[-1] * half_width, centre * 2))
    lines = band.projection @ band.record.lines[:, first_line:end_line]
    offsets = (first_line + np.arange(lines.shape[1]) - centre) / half_width

    # The second filter suppresses a stronger neighbour, on whose flank the matched filter shows no peak.
    covariance = lines @ lines.conj().T
    covariance += 1e-4 * np.trace(covariance).real / len(shape) * np.eye(len(shape))
    for weights in (shape, np.linalg.solve(covariance, shape)):
        power = np.abs(weights.conj() @ lines) ** 2
        if all(_exceeds_flank(power, side * offsets, band.variance_inflation) for side in (1, -1)):
            return True
    return False


def is_harmonic(band: Band, pole: complex, shape: np.ndarray) -> bool:
    """Test whether `pole` is a forced sinusoid: undamped, or of constant amplitude although its frequency wanders.

    The power of a randomly excited mode is exponentially distributed, so its relative variance tends to 1 as the
    record spans more time constants. That of a sinusoid is 0.
    """
    centre, half_width = _convert_to_lines(band, pole)
    decay_count = 2 * np.pi * half_width
    if decay_count < MIN_DECAY_COUNT or half_width < MIN_DAMPING_RATIO * centre:
        return True
    weights = shape.conj() @ band.projection
    threshold = max(CONSTANT_ENVELOPE_VARIANCE, 0.6 * decay_count / (decay_count + 30))
    first_energy = 0.0
    for margin in ENVELOPE_MARGIN_LINES:
        filter_half_width = int(margin + 6 * half_width)
        first_line = max(round(centre) - filter_half_width, 0)
        lines = weights @ band.record.lines[:, first_line : round(centre) + filter_half_width + 1]
        energy = float(np.linalg.norm(lines)) ** 2
        first_energy = first_energy or energy
        if energy > MAX_ENERGY_GROWTH * first_energy:
            break
        power = _compute_envelope_power(band, lines)
        lower, upper = np.quantile(power, PLATEAU_QUANTILES)
        if power.var() < threshold * power.mean() ** 2 or lower > MIN_PLATEAU_RATIO * upper:
            return True
    return False


def is_in_stopband(band: Band, pole: complex, shape: np.ndarray) -> bool:
    """Test whether `pole` lies far below the level of the octaves under it, as the side lobes of a filter do."""
    centre, half_width = _convert_to_lines(band, pole)
    weights = shape.conj() @ band.projection

    def compute_power(first_line: float, end_line: float) -> np.ndarray:
        indices = np.linspace(first_line, end_line, 64).round().astype(int).clip(0, band.record.lines.shape[1] - 1)
        return np.abs(weights @ band.record.lines[:, indices]) ** 2

    passband_level = max(np.median(compute_power(centre / ratio / 2, centre / ratio)) for ratio in (1, 2, 4))
    return bool(compute_power(centre - half_width, centre + half_width).mean() < STOPBAND_LEVEL * passband_level)


def compute_peak_energy(band: Band, pole: complex, channel_shape: np.ndarray) -> float:
    """Compute the energy within the half-power width of `pole`, along its shape on the used channels."""
    centre, half_width = _convert_to_lines(band, pole)
    lines = band.record.lines[:, max(int(centre - half_width), 0) : int(centre + half_width) + 2]
    return float(np.linalg.norm(channel_shape.conj() @ lines) / np.linalg.norm(channel_shape)) ** 2


def _convert_to_lines(band: Band, pole: complex) -> tuple[float, float]:
    """Convert `pole` to its position and its half-power half-width, in lines of the record."""
    scaled_pole = pole / (2 * np.pi * band.record.line_spacing)
    return scaled_pole.imag, -scaled_pole.real


def _exceeds_flank(power: np.ndarray, offsets: np.ndarray, variance_inflation: float) -> bool:
    """Test whether `power` within one half-width significantly exceeds that of a flank at positive `offsets`."""
    peak = power[np.abs(offsets) <= 1]
    if len(peak) >= 2 * SINUSOID_LINE_COUNT:
        # A weak sinusoid can be fitted by a broad pole, but it raises only a few lines.
        peak = peak[np.abs(np.arange(len(peak)) - np.argmax(peak)) > SINUSOID_LINE_COUNT // 2]
    for distance in FLANK_DISTANCES:
        flank = power[(offsets >= distance) & (offsets < 2 * distance)]
        if len(flank) == 0 or len(peak) == 0:
            return False
        standard_error = np.sqrt(sum(min(variance_inflation / len(lines), 1) for lines in (peak, flank)))
        if peak.mean() > MIN_PROMINENCE * np.exp(PROMINENCE_STANDARD_ERRORS * standard_error) * flank.mean():
            return True
    return False


def _compute_envelope_power(band: Band, lines: np.ndarray) -> np.ndarray:
    """Compute the power in `lines` over time, apart from the taper and the gaps."""
    sample_count = fft.next_fast_len(4 * len(lines))
    window = fft.irfft(band.record.window_lines[: len(lines) // 2 + 1], sample_count)
    is_covered = window >= 0.7 * window.max()
    return np.abs(fft.ifft(lines, sample_count)[is_covered] / window[is_covered]) ** 2
