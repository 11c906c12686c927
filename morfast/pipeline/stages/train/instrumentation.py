"""Resolves a structure's gauges and hot spots on the snapshots of its source."""

import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.instrumentation.hotspots import read_hotspots
from morfast.instrumentation.sensors import read_sensors
from morfast.mesh.topology import extract_mesh
from morfast.schemas.nonlinear_fields import drop_nonlinear_fields, reject_nonlinear_gauges
from morfast.schemas.snapshots import list_field_names
from morfast.store.instrumentation import Instrumentation

_MAX_SEARCHED_EVENT_COUNT = 500


def resolve_instrumentation(context: StructureContext, snapshots: xr.Dataset) -> Instrumentation:
    """Read the structure's sensor and hot-spot tables, and resolve their rows to weights on the field.

    The gauges of a campaign that do not feed the estimate become the check gauges, for as long as they are logged,
    and the default hot spots. Otherwise the default hot spots are the points at which each field varies most.

    Args:
        context: The structure.
        snapshots: The snapshots of its source.

    Returns:
        The sensors, check gauges and hot spots, with the mesh.

    Raises:
        InputError: If there is no sensor table, if a table is invalid, or if no gauge feeds the estimate.
    """
    settings = context.settings
    if settings.sensors is None:
        raise context.create_error("the fleet file gives it a `source` but no `sensors`; name its sensor table there")
    linear_snapshots = drop_nonlinear_fields(snapshots, settings.source.snapshots if settings.source else None)
    gauges = read_sensors(settings.sensors, snapshots, settings.encoding)
    reject_nonlinear_gauges(gauges, snapshots, settings.sensors)
    sensors = gauges[~gauges.check]
    checks = gauges[gauges.check]
    if sensors.empty:
        cause = "every gauge is marked as a check, so none feeds the estimate; clear `check` for at least one"
        raise InputError(cause, settings.sensors)

    default_hotspots = None
    if settings.source and settings.source.campaign:
        unused_gauges = _list_unused_campaign_gauges(snapshots, sensors)
        if not unused_gauges.empty:
            checks = read_sensors(unused_gauges.assign(check="yes"), snapshots)
            default_hotspots = unused_gauges.rename(columns={"channel": "name"})
    if settings.hotspots is None and default_hotspots is None:
        default_hotspots = _find_highest_variance_points(linear_snapshots)
    hotspots, hotspot_table = read_hotspots(settings.hotspots or default_hotspots, snapshots, settings.encoding)
    return Instrumentation(sensors, checks, hotspots, hotspot_table, extract_mesh(snapshots))


def _list_unused_campaign_gauges(snapshots: xr.Dataset, sensors: pd.DataFrame) -> pd.DataFrame:
    units = snapshots.point_units.to_series().drop(sensors.point)
    return pd.DataFrame({"channel": units.index, "point": units.index, "unit": units.to_numpy()})


def _find_highest_variance_points(snapshots: xr.Dataset) -> pd.DataFrame:
    """Return a hot-spot table with one row for each field."""
    stride = 1 + snapshots.sizes["event"] // _MAX_SEARCHED_EVENT_COUNT
    events = snapshots.isel(event=slice(None, None, stride))
    rows = []
    for field in list_field_names(snapshots):
        point = events[field].std("event").compute().idxmax("point").item()
        rows.append({"name": f"{field} at {point}", "field": field, "point": point})
    return pd.DataFrame(rows)
