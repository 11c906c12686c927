"""A compiled parser for the plain decimal numbers that make up nearly all of a large logger file.

It is several times as fast as pyarrow's general parser, to which it leaves the text columns, and every chunk that has
any other kind of number. An integer of at most 15 digits and a power of ten up to 10¹⁵ are both exact in double
precision, so their quotient is the correctly rounded value, as pyarrow's is.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from morfast.io.tables.cell_parsing import MAX_FLOAT_DIGITS

POWERS_OF_TEN = np.array([10**exponent for exponent in range(MAX_FLOAT_DIGITS + 1)], np.float64)
LINE_FEED, CARRIAGE_RETURN, MINUS, ZERO, NINE = b"\n\r-09"
REJECTED = -1


class PlainColumns(NamedTuple):
    """The columns of a chunk.

    Attributes:
        numbers: The numeric columns, shape (column, row). An empty cell is NaN.
        has_empty_cell: Whether each numeric column has an empty cell, shape (column,).
        text: The chunk without its numeric columns.
    """

    numbers: np.ndarray
    has_empty_cell: np.ndarray
    text: bytes


def parse_plain_numbers(content: bytes, is_numeric: list[bool], separator: str, decimal: str) -> PlainColumns | None:
    """Parse the numeric columns of whole lines, such as `2026-03-01 10:00:00,-12.5,,3`.

    Args:
        content: The lines.
        is_numeric: Whether each column holds numbers.
        separator: The ASCII character between cells.
        decimal: The decimal mark.

    Returns:
        The columns, or None if a line has another number of cells, or a numeric cell is neither plain nor empty.
    """
    # The parser relies on a final line feed to stay within the buffer.
    if not content.endswith(b"\n") or separator == decimal:
        return None
    buffer = np.frombuffer(content, np.uint8)
    numbers = np.empty((sum(is_numeric), np.count_nonzero(buffer == LINE_FEED)))
    has_empty_cell = np.zeros(len(numbers), bool)
    text = np.empty_like(buffer)
    text_length = _parse_lines(
        buffer, np.array(is_numeric), ord(separator), ord(decimal), numbers, has_empty_cell, text
    )
    return None if text_length == REJECTED else PlainColumns(numbers, has_empty_cell, text[:text_length].tobytes())


@njit(cache=True, nogil=True, error_model="numpy")
def _parse_lines(
    buffer: np.ndarray,
    is_numeric: np.ndarray,
    separator: int,
    decimal: int,
    numbers: np.ndarray,
    has_empty_cell: np.ndarray,
    text: np.ndarray,
) -> int:
    """Fill the last three arrays, and return the length of `text`, or `REJECTED`."""
    # An unsigned index spares Numba the test for a negative one.
    position = np.uint64(0)
    one = np.uint64(1)
    text_length = 0
    for row in range(numbers.shape[1]):
        numeric_column = 0
        line_start = text_length
        for column in range(len(is_numeric)):
            cell_start = position
            if is_numeric[column]:
                is_negative = buffer[position] == MINUS
                position += np.uint64(is_negative)
                mantissa = 0
                digit_count = 0
                while ZERO <= buffer[position] <= NINE:
                    mantissa = 10 * mantissa + (buffer[position] - ZERO)
                    digit_count += 1
                    position += one
                integer_digit_count = digit_count
                if buffer[position] == decimal:
                    position += one
                    while ZERO <= buffer[position] <= NINE:
                        mantissa = 10 * mantissa + (buffer[position] - ZERO)
                        digit_count += 1
                        position += one
                if 0 < digit_count <= MAX_FLOAT_DIGITS:
                    magnitude = mantissa / POWERS_OF_TEN[digit_count - integer_digit_count]
                    numbers[numeric_column, row] = -magnitude if is_negative else magnitude
                elif position == cell_start:
                    numbers[numeric_column, row] = np.nan
                    has_empty_cell[numeric_column] = True
                else:
                    return REJECTED
                numeric_column += 1
            else:
                while buffer[position] not in (separator, LINE_FEED, CARRIAGE_RETURN):
                    text[text_length] = buffer[position]
                    text_length += 1
                    position += one
                text[text_length] = separator
                text_length += 1

            is_last_cell = column == len(is_numeric) - 1
            if is_last_cell and buffer[position] == CARRIAGE_RETURN:
                position += one
            if buffer[position] != (LINE_FEED if is_last_cell else separator):
                return REJECTED
            position += one
        if text_length > line_start:
            text[text_length - 1] = LINE_FEED
    return text_length
