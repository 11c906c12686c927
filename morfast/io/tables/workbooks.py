"""Reading of a workbook's sheets as rows of text, so that they are parsed like any other table."""

import re
from collections.abc import Iterator
from datetime import timedelta
from importlib import import_module
from os import PathLike
from types import ModuleType
from typing import IO
from zipfile import BadZipFile, ZipFile, is_zipfile

import pyarrow as pa

from morfast.errors import InputError
from morfast.io.tables.ambiguous_numbers import reject_ambiguous_numbers
from morfast.io.tables.cell_parsing import AMBIGUOUS_NUMBER, detect_decimal_mark

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 10**9

_AMBIGUOUS_NUMBER = re.compile(AMBIGUOUS_NUMBER)


def import_optional_library(module: str, extra: str, file: str | PathLike[str]) -> ModuleType:
    """Import the optional dependency that a file format needs.

    Args:
        module: The module to import.
        extra: The extra of morfast that installs it.
        file: The file that needs it, for the error message.

    Raises:
        InputError: If the module is not installed.
    """
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"reading this format needs an extra: pip install 'morfast[{extra}]'", file) from None


def read_sheets(
    stream: IO[bytes], file: str | PathLike[str], decimal: str | None = None, advice: str = ""
) -> Iterator[tuple[str, list[list[str]]]]:
    """Read every non-empty sheet of an Excel or OpenDocument workbook.

    Args:
        stream: The workbook's bytes, seekable.
        file: The file's name, for error messages.
        decimal: The decimal mark of numbers that are stored as text, or None to detect it in each sheet.
        advice: The end of the error message for an ambiguous number, which names the setting for `decimal`.

    Yields:
        The sheet's name and its rows as text. The rows start at row 1, even if that is empty. A number such as 1.234
        has a decimal point.

    Raises:
        InputError: If the workbook is corrupt or too large, or a number that is stored as text is ambiguous.
    """
    calamine = import_optional_library("python_calamine", "excel", file)
    try:
        if is_zipfile(stream) and sum(entry.file_size for entry in ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"the workbook unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB; save it as CSV", file)
        stream.seek(0)
        workbook = calamine.CalamineWorkbook.from_filelike(stream)
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.height:
                rows = sheet.to_python(skip_empty_area=False)
                yield name, _format_rows(rows, decimal or _detect_text_decimal_mark(rows, file, name, advice))
    except (calamine.CalamineError, BadZipFile) as error:
        raise InputError(f"cannot read the workbook: {error}", file) from None


def _detect_text_decimal_mark(
    rows: list[list[object]], file: str | PathLike[str], sheet_name: str, advice: str
) -> str | None:
    """Return the decimal mark of the numbers that are stored as text, and reject any that stays ambiguous."""
    lines_by_text: dict[str, int] = {}
    for line, row in enumerate(rows, 1):
        for cell in row:
            if isinstance(cell, str):
                lines_by_text.setdefault(cell.strip(), line)

    def create_error(index: int, cause: str) -> InputError:
        return InputError(cause + advice, file, f"{sheet_name}, line {list(lines_by_text.values())[index]}")

    decimal = detect_decimal_mark(lines_by_text)
    reject_ambiguous_numbers(pa.array(list(lines_by_text), pa.string()), decimal, create_error)
    return decimal


def _format_rows(rows: list[list[object]], decimal: str | None) -> list[list[str]]:
    if decimal is None:
        return [list(map(_format_cell, row)) for row in rows]
    return [[_format_unambiguously(cell, decimal) for cell in row] for row in rows]


def _format_unambiguously(cell: object, decimal: str) -> str:
    """Format a cell so that no number depends on a locale, given the `decimal` mark of those stored as text."""
    text = _format_cell(cell)
    if not _AMBIGUOUS_NUMBER.fullmatch(text):
        return text
    if isinstance(cell, str) and decimal not in text:
        return re.sub("[.,]", "", text)
    # A fourth decimal shows that the mark is no thousands separator.
    return re.sub(r"[.,]\d{3}", r"\g<0>0", text) if decimal == "," else text


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else repr(cell)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(cell).split())
