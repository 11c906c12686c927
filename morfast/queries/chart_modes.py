"""The series and tables of the report's Vibration section."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.modal.identification import identify_array_modes
from morfast.periods import DAY, MINUTE, Period
from morfast.queries.modes import interpolate_spectrum, load_last_record, load_spectrogram, load_vibration_levels
from morfast.queries.paired_modes import load_paired_modes
from morfast.queries.readings import get_times_ns
from morfast.report.modal_view import VibrationView, WindowIdentification
from morfast.report.timeline import BinnedMean, BinnedReducer, Timeline
from morfast.report.view_models import MAX_CHARTED

MAX_VIBRATION_BIN_COUNT = 240
"""The spectrogram has up to 576 values of 2.7 bytes in each bin, which determines the size of the section."""
SPECTROGRAM_MARGIN = 2.0
"""The spectrogram spans the modes' frequencies, and this factor beyond each end."""

_CHUNK_NS = 30 * DAY
_PAIR_COLUMNS = ("computed_frequency", "frequency_difference", "computed_mac")


def load_vibration_view(context: StructureContext, period: Period, intervals: Sequence[Period]) -> VibrationView | None:
    """Load the data of the Vibration section.

    Args:
        context: The structure.
        period: The period of the charts.
        intervals: The intervals of the time axis.

    Returns:
        The view, or None if the period has no window of vibration.
    """
    levels = load_vibration_levels(context, period)
    if not levels["rms"].notnull().any():
        return None
    modes = load_paired_modes(context, period)
    times_ns = get_times_ns(levels)
    timeline = Timeline.from_intervals(intervals, MAX_VIBRATION_BIN_COUNT, _choose_step_ns(context, times_ns))
    tracks = BinnedMean(timeline)
    tracks.add_values(get_times_ns(modes), modes["mode"].values.tolist(), modes["frequency"].values)
    level_table = _tabulate_levels(levels)
    charted_levels = levels.sel(channel=level_table.index[:MAX_CHARTED].tolist())
    return VibrationView(
        timeline=timeline,
        modes=_tabulate_modes(modes),
        levels=level_table,
        tracks=tracks.to_dataframe(),
        spectrogram=_load_binned_spectrogram(context, timeline, times_ns, modes["reference_frequency"].values),
        shapes=_scale_shapes_by_unit(modes["shape"]),
        rms=_compute_bin_maxima(timeline, charted_levels["rms"]),
        peak=_compute_bin_maxima(timeline, charted_levels["peak"]),
        last_identification=_identify_last_window(context, period),
    )


def _choose_step_ns(context: StructureContext, times_ns: np.ndarray) -> int:
    """Choose the usual time between windows, so that a logger that records in bursts leaves no empty bins."""
    window_ns = context.settings.modes.window_minutes * MINUTE
    spacing_ns = np.median(np.diff(times_ns)) if len(times_ns) > 1 else window_ns
    return window_ns * max(round(spacing_ns / window_ns), 1)


def _tabulate_modes(modes: xr.Dataset) -> pd.DataFrame:
    frequency = modes["frequency"].to_pandas()
    columns = {
        "reference_frequency": modes["reference_frequency"].values,
        "frequency": frequency.median(),
        "lowest_frequency": frequency.min(),
        "highest_frequency": frequency.max(),
        "damping_ratio": modes["damping_ratio"].to_pandas().median(),
        "windows": frequency.count(),
        "identified_fraction": frequency.notna().mean(),
    }
    pairs = {name: modes[name].values if name in modes else np.nan for name in _PAIR_COLUMNS}
    return pd.DataFrame(columns | pairs, frequency.columns)


def _tabulate_levels(levels: xr.Dataset) -> pd.DataFrame:
    rms, peak = levels["rms"].to_pandas(), levels["peak"].to_pandas()
    is_over_limit = (levels["rms"] > levels["rms_limit"]) | (levels["peak"] > levels["peak_limit"])
    columns = {
        "units": levels["units"].values,
        "windows": rms.count(),
        "median_rms": rms.median(),
        "max_rms": rms.max(),
        "rms_limit": levels["rms_limit"].values,
        "max_peak": peak.max(),
        "peak_limit": levels["peak_limit"].values,
        "windows_over_limit": is_over_limit.sum("time").values,
    }
    table = pd.DataFrame(columns, rms.columns)
    table["utilisation"] = np.fmax(table.max_rms / table.rms_limit, table.max_peak / table.peak_limit)
    return table.sort_values(["utilisation", "units", "max_peak"], ascending=[False, True, False])


def _scale_shapes_by_unit(shapes: xr.DataArray) -> pd.DataFrame:
    """Scale each unit separately, since the numbers of one may be a million times those of another."""
    by_channel = shapes.to_pandas().T
    return (by_channel / by_channel.abs().groupby(shapes["units"].values).transform("max")).T


def _compute_bin_maxima(timeline: Timeline, values: xr.DataArray) -> pd.DataFrame:
    reducer = BinnedReducer(timeline, np.fmax)
    reducer.add_values(values["time"].values.astype(np.int64), values["channel"].values.tolist(), values.values)
    return reducer.to_dataframe()


def _load_binned_spectrogram(
    context: StructureContext, timeline: Timeline, times_ns: np.ndarray, mode_frequencies: np.ndarray
) -> pd.DataFrame:
    """Average the spectra at `times_ns` in each bin, a chunk at a time, on the frequencies of the latest."""
    means = BinnedMean(timeline)
    frequencies = np.empty(0)
    period = Period(int(times_ns[0]), int(times_ns[-1]) + 1)
    for chunk in reversed(period.list_windows(_CHUNK_NS)):
        spectra = load_spectrogram(context, chunk.clip_to(period))
        if not spectra.size:
            continue
        chunk_frequencies = spectra["spectrum_frequency"].values
        frequencies = frequencies if len(frequencies) else chunk_frequencies
        rows = np.array([interpolate_spectrum(row, chunk_frequencies, frequencies) for row in spectra.values])
        decibels = 10 * np.log10(np.where(rows > 0, rows, np.nan))
        means.add_values(spectra["time"].values.astype(np.int64), list(map(str, range(len(frequencies)))), decibels)
    spectrogram = means.to_dataframe().set_axis(frequencies, axis="columns").dropna(axis="columns", how="all")
    if not len(mode_frequencies):
        return spectrogram
    return spectrogram.loc[:, mode_frequencies.min() / SPECTROGRAM_MARGIN : mode_frequencies.max() * SPECTROGRAM_MARGIN]


def _identify_last_window(context: StructureContext, period: Period) -> WindowIdentification | None:
    """Identify the last window again, because the store keeps a window's modes but not its poles."""
    record = load_last_record(context, period)
    if record is None:
        return None
    modes = identify_array_modes(record.values, record.rate_hz, context.settings.modes.max_frequency)
    return WindowIdentification(record.period, modes)
