"""Road traffic of mixed domains, as independent events and as streams in time. Units are kN, m and s."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from morfast.loads.crossings import MIN_CLEARANCE_M
from morfast.loads.streams import LaneStream, TrafficRecord, draw_travel_times, schedule_entries
from morfast.loads.traffic import (
    DOMAINS,
    LATERAL_OFFSET_STD_M,
    REFERENCE_LANE_LENGTH_M,
    Loading,
    VehicleCatalogue,
    sample_loadings,
)

DOMAIN_SPEEDS = {"N0": 14, "N1": 25, "V1": 18, "V2": 22, "V3": 12, "V4": 22, "V5": 20, "V6": 5, "ordinary": 22}
"""The typical speed of each domain, in m/s."""
RECORD_SPEED_LOG_STD = 0.15
VEHICLE_SPEED_LOG_STD = 0.1
FREE_SPEED_LENGTH_M = 100.0
"""On a longer lane the vehicles' speeds differ less, since they cannot overtake."""
ATYPICAL_FRACTION = 0.2
ATYPICAL_SPEED_RANGE = (1.5, 42.0)
"""`ATYPICAL_FRACTION` of the records have a speed that is log-uniform in this range, whatever their domain."""


@dataclass(frozen=True)
class RoadTraffic:
    """Cars and lorries on lanes.

    Attributes:
        catalogue: The vehicle types.
        domain_weights: The relative frequency of each domain, by its name in `DOMAINS`.
        speed_range: The range of a record's speed in m/s, or None for about that of its domain.
    """

    catalogue: VehicleCatalogue
    domain_weights: Mapping[Any, float]
    speed_range: tuple[float, float] | None

    lateral_std: ClassVar[float] = LATERAL_OFFSET_STD_M

    def sample_loadings(self, lane_lengths: Sequence[float], event_count: int, rng: np.random.Generator) -> Loading:
        """Draw `event_count` independent events on lanes of `lane_lengths`."""
        return sample_loadings(lane_lengths, self.domain_weights, event_count, rng, self.catalogue)

    def sample_record(
        self, lane_lengths: Sequence[float], frame_count: int, rate_hz: float, rng: np.random.Generator
    ) -> TrafficRecord:
        """Draw `frame_count` frames at `rate_hz` of one domain, as dense as its events, on lanes of `lane_lengths`."""
        weights = np.array(list(self.domain_weights.values()))
        name = list(self.domain_weights)[rng.choice(len(weights), p=weights / weights.sum())]
        domain = DOMAINS[name]
        speed = self._draw_speed(name, rng)
        travel_times = draw_travel_times(frame_count, rate_hz, self.speed_range is None, rng)
        expected_count = domain.mean_vehicle_count * (sum(lane_lengths) / REFERENCE_LANE_LENGTH_M) ** rng.random()
        mean_length = self.catalogue.compute_mean_length(domain)
        streams = []
        for length in lane_lengths:
            # A vehicle is on the lane while it travels the length of the lane plus its own length.
            mean_headway = (length + mean_length) * len(lane_lengths) / expected_count / speed
            count = int(1.5 * (travel_times[-1] + 2 * length / speed) / mean_headway) + 12
            vehicles = self.catalogue.sample_vehicles(domain, count, rng)
            speeds = speed * rng.lognormal(0, VEHICLE_SPEED_LOG_STD * min(1, FREE_SPEED_LENGTH_M / length), count)
            entry_times = schedule_entries(vehicles, speeds, length, MIN_CLEARANCE_M, mean_headway, rng)
            streams.append(LaneStream(entry_times, speeds, rng.normal(0, self.lateral_std, count), vehicles))
        return TrafficRecord(streams, travel_times)

    def _draw_speed(self, domain_name: str, rng: np.random.Generator) -> float:
        if self.speed_range:
            return rng.uniform(*self.speed_range)
        if rng.random() < ATYPICAL_FRACTION:
            return float(np.exp(rng.uniform(*np.log(ATYPICAL_SPEED_RANGE))))
        return DOMAIN_SPEEDS[domain_name] * rng.lognormal(0, RECORD_SPEED_LOG_STD)
