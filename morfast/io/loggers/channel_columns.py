"""Selection of the columns of a table that hold channels."""

from collections import Counter
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.io.loggers.column_names import (
    extract_unit,
    find_column,
    is_counter_name,
    is_time_name,
    is_unit_name,
)
from morfast.io.loggers.column_values import is_numeric, to_arrow_floats, to_numpy_floats
from morfast.io.loggers.label_columns import INFLUX_QUERY_COLUMNS, find_label_columns, is_influx_table
from morfast.io.loggers.types import InputFile, LoggerTable, RowBatch
from morfast.io.tables.unit_suffixes import detect_unit_suffix, parse_numbers_with_unit
from morfast.names import normalise_name
from morfast.settings.logger import LoggerSettings
from morfast.signals.units import is_stated_unit
from morfast.unit_names import remove_unit

RESERVED_NAMES = ("time", "stamp", "ordinal")
"""The store's coordinates, which no channel may be named after."""
MAX_NON_NUMERIC_FRACTION = 0.9
"""A column with a larger fraction of non-numeric cells is text, not a channel."""


class ChannelColumns:
    """The columns of a table other than its time columns, its counters and those that the settings ignore.

    Args:
        source: The file, which receives the warnings.
        table: The table.
        settings: The logger settings.
        first_batch: The table's first rows, from which the columns are classified.
        time_columns: The indices of the columns that hold the time.
        timestamps: The timestamps of `first_batch`, shape (row,).

    Attributes:
        label_columns: In a long table, which has a row for each channel and time, the columns that name the channel.
        unit_column: In a long table, the index of the column of units.
        names: The unique name of each selected column, by column index.
        units: The unit of each selected column, by name.
        ignored_columns: The reason why each other column is skipped, by name.
    """

    def __init__(
        self,
        source: InputFile,
        table: LoggerTable,
        settings: LoggerSettings,
        first_batch: RowBatch,
        time_columns: set[int],
        timestamps: np.ndarray,
    ) -> None:
        self._source = source
        self._table = table
        self._settings = settings
        candidates = [index for index in range(len(table.names)) if index not in time_columns]
        self.label_columns = self._find_label_columns(first_batch, candidates, timestamps)
        self.unit_column = self._find_unit_column(first_batch, candidates)
        self.names: dict[int, str] = {}
        self.ignored_columns: dict[str, str] = {}
        self._select_columns(first_batch, candidates)
        self._unit_suffixes = {index: detect_unit_suffix(first_batch.columns[index]) for index in self.names}
        self.units = {
            name: self._unit_suffixes[index] or _select_unit(table.units[index], name)
            for index, name in self.names.items()
        }

    def parse_values(self, batch: RowBatch) -> dict[str, pa.Array]:
        """Return each selected column of `batch` as float64, with null for blank and non-numeric cells."""
        return {name: self._parse_column(batch, index) for index, name in self.names.items()}

    def _parse_column(self, batch: RowBatch, index: int) -> pa.Array:
        def create_error(row: int, cause: str) -> InputError:
            return InputError(cause, location=self._table.format_location(batch.first_row + row))

        cells = batch.columns[index]
        if unit := self._unit_suffixes[index]:
            values = parse_numbers_with_unit(unit, cells, self._table.decimal, create_error)
        else:
            values = to_arrow_floats(cells, self._table.decimal)

        non_numeric_count = values.null_count - cells.null_count
        if non_numeric_count > MAX_NON_NUMERIC_FRACTION * (len(cells) - cells.null_count):
            self.ignored_columns[self.names[index]] = "text"
            return pa.nulls(len(cells), pa.float64())
        if non_numeric_count:
            row = pc.index(pc.and_(cells.is_valid(), values.is_null()), True).as_py()
            location = f"{self._table.format_location(batch.first_row + row)}, {cells[row].as_py()[:40]!r}"
            self._source.add_warning(format_non_numeric_warning(self.names[index]), location)
        return values

    def _select_columns(self, first_batch: RowBatch, candidates: list[int]) -> None:
        name_counts = Counter(RESERVED_NAMES)
        for index in candidates:
            if index in (*self.label_columns, self.unit_column):
                continue
            name = self._table.display_names[index]
            if reason := self._find_exclusion_reason(name, first_batch.columns[index]):
                self.ignored_columns[name] = reason
                continue
            name_counts[name] += 1
            if name_counts[name] == 1:
                self.names[index] = name
            else:
                self.names[index] = f"{name} ({name_counts[name]})"
                self._source.add_warning(
                    f"the name {name!r} is already in use, so column {index + 1} is named {self.names[index]!r}"
                )

    def _find_exclusion_reason(self, name: str, cells: pa.Array) -> str | None:
        """Return why a column is not a channel. The reasons are part of the output of `morfast inspect --json`."""
        if reason := self._find_reason_by_name(name):
            return reason
        if is_time_name(name) and cells.null_count < len(cells):
            return "another clock"
        if is_counter_name(name) and self._is_counter(name, cells):
            return "a counter"
        return None

    def _find_reason_by_name(self, name: str) -> str | None:
        patterns = self._settings.ignore
        if any(
            pattern in (name, remove_unit(name)) or fnmatchcase(name.casefold(), pattern.casefold())
            for pattern in patterns
        ):
            return "logger.ignore"
        if name in INFLUX_QUERY_COLUMNS and is_influx_table(self._table):
            return "part of the query"
        return None

    def _is_counter(self, name: str, cells: pa.Array) -> bool:
        values = to_numpy_floats(cells, self._table.decimal)
        values = values[np.isfinite(values)]
        if not len(values) or (values % 1).any():
            return False
        # A short name such as "N" may belong to a gauge, so its values must also mostly advance by 1.
        is_name_conclusive = len(normalise_name(name)) > 3 and name != "column 1"
        is_unit_step = np.abs(np.diff(values)) == 1
        return is_name_conclusive or bool(2 * is_unit_step.sum() >= len(is_unit_step))

    def _find_label_columns(self, first_batch: RowBatch, candidates: list[int], timestamps: np.ndarray) -> list[int]:
        names = self._table.display_names
        if stated := self._settings.channel_column:
            stated_names = [stated] if isinstance(stated, str) else stated
            return [find_column(names, name, "channel_column") for name in stated_names]
        candidates = [index for index in candidates if not self._find_reason_by_name(names[index])]
        return find_label_columns(self._table, first_batch, candidates, timestamps)

    def _find_unit_column(self, first_batch: RowBatch, candidates: list[int]) -> int | None:
        if not self.label_columns:
            return None
        for index in candidates:
            is_named = index not in self.label_columns and is_unit_name(self._table.names[index])
            if is_named and not is_numeric(first_batch.columns[index]):
                return index
        return None


def _select_unit(stated_unit: str, name: str) -> str:
    """Return a column's stated unit or, if that is absent or a placeholder such as "-", any unit in its name."""
    return stated_unit if is_stated_unit(stated_unit) else extract_unit(name) or stated_unit


def format_non_numeric_warning(column_name: str) -> str:
    """Return the warning for a column of numbers in which some cells are text."""
    return f"cells of {column_name!r} that are not numbers are read as missing"
