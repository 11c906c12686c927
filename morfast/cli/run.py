"""The `morfast run` command."""

import os
import sys
from importlib import import_module
from pathlib import Path

import typer

from morfast.cli.options import EndOption, FleetArgument, SchedulerOption, StartOption, StructuresOption
from morfast.cli.stages import print_results


def run_pipeline(
    fleet: FleetArgument,
    scheduler: SchedulerOption = None,
    structure: StructuresOption = None,
    start: StartOption = None,
    end: EndOption = None,
) -> None:
    """Run the whole pipeline, from logger files to report, as a Prefect flow on Dask. Does only what is new."""
    run_and_print_results(fleet, scheduler, structure, start, end)


def run_and_print_results(
    fleet: Path,
    scheduler: str | None = None,
    structure: list[str] | None = None,
    start: str | None = None,
    end: str | None = None,
    closing_note: str = "",
) -> None:
    """Do what `morfast run` does with these arguments. `closing_note` precedes the last line, the report's path."""
    # The imports are deferred, so that neither `--help` nor an error in the settings waits for Prefect.
    from morfast.context import select_structures
    from morfast.settings.loading import load_fleet

    settings = load_fleet(fleet)
    for context in select_structures(settings, structure):
        context.parse_period(start, end)
    # This command prints its own summary. Prefect's log still goes to its server.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from morfast.flows.prefect_server import use_ephemeral_server

    with use_ephemeral_server(during_startup=_preload_flow):
        from morfast.flows.fleet import PartialFailureError, run_fleet

        try:
            summary = run_fleet(str(settings.file), "run", structure, start, end, scheduler)
        except PartialFailureError as error:
            summary = error.result
    print_results(summary.results)
    for problem in summary.problems:
        print(problem, file=sys.stderr, flush=True)
    if closing_note:
        print(closing_note)
    if summary.report_path:
        print(summary.report_path)
    if summary.problems or any(result.problems for result in summary.results.values()):
        raise typer.Exit(1)


def _preload_flow() -> None:
    """Import the flow and the stages, which takes about as long as the server's start-up."""
    from morfast.pipeline.registry import STAGE_DEFINITIONS, preload_stages

    import_module("morfast.flows.fleet")
    preload_stages(STAGE_DEFINITIONS)
