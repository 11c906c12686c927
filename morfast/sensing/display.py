"""What models and posteriors show in a notebook. Matplotlib is imported only by the functions that plot."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.notebook.html_tables import format_html_table, format_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from morfast.sensing.model import VirtualSensor
    from morfast.sensing.posterior.derived import DerivedPosterior
    from morfast.sensing.posterior.fields import LabelledResult, Posterior

MAX_SEARCH_POINT_COUNT = 64
"""The frame to map is the one with the largest magnitude at this many evenly spaced points."""


def format_model_html(model: VirtualSensor) -> str:
    """Summarise `model` as an HTML table."""
    rows = [
        ("Method", model.method),
        ("Channels", format_names(model.channels)),
        ("Fields", format_names(model.fields, model.units)),
        ("Points", f"{len(model.points):,}"),
        ("Coordinates", format_names(model.field_index.positions)),
        ("Look-around", f"{model.look_around_ns / 1e9:g} s"),
    ]
    return format_html_table("morfast model", rows)


def format_posterior_html(posterior: Posterior, caption: str = "morfast posterior") -> str:
    """Summarise the selection of `posterior` as an HTML table under `caption`, without decoding anything."""
    selection = posterior.selection
    times = np.atleast_1d(selection["time"].values)
    rows = [
        (
            "Frames",
            f"{len(times):,}"
            + (f", from {_format_frame(times[0])} to {_format_frame(times[-1])}" if len(times) else ""),
        )
    ]
    if posterior.combination_matrix is None:
        rows.append(("Fields", format_names(posterior.fields, posterior.field_index.units)))
        rows.append(("Points", format_names(np.atleast_1d(selection["point"].values))))
    else:
        rows.append(("Channels", format_names(np.atleast_1d(selection["channel"].values))))
    return format_html_table(caption, rows)


def plot_model(model: VirtualSensor, field: str | None) -> Figure:
    """Plot the posterior standard deviation of `field`, or of the first field, where each gauge reads its mean."""
    from morfast.notebook.plots import plot_points

    field = field or model.fields[0]
    coords = {"time": [0], "channel": model.channels}
    std = model.predict(xr.DataArray(model.get_sensor_prior().mean[None], coords))[field].std()[field].isel(time=0)
    return plot_points(std, None, f"Posterior standard deviation of {field} at the mean readings")


def plot_posterior(posterior: Posterior | DerivedPosterior, selection: xr.Dataset, interval: float) -> Figure:
    """Plot the series of a few points or of channels, or else a map of the frame with the largest response.

    Args:
        posterior: The posterior of one field, of channels or of a derived quantity.
        selection: Its selected coordinates.
        interval: The probability of a series' interval.

    Raises:
        InputError: If no frame or no point is selected.
    """
    from morfast.notebook.plots import MAX_PANEL_COUNT, format_label, plot_points, plot_series

    frame_count = selection["frame_index"].size
    if not (frame_count and selection["output_index"].size):
        raise InputError(f"there is nothing to plot in a selection of the dimensions {dict(selection.sizes)}")
    point_count = selection.sizes.get("point", 1)
    if point_count > MAX_PANEL_COUNT:
        if "time" in selection.dims:
            probes = posterior.isel(point=slice(None, None, -(-point_count // MAX_SEARCH_POINT_COUNT)))
            posterior = posterior.isel(time=int(abs(_get_array(probes.mean())).max("point").values.argmax()))
        mean = _get_array(posterior.mean())
        std = _get_array(posterior.std()).assign_attrs(mean.attrs)
        return plot_points(mean, std, f"{mean.name} at {_format_frame(mean['time'].values)}")

    bounds = _get_array(posterior.quantile([(1 - interval) / 2, (1 + interval) / 2]))
    mean = _get_array(posterior.mean())
    low, high = (bounds.isel(quantile=index, drop=True) for index in range(2))
    series = xr.Dataset({"low": low, "mean_low": mean, "mean_high": mean, "high": high})
    dim = "channel" if "channel" in series.coords else "point"
    series = series.expand_dims([name for name in ("time", dim) if name not in series.dims])
    prefix = "" if dim == "channel" else f"{mean.name} at point "
    panels = {
        format_label(f"{prefix}{label}", mean.attrs.get("units")): series.isel({dim: index})
        for index, label in enumerate(series[dim].values)
    }
    return plot_series(panels, f"Posterior mean and {interval:.0%} interval")


def _format_frame(label: np.ndarray) -> str:
    is_time = np.asarray(label).dtype.kind == "M"
    return str(np.datetime_as_string(label, "ms", "UTC")) if is_time else f"frame {label}"


def _get_array(result: LabelledResult) -> xr.DataArray:
    return next(iter(result.values())) if isinstance(result, xr.Dataset) else result.rename("Estimate")
