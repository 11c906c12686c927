"""Vehicles that cross a deck over time, under a schedule of traffic conditions.

All vehicles move at the speed of the current interval, so they never overlap. The traffic is therefore a fixed
pattern, shifted by the cumulative travel distance, and a queue is a dense part of the pattern at zero speed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from morfast.loads.streams import expand_ranges
from morfast.loads.traffic import DOMAINS, LATERAL_OFFSET_STD_M, Loading, TrafficDomain, VehicleCatalogue

MIN_CLEARANCE_M = 3.0
"""The minimum distance from a vehicle's last axle to the next vehicle's first."""
QUEUE_SPEED_M_PER_S = 3.0


@dataclass(frozen=True)
class TrafficInterval:
    """A time interval with constant traffic conditions.

    Attributes:
        domain: The kind of traffic.
        seconds: The duration.
        speed: The speed of all vehicles in m/s. At zero, the vehicles on the deck are stationary.
    """

    domain: TrafficDomain
    seconds: float
    speed: float = 20.0


class _LaneVehicles(NamedTuple):
    entry_distances: np.ndarray  # (vehicle,): the cumulative travel distance when the first axle enters the deck
    axle_offsets: np.ndarray  # (vehicle, axle)
    axle_loads: np.ndarray  # (vehicle, axle)


def create_queue_schedule(
    seconds: float, length: float, domain: TrafficDomain = DOMAINS["V6"]
) -> list[TrafficInterval]:
    """Create the schedule of a queue.

    Args:
        seconds: The time for which the queue is stationary.
        length: The length of the deck in m.
        domain: The traffic that forms the queue.

    Returns:
        An interval in which slow traffic fills the deck, and one in which it is stationary.
    """
    filling_seconds = 1.5 * length / QUEUE_SPEED_M_PER_S
    return [TrafficInterval(domain, filling_seconds, QUEUE_SPEED_M_PER_S), TrafficInterval(domain, seconds, 0.0)]


def simulate_crossings(
    lane_lengths: Sequence[float],
    schedule: Sequence[TrafficInterval],
    times: np.ndarray,
    rng: np.random.Generator,
    catalogue: VehicleCatalogue,
) -> Loading:
    """Simulate moving traffic on a deck that is empty at time zero.

    The vehicles do not depend on `times`, so the same traffic can be sampled at any rate.

    Args:
        lane_lengths: The length of each lane in m.
        schedule: Consecutive intervals, of which the first starts at time zero.
        times: Ascending sample times in seconds, shape (event,).
        rng: The source of randomness.
        catalogue: The vehicle types.

    Returns:
        A loading with one event for each of the `times`.
    """
    boundary_times = np.cumsum([0, *(interval.seconds for interval in schedule)])
    boundary_distances = np.cumsum([0, *(interval.seconds * interval.speed for interval in schedule)])
    travel_distances = np.interp(times, boundary_times, boundary_distances)
    parts = []
    for lane_index, length in enumerate(lane_lengths):
        entry_distances, axle_offsets, axle_loads = _sample_lane_vehicles(
            length, len(lane_lengths), schedule, boundary_distances, rng, catalogue
        )
        lateral_offsets = rng.normal(0, LATERAL_OFFSET_STD_M, len(entry_distances))
        start_events = np.searchsorted(travel_distances, entry_distances)
        stop_events = np.searchsorted(travel_distances, entry_distances + length + axle_offsets[:, -1])
        # Each vehicle gets one row for each event in range(start_event, stop_event).
        vehicle_indices, event_indices = expand_ranges(start_events, stop_events)
        front_stations = travel_distances[event_indices] - entry_distances[vehicle_indices]
        lane_loading = Loading(
            event_count=len(times),
            event_indices=event_indices,
            lane_indices=np.full(len(event_indices), lane_index),
            lateral_offsets=lateral_offsets[vehicle_indices],
            axle_stations=front_stations[:, None] - axle_offsets[vehicle_indices],
            axle_loads=axle_loads[vehicle_indices],
        )
        parts.append(lane_loading)
    return Loading.concatenate(parts)


def _sample_lane_vehicles(
    length: float,
    lane_count: int,
    schedule: Sequence[TrafficInterval],
    boundary_distances: np.ndarray,
    rng: np.random.Generator,
    catalogue: VehicleCatalogue,
) -> _LaneVehicles:
    """Draw the vehicles that enter one lane, with exponentially distributed gaps beyond the minimum clearance."""
    parts = []
    next_free_distance = 0.0
    for interval, (start, end) in zip(schedule, pairwise(boundary_distances), strict=True):
        mean_length = catalogue.compute_mean_length(interval.domain)
        # A vehicle is on the deck while it travels the length of the deck plus its own length.
        mean_headway = (length + mean_length) * lane_count / interval.domain.mean_vehicle_count
        max_count = int((end - start) / MIN_CLEARANCE_M) + 1
        count = min(max_count, int(2 * (end - start) / mean_headway) + 30)
        axle_offsets, axle_loads = catalogue.sample_vehicles(interval.domain, count, rng)
        occupied_lengths = axle_offsets[:, -1] + MIN_CLEARANCE_M
        gaps = rng.exponential(max(0.0, mean_headway - mean_length - MIN_CLEARANCE_M), count)
        entry_distances = max(next_free_distance, start) + np.cumsum(gaps + occupied_lengths) - occupied_lengths
        enters = entry_distances < end
        next_free_distance = (entry_distances + occupied_lengths)[enters].max(initial=next_free_distance)
        parts.append(_LaneVehicles(entry_distances[enters], axle_offsets[enters], axle_loads[enters]))
    return _LaneVehicles(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
