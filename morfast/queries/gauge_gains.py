"""The stored gauge gains. Each window of `gains` covers a segment of a reference period, and applies from its end."""

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.sensing.adaptation.gain_versions import join_gain_versions
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import SeriesName

_ADAPTATION_VARIABLES = ["gauge_gain", "gauge_gain_std"]


def list_gain_windows(context: StructureContext, period: Period) -> list[Window]:
    """List the windows of the `gains` series that apply at some time in a period."""
    windows = context.store.get_series(SeriesName.GAINS).list_windows()
    ended = [window for window in windows if window.period.end < period.end]
    ended_before_count = sum(window.period.end <= period.start for window in ended)
    return ended[max(ended_before_count - 1, 0) :]


def fingerprint_gains(context: StructureContext, period: Period) -> dict[str, str]:
    """Return the input `gains` of a result that uses the readings of a period, or no input if no gains apply."""
    fingerprints = [(window.period, window.fingerprint) for window in list_gain_windows(context, period)]
    return {"gains": compute_fingerprint(fingerprints)} if fingerprints else {}


def load_gauge_gains(context: StructureContext, period: Period) -> xr.Dataset:
    """Load the gains that apply in a period as variables of an adaptation. The Dataset is empty if none do."""
    windows = list_gain_windows(context, period)
    series = context.store.get_series(SeriesName.GAINS)
    versions = [series.load_window(window, _ADAPTATION_VARIABLES) for window in windows]
    return join_gain_versions(versions, np.array([window.period.end for window in windows], np.int64))
