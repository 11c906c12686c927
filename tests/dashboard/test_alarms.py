"""Tests of the inbox and of acknowledging an alarm, over HTTP."""

import html
import re
import shutil

import pytest

from morfast.dashboard.acknowledgements import MAX_BODY_BYTES
from morfast.dashboard.addresses import create_structure_url
from morfast.dashboard.alarm_pages import MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from morfast.queries.alarms import list_stored_episodes
from morfast.services.acknowledge import acknowledge_episode
from tests.fixtures.dashboards import ALARMED_NAME, serve_fleet
from tests.fixtures.stage_runs import load_context

FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def context(alarmed_fleet):
    return load_context(alarmed_fleet.fleet_file)


@pytest.fixture
def client(alarmed_fleet):
    with serve_fleet(alarmed_fleet.fleet_file) as http_client:
        yield http_client


def get_limit_episode(context):
    return next(episode for episode in list_stored_episodes(context) if episode.detection.kind == "limit")


def get_form_url(episode):
    return create_structure_url(ALARMED_NAME, f"alarms/{episode.id}/acknowledge")


def test_an_alarm_opens_on_its_charts_and_links_to_its_series(client, context):
    episode = get_limit_episode(context)
    page = html.unescape(client.get(create_structure_url(ALARMED_NAME, f"alarms/{episode.id}")).text)
    assert 'class="chart"' in page
    assert "cannot be drawn" not in page
    assert "explorer?series=hotspot:midspan&start=2026-03-01T2" in page
    linked_urls = re.findall(r'id="(?:explorer|field)-link" href="([^"]+)', page)
    assert [client.get(url).status_code for url in linked_urls] == [200, 200]


def test_the_longest_note_is_stored_as_it_was_typed(client, context):
    fields = {"name": "🌉" * MAX_NAME_LENGTH, "note": "🌉" * (MAX_NOTE_LENGTH - 2) + "\r\n."}
    assert client.post(get_form_url(get_limit_episode(context)), data=fields).status_code == 303
    (stored,) = get_limit_episode(context).acknowledgements
    assert (stored.name, stored.note) == (fields["name"], fields["note"].replace("\r", ""))


def test_an_acknowledgement_from_elsewhere_shows_at_the_next_request(client, context):
    episode_id = get_limit_episode(context).id
    assert "Looked at it" not in client.get("/alarms?show=all").text
    acknowledge_episode([context], episode_id, "Ada", "Looked at it")
    assert "Looked at it" in client.get("/alarms?show=all").text


def test_an_invalid_post_stores_nothing(client, context):
    url = get_form_url(get_limit_episode(context))
    valid_fields = {"name": "Ada", "note": "Seen"}
    for options, expected_status in [
        ({"data": valid_fields | {"name": " "}}, 400),
        ({"data": valid_fields | {"note": "x" * (MAX_NOTE_LENGTH + 1)}}, 400),
        ({"content": b"name=Ada&note=%ff", "headers": FORM_HEADERS}, 400),
        ({"content": b"x" * (MAX_BODY_BYTES + 1), "headers": FORM_HEADERS}, 413),
        ({"json": valid_fields}, 415),
        ({"data": valid_fields, "headers": {"Origin": "http://site.example"}}, 403),
    ]:
        assert client.post(url, **options).status_code == expected_status
    assert client.get(url, params=valid_fields).status_code == 405
    assert not get_limit_episode(context).acknowledgements


def test_a_run_delays_only_the_acknowledgement_of_an_alarm_that_it_has_yet_to_store(
    alarmed_fleet, client, context, monkeypatch
):
    monkeypatch.setattr("morfast.dashboard.acknowledgements._LOCK_TIMEOUT_SECONDS", 0)
    url = get_form_url(get_limit_episode(context))
    fields = {"name": "Ada", "note": "Seen"}
    with context.create_lock():
        assert client.post(url, data=fields).status_code == 303
        shutil.rmtree(alarmed_fleet.directory / "store" / context.store.prefix / "alarms")
        assert client.post(url, data=fields).status_code == 409
    assert client.post(url, data=fields).status_code == 303
    assert len(get_limit_episode(context).acknowledgements) == 2
