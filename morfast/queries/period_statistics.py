"""The assessment statistics of any period, merged from those of its windows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import xarray as xr

from morfast.assessment.availability import ObservedSpan, compute_spanned_ns
from morfast.assessment.fatigue import FatigueExposure, merge_accumulators
from morfast.context import StructureContext
from morfast.periods import ALWAYS, Period, format_time
from morfast.queries.aggregates.merged_statistics import PeriodStatistics
from morfast.queries.aggregates.tiles import Tile, TileTree
from morfast.queries.assessment_statistics import AssessmentStatistics, list_evaluable_limits, list_limits
from morfast.queries.fatigue_counters import list_cycle_counters
from morfast.queries.models import ModelVersion, find_model_record, list_model_records, load_model_version
from morfast.queries.record_extent import get_record_period
from morfast.queries.window_assessment import WindowAssessment, assess_window, fingerprint_assessment_inputs
from morfast.store import Window, compute_fingerprint
from morfast.store.readings.strays import MAX_PLAUSIBLE_GAP_NS
from morfast.store.series_metadata import AssessmentMetadata, ConditionedMetadata, SeriesName


@dataclass(frozen=True)
class _AssessedWindow:
    """A window of the `assessment` series.

    Attributes:
        window: The window.
        frame_period: The period from its first frame to its last.
        span: The time that its frames represent.
        conditioned_fingerprint: The fingerprint of its current conditioned window.
    """

    window: Window
    frame_period: Period
    span: ObservedSpan
    conditioned_fingerprint: str


class AssessmentSource:
    """The `AggregateSource` of the `assessment` series.

    Args:
        context: The structure.
        model_version: The model whose results are merged. A window of another model counts as a gap.
    """

    name = series_name = SeriesName.ASSESSMENT

    def __init__(self, context: StructureContext, model_version: ModelVersion) -> None:
        self._context = context
        self._model_version = model_version

    def fingerprint_settings(self) -> str:
        """Fingerprint the model, and the settings that merging depends on."""
        settings = self._context.settings
        sizes = settings.assessment.paths, settings.assessment.events
        return compute_fingerprint(self._model_version.fingerprint, settings.interval, sizes, settings.thermal is None)

    def fingerprint_window(self, window: Window) -> str:
        """Identify the content of `window`, and the inputs that decide which of it counts."""
        return window.fingerprint + window.inputs["model"] + window.inputs["interval"]

    def load_windows(self, period: Period) -> Iterator[PeriodStatistics]:
        """Yield the statistics of each window's part of `period`."""
        context = self._context
        path_count = context.settings.assessment.paths
        interval_fingerprint = compute_fingerprint(context.settings.interval)
        # A window lists the limits that could be evaluated, which are more if it was assessed with thermal load cases.
        hotspots_by_limit_count = {}
        for thermal_table in (table := self._model_version.hotspot_table, table.assign(thermal=0.0)):
            names = [limit.hotspot for limit in list_evaluable_limits(thermal_table)]
            hotspots_by_limit_count[len(names)] = names

        for assessed in _list_assessed_windows(context, self._model_version, period):
            assessment = _load_assessment(context, assessed, period)
            if assessment is None or (statistics := assessment.statistics) is None:
                continue
            part = PeriodStatistics(
                assessment.metadata.frame_count, assessment.metadata.observed_ns, [statistics.peaks]
            )
            part.rainflow_accumulators = [item.resize_paths(path_count) for item in statistics.rainflow_accumulators]
            hotspots = hotspots_by_limit_count[len(statistics.limit_intervals)]
            for hotspot, intervals in zip(hotspots, statistics.limit_intervals, strict=True):
                part.limit_intervals_by_hotspot[hotspot] = [intervals.resize_paths(path_count)]
            # The coverage sums are stored for the nominal coverage that was configured at the time.
            if assessed.window.inputs["interval"] == interval_fingerprint:
                date, _ = format_time(assessment.window_period.start).split("T")
                part.check_coverage_by_day[date] = statistics.check_coverage
                part.leave_one_out_coverage_by_day[date] = statistics.leave_one_out_coverage
            yield part

    def is_worth_storing(self, windows: list[Window]) -> bool:
        """Return whether there are several `windows`."""
        return len(windows) > 1

    def merge_tile(self, parts: Iterable[PeriodStatistics], tile: Tile) -> PeriodStatistics:
        """Merge `parts` into the statistics of `tile`."""
        settings = self._context.settings
        table = self._model_version.hotspot_table
        limits = {limit.hotspot: limit for limit in list_limits(table, settings.thermal)}
        total = PeriodStatistics.from_parts(parts, list_cycle_counters(table))
        return total.merge_windows(limits, settings.assessment.events)

    def serialise_tile(self, value: PeriodStatistics) -> xr.Dataset:
        """Return the stored form of `value`."""
        return value.to_dataset()

    def deserialise_tile(self, dataset: xr.Dataset) -> PeriodStatistics:
        """Read the statistics from `dataset`."""
        return PeriodStatistics.from_dataset(dataset)


def find_assessed_model(context: StructureContext, period: Period) -> ModelVersion | None:
    """Return the model whose results are shown for a period, or None if there is no model.

    It is the current one, unless only earlier ones have results there: retraining must not hide an exceedance.

    Args:
        context: The structure.
        period: The period.
    """
    record = find_model_record(context)
    if record is None:
        return None
    windows = context.store.get_series(SeriesName.ASSESSMENT).list_windows(period)
    fingerprints = {window.inputs["model"] for window in windows}
    if fingerprints and record.fingerprint not in fingerprints:
        record = [other for other in list_model_records(context) if other.fingerprint in fingerprints][-1]
    return load_model_version(context, record)


def list_assessed_spans(context: StructureContext, period: Period) -> list[ObservedSpan]:
    """List the time that each conditioned window represents, with the part of it that has estimates.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The spans in order of time, or none if there is no model. A window that has not been assessed counts as
        observed wherever it has frames.
    """
    if find_model_record(context) is None:
        return []
    assessment_windows = context.store.get_series(SeriesName.ASSESSMENT).list_windows(period)
    observed_ns = {window.period: AssessmentMetadata.from_window(window).observed_ns for window in assessment_windows}
    spans = []
    for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(period):
        metadata = ConditionedMetadata.from_window(window)
        logged_ns = metadata.extent.frame_count * metadata.step_ns
        spans.append(ObservedSpan(metadata.covered_period, observed_ns.get(window.period, logged_ns)))
    return spans


def merge_period_statistics(context: StructureContext, model_version: ModelVersion, period: Period) -> PeriodStatistics:
    """Merge the statistics of the windows in a period, as they are stored even if a run would replace them.

    Args:
        context: The structure.
        model_version: The model whose results are merged. A window of another model counts as a gap.
        period: The period, which may begin or end within a window.

    Returns:
        The merged statistics.
    """
    parts = TileTree(context, AssessmentSource(context, model_version)).iter_parts(period)
    return PeriodStatistics.from_parts(parts, list_cycle_counters(model_version.hotspot_table))


def list_fatigue_exposures(
    context: StructureContext, model_version: ModelVersion, period: Period, statistics: PeriodStatistics
) -> list[tuple[FatigueExposure, FatigueExposure]]:
    """List each fatigue detail's exposure in a period, and from the start of the record to the end of that period.

    An exposure includes the gaps within the record, but no time before its first frame or after its last.

    Args:
        context: The structure.
        model_version: The model whose results are merged.
        period: The period.
        statistics: The statistics of `period`, which must hold at least one frame.
    """
    earlier = merge_period_statistics(context, model_version, Period(end=period.start))
    observed_ns = earlier.observed_ns + statistics.observed_ns
    record_counts = merge_accumulators(
        (part.rainflow_accumulators for part in (earlier, statistics) if part.frame_count),
        list_cycle_counters(model_version.hotspot_table),
    )
    spans = [assessed.span for assessed in _list_assessed_windows(context, model_version, ALWAYS)]
    period_ns = compute_spanned_ns(spans, period, MAX_PLAUSIBLE_GAP_NS)
    record_ns = compute_spanned_ns(spans, Period(end=period.end), MAX_PLAUSIBLE_GAP_NS)
    return [
        (FatigueExposure(count, period_ns, statistics.observed_ns), FatigueExposure(total, record_ns, observed_ns))
        for count, total in zip(statistics.rainflow_accumulators, record_counts, strict=True)
    ]


def list_record_windows(context: StructureContext, model_version: ModelVersion, period: Period) -> list[Window]:
    """List the `assessment` windows of `model_version` that have frames in `period` and belong to the record."""
    return [assessed.window for assessed in _list_assessed_windows(context, model_version, period)]


def _load_assessment(context: StructureContext, assessed: _AssessedWindow, period: Period) -> WindowAssessment | None:
    """Load a window that lies within `period`, or else assess its inner part if that is still possible."""
    window = assessed.window
    if assessed.frame_period.clip_to(period) == assessed.frame_period:
        dataset = context.store.get_series(SeriesName.ASSESSMENT).load_window(window)
        statistics = AssessmentStatistics.from_dataset(dataset)
        return WindowAssessment(window.period, AssessmentMetadata.from_window(window), statistics)
    current_inputs = fingerprint_assessment_inputs(context, window.period).get(window.period, {})
    if current_inputs.get("conditioned") != assessed.conditioned_fingerprint:
        return None
    return assess_window(context, window.period, window.period.clip_to(period))


def _list_assessed_windows(
    context: StructureContext, model_version: ModelVersion, period: Period
) -> list[_AssessedWindow]:
    """List the model's assessment windows that have frames in the period, other than those of stray timestamps."""
    record_period = get_record_period(context)
    if record_period is None:
        return []
    conditioned_windows = {
        window.period: window for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
    }
    assessed_windows = []
    for window in context.store.get_series(SeriesName.ASSESSMENT).list_windows(period):
        metadata = AssessmentMetadata.from_window(window)
        conditioned_window = conditioned_windows.get(window.period)
        if not metadata.frame_count or window.inputs["model"] != model_version.fingerprint or not conditioned_window:
            continue
        conditioned = ConditionedMetadata.from_window(conditioned_window)
        frame_period = conditioned.extent.period
        if frame_period.overlaps(period) and window.period.overlaps(record_period):
            span = ObservedSpan(conditioned.covered_period, metadata.observed_ns)
            assessed_windows.append(_AssessedWindow(window, frame_period, span, conditioned_window.fingerprint))
    return assessed_windows
