"""Detection of the dialect of delimited text: its encoding, separator and decimal mark."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from os import PathLike

from morfast.errors import InputError
from morfast.files import detect_encoding
from morfast.io.tables.cell_parsing import classify_cell, detect_decimal_mark
from morfast.io.tables.encoding import decode_chunks, is_wide_encoding

SEPARATORS = ("\t", ";", "|", ",", " ")
"""In order of precedence: a cell is less likely to contain an earlier one."""
MAX_SEPARATOR_SCORE = 3
SEPARATOR_SAMPLE_LINES = 12
DECIMAL_SAMPLE_LINES = 40
BINARY_CHECK_BYTES = 1000

_BLANK_DECIMAL = re.compile(r"^([-+(]?\d{1,7}) (\d+[-)]?)$")
_LINE_END = re.compile(r"\r*\n|\r")


@dataclass(frozen=True)
class Dialect:
    """The conventions in which a text table is written.

    Attributes:
        encoding: The name of the codec.
        separator: The character between cells. A space stands for any run of spaces and tabs.
        decimal: The decimal mark, or None if the sample does not show whether "1,234" is 1234 or 1.234. It may be a
            space, which `split_line` turns into a point.
    """

    encoding: str
    separator: str
    decimal: str | None

    def split_line(self, line: str) -> list[str]:
        """Return the cells of `line`, without quotes or surrounding whitespace."""
        cells = _split_cells(line, self.separator)
        return [_BLANK_DECIMAL.sub(r"\1.\2", cell) for cell in cells] if self.decimal == " " else cells


def detect_dialect(
    sample: bytes,
    file: str | PathLike[str],
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> tuple[Dialect, list[str]]:
    """Detect the parts of a file's dialect that the caller does not state.

    Args:
        sample: The first bytes of the file. They may end inside a line or a character.
        file: The file's name, for error messages.
        encoding: The codec, or None to detect it.
        separator: The character between cells, or None to detect it.
        decimal: The decimal mark, or None to detect it.

    Returns:
        The dialect, and the decoded lines of `sample`.

    Raises:
        InputError: If the sample is empty, binary, or not valid in the encoding.
    """
    encoding = encoding or detect_encoding(sample)
    if not is_wide_encoding(encoding) and b"\0" in sample.rstrip(b"\0")[:BINARY_CHECK_BYTES]:
        cause = "the file is neither text nor a supported binary format; export it as CSV, or set `encoding`"
        raise InputError(cause, file)
    lines = split_lines("".join(decode_chunks([sample], file, encoding)))
    non_empty_lines = [line for line in lines if line.strip(" \t;,\0")]
    if not non_empty_lines:
        raise InputError("the file is empty", file)
    # The last lines are below any title, so they show the conventions of the table itself.
    separator = separator or _detect_separator(non_empty_lines[-SEPARATOR_SAMPLE_LINES:])
    decimal = decimal or _infer_decimal_mark(non_empty_lines[-DECIMAL_SAMPLE_LINES:], separator)
    return Dialect(encoding, separator, decimal), lines


def split_lines(text: str) -> list[str]:
    """Split `text` at the line endings of any operating system, and remove a byte order mark."""
    text = text.lstrip("\ufeff")
    # The regular expression takes longer than parsing a small file does, and only a bare carriage return needs it.
    unix_text = text.replace("\r\n", "\n") if "\r" in text else text
    return _LINE_END.split(text) if "\r" in unix_text else unix_text.split("\n")


def _split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line:
        cells = line.split(separator) if line else []
        if separator == " ":
            cells = list(filter(None, cells))
        return list(map(str.strip, cells))
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return list(map(str.strip, cells))


def _count_cells(line: str, separator: str) -> int:
    if separator == " " or '"' in line:
        return len(_split_cells(line, separator))
    return line.count(separator) + 1


def _detect_separator(lines: list[str]) -> str:
    scores = {separator: _score_separator(lines, separator) for separator in SEPARATORS if separator != " "}
    # Whitespace is slow to try and its score is halved, so it is tried only where it can still win.
    if max(scores.values()) < MAX_SEPARATOR_SCORE / 2:
        scores[" "] = _score_separator(lines, " ") / 2
    return max(scores, key=scores.__getitem__)


def _score_separator(lines: list[str], separator: str) -> float:
    """Score a separator highly if it gives most lines the same width and leaves no other separator in the cells."""
    cell_counts = (_count_cells(line, separator) for line in lines)
    line_counts_by_width = Counter(cell_count for cell_count in cell_counts if cell_count > 1)
    if not line_counts_by_width:
        return 0.0
    consistency = (max(line_counts_by_width.values()) + line_counts_by_width.total()) / (2 * len(lines))

    cells = [cell for line in lines[-4:] for cell in _split_cells(line, separator)[:30]]
    preferred_separators = set(SEPARATORS[: SEPARATORS.index(separator)])
    fully_split_count = sum(classify_cell(cell) == "number" or preferred_separators.isdisjoint(cell) for cell in cells)
    well_formed_count = sum(classify_cell(cell) != "text" or {",", '"'}.isdisjoint(cell) for cell in cells)
    return consistency * (fully_split_count / len(cells)) * (1 + 2 * (well_formed_count / len(cells)))


def _infer_decimal_mark(lines: list[str], separator: str) -> str | None:
    """Infer the decimal mark. If every number is ambiguous, it is the mark in use, unless that is the separator."""
    # Where commas separate the cells, only a quoted cell can contain one.
    comma_indicator = '"' if separator == "," else ","
    if not any(comma_indicator in line for line in lines):
        return "."
    cells = [cell for line in lines for cell in _split_cells(line, separator)[:50]]
    if decimal := detect_decimal_mark(cells):
        return decimal
    number_text = "".join(cell for cell in cells if classify_cell(cell) == "number")
    if "," not in number_text:
        return "."
    if "." not in number_text and separator != ",":
        return ","
    return None
