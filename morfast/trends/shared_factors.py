"""What the channels share, which replaces the temperature where no environment channel is logged."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from morfast.periods import DAY

CHANNELS_PER_FACTOR = 3
"""A second factor needs twice this number of channels, so that one faulty channel cannot determine it."""
MAX_FACTOR_COUNT = 2
MAX_FIT_ROW_COUNT = 2000
MIN_EIGENVALUE_RATIO = 1.3
"""A factor's variance must exceed the largest that independent noise gives (Marchenko-Pastur) by this ratio."""
MAX_STANDARD_SCORE = 3.0
"""Readings are clipped to this for the fit, so that a rare load does not become a factor."""
MIN_ERROR_STD = 0.02
CAUCHY_WIDTH = 3.0
REWEIGHTING_COUNT = 12

JUMP_TO_DIFFERENCE_RATIO = 6.0
"""A change of the first score between rows is not thermal if it exceeds this many standard deviations."""
MIN_RETURN_FRACTION = 0.25
"""A jump has ended when the score differs from that of a day earlier by less than this fraction of it."""


class HeldJump(NamedTuple):
    """A jump of all channels together, which is subtracted from the first score so that the residuals show it."""

    size: float = 0.0
    time_ns: int = 0


@dataclass(frozen=True)
class SharedFactors:
    """The principal components of the standardised channels.

    Attributes:
        means: The mean of each channel, shape (channel,).
        stds: The standard deviation of each channel, shape (channel,).
        loadings: The standardised response to each factor, shape (channel, factor).
        error_stds: What the factors leave of each standardised channel, shape (channel,).
        max_difference: The largest change of the first score between rows that counts as thermal.
        max_step_ns: Rows that are further apart than this have a gap between them.
    """

    means: np.ndarray
    stds: np.ndarray
    loadings: np.ndarray
    error_stds: np.ndarray
    max_difference: float
    max_step_ns: int

    @classmethod
    def fit(cls, responses: pd.DataFrame) -> Self | None:
        """Fit the factors of the reference observations, or return None if the channels share nothing."""
        means = responses.mean().to_numpy()
        stds = responses.std().where(lambda std: std > 0).to_numpy()
        sample = responses.to_numpy()[:: -(-len(responses) // MAX_FIT_ROW_COUNT)]
        standardised = np.clip(np.nan_to_num((sample - means) / stds), -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        row_count, channel_count = standardised.shape
        _, singular_values, directions = np.linalg.svd(standardised / np.sqrt(row_count), full_matrices=False)
        max_count = min(MAX_FACTOR_COUNT, max(1, channel_count // CHANNELS_PER_FACTOR))
        variances = singular_values**2
        # Each factor is compared with the noise that the factors before it leave.
        noise_variances = np.cumsum(variances[::-1])[::-1] / (channel_count - np.arange(len(variances)))
        noise_limits = noise_variances * (1 + np.sqrt(channel_count / row_count)) ** 2
        factor_count = int(np.cumprod(variances > MIN_EIGENVALUE_RATIO * noise_limits)[:max_count].sum())
        if not factor_count:
            return None

        directions = directions[:factor_count].T
        loadings = directions * singular_values[:factor_count]
        error_stds = np.maximum(np.std(standardised - standardised @ directions @ directions.T, axis=0), MIN_ERROR_STD)
        first_scores = np.nan_to_num((responses.to_numpy() - means) / stds) @ directions[:, 0] / singular_values[0]
        max_difference = max(1.0, JUMP_TO_DIFFERENCE_RATIO * float(np.std(np.diff(first_scores))))
        max_step_ns = 2 * int(np.median(np.diff(responses.index)))
        return cls(means, stds, loadings, error_stds, max_difference, max_step_ns)

    def expand_channels(self, is_included: np.ndarray) -> Self:
        """Return the factors on more channels, of which those where `is_included` is false affect no score."""

        def expand(values: np.ndarray, fill_value: float) -> np.ndarray:
            expanded = np.full((len(is_included), *values.shape[1:]), fill_value)
            expanded[is_included] = values
            return expanded

        return replace(
            self,
            means=expand(self.means, np.nan),
            stds=expand(self.stds, np.nan),
            loadings=expand(self.loadings, 0.0),
            error_stds=expand(self.error_stds, 1.0),
        )

    def compute_scores(self, values: np.ndarray) -> np.ndarray:
        """Estimate the factors in each row by Cauchy-weighted least squares, which ignores a minority that moves.

        Args:
            values: The observations, shape (time, channel).

        Returns:
            The scores, shape (time, factor). They are NaN where too few channels have readings to check each other.
        """
        standardised = (values - self.means) / self.stds
        is_known = np.isfinite(standardised)
        standardised = np.nan_to_num(standardised)
        factor_count = self.loadings.shape[1]
        products = np.einsum("cf,cg->cfg", self.loadings, self.loadings).reshape(len(self.loadings), -1)
        weights = is_known.astype(float)
        for _ in range(REWEIGHTING_COUNT):
            normal = (weights @ products).reshape(-1, factor_count, factor_count) + 1e-12 * np.eye(factor_count)
            scores = np.linalg.solve(normal, ((weights * standardised) @ self.loadings)[..., None])[..., 0]
            errors = (standardised - scores @ self.loadings.T) / (CAUCHY_WIDTH * self.error_stds)
            weights = is_known / (1 + errors**2)
        return np.where(is_known.sum(axis=1, keepdims=True) > factor_count, scores, np.nan)

    def hold_jumps(
        self, times_ns: np.ndarray, scores: np.ndarray, first_row: int, held: HeldJump, load_duration_ns: int
    ) -> tuple[np.ndarray, HeldJump]:
        """Remove from the first score the changes that are too fast to be thermal.

        Args:
            times_ns: The time of each row.
            scores: The first score of each row.
            first_row: The first row that has not been processed before.
            held: The jump that was held before that row.
            load_duration_ns: The time after a jump in which it may prove to be a passing load.

        Returns:
            The scores without the jumps, and the jump that is held after the last row.
        """
        corrected = scores - held.size
        rows = np.flatnonzero(np.isfinite(scores))
        if not len(rows):
            return corrected, held
        daily_changes = scores - np.interp(times_ns - DAY, times_ns[rows], scores[rows])
        for previous, row in pairwise(rows):
            if row < first_row:
                continue
            time_ns = int(times_ns[row])
            difference = float(scores[row] - scores[previous])
            is_new = time_ns - held.time_ns <= load_duration_ns
            limit = self.max_difference / 3 if held.size and is_new else self.max_difference
            if abs(difference) > limit and time_ns - times_ns[previous] <= self.max_step_ns:
                held = HeldJump(held.size + difference, held.time_ns if held.size else time_ns)
                is_new = time_ns - held.time_ns <= load_duration_ns
            has_returned = is_new and daily_changes[row] * held.size < MIN_RETURN_FRACTION * held.size**2
            if has_returned or abs(held.size) < self.max_difference:
                held = HeldJump()
            corrected[row] = scores[row] - held.size
        return corrected, held
