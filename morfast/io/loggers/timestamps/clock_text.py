"""Ways of writing a time of day that only a whole column reveals: unpadded fractions, and a separate or unknown PM."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.io.loggers.timestamps.text import find_meridiem
from morfast.io.loggers.types import RowBatch

SAMPLE_ROW_COUNT = 5000
MIN_DISTINCT_FRACTIONS = 10
"""Among so many decimal fractions, one would probably start with a zero, which a count never does."""

_FRACTION = r"(?P<head>\d:\d\d?:\d\d?[.,:])(?P<digits>\d+)"
_TRAILING_WORD = re.compile(r"(?P<hour>\d+):\d[\d:.,]*\s*(?P<word>[^\W\d_][^\d]*)$")
# These follow a 24-hour time: the abbreviation of a zone, the word for hours, or a weekday.
_NEUTRAL_WORD = re.compile(
    r"[A-Z]{1,4}T|UTC|MES?Z|MSK|Z|(?i:uhr|uur|h|hrs?|local|.* time|(?:mon|tue|wed|thu|fri|sat|sun)\w*)\.?|.{12,}"
)


def create_time_reader(first_batch: RowBatch, index: int) -> Callable[[RowBatch], pa.Array]:
    """Create the function that returns a batch's timestamps or times of day, as text that `parse_timestamps` reads.

    Args:
        first_batch: The first rows of the table.
        index: The index of the column, which holds text.

    Raises:
        InputError: If an unknown word follows times that may be those of a 12-hour clock.
    """
    sample = first_batch.columns[index][:SAMPLE_ROW_COUNT].drop_null()
    _check_trailing_word(sample)
    fraction_width = _find_unpadded_width(sample)
    has_meridiem_column = any(map(_is_meridiem_column, first_batch.columns[index + 1 : index + 2]))

    def read_cells(batch: RowBatch) -> pa.Array:
        cells = batch.columns[index]
        if fraction_width:
            cells = pc.replace_substring_regex(cells, _FRACTION, rf"\1{'0' * fraction_width}\2")
            cells = pc.replace_substring_regex(cells, rf"(\d:\d\d?:\d\d?[.,:])0*(\d{{{fraction_width}}})", r"\1\2")
        return pc.binary_join_element_wise(cells, batch.columns[index + 1], " ") if has_meridiem_column else cells

    return read_cells


def _is_meridiem_column(cells: pa.Array) -> bool:
    if not pa.types.is_string(cells.type):
        return False
    words = cells[:SAMPLE_ROW_COUNT].drop_null().unique()
    return 0 < len(words) <= 2 and all(re.fullmatch(r"\s*[ap]\.? ?m\.?\s*", word.lower()) for word in words.to_pylist())


def _check_trailing_word(sample: pa.Array) -> None:
    first_match = _TRAILING_WORD.search(sample[0].as_py().strip()) if len(sample) else None
    if not first_match or _NEUTRAL_WORD.fullmatch(first_match["word"]):
        return
    if find_meridiem(f"|{first_match['word'].lower()}"):
        return
    matches = filter(None, map(_TRAILING_WORD.search, sample.to_pylist()))
    if all(1 <= int(match["hour"]) <= 12 for match in matches):
        raise InputError(
            f"{first_match['word']!r} in {first_match.string!r} may mean AM or PM; "
            "export 24-hour times, or set logger.time_format if these are"
        )


def _find_unpadded_width(sample: pa.Array) -> int | None:
    """Return 3, 6 or 9 if the digits after the seconds are an integer count, so that "03.20" precedes "03.100"."""
    lengths = pc.min_max(pc.binary_length(sample)).as_py()
    if lengths["min"] == lengths["max"]:
        return None
    matches = pc.extract_regex(sample, _FRACTION).drop_null()
    heads, fractions = (field.to_pylist() for field in matches.flatten())
    widths = set(map(len, set(fractions) - {"0"}))
    if len(widths) < 2 or max(widths) > 9 or any(digits[0] == "0" and digits != "0" for digits in fractions):
        return None
    # A decimal fraction of varying width has no trailing zeros, and increases within a second.
    width = 3 * -(-max(widths) // 3)
    is_same_second = np.array(heads[1:]) == np.array(heads[:-1])
    count_steps = np.diff([int(digits) for digits in fractions])[is_same_second]
    decimal_steps = np.diff([float(f"0.{digits}") for digits in fractions])[is_same_second]
    excess_order = abs(np.sign(count_steps).sum()) - abs(np.sign(decimal_steps).sum())
    has_trailing_zero = any(len(digits) > 1 and digits[-1] == "0" for digits in fractions)
    resembles_count = has_trailing_zero and len(set(fractions)) >= MIN_DISTINCT_FRACTIONS
    return width if excess_order > 0 or (excess_order == 0 and resembles_count) else None
