"""The checks and the alarm episodes as a page lists them, and their rows of checks.csv and alarms.csv."""

import shlex
from dataclasses import replace
from typing import Any

from morfast.assessment.verdict import Acknowledgement, CheckOutcome, CheckResult, Episode
from morfast.periods import format_time

_OUTCOME_ORDER = (CheckOutcome.FAILED, CheckOutcome.NOT_EVALUATED, CheckOutcome.PASSED)
_MAX_MERGED_NAMES = 5


def sort_checks(checks: list[CheckResult]) -> list[CheckResult]:
    """Put failed checks first and passed checks last, and otherwise keep their order."""
    return sorted(checks, key=lambda check: _OUTCOME_ORDER.index(check.outcome))


def merge_unevaluated_checks(checks: list[CheckResult]) -> list[CheckResult]:
    """Merge the checks that one cause left unevaluated into the first of them, which then names the others."""
    groups: dict[str | int, list[CheckResult]] = {}
    for index, check in enumerate(checks):
        groups.setdefault(check.text if check.outcome == CheckOutcome.NOT_EVALUATED else index, []).append(check)
    merged_checks = []
    for group in groups.values():
        name = ", ".join(check.name for check in group[:_MAX_MERGED_NAMES])
        if len(group) > _MAX_MERGED_NAMES:
            name += f" and {len(group) - _MAX_MERGED_NAMES} more"
        merged_checks.append(replace(group[0], name=name))
    return merged_checks


def sort_episodes(episodes: list[Episode]) -> list[Episode]:
    """Put first the episodes that require action, most urgent first, and then the others. Ties go latest first."""

    def get_sort_key(episode: Episode) -> tuple[bool, int, int]:
        is_history = not episode.requires_action
        return is_history, 0 if is_history else episode.detection.status.rank, -episode.detection.raised_ns

    return sorted(episodes, key=get_sort_key)


def describe_episode_state(episode: Episode) -> str:
    """Return "open" for an episode that requires action, and otherwise the reason why it does not."""
    if episode.requires_action:
        return "open"
    if episode.is_withdrawn:
        return "withdrawn"
    return "acknowledged" if episode.acknowledgement else "ended"


def format_acknowledge_command(fleet_file_name: str, episode: Episode) -> str:
    """Format the shell command that acknowledges an episode.

    Args:
        fleet_file_name: The fleet file, relative to the directory in which the command is run.
        episode: The episode.
    """
    return f'morfast acknowledge {shlex.quote(fleet_file_name)} {episode.id} --note "..."'


def serialise_check(check: CheckResult) -> dict[str, Any]:
    """Convert a check to its row of checks.csv."""
    return {
        "check": check.name,
        "kind": check.kind,
        "outcome": check.outcome.value,
        "text": check.text,
        "detectable_change": check.detectable_change,
    }


def serialise_episode_summary(episode: Episode) -> dict[str, Any]:
    """Convert an episode to the first columns of `Structure.alarms`, which alarms.csv and `alarms --json` share."""
    detection = episode.detection
    return {
        "id": episode.id,
        "kind": detection.kind,
        "status": detection.status.value,
        "subject": detection.subject,
        "onset": format_time(detection.onset_ns),
        "raised": format_time(detection.raised_ns),
        "cleared": None if detection.cleared_ns is None else format_time(detection.cleared_ns),
        "acknowledged": format_time(episode.acknowledgement.time_ns) if episode.acknowledgement else None,
    }


def serialise_episode(episode: Episode) -> dict[str, Any]:
    """Convert an episode to its row of alarms.csv."""
    detection = episode.detection
    acknowledgement = episode.acknowledgement
    return serialise_episode_summary(episode) | {
        "acknowledged_by": acknowledgement.name if acknowledgement else None,
        "note": acknowledgement.note if acknowledgement else None,
        "state": describe_episode_state(episode),
        "cause": detection.cause,
        "certainty": float(detection.certainty),
        "text": detection.text,
        "evidence": {name: item if isinstance(item, str) else float(item) for name, item in detection.evidence.items()},
        "acknowledgements": [serialise_acknowledgement(item) for item in episode.acknowledgements],
    }


def serialise_acknowledgement(acknowledgement: Acknowledgement) -> dict[str, str]:
    """Convert an acknowledgement to its public keys."""
    return {"time": format_time(acknowledgement.time_ns), "name": acknowledgement.name, "note": acknowledgement.note}
