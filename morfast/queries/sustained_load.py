"""The stored sustained load, and the posterior of readings that carry it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import MINUTE, Period
from morfast.queries.empty_periods import open_series_or_empty
from morfast.queries.models import ModelVersion
from morfast.queries.readings import get_times_ns, select_channel_values, slice_period
from morfast.store import Window
from morfast.store.series_metadata import SeriesName

if TYPE_CHECKING:
    from morfast.sensing.posterior.fields import Posterior


type LoadedReadings = tuple[xr.DataArray, xr.Dataset | None]
"""Readings of one conditioned window, and the result of `load_window_load` for it."""


@dataclass(frozen=True)
class ReadingMargins:
    """The readings before and after some frames, which inform their estimates and get none themselves."""

    before: Sequence[LoadedReadings] = ()
    after: Sequence[LoadedReadings] = ()

    def drop_loads(self) -> Self:
        """Return the margins without their sustained load."""
        return type(self)(*([(readings, None) for readings, _ in side] for side in (self.before, self.after)))


@dataclass(frozen=True)
class SustainedMetadata:
    """The metadata of a `sustained` window.

    Attributes:
        load_fingerprints: The fingerprint of the load in each conditioned window that has one, by the window's start.
        thermal_fingerprints: The same for the thermal stress.
        has_unresolved_load: Whether any change in the window may be either load or drift.
        state: The JSON form of the state that the next day continues.
        scale: The divisor of each sensor's levels in `state`, in the sensor's unit.
    """

    load_fingerprints: dict[int, str]
    thermal_fingerprints: dict[int, str]
    has_unresolved_load: bool
    state: dict[str, Any]
    scale: list[float]

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        summary = window.summary
        scale = summary.get("scale", [])
        return cls(dict(summary["loads"]), dict(summary["thermal"]), summary["unresolved"], summary["state"], scale)

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "loads": list(self.load_fingerprints.items()),
            "thermal": list(self.thermal_fingerprints.items()),
            "unresolved": self.has_unresolved_load,
            "state": self.state,
            "scale": self.scale,
        }


def list_sustained_windows(context: StructureContext, period: Period, model_fingerprint: str) -> list[Window]:
    """List the windows of the `sustained` series that overlap a period and were computed for one model."""
    windows = context.store.get_series(SeriesName.SUSTAINED).list_windows(period)
    return [window for window in windows if window.inputs["model"] == model_fingerprint]


def select_window_rows(day: xr.Dataset, window_period: Period) -> xr.Dataset:
    """Select the rows of a `sustained` window between which the frames of a conditioned window are interpolated."""
    return slice_period(day, window_period.add_margins(MINUTE, MINUTE))


def load_window_load(
    context: StructureContext, window_period: Period, model_version: ModelVersion
) -> xr.Dataset | None:
    """Load the sustained load of a conditioned window.

    Args:
        context: The structure.
        window_period: The period of the conditioned window.
        model_version: The model that the load must have been computed for.

    Returns:
        The rows of the `sustained` series, or None if the window has no sustained load.
    """
    for window in list_sustained_windows(context, window_period, model_version.fingerprint):
        if window_period.start in SustainedMetadata.from_window(window).load_fingerprints:
            day = context.store.get_series(SeriesName.SUSTAINED).load_window(window)
            return select_window_rows(day, window_period)
    return None


def interpolate_to_frames(rows: xr.DataArray, frames: xr.DataArray) -> np.ndarray:
    """Interpolate a variable of the `sustained` series, each row of which is the mean of a minute.

    Args:
        rows: The variable, on `time` and one other dimension.
        frames: An array whose `time` gives the frames.

    Returns:
        The values, shape (frame, other), in single precision.
    """
    origin_ns = get_times_ns(rows)[0]
    frame_times = get_times_ns(frames) - origin_ns
    row_times = get_times_ns(rows) - origin_ns + MINUTE // 2
    return np.array([np.interp(frame_times, row_times, column) for column in rows.values.T], np.float32).T


def predict_with_load(
    model_version: ModelVersion, windows: Sequence[LoadedReadings], adaptation: xr.Dataset, margins: ReadingMargins
) -> Posterior:
    """Return the posterior of conditioned readings plus their sustained load.

    Args:
        model_version: The model.
        windows: The readings of consecutive conditioned windows.
        adaptation: The adaptation of the intervals.
        margins: The readings around them.

    Returns:
        The posterior of the frames of `windows`, whose intervals allow for the drift that the load may include.
    """
    parts = [*margins.before, *windows, *margins.after]
    posterior = _predict_frames(model_version, parts, adaptation)
    if len(parts) == len(windows):
        return posterior
    start, count = (sum(readings.sizes["time"] for readings, _ in side) for side in (margins.before, windows))
    return posterior.isel(time=slice(start, start + count))


def _predict_frames(model_version: ModelVersion, windows: list[LoadedReadings], adaptation: xr.Dataset) -> Posterior:
    model = model_version.model
    loads = [load for _, load in windows if load is not None]
    if not loads:
        return model.predict(_concatenate_frames([readings for readings, _ in windows]), adaptation=adaptation)
    directions = loads[0]["direction"].values
    total_readings = []
    frame_loads = []
    drift_stds = []
    for readings, load in windows:
        values = select_channel_values(readings, model.channels)
        drift_std = np.zeros((len(values), len(directions)), np.float32)
        frame_load = np.zeros_like(values)
        if load is not None:
            frame_load = interpolate_to_frames(load["load"], readings)
            drift_std = interpolate_to_frames(load["load_std"], readings)
        total_readings.append(xr.DataArray(values + frame_load, {"time": readings.time, "channel": model.channels}))
        frame_loads.append(frame_load)
        drift_stds.append(drift_std)
    posterior = model.predict(_concatenate_frames(total_readings), adaptation=adaptation)
    return model.widen_for_sustained_load(
        posterior, np.concatenate(frame_loads), np.concatenate(drift_stds), directions
    )


def open_estimates(context: StructureContext, period: Period) -> xr.Dataset:
    """Open the estimates of a period lazily. Windows of 0.2.0 have no `sustained`, which is zero beside later ones."""
    estimates = open_series_or_empty(context, SeriesName.ESTIMATES, period)
    if "sustained" not in estimates:
        return estimates
    return estimates.assign(sustained=estimates["sustained"].fillna(0))


def _concatenate_frames(parts: list[xr.DataArray]) -> xr.DataArray:
    return xr.concat(parts, "time") if len(parts) > 1 else parts[0]
