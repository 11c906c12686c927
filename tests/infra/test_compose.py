import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from morfast.dashboard.server import PASSWORD_VARIABLE

COMPOSE = Path(__file__).parents[2] / "infra" / "compose.yaml"
REQUIRED = ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "S3_PASSWORD", "FLEET_FOLDER")

pytestmark = pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on PATH")


def render_configuration(names):
    environment = {"PATH": os.environ["PATH"]} | dict.fromkeys(names, "/value")
    command = ["docker-compose", "--file", COMPOSE, "config", "--format", "json"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_ports_are_published_on_loopback_only():
    services = json.loads(render_configuration(REQUIRED).stdout)["services"]
    published = {name: port["host_ip"] for name, service in services.items() for port in service.get("ports", [])}
    assert published == {"dashboard": "127.0.0.1", "prefect": "127.0.0.1", "s3": "127.0.0.1"}


@pytest.mark.parametrize(("names", "expected_password"), [((), ""), (("DASHBOARD_PASSWORD",), "/value")])
def test_the_dashboard_has_only_the_password_that_it_is_given(names, expected_password):
    services = json.loads(render_configuration((*REQUIRED, *names)).stdout)["services"]
    assert services["dashboard"]["environment"][PASSWORD_VARIABLE] == expected_password
    assert PASSWORD_VARIABLE not in services["worker"]["environment"]


@pytest.mark.parametrize("name", REQUIRED)
def test_there_is_no_default_password(name):
    result = render_configuration(set(REQUIRED) - {name})
    assert result.returncode
    assert name in result.stderr
