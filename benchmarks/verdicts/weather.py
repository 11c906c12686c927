"""Air temperature, sun and cloud, and the temperatures that they give a structure."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import signal

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
SPIN_UP_SECONDS = 3 * DAY_SECONDS
"""The weather starts this long before the record, so that the thermal lags have settled."""


@dataclass(frozen=True)
class Climate:
    """The conditions of one record.

    Attributes:
        start_day: The day of the year at which the record starts, with its fraction in solar time.
        mean_temperature: The annual mean, in °C.
        cloud_seconds: The correlation time of the cloud cover.
    """

    start_day: float
    mean_temperature: float = 13.0
    cloud_seconds: float = 6 * HOUR_SECONDS


class Weather(NamedTuple):
    """The weather at evenly spaced `seconds`: air temperature in °C, and irradiance from 0 to 1."""

    seconds: np.ndarray
    air_temperature: np.ndarray
    irradiance: np.ndarray

    def compute_body_temperature(self, seconds: np.ndarray, lag_hours: float) -> np.ndarray:
        """Compute the temperature, in °C, of a shaded part that follows the air with a first-order lag."""
        return self._apply_lag(self.air_temperature, seconds, lag_hours)

    def compute_solar_heating(self, seconds: np.ndarray, lag_hours: float) -> np.ndarray:
        """Compute the temperature difference, in K, between a sunlit part with a first-order lag and a shaded one."""
        return self._apply_lag(12 * self.irradiance, seconds, lag_hours)

    def _apply_lag(self, values: np.ndarray, seconds: np.ndarray, lag_hours: float) -> np.ndarray:
        decay = np.exp(-(self.seconds[1] - self.seconds[0]) / (lag_hours * HOUR_SECONDS))
        lagged = values[0] + signal.lfilter([1 - decay], [1, -decay], values - values[0])
        return np.interp(seconds, self.seconds, lagged)


def simulate_correlated_noise(shape: tuple[int, ...], correlation_steps: float, rng: np.random.Generator) -> np.ndarray:
    """Simulate stationary AR(1) noise of unit variance along the first axis."""
    decay = np.exp(-1 / correlation_steps)
    innovations = rng.normal(size=shape)
    innovations[1:] *= np.sqrt(1 - decay**2)
    return signal.lfilter([1], [1, -decay], innovations, axis=0)


def simulate_weather(climate: Climate, duration_seconds: float, rng: np.random.Generator) -> Weather:
    """Simulate a temperate climate: seasons of ±8 K, a daily cycle, fronts of σ 2.5 K, and cloud."""
    step_seconds = 30 if duration_seconds < 7 * DAY_SECONDS else 300
    seconds = np.arange(-SPIN_UP_SECONDS, duration_seconds + step_seconds, step_seconds)
    days = climate.start_day + seconds / DAY_SECONDS
    season = np.cos(2 * np.pi * (days - 200) / 365.25)
    fronts = 2.5 * simulate_correlated_noise(seconds.shape, 4 * DAY_SECONDS / step_seconds, rng)
    daily_cycle = (3.5 + season) * np.cos(2 * np.pi * (days - 15 / 24))
    clear_sky = np.maximum(0, 0.6 * np.cos(2 * np.pi * (days - 0.5)) + 0.15 + 0.25 * season)
    cloud = simulate_correlated_noise(seconds.shape, climate.cloud_seconds / step_seconds, rng)
    irradiance = clear_sky * (0.6 + 0.4 * np.tanh(3 * cloud))
    return Weather(seconds, climate.mean_temperature + 8 * season + daily_cycle + fronts, irradiance)
