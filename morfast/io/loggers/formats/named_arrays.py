"""Tables from formats that store named arrays. The arrays of one group and one length form a table."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from morfast.errors import InputError
from morfast.io.loggers.column_names import is_time_name
from morfast.io.loggers.types import BATCH_CELLS, MAX_COLUMNS, InputFile, LoggerTable, RowBatch, check_expansion
from morfast.names import normalise_name
from morfast.settings.logger import LoggerSettings

type GroupAttributes = Mapping[str, Mapping[str, Any]]
"""The attributes of each group, by the group's path."""

_UNIT_KEYS = ("units", "unit", "unitstring", "niunitdescription")
_NAME_KEYS = ("name", "names", "signalname", "channels", "channelnames", "columns", "labels", "header")
_GENERIC_NAMES = ("data", "values", "value")


@dataclass(frozen=True, eq=False)
class NamedArray:
    """An array in a file. Instances are compared by identity.

    Attributes:
        group: The path of the enclosing group, with slashes between nested groups.
        name: The array's name within the group.
        data: Any object that has `shape` and `dtype`, and returns values when it is sliced.
        attrs: The array's attributes.
        column_labels: The names of a matrix's columns, if the format provides them.
        axis_key: Distinguishes arrays of equal length that do not share their times.
    """

    group: str
    name: str
    data: Any
    attrs: Mapping[str, Any] = field(default_factory=dict)
    column_labels: Sequence[str] = ()
    axis_key: Hashable = None

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.data.shape)

    @property
    def length(self) -> int:
        """The length of the longest dimension, or 0 for a scalar."""
        return max(self.data.shape, default=0)


class _ArrayTableKey(NamedTuple):
    group: str
    row_count: int
    axis_key: Hashable


def assemble_tables(
    source: InputFile, settings: LoggerSettings, arrays: list[NamedArray], group_attributes: GroupAttributes
) -> Iterator[LoggerTable]:
    """Combine the arrays that share their rows into tables.

    Args:
        source: The file that holds the arrays.
        settings: The logger settings, of which `time` names the arrays of times.
        arrays: Every array of the file, including scalars and lists of names, which become metadata.
        group_attributes: The attributes of each group.

    Raises:
        InputError: If the arrays are implausibly large for the file, or a matrix has too many columns.
    """
    check_expansion(sum(array.size for array in arrays), source.size_bytes)
    return _ArrayTableAssembler(source, settings, arrays, group_attributes).iter_tables()


class _ArrayTableAssembler:
    """Sorts a file's arrays into times, series and metadata, and builds a table for each shared axis."""

    def __init__(
        self, source: InputFile, settings: LoggerSettings, arrays: list[NamedArray], group_attributes: GroupAttributes
    ) -> None:
        self._decoder = source.decoder
        stated_time_names = set(map(normalise_name, settings.time))
        self._time_arrays = [array for array in arrays if _is_time_array(array, stated_time_names)]
        self._time_lengths = {array.length for array in self._time_arrays}
        self._arrays_by_table: dict[_ArrayTableKey, list[NamedArray]] = defaultdict(list)
        self._group_metadata = {group: self._format_attributes(attrs) for group, attrs in group_attributes.items()}
        for array in arrays:
            if _is_series(array) or array in self._time_arrays:
                key = _ArrayTableKey(array.group, self._count_rows(array), array.axis_key)
                self._arrays_by_table[key].append(array)
            elif array.size <= MAX_COLUMNS:
                self._group_metadata.setdefault(array.group, {})[array.name] = self._decoder.to_strings(array.data[...])

    def iter_tables(self) -> Iterator[LoggerTable]:
        """Yield a table for each group of arrays that has more than times."""
        for key, arrays in self._arrays_by_table.items():
            time_array_count = sum(array in self._time_arrays for array in arrays)
            if time_array_count == len(arrays):
                continue
            if time_array_count == 0:
                arrays = self._find_shared_times(key) + arrays
            names = [name for array in arrays for name in self._list_column_names(array, key.row_count)]
            units = [unit for array in arrays for unit in self._list_column_units(array, key.row_count)]
            iter_batches = partial(self._iter_batches, arrays, key.row_count, len(names))
            yield LoggerTable(names, units, iter_batches, key.group, self._collect_metadata(key, arrays))

    def _format_attributes(self, attrs: Mapping[str, Any]) -> dict[str, list[str]]:
        return {name: self._decoder.to_strings(value) for name, value in attrs.items()}

    def _count_rows(self, array: NamedArray) -> int:
        """Return the length of the dimension that matches an array of times, or else of the longest one."""
        return next((length for length in array.data.shape if length in self._time_lengths), array.length)

    def _find_shared_times(self, key: _ArrayTableKey) -> list[NamedArray]:
        """Return the times of an enclosing group, or the file's only times of the right length, or nothing."""
        candidates = [
            array for array in self._time_arrays if array.length == key.row_count and array.axis_key == key.axis_key
        ]
        enclosing = [array for array in candidates if _is_within_group(key.group, array.group)]
        if enclosing:
            return enclosing[-1:]
        return candidates if len(candidates) == 1 else []

    def _collect_metadata(self, key: _ArrayTableKey, arrays: list[NamedArray]) -> dict[str, str]:
        """Merge the single-valued attributes that apply to a table. The nearest definition of each one wins."""
        scopes = [self._format_attributes(array.attrs) for array in arrays[:2]]
        if not self._is_auxiliary_table(key):
            scopes += [self._group_metadata[group] for group in self._list_metadata_groups(key.group)]
        metadata: dict[str, str] = {}
        for scope in scopes:
            for name, values in scope.items():
                if len(values) == 1:
                    metadata.setdefault(name, values[0])
        return metadata

    def _is_auxiliary_table(self, key: _ArrayTableKey) -> bool:
        """Detect a short list, such as of calibration factors, to which the group's rate does not apply."""
        max_row_count = max(
            other.row_count
            for other in self._arrays_by_table
            if other.group == key.group and other.axis_key == key.axis_key
        )
        return 2 * key.row_count < max_row_count and key.row_count not in self._time_lengths

    def _list_metadata_groups(self, group: str) -> list[str]:
        """Return `group` and the groups that enclose it, innermost first, and then the groups that have no series."""
        enclosing_groups = [other for other in self._group_metadata if _is_within_group(group, other)]
        groups_with_series = {key.group for key in self._arrays_by_table}
        metadata_only_groups = [other for other in self._group_metadata if other not in groups_with_series]
        return sorted(enclosing_groups, key=len, reverse=True) + metadata_only_groups

    def _list_column_names(self, array: NamedArray, row_count: int) -> Sequence[str]:
        width = array.size // row_count
        if width > MAX_COLUMNS:
            raise InputError(f"{array.name} has more than {MAX_COLUMNS:,} columns")
        if array.column_labels:
            return array.column_labels
        has_generic_name = array.name.lower() in _GENERIC_NAMES
        if has_generic_name or width > 1:
            stated_names = self._find_attribute(array, width, _NAME_KEYS, allowed_lengths=[width])
            if stated_names:
                return stated_names
        stem = array.group.rpartition("/")[2] if has_generic_name and array.group else array.name
        return [stem] if width == 1 else [f"{stem} {column + 1}" for column in range(width)]

    def _list_column_units(self, array: NamedArray, row_count: int) -> list[str]:
        width = array.size // row_count
        units = self._find_attribute(array, width, _UNIT_KEYS, allowed_lengths=[1, width]) or [""]
        return np.resize(units, width).tolist()

    def _find_attribute(
        self, array: NamedArray, width: int, names: Iterable[str], allowed_lengths: list[int]
    ) -> list[str] | None:
        """Return the first of the attributes `names` that has an allowed length."""
        # The group's attributes describe a matrix or an array named "data", but not each of several named vectors.
        inherits_attributes = array.name.lower() in _GENERIC_NAMES or width > 1
        inherited = self._group_metadata.get(array.group, {}) if inherits_attributes else {}
        attributes = {normalise_name(name): value for name, value in {**inherited, **array.attrs}.items()}
        for name in names:
            values = self._decoder.to_strings(attributes.get(name, []))
            if len(values) in allowed_lengths:
                return values
        return None

    def _iter_batches(self, arrays: list[NamedArray], row_count: int, width: int) -> Iterator[RowBatch]:
        batch_rows = max(1, BATCH_CELLS // width)
        for first_row in range(0, row_count, batch_rows):
            rows = slice(first_row, first_row + batch_rows)
            columns = [column for array in arrays for column in self._read_columns(array, row_count, rows)]
            yield RowBatch(columns, first_row)

    def _read_columns(self, array: NamedArray, row_count: int, rows: slice) -> list[pa.Array]:
        row_axis = array.data.shape.index(row_count)
        # A TDMS channel accepts a slice, but not a tuple of slices.
        selection = (slice(None),) * row_axis + (rows,) if row_axis else rows
        values = np.moveaxis(np.asarray(array.data[selection]), row_axis, 0)
        if values.dtype.kind in "OSUT":
            return [pa.array(self._decoder.to_strings(values), pa.string())]
        if values.dtype.kind == "M":
            arrow_type = pa.timestamp("ns", "UTC")
            values = values.astype("M8[ns]", copy=False)
        else:
            arrow_type = None
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
        return [pa.array(column, arrow_type) for column in values.reshape(len(values), -1).T]


def _is_series(array: NamedArray) -> bool:
    """Return whether an array is a vector or matrix of numbers or datetimes."""
    dimension_count = sum(length > 1 for length in array.data.shape)
    return array.data.dtype.kind in "fiubM" and array.size > 1 and dimension_count <= 2


def _is_time_array(array: NamedArray, stated_time_names: set[str]) -> bool:
    is_vector = array.size == array.length and array.length > 1
    if not is_vector:
        return False
    if stated_time_names:
        return normalise_name(array.name) in stated_time_names
    return array.data.dtype.kind == "M" or is_time_name(array.name) or "_time_" in array.name


def _is_within_group(group: str, outer_group: str) -> bool:
    return not outer_group or f"{group}/".startswith(f"{outer_group}/")
