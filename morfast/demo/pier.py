"""The demo's pier: slow sensors and no FE model, with a settlement that stays."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morfast.demo.loggers import write_toa5
from morfast.demo.simulation import compute_temperature, format_reference

NAME = "river-pier"
STEP_MINUTES = 10
DURATION_DAYS = 10
REFERENCE_DAYS = 6
SETTLEMENT_START_DAY = 7
SETTLEMENT_DURATION_DAYS = 0.5

CHANNELS = pd.DataFrame(
    [
        ("Level_north", "mm", -6.0, 0.15, 0.03),
        ("Level_south", "mm", -4.5, 0.14, 0.03),
        ("Tilt", "mrad", 0.25, 0.01, 0.004),
        ("Joint", "mm", 0.0, -0.5, 0.05),
        ("Level_abutment", "mm", 0.0, 0.05, 0.03),
        ("T_concrete", "degC", 0.0, 1.0, 0.05),
    ],
    columns=["channel", "unit", "settlement", "per_kelvin", "noise"],
).set_index("channel")
"""Each channel's final change through the settlement, its response to temperature and its noise, in its unit."""


def simulate_pier_readings(end: pd.Timestamp) -> pd.DataFrame:
    """Simulate the `DURATION_DAYS` before `end`, shape (time, channel)."""
    rng = np.random.default_rng(0)
    times = pd.date_range(end - pd.Timedelta(days=DURATION_DAYS), end, freq=f"{STEP_MINUTES}min")
    days = ((times - times[0]) / pd.Timedelta(days=1)).to_numpy()
    weather = 2 * np.sin(2 * np.pi * days / 4.3)
    temperature = compute_temperature(times[0].hour + 24 * days) + weather
    progress = ((days - SETTLEMENT_START_DAY) / SETTLEMENT_DURATION_DAYS).clip(0, 1)
    values = np.outer(temperature, CHANNELS.per_kelvin) + np.outer(progress, CHANNELS.settlement)
    return pd.DataFrame(rng.normal(values, CHANNELS.noise).round(3), times, list(CHANNELS.index))


def write_pier(directory: Path, end: pd.Timestamp) -> dict[str, dict[str, Any]]:
    """Write the pier's record up to `end` under the fleet's `directory`, and return its settings by its name."""
    readings = simulate_pier_readings(end)
    path = directory / NAME / "logger" / "slow.dat"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_toa5(path, readings, CHANNELS.unit.to_dict())
    reference = format_reference(readings.index[0], REFERENCE_DAYS * 24 * 60)
    return {NAME: {"timezone": "UTC", "archives": [f"{NAME}/logger/*.dat"], "reference": reference}}
