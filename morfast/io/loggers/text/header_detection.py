"""Detection of the names, the units and the first row of readings among the first lines of a text file."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from statistics import mode

from morfast.errors import InputError
from morfast.io.loggers.column_names import has_time_word, is_time_name, match_calendar_field
from morfast.io.loggers.text.data_rows import DataRowMatcher, compute_column_kinds
from morfast.io.loggers.text.lines import check_line_lengths
from morfast.io.loggers.types import MAX_COLUMNS, InputFile, NoReadingsError
from morfast.io.tables.cell_parsing import (
    AMBIGUOUS_NUMBER,
    RowKinds,
    classify_cell,
    classify_row,
    detect_decimal_mark,
    is_unit,
)
from morfast.io.tables.dialect import Dialect, detect_dialect
from morfast.io.tables.header import find_header_row
from morfast.settings.logger import LoggerSettings
from morfast.signals.units import is_stated_unit
from morfast.unit_names import recognise_unit

REFERENCE_ROW_COUNT = 12
REFERENCE_SEARCH_LINES = 100
INITIAL_SAMPLE_ROW_COUNT = 3

_METADATA_ENTRY = re.compile(
    r"(?P<key>[^\W\d][^:=\t]*?)"
    r"(?:\s*[:=\t]\s*(?<!\d:)|\s+(?=\d))"
    # The value is one cell, or a date with its time of day in the next cell.
    r"(?P<value>[^\t:]+\t\d+:[^\t]+|[^\t]+)"
)
_COMMENT_MARKS = "#%/*;!' "
_NUMERIC_DATE = re.compile(r"\d+([-/.])\d+\1\d\d+[\d :.T]*")
_BLANK_DECIMAL = re.compile(r"[-+(]?(?P<integer>\d{1,3}) \d{3}[-)]?")


@dataclass(frozen=True)
class TextHeader:
    """The structure of a text file, as far as its first lines show it.

    Attributes:
        dialect: The encoding, separator and decimal mark.
        leading_rows: The cells of every line above the readings.
        names_index: The index in `leading_rows` of the column names, or None if the file has none.
        names: Each column's name, or "" if it has none.
        units: Each column's unit, or "" if it has none.
        sample_rows: Some rows of readings, starting with the first.
        column_kinds: The most frequent kind of cell in each column.
        unit_suffix_columns: The indices of the columns whose numbers are followed by a unit.
    """

    dialect: Dialect
    leading_rows: list[list[str]]
    names_index: int | None
    names: list[str]
    units: list[str]
    sample_rows: list[list[str]]
    column_kinds: RowKinds
    unit_suffix_columns: set[int]

    @property
    def first_data_line(self) -> int:
        """The line number, counted from 1, of the first row of readings."""
        return len(self.leading_rows) + 1

    def extract_metadata(self) -> dict[str, str]:
        """Return the `key: value` pairs above the column names."""
        separator = " " if self.dialect.separator == " " else "\t"
        metadata = {}
        for row in self.leading_rows[: self.names_index]:
            line = separator.join(filter(None, row)).lstrip(_COMMENT_MARKS)
            if entry := _METADATA_ENTRY.match(line):
                metadata[entry["key"]] = entry["value"]
        return metadata


def detect_header(source: InputFile, settings: LoggerSettings, names_position: int | None = None) -> TextHeader:
    """Detect the dialect and the header of a text file.

    Args:
        source: The file.
        settings: The logger settings, which override what would be detected.
        names_position: In a format that fixes it, the index of the column names among the non-empty lines.

    Raises:
        NoReadingsError: If the first lines contain no readings.
        InputError: If the names do not fit the rows, or there are too many columns.
    """
    check_line_lengths(source.head, 1)
    dialect, lines = detect_dialect(source.head, source.name, settings.encoding, settings.separator, settings.decimal)
    if len(lines) > 2 and len(source.head) < source.size_bytes:
        # The head ends at an arbitrary byte, so its last line is incomplete.
        lines.pop()
    names_index = _find_stated_names_index(lines, dialect, settings, names_position)

    if settings.decimal is None:
        dialect = _detect_blank_decimal(dialect, lines)
        _check_decimal_point(source, dialect, lines)

    rows_from_end = map(dialect.split_line, reversed(lines[-REFERENCE_SEARCH_LINES:]))
    reference_rows = list(islice(filter(any, rows_from_end), REFERENCE_ROW_COUNT))
    matcher = DataRowMatcher(reference_rows)
    if len(matcher.column_kinds) > MAX_COLUMNS:
        raise InputError(f"the file has more than {MAX_COLUMNS:,} columns; write one row for each time")
    data_index = matcher.find_first_data_row(lines, 0 if names_index is None else names_index + 1, dialect)
    if data_index is None:
        raise NoReadingsError("found no rows of readings: a time and numbers, separated by tabs, commas or semicolons")

    leading_rows = [dialect.split_line(line) for line in lines[:data_index]]
    initial_rows = [dialect.split_line(line) for line in lines[data_index : data_index + INITIAL_SAMPLE_ROW_COUNT]]
    sample_rows = []
    sample_kinds = []
    for row in initial_rows + reference_rows:
        row_kinds = matcher.classify_row(row)
        if matcher.is_data_row(row_kinds):
            sample_rows.append(row)
            sample_kinds.append(row_kinds)

    if dialect.separator == " ":
        leading_rows = [_align_row(*pair, matcher.column_kinds) for pair in zip(leading_rows, lines, strict=False)]
    if names_index is None:
        names_index = _detect_names_index(leading_rows, matcher.column_kinds)
    if names_index is not None and data_index > names_index + 1:
        _check_last_header_row(source, leading_rows, matcher.column_kinds)
    names = _extract_names(leading_rows, names_index, sample_rows, dialect, settings)
    blank_row: RowKinds = ("blank",)
    return TextHeader(
        dialect=dialect,
        leading_rows=leading_rows,
        names_index=names_index,
        names=names,
        units=resize_row(_detect_units(leading_rows, names_index, matcher.column_kinds), len(names)),
        sample_rows=sample_rows,
        column_kinds=compute_column_kinds([*sample_kinds, blank_row * len(names)])[: len(names)],
        unit_suffix_columns=matcher.unit_suffix_columns,
    )


def resize_row(row: list[str], width: int) -> list[str]:
    """Truncate a row, or pad it with empty cells.

    Args:
        row: The cells.
        width: The number of cells to return.
    """
    return row[:width] + [""] * (width - len(row))


def count_preamble_lines(head: bytes, marker: bytes) -> int | None:
    """Count the non-empty lines above the names, in a format that has them below a marked line.

    Args:
        head: The first bytes of the file.
        marker: A regular expression that the last line of the preamble contains.

    Returns:
        The count, or None if no line has the marker.
    """
    preamble = re.match(rb"(?s).*?" + marker + rb"[^\r\n]*[\r\n]", head)
    if preamble is None:
        return None
    return sum(bool(line.strip(b' \t;,"')) for line in preamble[0].splitlines())


def _detect_blank_decimal(dialect: Dialect, lines: list[str]) -> Dialect:
    """Distinguish a space for a decimal mark, which HOBOware offers, from one between thousands."""
    last_rows = map(dialect.split_line, filter(None, lines[-INITIAL_SAMPLE_ROW_COUNT - 1 :]))
    if not any(" " in cell and _BLANK_DECIMAL.fullmatch(cell) for row in last_rows for cell in row):
        return dialect
    cells = [cell for line in lines[-REFERENCE_SEARCH_LINES:] for cell in dialect.split_line(line)]
    if detect_decimal_mark(cells):
        return dialect
    matches = list(filter(None, map(_BLANK_DECIMAL.fullmatch, cells)))
    if not any(match["integer"] == "0" for match in matches):
        cause = f"the space in {matches[-1][0]!r} may be a decimal mark or a thousands separator"
        raise InputError(f"{cause}; set logger.decimal to `space` for the first, or to a point for the second")
    return replace(dialect, decimal=" ")


def _check_decimal_point(source: InputFile, dialect: Dialect, lines: list[str]) -> None:
    """Warn where semicolons suggest a locale with decimal commas, and every point could separate thousands."""
    if dialect.separator != ";" or dialect.decimal != ".":
        return
    cells = [cell for line in lines[-REFERENCE_SEARCH_LINES:] for cell in dialect.split_line(line)[:50]]
    example = next((cell for cell in cells if re.fullmatch(AMBIGUOUS_NUMBER, cell)), None)
    if example and not detect_decimal_mark(cells):
        source.add_warning(f"the point in {example!r} is read as a decimal mark; state the mark in logger.decimal")


def _check_last_header_row(source: InputFile, leading_rows: list[list[str]], column_kinds: RowKinds) -> None:
    """Warn if the header ends in a row of readings with a damaged time. A label such as "Max" is not one."""
    row = leading_rows[-1]
    kinds = classify_row(row)
    if "number" in kinds[1:] and kinds[1:] == column_kinds[1:] and (kinds[0] == "blank" or re.search(r"\d", row[0])):
        source.add_warning("a row of numbers has no readable time and was skipped", f"line {len(leading_rows)}")


def _align_row(row: list[str], line: str, column_kinds: RowKinds) -> list[str]:
    """Insert the names that an indented header leaves out, because it starts to the right of the timestamps."""
    time_count = column_kinds.count("timestamp")
    is_indented = line[:1].isspace() and len(row) == len(column_kinds) - time_count
    if is_indented and time_count in (1, 2) and set(classify_row(row)) == {"text"} and not any(map(is_time_name, row)):
        return ["date", "time"][-time_count:] + row
    return row


def _find_stated_names_index(
    lines: list[str], dialect: Dialect, settings: LoggerSettings, names_position: int | None
) -> int | None:
    if settings.header_line:
        return settings.header_line - 1
    if names_position is None:
        return None
    non_empty_indices = (index for index, line in enumerate(lines) if any(dialect.split_line(line)))
    return next(islice(non_empty_indices, names_position, None), None)


def _detect_names_index(leading_rows: list[list[str]], column_kinds: RowKinds) -> int | None:
    """Find the row that names a time column and has the most distinct names. Of equal rows, the last one wins."""
    used_columns = [column for column, kind in enumerate(column_kinds) if kind != "blank"]

    def score_row(index: int) -> tuple[int, ...]:
        row = leading_rows[index]
        cells = [row[column] for column in used_columns if column < len(row)]
        distinct_names = {cell for cell in cells if cell and classify_cell(cell) != "timestamp" and not is_unit(cell)}
        has_time_name = any(has_time_word(cell) or match_calendar_field(cell) == "year" for cell in cells)
        is_plausible = has_time_name or 2 * len(distinct_names) >= len(used_columns)
        return is_plausible, has_time_name, len(distinct_names), index

    candidates = {index: row for index, row in enumerate(leading_rows) if not _is_dated_remark(row)}
    return find_header_row(candidates, len(used_columns) / 2, score_row)


def _is_dated_remark(row: list[str]) -> bool:
    """Return whether `row` is like "Start time, 2026-03-14", which is no header however well its width fits."""
    return 2 * classify_row(row).count("timestamp") >= sum(map(bool, row)) and any(map(_NUMERIC_DATE.fullmatch, row))


def _extract_names(
    leading_rows: list[list[str]],
    names_index: int | None,
    sample_rows: list[list[str]],
    dialect: Dialect,
    settings: LoggerSettings,
) -> list[str]:
    """Return a name, which may be empty, for every column of the widest sample row."""
    max_width = max(map(len, sample_rows))
    modal_width = mode(map(_measure_filled_width, sample_rows))
    if settings.names:
        names = list(settings.names)
    elif names_index is None:
        names = [""] * max_width
    else:
        first_name, *other_names = leading_rows[names_index]
        # The header may be written as a comment.
        names = [first_name.lstrip("%/; ").removeprefix("# "), *other_names]
        if len(names) > max_width and re.fullmatch(r"#?(headers?|columns|fields):?", names[0], re.IGNORECASE):
            names = other_names
        if dialect.separator == " ":
            names = _split_whitespace_names(" ".join(names).lstrip("# "), sample_rows[0])

    # R writes the row numbers with no name above them.
    starts_with_row_number = classify_row(sample_rows[0][:2]) == ("number", "timestamp")
    if starts_with_row_number and len(names) == modal_width - 1 and is_time_name(names[0]):
        names = ["", *names]
    if len(names) < modal_width:
        raise InputError(
            f"the rows have {modal_width} cells, but there are {len(names)} names; "
            "set logger.header_line, logger.names or logger.separator",
            location=f"line {len(leading_rows) + 1}",
        )
    return resize_row(names, max(max_width, len(names)))


def _measure_filled_width(row: list[str]) -> int:
    """Return the width of `row` without its trailing empty cells."""
    return next(width for width in range(len(row), 0, -1) if row[width - 1])


def _split_whitespace_names(line: str, first_row: list[str]) -> list[str]:
    """Split a header at whitespace, which also occurs inside "Load [kN]" and between a date and its time."""
    names = re.findall(r"\S+(?: [\[(]\S*[\])])?", line)
    if len(names) == len(first_row) - 1 and list(map(classify_cell, first_row[:2])) == ["timestamp", "timestamp"]:
        names.insert(1, "time")
    if len(names) > len(first_row):
        raise InputError(f"whitespace separates {len(first_row)} cells but {len(names)} names; set logger.names")
    return names


def _detect_units(leading_rows: list[list[str]], names_index: int | None, column_kinds: RowKinds) -> list[str]:
    """Return the units in the nearest row of units below the names, or else in the nearest one above them."""
    if names_index is None:
        return []
    rows_below = leading_rows[names_index + 1 :]
    rows_above = leading_rows[:names_index]
    unit_rows = [row for row in rows_below + rows_above[::-1] if _is_unit_row(row, column_kinds)]
    unit_row = min(unit_rows, key=lambda row: not any(map(is_stated_unit, row[1:])), default=[])
    return [unit.strip("[]()").replace("\\", "/") for unit in unit_row]


def _is_unit_row(row: list[str], column_kinds: RowKinds) -> bool:
    cells_above_numbers = [cell for cell, kind in zip(row, column_kinds, strict=False) if cell and kind == "number"]
    if not cells_above_numbers:
        return False
    unit_count = sum(is_unit(cell) or bool(recognise_unit(cell)) for cell in cells_above_numbers)
    has_unit_majority = 2 * unit_count >= len(cells_above_numbers)
    is_labelled = bool(re.search(r"unit|einheit", row[0], re.IGNORECASE))
    if len(row) < len(column_kinds) - 1:
        # A row may omit the columns at its end that have no unit. With two cells it is a key and its value.
        return has_unit_majority and len(row) > 2 and (is_labelled or unit_count == len(cells_above_numbers) > 1)
    return is_labelled or has_unit_majority
