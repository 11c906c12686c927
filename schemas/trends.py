"""The structure of a window of the `trends` series. Every name here is part of the store format."""

import numpy as np
import pandera.xarray as pa

_ROW_DIMS = ("time", "channel")

TRENDS_SCHEMA = pa.DatasetSchema(
    {
        "observed": pa.DataVar(dtype=np.float64, dims=_ROW_DIMS, nullable=True),
        "expected": pa.DataVar(dtype=np.float64, dims=_ROW_DIMS, nullable=True),
        "std": pa.DataVar(dtype=np.float32, dims=_ROW_DIMS, nullable=True),
        "environmental": pa.DataVar(dtype=np.float64, dims=_ROW_DIMS, nullable=True),
        "environmental_std": pa.DataVar(dtype=np.float32, dims=_ROW_DIMS, nullable=True),
    },
    {
        "time": pa.Coordinate(dtype=np.dtype("datetime64[ns]"), dims=("time",), nullable=True),
        "channel": pa.Coordinate(dims=("channel",), nullable=True),
        "units": pa.Coordinate(dims=("channel",), nullable=True),
        "is_environment": pa.Coordinate(dtype=np.bool_, dims=("channel",), nullable=True),
        "main_environment": pa.Coordinate(dims=("channel",), nullable=True),
    },
    strict=True,
    strict_coords=True,
)
