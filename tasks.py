"""Sets up `.venv` and runs a development task, on any operating system: `python tasks.py demo`.

This script needs only the standard library, and runs on older Pythons than morfast does. uv finds or downloads the
version named in `.python-version`, and is itself installed under `build/` if it is not on PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON_VERSION_FILE = ROOT / ".python-version"
CONSTRAINTS_FILE = ROOT / "infra" / "constraints.txt"


def run_command(*command: object, directory: Path = ROOT, **variables: str) -> None:
    """Run `command` in `directory`, and exit with its status if it fails. `variables` are environment defaults."""
    completed = subprocess.run([str(part) for part in command], cwd=directory, env={**variables, **os.environ})
    if completed.returncode:
        sys.exit(completed.returncode)


def get_executable(name: str, environment: Path = ENVIRONMENT) -> Path:
    """Return the path of the program `name` in a virtual environment."""
    if os.name == "nt":
        return environment / "Scripts" / f"{name}.exe"
    return environment / "bin" / name


def run_uv(*arguments: object) -> None:
    """Run uv with the system's certificates, which a company's proxy or package mirror may require."""
    uv_environment = ROOT / "build" / "uv"
    uv = Path(shutil.which("uv") or get_executable("uv", uv_environment))
    if not uv.exists():
        venv.create(uv_environment, clear=True, with_pip=True)
        run_command(get_executable("python", uv_environment), "-m", "pip", "install", "--quiet", "uv")
    run_command(uv, "--quiet", *arguments, UV_SYSTEM_CERTS="1")


def is_newer(marker: Path, *sources: Path) -> bool:
    """Return whether `marker` exists and was written after every file in `sources`."""
    return marker.exists() and all(marker.stat().st_mtime >= source.stat().st_mtime for source in sources)


def install_extra(extra: str) -> None:
    """Install morfast with the optional dependencies `extra` into `.venv`, unless that is already up to date."""
    if not is_newer(ENVIRONMENT / "pyvenv.cfg", PYTHON_VERSION_FILE):
        run_uv("venv", "--clear", ENVIRONMENT)
    marker = ENVIRONMENT / f"installed-{extra}"
    if is_newer(marker, ROOT / "pyproject.toml", CONSTRAINTS_FILE):
        return
    print(f"Installing morfast[{extra}] into {ENVIRONMENT}", flush=True)
    # uv splits the value of --constraints at spaces, which the clone's own path may contain.
    options = ["--python", ENVIRONMENT, "--constraints", CONSTRAINTS_FILE.relative_to(ROOT), "--compile-bytecode"]
    run_uv("pip", "install", *options, "--editable", f".[{extra}]")
    marker.touch()


def run_demo() -> None:
    """Run the demo fleet, and print the path of its report."""
    install_extra("all")
    run_command(get_executable("morfast"), "demo", "demo")


def run_tests() -> None:
    """Run the test suite in two processes."""
    install_extra("dev")
    run_command(get_executable("pytest"), "--numprocesses", 2, "--dist", "loadfile", OMP_NUM_THREADS="1")


def run_linters() -> None:
    """Check style, types and import layers."""
    install_extra("dev")
    run_command(get_executable("ruff"), "check", ".")
    run_command(get_executable("ruff"), "format", "--check", ".")
    # mypy and import-linter need flows/ and schemas/ under morfast/, where the wheel has them.
    staged = ROOT / "build" / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    shutil.copytree(ROOT / "morfast", staged / "morfast")
    for package in ("flows", "schemas"):
        shutil.copytree(ROOT / package, staged / "morfast" / package)
    configuration = ROOT / "pyproject.toml"
    mypy_options = ["--config-file", configuration, "--cache-dir", ROOT / ".mypy_cache"]
    run_command(get_executable("mypy"), *mypy_options, "morfast", ROOT / "tasks.py", directory=staged)
    run_command(get_executable("lint-imports"), configuration, "--no-cache", directory=staged)


def run_benchmarks() -> None:
    """Time every feature beside its baseline."""
    install_extra("benchmarks")
    run_command(get_executable("python"), "-m", "benchmarks.speed")


TASKS = {"demo": run_demo, "test": run_tests, "lint": run_linters, "benchmarks": run_benchmarks}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    TASKS[parser.parse_args().task]()
