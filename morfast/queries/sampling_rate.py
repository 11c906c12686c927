"""How well each frame rate of a period resolves the response at the hot spots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from morfast.context import StructureContext
from morfast.periods import SECOND, Period
from morfast.queries.models import ModelVersion
from morfast.queries.readings import get_times_ns, slice_period
from morfast.signals.filter_loss import compute_filter_loss
from morfast.signals.resolution import (
    PeakSharpness,
    compute_required_rate,
    estimate_peak_loss,
    measure_peak_sharpness,
)
from morfast.store import Series, Window
from morfast.store.series_metadata import ConditionedMetadata, SeriesName

MAX_WINDOW_COUNT = 8
"""The number of windows that are read for each rate. They are spread over the time in which the rate was used."""
MIN_RATE_CHANGE = 0.1
"""Sampling steps that differ by a smaller fraction are the same rate, with a clock error."""


@dataclass(frozen=True)
class RateResolution:
    """The resolution of the response in a span of time with one frame rate.

    Attributes:
        period: The span.
        rate_hz: The frame rate.
        peak_losses: The estimated fraction of the largest peaks that the frames miss, by hot spot. A hot spot whose
            response never rose above the noise is absent.
        filter_loss: The fraction of the sensors' logged ranges that the filter down to the frame rate removed.
    """

    period: Period
    rate_hz: float
    peak_losses: dict[str, float]
    filter_loss: float

    def get_loss(self, hotspot: str) -> float:
        """Get the larger of a hot spot's loss between frames and the loss in the filter."""
        return max(self.peak_losses.get(hotspot, 0.0), self.filter_loss)

    @property
    def largest_loss(self) -> float:
        """The largest loss at any hot spot."""
        return max([self.filter_loss, *self.peak_losses.values()])

    @property
    def required_rate_hz(self) -> float:
        """The rate that should resolve every hot spot."""
        return compute_required_rate(self.rate_hz, self.largest_loss)


def evaluate_rates(
    context: StructureContext, model_version: ModelVersion, period: Period, hotspots: Sequence[str]
) -> list[RateResolution]:
    """Evaluate the resolution of each frame rate in a period, from the stored estimates.

    Args:
        context: The structure.
        model_version: The model of the estimates.
        period: The period.
        hotspots: The hot spots to evaluate.

    Returns:
        One result for each span of consecutive windows that have the same rate and have estimates, in order of time.
    """
    estimated_periods = {
        window.period
        for window in context.store.get_series(SeriesName.ESTIMATES).list_windows(period)
        if window.inputs["model"] == model_version.fingerprint
    }
    windows = [
        window
        for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
        if window.period in estimated_periods
        and ConditionedMetadata.from_window(window).covered_period.overlaps(period)
    ]
    results = []
    for step_ns, group in groupby(zip(_list_nominal_steps(windows), windows, strict=True), lambda pair: pair[0]):
        periods = [ConditionedMetadata.from_window(window).extent.period.clip_to(period) for _, window in group]
        indices = np.unique(np.linspace(0, len(periods) - 1, MAX_WINDOW_COUNT).round().astype(int))
        sampled_periods = [periods[index] for index in indices]
        peak_losses = _estimate_peak_losses(context, sampled_periods, step_ns, hotspots)
        filter_loss = _estimate_filter_loss(context, model_version, sampled_periods)
        results.append(RateResolution(Period.from_union(periods), SECOND / step_ns, peak_losses, filter_loss))
    return results


def _list_nominal_steps(windows: Sequence[Window]) -> list[int]:
    """List each window's sampling step, or that of the window before it where the two hardly differ."""
    steps_ns: list[int] = []
    for window in windows:
        step_ns = ConditionedMetadata.from_window(window).step_ns
        is_unchanged = steps_ns and abs(step_ns / steps_ns[-1] - 1) < MIN_RATE_CHANGE
        steps_ns.append(steps_ns[-1] if is_unchanged else step_ns)
    return steps_ns


def _estimate_peak_losses(
    context: StructureContext, periods: Sequence[Period], step_ns: int, hotspots: Sequence[str]
) -> dict[str, float]:
    parts: dict[str, list[PeakSharpness]] = {name: [] for name in hotspots}
    series = context.store.get_series(SeriesName.ESTIMATES)
    for period in periods:
        for name, sharpness in _measure_sharpness(series, period, step_ns, tuple(hotspots)).items():
            parts[name].append(sharpness)
    losses = {name: estimate_peak_loss(hotspot_parts) for name, hotspot_parts in parts.items()}
    return {name: loss for name, loss in losses.items() if loss is not None}


def _get_sharpness_key(series: Series, period: Period, *arguments: object) -> tuple[object, ...]:
    return period, *arguments, *(window.fingerprint for window in series.list_windows(period))


# The alarms, a report and its comparison sample mostly the same windows.
@cached(LRUCache(maxsize=8 * MAX_WINDOW_COUNT), key=_get_sharpness_key, lock=Lock())
def _measure_sharpness(
    series: Series, period: Period, step_ns: int, hotspots: tuple[str, ...]
) -> dict[str, PeakSharpness]:
    estimates = series.load_period(period, ["mean", "std", "gauges"])
    # The estimate of a frame with no reading is the prior, which is not a measurement.
    if not estimates.sizes["time"] or not (is_observed := estimates["gauges"].values > 0).any():
        return {}
    times_ns = get_times_ns(estimates)[is_observed]
    results = {}
    for name in hotspots:
        hotspot = estimates.sel(hotspot=name)
        # The noise that reaches the posterior mean is part of the posterior's variance.
        max_noise = float(np.median(hotspot["std"].values[is_observed]))
        results[name] = measure_peak_sharpness(times_ns, hotspot["mean"].values[is_observed], step_ns, max_noise)
    return results


def _estimate_filter_loss(context: StructureContext, model_version: ModelVersion, periods: Sequence[Period]) -> float:
    """Return the largest loss among the groups of sensors that share a unit, and whose ranges can thus be pooled."""
    series = context.store.get_series(SeriesName.BASELINE)
    ranges_by_unit: dict[str, list[np.ndarray]] = {}
    for period in periods:
        for window in series.list_windows(period):
            minutes = series.load_window(window, ["logged_range", "frame_range"])
            if "logged_range" not in minutes:
                continue
            minutes = slice_period(minutes, period)
            ranges = np.array([minutes["logged_range"].values, minutes["frame_range"].values])
            is_sensor = np.isin(minutes["channel"].values, model_version.sensor_channels)
            for unit in set(minutes["units"].values[is_sensor]):
                columns = is_sensor & (minutes["units"].values == unit)
                ranges_by_unit.setdefault(unit, []).append(ranges[:, :, columns].reshape(2, -1))
    return max((compute_filter_loss(*np.hstack(parts)) for parts in ranges_by_unit.values()), default=0.0)
