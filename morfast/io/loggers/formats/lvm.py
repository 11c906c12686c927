"""LabVIEW measurement files (.lvm): segments of text, each with its own start, channels and steps."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from morfast.errors import InputError
from morfast.io.loggers.column_names import is_time_name
from morfast.io.loggers.formats import delimited
from morfast.io.loggers.formats.lvm_rows import iter_rows
from morfast.io.loggers.formats.lvm_segments import X_COLUMN, LvmFile, LvmSegment
from morfast.io.loggers.formats.lvm_times import ChannelAxis, RowTimer, format_start, group_channels, resolve_origins
from morfast.io.loggers.timestamps.text import NO_TIME
from morfast.io.loggers.types import InputFile, LoggerTable, RowBatch
from morfast.settings.logger import LoggerSettings


class _TableKey(NamedTuple):
    """The segments with the same key form one table, so that a header above every row does not slow the reading."""

    names: tuple[str, ...]
    columns: tuple[int, ...]
    units: tuple[str, ...]
    unit_ns: int
    has_x_values: bool


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield a table for each group of channels that share their times, over all segments.

    Args:
        source: The unpacked file.
        settings: The logger settings. If they state the header, the file is read as any delimited text.
    """
    if settings.header_line or settings.names:
        yield from delimited.read_tables(source, settings)
        return
    file = LvmFile(_remove_quotes(source), settings.encoding or "utf-8")
    if not file.segments:
        raise InputError("found no rows of readings")
    if settings.time or _has_clock_column(file.segments[0]):
        yield from _iter_untimed_tables(file)
        return

    axes_by_table: dict[_TableKey, dict[int, ChannelAxis]] = defaultdict(dict)
    for index, segment in enumerate(file.segments):
        for columns, axis in group_channels(segment, settings).items():
            key = _TableKey(segment.names, columns, _list_units(segment, columns), axis.unit_ns, segment.has_x_values)
            axes_by_table[key][index] = axis
    if not axes_by_table:
        raise InputError("the file has no channel whose X_Dimension is Time; spectra are not readings")
    origins_ns = resolve_origins(file, settings, next(iter(axes_by_table)).unit_ns)
    for key, axes in axes_by_table.items():
        yield LoggerTable(
            ["time", *(key.names[column] for column in key.columns)],
            ["", *key.units],
            partial(_iter_timed_batches, file, settings, key.columns, axes, origins_ns),
            sentinels=delimited.TEXT_SENTINELS,
            decimal=None,
        )


def _has_clock_column(segment: LvmSegment) -> bool:
    """Detect a program that logs its time as a channel, and leaves X empty and Delta_X at LabVIEW's default."""
    has_default_step = re.fullmatch(r"1([.,]0*)?", segment.get_cell("Delta_X", 1)) is not None
    return not segment.has_x_values and has_default_step and any(map(is_time_name, segment.names[1:]))


def _list_units(segment: LvmSegment, columns: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(segment.get_cell("Y_Unit_Label", column) for column in columns)


def _iter_timed_batches(
    file: LvmFile,
    settings: LoggerSettings,
    columns: tuple[int, ...],
    axes: dict[int, ChannelAxis],
    origins_ns: np.ndarray,
) -> Iterator[RowBatch]:
    segments = [file.segments[index] for index in axes]
    timer = RowTimer(file, settings, segments, list(axes.values()), origins_ns[list(axes)])
    first_row = 0
    for rows in iter_rows(file, segments):
        times_ns = timer.compute_times(rows)
        cells = [rows.columns[column] for column in columns]
        batch = [pa.array(times_ns, pa.timestamp("ns", "UTC"), mask=times_ns == NO_TIME), *cells]
        # The cells of a shorter channel are empty at the end of each write.
        if all(column.null_count for column in cells):
            has_value = np.any([column.is_valid().to_numpy(zero_copy_only=False) for column in cells], axis=0)
            batch = [column.filter(has_value) for column in batch]
        if len(batch[0]):
            yield RowBatch(batch, first_row)
        first_row += len(batch[0])


def _iter_untimed_tables(file: LvmFile) -> Iterator[LoggerTable]:
    """Yield the columns as they are, for a file in which one of them holds the time."""
    segments_by_layout = defaultdict(list)
    for segment in file.segments:
        # An empty X column would be taken for the column of times.
        first_column = 0 if segment.has_x_values else 1
        columns = tuple(range(first_column, len(segment.names)))
        segments_by_layout[segment.names, columns, _list_units(segment, columns)].append(segment)
    for (names, columns, units), segments in segments_by_layout.items():
        yield LoggerTable(
            [names[column] for column in columns],
            ["" if names[column] == X_COLUMN else unit for column, unit in zip(columns, units, strict=True)],
            partial(_iter_untimed_batches, file, segments, columns),
            metadata={"start": format_start(segments[0])},
            sentinels=delimited.TEXT_SENTINELS,
            decimal=None,
        )


def _iter_untimed_batches(file: LvmFile, segments: list[LvmSegment], columns: tuple[int, ...]) -> Iterator[RowBatch]:
    first_row = 0
    for rows in iter_rows(file, segments):
        yield RowBatch([rows.columns[column] for column in columns], first_row)
        first_row += len(rows.segment_indices)


def _remove_quotes(source: InputFile) -> InputFile:
    """Return a tab-separated copy of a file in which a spreadsheet has quoted the cells, or else the file itself."""
    match = re.search(rb'[\r\n]"X_Value"([\t,;])', source.head)
    if match is None:
        return source
    unquoted = source.with_temporary_path()
    # Latin-1 maps each byte to itself, so the copy has the encoding of the file.
    with source.path.open(encoding="latin-1", newline="") as quoted, unquoted.path.open("wb") as stream:
        for row in csv.reader(quoted, delimiter=match[1].decode()):
            stream.write("\t".join(row).encode("latin-1") + b"\n")
    return unquoted
