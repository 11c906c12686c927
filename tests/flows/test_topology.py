"""The services of infra/compose.yaml, run as ordinary processes."""

import getpass
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import pytest
import xarray as xr
from distributed import Client, Security

import morfast
from morfast.context import select_structure
from morfast.pipeline.runner import run_stages
from morfast.settings.loading import load_fleet
from morfast.store import compute_fingerprint, open_store
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import BeamFleet
from tests.flows.processes import PrefectApi, wait_until
from tests.servers import find_free_ports

CREDENTIALS = "morfast:test-password"
STRUCTURE_NAMES = ("east", "west")
FINAL_STATES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


@pytest.fixture
def postgres_url():
    """The connection URL of a temporary PostgreSQL server."""
    bin_directory = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if bin_directory is None:
        pytest.skip("PostgreSQL is not installed")
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    (port,) = find_free_ports(1)
    with TemporaryDirectory() as data_directory:
        if user:
            subprocess.run(["chown", user, data_directory], check=True)
        options = {"user": user, "cwd": data_directory, "stdout": subprocess.DEVNULL, "check": True}
        subprocess.run([bin_directory / "initdb", "--no-sync", "--auth=trust", data_directory], **options)
        server_options = f"-h 127.0.0.1 -p {port} -k '' -F"
        subprocess.run([bin_directory / "pg_ctl", "start", "-D", data_directory, "-o", server_options], **options)
        yield f"postgresql+asyncpg://{user or getpass.getuser()}@127.0.0.1:{port}/postgres"
        subprocess.run([bin_directory / "pg_ctl", "stop", "-D", data_directory, "-m", "immediate"], **options)


@pytest.fixture
def prefect_api(postgres_url, start_module, monkeypatch):
    """The API of a Prefect server on PostgreSQL, which the environment names."""
    (port,) = find_free_ports(1)
    client_settings = {
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_API_AUTH_STRING": CREDENTIALS,
    }
    for name, value in client_settings.items():
        monkeypatch.setenv(name, value)
    server_settings = {
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": postgres_url,
        "PREFECT_SERVER_API_AUTH_STRING": CREDENTIALS,
    }
    arguments = ["server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    server = start_module("prefect", *arguments, env=os.environ | server_settings)
    wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/api/health").is_success, server)
    return PrefectApi(port, CREDENTIALS)


@dataclass(frozen=True)
class RunningDaskCluster:
    """A client of a cluster, and the process of each worker by name."""

    client: Client
    worker_processes: dict

    def find_busy_worker(self):
        """Return the process of a worker that is running a task, or None."""
        workers = self.client.scheduler_info()["workers"]
        for address, tasks in self.client.processing().items():
            if tasks:
                return self.worker_processes[workers[address]["name"]]
        return None


@pytest.fixture
def dask_cluster(s3, tmp_path, start_module, monkeypatch):
    """A scheduler that accepts only TLS, and its two workers. Dask's environment variables name the certificate."""
    security = Security.temporary()
    (tmp_path / "cert.pem").write_text(security.tls_ca_file)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", str(tmp_path / "cert.pem"))
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        for kind in ("cert", "key"):
            monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__{kind.upper()}", str(tmp_path / f"{kind}.pem"))
    (port,) = find_free_ports(1)
    address = f"tls://127.0.0.1:{port}"
    dashboard_options = ["--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    start_module("dask", "scheduler", "--host", address, *dashboard_options)
    worker_command = ["dask", "worker", address, "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny"]
    workers = {name: start_module(*worker_command, *dashboard_options, "--name", name) for name in ("first", "second")}
    with Client(address, security=security, timeout=300, set_as_default=False) as client:
        client.wait_for_workers(2)
        yield RunningDaskCluster(client, workers)


def test_a_deployed_backfill_that_loses_a_worker_equals_the_local_run_and_a_crash_is_an_alarm(
    tmp_path, cli, start_module, s3, dask_cluster, prefect_api
):
    file_indices = [0, 1, 2, 30, 31, 60]
    store_location = s3.create_location()
    remote = BeamFleet(tmp_path / "remote", STRUCTURE_NAMES).write_fleet(
        file_indices, store=store_location, operations={"schedules": {"run": "0 0 1 1 *"}}
    )
    worker_arguments = ["worker", "start", "--pool", "morfast", "--type", "process"]
    environment = os.environ | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    prefect_worker = start_module("prefect", *worker_arguments, cwd=tmp_path, env=environment)
    wait_until(lambda: prefect_api.list_objects("work_pools"), prefect_worker)
    # Earlier releases gave the deployment a concurrency limit, whose slot a restarted server can lose.
    flow_id = prefect_api.post_json("flows/", name="morfast")["id"]
    deployment_name = f"remote-{compute_fingerprint(str(remote.fleet_file))[:6]}-run"
    prefect_api.post_json("deployments/", flow_id=flow_id, name=deployment_name, concurrency_limit=1)
    assert "registered" in cli("deploy", remote.fleet_file, "--scheduler", dask_cluster.client.scheduler.address).stdout
    (deployment,) = prefect_api.list_objects("deployments")
    assert deployment["global_concurrency_limit"] is None
    flow_run_id = prefect_api.post_json(f"deployments/{deployment['id']}/create_flow_run")["id"]

    def find_final_state():
        (flow_run,) = prefect_api.list_objects("flow_runs", flow_runs={"id": {"any_": [flow_run_id]}})
        return flow_run["state"] if flow_run["state"]["type"] in FINAL_STATES else None

    def list_conditioned_windows():
        return open_store(store_location).get_structure("east").get_series(SeriesName.CONDITIONED).list_windows()

    wait_until(lambda: find_final_state() or list_conditioned_windows(), prefect_worker)
    wait_until(dask_cluster.find_busy_worker, prefect_worker).kill()
    state = wait_until(find_final_state, prefect_worker)
    assert state["type"] == "COMPLETED", state["message"]
    assert len(dask_cluster.client.nthreads()) == 1

    # The second run waits for a lock until it is killed, and the local run overlaps with its start.
    context = select_structure(load_fleet(remote.fleet_file), "east")
    with context.create_lock():
        prefect_api.post_json(f"deployments/{deployment['id']}/create_flow_run")
        local = BeamFleet(tmp_path / "local", STRUCTURE_NAMES[:1]).write_fleet(file_indices)
        assert not run_stages(select_structure(load_fleet(local.fleet_file), "east")).failed
        lease = wait_until(lambda: prefect_api.list_objects("variables"), prefect_worker)[0]
        run_process = psutil.Process(lease["value"]["pid"])
        assert prefect_worker.pid in [parent.pid for parent in run_process.parents()]
        run_process.kill()
    alarms = morfast.open_fleet(remote.fleet_file)["east"].alarms
    wait_until(lambda: "flow" in alarms().subject.tolist(), prefect_worker)

    expected = morfast.open_fleet(local.fleet_file)["east"]
    for structure in morfast.open_fleet(remote.fleet_file).values():
        xr.testing.assert_identical(structure.readings().compute(), expected.readings().compute())
        xr.testing.assert_identical(structure.estimates().compute(), expected.estimates().compute())
