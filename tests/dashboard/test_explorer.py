"""The explorer's requests, and its page in a browser."""

from datetime import UTC, datetime
from io import StringIO
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest

from morfast.alarms.episodes import EpisodeRecord
from morfast.dashboard.addresses import create_structure_url
from morfast.queries.alarm_log import AlarmLog
from morfast.services.acknowledge import acknowledge_episode
from tests.browsers import chromium_only, measure_printed_chart_widths
from tests.fixtures.beams import get_modification_times
from tests.fixtures.dashboards import serve_fleet
from tests.fixtures.detections import START_NS, create_detection
from tests.fixtures.trend_stores import create_structure, run_trend_stages, write_observations

CHANNEL = "=<b>S1</b> $x$ %{y} [mm]"
NOTE = "<img src=x onerror=alert(1)> seen"
RAW = f"raw:{CHANNEL}"
CONDITIONED = f"conditioned:{CHANNEL}"
SPIKE_TIME = pd.Timestamp("2026-03-01T00:30:00Z")
SPIKE_VALUE = 9876.5


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Three hours at 1 Hz in Amsterdam, with a spike, a gap from 02:00 to 02:20 UTC and an acknowledged alarm."""
    directory = tmp_path_factory.mktemp("explorer")
    context = create_structure(directory, timezone="Europe/Amsterdam", channels={"north": {"column": "S2"}})
    times_ns = START_NS + np.r_[:7200, 8400:10_800] * 10**9
    readings = pd.DataFrame(np.random.default_rng(0).normal(size=(len(times_ns), 2)).round(3), columns=[CHANNEL, "S2"])
    readings.loc[times_ns == SPIKE_TIME.value, CHANNEL] = SPIKE_VALUE
    write_observations(directory, readings.set_axis(pd.to_datetime(times_ns, utc=True)))
    run_trend_stages(context, ("ingest", "condition", "pyramid"))
    log = AlarmLog(context.store)
    log.write_episodes([EpisodeRecord("a1", create_detection(cleared=1.5, subject=CHANNEL))], log.load_state())
    acknowledge_episode([context], "a1", "Ada", NOTE)
    return directory


@pytest.fixture(scope="module")
def explorer_client(directory):
    with serve_fleet(directory / "fleet.yaml") as client:
        yield client


def create_url(path="", **query):
    return create_structure_url("bridge", f"explorer{path}", **query)


def test_a_century_keeps_the_peak_and_nothing_is_written(explorer_client, directory):
    modification_times = get_modification_times(directory)
    response = explorer_client.get(create_url("/series", series=[RAW, "hotspot:none"], start="1950", end="2050"))
    (rows,) = response.json()[RAW]
    assert rows["variables"]["reading"]["maximum"] == [SPIKE_VALUE]
    assert response.json()["hotspot:none"] == []
    assert get_modification_times(directory) == modification_times


def test_the_csv_has_the_samples_of_a_local_period_and_no_formula(explorer_client):
    url = create_url("/csv", series=[RAW, CONDITIONED], start="2026-03-01T01:29:59", end="2026-03-01T01:30:02")
    table = pd.read_csv(StringIO(explorer_client.get(url).text), parse_dates=["start"])
    assert set(table["name"]) == {f"'{CHANNEL}"}
    assert (table["kind"] == "raw").sum() == 3
    at_spike = table[table["start"] == SPIKE_TIME].set_index("variable")
    assert at_spike.loc["reading", ["minimum", "maximum", "units"]].tolist() == [SPIKE_VALUE, SPIKE_VALUE, "mm"]
    assert "flag_spike" in at_spike.index


@pytest.mark.parametrize("path", ["", "/series", "/csv"])
@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ({"series": [f"raw:{index}" for index in range(9)]}, "the limit is 8"),
        ({"series": "S2"}, "KIND:NAME"),
        ({"start": "yesterday"}, "cannot read"),
        ({"start": "2026-03-02", "end": "2026-03-01"}, "must come after"),
        ({"start": "1700-01-01"}, "must lie within 1900"),
        ({"start": "2260-01-01", "end": "2261-01-01"}, "to 2200"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(explorer_client, path, query, expected_text):
    response = explorer_client.get(create_url(path, **query))
    assert response.status_code == 400
    assert expected_text in response.text


def test_the_raw_readings_of_a_gauge_are_those_of_its_column(explorer_client):
    assert '"series":["raw:S2"]' in explorer_client.get(create_url(series="raw:north")).text


def test_a_structure_without_readings_has_no_series(tmp_path):
    create_structure(tmp_path)
    with serve_fleet(tmp_path / "fleet.yaml") as client:
        assert client.get(create_url()).status_code == 200
        assert client.get(create_url("/catalogue")).json()["series"] == []
        assert client.get(create_url("/csv", series=RAW)).text.count("\n") == 1


def wait_until_drawn(page):
    page.wait_for_selector("#panels[aria-busy=false] .main-svg")


def evaluate_charts(page, expression):
    return page.eval_on_selector_all(".explorer-chart", f"charts => charts.map(chart => {expression})")


def get_address_period(page):
    query = parse_qs(urlsplit(page.url).query)
    return [datetime.fromisoformat(query[name][0]) for name in ("start", "end")]


def test_search_zoom_and_download(explorer_client, open_dashboard):
    with open_dashboard(explorer_client, create_url(series=RAW), timezone_id="Asia/Tokyo") as page:
        wait_until_drawn(page)
        whole_record = get_address_period(page)
        assert whole_record == [datetime(2026, 3, 1, hour, tzinfo=UTC) for hour in (0, 3)]
        assert page.input_value("#start") == "2026-03-01T01:00"
        assert evaluate_charts(page, "chart.data[0].y.filter(value => value === null).length") == [2]
        assert NOTE in page.inner_text("#alarms")
        page.hover(".annotation", force=True)
        assert NOTE in page.text_content(".hovertext:has-text('Ada')")

        page.fill("#series-search", "s1 cond")
        page.click("#series-matches button")
        page.wait_for_selector(".legendtext:has-text('flag: spike')")
        assert page.locator(".explorer-panel h2").all_inner_texts() == [f"{CHANNEL} · raw", f"{CHANNEL} · conditioned"]

        box = page.locator(".nsewdrag").first.bounding_box()
        spike_x = box["x"] + box["width"] / 6
        middle_y = box["y"] + box["height"] / 2
        page.mouse.move(spike_x - 30, middle_y)
        page.mouse.down()
        page.mouse.move(spike_x + 30, middle_y, steps=2)
        page.mouse.up()
        page.wait_for_selector(".panel-heading:has-text('Every sample')")
        start, end = get_address_period(page)
        assert abs(start + (end - start) / 2 - SPIKE_TIME) < pd.Timedelta(seconds=30)
        first_range, second_range = evaluate_charts(page, "chart.layout.xaxis.range")
        assert first_range == second_range
        tooltips = evaluate_charts(page, "chart.data.at(-1).text")[0]
        assert f"2026-03-01 01:30:00 UTC+01:00<br>reading: {SPIKE_VALUE} mm" in tooltips
        page.mouse.move(spike_x, middle_y, steps=2)
        page.wait_for_selector(".hovertext:has-text(' mm')")

        with page.expect_download() as download:
            page.click("#download")
        table = pd.read_csv(download.value.path())
        assert (table["kind"] == "raw").sum() == len(tooltips)

        page.go_back()
        page.wait_for_selector(".panel-heading:has-text('Minimum and maximum')")
        assert get_address_period(page) == whole_record


def test_a_hot_spot_a_trend_and_a_baseline_are_drawn_on_one_period(client, open_dashboard):
    series = ["hotspot:midspan", "trend:M9", "baseline:M9"]
    with open_dashboard(client, create_structure_url("beam", "explorer", series=series)) as page:
        wait_until_drawn(page)
        assert evaluate_charts(page, "chart.data.some(trace => trace.y.some(Number.isFinite))") == [True] * 3
        assert len(set(evaluate_charts(page, "chart.layout.xaxis.range.join()"))) == 1
        assert measure_printed_chart_widths(page) == {680}


@chromium_only
def test_a_bin_that_reaches_beyond_the_period_is_drawn_inside_it(explorer_client, open_dashboard):
    with open_dashboard(explorer_client, create_url(series=RAW, start="1950", end="2026-03-01T03:00Z")) as page:
        wait_until_drawn(page)
        assert page.locator(".explorer-chart .point").count() == 2
        assert evaluate_charts(page, "new Date(chart.data[1].x[0]) <= new Date(chart.layout.xaxis.range[1])") == [True]


def test_a_phone_has_the_controls_and_a_chart_within_its_width(explorer_client, open_dashboard):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    with open_dashboard(explorer_client, create_url(), **phone) as page:
        wait_until_drawn(page)
        assert parse_qs(urlsplit(page.url).query)["series"] == [RAW]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.fill("#start", "2026-03-01T02:00")
        page.click("[aria-label='Zoom in']")
        assert get_address_period(page) == [datetime(2026, 3, 1, *time, tzinfo=UTC) for time in ((1, 45), (2, 15))]
        page.click(".panel-heading button")
        page.wait_for_selector("#message:has-text('No series is selected')")
