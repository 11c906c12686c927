"""Road traffic on a bridge whose unit loads lie on a grid of lanes, wheel paths and stations."""

import numpy as np
from scipy import sparse

from benchmarks.verdicts.structures.interface import LoadHistory, LoadLevel, SimulatedStructure
from morfast.loads.crossings import TrafficInterval, simulate_crossings
from morfast.loads.traffic import Loading, TrafficDomain, VehicleCatalogue

CATALOGUE = VehicleCatalogue.from_flm4("medium")
VEHICLES_PER_HOUR = 300
MEAN_VEHICLE_LENGTH_M = 5.0
LANE_COUNT = 2
PATH_OFFSETS_M = np.linspace(-0.6, 0.6, 7)
"""The lateral offsets within a lane at which unit loads are solved. A vehicle takes the nearest."""
ABNORMAL_AXLE_OFFSETS_M = 1.5 * np.arange(6)


class RoadBridge(SimulatedStructure):
    """A bridge with one lane in each direction.

    Attributes:
        stations: The evenly spaced distances of the unit loads along a lane, in its direction of travel, in m.
    """

    stations: np.ndarray

    @property
    def load_shape(self) -> tuple[int, int, int]:
        """The shape (lane, path, station) that the load axis flattens."""
        return LANE_COUNT, len(PATH_OFFSETS_M), len(self.stations)

    def simulate_loads(self, seconds: np.ndarray, levels: list[LoadLevel], rng: np.random.Generator) -> LoadHistory:
        length = self.stations[-1]
        interval_seconds = (seconds[-1] + seconds[1]) / len(levels)
        schedule = []
        for level in levels:
            speed = level.speed_m_per_s * rng.uniform(0.85, 1.15)
            vehicles_per_second = VEHICLES_PER_HOUR / 3600 * level.count_factor * rng.lognormal(0, 0.2)
            mean_vehicle_count = vehicles_per_second * (length + MEAN_VEHICLE_LENGTH_M) / speed
            domain = TrafficDomain(mean_vehicle_count, level.force_factor, level.lorry_fraction)
            schedule.append(TrafficInterval(domain, interval_seconds, speed))
        return self.distribute_axles(simulate_crossings([length] * LANE_COUNT, schedule, seconds, rng, CATALOGUE))

    def simulate_single_event(self, seconds: np.ndarray, rng: np.random.Generator) -> LoadHistory:
        return self._position_abnormal_vehicle(LoadLevel().speed_m_per_s * seconds, rng)

    def sample_static_load(self, rng: np.random.Generator) -> np.ndarray:
        front_station = rng.uniform(0.45, 0.6) * self.stations[-1] + ABNORMAL_AXLE_OFFSETS_M.mean()
        return self._position_abnormal_vehicle(np.array([front_station]), rng).toarray()[0]

    def distribute_axles(self, loading: Loading) -> sparse.csr_array:
        """Divide each axle's load between the two adjacent stations, and return the forces, shape (event, load)."""
        is_on_bridge = (loading.axle_stations > 0) & (loading.axle_stations < self.stations[-1])
        vehicles, axles = np.nonzero(is_on_bridge & (loading.axle_loads > 0))
        lower_stations, fractions = np.divmod(loading.axle_stations[vehicles, axles] / self.stations[1], 1)
        paths = np.abs(loading.lateral_offsets[:, None] - PATH_OFFSETS_M).argmin(axis=1)
        indices = (loading.lane_indices[vehicles], paths[vehicles], lower_stations.astype(int))
        columns = np.ravel_multi_index(indices, self.load_shape)
        forces = loading.axle_loads[vehicles, axles]
        rows = loading.event_indices[vehicles]
        return sparse.csr_array(
            (np.r_[forces * (1 - fractions), forces * fractions], (np.r_[rows, rows], np.r_[columns, columns + 1])),
            shape=(loading.event_count, np.prod(self.load_shape)),
        )

    def _position_abnormal_vehicle(self, front_stations: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
        event_count = len(front_stations)
        axle_stations = front_stations[:, None] - ABNORMAL_AXLE_OFFSETS_M
        loading = Loading(
            event_count=event_count,
            event_indices=np.arange(event_count),
            lane_indices=np.full(event_count, rng.integers(LANE_COUNT)),
            lateral_offsets=np.zeros(event_count),
            axle_stations=axle_stations,
            axle_loads=np.full(axle_stations.shape, 100.0),
        )
        return self.distribute_axles(loading)
