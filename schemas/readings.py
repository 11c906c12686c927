"""A block of readings, as a logger file gives it to the store."""

import numpy as np
import pandera.xarray as pa
import xarray as xr
from pandera.config import ValidationDepth, config_context

from morfast.schemas.validation import validate_data


def _has_increasing_times(block: xr.Dataset) -> bool:
    return bool((np.diff(block.variables["time"].values) > 0).all())


def _has_expected_dtypes(block: xr.Dataset) -> bool:
    dtypes = {"reading": np.float64, "time": np.int64, "timestamp": np.int64, "ordinal": np.int64}
    return all(block.variables[name].dtype == expected for name, expected in dtypes.items())


# pandera's own checks of variables import Dask, and take longer than parsing a small file does.
READINGS_SCHEMA = pa.DatasetSchema(
    checks=[
        pa.Check(_has_expected_dtypes, error="every sample needs a number, a time, a timestamp and an ordinal"),
        pa.Check(_has_increasing_times, error="more rows share a timestamp than can be given distinct times"),
        pa.Check(lambda block: block.attrs["step_ns"] > 0, error="the sampling step must be at least 1 ns"),
    ],
)


def validate_readings(
    values: np.ndarray, times: np.ndarray, timestamps: np.ndarray, ordinals: np.ndarray, step_ns: int
) -> None:
    """Validate one block of readings before it is stored.

    Args:
        values: The readings, shape (channel, row).
        times: Each row's interpolated time in nanoseconds, shape (row,).
        timestamps: Each row's logged time in nanoseconds, shape (row,).
        ordinals: Each row's position among those that share its timestamp, shape (row,).
        step_ns: The nominal sampling step.
    """
    row_arrays = {"time": times, "timestamp": timestamps, "ordinal": ordinals}
    # Without the fast path, xarray imports Dask and pint to check the array's type, which slows every small ingest.
    variables = {name: xr.Variable("row", array, fastpath=True) for name, array in row_arrays.items()}
    variables["reading"] = xr.Variable(("channel", "row"), values, fastpath=True)
    with config_context(validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        validate_data(READINGS_SCHEMA, xr.Dataset(variables, attrs={"step_ns": step_ns}))
