"""The text exports of fibre-optic interrogators: Luna ODiSI's header, and lists of the peaks of Bragg gratings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from morfast.errors import InputError
from morfast.io.loggers.column_values import to_numpy_floats
from morfast.io.loggers.text.header_detection import TextHeader, resize_row
from morfast.io.loggers.types import LoggerTable, RowBatch

ODISI_LABEL_COUNT = 3
"""Each row of an ODiSI export starts with its time or name, the type of message and the type of sensor."""

MAX_PEAK_STEP_NM = 0.25
"""A peak that comes this close to its neighbour's previous wavelength, from much further away, is that neighbour."""
MIN_PEAK_SPACING_NM = 1.0

_PEAK_COUNT_NAME = re.compile(r"# ?CH ?\d+", re.IGNORECASE)
_WAVELENGTH_NM = re.compile(r"1(?:4[6-9]|5\d|6[01])\d[.,]\d+")


def apply_odisi_header(header: TextHeader) -> TextHeader:
    """Name the gauges of an ODiSI export, by their positions where they have no names. Other headers are unchanged."""
    indices = {row[0].casefold(): index for index, row in enumerate(header.leading_rows) if row}
    if "x-axis" not in indices or header.sample_rows[0][1:2] != ["measurement"]:
        return header
    width = len(header.names)
    names_index = indices.get("gage/segment name", indices["x-axis"])
    names = resize_row(header.leading_rows[names_index], width)
    positions = resize_row(header.leading_rows[indices["x-axis"]], width)
    gauges = [name or position for name, position in zip(names, positions, strict=True)][ODISI_LABEL_COUNT:]
    header = replace(header, names_index=names_index, names=["time", "message", "sensor type", *gauges])
    unit = header.extract_metadata().get("Units", "")
    return replace(header, units=[""] * ODISI_LABEL_COUNT + [unit] * len(gauges))


def add_peak_check(table: LoggerTable, header: TextHeader) -> LoggerTable:
    """Make a table reject a list of peak wavelengths in which a lost peak moves the later ones to other columns.

    Args:
        table: The table of a text file.
        header: The file's header.
    """
    count_columns = [index for index, name in enumerate(header.names) if _PEAK_COUNT_NAME.fullmatch(name)]
    full_row = max(header.sample_rows, key=len)[: len(header.names)]
    peak_columns = [index for index, cell in enumerate(full_row) if _WAVELENGTH_NM.fullmatch(cell)]
    if not peak_columns or (len(peak_columns) < 2 and not count_columns):
        return table
    return replace(table, iter_batches=partial(_iter_checked_batches, table, count_columns, peak_columns))


def _iter_checked_batches(table: LoggerTable, count_columns: list[int], peak_columns: list[int]) -> Iterator[RowBatch]:
    columns = count_columns or peak_columns
    previous_row = np.empty((0, len(columns)))
    for batch in table.iter_batches():
        values = np.column_stack([to_numpy_floats(batch.columns[index], table.decimal) for index in columns])
        rows = np.flatnonzero(np.isfinite(values).any(axis=1))
        values = np.concatenate([previous_row if len(previous_row) else values[rows[:1]], values[rows]])
        is_shifted = (np.abs(np.diff(values, axis=0)) > 0).any(axis=1) if count_columns else _find_shifts(values)
        if is_shifted.any():
            raise InputError(
                "the number of peaks changes, which moves gratings to the columns of others; "
                "export the readings by sensor or by wavelength band, not as a list of peaks",
                location=table.format_location(batch.first_row + rows[is_shifted.argmax()]),
            )
        previous_row = values[-1:]
        yield batch


def _find_shifts(wavelengths: np.ndarray) -> np.ndarray:
    """Return whether each row but the first has lost or gained a peak, and has another in its neighbour's column."""
    before, after = wavelengths[:-1], wavelengths[1:]
    has_jumped = np.abs(after - before) > MIN_PEAK_SPACING_NM
    has_moved_left = has_jumped[:, :-1] & (np.abs(after[:, :-1] - before[:, 1:]) < MAX_PEAK_STEP_NM)
    has_moved_right = has_jumped[:, :-1] & (np.abs(after[:, 1:] - before[:, :-1]) < MAX_PEAK_STEP_NM)
    has_other_count = (after > 0).sum(axis=1) != (before > 0).sum(axis=1)
    return has_other_count & ((has_moved_left | has_moved_right) & (after[:, :-1] > 0) & (before[:, :-1] > 0)).any(
        axis=1
    )
