"""Vehicle catalogues, traffic domains, and independent random loadings of lanes. Units are kN and m."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

LATERAL_OFFSET_STD_M = 0.25
REFERENCE_LANE_LENGTH_M = 4 * 32
"""The total lane length for which the traffic domains state their vehicle counts."""
VEHICLE_WEIGHT_LOG_STD = 0.2
AXLE_LOAD_LOG_STD = 0.07


class VehicleType(NamedTuple):
    """The nominal axle spacings and axle loads of a vehicle, from its front."""

    spacings_m: Sequence[float]
    loads_kn: Sequence[float]


CAR = VehicleType((2.7,), (8, 8))
FLM4_LORRIES = (
    VehicleType((4.5,), (70, 130)),
    VehicleType((4.2, 1.3), (70, 120, 120)),
    VehicleType((3.2, 5.2, 1.3, 1.3), (70, 150, 90, 90, 90)),
    VehicleType((3.4, 6.0, 1.8), (70, 140, 90, 90)),
    VehicleType((4.8, 3.6, 4.4, 1.3), (70, 130, 90, 80, 80)),
)
"""The lorries of fatigue load model 4 of EN 1991-2."""
FLM4_PERCENTAGES = {"long": (20, 5, 50, 15, 10), "medium": (40, 10, 30, 15, 5), "local": (80, 5, 5, 5, 5)}
"""The percentage of each of those lorries, by the standard's traffic type."""


@dataclass(frozen=True)
class TrafficDomain:
    """The statistics of one kind of traffic.

    Attributes:
        mean_vehicle_count: The mean number of vehicles on the deck.
        weight_factor: The factor on all nominal axle loads.
        lorry_fraction: The fraction of the vehicles that are lorries.
    """

    mean_vehicle_count: float
    weight_factor: float
    lorry_fraction: float


DOMAINS = {
    "N0": TrafficDomain(3, 0.8, 0.12),  # restricted
    "N1": TrafficDomain(1.3, 0.9, 0.45),  # night
    "V1": TrafficDomain(8, 0.9, 0.2),  # commuter
    "V2": TrafficDomain(3, 1.0, 0.6),  # platoon
    "V3": TrafficDomain(4, 1.0, 0.65),  # work zone
    "V4": TrafficDomain(4, 1.05, 0.85),  # freight
    "V5": TrafficDomain(3.5, 1.45, 0.8),  # overload
    "V6": TrafficDomain(9, 1.0, 0.65),  # congested
    "ordinary": TrafficDomain(3, 0.95, 0.3),
}
SOURCE_MIX = {"N0": 1.5, "N1": 1.5, "V1": 1.5, "V2": 1, "V3": 0.7, "V4": 0.7, "V5": 0.5, "V6": 0.4, "ordinary": 2.2}
"""The default relative frequency of each domain in training snapshots."""


class VehicleSample(NamedTuple):
    """Randomly drawn vehicles. Both arrays have shape (vehicle, axle)."""

    axle_offsets: np.ndarray
    axle_loads: np.ndarray


@dataclass(frozen=True)
class VehicleCatalogue:
    """The car followed by the lorries. Vehicles with fewer axles are padded with unloaded ones.

    Attributes:
        axle_offsets: Each axle's distance behind the first in m, shape (vehicle, axle).
        axle_loads: Nominal loads in kN, shape (vehicle, axle).
        lorry_probabilities: The probability of each type among the lorries, shape (vehicle - 1,).
    """

    axle_offsets: np.ndarray
    axle_loads: np.ndarray
    lorry_probabilities: np.ndarray

    @classmethod
    def from_lorries(cls, lorries: Sequence[VehicleType], frequencies: Sequence[float]) -> Self:
        """Create a catalogue of the car and the given lorries.

        Args:
            lorries: The lorry types.
            frequencies: The relative frequency of each, on any scale.
        """
        vehicles = [CAR, *lorries]
        shape = (len(vehicles), max(len(vehicle.loads_kn) for vehicle in vehicles))
        spacings = np.zeros(shape)
        loads = np.zeros(shape)
        for row, vehicle in enumerate(vehicles):
            axle_count = len(vehicle.loads_kn)
            spacings[row, 1:axle_count] = vehicle.spacings_m
            loads[row, :axle_count] = vehicle.loads_kn
        return cls(spacings.cumsum(axis=1), loads, np.divide(frequencies, sum(frequencies)))

    @classmethod
    def from_flm4(cls, mix: str) -> Self:
        """Create the catalogue of fatigue load model 4 for the traffic type "long", "medium" or "local"."""
        return cls.from_lorries(FLM4_LORRIES, FLM4_PERCENTAGES[mix])

    def compute_mean_length(self, domain: TrafficDomain) -> float:
        """Return the mean distance, in m, from the first to the last axle of a vehicle of `domain`."""
        return float(self._compute_probabilities(domain) @ self.axle_offsets[:, -1])

    def sample_vehicles(self, domain: TrafficDomain, count: int, rng: np.random.Generator) -> VehicleSample:
        """Draw vehicles, with log-normal scatter on each vehicle's weight and on each axle load.

        Args:
            domain: The traffic that the vehicles belong to.
            count: The number of vehicles.
            rng: The source of randomness.
        """
        type_indices = rng.choice(len(self.axle_loads), count, p=self._compute_probabilities(domain))
        nominal_loads = self.axle_loads[type_indices]
        vehicle_factors = domain.weight_factor * rng.lognormal(0, VEHICLE_WEIGHT_LOG_STD, (count, 1))
        axle_factors = rng.lognormal(0, AXLE_LOAD_LOG_STD, nominal_loads.shape)
        return VehicleSample(self.axle_offsets[type_indices], nominal_loads * vehicle_factors * axle_factors)

    def _compute_probabilities(self, domain: TrafficDomain) -> np.ndarray:
        return np.r_[1 - domain.lorry_fraction, domain.lorry_fraction * self.lorry_probabilities]


@dataclass(frozen=True)
class Loading:
    """The vehicles present in a number of events, with one row per vehicle and event, sorted by event.

    Attributes:
        event_count: The number of events, including those with no vehicle.
        event_indices: The event of each row, shape (row,).
        lane_indices: The lane of each row, shape (row,).
        lateral_offsets: The distance to the left of the lane's centreline in m, shape (row,).
        axle_stations: The distance from the start of the lane in m, shape (row, axle). An axle may be before the
            start of the lane or past its end.
        axle_loads: Loads in kN, shape (row, axle).
    """

    event_count: int
    event_indices: np.ndarray
    lane_indices: np.ndarray
    lateral_offsets: np.ndarray
    axle_stations: np.ndarray
    axle_loads: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Loading]) -> Self:
        """Combine the rows of loadings of the same events, and sort them by event."""
        event_indices = np.concatenate([part.event_indices for part in parts])
        order = np.argsort(event_indices, kind="stable")
        return cls(
            event_count=parts[0].event_count,
            event_indices=event_indices[order],
            lane_indices=np.concatenate([part.lane_indices for part in parts])[order],
            lateral_offsets=np.concatenate([part.lateral_offsets for part in parts])[order],
            axle_stations=np.concatenate([part.axle_stations for part in parts])[order],
            axle_loads=np.concatenate([part.axle_loads for part in parts])[order],
        )

    def slice_events(self, start: int, stop: int) -> Loading:
        """Select a range of events, and renumber them from zero.

        Args:
            start: The first event.
            stop: The end of the range, exclusive. It may exceed `event_count`.
        """
        rows = slice(*np.searchsorted(self.event_indices, [start, stop]))
        return Loading(
            event_count=min(stop, self.event_count) - start,
            event_indices=self.event_indices[rows] - start,
            lane_indices=self.lane_indices[rows],
            lateral_offsets=self.lateral_offsets[rows],
            axle_stations=self.axle_stations[rows],
            axle_loads=self.axle_loads[rows],
        )


def sample_loadings(
    lane_lengths: Sequence[float],
    domain_weights: Mapping[Any, float],
    event_count: int,
    rng: np.random.Generator,
    catalogue: VehicleCatalogue,
) -> Loading:
    """Draw independent events, each of one traffic domain and with at least one vehicle.

    Where the total lane length differs from `REFERENCE_LANE_LENGTH_M`, the expected vehicle count of an event is
    log-uniform between the domain's count and the count that preserves the domain's density.

    Args:
        lane_lengths: The length of each lane in m.
        domain_weights: The relative frequency of each domain, by its name in `DOMAINS`.
        event_count: The number of events.
        rng: The source of randomness.
        catalogue: The vehicle types.
    """
    length_ratio = sum(lane_lengths) / REFERENCE_LANE_LENGTH_M
    weights = np.array(list(domain_weights.values()))
    domain_indices = rng.choice(len(domain_weights), event_count, p=weights / weights.sum())
    parts = []
    for domain_index, name in enumerate(domain_weights):
        domain = DOMAINS[name]
        events = np.flatnonzero(domain_indices == domain_index)
        expected_counts = domain.mean_vehicle_count * length_ratio ** rng.random(len(events))
        event_indices = events.repeat(np.maximum(1, rng.poisson(expected_counts)))
        vehicle_count = len(event_indices)
        vehicles = catalogue.sample_vehicles(domain, vehicle_count, rng)
        lane_indices = rng.integers(len(lane_lengths), size=vehicle_count)
        front_stations = rng.uniform(0, np.take(lane_lengths, lane_indices) + vehicles.axle_offsets[:, -1])
        lateral_offsets = rng.normal(0, LATERAL_OFFSET_STD_M, vehicle_count)
        axle_stations = front_stations[:, None] - vehicles.axle_offsets
        parts.append(
            Loading(event_count, event_indices, lane_indices, lateral_offsets, axle_stations, vehicles.axle_loads)
        )
    return Loading.concatenate(parts)
