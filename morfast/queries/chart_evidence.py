"""Loads the evidence of an alarm: the time before and after its onset, its threshold, and its location."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from morfast.assessment.availability import AvailabilityCurve
from morfast.assessment.coverage import MAX_SHORTFALL, RECENT_DAY_COUNT, summarise_coverage
from morfast.assessment.verdict import Detection, Episode
from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, LATEST, MINUTE, Period, parse_time
from morfast.queries.assessment_statistics import list_limits
from morfast.queries.chart_series import ChartSeriesLoader, list_covered_windows
from morfast.queries.chart_trend_evidence import load_comfort_evidence, load_trend_evidence
from morfast.queries.evidence_inputs import (
    CHANGE_PREFIX,
    MAX_BIN_COUNT,
    AlarmInputs,
    create_symmetric_thresholds,
    select_named_channels,
)
from morfast.queries.geometry import build_geometry
from morfast.queries.models import ModelVersion, find_current_model
from morfast.queries.period_statistics import merge_period_statistics
from morfast.queries.record_extent import get_record_period, load_logged_record
from morfast.report.evidence_view import MAX_EVIDENCE_ALARMS, AlarmEvidence, EvidenceBars, EvidenceSeries, Threshold
from morfast.report.formatting import format_percent, format_unit
from morfast.report.timeline import BinnedMean, Timeline
from morfast.report.verdict_tables import sort_episodes
from morfast.store import cached_snapshot

MAX_BAR_COUNT = 8


def load_page_evidence(context: StructureContext, episodes: list[Episode], end_ns: int) -> dict[str, AlarmEvidence]:
    """Load the evidence of the `MAX_EVIDENCE_ALARMS` alarms that a page lists first, by episode ID.

    Args:
        context: The structure.
        episodes: The alarms on the page. A withdrawn one has no evidence.
        end_ns: The end of the page's period.
    """
    charted = [episode for episode in sort_episodes(episodes) if not episode.is_withdrawn][:MAX_EVIDENCE_ALARMS]
    return {episode.id: load_alarm_evidence(context, episode.detection, end_ns) for episode in charted}


def load_alarm_evidence(context: StructureContext, detection: Detection, end_ns: int = LATEST) -> AlarmEvidence:
    """Load the evidence of an alarm from the stored results.

    Args:
        context: The structure.
        detection: The alarm.
        end_ns: No readings from this time on are shown.
    """
    load_evidence, min_margin_ns = _select_loader(detection)
    with cached_snapshot():
        record_period = get_record_period(context)
        if record_period is None:
            return AlarmEvidence(detection)
        margin_ns = max(detection.raised_ns - detection.onset_ns, min_margin_ns)
        # An outage is raised after the last reading.
        last_ns = max(min(record_period.end, end_ns), detection.raised_ns)
        period = Period(detection.onset_ns, detection.raised_ns).add_margins(margin_ns, margin_ns)
        period = period.clip_to(Period(record_period.start, last_ns))
        if period.duration_ns <= 0:
            return AlarmEvidence(detection)
        model_version = find_current_model(context)
        inputs = AlarmInputs(context, detection, model_version, period, list_covered_windows(context, period))
        evidence = load_evidence(inputs)
        return _add_locations(evidence, model_version) if model_version else evidence


def _select_loader(detection: Detection) -> tuple[Callable[[AlarmInputs], AlarmEvidence], int]:
    """Return the loader for an alarm, and the shortest time that is shown before its onset and after it was raised."""
    match detection.kind, detection.cause:
        case "structure", "response":
            return _load_structural_change, HOUR
        case ("structure", _) | ("gauge", "zero_jump" | "zero_drift"):
            return load_trend_evidence, 7 * DAY
        case "gauge", _:
            return _load_gauge_fault, HOUR
        case "limit", cause if cause.startswith("rule_"):
            return load_trend_evidence, 2 * DAY
        case "limit", cause if cause.startswith("comfort_"):
            return load_comfort_evidence, DAY
        case "limit", _:
            return _load_hotspot_envelopes, HOUR
        case "fatigue", _:
            return _load_fatigue_life, HOUR
        case "intervals", _:
            return _load_daily_coverage, RECENT_DAY_COUNT * DAY
    return _load_availability, DAY


def _add_locations(evidence: AlarmEvidence, model_version: ModelVersion) -> AlarmEvidence:
    """Locate the sensors that an alarm names, or its hot spots, each at the point of its largest term."""
    detection = evidence.detection
    geometry = build_geometry(model_version.mesh, model_version.sensors)
    if geometry.positions is None:
        return evidence
    positions = geometry.gauges
    if detection.kind in ("limit", "fatigue") and not detection.cause.startswith(("rule_", "comfort_")):
        terms = model_version.hotspots.sort_values("weight", key=abs).drop_duplicates("channel", keep="last")
        point_indices = model_version.mesh.indexes["point"].get_indexer(terms.point)
        positions = pd.DataFrame(geometry.compute_marker_positions()[point_indices], terms.channel, positions.columns)
    names = select_named_channels(detection, positions.dropna(how="all").index)
    return replace(evidence, geometry=geometry, locations=positions.loc[names])


def _load_gauge_fault(inputs: AlarmInputs) -> AlarmEvidence:
    detection = inputs.detection
    loader = inputs.create_gauge_loader()
    if loader is None or inputs.model_version is None:
        return _load_availability(inputs)
    channels = select_named_channels(detection, inputs.model_version.sensor_channels)
    if not channels:
        return AlarmEvidence(detection, [loader.load_common_level()])
    channel = channels[0]
    prediction = loader.compare_with_prediction(channel)
    gain = detection.evidence.get("gain")
    if isinstance(gain, float):
        min_change = inputs.context.settings.assessment.gauge_change
        # The sequential test reports a lasting change of half the size that one block needs.
        min_change = min_change if abs(gain - 1) >= min_change else min_change / 2
        title = f"{channel}: its reading as a share of its prediction from the other gauges"
        thresholds = create_symmetric_thresholds(100, 100 * min_change, "Fault")
        series = EvidenceSeries(title, prediction.timeline, "%", {channel: 100 * prediction.gain}, thresholds)
    else:
        title = f"{channel}: its signal and its prediction from the other gauges (root mean square)"
        lines = {"Measured": prediction.rms.measured, "Predicted from the others": prediction.rms.predicted}
        series = EvidenceSeries(title, prediction.timeline, prediction.unit, dict(lines))
    return AlarmEvidence(detection, [series], close_ups=prediction.close_ups)


def _load_structural_change(inputs: AlarmInputs) -> AlarmEvidence:
    detection = inputs.detection
    changes = [
        (key.removeprefix(CHANGE_PREFIX), 100 * float(value))
        for key, value in detection.evidence.items()
        if key.startswith(CHANGE_PREFIX)
    ]
    thresholds = create_symmetric_thresholds(0, 100 * inputs.context.settings.assessment.structural_change, "Alarm")
    bars = EvidenceBars("The change that no load could mimic", "%", dict(changes[:MAX_BAR_COUNT]), thresholds)
    evidence = AlarmEvidence(detection, bars=[bars] if changes else [])
    loader = inputs.create_gauge_loader()
    if loader is None or inputs.model_version is None:
        return evidence
    channels = select_named_channels(detection, inputs.model_version.sensor_channels)
    if not channels:
        return replace(evidence, series=[loader.load_common_level()])
    prediction = loader.compare_with_prediction(channels[0])
    title = f"{channels[0]}: its reading as a share of its prediction from the other gauges"
    series = EvidenceSeries(title, prediction.timeline, "%", {channels[0]: 100 * prediction.gain})
    return replace(evidence, series=[series], close_ups=prediction.close_ups)


def _load_hotspot_envelopes(inputs: AlarmInputs) -> AlarmEvidence:
    context = inputs.context
    detection = inputs.detection
    evidence = AlarmEvidence(detection)
    if "utilisation" in detection.evidence:
        values = {detection.subject: 100 * float(detection.evidence["utilisation"])}
        evidence = replace(evidence, bars=[EvidenceBars("Utilisation", "%", values, [Threshold(100, "Limit")])])
    if inputs.model_version is None or not inputs.windows:
        return evidence
    limits = {item.hotspot: item for item in list_limits(inputs.model_version.hotspot_table, context.settings.thermal)}
    hotspots = select_named_channels(detection, list(limits))
    envelope = ChartSeriesLoader(context, inputs.period, inputs.windows).load_envelope(hotspots)
    if envelope is None:
        return evidence
    all_series = []
    for hotspot in hotspots:
        limit = limits[hotspot]
        bands = {
            f"{format_percent(context.settings.interval)} interval": (envelope.low[hotspot], envelope.high[hotspot]),
            "Estimate": (envelope.mean_low[hotspot], envelope.mean_high[hotspot]),
        }
        # A limit on total load cannot be drawn against a series of live load.
        levels = [level for level in (limit.lower, limit.upper) if limit.load == "live" and np.isfinite(level)]
        thresholds = [Threshold(float(level), "Limit") for level in levels]
        title = f"{hotspot}: the response to live load"
        all_series.append(
            EvidenceSeries(title, envelope.timeline, format_unit(limit.units), {}, thresholds, dict(bands))
        )
    return replace(evidence, series=all_series)


def _load_fatigue_life(inputs: AlarmInputs) -> AlarmEvidence:
    detection = inputs.detection
    values = {detection.subject: float(detection.evidence["remaining_years_lower"])}
    thresholds = [Threshold(float(detection.evidence["required_years"]), "Required")]
    return AlarmEvidence(detection, bars=[EvidenceBars("Remaining life, at least", "years", values, thresholds)])


def _load_daily_coverage(inputs: AlarmInputs) -> AlarmEvidence:
    model_version = inputs.model_version
    if model_version is None:
        return AlarmEvidence(inputs.detection)
    level = inputs.context.settings.interval
    period = inputs.period.expand_to_days()
    statistics = merge_period_statistics(inputs.context, model_version, period)
    timeline = Timeline((period,), DAY)
    coverage = BinnedMean(timeline)
    for label, days, channels in (
        ("Check gauges", statistics.check_coverage_by_day, model_version.check_channels),
        ("Each from the others", statistics.leave_one_out_coverage_by_day, model_version.sensor_channels),
    ):
        if comparison := summarise_coverage(days, channels, level):
            percentages = [[100 * score.coverage[level]] for score in comparison.days.values()]
            coverage.add_values(np.array([*map(parse_time, comparison.days)]), [label], np.array(percentages))
    if not (lines := dict(coverage.to_dataframe().items())):
        return AlarmEvidence(inputs.detection)
    title = f"Readings inside the {format_percent(level)} interval, by day"
    thresholds = [Threshold(100 * (level - MAX_SHORTFALL), "Required")]
    return AlarmEvidence(inputs.detection, [EvidenceSeries(title, timeline, "%", lines, thresholds)])


def _load_availability(inputs: AlarmInputs) -> AlarmEvidence:
    record = load_logged_record(inputs.context)
    if record is None:
        return AlarmEvidence(inputs.detection)
    period = inputs.period
    timeline = Timeline.from_intervals([period], MAX_BIN_COUNT, MINUTE)
    curve = AvailabilityCurve(record.spans)
    (bin_starts,) = timeline.compute_bin_starts()
    bins = [Period(start_ns, start_ns + timeline.bin_width_ns).clip_to(period) for start_ns in bin_starts.tolist()]
    lines = {"Readings": np.array([100 * curve.compute_availability(item) for item in bins])}
    thresholds = [Threshold(100 * inputs.context.settings.assessment.availability, "Required")]
    series = EvidenceSeries("The share of the time that has readings", timeline, "%", dict(lines), thresholds)
    return AlarmEvidence(inputs.detection, [series])
