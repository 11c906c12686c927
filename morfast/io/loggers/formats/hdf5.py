"""Generic HDF5: vectors, matrices and compound tables, in any groups."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

import h5py
import numpy as np

from morfast.io.loggers.decoding import LoggerTextDecoder
from morfast.io.loggers.formats import netcdf
from morfast.io.loggers.formats.named_arrays import NamedArray, assemble_tables
from morfast.io.loggers.timestamps.header_metadata import find_stated_start, find_stated_step_ns
from morfast.io.loggers.types import InputFile, LoggerTable
from morfast.settings.logger import LoggerSettings


class _CompoundField:
    """One field of a compound dataset, as an array that is read when it is sliced."""

    def __init__(self, dataset: h5py.Dataset, name: str) -> None:
        self._field = dataset.fields(name)
        self.dtype = dataset.dtype[name].base
        self.shape = dataset.shape + dataset.dtype[name].shape

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._field[key]


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield the tables of an HDF5 file. A NetCDF-4 file, which is also HDF5, is passed to the NetCDF reader.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    file = source.resources.enter_context(h5py.File(source.path, locking=False))
    objects = list_hdf5_objects(file)
    if "_NCProperties" in file.attrs or any("_Netcdf4Dimid" in item.attrs for item in objects.values()):
        file.close()
        yield from netcdf.read_tables(source, settings)
        return
    group_attributes = {}
    arrays: list[NamedArray] = []
    for path, item in objects.items():
        if isinstance(item, h5py.Group):
            group_attributes[path] = dict(item.attrs)
        else:
            arrays += _iter_dataset_arrays(path, item, source.decoder)
    yield from assemble_tables(source, settings, arrays, group_attributes)


def list_hdf5_objects(file: h5py.File) -> dict[str, Any]:
    """Return every group and dataset by its path, except the datasets whose values are stored in other files."""
    objects = {"": file}
    file.visititems(objects.__setitem__)
    return {path: item for path, item in objects.items() if isinstance(item, h5py.Group) or _is_local_dataset(item)}


def _is_local_dataset(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and item.shape is not None and not item.external and not item.is_virtual


def _iter_dataset_arrays(path: str, dataset: h5py.Dataset, decoder: LoggerTextDecoder) -> Iterator[NamedArray]:
    attrs = dict(dataset.attrs)
    # The CF conventions give the units of a time as, for example, "seconds since 2026-01-01".
    cf_units = re.fullmatch(r"(?P<unit>\w+) since (?P<start>.+)", decoder.to_string(attrs.get("units", "")))
    if cf_units:
        attrs |= {"units": cf_units["unit"], "start": f"{cf_units['start']} UTC"}
    if dataset.dtype.names:
        for field_name in dataset.dtype.names:
            yield NamedArray(path, field_name, _CompoundField(dataset, field_name), attrs)
    else:
        group, _, name = path.rpartition("/")
        yield NamedArray(group, name, dataset, attrs, axis_key=_compute_axis_key(attrs, decoder))


def _compute_axis_key(attrs: dict[str, Any], decoder: LoggerTextDecoder) -> Hashable:
    """Return the start and step that an array states, so that it shares a table only with arrays that agree."""
    metadata = {key: decoder.to_string(value) for key, value in attrs.items()}
    step_ns = find_stated_step_ns(metadata)
    return (find_stated_start(metadata), step_ns) if step_ns else None
