"""The orthographic projections from which a structure is drawn."""

from dataclasses import dataclass

import numpy as np

DEGENERATE_RATIO = 1e-6
"""A dimension is ignored if its extent, or its variance, is at most this fraction of the largest."""
SLAB_THICKNESS_RATIO = 0.15
"""A structure is drawn as a slab or wall if its smallest extent is at most this fraction of the median extent."""
AXIS_NAMES = "xyz"


@dataclass(frozen=True)
class Viewpoint:
    """An orthographic projection. The rows of `basis`, shape (3, 3), point right, up, and towards the viewer."""

    title_suffix: str
    basis: np.ndarray
    axis_names: tuple[str, str] | None = None


def choose_viewpoints(extent: np.ndarray) -> list[Viewpoint]:
    """Choose one plan of a planar structure, both faces of a slab or wall, or two oblique views of anything else."""
    normal_axis = int(extent.argmin())
    horizontal_axis, vertical_axis = (index for index in range(3) if index != normal_axis)
    plan_basis = np.eye(3)[[horizontal_axis, vertical_axis, normal_axis]]
    axis_names = (AXIS_NAMES[horizontal_axis], AXIS_NAMES[vertical_axis])
    if extent[normal_axis] <= DEGENERATE_RATIO * extent.max():
        return [Viewpoint("", plan_basis, axis_names)]
    if extent[normal_axis] <= SLAB_THICKNESS_RATIO * np.median(extent):
        normal_name = AXIS_NAMES[normal_axis]
        return [
            Viewpoint(f", face +{normal_name}", plan_basis, axis_names),
            Viewpoint(f", face −{normal_name}", plan_basis * [[1], [1], [-1]], axis_names),
        ]
    return [
        Viewpoint(", from above", _compute_oblique_basis(-60, 30)),
        Viewpoint(", from below and behind", _compute_oblique_basis(120, -30)),
    ]


def _compute_oblique_basis(azimuth_degrees: float, elevation_degrees: float) -> np.ndarray:
    azimuth = np.radians(azimuth_degrees)
    elevation = np.radians(elevation_degrees)
    right = [-np.sin(azimuth), np.cos(azimuth), 0]
    towards_viewer = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    return np.array([right, np.cross(towards_viewer, right), towards_viewer])
