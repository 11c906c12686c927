"""The stored alarm episodes, and the verdict that they give."""

from dataclasses import replace

from morfast.alarms.episodes import EpisodeRecord, create_episode_id, match_detections
from morfast.alarms.reconciliation import is_check_evaluated
from morfast.assessment.findings import Findings
from morfast.assessment.status_rules import list_reasons
from morfast.assessment.verdict import Episode
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.alarm_log import AlarmLog


def add_verdict(context: StructureContext, findings: Findings, requested_period: Period) -> Findings:
    """Add the alarms and the reasons to findings.

    What the checks detect now takes precedence over the stored episodes, so the verdict does not depend on whether the
    `alarms` stage has run.

    Args:
        context: The structure.
        findings: The findings, with their checks.
        requested_period: The period as it was asked for, open ends included.
    """
    log = AlarmLog(context.store)
    records = {record.id: record for record in log.list_episodes()}
    acknowledgements = log.load_acknowledgements()
    detections = [detection for check in findings.checks for detection in check.detections]
    matches = match_detections(detections, records.values(), log.load_state().end_ns)
    episodes: dict[str, Episode] = {}
    existing_ids = set(records)
    for detection, match in zip(detections, matches, strict=True):
        episode_id = match.id if match else create_episode_id(context.name, detection, existing_ids)
        existing_ids.add(episode_id)
        episodes[episode_id] = Episode(episode_id, detection, acknowledgements[episode_id])
    for record in records.values():
        episode = Episode(record.id, record.detection, acknowledgements[record.id], record.is_withdrawn)
        if record.id not in episodes and _is_relevant(record, episode, findings, requested_period):
            episodes[record.id] = episode
    alarms = sorted(episodes.values(), key=lambda episode: (episode.detection.raised_ns, episode.id))
    findings = replace(findings, alarms=alarms)
    return replace(findings, reasons=list_reasons(findings))


def list_stored_episodes(context: StructureContext) -> list[Episode]:
    """List every stored episode of a structure with its acknowledgements, in the order in which they were raised."""
    log = AlarmLog(context.store)
    acknowledgements = log.load_acknowledgements()
    return [
        Episode(record.id, record.detection, acknowledgements[record.id], record.is_withdrawn)
        for record in log.list_episodes()
    ]


def _is_relevant(record: EpisodeRecord, episode: Episode, findings: Findings, period: Period) -> bool:
    """Return whether a stored episode that the checks did not return belongs in the findings of `period`."""
    detection = record.detection
    if detection.raised_ns >= period.end:
        return False
    if detection.needs_acknowledgement and episode.requires_action:
        return True
    if detection.cleared_ns is None:
        return not is_check_evaluated(record, findings.checks)
    return detection.overlaps(period)
