"""The evidence of alarms on a channel's slow response, or on its level of vibration."""

from dataclasses import replace

import numpy as np

from morfast.assessment.verdict import Episode
from morfast.periods import MINUTE
from morfast.queries.chart_trends import load_trends_view
from morfast.queries.evidence_inputs import (
    MAX_BIN_COUNT,
    AlarmInputs,
    create_symmetric_thresholds,
    select_named_channels,
)
from morfast.queries.readings import get_times_ns
from morfast.report.evidence_view import AlarmEvidence, EvidenceBars, EvidenceSeries, Threshold
from morfast.report.formatting import format_percent, format_unit
from morfast.report.timeline import BinnedReducer, Timeline
from morfast.report.trend_charts import interpolate_between_readings
from morfast.store.series_metadata import SeriesName
from morfast.store.trend_serialisation import TrendMetadata, has_findings


def load_trend_evidence(inputs: AlarmInputs) -> AlarmEvidence:
    """Load the residual of each channel that an alarm names, or its readings if the alarm is on those."""
    context = inputs.context
    detection = inputs.detection
    trends = load_trends_view(context, inputs.period, [inputs.period], [Episode("", detection)])
    if trends is None:
        return AlarmEvidence(detection)
    windows = context.store.get_series(SeriesName.TRENDS).list_windows(inputs.period)
    tolerances = {
        change.channel: change.tolerance
        for window in filter(has_findings, windows)
        for change in TrendMetadata.from_window(window).state.changes
    }
    all_series = []
    for channel in select_named_channels(detection, trends.observed.columns):
        unit = format_unit(trends.table.units[channel])
        observed, residual, half_width = (
            interpolate_between_readings(table[channel])
            for table in (trends.observed, trends.residual, trends.half_width)
        )
        series = EvidenceSeries(f"{channel}: measured", trends.timeline, unit, {"Measured": observed})
        if detection.kind == "limit" and detection.cause != "rule_rate":
            series = replace(series, thresholds=[Threshold(float(detection.evidence["bound"]), "Limit")])
        elif detection.kind != "limit" and detection.cause != "mode_lost" and np.isfinite(residual).any():
            series = replace(
                series,
                title=f"{channel}: measured less what the environment explains",
                lines={"Residual": residual},
                bands={f"{format_percent(trends.level)} interval": (-half_width, half_width)},
            )
            if channel in tolerances:
                series = replace(series, thresholds=create_symmetric_thresholds(0, tolerances[channel], "Tolerance"))
        all_series.append(series)
    if detection.cause != "rule_rate":
        return AlarmEvidence(detection, all_series)
    rate, bound = (abs(float(detection.evidence[key])) for key in (detection.subject, "bound"))
    unit = f"{format_unit(trends.table.units.get(detection.subject, ''))} a day"
    bars = EvidenceBars("The fastest change", unit, {detection.subject: rate}, [Threshold(bound, "Limit")])
    return AlarmEvidence(detection, all_series, [bars])


def load_comfort_evidence(inputs: AlarmInputs) -> AlarmEvidence:
    """Load the peak or the RMS of the channel that passed its comfort limit."""
    # The import is deferred, so that a structure with no accelerometers does not load SciPy's signal processing.
    from morfast.queries.modes import load_vibration_levels

    detection = inputs.detection
    channel = detection.subject
    level_name = detection.cause.removeprefix("comfort_")
    levels = load_vibration_levels(inputs.context, inputs.period)
    if channel not in levels.indexes["channel"]:
        return AlarmEvidence(detection)
    levels = levels.sel(channel=[channel])
    window_ns = inputs.context.settings.modes.window_minutes * MINUTE
    timeline = Timeline.from_intervals([inputs.period], MAX_BIN_COUNT, window_ns)
    maxima = BinnedReducer(timeline, np.fmax)
    maxima.add_values(get_times_ns(levels), [channel], levels[level_name].values)
    label = "RMS" if level_name == "rms" else "Peak"
    thresholds = [Threshold(float(detection.evidence["bound"]), "Comfort limit")]
    unit = format_unit(str(levels["units"].item()))
    lines = {label: maxima.to_dataframe()[channel]}
    return AlarmEvidence(detection, [EvidenceSeries(f"{channel}: vibration", timeline, unit, dict(lines), thresholds)])
