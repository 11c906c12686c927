"""A concrete bridge with no model, whose bearings, piers and first frequency are logged hourly for months."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.verdicts.case import Case, Delivery, create_reference_section, create_timestamps
from benchmarks.verdicts.weather import (
    DAY_SECONDS,
    HOUR_SECONDS,
    Climate,
    simulate_correlated_noise,
    simulate_weather,
)

DURATION_DAYS = 210
REFERENCE_DAYS = 100
ONSET_DAYS = (130, 150)
FROST_STIFFENING_PER_KELVIN = 0.01
"""The relative rise of the frequency for each kelvin that the deck is below 0 °C, as its surfacing freezes."""


class SlowSensor(NamedTuple):
    """A type of sensor, of which the bridge has one for each of `channels`. Values are in `unit`."""

    channels: tuple[str, ...]
    unit: str
    per_kelvin: float
    per_solar_kelvin: float
    noise_std: float
    decimal_count: int


SENSORS = (
    SlowSensor(("bearing_east_1", "bearing_east_2"), "mm", 0.55, 0.1, 0.1, 2),
    SlowSensor(("bearing_west_1", "bearing_west_2"), "mm", -0.45, -0.08, 0.1, 2),
    SlowSensor(("tilt_1", "tilt_2"), "mrad", 0.012, 0.008, 0.008, 3),
    SlowSensor(("level_1", "level_2"), "mm", 0.08, 0.03, 0.1, 2),
    SlowSensor(("strain_1", "strain_2"), "microstrain", 2.5, -2.0, 1.0, 1),
    SlowSensor(("frequency",), "Hz", -0.004, -0.001, 0.008, 3),
)
CHANNEL_SENSORS = {channel: sensor for sensor in SENSORS for channel in sensor.channels}


@dataclass
class SlowSite:
    """A record of a healthy bridge, which a kind of case then changes.

    Attributes:
        rng: The source of all randomness of the case.
        has_stated_reference: Whether the fleet file states the first `REFERENCE_DAYS` as the reference period.
    """

    rng: np.random.Generator
    has_stated_reference: bool

    def __post_init__(self) -> None:
        self.seconds = np.arange(0, DURATION_DAYS * DAY_SECONDS, HOUR_SECONDS)
        self.timestamps = create_timestamps(self.seconds, self.rng)
        self.days_after_onset = self.seconds / DAY_SECONDS - self.rng.uniform(*ONSET_DAYS)
        self.weather = simulate_weather(Climate(self.rng.uniform(0, 365), 17.0), self.seconds[-1], self.rng)

    def simulate_values(self) -> pd.DataFrame:
        """Simulate the true value of every channel under the current `weather`."""
        deck_temperature = self.weather.compute_body_temperature(self.seconds, 6.0)
        values = pd.DataFrame(index=self.timestamps)
        for channel, sensor in CHANNEL_SENSORS.items():
            body = self.weather.compute_body_temperature(self.seconds, self.rng.uniform(4, 12))
            solar = self.weather.compute_solar_heating(self.seconds, self.rng.uniform(1, 3))
            thermal = sensor.per_kelvin * (body - 15) + sensor.per_solar_kelvin * solar
            # Humidity, friction and traffic leave a correlated residual that no thermometer explains.
            unexplained = sensor.noise_std * simulate_correlated_noise(self.seconds.shape, 24, self.rng)
            offset = 3.9 if channel == "frequency" else self.rng.normal(0, 100 * sensor.noise_std)
            values[channel] = offset + self.rng.uniform(0.85, 1.15) * thermal + unexplained
        values["frequency"] *= 1 + FROST_STIFFENING_PER_KELVIN * np.clip(-deck_temperature, 0, 5)
        values["T_air"] = self.weather.compute_body_temperature(self.seconds, 0.2)
        values["T_deck"] = deck_temperature
        values["T_top"] = deck_temperature + self.weather.compute_solar_heating(self.seconds, 1.5)
        return values

    def create_case(self, values: pd.DataFrame) -> Case:
        """Create a case of one logger file with noisy, quantised readings of `values`."""
        thermometer = SlowSensor((), "degC", 1.0, 0.0, 0.05, 1)
        sensors = {channel: CHANNEL_SENSORS.get(channel, thermometer) for channel in values}
        readings = values + self.rng.normal(0, [sensor.noise_std for sensor in sensors.values()], values.shape)
        readings = readings.round({channel: sensor.decimal_count for channel, sensor in sensors.items()})
        reference = create_reference_section(self.timestamps[0], pd.Timedelta(days=REFERENCE_DAYS))
        units = {channel: sensor.unit for channel, sensor in sensors.items()}
        return Case([Delivery({"a": readings})], units, reference if self.has_stated_reference else {})
