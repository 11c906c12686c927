"""The mesh of a snapshot Dataset, held in its coordinates so that it is never mistaken for a field.

`node_position(node, axis)`, `cell_nodes(cell, corner)` (padded with -1) and `cell_type(cell)` describe the mesh.
`point_node(point)` or `point_cell(point)` maps the points to it, and stays valid after a selection of points.
Stores hold and fingerprint these coordinates, so their names and order are fixed.
"""

from collections.abc import Sequence
from itertools import combinations
from threading import Lock
from typing import NamedTuple

import numpy as np
import xarray as xr
from cachetools import LRUCache, cached
from scipy.spatial import Delaunay
from xxhash import xxh3_128_digest

from morfast.mesh.elements import ELEMENT_TYPES

type CellBlocks = Sequence[tuple[str, np.ndarray]]
"""For each block of cells, meshio's name for its element type and its (cell, node) connectivity in meshio's order."""

MAX_EDGE_RATIO = 3.0
"""The limit on a Delaunay cell's longest edge, relative to the local spacing of the points."""


class IndexedCellBlock(NamedTuple):
    """The cells of a mesh that have one element type."""

    element_name: str
    cell_indices: np.ndarray  # (cell,)
    connectivity: np.ndarray  # (cell, node)


def compute_cell_centroids(nodes: np.ndarray, blocks: CellBlocks) -> np.ndarray:
    """Compute the mean position of each cell's nodes.

    Args:
        nodes: Node positions, shape (node, axis).
        blocks: The cells.

    Returns:
        The centroids in the order of `blocks`, shape (cell, axis).
    """
    return np.concatenate([nodes[connectivity].mean(axis=1) for _, connectivity in blocks])


def build_mesh_coords(nodes: np.ndarray, blocks: CellBlocks, at_cells: bool = False) -> dict[str, tuple]:
    """Build the xarray coordinates that describe a mesh.

    Args:
        nodes: Node positions, shape (node, axis), with one to three axes.
        blocks: The cells. With none, only the positions of the points are returned.
        at_cells: Whether the points are the cell centroids instead of the nodes.

    Returns:
        The (dimensions, values) of each coordinate, by name.
    """
    nodes = np.asarray(nodes, float)
    positions = compute_cell_centroids(nodes, blocks) if at_cells else nodes
    coords: dict[str, tuple] = {axis: ("point", values) for axis, values in zip("xyz", positions.T, strict=False)}
    if not blocks:
        return coords
    max_node_count = max(connectivity.shape[1] for _, connectivity in blocks)
    cell_nodes = []
    cell_types = []
    for element_name, connectivity in blocks:
        padding = ((0, 0), (0, max_node_count - connectivity.shape[1]))
        cell_nodes.append(np.pad(connectivity.astype(np.int32), padding, constant_values=-1))
        cell_types.append(np.full(len(connectivity), ELEMENT_TYPES[element_name].vtk_type, np.uint8))
    return coords | {
        "node_position": (("node", "axis"), np.pad(nodes, ((0, 0), (0, 3 - nodes.shape[1])))),
        "cell_nodes": (("cell", "corner"), np.concatenate(cell_nodes)),
        "cell_type": ("cell", np.concatenate(cell_types)),
        "point_cell" if at_cells else "point_node": ("point", np.arange(len(positions))),
    }


def extract_mesh(snapshots: xr.Dataset) -> xr.Dataset:
    """Load the geometry of `snapshots` into memory: every coordinate that does not depend on the event."""
    coords = {
        name: coordinate.variable.compute()
        for name, coordinate in snapshots.coords.items()
        if coordinate.dims and "event" not in coordinate.dims
    }
    return xr.Dataset(coords={"point": np.arange(snapshots.sizes["point"]), **coords})


def get_positions(mesh: xr.Dataset) -> np.ndarray | None:
    """Return the (point, 3) positions, with zeros for a missing axis, or None if the points have no coordinates."""
    axes = {axis: mesh[axis].values for axis in "xyz" if axis in mesh.coords and mesh[axis].dims == ("point",)}
    if not axes:
        return None
    zeros = np.zeros(mesh.sizes["point"])
    return np.column_stack([axes.get(axis, zeros) for axis in "xyz"]).astype(float)


def get_cell_blocks(mesh: xr.Dataset) -> list[IndexedCellBlock]:
    """Group the cells of `mesh` by element type."""
    cell_types = mesh.cell_type.values
    cell_nodes = mesh.cell_nodes.values
    blocks = []
    for name, element in ELEMENT_TYPES.items():
        cell_indices = np.flatnonzero(cell_types == element.vtk_type)
        if cell_indices.size:
            blocks.append(IndexedCellBlock(name, cell_indices, cell_nodes[cell_indices, : element.node_count]))
    return blocks


def get_point_indices(mesh: xr.Dataset, dim: str) -> np.ndarray:
    """Map the nodes or the cells of a mesh to its points.

    Args:
        mesh: A mesh with cells.
        dim: "node" or "cell", whichever the points are.

    Returns:
        The index on `point` of each node or cell, or -1 where a selection has removed that point.
    """
    point_indices = np.full(mesh.sizes[dim], -1)
    point_indices[mesh[f"point_{dim}"].values] = np.arange(mesh.sizes["point"])
    return point_indices


def has_cells(mesh: xr.Dataset) -> bool:
    """Return whether `mesh` has connectivity, as opposed to being a point cloud."""
    return "cell_nodes" in mesh.coords


def is_collinear(positions: np.ndarray) -> bool:
    """Return whether `positions`, shape (point, axis), lie on one straight line."""
    return bool(np.linalg.matrix_rank(positions - positions[0], rtol=1e-4) < 2)


def ensure_cells(mesh: xr.Dataset) -> xr.Dataset:
    """Add Delaunay cells to a point cloud. A mesh that has cells, or has no positions, is returned unchanged."""
    positions = get_positions(mesh)
    if has_cells(mesh) or positions is None:
        return mesh
    coords = build_mesh_coords(positions, _triangulate_points(positions))
    return mesh.assign_coords({name: value for name, value in coords.items() if name not in ("x", "y", "z")})


def triangulate_surface(mesh: xr.Dataset) -> np.ndarray:
    """Triangulate the shells and the outer faces of the solids, as indices on `point` of shape (triangle, 3)."""
    if "point_cell" in mesh.coords:
        mesh = mesh.drop_dims(["node", "cell"]).drop_vars("point_cell")
    mesh = ensure_cells(mesh)
    parts = [np.empty((0, 3), int)]
    blocks = get_cell_blocks(mesh) if has_cells(mesh) else []
    for block in blocks:
        for corner_count in (3, 4):
            faces = get_point_indices(mesh, "node")[find_visible_faces(block, corner_count)]
            parts += [faces[:, [0, corner, corner + 1]] for corner in range(1, corner_count - 1)]
    triangles = np.concatenate(parts)
    return triangles[(triangles >= 0).all(axis=1)]


def find_visible_faces(block: IndexedCellBlock, corner_count: int) -> np.ndarray:
    """Return the nodes, shape (face, corner), of the faces that are not shared by two solids."""
    element = ELEMENT_TYPES[block.element_name]
    local_faces = [face for face in element.faces if len(face) == corner_count]
    faces = block.connectivity[:, local_faces].reshape(-1, corner_count)
    _, first_indices, counts = np.unique(np.sort(faces), axis=0, return_index=True, return_counts=True)
    is_visible = (counts == 1) | (element.dimension == 2)
    return faces[first_indices[is_visible]]


# A page draws the same points for each of its maps and alarms.
@cached(LRUCache(maxsize=4), key=lambda positions: xxh3_128_digest(positions.tobytes()), lock=Lock())
def _triangulate_points(positions: np.ndarray) -> CellBlocks:
    """Compute the Delaunay simplices of a point cloud, in the subspace that it spans."""
    offsets = positions - positions.mean(axis=0)
    eigenvalues, principal_axes = np.linalg.eigh(offsets.T @ offsets)
    projected = offsets @ principal_axes[:, eigenvalues > 1e-8 * eigenvalues[-1]]
    dimension = projected.shape[1]
    if dimension == 0:
        return []
    if dimension == 1:
        order = np.argsort(projected[:, 0])
        return [("line", np.column_stack([order[:-1], order[1:]]))]
    cells = Delaunay(projected).simplices
    edge_lengths = [
        np.linalg.norm(projected[start] - projected[end], axis=1) for start, end in combinations(cells.T, 2)
    ]
    longest_edges = np.max(edge_lengths, axis=0)
    # Collinear points, as on the edge of a grid, produce cells of zero area.
    volumes = np.abs(np.linalg.det(projected[cells[:, 1:]] - projected[cells[:, :1]]))
    has_volume = volumes > 1e-9 * longest_edges**dimension
    cells = cells[has_volume]
    longest_edges = longest_edges[has_volume]
    # Cells that are much longer than their neighbours span openings and re-entrant edges.
    local_spacing = np.full(len(positions), np.inf)
    np.minimum.at(local_spacing, cells, longest_edges[:, None])
    is_compact = longest_edges <= MAX_EDGE_RATIO * local_spacing[cells].max(axis=1)
    return [("triangle" if dimension == 2 else "tetra", cells[is_compact])]
