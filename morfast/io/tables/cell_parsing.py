"""Classification of the text in a cell, and parsing of numbers in any locale's format."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from morfast.unit_names import UNIT_PATTERN

type CellKind = Literal["blank", "number", "timestamp", "text"]
type RowKinds = tuple[CellKind, ...]

MISSING_MARKERS = ("", "NA", "N/A", "n/a", "#N/A", "#NV", "null", "NULL", "None", "-", "--", "---")
DECIMAL_SAMPLE_SIZE = 200
MAX_FLOAT_DIGITS = 15
"""Double precision holds every integer of this many digits exactly."""

_FLOAT_LITERAL = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity)"
_LOCALISED_NUMBER = r"(?:[-+−] *|\()?[.,]?\d+(?:[.,'’\s]\d{3})*(?:[.,]\d*)?(?:[ed][+-]?\d+)?[-)]?"
_NUMBER = re.compile(f"{_FLOAT_LITERAL}|{_LOCALISED_NUMBER}", re.IGNORECASE)
# This pattern is in Arrow's RE2 syntax. It matches digits of any script, with no letter but an exponent's.
_NUMBER_CANDIDATE = r"^[^\pL:/;]*\pN[^\pL:/;]*(?:[eEdD][+-]?\d+)?$"

_TIMESTAMP = re.compile(
    r"\d:\d\d"  # 10:30
    r"|\d+([-/.])\w+\1\d\d"  # 14.03.2026
    r"|\d[- ][^\W\d]{3,9}\.?[- ]\d\d"  # 14 March 2026
    r"|\w{3} \d\d?, \d{4}"  # Mar 14, 2026
    r"|\d{8}[T_ ]\d{4}"  # 20260314T1030
)
# A column name such as "Date Time, GMT+01:00" contains a UTC offset, but is not a timestamp.
_UTC_OFFSET_IN_NAME = re.compile(r"(?:GMT|UTC|[(\[]) ?[+-]\d\d?:\d\d", re.IGNORECASE)

_UNIT = re.compile(rf"{UNIT_PATTERN}|\[.*\]|\(.*\)")
_FULL_WIDTH_TO_ASCII = str.maketrans("．，－＋", ".,-+")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)

# "1,234" may be 1234 or 1.234. Every other format shows which mark is the decimal one.
AMBIGUOUS_NUMBER = r"[-+−(]? *[1-9]\d{0,2}[.,]\d{3}[-)]?"
_DECIMAL_POINT = re.compile(rf"(?!{AMBIGUOUS_NUMBER}$)[^.]*\.[^.,]*")
_DECIMAL_COMMA = re.compile(rf"(?!{AMBIGUOUS_NUMBER}$)[^,]*,[^.,]*")


@lru_cache(maxsize=2**12)
def classify_cell(cell: str) -> CellKind:
    """Return whether `cell` is blank, a number, a timestamp (a date or a time of day), or other text."""
    if cell in MISSING_MARKERS:
        return "blank"
    if _NUMBER.fullmatch(cell.translate(_FULL_WIDTH_TO_ASCII)):
        return "number"
    without_offset = _UTC_OFFSET_IN_NAME.sub("", cell[:64])
    return "timestamp" if _TIMESTAMP.search(without_offset) else "text"


def classify_row(row: list[str]) -> RowKinds:
    """Return the kind of each cell in `row`."""
    if not row:
        return ()
    # With every digit replaced by 0 there are few distinct cells, so nearly every call hits the cache.
    masked_cells = "\n".join(row).translate(_DIGITS_TO_ZERO).split("\n")
    return tuple(map(classify_cell, masked_cells))


@lru_cache(maxsize=2**12)
def is_unit(cell: str) -> bool:
    """Return whether `cell` is a unit of measurement, or any text in brackets."""
    return bool(_UNIT.fullmatch(cell)) and not re.fullmatch(r"-\d", cell)


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the majority of the unambiguous numbers in `cells`, or None if there are none."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    point_count = sum(bool(_DECIMAL_POINT.fullmatch(number)) for number in numbers)
    comma_count = sum(bool(_DECIMAL_COMMA.fullmatch(number)) for number in numbers)
    if point_count == comma_count == 0:
        return None
    return "," if comma_count > point_count else "."


def parse_numbers(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Parse a column of text as numbers.

    Args:
        cells: The text, shape (row,).
        decimal: The decimal mark to assume if the cells do not show theirs, or None if it is unknown.

    Returns:
        The values as float64, shape (row,), with null where a cell is not a number or is ambiguous.
    """
    encoded = pc.utf8_trim_whitespace(cells).dictionary_encode()
    texts = encoded.dictionary
    decimal = detect_decimal_mark(texts[:DECIMAL_SAMPLE_SIZE].to_pylist()) or decimal

    literals = pc.replace_substring(texts, ",", ".") if decimal == "," else texts
    is_literal = pc.match_substring_regex(literals, f"^{_FLOAT_LITERAL}$", ignore_case=True)
    if decimal == ",":
        is_literal = pc.and_not(is_literal, pc.match_substring(texts, "."))
    values = pc.if_else(is_literal, literals, None).cast(pa.float64())

    is_localised = pc.and_not(pc.match_substring_regex(texts, _NUMBER_CANDIDATE), is_literal)
    localised_values = [_parse_localised_number(text, decimal) for text in texts.filter(is_localised).to_pylist()]
    values = pc.replace_with_mask(values, is_localised, pa.array(localised_values, pa.float64()))
    return values.take(encoded.indices)


def _parse_localised_number(text: str, decimal: str | None) -> float | None:
    """Parse a number with thousands separators, an accounting sign, full-width digits or a Fortran exponent."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").lower().replace("d", "e")
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)
    if not _NUMBER.fullmatch(text):
        return None
    decimal = detect_decimal_mark([text]) or decimal
    if decimal is None and re.fullmatch(AMBIGUOUS_NUMBER, text) and "," in text:
        return None
    thousands_separator = "." if decimal == "," or text.count(".") > 1 else ","
    ungrouped = re.sub(rf"[{thousands_separator}'’\s]", "", text)
    try:
        return float(ungrouped.replace(",", "."))
    except ValueError:
        return None
