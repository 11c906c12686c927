"""Which episodes a route has yet to announce, and the text of each announcement."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from morfast.alarms.episodes import EpisodeRecord
from morfast.assessment.time_text import format_minute
from morfast.assessment.verdict import ReasonKind, Severity, Status

MAX_SEPARATE_ENDED_EPISODES = 10
"""More ended episodes than this, as a back-fill of years gives, are announced in one digest."""

MAX_DIGEST_LINES = 20
"""A longer list would exceed the size of a chat message."""


@dataclass(frozen=True)
class Announcement:
    """One message about one structure.

    Attributes:
        structure_name: The structure.
        kind: The kind of the episode, or of the most urgent episode in a digest.
        status: The status of that episode.
        key: An identifier that no other announcement of the structure has on the same route.
        text: The message.
        severities: The severity that it announces of each of its episodes, by ID.
    """

    structure_name: str
    kind: ReasonKind
    status: Status
    key: str
    text: str
    severities: Mapping[str, Severity]

    def to_payload(self) -> dict[str, str]:
        """Return the payload of a Prefect event or a webhook post. The keys are public."""
        return {"structure": self.structure_name, "kind": self.kind, "key": self.key, "text": self.text}


def select_due_episodes(records: Sequence[EpisodeRecord], announced: Mapping[str, Severity]) -> list[EpisodeRecord]:
    """Select the episodes that a route has not announced, or that have become much worse since it did.

    Args:
        records: The stored episodes.
        announced: The severity at which the route last announced each episode, by ID.
    """
    return [
        record
        for record in records
        if not record.is_withdrawn
        and (record.id not in announced or record.detection.severity.is_much_worse_than(announced[record.id]))
    ]


def compose_announcements(
    structure_name: str,
    due_records: Sequence[EpisodeRecord],
    all_records: Sequence[EpisodeRecord],
    announced: Mapping[str, Severity],
) -> list[Announcement]:
    """Compose a message for each due episode, except that a backlog shares one digest.

    Args:
        structure_name: The structure.
        due_records: The episodes to announce.
        all_records: Every stored episode of the structure.
        announced: The severity at which the route last announced each episode, by ID.
    """
    new_records = [record for record in due_records if record.id not in announced]
    backlog = {record.id: record for record in new_records if record.predates_upgrade}
    ended = {item.id: item for item in new_records if item.detection.cleared_ns is not None and item.id not in backlog}
    if len(ended) > MAX_SEPARATE_ENDED_EPISODES:
        backlog |= ended
    episode_counts = Counter(record.detection.key for record in all_records)
    announcements = [
        _compose_single(structure_name, record, episode_counts[record.detection.key] > 1, record.id in announced)
        for record in due_records
        if record.id not in backlog
    ]
    if backlog:
        announcements.append(_compose_digest(structure_name, list(backlog.values())))
    return announcements


def _compose_single(structure_name: str, record: EpisodeRecord, is_recurrent: bool, is_update: bool) -> Announcement:
    detection = record.detection
    key = f"{detection.key}:{record.id}" if is_recurrent or is_update else detection.key
    text = _describe_episode(record)
    if is_update:
        key += f":{detection.status.name.lower()}:{detection.magnitude:.3g}"
        text = f"It has become worse. {text}"
    return Announcement(structure_name, detection.kind, detection.status, key, text, {record.id: detection.severity})


def _compose_digest(structure_name: str, records: list[EpisodeRecord]) -> Announcement:
    records.sort(key=lambda record: (record.detection.status.rank, -record.detection.raised_ns))
    lines = [f"Alarms found in the record so far: {len(records)}."]
    lines += [f"- {_describe_episode(record)}" for record in records[:MAX_DIGEST_LINES]]
    if len(records) > MAX_DIGEST_LINES:
        lines.append(f"`morfast alarms` lists the other {len(records) - MAX_DIGEST_LINES}.")
    first = records[0]
    severities = {record.id: record.detection.severity for record in records}
    key = f"digest:{first.id}"
    return Announcement(structure_name, first.detection.kind, first.detection.status, key, "\n".join(lines), severities)


def _describe_episode(record: EpisodeRecord) -> str:
    detection = record.detection
    times = f"raised {format_minute(detection.raised_ns)}"
    if detection.cleared_ns is not None:
        times += f", ended {format_minute(detection.cleared_ns)}"
    return f"{detection.status} (alarm {record.id}, {times}): {detection.text}"
