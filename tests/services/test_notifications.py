"""Notifications from stored episodes to real HTTP and SMTP receivers on loopback."""

import logging
import subprocess
import sys
from dataclasses import replace
from time import monotonic

import pytest
import yaml
from apprise import NotifyBase

from morfast.alarms.episodes import EpisodeRecord, create_episode_id
from morfast.context import select_structures
from morfast.errors import SettingsError
from morfast.periods import HOUR
from morfast.queries.alarm_log import AlarmLog, EvaluationState
from morfast.services import notifications
from morfast.services.notification_senders import parse_retry_after
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import get_modification_times
from tests.fixtures.detections import create_detection
from tests.fixtures.receivers import MailServer, run_webhook_server

SEND_SCRIPT = """
import sys
from morfast.context import select_structures
from morfast.services.notifications import send_notifications
from morfast.settings.loading import load_fleet
fleet = load_fleet(sys.argv[1])
send_notifications(fleet, select_structures(fleet))
"""


class ScriptedFleet:
    """A fleet of two structures, whose episodes the test stores directly."""

    def __init__(self, directory):
        self.directory = directory
        self.configure()

    def configure(self, **operations):
        structures = {name: {"archives": "*.csv"} for name in ("north", "south")}
        (self.directory / "fleet.yaml").write_text(yaml.safe_dump({"structures": structures, "operations": operations}))
        self.settings = load_fleet(self.directory)

    def store_episode(self, detection, structure_name="north", **fields):
        (context,) = select_structures(self.settings, [structure_name])
        record = EpisodeRecord(create_episode_id(structure_name, detection, ()), detection, **fields)
        AlarmLog(context.store).write_episodes([record], EvaluationState())
        return record.id

    def send(self):
        return notifications.send_notifications(self.settings, select_structures(self.settings))


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(NotifyBase, "request_rate_per_sec", 0)
    return ScriptedFleet(tmp_path)


@pytest.fixture
def webhook():
    with run_webhook_server() as server:
        yield server


@pytest.fixture(params=["webhook", "apprise"])
def http_route(request, fleet, webhook):
    """The receiver of the fleet's only route, which is either the webhook or an Apprise service."""
    if request.param == "webhook":
        fleet.configure(webhook=webhook.url)
    else:
        fleet.configure(routes={"chat": {"url": to_apprise_url(webhook)}})
    return webhook


def to_apprise_url(webhook):
    return webhook.url.replace("http://", "json://")


def count_mentions(episode_ids, messages):
    return [sum(episode_id in str(message) for message in messages) for episode_id in episode_ids]


def list_bodies(mail):
    return [message.get_body().get_content() for message in mail.messages]


def test_three_successive_episodes_arrive_exactly_once_across_an_outage(fleet, webhook):
    mail = MailServer()
    fleet.configure(webhook=webhook.url, routes={"duty": {"url": mail.url}})
    with mail.listen():
        ids = [fleet.store_episode(create_detection(onset=1, cleared=2))]
        assert fleet.send() == []
    webhook.status_code = 503
    ids.append(fleet.store_episode(create_detection(onset=3, cleared=4)))
    assert len(fleet.send()) == 2
    webhook.status_code = 200
    with mail.listen():
        ids.append(fleet.store_episode(create_detection(onset=5, cleared=6)))
        assert fleet.send() == []
        before = get_modification_times(fleet.directory)
        assert fleet.send() == []
    assert get_modification_times(fleet.directory) == before
    assert count_mentions(ids, webhook.alerts) == count_mentions(ids, list_bodies(mail)) == [1, 1, 1]
    assert len({alert["key"] for alert in webhook.alerts}) == 3
    assert webhook.alerts[0].keys() == {"structure", "kind", "key", "text"}
    assert mail.messages[0]["Subject"] == "north: Review limits and fatigue"


@pytest.mark.parametrize("transport", ["http", "smtp"])
def test_a_process_that_is_killed_while_sending_loses_no_episode(fleet, webhook, transport):
    mail = MailServer()
    fleet.configure(**({"webhook": webhook.url} if transport == "http" else {"routes": {"duty": {"url": mail.url}}}))
    ids = [fleet.store_episode(create_detection(onset=hour, cleared=hour + 1)) for hour in (1, 3, 5)]

    def kill_during_second_message(refusal):
        if len(webhook.alerts + mail.messages) == 1 and process.returncode is None:
            process.kill()
            process.wait()
            return refusal
        return None

    webhook.select_status = lambda alert: kill_during_second_message(503)
    mail.before_accepting = lambda: kill_during_second_message("451 Aborted")
    with mail.listen():
        process = subprocess.Popen([sys.executable, "-c", SEND_SCRIPT, fleet.directory])
        assert process.wait(120) != 0
        assert count_mentions(ids, webhook.alerts + list_bodies(mail)) == [1, 0, 0]
        assert fleet.send() == []
    assert count_mentions(ids, webhook.alerts + list_bodies(mail)) == [1, 1, 1]


def test_an_episode_is_announced_again_only_if_it_gets_much_worse(fleet, http_route):
    counts = []
    for magnitude in (1.0, 1.4, 1.6, 2.0, 1.0, 2.5):
        fleet.store_episode(create_detection(magnitude=magnitude))
        fleet.send()
        counts.append(len(http_route.alerts))
    assert counts == [1, 1, 2, 2, 2, 3]
    assert "worse" in str(http_route.alerts[1])


def test_a_withdrawn_episode_is_not_announced(fleet, http_route):
    fleet.store_episode(create_detection(cleared=2), is_withdrawn=True)
    assert fleet.send() == http_route.alerts == []


def test_a_refused_alert_delays_no_other(fleet, http_route):
    ids = [fleet.store_episode(create_detection(subject=f"S{hour}", onset=hour)) for hour in range(3)]
    http_route.select_status = lambda alert: 500 if ids[0] in str(alert) else None
    (problem,) = fleet.send()
    assert "(500)" in problem
    assert count_mentions(ids, http_route.alerts) == [0, 1, 1]


def test_a_redirect_is_not_a_delivery(fleet, http_route):
    fleet.store_episode(create_detection())
    http_route.select_status = lambda alert: 302 if alert else None
    http_route.headers = {"Location": http_route.url}
    assert "(302)" in fleet.send()[0]
    assert http_route.request_count == 1


def test_a_short_retry_after_is_awaited(fleet, http_route):
    fleet.store_episode(create_detection())
    http_route.headers = {"Retry-After": "1"}
    http_route.select_status = lambda alert: 429 if http_route.request_count == 1 else None
    start_seconds = monotonic()
    assert fleet.send() == []
    assert monotonic() - start_seconds >= 1
    assert len(http_route.alerts) == 1


def test_a_long_retry_after_applies_to_every_structure_and_to_later_runs(fleet, http_route, monkeypatch):
    ids = [fleet.store_episode(create_detection(), name) for name in ("north", "south")]
    http_route.headers = {"Retry-After": "3000"}
    http_route.status_code = 429
    fleet.send()
    http_route.status_code = 200
    assert "accepts no alerts until" in fleet.send()[0]
    assert http_route.request_count == 1
    later_ns = notifications.time_ns() + HOUR
    monkeypatch.setattr(notifications, "time_ns", lambda: later_ns)
    assert fleet.send() == []
    assert count_mentions(ids, http_route.alerts) == [1, 1]


@pytest.mark.parametrize(
    ("header", "expected"),
    [("120", 120), ("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("9" * 400, 86400), ("-5", None), ("", None), ("soon", None)],
)
def test_retry_after_is_parsed(header, expected):
    assert parse_retry_after(header, now_seconds=100) == expected


def test_routes_select_by_severity_and_structure(fleet, webhook):
    route = {"url": to_apprise_url(webhook), "severity": ["inspect", "model"], "structures": "south"}
    fleet.configure(routes={"chat": route})
    cases = [("structure", "south"), ("intervals", "south"), ("gauge", "south"), ("structure", "north")]
    ids = [fleet.store_episode(create_detection(kind), name) for kind, name in cases]
    assert fleet.send() == []
    assert count_mentions(ids, webhook.alerts) == [1, 1, 0, 0]
    fleet.configure(routes={"chat": {"url": route["url"]}})
    fleet.send()
    assert len(webhook.alerts) == 2


def test_a_new_route_does_not_replay_history(fleet, webhook):
    fleet.configure(webhook=webhook.url)
    old_id = fleet.store_episode(create_detection(onset=1, cleared=2))
    fleet.send()
    new_id = fleet.store_episode(create_detection(onset=3, cleared=4))
    with run_webhook_server() as chat:
        fleet.configure(webhook=webhook.url, routes={"chat": {"url": to_apprise_url(chat)}})
        assert fleet.send() == []
    assert count_mentions([old_id, new_id], chat.alerts) == [0, 1]


def test_a_backlog_of_ended_episodes_is_one_digest(fleet, webhook):
    fleet.configure(webhook=webhook.url)
    for hour in range(25):
        fleet.store_episode(create_detection(onset=hour, cleared=hour + 0.5))
    active_id = fleet.store_episode(create_detection("structure"))
    fleet.send()
    fleet.send()
    active, digest = webhook.alerts
    assert active_id in active["text"]
    assert digest["kind"] == "limit"
    assert "25" in digest["text"].splitlines()[0]


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ({"url": "$MORFAST_TEST_UNSET"}, "MORFAST_TEST_UNSET is not set"),
        ({"url": "unknown://secret-token"}, "not a valid Apprise URL"),
        ({"url": "$MORFAST_TEST_URL", "structures": "nroth"}, "'nroth'"),
    ],
)
def test_an_invalid_route_stops_no_other_and_loses_nothing(fleet, webhook, monkeypatch, route, cause):
    with run_webhook_server() as chat:
        monkeypatch.setenv("MORFAST_TEST_URL", to_apprise_url(chat))
        fleet.configure(webhook=webhook.url, routes={"chat": route})
        fleet.store_episode(create_detection())
        (problem,) = fleet.send()
        assert cause in problem
        assert "secret-token" not in problem
        assert len(webhook.alerts) == 1
        fleet.configure(webhook=webhook.url, routes={"chat": {"url": "${MORFAST_TEST_URL}"}})
        assert fleet.send() == []
    assert len(chat.alerts) == 1


def test_secrets_reach_no_log_problem_or_store(fleet, webhook, monkeypatch, caplog):
    monkeypatch.setenv("MORFAST_TEST_URL", to_apprise_url(webhook))
    fleet.configure(webhook=webhook.url, heartbeat=webhook.url, routes={"chat": {"url": "$MORFAST_TEST_URL"}})
    fleet.store_episode(create_detection())
    for name in (None, "httpx", "apprise", "urllib3"):
        caplog.set_level(logging.DEBUG, name)
    webhook.status_code = 403
    problems = fleet.send()
    assert len(problems) == 2
    webhook.status_code = 200
    assert fleet.send() == []
    stored_texts = [path.read_text() for path in (fleet.directory / "store").rglob("*.json")]
    assert "secret-token" not in "".join([caplog.text, repr(fleet.settings), *problems, *stored_texts])


def test_markup_in_a_name_stays_text_in_html_mail(fleet):
    mail = MailServer()
    fleet.configure(routes={"duty": {"url": f"{mail.url}&format=html"}})
    fleet.store_episode(replace(create_detection(), text="Gauge <b>ε1</b> failed."))
    with mail.listen():
        assert fleet.send() == []
    assert "&lt;b&gt;ε1" in list_bodies(mail)[0]


def test_the_heartbeat_is_withheld_while_alarms_cannot_be_delivered(fleet, webhook):
    with run_webhook_server() as monitor:
        fleet.configure(webhook=webhook.url, heartbeat=monitor.url)
        assert fleet.send() == []
        fleet.store_episode(create_detection())
        webhook.status_code = 503
        fleet.send()
        assert monitor.request_count == 1
        webhook.status_code = 200
        monitor.status_code = 404
        assert fleet.send() == ["the heartbeat was not delivered (404)"]


@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ({"webhook": "ftp://secret-token"}, "operations.webhook: give a URL that starts with http"),
        ({"routes": {"duty": {"url": "secret-token"}}}, "duty.url: give a URL, or"),
        ({"routes": {"duty": {"url": "mailto://${USER}:secret-token@localhost"}}}, "the whole URL"),
        ({"routes": {"duty": {"url": "$URL", "severity": "high"}}}, "'inspect'"),
    ],
)
def test_invalid_settings_are_rejected_without_the_secret(fleet, operations, cause):
    with pytest.raises(SettingsError, match=cause) as error:
        fleet.configure(**operations)
    assert "secret-token" not in str(error.value)
