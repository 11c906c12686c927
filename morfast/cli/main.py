"""The `morfast` program: the table of commands, the global options and the exit status of errors."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from morfast.cli.acknowledge import acknowledge_alarm
from morfast.cli.alarms import show_alarms
from morfast.cli.check import check_fleet
from morfast.cli.clean import clean_store
from morfast.cli.dashboard import serve_dashboard
from morfast.cli.demo import run_demo
from morfast.cli.deploy import deploy_schedules
from morfast.cli.evaluate import evaluate_models
from morfast.cli.export import export_results
from morfast.cli.ingest import ingest_files
from morfast.cli.init import initialise_fleet
from morfast.cli.inspect import inspect_logger_file
from morfast.cli.place import place_gauges
from morfast.cli.reconstruct import reconstruct_responses
from morfast.cli.report import generate_report
from morfast.cli.run import run_pipeline
from morfast.cli.serve import serve_schedules
from morfast.cli.status import show_status
from morfast.cli.train import train_models
from morfast.cli.verify import verify_store
from morfast.errors import MorfastError, SettingsError
from morfast.runtime import (
    configure_console_logging,
    configure_output_encoding,
    raise_gc_threshold,
    skip_final_garbage_collection,
)

COMMANDS_BY_PANEL: dict[str, dict[str, Callable[..., None]]] = {
    "Start": {"demo": run_demo, "init": initialise_fleet, "inspect": inspect_logger_file, "check": check_fleet},
    "Process": {
        "run": run_pipeline,
        "ingest": ingest_files,
        "train": train_models,
        "reconstruct": reconstruct_responses,
        "report": generate_report,
    },
    "Analyse": {"evaluate": evaluate_models, "place": place_gauges, "export": export_results},
    "Operate": {
        "dashboard": serve_dashboard,
        "status": show_status,
        "alarms": show_alarms,
        "acknowledge": acknowledge_alarm,
        "serve": serve_schedules,
        "deploy": deploy_schedules,
        "clean": clean_store,
        "verify": verify_store,
    },
}

VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", help="Print each stage's result, and the tracebacks of unexpected errors.")
]


def _apply_global_options(verbose: VerboseOption = False) -> None:
    """From logger files to the response of a whole structure, with calibrated intervals and a fleet report."""
    configure_console_logging(verbose)


def _build_app() -> typer.Typer:
    typer_app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    typer_app.callback()(_apply_global_options)
    for panel, commands in COMMANDS_BY_PANEL.items():
        for name, function in commands.items():
            typer_app.command(name, rich_help_panel=panel)(function)
    return typer_app


app = _build_app()


def main() -> None:
    """Run the command line. Invalid settings exit with status 2, and invalid input or an I/O error with status 1."""
    raise_gc_threshold()
    configure_output_encoding()
    try:
        app()
    except (MorfastError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    finally:
        skip_final_garbage_collection()
