"""NetCDF, decoded by the CF conventions: times are UTC, and fill values are missing."""

from collections.abc import Hashable, Iterator
from typing import Any

import xarray as xr

from morfast.io.loggers.formats.named_arrays import NamedArray, assemble_tables
from morfast.io.loggers.types import InputFile, LoggerTable, check_expansion
from morfast.settings.logger import LoggerSettings

# Without indexes, a long time axis is read in batches like any other variable.
_OPEN_OPTIONS: dict[str, Any] = {"decode_timedelta": False, "create_default_indexes": False, "cache": False}


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield a table for each time dimension of each group.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    if source.head.startswith(b"CDF"):
        datasets = {"/": xr.open_dataset(source.path, engine="scipy", mmap=False, **_OPEN_OPTIONS)}
    else:
        datasets = xr.open_groups(source.path, engine="h5netcdf", phony_dims="sort", **_OPEN_OPTIONS)
    datasets = {path.strip("/"): source.resources.enter_context(dataset) for path, dataset in datasets.items()}
    arrays = [array for group, dataset in datasets.items() for array in _iter_arrays(group, dataset, source)]
    group_attributes = {group: dataset.attrs for group, dataset in datasets.items()}
    yield from assemble_tables(source, settings, arrays, group_attributes)


def _iter_arrays(group: str, dataset: xr.Dataset, source: InputFile) -> Iterator[NamedArray]:
    """Yield the scalars, and the variables along time with that dimension first. With no times, yield them all."""
    time_variables = [variable for variable in dataset.variables.values() if variable.dtype.kind == "M"]
    time_dims = {variable.dims[0] for variable in time_variables if variable.ndim == 1}
    bounds_names = {variable.attrs.get("bounds") for variable in time_variables}
    for name, variable in dataset.variables.items():
        if name in bounds_names:
            continue
        variable_time_dims = [dim for dim in variable.dims if dim in time_dims]
        if not variable_time_dims:
            if not time_dims or variable.ndim == 0:
                yield NamedArray(group, str(name), variable, variable.attrs)
            continue
        is_auxiliary_coordinate = name in dataset.coords and variable.dtype.kind != "M"
        if not is_auxiliary_coordinate:
            time_dim = variable_time_dims[0]
            labels = _list_column_labels(dataset, name, time_dim, source)
            data = variable.transpose(*variable_time_dims, ...)
            yield NamedArray(group, str(name), data, variable.attrs, labels, axis_key=time_dim)


def _list_column_labels(dataset: xr.Dataset, name: Hashable, time_dim: Hashable, source: InputFile) -> list[str]:
    """Name the columns of a matrix after the coordinate of its other dimension, if it has one."""
    variable = dataset.variables[name]
    labelled_dims = [dim for dim in variable.dims if dim != time_dim and dim in dataset.variables]
    if variable.ndim != 2 or not labelled_dims:
        return []
    check_expansion(variable.size, source.size_bytes)
    coordinate = dataset.variables[labelled_dims[0]]
    labels = source.decoder.to_strings(coordinate.values)
    matrix_count = sum(other.ndim == 2 for other in dataset.data_vars.values())
    if matrix_count > 1 or coordinate.dtype.kind not in "OSUT":
        return [f"{name} {label}" for label in labels]
    return labels
