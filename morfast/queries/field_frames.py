"""The frames of stored estimates around an instant, and a quantity's statistics in them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import DAY, Period
from morfast.queries.field_quantities import FieldQuantity
from morfast.queries.models import ModelVersion
from morfast.queries.posterior import get_model_of_estimates, load_posterior
from morfast.queries.readings import get_times_ns
from morfast.store import Window
from morfast.store.series_metadata import FrameExtent, SeriesName

if TYPE_CHECKING:
    from morfast.sensing.posterior.fields import Posterior


@dataclass(frozen=True)
class FrameSelection:
    """Frames whose estimates come from one model.

    Attributes:
        model_version: That model.
        times_ns: The frames' times, shape (frame,).
        gauge_counts: The number of readings in each frame. Where it is 0 the estimate is the prior.
        index: The index of the frame that is nearest to the requested time.
    """

    model_version: ModelVersion
    times_ns: np.ndarray
    gauge_counts: np.ndarray
    index: int

    def load_posterior(self, context: StructureContext) -> Posterior:
        """Load the posterior of these frames of the structure `context`, sustained load included."""
        posterior = load_posterior(context, Period(int(self.times_ns[0]), int(self.times_ns[-1]) + 1))
        return posterior.sel(time=self.times_ns.view("datetime64[ns]"))


def select_frames(
    context: StructureContext, time_ns: int, before_count: int = 0, after_count: int = 0, stride: int = 1
) -> FrameSelection:
    """Select the frame that is nearest to a time, and its neighbours in its own and the adjacent windows.

    Args:
        context: The structure.
        time_ns: The time.
        before_count: The largest number of earlier frames.
        after_count: The largest number of later frames.
        stride: Every `stride`-th frame is selected.

    Raises:
        InputError: If the structure has no estimates.
    """
    series = context.store.get_series(SeriesName.ESTIMATES)
    windows = _list_estimate_windows(context)

    def compute_distance(window: Window) -> int:
        extent = FrameExtent.from_window(window)
        return max(extent.first_ns - time_ns, time_ns - extent.last_ns)

    window = min(windows, key=compute_distance)
    frames = series.load_window(window, ["gauges"])["gauges"]
    index = int(np.abs(get_times_ns(frames) - np.clip(time_ns, window.period.start, window.period.end)).argmin())
    for neighbour in windows:
        if neighbour.inputs["model"] != window.inputs["model"]:
            continue
        if neighbour.period.end == window.period.start and index < before_count * stride:
            earlier = series.load_window(neighbour, ["gauges"])["gauges"]
            frames = xr.concat([earlier, frames], "time")
            index += len(earlier)
        elif neighbour.period.start == window.period.end and index + after_count * stride >= len(frames):
            frames = xr.concat([frames, series.load_window(neighbour, ["gauges"])["gauges"]], "time")
    earlier_count = min(before_count, index // stride)
    frames = frames[index - earlier_count * stride : index + after_count * stride + 1 : stride]
    model_version = get_model_of_estimates(context, window.period)
    return FrameSelection(model_version, get_times_ns(frames), frames.values, earlier_count)


def find_recent_peak(context: StructureContext, hotspot: str | None) -> int:
    """Find the time of a hot spot's largest magnitude in the last day of estimates.

    Args:
        context: The structure.
        hotspot: The hot spot's name, or None for the first. If there is no such one, the last frame's time is returned.

    Raises:
        InputError: If the structure has no estimates.
    """
    last_ns = FrameExtent.from_window(_list_estimate_windows(context)[-1]).last_ns
    period = Period(last_ns - DAY, last_ns + 1)
    envelope = context.store.get_series(SeriesName.ENVELOPE).load_period(period, ["mean_low", "mean_high"])
    names = envelope["hotspot"].values.tolist() if "hotspot" in envelope.coords else []
    if not names or hotspot not in (None, *names):
        return last_ns
    extremes = envelope.sel(hotspot=hotspot or names[0])
    magnitudes = np.nan_to_num(np.fmax(-extremes["mean_low"].values, extremes["mean_high"].values))
    bin_start_ns = int(get_times_ns(envelope)[magnitudes.argmax()])
    series = context.store.get_series(SeriesName.ESTIMATES)
    for window in series.list_windows(Period(bin_start_ns, bin_start_ns + 1)):
        estimates = series.load_window(window, ["mean", "gauges"]).sel(hotspot=hotspot or names[0])
        return int(get_times_ns(estimates)[(abs(estimates["mean"]) * (estimates["gauges"] > 0)).values.argmax()])
    return last_ns


def decode_statistics(
    context: StructureContext, frames: FrameSelection, quantity: FieldQuantity, point_indices: np.ndarray
) -> dict[str, np.ndarray]:
    """Decode `mean`, `std`, and `lower` and `upper` at the structure's `interval`, each of shape (frame, point).

    Args:
        context: The structure.
        frames: The frames to decode.
        quantity: The quantity.
        point_indices: The points to decode, at which the quantity must be defined.
    """
    posterior = quantity.create_posterior(frames.load_posterior(context), point_indices)
    level = context.settings.interval
    lower, upper = posterior.quantile([(1 - level) / 2, (1 + level) / 2]).transpose("quantile", ...).values
    return {"mean": posterior.mean().values, "std": posterior.std().values, "lower": lower, "upper": upper}


def _list_estimate_windows(context: StructureContext) -> list[Window]:
    windows = context.store.get_series(SeriesName.ESTIMATES).list_windows()
    if not windows:
        raise context.create_error("there are no estimates; give it a `source`, and run `morfast run`")
    return windows
