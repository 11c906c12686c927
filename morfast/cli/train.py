"""The `morfast train` command."""

from morfast.cli.options import EndOption, FleetArgument, StartOption, StructuresOption
from morfast.cli.stages import run_stages_locally


def train_models(
    fleet: FleetArgument, structure: StructuresOption = None, start: StartOption = None, end: EndOption = None
) -> None:
    """Train the model of each structure whose source, sensors or training settings changed."""
    # The import is deferred, so that `morfast --help` starts quickly.
    from morfast.pipeline.runner import TRAIN_STAGES

    run_stages_locally(TRAIN_STAGES, fleet, structure, start, end)
