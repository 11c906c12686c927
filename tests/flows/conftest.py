"""Fixtures for the tests that run Prefect and Dask in real processes."""

import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.flows.processes import audit_network, reset_prefect_settings


@pytest.fixture(autouse=True)
def default_prefect_settings(tmp_path, monkeypatch):
    """Prefect's default settings, with a database that holds no other test's runs."""
    reset_prefect_settings(monkeypatch, tmp_path / "prefect")


@pytest.fixture
def start_module(tmp_path):
    """A function that starts a Python module in the background. Its output is shown if the test fails."""
    processes_by_log = {}

    def start_process(*arguments, **options):
        log_path = tmp_path / f"process-{len(processes_by_log)}.log"
        command = [sys.executable, "-m", *map(str, arguments)]
        with log_path.open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
        processes_by_log[log_path] = process
        return process

    yield start_process
    for log_path, process in processes_by_log.items():
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.kill()
        process.wait()
        print(*process.args[2:], log_path.read_text()[-4000:])


@pytest.fixture
def list_used_hosts(tmp_path, monkeypatch):
    """A function that returns every host that the test's processes listened on, connected to or looked up."""
    with audit_network(monkeypatch, tmp_path / "network.log") as list_hosts:
        yield list_hosts
