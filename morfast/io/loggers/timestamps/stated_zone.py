"""The time zone that a table states in the heading of its time column, or in the lines above its header."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from morfast.errors import SettingsError
from morfast.io.loggers.blocks import WarningCallback
from morfast.io.loggers.timestamps.text import find_utc_offset_ns
from morfast.names import normalise_name
from morfast.periods import SECOND, parse_timezone

ZONES_BY_ABBREVIATIONS = {
    ("GMT", "BST"): "Europe/London",
    ("GMT", "IST"): "Europe/Dublin",
    ("WET", "WEST"): "Europe/Lisbon",
    ("CET", "CEST"): "Europe/Berlin",
    ("MEZ", "MESZ"): "Europe/Berlin",
    ("EET", "EEST"): "Europe/Helsinki",
    ("AST", "ADT"): "America/Halifax",
    ("EST", "EDT"): "America/New_York",
    ("CST", "CDT"): "America/Chicago",
    ("MST", "MDT"): "America/Denver",
    ("PST", "PDT"): "America/Los_Angeles",
    ("AKST", "AKDT"): "America/Anchorage",
    ("ACST", "ACDT"): "Australia/Adelaide",
    ("AEST", "AEDT"): "Australia/Sydney",
    ("NZST", "NZDT"): "Pacific/Auckland",
}
"""A pair of abbreviations denotes a clock that follows daylight saving time."""

_IANA_NAME = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US)(?:/[\w+-]+)+")
_ZONE_KEY = re.compile(r"(?:logger|device|data|timestamp)?(?:timezone|zeitzone|tz)|(?:utc|gmt)offset")
_FIXED_ZONE = re.compile(r"(?:UTC|GMT)? ?[+-][01]?\d(?::?[0-5]\d)?|UTC|GMT|Z|CEST|MESZ|EEST|JST", re.IGNORECASE)


def find_stated_zone(
    headings: Iterable[str], metadata: Mapping[str, str], add_warning: WarningCallback
) -> tzinfo | None:
    """Find the zone of a table's timestamps.

    Args:
        headings: The name and unit of each time column. They take precedence.
        metadata: The `key: value` pairs above the header.
        add_warning: Records a warning, if `metadata` states a zone that has several meanings.

    Returns:
        The zone, or None if the table states none.
    """
    for heading in headings:
        if zone := _find_regional_zone(heading) or _find_fixed_zone(heading):
            return zone
    for key, value in metadata.items():
        if _ZONE_KEY.fullmatch(normalise_name(key)):
            # A text such as "(UTC+01:00) Amsterdam" gives winter's offset, for a clock that may follow summer time.
            zone = _find_fixed_zone(f" {value}") if _FIXED_ZONE.fullmatch(value) else _find_regional_zone(value)
            if zone is None:
                add_warning(f"the stated zone {value!r} is not a definite one, so the `timezone` setting is used", None)
            return zone
    return None


@lru_cache
def _find_regional_zone(text: str) -> tzinfo | None:
    if name := _IANA_NAME.search(text):
        with suppress(SettingsError):
            return parse_timezone(name[0])
    words = set(re.findall("[A-Z]+", text.upper()))
    return next((ZoneInfo(name) for pair, name in ZONES_BY_ABBREVIATIONS.items() if words.issuperset(pair)), None)


def _find_fixed_zone(text: str) -> tzinfo | None:
    offset_ns = find_utc_offset_ns(text)
    return None if offset_ns is None else timezone(timedelta(seconds=offset_ns // SECOND))
