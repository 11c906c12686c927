"""Campbell Scientific's TOA5: a line about the logger, then lines of names, units and processing types."""

from collections.abc import Iterator
from dataclasses import replace

from morfast.io.loggers.formats.delimited import TEXT_SENTINELS, create_text_table
from morfast.io.loggers.text.header_detection import count_preamble_lines, detect_header, resize_row
from morfast.io.loggers.types import InputFile, LoggerTable
from morfast.settings.logger import LoggerSettings

OVERFLOW_SENTINELS = (7999.0, -7999.0, 6999.0, -6999.0)
"""The limits of Campbell's two-byte floats, in current and in older loggers."""


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield the file's one table.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    header = detect_header(source, settings, names_position=count_preamble_lines(source.head, rb"TOA(?:5|CI1)"))
    rows_below_names = header.leading_rows[(header.names_index or 0) + 1 :]
    unit_row = next(filter(any, rows_below_names), None)
    if unit_row:
        header = replace(header, units=resize_row(unit_row, len(header.names)))
    yield replace(create_text_table(source, header, settings), sentinels=TEXT_SENTINELS + OVERFLOW_SENTINELS)
