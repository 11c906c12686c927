"""Line-by-line parsing of text that pyarrow rejects: comments, repeated headers, ragged and truncated lines."""

import codecs
import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.files import decode_text
from morfast.io.loggers.channel_columns import format_non_numeric_warning
from morfast.io.loggers.column_names import has_time_word, match_calendar_field
from morfast.io.loggers.text.header_detection import TextHeader, resize_row
from morfast.io.loggers.types import InputFile
from morfast.io.tables.cell_parsing import MISSING_MARKERS, classify_cell, parse_numbers

MIN_RECURRING_WIDTH_ROWS = 3
"""A row width that occurs this often is systematic, not the result of an interrupted write."""
LAST_LINE_CONTEXT_BYTES = 2**16
MAX_LAST_LINE_CONTEXT_ROWS = 200
MIN_LAST_LINE_CONTEXT_ROWS = 5

_SPREADSHEET_ERROR = re.compile(r"#[A-Z/]+[!?0]*")


class MalformedRowParser:
    """Parses lines one at a time, and skips or rejects those that are not complete rows of readings.

    Args:
        source: The file, which receives the warnings.
        header: The file's detected header.
        column_types: The type of each column: float64 or string.
    """

    def __init__(self, source: InputFile, header: TextHeader, column_types: list[pa.DataType]) -> None:
        self._source = source
        self._header = header
        self._dialect = header.dialect
        self._column_types = column_types
        # A complete row extends at least to the last column that holds numbers or timestamps.
        self._min_width = 1 + max(
            index for index, kind in enumerate(header.column_kinds) if kind in ("number", "timestamp")
        )

    def parse_lines(self, content: bytes, first_line: int) -> list[pa.Array]:
        """Parse whole lines into columns.

        Args:
            content: The lines, with their line endings.
            first_line: The line number of the first one in the file.

        Returns:
            The columns, each with one cell per line. A skipped line is null in every column.

        Raises:
            InputError: If a line is not valid in the encoding, the columns change, or a number is ambiguous.
        """
        rows = [self._decode_row(line, number) for number, line in enumerate(content.splitlines(), first_line)]
        row_counts_by_width = Counter(map(len, rows))
        padded_rows = []
        for line_number, row in enumerate(rows, first_line):
            is_width_recurring = row_counts_by_width[len(row)] >= MIN_RECURRING_WIDTH_ROWS
            is_accepted = self._accept_row(row, is_width_recurring, f"line {line_number}")
            padded_rows.append(resize_row(row if is_accepted else [], len(self._column_types)))

        columns = []
        for index, column_type in enumerate(self._column_types):
            cells = pa.array(
                [None if row[index] in MISSING_MARKERS else row[index] for row in padded_rows], pa.string()
            )
            if column_type != pa.string():
                cells = self._parse_numeric_column(cells, self._header.names[index], first_line)
            columns.append(cells)
        return columns

    def accept_last_line(self, line: bytes, preceding_content: bytes) -> bool:
        """Decide whether to read a last line that has no line ending, and warn if the logger had not finished it.

        Args:
            line: The unterminated line.
            preceding_content: The lines before it, with which it is compared.
        """
        if not line.strip(b"\0\x1a \t"):
            return False
        try:
            is_truncated = self._source.is_truncated or self._is_truncated(line, preceding_content)
        except UnicodeDecodeError:
            # `parse_lines` reports the invalid encoding, with its line number.
            return True
        if is_truncated:
            self._source.add_warning("the last line is truncated and was skipped")
        return not is_truncated

    def _is_truncated(self, line: bytes, preceding_content: bytes) -> bool:
        encoding = self._dialect.encoding
        decoder = codecs.getincrementaldecoder(encoding)()
        row = self._split_row(decoder.decode(line))
        incomplete_character, _ = decoder.getstate()
        if incomplete_character or len(row) < self._min_width or line.count(b'"') % 2:
            return True
        # In a fixed format, a last cell that is shorter than all those above it is incomplete.
        context_lines = preceding_content[-LAST_LINE_CONTEXT_BYTES:].splitlines()[1:][-MAX_LAST_LINE_CONTEXT_ROWS:]
        context_rows = [self._split_row(other.decode(encoding)) for other in context_lines]
        patterns = {_to_cell_pattern(other[-1]) for other in context_rows if len(other) == len(row)}
        is_fixed_format = len(context_rows) >= MIN_LAST_LINE_CONTEXT_ROWS and len(patterns) == 1
        return is_fixed_format and len(_to_cell_pattern(row[-1])) < len(patterns.pop())

    def _decode_row(self, line: bytes, line_number: int) -> list[str]:
        try:
            return self._split_row(decode_text(line, None, self._dialect.encoding))
        except InputError as error:
            raise InputError(error.cause, location=f"line {line_number}") from None

    def _split_row(self, line: str) -> list[str]:
        # A power failure leaves NUL bytes, and concatenating files leaves byte order marks.
        return self._dialect.split_line(line.replace("\0", "").lstrip("\ufeff"))

    def _parse_numeric_column(self, cells: pa.Array, name: str, first_line: int) -> pa.Array:
        values = parse_numbers(cells, self._dialect.decimal)
        if values.null_count > cells.null_count:
            row = pc.index(pc.and_(cells.is_valid(), values.is_null()), True).as_py()
            location = f"line {first_line + row}"
            cell = cells[row].as_py()[:40]
            if classify_cell(cell) == "number" and self._dialect.decimal is None:
                cause = f"the comma in {cell!r} may be a decimal mark or a thousands separator; set logger.decimal"
                raise InputError(cause, location=location)
            self._source.add_warning(format_non_numeric_warning(name), f"{location}, {cell!r}")
        return values

    def _accept_row(self, row: list[str], is_width_recurring: bool, location: str) -> bool:
        """Return False for a blank line, a comment, a repeated header, or a line that has lost or gained cells."""
        if not any(row) or row in self._header.leading_rows:
            return False
        if self._is_different_header(row):
            raise InputError("the columns change here; split the file in two at this line", location=location)
        if self._is_comment(row):
            return False
        column_count = len(self._column_types)
        has_extra_cells = any(row[column_count:])
        # Some programs omit the blank cells at the end of every row, whereas a power failure shortens only one row.
        omits_blank_cells = is_width_recurring and self._dialect.separator != " "
        if not has_extra_cells and (len(row) >= self._min_width or omits_blank_cells):
            return True
        if "number" not in map(classify_cell, row):
            return False
        if has_extra_cells and is_width_recurring:
            cause = f"rows of {len(row)} cells start here, under {column_count} names; split the file at this line"
            raise InputError(cause, location=location)
        self._source.add_warning("lines with too few or too many cells were skipped", location)
        return False

    def _is_comment(self, row: list[str]) -> bool:
        if self._header.column_kinds[0] == "text":
            return False
        return row[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(row[0])

    def _is_different_header(self, row: list[str]) -> bool:
        """Return whether `row` is text that names one of the file's time columns, but is not the file's header."""
        if self._header.names_index is None or len(row) < 2:
            return False
        if not all(classify_cell(cell) in ("text", "blank") for cell in row):
            return False
        header_row = self._header.leading_rows[self._header.names_index]
        time_names = {name for name in header_row if has_time_word(name) or match_calendar_field(name)}
        return not time_names.isdisjoint(row) and list(filter(None, row)) != list(filter(None, header_row))


def _to_cell_pattern(cell: str) -> str:
    """Return what a fixed format holds constant from row to row: a timestamp's layout, or a number's decimals."""
    without_integer_part = re.sub(r"^[-+]?\d*", "", cell)
    return re.sub(r"\d", "0", without_integer_part.replace("-", "+"))
