"""Divides time into the windows of the `trends` series, and fingerprints what each window and model depends on.

A window is a UTC day, or the part of one between two changes of model. It depends on the state after the window
before it, so the windows form a chain. The chain reconverges after a late row as soon as the states agree again.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

from morfast.context import StructureContext
from morfast.periods import ALWAYS, DAY, EARLIEST, LATEST, Period
from morfast.store import Series, Window, cached_snapshot, compute_fingerprint
from morfast.store.mode_metadata import TracksMetadata
from morfast.store.series_metadata import BaselineMetadata, ConditionedMetadata, SeriesName
from morfast.store.trend_serialisation import TrendMetadata, get_stored_state, has_findings
from morfast.store.watermarks import Watermark, WatermarkRecord, list_group_names
from morfast.trends.environment import LOOK_BACK_NS
from morfast.trends.references import (
    Exclusion,
    ReferencePlan,
    list_exclusions,
    plan_default_references,
    plan_stated_references,
)
from morfast.trends.state import Change, Offset

ALGORITHM_VERSION = 3
"""Increment this after a change to the results, so that every model is fitted and every window computed again."""

STRAY_DAY_COUNT = 3
STRAY_GAP_NS = 120 * DAY
"""The default reference skips up to this number of first days if such a gap follows, as after a wrong clock."""


@dataclass(frozen=True)
class ModelInputs:
    """What a model is fitted from, and the fingerprint of all of it."""

    plan: ReferencePlan
    offsets: list[Offset]
    exclusions: list[Exclusion]
    fingerprint: str


@dataclass(frozen=True)
class TrendStep:
    """One link of the chain.

    Attributes:
        period: The window.
        inputs: The input fingerprints that the window has if it is up to date.
        previous: The stored window before it, or None.
        era_start_ns: The start of the stated reference that it follows. Earlier rows say nothing about it.
    """

    period: Period
    inputs: dict[str, str]
    previous: Window | None
    era_start_ns: int


class TrendPlanner:
    """Plans the windows of one structure from the index of its `baseline` series. Use it within `cached_snapshot`.

    Attributes:
        source_fingerprints: The fingerprint of the observations of each window that `list_periods` has returned.
        start_ns: The end of the watermark. The windows before it are up to date.
    """

    def __init__(self, context: StructureContext) -> None:
        settings = context.settings
        self._references = settings.list_reference_periods()
        trend_values = settings.trends.get_fingerprint_values()
        model_values = {key: trend_values.get(key) for key in ("min_change", "exclude")}
        self._model_settings = compute_fingerprint(ALGORITHM_VERSION, model_values)
        self._settings = compute_fingerprint(ALGORITHM_VERSION, trend_values, settings.source is None)
        self._baseline = context.store.get_series(SeriesName.BASELINE)
        self._tracks = context.store.get_series(SeriesName.MODE_TRACKS)
        self._series = context.store.get_series(SeriesName.TRENDS)
        self._plans = plan_stated_references(self._references) if self._references else _plan_default(self._baseline)
        self._era_starts_ns = [EARLIEST, *(reference.start for reference in self._references)]
        self._bounds_ns = sorted({*(plan.scope.start for plan in self._plans), *self._era_starts_ns})
        self._watermark_record = WatermarkRecord(context.store, SeriesName.TRENDS, self._fingerprint_prefix)
        self.start_ns = self._watermark_record.load_watermark().end_ns
        self.source_fingerprints: dict[Period, str] = {}
        self._indexed_start_ns = LATEST
        self._periods: list[Period] = []

    def list_periods(self, period: Period) -> list[Period]:
        """List the windows that overlap a period."""
        if period.end <= self.start_ns - LOOK_BACK_NS and period.start < self._indexed_start_ns:
            # This is a reference period, and the years between it and the watermark need no index.
            return [window for window in self._index_days(period) if window.overlaps(period)]
        if period.start < self._indexed_start_ns:
            start_ns = period.start - period.start % DAY
            self._periods[:0] = self._index_days(Period(start_ns, self._indexed_start_ns))
            self._indexed_start_ns = start_ns
        start = bisect_right(self._periods, period.start, key=lambda window: window.end)
        return self._periods[start : bisect_left(self._periods, period.end, key=lambda window: window.start)]

    def find_stored_window(self, period: Period) -> Window | None:
        """Return the stored `trends` window that has exactly this period, if there is one."""
        return next((window for window in self._series.list_windows(period) if window.period == period), None)

    def walk_steps(self, end_ns: int) -> Iterator[TrendStep]:
        """Yield the windows from the watermark to `end_ns`, each planned from the stored window before it."""
        previous = next(reversed(self._series.list_windows(Period(end=self.start_ns))), None)
        model_fingerprint = previous.inputs["model"] if previous else ""
        scope_end_ns = self._find_plan(previous.period).scope.end if previous else EARLIEST
        for period in self.list_periods(Period(self.start_ns, end_ns)):
            if period.start >= scope_end_ns:
                model_fingerprint = self.plan_model(period).fingerprint
                scope_end_ns = self._find_plan(period).scope.end
            era_start_ns = self._era_starts_ns[bisect_right(self._era_starts_ns, period.start) - 1]
            inputs = {
                "observations": self.source_fingerprints[period],
                "history": self._fingerprint_sources(Period(period.start - LOOK_BACK_NS, period.start)),
                "model": model_fingerprint,
                "state": compute_fingerprint(previous and get_stored_state(previous), era_start_ns),
                "settings": self._settings,
            }
            yield TrendStep(period, inputs, previous, era_start_ns)
            previous = self.find_stored_window(period)

    def is_stale(self, step: TrendStep) -> bool:
        """Return whether a step's window is missing, or was computed from other inputs."""
        window = self.find_stored_window(step.period)
        return window is None or window.inputs != step.inputs

    def is_current(self, end_ns: int) -> bool:
        """Return whether every window before `end_ns` is up to date, and no window is obsolete."""
        return not (any(map(self.is_stale, self.walk_steps(end_ns))) or self.list_obsolete_windows())

    def list_obsolete_windows(self) -> list[Window]:
        """List the stored windows that are no longer planned."""
        unverified = Period(start=self.start_ns)
        planned = set(self.list_periods(unverified))
        return [window for window in self._series.list_windows(unverified) if window.period not in planned]

    def advance_watermark(self, end_ns: int) -> None:
        """Move the watermark to the midnight `end_ns`, if the windows before it are up to date and need none after."""
        references = [plan.reference for plan in self._plans if plan.scope.start < end_ns]
        if end_ns > self.start_ns and all(item.end <= end_ns for item in references) and self.is_current(end_ns):
            self._watermark_record.store_watermark(Watermark(end_ns, end_ns))

    def _fingerprint_prefix(self, watermark: Watermark) -> str:
        group_names = [list_group_names(series, watermark.end_ns) for series in (self._baseline, self._series)]
        # Without tracked modes, the fingerprint is the one that earlier versions stored.
        group_names += filter(None, [list_group_names(self._tracks, watermark.end_ns)])
        return compute_fingerprint(self._settings, self._plans, self._references, group_names)

    def _index_days(self, period: Period) -> list[Period]:
        """List the windows of the UTC days that a period overlaps, and enter them in `source_fingerprints`."""
        days = Period(period.start - period.start % DAY, period.end + -period.end % DAY)
        source_inputs: dict[Period, list[object]] = {}
        for window, metadata in _iter_sources(self._baseline, days):
            # A baseline window never crosses midnight, and its inputs identify the raw readings of slow rates.
            (day,) = window.period.list_windows(DAY)
            inner = slice(bisect_right(self._bounds_ns, day.start), bisect_left(self._bounds_ns, day.end))
            for bounds in pairwise([day.start, *self._bounds_ns[inner], day.end]):
                if Period(*bounds).overlaps(metadata.extent.period):
                    source_inputs.setdefault(Period(*bounds), []).append((window.fingerprint, window.inputs))
        for window_period, inputs in source_inputs.items():
            if window_period not in self.source_fingerprints:
                tracks = self._tracks.list_windows(window_period)
                inputs += [TracksMetadata.from_window(window).frequencies_fingerprint for window in tracks]
                self.source_fingerprints[window_period] = compute_fingerprint(ALGORITHM_VERSION, window_period, inputs)
        return list(source_inputs)

    def _find_plan(self, period: Period) -> ReferencePlan:
        return next(plan for plan in self._plans if plan.scope.overlaps(period))

    def plan_model(self, period: Period) -> ModelInputs:
        """Return what the model of a window is fitted from, given the stored windows before it."""
        plan = self._find_plan(period)
        offsets: list[Offset] = []
        exclusions: list[Exclusion] = []
        earlier_windows = [] if self._references else self._series.list_windows(Period(end=plan.scope.start))
        if earlier_windows:
            state = TrendMetadata.from_window(earlier_windows[-1]).state
            # A held jump is in the units of the current factors, so they are kept until it has ended.
            if state.held_jump.size:
                return self.plan_model(earlier_windows[-1].period)
            offsets = state.offsets
            exclusions = list_exclusions(state, _list_ended_changes(earlier_windows), self._plans[0].reference)
        sources = self._fingerprint_sources(plan.reference.add_margins(before_ns=LOOK_BACK_NS))
        fingerprint = compute_fingerprint(self._model_settings, plan, sources, offsets, exclusions)
        return ModelInputs(plan, offsets, exclusions, fingerprint)

    def _fingerprint_sources(self, period: Period) -> str:
        return compute_fingerprint([self.source_fingerprints[window] for window in self.list_periods(period)])


@cached_snapshot()
def fingerprint_trend_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Return the inputs that each window of the `trends` series in a period has if it is up to date."""
    planner = TrendPlanner(context)
    stored_windows = context.store.get_series(SeriesName.TRENDS).list_windows(period)
    verified_inputs = {item.period: dict(item.inputs) for item in stored_windows if item.period.end <= planner.start_ns}
    steps = planner.walk_steps(period.end)
    return verified_inputs | {step.period: step.inputs for step in steps if step.period.overlaps(period)}


def _iter_sources(baseline: Series, period: Period) -> Iterator[tuple[Window, ConditionedMetadata]]:
    """Yield the `baseline` windows that have frames, with their metadata."""
    for window in baseline.list_windows(period):
        if metadata := BaselineMetadata.from_window(window).conditioned:
            yield window, metadata


def _list_ended_changes(windows: list[Window]) -> list[Change]:
    states = (TrendMetadata.from_window(window).state for window in filter(has_findings, windows))
    return [change for state in states for change in state.changes if change.cleared_ns is not None]


def _plan_default(baseline: Series) -> list[ReferencePlan]:
    sources = (metadata for _, metadata in _iter_sources(baseline, ALWAYS))
    first = next(sources, None)
    if first is None:
        return []
    days = set()
    for earlier, later in pairwise(chain([first], sources)):
        days.add(earlier.extent.first_ns // DAY)
        if len(days) > STRAY_DAY_COUNT:
            break
        if later.extent.first_ns - earlier.extent.last_ns > STRAY_GAP_NS:
            first = later
    return plan_default_references(first.extent.first_ns, first.step_ns)
