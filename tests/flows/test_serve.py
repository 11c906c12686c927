"""`morfast serve`, with the Prefect server that it starts."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

import morfast
from morfast.context import select_structures
from morfast.flows.prefect_server import get_detachment_options
from morfast.queries.stage_results import get_stage_results
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import BeamFleet
from tests.fixtures.receivers import run_webhook_server
from tests.flows.processes import LOOPBACK_HOSTS, PrefectApi, is_alive, wait_until
from tests.servers import find_free_ports


@pytest.fixture
def webhook():
    with run_webhook_server() as server:
        yield server


def assert_runs_are_recorded(api, process):
    """Assert that the server holds the runs' tasks, their summary table, and each alert once."""
    task_names = {run["name"].rpartition("-")[0] for run in api.list_objects("task_runs")}
    assert {"run beam", "beam: reconstruct", "report"} <= task_names
    tables = wait_until(lambda: api.list_objects("artifacts", artifacts={"type": {"any_": ["table"]}}), process)
    assert '"beam"' in tables[0]["data"]
    alert_filter = {"event": {"prefix": ["morfast.alert"]}}
    events = wait_until(lambda: api.list_objects("events", filter=alert_filter)["events"], process)
    assert len({event["payload"]["key"] for event in events}) == len(events)


def assert_server_is_protected(port, credentials_path):
    """Assert that the server requires a password that only this user can read, and has pickled no results."""
    assert httpx.post(f"http://127.0.0.1:{port}/api/flows/filter").status_code == 401
    assert credentials_path.stat().st_mode & 0o077 == 0
    assert not list(credentials_path.parent.glob("storage/*"))


def test_a_schedule_processes_new_files_and_survives_the_death_of_a_run_and_of_the_server(
    tmp_path, start_module, list_used_hosts, webhook
):
    operations = {"schedules": {"run": "3 s"}, "webhook": webhook.url}
    beams = BeamFleet(tmp_path / "fleet").write_fleet(operations=operations)
    (port,) = find_free_ports(1)
    index_page = beams.directory / "report" / "index.html"
    process = start_module("morfast", "serve", beams.fleet_file, "--port", port)
    first_text = wait_until(index_page.read_text, process)
    beams.write_logger_file(1)
    wait_until(lambda: index_page.read_text() != first_text and "23:59" in index_page.read_text(), process)
    assert morfast.open_fleet(beams.fleet_file)["beam"].estimates().sizes["time"] == 2 * 7200

    credentials_path = Path(os.environ["PREFECT_HOME"]) / "morfast-login"
    api = PrefectApi(port, credentials_path.read_text())
    assert_runs_are_recorded(api, process)
    assert_server_is_protected(port, credentials_path)

    # The structure's lock keeps a run going, with its leases, until it is killed together with the server.
    (context,) = select_structures(load_fleet(beams.fleet_file))
    with context.create_lock():
        wait_until(lambda: len(api.list_objects("variables")) == 2, process)
        for child in psutil.Process(process.pid).children():
            if {"server", "--multiprocessing-fork"} & set(child.cmdline()):
                child.kill()
    wait_until(lambda: any("process ended early" in alert["text"] for alert in webhook.alerts), process)
    assert morfast.open_fleet(beams.fleet_file)["beam"].alarms().subject.tolist().count("flow") == 1
    wait_until(lambda: not get_stage_results(context)["flow"]["failed"], process)
    assert len(api.list_objects("flow_runs", flow_runs={"state": {"type": {"any_": ["CRASHED"]}}})) == 1
    assert {"127.0.0.1"} <= list_used_hosts() <= LOOPBACK_HOSTS

    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGTERM)
    assert process.wait(120) == 0
    wait_until(lambda: not any(map(is_alive, children)))


def test_on_windows_a_server_gets_a_process_group_that_ignores_ctrl_c(monkeypatch):
    with monkeypatch.context() as patcher:
        patcher.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
        patcher.setattr(sys, "platform", "win32")
        options = get_detachment_options()
    assert options == {"creationflags": 0x200}
