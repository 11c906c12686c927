"""Extraction of a recording's start and rate from its header, its attributes or its file name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from itertools import combinations

from morfast.errors import InputError
from morfast.io.loggers.column_names import find_time_unit_ns
from morfast.io.tables.cell_parsing import classify_cell
from morfast.names import normalise_name
from morfast.periods import SECOND
from morfast.signals.timestamps import round_step

MIN_ROUNDED_STEP_DIGITS = 4
"""A step with this many significant digits is taken to be a rounded value, and one with fewer to be exact."""

_START_KEY = re.compile(r"\w*(?:start|begin|trigger)\w*|t0")
_DATE_KEY = re.compile(r"date|datum|datetime|timestamp|time|zeit|uhrzeit")
_RATE_KEY = re.compile(
    r"(?:fs|sr|rate|freq|frequency|(?:sampl|scan|abtast|mess|acquisition)\w*(?:rate|freq|frequency|frequenz))k?(?:hz)?"
)
_STEP_KEY = re.compile(r"(?:dt|delta[tx]|timestep|(?:sampl\w*|scan|time|log\w*)?interval|sampl\w*period)(?:m?s|sec)?")
_QUANTITY = re.compile(r"\s*(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)\s*(?P<unit>[^\d\s]*)\s*", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d+:[\d:.,]+ ?([AP]M)?", re.IGNORECASE)
_EPOCH_COUNT = re.compile(r"\d{5,}(\.\d+)?(e\+\d+)?")


def find_stated_start(metadata: Mapping[str, str]) -> str | None:
    """Return the start as the file writes it: a date with a time, or a number such as seconds since 1970."""
    for key_pattern in (_START_KEY, _DATE_KEY):
        values = [value for key, value in metadata.items() if key_pattern.fullmatch(normalise_name(key))]
        timestamps = [value for value in values if classify_cell(value) == "timestamp"]
        times_of_day = list(filter(_TIME_OF_DAY.fullmatch, timestamps))
        dates = [value for value in timestamps if value not in times_of_day]
        dates_with_time = [value for value in dates if re.search(r":|\dT\d", value)]
        if dates_with_time:
            return dates_with_time[0]
        # A date alone means midnight only if its key calls it the start.
        if dates and (times_of_day or key_pattern is _START_KEY):
            return " ".join(dates[:1] + times_of_day[:1])
        epoch_counts = list(filter(_EPOCH_COUNT.fullmatch, values))
        if epoch_counts:
            return epoch_counts[0]
    return None


def find_stated_step_ns(metadata: Mapping[str, str]) -> float | None:
    """Return the sampling step that `metadata` states as a rate or as an interval, or None if it states none."""
    for key, value in metadata.items():
        quantity = _QUANTITY.fullmatch(value)
        if quantity is None:
            continue
        number = float(quantity["number"].replace(",", "."))
        if number == 0:
            continue
        if _RATE_KEY.fullmatch(normalise_name(key)):
            hertz_per_unit = 1000 if "khz" in (key + quantity["unit"]).lower() else 1
            return SECOND / number / hertz_per_unit
        if _STEP_KEY.fullmatch(normalise_name(key)):
            step_ns = number * (find_time_unit_ns(quantity["unit"], key) or SECOND)
            digit_count = _count_significant_digits(quantity["number"])
            if digit_count < MIN_ROUNDED_STEP_DIGITS:
                return step_ns
            # A stated 3.333 ms means 300 Hz. Taken literally, it would make the times drift.
            return round_step(step_ns, 5 * 10.0**-digit_count)
    return None


def parse_start_from_file_name(file_name: str, time_format: str) -> str:
    """Find a time in the last component of a file's name.

    Args:
        file_name: A path or URL.
        time_format: The `strptime` pattern in `logger.start`.

    Returns:
        The time in the longest substring that matches, as ISO 8601.

    Raises:
        InputError: If no substring matches.
    """
    base_name = re.split(r"[/\\]", file_name)[-1]
    # A substring may start and end anywhere but between two digits.
    boundaries = [match.start() for match in re.finditer(r"(?<!\d)|(?!\d)", base_name)]
    substrings = [base_name[start:end] for start, end in combinations(boundaries, 2)]
    for substring in sorted(substrings, key=len, reverse=True):
        with suppress(ValueError, re.error):
            return datetime.strptime(substring, time_format).isoformat()
    raise InputError(f"the file's name contains no time of the form {time_format}, which logger.start requires")


def _count_significant_digits(number: str) -> int:
    mantissa = number.lower().partition("e")[0]
    return len(re.sub(r"\D", "", mantissa).strip("0"))
