"""Writing of the demo fleet: logger files, sensor and hot-spot tables, and a fleet file, as a user would supply."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from morfast.demo.bridges import BRIDGES, STEEL_MODULUS_GPA, DemoBridge, DemoGauge
from morfast.demo.loggers import write_logger_files
from morfast.demo.pier import write_pier
from morfast.demo.simulation import (
    NOISE_STD,
    REFERENCE_END_FRACTION,
    THERMOMETER_LAG_HOURS,
    format_reference,
    simulate_logger_record,
)
from morfast.demo.tower import write_tower
from morfast.errors import SettingsError
from morfast.files import write_atomically
from morfast.io.tables.writer import write_csv
from morfast.periods import parse_timezone

MARKER_FILE_NAME = ".morfast-demo"
FLEET_FILE_HEADER = """\
# The morfast demo: simulated structures. Paths are relative to this file.
# canal-bridge and harbour-tower are healthy. After the reference period a gauge of mill-road loses gain, a girder of
# valley-viaduct loses stiffness, and river-pier settles.
"""


def prepare_demo(directory: Path) -> Path:
    """Write the demo fleet to a directory, unless an earlier demo did, and return the path of its fleet file.

    Raises:
        SettingsError: If `directory` is a file, or holds files and is not the directory of an earlier demo.
    """
    is_occupied = directory.is_file() or (directory.is_dir() and any(directory.iterdir()))
    if is_occupied and not (directory / MARKER_FILE_NAME).exists():
        raise SettingsError("the path is in use and is not a demo's directory; give a new or empty one", directory)
    fleet_file = directory / "fleet.yaml"
    if fleet_file.exists():
        return fleet_file
    directory.mkdir(parents=True, exist_ok=True)
    (directory / MARKER_FILE_NAME).touch()
    return write_fleet(directory, includes_tower_and_pier=True)


def write_fleet(
    directory: Path,
    duration_minutes: float = 240,
    bridges: Sequence[DemoBridge] = BRIDGES,
    event_count: int = 4000,
    training: dict[str, Any] | None = None,
    includes_tower_and_pier: bool = False,
) -> Path:
    """Simulate structures and write their files. The fleet file is written last, so it marks a complete fleet.

    Args:
        directory: The fleet's directory.
        duration_minutes: The length of the record, which ends at the most recent noon, UTC.
        bridges: The bridges to simulate.
        event_count: The number of snapshots on which each model is to be trained.
        training: Each bridge's `training` settings. The default is a short run of the default method.
        includes_tower_and_pier: Whether to add the tower, and the pier, whose record has a length of its own.

    Returns:
        The path of the fleet file.
    """
    half_day = pd.Timedelta(hours=12)
    last_noon = (pd.Timestamp.now("UTC") - half_day).floor("D") + half_day
    start = last_noon - pd.Timedelta(minutes=duration_minutes)
    variant_count = min(40, event_count // 100 + 1)
    structures: dict[str, dict[str, Any]] = {}
    for bridge in bridges:
        local_start = start.tz_convert(parse_timezone(bridge.timezone))
        record = simulate_logger_record(bridge, local_start, 60 * duration_minutes)
        write_logger_files(directory / bridge.name / "logger", *record, bridge.write_logger_file, bridge.file_suffix)
        write_csv(_create_sensor_table(bridge), directory / bridge.name / "sensors.csv")
        write_csv(_create_hotspot_table(bridge), directory / bridge.name / "hotspots.csv")
        structures[bridge.name] = {
            "timezone": bridge.timezone,
            "archives": [f"{bridge.name}/logger/*{bridge.file_suffix}"],
            "channels": {name: {"units": "degC"} for name in THERMOMETER_LAG_HOURS},
            "sensors": f"{bridge.name}/sensors.csv",
            "source": {"deck": bridge.deck_settings | {"events": event_count, "variants": variant_count}},
            "training": dict(training or {"steps": 300}),
            "hotspots": f"{bridge.name}/hotspots.csv",
            "reference": format_reference(local_start, round(REFERENCE_END_FRACTION * duration_minutes)),
        }
    if includes_tower_and_pier:
        structures |= write_tower(directory, last_noon, duration_minutes) | write_pier(directory, last_noon)
    settings = yaml.safe_dump({"store": "store", "structures": structures}, sort_keys=False, default_flow_style=None)
    fleet_file = directory / "fleet.yaml"
    write_atomically(fleet_file, (FLEET_FILE_HEADER + settings).encode())
    return fleet_file


def _create_sensor_table(bridge: DemoBridge) -> pd.DataFrame:
    rows = [
        {
            "channel": gauge.name,
            **_get_measurement_columns(gauge),
            "unit": gauge.unit,
            "noise": NOISE_STD[gauge.unit],
            "check": "yes" if gauge.is_check else "no",
        }
        for gauge in bridge.gauges
    ]
    return pd.DataFrame(rows)


def _create_hotspot_table(bridge: DemoBridge) -> pd.DataFrame:
    weld_columns = {
        "weight": f"{STEEL_MODULUS_GPA} GPa",
        "unit": "MPa",
        "limit": 235,
        "limit_on": "total",
        "permanent": 95,
        "thermal": 20,
        "detail": 80,
        "gamma_mf": 1.15,
    }
    rows = [{"name": weld.name, **_get_measurement_columns(weld), **weld_columns} for weld in bridge.welds]
    midspan = DemoGauge("Midspan deflection", bridge.deck.span / 2, bridge.deck.width / 2)
    # The limit is span / 500. The span is in metres, and the limit in millimetres.
    deflection_columns = {"unit": "mm", "limit": 2 * bridge.deck.span, "limit_on": "live"}
    rows.append({"name": midspan.name, **_get_measurement_columns(midspan), **deflection_columns})
    return pd.DataFrame(rows)


def _get_measurement_columns(gauge: DemoGauge) -> dict[str, Any]:
    return {
        "field": "strain" if gauge.direction else "w",
        "x": round(gauge.x, 3),
        "y": round(gauge.y, 3),
        "direction": gauge.direction,
        "depth": gauge.depth,
    }
