"""The `morfast demo` command."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from morfast.cli.run import run_and_print_results

DemoDirectoryArgument = Annotated[
    Path, typer.Argument(metavar="[DIR]", help="A new or empty directory, or that of an earlier demo.")
]


def run_demo(directory: DemoDirectoryArgument = Path("morfast-demo")) -> None:
    """Write a fleet of five simulated structures, run it, and print the path of its report."""
    # The import is deferred, so that `morfast --help` starts quickly.
    from morfast.demo.fleet import prepare_demo

    print(f"Preparing three simulated bridges, a tower and a pier in {directory}", flush=True)
    fleet_file = prepare_demo(directory)
    run_and_print_results(fleet_file, closing_note=f"Open the dashboard with: {format_dashboard_command(fleet_file)}")


def format_dashboard_command(fleet_file: Path) -> str:
    """Format the shell command that serves `fleet_file`. After `make demo`, the program is not on PATH."""
    program = "morfast" if shutil.which("morfast") else str(Path(sysconfig.get_path("scripts"), "morfast"))
    join_arguments = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join_arguments([program, "dashboard", str(fleet_file)])
