"""Helpers for tests that start processes: polling, Prefect's settings and API, and a network audit."""

import os
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import httpx
import psutil
import pytest

LOOPBACK_HOSTS = {"127.0.0.1", "::1", "localhost"}
TIMEOUT_SECONDS = 400


def wait_until(condition, *processes):
    """Poll a condition and return its first true value.

    Args:
        condition: A function without arguments. A connection error or another `OSError` counts as false.
        *processes: The test fails as soon as one of these exits.
    """
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline and all(process.poll() is None for process in processes):
        with suppress(httpx.TransportError, OSError):
            if value := condition():
                return value
        time.sleep(0.2)
    pytest.fail(f"a process exited, or {TIMEOUT_SECONDS} s elapsed, before the condition was true")


def is_alive(process):
    """Return whether a `psutil.Process` exists and is not a zombie."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def reset_prefect_settings(monkeypatch, home_directory):
    """Remove all Prefect settings from the environment, except a home directory whose database starts empty.

    Args:
        monkeypatch: The patcher that restores the environment.
        home_directory: The value of PREFECT_HOME.
    """
    for name in list(os.environ):
        if name.startswith(("PREFECT_", "DO_NOT_TRACK")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(home_directory))


@dataclass(frozen=True)
class PrefectApi:
    """The REST API of a Prefect server on loopback. `credentials` has the form `user:password`."""

    port: int
    credentials: str

    def post_json(self, path, **body):
        """Post the keywords to a path under /api, and return the decoded response."""
        url = f"http://127.0.0.1:{self.port}/api/{path}"
        response = httpx.post(url, json=body, auth=tuple(self.credentials.split(":")), timeout=TIMEOUT_SECONDS)
        return response.raise_for_status().json()

    def list_objects(self, kind, **query):
        """List the objects of one kind, such as "flow_runs", that match the query."""
        return self.post_json(f"{kind}/filter", **query)


@contextmanager
def audit_network(monkeypatch, log_path):
    """Record every host that new child processes listen on, connect to or look up.

    An audit hook sees each use by Python code, and sampling sees the long-lived sockets of compiled code.

    Args:
        monkeypatch: The patcher that restores the environment.
        log_path: The file that the audit hook appends to.

    Yields:
        A function that returns the set of hosts so far.
    """
    monkeypatch.setenv("NETWORK_LOG", str(log_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("network_audit")))
    existing_children = set(psutil.Process().children(recursive=True))
    sampled_hosts = set()
    stop_event = Event()

    def sample_connections():
        while not stop_event.wait(0.5):
            for process in set(psutil.Process().children(recursive=True)) - existing_children:
                with suppress(psutil.Error):
                    for connection in process.net_connections():
                        sampled_hosts.update(address.ip for address in (connection.laddr, connection.raddr) if address)

    def list_hosts():
        return sampled_hosts | {line.partition(" ")[2] for line in log_path.read_text().splitlines()}

    sampler = Thread(target=sample_connections)
    sampler.start()
    try:
        yield list_hosts
    finally:
        stop_event.set()
        sampler.join()
