"""Delimited text in any dialect, with or without titles above the header."""

from collections.abc import Iterator
from itertools import pairwise

from morfast.io.loggers.column_names import is_time_name
from morfast.io.loggers.text.batch_reader import CsvBatchReader
from morfast.io.loggers.text.fibre_optics import add_peak_check, apply_odisi_header
from morfast.io.loggers.text.header_detection import TextHeader, detect_header
from morfast.io.loggers.types import InputFile, LoggerTable
from morfast.settings.logger import LoggerSettings

TEXT_SENTINELS = (-9999.0, -99999.0, -999999.0, -1000000.0)


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield the file's table, or one for each time column if they alternate with channels: Time, A, Time, B.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    header = detect_header(source, settings)
    if not (settings.names or settings.header_line):
        header = apply_odisi_header(header)
    table = add_peak_check(create_text_table(source, header, settings), header)
    starts = _find_repeated_time_columns(table.names)
    column_count = len(table.names)
    each_has_channel = all(end - start > 1 for start, end in pairwise([*starts, column_count]))
    if settings.time or len(starts) < 2 or not each_has_channel:
        yield table
        return
    for start, end in pairwise([0, *starts[1:], column_count]):
        yield table.select_columns(list(range(start, end)))


def create_text_table(source: InputFile, header: TextHeader, settings: LoggerSettings) -> LoggerTable:
    """Create the table of all columns of a text file.

    Args:
        source: The unpacked file.
        header: The file's detected header.
        settings: The logger settings.
    """
    return LoggerTable(
        header.names,
        header.units,
        CsvBatchReader(source, header, settings).iter_batches,
        metadata=header.extract_metadata(),
        sentinels=TEXT_SENTINELS,
        decimal=header.dialect.decimal,
        first_line=header.first_data_line,
    )


def _find_repeated_time_columns(names: list[str]) -> list[int]:
    """Return the indices of the time columns that are named like the first one, such as "Time 1" and "Time 2"."""
    stems = {index: _extract_stem(name) for index, name in enumerate(names) if is_time_name(name)}
    first_stem = next(iter(stems.values()), None)
    return [index for index, stem in stems.items() if stem == first_stem]


def _extract_stem(name: str) -> str:
    return "".join(filter(str.isalpha, name.split(" - ")[0]))
