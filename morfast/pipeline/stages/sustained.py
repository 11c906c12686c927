"""The sustained stage: finds the load in each day's baselines, and the changes that are neither load nor thermal.

A day reads bounded margins, and the state of the day before: the zero levels and any held load. One job therefore
runs the days in order. A late row makes later days stale only as far as it changes that state.
"""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import HOUR, Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries import sustained_inputs
from morfast.queries.gauge_levels import create_gauge_shapes, list_rezeroings, load_gauge_levels
from morfast.queries.models import ModelVersion, get_current_model
from morfast.queries.sustained_inputs import ZeroEpoch
from morfast.queries.sustained_load import SustainedMetadata, select_window_rows
from morfast.queries.thermal_stress import load_case_factors, load_case_responses, load_temperatures
from morfast.sensing.invariants import Derivation
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import SeriesName
from morfast.sustained.change_records import ChangeState, serialise_levels
from morfast.sustained.estimation import SustainedLoad, SustainedState, estimate_sustained_load
from morfast.sustained.fast_changes import HeldLoad
from morfast.sustained.margins import LOOK_AHEAD_NS, LOOK_BACK_NS
from morfast.sustained.residuals import BaselineHistory
from morfast.sustained.unexplained_changes import ChangeTracker


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan one job, from the first stale or obsolete day to the end of the period, if there is such a day.

    Args:
        context: The structure.
        period: The period to cover. Earlier days are covered too, because its state depends on them.
    """
    history = Period(end=period.end)
    series = context.store.get_series(SeriesName.SUSTAINED)
    inputs_by_day = sustained_inputs.fingerprint_sustained_inputs(context, history)
    if not inputs_by_day:
        return []
    stale_jobs = select_stale_jobs(series, [Job(day, inputs) for day, inputs in inputs_by_day.items()])
    obsolete_windows = [window for window in series.list_windows(history) if window.period not in inputs_by_day]
    starts_ns = [job.period.start for job in stale_jobs] + [window.period.start for window in obsolete_windows]
    return [Job(Period(min(starts_ns), period.end))] if starts_ns else []


def run_job(context: StructureContext, job: Job) -> None:
    """Publish each stale day of a job to the `sustained` series, in order.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    series = context.store.get_series(SeriesName.SUSTAINED)
    days = sustained_inputs.list_sustained_days(context, job.period)
    series.remove_windows(window for window in series.list_windows(job.period) if window.period not in days)
    current = get_current_model(context)
    epochs = sustained_inputs.list_zero_epochs(context)
    estimator = _DayEstimator(context, current, epochs)
    for day in days:
        day_job = Job(day, sustained_inputs.fingerprint_day_inputs(context, day, epochs, current.fingerprint))
        if select_stale_jobs(series, [day_job]):
            publish_window(context, SeriesName.SUSTAINED, day_job, *estimator.estimate_day(day))


class _DayEstimator:
    """Estimates days, and caches what each zero period gives."""

    def __init__(self, context: StructureContext, current: ModelVersion, epochs: list[ZeroEpoch]) -> None:
        self._context = context
        self._current = current
        self._epochs = epochs
        self._shapes = create_gauge_shapes(current)
        thermal = context.settings.thermal
        self._derivation = Derivation.from_terms(current.hotspots)
        self._case_responses = load_case_responses(context, thermal, current) if thermal else np.empty(0)
        self._rezeroings = list_rezeroings(context, current.sensor_channels)
        record_period = sustained_inputs.find_zero_period(context, Period())
        has_stated_reference = bool(context.settings.list_reference_periods())
        self._default_reference_ns = record_period.start if record_period and not has_stated_reference else None
        self._load_zero_levels = cache(
            partial(load_gauge_levels, context, model_version=current, scale=self._shapes.scale)
        )

    def estimate_day(self, day: Period) -> tuple[xr.Dataset, SustainedMetadata]:
        previous = sustained_inputs.find_previous_window(self._context, day)
        changes = ChangeState([], [0.0] * len(self._shapes.scale))
        if previous is not None:
            changes = ChangeState.from_json(SustainedMetadata.from_window(previous).state).drop_cleared_changes()
        epochs = [epoch for epoch in self._epochs if epoch.period.overlaps(day)]
        parts = [self._estimate_part(day, epoch, previous, changes) for epoch in epochs]
        dataset = self._create_dataset(parts)
        state = _serialise_state(parts[-1].state) | changes.to_json()
        return dataset, _describe_day(self._context, day, dataset, state, self._shapes.scale)

    def _estimate_part(
        self, day: Period, epoch: ZeroEpoch, previous: Window | None, changes: ChangeState
    ) -> SustainedLoad:
        """Estimate the part of a day that lies in one epoch, and advance `changes` through it."""
        zero_levels = self._load_zero_levels(epoch.zero_period)
        baselines = zero_levels.levels + zero_levels.environmental
        shapes = self._shapes.learn_thermal_direction(baselines)
        state = SustainedState.from_zero_levels(zero_levels.levels, shapes)
        state_end_ns = epoch.period.start
        if previous is not None and previous.period.end > epoch.period.start:
            state = _deserialise_state(SustainedMetadata.from_window(previous).state)
            state_end_ns = previous.period.end
        period = day.add_margins(LOOK_BACK_NS, LOOK_AHEAD_NS).clip_to(epoch.period)
        zero_baseline = pd.DataFrame(baselines).median().to_numpy()
        record = load_gauge_levels(self._context, period, self._current, shapes.scale, zero_baseline)
        rezeroings = [item for item in self._rezeroings if item.time_ns >= min(period.start, state_end_ns)]
        part = day.clip_to(epoch.period)
        load = estimate_sustained_load(
            record, part, shapes, state, epoch.zero_period.start, rezeroings, self._default_reference_ns
        )
        if len(load.times_ns):
            temperatures = load_temperatures(self._context, period)
            history = BaselineHistory(
                record.times_ns,
                record.levels + record.environmental,
                record.environmental,
                load.zero_levels,
                temperatures,
            )
            load_duration_ns = round(self._context.settings.trends.load_hours * HOUR)
            ChangeTracker(history, shapes, changes, load_duration_ns).process_period(part)
        return load

    def _create_dataset(self, parts: list[SustainedLoad]) -> xr.Dataset:
        directions = self._shapes.load_factors.T * self._shapes.scale
        load = np.vstack([part.mean for part in parts]) @ directions
        unresolved = np.vstack([part.unresolved for part in parts]) @ directions
        variables = {
            "load": (("time", "channel"), load),
            "load_std": (("time", "factor"), np.sqrt(np.vstack([part.variance for part in parts]))),
            "direction": (("factor", "channel"), directions),
            "sustained": (("time", "hotspot"), self._compute_hotspot_response(load)),
            "unresolved": (("time", "hotspot"), self._compute_hotspot_response(unresolved)),
        }
        times_ns = np.concatenate([part.times_ns for part in parts])
        if thermal := self._context.settings.thermal:
            factors = load_case_factors(self._context, thermal, times_ns)
            variables["thermal"] = (("time", "hotspot"), self._evaluate_hotspots(factors @ self._case_responses))
        coords = {
            "time": times_ns.view("datetime64[ns]"),
            "channel": self._current.sensor_channels,
            "hotspot": self._current.hotspot_table.index.to_numpy(),
        }
        return xr.Dataset(variables, coords).astype(np.float32)

    def _compute_hotspot_response(self, loads: np.ndarray) -> np.ndarray:
        """Compute the change of each hot spot's estimate under the readings `loads`, shape (row, channel)."""
        response = np.zeros((len(loads), len(self._current.hotspot_table)))
        is_loaded = loads.any(axis=1)
        if is_loaded.any():
            model = self._current.model
            readings = np.vstack([np.zeros(loads.shape[1]), loads[is_loaded]]) + model.observation_model.unloaded
            posterior = model.predict(pd.DataFrame(readings, columns=model.channels))
            means = posterior.combine(self._derivation.component_terms).mean().values
            response[is_loaded] = self._evaluate_hotspots(means[1:] - means[0])
        return response

    def _evaluate_hotspots(self, component_values: np.ndarray) -> np.ndarray:
        """Compute the hot spots in the order of their table, from their components, shape (row, component)."""
        columns = pd.Index(self._derivation.channels).get_indexer(self._current.hotspot_table.index)
        return self._derivation.evaluate_channels(component_values)[:, columns]


def _describe_day(
    context: StructureContext, day: Period, dataset: xr.Dataset, state: dict[str, Any], scale: np.ndarray
) -> SustainedMetadata:
    load_fingerprints = {}
    thermal_fingerprints = {}
    for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(day):
        rows = select_window_rows(dataset, window.period)
        if rows["load"].values.any():
            load_fingerprints[window.period.start] = compute_fingerprint(rows[["load", "load_std", "sustained"]])
        if "thermal" in rows:
            thermal_fingerprints[window.period.start] = compute_fingerprint(rows[["thermal"]])
    return SustainedMetadata(
        load_fingerprints, thermal_fingerprints, bool(dataset["unresolved"].values.any()), state, scale.tolist()
    )


def _serialise_state(state: SustainedState) -> dict[str, Any]:
    return {
        "zero": serialise_levels(state.zero),
        "held": state.held.mean.tolist(),
        "held_variance": state.held.variance.tolist(),
    }


def _deserialise_state(stored: dict[str, Any]) -> SustainedState:
    held = HeldLoad(np.array(stored["held"]), np.array(stored["held_variance"]))
    return SustainedState(np.array(stored["zero"], float), held)
