"""The identity of alarm episodes: their IDs, and the matching of detections to stored episodes."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from morfast.assessment.verdict import Detection, Status
from morfast.periods import LATEST

ID_PREFIX = "a"
"""It stops spreadsheets from reading an ID such as 12e45678 as a number."""

ID_DIGIT_COUNT = 8
"""Hexadecimal digits: short enough to type, and a collision is unlikely in a fleet of thousands of episodes."""


@dataclass(frozen=True)
class EpisodeRecord:
    """The stored state of an episode. Its acknowledgements are stored separately.

    Attributes:
        id: The identifier, which never changes.
        detection: The latest state of what was detected.
        check_name: The check that detected it.
        inputs_fingerprint: The fingerprint of the settings and of the readings up to `detection.raised_ns`, when it
            was last detected.
        is_withdrawn: Whether its evidence no longer exists.
        is_expired: Whether it was cleared because its check no longer returns it.
        predates_upgrade: Whether it was raised while version 0.2.0 sent the alerts of this store.
    """

    id: str
    detection: Detection
    check_name: str = ""
    inputs_fingerprint: str = ""
    is_withdrawn: bool = False
    is_expired: bool = False
    predates_upgrade: bool = False


def create_episode_id(structure_name: str, detection: Detection, existing_ids: Container[str]) -> str:
    """Derive an episode's ID from values that a back-fill and a live run agree on.

    Args:
        structure_name: The structure, so that an ID is unique in its fleet.
        detection: The episode's first detection.
        existing_ids: The IDs that must not be returned.
    """
    identities = ([structure_name, *detection.matter, int(detection.raised_ns), attempt] for attempt in count())
    digests = (hashlib.sha256(json.dumps(identity).encode()).hexdigest() for identity in identities)
    ids = (ID_PREFIX + digest[:ID_DIGIT_COUNT] for digest in digests)
    return next(episode_id for episode_id in ids if episode_id not in existing_ids)


def match_detections(
    detections: Sequence[Detection], records: Iterable[EpisodeRecord], evaluated_until_ns: int
) -> list[EpisodeRecord | None]:
    """Match detections one to one with the stored episodes of the same matter that they overlap in time.

    Args:
        detections: What the checks returned.
        records: The stored episodes.
        evaluated_until_ns: The end of the readings when the episodes were stored. An episode that was still active
            is known to have lasted until then, so a detection with a later onset is a new episode.

    Returns:
        For each detection its episode, or None. Among several candidates, the pair raised closest in time is chosen.
    """
    records_by_matter = defaultdict(list)
    for record in records:
        records_by_matter[record.detection.matter].append(record)
    candidates = [
        (abs(detection.raised_ns - record.detection.raised_ns), record.is_withdrawn, index, record)
        for index, detection in enumerate(detections)
        for record in records_by_matter[detection.matter]
        if _can_match(detection, record, evaluated_until_ns)
    ]
    matches: list[EpisodeRecord | None] = [None] * len(detections)
    matched_ids = set()
    for *_, index, record in sorted(candidates, key=lambda candidate: candidate[:3]):
        if matches[index] is None and record.id not in matched_ids:
            matches[index] = record
            matched_ids.add(record.id)
    return matches


def _can_match(detection: Detection, record: EpisodeRecord, evaluated_until_ns: int) -> bool:
    stored = record.detection
    # A condition that cleared and came back is a new episode, even if its check gives it the same onset.
    if record.is_expired and detection.cleared_ns is None and stored.status != Status.INSPECT:
        return False
    if detection.raised_ns == stored.raised_ns:
        return True
    stored_end_ns = stored.cleared_ns
    if stored_end_ns is None:
        # A fault of the data, such as staleness, continues beyond the last reading.
        stored_end_ns = LATEST if stored.kind == "data" else max(evaluated_until_ns, stored.raised_ns + 1)
    end_ns = LATEST if detection.cleared_ns is None else detection.cleared_ns
    return detection.onset_ns < stored_end_ns and stored.onset_ns < end_ns
