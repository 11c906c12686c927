"""Standard normal processes with a measured spectrum, whose value at any time depends only on the seed and that time.

A process is a sum of sinusoids with normal amplitudes. The amplitudes are drawn afresh at equally spaced knots, and
blended between them as in `CoherentNormals`, which spreads each line over its band.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import signal

LINE_COUNT = 48
MAX_FACTORS = 96
"""Only this many leading factors have a spectrum, which bounds the cost of a path."""
SEGMENT_FRAMES = 1024
"""The length of the segments of the periodogram, and twice the spacing of the knots."""


@dataclass(frozen=True, eq=False)
class ErrorSpectrum:
    """The distribution of each error factor's variance over frequency."""

    frequencies: np.ndarray  # (line,) in cycles per nanosecond
    amplitudes: np.ndarray  # (line, factor): the root of each line's fraction of the variance
    knot_spacing_ns: int

    @classmethod
    def fit(cls, runs: list[np.ndarray], interval_ns: float) -> Self:
        """Estimate the spectra by Welch's method, and merge their bins into at most `LINE_COUNT` bands.

        Args:
            runs: The errors in consecutive frames, each of shape (frame, factor), with the largest factor first.
            interval_ns: The time between frames.
        """
        runs = [errors[:, :MAX_FACTORS] for errors in runs]
        power = np.full((SEGMENT_FRAMES // 2 + 1, runs[0].shape[1]), 1e-300)
        for errors in runs:
            length = min(len(errors), SEGMENT_FRAMES)
            power += len(errors) * signal.welch(errors, nperseg=length, nfft=SEGMENT_FRAMES, detrend=False, axis=0)[1]
        frequencies = np.fft.rfftfreq(SEGMENT_FRAMES, interval_ns)
        # The bands are narrow where the power is high and at low frequencies, so each is narrow in one of those senses.
        total_power = power.sum(axis=1)
        octaves = 1 / np.arange(1, len(power) + 1)
        shares = (total_power / total_power.sum() + octaves / octaves.sum()) / 2
        starts = np.unique(np.searchsorted(np.cumsum(shares), np.arange(LINE_COUNT) / LINE_COUNT))
        band_power = np.add.reduceat(power, starts)
        # The root mean square frequency of a band preserves the rate of zero crossings, on which fatigue depends.
        lines = np.sqrt(np.add.reduceat(total_power * frequencies**2, starts) / band_power.sum(axis=1))
        amplitudes = np.sqrt(band_power / band_power.sum(axis=0)).astype(np.float32)
        return cls(lines, amplitudes, round(SEGMENT_FRAMES / 2 * interval_ns))

    def synthesise(
        self, time_keys: np.ndarray, dimension: int, draw_knot: Callable[[int, int], np.ndarray]
    ) -> np.ndarray:
        """Evaluate the processes.

        Args:
            time_keys: The time of each frame in nanoseconds, shape (frame,), with at least one frame.
            dimension: The number of leading factors to evaluate, if there are that many.
            draw_knot: A function from a knot's index and a dimension to its standard normals, (sample, dimension).

        Returns:
            The values, shape (frame, sample, factor), in single precision.
        """
        line_count, factor_count = self.amplitudes.shape
        previous_knots, offsets_ns = np.divmod(time_keys, self.knot_spacing_ns)
        amplitudes = np.tile(self.amplitudes[:, :dimension], (2, 1))
        values = None
        for knot in np.union1d(previous_knots, previous_knots + 1).tolist():
            rows = np.flatnonzero((previous_knots == knot) | (previous_knots == knot - 1))
            distances_ns = offsets_ns[rows] + (previous_knots[rows] - knot) * self.knot_spacing_ns
            phases = 2 * np.pi * np.outer(distances_ns, self.frequencies)
            envelope = np.cos(np.pi / 2 * distances_ns / self.knot_spacing_ns)
            sinusoids = (envelope[:, None] * np.c_[np.cos(phases), np.sin(phases)]).astype(np.float32)
            normals = draw_knot(knot, 2 * line_count * factor_count).reshape(-1, 2 * line_count, factor_count)
            if values is None:
                values = np.zeros((len(normals), len(time_keys), amplitudes.shape[1]), np.float32)
            values[:, rows] += sinusoids @ (normals[..., :dimension] * amplitudes)
        assert values is not None
        return values.swapaxes(0, 1)
