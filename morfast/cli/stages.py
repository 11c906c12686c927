"""The code shared by the commands that run stages."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from morfast.context import StructureContext
    from morfast.periods import Period
    from morfast.pipeline.runner import RunResult


def load_structure_periods(
    fleet_file: Path, names: list[str] | None, start: str | None, end: str | None
) -> list[tuple[StructureContext, Period]]:
    """Load the selected structures and parse their periods, so that invalid options are rejected before any work.

    Args:
        fleet_file: The fleet file.
        names: The values of `--structure`, or None for all structures.
        start: The value of `--start`.
        end: The value of `--end`.

    Returns:
        Each structure, with the period in its time zone.
    """
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structures
    from morfast.settings.loading import load_fleet

    contexts = select_structures(load_fleet(fleet_file), names)
    return [(context, context.parse_period(start, end)) for context in contexts]


def run_stages_locally(
    stages: Sequence[str], fleet_file: Path, names: list[str] | None, start: str | None, end: str | None
) -> None:
    """Run stages on this machine without Prefect, print the results and exit, with status 1 if there were problems.

    Args:
        stages: The names of the stages, in execution order.
        fleet_file: The fleet file.
        names: The values of `--structure`, or None for all structures.
        start: The value of `--start`.
        end: The value of `--end`.
    """
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.pipeline.local_executor import LocalExecutor
    from morfast.pipeline.progress import show_progress_bars
    from morfast.pipeline.runner import run_stages

    results = {}
    with LocalExecutor(stages) as executor, show_progress_bars() as report_progress:
        for context, period in load_structure_periods(fleet_file, names, start, end):
            results[context.name] = run_stages(context, stages, period, executor.execute_jobs, report_progress)
    print_results(results)
    if any(result.problems for result in results.values()):
        raise typer.Exit(1)


def print_results(results: Mapping[str, RunResult]) -> None:
    """Print one line for each structure, and its problems to stderr."""
    for name, result in results.items():
        print(f"{name}: {result}", flush=True)
        print_problems(name, result.problems)


def print_problems(structure_name: str, problems: Iterable[str]) -> None:
    """Print problems to stderr, indented under the line that names their structure.

    Args:
        structure_name: The name, which is removed from the start of each message.
        problems: The error messages.
    """
    for problem in problems:
        print(f"  {problem.removeprefix(f'{structure_name}: ')}", file=sys.stderr, flush=True)
