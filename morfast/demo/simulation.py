"""Simulation of a demo bridge's true response, and of the readings that its logger records."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from morfast.demo.bridges import FREIGHT, DemoBridge, DemoGauge
from morfast.loads.crossings import TrafficInterval, create_queue_schedule
from morfast.structural.deck import compute_fields_at, scale_stiffness, simulate_crossing_loads
from morfast.structural.plate import UNITS

# These times are fractions of the record's duration.
REFERENCE_END_FRACTION = 0.4
OUTAGE_START_FRACTION = 0.45
OUTAGE_END_FRACTION = 0.46
FAULT_START_FRACTION = 0.6

# These properties of the channels are keyed by unit, and are in that unit.
NOISE_STD = {"microstrain": 0.4, "mm": 0.02, "degC": 0.02}
OFFSET_STD = {"microstrain": 400, "mm": 10, "m/s^2": 0.05}
MAX_DRIFT_PER_KELVIN = {"microstrain": 8, "mm": 0.15, "m/s^2": 0.0005}

DECIMAL_COUNTS = {"microstrain": 2, "mm": 3, "m/s^2": 4, "degC": 2}
THERMOMETER_LAG_HOURS = {"T_slab": 0.0, "T_girder": 1.5}


class DemoLoggerRecord(NamedTuple):
    """A logger's readings, shape (time, channel), indexed by local time, and the unit of each channel."""

    readings: pd.DataFrame
    units: dict[str, str]


def simulate_response(bridge: DemoBridge, gauges: Sequence[DemoGauge], duration_seconds: float) -> pd.DataFrame:
    """Simulate the true response to traffic, relative to the unloaded state.

    Args:
        bridge: The bridge, with its traffic and any weakened girder.
        gauges: The positions and quantities to evaluate.
        duration_seconds: The length of the record.

    Returns:
        The response in the gauges' units, shape (time, gauge), indexed by seconds from the start.
    """
    seconds = np.arange(round(duration_seconds * bridge.sample_rate_hz)) / bridge.sample_rate_hz
    healthy_deck = scale_stiffness(bridge.deck, *bridge.stiffness_ratios)
    girder_numbers = range(1, len(healthy_deck.girder_positions) + 1)
    girder_factors = [bridge.fault_factor if number == bridge.weakened_girder else 1 for number in girder_numbers]
    damaged_deck = scale_stiffness(healthy_deck, girder_factors)

    schedule = _create_traffic_schedule(bridge, duration_seconds)
    loading = simulate_crossing_loads(healthy_deck, schedule, seconds, seed=crc32(bridge.name.encode()))
    x, y = np.array([(gauge.x, gauge.y) for gauge in gauges]).T
    fault_index = int(FAULT_START_FRACTION * len(seconds))
    before_fault = compute_fields_at(healthy_deck, loading.slice_events(0, fault_index), x, y)
    after_fault = compute_fields_at(damaged_deck, loading.slice_events(fault_index, len(seconds)), x, y)
    fields = dict(zip(UNITS, np.concatenate([before_fault, after_fault], axis=1), strict=True))
    columns = {
        gauge.name: gauge.sensitivity * fields[gauge.field][:, index].astype(float)
        for index, gauge in enumerate(gauges)
    }
    return pd.DataFrame(columns, seconds)


def simulate_logger_record(bridge: DemoBridge, start: pd.Timestamp, duration_seconds: float) -> DemoLoggerRecord:
    """Simulate the logger's readings: the response with any gain fault, offsets, thermal drift, noise and an outage.

    Args:
        bridge: The bridge.
        start: The time of the first row, in the logger's time zone.
        duration_seconds: The length of the record.
    """
    readings = simulate_response(bridge, bridge.gauges, duration_seconds)
    seconds = readings.index.to_numpy()
    if bridge.failing_gauge:
        readings.loc[seconds >= FAULT_START_FRACTION * duration_seconds, bridge.failing_gauge] *= bridge.fault_factor
    gauge_units = {gauge.name: gauge.unit for gauge in bridge.gauges}
    record = add_instrument_effects(bridge.name, readings, gauge_units, start, THERMOMETER_LAG_HOURS, NOISE_STD)
    is_before_outage = seconds < OUTAGE_START_FRACTION * duration_seconds
    is_after_outage = seconds >= OUTAGE_END_FRACTION * duration_seconds
    return DemoLoggerRecord(record.readings[is_before_outage | is_after_outage], record.units)


def add_instrument_effects(
    name: str,
    response: pd.DataFrame,
    gauge_units: dict[str, str],
    start: pd.Timestamp,
    thermometers: dict[str, float],
    noise_std: dict[str, float],
) -> DemoLoggerRecord:
    """Add offsets, thermal drift, noise and the thermometers' channels to a true response.

    Args:
        name: The structure's name, which seeds the effects.
        response: The response, shape (time, gauge), indexed by seconds from the start.
        gauge_units: The unit of each gauge.
        start: The time of the first row, in the logger's time zone.
        thermometers: The lag of each thermometer behind the air, in hours.
        noise_std: The standard deviation of the noise, by unit.
    """
    rng = np.random.default_rng(list(name.encode()))
    readings = response.copy()
    seconds = readings.index.to_numpy()
    local_hours = start.hour + seconds / 3600
    for channel, unit in gauge_units.items():
        drift_per_kelvin = MAX_DRIFT_PER_KELVIN[unit] * rng.uniform(0.3, 1)
        lag_hours = rng.uniform(0, 1.5)
        offset = rng.normal(0, OFFSET_STD[unit])
        readings[channel] += offset + drift_per_kelvin * compute_temperature(local_hours - lag_hours)
    for channel, lag_hours in thermometers.items():
        readings[channel] = compute_temperature(local_hours - lag_hours)

    units = gauge_units | dict.fromkeys(thermometers, "degC")
    for channel, unit in units.items():
        noise = rng.normal(0, noise_std[unit], len(seconds))
        readings[channel] = (readings[channel] + noise).round(DECIMAL_COUNTS[unit])
    readings.index = start + pd.to_timedelta(np.round(seconds * 1000), unit="ms")
    return DemoLoggerRecord(readings, units)


def format_reference(start: pd.Timestamp, duration_minutes: int) -> dict[str, str]:
    """Return the fleet file's `reference` of `duration_minutes` from the local time `start`."""
    end = start + pd.Timedelta(minutes=duration_minutes)
    return {"start": f"{start:%Y-%m-%dT%H:%M}", "end": f"{end:%Y-%m-%dT%H:%M}"}


def _create_traffic_schedule(bridge: DemoBridge, duration_seconds: float) -> list[TrafficInterval]:
    interval_seconds = duration_seconds / len(bridge.traffic)
    schedule: list[TrafficInterval] = []
    for traffic in bridge.traffic:
        if traffic == "queue":
            schedule.extend(create_queue_schedule(interval_seconds / 2, bridge.deck.span))
            schedule.append(TrafficInterval(FREIGHT, interval_seconds / 2))
        else:
            schedule.append(TrafficInterval(traffic, interval_seconds))
    return schedule


def compute_temperature(local_hours: np.ndarray) -> np.ndarray:
    """Compute a daily cycle, in °C, that peaks at 15:00."""
    return 11 + 6 * np.cos(2 * np.pi * (local_hours - 15) / 24)
