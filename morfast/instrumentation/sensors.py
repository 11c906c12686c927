"""The sensors table: the installed gauges, as linear functions of the fields."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.instrumentation.measurement_table import MeasurementTable, TableInput, load_user_table
from morfast.instrumentation.terms import resolve_measurements
from morfast.schemas.sensors import SENSORS_SCHEMA, TRUE_VALUES

ROSETTE_ANGLES = {"rectangular": "0/45/90", "delta": "0/60/120", "tee": "0/90"}


class _RosetteLeg(NamedTuple):
    channel: str
    angle: str  # Degrees from the first leg, or "" for a gauge that is no rosette.


def read_sensors(source: TableInput, snapshots: xr.Dataset, encoding: str | None = None) -> pd.DataFrame:
    """Read a sensors table and resolve it against a source.

    Args:
        source: A CSV file, a workbook or a DataFrame.
        snapshots: The source whose fields and points the table refers to.
        encoding: The codec of a CSV file, or None to detect it.

    Returns:
        The terms, as `resolve_sensor_terms` describes them.

    Raises:
        InputError: If the table is invalid or does not match the source.
    """
    table = MeasurementTable.from_unvalidated(load_user_table(source, SENSORS_SCHEMA, encoding), SENSORS_SCHEMA)
    return resolve_sensor_terms(_expand_rosettes(table), snapshots)


def resolve_sensor_terms(table: MeasurementTable, snapshots: xr.Dataset) -> pd.DataFrame:
    """Resolve a validated sensors table that has one row for each leg of a rosette.

    Args:
        table: The gauges.
        snapshots: The source whose fields and points the table refers to.

    Returns:
        One row per term, with the columns channel, field, point and weight, and the channel's noise, check, units,
        x, y and z. The sum of a channel's terms and its noise are in its units: the gauge's, or else the field's.
    """
    terms, properties = resolve_measurements(table, snapshots)
    properties = properties.assign(
        noise=table.merge_by_name("noise"),
        check=table.merge_by_name("check").str.lower().isin(TRUE_VALUES),
    )
    return terms.join(properties[["noise", "check", "units", "x", "y", "z"]], on="channel")


def compute_modelled_readings(snapshots: xr.Dataset, terms: pd.DataFrame) -> pd.DataFrame:
    """Compute the noise-free reading of each channel in each event.

    Args:
        snapshots: The fields, on (event, point).
        terms: A table with the columns channel, field, point and weight.

    Returns:
        A row for each event, and a column for each channel in sorted order.
    """
    parts = []
    for field, field_terms in terms.groupby("field"):
        values = snapshots[field].sel(point=field_terms.point.to_numpy()).values.T
        parts.append(pd.DataFrame(values * field_terms[["weight"]].to_numpy(), index=field_terms.channel))
    return pd.concat(parts).groupby(level=0).sum().T


def simulate_readings(snapshots: xr.Dataset, source: TableInput) -> pd.DataFrame:
    """Compute the noise-free readings of a sensors table.

    Args:
        snapshots: The fields, on (event, point).
        source: A CSV file, a workbook or a DataFrame.

    Returns:
        A row for each event, and a column for each channel in the table's order. `attrs["units"]` has their units.
    """
    terms = read_sensors(source, snapshots)
    units = terms.groupby("channel", sort=False).units.first()
    readings = compute_modelled_readings(snapshots, terms)[units.index].set_axis(snapshots.get_index("event"))
    readings.attrs["units"] = units.to_dict()
    return readings.rename_axis(index="event", columns="channel")


def _expand_rosettes(table: MeasurementTable) -> MeasurementTable:
    """Replace the row of each rosette by one row per leg, which has the column leg_angle."""
    if (table.rows.rosette == "").all():
        return table
    row_indices = []
    legs = []
    cells = table.rows[["channel", "rosette"]].to_numpy()
    for row_index, (channel, rosette) in enumerate(cells):
        try:
            row_legs = _parse_rosette(channel, rosette) if rosette else [_RosetteLeg(channel, "")]
        except InputError as error:
            raise table.create_error(row_index, error.cause) from None
        row_indices += [row_index] * len(row_legs)
        legs += row_legs
    rows = table.rows.iloc[row_indices].assign(
        channel=[leg.channel for leg in legs], leg_angle=[leg.angle for leg in legs]
    )
    return replace(table, rows=rows)


def _parse_rosette(channels: str, rosette: str) -> list[_RosetteLeg]:
    """List the legs of a rosette, whose channels are given as A/B/C."""
    try:
        angles = [float(angle) for angle in ROSETTE_ANGLES.get(rosette.lower(), rosette).split("/")]
    except ValueError:
        raise InputError(f"unknown rosette {rosette!r}; give {', '.join(ROSETTE_ANGLES)} or angles: 0/45/90") from None
    names = [name.strip() for name in channels.split("/")]
    if len(names) != len(angles) or not all(names):
        raise InputError(f"this rosette has {len(angles)} legs; name a channel for each, as in R1a/R1b/R1c")
    return [_RosetteLeg(name, str(angle)) for name, angle in zip(names, angles, strict=True)]
