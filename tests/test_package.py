import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.fixtures.beams import BeamFleet

ROOT = Path(__file__).parents[1]
PACKAGE_DIRECTORIES = {"morfast": "morfast", "flows": "morfast/flows", "schemas": "morfast/schemas"}


def test_the_wheel_holds_every_source_file(tmp_path):
    for directory in PACKAGE_DIRECTORIES:
        shutil.copytree(ROOT / directory, tmp_path / directory, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, tmp_path)
    sources = {
        f"{installed}/{file.relative_to(tmp_path / directory).as_posix()}"
        for directory, installed in PACKAGE_DIRECTORIES.items()
        for file in (tmp_path / directory).rglob("*")
        if file.is_file()
    }
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("morfast/")} == sources


@pytest.mark.parametrize(
    "arguments", [["-c", "import morfast"], ["-m", "morfast", "--help"], ["-m", "morfast", "status", "fleet.yaml"]]
)
def test_quick_commands_import_nothing_slow(tmp_path, arguments):
    BeamFleet(tmp_path).write_fleet()
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "morfast.errors" in imported
    assert not imported & {"torch", "prefect", "numba", "distributed"}
