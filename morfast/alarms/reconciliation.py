"""The transitions of alarm episodes: raised, updated, cleared and withdrawn. No transition deletes an episode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from morfast.alarms.episodes import EpisodeRecord, create_episode_id, match_detections
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status

_ALWAYS_EVALUATED_CAUSES = ("failed", "problems", "stale", "none")
"""Faults of the data that need no derived results, and so are detected even by a check that is not evaluated."""


@dataclass(frozen=True)
class CheckEvaluation:
    """One evaluation of all the checks of a structure, from `start_ns` onwards.

    Attributes:
        structure_name: The structure.
        checks: The results.
        start_ns: The start of the evaluated period.
        end_ns: The end of the readings.
        previous_end_ns: The end of the readings at the previous evaluation.
        now_ns: The current time.
        fingerprint_inputs: Returns the fingerprint of the settings and of the readings up to a time.
        are_results_current: Returns whether every stage has succeeded and has no job pending. It may be slow, and is
            called only if an episode is no longer detected.
    """

    structure_name: str
    checks: Sequence[CheckResult]
    start_ns: int
    end_ns: int
    previous_end_ns: int
    now_ns: int
    fingerprint_inputs: Callable[[int], str]
    are_results_current: Callable[[], bool]


def reconcile_episodes(records: Sequence[EpisodeRecord], evaluation: CheckEvaluation) -> list[EpisodeRecord]:
    """Bring the stored episodes up to date with an evaluation.

    Args:
        records: The stored episodes.
        evaluation: The results of the checks.

    Returns:
        Every stored episode in its new state, followed by the new episodes.
    """
    check_names = [check.name for check in evaluation.checks for _ in check.detections]
    detections = [detection for check in evaluation.checks for detection in check.detections]
    matches = match_detections(detections, records, evaluation.previous_end_ns)
    matched_ids = {record.id for record in matches if record}
    results = {
        record.id: record if record.id in matched_ids else _update_undetected(record, evaluation) for record in records
    }
    for check_name, detection, record in zip(check_names, detections, matches, strict=True):
        if record is None:
            record = EpisodeRecord(create_episode_id(evaluation.structure_name, detection, results), detection)
        elif record.detection.onset_ns < evaluation.start_ns:
            detection = _restore_beginning(detection, record.detection)
        results[record.id] = replace(
            record,
            detection=detection,
            check_name=check_name,
            inputs_fingerprint=evaluation.fingerprint_inputs(detection.raised_ns),
            is_withdrawn=False,
            is_expired=False,
        )
    return list(results.values())


def is_check_evaluated(record: EpisodeRecord, checks: Sequence[CheckResult]) -> bool:
    """Return whether `checks` would contain the episode `record` if it still existed.

    A check that is absent no longer applies, as after a limit was removed, unless another of its kind is not evaluated.
    """
    if record.detection.kind == "data" and record.detection.cause in _ALWAYS_EVALUATED_CAUSES:
        return True
    relevant_checks = [check for check in checks if check.name == record.check_name]
    relevant_checks = relevant_checks or [check for check in checks if check.kind == record.detection.kind]
    return all(check.outcome != CheckOutcome.NOT_EVALUATED for check in relevant_checks)


def _restore_beginning(detection: Detection, stored: Detection) -> Detection:
    """Keep what is known of the part of an episode that lies before the evaluated period."""
    if detection.cleared_ns is not None and detection.cleared_ns == stored.cleared_ns:
        return stored
    return replace(detection, onset_ns=stored.onset_ns, raised_ns=min(stored.raised_ns, detection.raised_ns))


def _update_undetected(record: EpisodeRecord, evaluation: CheckEvaluation) -> EpisodeRecord:
    """Clear or withdraw an episode that no check returned, if its absence is conclusive."""
    detection = record.detection
    is_in_period = detection.raised_ns >= evaluation.start_ns
    if record.is_withdrawn or not (is_in_period or detection.cleared_ns is None):
        return record
    if not is_check_evaluated(record, evaluation.checks):
        return record
    # An outage did happen, even if the missing readings arrive later.
    if detection.kind == "data" and not detection.needs_acknowledgement:
        return _expire_episode(record, evaluation.now_ns)
    if not evaluation.are_results_current():
        return record
    is_corrected = record.inputs_fingerprint != evaluation.fingerprint_inputs(detection.raised_ns)
    # Later readings revise the estimates behind a limit or a fatigue life. They never undo a structural change.
    if is_in_period and (is_corrected or detection.status == Status.REVIEW):
        return replace(record, detection=_clear_detection(detection, evaluation.end_ns), is_withdrawn=True)
    return _expire_episode(record, evaluation.end_ns)


def _expire_episode(record: EpisodeRecord, time_ns: int) -> EpisodeRecord:
    if record.detection.cleared_ns is not None:
        return record
    return replace(record, detection=_clear_detection(record.detection, time_ns), is_expired=True)


def _clear_detection(detection: Detection, time_ns: int) -> Detection:
    if detection.cleared_ns is not None:
        return detection
    return replace(detection, cleared_ns=max(time_ns, detection.raised_ns))
