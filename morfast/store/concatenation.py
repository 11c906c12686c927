"""Concatenation of windows along time."""

from collections.abc import Hashable, Iterable, Mapping
from functools import reduce
from operator import or_

import numpy as np
import xarray as xr

from morfast.periods import Period
from morfast.signals.unit_changes import find_rescaling

_SCALED_VARIABLES = frozenset({"baseline", "response", "flagged_response", "logged_range", "frame_range"})


def create_empty_dataset() -> xr.Dataset:
    """Create a Dataset with an empty `time` coordinate and no variables."""
    return xr.Dataset(coords={"time": np.array([], "datetime64[ns]")})


def concatenate_windows(windows: Iterable[xr.Dataset], period: Period) -> xr.Dataset:
    """Concatenate windows along time, with an outer join on their other dimensions.

    Args:
        windows: The windows, in order of time. Those with no `time` dimension are skipped.
        period: The period to which the result is limited.

    Returns:
        A Dataset in which a label that a window lacks is NaN there, or zero in flags and counts. Variables that do not
        depend on time, such as units, come from the last window that has them, and readings are converted to those.
    """
    parts = [select_period(window, period) for window in windows if "time" in window.dims]
    if not parts:
        return create_empty_dataset()
    if len(parts) == 1:
        return parts[0]
    labels = _collect_differing_labels(parts)
    fill_values = _collect_integer_fill_values(parts)
    time_dependent = xr.concat(
        [_reindex_dataset(_drop_constants(part), labels, fill_values) for part in _convert_units(parts)],
        "time",
        data_vars="minimal",
        coords="minimal",
        compat="override",
        fill_value=fill_values,
        join="override",
    )
    merged = time_dependent.merge(_combine_constants(parts, labels), compat="override", join="override")
    return merged.assign_attrs(parts[-1].attrs)


def _convert_units(parts: list[xr.Dataset]) -> list[xr.Dataset]:
    """Convert conditioned windows to each channel's last unit, which differs after a logger was programmed anew."""
    if not all("units" in part.coords and part["units"].dims == ("channel",) for part in parts):
        return parts
    units_by_part = [
        dict(zip(part["channel"].values.tolist(), part["units"].values.tolist(), strict=True)) for part in parts
    ]
    last_units = reduce(or_, units_by_part)
    converted_parts = []
    for part, units in zip(parts, units_by_part, strict=True):
        if not units.items() <= last_units.items():
            conversions = np.array([find_rescaling(unit, last_units[name]) or (1, 0) for name, unit in units.items()])
            factors, offsets = (xr.Variable("channel", column) for column in conversions.T)
            for name in _SCALED_VARIABLES.intersection(part.data_vars):
                converted = part[name] * factors + (offsets if name == "baseline" else 0)
                part = part.assign({name: converted.astype(part[name].dtype).assign_attrs(part[name].attrs)})
        converted_parts.append(part)
    return converted_parts


def select_period(dataset: xr.Dataset, period: Period) -> xr.Dataset:
    """Select the rows of a Dataset that lie in a period.

    Args:
        dataset: A Dataset with a `time` coordinate, which need not be sorted.
        period: The period to select.
    """
    times_ns = dataset["time"].values.view(np.int64)
    is_inside = (times_ns >= period.start) & (times_ns < period.end)
    return dataset if is_inside.all() else dataset.isel(time=np.flatnonzero(is_inside))


def _drop_constants(part: xr.Dataset) -> xr.Dataset:
    """Drop the variables that do not depend on time, except for the dimensions' labels."""
    names = [name for name, variable in part.variables.items() if "time" not in variable.dims and name not in part.dims]
    return part.drop_vars(names)


def _combine_constants(parts: list[xr.Dataset], labels: Mapping[str, list[object]]) -> xr.Dataset:
    sources = reversed(parts) if labels else parts[-1:]
    combined = reduce(xr.Dataset.combine_first, [part.drop_dims("time").reset_coords() for part in sources])
    constants = _reindex_dataset(combined, labels, {})
    coordinate_names = {name for part in parts for name in part.coords}
    return constants.set_coords([name for name in constants if name in coordinate_names])


def _reindex_dataset(
    dataset: xr.Dataset, labels: Mapping[str, list[object]], fill_values: Mapping[Hashable, object]
) -> xr.Dataset:
    indexers = {dimension: values for dimension, values in labels.items() if dimension in dataset.dims}
    return dataset.reindex(indexers, fill_value=fill_values) if indexers else dataset


def _collect_integer_fill_values(parts: list[xr.Dataset]) -> dict[Hashable, object]:
    """Return a zero for each integer or boolean variable, which NaN would convert to floats."""
    return {
        name: variable.dtype.type(0)
        for part in parts
        for name, variable in part.variables.items()
        if variable.dtype.kind in "iub"
    }


def _collect_differing_labels(parts: list[xr.Dataset]) -> dict[str, list[object]]:
    """Return the union of the labels, in order of first appearance, of each dimension that differs between windows."""
    labels = {}
    dimensions = {str(dimension) for part in parts for dimension in part.xindexes}
    for dimension in dimensions - {"time"}:
        label_lists = [part[dimension].values.tolist() for part in parts if dimension in part.xindexes]
        if any(label_list != label_lists[0] for label_list in label_lists):
            labels[dimension] = list(dict.fromkeys(label for label_list in label_lists for label in label_list))
    return labels
