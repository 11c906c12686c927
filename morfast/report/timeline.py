"""Binning of a record of any length into a bounded number of bins, on a time axis that skips long gaps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from morfast.periods import DAY, HOUR, MINUTE, SECOND, Period

MAX_INTERVAL_COUNT = 4
MAX_GAP_FRACTION = 0.5
"""A gap is skipped if it would take more than this fraction of the axis."""

_ROUND_BIN_WIDTHS_NS = (
    *(count * SECOND for count in (1, 2, 5, 10, 15, 20, 30)),
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 12)),
)


def merge_intervals(periods: Sequence[Period]) -> list[Period]:
    """Merge ordered periods into at most `MAX_INTERVAL_COUNT` intervals, split at gaps that would dominate the axis."""
    extent = Period.from_union(periods)
    gaps = [Period(before.end, after.start) for before, after in pairwise(periods)]
    longest_gaps = sorted(gaps, key=_get_duration_ns, reverse=True)[: MAX_INTERVAL_COUNT - 1]
    remaining_ns = _get_duration_ns(extent) - sum(map(_get_duration_ns, longest_gaps))
    intervals = []
    start_ns = extent.start
    for gap in sorted(longest_gaps):
        gap_ns = _get_duration_ns(gap)
        if gap_ns > MAX_GAP_FRACTION * (remaining_ns + gap_ns):
            intervals.append(Period(start_ns, gap.start))
            start_ns = gap.end
    intervals.append(Period(start_ns, extent.end))
    return intervals


def extend_to_end(periods: Sequence[Period], end_ns: int) -> list[Period]:
    """Add the end of the time without data that follows the last period, so that a time axis shows it.

    Args:
        periods: The ordered periods that have data.
        end_ns: The end of the axis.

    Returns:
        `periods`, and one more that ends at `end_ns` unless they reach it. It is at most a quarter as long as they
        are, so that `merge_intervals` can skip a silence that would leave no room for the data.
    """
    silence_ns = end_ns - periods[-1].end
    if silence_ns <= 0:
        return list(periods)
    duration_ns = min(silence_ns, max(sum(map(_get_duration_ns, periods)) // 4, MINUTE))
    return [*periods, Period(end_ns - duration_ns, end_ns)]


def _get_duration_ns(period: Period) -> int:
    return period.end - period.start


def _divide_rounding_up(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


@dataclass(frozen=True)
class Timeline:
    """Bins of equal width that cover each of several intervals. Bins start at multiples of their width."""

    intervals: tuple[Period, ...]
    bin_width_ns: int

    @classmethod
    def from_intervals(cls, intervals: Sequence[Period], max_bin_count: int, step_ns: int) -> Self:
        """Choose the smallest round bin width that is a multiple of the data's step.

        Args:
            intervals: The ordered intervals to cover.
            max_bin_count: The limit on the number of bins, apart from partial bins at the ends of each interval.
            step_ns: The time between rows of the data.
        """
        min_width_ns = _divide_rounding_up(sum(map(_get_duration_ns, intervals)), max_bin_count)
        for width_ns in (step_ns, *_ROUND_BIN_WIDTHS_NS):
            if width_ns >= min_width_ns and width_ns % step_ns == 0:
                return cls(tuple(intervals), width_ns)
        unit_ns = DAY if DAY % step_ns == 0 else step_ns
        return cls(tuple(intervals), _divide_rounding_up(min_width_ns, unit_ns) * unit_ns)

    def compute_bin_starts(self) -> list[np.ndarray]:
        """Compute, for each interval, the start times of its bins in nanoseconds."""
        width_ns = self.bin_width_ns
        return [
            np.arange(interval.start - interval.start % width_ns, interval.end, width_ns) for interval in self.intervals
        ]

    def compute_durations(self) -> np.ndarray:
        """Compute the nanoseconds of each bin that lie inside its interval, shape (bin,)."""
        durations = [
            np.diff([interval.start, *bin_starts[1:], interval.end])
            for interval, bin_starts in zip(self.intervals, self.compute_bin_starts(), strict=True)
        ]
        return np.concatenate(durations)


class BinnedReducer:
    """Reduces each column of a series within each bin, one block of rows at a time.

    Args:
        timeline: The bins.
        reduction: `np.fmin`, `np.fmax` or `np.add`.
    """

    def __init__(self, timeline: Timeline, reduction: np.ufunc) -> None:
        self._bin_starts = np.concatenate(timeline.compute_bin_starts())
        self._bin_width_ns = timeline.bin_width_ns
        self._reduction = reduction
        self._fill_value = 0.0 if reduction is np.add else np.nan
        self._column_indices: dict[str, int] = {}
        self._values = np.empty((len(self._bin_starts), 0))

    def add_values(self, times: np.ndarray, names: Iterable[str], values: np.ndarray) -> None:
        """Merge a block of rows into the bins. Rows outside every bin are ignored.

        Args:
            times: Ascending times in nanoseconds, shape (time,).
            names: The block's column names. A new name adds a column.
            values: The block, shape (time, name).
        """
        column_indices = self._register_columns(names)
        bin_indices = np.searchsorted(self._bin_starts, times, side="right") - 1
        is_inside = (bin_indices >= 0) & (times < self._bin_starts[bin_indices] + self._bin_width_ns)
        if not is_inside.any():
            return
        occupied_bins, first_rows = np.unique(bin_indices[is_inside], return_index=True)
        block_result = self._reduction.reduceat(values[is_inside], first_rows)
        cells = np.ix_(occupied_bins, column_indices)
        self._values[cells] = self._reduction(self._values[cells], block_result)

    def to_dataframe(self) -> pd.DataFrame:
        """Return the result, shape (bin, name), indexed by bin start. An empty bin is NaN, or 0 in a sum."""
        return pd.DataFrame(self._values, self._bin_starts, list(self._column_indices))

    def _register_columns(self, names: Iterable[str]) -> np.ndarray:
        """Add a column for each new name, and return the column index of every name."""
        indices = [self._column_indices.setdefault(name, len(self._column_indices)) for name in names]
        new_column_count = len(self._column_indices) - self._values.shape[1]
        if new_column_count:
            self._values = np.pad(self._values, ((0, 0), (0, new_column_count)), constant_values=self._fill_value)
        return np.array(indices, int)


class BinnedMean:
    """Averages each column of a series within each bin, ignoring NaN, one block of rows at a time.

    Attributes:
        sums: The sums behind the means.
    """

    def __init__(self, timeline: Timeline) -> None:
        self.sums = BinnedReducer(timeline, np.add)
        self._counts = BinnedReducer(timeline, np.add)

    def add_values(self, times: np.ndarray, names: Sequence[str], values: np.ndarray) -> None:
        """Merge a block of rows into the bins. Rows outside every bin are ignored.

        Args:
            times: Ascending times in nanoseconds, shape (time,).
            names: The block's column names. A new name adds a column.
            values: The block, shape (time, name).
        """
        self.sums.add_values(times, names, np.nan_to_num(values.astype(float)))
        self._counts.add_values(times, names, np.isfinite(values).astype(float))

    def to_dataframe(self) -> pd.DataFrame:
        """Return the means, shape (bin, name), indexed by bin start. An empty bin is NaN."""
        return self.sums.to_dataframe() / self._counts.to_dataframe()
