"""Parsing of times that are written as numbers. Between 1990 and 2070, each encoding has a distinct range."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morfast.io.loggers.column_names import MICROSECOND_NS, MILLISECOND_NS
from morfast.io.loggers.column_values import to_numpy_floats
from morfast.io.loggers.timestamps.text import NO_TIME, ParsedTimes, parse_timestamps, to_nanoseconds
from morfast.periods import DAY, HOUR, MINUTE, SECOND

MAX_MAGNITUDE_NS = 7e18
MAX_MONTHS_FROM_1970 = 2700
"""Both limits hold times within the range of int64 nanoseconds."""


class NumericTimeEncoding(NamedTuple):
    """A way of writing an absolute time as one number.

    Attributes:
        name: The description that `morfast inspect` shows.
        minimum: The value for about 1990.
        maximum: The value for about 2070.
        unit_ns: The duration of one unit, or None if the number is the digits of a date.
        value_at_1970: The value for 1970-01-01.
        is_local: Whether a count of units denotes local time rather than UTC.
    """

    name: str
    minimum: float
    maximum: float
    unit_ns: int | None
    value_at_1970: int = 0
    is_local: bool = False


NUMERIC_TIME_ENCODINGS = [
    NumericTimeEncoding("Excel days", 32874, 62000, DAY, value_at_1970=25569, is_local=True),
    NumericTimeEncoding("MATLAB days", 726834, 756000, DAY, value_at_1970=719529, is_local=True),
    NumericTimeEncoding("yyyymmdd", 19900101, 20700101, None),
    NumericTimeEncoding("yyyymmddHHMM", 19900101e4, 20700101e4, None),
    NumericTimeEncoding("yyyymmddHHMMSS", 19900101e6, 20700101e6, None),
    NumericTimeEncoding("yyyymmddHHMMSS and milliseconds", 19900101e9, 20700101e9, None),
    NumericTimeEncoding("LabVIEW seconds since 1904", 3.0e9, 5.2e9, SECOND, value_at_1970=2082844800),
    NumericTimeEncoding("seconds since 1970", 6.3e8, 3.0e9, SECOND),
    NumericTimeEncoding("milliseconds since 1970", 6.3e11, 3.0e12, MILLISECOND_NS),
    NumericTimeEncoding("microseconds since 1970", 6.3e14, 3.0e15, MICROSECOND_NS),
    NumericTimeEncoding("nanoseconds since 1970", 6.3e17, 3.0e18, 1),
]


def detect_time_encoding(value: float, unit_ns: int | None) -> NumericTimeEncoding | None:
    """Find the encoding in whose range a number lies.

    Args:
        value: A typical value of the column.
        unit_ns: The duration of the column's stated unit, or None if it states none.

    Returns:
        The encoding, or None for a time that is counted from the start of the recording.
    """
    for encoding in NUMERIC_TIME_ENCODINGS:
        if encoding.minimum <= value < encoding.maximum and unit_ns in (None, encoding.unit_ns):
            return encoding
    return None


def parse_numeric_times(cells: pa.Array, encoding: NumericTimeEncoding, decimal: str | None) -> ParsedTimes:
    """Parse a column of absolute times that are written as numbers.

    Args:
        cells: Numbers, or their text, shape (row,).
        encoding: What the numbers count.
        decimal: The decimal mark of text cells, or None if it is unknown.
    """
    exceeds_float_precision = encoding.minimum > 1e16
    if exceeds_float_precision and pa.types.is_string(cells.type):
        digits = pc.utf8_trim_whitespace(cells)
        fits_int64 = pc.match_substring_regex(digits, r"^[1-8]?\d{1,18}$")
        cells = pc.if_else(fits_int64, digits, None).cast(pa.int64())
    if encoding.unit_ns is None:
        digits = cells if cells.type == pa.string() else cells.cast(pa.int64(), safe=False).cast(pa.string())
        with_milliseconds = pc.utf8_rpad(digits, len("yyyymmddHHMMSSfff"), "0")
        return parse_timestamps(pc.replace_substring_regex(with_milliseconds, r"^(\d{14})(\d{3})$", r"\1.\2"), "ymd")
    if encoding.unit_ns == 1 and pa.types.is_integer(cells.type):
        return ParsedTimes(to_nanoseconds(cells), is_local=False)
    # A float resolves a day number to 10 µs at best, and seconds since 1970 to half a microsecond.
    resolution_ns = MILLISECOND_NS if encoding.unit_ns == DAY else MICROSECOND_NS
    counts = to_numpy_floats(cells, decimal) - encoding.value_at_1970
    return ParsedTimes(scale_to_nanoseconds(counts, encoding.unit_ns, resolution_ns), encoding.is_local)


def scale_to_nanoseconds(counts: np.ndarray, unit_ns: int, resolution_ns: int = 1) -> np.ndarray:
    """Convert counts of a unit to integer nanoseconds.

    Args:
        counts: Floats, shape (row,).
        unit_ns: The duration of one count.
        resolution_ns: The multiple to which the fractional part is rounded.

    Returns:
        The durations, shape (row,), with `NO_TIME` where a count is NaN or too large.
    """
    is_valid = np.abs(counts) < MAX_MAGNITUDE_NS / unit_ns
    counts = np.where(is_valid, counts, 0.0)
    # Scaling the two parts separately avoids the rounding error of one large floating-point product.
    whole_counts = np.floor(counts)
    whole_ns = whole_counts.astype(np.int64) * unit_ns
    fraction_ns = np.rint((counts - whole_counts) * unit_ns / resolution_ns).astype(np.int64) * resolution_ns
    return np.where(is_valid, whole_ns + fraction_ns, NO_TIME)


def parse_packed_times(values: np.ndarray, digit_count: int) -> np.ndarray:
    """Parse times of day that are written as hhmm or hhmmss.

    Args:
        values: Numbers such as 1430 or 143005, shape (row,).
        digit_count: 4 for hhmm, or 6 for hhmmss.

    Returns:
        Nanoseconds since midnight, shape (row,), with `NO_TIME` where a value is not a time of day.
    """
    hours, minutes_and_seconds = np.divmod(values * 10 ** (6 - digit_count), 10_000)
    minutes, seconds = np.divmod(minutes_and_seconds, 100)
    is_valid = (hours >= 0) & (hours <= 24) & (minutes < 60) & (seconds < 61)
    total_seconds = (hours * HOUR + minutes * MINUTE) / SECOND + seconds
    return scale_to_nanoseconds(np.where(is_valid, total_seconds, np.nan), SECOND, MICROSECOND_NS)


def parse_calendar_dates(years: np.ndarray, months: np.ndarray | None, days: np.ndarray) -> np.ndarray:
    """Combine the columns of a date.

    Args:
        years: Years of two or four digits, shape (row,).
        months: Months from 1 to 12, shape (row,), or None if `days` are days of the year.
        days: Days counted from 1, which may have a fraction, shape (row,).

    Returns:
        Nanoseconds since 1970, shape (row,), with `NO_TIME` where the date does not exist.
    """
    # Two-digit years follow the POSIX rule, as in strptime.
    centuries = np.where(years < 69, 2000, 1900)
    years = np.where(years < 100, years + centuries, years)
    months_from_1970 = (years - 1970) * 12
    is_valid = days >= 1
    period_months = 12
    if months is not None:
        months_from_1970 = months_from_1970 + (months - 1)
        is_valid &= (months >= 1) & (months <= 12)
        period_months = 1
    is_valid &= np.abs(months_from_1970) < MAX_MONTHS_FROM_1970

    period_starts = np.where(is_valid, months_from_1970, 0).astype(np.int64).astype("M8[M]")
    period_ends = period_starts + np.timedelta64(period_months, "M")
    days_from_1970 = period_starts.astype("M8[D]").astype(np.int64) + days - 1
    is_valid &= days_from_1970 < period_ends.astype("M8[D]").astype(np.int64)
    return scale_to_nanoseconds(np.where(is_valid, days_from_1970, np.nan), DAY, MILLISECOND_NS)
