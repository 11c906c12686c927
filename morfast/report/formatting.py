"""Formatting of numbers, units and times for display."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import NamedTuple

from morfast.assessment.findings import CredibleInterval, Peak
from morfast.errors import SettingsError
from morfast.periods import DAY, EARLIEST, HOUR, LATEST, MINUTE, SECOND, Period, parse_time, parse_timezone

MISSING_VALUE_TEXT = "–"
MISSING_UNIT_TEXT = "unit not given"

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIT_SYMBOLS = {"*": "·", "microstrain": "µε", "degC": "°C", "Deg C": "°C", "^2": "²", "^3": "³"}
_UNIT_PATTERN = re.compile(r"\*|microstrain|degC|Deg C|\^[23](?![\d.])")
# This matches the output of `morfast.assessment.time_text.format_minute`.
_UTC_MINUTE_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d) UTC\b(?![+-]\d)")


def format_number(value: float | None, digits: int = 3) -> str:
    """Format a number, in scientific notation if its magnitude is below 1e-4 or at least 1e7.

    Args:
        value: The number. None and NaN give a dash.
        digits: The number of significant digits. Fixed notation keeps every digit before the decimal point.
    """
    if value is None or math.isnan(value):
        return MISSING_VALUE_TEXT
    if math.isinf(value):
        return "∞"
    magnitude = abs(value)
    if magnitude == 0:
        text = f"{value:.0f}"
    elif 1e-4 <= magnitude < 1e7:
        decimal_count = max(0, digits - 1 - math.floor(math.log10(magnitude)))
        text = f"{value:,.{decimal_count}f}"
    else:
        text = f"{value:.{digits - 1}e}".replace("e+0", "e").replace("e-0", "e-")
    return text.replace("-", "−")


def format_percent(fraction: float | None) -> str:
    """Format a fraction as a percentage.

    Only exactly 0 and 1 give 0% and 100%, because a small probability and a short data gap must stay visible.
    """
    if fraction is None or math.isnan(fraction):
        return MISSING_VALUE_TEXT
    if 0 < fraction < 0.001:
        return "<0.1%"
    if 0.999 < fraction < 1:
        return ">99.9%"
    if 0 < fraction < 0.01 or 0.99 < fraction < 1:
        return f"{fraction:.1%}".replace(".0%", "%")
    return f"{fraction:.0%}".replace("-", "−")


def format_interval(interval: CredibleInterval | Peak, format_bound: Callable[[float], str] = format_number) -> str:
    """Format an interval as "LOWER to UPPER".

    Args:
        interval: A record with `lower` and `upper` bounds.
        format_bound: The function that formats each bound.
    """
    return f"{format_bound(interval.lower)} to {format_bound(interval.upper)}"


def format_unit(units: str) -> str:
    """Format a unit with typographic symbols, or state that it is missing."""
    return _UNIT_PATTERN.sub(lambda match: _UNIT_SYMBOLS[match[0]], units) or MISSING_UNIT_TEXT


def format_count(count: int, noun: str) -> str:
    """Format a count followed by its noun, such as "1 row" or "1,200 rows".

    Args:
        count: The number of items.
        noun: A singular noun whose plural ends in "s".
    """
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_duration(duration_ns: int) -> str:
    """Format a duration in the largest unit of which it is exactly one, or at least two."""
    for unit_ns, unit_name in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if duration_ns >= 2 * unit_ns or duration_ns == unit_ns:
            return format_count(round(duration_ns / unit_ns), unit_name)
    return format_count(round(duration_ns / SECOND), "second")


class UtcOffset(NamedTuple):
    """An offset from UTC, with a label such as "UTC+02:00"."""

    offset_ns: int
    label: str


@dataclass(frozen=True)
class TimeFormatter:
    """Formats times, given in nanoseconds since 1970 UTC, in one time zone. Every text names that zone.

    Attributes:
        timezone: An IANA name or a fixed offset. None means UTC.
    """

    timezone: str | None = None

    @cached_property
    def _tzinfo(self) -> tzinfo:
        return parse_timezone(self.timezone) if self.timezone else UTC

    def format_minute(self, time_ns: int) -> str:
        """Format a time, truncated to the minute."""
        return f"{self._to_local_datetime(time_ns):%Y-%m-%d %H:%M %Z}"

    def format_second(self, time_ns: int) -> str:
        """Format a time, truncated to the second."""
        return f"{self._to_local_datetime(time_ns):%Y-%m-%d %H:%M:%S %Z}"

    def format_period(self, period: Period) -> str:
        """Format a period to the minute. A date or zone that both ends share is written once."""
        if period.end == LATEST:
            return f"From {self.format_minute(period.start)}"
        if period.start == EARLIEST:
            return f"Until {self.format_minute(period.end)}"
        # The end is rounded up, so that the text covers the whole period.
        end_ns = period.end + -period.end % MINUTE
        start_date, start_time, start_zone = self.format_minute(period.start).split()
        end_date, end_time, end_zone = self.format_minute(end_ns).split()
        start_text = f"{start_date} {start_time}"
        if start_zone != end_zone:
            start_text = f"{start_text} {start_zone}"
        end_text = f"{end_time} {end_zone}"
        if start_date != end_date:
            end_text = f"{end_date} {end_text}"
        return f"{start_text} to {end_text}"

    def localise_times(self, text: str) -> str:
        """Convert each time of the form "2026-03-01 14:30 UTC" in a sentence to this zone."""

        def convert_match(match: re.Match[str]) -> str:
            try:
                return self.format_minute(parse_time(match[1]))
            except SettingsError:
                # A sentence may quote an invalid time from a logger file.
                return match[0]

        return _UTC_MINUTE_PATTERN.sub(convert_match, text)

    def get_utc_offset(self, time_ns: int) -> UtcOffset:
        """Return the zone's offset from UTC at a time."""
        local_time = self._to_local_datetime(time_ns)
        digits = f"{local_time:%z}"
        label = "UTC" if digits == "+0000" else f"UTC{digits[:3]}:{digits[3:5]}"
        offset = local_time.utcoffset() or timedelta()
        return UtcOffset(int(offset.total_seconds()) * SECOND, label)

    def _to_local_datetime(self, time_ns: int) -> datetime:
        return (_UNIX_EPOCH + timedelta(microseconds=time_ns // 1000)).astimezone(self._tzinfo)
