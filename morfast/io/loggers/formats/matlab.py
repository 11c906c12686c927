"""MATLAB's MAT files: versions 5 to 7 through SciPy, and version 7.3, which is HDF5."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from scipy import io

from morfast.errors import InputError
from morfast.io.loggers.decoding import LoggerTextDecoder
from morfast.io.loggers.formats.hdf5 import list_hdf5_objects
from morfast.io.loggers.formats.named_arrays import NamedArray, assemble_tables
from morfast.io.loggers.types import MAX_COLUMNS, InputFile, LoggerTable, check_expansion
from morfast.settings.logger import LoggerSettings

MAX_TEXT_CHARACTERS = 10**7


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield the tables that the file's variables form.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    read_arrays = _read_version_73 if source.head.startswith(b"MATLAB 7.3") else _read_version_5
    arrays = _apply_catman_headers(list(read_arrays(source)), source.decoder)
    yield from assemble_tables(source, settings, arrays, {})


def _create_object_error(name: str) -> InputError:
    return InputError(
        f"{name} is a MATLAB object, such as a table or datetime, which only MATLAB can read; "
        "save numeric arrays, with times from posixtime or datenum, or use writetimetable"
    )


def _read_version_5(source: InputFile) -> Iterator[NamedArray]:
    with warnings.catch_warnings(action="ignore"):
        check_expansion(_count_declared_cells(source), source.size_bytes)
        variables = io.loadmat(source.path, appendmat=False, simplify_cells=True)
    if "__function_workspace__" in variables:
        raise _create_object_error("a variable")
    for name, value in variables.items():
        if not name.startswith("__"):
            yield from _flatten_variable("", name, value)


def _count_declared_cells(source: InputFile) -> int:
    try:
        return sum(math.prod(shape) for _, shape, _ in io.whosmat(source.path, appendmat=False))
    except TypeError:
        # SciPy fails in this way on an object, which has no shape.
        raise _create_object_error("a variable") from None


def _flatten_variable(group: str, name: str, value: Any) -> Iterator[NamedArray]:
    """Yield the arrays inside a variable. A struct becomes a group, as does each element of a struct array."""
    if isinstance(value, dict):
        for field_name, field_value in value.items():
            yield from _flatten_variable(f"{group}/{name}".lstrip("/"), field_name, field_value)
    elif _has_nested_elements(value):
        for number, element in enumerate(value, 1):
            yield from _flatten_variable(group, f"{name} {number}", element)
    else:
        yield NamedArray(group, name, np.asarray(value))


def _has_nested_elements(value: Any) -> bool:
    is_cell_array = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)
    return is_cell_array and any(isinstance(element, dict | np.ndarray) for element in value)


def _read_version_73(source: InputFile) -> Iterator[NamedArray]:
    file = source.resources.enter_context(h5py.File(source.path, locking=False))
    for path, item in list_hdf5_objects(file).items():
        # MATLAB stores the targets of references in groups such as #refs#.
        if path.startswith("#"):
            continue
        if "MATLAB_object_decode" in item.attrs:
            raise _create_object_error(path)
        if not isinstance(item, h5py.Dataset) or "MATLAB_empty" in item.attrs:
            continue
        group, _, name = path.rpartition("/")
        if h5py.check_ref_dtype(item.dtype) and item.size <= MAX_COLUMNS:
            cells = [_decode_char_array(file[reference], source.decoder) for reference in item[...].ravel()]
            yield from _flatten_cell_array(group, name, cells)
        else:
            yield NamedArray(group, name, _decode_char_array(item, source.decoder))


def _flatten_cell_array(group: str, name: str, cells: list[Any]) -> Iterator[NamedArray]:
    """Yield one array for a cell array of text, or else an array for each numeric cell."""
    if all(isinstance(cell, np.ndarray) for cell in cells):
        yield NamedArray(group, name, np.hstack(cells))
        return
    for number, cell in enumerate(cells, 1):
        if isinstance(cell, h5py.Dataset):
            yield NamedArray(group, f"{name} {number}", cell)


def _decode_char_array(item: Any, decoder: LoggerTextDecoder) -> Any:
    """Convert a char array, which has a column of UTF-16 code units per string, to strings. Return others as is."""
    if decoder.to_string(item.attrs.get("MATLAB_class", "")) != "char" or item.size > MAX_TEXT_CHARACTERS:
        return item
    return np.array(["".join(map(chr, code_units)) for code_units in np.atleast_2d(item[...].T)])


def _apply_catman_headers(arrays: list[NamedArray], decoder: LoggerTextDecoder) -> list[NamedArray]:
    """Name the arrays of a catman export, which stores the name and unit of Channel_1_Data in Channel_1_Header."""
    data_by_path = {(array.group, array.name): array.data for array in arrays}

    def apply_header(array: NamedArray) -> NamedArray:
        header_group = array.name.removesuffix("_Data") + "_Header"
        if (header_group, "SignalName") not in data_by_path:
            return array
        name = decoder.to_string(data_by_path[header_group, "SignalName"])
        unit = decoder.to_string(data_by_path.get((header_group, "Unit"), ""))
        return replace(array, name=name, attrs={"units": unit})

    return list(map(apply_header, arrays))
