"""The recent residuals of every channel, the tolerances that they are held to, and measurements of their shape."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from morfast.names import is_mode_name
from morfast.periods import DAY
from morfast.trends.fitting import JUMP_ROW_COUNT
from morfast.trends.model import Prediction, TrendModel

TESTS_PER_YEAR = 365
"""A change must last a day, so each channel has this many chances of a false alarm in a year."""
MIN_TOLERANCE_STDS = 3.5
"""A shift must also exceed this many single-row errors, so that it keeps nearly every row beyond half of it."""
ALLOWANCE_STDS = 5.0
"""Allowances are bounds, not estimates, so their multiple does not depend on the length of the reference."""
JUMP_STDS = 5.0
JUMP_DRIVEN_FRACTION = 0.5
"""The residual may jump by this fraction of a simultaneous jump of the prediction."""

MIN_STEP_FRACTION = 0.75
"""A change is a step if this fraction of it happens within `JUMP_ROW_COUNT` rows."""
TYPICAL_STEP_QUANTILE = 0.9
MIN_GAP_RATIO = 1.5
"""A channel has a gap where its step exceeds that quantile of its steps by this ratio."""
WITNESS_ERROR_PROBABILITY = 0.005
"""The probability that some other channel seems by chance to have stepped with a faulty gauge."""

SENSITIVITY_DAY_COUNT = 3
MIN_SENSITIVITY_ROW_COUNT = 4
GAIN_BOUNDS = (-0.4, 1.0)
"""The relative change of the daily response that sun and season can cause. Sunshine mostly adds to it."""


class Step(NamedTuple):
    """The time of the first row after a step, and the level before it."""

    time_ns: int
    level_before: float


@dataclass(frozen=True)
class Residuals:
    """The rows of one window and of the days before it. Matrices have shape (time, channel).

    Attributes:
        model: The model.
        times_ns: The time of each row.
        first_row: The first row of the window itself.
        values: Observed minus expected. NaN is a row that is not tested.
        prediction: The prediction of each row.
        tolerances: The shift from zero that a sound structure does not sustain.
        jump_tolerances: The same for a shift from the level just before.
    """

    model: TrendModel
    times_ns: np.ndarray
    first_row: int
    values: np.ndarray
    prediction: Prediction
    tolerances: np.ndarray
    jump_tolerances: np.ndarray

    def get_column(self, index: int, last_row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the times and the residuals of a channel's tested rows, up to and including `last_row`."""
        rows = np.flatnonzero(np.isfinite(self.values[: last_row + 1, index]))
        return self.times_ns[rows], self.values[rows, index]

    def find_jumps(self) -> np.ndarray:
        """Return whether each row of the window differs from the `JUMP_ROW_COUNT`th tested row before it."""
        is_tested = np.isfinite(self.values)
        tested_rows = np.argsort(~is_tested, axis=0, kind="stable")
        ranks = np.cumsum(is_tested, axis=0)[self.first_row :] - 1
        earlier_rows = np.take_along_axis(tested_rows, np.maximum(ranks - JUMP_ROW_COUNT, 0), axis=0)
        rows = slice(self.first_row, None)
        change = self.values[rows] - np.take_along_axis(self.values, earlier_rows, axis=0)
        driven_change = self.prediction.driven[rows] - np.take_along_axis(self.prediction.driven, earlier_rows, axis=0)
        return np.abs(change) > self.jump_tolerances[rows] + JUMP_DRIVEN_FRACTION * np.abs(driven_change)

    def compute_level_before(self, index: int, row: int) -> float:
        """Return a channel's median residual in the day before `row`, or in its last few rows if they span more."""
        times_ns, values = self.get_column(index, row - 1)
        count = max(int(np.sum(times_ns >= self.times_ns[row] - DAY)), 2 * JUMP_ROW_COUNT - 1)
        return float(np.median(values[-count:])) if len(values) else 0.0

    def find_step(self, index: int, last_row: int, anchor: float, start_ns: int) -> Step | None:
        """Locate the step that explains a channel's shift, or return None if the shift was gradual.

        Args:
            index: The channel.
            last_row: The last row that may be read.
            anchor: The level that the shift is measured from.
            start_ns: The time at which the shift exceeded the tolerance.
        """
        times_ns, values = self.get_column(index, last_row)
        if len(values) < 2:
            return None
        latest_count = max(1, int(np.sum(times_ns >= start_ns)) // 4)
        shift = float(np.median(values[-latest_count:])) - anchor
        # The maximum-likelihood change point maximises the standardised cumulative sum.
        counts = np.arange(1, len(values))
        sums = np.cumsum(values - values.mean())[:-1]
        split = 1 + int(np.argmax(-np.sign(shift) * sums / np.sqrt(counts * (len(values) - counts))))
        contrast, lasting_shift = (np.sign(shift) * size for size in _measure_step(values, split))
        noise = min(self.model.statistics.difference_std[index], abs(shift) / 4)
        if min(contrast + noise, lasting_shift) < MIN_STEP_FRACTION * abs(shift):
            return None
        return Step(int(times_ns[split]), float(np.median(values[:split])))

    def follows_channel_gap(self, index: int, last_row: int, time_ns: int) -> bool:
        """Return whether a channel was absent, while others were logged, just before `time_ns`, as if replaced."""
        times_ns, _ = self.get_column(index, last_row)
        split = int(np.searchsorted(times_ns, time_ns))
        steps_ns = np.diff(times_ns)
        typical_step_ns = np.quantile(np.delete(steps_ns, split - 1), TYPICAL_STEP_QUANTILE, method="lower")
        is_in_gap = (self.times_ns > times_ns[split - 1]) & (self.times_ns < time_ns)
        return bool(steps_ns[split - 1] > MIN_GAP_RATIO * typical_step_ns and np.isfinite(self.values[is_in_gap]).any())

    def has_step_witness(self, index: int, last_row: int, time_ns: int) -> bool:
        """Return whether a channel other than `index` stepped at `time_ns`, even within its tolerance."""
        statistics = self.model.statistics
        threshold = -ndtri(WITNESS_ERROR_PROBABILITY / len(self.model.channels) / 2)
        for other in range(len(self.model.channels)):
            times_ns, values = self.get_column(other, last_row)
            split = int(np.searchsorted(times_ns, time_ns))
            if other == index or not 0 < split < len(values):
                continue
            contrast, lasting_shift = _measure_step(values, split)
            row = np.searchsorted(self.times_ns, times_ns[split])
            limit = threshold * np.hypot(statistics.difference_std[other], self.prediction.frost_std[row, other])
            if abs(contrast) > max(limit, statistics.min_change[other] / 2) and lasting_shift / contrast > 0.5:
                return True
        return False

    def measure_sensitivity_changes(self) -> np.ndarray:
        """Compare the daily response to the inputs with the model's, on each of the days before the window.

        Returns:
            For each channel, the root mean square response that was gained, or lost if it is negative. It is zero
            unless every day is beyond `GAIN_BOUNDS` on the same side, and beyond the noise.
        """
        statistics = self.model.statistics
        end_ns = self.times_ns[self.first_row] // DAY * DAY
        changes = []
        for day in range(SENSITIVITY_DAY_COUNT):
            rows = slice(*np.searchsorted(self.times_ns, [end_ns - (day + 1) * DAY, end_ns - day * DAY]))
            is_used = np.isfinite(self.values[rows]) & (self.prediction.frost_std[rows] == 0)
            row_counts = np.maximum(is_used.sum(axis=0), 1)
            driven = np.where(is_used, self.prediction.driven[rows], 0)
            swing = is_used * (driven - driven.sum(axis=0) / row_counts)
            swing_variance = np.maximum(np.sum(swing**2, axis=0) / row_counts, np.finfo(float).tiny)
            gain = np.sum(swing * np.nan_to_num(self.values[rows]), axis=0) / row_counts / swing_variance
            change = gain * np.sqrt(swing_variance)
            is_large = np.abs(change) > np.maximum(MIN_TOLERANCE_STDS * statistics.intraday_std, statistics.min_change)
            is_outside = (gain < GAIN_BOUNDS[0]) | (gain > GAIN_BOUNDS[1])
            changes.append(np.where(is_large & is_outside & (row_counts >= MIN_SENSITIVITY_ROW_COUNT), change, 0))
        is_consistent = np.abs(np.sign(changes).sum(axis=0)) == SENSITIVITY_DAY_COUNT
        return np.where(is_consistent & ~self.model.is_young, np.mean(changes, axis=0), 0)


def compute_tolerances(
    model: TrendModel, prediction: Prediction, false_alarms_per_year: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the tolerances of a shift from zero and of a jump, each of shape (time, channel).

    The false-alarm rate is divided between all channels and days (Bonferroni), and the quantile is Student's, because
    a reference holds few independent days.

    Args:
        model: The model.
        prediction: Its prediction.
        false_alarms_per_year: The rate for the whole structure.
    """
    statistics = model.statistics
    probability = false_alarms_per_year / TESTS_PER_YEAR / len(model.channels)
    quantiles = -stdtrit(statistics.degrees_of_freedom, probability / 2)
    floors = np.maximum(MIN_TOLERANCE_STDS * statistics.error_std, statistics.min_change)
    noise = np.maximum(quantiles * statistics.daily_std, floors)
    variance = noise**2 + (quantiles * prediction.coefficient_std) ** 2
    tolerances = np.sqrt(variance + (ALLOWANCE_STDS * prediction.allowance_std) ** 2)
    # With no thermometer, a frequency's daily error is the seasons, which cannot jump.
    is_seasonal = np.array([is_mode_name(name) and not model.has_thermometer for name in model.channels])
    intraday_floors = np.maximum(MIN_TOLERANCE_STDS * statistics.intraday_std, statistics.min_change)
    jump_noise = np.maximum(np.where(is_seasonal, intraday_floors, noise), JUMP_STDS * statistics.difference_std)
    return tolerances, np.hypot(jump_noise, ALLOWANCE_STDS * prediction.frost_std)


def _measure_step(values: np.ndarray, split: int) -> tuple[float, float]:
    """Return the difference across `split` of the medians of the adjacent rows, and of all rows."""
    before, after = values[:split], values[split:]
    contrast = np.median(after[:JUMP_ROW_COUNT]) - np.median(before[-JUMP_ROW_COUNT:])
    return float(contrast), float(np.median(after) - np.median(before))
