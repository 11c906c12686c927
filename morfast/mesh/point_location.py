"""Point location: positions in space as interpolation weights on the points of a mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from morfast.mesh.cell_search import CellMatches, match_cells
from morfast.mesh.elements import ELEMENT_TYPES
from morfast.mesh.topology import (
    IndexedCellBlock,
    ensure_cells,
    get_cell_blocks,
    get_point_indices,
    get_positions,
    has_cells,
)

NEIGHBOUR_COUNTS = (6, 200)
"""The number of nearest cells that each successive pass tests."""
COINCIDENCE_TOLERANCE = 1e-7
"""The distance within which a target is at a point, as a fraction of the mesh's extent."""
MAX_STENCIL_SIZE = max(len(element.reference_nodes) for element in ELEMENT_TYPES.values())


@dataclass
class InterpolationStencils:
    """The value at target i is the sum of `weights[i]` times the values at `point_indices[i]`.

    Attributes:
        point_indices: Indices on `point`, shape (target, MAX_STENCIL_SIZE).
        weights: The weight of each of those points, which is zero in unused slots.
        relative_distance: Each target's distance from the mesh, divided by the tolerance, shape (target,).
    """

    point_indices: np.ndarray
    weights: np.ndarray
    relative_distance: np.ndarray

    @classmethod
    def from_point_indices(cls, point_indices: np.ndarray) -> Self:
        """Create stencils for targets that each coincide with one point of the mesh."""
        shape = (len(point_indices), MAX_STENCIL_SIZE)
        stencils = cls(np.zeros(shape, int), np.zeros(shape), np.zeros(len(point_indices)))
        stencils.point_indices[:, 0] = point_indices
        stencils.weights[:, 0] = 1
        return stencils

    @classmethod
    def from_segment(cls, first_index: int, second_index: int, fraction: float) -> Self:
        """Create the stencil of one target that is at `fraction` of the way from one point to another."""
        stencils = cls.from_point_indices(np.array([first_index]))
        stencils.point_indices[0, 1] = second_index
        stencils.weights[0, :2] = 1 - fraction, fraction
        return stencils

    @property
    def is_on_mesh(self) -> np.ndarray:
        """Whether each target is within the tolerance of the mesh."""
        return self.relative_distance <= 1

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the stencils of different targets."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def select(self, indexer: np.ndarray) -> Self:
        """Return the stencils of some targets, given by index or by flag."""
        return type(self)(self.point_indices[indexer], self.weights[indexer], self.relative_distance[indexer])

    def assign(self, indexer: np.ndarray, stencils: Self) -> None:
        """Replace the stencils of some targets, given by index or by flag."""
        self.point_indices[indexer] = stencils.point_indices
        self.weights[indexer] = stencils.weights
        self.relative_distance[indexer] = stencils.relative_distance


class CandidateStencils(NamedTuple):
    """Stencils of which a target may have none, if it is off the mesh, or several, if it is on a discontinuity."""

    target_indices: np.ndarray  # (stencil,)
    stencils: InterpolationStencils

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the candidates of the same targets."""
        target_indices = np.concatenate([part.target_indices for part in parts])
        return cls(target_indices, InterpolationStencils.concatenate([part.stencils for part in parts]))


def locate_points(mesh: xr.Dataset, targets: np.ndarray) -> InterpolationStencils:
    """Find the cell that contains each target, and evaluate its shape functions there.

    Where the points of the mesh are cells, values are constant over each cell.

    Args:
        mesh: A mesh whose points have positions. A point cloud is triangulated first.
        targets: Positions in the mesh's length unit, shape (target, 3).

    Returns:
        A stencil for every target. It is valid only where `is_on_mesh` is true.
    """
    positions = get_positions(mesh)
    assert positions is not None
    distances, nearest_indices = KDTree(positions).query(targets)
    is_at_point = distances <= COINCIDENCE_TOLERANCE * np.ptp(positions, axis=0).max()
    stencils = InterpolationStencils.from_point_indices(nearest_indices)
    stencils.relative_distance[~is_at_point] = np.inf
    if is_at_point.all():
        return stencils
    mesh = ensure_cells(mesh)
    if not has_cells(mesh):
        return stencils
    blocks = sorted(get_cell_blocks(mesh), key=lambda block: -ELEMENT_TYPES[block.element_name].dimension)
    for neighbour_count in NEIGHBOUR_COUNTS:
        for block in blocks:
            _update_stencils(stencils, mesh, block, targets, neighbour_count)
    return stencils


def _update_stencils(
    stencils: InterpolationStencils,
    mesh: xr.Dataset,
    block: IndexedCellBlock,
    targets: np.ndarray,
    neighbour_count: int,
) -> None:
    """Test the nearest cells of `block` for each target that is in no cell yet, and keep any closer match."""
    pending = np.flatnonzero(stencils.relative_distance > 1e-6)
    if not pending.size:
        return
    matches, candidates = _match_block(mesh, block, targets[pending], neighbour_count)
    order = np.lexsort((matches.relative_distance, matches.target_indices))
    best = order[np.unique(matches.target_indices[order], return_index=True)[1]]
    best = best[matches.relative_distance[best] < stencils.relative_distance[pending[matches.target_indices[best]]]]
    stencils.assign(pending[matches.target_indices[best]], candidates.select(best))


def list_containing_stencils(mesh: xr.Dataset, targets: np.ndarray) -> CandidateStencils:
    """List a stencil for every cell that contains each target, where the fields may jump from one cell to the next.

    Args:
        mesh: A mesh with cells.
        targets: Positions in the mesh's length unit, shape (target, 3).
    """
    parts = [_match_block(mesh, block, targets, NEIGHBOUR_COUNTS[-1]) for block in get_cell_blocks(mesh)]
    matches = CellMatches.concatenate([block_matches for block_matches, _ in parts])
    stencils = InterpolationStencils.concatenate([block_stencils for _, block_stencils in parts])
    is_nearest = matches.flag_nearest()
    return CandidateStencils(matches.target_indices[is_nearest], stencils.select(is_nearest))


def _match_block(
    mesh: xr.Dataset, block: IndexedCellBlock, targets: np.ndarray, neighbour_count: int
) -> tuple[CellMatches, InterpolationStencils]:
    """Match the targets to those cells of `block` that can interpolate, and build the stencil of each match."""
    element = ELEMENT_TYPES[block.element_name]
    connectivity = element.select_interpolation_nodes(block.connectivity)
    at_cells = "point_cell" in mesh.coords
    if at_cells:
        cell_points = get_point_indices(mesh, "cell")[block.cell_indices, None]
    else:
        cell_points = get_point_indices(mesh, "node")[connectivity]
    # A cell cannot interpolate if a selection has removed one of its corners.
    is_usable = (cell_points[:, : element.corner_count] >= 0).all(axis=1)
    matches = match_cells(element, mesh.node_position.values, connectivity[is_usable], targets, neighbour_count)
    point_indices = cell_points[is_usable][matches.cell_indices]
    weights = (
        np.ones(point_indices.shape)
        if at_cells
        else element.evaluate_shape_functions(matches.local[:, : element.dimension])
    )
    # Programs such as Ansys give no stress at midside nodes, so these cells interpolate between their corners.
    lacks_midside = (point_indices < 0).any(axis=1)
    if lacks_midside.any():
        weights[lacks_midside] = weights[lacks_midside] @ element.compute_corner_weights()
    padding = ((0, 0), (0, MAX_STENCIL_SIZE - weights.shape[1]))
    stencils = InterpolationStencils(
        np.pad(point_indices.clip(0), padding), np.pad(weights, padding), matches.relative_distance
    )
    return matches, stencils
