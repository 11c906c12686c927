"""Parsing of dates and times that are written as text.

pyarrow parses ISO 8601 directly. For any other format, it parses the minutes and seconds of every row, which leaves
one distinct text per hour, and `strptime` parses each distinct date. One format string for the whole column would not
do: `pandas.to_datetime` is over ten times slower, and reads neither translated month names nor a column whose format
varies, as when a spreadsheet omits the time at midnight.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from morfast.periods import DAY, HOUR, MINUTE, SECOND

NO_TIME = np.iinfo(np.int64).min
"""Marks a row that has no valid time. It is the integer value of NumPy's NaT."""
VALID_YEARS = range(1900, 2200)

_TIME_OF_DAY = (
    r"^(?P<prefix>.*?)(?P<hour>\d{1,4}):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:[.,:](?P<fraction>\d+))?)?"
    r"(?P<suffix>.*)$"
)
_MINUTES_AND_SECONDS = re.compile(rb":\d\d(?::\d\d(?P<fraction>[.,:]\d{1,9})?)?")
# These two patterns match times without colons: 2026-03-01_10-30-00, 1.3.2026 10.30.00 and 20260301T103000.
_NUMERIC_DATE = r"\d+[-./]\d+[-./]\d+[ _T-]+|\d{8}[ _T-]?"
_COLONLESS_TIME = r"(\d\d?)[-._]?(\d\d)[-._]?(\d\d(?:[.,]\d+)?Z?)$"

# The prefixes cover English, German, Dutch, French, Spanish, Italian, Portuguese and the Nordic languages.
_MONTH_PREFIXES = {
    1: "jan|jän|ene|gen",
    2: "feb|f[eé]v",
    3: "mar|mär|mrz|mrt|maa",
    4: "apr|avr|abr",
    5: "ma[yijg]|mei",
    6: "jun|juin|giu",
    7: "jul|juil|lug",
    8: "aug|ao[uû]|ago",
    9: "sep|set",
    10: "o[ckut]t",
    11: "nov",
    12: "d[eéi][cz]|des",
}
# Only unambiguous abbreviations are listed. Others, such as CST and BST, are left to the structure's time zone.
_ZONE_OFFSET_HOURS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "cet": 1,
    "mez": 1,
    "cest": 2,
    "mesz": 2,
    "eet": 2,
    "eest": 3,
    "jst": 9,
}
_UTC_OFFSET = re.compile(r"(?:[|\s]|utc|gmt)(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?![\d/.-])")
# A word that also occurs in dates, such as "de" or "sa", counts only beside the "|" that stands for the time of day.
_MERIDIEM = re.compile(
    r"(?P<am>(?<![a-z])a\.?\s?m\b|午前|上午|오전|π\.?μ|\bde\.\s*\||\böö\s*\|"
    r"|\|\s*(?:dop|vorm|v\.?m|f\.?m|ap|de|öö|sa|pg|дп|ص)\.?$)"
    r"|(?P<pm>(?<![a-z])p\.?\s?m\b|午後|下午|오후|μ\.?μ|\bdu\.\s*\||\bös\s*\|"
    r"|\|\s*(?:odp|pop|nachm|n\.?m|e\.?m|ip|du|ös|ch|ptg|пп|م)\.?$)"
)


class ParsedTimes(NamedTuple):
    """The times of consecutive rows.

    Attributes:
        times_ns: Nanoseconds since 1970, or `NO_TIME`, shape (row,).
        is_local: True where the file gives no UTC offset, so that the time is local. One value, or one for each row.
    """

    times_ns: np.ndarray
    is_local: np.ndarray | bool


class DateText(NamedTuple):
    """The parts of a timestamp other than its time of day.

    Attributes:
        numbers: The numeric fields of the date, as written.
        month: The number of the month, if it is written as a name.
        meridiem: "am" or "pm" for a 12-hour time.
        utc_offset_ns: The offset from UTC, if it is stated.
        is_dotted: Whether dots separate the fields, as in 14.03.2026.
    """

    numbers: tuple[str, ...]
    month: int | None
    meridiem: str | None
    utc_offset_ns: int | None
    is_dotted: bool

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Tokenise a timestamp in which "|" has replaced the time of day."""
        text = text[:100].lower()
        words = re.findall(r"[^\W\d_]+", text)
        months = [month for word in words for month, prefix in _MONTH_PREFIXES.items() if re.match(prefix, word)]
        return cls(
            numbers=tuple(re.findall(r"[0-9]+", _UTC_OFFSET.sub(" ", text))),
            # A weekday comes before the month and may resemble one, as "mardi" does.
            month=months[-1] if months else None,
            meridiem=find_meridiem(text),
            utc_offset_ns=find_utc_offset_ns(text),
            is_dotted=bool(re.search(r"\d\. ?\d+\. ?\d", text)),
        )

    @property
    def is_ambiguous(self) -> bool:
        """Whether the text leaves the order of day, month and year open."""
        return self.month is None and len(self.numbers) == 3 and len(self.numbers[0]) <= 2


@dataclass(frozen=True)
class TimestampTokens:
    """A column of timestamps, tokenised so that it can be evaluated cheaply under each date order.

    Attributes:
        dates: The distinct dates.
        date_indices: For each distinct text, the index of its date, shape (text,).
        hours: Each distinct text's hour as written, shape (text,).
        remainders_ns: Each distinct text's time past the hour, shape (text,).
        is_valid: Whether each distinct text has a valid time of day, shape (text,).
        text_indices: For each row, the index of its distinct text, shape (row,).
        row_offsets_ns: The minutes and seconds that were taken out of each row's text, shape (row,).
    """

    dates: list[DateText]
    date_indices: np.ndarray
    hours: np.ndarray
    remainders_ns: np.ndarray
    is_valid: np.ndarray
    text_indices: np.ndarray
    row_offsets_ns: np.ndarray

    @classmethod
    def from_cells(cls, cells: pa.Array, has_date: bool) -> Self:
        """Tokenise a column of text.

        Args:
            cells: The timestamps, shape (row,).
            has_date: False if the cells are times of day or durations, with no date.
        """
        cells = cells.fill_null("")
        text_indices = np.zeros(len(cells), np.intp)
        row_offsets_ns = np.zeros(len(cells), np.int64)
        text_groups = [pa.array([], pa.string())]
        text_count = 0
        for rows in _group_rows_by_layout(cells):
            hour_texts, row_offsets_ns[rows] = _extract_minutes(cells.take(rows) if len(rows) < len(cells) else cells)
            runs = pc.run_end_encode(hour_texts)
            run_lengths = np.diff(runs.run_ends, prepend=0)
            text_indices[rows] = np.repeat(text_count + np.arange(len(run_lengths)), run_lengths)
            text_groups.append(runs.values)
            text_count += len(run_lengths)

        texts = _insert_colons(pc.utf8_trim_whitespace(pa.concat_arrays(text_groups)), has_date)
        matches = pc.extract_regex(texts, _TIME_OF_DAY)
        prefix, hour, minute, second, fraction, suffix = matches.flatten()
        minutes = _parse_digits(minute)
        seconds = _parse_digits(second)
        nanoseconds = _parse_digits(pc.utf8_slice_codeunits(pc.utf8_rpad(fraction, 9, "0"), 0, 9))
        date_texts = pc.binary_join_element_wise(prefix, suffix, "|").fill_null("?").dictionary_encode()
        return cls(
            dates=[DateText.from_text(text) for text in date_texts.dictionary.to_pylist()],
            date_indices=date_texts.indices.to_numpy(),
            hours=_parse_digits(hour),
            remainders_ns=minutes * MINUTE + seconds * SECOND + nanoseconds,
            is_valid=(minutes < 60) & (seconds <= 60) & matches.is_valid().to_numpy(zero_copy_only=False),
            text_indices=text_indices,
            row_offsets_ns=row_offsets_ns,
        )

    def to_times(self, date_order: str | None) -> ParsedTimes:
        """Evaluate the timestamps with `date_order` ("dmy", "mdy" or "ymd"), or as times of day if it is None."""

        def expand_to_texts(date_values: list[int] | list[bool], dtype: type) -> np.ndarray:
            return np.array(date_values, dtype)[self.date_indices]

        midnights_ns = expand_to_texts([_parse_midnight_ns(text, date_order) for text in self.dates], np.int64)
        utc_offsets_ns = expand_to_texts([text.utc_offset_ns or 0 for text in self.dates], np.int64)
        is_local = expand_to_texts([text.utc_offset_ns is None for text in self.dates], bool)
        is_12_hour = expand_to_texts([text.meridiem is not None for text in self.dates], bool)
        is_pm = expand_to_texts([text.meridiem == "pm" for text in self.dates], bool)

        hours = np.where(is_12_hour & (self.hours <= 12), self.hours % 12 + 12 * is_pm, self.hours)
        text_times_ns = midnights_ns + hours * HOUR + self.remainders_ns - utc_offsets_ns
        is_valid = self.is_valid & (midnights_ns != NO_TIME)
        if date_order is not None:
            # Only a duration, which has no date, may exceed 24 hours.
            is_valid &= hours <= 24
        times_ns = text_times_ns[self.text_indices] + self.row_offsets_ns
        return ParsedTimes(np.where(is_valid[self.text_indices], times_ns, NO_TIME), is_local[self.text_indices])


def parse_timestamps(cells: pa.Array, date_order: str | None) -> ParsedTimes:
    """Parse dates with or without a time of day, or times of day alone.

    Args:
        cells: The text, shape (row,).
        date_order: "dmy", "mdy" or "ymd" for dates, or None for times of day alone.
    """
    iso_times = parse_iso_timestamps(cells) if date_order else None
    return iso_times or TimestampTokens.from_cells(cells, has_date=date_order is not None).to_times(date_order)


def parse_iso_timestamps(cells: pa.Array) -> ParsedTimes | None:
    """Parse `cells` if there are any and all are ISO 8601, either all with an offset or all without."""
    if not len(cells):
        return None
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            # A cast that fails is slow, so one cell is tried first.
            cells[:1].cast(pa.timestamp("ns", zone))
            return ParsedTimes(to_nanoseconds(cells.cast(pa.timestamp("ns", zone))), is_local=zone is None)
    return None


def to_nanoseconds(times: pa.Array) -> np.ndarray:
    """Convert Arrow times with nanosecond resolution to integers, with `NO_TIME` for null."""
    return times.cast(pa.int64()).fill_null(NO_TIME).to_numpy()


def find_meridiem(text: str) -> str | None:
    """Return "am" or "pm" if a lower-case timestamp, with "|" for its time of day, says so in a known language."""
    match = _MERIDIEM.search(text)
    return match.lastgroup if match else None


def find_utc_offset_ns(text: str) -> int | None:
    """Return the offset from UTC that a timestamp or a column name states, as in "Date Time, GMT-05:00"."""
    text = text.lower()
    if offset := _UTC_OFFSET.search(text):
        magnitude_ns = int(offset["hours"]) * HOUR + int(offset["minutes"] or 0) * MINUTE
        return -magnitude_ns if offset["sign"] == "-" else magnitude_ns
    zones = [word for word in re.findall("[a-z]+", text) if word in _ZONE_OFFSET_HOURS]
    return _ZONE_OFFSET_HOURS[zones[0]] * HOUR if zones else None


def _group_rows_by_layout(cells: pa.Array) -> list[np.ndarray]:
    """Group the row indices by the length of the text and the offset of its first colon."""
    lengths = pc.binary_length(cells).to_numpy().astype(np.int64)
    colon_offsets = pc.find_substring(cells, ":").to_numpy()
    codes, layouts = pd.factorize((lengths << 32) + colon_offsets)
    return [np.flatnonzero(codes == code) for code in range(len(layouts))]


def _extract_minutes(cells: pa.Array) -> tuple[pa.Array, np.ndarray | int]:
    """Return cells of one layout with zeros for the digits of ":MM:SS.fff", and the nanoseconds that these denoted."""
    first_cell = cells[0].as_py().encode()
    match = _MINUTES_AND_SECONDS.match(first_cell, first_cell.find(b":"))
    if match is None:
        return cells, 0
    cell_bytes = cells.cast(pa.binary())
    minutes = pc.binary_slice(cell_bytes, *match.span())
    if match["fraction"] and not match["fraction"].startswith(b"."):
        minutes = pc.binary_replace_slice(minutes, len(":MM:SS"), len(":MM:SS."), ".")
    try:
        iso_texts = pc.binary_replace_slice(minutes, 0, 0, "1970-01-01T00").view(pa.string())
        offsets_ns = to_nanoseconds(iso_texts.cast(pa.timestamp("ns")))
    except pa.ArrowInvalid:
        # A leap second or a corrupt cell leaves the whole group to the regular expression, which is slower.
        return cells, 0
    zeros = re.sub(rb"\d", b"0", match[0])
    return pc.binary_replace_slice(cell_bytes, *match.span(), zeros).view(pa.string()), offsets_ns


def _insert_colons(texts: pa.Array, has_date: bool) -> pa.Array:
    """Rewrite times that have other separators or none, and append midnight to dates that have no time."""
    if pc.all(pc.match_substring(texts, ":")).as_py():
        return texts
    date_pattern = _NUMERIC_DATE if has_date else ""
    texts = pc.replace_substring_regex(texts, f"^({date_pattern}){_COLONLESS_TIME}", r"\1 \2:\3:\4")
    if not has_date:
        return texts
    return pc.if_else(pc.match_substring(texts, ":"), texts, pc.binary_join_element_wise(texts, "0:00", " "))


def _parse_digits(digits: pa.Array) -> np.ndarray:
    """Convert strings of digits to integers, with 0 for an empty string or null."""
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).fill_null(0).to_numpy()


@lru_cache(maxsize=2**12)
def _parse_midnight_ns(text: DateText, date_order: str | None) -> int:
    """Return the start of the date, or `NO_TIME` if it is invalid. With no `date_order`, a date is invalid."""
    if date_order is None:
        return NO_TIME if text.numbers else 0
    fields = text.numbers
    if len(fields) == 1 and len(fields[0]) == len("YYYYMMDD"):
        fields = (fields[0][:4], fields[0][4:6], fields[0][6:])
    elif len(fields) == 2 and text.month:
        fields = (fields[0], str(text.month), fields[1])
        date_order = "dmy"
    if len(fields) != 3:
        return NO_TIME
    if len(fields[0]) > 2:
        date_order = "ymd"
    date_format = " ".join(f"%{letter}" for letter in date_order)
    if len(fields[date_order.index("y")]) > 2:
        date_format = date_format.replace("%y", "%Y")
    try:
        parsed_date = date.strptime(" ".join(fields), date_format)
    except ValueError:
        return NO_TIME
    return (parsed_date - date(1970, 1, 1)).days * DAY if parsed_date.year in VALID_YEARS else NO_TIME
