"""Vehicles that each cross a lane at their own speed, as weights on a lattice of unit axles. Units are kN, m and s."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from morfast.loads.traffic import VehicleSample

MAX_STATION_STEP_M = 0.2
LATERAL_STEP_M = 0.125
MAX_LATERAL_STDS = 2.5
STOP_AND_GO_FRACTION = 0.12
"""The fraction of the records in which the traffic stops and starts again."""
SPEED_CHANGE_SECONDS = 8.0


class LaneStream(NamedTuple):
    """The vehicles of one lane. Each array has one row for each vehicle."""

    entry_times: np.ndarray  # when the first axle is at the start of the lane
    speeds: np.ndarray
    lateral_offsets: np.ndarray  # to the left of the centreline
    vehicles: VehicleSample


class TrafficRecord(NamedTuple):
    """The traffic of one record."""

    streams: list[LaneStream]  # one for each lane
    travel_times: np.ndarray  # (frame,) the time on the streams' clock, which stands still while the traffic does


class LatticeLane(NamedTuple):
    """The positions of a lane's unit axles."""

    stations: np.ndarray
    lateral_offsets: np.ndarray


@dataclass(frozen=True, eq=False)
class AxleLattice:
    """Unit axles, ordered by lane, then by lateral offset and then by station.

    Attributes:
        lane_lengths: The length of each lane.
        lateral_std: The standard deviation of the vehicles' lateral offsets, which the lattice covers.
    """

    lane_lengths: Sequence[float]
    lateral_std: float

    @cached_property
    def lanes(self) -> list[LatticeLane]:
        """The stations and the lateral offsets of each lane."""
        side_count = round(MAX_LATERAL_STDS * self.lateral_std / LATERAL_STEP_M)
        offsets = LATERAL_STEP_M * np.arange(-side_count, side_count + 1)
        return [
            LatticeLane(np.linspace(0, length, ceil(length / MAX_STATION_STEP_M) + 1), offsets)
            for length in self.lane_lengths
        ]

    @property
    def size(self) -> int:
        """The number of unit axles."""
        return sum(len(stations) * len(offsets) for stations, offsets in self.lanes)

    def compute_weights(self, record: TrafficRecord) -> sparse.csr_array:
        """Return the load on each unit axle in each frame of `record`, shape (frame, unit axle).

        An axle is interpolated linearly between two stations, and its vehicle keeps to the nearest lateral offset.
        """
        frames, columns, loads = map(np.concatenate, zip(*self._iter_entries(record), strict=True))
        return sparse.csr_array((loads.astype(np.float32), (frames, columns)), (len(record.travel_times), self.size))

    def _iter_entries(self, record: TrafficRecord) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the frames, the unit axles and the loads of the sparse matrix, in parts."""
        times = record.travel_times
        first_column = 0
        for (stations, offsets), stream in zip(self.lanes, record.streams, strict=True):
            vehicles, axles = np.nonzero(stream.vehicles.axle_loads)
            speeds = stream.speeds[vehicles]
            entry_times = stream.entry_times[vehicles] + stream.vehicles.axle_offsets[vehicles, axles] / speeds
            start_frames, stop_frames = np.searchsorted(times, [entry_times, entry_times + stations[-1] / speeds])
            rows, frames = expand_ranges(start_frames, stop_frames)
            fractional_indices = (times[frames] - entry_times[rows]) * speeds[rows] / stations[1]
            lower = np.minimum(fractional_indices.astype(int), len(stations) - 2)
            offset_indices = np.abs(stream.lateral_offsets[:, None] - offsets).argmin(axis=1)
            columns = first_column + len(stations) * offset_indices[vehicles[rows]] + lower
            loads = stream.vehicles.axle_loads[vehicles, axles][rows]
            yield frames, columns, loads * (lower + 1 - fractional_indices)
            yield frames, columns + 1, loads * (fractional_indices - lower)
            first_column += len(stations) * len(offsets)


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every integer in each `range(start, stop)`, the index of its range and the integer itself."""
    counts = stops - starts
    range_indices = np.arange(len(counts)).repeat(counts)
    return range_indices, np.arange(len(range_indices)) + (stops - np.cumsum(counts))[range_indices]


def draw_travel_times(frame_count: int, rate_hz: float, may_stop: bool, rng: np.random.Generator) -> np.ndarray:
    """Draw the streams' clock in each frame, from zero.

    Args:
        frame_count: The length of the record.
        rate_hz: The frame rate.
        may_stop: Whether the record may be one of stop-and-go traffic, which stands for about a quarter of the time.
        rng: The source of randomness.
    """
    times = np.arange(frame_count) / rate_hz
    if not may_stop or rng.random() >= STOP_AND_GO_FRACTION:
        return times
    knots = np.arange(0, times[-1] + SPEED_CHANGE_SECONDS, SPEED_CHANGE_SECONDS)
    speed_factors = np.interp(times, knots, rng.uniform(-0.5, 1, len(knots))).clip(min=0)
    return np.cumsum(speed_factors) / rate_hz


def schedule_entries(
    vehicles: VehicleSample,
    speeds: np.ndarray,
    lane_length: float,
    clearance: float,
    mean_headway: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw entry times with exponential gaps, such that no vehicle catches up with the one before it on the lane.

    The first vehicle has left the lane by time zero, so that a record does not start with an empty lane.

    Args:
        vehicles: The vehicles, in their order of arrival.
        speeds: Their speeds, shape (vehicle,).
        lane_length: The length of the lane.
        clearance: The least distance from a vehicle's last axle to the next vehicle's first.
        mean_headway: The mean time between entries, if the vehicles' lengths permit it.
        rng: The source of randomness.
    """
    clearing_times = (vehicles.axle_offsets[:, -1] + clearance) / speeds
    crossing_times = lane_length / speeds
    min_headways = clearing_times[:-1] + (-np.diff(crossing_times)).clip(min=0)
    gaps = rng.exponential(max(0.0, mean_headway - min_headways.mean()), len(min_headways))
    return np.r_[0, np.cumsum(min_headways + gaps)] - clearing_times[0] - crossing_times[0]
