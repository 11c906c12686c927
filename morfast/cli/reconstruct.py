"""The `morfast reconstruct` command."""

from morfast.cli.options import EndOption, FleetArgument, StartOption, StructuresOption
from morfast.cli.stages import run_stages_locally


def reconstruct_responses(
    fleet: FleetArgument, structure: StructuresOption = None, start: StartOption = None, end: EndOption = None
) -> None:
    """Turn stored readings into estimates: condition, train if needed, segment, reconstruct and assess."""
    # The import is deferred, so that `morfast --help` starts quickly.
    from morfast.pipeline.runner import RECONSTRUCT_STAGES

    run_stages_locally(RECONSTRUCT_STAGES, fleet, structure, start, end)
