"""NumPy npz archives, with an (event, point) array for each field and optional arrays for the mesh and labels."""

import os
import struct
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import dask.array as da
import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.dataset_builder import MeshFields, build_dataset, concatenate_files, fits_in_memory
from morfast.mesh.tensor_components import split_components
from morfast.schemas.snapshots import SNAPSHOT_DIMS

POSITION_ARRAYS = ("coords", "coordinates", "points", "nodes", "xyz")
CONNECTIVITY_ARRAYS = {
    "lines": "line",
    "triangles": "triangle",
    "quads": "quad",
    "tetras": "tetra",
    "hexahedra": "hexahedron",
}
COORDINATE_DIMS = {"point": "point", "x": "point", "y": "point", "z": "point", "event": "event", "variant": "event"}
MAX_DECOMPRESSED_BYTES = 4 * 10**9

# The fixed part of a zip member's local header ends with the lengths of the name and extra field that follow it.
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")


def read_files(files: list[Path]) -> xr.Dataset:
    """Read npz archives that share a mesh."""
    return concatenate_files(files, _read_file)


def _read_file(file: Path) -> xr.Dataset:
    arrays = _load_arrays(file)
    coords = {
        name: (dim, np.asarray(arrays.pop(name)).ravel()) for name, dim in COORDINATE_DIMS.items() if name in arrays
    }
    blocks = [
        (element, np.asarray(arrays.pop(name))) for name, element in CONNECTIVITY_ARRAYS.items() if name in arrays
    ]
    position_name = next((name for name in POSITION_ARRAYS if name in arrays), None)
    nodes = None
    if position_name:
        nodes = np.asarray(arrays.pop(position_name))
    elif "x" in coords:
        nodes = np.column_stack([coords[axis][1] for axis in "xyz" if axis in coords])

    fields: dict[str, Any] = {}
    units: dict[str, Any] = {}
    for name, values in arrays.items():
        if values.ndim < 2 or values.dtype.kind not in "fc":
            continue
        if nodes is not None:
            values = _normalise_axes(values, len(nodes))
        components = split_components(name, values, leading_axis_count=2)
        fields |= components
        units |= dict.fromkeys(components, arrays.get(f"{name}_units"))

    if nodes is None:
        dataset = xr.Dataset({name: (SNAPSHOT_DIMS, values) for name, values in fields.items()})
    else:
        dataset = build_dataset(nodes, blocks, MeshFields(at_nodes=fields, at_cells={}))
    for name, unit in units.items():
        dataset[name].attrs = {} if unit is None else {"units": str(unit)}
    return dataset.assign_coords(coords)


def _normalise_axes(values: np.ndarray, point_count: int) -> np.ndarray:
    """Convert an array of shape (point, event, ...) or (event, row, column, ...) to (event, point, ...)."""
    if values.shape[1] == point_count:
        return values
    if values.shape[0] == point_count:
        return values.swapaxes(0, 1)
    if values.ndim > 2 and values.shape[1] * values.shape[2] == point_count:
        return values.reshape(len(values), point_count, *values.shape[3:])
    return values


def _load_arrays(file: Path) -> dict[str, Any]:
    """Load every array of the archive. Large uncompressed ones are opened lazily."""
    with ZipFile(file) as archive, np.load(file, allow_pickle=False) as contents:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        decompressed_bytes = sum(member.file_size for member in members.values() if member.compress_type != ZIP_STORED)
        if decompressed_bytes > MAX_DECOMPRESSED_BYTES:
            cause = f"decompresses to over {MAX_DECOMPRESSED_BYTES // 10**9} GB; save it with numpy.savez, or as Zarr"
            raise InputError(cause, file)
        arrays = {}
        for name, member in members.items():
            is_lazy = member.compress_type == ZIP_STORED and not fits_in_memory(member.file_size)
            arrays[name] = _open_lazy_array(file, member) if is_lazy else contents[name]
        return arrays


def _open_lazy_array(file: Path, member: ZipInfo) -> da.Array:
    """Open an uncompressed member as a Dask array, whose chunks are read at their byte offsets in the archive."""
    with file.open("rb") as stream:
        stream.seek(member.header_offset)
        name_length, extra_length = _ZIP_LOCAL_HEADER.unpack(stream.read(_ZIP_LOCAL_HEADER.size))
        stream.seek(name_length + extra_length, os.SEEK_CUR)
        is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        shape, is_fortran_order, dtype = read_header(stream)
        data_offset = stream.tell()
    if dtype.hasobject:
        raise InputError(f"{member.filename} is pickled, and unpickling can run code; save it as a numeric array", file)
    if is_fortran_order:
        shape = shape[::-1]
    values_per_row = int(np.prod(shape[1:]))

    def read_rows(rows: np.ndarray) -> np.ndarray:
        offset = data_offset + int(rows[0]) * values_per_row * dtype.itemsize
        return np.fromfile(file, dtype, len(rows) * values_per_row, offset=offset).reshape(-1, *shape[1:])

    chunks = da.core.normalize_chunks(("auto", *shape[1:]), shape, dtype=dtype)
    row_indices = da.arange(shape[0], chunks=chunks[:1])
    meta = np.empty((0,) * len(shape), dtype)
    array = row_indices.map_blocks(read_rows, chunks=chunks, new_axis=list(range(1, len(shape))), meta=meta)
    return array.T if is_fortran_order else array
