"""Tests of the fleet page, the inbox, a structure's page and access to them, in browsers."""

from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import morfast
from morfast.context import select_structure
from morfast.dashboard.addresses import create_structure_url
from morfast.dashboard.monitor import FleetMonitor
from morfast.queries.alarms import list_stored_episodes
from morfast.settings.loading import load_fleet
from tests.fixtures.dashboards import ALARMED_NAME, add_structures, serve_fleet

PHONE_VIEWPORT = {"width": 390, "height": 800}
MARKUP = '<img src=x onerror="alert(1)"></q><script>alert(2)</script>'


@pytest.fixture
def client(alarmed_fleet):
    add_structures(alarmed_fleet.fleet_file, {name: {"archives": ["none/*.csv"]} for name in ("pier 10", "pier 9")})
    with serve_fleet(alarmed_fleet.fleet_file) as http_client:
        yield http_client


@pytest.fixture
def other_origin_url(tmp_path):
    """The address of a page on another port, which is another origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def list_names(page):
    return page.locator("#rows tr:visible .name").all_inner_texts()


def fits_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_fleet_is_sorted_and_searched_at_an_address_that_can_be_shared(client, open_dashboard):
    with open_dashboard(client, "/") as page:
        assert list_names(page) == [ALARMED_NAME, "pier 10", "pier 9"]
        page.get_by_role("button", name="Structure").click()
        assert list_names(page) == [ALARMED_NAME, "pier 9", "pier 10"]
        page.fill("#search", "brucke review")
        assert list_names(page) == [ALARMED_NAME]
        page.fill("#search", "PIER")
        page.wait_for_url("**/?sort=name&search=PIER")
        page.reload()
        assert list_names(page) == ["pier 9", "pier 10"]


def test_a_thousand_structures_are_sorted_and_searched_behind_a_password(beam_fleet, open_dashboard, monkeypatch):
    def repeat_state(monitor, since_ns):
        state = monitor.refresh_state("beam")
        return [replace(state, summary=replace(state.summary, name=f"pier {index}")) for index in range(1000)]

    monkeypatch.setattr(FleetMonitor, "collect_states", repeat_state)
    credentials = {"username": "ada", "password": "correct horse"}
    with (
        serve_fleet(beam_fleet.fleet_file, credentials["password"]) as client,
        open_dashboard(client, "/?sort=-name&search=pier", http_credentials=credentials) as page,
    ):
        assert client.get("/").status_code == 401
        assert page.inner_text("#match-count") == "1000 of 1000"
        assert page.locator("#rows .name").first.inner_text() == "pier 999"
        page.fill("#search", "pier 777")
        assert list_names(page) == ["pier 777"]


def test_an_open_page_refreshes_itself_and_says_when_it_cannot(alarmed_fleet, client, open_dashboard):
    with open_dashboard(client, "/?search=pier") as page:
        add_structures(alarmed_fleet.fleet_file, {"pier 11": {"archives": ["none/*.csv"]}})
        page.evaluate("refreshPage()")
        assert list_names(page) == ["pier 10", "pier 11", "pier 9"]
        page.evaluate("window.fetch = () => Promise.reject(new Error('no connection')); refreshPage()")
        assert "out of date" in page.inner_text("#refresh-failure")


def test_an_alarm_is_acknowledged_from_the_inbox_on_a_phone(client, open_dashboard):
    with open_dashboard(client, "/", viewport=PHONE_VIEWPORT) as page:
        assert fits_viewport(page)
        page.get_by_role("link", name="Inbox").click()
        page.locator(".alarm-link").first.wait_for()
        assert fits_viewport(page)
        page.locator(".alarm-link").first.click()
        page.locator(".chart .main-svg").first.wait_for()
        assert page.inner_text("h1") == "Review limits and fatigue: midspan"
        assert fits_viewport(page)
        assert all(label in page.text_content("#evidence .chart") for label in ("Onset", "Limit"))
        assert page.locator("#evidence figcaption").last.inner_text() == "Where: midspan"

        page.fill("[name=name]", MARKUP)
        page.fill("[name=note]", MARKUP)
        page.get_by_role("button", name="Acknowledge").click()
        page.wait_for_url("**#notes")
        assert page.locator(".acknowledgement :is(b, q)").all_inner_texts() == [MARKUP, MARKUP]
        page.goto(str(client.base_url.join("/alarms?show=all")))
        assert page.locator(".acknowledgement q").all_inner_texts() == [MARKUP]


def test_a_structures_page_has_the_reports_charts_and_the_tables_of_its_period(client, open_dashboard):
    with open_dashboard(client, create_structure_url(ALARMED_NAME, end="2026-03-01T22:01")) as page:
        assert page.inner_text("h1") == ALARMED_NAME
        assert page.is_visible("#chosen-period")
        page.locator(".chart .main-svg").first.wait_for()
        with page.expect_download() as download:
            page.get_by_role("link", name="peaks.csv").first.click()
        assert download.value.suggested_filename == "Brücke_img_src_x_onerror_alert_1_100_-peaks.csv"
        assert "2026-03-01T22:00" in download.value.path().read_text(encoding="utf-8")


def test_another_origin_can_neither_read_nor_post(alarmed_fleet, client, browser, other_origin_url):
    context = select_structure(load_fleet(alarmed_fleet.fleet_file), ALARMED_NAME)
    episode_id = list_stored_episodes(context)[0].id
    form_url = client.base_url.join(create_structure_url(ALARMED_NAME, f"alarms/{episode_id}/acknowledge"))
    with browser.new_page() as page:
        page.goto(other_origin_url)
        script = "url => fetch(url).then(response => response.text(), error => error.name)"
        assert page.evaluate(script, str(client.base_url.join("/fleet.csv"))) == "TypeError"
        fields = '<input name="name" value="Ada"><input name="note" value="Seen"><button>Send</button>'
        page.set_content(f'<form method="post" action="{form_url}">{fields}</form>')
        page.click("button")
        page.get_by_text("Requests from other web pages are refused").wait_for()
    assert not any(episode.acknowledgements for episode in list_stored_episodes(context))


def test_a_notebook_shows_a_fleet_as_a_table(alarmed_fleet, open_page, tmp_path):
    path = tmp_path / "output.html"
    path.write_text(morfast.open_fleet(alarmed_fleet.fleet_file)._repr_html_(), encoding="utf-8-sig")
    with open_page(path) as page:
        assert ALARMED_NAME in page.inner_text("table")


def test_an_outside_request_and_a_script_error_would_fail_these_tests(client, open_dashboard, other_origin_url):
    with pytest.raises(AssertionError) as failure, open_dashboard(client, "/alarms") as page:
        script = "src => new Promise(onerror => Object.assign(new Image(), {onerror, src})).then(() => null)"
        page.evaluate(script, other_origin_url)
        with page.expect_event("pageerror", lambda error: "missing" in str(error)):
            page.evaluate("document.body.append(Object.assign(new Option(), {onclick: () => missing()}))")
            page.evaluate("document.body.lastChild.click()")
    assert failure.match(other_origin_url)
    assert failure.match("missing")
