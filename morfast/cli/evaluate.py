"""The `morfast evaluate` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from morfast.cli.options import EndOption, FleetArgument, JsonOption, StartOption, StructuresOption
from morfast.cli.stages import load_structure_periods


def evaluate_models(
    fleet: FleetArgument,
    truth: Annotated[Path | None, typer.Option(help="FE results that the model was not trained on.")] = None,
    structure: StructuresOption = None,
    start: StartOption = None,
    end: EndOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score each model against held-out truth: check gauges, or with --truth a whole field."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.pipeline.runner import RunResult
    from morfast.services.evaluate import score_against_field, score_against_gauges

    tables = {}
    has_failed = False
    for context, period in load_structure_periods(fleet, structure, start, end):
        try:
            if truth:
                tables[context.name] = score_against_field(context, truth)
            else:
                tables[context.name] = score_against_gauges(context, period)
        except Exception as error:
            print(*RunResult.from_exception(error).problems, file=sys.stderr)
            has_failed = True
    if as_json:
        print(json.dumps({name: table.to_dict("index") for name, table in tables.items()}, indent=2))
    else:
        for name, table in tables.items():
            print(f"{name}\n{table.to_string(float_format='{:.4f}'.format)}\n")
    if has_failed:
        raise typer.Exit(1)
