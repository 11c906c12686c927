"""The vehicle catalogue that a fleet file selects: the lorries or trains of EN 1991-2, or a weigh-in-motion table."""

import re

import numpy as np
import pandas as pd

from morfast.errors import InputError
from morfast.io.tables.reader import read_table
from morfast.loads.traffic import VehicleCatalogue, VehicleType
from morfast.loads.trains import FATIGUE_TRAINS, TRAINS_PER_DAY, RailVehicle, couple_vehicles
from morfast.schemas.loads import COUPLINGS_SCHEMA, create_vehicles_schema
from morfast.schemas.validation import validate_data
from morfast.settings.influence import MIXES, TrafficSettings
from morfast.signals.units import get_conversion_factor

MAX_AXLES = 40
MAX_TRAIN_AXLES = 1000
MIN_LORRY_AXLE_KN = 25.0
"""A vehicle whose axles are all lighter is a car. Cars are skipped, because the traffic domain sets their fraction."""

KN_PER_MASS_UNIT = {"kg": 9.80665e-3, "t": 9.80665, "tonne": 9.80665, "tonnes": 9.80665, "lb": 4.44822e-3}
AXLE_HEADER_PATTERN = re.compile(r"(?:axle[ _]?)?(load|weight|spacing)[ _]?(\d+)\s*(?:[\[(](.+)[\])])?", re.IGNORECASE)


def load_vehicle_catalogue(traffic: TrafficSettings, encoding: str | None = None) -> VehicleCatalogue:
    """Read `traffic.vehicles` with the codec `encoding`, or else use the built-in vehicles of `traffic.mix`."""
    if traffic.vehicles:
        return (read_trains if traffic.kind == "rail" else read_vehicles)(traffic.vehicles, encoding)
    mix = traffic.mix or MIXES[traffic.kind][0]
    if traffic.kind == "rail":
        counts = TRAINS_PER_DAY[mix]
        return VehicleCatalogue.from_lorries([FATIGUE_TRAINS[number] for number in counts], list(counts.values()))
    return VehicleCatalogue.from_flm4(mix)


def read_vehicles(path: str, encoding: str | None = None) -> VehicleCatalogue:
    """Read a table with one row per vehicle, and the columns load1, load2..., spacing1... and optionally count.

    Args:
        path: A CSV file or a workbook.
        encoding: The codec of a CSV file, or None to detect it.

    Raises:
        InputError: If the table is invalid or contains no lorry.
    """
    table = _convert_axle_table(read_table(path, ["count", "load1", "spacing1"], encoding=encoding), path, MAX_AXLES)
    return _create_catalogue(_list_vehicles(table, path), table["count"].tolist(), path)


def read_trains(path: str, encoding: str | None = None) -> VehicleCatalogue:
    """Read a table of vehicles in which each row is a whole train, unless it has a column `train`.

    Rows with the same `train` are coupled in their order, each `repeat` times, with `gap` metres from a vehicle's last
    axle to the next one's first. The `count` of a train is that of its first row.

    Args:
        path: A CSV file or a workbook.
        encoding: The codec of a CSV file, or None to detect it.

    Raises:
        InputError: If the table is invalid or contains no train.
    """
    rows = read_table(path, ["count", "load1", "spacing1"], text=["train"], encoding=encoding)
    if "train" in rows:
        couplings = validate_data(COUPLINGS_SCHEMA, pd.DataFrame({"repeat": 1, **rows}), path).fillna({"repeat": 1})
        if "count" in rows:
            rows["count"] = rows.groupby("train")["count"].transform("first")
    table = _convert_axle_table(rows, path, MAX_TRAIN_AXLES)
    vehicles = _list_vehicles(table, path)
    if "train" not in rows:
        return _create_catalogue(vehicles, table["count"].tolist(), path)
    trains = []
    counts = []
    for name, members in couplings.assign(vehicle=range(len(vehicles))).groupby("train", sort=False):
        formation = members.loc[members.index.repeat(members["repeat"].astype(int))]
        train = couple_vehicles([RailVehicle(vehicles[row.vehicle], 0, row.gap) for row in formation.itertuples()])
        if len(train.loads_kn) > MAX_TRAIN_AXLES:
            raise InputError(f"train {name!r} has {len(train.loads_kn)} axles; the limit is {MAX_TRAIN_AXLES}", path)
        trains.append(train)
        counts.append(table["count"].iloc[members.vehicle.iloc[0]])
    return _create_catalogue(trains, counts, path)


def _list_vehicles(table: pd.DataFrame, path: str) -> list[VehicleType]:
    """Convert each row of a result of `_convert_axle_table` to a vehicle."""
    loads = table.filter(like="load").to_numpy()
    spacings = table.filter(like="spacing").to_numpy()
    has_axle = loads > 0
    is_disconnected = has_axle[:, 1:] & ~(has_axle[:, :-1] & (spacings > 0))
    if is_disconnected.any():
        row, column = np.argwhere(is_disconnected)[0]
        cause = f"load{column + 2} needs load{column + 1} and spacing{column + 1}, the distance between the two"
        raise InputError(cause, path, f"line {table.index[row]}")
    axle_counts = has_axle.sum(axis=1).clip(min=1)
    return [VehicleType(spacings[row, : count - 1], loads[row, :count]) for row, count in enumerate(axle_counts)]


def _create_catalogue(vehicles: list[VehicleType], counts: list[float], path: str) -> VehicleCatalogue:
    """Create the catalogue of those `vehicles` that are no cars, and whose entry in `counts` is positive."""
    rows = [
        row for row, vehicle in enumerate(vehicles) if max(vehicle.loads_kn) >= MIN_LORRY_AXLE_KN and counts[row] > 0
    ]
    if not rows:
        cause = f"no axle reaches {MIN_LORRY_AXLE_KN:g} kN; give another unit in the header, as in load1 [t]"
        raise InputError(cause, path)
    return VehicleCatalogue.from_lorries([vehicles[row] for row in rows], [counts[row] for row in rows])


def _convert_axle_table(table: pd.DataFrame, path: str, max_axles: int) -> pd.DataFrame:
    """Validate the table, and return it with canonical column names, in kN and m, and with zeros for blank cells."""
    headers = [header for header in table if AXLE_HEADER_PATTERN.fullmatch(header)]
    converted = [_convert_axle_column(table, header, path, max_axles) for header in headers]
    columns = {column.name: column for column in converted}
    if len(columns) < len(headers):
        raise InputError(f"two columns are for the same axle among {', '.join(headers)}", path)
    if "load1" not in columns:
        raise InputError(f"there is no column 'load1'; the columns are {', '.join(table.columns[:30])}", path)
    axle_count = max(int(name.removeprefix("load")) for name in columns if name.startswith("load"))
    schema = create_vehicles_schema(axle_count)
    table = pd.DataFrame({"count": table.get("count", 1.0), **columns}).reindex(columns=list(schema.columns))
    return validate_data(schema, table, path).fillna(0)


def _convert_axle_column(table: pd.DataFrame, header: str, path: str, max_axles: int) -> pd.Series:
    """Convert a column to kN or m, and give it its canonical name."""
    quantity, axle_number, unit = AXLE_HEADER_PATTERN.findall(header)[0]
    is_load = quantity.lower() != "spacing"
    max_number = max_axles if is_load else max_axles - 1
    if not 1 <= int(axle_number) <= max_number:
        raise InputError(f"axles are numbered from 1 to at most {max_axles}", path, f"column {header!r}")
    unit = unit or table.attrs["units"].get(header, "")
    if is_load and unit.lower() in KN_PER_MASS_UNIT:
        factor = KN_PER_MASS_UNIT[unit.lower()]
    else:
        try:
            factor = get_conversion_factor(unit, "kN" if is_load else "m")
        except InputError as error:
            raise InputError(error.cause, path, f"column {header!r}") from None
    values = factor * pd.to_numeric(table[header], errors="coerce")
    prefix = "load" if is_load else "spacing"
    # Non-numeric cells are left unchanged, so that schema validation can quote them.
    return values.where(values.notna(), table[header]).rename(f"{prefix}{int(axle_number)}")
