"""The `morfast acknowledge` command."""

import getpass
from typing import Annotated

import typer

from morfast.cli.alarms import print_episode
from morfast.cli.options import FleetArgument, StructuresOption
from morfast.errors import SettingsError


def acknowledge_alarm(
    fleet: FleetArgument,
    episode_id: Annotated[str, typer.Argument(metavar="ID", help="The alarm, as `morfast alarms` lists it.")],
    note: Annotated[str, typer.Option(help="What was found or done.")],
    name: Annotated[str | None, typer.Option(help="Who acknowledges it. Default: the login name.")] = None,
    structure: StructuresOption = None,
) -> None:
    """Record that a person has dealt with an alarm. Once it has ended, it no longer affects the status."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structures
    from morfast.services.acknowledge import acknowledge_episode
    from morfast.settings.loading import load_fleet

    contexts = select_structures(load_fleet(fleet), structure)
    context, episode = acknowledge_episode(contexts, episode_id, _get_login_name() if name is None else name, note)
    print(context.name)
    print_episode(episode)
    if episode.is_active:
        print("The alarm is still active, so it affects the status until it ends.")


def _get_login_name() -> str:
    try:
        return getpass.getuser()
    except OSError:
        raise SettingsError("the login name is unknown; give --name") from None
