"""Interpolation among points that have no connectivity, and that may be the nodes of a grillage or a frame.

A triangle may join two girders and skip the one between them. A target on a line of points is therefore interpolated
along that line, which is also an element edge if the points are the nodes of a structured slab.
"""

from functools import cache

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from morfast.mesh.cell_search import EDGE_TOLERANCE
from morfast.mesh.point_location import InterpolationStencils, locate_points
from morfast.mesh.topology import MAX_EDGE_RATIO, get_positions, is_collinear

MAX_FRAME_POINT_COUNT = 20_000
"""A larger cloud is taken to be a continuum, and is not searched for lines."""
NEIGHBOUR_COUNT = 24
PARALLEL_NEIGHBOUR_COUNT = 8
MIN_LINE_POINT_COUNT = 3
LINE_TOLERANCE = 2e-3
"""The distance of a point from a line that it is on, as a fraction of the spacing, because coordinates are rounded."""
MIN_SEGMENT_WEIGHT = 0.9
"""A triangle that puts this much weight on the two ends of a segment already interpolates along it."""


def locate_in_cloud(mesh: xr.Dataset, targets: np.ndarray, is_frame: bool) -> InterpolationStencils:
    """Interpolate along a line of points where a target is on one, and elsewhere in a Delaunay cell.

    Args:
        mesh: Points that have positions and no cells.
        targets: Positions, shape (target, 3).
        is_frame: Whether the points are known to lie on members. A target that is on no line is then off the mesh.
    """
    positions = get_positions(mesh)
    assert positions is not None
    stencils = locate_points(mesh, targets)
    if is_collinear(positions) or not (is_frame or len(positions) <= MAX_FRAME_POINT_COUNT):
        return stencils
    lines = _PointLines(positions)
    is_at_point = stencils.is_on_mesh & (stencils.weights.max(axis=1) > 1 - EDGE_TOLERANCE)
    for index in np.flatnonzero(~is_at_point):
        segment = lines.find_segment(targets[index], is_frame)
        if segment is None:
            stencils.relative_distance[index] = np.inf if is_frame else stencils.relative_distance[index]
            continue
        is_end = np.isin(stencils.point_indices[index], segment.point_indices[0, :2])
        if is_frame or not stencils.is_on_mesh[index] or stencils.weights[index, is_end].sum() < MIN_SEGMENT_WEIGHT:
            stencils.assign(np.array([index]), segment)
    return stencils


class _PointLines:
    """The straight lines on which the points of a cloud lie."""

    def __init__(self, positions: np.ndarray) -> None:
        self._positions = positions
        self._tree = KDTree(positions)
        self._count_on_longest_line = cache(self._count_on_longest_line_through)

    def find_segment(self, target: np.ndarray, is_frame: bool) -> InterpolationStencils | None:
        """Find the two successive points that enclose `target` on the line that has the most points."""
        neighbours = self._find_neighbours(target)
        offsets = self._positions[neighbours] - target
        distances = np.linalg.norm(offsets, axis=1)
        products = offsets @ offsets.T
        squared_lengths = distances[:, None] ** 2 + distances**2 - 2 * products
        squared_areas = np.outer(distances, distances) ** 2 - products**2
        is_enclosing = np.triu((products < 0) & (squared_areas <= (EDGE_TOLERANCE * squared_lengths) ** 2))
        candidates = []
        for first, second in neighbours[np.argwhere(is_enclosing)]:
            chord = self._positions[second] - self._positions[first]
            coordinates = self._list_line_coordinates(first, chord)
            if _is_one_step(coordinates):
                candidates.append((len(coordinates), -chord @ chord, first, second))
        for point_count, _, first, second in sorted(candidates, reverse=True):
            chord = self._positions[second] - self._positions[first]
            is_main = any(self._is_main_line(index, chord, point_count, is_frame) for index in (first, second))
            if is_main or (is_frame and self._are_adjacent(first, second)):
                fraction = (target - self._positions[first]) @ chord / (chord @ chord)
                return InterpolationStencils.from_segment(first, second, fraction)
        return None

    def _are_adjacent(self, first: int, second: int) -> bool:
        """Return whether each point is one of the other's two nearest, as successive points of an arch are."""
        nearest = self._tree.query(self._positions[[first, second]], k=3)[1]
        return second in nearest[0] and first in nearest[1]

    def _is_main_line(self, index: int, chord: np.ndarray, point_count: int, is_frame: bool) -> bool:
        """Return whether a line through a point is a girder or a row, and not a diagonal or a chance alignment."""
        if point_count < MIN_LINE_POINT_COUNT:
            return False
        neighbours = self._find_neighbours(self._positions[index])[:PARALLEL_NEIGHBOUR_COUNT]
        min_parallel_count = min(len(self._list_line_coordinates(other, chord)) for other in neighbours)
        if min_parallel_count < MIN_LINE_POINT_COUNT and not is_frame:
            return False
        longest_count, is_tied = self._count_on_longest_line(index)
        # The main diagonal of a square grid ties with its rows, but the lines beside it are shorter.
        return point_count >= longest_count and (not is_tied or min_parallel_count >= point_count)

    def _count_on_longest_line_through(self, index: int) -> tuple[int, bool]:
        """Return the most points on a line through a point, and whether lines in several directions have as many."""
        chords = self._positions[self._find_neighbours(self._positions[index])] - self._positions[index]
        chords = chords[chords.any(axis=1)]
        counts = np.array([len(self._list_line_coordinates(index, chord)) for chord in chords])
        longest = chords[counts == counts.max()]
        tangents = longest / np.linalg.norm(longest, axis=1, keepdims=True)
        return counts.max(), bool(np.abs(tangents @ tangents[0]).min() < 1 - EDGE_TOLERANCE)

    def _find_neighbours(self, position: np.ndarray) -> np.ndarray:
        return np.atleast_1d(self._tree.query(position, k=min(NEIGHBOUR_COUNT, len(self._positions)))[1])

    def _list_line_coordinates(self, index: int, chord: np.ndarray) -> np.ndarray:
        """List the sorted multiples of `chord` at which there are points on the line through point `index`."""
        offsets = (self._positions - self._positions[index]) / np.linalg.norm(chord)
        coordinates = offsets @ chord / np.linalg.norm(chord)
        squared_distances = np.einsum("ij,ij->i", offsets, offsets) - coordinates**2
        return np.unique(coordinates[squared_distances <= LINE_TOLERANCE**2].round(6))


def _is_one_step(coordinates: np.ndarray) -> bool:
    """Return whether 0 and 1 are successive coordinates of a line, and do not enclose an opening."""
    first = int(np.searchsorted(coordinates, 0))
    steps = np.diff(coordinates[max(first - 1, 0) : first + 3])
    adjacent_steps = np.delete(steps, min(first, 1))
    return coordinates[first + 1] == 1 and (not adjacent_steps.size or MAX_EDGE_RATIO * adjacent_steps.max() >= 1)
