"""The charts of a structure's page that have no timeline: peak close-ups, interval coverage and stress ranges."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.assessment.findings import CoverageAssessment, FatigueAssessment, GaugeComparison, LongTermFatigue, Peak
from morfast.periods import SECOND
from morfast.report.formatting import format_percent, format_unit
from morfast.report.plotly_traces import (
    BLUE,
    GREY,
    NEAR_BLACK,
    ORANGE,
    PALE_BLUE,
    PlotlyFigure,
    PlotlyObject,
    create_axis,
    create_band_trace,
    create_horizontal_line,
    create_line_trace,
    escape_text,
    quantise_array,
)


class LabelledComparison(NamedTuple):
    """A comparison of predictions with readings, with its label and Plotly marker."""

    label: str
    scores: GaugeComparison
    marker: PlotlyObject


def list_comparisons(coverage: CoverageAssessment) -> list[LabelledComparison]:
    """List the check-gauge comparison and the leave-one-out comparison, omitting any that was not made."""
    comparisons = []
    if coverage.checks:
        marker = {"color": BLUE, "symbol": "circle", "size": 7}
        comparisons.append(LabelledComparison("Check gauges", coverage.checks, marker))
    if coverage.leave_one_out:
        marker = {"color": ORANGE, "symbol": "diamond", "size": 7}
        comparisons.append(LabelledComparison("Each from the others", coverage.leave_one_out, marker))
    return comparisons


def create_close_up_chart(frames: pd.DataFrame, peak: Peak, level: float) -> PlotlyFigure:
    """Chart a hot spot's estimate in the frames around its peak.

    Args:
        frames: Columns `mean`, `lower`, `upper` and optionally `sustained` and `measured`, by time in nanoseconds.
        peak: The peak, whose time is the origin of the x axis.
        level: The probability of the interval between `lower` and `upper`.
    """
    seconds = ((frames.index.to_numpy() - peak.time) / SECOND).round(4).tolist()
    traces = [
        create_band_trace(frames["lower"], frames["upper"], f"{format_percent(level)} interval", PALE_BLUE, x=seconds),
        create_line_trace(frames["mean"], "Estimate", BLUE, x=seconds),
    ]
    if "sustained" in frames:
        traces.append(create_line_trace(frames["sustained"], "Sustained part", ORANGE, width=2, x=seconds))
    if "measured" in frames:
        # The estimate includes the sustained part, and conditioning has removed it from the reading.
        sustained = frames.get("sustained", 0)
        label = "Check gauge, plus the sustained part" if np.any(sustained) else "Measured by the check gauge"
        measured = create_line_trace(frames["measured"] + sustained, label, NEAR_BLACK, x=seconds)
        traces.append(measured | {"mode": "markers", "marker": {"size": 3.5, "color": NEAR_BLACK}})
    layout = {
        "xaxis": create_axis("Seconds from the peak"),
        "yaxis": create_axis(format_unit(peak.units)),
        "hovermode": "x unified",
    }
    return {"data": traces, "layout": layout, "unit": escape_text(format_unit(peak.units))}


def create_reliability_diagram(coverage: CoverageAssessment) -> PlotlyFigure:
    """Chart the empirical coverage of the intervals against their nominal level."""
    diagonal: PlotlyObject = {
        "x": [0, 1],
        "y": [0, 1],
        "mode": "lines",
        "name": "Ideal",
        "hoverinfo": "skip",
        "line": {"color": GREY, "dash": "dash", "width": 1},
    }
    traces = [diagonal]
    for comparison in list_comparisons(coverage):
        coverage_by_level = comparison.scores.overall.coverage
        levels = sorted(coverage_by_level)
        traces.append(
            {
                "x": levels,
                "y": quantise_array([coverage_by_level[level] for level in levels]),
                "name": comparison.label,
                "mode": "lines+markers",
                "marker": comparison.marker,
            }
        )
    percent_axis = {"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.03]}
    layout = {
        "xaxis": create_axis("Stated level of the interval", **percent_axis),
        "yaxis": create_axis("Readings inside it", **percent_axis),
    }
    return {"data": traces, "layout": layout}


def create_gauge_score_chart(coverage: CoverageAssessment) -> PlotlyFigure:
    """Chart each gauge's interval coverage against its relative prediction error."""
    traces = []
    for comparison in list_comparisons(coverage):
        scores = comparison.scores.gauges
        traces.append(
            {
                "x": quantise_array([score.error for score in scores.values()]),
                "y": quantise_array([score.coverage.get(coverage.level, np.nan) for score in scores.values()]),
                "text": [escape_text(channel) for channel in scores],
                "name": comparison.label,
                "mode": "markers",
                "marker": comparison.marker | {"opacity": 0.75},
                "hovertemplate": "%{text}<br>error %{x:.1%}, covered %{y:.1%}<extra></extra>",
            }
        )
    layout = {
        "xaxis": create_axis("Error, relative to the gauge's signal", tickformat=".0%", rangemode="tozero"),
        "yaxis": create_axis(
            f"Inside the {format_percent(coverage.level)} interval", tickformat=".0%", range=[0, 1.03]
        ),
        "shapes": [create_horizontal_line(coverage.level)],
    }
    return {"data": traces, "layout": layout}


def create_stress_range_histogram(fatigue: FatigueAssessment) -> PlotlyFigure:
    """Chart a hot spot's rainflow cycle counts by stress range, on a logarithmic axis."""
    edges = np.array(fatigue.range_edges)
    cycles = np.array(fatigue.cycles)
    has_cycles = cycles > 0
    midpoints = (edges[1:] + edges[:-1]) / 2
    bars = {
        "type": "bar",
        "x": midpoints[has_cycles].tolist(),
        "y": cycles[has_cycles].tolist(),
        "width": np.diff(edges)[has_cycles].tolist(),
        "marker": {"color": BLUE, "line": {"color": "white", "width": 0.5}},
        "hovertemplate": "%{y:,.1f} cycles near %{x:.3~g} MPa<extra></extra>",
    }
    layout = {
        "xaxis": create_axis("Stress range (MPa)", rangemode="tozero"),
        "yaxis": create_axis("Cycles", type="log", dtick=1, tickformat=",~g"),
        "showlegend": False,
        "height": 230,
    }
    return {"data": [bars], "layout": layout}


def create_binned_damage_chart(long_term: LongTermFatigue) -> PlotlyFigure:
    """Chart what each bin of the environment channel adds to the annual damage, marking the extrapolated bins."""
    traces = []
    for name, colour, is_extrapolated in (("Observed", BLUE, False), ("Extrapolated", ORANGE, True)):
        bins = [item for item in long_term.bins if item.is_extrapolated == is_extrapolated]
        trace = {
            "type": "bar",
            "name": name,
            "x": [(item.lower + item.upper) / 2 for item in bins],
            "y": [item.probability * item.annual_damage for item in bins],
            "width": [item.upper - item.lower for item in bins],
            "customdata": [item.observed_hours for item in bins],
            "marker": {"color": colour, "line": {"color": "white", "width": 0.5}},
            "hovertemplate": "%{y:.2~e} a year near %{x:.3~g}, from %{customdata:,.1f} h<extra></extra>",
        }
        traces.append(trace)
    unit_text = f" ({format_unit(long_term.units)})" if long_term.units else ""
    layout = {
        "xaxis": create_axis(long_term.channel + unit_text),
        "yaxis": create_axis("Damage a year", exponentformat="power"),
        "barmode": "overlay",
        "height": 250,
    }
    return {"data": traces, "layout": layout}
