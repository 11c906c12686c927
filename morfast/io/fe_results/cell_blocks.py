"""Conversion of a file's cells to the element types that morfast supports."""

from itertools import pairwise

import numpy as np

from morfast.mesh.elements import ELEMENT_TYPES
from morfast.mesh.topology import CellBlocks

VTK_CELL_NAMES = {element.vtk_type: name for name, element in ELEMENT_TYPES.items()} | {
    7: "polygon",
    8: "pixel",
    11: "voxel",
    27: "pyramid13",
    32: "wedge18",
    33: "hexahedron24",
    34: "triangle7",
    35: "line4",
    68: "VTK_LAGRANGE_CURVE",
    69: "VTK_LAGRANGE_TRIANGLE",
    70: "VTK_LAGRANGE_QUADRILATERAL",
    71: "VTK_LAGRANGE_TETRAHEDRON",
    72: "VTK_LAGRANGE_HEXAHEDRON",
    73: "VTK_LAGRANGE_WEDGE",
    74: "VTK_LAGRANGE_PYRAMID",
}
"""meshio's name for each of VTK's cell type numbers."""

_VTK_FAMILY_NAMES = {"curve": "line", "quadrilateral": "quad", "tetrahedron": "tetra"}
_POLYGON_FAMILY_NAMES = {3: "triangle", 4: "quad"}


def build_cell_blocks(cell_types: np.ndarray, offsets: np.ndarray, connectivity: np.ndarray) -> CellBlocks:
    """Group VTK's flat cell arrays into blocks of consecutive cells that have one type.

    Args:
        cell_types: VTK's type number of each cell.
        offsets: The index in `connectivity` at which each cell starts, followed by the length of `connectivity`.
        connectivity: The node indices of all cells.
    """
    node_counts = np.diff(offsets)
    is_block_start = np.diff(cell_types.astype(int), prepend=-1).astype(bool)
    is_block_start |= np.diff(node_counts, prepend=-1).astype(bool)
    blocks = []
    for start, stop in pairwise([*np.flatnonzero(is_block_start), len(cell_types)]):
        name = VTK_CELL_NAMES.get(int(cell_types[start]), "unsupported")
        blocks.append((name, connectivity[offsets[start] : offsets[stop]].reshape(stop - start, -1).astype(int)))
    return blocks


def convert_cell_block(name: str, connectivity: np.ndarray) -> tuple[str, np.ndarray] | None:
    """Convert cells to the highest-order supported type that uses their leading nodes, or return None.

    Args:
        name: meshio's name for the element type.
        connectivity: Node indices, shape (cell, node).
    """
    if name == "pixel":
        return "quad", connectivity[:, [0, 1, 3, 2]]
    if name == "voxel":
        return "hexahedron", connectivity[:, [0, 1, 3, 2, 4, 5, 7, 6]]
    node_count = connectivity.shape[1]
    family = name.lower().removeprefix("vtk_lagrange_").rstrip("0123456789")
    family = _VTK_FAMILY_NAMES.get(family, family)
    if family == "polygon":
        family = _POLYGON_FAMILY_NAMES.get(node_count, family)
    # VTK orders the edge nodes of its Lagrange hexahedra differently, so only their corners are used.
    is_lagrange_hexahedron = name.startswith("VTK") and family == "hexahedron"
    candidates = [family] if is_lagrange_hexahedron else [f"{family}{node_count}", family]
    for candidate in candidates:
        if candidate in ELEMENT_TYPES:
            return candidate, connectivity[:, : ELEMENT_TYPES[candidate].node_count]
    return None


def get_cell_dimension(name: str, connectivity: np.ndarray) -> int:
    """Return 1 for lines, 2 for shells and 3 for solids, given the arguments of `convert_cell_block`."""
    block = convert_cell_block(name, connectivity[:0])
    if block is None:
        return 2 if name.startswith("polygon") else 3
    return ELEMENT_TYPES[block[0]].dimension
