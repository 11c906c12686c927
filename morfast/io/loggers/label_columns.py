"""Detection of the columns that name the channels of a long table, which has a row for each channel and time."""

from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from morfast.io.loggers.column_names import (
    is_identifier_name,
    is_label_name,
    is_location_name,
    is_unit_name,
    is_value_name,
)
from morfast.io.loggers.column_values import is_numeric, to_numpy_floats
from morfast.io.loggers.timestamps.text import NO_TIME
from morfast.io.loggers.types import LoggerTable, RowBatch
from morfast.periods import HOUR

MAX_LABELS = 10_000
INFLUX_QUERY_COLUMNS = ("result", "table", "_start", "_stop")
"""The columns of an InfluxDB export that describe the query, and not the readings."""

MIN_CYCLE_FRACTION = 0.9
"""In a scan of channels in turn, at least this fraction of rows has the label that usually follows the previous one."""
MIN_CYCLE_COUNT = 3
SAMPLE_ROW_COUNT = 10_000
MAX_SCAN_STEP_NS = 12 * HOUR
"""Labels that alternate this slowly are parts of the calendar, such as weekdays."""


def is_influx_table(table: LoggerTable) -> bool:
    """Return whether `table` is the result of a Flux query."""
    return "table" in table.names and "_time" in table.names


def find_label_columns(
    table: LoggerTable, first_batch: RowBatch, candidates: list[int], timestamps: np.ndarray
) -> list[int]:
    """Find the fewest columns whose cells together tell which channel a row belongs to.

    Args:
        table: The table.
        first_batch: Its first rows.
        candidates: The indices of the columns that hold no time and are not ignored.
        timestamps: The timestamps of `first_batch`, shape (row,).

    Returns:
        The indices of the columns, which are none for a table with a column for each channel.
    """
    names = table.names
    columns = first_batch.columns
    named_columns = [index for index in candidates if is_label_name(names[index])]
    text_columns = [index for index in candidates if not is_numeric(columns[index]) or is_location_name(names[index])]
    # A name is a better label than a number, and a unit is shared by the channels of one quantity.
    text_columns.sort(key=lambda index: (is_unit_name(names[index]), is_numeric(columns[index])))
    usable_columns = [index for index in dict.fromkeys(named_columns + text_columns) if _can_be_labels(columns[index])]
    has_value_column = any(is_value_name(names[index]) for index in candidates)
    named_columns = [
        index
        for index in named_columns
        if has_value_column
        and index in usable_columns
        and (not is_numeric(columns[index]) or 2 * len(columns[index].unique()) <= len(timestamps))
    ]

    if "_value" in names and is_influx_table(table):
        tags = [index for index in candidates if names[index] != "_value" and not is_unit_name(names[index])]
        label_columns = _find_varying_columns(table, first_batch, tags)
    else:
        label_columns = _find_distinguishing_columns(table, first_batch, usable_columns, timestamps, named_columns)
    if not label_columns:
        return sorted(named_columns, key=lambda index: names[index] == "_field")[:1]
    label_columns = _drop_redundant_columns(first_batch, label_columns)
    return sorted(label_columns, key=lambda index: (names[index] == "_field", index))


def _find_varying_columns(table: LoggerTable, first_batch: RowBatch, indices: list[int]) -> list[int]:
    """Select the columns that have several values in the whole table. One series may fill the first batch."""
    values = {index: set(_trim_cells(first_batch, index).unique().to_pylist()) for index in indices}
    for batch in islice(table.iter_batches(), 1, None):
        for index in indices:
            values[index].update(_trim_cells(batch, index).unique().to_pylist())
    varying_columns = [index for index in indices if len(values[index] - {None}) > 1]
    return sorted(varying_columns, key=lambda index: not is_label_name(table.names[index]))


def _find_distinguishing_columns(
    table: LoggerTable, batch: RowBatch, indices: list[int], timestamps: np.ndarray, named_columns: list[int]
) -> list[int]:
    """Add each column that splits the series found so far into several series that were logged side by side."""
    selected: list[int] = []
    valid_rows = np.flatnonzero(timestamps != NO_TIME)
    series_codes = np.zeros(len(valid_rows), np.int64)
    for index in indices:
        if len(batch.columns[index].unique()) == 1 or not len(valid_rows):
            continue
        codes, _ = pd.factorize(_encode_rows(batch, [*selected, index])[valid_rows])
        if codes.max() == series_codes.max():
            continue
        # Codes are in order of first appearance, so the maximum shows whether the sample has every label.
        sample = slice(SAMPLE_ROW_COUNT if codes[:SAMPLE_ROW_COUNT].max() == codes.max() else None)
        rows = pd.DataFrame(
            {"series": series_codes[sample], "label": codes[sample], "time": timestamps[valid_rows[sample]]}
        )
        is_first_name = not selected and index in named_columns
        if is_first_name or _separates_series(rows, table.names[index], is_numeric(batch.columns[index])):
            selected.append(index)
            series_codes = codes
    return selected


def _separates_series(rows: pd.DataFrame, name: str, is_number: bool) -> bool:
    """Return whether a column distinguishes channels, unlike a status, a comment or a reading.

    Args:
        rows: The `time` of each row, and the code of its channel without the column (`series`) and with it (`label`).
        name: The column's name.
        is_number: Whether its cells are integers.
    """
    label_count = rows.label.nunique()
    if label_count > min(MAX_LABELS, len(rows) / 2):
        return False
    is_named = is_label_name(name) or is_location_name(name)
    key_count = len(rows) - rows.duplicated(["label", "time"]).sum()
    old_key_count = len(rows) - rows.duplicated(["series", "time"]).sum()
    if key_count >= 1.5 * old_key_count and (is_label_name(name) or key_count == len(rows)):
        return True

    # The channels have staggered times, or only some share them. Labels that merely succeed one another are states.
    if is_unit_name(name) or (is_number and not is_identifier_name(name)):
        return False
    by_time = rows.sort_values(["series", "time"], kind="stable")
    if _count_runs(by_time.label) <= label_count:
        return False
    is_sorted_by_label = _count_runs(rows.label) == label_count
    is_toggle = not is_named and label_count == 2 and rows.time.diff().nunique() == 1
    return (is_named and not is_number) or is_sorted_by_label or (not is_toggle and _is_cyclic(by_time, label_count))


def _count_runs(codes: pd.Series) -> int:
    return int(np.count_nonzero(np.diff(codes))) + 1


def _is_cyclic(rows: pd.DataFrame, label_count: int) -> bool:
    """Return whether the labels of `rows`, which are in order of time, recur in a fixed order, as in a scan."""
    labels = rows.label.to_numpy()
    if len(labels) < MIN_CYCLE_COUNT * label_count or np.median(np.diff(rows.time)) >= MAX_SCAN_STEP_NS:
        return False
    transitions = pd.DataFrame({"previous": labels[:-1], "next": labels[1:]})[labels[:-1] != labels[1:]]
    regular_count = transitions.value_counts().groupby("previous").max().sum()
    return bool(regular_count >= MIN_CYCLE_FRACTION * (len(labels) - rows.series.nunique()))


def _drop_redundant_columns(batch: RowBatch, indices: list[int]) -> list[int]:
    """Drop each column that the others determine, such as the cabinet of a gauge whose name is unique."""
    if len(indices) == 1:
        return indices
    label_count = _encode_rows(batch, indices).max()
    for index in reversed(indices):
        others = [other for other in indices if other != index]
        is_constant = len(_trim_cells(batch, index).drop_null().unique()) == 1
        # A column that is constant in this batch was selected because it varies in a later one.
        if not is_constant and _encode_rows(batch, others).max() == label_count:
            indices = others
    return indices


def _encode_rows(batch: RowBatch, indices: list[int]) -> np.ndarray:
    """Number the distinct combinations of cells in the columns at `indices`, and return each row's, shape (row,)."""
    codes = np.zeros(batch.row_count, np.int64)
    for index in indices:
        cells = _trim_cells(batch, index).dictionary_encode(null_encoding="encode")
        codes, _ = pd.factorize(codes * len(cells.dictionary) + cells.indices.to_numpy())
    return codes


def _trim_cells(batch: RowBatch, index: int) -> pa.Array:
    cells = batch.columns[index]
    return pc.utf8_trim_whitespace(cells) if pa.types.is_string(cells.type) else cells


def _can_be_labels(cells: pa.Array) -> bool:
    """Return whether a column is mostly filled, with text or integers."""
    if pa.types.is_nested(cells.type) or 2 * cells.null_count > len(cells):
        return False
    return not (is_numeric(cells) and (to_numpy_floats(cells, ".") % 1 > 0).any())
