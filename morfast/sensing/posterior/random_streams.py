"""Standard normal draws that are keyed by seed and timestamp, so that selection and chunking never change them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache, partial
from itertools import pairwise

import numpy as np

from morfast.periods import SECOND
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum

PERSISTENT_VARIANCE_FRACTION = 0.6
"""This part of the error recurs with every similar load, so it is constant in time."""
KNOT_SPACING_NS = 2 * SECOND
"""The remaining error lasts about as long as a load takes to cross."""
MAX_CACHED_KNOTS = 12


class RandomStream(IntEnum):
    """The sources of uncertainty, each with independent draws. The values enter the seeds and must not change."""

    BASE = 0
    MISSING_CHANNELS = 1
    DISCREPANCY = 2
    TAILS = 3
    MULTIPLICATIVE = 4
    DRIFT = 5
    NOISE = 6
    NOVELTY = 16


class _KeyKind(IntEnum):
    """The meaning of a key. The values enter the seeds and must not change."""

    FRAME = 0
    KNOT = 1
    CONSTANT = 2
    SPECTRAL_KNOT = 3


@dataclass(frozen=True)
class IndependentNormals:
    """A source of standard normal draws that are independent between frames."""

    sample_count: int
    seed: int

    def draw_normals(
        self, time_keys: np.ndarray, stream: RandomStream, dimension: int, spectrum: ErrorSpectrum | None = None
    ) -> np.ndarray:
        """Draw standard normal vectors.

        Args:
            time_keys: The time of each frame in nanoseconds, shape (frame,).
            stream: The source of uncertainty.
            dimension: The length of each vector.
            spectrum: The measured spectrum of each element, for draws that are continuous in time.

        Returns:
            The draws, shape (frame, sample, dimension), in single precision.
        """
        return self._draw_by_key(time_keys, stream, dimension, _KeyKind.FRAME)

    def _draw_by_key(self, keys: np.ndarray, stream: RandomStream, dimension: int, kind: _KeyKind) -> np.ndarray:
        draws = np.empty((len(keys), self.sample_count, dimension), np.float32)
        for key_draws, key in zip(draws, keys.astype(np.uint64).tolist(), strict=True):
            high_word, low_word = divmod(key, 2**32)
            rng = np.random.Generator(np.random.SFC64([kind, stream, high_word, low_word, self.seed]))
            rng.standard_normal(dtype=np.float32, out=key_draws)
        return draws


class CoherentNormals(IndependentNormals):
    """A source of standard normal draws that are continuous in time.

    ξ(t) = √(1 − p) (ξₖ cos θ + ξₖ₊₁ sin θ) + √p ξ_const, where p is the persistent fraction, the ξₖ are independent
    draws at equally spaced knots, and θ goes from 0 to π/2 between knots k and k + 1. The variance is 1 at every t.
    An error with a measured spectrum is drawn from that instead.
    """

    def draw_normals(
        self, time_keys: np.ndarray, stream: RandomStream, dimension: int, spectrum: ErrorSpectrum | None = None
    ) -> np.ndarray:
        """Draw ξ(t), with the arguments and the result of `IndependentNormals.draw_normals`."""
        if spectrum is not None:
            draws = spectrum.synthesise(time_keys, dimension, partial(self._draw_spectral_knot, stream))
            if remaining_count := dimension - draws.shape[2]:
                return np.concatenate([draws, self.draw_normals(time_keys, stream, remaining_count)], axis=2)
            return draws
        constant_draws = self._draw_by_key(np.zeros(1, np.int64), stream, dimension, _KeyKind.CONSTANT)
        if stream in (RandomStream.DISCREPANCY, RandomStream.DRIFT):
            # The structure differs from its model in the same way at all times, and drift is slow.
            return constant_draws.repeat(len(time_keys), axis=0)

        previous_knots, offsets_ns = np.divmod(time_keys, KNOT_SPACING_NS)
        knots = np.union1d(previous_knots, previous_knots + 1)
        knot_draws = self._draw_by_key(knots, stream, dimension, _KeyKind.KNOT).reshape(len(knots), -1)
        θ = np.pi / 2 * offsets_ns / KNOT_SPACING_NS
        transient_std = np.sqrt(1 - PERSISTENT_VARIANCE_FRACTION)
        persistent_std = np.full(len(time_keys), np.sqrt(PERSISTENT_VARIANCE_FRACTION))
        weights = np.c_[transient_std * np.cos(θ), transient_std * np.sin(θ), persistent_std].astype(np.float32)

        # Consecutive frames between the same two knots share one matrix product.
        run_edges = np.r_[0, np.flatnonzero(np.diff(previous_knots)) + 1, len(time_keys)]
        knot_indices = np.searchsorted(knots, previous_knots[run_edges[:-1]])
        draws = np.empty((len(time_keys), constant_draws.size), np.float32)
        for (start, stop), knot_index in zip(pairwise(run_edges), knot_indices, strict=True):
            components = np.vstack([knot_draws[knot_index : knot_index + 2], constant_draws.ravel()])
            np.matmul(weights[start:stop], components, out=draws[start:stop])
        return draws.reshape(len(time_keys), self.sample_count, dimension)

    @cached_property
    def _draw_spectral_knot(self) -> Callable[[RandomStream, int, int], np.ndarray]:
        """A function of the stream, the knot and the dimension. It is cached, since many chunks share a knot."""
        normals = IndependentNormals(self.sample_count, self.seed)

        @lru_cache(MAX_CACHED_KNOTS)
        def draw_knot(stream: RandomStream, knot: int, dimension: int) -> np.ndarray:
            return normals._draw_by_key(np.array([knot]), stream, dimension, _KeyKind.SPECTRAL_KNOT)[0]

        return draw_knot
