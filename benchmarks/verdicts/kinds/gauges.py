"""Cases in which gauges fail or are disturbed."""

import numpy as np
import pandas as pd

from benchmarks.verdicts.case import Case
from benchmarks.verdicts.fast_site import REFERENCE_HOURS, FastSite
from benchmarks.verdicts.weather import HOUR_SECONDS


def simulate_gain_increase(site: FastSite) -> Case:
    """One gauge's gain rises by 20-50%."""
    return site.create_case(_measure_with_gain(site, [site.select_channel()], site.rng.uniform(1.2, 1.5)))


def simulate_gain_decrease(site: FastSite) -> Case:
    """One gauge's gain falls by 20-60%."""
    return site.create_case(_measure_with_gain(site, [site.select_channel()], site.rng.uniform(0.4, 0.8)))


def simulate_reversed_gauge(site: FastSite) -> Case:
    """One gauge's sign reverses."""
    return site.create_case(_measure_with_gain(site, [site.select_channel()], -1.0))


def simulate_gain_drift(site: FastSite) -> Case:
    """One gauge's gain falls steadily, by 40% at the end of the record."""
    gains = np.linspace(1, 0.6, site.is_after_onset.sum())[:, None]
    return site.create_case(_measure_with_gain(site, [site.select_channel()], gains))


def simulate_offset_drift(site: FastSite) -> Case:
    """One gauge's zero drifts steadily, by 30-60% of the limit at the end of the record."""
    drift = site.rng.choice([-1, 1]) * site.rng.uniform(0.3, 0.6) * site.limit_microstrain
    readings = site.measure_readings()
    drifts = np.linspace(0, drift, site.is_after_onset.sum())
    readings.loc[site.is_after_onset, site.select_channel()] += drifts.round(1)
    return site.create_case(readings)


def simulate_noisy_gauge(site: FastSite) -> Case:
    """One gauge gains white noise of 50-100% of the standard deviation of its response."""
    index = site.rng.integers(len(site.channels))
    noise_std = site.rng.uniform(0.5, 1) * site.strains[:, index].std()
    readings = site.measure_readings()
    noise = site.rng.normal(0, noise_std, site.is_after_onset.sum())
    readings.loc[site.is_after_onset, site.channels[index]] += noise.round(1)
    return site.create_case(readings)


def simulate_stuck_gauge(site: FastSite) -> Case:
    """One gauge repeats its last value."""
    readings = site.measure_readings()
    readings.loc[site.is_after_onset, site.select_channel()] = np.nan
    return site.create_case(readings.ffill())


def simulate_dead_gauge(site: FastSite) -> Case:
    """One gauge gives no more values."""
    readings = site.measure_readings()
    readings.loc[site.is_after_onset, site.select_channel()] = np.nan
    return site.create_case(readings)


def simulate_debonded_gauge(site: FastSite) -> Case:
    """One gauge gives only noise and its thermal output."""
    _remove_response(site, [site.select_channel()])
    return site.create_case()


def simulate_late_faulty_gauge(site: FastSite) -> Case:
    """A gauge is absent for the first two hours, then healthy, and reads 30% of the strain in the last 45 minutes."""
    channel = site.select_channel()
    site.is_after_onset = site.seconds > site.seconds[-1] - 45 * 60
    readings = _measure_with_gain(site, [channel], 0.3)
    readings.loc[site.seconds < REFERENCE_HOURS * HOUR_SECONDS, channel] = np.nan
    return site.create_case(readings)


def simulate_disconnected_gauges(site: FastSite) -> Case:
    """All gauges give only noise and their thermal output."""
    _remove_response(site, site.channels)
    return site.create_case()


def simulate_halved_gains(site: FastSite) -> Case:
    """All gains halve, as when the excitation voltage falls."""
    return site.create_case(_measure_with_gain(site, site.channels, 0.5))


def simulate_reversed_gains(site: FastSite) -> Case:
    """All signs reverse, as when the excitation leads are swapped."""
    return site.create_case(_measure_with_gain(site, site.channels, -1.0))


def simulate_replaced_gauge(site: FastSite) -> Case:
    """One gauge is disconnected for 5-15 minutes and returns with a new offset. The fleet file does not say so."""
    channel = site.select_channel()
    readings = site.measure_readings()
    readings.loc[site.is_after_onset, channel] += round(site.rng.normal(0, 400), 1)
    readings.loc[site.select_interval(site.rng.uniform(5, 15)), channel] = np.nan
    return site.create_case(readings)


def simulate_electrical_spikes(site: FastSite) -> Case:
    """Twelve single samples, each of one gauge, are off by 1-4 times the limit."""
    readings = site.measure_readings()
    for timestamp in site.timestamps[site.rng.choice(len(readings), 12)]:
        spike = site.rng.choice([-1, 1]) * site.rng.uniform(1, 4) * site.limit_microstrain
        readings.loc[timestamp, site.select_channel()] += round(spike, 1)
    return site.create_case(readings)


def _measure_with_gain(site: FastSite, channels: list[str], gain: float | np.ndarray) -> pd.DataFrame:
    """Scale the readings of `channels` after the onset, noise included, about their unloaded level at the onset."""
    readings = site.measure_readings()
    baselines = site.instrumentation.compute_baselines(site.weather, np.array([site.onset_seconds]))[0]
    zeros = pd.Series(baselines, site.channels)[channels].to_numpy()
    values = readings.loc[site.is_after_onset, channels].to_numpy()
    readings.loc[site.is_after_onset, channels] = np.round(zeros + gain * (values - zeros), 1)
    return readings


def _remove_response(site: FastSite, channels: list[str]) -> None:
    site.strains[np.ix_(site.is_after_onset, [site.channels.index(channel) for channel in channels])] = 0
