"""The `morfast verify` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from morfast.cli.options import FleetArgument, StructuresOption

if TYPE_CHECKING:
    from morfast.services.verify import VerificationResult

RepairOption = Annotated[bool, typer.Option("--repair", help="Recover what can be recovered, and print what is lost.")]


def verify_store(fleet: FleetArgument, structure: StructuresOption = None, repair: RepairOption = False) -> None:
    """Check the store's journals, records, windows and models, and name each fault."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structures
    from morfast.services.verify import verify_structure
    from morfast.settings.loading import load_fleet

    has_failed = False
    for context in select_structures(load_fleet(fleet), structure):
        result = verify_structure(context, repair)
        _print_result(context.name, result, repair)
        has_failed |= bool(result.errors or (result.losses if repair else result.faults))
    if has_failed:
        raise typer.Exit(1)


def _print_result(name: str, result: VerificationResult, repair: bool) -> None:
    summary = _format_count(len(result.faults), "fault") if result.faults else "intact"
    if result.errors:
        summary = f"{summary}, NOT FINISHED" if result.faults else "NOT FINISHED"
    lines = [f"{name}: {summary} ({_format_count(result.window_count, 'window')} read)"]
    sections = {"fault": result.faults, "repair": result.repairs, "lost": result.losses, "error": result.errors}
    lines += [f"  {label:<8}{message}" for label, messages in sections.items() for message in messages]
    if result.faults and not repair:
        lines.append("  Restore these from a backup, or run `morfast verify --repair`.")
    print("\n".join(lines), flush=True)


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
