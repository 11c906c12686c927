"""Tests of the evidence of alarms, on a beam whose gauge M15 loses 30% of its gain and whose midspan is overloaded."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.assessment.verdict import Detection, Status
from morfast.periods import ALWAYS, DAY, HOUR, MINUTE, parse_time
from morfast.queries.chart_evidence import load_alarm_evidence
from morfast.queries.chart_gauge_evidence import predict_gauge
from morfast.queries.findings import compute_findings
from morfast.report.evidence_charts import create_evidence_charts
from morfast.report.formatting import TimeFormatter
from morfast.services.report import write_report
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import GAUGE_OFFSET, BeamFleet, X, simulate_true_moments
from tests.fixtures.stage_runs import run_pipeline

ONSET_NS = parse_time("2026-03-01T23:14Z")
END_NS = parse_time("2026-03-02T01:00Z")
GAIN = 0.7
LATEST_LOAD_SCALE = 0.75
"""The loads of the last hour, which is a window of its own, are lighter by this factor."""
LIMIT = 0.95 * max(simulate_true_moments(index)[20].max() for index in (0, 1))


@pytest.fixture(scope="module")
def fleet_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("evidence")
    fleet = BeamFleet(directory).write_fleet((0, 1, 2))
    (directory / "hotspots.csv").write_text(f"name,field,point,limit,limit_on\nmidspan,M,20,{LIMIT},live\n")
    for path in (directory / "beam").glob("*.csv"):
        readings = pd.read_csv(path, index_col="time", parse_dates=True)
        is_faulty = readings.index >= pd.Timestamp(ONSET_NS)
        readings.loc[is_faulty, "M15"] = GAUGE_OFFSET + GAIN * (readings.M15[is_faulty] - GAUGE_OFFSET)
        scale = LATEST_LOAD_SCALE if path.name == "002.csv" else 1
        (GAUGE_OFFSET + scale * (readings - GAUGE_OFFSET)).to_csv(path)
    return fleet.fleet_file


@pytest.fixture(scope="module")
def context(fleet_file):
    return run_pipeline(fleet_file)


@pytest.fixture(scope="module")
def findings(context):
    return compute_findings(context, ALWAYS, END_NS + 30 * DAY)


def load_evidence(context, findings, kind):
    detection = next(episode.detection for episode in findings.alarms if episode.detection.kind == kind)
    return load_alarm_evidence(context, detection)


def test_the_prediction_is_the_conditional_mean_given_the_predictors_that_read():
    covariance = np.array([[4.0, 1.0, 3.0, 0.5], [1.0, 2.0, 1.0, 0.1], [3.0, 1.0, 5.0, 0.2], [0.5, 0.1, 0.2, 1.0]])
    values = np.array([[9.0, 2.0, 7.0, np.nan], [9.0, -4.0, 7.0, np.nan]])
    prediction = predict_gauge(values, covariance, 0, np.array([False, True, False, True]))
    np.testing.assert_allclose(prediction, [1.0, -2.0])


def test_a_faulty_gauge_is_shown_against_its_prediction_from_the_true_onset(context, findings):
    evidence = load_evidence(context, findings, "gauge")
    assert evidence.detection.onset_ns == pytest.approx(ONSET_NS, abs=MINUTE)
    (series,) = evidence.series
    percentages = series.lines["M15"].dropna()
    assert len(percentages) > 0.9 * len(series.lines["M15"])
    np.testing.assert_allclose(percentages.loc[: ONSET_NS - series.timeline.bin_width_ns], 100, atol=3)
    np.testing.assert_allclose(percentages.loc[ONSET_NS:], 100 * GAIN, atol=3)
    assert 100 * GAIN < series.thresholds[0].value < 100
    slopes = [np.polyfit(item.frames.predicted, item.frames.measured, 1)[0] for item in evidence.close_ups]
    assert slopes == pytest.approx([1, GAIN], abs=0.03)
    assert evidence.locations.x.to_dict() == {"M15": X[15]}


def test_an_exceedance_is_shown_against_its_limit_at_its_hot_spot(context, findings):
    evidence = load_evidence(context, findings, "limit")
    (series,) = evidence.series
    assert series.thresholds[-1].value == pytest.approx(LIMIT)
    assert series.bands["Estimate"][1].max() == pytest.approx(evidence.detection.evidence["peak"], rel=1e-3)
    assert evidence.locations.x.to_dict() == {"midspan": X[20]}


def test_the_latest_part_of_the_record_is_compared_with_the_part_before_it(findings):
    *first_day_peaks, latest_peak = (simulate_true_moments(index)[20].max() for index in (0, 1, 2))
    assert findings.change.previous.end == END_NS - HOUR
    assert findings.change.peak_ratio == pytest.approx(LATEST_LOAD_SCALE * latest_peak / max(first_day_peaks), rel=0.05)
    assert findings.change.peak_ratio < 0.95


def test_an_outage_is_shown_as_the_end_of_the_readings(context, findings):
    (series,) = load_evidence(context, findings, "data").series
    (bin_starts,) = series.timeline.compute_bin_starts()
    np.testing.assert_allclose(series.lines["Readings"], np.where(bin_starts < END_NS, 100, 0))


@pytest.mark.parametrize(
    ("kind", "cause", "subject", "evidence"),
    [
        ("structure", "response", "", {"z_score": 9.0, "change at M22": 0.2, "change at M4": -0.05}),
        ("structure", "response", "", {"z_score": 0}),
        ("structure", "trend", "", {"M9": 3.0, "M4": 2.0}),
        ("structure", "mode_lost", "M9", {}),
        ("gauge", "zero_jump", "M9", {"M9": 3.0}),
        ("gauge", "silent", "M9", {}),
        ("gauge", "gain", "M9", {"noise_ratio": 5.0}),
        ("gauge", "no response", "", {"gain": 0.0}),
        ("gauge", "saturation", "", {"channels": "M4, M9"}),
        ("limit", "rule_alarm", "M9", {"M9": 600.0, "bound": 550.0}),
        ("limit", "rule_rate", "M9", {"M9": 6.0, "bound": 5.0}),
        ("limit", "unresolved_load", "", {"hotspots": "midspan"}),
        ("fatigue", "life", "midspan", {"remaining_years_lower": 3.0, "required_years": 10.0}),
        ("intervals", "coverage", "", {}),
        ("data", "gaps", "", {}),
    ],
)
def test_every_kind_of_alarm_has_a_chart(context, kind, cause, subject, evidence):
    onset_ns = ONSET_NS - 30 * MINUTE
    detection = Detection(kind, cause, subject, Status.INSPECT, onset_ns, onset_ns + HOUR, None, "")
    loaded = load_alarm_evidence(context, replace(detection, evidence=evidence))
    assert loaded.series or loaded.bars
    for series in loaded.series:
        assert np.isfinite(np.array([*series.lines.values(), *series.bands.get("Estimate", ())])).any()
    assert len(create_evidence_charts(loaded, TimeFormatter())) >= len(loaded.series) + len(loaded.bars)


def test_a_comfort_alarm_shows_the_level_against_its_limit(context, monkeypatch):
    times = (ONSET_NS + np.array([-30, 0]) * MINUTE).astype("datetime64[ns]")
    coordinates = {"time": times, "channel": ["A1"], "units": ("channel", ["g"])}
    levels = xr.Dataset({"peak": (("time", "channel"), [[0.1], [0.9]])}, coordinates)
    monkeypatch.setattr("morfast.queries.modes.load_vibration_levels", lambda context, period: levels)
    detection = Detection("limit", "comfort_peak", "A1", Status.REVIEW, ONSET_NS, ONSET_NS, None, "")
    (series,) = load_alarm_evidence(context, replace(detection, evidence={"A1": 0.9, "bound": 0.5})).series
    assert series.lines["Peak"].dropna().tolist() == [0.1, 0.9]
    assert (series.unit, series.thresholds[0].value) == ("g", 0.5)


@pytest.mark.parametrize("kind", ["structure", "gauge", "limit", "intervals", "data"])
def test_an_alarm_from_outside_the_record_has_no_series(context, kind):
    detection = Detection(kind, "cause", "removed", Status.INSPECT, 0, HOUR, None, "")
    assert load_alarm_evidence(context, detection).series == []


@pytest.mark.usefixtures("context")
def test_the_page_shows_each_alarm_with_its_certainty_and_charts_on_a_phone(fleet_file, open_page):
    report = write_report(load_fleet(fleet_file))
    assert report.problems == []
    path = report.index.parent / "structures" / "beam" / "index.html"
    with open_page(path, viewport={"width": 390, "height": 800}, is_mobile=True, has_touch=True) as page:
        assert page.locator(".evidence").count() == page.locator("#alarms tbody tr").count()
        fault = page.locator(".evidence", has_text="Gauge M15")
        assert "certainty" in fault.locator("h3").inner_text()
        assert fault.locator(".js-plotly-plot").count() == 4
        assert "Onset" in fault.locator(".chart").first.text_content()
        assert page.inner_text(".change").startswith("Since the last period")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#health td").first.inner_text().startswith("2026-03-01 23:1")
