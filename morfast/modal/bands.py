"""Cut a record into octaves, each as a critically sampled signal of a few projection channels.

The lines of a band are shifted down to start at zero frequency. This decimates without a filter, so no filter adds
poles, and a strong mode outside the band costs no model order. A pole s becomes exp((s − iω₀) Δt), where ω₀ is the
band's lower edge, and its shape is unchanged.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from morfast.modal.preparation import RecordTransform

MIN_CYCLE_COUNT = 20
"""The lowest octave is the last whose upper end has twice this number of cycles in the record."""
LOWER_MARGIN = 0.3
UPPER_MARGIN = 1.9
OCTAVE_OVERLAP = 1.04
MAX_PROJECTION_COUNT = 8
MIN_BLOCK_ROW_COUNT = 6
MAX_BLOCK_ROW_COUNT = 48
MAX_HANKEL_SIZE = 128
SAMPLES_PER_HANKEL_ROW = 16
MAX_GROUP_COUNT = 2048
SKIPPED_LAG_COUNT = 1
"""The Hankel matrix omits lag 1, which holds most of the error from cutting the spectrum at the band edges."""


@dataclass(frozen=True)
class Octave:
    """The frequencies in Hz between which one band reports modes."""

    lower: float
    upper: float

    def contains(self, frequency: np.ndarray) -> np.ndarray:
        """Test each frequency, with an overlap so that a mode on a boundary is not lost to both neighbours."""
        return (frequency >= self.lower / OCTAVE_OVERLAP) & (frequency <= self.upper * OCTAVE_OVERLAP)


@dataclass(frozen=True)
class Band:
    """An octave with its margins.

    Attributes:
        record: The transform that the band is cut from.
        octave: The range in which it reports modes.
        first_line: The index in the record of the band's line 0.
        channel_lines: The band's lines on (used channel, line).
        projection: The matrix on (projection channel, used channel) that gives `lines`.
        lines: The lines of the projection channels, which are uncorrelated and have unit variance.
        variance_inflation: The factor by which non-stationary excitation raises the variance of a correlation.
        block_row_count: The number of block rows and block columns of the Hankel matrix.
    """

    record: RecordTransform
    octave: Octave
    first_line: int
    channel_lines: np.ndarray
    projection: np.ndarray
    lines: np.ndarray
    variance_inflation: float
    block_row_count: int

    @property
    def time_step(self) -> float:
        """The sampling interval of the shifted signal in seconds."""
        return 1 / (2 * self.lines.shape[1] * self.record.line_spacing)

    @property
    def effective_sample_count(self) -> float:
        """The number of samples of a stationary record that is equally informative."""
        return 2 * self.lines.shape[1] / self.variance_inflation

    @property
    def lag_count(self) -> int:
        """The number of lags, from 0, that the Hankel matrix needs."""
        return 2 * self.block_row_count + SKIPPED_LAG_COUNT

    def convert_eigenvalues(self, eigenvalues: np.ndarray) -> np.ndarray:
        """Convert discrete `eigenvalues` of the shifted signal to the structure's poles in rad/s."""
        return np.log(eigenvalues) / self.time_step + 2j * np.pi * self.first_line * self.record.line_spacing

    def correlate(self, lines: np.ndarray, lag_count: int) -> np.ndarray:
        """Compute R_k = E[x(t + k) y(t)ᵀ] on (lag, x, y), where x has the `lines` and y is the projection channels."""
        group_count = self._phases.shape[1]
        left = lines.reshape(len(lines), group_count, -1).transpose(1, 0, 2)
        right = self.lines.conj().reshape(len(self.lines), group_count, -1).transpose(1, 2, 0)
        cross_spectra = (left @ right).reshape(group_count, -1)
        correlations = (self._phases[:lag_count] @ cross_spectra).real / lines.shape[1]
        return correlations.reshape(lag_count, len(lines), len(self.lines))

    def compute_gap_factors(self, lag_count: int) -> np.ndarray:
        """Compute the factor by which gaps have reduced the correlation at each lag, relative to lag 1."""
        correlation = self.record.coverage_correlation
        if correlation is None:
            return np.ones(lag_count)
        frame_lags = np.rint(np.arange(lag_count) * self.time_step * self.record.rate_hz).astype(int)
        factors = correlation[frame_lags % len(correlation)] / correlation[0]
        return factors.clip(0.1) / max(factors[1], 0.1)

    @cached_property
    def _phases(self) -> np.ndarray:
        """The inverse Fourier transform on (lag, group of lines). Lines that no lag resolves are summed first."""
        line_count = self.lines.shape[1]
        group_size = _get_group_size(line_count)
        centres = np.arange(0, line_count, group_size) + (group_size - 1) / 2
        return np.vander(np.exp(1j * np.pi * centres / line_count), self.lag_count, increasing=True).T


def list_octaves(record: RecordTransform) -> list[Octave]:
    """List the octaves from the lowest that the record resolves up to the Nyquist frequency."""
    octaves = []
    upper = record.rate_hz / 2
    while upper >= 2 * MIN_CYCLE_COUNT * record.line_spacing:
        octaves.append(Octave(upper / 2, upper))
        upper /= 2
    return octaves[::-1]


def extract_band(record: RecordTransform, octave: Octave) -> Band:
    """Cut `octave` from `record`, and choose as many projection channels and lags as its samples support."""
    first_line = int(LOWER_MARGIN * octave.lower / record.line_spacing)
    end_line = min(int(UPPER_MARGIN * octave.upper / record.line_spacing), record.lines.shape[1])
    line_count = end_line - first_line
    line_count -= line_count % _get_group_size(line_count)
    channel_lines = record.lines[:, end_line - line_count : end_line]

    projection = _compute_principal_components(channel_lines)
    lines = _project_lines(projection, channel_lines)
    hankel_size = min(2 * line_count // SAMPLES_PER_HANKEL_ROW, MAX_HANKEL_SIZE)
    projection_count = min(len(projection), max(hankel_size // MIN_BLOCK_ROW_COUNT, 2))
    return Band(
        record=record,
        octave=octave,
        first_line=end_line - line_count,
        channel_lines=channel_lines,
        projection=projection[:projection_count],
        lines=lines[:projection_count],
        # The sum also sees a disturbance of one sensor, but stationary noise dilutes it.
        variance_inflation=max(map(_estimate_variance_inflation, (lines[0], lines.sum(axis=0)))),
        block_row_count=int(np.clip(hankel_size // projection_count, MIN_BLOCK_ROW_COUNT, MAX_BLOCK_ROW_COUNT)),
    )


def _get_group_size(line_count: int) -> int:
    """Get a power of two that is the same for `line_count` and for its nearest lower multiple of that power."""
    return 2 ** (line_count // MAX_GROUP_COUNT).bit_length()


def _project_lines(projection: np.ndarray, lines: np.ndarray) -> np.ndarray:
    return (projection.astype(np.float32) @ lines.view(np.float32)).view(np.complex64)


def _compute_principal_components(lines: np.ndarray) -> np.ndarray:
    """Compute the whitening projection on (component, channel), after scaling each channel by its median line.

    The median is the level between the peaks, so neither a unit nor a noisy sensor decides the components.
    Duplicate channels give components without variance, which are dropped.
    """
    levels = np.median(np.abs(lines[:, :: max(lines.shape[1] // 512, 1)]), axis=1).clip(1e-7).astype(float)
    parts = lines.view(np.float32)
    covariance = (parts @ parts.T) / np.outer(levels, levels) / lines.shape[1]
    variances, components = np.linalg.eigh(covariance + 1e-12 * np.eye(len(levels)))
    indices = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:MAX_PROJECTION_COUNT]
    return (components[:, indices] / np.sqrt(variances[indices])).T / levels


def _estimate_variance_inflation(lines: np.ndarray) -> float:
    """Estimate E[v²] / E[v]² of the excitation's variance v over time, which multiplies a correlation's variance."""
    # The phases alone give a white signal, which keeps the fraction π/4 of the excitation's modulation.
    whitened = fft.ifft(lines / np.abs(lines).clip(1e-20), fft.next_fast_len(len(lines)))
    power = np.abs(whitened) ** 2
    modulation = np.mean(power * np.roll(power, 2)) / max(np.mean(power) ** 2, 1e-20) - 1
    return 1 + max(float(modulation), 0.0) / (np.pi / 4) ** 2
