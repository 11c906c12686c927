"""Reading of a table that fits in memory, such as a list of gauges."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from morfast.errors import InputError
from morfast.files import decode_text
from morfast.io.tables.ambiguous_numbers import reject_ambiguous_numbers
from morfast.io.tables.cell_parsing import MISSING_MARKERS, classify_cell, is_unit, parse_numbers
from morfast.io.tables.dialect import Dialect, detect_dialect, split_lines
from morfast.io.tables.encoding import format_encoding_warning
from morfast.io.tables.header import find_header_row
from morfast.io.tables.workbooks import WORKBOOK_SIGNATURES, read_sheets
from morfast.names import normalise_name

MAX_TABLE_BYTES = 200_000_000
MAX_TITLE_ROWS = 100

type RowsByLine = dict[int, list[str]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _TableContent:
    """The non-empty rows of each non-empty sheet, and the decimal mark of their numbers. A text file is one sheet."""

    sheets: list[RowsByLine]
    decimal: str | None


def read_table(
    path: str | PathLike[str], expected: Iterable[str] = (), text: Iterable[str] = (), encoding: str | None = None
) -> pd.DataFrame:
    """Read a CSV file, or the sheet of a workbook that has the most expected columns.

    Titles, comments, repeated headers and a final row of totals are skipped.

    Args:
        path: The file.
        expected: Column names. A header that matches one apart from case and punctuation is renamed to it.
        text: Further such names, of columns that stay text even if they contain only numbers.
        encoding: The codec of a text file, or None to detect it.

    Returns:
        The table, indexed by line number, with blank cells missing and columns of numbers numeric. If there is a row
        of units under the header, `attrs["units"]` holds them by column name.

    Raises:
        InputError: If the file is unreadable, empty, too large or malformed.
    """
    text_columns = set(text)
    canonical_names = {normalise_name(name): name for name in (*expected, *text_columns)}
    content = _read_content(path, encoding)
    rows = max(content.sheets, key=lambda sheet: max(_count_name_matches(sheet, canonical_names).values()))
    header_line = _find_header_line(rows, canonical_names)
    names = [canonical_names.get(normalise_name(name), name) for name in rows[header_line]]
    duplicates = [name for name, count in Counter(names).items() if name and count > 1]
    if duplicates:
        raise InputError(f"two columns are called {duplicates[0]!r}; rename one", path, f"line {header_line}")

    body = _extract_body(rows, header_line, path)
    units = _pop_unit_row(body)

    def create_error(row_index: int, cause: str) -> InputError:
        return InputError(cause, path, f"line {list(body)[row_index]}")

    columns = {}
    for index, name in enumerate(names):
        cells = [row[index] for row in body.values()]
        if name not in text_columns:
            reject_ambiguous_numbers(pa.array(cells, pa.string()), content.decimal, create_error)
        if name or any(cells):
            columns[name or f"column {index + 1}"] = _parse_column(cells, content.decimal, name in text_columns)
    table = pd.DataFrame(columns).set_axis(pd.Index(list(body), name="line", dtype=int))
    table.attrs["units"] = {name: unit.strip("[]()") for name, unit in zip(names, units, strict=False) if unit}
    return table


def _read_content(path: str | PathLike[str], encoding: str | None) -> _TableContent:
    content = _read_bytes(path)
    decimal = None
    if content.startswith(WORKBOOK_SIGNATURES):
        sheets = [dict(enumerate(rows, 1)) for _, rows in read_sheets(io.BytesIO(content), path)]
    else:
        dialect, _ = detect_dialect(content, path, encoding)
        rows = _parse_text_rows(decode_text(content, path, dialect.encoding), dialect, path)
        warning = format_encoding_warning(dialect.encoding, chain.from_iterable(rows.values()))
        if warning and encoding is None:
            logger.warning("%s: %s", path, warning)
        sheets = [rows]
        decimal = dialect.decimal
    sheets = [{line: row for line, row in sheet.items() if any(row)} for sheet in sheets]
    if not any(sheets):
        raise InputError("the file is empty", path)
    return _TableContent([sheet for sheet in sheets if sheet], decimal)


def _read_bytes(path: str | PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as stream:
            content = stream.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", path) from None
    if len(content) > MAX_TABLE_BYTES:
        raise InputError(f"a table may be at most {MAX_TABLE_BYTES // 10**6} MB", path)
    return content


def _parse_text_rows(text: str, dialect: Dialect, path: str | PathLike[str]) -> RowsByLine:
    """Split text into rows, each under the number of its first line. A quoted cell may span several lines."""
    lines = split_lines(text)
    if dialect.separator == " ":
        return {line_number: dialect.split_line(line) for line_number, line in enumerate(lines, 1)}
    reader = csv.reader((line + "\n" for line in lines), delimiter=dialect.separator, skipinitialspace=True)
    rows: RowsByLine = {}
    line_number = 1
    try:
        for row in reader:
            rows[line_number] = [cell.strip() for cell in row]
            line_number = reader.line_num + 1
            if row and "\n" in row[-1] and reader.line_num == len(lines):
                raise csv.Error("a quote is never closed")
    except csv.Error as error:
        raise InputError(f"not valid CSV: {error}", path, f"line {max(rows, default=1)}") from None
    return rows


def _count_name_matches(rows: RowsByLine, canonical_names: dict[str, str]) -> dict[int, int]:
    """Count the expected names in each row that could be the header, by line number."""
    return {
        line: len(canonical_names.keys() & set(map(normalise_name, row)))
        for line, row in islice(rows.items(), MAX_TITLE_ROWS)
    }


def _find_header_line(rows: RowsByLine, canonical_names: dict[str, str]) -> int:
    """Find the first row with the most expected names or, if none has any, the first that is as wide as the body."""
    match_counts = _count_name_matches(rows, canonical_names)
    candidates = {line: rows[line] for line in match_counts}
    width_threshold = 0
    if not any(match_counts.values()):
        # Counting from the bottom resolves a tie in favour of the body.
        widths = Counter(sum(map(bool, row)) for row in reversed(candidates.values()))
        modal_width, _ = widths.most_common(1)[0]
        width_threshold = modal_width - 1
    return find_header_row(candidates, width_threshold, lambda line: (match_counts[line], -line)) or min(rows)


def _extract_body(rows: RowsByLine, header_line: int, path: str | PathLike[str]) -> RowsByLine:
    """Return the rows under the header, padded to its width, without comments, repeated headers or totals."""
    header = rows[header_line]
    width = len(header)
    body = {}
    for line, row in rows.items():
        if line <= header_line or _is_comment(row) or row == header:
            continue
        if any(row[width:]):
            cause = f"{len(row)} cells under {width} headers; quote any cell that contains the separator"
            raise InputError(cause, path, f"line {line}")
        body[line] = row[:width] + [""] * (width - len(row))
    if len(body) > 1:
        *other_rows, last_row = body.values()
        if _is_totals_row(last_row, other_rows):
            body.popitem()
    return body


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("# ", "```")) or (row[0].startswith("#") and not any(row[1:]))


def _is_totals_row(row: list[str], other_rows: list[list[str]]) -> bool:
    """Distinguish a row of totals from an item that is named "Total", which has the same labels as other rows."""
    if not re.fullmatch(r"(grand )?total:?|sum:?", row[0], re.IGNORECASE):
        return False
    previous_row = other_rows[-1]
    lacks_label = any(
        not cell and classify_cell(above) == "text" for cell, above in zip(row, previous_row, strict=True)
    )
    return lacks_label or classify_cell(previous_row[0]) != "text" or _holds_column_sums(row, other_rows)


def _holds_column_sums(row: list[str], other_rows: list[list[str]]) -> bool:
    """Return whether every number in `row` is the sum of the several above it."""
    indices = [index for index, cell in enumerate(row) if classify_cell(cell) == "number"]
    columns = [pa.array([cells[index] for cells in (*other_rows, row)]) for index in indices]
    values = pd.DataFrame({index: parse_numbers(cells, None) for index, cells in enumerate(columns)})
    return len(other_rows) > 1 and bool(indices) and np.allclose(values[:-1].sum(), values.iloc[-1], rtol=1e-3)


def _pop_unit_row(body: RowsByLine) -> list[str]:
    """Remove and return the first row if it has no numbers, and has units above the numbers of the second row."""
    if len(body) < 2:
        return []
    first_line, second_line = islice(body, 2)
    row = body[first_line]
    if any(classify_cell(cell) == "number" for cell in row):
        return []
    above_numbers = [
        cell for cell, below in zip(row, body[second_line], strict=True) if classify_cell(below) == "number"
    ]
    other_cells = [cell for cell in row if cell and cell not in above_numbers]
    if any(map(is_unit, above_numbers)) and all(map(is_unit, other_cells)):
        return body.pop(first_line)
    return []


def _parse_column(cells: list[str], decimal: str | None, is_text: bool) -> pd.Series:
    texts = pd.Series([cell or None for cell in cells], dtype=object)
    has_leading_zeros = any(re.fullmatch(r"0\d+", cell) for cell in cells)
    if is_text or has_leading_zeros:
        return texts
    values = pd.Series(parse_numbers(pa.array(cells, pa.string()), decimal).to_numpy(zero_copy_only=False))
    is_missing = pd.Series([cell in MISSING_MARKERS or cell.lower() == "nan" for cell in cells], dtype=bool)
    is_non_numeric = values.isna() & ~is_missing
    if not is_non_numeric.any():
        is_integer = (values % 1 == 0) & (values.abs() < 2**53)
        return values.astype(int) if len(values) and is_integer.all() else values
    if decimal == "," and is_non_numeric.mean() <= 0.5:
        # Decimal commas become points, so that validation reports the non-numeric cell and not the numbers.
        has_decimal_comma = values.notna() & texts.str.contains(",", na=False)
        return texts.mask(has_decimal_comma, values.astype(str))
    return texts
