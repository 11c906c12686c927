"""Excel and OpenDocument workbooks. Each sheet is converted to tab-separated text and read as such."""

import csv
from collections.abc import Iterator
from dataclasses import replace

from morfast.io.loggers.formats.registry import detect_format
from morfast.io.loggers.types import InputFile, LoggerTable, NoReadingsError
from morfast.io.tables.workbooks import read_sheets
from morfast.settings.logger import LoggerSettings


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield the tables of every sheet that has readings.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    text_dialect = {"encoding": "utf-8", "separator": "\t", "decimal": " " if settings.decimal == " " else "."}
    text_settings = settings.model_copy(update=text_dialect)
    with source.path.open("rb") as workbook:
        for sheet_name, rows in read_sheets(workbook, source.name, settings.decimal, ", or set logger.decimal"):
            text_file = source.with_temporary_path()
            with text_file.path.open("w", encoding="utf-8", newline="") as stream:
                csv.writer(stream, delimiter="\t").writerows(rows)
            try:
                tables = list(detect_format(text_file).read_tables(text_file, text_settings))
            except NoReadingsError:
                source.add_warning(f"{sheet_name} has no readings and was skipped")
                continue
            for table in tables:
                yield replace(table, group=sheet_name)
