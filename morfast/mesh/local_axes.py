"""The plate or outer face on which a position lies, and the local axes that FE programs give a shell by default."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from morfast.mesh.cell_search import CellMatches, match_cells
from morfast.mesh.elements import ELEMENT_TYPES, ElementType
from morfast.mesh.topology import find_visible_faces, get_cell_blocks, get_positions, has_cells

X_AXIS, Y_AXIS, Z_AXIS = np.eye(3)
MIN_SMOOTH_COSINE = np.cos(np.radians(25))
"""Facets whose normals differ by less than this angle approximate one curved surface. Others meet at a fold."""
MAX_PLANE_THICKNESS = 0.1
"""Points are coplanar if their extent along the normal is under this fraction of the smaller extent in the plane."""
FACET_NEIGHBOUR_COUNT = 32
CLOUD_NEIGHBOUR_COUNTS = (9, 32)


class TangentPlane(NamedTuple):
    """The tangent plane of a surface.

    Attributes:
        normal: The unit normal. For a shell cell it follows the order of the nodes, by the right-hand rule.
        edge: The direction of a shell cell's first local coordinate, or None if there is no such cell.
    """

    normal: np.ndarray
    edge: np.ndarray | None = None


def compute_local_axes(plate: TangentPlane, rule: str) -> np.ndarray | None:
    """Compute a shell's default local axes.

    Args:
        plate: The shell's plane.
        rule: "abaqus", "csi", "ansys" or "midas".

    Returns:
        The axes 1, 2 and 3 as rows, or None if `rule` is unknown or needs a cell that the source lacks.
    """
    normal = plate.normal
    if rule == "abaqus":
        # Axis 1 is the projection of x, or of z if x is within 0.1° of the normal.
        reference = Z_AXIS if abs(normal[0]) > np.cos(np.radians(0.1)) else X_AXIS
    elif rule == "csi":
        # Axis 2 is the projection of z, or of y if the shell is horizontal.
        reference = np.cross(Y_AXIS if np.hypot(*normal[:2]) < 1e-3 else Z_AXIS, normal)
    elif rule in ("ansys", "midas") and plate.edge is not None:
        reference = plate.edge
    else:
        return None
    first_axis = normalise_vector(reference - (reference @ normal) * normal)
    return np.array([first_axis, np.cross(normal, first_axis), normal])


def normalise_vector(vector: np.ndarray) -> np.ndarray:
    """Return `vector` scaled to unit length."""
    return vector / np.linalg.norm(vector)


def has_solid_cells(mesh: xr.Dataset) -> bool:
    """Return whether `mesh` has three-dimensional cells."""
    return has_cells(mesh) and any(ELEMENT_TYPES[block.element_name].dimension == 3 for block in get_cell_blocks(mesh))


def find_plates(mesh: xr.Dataset, targets: np.ndarray, point_indices: np.ndarray) -> list[list[TangentPlane]]:
    """Find the planes that each target may lie in.

    Args:
        mesh: A mesh whose points have positions.
        targets: Positions, shape (target, 3).
        point_indices: The point that has the most weight at each target, which tells coincident shells apart.

    Returns:
        For each target, no plate if it is on no surface, and several at a fold or if the normal's sign is unknown.
    """
    if not has_cells(mesh):
        return _fit_cloud_plates(np.asarray(get_positions(mesh)), targets)
    plates: list[TangentPlane] = []
    parts = []
    has_point = []
    node_positions = mesh.node_position.values
    for element, connectivity, is_shell in _list_facets(mesh):
        matches = match_cells(element, node_positions, connectivity, targets, FACET_NEIGHBOUR_COUNT)
        nodes = connectivity[matches.cell_indices]
        gradients = element.evaluate_gradients(element.reference_nodes.mean(axis=0, keepdims=True))
        for first, second in gradients.mT @ node_positions[nodes]:
            plates.append(TangentPlane(normalise_vector(np.cross(first, second)), first if is_shell else None))
        point_nodes = (
            mesh.point_node.values[point_indices] if "point_node" in mesh.coords else np.full(len(targets), -1)
        )
        has_point += list((nodes == point_nodes[matches.target_indices, None]).any(axis=1))
        parts.append(matches)
    indices_by_target: list[list[int]] = [[] for _ in targets]
    if parts:
        matches = CellMatches.concatenate(parts)
        for index in np.flatnonzero(matches.flag_nearest()):
            indices_by_target[matches.target_indices[index]].append(int(index))
    indices_by_target = [[index for index in indices if has_point[index]] or indices for indices in indices_by_target]
    return [_smooth_normals([plates[index] for index in indices]) for indices in indices_by_target]


def _list_facets(mesh: xr.Dataset) -> Iterator[tuple[ElementType, np.ndarray, bool]]:
    """Yield the element type and connectivity of the shells and of the solids' outer faces, and which they are."""
    for block in get_cell_blocks(mesh):
        element = ELEMENT_TYPES[block.element_name]
        if element.dimension == 2:
            yield element, block.connectivity, True
        elif element.dimension == 3:
            yield ELEMENT_TYPES["triangle"], find_visible_faces(block, 3), False
            yield ELEMENT_TYPES["quad"], find_visible_faces(block, 4), False


def _smooth_normals(plates: list[TangentPlane]) -> list[TangentPlane]:
    """Give the facets of one curved surface their mean normal."""
    normals = np.array([plate.normal for plate in plates]).reshape(-1, 3)
    sums = (normals @ normals.T > MIN_SMOOTH_COSINE) @ normals
    return [TangentPlane(normalise_vector(normal), plate.edge) for normal, plate in zip(sums, plates, strict=True)]


def _fit_cloud_plates(positions: np.ndarray, targets: np.ndarray) -> list[list[TangentPlane]]:
    extents = np.ptp(positions, axis=0)
    # The normals of a deck are taken to point up. Those of any other cloud may point either way.
    is_deck = extents[2] <= MAX_PLANE_THICKNESS * extents[:2].min()
    if not extents[2]:
        return [[TangentPlane(Z_AXIS)]] * len(targets)
    tree = KDTree(positions)
    plates = []
    for target in targets:
        neighbours = np.atleast_1d(tree.query(target, k=min(CLOUD_NEIGHBOUR_COUNTS[-1], len(positions)))[1])
        normals = _fit_normals(positions[neighbours] - target)
        signed = [sign * normal for normal in normals for sign in (1, -1)]
        plates.append([TangentPlane(normal) for normal in signed if not (is_deck and normal[2] < -MIN_SMOOTH_COSINE)])
    return plates


def _fit_normals(offsets: np.ndarray) -> list[np.ndarray]:
    """Return the normal of the plane of a target's neighbours, or else each axis along which none is beyond it."""
    for count in CLOUD_NEIGHBOUR_COUNTS:
        centred = offsets[:count] - offsets[:count].mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        if variances[1] > 1e-8 * variances[2] and variances[0] < MAX_PLANE_THICKNESS**2 * variances[1]:
            return [axes[:, 0]]
    tolerance = 1e-3 * np.abs(offsets).max()
    is_outermost = (offsets.max(axis=0) < tolerance) != (offsets.min(axis=0) > -tolerance)
    return list(np.eye(3)[is_outermost])
