"""The stored modes, vibration levels and spectra."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.modal.track_state import Track, TrackerState
from morfast.periods import Period
from morfast.queries.mode_readings import VibrationReader, VibrationRecord
from morfast.queries.mode_windows import plan_identifications
from morfast.schemas.modes import LEVEL_NAMES, TRACKED_VARIABLES
from morfast.settings.trends import resolve_patterns
from morfast.store import Window
from morfast.store.concatenation import select_period
from morfast.store.mode_metadata import ModesMetadata, deserialise_tracker_state
from morfast.store.series_metadata import SeriesName


def load_modes(context: StructureContext, period: Period) -> xr.Dataset:
    """Load the modes that are tracked at the end of a period.

    Args:
        context: The structure.
        period: The period to load.

    Returns:
        `TRACKED_VARIABLES` on (time, mode), which are NaN where a window did not identify a mode. The modes
        are in order of `reference_frequency`. `shape`, on (mode, channel), is in the channels' `units`, and its largest
        entry is 1. A period with no window has no rows and no modes.
    """
    series = context.store.get_series(SeriesName.MODE_TRACKS)
    windows = series.list_windows(period)
    state = load_tracker_state(context, windows[-1]) if windows else TrackerState()
    tracks = list_named_tracks(state)
    names = np.array([track.name for track in tracks], str)
    days = [series.load_window(window, TRACKED_VARIABLES) for window in windows]
    rows = _concatenate_rows(days, period, TRACKED_VARIABLES, "mode", names)
    modes = rows.assign(reference_frequency=("mode", [track.reference_hz for track in tracks]))
    for name in ("frequency", "frequency_std", "reference_frequency"):
        modes[name].attrs["units"] = "Hz"
    return modes.assign(shape=build_shapes(state, tracks))


def load_vibration_levels(context: StructureContext, period: Period) -> xr.Dataset:
    """Load `rms` and `peak` on (time, channel), with `units`, `rms_limit` and `peak_limit` (NaN if none) by channel."""
    series = context.store.get_series(SeriesName.MODE_TRACKS)
    days = [series.load_window(window, LEVEL_NAMES) for window in series.list_windows(period)]
    units = {name: unit for day in days for name, unit in zip(day.channel.values, day.units.values, strict=True)}
    channels = sorted(units)
    levels = _concatenate_rows(days, period, LEVEL_NAMES, "channel", np.array(channels, str))
    limits = resolve_patterns(context.settings.modes.comfort, channels)
    for name in LEVEL_NAMES:
        values = [getattr(limits[channel], name) if channel in limits else None for channel in channels]
        levels[f"{name}_limit"] = ("channel", np.array(values, float))
    return levels.assign_coords(units=("channel", np.array([units[channel] for channel in channels], str)))


def load_spectrogram(context: StructureContext, period: Period) -> xr.DataArray:
    """Load the first singular value of each window's spectrum at the fastest rate, on (time, spectrum_frequency)."""
    series = context.store.get_series(SeriesName.MODE_TRACKS)
    days = [select_period(series.load_window(window, ["spectrum"]), period) for window in series.list_windows(period)]
    days = [day for day in days if day.sizes["time"]]
    frequencies = days[-1]["spectrum_frequency"].values if days else np.empty(0)
    times = np.concatenate([np.empty(0, "datetime64[ns]"), *(day["time"].values for day in days)])
    rows = [
        interpolate_spectrum(row, day["spectrum_frequency"].values, frequencies)
        for day in days
        for row in day["spectrum"].values
    ]
    coords = {"time": times, "spectrum_frequency": frequencies}
    return xr.DataArray(np.array(rows, np.float32).reshape(len(times), len(frequencies)), coords, name="spectrum")


def load_last_record(context: StructureContext, period: Period) -> VibrationRecord | None:
    """Load the readings, at the fastest rate, of the last window of a period that has modes, if there is one."""
    windows = context.store.get_series(SeriesName.MODES).list_windows(period)
    window = next((item for item in reversed(windows) if ModesMetadata.from_window(item).mode_count), None)
    plans = plan_identifications(context, window.period) if window else []
    return next(VibrationReader(context).iter_records(plans[0]), None) if plans else None


def load_tracker_state(context: StructureContext, window: Window) -> TrackerState:
    """Load the state after a `mode_tracks` window."""
    group = context.store.get_series(SeriesName.MODE_TRACKS).open_window(window)
    return deserialise_tracker_state(deepcopy(group.attrs["state"]))


def list_named_tracks(state: TrackerState) -> list[Track]:
    """List the tracks that are modes and not candidates, in order of their reference frequency."""
    return sorted((track for track in state.tracks if track.name), key=lambda track: track.reference_hz)


def build_shapes(state: TrackerState, tracks: Sequence[Track]) -> xr.DataArray:
    """Return the shapes of tracks on (mode, channel), in the channels' `units`, each with a largest entry of 1."""
    channels = sorted({channel for track in tracks for channel in track.shape})
    units = [state.units[channel] for channel in channels]
    shapes = np.array([[track.shape.get(channel, np.nan) for channel in channels] for track in tracks])
    shapes = shapes.reshape(len(tracks), len(channels)) * [state.scales[unit] for unit in units]
    for shape in shapes:
        shape /= shape[np.nanargmax(np.abs(shape))]
    coords = {
        "mode": np.array([track.name for track in tracks], str),
        "channel": np.array(channels, str),
        "units": ("channel", np.array(units, str)),
    }
    return xr.DataArray(shapes, coords, ("mode", "channel"))


def interpolate_spectrum(values: np.ndarray, frequencies: np.ndarray, target_frequencies: np.ndarray) -> np.ndarray:
    """Move a spectrum to the frequencies of another sampling rate. It is NaN beyond its own."""
    if np.array_equal(frequencies, target_frequencies):
        return values
    return np.interp(target_frequencies, frequencies, values, left=np.nan, right=np.nan)


def _concatenate_rows(
    days: Sequence[xr.Dataset], period: Period, names: Sequence[str], dim: str, labels: np.ndarray
) -> xr.Dataset:
    """Concatenate variables on (time, `dim`), with the given labels along `dim`."""
    times = np.concatenate([np.empty(0, "datetime64[ns]"), *(day["time"].values for day in days)])
    values = np.full((len(names), len(times), len(labels)), np.nan)
    start = 0
    for day in days:
        rows = slice(start, start + day.sizes["time"])
        indices = day.indexes[dim].get_indexer(labels)
        values[:, rows, indices >= 0] = [day.variables[name].values[:, indices[indices >= 0]] for name in names]
        start = rows.stop
    variables = {name: (("time", dim), array) for name, array in zip(names, values, strict=True)}
    return select_period(xr.Dataset(variables, {"time": times, dim: labels}), period)
