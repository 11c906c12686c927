"""Cases on the bridge that has a slow logger and no model."""

import numpy as np

from benchmarks.verdicts.case import Case
from benchmarks.verdicts.slow_site import CHANNEL_SENSORS, SlowSite
from benchmarks.verdicts.weather import DAY_SECONDS, Climate, simulate_weather


def simulate_seasons(site: SlowSite) -> Case:
    """Nothing changes but the weather."""
    return site.create_case(site.simulate_values())


def simulate_first_frost(site: SlowSite) -> Case:
    """A record that starts in summer meets its first frost, of two weeks, which stiffens the deck by up to 10%."""
    site.weather = simulate_weather(Climate(site.rng.uniform(170, 200), 15.0), site.seconds[-1], site.rng)
    days = (site.weather.seconds - site.seconds[-1]) / DAY_SECONDS + site.rng.uniform(12, 40)
    weights = np.interp(days, [0, 3, 14, 18], [0, 1, 1, 0])
    cooling = np.average(site.weather.air_temperature, weights=weights) + 5
    site.weather.air_temperature[:] -= cooling * weights
    return site.create_case(site.simulate_values())


def simulate_replaced_sensor(site: SlowSite) -> Case:
    """One sensor is absent for 6-24 hours and returns with a new offset. The fleet file does not say so."""
    values = site.simulate_values()
    channel = str(site.rng.choice([name for name in CHANNEL_SENSORS if name != "frequency"]))
    is_after_onset = site.days_after_onset >= 0
    values.loc[is_after_onset, channel] += site.rng.normal(0, 100 * CHANNEL_SENSORS[channel].noise_std)
    values.loc[is_after_onset & (site.days_after_onset < site.rng.uniform(0.25, 1)), channel] = np.nan
    return site.create_case(values)


def simulate_slow_settlement(site: SlowSite) -> Case:
    """A pier settles by 4-10 mm over the last 60-80 days, which two levels and two strain gauges show."""
    return _add_movement(site, {"level_1": -1, "level_2": -0.9, "strain_1": 4, "strain_2": 3}, site.rng.uniform(4, 10))


def simulate_tilting_pier(site: SlowSite) -> Case:
    """A pier tilts by 0.3-0.8 mrad over the last 60-80 days, which its two tiltmeters show."""
    return _add_movement(site, {"tilt_1": 1, "tilt_2": 0.9}, site.rng.uniform(0.3, 0.8))


def simulate_seized_bearings(site: SlowSite) -> Case:
    """The east bearings keep 10-40% of their movement, and the west bearings and the pier take up the rest."""
    values = site.simulate_values()
    east = values[["bearing_east_1", "bearing_east_2"]].to_numpy()
    is_after_onset = site.days_after_onset >= 0
    restrained = site.rng.uniform(0.6, 0.9) * is_after_onset[:, None] * (east - east[is_after_onset.argmax()])
    values[["bearing_east_1", "bearing_east_2"]] -= restrained
    values[["bearing_west_1", "bearing_west_2"]] -= 0.8 * restrained
    values[["tilt_1", "tilt_2"]] -= 0.02 * restrained
    return site.create_case(values)


def _add_movement(site: SlowSite, pattern: dict[str, float], magnitude: float) -> Case:
    values = site.simulate_values()
    progress = np.maximum(site.days_after_onset, 0) / site.days_after_onset[-1]
    values[list(pattern)] += magnitude * np.outer(progress, list(pattern.values()))
    return site.create_case(values)
