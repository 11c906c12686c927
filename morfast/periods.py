"""Times and periods. Inside morfast a time is an integer: nanoseconds since 1970, UTC."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from morfast.errors import SettingsError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# The open ends of a period still fit in int64 after a look-back or a look-ahead is added.
EARLIEST = -(2**63) + 3650 * DAY
LATEST = 2**63 - 3650 * DAY


@dataclass(frozen=True, order=True)
class Period:
    """The times from `start` up to, but not including, `end`."""

    start: int = EARLIEST
    end: int = LATEST

    @classmethod
    def from_user_times(cls, start: Any = None, end: Any = None, timezone: str | None = None) -> Self:
        """Create a period from times in any form that `parse_time` takes.

        Args:
            start: The first time, or None for an open start.
            end: The time after the last, or None for an open end.
            timezone: The zone of times that have no offset. None is UTC.
        """
        start_ns = EARLIEST if start is None else parse_time(start, timezone)
        end_ns = LATEST if end is None else parse_time(end, timezone)
        if end_ns <= start_ns:
            raise SettingsError(f"the end ({end}) must come after the start ({start})")
        return cls(start_ns, end_ns)

    @classmethod
    def from_union(cls, periods: Iterable[Period]) -> Self:
        """Return the shortest period that contains all of `periods`, of which there must be at least one."""
        members = list(periods)
        return cls(min(period.start for period in members), max(period.end for period in members))

    @property
    def duration_ns(self) -> int:
        """The length of the period."""
        return self.end - self.start

    def overlaps(self, other: Period) -> bool:
        """Return whether the two periods have a time in common."""
        return self.start < other.end and other.start < self.end

    def add_margins(self, before_ns: int = 0, after_ns: int = 0) -> Period:
        """Return the period that starts `before_ns` earlier and ends `after_ns` later."""
        return Period(self.start - before_ns, self.end + after_ns)

    def expand_to_days(self) -> Period:
        """Return the shortest period of whole UTC days that contains this one."""
        return Period(self.start - self.start % DAY, self.end + -self.end % DAY)

    def clip_to(self, other: Period) -> Period:
        """Return the intersection with `other`. Its duration is not positive where they do not overlap."""
        return Period(max(self.start, other.start), min(self.end, other.end))

    def list_windows(self, width_ns: int) -> list[Period]:
        """Return the fixed UTC windows of `width_ns` that the period overlaps."""
        first_start = self.start - self.start % width_ns
        return [Period(start, start + width_ns) for start in range(first_start, self.end, width_ns)]

    def __str__(self) -> str:
        return f"{format_time(self.start)} to {format_time(self.end)}"


ALWAYS = Period()


@cache
def parse_timezone(name: str) -> tzinfo:
    """Return the time zone of an IANA name, in any letter case, or of a fixed offset such as +01:00."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", name.strip(), re.IGNORECASE):
        sign, hours, minutes = offset.groups("0")
        return datetime.strptime(f"{sign}{hours:0>2}{minutes:0>2}", "%z").tzinfo or UTC
    # "localtime" is the zone of this machine, which must never decide a result.
    keys = {key.casefold(): key for key in available_timezones() - {"localtime"}}
    if name.strip().casefold() not in keys:
        raise SettingsError(f"unknown time zone {name!r}; use a name such as Europe/Amsterdam, or an offset: +01:00")
    return ZoneInfo(keys[name.strip().casefold()])


def parse_time(time: Any, timezone: str | None = None) -> int:
    """Convert a time that a user gave to nanoseconds since 1970, UTC.

    Args:
        time: ISO 8601 text, a date or a datetime. NumPy's datetimes are UTC, as they are in morfast's results.
        timezone: The zone of a time that has no offset. None is UTC.
    """
    # These take half a second to import, which `morfast --help` should not pay.
    import numpy as np
    import pandas as pd

    # Only year-first text is accepted, because 01/02/2026 is ambiguous.
    is_year_first = isinstance(time, str) and re.match(r"\s*\d{4}", time)
    if not (is_year_first or isinstance(time, date | np.datetime64)):
        raise SettingsError(f"cannot read {time!r} as a time; write it as 2026-03-01 or 2026-03-01T14:30")
    try:
        timestamp = pd.Timestamp(time)
        if timestamp.tzinfo is None and timezone and not isinstance(time, np.datetime64):
            timestamp = timestamp.tz_localize(parse_timezone(timezone))
        return int(timestamp.as_unit("ns").value)
    except (ValueError, TypeError) as error:
        raise SettingsError(f"cannot read {time!r} as a time: {error}") from None


def format_time(time_ns: int) -> str:
    """Return `time_ns` as ISO 8601 text in UTC, to the second."""
    return f"{datetime(1970, 1, 1) + timedelta(microseconds=time_ns // 1000):%Y-%m-%dT%H:%M:%S}Z"
