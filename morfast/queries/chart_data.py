"""Loads the data for the charts and maps of a structure's page."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from morfast.assessment.findings import Findings, Peak
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.chart_evidence import load_page_evidence
from morfast.queries.chart_series import ChartSeriesLoader, list_covered_windows
from morfast.queries.chart_trends import load_trends_view
from morfast.queries.field_quantities import find_hotspot_point, get_hotspot_quantity
from morfast.queries.geometry import build_geometry
from morfast.queries.models import ModelVersion, find_current_model
from morfast.queries.posterior import StaleEstimatesError, load_posterior
from morfast.queries.readings import get_times_ns, load_gauge_readings, slice_period
from morfast.report.modal_view import VibrationView
from morfast.report.view_models import CLOSE_UP_FRAMES, MAX_CHARTED, MAX_MAPS, EventView, StructureView
from morfast.sensing.invariants import find_derived_terms
from morfast.store import Window
from morfast.store.series_metadata import ConditionedMetadata, SeriesName

_ESTIMATE_VARIABLES = ("mean", "lower", "upper", "sustained")
"""The variables of a close-up. A window that an earlier release stored has no `sustained`."""


def add_chart_data(context: StructureContext, view: StructureView) -> StructureView:
    """Add the data for the charts and maps to the view of a structure.

    Args:
        context: The structure.
        view: A view that holds the findings of a period.

    Returns:
        A copy of `view` with the chart data, or `view` itself if the period has no readings.
    """
    period = view.findings.period
    if period is None:
        return view
    windows = list_covered_windows(context, period)
    view = replace(view, evidence=load_page_evidence(context, view.findings.alarms, period.end))
    if not windows:
        return view
    current = find_current_model(context)
    loader = ChartSeriesLoader(context, period, windows)
    peaks = _sort_peaks_by_priority(view.findings)[:MAX_CHARTED]
    events = _load_event_maps(context, current, view.findings.events[:MAX_MAPS]) if current else []
    vibration = _load_vibration(context, period, loader.intervals)
    trends = load_trends_view(context, period, loader.intervals, view.findings.alarms)
    return replace(
        view,
        gauges=loader.load_gauges(_get_gauge_roles(current) if current else {}),
        regimes=loader.load_regimes(),
        envelope=loader.load_envelope([peak.hotspot for peak in peaks]),
        close_ups=_load_close_ups(context, current, peaks) if current else {},
        geometry=build_geometry(current.mesh, current.sensors) if current and (events or vibration) else None,
        events=events,
        trends=replace(trends, table=_fill_units(trends.table, current)) if trends and current else trends,
        vibration=vibration,
    )


def _load_vibration(context: StructureContext, period: Period, intervals: Sequence[Period]) -> VibrationView | None:
    if not context.store.get_series(SeriesName.MODE_TRACKS).list_windows(period):
        return None
    # The import is deferred, so that a structure with no accelerometers does not load SciPy's signal processing.
    from morfast.queries.chart_modes import load_vibration_view

    return load_vibration_view(context, period, intervals)


def _get_gauge_roles(current: ModelVersion) -> dict[str, str]:
    return dict.fromkeys(current.sensor_channels, "sensor") | dict.fromkeys(current.check_channels, "check")


def _fill_units(table: pd.DataFrame, current: ModelVersion) -> pd.DataFrame:
    """Give each channel whose logger states no unit that of the sensors table, in which the model reads it."""
    gauge_units = pd.concat([current.sensors, current.checks]).groupby("channel").units.first()
    return table.assign(units=table.units.where(table.units != "", gauge_units.reindex(table.index).fillna("")))


def _sort_peaks_by_priority(findings: Findings) -> list[Peak]:
    """Put first the hot spots with an evaluated limit, and then those with an event."""
    peaks = {peak.hotspot: peak for peak in findings.peaks}
    limit_hotspots = [check.hotspot for check in findings.limits if check.utilisation]
    event_hotspots = [event.hotspot for event in findings.events]
    names = dict.fromkeys([*limit_hotspots, *event_hotspots, *peaks])
    return [peaks[name] for name in names if name in peaks]


def _get_frame_period(peak: Peak) -> Period:
    return Period(peak.time, peak.time + 1)


def _load_close_ups(context: StructureContext, current: ModelVersion, peaks: Sequence[Peak]) -> dict[str, pd.DataFrame]:
    """Load the frames around each peak, by hot spot and in the order of `peaks`. Each window is read once."""
    series = context.store.get_series(SeriesName.ESTIMATES)
    peaks_by_window: dict[Window, list[Peak]] = {}
    for peak in peaks:
        for window in series.list_windows(_get_frame_period(peak)):
            peaks_by_window.setdefault(window, []).append(peak)
    check_gauges = _match_check_gauges(current)
    close_ups: dict[str, pd.DataFrame] = {}
    for window, window_peaks in peaks_by_window.items():
        close_ups |= _load_window_close_ups(context, window, window_peaks, check_gauges)
    return {peak.hotspot: close_ups[peak.hotspot] for peak in peaks if peak.hotspot in close_ups}


def _load_window_close_ups(
    context: StructureContext, window: Window, peaks: Sequence[Peak], check_gauges: dict[str, str]
) -> dict[str, pd.DataFrame]:
    estimates = context.store.get_series(SeriesName.ESTIMATES).load_window(window, [*_ESTIMATE_VARIABLES, "gauges"])
    conditioned_windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(window.period)
    step_ns = max((ConditionedMetadata.from_window(each).step_ns for each in conditioned_windows), default=0)
    half_width_ns = CLOSE_UP_FRAMES // 2 * step_ns
    readings = None
    if conditioned_windows and any(peak.hotspot in check_gauges for peak in peaks):
        readings = load_gauge_readings(context, conditioned_windows[0])

    close_ups = {}
    for peak in peaks:
        period = _get_frame_period(peak).add_margins(half_width_ns, half_width_ns)
        table = _tabulate_estimates(slice_period(estimates, period), peak.hotspot)
        if readings is not None and peak.hotspot in check_gauges:
            measured = slice_period(readings, period).sel(channel=check_gauges[peak.hotspot])
            table["measured"] = pd.Series(measured.values, get_times_ns(measured))
        close_ups[peak.hotspot] = table
    return close_ups


def _tabulate_estimates(estimates: xr.Dataset, hotspot: str) -> pd.DataFrame:
    """Return one hot spot's estimates by time, with NaN in the frames that have no reading."""
    column_index = estimates.indexes["hotspot"].get_loc(hotspot)
    names = [name for name in _ESTIMATE_VARIABLES if name in estimates]
    columns = {name: estimates.variables[name].values[:, column_index] for name in names}
    observed_mask = np.where(estimates.gauges.values > 0, 1, np.nan)
    return pd.DataFrame(columns, get_times_ns(estimates)).mul(observed_mask, axis=0)


def _match_check_gauges(current: ModelVersion) -> dict[str, str]:
    """Map each hot spot to the check gauge that measures exactly the same quantity, where there is one."""
    gauges_by_terms = {terms: channel for channel, terms in _group_terms(current.checks).items()}
    return {
        hotspot: gauges_by_terms[terms]
        for hotspot, terms in _group_terms(current.hotspots[~find_derived_terms(current.hotspots)]).items()
        if terms in gauges_by_terms
    }


def _group_terms(terms: pd.DataFrame) -> dict[str, frozenset[tuple[str, object, float]]]:
    """Return the set of (field, point, weight) terms of each channel."""
    keys = list(zip(terms.field, terms.point, terms.weight, strict=True))
    groups = pd.Series(keys, terms.channel, dtype=object).groupby(level=0)
    return {str(channel): frozenset(channel_keys) for channel, channel_keys in groups}


def _load_event_maps(context: StructureContext, current: ModelVersion, peaks: Sequence[Peak]) -> list[EventView]:
    """Decode the field in the frame of each peak, skipping those whose map could contradict the stored estimate."""
    series = context.store.get_series(SeriesName.ESTIMATES)
    events = []
    for peak in peaks:
        period = _get_frame_period(peak)
        if [window.inputs["model"] for window in series.list_windows(period)] != [current.fingerprint]:
            continue
        try:
            posterior = load_posterior(context, period)
        except StaleEstimatesError:
            continue
        quantity = get_hotspot_quantity(current, peak.hotspot)
        means, stds = quantity.decode_moments(posterior, current.mesh)[:, 0]
        point_index = find_hotspot_point(current, peak.hotspot)
        events.append(EventView(peak, quantity.title, quantity.units, means, stds, point_index))
    return events
