"""The search for the cells that contain a position, by inverting their isoparametric mappings."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from morfast.mesh.elements import ElementType

EDGE_TOLERANCE = 0.01
"""The distance allowed beyond a cell's boundary, as a fraction of its size, because coordinates are rounded."""
SURFACE_TOLERANCE = 0.1
"""The distance allowed normal to a shell or beam, likewise, because flat facets approximate a curved surface."""
TIE_TOLERANCE = 1e-3
"""Cells are equally near a target if their distances differ by less than this fraction of their size."""
NEWTON_ITERATIONS = 8
MAX_PAIRS_PER_BATCH = 20_000


class CellMatches(NamedTuple):
    """Pairs of a target and a cell that contains it, within the tolerance.

    Attributes:
        target_indices: The target of each match.
        cell_indices: Its cell, as a row of the connectivity that was searched.
        local: The target's local coordinates in the cell, padded with zeros to shape (match, 3).
        relative_distance: The target's distance from the cell, divided by the tolerance.
        distance: The same distance in the mesh's length unit.
        cell_size: The cell's mean edge length.
    """

    target_indices: np.ndarray
    cell_indices: np.ndarray
    local: np.ndarray
    relative_distance: np.ndarray
    distance: np.ndarray
    cell_size: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the matches of several searches."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def flag_nearest(self) -> np.ndarray:
        """Flag the matches whose cell is the nearest to its target, or ties with the nearest."""
        min_distance = pd.Series(self.distance).groupby(self.target_indices).transform("min").to_numpy()
        return self.distance <= min_distance + TIE_TOLERANCE * self.cell_size


def match_cells(
    element: ElementType,
    node_positions: np.ndarray,
    connectivity: np.ndarray,
    targets: np.ndarray,
    neighbour_count: int,
) -> CellMatches:
    """Find the cells of one element type that contain each target.

    Args:
        element: The type of the cells.
        node_positions: Positions of the nodes, shape (node, 3).
        connectivity: Each cell's node at each reference node of `element`.
        targets: Positions, shape (target, 3).
        neighbour_count: The number of cells that are tested for each target, nearest centroid first.
    """
    neighbour_count = min(neighbour_count, len(connectivity))
    if not neighbour_count:
        return _invert_mapping(element, node_positions[connectivity], targets[:0])
    centroid_tree = KDTree(sum(node_positions[nodes] for nodes in connectivity.T) / connectivity.shape[1])
    batch_count = 1 + len(targets) * neighbour_count // MAX_PAIRS_PER_BATCH
    parts = []
    for batch in np.array_split(np.arange(len(targets)), batch_count):
        cells = centroid_tree.query(targets[batch], k=neighbour_count)[1].reshape(-1)
        target_indices = np.repeat(batch, neighbour_count)
        matches = _invert_mapping(element, node_positions[connectivity[cells]], targets[target_indices])
        pairs = matches.target_indices
        parts.append(matches._replace(target_indices=target_indices[pairs], cell_indices=cells[pairs]))
    return CellMatches.concatenate(parts)


def _invert_mapping(element: ElementType, cell_nodes: np.ndarray, targets: np.ndarray) -> CellMatches:
    """Invert the isoparametric mapping of one cell for each target.

    Gauss-Newton iteration is used so that shells and beams in space, whose Jacobian is not square, work too.

    Args:
        element: The type of the cells.
        cell_nodes: Positions of the nodes of each target's cell, shape (target, node, 3).
        targets: Positions, shape (target, 3).

    Returns:
        The targets that are within the tolerance of their cell. Both indices count the arguments' rows.
    """
    lower = cell_nodes.min(axis=1)
    upper = cell_nodes.max(axis=1)
    margin = 0.2 * (upper - lower).max(axis=1, keepdims=True)
    is_near = ((lower - margin <= targets) & (targets <= upper + margin)).all(axis=1) & (margin[:, 0] > 0)
    offsets = cell_nodes[is_near] - targets[is_near, None]

    def compute_residual(local: np.ndarray) -> np.ndarray:
        return np.einsum("nk,nkx->nx", element.evaluate_shape_functions(local), offsets)

    local = np.tile(element.reference_nodes.mean(axis=0), (len(offsets), 1))
    cell_size = np.linalg.norm(offsets.mT @ element.evaluate_gradients(local), axis=1).mean(axis=1)
    damping = 1e-12 * cell_size[:, None, None] ** 2 * np.eye(element.dimension)
    for _ in range(NEWTON_ITERATIONS):
        jacobian = offsets.mT @ element.evaluate_gradients(local)
        step = np.linalg.solve(jacobian.mT @ jacobian + damping, jacobian.mT @ compute_residual(local)[..., None])
        local = (local - step[..., 0]).clip(-1, 2)

    clipped = element.clip_coordinates(local)
    residual = compute_residual(local)
    edge_distance = np.linalg.norm(compute_residual(clipped) - residual, axis=1)
    normal_distance = np.linalg.norm(residual, axis=1)
    normal_tolerance = EDGE_TOLERANCE if element.dimension == 3 else SURFACE_TOLERANCE
    relative_distance = (edge_distance / EDGE_TOLERANCE + normal_distance / normal_tolerance) / cell_size
    indices = np.flatnonzero(is_near)
    padded_local = np.pad(clipped, ((0, 0), (0, 3 - element.dimension)))
    distance = np.hypot(edge_distance, normal_distance)
    matches = CellMatches(indices, indices, padded_local, relative_distance, distance, cell_size)
    return CellMatches(*(values[relative_distance <= 1] for values in matches))
