"""The geometry on which a structure's fields and gauges are drawn."""

import numpy as np
import pandas as pd
import xarray as xr

from morfast.mesh import topology
from morfast.mesh.elements import ELEMENT_TYPES
from morfast.report.view_models import GeometryView


def build_geometry(mesh: xr.Dataset, gauge_terms: pd.DataFrame) -> GeometryView:
    """Collect the points, surfaces and members of a mesh, and the positions of its gauges.

    Args:
        mesh: The result of `extract_mesh`.
        gauge_terms: The terms of the gauges, with the columns channel, point, x, y and z.
    """
    positions = topology.get_positions(mesh)
    # The stations of members that have no cells are not a surface, so they are not triangulated.
    has_surface = positions is not None and (topology.has_cells(mesh) or "member" not in mesh.coords)
    triangles = topology.triangulate_surface(mesh) if has_surface else np.empty((0, 3), int)
    gauge_positions = gauge_terms.groupby("channel", sort=False)[["x", "y", "z"]].first()
    length_unit = mesh.x.attrs.get("units", "") if "x" in mesh.coords else ""
    geometry = GeometryView(mesh.point.values, positions, triangles, gauge_positions, length_unit, list_segments(mesh))
    if len(geometry.segments):
        points = gauge_terms.drop_duplicates(["channel", "point"]).drop_duplicates("channel", keep=False)
        point_indices = mesh.get_index("point").get_indexer(points.point)
        gauge_positions.loc[points.channel] = geometry.compute_marker_positions()[point_indices]
    return geometry


def mask_undefined_points(values: np.ndarray, mesh: xr.Dataset, field: str) -> np.ndarray:
    """Return `values`, shape (point,), with NaN at the points of `mesh` at which `field` is not defined."""
    name = f"{field}_defined"
    return np.where(mesh[name].values, values, np.nan) if name in mesh.coords else values


def list_segments(mesh: xr.Dataset) -> np.ndarray:
    """List the end points of the line cells of `mesh`, shape (segment, 2)."""
    segments = np.empty((0, 2), int)
    if "point_node" in mesh.coords:
        point_indices = topology.get_point_indices(mesh, "node")
        for block in topology.get_cell_blocks(mesh):
            if ELEMENT_TYPES[block.element_name].dimension == 1:
                # The middle node of a quadratic cell follows its two ends.
                nodes = block.connectivity[:, [0, *range(2, block.connectivity.shape[1]), 1]]
                pairs = np.lib.stride_tricks.sliding_window_view(nodes, 2, axis=1).reshape(-1, 2)
                segments = np.concatenate([segments, point_indices[pairs]])
    return segments[(segments >= 0).all(axis=1)]
