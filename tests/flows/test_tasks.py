"""The task runs and logs that the flow records in Prefect, its leases and timeouts, and the deletion of old runs."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from morfast.pipeline.runner import ALL_STAGES
from tests.fixtures.beams import BeamFleet
from tests.fixtures.receivers import run_webhook_server
from tests.flows.processes import LOOPBACK_HOSTS, audit_network, reset_prefect_settings


@pytest.fixture(scope="module")
def webhook():
    with run_webhook_server() as server:
        yield server


@pytest.fixture(scope="module")
def records(tmp_path_factory, webhook):
    """What `scripted_flow.py` recorded, with its exit status, its stderr and the hosts that it used."""
    directory = tmp_path_factory.mktemp("tasks")
    beams = BeamFleet(directory / "fleet").write_fleet(
        structure_settings={"assessment": {"stale_hours": 100 * 365 * 24}}, operations={"webhook": webhook.url}
    )
    readings = pd.read_csv(beams.directory / "beam" / "000.csv", index_col="time")
    (readings[:100] + 1).to_csv(beams.directory / "beam" / "conflicting.csv")
    output_file = directory / "runs.json"
    with pytest.MonkeyPatch.context() as monkeypatch, audit_network(monkeypatch, directory / "network.log") as hosts:
        reset_prefect_settings(monkeypatch, directory / "prefect")
        command = [sys.executable, "-m", "tests.flows.scripted_flow", beams.fleet_file, output_file]
        process = subprocess.run(command, cwd=Path(__file__).parents[2], stderr=subprocess.PIPE, text=True)
        assert output_file.exists(), process.stderr
        return json.loads(output_file.read_text()) | {"process": process, "hosts": hosts()}


@pytest.fixture
def flow_runs(records):
    """A run on Dask with two conflicting logger files and one I/O error in `assess`, and a run with nothing new."""
    return records["flow_runs"]


def index_task_runs(flow_run):
    """Return the task runs by name, without Prefect's random suffix."""
    return {task_run["name"].rpartition("-")[0]: task_run for task_run in flow_run["task_runs"]}


def test_each_stage_with_jobs_is_a_task(flow_runs):
    # The beam has no accelerometer, its model estimates no gains, and its record holds no whole day.
    stage_tasks = {f"beam: {stage}" for stage in ALL_STAGES if stage not in ("modes", "tracks", "gains", "aggregate")}
    assert index_task_runs(flow_runs[0]).keys() == {"run beam", "report"} | stage_tasks


def test_a_stage_without_jobs_is_not_a_task(flow_runs):
    assert index_task_runs(flow_runs[1]).keys() == {"run beam", "report"}


def test_only_the_failed_stage_is_retried(flow_runs):
    run_counts = {name: task_run["run_count"] for name, task_run in index_task_runs(flow_runs[0]).items()}
    assert run_counts.pop("beam: assess") == 2
    # A cluster that starts without workers is replaced, which also fails the first stage once.
    cluster_failure_count = sum("has had no worker" in log["message"] for log in flow_runs[0]["logs"])
    assert run_counts.pop("beam: ingest") == 1 + cluster_failure_count
    assert set(run_counts.values()) == {1}


def test_a_warning_of_a_dask_worker_is_logged_in_its_stage_task(flow_runs):
    (log,) = (log for log in flow_runs[0]["logs"] if log["name"].startswith("morfast") and "conflict" in log["message"])
    assert log["task_run_id"] == index_task_runs(flow_runs[0])["beam: ingest"]["id"]


@pytest.mark.usefixtures("flow_runs")
def test_the_report_step_alone_announces_stale_data_although_the_report_fails(webhook):
    assert [alert["key"] for alert in webhook.alerts].count("stale") == 1


def test_a_local_cluster_uses_only_loopback(records):
    assert {"127.0.0.1"} <= records["hosts"] <= LOOPBACK_HOSTS


def test_a_lease_is_refused_only_while_its_holder_renews_it(records):
    expected = {"renewed": False, "released": True, "expired": True, "dead_process": True, "other_machine": False}
    assert records["lease_acquired"] == expected


def test_a_scheduled_run_is_cancelled_while_the_previous_one_is_going(records):
    assert records["overlap_state"] == "Cancelled"


def test_a_lock_that_stays_held_is_announced_and_the_next_run_clears_the_alarm(records, webhook):
    assert records["lock"] == {"states": ["Failed", "Completed"], "is_alarm_open": [True, False]}
    assert sum("another run on this machine has held" in alert["text"] for alert in webhook.alerts) == 1


@pytest.mark.usefixtures("records")
def test_the_service_announces_a_prefect_server_that_does_not_answer(webhook):
    assert sum("Prefect's server has failed" in alert["text"] for alert in webhook.alerts) == 1


def test_a_scheduled_run_compacts_the_store_and_a_manual_run_does_not(records):
    assert records["compaction_counts"] == [0, 1]


def test_only_the_fleets_old_finished_runs_are_deleted_with_their_artifacts(records):
    assert records["remaining_runs"] == ["other_fleet", "other_flow", "recent", "running"]
    assert records["remaining_artifacts"] == records["remaining_runs"]


def test_a_scheduled_run_that_stalls_ends_its_process_and_prints_where(records):
    assert records["process"].returncode == 1
    assert "in block_report" in records["process"].stderr
