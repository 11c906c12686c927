"""A structure view with synthetic data in every part, and helpers for rendering it."""

from base64 import b64decode
from math import inf

import numpy as np
import pandas as pd
import xarray as xr

from morfast.assessment.findings import (
    CoverageAssessment,
    CredibleInterval,
    DataFreshness,
    Exceedance,
    FatigueAssessment,
    Findings,
    GaugeComparison,
    LimitCheck,
    Peak,
    PeriodComparison,
    PredictionScore,
    Reason,
    Status,
)
from morfast.assessment.health_findings import GaugeFault, HealthAssessment, StructuralAlarm
from morfast.assessment.verdict import Acknowledgement, CheckOutcome, CheckResult, Detection, Episode
from morfast.periods import DAY, MINUTE, SECOND, Period, parse_time
from morfast.queries.chart_trends import TrendReducer, create_trend_timeline
from morfast.report.formatting import TimeFormatter
from morfast.report.pages import render_structure_files
from morfast.report.plotly_traces import MISSING_CODE
from morfast.report.summary import summarise_findings
from morfast.report.timeline import Timeline
from morfast.report.view_models import EnvelopeView, EventView, GaugesView, GeometryView, RegimesView, StructureView

START_NS = parse_time("2026-04-14T11:00Z")
INTERVALS = [
    Period(START_NS, START_NS + 20 * MINUTE),
    Period(START_NS + 140 * DAY, START_NS + 140 * DAY + 30 * MINUTE),
]
PERIOD = Period.from_union(INTERVALS)
_ONSET_TEXT = "since 2026-09-01 11:00 UTC"


def create_plate_mesh(column_count=33, row_count=17):
    """Return the positions, shape (point, 3), and the triangles of a plate that measures 32 by 16."""
    x, y = np.meshgrid(np.linspace(0, 32, column_count), np.linspace(0, 16, row_count))
    lower_left_indices = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    lower_triangles = lower_left_indices + np.array([0, 1, column_count])
    upper_triangles = lower_left_indices + np.array([1, column_count + 1, column_count])
    positions = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])
    return positions, np.concatenate([lower_triangles, upper_triangles])


def create_structure_view(name="north", hotspots=("H1", "H2"), gauges=("G1", "G2", "G3"), units="MPa"):
    """Create a view in which every table and chart has data.

    Args:
        name: The structure's name.
        hotspots: The names of two hot spots.
        gauges: The names of three gauges.
        units: The unit of the hot spots and gauges.
    """
    rng = np.random.default_rng(0)
    findings = _create_findings(name, hotspots, gauges, units)
    peak = findings.peaks[0]
    positions, triangles = create_plate_mesh()
    stress = 40 * np.sin(positions[:, 0] * np.pi / 32) * np.cos(positions[:, 1] / 6)
    gauge_positions = pd.DataFrame(positions[[80, 280, 400]], gauges, ["x", "y", "z"])
    return StructureView(
        findings=findings,
        timezone="Europe/Amsterdam",
        problems=[f"ingest: {name}.dat: line 3: not a time"],
        provenance={"Model": "Version 1"},
        envelope=_create_envelope_view(findings.peaks, rng),
        regimes=_create_regimes_view(rng),
        close_ups={peak.hotspot: _create_close_up(peak, rng)},
        gauges=_create_gauges_view(gauges, units, rng),
        trends=_create_trends_view(gauges, findings.alarms),
        geometry=GeometryView(np.arange(len(positions)), positions, triangles, gauge_positions),
        events=[EventView(peak, "stress", units, stress, 1 + np.abs(stress) / 20, 16)],
        warnings=[f"{name}.dat: conflict with another file"],
    )


def create_trend_rows(channels, times_ns):
    """Create a result of `load_trend_rows` in which each channel follows the thermometer "Air", with noise of 0.1."""
    temperature = 10 + 5 * np.sin(2 * np.pi * (times_ns - START_NS) / DAY)
    expected = np.tile(0.2 * temperature[:, None], len(channels))
    observed = expected + np.random.default_rng(0).normal(scale=0.1, size=expected.shape)
    missing = np.full_like(temperature, np.nan)
    variables = {
        "observed": np.column_stack([observed, temperature]),
        "expected": np.column_stack([expected, missing]),
        "std": np.column_stack([np.full_like(expected, 0.1), missing]),
    }
    coordinates = {
        "time": times_ns.astype("datetime64[ns]"),
        "channel": [*channels, "Air"],
        "units": ("channel", ["mm"] * len(channels) + ["°C"]),
        "is_environment": ("channel", [False] * len(channels) + [True]),
        "main_environment": ("channel", ["Air"] * len(channels) + [""]),
    }
    return xr.Dataset({name: (("time", "channel"), values) for name, values in variables.items()}, coordinates)


def write_structure_page(directory, view):
    """Write a structure's page and tables to `directory`, and return the page's path."""
    summary = summarise_findings(view.findings, TimeFormatter(view.timezone))
    for name, content in render_structure_files(view, summary, "0123456789ab").items():
        (directory / name).write_bytes(content)
    return directory / "index.html"


def decode_quantised_array(encoded):
    """Invert `quantise_array`, to a flat array."""
    codes = np.frombuffer(b64decode(encoded["codes"]), "<u2")
    return np.where(codes == MISSING_CODE, np.nan, encoded["minimum"] + codes * encoded["step"])


def _create_findings(name, hotspots, gauges, units):
    peaks = [
        Peak(hotspot, units, START_NS + (90 + index) * SECOND, 41.2 - index, 39.0 - index, 43.9 - index)
        for index, hotspot in enumerate(hotspots)
    ]
    score = PredictionScore(24000, 0.21, {0.5: 0.42, 0.8: 0.66, 0.9: 0.74, 0.95: 0.81})
    comparison = GaugeComparison(score, dict.fromkeys(gauges, score), {"2026-04-14": score, "2026-09-01": score})
    alarm = StructuralAlarm(INTERVALS[1], True, {gauges[0]: 0.18, gauges[2]: -0.04}, {"x": 16.0, "y": 4.8})
    damage = CredibleInterval(2.1e-6, 1.6e-6, 2.9e-6)
    episodes = _create_episodes(gauges)
    return Findings(
        structure=name,
        period=PERIOD,
        reasons=[
            Reason(
                Status.INSPECT, "structure", "alarm", f"The response near {gauges[0]} has grown by 18% {_ONSET_TEXT}."
            ),
            Reason(Status.REPAIR_GAUGE, "gauge", "gain", f"{gauges[1]} reads 20% low and is left out."),
        ],
        change=PeriodComparison(PERIOD, Status.NO_ACTION, "No action was needed then."),
        freshness=DataFreshness(last_frame=PERIOD.end, stale=False, availability=0.98, frames=60000),
        health=HealthAssessment(
            reference=INTERVALS[0],
            not_evaluated=None,
            gauge_faults=[GaugeFault(gauges[1], "gain", INTERVALS[1], ongoing=True, gain=0.8)],
            structural_alarms=[alarm],
            load_ratio=1.2,
        ),
        trust=CoverageAssessment(0.9, "fails", "The 90% interval holds 74% of the readings.", comparison, comparison),
        peaks=peaks,
        events=peaks[:1],
        limits=[
            LimitCheck(hotspots[0], units, 42, "live", CredibleInterval(0.98, 0.93, 1.05), probability=0.3),
            LimitCheck(hotspots[1], units, 200, "total", not_evaluated="there is no thermal allowance"),
        ],
        exceedances=[Exceedance(Period(START_NS + MINUTE, START_NS + 2 * MINUTE), peaks[0], 42, probability=0.3)],
        fatigue=[
            FatigueAssessment(
                hotspot=hotspots[0],
                category=71,
                partial_factor=1.35,
                damage=damage,
                observed=0.98,
                total_damage=damage,
                remaining_years=CredibleInterval(90, 60, inf),
                range_edges=[0, 10, 20, 30],
                cycles=[900, 40, 2],
            ),
            FatigueAssessment(hotspots[1], 80, 1.15, not_evaluated="its unit is not a stress"),
        ],
        checks=[
            CheckResult("Data", "data", CheckOutcome.PASSED, "There are estimates for 98% of it.", "A gap of 1 minute"),
            CheckResult(f"Limit of {hotspots[1]}", "limit", CheckOutcome.NOT_EVALUATED, "It has no thermal allowance."),
            CheckResult.from_detections("Response to loads", "structure", [episodes[1].detection], ""),
            CheckResult.from_detections("Gauges", "gauge", [episodes[2].detection], ""),
        ],
        alarms=episodes,
    )


def _create_episodes(gauges):
    """Create an acknowledged episode, a structural change and a gauge fault, in order of time."""
    onset_ns = INTERVALS[1].start
    raised_ns = onset_ns + 5 * MINUTE
    text = f"The response near {gauges[0]} has grown by 18% {_ONSET_TEXT}."
    evidence = {gauges[0]: 0.18, "test": "chi-squared"}
    change = Detection(
        "structure", "response", "", Status.INSPECT, onset_ns, raised_ns, None, text, 1, 0.9999, evidence
    )
    fault = Detection("gauge", "gain", gauges[1], Status.REPAIR_GAUGE, onset_ns, raised_ns, None, "It reads 20% low.")
    overload = Detection("limit", "exceeded", "H1", Status.REVIEW, START_NS, START_NS, START_NS + MINUTE, "Overload.")
    acknowledgement = Acknowledgement(START_NS + DAY, name=gauges[0], note=gauges[1])
    return [Episode("a-01", overload, [acknowledgement]), Episode("a-02", change), Episode("a-03", fault)]


def _create_random_table(timeline, columns, rng):
    bin_starts = np.concatenate(timeline.compute_bin_starts())
    return pd.DataFrame(rng.random((len(bin_starts), len(columns))), bin_starts, list(columns))


def _create_envelope_view(peaks, rng):
    timeline = Timeline.from_intervals(INTERVALS, 600, SECOND)
    mean = 30 * _create_random_table(timeline, [peak.hotspot for peak in peaks], rng) ** 9
    # Bins are 5 s wide, so the peaks, at 90 and 91 s, are in bin 18.
    mean.iloc[18] = [peak.mean for peak in peaks]
    mean.iloc[100:130] = np.nan
    return EnvelopeView(
        timeline, low=-mean / 9 - 2, mean_low=-mean / 9, mean_high=mean, high=mean + 2, sustained=mean * 0 + 1
    )


def _create_trends_view(gauges, episodes):
    reducer = TrendReducer(create_trend_timeline(INTERVALS, len(gauges)), level=0.9)
    for interval in INTERVALS:
        reducer.add_rows(create_trend_rows(gauges, np.arange(interval.start, interval.end, 10 * MINUTE)))
    return reducer.create_view(episodes)


def _create_regimes_view(rng):
    timeline = Timeline.from_intervals(INTERVALS, 600, MINUTE)
    probability = _create_random_table(timeline, ["Regime 1", "Regime 2"], rng)
    scale = 2 * probability["Regime 1"] + 0.2
    return RegimesView(timeline, probability, probability.mean(), scale, gate=probability["Regime 2"])


def _create_close_up(peak, rng):
    offset_seconds = np.linspace(-5, 5, 201)
    mean = peak.mean * np.exp(-(offset_seconds**2))
    columns = {"mean": mean, "lower": mean - 2, "upper": mean + 2, "measured": mean + rng.normal(size=len(mean))}
    return pd.DataFrame(columns, peak.time + (offset_seconds * SECOND).astype(int))


def _create_gauges_view(gauges, units, rng):
    timeline = Timeline.from_intervals(INTERVALS, 600, MINUTE)
    channels = [*gauges, "T1"]
    table = pd.DataFrame({"role": "sensor", "units": units, "availability": 0.9, "flagged_spike": 2}, channels)
    table.loc["T1", ["role", "units"]] = ["temperature", "°C"]
    availability = _create_random_table(timeline, channels, rng) ** 0.1
    baseline = _create_random_table(timeline, channels, rng).cumsum()
    return GaugesView(timeline, table, availability, baseline)
