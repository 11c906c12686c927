"""The `morfast ingest` command."""

from morfast.cli.options import EndOption, FleetArgument, StartOption, StructuresOption
from morfast.cli.stages import run_stages_locally


def ingest_files(
    fleet: FleetArgument, structure: StructuresOption = None, start: StartOption = None, end: EndOption = None
) -> None:
    """Read new and changed logger files into the store."""
    # The import is deferred, so that `morfast --help` starts quickly.
    from morfast.pipeline.runner import INGEST_STAGES

    run_stages_locally(INGEST_STAGES, fleet, structure, start, end)
