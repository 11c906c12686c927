"""The stored trends."""

import numpy as np
import xarray as xr
from scipy.special import ndtri

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.store.series_metadata import SeriesName

ROW_VARIABLES = ("observed", "expected", "std", "environmental", "environmental_std")


def load_trend_rows(context: StructureContext, period: Period) -> xr.Dataset:
    """Load the rows of a period for every channel, including the environment channels.

    Args:
        context: The structure.
        period: The period to load.

    Returns:
        `ROW_VARIABLES` on (time, channel), with the coordinates `units`, `is_environment` and `main_environment`.
        `environmental` is `expected` without creep and shared factors. An empty period has no rows.
    """
    rows = context.store.get_series(SeriesName.TRENDS).load_period(period)
    if "observed" in rows:
        # Windows with different channels are joined through NaN, which loses the type.
        return rows.assign_coords(is_environment=rows["is_environment"].astype(bool))
    no_text = ("channel", np.array([], str))
    return xr.Dataset(
        {name: (("time", "channel"), np.empty((0, 0))) for name in ROW_VARIABLES},
        {
            "time": np.array([], "datetime64[ns]"),
            "channel": no_text,
            "units": no_text,
            "is_environment": ("channel", np.array([], bool)),
            "main_environment": no_text,
        },
    )


def load_trends(context: StructureContext, period: Period) -> xr.Dataset:
    """Load `observed`, `expected`, `lower` and `upper` on (time, channel), for the structural channels.

    Args:
        context: The structure, whose `interval` is the probability between `lower` and `upper`.
        period: The period to load.
    """
    rows = load_trend_rows(context, period)
    rows = rows.isel(channel=~rows["is_environment"].values).drop_vars("is_environment")
    rows = rows.isel(time=rows["observed"].notnull().any("channel").values)
    half_width = ndtri((1 + context.settings.interval) / 2) * rows["std"]
    bounds = {"lower": rows["expected"] - half_width, "upper": rows["expected"] + half_width}
    return rows[["observed", "expected"]].assign(bounds)
