"""The fatigue trains of EN 1991-2 Annex D, and the coupling of rail vehicles into trains. Units are kN and m."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from morfast.loads.traffic import VehicleType


class RailVehicle(NamedTuple):
    """A locomotive, a coach or a wagon.

    Attributes:
        axles: Its axle spacings and loads.
        front_overhang: The distance from the front coupling to the first axle.
        rear_overhang: The distance from the last axle to the rear coupling.
    """

    axles: VehicleType
    front_overhang: float
    rear_overhang: float


def couple_vehicles(vehicles: Sequence[RailVehicle]) -> VehicleType:
    """Return the axles of the train that consists of `vehicles`, from its front."""
    spacings = list(vehicles[0].axles.spacings_m)
    for leading, trailing in pairwise(vehicles):
        spacings += [leading.rear_overhang + trailing.front_overhang, *trailing.axles.spacings_m]
    return VehicleType(spacings, [load for vehicle in vehicles for load in vehicle.axles.loads_kn])


def _create_vehicle(axle_load: float, *distances: float) -> RailVehicle:
    """Create a vehicle from the distances between its front coupling, each of its axles and its rear coupling."""
    front_overhang, *spacings, rear_overhang = distances
    return RailVehicle(VehicleType(spacings, [axle_load] * (len(spacings) + 1)), front_overhang, rear_overhang)


def _create_bogie_vehicle(axle_load: float, overhang: float, wheelbase: float, inner_spacing: float) -> RailVehicle:
    return _create_vehicle(axle_load, overhang, wheelbase, inner_spacing, wheelbase, overhang)


_LOCOMOTIVE = _create_vehicle(225, 1.4, 2.2, 2.2, 6.9, 2.2, 2.2, 1.4)
_SHORT_LOCOMOTIVE = _create_vehicle(225, 2.0, 2.1, 2.1, 4.4, 2.1, 2.1, 2.0)
_MIXED_WAGONS = {
    "A": _create_vehicle(70, 1.9, 6.5, 1.9),
    "B": _create_bogie_vehicle(225, 1.8, 1.8, 12.8),
    "C": _create_bogie_vehicle(225, 1.6, 1.8, 8.0),
}
_MOTOR_COACH = _create_bogie_vehicle(130, 2.15, 2.5, 14.0)
_FORMATIONS = {
    1: [_LOCOMOTIVE, *12 * [_create_bogie_vehicle(110, 1.8, 2.6, 11.5)]],
    2: [_create_bogie_vehicle(225, 1.4, 3.3, 6.7), *10 * [_create_bogie_vehicle(110, 2.5, 2.5, 16.5)]],
    3: [
        _create_vehicle(200, 4.7, 3.0, 8.46, 3.0, 2.0),
        *13 * [_create_bogie_vehicle(150, 2.45, 2.5, 16.5)],
        _create_vehicle(200, 2.0, 3.0, 8.46, 3.0, 4.7),
    ],
    4: [_create_vehicle(170, 3.5, 3.0, 11.0, 3.0, 3.3, *10 * [3.0, 15.7], 3.0, 3.3, 3.0, 11.0, 3.0, 3.5)],
    5: [_SHORT_LOCOMOTIVE, *15 * [_create_vehicle(225, 2.0, 1.8, 1.8, 5.7, 1.8, 1.8, 2.0)]],
    6: [_SHORT_LOCOMOTIVE, *(_MIXED_WAGONS[name] for name in "AABACCABBBAACCABCAACCB")],
    7: [_LOCOMOTIVE, *10 * [_create_bogie_vehicle(225, 1.6, 1.8, 11.0)]],
    8: [_LOCOMOTIVE, *20 * [_create_vehicle(225, 2.1, 5.5, 2.1)]],
    9: 2 * [_MOTOR_COACH, _create_bogie_vehicle(110, 2.15, 2.5, 11.5), _MOTOR_COACH],
    11: [_LOCOMOTIVE, *10 * [_create_bogie_vehicle(250, 1.5, 2.0, 11.0)]],
    12: [_LOCOMOTIVE, *20 * [_create_vehicle(250, 2.1, 5.5, 2.1)]],
}

FATIGUE_TRAINS = {number: couple_vehicles(vehicles) for number, vehicles in _FORMATIONS.items()}
"""The trains of the standard's traffic mixes, by their type number."""
TRAINS_PER_DAY = {
    "standard": {1: 12, 2: 12, 3: 5, 4: 5, 5: 7, 6: 12, 7: 8, 8: 6},
    "heavy": {5: 6, 6: 13, 11: 16, 12: 16},
    "light": {1: 10, 2: 5, 5: 2, 9: 190},
}
"""The number of trains of each type in each traffic mix."""
