"""Rasterisation of a projected mesh with the painter's algorithm and barycentric interpolation.

An image has the same size for a million points as for a hundred, needs no WebGL, and can be printed.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

TARGET_PIXEL_COUNT = 24_000
MAX_SIDE_PIXELS = 480
MEMBER_WIDTH_PIXELS = 3


@dataclass(frozen=True)
class Raster:
    """The linear map from values at a mesh's points to the pixels of an image.

    Attributes:
        origin: The coordinates of the first pixel's midpoint, shape (2,), in the mesh's length unit.
        pixel_size: The side of a pixel, in the same unit.
        point_indices: The vertices of the cell that is visible in each pixel, shape (row, column, vertex).
        weights: The barycentric weights of those vertices, in the same shape. They are NaN in empty pixels.
    """

    origin: np.ndarray
    pixel_size: float
    point_indices: np.ndarray
    weights: np.ndarray

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Interpolate `values`, shape (point,), to an image of shape (row, column) with NaN in empty pixels."""
        return (values[self.point_indices] * self.weights).sum(axis=-1)


def rasterise_mesh(view_positions: np.ndarray, cells: np.ndarray) -> Raster:
    """Find the cell nearest to the viewer in each pixel, and the pixel's interpolation weights in that cell.

    Args:
        view_positions: Coordinates to the right, up, and towards the viewer, shape (point, 3).
        cells: Point indices of triangles, members or single points, shape (cell, 3), (cell, 2) or (cell, 1).
    """
    projected = view_positions[:, :2]
    extent = np.ptp(projected, axis=0)
    pixel_size = float(max(np.sqrt(extent.prod() / TARGET_PIXEL_COUNT), extent.max() / MAX_SIDE_PIXELS)) or 1.0
    origin = projected.min(axis=0) - MEMBER_WIDTH_PIXELS * pixel_size
    pixel_positions = (projected - origin) / pixel_size
    column_count, row_count = np.ceil(extent / pixel_size).astype(int) + 2 * MEMBER_WIDTH_PIXELS + 1

    cell_depths = view_positions[cells, 2].mean(axis=1)
    sorted_cells = cells[np.argsort(cell_depths, kind="stable")]
    visible_cell_indices = _draw_cell_indices(pixel_positions[sorted_cells], (int(column_count), int(row_count)))
    point_indices = sorted_cells[visible_cell_indices]

    pixel_grid = np.stack(np.meshgrid(np.arange(column_count), np.arange(row_count)), axis=-1)
    weights = _compute_barycentric_weights(pixel_positions[point_indices], pixel_grid)
    is_empty = visible_cell_indices[..., None] < 0
    return Raster(origin, pixel_size, point_indices, np.where(is_empty, np.nan, weights))


def _draw_cell_indices(vertices: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Draw the cells, shape (cell, vertex, 2), in order. Return the last index drawn in each pixel, or -1."""
    image = Image.new("I", image_size, -1)
    canvas = ImageDraw.Draw(image)
    cell_count, vertex_count = vertices.shape[:2]
    outlines = np.rint(vertices).astype(np.int32).reshape(cell_count, -1)
    # Of the cells that round to the same outline only the last is visible, which bounds the loop on a fine mesh.
    _, indices_from_end = np.unique(outlines[::-1], axis=0, return_index=True)
    for cell_index in np.sort(cell_count - 1 - indices_from_end).tolist():
        outline = outlines[cell_index].tolist()
        if vertex_count == 3:
            canvas.polygon(outline, fill=cell_index)
        elif vertex_count == 2:
            canvas.line(outline, fill=cell_index, width=MEMBER_WIDTH_PIXELS)
        else:
            canvas.circle(outline, MEMBER_WIDTH_PIXELS - 1, fill=cell_index)
    return np.asarray(image)


def _compute_barycentric_weights(vertices: np.ndarray, pixel_grid: np.ndarray) -> np.ndarray:
    """Compute barycentric coordinates, clipped so that no pixel's value exceeds those at its cell's vertices."""
    edges = np.swapaxes(vertices[..., 1:, :] - vertices[..., :1, :], -1, -2)
    offsets = pixel_grid - vertices[..., 0, :]
    edge_coordinates = (np.linalg.pinv(edges) @ offsets[..., None])[..., 0]
    first_weight = 1 - edge_coordinates.sum(axis=-1, keepdims=True)
    weights = np.concatenate([first_weight, edge_coordinates], axis=-1).clip(min=0)
    return weights / weights.sum(axis=-1, keepdims=True)
