"""The trends stage: fits the environmental models, predicts every channel, and detects lasting changes.

Each window starts from the state that the one before it left, so the stage is one job that walks the stale windows.
"""

from functools import lru_cache, partial
from itertools import compress, filterfalse

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.names import is_mode_name
from morfast.periods import HOUR, Period
from morfast.pipeline.jobs import Job
from morfast.pipeline.stages.publishing import publish_window
from morfast.pipeline.stages.trend_models import TrendModelProvider
from morfast.queries.conditioning_windows import WindowPlanner
from morfast.queries.trend_channels import ChannelRoles
from morfast.queries.trend_observations import ObservationReader, Observations
from morfast.queries.trend_windows import TrendPlanner, TrendStep
from morfast.settings.trends import resolve_patterns
from morfast.store import cached_snapshot
from morfast.store.series_metadata import SeriesName
from morfast.store.trend_serialisation import ToleranceRange, TrendMetadata
from morfast.trends.changes import DetectorSettings
from morfast.trends.environment import LOOK_BACK_NS
from morfast.trends.model import TrendModel
from morfast.trends.rules import update_breaches
from morfast.trends.state import TrendState
from morfast.trends.tracking import TrackedWindow, drop_ended_entries, restart_state, track_window

CACHED_WINDOW_COUNT = 64
"""This holds the look-back of a window, also where refits split its days."""
MIN_REDUNDANT_GAUGE_COUNT = 3
"""With fewer fast gauges, one that moves alone may be the only witness of a change."""


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan one job if any window up to the end of `period` is missing, stale or obsolete."""
    return [] if TrendPlanner(context).is_current(period.end) else [Job(Period(end=period.end))]


@cached_snapshot()
def run_job(context: StructureContext, job: Job) -> None:
    """Compute the stale windows in order of time, and remove the obsolete ones."""
    planner = TrendPlanner(context)
    context.store.get_series(SeriesName.TRENDS).remove_windows(planner.list_obsolete_windows())
    writer = TrendWriter(context, planner)
    for step in planner.walk_steps(job.period.end):
        if planner.is_stale(step):
            writer.publish_step(step)


def advance_watermark(context: StructureContext) -> None:
    """Move the watermark to that of conditioning, before which the observations have stopped changing."""
    TrendPlanner(context).advance_watermark(WindowPlanner(context).watermark.end_ns)


class TrendWriter:
    """Computes and publishes windows, and caches the observations and the model that adjacent windows share."""

    def __init__(self, context: StructureContext, planner: TrendPlanner) -> None:
        self._context = context
        self._planner = planner
        self._series = context.store.get_series(SeriesName.TRENDS)
        self._reader = ObservationReader(context)
        self._roles = ChannelRoles(context)
        self._get_window_observations = lru_cache(CACHED_WINDOW_COUNT)(self._load_window_observations)
        self._models = TrendModelProvider(context, self._reader, self._roles, self._load_observations)

    def publish_step(self, step: TrendStep) -> None:
        """Compute and publish one window."""
        period = step.period
        model, model_units = self._models.get_model(step.inputs["model"], partial(self._planner.plan_model, period))
        history = self._load_observations(period.add_margins(before_ns=LOOK_BACK_NS), model_units)
        channels = sorted(self._get_window_observations(period).units)
        observed = history.slice_period(period).table[channels]
        state = self._restore_state(step)
        rules = resolve_patterns(self._context.settings.trends.rules, observed.columns[observed.notna().any()])
        update_breaches(state.breaches, rules, history.table, period.start)

        results = np.full((len(TrackedWindow._fields), *observed.shape), np.nan)
        if model and len(observed):
            tracked = self._track_window(model, history.table, step, state)
            indices = pd.Index(model.channels).get_indexer(observed.columns)
            results[:, :, indices >= 0] = np.array(tracked)[:, :, indices[indices >= 0]]
        tracked = TrackedWindow(*results)
        dataset = self._build_dataset(observed, history.units, tracked, model)
        metadata = self._describe_window(observed, history.units, tracked, model, state, list(rules))
        publish_window(self._context, SeriesName.TRENDS, Job(period, step.inputs), dataset, metadata)

    def _load_observations(self, period: Period, units: dict[str, str]) -> Observations:
        parts = [self._get_window_observations(window) for window in self._planner.list_periods(period)]
        return Observations.concatenate(parts, units).slice_period(period)

    def _load_window_observations(self, period: Period) -> Observations:
        """Read a window's observations from its stored version if they are current, which is much faster."""
        window = self._planner.find_stored_window(period)
        if window and window.inputs["observations"] == self._planner.source_fingerprints[period]:
            return Observations.from_dataset(self._series.load_window(window, ["observed"]), "observed")
        return self._reader.load_observations(period)

    def _restore_state(self, step: TrendStep) -> TrendState:
        if step.previous is None:
            return TrendState()
        state = TrendMetadata.from_window(step.previous).state
        drop_ended_entries(state)
        return restart_state(state, step.era_start_ns) if step.previous.period.start < step.era_start_ns else state

    def _track_window(
        self, model: TrendModel, table: pd.DataFrame, step: TrendStep, state: TrendState
    ) -> TrackedWindow:
        settings = self._context.settings
        if table.index[0] < step.era_start_ns:
            table = table.copy()
            table.loc[: step.era_start_ns - 1, table.columns.intersection(model.channels)] = np.nan
        # The gauges of a structure with a source see the same loads.
        gauges = self._reader.list_fast_channels(step.period) & set(model.channels) if settings.source else set()
        detector_settings = DetectorSettings(
            false_alarms_per_year=settings.trends.false_alarms_per_year,
            load_duration_ns=round(settings.trends.load_hours * HOUR),
            redundant_channels=gauges if len(gauges) >= MIN_REDUNDANT_GAUGE_COUNT else (),
        )
        zero_times_ns = self._roles.list_zero_times_ns(model.channels)
        return track_window(model, table, step.period.start, state, detector_settings, zero_times_ns)

    def _build_dataset(
        self, observed: pd.DataFrame, units: dict[str, str], tracked: TrackedWindow, model: TrendModel | None
    ) -> xr.Dataset:
        channels = observed.columns.tolist()
        main_inputs = dict(zip(model.channels, model.main_inputs, strict=True)) if model else {}
        is_environment = [self._roles.is_environment(channel, units[channel]) for channel in channels]
        dims = ("time", "channel")
        variables = {
            "observed": (dims, observed.to_numpy(np.float64)),
            "expected": (dims, tracked.expected),
            "std": (dims, tracked.std.astype(np.float32)),
            "environmental": (dims, tracked.environmental),
            "environmental_std": (dims, tracked.environmental_std.astype(np.float32)),
        }
        coords = {
            "time": observed.index.to_numpy(np.int64).view("datetime64[ns]"),
            "channel": np.array(channels, str),
            "units": ("channel", np.array([units[channel] for channel in channels], str)),
            "is_environment": ("channel", np.array(is_environment, bool)),
            "main_environment": ("channel", np.array([main_inputs.get(channel, "") for channel in channels], str)),
        }
        return xr.Dataset(variables, coords)

    def _describe_window(
        self,
        observed: pd.DataFrame,
        units: dict[str, str],
        tracked: TrackedWindow,
        model: TrendModel | None,
        state: TrendState,
        rule_channels: list[str],
    ) -> TrendMetadata:
        channels = np.array(observed.columns, object)
        latest_tolerances = pd.DataFrame(tracked.tolerance).ffill().tail(1).max().to_numpy()
        is_tested = np.isfinite(latest_tolerances)
        tolerances: dict[str, list[float]] = {}
        channel_tolerances = dict(zip(channels[is_tested], latest_tolerances[is_tested].tolist(), strict=True))
        for channel, tolerance in channel_tolerances.items():
            tolerances.setdefault(units[channel], []).append(tolerance)
        is_logged = observed.notna().to_numpy().any(axis=0)
        untested = set(self._roles.select_structural({name: units[name] for name in channels[is_logged & ~is_tested]}))
        modelled = set(compress(model.channels, np.isfinite(model.statistics.error_std))) if model else set()
        inputs = [item.channel for item in model.inputs if item.channel] if model and untested & modelled else []
        named_channels = {change.channel for change in state.changes} | {breach.channel for breach in state.breaches}
        return TrendMetadata(
            state=state,
            last_ns=int(observed.index[-1]) if len(observed) else None,
            tolerances={unit: ToleranceRange(min(values), max(values)) for unit, values in tolerances.items()},
            tested_count=int(is_tested.sum()),
            # A weak mode may never have enough rows. The check of the modes decides whether enough of them do.
            unmodelled_channels=sorted(filterfalse(is_mode_name, untested - modelled)),
            missing_inputs=[channel for channel in inputs if channel not in channels[is_logged]],
            rule_channels=rule_channels,
            units={channel: units.get(channel, "") for channel in sorted(named_channels)},
            frequency_tolerances={name: value for name, value in channel_tolerances.items() if is_mode_name(name)},
        )
