"""A span with no model, whose accelerometers record a burst at intervals, and whose thermometer is logged hourly."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.verdicts.case import Case, Delivery, create_reference_section, create_timestamps
from benchmarks.verdicts.weather import (
    DAY_SECONDS,
    HOUR_SECONDS,
    Climate,
    Weather,
    simulate_correlated_noise,
    simulate_weather,
)
from tests.fixtures.vibration import CHANNELS, FREQUENCIES_HZ, simulate_bursts

DURATION_DAYS = 7
REFERENCE_DAYS = 4
ONSET_DAYS = (4.5, 5.0)
BURST_INTERVAL_SECONDS = 4 * HOUR_SECONDS
UNITS = {**dict.fromkeys(CHANNELS, "m/s^2"), "T": "degC"}

CHANGE_PER_KELVIN = (-0.0015, -0.0005)
FROST_STIFFENING = (0.10, 0.15)
"""The range of the relative rise of a frequency in a deep frost."""
FROST_DEPTH_KELVIN = 4.0
UNEXPLAINED_STD = 0.001
"""Humidity and the mass of traffic move the frequencies by this fraction, correlated over a day."""
EXCITATION_LOG_STD = 0.5


def simulate_frequencies(weather: Weather, seconds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate the natural frequencies of a sound span on (burst, mode), with its own sensitivities and thermal lag."""
    mode_count = len(FREQUENCIES_HZ)
    temperature = weather.compute_body_temperature(seconds, rng.uniform(4, 12))[:, None]
    thermal = rng.uniform(*CHANGE_PER_KELVIN, mode_count) * (temperature - 10)
    frost = rng.uniform(*FROST_STIFFENING, mode_count) * np.tanh(np.maximum(-temperature, 0) / FROST_DEPTH_KELVIN)
    correlation_steps = DAY_SECONDS / (seconds[1] - seconds[0])
    unexplained = UNEXPLAINED_STD * simulate_correlated_noise((len(seconds), 1), correlation_steps, rng)
    return FREQUENCIES_HZ * rng.uniform(0.9, 1.05, mode_count) * (1 + thermal + frost + unexplained)


def simulate_excitation(burst_count: int, rng: np.random.Generator) -> np.ndarray:
    """Simulate a log-normal factor on each mode's response, of which half of the variance is common to the modes."""
    logarithms = rng.normal(size=(burst_count, 1)) + rng.normal(size=(burst_count, len(FREQUENCIES_HZ)))
    return np.exp(EXCITATION_LOG_STD * logarithms / np.sqrt(2))


def simulate_thermometer(weather: Weather, timestamps: pd.DatetimeIndex, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the air temperature at `timestamps`, of which the first is the start of `weather`."""
    seconds = (timestamps - timestamps[0]).total_seconds().to_numpy()
    temperature = weather.compute_body_temperature(seconds, 0.5) + rng.normal(0, 0.05, len(seconds))
    return pd.DataFrame({"T": temperature.round(1)}, timestamps)


@dataclass
class VibrationSite:
    """A week of a healthy span. A kind of case changes `frequencies_hz` or `excitation`, which are on (burst, mode).

    Attributes:
        rng: The source of all randomness of the case.
        has_stated_reference: Whether the fleet file states the first `REFERENCE_DAYS` as the reference period.
    """

    rng: np.random.Generator
    has_stated_reference: bool

    def __post_init__(self) -> None:
        self.hours = create_timestamps(np.arange(0, DURATION_DAYS * DAY_SECONDS + 1, HOUR_SECONDS), self.rng)
        self.starts = self.hours[:: BURST_INTERVAL_SECONDS // HOUR_SECONDS]
        seconds = np.arange(len(self.starts)) * BURST_INTERVAL_SECONDS
        self.is_after_onset = seconds >= self.rng.uniform(*ONSET_DAYS) * DAY_SECONDS
        self.weather = simulate_weather(Climate(self.rng.uniform(0, 365), 17.0), seconds[-1], self.rng)
        self.frequencies_hz = simulate_frequencies(self.weather, seconds, self.rng)
        self.excitation = simulate_excitation(len(seconds), self.rng)

    def create_case(self) -> Case:
        """Create a case with a file of accelerations. Half of the cases also have one of temperatures."""
        files = {"acceleration": simulate_bursts(self.starts, self.frequencies_hz, self.rng, self.excitation)}
        if self.rng.random() < 0.5:
            files["temperature"] = simulate_thermometer(self.weather, self.hours, self.rng)
        reference = create_reference_section(self.starts[0], pd.Timedelta(days=REFERENCE_DAYS))
        return Case([Delivery(files)], UNITS, reference if self.has_stated_reference else {})
