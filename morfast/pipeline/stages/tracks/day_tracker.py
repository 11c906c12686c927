"""Computes the windows of the `mode_tracks` series."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.modal.track_state import TrackerState
from morfast.modal.tracking import Hit, WindowModes, track_window
from morfast.pipeline.jobs import Job
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.mode_windows import TrackingStep
from morfast.queries.modes import interpolate_spectrum, load_tracker_state
from morfast.schemas.modes import LEVEL_NAMES, MODAL_PARAMETERS, TRACKED_VARIABLES
from morfast.store import compute_fingerprint
from morfast.store.mode_metadata import ModesMetadata, StoredLoss, TracksMetadata, serialise_tracker_state
from morfast.store.series_metadata import SeriesName


def publish_tracked_day(context: StructureContext, step: TrackingStep) -> None:
    """Track the windows of one day, and publish the result with the state after it."""
    state = load_tracker_state(context, step.previous) if step.previous else TrackerState()
    state.losses = [loss for loss in state.losses if loss.cleared_ns is None]
    series = context.store.get_series(SeriesName.MODES)
    references = context.settings.list_reference_periods()
    windows = {}
    for source in step.sources:
        if (time_ns := ModesMetadata.from_window(source).time_ns) is not None:
            windows[time_ns] = series.load_window(source)
    hits = [track_window(state, _convert_window(*item), references) for item in windows.items()]

    datasets = list(windows.values())
    stored_state = serialise_tracker_state(state)
    dataset = _tabulate_modes(datasets, hits).merge(_tabulate_vibration(datasets))
    dataset = dataset.assign_coords(time=np.array(list(windows), "datetime64[ns]")).assign_attrs(state=stored_state)
    metadata = TracksMetadata(
        state_fingerprint=compute_fingerprint(stored_state),
        frequencies_fingerprint=compute_fingerprint(dataset[["frequency"]].drop_attrs()),
        losses=[StoredLoss(loss.name, loss.onset_ns, loss.raised_ns, loss.cleared_ns) for loss in state.losses],
        max_levels={name: _find_maxima(dataset[name]) for name in LEVEL_NAMES},
    )
    publish_window(context, SeriesName.MODE_TRACKS, Job(step.period, step.inputs), dataset, metadata)


def _find_maxima(levels: xr.DataArray) -> dict[str, float]:
    return pd.DataFrame(levels.values, columns=levels["channel"].values).max().dropna().to_dict()


def _get_units(window: xr.Dataset) -> dict[str, str]:
    return dict(zip(window.variables["channel"].values.tolist(), window.variables["units"].values, strict=True))


def _convert_window(time_ns: int, window: xr.Dataset) -> WindowModes:
    arrays = (window.variables[name].values for name in ("rms", "frequency", "frequency_std", "shape"))
    return WindowModes(time_ns, _get_units(window), *arrays)


def _tabulate_modes(windows: Sequence[xr.Dataset], hits: Sequence[list[Hit]]) -> xr.Dataset:
    """Tabulate the tracks that have a name at the end of the day, with their earlier hits as candidates."""
    names = sorted({hit.track.name for window_hits in hits for hit in window_hits} - {""})
    values = np.full((len(TRACKED_VARIABLES), len(windows), len(names)), np.nan)
    for row, (window, window_hits) in enumerate(zip(windows, hits, strict=True)):
        parameters = np.array([window.variables[name].values for name in MODAL_PARAMETERS])
        for track, mode_index, mac in window_hits:
            if track.name:
                values[:, row, names.index(track.name)] = [*parameters[:, mode_index], mac]
    variables = {name: (("time", "mode"), array) for name, array in zip(TRACKED_VARIABLES, values, strict=True)}
    return xr.Dataset(variables, {"mode": np.array(names, str)})


def _tabulate_vibration(windows: Sequence[xr.Dataset]) -> xr.Dataset:
    """Tabulate the levels, and the first singular value of the spectrum on the frequencies of the last window."""
    units = dict(sorted(pair for window in windows for pair in _get_units(window).items()))
    channels = pd.Index(list(units))
    frequencies = windows[-1]["spectrum_frequency"].values if windows else np.empty(0)
    levels = np.full((len(LEVEL_NAMES), len(windows), len(units)), np.nan)
    spectra = np.empty((len(windows), len(frequencies)), np.float32)
    for row, window in enumerate(windows):
        arrays = window.variables
        levels[:, row, channels.get_indexer(arrays["channel"].values)] = [arrays[name].values for name in LEVEL_NAMES]
        spectrum = arrays["spectrum"].values[:, 0]
        spectra[row] = interpolate_spectrum(spectrum, arrays["spectrum_frequency"].values, frequencies)
    variables = {name: (("time", "channel"), array) for name, array in zip(LEVEL_NAMES, levels, strict=True)}
    coords = {
        "channel": np.array(list(units), str),
        "units": ("channel", np.array(list(units.values()), str)),
        "spectrum_frequency": frequencies,
    }
    return xr.Dataset({**variables, "spectrum": (("time", "spectrum_frequency"), spectra)}, coords)
