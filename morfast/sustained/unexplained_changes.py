"""Follows each change that is neither a load nor thermal, until it returns or has been reported.

Every decision reads only the rows up to its own, so a back-fill and a live run raise at the same row.
"""

import numpy as np

from morfast.periods import DAY, MINUTE, Period
from morfast.sustained.change_records import ChangeState, UnexplainedChange
from morfast.sustained.residuals import BaselineHistory, SpanTest, compare_spans, count_offsets, fit_residuals
from morfast.sustained.shapes import GaugeShapes

MIN_LONE_DURATION_NS = 10 * MINUTE
MIN_LONE_RATIO = 1.3
"""A lone change is confirmed at this many bounds. A smaller one that returns shows that gauge's thermal response."""
SEVERE_RATIO = 2.0
"""A shared change of this many bounds is confirmed once it has outlasted a load. A smaller one must last a day."""
RETURN_FRACTION = 0.5
"""A change has returned when it falls below this fraction of its largest size."""
REVERSIBLE_SIZE_RATIO = 2.0
"""A gauge that has moved alone and returned, as one in the sun does, must move this many times as far next time."""
ONSET_FRACTION = 0.1
"""The onset is the last row at which the change was below this fraction of its size at detection."""


class ChangeTracker:
    """Advances the state through the rows of one period.

    Args:
        history: The baselines from `LOOK_BACK_NS` before the period.
        shapes: The shapes of load and drift.
        state: The state at the start of the period, which is updated in place.
        load_duration_ns: A change of several gauges that ends within this time is a load.
    """

    def __init__(
        self, history: BaselineHistory, shapes: GaugeShapes, state: ChangeState, load_duration_ns: int
    ) -> None:
        self._history = history
        self._shapes = shapes
        self._state = state
        self._load_duration_ns = load_duration_ns
        self._tests = compare_spans(history, shapes)
        self._offset_counts = count_offsets(history)

    def process_period(self, period: Period) -> None:
        """Process the rows within `period`."""
        # The last column is the ratio of a shared change.
        ratios = np.array([np.column_stack([test.lone_ratios, test.shared_ratios]) for test in self._tests])
        max_ratios = ratios.max(axis=0)
        gauges = [*range(len(self._shapes.scale)), None]
        for row in range(*np.searchsorted(self._history.times_ns, [period.start, period.end])):
            for change in self._state.list_open_changes():
                self._update_change(change, row, float(max_ratios[row, gauges.index(change.gauge)]))
            for column in np.flatnonzero(max_ratios[row] > 1):
                if all(change.gauge != gauges[column] for change in self._state.list_open_changes()):
                    self._open_change(gauges[column], row, self._tests[ratios[:, row, column].argmax()])

    def _measure_sizes(self, gauge: int | None, changes: np.ndarray) -> np.ndarray:
        """Measure the shared residuals if `gauge` is None, or else that gauge's lone change, shape (row, gauge)."""
        fit = fit_residuals(changes, self._shapes)
        return fit.residuals if gauge is None else fit.lone_changes * (np.arange(changes.shape[1]) == gauge)

    def _open_change(self, gauge: int | None, row: int, test: SpanTest) -> None:
        first_row = test.first_rows[row]
        has_same_offset = self._offset_counts[row] == self._offset_counts[first_row]
        anchor = np.where(has_same_offset, self._history.baselines[first_row], np.nan)
        sizes = self._measure_sizes(gauge, self._history.baselines[first_row : row + 1] - anchor)
        size = sizes[-1]
        if gauge is not None and abs(size[gauge]) < REVERSIBLE_SIZE_RATIO * self._state.reversible_sizes[gauge]:
            return
        onset_row = first_row + np.flatnonzero(sizes @ size <= ONSET_FRACTION * size @ size)[-1]
        onset_ns, time_ns = self._history.times_ns[[onset_row, row]].tolist()
        self._state.changes.append(UnexplainedChange(gauge, onset_ns, time_ns, time_ns, anchor, size))

    def _update_change(self, change: UnexplainedChange, row: int, ratio: float) -> None:
        time_ns = int(self._history.times_ns[row])
        has_same_offset = self._offset_counts[row] == self._offset_counts[max(row - 1, 0)]
        change.anchor = np.where(has_same_offset, change.anchor, np.nan)
        size = self._measure_sizes(change.gauge, self._history.baselines[row : row + 1] - change.anchor)[0]
        # Only the gauges that are tested in this row can show a return.
        largest = change.size * (size != 0)
        if size @ largest < RETURN_FRACTION * largest @ largest:
            change.cleared_ns = time_ns
            if change.gauge is not None:
                self._state.reversible_sizes[change.gauge] = abs(change.size[change.gauge])
            return
        if size @ size > change.size @ change.size:
            change.size = size
        change.ratio = max(change.ratio, ratio)
        if ratio > 1:
            change.last_excess_ns = time_ns
        if change.raised_ns is None and largest.any() and self._is_confirmed(change, time_ns, ratio):
            change.raised_ns = time_ns
        if time_ns - change.last_excess_ns > DAY:
            change.cleared_ns = time_ns

    def _is_confirmed(self, change: UnexplainedChange, time_ns: int, ratio: float) -> bool:
        duration_ns = time_ns - change.start_ns
        if change.gauge is not None:
            return ratio > MIN_LONE_RATIO and duration_ns >= MIN_LONE_DURATION_NS
        return duration_ns >= self._load_duration_ns and (change.ratio >= SEVERE_RATIO or duration_ns >= DAY)
