"""Conversion of a logger's local time to UTC, across both daylight-saving transitions."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from morfast.errors import InputError
from morfast.io.loggers.timestamps.text import NO_TIME
from morfast.periods import DAY, HOUR, MINUTE, SECOND, format_time
from morfast.signals.timestamps import find_runs

TRANSITION_RESOLUTION_NS = 15 * MINUTE
"""Offsets change only at a multiple of this, so one lookup serves all rows of a quarter of an hour."""

_FIXED_OFFSET_ADVICE = "if the logger uses one UTC offset all year, set timezone to that offset, such as +01:00"


class _TransitionOffsets(NamedTuple):
    """Each row's UTC offset by the rules before and after a transition (`fold` 0 and 1 in PEP 495).

    The two differ only in a skipped or a repeated hour.
    """

    before_ns: np.ndarray
    after_ns: np.ndarray

    @property
    def is_skipped(self) -> np.ndarray:
        return self.before_ns < self.after_ns

    @property
    def is_repeated(self) -> np.ndarray:
        return self.before_ns > self.after_ns


class LocalTimeConverter:
    """Converts the local timestamps of one table to UTC. The order of the rows resolves the repeated hour.

    Args:
        zone: The logger's time zone.
        iter_local_times: Returns all local times of the table again, in batches. It is called only if a time falls
            in a repeated hour.
        add_warning: Records a warning.
    """

    def __init__(
        self, zone: tzinfo, iter_local_times: Callable[[], Iterable[np.ndarray]], add_warning: Callable[[str], None]
    ) -> None:
        self._zone = zone
        self._iter_local_times = iter_local_times
        self._add_warning = add_warning
        self._rows_after_transition: np.ndarray | None = None

    def to_utc(
        self, local_times_ns: np.ndarray, first_row: int, format_location: Callable[[int], str] | None
    ) -> np.ndarray:
        """Convert one batch.

        Args:
            local_times_ns: Local times in nanoseconds since 1970, or `NO_TIME`, shape (row,).
            first_row: The index of the batch's first row within the table.
            format_location: Describes a row for an error message, or is None if the times are not those of rows.

        Returns:
            The UTC times, shape (row,).

        Raises:
            InputError: If a time does not exist in the zone, or is ambiguous and the other rows do not resolve it.
        """
        offsets = self._look_up_offsets(local_times_ns)
        if offsets.is_skipped.any():
            row = int(offsets.is_skipped.argmax())
            raise InputError(
                f"{_format_local_time(local_times_ns[row])} does not exist in {self._zone}, because daylight saving "
                f"time starts then; {_FIXED_OFFSET_ADVICE}",
                location=format_location(first_row + row) if format_location else None,
            )
        if not offsets.is_repeated.any():
            return local_times_ns - offsets.before_ns
        if self._rows_after_transition is None:
            self._rows_after_transition = self._find_rows_after_transition()
        is_after = np.isin(first_row + np.arange(len(local_times_ns)), self._rows_after_transition)
        return local_times_ns - np.where(is_after, offsets.after_ns, offsets.before_ns)

    def follows_transition(self, local_times_ns: np.ndarray, stated_offset_ns: int) -> bool:
        """Return whether a clock jumps just where the zone changes from or to the offset that its file states.

        Args:
            local_times_ns: Local times in nanoseconds since 1970, in the order of the rows, shape (row,).
            stated_offset_ns: The UTC offset that the file states for all of them.
        """
        steps_ns = np.diff(local_times_ns)
        if not len(steps_ns):
            return False
        jumps_ns = steps_ns - int(np.median(steps_ns))
        rows = np.flatnonzero(np.abs(np.abs(jumps_ns) - HOUR) < MINUTE)
        if not len(rows):
            return False
        before_ns = self._look_up_offsets(local_times_ns[rows]).before_ns
        after_ns = self._look_up_offsets(local_times_ns[rows + 1]).after_ns
        is_stated = (before_ns == stated_offset_ns) | (after_ns == stated_offset_ns)
        return bool((is_stated & (np.abs(after_ns - before_ns - jumps_ns[rows]) < MINUTE)).any())

    def _look_up_offsets(self, local_times_ns: np.ndarray) -> _TransitionOffsets:
        run_starts, run_lengths = find_runs(local_times_ns // TRANSITION_RESOLUTION_NS)
        before_ns = np.zeros(len(run_starts), np.int64)
        after_ns = np.zeros(len(run_starts), np.int64)
        for index, time_ns in enumerate(local_times_ns[run_starts].tolist()):
            if time_ns != NO_TIME:
                time = datetime(1970, 1, 1, tzinfo=self._zone) + timedelta(seconds=time_ns // SECOND)
                before_ns[index] = _get_utc_offset_ns(time)
                after_ns[index] = _get_utc_offset_ns(time.replace(fold=1))
        return _TransitionOffsets(np.repeat(before_ns, run_lengths), np.repeat(after_ns, run_lengths))

    def _find_rows_after_transition(self) -> np.ndarray:
        """Return the indices of the rows that were logged in the second occurrence of a repeated hour."""
        row_batches = []
        time_batches = []
        batch_endpoints_ns: list[int] = []
        first_row = 0
        for local_times_ns in self._iter_local_times():
            is_repeated = self._look_up_offsets(local_times_ns).is_repeated
            row_batches.append(first_row + np.flatnonzero(is_repeated))
            time_batches.append(local_times_ns[is_repeated])
            valid_times_ns = local_times_ns[local_times_ns != NO_TIME]
            batch_endpoints_ns += [*valid_times_ns[:1], *valid_times_ns[-1:]]
            first_row += len(local_times_ns)
        rows = np.concatenate(row_batches)
        times_ns = np.concatenate(time_batches)

        ends_before_start = batch_endpoints_ns[-1] < batch_endpoints_ns[0] - HOUR
        if ends_before_start or _is_mostly_decreasing(times_ns):
            rows = rows[::-1]
            times_ns = times_ns[::-1]

        # A long file may contain the transitions of several years.
        boundaries = np.flatnonzero(np.abs(np.diff(times_ns)) > DAY) + 1
        rows_after = []
        for hour_rows, hour_times_ns in zip(np.split(rows, boundaries), np.split(times_ns, boundaries), strict=True):
            count = self._count_rows_before_transition(hour_times_ns, min(batch_endpoints_ns), max(batch_endpoints_ns))
            rows_after.append(hour_rows[count:])
        return np.concatenate(rows_after)

    def _count_rows_before_transition(self, times_ns: np.ndarray, table_start_ns: int, table_end_ns: int) -> int:
        """Count how many of the times in one repeated hour belong to its first occurrence."""
        steps_ns = np.diff(times_ns)
        # An hourly log shows the transition as two equal times, and any other log as a step backwards.
        if len(steps_ns) and (steps_ns.min() < -MINUTE or steps_ns.tolist() == [0]):
            return int(steps_ns.argmin()) + 1
        has_earlier_rows = table_start_ns < times_ns.min()
        has_later_rows = table_end_ns > times_ns.max()
        first_time = _format_local_time(times_ns[0])
        if not has_earlier_rows and not has_later_rows:
            raise InputError(
                f"{first_time} occurs twice in {self._zone}, and no other row shows which is meant; "
                f"concatenate the file with the adjacent ones or, {_FIXED_OFFSET_ADVICE}"
            )
        if has_earlier_rows and has_later_rows:
            self._add_warning(
                f"the hour from {first_time} occurs twice in {self._zone} but is logged once; {_FIXED_OFFSET_ADVICE}"
            )
        return len(times_ns) if has_earlier_rows else 0


def _get_utc_offset_ns(time: datetime) -> int:
    offset = time.utcoffset() or timedelta()
    return int(offset.total_seconds()) * SECOND


def _is_mostly_decreasing(times_ns: np.ndarray) -> bool:
    # One step backwards is the transition itself.
    return np.sign(np.diff(times_ns)).sum() < -1


def _format_local_time(time_ns: int) -> str:
    return format_time(int(time_ns)).replace("T", " ").removesuffix("Z")
