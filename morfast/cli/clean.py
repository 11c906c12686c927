"""The `morfast clean` command."""

import sys
from typing import Annotated

import typer

from morfast.cli.options import FleetArgument, StructuresOption
from morfast.errors import MorfastError
from morfast.periods import HOUR

OlderThanOption = Annotated[
    float,
    typer.Option(min=0, max=1e6, metavar="HOURS", help="Keep windows that were written or current this recently."),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Print what would be deleted, and delete nothing.")]


def clean_store(
    fleet: FleetArgument,
    structure: StructuresOption = None,
    older_than: OlderThanOption = 24,
    dry_run: DryRunOption = False,
) -> None:
    """Delete superseded and orphaned windows, and compact the journals. Safe while other commands run."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structures
    from morfast.settings.loading import load_fleet
    from morfast.store.garbage_collection import collect_garbage

    has_failed = False
    for context in select_structures(load_fleet(fleet), structure):
        try:
            result = collect_garbage(context.store, round(older_than * HOUR), dry_run)
        except (MorfastError, OSError) as error:
            print(f"{context.name}: {error}", file=sys.stderr, flush=True)
            has_failed = True
            continue
        verb = "would delete" if dry_run else "deleted"
        noun = "window" if result.window_count == 1 else "windows"
        print(f"{context.name}: {verb} {result.window_count:,} {noun} ({result.byte_count / 1e6:,.1f} MB)", flush=True)
    if has_failed:
        raise typer.Exit(1)
