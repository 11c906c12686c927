"""Snapshots: one variable per field, on the dimensions (event, point)."""

from os import PathLike

import numpy as np
import pandera.xarray as px
import xarray as xr

from morfast.errors import InputError
from morfast.schemas.validation import validate_data

SNAPSHOT_DIMS = ("event", "point")


def _is_finite(values: xr.DataArray) -> bool:
    return bool(np.isfinite(values.values).all())


def _create_coordinate(dim: str, *checks: px.Check) -> px.Coordinate:
    return px.Coordinate(dims=(dim,), required=False, checks=list(checks))


_POSITION = _create_coordinate("point", px.Check(_is_finite, error="x, y and z must be finite"))
COORDINATES_SCHEMA = px.DatasetSchema(
    coords={
        "point": _create_coordinate(
            "point", px.Check(lambda labels: labels.to_index().is_unique, error="point labels must not repeat")
        ),
        "variant": _create_coordinate("event"),
        **dict.fromkeys("xyz", _POSITION),
    }
)


def list_field_names(snapshots: xr.Dataset) -> list[str]:
    """Return the names of the variables that lie on (event, point)."""
    return [str(name) for name, values in snapshots.data_vars.items() if set(values.dims) == set(SNAPSHOT_DIMS)]


def validate_snapshots(
    snapshots: xr.Dataset, file: str | PathLike[str] | None = None, check_values: bool = True
) -> xr.Dataset:
    """Validate snapshots, and return them with labelled points and with every field on (event, point).

    Args:
        snapshots: The Dataset to validate.
        file: The file that it came from, for error messages.
        check_values: Whether to check that the fields are finite. The values of a lazy source are never read.
    """
    if not isinstance(snapshots, xr.Dataset):
        raise InputError(f"snapshots must be an xarray.Dataset, not {type(snapshots).__name__}", file)
    fields = list_field_names(snapshots)
    if not fields or not all(snapshots.sizes[dim] for dim in SNAPSHOT_DIMS):
        variables = ", ".join(f"{name}{dict(values.sizes)}" for name, values in list(snapshots.data_vars.items())[:8])
        raise InputError(f"no field has values on the dimensions (event, point); found {variables or 'nothing'}", file)
    if non_text_names := [name for name in fields if name not in snapshots]:
        snapshots = snapshots.rename({name: str(name) for name in snapshots.data_vars if str(name) in non_text_names})
    snapshots = snapshots.set_coords(
        [name for name in ("x", "y", "z", "variant") if name in set(snapshots) - {*fields}]
    )
    snapshots = snapshots.transpose(*SNAPSHOT_DIMS, ...)
    if "point" not in snapshots.coords:
        snapshots = snapshots.assign_coords(point=np.arange(snapshots.sizes["point"]))
    coordinates = {
        name: coordinate.variable.compute()
        for name, coordinate in snapshots.coords.items()
        if name in (COORDINATES_SCHEMA.coords or ()) and coordinate.ndim
    }
    validate_data(COORDINATES_SCHEMA, xr.Dataset(coords=coordinates), file)
    if check_values:
        for name in fields:
            _check_values(snapshots[name], file)
    return snapshots


def _check_values(field: xr.DataArray, file: str | PathLike[str] | None) -> None:
    if field.dtype.kind not in "fiu":
        raise InputError(f"holds {field.dtype}, not real numbers", file, f"field {field.name!r}")
    # xarray has no public test for this: an array opened without Dask has no chunks, and is lazy all the same.
    if not field.variable._in_memory:
        return
    for event, values in enumerate(field.values):
        if not np.isfinite(values).all():
            point = field.point.values[np.argmin(np.isfinite(values))]
            name = field.event.values[event]
            raise InputError("missing or infinite value", file, f"field {field.name!r}, event {name}, point {point}")
