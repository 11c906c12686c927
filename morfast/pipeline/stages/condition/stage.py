"""The condition stage: flags the raw readings, removes their baseline, and aligns all rates on one axis of frames."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial
from itertools import groupby

import xarray as xr

from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.condition.calibration_check import CalibrationCheck
from morfast.pipeline.stages.condition.tolerance import is_within_tolerance
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.channel_names import create_channel_mapping
from morfast.queries.conditioning_windows import RateInput, WindowPlan, WindowPlanner
from morfast.queries.deferred_windows import CATCH_UP_INPUTS, get_verified_inputs, record_deferrals
from morfast.queries.readings import get_times_ns
from morfast.signals.conditioner import ConditionedSignal, Conditioner, TimeScales
from morfast.signals.samples import ChannelSeries, concatenate_series
from morfast.signals.window_assembly import AssembledWindow, assemble_window
from morfast.store import RawSeries, Series, Window, cached_snapshot
from morfast.store.series_metadata import BaselineMetadata, ConditionedMetadata, FrameExtent, SeriesName

REMOVAL_INPUTS = {"action": "remove"}
"""The inputs of the job that removes the windows whose readings no longer exist. They are never stored."""

DEFERRAL_INPUTS = {"action": "defer"}
"""The inputs of a job that retains each provisional window whose new version is within tolerance."""

# Adjacent windows share most of their look-back and look-ahead, so one job conditions a batch of them. A batch spans
# this duration or this number of windows, whichever is longer.
_BATCH_NS = 12 * HOUR
_BATCH_WINDOW_COUNT = 16
# The margins of a slow rate span days, so a batch of day-wide windows is longer.
_BATCH_DAY_COUNT = 64

type _ChannelUnits = tuple[tuple[str, str], ...]
"""The (channel, unit) pairs of some channels, in a form that can be a cache key."""


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each batch of missing or stale windows, and one to remove any obsolete windows.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The jobs, which can run in any order.
    """
    baseline = context.store.get_series(SeriesName.BASELINE)
    planner = WindowPlanner(context)
    period = planner.clip_to_unverified(period)
    window_jobs = [Job(plan.period, plan.inputs) for plan in planner.plan_windows(period)]
    stale_jobs = select_stale_jobs(baseline, window_jobs)
    verified_inputs = get_verified_inputs(context)
    # With no new readings a scheduled run also catches up, so a record that has ended has the numbers of one batch.
    inputs = CATCH_UP_INPUTS
    if any(verified_inputs.get(job.period) != job.inputs for job in stale_jobs):
        inputs = DEFERRAL_INPUTS if context.is_scheduled else {}
    batches = groupby((job.period for job in stale_jobs), _get_batch_key)
    jobs = [Job(Period.from_union(batch), inputs) for _, batch in batches]
    if _list_obsolete_windows(baseline, period, {job.period for job in window_jobs}):
        jobs.append(Job(period, REMOVAL_INPUTS))
    return jobs


@cached_snapshot()
def run_job(context: StructureContext, job: Job) -> None:
    """Publish a batch of windows to the `conditioned` and `baseline` series, or remove obsolete windows from both.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    conditioned = context.store.get_series(SeriesName.CONDITIONED)
    baseline = context.store.get_series(SeriesName.BASELINE)
    planner = WindowPlanner(context)
    plans = {plan.period: plan for plan in planner.plan_windows(job.period)}
    if job.inputs == REMOVAL_INPUTS:
        for series in (conditioned, baseline):
            series.remove_windows(_list_obsolete_windows(series, job.period, plans))
        return

    conditioner = WindowConditioner(context)
    verified_inputs = get_verified_inputs(context)
    deferrals = {}
    for window_job in select_stale_jobs(baseline, [Job(plan.period, plan.inputs) for plan in plans.values()]):
        plan = plans[window_job.period]
        stored = planner.find_deferrable_window(plan) if job.inputs == DEFERRAL_INPUTS else None
        if stored and verified_inputs.get(plan.period) == plan.inputs:
            continue
        result = conditioner.condition_window(plan, planner.frame_step_ns)
        if stored and result and _matches_stored_window(context, result, stored):
            deferrals[stored] = plan.inputs
        # The baseline marks a window as done, so it is published last, and also where there are no frames.
        elif result is None:
            conditioned.remove_windows(conditioned.list_windows(window_job.period))
            publish_window(context, SeriesName.BASELINE, window_job, xr.Dataset(), BaselineMetadata(None))
        else:
            metadata = _describe_frames(result, plan)
            publish_window(context, SeriesName.CONDITIONED, window_job, result.frames, metadata)
            baseline_metadata = BaselineMetadata(metadata, "flagged_response" in result.frames)
            publish_window(context, SeriesName.BASELINE, window_job, result.minutes, baseline_metadata)
    record_deferrals(context, deferrals)


def advance_watermark(context: StructureContext) -> None:
    """Record how far the windows are up to date, so that later runs do not plan them again."""
    WindowPlanner(context).advance_watermark()


class WindowConditioner:
    """Conditions windows from the stored readings, and caches the data that adjacent windows share."""

    def __init__(self, context: StructureContext) -> None:
        self._settings = context.settings.conditioning
        self._rezero_times_ns = self._settings.list_rezero_times_ns(context.settings.timezone)
        self._channel_mapping = create_channel_mapping(context)
        self._calibration_check = CalibrationCheck(context, self._channel_mapping)
        self._get_conditioner = lru_cache(maxsize=16)(self._create_conditioner)
        self._load_raw_window = lru_cache(maxsize=2)(RawSeries.load_window)

    def condition_window(self, plan: WindowPlan, frame_step_ns: int | None = None) -> AssembledWindow | None:
        """Condition the readings of every rate in one window, and align them.

        Args:
            plan: The window and its inputs.
            frame_step_ns: The time between frames, or None to use the rows of the fastest rate that has a sensor.

        Returns:
            The window's frames and minutes, or None if it has no frames.
        """
        units: dict[str, str] = {}
        responses: list[ConditionedSignal] = []
        environment: list[ConditionedSignal] = []
        for rate_input in plan.rate_inputs:
            rate_units = self._resolve_units(rate_input)
            # A channel that is logged at several rates keeps the unit of the fastest.
            units = rate_units | units
            response_units = []
            environment_units = []
            for channel in rate_units:
                if self._channel_mapping.is_environment(channel, units[channel]):
                    environment_units.append((channel, units[channel]))
                else:
                    response_units.append((channel, units[channel]))
            responses += self._condition_channels(rate_input, tuple(response_units))
            environment += self._condition_channels(rate_input, tuple(environment_units))
        return assemble_window(responses, environment, units, plan.period, plan.sensor_channels, frame_step_ns)

    def _condition_channels(self, rate_input: RateInput, channel_units: _ChannelUnits) -> list[ConditionedSignal]:
        """Return the conditioned signal of these channels in a list, which is empty if they have no samples."""
        if not channel_units:
            return []
        conditioner = self._get_conditioner(rate_input.series, rate_input.time_scales, channel_units)
        signal = conditioner.condition_period(rate_input.period)
        return [signal] if len(signal.time) else []

    def _resolve_units(self, rate_input: RateInput) -> dict[str, str]:
        """Return the unit of each channel, given the last unit that each logged column states."""
        logged_units: dict[str, str] = {}
        for window in rate_input.series.list_windows(rate_input.period):
            for column, unit in rate_input.series.get_channel_units(window).items():
                logged_units[column] = unit or logged_units.get(column, "")
        return self._channel_mapping.resolve_units(logged_units, rate_input.period)

    def _create_conditioner(
        self, series: RawSeries, time_scales: TimeScales, channel_units: _ChannelUnits
    ) -> Conditioner:
        @lru_cache(maxsize=3)
        def load_mapped_window(window: Window) -> ChannelSeries:
            logged = self._load_raw_window(series, window)
            self._calibration_check.check_window(logged)
            return self._channel_mapping.map_samples(logged, dict(channel_units))

        read_samples = partial(_read_samples, series, load_mapped_window)
        # The baseline of an environment channel is its reading, so none is estimated.
        is_environment = all(self._channel_mapping.is_environment(*pair) for pair in channel_units)
        settings = self._settings.model_copy(update={"baseline": "none"}) if is_environment else self._settings
        valid_ranges = {name: self._channel_mapping.get_valid_range(name, units) for name, units in channel_units}
        return Conditioner(read_samples, time_scales, settings, valid_ranges.__getitem__, self._rezero_times_ns)


def _read_samples(series: RawSeries, load_window: Callable[[Window], ChannelSeries], period: Period) -> ChannelSeries:
    return concatenate_series([load_window(window).slice_period(period) for window in series.list_windows(period)])


def _matches_stored_window(context: StructureContext, result: AssembledWindow, baseline_window: Window) -> bool:
    if FrameExtent.from_window(baseline_window).frame_count != result.frames.sizes["time"]:
        return False
    conditioned = context.store.get_series(SeriesName.CONDITIONED)
    windows = conditioned.list_windows(baseline_window.period)
    # The two series differ if a job was killed between publishing to one and to the other.
    if [window.inputs for window in windows] != [baseline_window.inputs]:
        return False
    minutes = context.store.get_series(SeriesName.BASELINE).load_window(baseline_window)
    return is_within_tolerance(result, conditioned.load_window(windows[0]), minutes)


def _describe_frames(result: AssembledWindow, plan: WindowPlan) -> ConditionedMetadata:
    times_ns = get_times_ns(result.frames)
    extent = FrameExtent(len(times_ns), first_ns=int(times_ns[0]), last_ns=int(times_ns[-1]))
    return ConditionedMetadata(extent, result.step_ns, plan.provisional)


def _get_batch_key(window_period: Period) -> tuple[int, int]:
    """Return the window's width and the index of its batch among those of that width."""
    width_ns = window_period.end - window_period.start
    window_count = _BATCH_DAY_COUNT if width_ns == DAY else _BATCH_WINDOW_COUNT
    return width_ns, window_period.start // max(_BATCH_NS, window_count * width_ns)


def _list_obsolete_windows(series: Series, period: Period, expected_periods: Collection[Period]) -> list[Window]:
    return [window for window in series.list_windows(period) if window.period not in expected_periods]
