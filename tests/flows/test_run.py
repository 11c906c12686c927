"""`morfast run` with default settings, in real processes."""

import json
import os
import signal
import socket
from dataclasses import dataclass
from subprocess import CompletedProcess

import psutil
import pytest

import morfast
from tests.fixtures.beams import BeamFleet, get_modification_times
from tests.fixtures.receivers import run_webhook_server
from tests.flows.processes import (
    LOOPBACK_HOSTS,
    audit_network,
    is_alive,
    reset_prefect_settings,
    wait_until,
)


@dataclass(frozen=True)
class RecordedRun:
    """The output of one run, the alerts that the webhook had accepted by its end, and the files that it left."""

    process: CompletedProcess
    alerts: list
    modification_times: dict


@dataclass(frozen=True)
class RunSequence:
    """Three runs of one fleet: with the webhook unavailable, with it available, and with nothing new."""

    beams: BeamFleet
    first: RecordedRun
    second: RecordedRun
    third: RecordedRun
    used_hosts: set


@pytest.fixture(scope="module")
def runs(tmp_path_factory, cli):
    """The runs of a fleet in which the structure `broken` has no sensors table."""
    directory = tmp_path_factory.mktemp("runs")
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        run_webhook_server() as webhook,
        audit_network(monkeypatch, directory / "network.log") as list_hosts,
    ):
        reset_prefect_settings(monkeypatch, directory / "prefect")
        beams = BeamFleet(directory / "fleet", ("broken", "healthy")).write_fleet(operations={"webhook": webhook.url})
        beams.fleet_file.write_text(beams.fleet_file.read_text().replace("sensors.csv", "missing.csv", 1))

        def record_run(webhook_status_code):
            webhook.status_code = webhook_status_code
            process = cli("run", beams.fleet_file, status=1)
            return RecordedRun(process, list(webhook.alerts), get_modification_times(beams.directory))

        return RunSequence(beams, record_run(503), record_run(200), record_run(200), list_hosts())


def test_a_failed_structure_is_named_with_its_cause(runs, cli):
    assert "broken: failed" in runs.first.process.stdout
    assert "missing.csv" in runs.first.process.stderr
    statuses = json.loads(cli("status", runs.beams.fleet_file, "--json", status=1).stdout)
    assert [status["failed"] for status in statuses] == [True, False]


def test_a_failed_structure_stops_neither_the_others_nor_the_report(runs):
    assert "jobs done" in runs.first.process.stdout
    assert morfast.open_fleet(runs.beams.fleet_file)["healthy"].estimates().sizes["time"] == 7200
    assert runs.first.process.stdout.splitlines()[-1] == str(runs.beams.directory / "report" / "index.html")


def test_a_webhook_error_is_reported_without_the_url(runs):
    assert "the webhook did not accept an alert (503)" in runs.first.process.stderr
    assert "secret-token" not in runs.first.process.stdout + runs.first.process.stderr


def test_the_next_run_sends_the_undelivered_alerts(runs):
    # The healthy structure has an alert too, because its readings are stale.
    assert {alert["structure"] for alert in runs.second.alerts} == {"broken", "healthy"}
    assert all(alert.keys() == {"structure", "kind", "key", "text"} for alert in runs.second.alerts)


def test_a_run_with_nothing_new_writes_and_sends_nothing(runs):
    assert "healthy: nothing new" in runs.third.process.stdout
    assert runs.third.modification_times == runs.second.modification_times
    assert runs.third.alerts == runs.second.alerts


def test_a_run_uses_only_loopback(runs):
    assert {"127.0.0.1"} <= runs.used_hosts <= LOOPBACK_HOSTS


def test_invalid_settings_are_rejected_before_anything_starts(tmp_path, cli):
    beams = BeamFleet(tmp_path).write_fleet(file_indices=())
    assert "no structure 'other'" in cli("run", beams.fleet_file, "--structure", "other", status=2).stderr
    assert "'soon'" in cli("run", beams.fleet_file, "--start", "soon", status=2).stderr
    assert "PREFECT_API_URL" in cli("deploy", beams.fleet_file, status=2).stderr
    assert not (tmp_path / "store").exists()


def test_a_run_bypasses_the_proxy_and_exits_cleanly_when_interrupted(tmp_path, start_module, monkeypatch):
    def restore_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    beams = BeamFleet(tmp_path / "fleet").write_fleet(range(2, 40))
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        process = start_module("morfast", "run", beams.fleet_file, preexec_fn=restore_interrupts)
        wait_until((beams.directory / "store").exists, process)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 130
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    wait_until(lambda: not any(map(is_alive, children)))
    assert "Traceback" not in (tmp_path / "process-0.log").read_text()
