"""The `morfast alarms` command."""

import json
import math
from typing import Annotated, Any

import typer

from morfast.assessment.time_text import format_minute, format_time_span
from morfast.assessment.verdict import Episode
from morfast.cli.options import EndOption, FleetArgument, JsonOption, StartOption, StructuresOption
from morfast.cli.stages import load_structure_periods
from morfast.report.verdict_tables import serialise_acknowledgement, serialise_episode_summary


def show_alarms(
    fleet: FleetArgument,
    structure: StructuresOption = None,
    start: StartOption = None,
    end: EndOption = None,
    only_open: Annotated[bool, typer.Option("--open", help="Only those active or awaiting acknowledgement.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List each structure's alarm episodes, oldest first. Changes nothing."""
    # The import is deferred, so that `morfast --help` starts quickly.
    from morfast.queries.alarm_table import list_episodes

    rows = []
    for context, period in load_structure_periods(fleet, structure, start, end):
        episodes = [episode for episode in list_episodes(context, period) if episode.requires_action or not only_open]
        if as_json:
            rows += [_to_json(context.name, episode) for episode in episodes]
            continue
        print(context.name if episodes else f"{context.name}: no alarms")
        for episode in episodes:
            print_episode(episode)
    if as_json:
        print(json.dumps(rows, indent=2))


def print_episode(episode: Episode) -> None:
    """Print an episode and its acknowledgements, indented under the line that names its structure."""
    detection = episode.detection
    time_span = format_time_span(detection.onset_ns, detection.cleared_ns)
    print(f"  {episode.id}  {detection.status}: {_describe_state(episode)}, {time_span}")
    lines = [detection.text]
    lines += [f"{item.name}, {format_minute(item.time_ns)}: {item.note}" for item in episode.acknowledgements]
    for line in lines:
        print(f"  {'':{len(episode.id)}}  {_escape_control_characters(line)}")


def _describe_state(episode: Episode) -> str:
    if episode.is_withdrawn:
        return "withdrawn"
    state = "active" if episode.is_active else "ended"
    if episode.acknowledgement:
        return f"{state}, acknowledged"
    return f"{state}, awaits acknowledgement" if episode.awaits_acknowledgement else state


def _escape_control_characters(text: str) -> str:
    """Show the control characters in a note or a channel's name, which a terminal would otherwise execute."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _to_json(structure_name: str, episode: Episode) -> dict[str, Any]:
    """Return one element of the output of `--json`. Its keys are public, and independent of the attribute names."""
    detection = episode.detection
    return {
        "structure": structure_name,
        **serialise_episode_summary(episode),
        "withdrawn": episode.is_withdrawn,
        "cause": detection.cause,
        "text": detection.text,
        "magnitude": _to_json_value(detection.magnitude),
        "certainty": _to_json_value(detection.certainty),
        "evidence": {name: _to_json_value(value) for name, value in detection.evidence.items()},
        "acknowledgements": [serialise_acknowledgement(item) for item in episode.acknowledgements],
    }


def _to_json_value(value: float | str) -> float | str | None:
    if isinstance(value, str):
        return value
    return float(value) if math.isfinite(value) else None
