"""Exodus II results. Each time step is an event, and points are labelled with the file's node or element numbers."""

import re
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.files import decode_text
from morfast.io.fe_results.dataset_builder import MeshFields, build_dataset, concatenate_files, fits_in_memory
from morfast.io.tables.workbooks import import_optional_library

ELEMENT_FAMILIES = {
    "TRI|SHELL3|SHELL6": "triangle",
    "QUA|SHE": "quad",
    "TET": "tetra",
    "HEX": "hexahedron",
    "WED": "wedge",
    "PYR": "pyramid",
    "BAR|BEA|TRU|EDG": "line",
}
"""meshio's name for the element types whose Exodus names start with each pattern."""

# Unlike meshio, Exodus lists a solid's vertical edges before its top edges, and its centroid before its faces.
_HEXAHEDRON20_ORDER = [*range(12), *range(16, 20), *range(12, 16)]
NODE_ORDERS = {
    "hexahedron20": _HEXAHEDRON20_ORDER,
    "hexahedron27": [*_HEXAHEDRON20_ORDER, 23, 24, 25, 26, 21, 22, 20],
    "wedge15": [*range(9), 12, 13, 14, 9, 10, 11],
}


def read_files(files: list[Path]) -> xr.Dataset:
    """Read Exodus files that share a mesh."""
    return concatenate_files(files, _read_file)


def _read_file(file: Path) -> xr.Dataset:
    import_optional_library("netCDF4", "mesh", file)
    exodus = xr.open_dataset(file, engine="netcdf4", decode_cf=False, cache=False)
    if "num_nodes" not in exodus.dims or not exodus.sizes.get("time_step"):
        raise InputError("this Exodus file holds no results", file)
    _check_truncation(exodus, file)
    if not fits_in_memory(exodus.nbytes):
        exodus = exodus.chunk({dim: "auto" if dim == "time_step" else -1 for dim in exodus.dims})
    block_numbers = range(1, exodus.sizes["num_el_blk"] + 1)
    blocks = {number: exodus[f"connect{number}"] for number in block_numbers if f"connect{number}" in exodus}
    node_fields = {
        name: _get_node_values(exodus, number)
        for number, name in enumerate(_read_names(exodus, "name_nod_var", file), 1)
    }
    cell_fields = {
        name: _get_cell_values(exodus, number, blocks)
        for number, name in enumerate(_read_names(exodus, "name_elem_var", file), 1)
    }
    dataset = build_dataset(
        _read_node_positions(exodus),
        [_convert_connectivity(block) for block in blocks.values()],
        MeshFields(node_fields, cell_fields),
        node_labels=_read_labels(exodus, "node_num_map", "num_nodes"),
        cell_labels=_read_labels(exodus, "elem_num_map", "num_elem"),
    )
    return dataset.assign_coords(event=exodus["time_whole"].values)


def _check_truncation(exodus: xr.Dataset, file: Path) -> None:
    """Reject a truncated NetCDF classic file, whose missing part the NetCDF library would read as zeros."""
    with file.open("rb") as stream:
        is_classic = stream.read(3) == b"CDF"
    if is_classic and file.stat().st_size < exodus.nbytes:
        raise InputError("the file is truncated; copy or export it again", file)


def _read_node_positions(exodus: xr.Dataset) -> np.ndarray:
    """Read the positions from one variable per axis, or from the single variable of older files."""
    axes = [exodus[f"coord{axis}"] for axis in "xyz" if f"coord{axis}" in exodus]
    return np.column_stack(axes or list(exodus["coord"]))


def _read_labels(exodus: xr.Dataset, variable: str, dim: str) -> np.ndarray:
    return exodus[variable].values if variable in exodus else np.arange(exodus.sizes[dim]) + 1


def _read_names(exodus: xr.Dataset, variable: str, file: Path) -> list[str]:
    """Decode a character array of null-terminated names."""
    if variable not in exodus:
        return []
    return [decode_text(row.tobytes().partition(b"\0")[0], file).strip() for row in exodus[variable].values]


def _get_node_values(exodus: xr.Dataset, variable_number: int) -> np.ndarray | da.Array:
    if "vals_nod_var" in exodus:
        return exodus["vals_nod_var"][:, variable_number - 1].data
    return exodus[f"vals_nod_var{variable_number}"].data


def _get_cell_values(
    exodus: xr.Dataset, variable_number: int, blocks: dict[int, xr.DataArray]
) -> np.ndarray | da.Array:
    """Concatenate an element variable over the blocks, with NaN in those that lack it."""
    parts = []
    for block_number, connectivity in blocks.items():
        name = f"vals_elem_var{variable_number}eb{block_number}"
        shape = (exodus.sizes["time_step"], len(connectivity))
        parts.append(exodus[name].data if name in exodus else np.broadcast_to(np.nan, shape))
    return np.concatenate(parts, axis=1)


def _convert_connectivity(block: xr.DataArray) -> tuple[str, np.ndarray]:
    """Convert a block to meshio's element name, node order and zero-based numbering."""
    exodus_type = str(block.attrs["elem_type"]).upper()
    node_count = block.shape[1]
    family = next((name for pattern, name in ELEMENT_FAMILIES.items() if re.match(pattern, exodus_type)), exodus_type)
    if family == "quad" and node_count == 3:
        family = "triangle"
    node_order = NODE_ORDERS.get(f"{family}{node_count}", slice(None))
    return family, block.values[:, node_order] - 1
