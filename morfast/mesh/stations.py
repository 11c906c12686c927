"""Location on one member of a frame: a station, or a position near the member, as weights on the member's points."""

import numpy as np

from morfast.errors import InputError
from morfast.mesh.point_location import InterpolationStencils

STATION_TOLERANCE = 1e-3
"""A station within this fraction of the member's length of a jump or an end is at it, because stations are rounded."""
MAX_AXIS_DISTANCE = 0.25
"""The distance allowed from the axis of a named member, as a fraction of its length, as for a gauge on a flange."""


def locate_station(stations: np.ndarray, station: float, side: str = "") -> InterpolationStencils:
    """Interpolate linearly between the two stations of a member that enclose `station`.

    Args:
        stations: The member's stations in ascending order. A jump repeats its station.
        station: The distance from the member's start.
        side: At a jump, "-" for the side nearer the start, "+" for the other, or "" for both.

    Returns:
        One stencil, or one for each side of a jump. Its indices count `stations`.

    Raises:
        InputError: If `station` is outside the range of `stations`.
    """
    nearest = stations[np.abs(stations - station).argmin()]
    nearest_indices = np.flatnonzero(stations == nearest)
    is_interior = stations[0] < station < stations[-1]
    is_near = abs(nearest - station) <= STATION_TOLERANCE * abs(stations[-1])
    if is_near and (len(nearest_indices) > 1 or not is_interior):
        sides = {"-": nearest_indices[:1], "+": nearest_indices[-1:], "": nearest_indices}
        return InterpolationStencils.from_point_indices(sides[side])
    if not is_interior:
        raise InputError(
            f"station {station:g} is outside the member's results, from {stations[0]:g} to {stations[-1]:g}"
        )
    second = int(np.searchsorted(stations, station))
    fraction = (station - stations[second - 1]) / (stations[second] - stations[second - 1])
    return InterpolationStencils.from_segment(second - 1, second, fraction)


def project_onto_member(stations: np.ndarray, positions: np.ndarray, target: np.ndarray) -> float:
    """Return the station that is nearest to a position. It is extrapolated beyond the member's ends.

    Args:
        stations: The member's stations in ascending order.
        positions: Their positions, shape (station, 3).
        target: The position, shape (3,).

    Raises:
        InputError: If `target` is far from the member's axis.
    """
    first = np.flatnonzero(np.diff(positions, axis=0).any(axis=1))
    if not first.size:
        raise InputError("the member has results at one station only; give that station")
    chords = positions[first + 1] - positions[first]
    fractions = ((target - positions[first]) * chords).sum(axis=1) / (chords**2).sum(axis=1)
    distances = np.linalg.norm(positions[first] + fractions.clip(0, 1)[:, None] * chords - target, axis=1)
    nearest = int(distances.argmin())
    if distances[nearest] > MAX_AXIS_DISTANCE * np.linalg.norm(chords, axis=1).sum():
        raise InputError(f"the position is {distances[nearest]:g} away from the member")
    # Beyond an interior station, as on the outside of a curve, the nearest position is that station.
    fraction = fractions[nearest].clip(0 if nearest else None, 1 if nearest < len(first) - 1 else None)
    return float(stations[first[nearest]] + fraction * np.diff(stations)[first[nearest]])
