"""The response of a linear structure to random or transient loads, by modes with a quasi-static correction.

    u(ω) = Σⱼ Fⱼ(ω) [sⱼ + Σᵢ φᵢ qⱼᵢ (Hᵢ(ω) − 1)],    Hᵢ(ω) = 1 / (1 − r² + 2iζᵢr),    r = ω / ωᵢ

sⱼ is the static response to load case j, and qⱼᵢ its coordinate on the mode φᵢ. The modes add only their dynamic
amplification, so those that are left out still respond statically. The loads are periodic and band-limited, so that
the response and its derivatives are exact at every frame, whatever the rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from morfast.loads.spectra import draw_fourier_coefficients
from morfast.settings.modes import SpectrumName

DERIVATIVE_COUNT = 3
"""The displacement, the velocity and the acceleration."""
LINES_PER_BANDWIDTH = 4
"""The number of spectral lines across the half-power bandwidth of the narrowest resonance."""
MAX_CYCLE_FRAMES = 2**19
DAMPING_TOLERANCE_FACTOR = 1.5
"""Damping is never well known, so each record's is within this factor of the stated one."""
TAPER_FRAME_COUNT = 50
"""A transient load fades in and out over this many frames, since a step would ring at the Nyquist frequency."""


class RandomLoad(NamedTuple):
    """A stationary Gaussian factor on a combination of the static load cases.

    The combination may depend on the period of each spectral line, as the depth to which a wave reaches does.
    """

    case_weights: np.ndarray  # (knot, case): the combination at each of `knot_periods`
    knot_periods: np.ndarray  # (knot,) in seconds, increasing
    spectrum: SpectrumName
    period: float
    std: float
    mean: float

    def interpolate_weights(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Return the combination at `frequencies_hz`, shape (frequency, case). It is constant beyond the knots."""
        knots_hz = 1 / self.knot_periods[::-1]
        return np.transpose([np.interp(frequencies_hz, knots_hz, column) for column in self.case_weights[::-1].T])


@dataclass(frozen=True)
class ModalSystem:
    """The modes of a structure.

    Attributes:
        frequencies_hz: The natural frequencies, shape (mode,).
        damping_ratios: The fractions of critical damping, shape (mode,).
        static_coordinates: q, the coordinate of each static load case on each mode, shape (case, mode).
    """

    frequencies_hz: np.ndarray
    damping_ratios: np.ndarray
    static_coordinates: np.ndarray

    def simulate_weights(
        self, loads: Sequence[RandomLoad], frame_count: int, rate_hz: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Simulate one record, as weights on the static responses followed by the mode shapes.

        Args:
            loads: The loads, which are independent of one another.
            frame_count: The length of the record.
            rate_hz: The frame rate.
            rng: The generator of the loads.

        Returns:
            The weights and their first two derivatives in time, shape (derivative, frame, case + mode).
        """
        cycle_frame_count = self._choose_cycle_length(frame_count, rate_hz)
        frequencies_hz = fft.rfftfreq(cycle_frame_count, 1 / rate_hz)[:, None]
        F = np.zeros((len(frequencies_hz), len(self.static_coordinates)), complex)
        for load in loads:
            factor = load.std * draw_fourier_coefficients(load.spectrum, load.period, cycle_frame_count, rate_hz, rng)
            factor[0] += load.mean
            F += factor[:, None] * load.interpolate_weights(frequencies_hz[:, 0])
        weights = np.hstack([F, F @ self.static_coordinates * (self._compute_amplification(frequencies_hz) - 1)])
        return _synthesise_derivatives(weights, frequencies_hz, frame_count)

    def compute_transient(self, static: np.ndarray, rate_hz: float) -> np.ndarray:
        """Compute the response of the modes from rest, to a load that is band-limited between its frames.

        Args:
            static: The coordinates that the load of each frame would cause statically, shape (frame, mode). The first
                and the last `TAPER_FRAME_COUNT` frames are tapered.
            rate_hz: The frame rate.

        Returns:
            The modal coordinates and their first two derivatives in time, shape (derivative, frame, mode).
        """
        frame_count = len(static)
        edge_distances = np.minimum(np.arange(frame_count), np.arange(frame_count)[::-1])
        taper = np.sin(np.pi / 2 * (edge_distances / TAPER_FRAME_COUNT).clip(max=1)) ** 2
        # The cycle is long enough for the vibration to decay before the load repeats.
        cycle_frame_count = self._choose_cycle_length(frame_count, rate_hz)
        frequencies_hz = fft.rfftfreq(cycle_frame_count, 1 / rate_hz)[:, None]
        spectrum = fft.rfft(static * taper[:, None], cycle_frame_count, axis=0, norm="forward")
        return _synthesise_derivatives(
            spectrum * self._compute_amplification(frequencies_hz), frequencies_hz, frame_count
        )

    def perturb_parameters(self, frequency_factor: float, tolerance: float, rng: np.random.Generator) -> Self:
        """Draw the modal parameters of one record.

        Args:
            frequency_factor: The factor that is common to all frequencies.
            tolerance: The largest relative error of each frequency besides.
            rng: The generator of these errors, and of those of the damping.
        """
        frequency_errors, damping_errors = rng.uniform(-1, 1, (2, len(self.frequencies_hz)))
        return replace(
            self,
            frequencies_hz=self.frequencies_hz * frequency_factor * (1 + tolerance * frequency_errors),
            damping_ratios=self.damping_ratios * DAMPING_TOLERANCE_FACTOR**damping_errors,
        )

    def _compute_amplification(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Return H at `frequencies_hz`, shape (frequency, 1), as an array of shape (frequency, mode)."""
        r = frequencies_hz / self.frequencies_hz
        return 1 / (1 - r**2 + 2j * self.damping_ratios * r)

    def _choose_cycle_length(self, frame_count: int, rate_hz: float) -> int:
        """Return the even period of the loads, in frames. A record is at most half of it, so its ends are unrelated."""
        bandwidth_hz = (2 * self.damping_ratios * self.frequencies_hz).min()
        resolving_count = min(ceil(LINES_PER_BANDWIDTH * rate_hz / bandwidth_hz), MAX_CYCLE_FRAMES)
        return 2 * fft.next_fast_len(max(frame_count, resolving_count // 2), real=True)


def _synthesise_derivatives(spectrum: np.ndarray, frequencies_hz: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the first `frame_count` frames of a real signal and of its derivatives, from its Fourier coefficients."""
    derivatives = (spectrum * (2j * np.pi * frequencies_hz) ** order for order in range(DERIVATIVE_COUNT))
    return np.array([fft.irfft(item, axis=0, norm="forward")[:frame_count] for item in derivatives], np.float32)
