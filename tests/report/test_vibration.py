"""The Vibration section, from acceleration records to the page in a browser."""

import numpy as np
import pandas as pd
import pytest

from morfast.dashboard.addresses import create_structure_url
from morfast.pipeline.runner import ALL_STAGES
from morfast.report.modal_charts import create_shape_map
from morfast.report.view_models import GeometryView
from morfast.services.report import write_report
from morfast.settings.loading import load_fleet
from tests.browsers import chromium_only
from tests.fixtures.dashboards import serve_fleet
from tests.fixtures.trend_stores import create_structure, run_trend_stages, write_observations
from tests.fixtures.vibration import CHANNELS, DAMPING_RATIO, FREQUENCIES_HZ, simulate_bursts

STARTS = pd.date_range("2026-03-01", periods=16, freq="3h")
CHANNEL_SETTINGS = {"A*": {"units": "m/s^2"}, "T": {"units": "degC"}}


def write_structure_report(directory, readings, **settings):
    context = create_structure(directory, channels=CHANNEL_SETTINGS, **settings)
    write_observations(directory, readings)
    run_trend_stages(context, ALL_STAGES)
    report = write_report(load_fleet(directory / "fleet.yaml"))
    assert not report.problems
    return report.index.parent / "structures" / "bridge"


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    temperature = 10 + 8 * np.sin(np.arange(len(STARTS)) * np.pi / 4)
    excitation = np.where(np.arange(len(STARTS)) == 5, 10.0, 1.0)[:, None]
    frequencies = np.outer(1 - 0.001 * temperature, FREQUENCIES_HZ)
    readings = simulate_bursts(STARTS, frequencies, np.random.default_rng(0), excitation)
    readings["T"] = np.repeat(temperature, len(readings) // len(STARTS))
    return write_structure_report(tmp_path_factory.mktemp("fleet"), readings, modes={"comfort": {"A2": {"peak": 0.2}}})


def test_tables_have_the_modes_and_the_levels(report_directory):
    modes = pd.read_csv(report_directory / "modes.csv")
    assert modes.frequency.to_numpy() == pytest.approx(0.99 * FREQUENCIES_HZ, rel=0.005)
    assert modes.damping_ratio.to_numpy() == pytest.approx(DAMPING_RATIO, rel=0.3)
    levels = pd.read_csv(report_directory / "vibration.csv", index_col="channel")
    assert sorted(levels.index) == list(CHANNELS)
    assert levels.index[0] == "A2"
    assert levels.windows_over_limit.tolist() == [1, 0, 0, 0]


@chromium_only
@pytest.mark.parametrize("width", [1200, 390])
def test_page_draws_every_chart(report_directory, open_page, width):
    with open_page(report_directory / "index.html", viewport={"width": width, "height": 800}) as page:
        section = page.locator("#vibration")
        assert section.locator(".js-plotly-plot").count() == 6
        assert "frequency against the environment" in section.inner_text()
        assert "Limit on the peak" in section.text_content()
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_explorer_draws_a_mode_and_a_level(report_directory, open_dashboard):
    mode = pd.read_csv(report_directory / "modes.csv")["mode"][0]
    url = create_structure_url("bridge", "explorer", series=[f"frequency:{mode}", "vibration:A2"])
    with serve_fleet(report_directory.parents[2] / "fleet.yaml") as client, open_dashboard(client, url) as page:
        page.wait_for_selector("#panels[aria-busy=false] .main-svg")
        script = "charts => charts.map(chart => chart.data[0].y.find(Number.isFinite))"
        frequency, level = page.eval_on_selector_all(".explorer-chart", script)
    assert frequency == pytest.approx(0.99 * FREQUENCIES_HZ[0], rel=0.02)
    assert level > 0


def test_noise_gives_levels_and_no_modes(tmp_path):
    time = pd.date_range("2026-03-01", periods=6000, freq="100ms")
    directory = write_structure_report(tmp_path, pd.DataFrame({"A1": np.random.default_rng(0).normal(size=6000)}, time))
    assert "No mode has recurred" in (directory / "index.html").read_text(encoding="utf-8")
    assert pd.read_csv(directory / "vibration.csv").max_rms.item() == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("segments", [np.empty((0, 2), int), np.array([[0, 1], [1, 2]])])
def test_shape_map_colours_the_located_sensors(segments):
    positions = np.array([[0.0, 0, 0], [10, 2, 0], [20, 0, 0]])
    gauges = pd.DataFrame(positions[1:], ["A1", "A2"], ["x", "y", "z"])
    geometry = GeometryView(np.arange(3), positions, np.empty((0, 3), int), gauges, segments=segments)
    sensors = create_shape_map(geometry, pd.Series({"A1": 1.0, "A2": -0.5, "A3": 0.2}))["data"][-1]
    assert (sensors["x"], sensors["marker"]["color"]) == ([20, 10], [-0.5, 1])
    assert create_shape_map(geometry, pd.Series({"A3": 1.0})) is None
