"""Classification of columns by their names, in the languages that loggers use."""

import re
from functools import lru_cache

from morfast.errors import InputError
from morfast.names import normalise_name
from morfast.periods import DAY, HOUR, MINUTE, SECOND
from morfast.unit_names import BRACKETED_TEXT, recognise_unit

MILLISECOND_NS = 10**6
MICROSECOND_NS = 10**3

TIME_UNITS_NS = {
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["h", "hr", "hour", "hours"], HOUR),
    **dict.fromkeys(["min", "minute", "minutes"], MINUTE),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "sek"], SECOND),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], MILLISECOND_NS),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microsecond", "microseconds"], MICROSECOND_NS),
    **dict.fromkeys(["ns", "nanos", "nanosecond", "nanoseconds"], 1),
}

_TIME_WORD = (
    r"time|date|stamp|epoch|unix|posix|utc|elapsed|zeit|datum|tijd|temps|heure|horodatage|fecha|hora|tiempo|tempo"
    r"|\bora\b|\btid\b|\bdato\b|aika|czas|时间|日期|日時|時刻|時間|시간|время|дата"
)
_QUALIFIER = r"uhr|stempel|mess|rel(?:ative)?|abs(?:olute)?|local|gmt|num|serial|excel|matlab|sample|scan|log|test|run"
# The name of a time column contains a time word, and otherwise only qualifiers, units of time and digits.
_TIME_NAME = re.compile(
    rf"(?=.*(?:{_TIME_WORD}))(?:{_TIME_WORD}|{_QUALIFIER}|{'|'.join(TIME_UNITS_NS)}|in|\d)+"
    r"|xvalue|ts|seconds|secs|millis|tmstamp"
)
_CALENDAR_FIELDS = {
    "year": r"year|yr|yyyy|yy|jahr|jaar|année|año|anno",
    "month": r"month|mo|mon|monat|maand|mois|mes|mese",
    "day": r"day|dd|dy|dom|tag|dag|jour|d[ií]a|giorno",
    "day of year": r"doy|dayofyear|julianday|julian|jday|yday|jd",
    "hhmm": r"hhmm|hourminute|hourmin|hrmin|hrmn",
    "hhmmss": r"hhmmss",
    "h": r"hours?|hr|hh|stunde|uur",
    "min": r"minutes?|min|mn|mi|minuut",
    "s": r"seconds?|secs?|ss|sekunden?",
    "ms": r"ms|msec|millis|millisec|milliseconds?|millisekunden?|millitm",
    "us": r"us|usec|microseconds?",
}
_COUNTER_NAME = re.compile(
    r"(?:record|rec|recnbr|line|row|sample|scan|seq|sequence|index|idx|count|counter|lfd|id|n|no|nr|unnamed0|column1)?"
    r"(?:number|num|no|nr|id|index|count)?"
)
_LABEL_NAME = re.compile(
    r"(?:channel|sensor|gauge|gage|tag|node|device|variable|parameter|signal|point|kanal|messstelle|field)"
    r"(?:name|id|no|nr)?|name|id"
)
_LOCATION_NAME = re.compile(
    r".*(?:channel|sensor|gauge|gage|node|device|point|station|location|instrument|messstelle|kanal|capteur)"
    r"(?:name|id|no|nr|number|code)?|(?:measurement|series|metric|entity|topic|serial|ch|chan)(?:name|id|no|nr|number)?"
)
_VALUE_NAMES = {"value", "values", "val", "reading", "data", "wert", "messwert"}
_UNIT_NAMES = {"unit", "units", "uom", "einheit", "eenheid", "unité", "unidad"}

# Results are cached because every file of a logger has the same column names.
_cache_by_name = lru_cache(maxsize=2**14)


@_cache_by_name
def has_time_word(name: str) -> bool:
    """Return whether `name` mentions time at all, as "Travel time" does."""
    return is_time_name(name) or bool(re.search(_TIME_WORD, name.casefold()))


@_cache_by_name
def is_time_name(name: str) -> bool:
    """Return whether `name` is that of a time column: "Time [s]" or "unix_ms", but not "Travel time"."""
    path_parts = BRACKETED_TEXT.sub("", name).split(" - ")[0].split("/")
    # A slash introduces a unit in "Time/s", but follows a group in "Logger/Time".
    ends_with_unit = re.search(r"/\s*\w{1,3}$", name)
    stem = path_parts[0] if ends_with_unit else path_parts[-1]
    # Only a lower-case t is a time: "T" is a temperature.
    if stem == "t" or (re.fullmatch(r"t[_ ]\w{1,3}", stem) and stem[2:] in TIME_UNITS_NS):
        return True
    return bool(_TIME_NAME.fullmatch(normalise_name(stem)[:40]))


@_cache_by_name
def match_calendar_field(name: str) -> str | None:
    """Return the field of a date or time that `name` denotes, such as "year" or "min", or None."""
    stem = normalise_name(re.sub(r"_RTM$", "", BRACKETED_TEXT.sub("", name)))
    return next((field for field, pattern in _CALENDAR_FIELDS.items() if re.fullmatch(pattern, stem)), None)


@_cache_by_name
def is_counter_name(name: str) -> bool:
    """Return whether `name` could be that of a row counter, such as "RECORD"."""
    return bool(_COUNTER_NAME.fullmatch(normalise_name(name)))


@_cache_by_name
def is_label_name(name: str) -> bool:
    """Return whether `name` could be that of a long table's column of channel names."""
    return bool(_LABEL_NAME.fullmatch(normalise_name(name)))


@_cache_by_name
def is_value_name(name: str) -> bool:
    """Return whether `name` could be that of a long table's column of values."""
    return normalise_name(BRACKETED_TEXT.sub("", name)) in _VALUE_NAMES


@_cache_by_name
def is_location_name(name: str) -> bool:
    """Return whether `name` suggests where a row was measured, as "MPoint" does, though less surely than "sensor"."""
    return bool(_LOCATION_NAME.fullmatch(normalise_name(name)))


def is_identifier_name(name: str) -> bool:
    """Return whether the integers in a column of labels that is called `name` cannot be readings, as in "node_id"."""
    return bool(re.search(r"(?:id|no|nr|number|code)$|^(?:ch|chan|channel|kanal|node|device)$", normalise_name(name)))


def is_unit_name(name: str) -> bool:
    """Return whether `name` could be that of a long table's column of units."""
    return normalise_name(name) in _UNIT_NAMES


@_cache_by_name
def extract_unit(name: str) -> str:
    """Return the unit in a name such as "Strain [µm/m]", "Load (kN)" or "Temp, °C", or "" if there is none."""
    in_brackets = BRACKETED_TEXT.findall(name)
    after_commas = BRACKETED_TEXT.sub("", name).split(", ")[1:]
    return next(filter(None, map(recognise_unit, in_brackets + after_commas)), "")


def find_time_unit_ns(*texts: str) -> int | None:
    """Return the duration of the first unit of time that ends one of `texts`, as in "ms" or "elapsed_min"."""
    for text in texts:
        words = re.findall(r"[^\W\d_]+", text.casefold())
        if words and words[-1] in TIME_UNITS_NS:
            return TIME_UNITS_NS[words[-1]]
    return None


def find_column(column_names: list[str], requested_name: str, setting: str) -> int:
    """Find the column that a setting names, ignoring case and punctuation.

    Args:
        column_names: The table's columns.
        requested_name: The value of the setting.
        setting: The key of the setting under `logger`, for the error message.

    Returns:
        The index of the column.

    Raises:
        InputError: If there is no such column.
    """
    normalised_names = [normalise_name(name) for name in column_names]
    if normalise_name(requested_name) not in normalised_names:
        raise InputError(
            f"logger.{setting} names {requested_name!r}, but the columns are {', '.join(column_names[:30])}"
        )
    return normalised_names.index(normalise_name(requested_name))
