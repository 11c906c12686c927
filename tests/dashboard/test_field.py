"""The field page, on a beam, on a small tower and on points that have no coordinates."""

from io import StringIO
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from playwright.sync_api import expect

import morfast
from morfast.demo.tower import solve_cantilever
from tests.browsers import TIMEOUT_MS, measure_printed_chart_widths
from tests.fixtures.dashboards import serve_fleet
from tests.fixtures.stage_runs import run_pipeline

MARKUP_NAME = "<img src=x onerror=alert(1)>"
HOTSPOTS = [
    {"name": "strain", "field": "sxx", "point": 9, "weight": "4.762e-6 1/MPa", "unit": "microstrain"},
    {"name": MARKUP_NAME, "field": "von Mises", "point": 9, "unit": "kPa"},
    {"name": "difference", "field": "sxx", "point": 9, "weight": 1, "unit": "kPa"},
    {"name": "difference", "field": "sxx", "point": 17, "weight": -1, "unit": "kPa"},
]
TIME = "2026-03-01T12:00:00+01:00"
PATH = "/structures/mast/field"
DRAWN_SERIES = "#series .js-line"
AXES_HEIGHT_PIXELS = 40


def write_mast(directory, has_coordinates=True):
    """Run a tower with plane stress for ten minutes at 1 Hz, around `TIME`, and return its fleet file."""
    rng = np.random.default_rng(0)
    static = solve_cantilever().static
    stress = rng.normal(0, 20, (700, 4)) @ static["stress"].values
    factors = {"sxx": 1, "syy": 0.3, "sxy": 0.1}
    fields = {name: (("event", "point"), factor * stress[:100], {"units": "MPa"}) for name, factor in factors.items()}
    coords = static.drop_dims("event").coords if has_coordinates else None
    xr.Dataset(fields, coords).to_netcdf(directory / "mast.nc", engine="h5netcdf")
    sensors = pd.DataFrame({"channel": list("ABCD"), "field": "sxx", "point": [16, 18, 96, 98], "noise": 0.05})
    sensors.to_csv(directory / "sensors.csv", index=False)
    pd.DataFrame(HOTSPOTS).to_csv(directory / "hotspots.csv", index=False)
    times = pd.date_range("2026-03-01T11:55", periods=600, freq="s", name="time")
    pd.DataFrame(stress[100:, sensors.point], times, sensors.channel.values).to_csv(directory / "logger.csv")
    settings = {
        "timezone": "Europe/Berlin",
        "archives": "logger.csv",
        "sensors": "sensors.csv",
        "hotspots": "hotspots.csv",
        "source": {"snapshots": "mast.nc"},
        "training": {"method": "gaussian"},
    }
    (directory / "fleet.yaml").write_text(yaml.safe_dump({"structures": {"mast": settings}}))
    run_pipeline(directory / "fleet.yaml")
    return directory / "fleet.yaml"


@pytest.fixture(scope="module")
def mast_file(tmp_path_factory):
    return write_mast(tmp_path_factory.mktemp("mast"))


@pytest.fixture(scope="module")
def mast_client(mast_file):
    with serve_fleet(mast_file) as client:
        yield client


@pytest.fixture(scope="module")
def unlocated_client(tmp_path_factory):
    with serve_fleet(write_mast(tmp_path_factory.mktemp("unlocated"), has_coordinates=False)) as client:
        yield client


def download_table(client, path, **parameters):
    return pd.read_csv(StringIO(client.get(path, params=parameters or None).raise_for_status().text))


def get_query(page):
    return {name: values[0] for name, values in parse_qs(urlsplit(page.evaluate("location.href")).query).items()}


@pytest.mark.parametrize(("hotspot", "units"), [("strain", "microstrain"), (MARKUP_NAME, "kPa")])
def test_the_field_at_a_hot_spot_is_its_stored_estimate(mast_file, mast_client, hotspot, units):
    stored = morfast.open_fleet(mast_file)["mast"].estimates().sel(hotspot=hotspot).isel(time=300).compute()
    parameters = {"time": TIME, "quantity": f"hotspot:{hotspot}"}
    frame = download_table(mast_client, f"{PATH}/frame.csv", **parameters).set_index("point")
    series = download_table(mast_client, f"{PATH}/series.csv", **parameters)
    assert (len(frame), len(series)) == (168, 201)
    for row in (frame.loc[9], series.iloc[100]):
        assert (row["time"], row["units"]) == ("2026-03-01T11:00:00.000000Z", units)
        assert row["mean"] == pytest.approx(stored["mean"].item(), abs=0.1 * stored["std"].item())
        assert row["upper"] - row["lower"] == pytest.approx((stored["upper"] - stored["lower"]).item(), rel=0.2)


def test_a_difference_of_two_points_is_mapped_as_its_field(mast_client):
    keys = ("hotspot:difference", "field:sxx")
    pd.testing.assert_frame_equal(
        *(download_table(mast_client, f"{PATH}/frame.csv", time=TIME, quantity=key) for key in keys)
    )


def test_the_default_frame_is_the_peak_and_a_time_outside_the_record_is_named(mast_file, mast_client):
    stored = morfast.open_fleet(mast_file)["mast"].estimates()["mean"].sel(hotspot="strain")
    frame = download_table(mast_client, f"{PATH}/frame.csv")
    assert abs(frame["mean"][9]) == pytest.approx(float(abs(stored).max()), rel=1e-4)
    assert "There is no estimate at 2020-01-01" in mast_client.get(PATH, params={"time": "2020-01-01"}).text
    assert "There is no estimate" not in mast_client.get(PATH, params={"time": TIME}).text


@pytest.mark.parametrize(
    "parameters",
    [{"time": "noon"}, {"stride": 0}, {"count": 202}, {"quantity": "field:x"}, {"point": "x"}],
    ids=lambda parameters: next(iter(parameters)),
)
def test_a_bad_parameter_is_refused(mast_client, parameters):
    response = mast_client.get(f"{PATH}/frames", params=parameters)
    assert response.status_code == 400
    assert next(iter(parameters)) in response.text


def test_a_tower_turns_plays_and_is_restored_from_its_address(open_dashboard, mast_client, monkeypatch):
    monkeypatch.setattr("morfast.dashboard.field_request.MAX_CHUNK_VALUE_COUNT", 3 * 168)
    with open_dashboard(mast_client, f"{PATH}?time=2026-03-01T12:00") as page:
        page.wait_for_selector(DRAWN_SERIES, state="attached")
        canvas = page.locator("#map-canvas")
        box = canvas.bounding_box()
        canvas.click(position={"x": box["width"] / 2, "y": (box["height"] - AXES_HEIGHT_PIXELS) / 2})
        assert abs(int(get_query(page)["point"]) // 8 - 10) <= 1, "the centre of the view shows the middle level"
        page.mouse.down()
        page.mouse.move(100, 300)
        page.mouse.up()
        assert not get_query(page)["camera"].startswith("-60_")
        assert page.locator("h2").first.inner_text().endswith("(µε)")
        assert "90% interval" in page.text_content("#series")

        page.click("#play")
        page.wait_for_function("() => document.getElementById('frame').value > 104")
        page.click("#play")
        page.select_option("#statistic", "std")
        address = get_query(page)
        assert address["time"] > TIME
        page.reload()
        page.wait_for_selector(DRAWN_SERIES, state="attached")
        assert get_query(page) == address
        frame = download_table(mast_client, page.get_attribute("#frame-csv", "href"))
        shown = page.inner_text("#point-title").split(": ")[1].split(" ±")[0].replace("−", "-")
        assert float(shown) == pytest.approx(frame["mean"][int(address["point"])], rel=0.01, abs=0.01)
        assert measure_printed_chart_widths(page) == {680}


def test_a_beam_is_a_profile_that_fits_a_phone(open_dashboard, client):
    with open_dashboard(client, "/structures/beam/field", viewport={"width": 390, "height": 800}) as page:
        page.wait_for_selector(DRAWN_SERIES, state="attached")
        assert page.locator("#profile .trace").first.locator(".point").count() == 41
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_points_without_coordinates_are_listed_and_names_stay_text(open_dashboard, unlocated_client):
    with open_dashboard(unlocated_client, PATH) as page:
        expect(page.locator("#list tbody tr").nth(9)).to_contain_text(MARKUP_NAME, timeout=TIMEOUT_MS)
        page.locator("#list button").nth(16).click()
        assert page.inner_text("#point-title").startswith("Point 16: ")
