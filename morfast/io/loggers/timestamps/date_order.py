"""Detection of the order of day, month and year in a column of dates."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from morfast.errors import InputError
from morfast.io.loggers.timestamps.text import NO_TIME, TimestampTokens, parse_iso_timestamps
from morfast.periods import DAY, HOUR

DATE_ORDERS = ("dmy", "mdy", "ymd")
FILE_NAME_HINT_LENGTH = 60


def detect_date_order(batches: Iterable[pa.Array], file_name: str, column_heading: str = "") -> str:
    """Find the one date order that a column allows, reading no more batches than that takes.

    Args:
        batches: The column's text, in consecutive batches.
        file_name: The file's name, which may contain its first date.
        column_heading: The column's name, unit and stated format, which may give the order, as "dd.mm.yyyy" does.

    Returns:
        One of `DATE_ORDERS`.

    Raises:
        InputError: If several orders fit the whole column and give different dates.
    """
    hints = re.sub(r"[-_./]", "", f"{column_heading} {file_name[-FILE_NAME_HINT_LENGTH:]}".lower())
    orders = list(DATE_ORDERS)
    ambiguous_cell = None
    previous_cell = pa.array([], pa.string())
    for batch in batches:
        # The previous batch's last cell is included because midnight may fall between two batches.
        cells = pa.concat_arrays([previous_cell, batch.drop_null()])
        previous_cell = cells[-1:]
        if parse_iso_timestamps(cells[:1]):
            return "ymd"
        tokens = TimestampTokens.from_cells(cells, has_date=True)
        times_by_order = {order: tokens.to_times(order).times_ns for order in orders}
        is_dotted = any(text.is_dotted for text in tokens.dates)
        orders = _select_plausible_orders(times_by_order, hints, is_dotted)
        if len(orders) == 1 or not any(text.is_ambiguous for text in tokens.dates):
            return orders[0]
        is_different = np.any([times_by_order[order] != times_by_order[orders[0]] for order in orders], axis=0)
        if ambiguous_cell is None and is_different.any():
            ambiguous_cell = cells[is_different.argmax()].as_py()
    if ambiguous_cell:
        cause = f"the order of day and month is ambiguous in {ambiguous_cell!r}"
        raise InputError(f"{cause}; set logger.date_order to {' or '.join(orders)}")
    return orders[0]


def _select_plausible_orders(times_by_order: dict[str, np.ndarray], hints: str, is_dotted: bool) -> list[str]:
    """Select the orders that parse the most rows, and narrow them by each further criterion that one of them meets."""
    valid_times = {order: times_ns[times_ns != NO_TIME] for order, times_ns in times_by_order.items()}
    max_valid_count = max(map(len, valid_times.values()))
    orders = [order for order, times_ns in valid_times.items() if len(times_ns) == max_valid_count]
    criteria: list[Callable[[str], bool]] = [
        lambda order: _is_order_stated(order, hints),
        lambda order: _is_continuous_at_midnight(valid_times[order]),
        lambda order: _is_first_date_stated(valid_times[order], hints),
        lambda order: not _has_only_yearly_steps(valid_times[order]),
        lambda order: is_dotted and order == "dmy",
    ]
    for criterion in criteria:
        orders = list(filter(criterion, orders)) or orders
    return orders


def _is_order_stated(order: str, hints: str) -> bool:
    """Return whether `hints` contains a template in that order, such as "ddmmyyyy"."""
    return bool(re.search("+".join(order) + "y*(?<=[dy]{2})", hints))


def _is_continuous_at_midnight(times_ns: np.ndarray) -> bool:
    """Return whether the date advances by a day from 23:50 to 00:00. In the wrong order it advances by a month."""
    steps_ns = np.abs(np.diff(times_ns))
    midnight_steps_ns = steps_ns[np.diff(times_ns // DAY) != 0]
    if not len(midnight_steps_ns):
        return False
    return bool(midnight_steps_ns.min() < min(DAY, max(HOUR, 3 * np.median(steps_ns))))


def _has_only_yearly_steps(times_ns: np.ndarray) -> bool:
    """Return whether only the year of the date ever changes, as it does when the day is taken for the year."""
    dates = pd.DatetimeIndex(np.unique(times_ns // DAY).astype("M8[D]"))
    return len(dates) > 1 and dates.strftime("%m%d").nunique() == 1


def _is_first_date_stated(times_ns: np.ndarray, hints: str) -> bool:
    if not len(times_ns):
        return False
    first_date = np.datetime64(int(times_ns[0]), "ns").astype("M8[D]").item()
    return f"{first_date:%Y%m%d}" in hints
