"""Classification of a table's columns by the part of a time that their cells could hold."""

from statistics import mode
from typing import Literal

import pyarrow as pa

from morfast.io.loggers.column_values import is_numeric
from morfast.io.loggers.timestamps.text import NO_TIME, parse_iso_timestamps, parse_timestamps
from morfast.io.loggers.types import RowBatch
from morfast.io.tables.cell_parsing import classify_cell

type TimeColumnKind = Literal["number", "date", "time", "other"]
"""A "date" may include a time of day. A "time" is a time of day or a duration."""

SEARCH_ROW_COUNT = 1000
SAMPLE_CELL_COUNT = 9


def classify_column(batch: RowBatch, index: int) -> TimeColumnKind:
    """Classify a column by its type or, if it is text, by its first cells.

    Args:
        batch: The first rows of the table.
        index: The index of the column.
    """
    cells = batch.columns[index]
    if is_numeric(cells):
        return "number"
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return "date"
    if pa.types.is_time(cells.type) or pa.types.is_duration(cells.type):
        return "time"
    if pa.types.is_string(cells.type):
        return _classify_text_column(batch, index)
    return "other"


def _classify_text_column(batch: RowBatch, index: int) -> TimeColumnKind:
    sample = batch.columns[index][:SEARCH_ROW_COUNT].drop_null()[:SAMPLE_CELL_COUNT]
    texts = [text.strip() for text in sample.to_pylist()]
    cell_kind = mode(map(classify_cell, texts)) if texts else "blank"
    if cell_kind != "timestamp":
        return "number" if cell_kind == "number" else "other"
    if parse_iso_timestamps(pa.array(texts)):
        return "date"
    # "10.30.05" is a time of day only if an earlier column has the date.
    if not any(":" in text for text in texts) and not _has_earlier_date(batch, index):
        return "date"
    is_time_of_day = parse_timestamps(pa.array(texts), date_order=None).times_ns != NO_TIME
    return "time" if is_time_of_day.mean() > 0.5 else "date"


def _has_earlier_date(batch: RowBatch, index: int) -> bool:
    """Return whether the table's first text column precedes column `index` and starts with a timestamp."""
    earlier_text_columns = [cells for cells in batch.columns[:index] if pa.types.is_string(cells.type)]
    if not earlier_text_columns:
        return False
    first_cell = earlier_text_columns[0][0].as_py()
    return classify_cell(first_cell or "") == "timestamp"
