"""Divides time into conditioned windows, and fingerprints the raw readings that each window depends on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, LATEST, MINUTE, SECOND, Period
from morfast.queries.channel_names import find_aliases, read_sensor_channels
from morfast.queries.deferred_windows import get_verified_inputs
from morfast.signals.alignment import FILTER_HALF_WIDTH
from morfast.signals.conditioner import TimeScales
from morfast.signals.samples import find_period_indices
from morfast.store import RawSeries, Window, compute_fingerprint
from morfast.store.readings.rate_tables import WINDOW_WIDTHS_NS as RAW_WINDOW_WIDTHS_NS
from morfast.store.readings.window_format import read_channel_units
from morfast.store.series_metadata import FrameExtent, SeriesName, is_provisional
from morfast.store.watermarks import Watermark, WatermarkRecord, list_group_names

ALGORITHM_VERSION = 9
"""Increment this after a change to the results, so that every window is conditioned again."""

WINDOW_WIDTHS_NS = [minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 240, 480, 1440)]

MAX_WINDOW_FRAME_COUNT = 36_000
"""A window has the largest width that holds at most this many samples of the fastest rate."""

MIN_HOLD_STEP_COUNT = 24
"""At a slow rate, the `hold_minutes` setting is raised to this number of sampling steps."""

WATERMARK_DELAY_NS = 7 * DAY
"""The watermark stays at least this far behind the last sample, so that a slightly late file does not void it."""

CATCH_UP_INTERVAL_NS = 3 * HOUR
"""Each time that the readings pass a multiple of this, the deferred windows that can be final are all replaced. A
replacement changes the adaptation of every later window, so making one in each run would save little."""

_SLOW_RATE_FACTOR = 10
"""A rate is slow if `MAX_WINDOW_FRAME_COUNT` of its samples span at least this many conditioned windows."""


@dataclass(frozen=True)
class RateInput:
    """The input of one sampling rate to a window. `period` is the window with the margins that alignment needs."""

    series: RawSeries
    time_scales: TimeScales
    period: Period


@dataclass(frozen=True)
class WindowPlan:
    """One conditioned window and its inputs.

    Attributes:
        period: The window.
        inputs: The fingerprints of its readings and settings.
        rate_inputs: The rates that have readings in or beside the window, fastest first.
        sensor_channels: The channels that decide which rate gives the frames. It is empty if there is only one rate.
        provisional: Whether the readings end within the window's look-ahead, so that later ones may change it.
        input_end_ns: The time from which no reading affects the plan.
    """

    period: Period
    inputs: dict[str, str]
    rate_inputs: list[RateInput]
    sensor_channels: list[str]
    provisional: bool
    input_end_ns: int


@dataclass(frozen=True)
class _RawArrays:
    """The content of a raw window. `values` has shape (channel, time)."""

    units: dict[str, str]
    times_ns: NDArray[np.int64]
    values: NDArray[np.float64]


class WindowPlanner:
    """Plans the conditioned windows of one structure.

    Attributes:
        frame_step_ns: The time between frames if the settings give a frame rate, and otherwise None.
    """

    def __init__(self, context: StructureContext) -> None:
        self._context = context
        self._settings = context.settings
        self._raw_series = context.store.list_raw_series()
        self._baseline = context.store.get_series(SeriesName.BASELINE)
        self._watermark_record = WatermarkRecord(context.store, SeriesName.BASELINE, self._fingerprint_prefix)
        self._load_raw_arrays = lru_cache(maxsize=8)(_load_raw_arrays)
        frame_rate = context.settings.conditioning.rate
        self.frame_step_ns = round(SECOND / frame_rate) if frame_rate else None

    def plan_windows(self, period: Period) -> Iterator[WindowPlan]:
        """Yield, in order of time, the plan of every window that overlaps `period` and may hold frames."""
        for window_period, step_ns in sorted(self._find_window_steps(period).items()):
            if window_period.overlaps(period):
                yield self._plan_window(window_period, step_ns)

    @cached_property
    def watermark(self) -> Watermark:
        """The watermark of the `baseline` series."""
        return self._watermark_record.load_watermark()

    def find_deferrable_window(self, plan: WindowPlan) -> Window | None:
        """Return the stored `baseline` window of a plan, if a scheduled run may retain it while it hardly changes."""
        catch_up_ns = self._last_sample_ns - self._last_sample_ns % CATCH_UP_INTERVAL_NS
        # At a slow rate the change between frames is signal and not noise, so it gives no tolerance.
        if plan.input_end_ns <= catch_up_ns or plan.period.duration_ns > CATCH_UP_INTERVAL_NS:
            return None
        for window in self._baseline.list_windows(plan.period):
            if (window.period, window.inputs["settings"]) == (plan.period, plan.inputs["settings"]):
                return window if is_provisional(window) else None
        return None

    def clip_to_unverified(self, period: Period) -> Period:
        """Return the part of a period after the watermark, which may be empty."""
        start_ns = max(period.start, self.watermark.end_ns)
        return Period(start_ns, max(start_ns, period.end))

    def advance_watermark(self) -> None:
        """Move the watermark past the windows that depend only on complete raw windows, if all are up to date."""
        if not self._raw_series:
            return
        input_end_ns = self._last_sample_ns - WATERMARK_DELAY_NS
        input_end_ns -= input_end_ns % RAW_WINDOW_WIDTHS_NS[-1]
        if input_end_ns <= self.watermark.input_end_ns:
            return
        unverified = self.clip_to_unverified(Period(end=input_end_ns))
        stored_inputs = {window.period: window.inputs for window in self._baseline.list_windows(unverified)}
        end_ns = input_end_ns
        for plan in self.plan_windows(unverified):
            if plan.input_end_ns > input_end_ns:
                # The fastest rate of a whole day sets the width of its windows.
                end_ns = plan.period.start - plan.period.start % DAY
                break
            if stored_inputs.pop(plan.period, None) != plan.inputs:
                return
        has_obsolete_window = any(period.start < end_ns for period in stored_inputs)
        if not has_obsolete_window and self._baseline.list_windows(Period(end=end_ns)):
            self._watermark_record.store_watermark(Watermark(end_ns, input_end_ns))

    def _fingerprint_prefix(self, watermark: Watermark) -> str:
        return compute_fingerprint(
            self._settings_fingerprint,
            self._sensor_channels if len(self._raw_series) > 1 else [],
            {series.step_ns: list_group_names(series, watermark.input_end_ns) for series in self._raw_series},
            # A window becomes provisional again if the readings after it are withdrawn.
            any(series.list_windows(Period(watermark.input_end_ns, LATEST)) for series in self._raw_series),
            list_group_names(self._baseline, watermark.end_ns),
        )

    def _find_window_steps(self, period: Period) -> dict[Period, int]:
        """Map each window in the UTC days of `period` to its day's shortest sampling step, which sets its width."""
        days = Period(period.start - period.start % DAY, period.end + -period.end % DAY)
        day_steps_ns: dict[Period, int] = {}
        window_steps_ns: dict[Period, int] = {}
        # The series come fastest first, so the first step that is seen in a day is its shortest.
        for series in self._raw_series:
            for raw_window in series.list_windows(days):
                logged_period = FrameExtent.from_window(raw_window).period
                for day in logged_period.clip_to(days).list_windows(DAY):
                    step_ns = day_steps_ns.setdefault(day, series.step_ns)
                    window_periods = logged_period.clip_to(day).list_windows(_choose_window_width(step_ns))
                    window_steps_ns |= dict.fromkeys(window_periods, step_ns)
        return window_steps_ns

    def _plan_window(self, window_period: Period, step_ns: int) -> WindowPlan:
        hold_ns = max(self._settings.conditioning.hold_minutes * MINUTE, MIN_HOLD_STEP_COUNT * step_ns)
        rate_inputs = []
        look_ahead_end_ns = window_period.end + TimeScales(step_ns, hold_ns).margin_ns
        input_end_ns = look_ahead_end_ns
        for series in self._raw_series:
            margin_ns = max(2 * series.step_ns, FILTER_HALF_WIDTH * (self.frame_step_ns or step_ns))
            padded_period = window_period.add_margins(margin_ns, margin_ns)
            scales = TimeScales(series.step_ns, hold_ns)
            input_end_ns = max(input_end_ns, padded_period.end + scales.margin_ns)
            if _list_windows_with_samples(series, padded_period):
                rate_inputs.append(RateInput(series, scales, padded_period))
        provisional = self._last_sample_ns < look_ahead_end_ns
        sensor_channels = self._sensor_channels if len(rate_inputs) > 1 else []

        rate_descriptions = []
        for rate_input in rate_inputs:
            time_scales = {"step": rate_input.time_scales.step_ns, "hold": rate_input.time_scales.hold_ns}
            rate_descriptions.append((time_scales, self._fingerprint_readings(rate_input, window_period)))
        inputs = {
            "readings": compute_fingerprint(rate_descriptions, provisional),
            "settings": compute_fingerprint(self._settings_fingerprint, sensor_channels),
        }
        return WindowPlan(window_period, inputs, rate_inputs, sensor_channels, provisional, input_end_ns)

    def _fingerprint_readings(self, rate_input: RateInput, window_period: Period) -> list[str]:
        """Return a fingerprint for each raw window of one rate that a conditioned window depends on."""
        margin_ns = rate_input.time_scales.margin_ns
        required_period = rate_input.period.add_margins(margin_ns, margin_ns)
        raw_windows = _list_windows_with_samples(rate_input.series, required_period)
        window_width_ns = window_period.end - window_period.start
        if rate_input.series.step_ns * MAX_WINDOW_FRAME_COUNT < _SLOW_RATE_FACTOR * window_width_ns:
            return [raw_window.fingerprint for raw_window in raw_windows]

        # A slow rate is stored in long raw windows. Only the required rows are hashed, so that one new row does not
        # make every conditioned window within that raw window stale.
        fingerprints = []
        for raw_window in raw_windows:
            arrays = self._load_raw_arrays(rate_input.series, raw_window)
            rows = find_period_indices(arrays.times_ns, required_period)
            fingerprints.append(compute_fingerprint(arrays.units, arrays.times_ns[rows], arrays.values[:, rows]))
        return fingerprints

    @cached_property
    def _settings_fingerprint(self) -> str:
        settings = self._settings
        # The zero period concerns only the sustained stage.
        conditioning = settings.conditioning.model_copy(update={"zero": None})
        aliases = find_aliases(self._context)
        return compute_fingerprint(ALGORITHM_VERSION, settings.channels, conditioning, settings.timezone, aliases)

    @cached_property
    def _last_sample_ns(self) -> int:
        return max(FrameExtent.from_window(series.list_windows()[-1]).last_ns for series in self._raw_series)

    @cached_property
    def _sensor_channels(self) -> list[str]:
        return read_sensor_channels(self._settings)


def fingerprint_baseline_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Fingerprint the inputs that each up-to-date window of the `baseline` series has, by the window's period."""
    planner = WindowPlanner(context)
    unverified = planner.clip_to_unverified(period)
    stored_windows = context.store.get_series(SeriesName.BASELINE).list_windows(period)
    verified_inputs = {item.period: dict(item.inputs) for item in stored_windows if item.period.end <= unverified.start}
    planned_inputs = {plan.period: plan.inputs for plan in planner.plan_windows(unverified)}
    # A deferred window is up to date for as long as its readings are those that it was verified against.
    deferred = {key for key, inputs in get_verified_inputs(context).items() if planned_inputs.get(key) == inputs}
    deferred_inputs = {item.period: dict(item.inputs) for item in stored_windows if item.period in deferred}
    return verified_inputs | planned_inputs | deferred_inputs


def _choose_window_width(step_ns: int) -> int:
    max_width_ns = MAX_WINDOW_FRAME_COUNT * step_ns
    return max((width_ns for width_ns in WINDOW_WIDTHS_NS if width_ns <= max_width_ns), default=MINUTE)


def _list_windows_with_samples(series: RawSeries, period: Period) -> list[Window]:
    windows = series.list_windows(period)
    return [window for window in windows if FrameExtent.from_window(window).period.overlaps(period)]


def _load_raw_arrays(series: RawSeries, window: Window) -> _RawArrays:
    # A Dataset has a variable for each channel, which takes longer to build than the arrays take to read.
    group = series.open_window(window)
    return _RawArrays(read_channel_units(group), group.read_array("time").view(np.int64), group.read_array("reading"))
