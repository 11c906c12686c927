import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.browsers", "tests.fixtures.fake_s3", "tests.servers"]

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public logger files and FE results, which is not part of the repository."""
    if not os.environ.get("MORFAST_TEST_DATA"):
        pytest.skip("MORFAST_TEST_DATA does not name the directory of real files")
    return Path(os.environ["MORFAST_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def cli():
    """A function that runs the real command, and checks its exit status and that it showed no traceback."""

    def run_command(*arguments, status=0, **options):
        command = [sys.executable, "-m", "morfast", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run_command
