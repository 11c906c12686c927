"""Trains on tracks, as independent events and as streams in time. Units are kN, m and s."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from morfast.loads.streams import LaneStream, TrafficRecord, draw_travel_times, schedule_entries
from morfast.loads.traffic import Loading, TrafficDomain, VehicleCatalogue

MEETING_FRACTION = 0.12
"""The fraction of a train's crossing during which another track is loaded too."""
MIN_GAP_M = 50.0
"""A train enters its track once the previous one is this far beyond the end of it."""
DEFAULT_SPEED_RANGE = (4.0, 70.0)
LEAD_TRAIN_COUNT = 10
"""A record starts at a random time among this many trains, so that long gaps are not under-represented."""

_TRAINS_ONLY = TrafficDomain(mean_vehicle_count=1, weight_factor=0.9, lorry_fraction=1)
"""The nominal axle loads are those of full trains, so the typical one is lighter."""


@dataclass(frozen=True)
class RailTraffic:
    """Trains, of which each track carries one at a time.

    Attributes:
        catalogue: The trains, in place of lorries.
        speed_range: The range of a train's speed in m/s, or None for `DEFAULT_SPEED_RANGE`.
    """

    catalogue: VehicleCatalogue
    speed_range: tuple[float, float] | None

    lateral_std: ClassVar[float] = 0.0

    def sample_loadings(self, lane_lengths: Sequence[float], event_count: int, rng: np.random.Generator) -> Loading:
        """Draw `event_count` independent events on tracks of `lane_lengths`, each with one train or two."""
        track_count = len(lane_lengths)
        first_tracks = rng.integers(track_count, size=event_count)
        meetings = np.flatnonzero((rng.random(event_count) < MEETING_FRACTION) & (track_count > 1))
        second_tracks = (first_tracks[meetings] + rng.integers(1, max(2, track_count), len(meetings))) % track_count
        parts = []
        for events, tracks in ((np.arange(event_count), first_tracks), (meetings, second_tracks)):
            offsets, loads = self.catalogue.sample_vehicles(_TRAINS_ONLY, len(events), rng)
            stations = rng.uniform(0, np.take(lane_lengths, tracks) + offsets[:, -1])[:, None] - offsets
            parts.append(Loading(event_count, events, tracks, np.zeros(len(events)), stations, loads))
        return Loading.concatenate(parts)

    def sample_record(
        self, lane_lengths: Sequence[float], frame_count: int, rate_hz: float, rng: np.random.Generator
    ) -> TrafficRecord:
        """Draw `frame_count` frames at `rate_hz` on tracks of `lane_lengths`.

        An empty bridge teaches nothing, so on one of the tracks the gaps are only about as long as the trains.
        """
        travel_times = draw_travel_times(frame_count, rate_hz, self.speed_range is None, rng)
        low, high = self.speed_range or DEFAULT_SPEED_RANGE
        busy_track = rng.integers(len(lane_lengths))
        streams = []
        for track, length in enumerate(lane_lengths):
            occupancy = 0.6 if track == busy_track else MEETING_FRACTION / (len(lane_lengths) - 1)
            occupied_length = length + self.catalogue.compute_mean_length(_TRAINS_ONLY)
            count = int(2 * travel_times[-1] * high / occupied_length) + 2 * LEAD_TRAIN_COUNT
            trains = self.catalogue.sample_vehicles(_TRAINS_ONLY, count, rng)
            speeds = rng.uniform(low, high, count)
            mean_headway = (occupied_length / speeds).mean() / occupancy
            entry_times = schedule_entries(trains, speeds, length, length + MIN_GAP_M, mean_headway, rng)
            entry_times -= rng.uniform(0, entry_times[LEAD_TRAIN_COUNT])
            streams.append(LaneStream(entry_times, speeds, np.zeros(count), trains))
        return TrafficRecord(streams, travel_times)
