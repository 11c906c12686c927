"""The leading singular values of the spectral density matrix, on a grid that depends only on the sampling rate."""

from dataclasses import dataclass

import numpy as np

from morfast.modal.preparation import TAPER_POWER, RecordTransform

OCTAVE_COUNT = 12
BINS_PER_OCTAVE = 48
SINGULAR_VALUE_COUNT = 3
MIN_LINE_COUNT = 4


@dataclass(frozen=True)
class Spectrum:
    """The spectrum of channels that are scaled to unit RMS, so that any mix of units has one.

    Attributes:
        frequency: The centre of each bin in Hz, evenly spaced in its logarithm.
        singular_values: In 1/Hz, on (bin, rank). NaN where the record is too short or has too few channels.
    """

    frequency: np.ndarray
    singular_values: np.ndarray


def compute_spectrum(record: RecordTransform) -> Spectrum:
    """Average the periodogram of `record` within each bin, and take the leading singular values."""
    edges = record.rate_hz / 2 * 2.0 ** (np.arange(-OCTAVE_COUNT * BINS_PER_OCTAVE, 1) / BINS_PER_OCTAVE)
    frequency = np.sqrt(edges[:-1] * edges[1:])
    centres = frequency / record.line_spacing
    half_widths = np.maximum(np.diff(edges) / record.line_spacing, MIN_LINE_COUNT) / 2
    singular_values = np.full((len(frequency), SINGULAR_VALUE_COUNT), np.nan)
    if len(record.lines) == 0:
        return Spectrum(frequency, singular_values)
    for index in np.flatnonzero(centres >= 2 * MIN_LINE_COUNT):
        lines = record.lines[:, round(centres[index] - half_widths[index]) : round(centres[index] + half_widths[index])]
        gram = lines @ lines.conj().T if len(lines) < lines.shape[1] else lines.conj().T @ lines
        leading = np.linalg.eigvalsh(gram)[::-1][:SINGULAR_VALUE_COUNT].clip(0)
        singular_values[index, : len(leading)] = 2 * leading / (lines.shape[1] * record.rate_hz * TAPER_POWER)
    return Spectrum(frequency, singular_values)
