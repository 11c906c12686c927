"""Export of estimates and readings as CSV, NetCDF or VTK, written one block of frames at a time."""

import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from morfast.errors import InputError, SettingsError
from morfast.files import stage_file
from morfast.io.tables.writer import write_csv
from morfast.periods import SECOND, format_time
from morfast.signals.cf_units import convert_to_cf_unit

type ExportCells = list[tuple[str, np.ndarray]]
"""For each block of cells, its meshio cell type and its node indices, shape (cell, node of the cell)."""

_NETCDF_TIME_ATTRS = {
    "units": "microseconds since 1970-01-01 00:00:00",
    "calendar": "standard",
    "standard_name": "time",
}
_MIN_SERIES_CHUNK_LENGTH = 4096
_INVALID_NETCDF_NAME_PARTS = re.compile(r"^\W|[/\x00-\x1f\x7f]|\s$")


class ExportMesh(NamedTuple):
    """The geometry of a VTK export.

    Attributes:
        node_positions: The coordinates of the nodes, shape (node, axis).
        cells: The connectivity.
        point_indices: For each node, or for each cell, its index along `point`, or -1 if it has no estimate.
        is_cell_data: Whether the points are cells rather than nodes.
    """

    node_positions: np.ndarray
    cells: ExportCells
    point_indices: np.ndarray
    is_cell_data: bool


def write_export(
    path: Path, blocks: Iterable[xr.Dataset], load_mesh: Callable[[], tuple[np.ndarray, ExportCells, np.ndarray, bool]]
) -> None:
    """Write estimates to a file, which is replaced atomically.

    Args:
        path: The destination, whose suffix selects the format: .csv, .nc or .pvd. A .pvd file is an index of .vtu
            files, one for each frame, which are written beside it.
        blocks: One or more consecutive blocks of frames, with variables on `time` and at most one other dimension.
        load_mesh: A function that returns an `ExportMesh`, or a tuple of its fields. It is called only for .pvd.

    Raises:
        SettingsError: If `path` has another suffix.
        InputError: If VTK is requested and meshio is not installed.
    """
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".nc", ".pvd"):
        raise SettingsError("the name must end in .csv, .nc (NetCDF) or .pvd (VTK, for ParaView)", path)
    with stage_file(path) as temporary_path:
        if suffix == ".csv":
            _write_csv_blocks(temporary_path, blocks)
        elif suffix == ".nc":
            _write_netcdf_blocks(temporary_path, blocks)
        else:
            index = _write_vtk_frames(path, blocks, ExportMesh(*load_mesh()))
            ElementTree.ElementTree(index).write(temporary_path, encoding="utf-8", xml_declaration=True)
        temporary_path.replace(path)


def _write_csv_blocks(path: Path, blocks: Iterable[xr.Dataset]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for block_index, block in enumerate(blocks):
            dimensions = ["time", *(dimension for dimension in block.dims if dimension != "time")]
            auxiliary_coordinates = [name for name in block.coords if name not in dimensions]
            table = block.to_dataframe(dimensions)[[*auxiliary_coordinates, *block.data_vars]]
            headers = {name: f"{name} [{array.units}]" for name, array in block.items() if array.attrs.get("units")}
            write_csv(table.reset_index().rename(columns=headers), file, header=block_index == 0)


def _write_netcdf_blocks(path: Path, blocks: Iterable[xr.Dataset]) -> None:
    # The other formats do not need the HDF5 library, which is slow to load.
    import h5netcdf

    for block_index, block in enumerate(blocks):
        times_us = block.time.values.astype("datetime64[us]").view(np.int64)
        encoded = _apply_cf_conventions(block).assign_coords(time=("time", times_us, _NETCDF_TIME_ATTRS))
        if block_index == 0:
            # The first block may be a single frame, which would make a poor chunk of a long series.
            series_chunk = (max(len(times_us), _MIN_SERIES_CHUNK_LENGTH),)
            encoding = {
                name: {"chunksizes": series_chunk if variable.dims == ("time",) else variable.shape}
                for name, variable in encoded.variables.items()
            }
            encoded.to_netcdf(path, engine="h5netcdf", unlimited_dims=["time"], encoding=encoding)
            continue
        # xarray cannot append along a dimension of a NetCDF file.
        with h5netcdf.File(path, "a") as file:
            frame_count = file.dimensions["time"].size
            file.resize_dimension("time", frame_count + len(times_us))
            for name, variable in encoded.variables.items():
                if "time" in variable.dims:
                    file[name][frame_count:] = variable.values


def _apply_cf_conventions(block: xr.Dataset) -> xr.Dataset:
    """Give every variable a UDUNITS unit and a name that NetCDF allows. The originals are kept as attributes."""
    block = block.copy().assign_attrs(Conventions="CF-1.11")
    if "units" in block.coords:
        # CF allows one unit for each variable, so labels that differ in theirs can only have a coordinate of units.
        label_units = block.variables["units"]
        cf_units = [convert_to_cf_unit(unit) or "" for unit in label_units.values.tolist()]
        block = block.assign_coords(cf_units=(label_units.dims, cf_units))
        if len(set(cf_units)) == 1:
            for name in block.data_vars:
                if label_units.dims[0] in block[name].dims:
                    block.variables[name].attrs.setdefault("units", str(label_units.values[0]))
    for variable in block.variables.values():
        unit = variable.attrs.pop("units", "")
        if cf_unit := convert_to_cf_unit(unit):
            variable.attrs["units"] = cf_unit
        if unit and unit != cf_unit:
            variable.attrs["original_units"] = unit
    for name in list(block.data_vars):
        valid_name = _INVALID_NETCDF_NAME_PARTS.sub("_", str(name))
        if valid_name != name:
            while valid_name in block.variables:
                valid_name += "_"
            block.variables[name].attrs.setdefault("long_name", name)
            block = block.rename({name: valid_name})
    return block


def _write_vtk_frames(index_path: Path, blocks: Iterable[xr.Dataset], mesh: ExportMesh) -> ElementTree.Element:
    """Write a .vtu file for each frame beside `index_path`, and return the content of their index."""
    try:
        # meshio is an optional dependency.
        import meshio
    except ImportError:
        raise InputError("writing VTK needs the `mesh` extra of morfast; install it", index_path.name) from None

    index = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(index, "Collection")
    temporary_paths: dict[Path, Path] = {}
    start_ns = None
    with ExitStack() as stack:
        for block in blocks:
            times_ns = block.time.values.astype("datetime64[ns]").view(np.int64).tolist()
            for frame_index, time_ns in enumerate(times_ns):
                if start_ns is None:
                    start_ns = time_ns
                path = index_path.with_name(f"{index_path.stem}-{len(collection):05}.vtu")
                temporary_paths[path] = stack.enter_context(stage_file(path))
                frame = meshio.Mesh(mesh.node_positions, mesh.cells, **_map_frame_to_mesh(block, frame_index, mesh))
                frame.write(temporary_paths[path], file_format="vtu")
                timestep = str((time_ns - start_ns) / SECOND)
                ElementTree.SubElement(
                    collection, "DataSet", timestep=timestep, file=path.name, utc=format_time(time_ns)
                )
        # No frame of an earlier export is replaced until every new frame is complete.
        for path, temporary_path in temporary_paths.items():
            temporary_path.replace(path)
    return index


def _map_frame_to_mesh(block: xr.Dataset, frame_index: int, mesh: ExportMesh) -> dict[str, Any]:
    """Return one frame's values as the `point_data` or `cell_data` argument of `meshio.Mesh`."""
    fields = {
        str(name): np.where(mesh.point_indices < 0, np.nan, array.values[frame_index, mesh.point_indices])
        for name, array in block.items()
    }
    if not mesh.is_cell_data:
        return {"point_data": fields}
    block_offsets = np.cumsum([len(connectivity) for _, connectivity in mesh.cells])[:-1]
    return {"cell_data": {name: np.split(values, block_offsets) for name, values in fields.items()}}
