"""Checks a structure's tables against its source, and its gauges' readings against the source's response."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.instrumentation.sensors import compute_modelled_readings
from morfast.instrumentation.wiring_diagnosis import WiringFault, diagnose_wiring
from morfast.periods import Period
from morfast.pipeline.runner import RunResult, run_stages
from morfast.pipeline.stages.train.instrumentation import resolve_instrumentation
from morfast.pipeline.stages.train.snapshots import load_source_snapshots
from morfast.queries.readings import load_gauge_readings, slice_period
from morfast.store import Window
from morfast.store.instrumentation import Instrumentation
from morfast.store.series_metadata import FrameExtent, SeriesName

MAX_WINDOW_COUNT = 24
MAX_FRAME_COUNT = 20_000
MAX_EVENT_COUNT = 2000
MIN_FRAME_COUNT = 20
MIN_GAUGE_COUNT = 3
MIN_AVAILABLE_FRACTION = 0.5


@dataclass
class StructureCheckResult:
    """The result of checking a structure.

    Attributes:
        problems: The errors that the user must correct.
        messages: What was checked, and what could not be.
        is_conclusive: Whether there were readings enough to compare with the source, if the structure has one.
    """

    problems: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    is_conclusive: bool = True

    @property
    def outcome(self) -> Literal["ok", "failed", "not evaluated"]:
        """The word that summarises the result."""
        if self.problems:
            return "failed"
        return "ok" if self.is_conclusive else "not evaluated"


def check_structure(context: StructureContext, period: Period) -> StructureCheckResult:
    """Ingest and condition a structure's readings, and compare the latest with its source. Nothing is trained.

    Args:
        context: The structure.
        period: The period whose last `MAX_WINDOW_COUNT` windows are compared.

    Returns:
        The problems and messages. Exceptions are returned as problems.
    """
    result = StructureCheckResult(run_stages(context, ("ingest", "condition"), period).problems)
    if context.settings.source is None:
        result.messages.append("it has no `source` yet, so only its logger files were checked")
        return result
    try:
        _check_gauges(context, period, result)
    except Exception as error:
        result.problems += RunResult.from_exception(error).problems
    return result


def _check_gauges(context: StructureContext, period: Period, result: StructureCheckResult) -> None:
    """Add to `result` the sensors that lack readings, and the wiring faults of the other gauges."""
    snapshots = load_source_snapshots(context)
    instrumentation = resolve_instrumentation(context, snapshots)
    conditioned = context.store.get_series(SeriesName.CONDITIONED)
    windows = conditioned.list_windows(period)[-MAX_WINDOW_COUNT:]
    if not windows:
        result.messages.append("there are no readings to compare with the source")
        result.is_conclusive = False
        return

    readings = _load_subsampled_readings(context, period, windows, instrumentation)
    logged_channels = conditioned.open_window(windows[-1]).read_array("channel").tolist()
    is_usable = readings.notna().mean() >= MIN_AVAILABLE_FRACTION
    is_sensor = is_usable.index.isin(instrumentation.sensors.channel)
    for channel in is_usable.index[is_sensor & ~is_usable]:
        result.problems.append(_describe_missing_channel(channel, logged_channels))

    complete_readings = readings.loc[:, is_usable].dropna()
    frame_count, gauge_count = complete_readings.shape
    if frame_count < MIN_FRAME_COUNT or gauge_count < MIN_GAUGE_COUNT:
        result.messages.append(
            f"the comparison needs {MIN_FRAME_COUNT} frames in which {MIN_GAUGE_COUNT} gauges all have readings"
        )
        result.is_conclusive = False
        return
    terms = pd.concat([instrumentation.sensors, instrumentation.checks])
    _check_wiring(complete_readings, snapshots, terms, result)


def _load_subsampled_readings(
    context: StructureContext, period: Period, windows: list[Window], instrumentation: Instrumentation
) -> pd.DataFrame:
    """Load about `MAX_FRAME_COUNT` frames at most, with one column for each gauge."""
    stride = 1 + sum(FrameExtent.from_window(window).frame_count for window in windows) // MAX_FRAME_COUNT
    tables = []
    for window in windows:
        readings = slice_period(load_gauge_readings(context, window, instrumentation=instrumentation), period)
        tables.append(readings.isel(time=slice(None, None, stride)).to_pandas().copy())
    return pd.concat(tables).dropna(how="all")


def _check_wiring(
    readings: pd.DataFrame, snapshots: xr.Dataset, terms: pd.DataFrame, result: StructureCheckResult
) -> None:
    channels = list(readings)
    terms = terms[terms.channel.isin(channels)]
    gauges = terms.groupby("channel").first().loc[channels]
    gauge_types = gauges.groupby(["field", "units"]).ngroup().to_numpy()
    event_stride = 1 + snapshots.sizes["event"] // MAX_EVENT_COUNT
    modelled = compute_modelled_readings(snapshots.isel(event=slice(None, None, event_stride)), terms)[channels]
    diagnosis = diagnose_wiring(
        modelled.to_numpy(float), readings.to_numpy(float), gauges.noise.to_numpy(float), gauge_types
    )
    result.problems += [_describe_wiring_fault(fault, channels) for fault in diagnosis.faults]
    summary = (
        f"{diagnosis.confirmed.sum()} of {len(channels)} gauges agree with the source, in {len(readings):,} frames"
    )
    if not diagnosis.confirmed.any():
        result.problems.append(
            f"{summary}; check their connections, units and positions, or choose a period with loads by `--start`"
        )
        return
    result.messages.append(summary)
    if unconfirmed := [channels[index] for index in np.flatnonzero(~diagnosis.confirmed)]:
        result.messages.append(f"these loads would not show a wrong sign or a swap at {', '.join(unconfirmed)}")


def _describe_missing_channel(channel: str, logged_channels: list[str]) -> str:
    if channel in logged_channels:
        return f"{channel}: most of its readings are missing or flagged"
    message = f"{channel}: the logger files have no such channel"
    case_variants = [name for name in logged_channels if name.casefold() == channel.casefold()]
    similar_names = case_variants or get_close_matches(channel, logged_channels, 1)
    return f"{message}; they have {similar_names[0]}" if similar_names else message


def _describe_wiring_fault(fault: WiringFault, channels: list[str]) -> str:
    gauge_names = " and ".join(channels[index] for index in fault.gauges)
    if fault.factor > 1:
        scale_error = f"{fault.factor:,.0f} times too large"
    else:
        scale_error = f"{np.reciprocal(fault.factor):,.0f} times too small"
    causes = {
        "sign": "wrong sign: its response is opposite to the other gauges'; check its `face`, `direction` and `sign`",
        "factor": f"wrong factor: it reads about {scale_error}; check its `unit` and `gain`",
        "swap": "swapped: each reads what the other should; check their cables and their names",
        "unresponsive": "does not respond to the loads that the other gauges show; check its bond and its position",
    }
    return f"{gauge_names}: {causes[fault.kind]}"
