"""Datasets for a period with no data, which have the variables of any other period and no rows."""

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.store.concatenation import create_empty_dataset
from morfast.store.series_metadata import SeriesName


def open_series_or_empty(context: StructureContext, series_name: SeriesName, period: Period) -> xr.Dataset:
    """Open a period of a series lazily.

    Args:
        context: The structure.
        series_name: The conditioned readings, the baseline, the regimes or the estimates.
        period: The period to open.

    Returns:
        The period. If it has no window, the last window without its rows, or else the schema's variables.
    """
    series = context.store.get_series(series_name)
    dataset = series.open_period(period)
    if dataset.data_vars:
        return dataset
    for window in reversed(series.list_windows()):
        template = series.open_window(window).to_dataset(lazy=True)
        if "time" in template.dims:
            return template.isel(time=slice(0))
    return _create_from_schema(series_name)


def open_readings_or_empty(context: StructureContext, period: Period) -> xr.Dataset:
    """Open the readings of `period` lazily. If it has none, the last channels of each rate have no rows."""
    readings = context.store.open_readings(period)
    if readings.data_vars:
        return readings
    units: dict[str, str] = {}
    for series in context.store.list_raw_series():
        units |= series.get_channel_units(series.list_windows()[-1])
    return create_empty_dataset().assign({name: ("time", np.empty(0), {"units": unit}) for name, unit in units.items()})


def _create_from_schema(series_name: SeriesName) -> xr.Dataset:
    # pandera is slow to import, and only a series that was never written needs it.
    from morfast.schemas import series as schemas

    schema = getattr(schemas, f"{series_name.name}_SCHEMA")
    names = [name for name, variable in schema.data_vars.items() if variable.required or name == "sustained"]
    dims = {name: schema.data_vars[name].dims for name in names}
    variables = {
        name: (dims[name], np.empty((0,) * len(dims[name]), schema.data_vars[name].dtype or float)) for name in names
    }
    coords = {name: (item.dims, np.empty(0, item.dtype or str)) for name, item in schema.coords.items()}
    return xr.Dataset(variables, coords)
