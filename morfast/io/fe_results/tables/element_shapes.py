"""The planes, local axes and cells of elements that a table gives only as lists of nodes."""

import numpy as np

from morfast.mesh.topology import CellBlocks

MAX_WARP_RATIO = 0.1
"""An element is a shell if no node is further from its plane than this fraction of the element's size."""
HORIZONTAL_SINE = 1e-3
"""CSI's programs take an area as horizontal if the sine of its slope is below this."""

_CELL_NAMES = {2: "line", 3: "triangle", 4: "quad"}


def normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale the rows of `vectors` to unit length. A row of zeros becomes NaN."""
    with np.errstate(invalid="ignore"):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class ElementShapes:
    """Elements as consecutive runs of corners.

    Attributes:
        corner_counts: The number of corners of each element.
        first_edges: The direction from each element's first corner to its second, shape (element, 3).
        normals: The normal of each element by the order of its corners, or NaN if it is no shell.
    """

    def __init__(self, corner_counts: np.ndarray, positions: np.ndarray) -> None:
        """Measure the elements, from their `corner_counts` and the (corner, 3) `positions`, which may be NaN."""
        self.corner_counts = corner_counts
        self._starts = corner_counts.cumsum() - corner_counts
        first, second, third, fourth = (positions[self._starts + index % corner_counts] for index in range(4))
        self.first_edges = normalise_vectors(second - first)
        self.normals = normalise_vectors(np.cross(second - first, third - first))
        offsets = positions - np.repeat(first, corner_counts, axis=0)
        heights = np.abs((offsets * np.repeat(self.normals, corner_counts, axis=0)).sum(axis=1))
        sizes = np.maximum.reduceat(np.linalg.norm(offsets, axis=1), self._starts)
        self.normals[~(np.maximum.reduceat(heights, self._starts) <= MAX_WARP_RATIO * sizes)] = np.nan
        # The corners of a quadrilateral go round it if its two triangles have the same normal.
        self._is_ordered = (np.cross(third - first, fourth - first) * self.normals).sum(axis=1) >= 0

    def compute_csi_axes(self, angles: np.ndarray) -> np.ndarray:
        """Compute the local axis 1 of each element as CSI's programs do, turned by `angles` in degrees."""
        strikes = np.cross([0, 0, 1], self.normals)
        is_horizontal = np.linalg.norm(strikes, axis=1, keepdims=True) < HORIZONTAL_SINE
        default_axes = normalise_vectors(np.where(is_horizontal, np.cross([0, 1, 0], self.normals), strikes))
        radians = np.radians(angles)[:, None]
        return np.cos(radians) * default_axes + np.sin(radians) * np.cross(self.normals, default_axes)

    def build_cell_blocks(self, corner_points: np.ndarray) -> CellBlocks:
        """Return the cells on `corner_points`, or none unless all are lines, triangles or quadrilaterals."""
        if not ((self.corner_counts == 2) | (self._is_ordered & (self.corner_counts <= 4))).all():
            return []
        return [
            (name, corner_points[self._starts[self.corner_counts == count, None] + np.arange(count)])
            for count, name in _CELL_NAMES.items()
            if count in self.corner_counts
        ]
