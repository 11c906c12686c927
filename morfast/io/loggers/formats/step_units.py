"""The unit of the abscissa in formats that state a start and a step for each channel."""

import re

from morfast.io.loggers.column_names import TIME_UNITS_NS, find_time_unit_ns, is_time_name
from morfast.periods import SECOND


def parse_step_unit_ns(label: str) -> int | None:
    """Return the duration of the unit that `label` states, or None if it is not a unit of time.

    Args:
        label: A unit such as "ms" or "[s]", or a title such as "Time (ms)". A blank label means seconds.
    """
    unit = re.sub(r"[\s\[\]().]", "", label).casefold()
    if not unit:
        return SECOND
    if is_time_name(label):
        return find_time_unit_ns(label) or SECOND
    return TIME_UNITS_NS.get(unit)
