"""Times as they appear in the sentences of checks and alarms."""

from morfast.periods import DAY, HOUR, MINUTE, format_time


def format_minute(time_ns: int) -> str:
    """Format a timestamp as "2026-03-01 14:30 UTC"."""
    without_seconds = format_time(time_ns).rpartition(":")[0]
    return f"{without_seconds.replace('T', ' ')} UTC"


def format_time_span(start_ns: int, end_ns: int | None) -> str:
    """Format the time from `start_ns` to `end_ns`, or since `start_ns` if `end_ns` is None."""
    if end_ns is None:
        return f"since {format_minute(start_ns)}"
    return f"from {format_minute(start_ns)} to {format_minute(end_ns)}"


def format_time_length(duration_ns: int) -> str:
    """Format a duration in the largest unit of which it holds at least two."""
    for unit, unit_ns in (("days", DAY), ("hours", HOUR)):
        if duration_ns >= 2 * unit_ns:
            return f"{duration_ns / unit_ns:.0f} {unit}"
    return f"{duration_ns / MINUTE:.0f} minutes"
