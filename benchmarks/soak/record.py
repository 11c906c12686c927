"""The simulated record: a beam with seven gauges read every 8 s, one overload, and a gauge that sticks for a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tests.fixtures.beams import (
    GAUGE_OFFSET,
    GAUGE_POINTS,
    HOTSPOT_POINTS,
    NOISE,
    BeamFleet,
    simulate_true_moments,
)

STRUCTURE_NAME = "beam"
SAMPLE_INTERVAL_SECONDS = 8
MOMENT_LIMIT = 3000.0
"""In kN·m. The traffic's median peak is 270, and its largest in 30 days about 1,500."""
OVERLOAD_MOMENT = 4000.0
STUCK_GAUGE = "M28"

# These are fractions of the record.
OVERLOAD_TIME = 0.6
STUCK_INTERVAL = (0.75, 0.85)


@dataclass(frozen=True)
class SoakRecord:
    """A fleet's directory, into which the `hour_count` hours of the record are delivered."""

    directory: Path
    hour_count: int

    @property
    def fleet_file(self) -> Path:
        """The path of the fleet file."""
        return BeamFleet(self.directory).fleet_file

    def write_fleet(self, **fleet_settings: Any) -> None:
        """Write the fleet with these top-level settings, and no logger file."""
        # The record's dates are fixed, so it must never count as stale. Fewer paths make `assess` quicker.
        structure_settings = {"assessment": {"stale_hours": 100 * 365 * 24, "paths": 10}}
        BeamFleet(self.directory, (STRUCTURE_NAME,)).write_fleet((), structure_settings, **fleet_settings)
        hotspots_path = self.directory / "hotspots.csv"
        pd.read_csv(hotspots_path).assign(limit=MOMENT_LIMIT, limit_on="live").to_csv(hotspots_path, index=False)
        (self.directory / STRUCTURE_NAME).mkdir()

    def deliver_hours(self, hours: range) -> None:
        """Write one logger file, which appears atomically and holds `hours`."""
        temporary_path = self.directory / "partial"
        pd.concat(map(self._simulate_readings, hours)).to_csv(temporary_path)
        temporary_path.replace(self.directory / STRUCTURE_NAME / f"{hours.start:04}.csv")

    def _simulate_readings(self, hour: int) -> pd.DataFrame:
        moments = simulate_true_moments(hour, sample_rate_hz=1).iloc[::SAMPLE_INTERVAL_SECONDS].copy()
        if hour == int(OVERLOAD_TIME * self.hour_count):
            # The hour's first load is on the span in its second frame.
            moments.iloc[1] *= OVERLOAD_MOMENT / moments.iloc[1][HOTSPOT_POINTS["midspan"]]
        readings = moments[list(GAUGE_POINTS.values())].set_axis(list(GAUGE_POINTS), axis=1) + GAUGE_OFFSET
        readings += np.random.default_rng([1, hour]).normal(0, NOISE, readings.shape)
        if STUCK_INTERVAL[0] <= hour / self.hour_count < STUCK_INTERVAL[1]:
            readings[STUCK_GAUGE] = float(GAUGE_OFFSET)
        return readings.round(2)
