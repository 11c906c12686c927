"""Turn raw readings into the Fourier transform that every band is cut from."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

MIN_COVERAGE = 0.55
"""A channel is used if it has at least this fraction of the readings of the most complete channel."""
TAPER_FRACTION = 0.1
TAPER_POWER = 1 - 5 / 8 * TAPER_FRACTION
"""The mean square of the Tukey window."""
TREND_DEGREE = 3
BLOCK_LENGTH = 128
SPIKE_RATIO = 10.0
SPIKE_HALF_WINDOW = 16
MAX_INTERPOLATED_GAP = 2


@dataclass(frozen=True)
class RecordTransform:
    """The Fourier transform of the usable channels of a record.

    Attributes:
        lines: The transform on (used channel, line), of channels that are detrended, tapered and scaled to unit RMS.
        line_spacing: The distance between lines in Hz.
        rate_hz: The sampling rate.
        channel_rms: The RMS of each detrended channel in its own unit, or NaN if the channel is not used.
        window_lines: The transform of the taper times the fraction of channels that have a reading, on (line,).
        coverage_correlation: The autocorrelation of that fraction by lag in frames, or None if there is no gap.
    """

    lines: np.ndarray
    line_spacing: float
    rate_hz: float
    channel_rms: np.ndarray
    window_lines: np.ndarray
    coverage_correlation: np.ndarray | None

    @property
    def is_channel_used(self) -> np.ndarray:
        """Whether each channel of the record has a row in `lines`."""
        return np.isfinite(self.channel_rms)


def transform_record(values: np.ndarray, rate_hz: float) -> RecordTransform:
    """Remove spikes and trends from `values` on (frame, channel), fill the gaps, and transform the live channels."""
    frame_count, channel_count = values.shape
    transform_length = fft.next_fast_len(frame_count, real=True)
    series_by_channel = np.ascontiguousarray(values.T)
    is_valid = np.isfinite(series_by_channel)
    valid_counts = np.count_nonzero(is_valid, axis=1)
    min_valid_count = max(MIN_COVERAGE * valid_counts.max(initial=0), 2 * SPIKE_HALF_WINDOW)
    taper = signal.windows.tukey(frame_count, TAPER_FRACTION).astype(np.float32)
    trend_basis = _build_trend_basis(frame_count)

    channel_rms = np.full(channel_count, np.nan)
    coverage = np.zeros(frame_count, np.float32)
    cleaned = np.zeros((channel_count, transform_length), np.float32)
    used_count = 0
    for channel in np.flatnonzero(valid_counts >= min_valid_count):
        series, scale = _normalise_series(series_by_channel[channel], is_valid[channel])
        if scale == 0:
            continue
        is_measured = _fill_gaps(series, is_valid[channel])
        _remove_spikes(series)
        rms_with_trend = np.sqrt(series @ series / frame_count)
        series -= (trend_basis @ series) @ trend_basis
        rms = np.sqrt(series @ series / frame_count)
        # What remains of a counter or of a constant with spikes is rounding error, which is periodic.
        if rms <= 1e-5 * rms_with_trend:
            continue
        channel_rms[channel] = scale * rms * np.sqrt(frame_count / valid_counts[channel])
        np.multiply(series, taper / rms, out=cleaned[used_count, :frame_count])
        coverage += is_measured
        used_count += 1

    coverage /= max(used_count, 1)
    return RecordTransform(
        lines=fft.rfft(cleaned[:used_count], norm="ortho"),
        line_spacing=rate_hz / transform_length,
        rate_hz=rate_hz,
        channel_rms=channel_rms,
        window_lines=fft.rfft(taper * coverage, transform_length),
        coverage_correlation=_correlate_coverage(coverage, transform_length),
    )


def _build_trend_basis(frame_count: int) -> np.ndarray:
    """Build orthonormal polynomials on (degree, frame)."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, frame_count), TREND_DEGREE).T
    return (np.linalg.inv(np.linalg.cholesky(basis @ basis.T)) @ basis).astype(np.float32)


def _normalise_series(series: np.ndarray, is_valid: np.ndarray) -> tuple[np.ndarray, float]:
    """Centre and scale `series`, so that neither its offset nor its unit exhausts single precision."""
    valid = series if is_valid.all() else series[is_valid]
    subsample = valid[:: max(len(valid) // 1000, 1)].astype(float)
    centre = np.median(subsample)
    scale = float(np.median(np.abs(subsample - centre))) or float(np.ptp(valid.astype(float)))
    if scale == 0:
        return series, 0.0
    normalised = (series - centre) / scale
    return np.clip(normalised, -1e12, 1e12, out=normalised).astype(np.float32), scale


def _fill_gaps(series: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Fill the gaps of `series` in place, and return where it now follows the vibration.

    A short gap is interpolated. A long one gets the local level, because a line between two instantaneous values
    would add power at low frequencies.
    """
    if is_valid.all():
        return is_valid
    valid_indices = np.flatnonzero(is_valid)
    gap_indices = np.flatnonzero(~is_valid)
    valid = series[valid_indices]
    bounds = np.concatenate([[-np.inf], valid_indices, [np.inf]])
    next_index = np.searchsorted(valid_indices, gap_indices)
    is_short = bounds[next_index + 1] - bounds[next_index] <= MAX_INTERPOLATED_GAP + 1

    starts = np.arange(0, len(valid), 4 * BLOCK_LENGTH)
    lengths = np.diff(starts, append=len(valid))
    centres = np.add.reduceat(valid_indices, starts) / lengths
    series[gap_indices] = np.interp(gap_indices, centres, np.add.reduceat(valid, starts) / lengths)
    series[gap_indices[is_short]] = np.interp(gap_indices[is_short], valid_indices, valid)
    is_measured = is_valid.copy()
    is_measured[gap_indices[is_short]] = True
    return is_measured


def _remove_spikes(series: np.ndarray) -> None:
    """Replace isolated outliers in place. The onset of a response is kept, since large values follow it."""
    steps = np.abs(np.diff(series))
    starts = np.arange(0, len(steps), BLOCK_LENGTH)
    thresholds = SPIKE_RATIO / BLOCK_LENGTH * np.add.reduceat(steps, starts)
    if not (np.maximum.reduceat(steps, starts) > thresholds).any():
        return
    step_indices = np.flatnonzero(steps > np.repeat(thresholds, BLOCK_LENGTH)[: len(steps)])
    candidates = np.unique(step_indices[:, None] + np.arange(-1, 3)).clip(0, len(series) - 1)
    offsets = np.arange(-SPIKE_HALF_WINDOW, SPIKE_HALF_WINDOW + 1)
    neighbours = series[np.abs(candidates[:, None] + offsets) % len(series)]
    medians = np.median(neighbours, axis=1)
    spreads = np.quantile(np.abs(neighbours - medians[:, None]), 0.8, axis=1)
    is_spike = np.abs(series[candidates] - medians) > SPIKE_RATIO / 2 * spreads
    series[candidates[is_spike]] = medians[is_spike]


def _correlate_coverage(coverage: np.ndarray, transform_length: int) -> np.ndarray | None:
    """Compute the factor by which gaps reduce the correlation at each lag, which would otherwise read as damping."""
    if coverage.min() == coverage.max():
        return None
    # The padding is no gap, because the taper has faded the record out before it.
    padded = np.pad(coverage, (0, transform_length - len(coverage)), mode="edge")
    return fft.irfft(np.abs(fft.rfft(padded)) ** 2, transform_length)
