"""Tests of the trend section: its reduction into bins, its size, and its charts in a browser."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from morfast.assessment.findings import Findings, Reason
from morfast.assessment.verdict import Detection, Episode, Status
from morfast.periods import DAY, HOUR, Period
from morfast.queries.chart_trends import TrendReducer, create_trend_timeline
from morfast.report.trend_charts import interpolate_between_readings
from morfast.report.view_models import MAX_CHARTED, StructureView
from tests.browsers import chromium_only
from tests.report.examples import START_NS, create_trend_rows, write_structure_page

MONTH = Period(START_NS, START_NS + 30 * DAY)
ONSET_NS = START_NS + 20 * DAY
MAX_TREND_SECTION_BYTES = 3e6


def create_episode(subject="", evidence=None):
    detection = Detection("structure", "step", subject, Status.INSPECT, ONSET_NS, ONSET_NS + DAY, None, "It moved.")
    return Episode("a1", replace(detection, evidence=evidence or {}))


def reduce_rows(chunks, episodes=(), period=MONTH):
    reducer = TrendReducer(create_trend_timeline([period], chunks[0].sizes["channel"]), level=0.9)
    for rows in chunks:
        reducer.add_rows(rows)
    return reducer.create_view(episodes)


def write_trend_page(directory, trends, episodes=()):
    reasons = [Reason(Status.INSPECT, "structure", "step", "It moved.")]
    findings = Findings("dam", MONTH, reasons, alarms=list(episodes))
    return write_structure_page(directory, StructureView(findings, "+02:00", trends=trends))


@pytest.fixture
def rows():
    return create_trend_rows(["A", "B", "C"], np.arange(MONTH.start, MONTH.end, HOUR))


def test_statistics_match_a_direct_computation_whatever_the_chunks(rows):
    rows["observed"][5:50, 0] = np.nan
    view = reduce_rows([rows.isel(time=slice(0, 101)), rows.isel(time=slice(101, None))])
    residual = (rows.observed - rows.expected).sel(channel="A").dropna("time").values
    row = view.table.loc["A"]
    assert row.rows == len(residual)
    assert row.mean_residual == pytest.approx(residual.mean())
    assert row.rms_residual == pytest.approx(np.sqrt(np.mean(residual**2)))
    assert row.coverage == pytest.approx(np.mean(np.abs(residual) <= 0.1 * 1.644854))
    pd.testing.assert_frame_equal(view.residual, reduce_rows([rows]).residual)
    assert list(view.environment) == ["Air"]


@pytest.mark.parametrize("episode", [create_episode(subject="C"), create_episode(evidence={"C": 2.0})])
def test_alarmed_channels_come_first_and_then_those_outside_their_interval(rows, episode):
    rows["observed"][:, 1] += 1
    assert list(reduce_rows([rows], [episode]).observed) == ["C", "B", "A"]
    assert reduce_rows([rows], [replace(episode, is_withdrawn=True)]).table.index[0] == "B"


def test_there_is_no_view_without_a_structural_channel(rows):
    assert reduce_rows([rows.sel(channel=["Air"])]) is None


def test_sparse_readings_are_joined_but_an_outage_is_not():
    values = pd.Series(np.nan, np.arange(16) * HOUR)
    values.iloc[[0, 2, 4, 6, 15]] = [0, 2, 4, 6, 15]
    np.testing.assert_array_equal(interpolate_between_readings(values), [*range(7), *[np.nan] * 8, 15])
    dense_values = pd.Series([0, 1, np.nan, 3, 4], np.arange(5) * HOUR)
    np.testing.assert_array_equal(interpolate_between_readings(dense_values), dense_values)


def test_the_page_is_bounded_for_a_thousand_channels_over_five_years(tmp_path):
    period = Period(START_NS, START_NS + 5 * 365 * DAY)
    channels = [f"Crack {index}" for index in range(1000)]
    episodes = [create_episode(subject="Crack 999")]
    trends = reduce_rows([create_trend_rows(channels, np.arange(period.start, period.end, 5 * DAY))], episodes, period)
    page = write_trend_page(tmp_path, trends, episodes).read_text(encoding="utf-8")
    section = page[page.index('<section id="trends">') : page.index('<section id="data">')]
    assert len(section) < MAX_TREND_SECTION_BYTES
    assert section.count("<option>") == MAX_CHARTED
    assert section.partition("<option>")[2].startswith("Crack 999<")
    assert len(pd.read_csv(tmp_path / "trends.csv")) == 1000


@chromium_only
def test_the_onset_is_marked_on_the_residual_and_splits_the_response(open_page, tmp_path, rows):
    rows["observed"][20 * 24 :, 2] += 3
    episodes = [create_episode(subject="C")]
    with open_page(write_trend_page(tmp_path, reduce_rows([rows], episodes), episodes)) as page:
        charts = page.locator("#trends .chart:visible")
        assert charts.nth(1).evaluate("chart => chart.layout.shapes[0].x0") == "2026-05-04T13:00:00.000"
        assert charts.nth(1).evaluate("chart => chart.data[1].y.findLast(y => y !== null)") == pytest.approx(3, abs=0.4)
        assert charts.nth(2).evaluate("chart => chart.data.map(trace => trace.x.length)") == [480, 240]
        page.locator("#trends select").select_option("A")
        assert charts.nth(1).evaluate("chart => chart.layout.shapes ?? []") == []
        assert page.locator("section").evaluate_all("items => items.map(item => item.id)") == [
            "alarms",
            "trends",
            "data",
            "provenance",
            "",
        ]


def test_a_channel_without_expected_values_shows_its_readings(tmp_path, rows):
    rows["expected"][:] = np.nan
    page = write_trend_page(tmp_path, reduce_rows([rows])).read_text(encoding="utf-8")
    assert "A: measured. There is no expected value yet" in page
    assert "A: residual" not in page
