"""Gauge gains as part of an adaptation: versions on `gain_time`, each of which applies until the next one starts."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from morfast.periods import MINUTE
from morfast.sensing.adaptation.gauge_gains import MIN_FRAMES, GaugeGains
from morfast.sensing.parallel import split_into_chunks
from morfast.sensing.posterior.observations import find_start_rows

MAX_CHUNK_FRAMES = 4096


def create_gain_version(estimate: GaugeGains, channels: list[str]) -> xr.Dataset:
    """Return `gauge_gain` on (gain_time, channel) and `gauge_gain_std`, as one version that applies at all times."""
    variables = {
        "gauge_gain": (("gain_time", "channel"), estimate.gains[None]),
        "gauge_gain_std": ("gain_time", [estimate.error_std]),
    }
    return xr.Dataset(variables, {"channel": channels})


def join_gain_versions(versions: Sequence[xr.Dataset], starts_ns: np.ndarray) -> xr.Dataset:
    """Join results of `create_gain_version` that apply from the ascending `starts_ns`. None give an empty Dataset."""
    if not versions:
        return xr.Dataset()
    return xr.concat(versions, "gain_time").assign_coords(gain_time=starts_ns.astype("datetime64[ns]"))


def apply_gauge_gains(
    values: np.ndarray, time_keys: np.ndarray, unloaded: np.ndarray, adaptation: xr.Dataset | None, exponent: int = -1
) -> None:
    """Divide each reading's response by its gauge's gain, in place.

    Args:
        values: The readings in the fields' units, shape (frame, channel).
        time_keys: The time of each frame, shape (frame,).
        unloaded: The readings under no load, shape (channel,), which a gain does not change.
        adaptation: The adaptation. Nothing changes if it has no gains, or in frames before their first version.
        exponent: The power of the gain by which the response is multiplied. With 1 a correction is undone.
    """
    if adaptation is None or "gauge_gain" not in adaptation:
        return
    factors = np.insert(adaptation["gauge_gain"].values, 0, 1, axis=0) ** exponent
    rows = find_start_rows(adaptation, "gain_time", time_keys)
    for chunk in split_into_chunks(len(values), MAX_CHUNK_FRAMES):
        values[chunk] += (values[chunk] - unloaded) * (factors[rows[chunk]] - 1)


def list_version_starts(history_times_ns: np.ndarray, query_times_ns: np.ndarray) -> np.ndarray:
    """List the whole minutes at which the gains are estimated from all earlier history.

    They are the minute of the first query, and then each one by which the history has doubled, up to the last query.
    """
    minutes_ns = np.unique(query_times_ns - query_times_ns % MINUTE)
    frame_counts = np.searchsorted(np.sort(history_times_ns), minutes_ns)
    starts_ns = []
    required_count = MIN_FRAMES
    while (index := np.searchsorted(frame_counts, required_count)) < len(minutes_ns):
        starts_ns.append(minutes_ns[index])
        required_count = 2 * frame_counts[index]
    return np.array(starts_ns, np.int64)
