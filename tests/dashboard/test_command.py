"""Tests of `morfast dashboard` as a process."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from morfast.cli.demo import format_dashboard_command
from morfast.dashboard.server import PASSWORD_VARIABLE
from tests.fixtures.beams import BeamFleet
from tests.fixtures.dashboards import REQUEST_TIMEOUT_SECONDS


def test_the_command_serves_on_loopback_until_it_is_interrupted(tmp_path):
    fleet_file = BeamFleet(tmp_path).write_fleet(file_indices=()).fleet_file
    command = [sys.executable, "-m", "morfast", "dashboard", fleet_file, "--port", "0"]
    environment = os.environ | {PASSWORD_VARIABLE: "dummy-password"}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            (url,) = (word for word in server.stdout.readline().split() if word.startswith("http://127.0.0.1:"))
            with httpx.Client(trust_env=False, timeout=REQUEST_TIMEOUT_SECONDS) as client:
                assert client.get(url).status_code == 401
                assert "/structures/beam/" in client.get(url, auth=("", "dummy-password")).text
            server.send_signal(signal.SIGINT)
            assert server.communicate(timeout=REQUEST_TIMEOUT_SECONDS) == ("", "")
        finally:
            server.kill()


def test_the_demos_command_works_without_morfast_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    program, *arguments = shlex.split(format_dashboard_command(Path("my demo/fleet.yaml")))
    assert Path(program) == Path(sys.prefix, "bin", "morfast")
    assert arguments == ["dashboard", "my demo/fleet.yaml"]
