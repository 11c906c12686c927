"""The tables of the transaction log of readings that hold windows: one table for each sampling interval."""

from typing import NamedTuple, Self

from morfast.periods import DAY, HOUR, MINUTE, Period
from morfast.store.backend.transaction_log import LogSnapshot
from morfast.store.series import WindowRow, format_row_key, list_window_rows

MAX_WINDOW_SAMPLES = 40_000
"""Small enough to rewrite a window whenever a live file grows, and large enough that a year has few windows."""

WINDOW_WIDTHS_NS = (MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 4 * HOUR, DAY, 8 * DAY, 32 * DAY)

_TABLE_NAME_PREFIX = "step_ns="


def find_window_period(time_ns: int, step_ns: int) -> Period:
    """Return the period of the window that contains a time.

    Args:
        time_ns: The time, in nanoseconds since 1970.
        step_ns: The sampling interval, which determines the window's width.
    """
    max_width_ns = MAX_WINDOW_SAMPLES * step_ns
    width_ns = max((width_ns for width_ns in WINDOW_WIDTHS_NS if width_ns <= max_width_ns), default=MINUTE)
    start_ns = time_ns - time_ns % width_ns
    return Period(start_ns, start_ns + width_ns)


def format_table_name(step_ns: int) -> str:
    """Return the name of the table of windows whose sampling interval is `step_ns`."""
    return f"{_TABLE_NAME_PREFIX}{step_ns}"


def list_steps(snapshot: LogSnapshot) -> list[int]:
    """List the sampling intervals that have readings, in nanoseconds, shortest first."""
    with snapshot.lock:
        names = [name for name, rows in snapshot.tables.items() if rows and name.startswith(_TABLE_NAME_PREFIX)]
    return sorted(int(name.removeprefix(_TABLE_NAME_PREFIX)) for name in names)


class WindowKey(NamedTuple):
    """The address of a window of readings in the log: its sampling interval, and its key in that interval's table."""

    step_ns: int
    row_key: str

    @classmethod
    def from_time(cls, time_ns: int, step_ns: int) -> Self:
        """Return the key of the window that contains a time.

        Args:
            time_ns: The time, in nanoseconds since 1970.
            step_ns: The sampling interval.
        """
        return cls(step_ns, format_row_key(find_window_period(time_ns, step_ns).start))

    @property
    def table_name(self) -> str:
        """The name of the table that holds the window's row."""
        return format_table_name(self.step_ns)

    def find_row(self, snapshot: LogSnapshot) -> WindowRow | None:
        """Return the window's row in `snapshot`, or None if the window does not exist."""
        return snapshot.get_table(self.table_name).get(self.row_key)


def find_reading_windows(snapshot: LogSnapshot, period: Period) -> dict[WindowKey, WindowRow]:
    """Find the windows of every sampling interval that overlap a period.

    Args:
        snapshot: The tables of the transaction log of readings.
        period: The period to search.

    Returns:
        The windows' rows by key, in order of sampling interval and then of time.
    """
    return {
        WindowKey(step_ns, format_row_key(row["start"])): row
        for step_ns in list_steps(snapshot)
        for row in list_window_rows(snapshot, format_table_name(step_ns), period)
    }
