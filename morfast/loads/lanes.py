"""Wheel loads on lanes, as weights on the unit loads of an influence surface. Lengths are in m."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import sparse

from morfast.errors import SettingsError
from morfast.loads.streams import LATERAL_STEP_M, AxleLattice
from morfast.loads.traffic import Loading
from morfast.mesh.point_location import locate_points
from morfast.mesh.topology import ensure_cells

# Axle positions are rounded to a lattice, so that each position is located once however many events there are.
LONGITUDINAL_STEP_M = 0.1

MIN_LANE_LENGTH_M = 2
MAX_LANE_LENGTH_M = 2000
MIN_COVERED_FRACTION = 0.7
"""The fraction of a wheel path that must lie on the influence surface."""
MIN_UNIT_LOADS_PER_PATH = 3
PATH_SAMPLE_COUNT = 200


@dataclass(frozen=True)
class Lane:
    """A lane's centreline, as a polyline in plan.

    Attributes:
        vertices: Positions in the direction of travel, shape (vertex, 2).
    """

    vertices: np.ndarray

    @property
    def vertex_stations(self) -> np.ndarray:
        """Each vertex's distance along the centreline."""
        return np.r_[0, np.linalg.norm(np.diff(self.vertices, axis=0), axis=1).cumsum()]

    @property
    def length(self) -> float:
        """The length of the centreline."""
        return float(self.vertex_stations[-1])

    def compute_positions(self, stations: np.ndarray, lateral_offsets: np.ndarray | float) -> np.ndarray:
        """Convert lane coordinates to global ones.

        Args:
            stations: Distances along the centreline, shape (n,).
            lateral_offsets: Distances to the left of the centreline, a scalar or shape (n,).

        Returns:
            Positions with z = 0, shape (n, 3).
        """
        vertex_stations = self.vertex_stations
        segments = np.clip(np.searchsorted(vertex_stations, stations) - 1, 0, len(self.vertices) - 2)
        starts = self.vertices[segments]
        tangents = (self.vertices[segments + 1] - starts) / np.diff(vertex_stations)[segments, None]
        x, y = (starts + tangents * (stations - vertex_stations[segments])[:, None]).T
        return np.c_[x - lateral_offsets * tangents[:, 1], y + lateral_offsets * tangents[:, 0], np.zeros(len(x))]


def create_lanes(polylines: Sequence[np.ndarray]) -> list[Lane]:
    """Create a lane from each (vertex, 2) polyline, dropping consecutive duplicate vertices.

    Raises:
        SettingsError: If the length of a lane is implausible.
    """
    lanes = []
    for number, vertices in enumerate(polylines, 1):
        is_distinct = np.r_[True, np.diff(vertices, axis=0).any(axis=1)]
        lane = Lane(vertices[is_distinct])
        if not MIN_LANE_LENGTH_M <= lane.length <= MAX_LANE_LENGTH_M:
            raise SettingsError(
                f"lane {number} is {lane.length:g} m long, outside the range of {MIN_LANE_LENGTH_M} to "
                f"{MAX_LANE_LENGTH_M} m; check length_unit"
            )
        lanes.append(lane)
    return lanes


def compute_load_weights(
    loading: Loading, lanes: Sequence[Lane], positions: np.ndarray, track: float
) -> sparse.csr_array:
    """Distribute every wheel load over the unit loads around it.

    Args:
        loading: The vehicles of each event.
        lanes: The lanes that `loading` refers to.
        positions: The positions of the unit loads, shape (position, 2).
        track: The distance between the two wheels of an axle.

    Returns:
        The load in kN at each position, shape (event, position).

    Raises:
        SettingsError: If the unit loads do not cover a wheel path.
    """
    surface = _triangulate_positions(positions)
    weights = sparse.csr_array((loading.event_count, len(positions)))
    for lane_index, lane in enumerate(lanes):
        is_in_range = (loading.axle_stations >= 0) & (loading.axle_stations <= lane.length)
        is_on_lane = (loading.lane_indices == lane_index)[:, None] & is_in_range
        rows, axles = np.nonzero(is_on_lane & (loading.axle_loads > 0))
        lattice_coordinates = np.c_[
            loading.axle_stations[rows, axles] / LONGITUDINAL_STEP_M, loading.lateral_offsets[rows] / LATERAL_STEP_M
        ]
        lattice_points, lattice_indices = np.unique(lattice_coordinates.round(), axis=0, return_inverse=True)
        stations = lattice_points[:, 0] * LONGITUDINAL_STEP_M
        lateral_offsets = lattice_points[:, 1] * LATERAL_STEP_M
        wheel_loads = sparse.csr_array(
            (loading.axle_loads[rows, axles] / 2, (loading.event_indices[rows], lattice_indices)),
            shape=(loading.event_count, len(lattice_points)),
        )
        for wheel_offset in (-track / 2, track / 2):
            _validate_wheel_path(surface, lane, wheel_offset, lane_index + 1)
            weights += wheel_loads @ _build_interpolation_matrix(surface, lane, stations, lateral_offsets, wheel_offset)
    return weights


def compute_lattice_weights(
    lattice: AxleLattice, lanes: Sequence[Lane], positions: np.ndarray, track: float
) -> sparse.csr_array:
    """Distribute every unit axle over the unit loads around its wheels.

    Args:
        lattice: The unit axles.
        lanes: The lanes that `lattice` refers to.
        positions: The positions of the unit loads, shape (position, 2).
        track: The distance between the two wheels of an axle.

    Returns:
        The fraction of the axle's load at each position, shape (unit axle, position).
    """
    surface = _triangulate_positions(positions)
    blocks = []
    for lane, lattice_lane in zip(lanes, lattice.lanes, strict=True):
        stations, offsets = (grid.ravel() for grid in np.meshgrid(*lattice_lane))
        right, left = (
            _build_interpolation_matrix(surface, lane, stations, offsets, side * track / 2) for side in (-1, 1)
        )
        blocks.append((right + left) / 2)
    return sparse.csr_array(sparse.vstack(blocks))


def _triangulate_positions(positions: np.ndarray) -> xr.Dataset:
    return ensure_cells(xr.Dataset(coords={"x": ("point", positions[:, 0]), "y": ("point", positions[:, 1])}))


def _build_interpolation_matrix(
    surface: xr.Dataset, lane: Lane, stations: np.ndarray, lateral_offsets: np.ndarray, wheel_offset: float
) -> sparse.csr_array:
    """Return the (wheel, position) weights, which are zero for a wheel beyond the end of the surface."""
    is_on_surface = locate_points(surface, lane.compute_positions(stations, wheel_offset + lateral_offsets)).is_on_mesh
    # A wheel whose random offset takes it off the surface is moved back to its nominal path.
    offsets = wheel_offset + np.where(is_on_surface, lateral_offsets, 0)
    stencils = locate_points(surface, lane.compute_positions(stations, offsets))
    wheels, slots = np.nonzero(stencils.weights * stencils.is_on_mesh[:, None])
    return sparse.csr_array(
        (stencils.weights[wheels, slots], (wheels, stencils.point_indices[wheels, slots])),
        shape=(len(stations), surface.sizes["point"]),
    )


def _validate_wheel_path(surface: xr.Dataset, lane: Lane, wheel_offset: float, lane_number: int) -> None:
    stations = np.linspace(0, lane.length, PATH_SAMPLE_COUNT)
    stencils = locate_points(surface, lane.compute_positions(stations, wheel_offset))
    is_covered = stencils.is_on_mesh
    if is_covered.mean() < MIN_COVERED_FRACTION:
        extent = ", ".join(f"{axis} = {surface[axis].min():g} to {surface[axis].max():g} m" for axis in "xy")
        cause = f"only {is_covered.mean():.0%} of a wheel path of lane {lane_number} lies among the unit loads"
        hint = "; if each unit load represents a whole axle on a lane's centreline, set track: 0"
        raise SettingsError(f"{cause} ({extent}){hint if wheel_offset else ''}")
    nearest_unit_loads = stencils.point_indices[is_covered, stencils.weights[is_covered].argmax(axis=1)]
    if len(np.unique(nearest_unit_loads)) < MIN_UNIT_LOADS_PER_PATH:
        raise SettingsError(
            f"lane {lane_number} lies between unit loads and passes fewer than {MIN_UNIT_LOADS_PER_PATH}; "
            "check that lanes and positions are in the same unit"
        )
