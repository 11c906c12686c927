"""The acknowledgement of an alarm by a person."""

from collections.abc import Sequence
from time import time_ns

from morfast.assessment.verdict import Acknowledgement, Episode
from morfast.context import StructureContext
from morfast.errors import SettingsError
from morfast.pipeline.runner import run_stages
from morfast.queries.alarm_log import AlarmLog
from morfast.queries.alarms import list_stored_episodes


def acknowledge_episode(
    contexts: Sequence[StructureContext], episode_id: str, name: str, note: str
) -> tuple[StructureContext, Episode]:
    """Append an acknowledgement to an episode.

    Args:
        contexts: The structures to search.
        episode_id: The episode's ID, in any letter case.
        name: Who acknowledges it.
        note: What they found or did.

    Returns:
        The structure, and the episode with the new acknowledgement.

    Raises:
        SettingsError: If `name` or `note` is empty, or not exactly one structure has such an episode.
    """
    for option, text in (("--name", name), ("--note", note)):
        if not text.strip():
            raise SettingsError(f"{option} must not be empty")
    episode_id = episode_id.strip().lower()
    matches = _find_episodes(contexts, episode_id)
    if not matches:
        # A report shows the ID of a detection before the `alarms` stage has stored it.
        for context in contexts:
            run_stages(context, ("alarms",))
        matches = _find_episodes(contexts, episode_id)
    if not matches:
        raise SettingsError(f"no alarm {episode_id!r}; `morfast alarms` lists the IDs")
    if len(matches) > 1:
        raise SettingsError(f"give --structure as one of {', '.join(context.name for context, _ in matches)}")
    ((context, episode),) = matches
    acknowledgement = Acknowledgement(time_ns(), name, note, episode.detection.severity)
    AlarmLog(context.store).append_acknowledgement(episode_id, acknowledgement)
    return _find_episodes([context], episode_id)[0]


def _find_episodes(contexts: Sequence[StructureContext], episode_id: str) -> list[tuple[StructureContext, Episode]]:
    return [
        (context, episode)
        for context in contexts
        for episode in list_stored_episodes(context)
        if episode.id == episode_id
    ]
