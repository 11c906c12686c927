"""A structure with a model, strain gauges, two thermometers and a fast logger."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.verdicts.case import Case, Delivery, create_reference_section, create_timestamps
from benchmarks.verdicts.structures.interface import (
    MODULUS_GPA,
    MPA_PER_MICROSTRAIN,
    LoadHistory,
    LoadLevel,
    SimulatedStructure,
)
from benchmarks.verdicts.weather import HOUR_SECONDS, Climate, Weather, simulate_weather

REFERENCE_HOURS = 2
ONSET_HOURS = (2.3, 2.7)
LEVEL_SECONDS = 600
"""The load level is constant over intervals of this length."""
MAX_ORDINARY_UTILISATION = 0.55
"""The limit is raised in the rare record whose ordinary loads would use more of it."""
NOISE_MICROSTRAIN = 0.5
THERMOMETER_UNITS = {"T_shade": "degC", "T_sun": "degC"}
MODEL_SETTINGS: dict[str, Any] = {
    "sensors": "sensors.csv",
    "hotspots": "hotspots.csv",
    "training": {"steps": 200},
    "assessment": {"paths": 10},
}


class GaugeSetup:
    """The gauges' calibration errors, offsets, noise and thermal response, and the thermometers."""

    def __init__(self, structure: SimulatedStructure, rng: np.random.Generator) -> None:
        gauge_count = len(structure.gauges)
        self._structure = structure
        self._gains = rng.normal(1, 0.015, gauge_count)
        self._offsets = rng.normal(0, 300, gauge_count)
        self._microstrain_per_kelvin = rng.uniform(1.5, 5, gauge_count)
        self._microstrain_per_solar_kelvin = rng.uniform(-2.5, 0.5, gauge_count)
        self._lag_hours = rng.uniform(1.5, 3, gauge_count)
        self._solar_lag_hours = rng.uniform(0.4, 0.7, gauge_count)
        self.units = dict.fromkeys(structure.gauges.index, "microstrain") | THERMOMETER_UNITS

    def compute_baselines(self, weather: Weather, seconds: np.ndarray) -> np.ndarray:
        """Compute what the gauges read under no load, shape (time, gauge)."""
        body = np.column_stack([weather.compute_body_temperature(seconds, lag) for lag in self._lag_hours])
        solar = np.column_stack([weather.compute_solar_heating(seconds, lag) for lag in self._solar_lag_hours])
        return self._offsets + self._microstrain_per_kelvin * body + self._microstrain_per_solar_kelvin * solar

    def measure_strains(
        self, strains: np.ndarray, weather: Weather, seconds: np.ndarray, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Return the quantised readings of all channels for the outputs `strains`, shape (time, output)."""
        values = strains[:, : len(self._gains)] * self._gains + self.compute_baselines(weather, seconds)
        values += rng.normal(0, NOISE_MICROSTRAIN, values.shape)
        shade = weather.compute_body_temperature(seconds, 2.0)
        temperatures = np.column_stack([shade, shade + weather.compute_solar_heating(seconds, 0.5)])
        temperatures += rng.normal(0, 0.02, temperatures.shape)
        return pd.DataFrame(np.hstack([values.round(1), temperatures.round(2)]), columns=list(self.units))

    def create_tables(self, limit_microstrain: float) -> dict[str, pd.DataFrame]:
        """Create the sensors table, and the hot spots table with a limit on live load and a fatigue detail."""
        sensors = self._structure.gauges.assign(unit="microstrain", noise=NOISE_MICROSTRAIN)
        limit_mpa = round(limit_microstrain * MPA_PER_MICROSTRAIN, 1)
        hotspots = self._structure.hotspots.assign(
            weight=f"{MODULUS_GPA} GPa", unit="MPa", limit=limit_mpa, limit_on="live", detail=125
        )
        return {"sensors": sensors.rename_axis("channel"), "hotspots": hotspots.rename_axis("name")}


@dataclass
class FastSite:
    """A record of a healthy structure under ordinary loads, which a kind of case then changes.

    Attributes:
        structure: The as-built structure.
        rng: The source of all randomness of the case.
        has_stated_reference: Whether the fleet file states the first two hours as the reference period.
        sample_rate_hz: The logger's rate.
        duration_hours: The length of the record.
    """

    structure: SimulatedStructure
    rng: np.random.Generator
    has_stated_reference: bool
    sample_rate_hz: float = 2.0
    duration_hours: int = 4

    def __post_init__(self) -> None:
        self.seconds = np.arange(self.duration_hours * HOUR_SECONDS * self.sample_rate_hz) / self.sample_rate_hz
        self.timestamps = create_timestamps(self.seconds, self.rng)
        self.onset_seconds = HOUR_SECONDS * self.rng.uniform(*ONSET_HOURS)
        self.is_after_onset = self.seconds >= self.onset_seconds
        self.weather = simulate_weather(Climate(self.rng.uniform(0, 365)), self.seconds[-1], self.rng)
        self.instrumentation = GaugeSetup(self.structure, self.rng)
        self.influence = self.structure.compute_influence()
        self.loads = self.simulate_loads([LoadLevel()] * self.level_count)
        self.strains = self.loads @ self.influence
        self.update_limit(MAX_ORDINARY_UTILISATION)

    @property
    def channels(self) -> list[str]:
        """The names of the strain gauges."""
        return list(self.structure.gauges.index)

    @property
    def level_count(self) -> int:
        """The number of intervals of constant load level."""
        return self.duration_hours * HOUR_SECONDS // LEVEL_SECONDS

    def simulate_loads(self, levels: list[LoadLevel]) -> LoadHistory:
        """Simulate new loads for the whole record, at one of the `levels` in each interval."""
        return self.structure.simulate_loads(self.seconds, levels, self.rng)

    def compute_peak(self, strains: np.ndarray) -> float:
        """Compute the largest magnitude at any hot spot of `strains`, shape (..., output)."""
        return float(np.abs(strains[..., len(self.channels) :]).max())

    def update_limit(self, max_utilisation: float) -> None:
        """Set the structure's limit, or a higher one if the current `strains` would pass `max_utilisation` of it."""
        self.limit_microstrain = max(
            self.structure.LIMIT_MICROSTRAIN, self.compute_peak(self.strains) / max_utilisation
        )
        self.tables = self.instrumentation.create_tables(self.limit_microstrain)

    def select_interval(self, duration_minutes: float) -> np.ndarray:
        """Return the mask of the rows within `duration_minutes` after the onset."""
        return self.is_after_onset & (self.seconds < self.onset_seconds + 60 * duration_minutes)

    def select_channel(self) -> str:
        """Draw the name of a strain gauge."""
        return str(self.rng.choice(self.channels))

    def measure_readings(self) -> pd.DataFrame:
        """Return what the logger records of the current `strains` and `weather`."""
        readings = self.instrumentation.measure_strains(self.strains, self.weather, self.seconds, self.rng)
        return readings.set_axis(self.timestamps)

    def create_case(self, readings: pd.DataFrame | None = None) -> Case:
        """Create a case of one logger file with `readings`, by default those of healthy gauges."""
        readings = self.measure_readings() if readings is None else readings
        return self.create_staged_case([Delivery({"a": readings}, tables=self.tables)])

    def create_staged_case(self, deliveries: list[Delivery]) -> Case:
        """Create a case of several deliveries, of which the first must have the `tables`."""
        settings = dict(MODEL_SETTINGS)
        if self.has_stated_reference:
            settings |= create_reference_section(self.timestamps[0], pd.Timedelta(hours=REFERENCE_HOURS))
        return Case(deliveries, self.instrumentation.units, settings, type(self.structure))
