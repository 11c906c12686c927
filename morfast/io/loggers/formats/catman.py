"""HBM catman's text export, in which every column states its start (T0) and step (dt)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from morfast.io.loggers.column_names import TIME_UNITS_NS, has_time_word
from morfast.io.loggers.column_values import to_numpy_floats
from morfast.io.loggers.formats.delimited import create_text_table
from morfast.io.loggers.text.header_detection import TextHeader, count_preamble_lines, detect_header
from morfast.io.loggers.timestamps.header_metadata import find_stated_step_ns
from morfast.io.loggers.types import InputFile, LoggerTable, RowBatch
from morfast.periods import SECOND
from morfast.settings.logger import LoggerSettings

CATMAN_SENTINELS = (-1000000.0,)
MAX_ROUNDING_ERROR_SECONDS = 0.0051
"""catman rounds its time columns, to a resolution as coarse as 0.01 s."""

_SINGLE_CELL_LINES = rb"[^\r\n]*+(?:[\r\n]++[^\t;,\r\n]*+[\t;,]*+(?=[\r\n]))*"


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield a table for each group of channels that share a start and a step.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    header = detect_header(source, settings, names_position=_find_names_position(source.head))
    table = replace(create_text_table(source, header, settings), sentinels=CATMAN_SENTINELS)
    starts = _read_column_property(header, "T0")
    steps = _read_column_property(header, "dt")
    columns_by_axis = defaultdict(list)
    for index, name in enumerate(table.names):
        if name:
            columns_by_axis[starts[index], steps[index]].append(index)

    for (start, step), columns in columns_by_axis.items():
        time_columns = [index for index in columns if _is_time_column(table, index)]
        channel_columns = [index for index in columns if index not in time_columns]
        if not channel_columns:
            continue
        metadata = {key: value for key, value in {"T0": start, "dt": step}.items() if value}
        axis_table = replace(table.select_columns(time_columns[:1] + channel_columns), metadata=metadata)
        step_ns = find_stated_step_ns(metadata)
        if time_columns and step_ns:
            axis_table = replace(axis_table, iter_batches=partial(_restore_exact_times, axis_table, step_ns / SECOND))
        yield axis_table


def _find_names_position(head: bytes) -> int | None:
    """Find the names, which follow MAXLINES. Where there are several columns, a line of one cell is a title."""
    has_several_columns = re.search(rb'[\t;,]"?T0\s*=', head)
    return count_preamble_lines(head, rb"MAXLINES" + (_SINGLE_CELL_LINES if has_several_columns else b""))


def _read_column_property(header: TextHeader, key: str) -> list[str]:
    """Return each column's value in the row of `key = value` cells, or "" where it has none."""
    row = next((row for row in header.leading_rows if row and re.match(rf"{key}\s*=", row[0])), [])
    values = [cell.partition("=")[2].strip() for cell in row]
    return values + [""] * (len(header.names) - len(values))


def _is_time_column(table: LoggerTable, index: int) -> bool:
    return table.units[index] in TIME_UNITS_NS and has_time_word(table.names[index])


def _restore_exact_times(table: LoggerTable, step_seconds: float) -> Iterator[RowBatch]:
    """Replace each rounded time by its row index times the step, except where they disagree, as after a pause."""
    for batch in table.iter_batches():
        logged_seconds = to_numpy_floats(batch.columns[0], table.decimal)
        nominal_seconds = (batch.first_row + np.arange(batch.row_count)) * step_seconds
        is_consistent = np.abs(logged_seconds - nominal_seconds) <= MAX_ROUNDING_ERROR_SECONDS
        elapsed_seconds = np.where(is_consistent, nominal_seconds, logged_seconds)
        yield RowBatch([pa.array(elapsed_seconds, from_pandas=True), *batch.columns[1:]], batch.first_row)
