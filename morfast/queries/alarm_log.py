"""A structure's stored alarms. The string keys in this module are part of the store format.

The episodes and their deliveries are tables of one transaction log. Each acknowledgement is one version of a document,
so none can be altered or lost.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from morfast.alarms.episodes import EpisodeRecord
from morfast.assessment.verdict import Acknowledgement, Detection, Severity, Status
from morfast.periods import EARLIEST, LATEST
from morfast.store import StructureStore
from morfast.store.backend.transaction_log import LogSnapshot, TableChanges, TransactionLog


@dataclass(frozen=True)
class EvaluationState:
    """What the `alarms` stage last evaluated.

    Attributes:
        inputs: The fingerprints of its inputs, by name. It is empty if the stage has never completed.
        day_fingerprints: The fingerprint of the windows that start on each UTC day, by the start of that day.
        end_ns: The end of the readings.
        pending_start_ns: The start of a period to evaluate again, because other stages' results were not current.
        upgrade_ns: The end of the readings at the first evaluation, if version 0.2.0 had sent alerts from the store.
    """

    inputs: Mapping[str, str] = field(default_factory=dict)
    day_fingerprints: Mapping[int, str] = field(default_factory=dict)
    end_ns: int = EARLIEST
    pending_start_ns: int = LATEST
    upgrade_ns: int = EARLIEST


class AlarmLog:
    """Reads and writes the alarms of the structure whose part of the store is `store`."""

    def __init__(self, store: StructureStore) -> None:
        self._store = store
        self._log = TransactionLog(store.objects, f"{store.prefix}/alarms")
        self._acknowledgements = store.get_document("acknowledgements")

    def list_episodes(self) -> list[EpisodeRecord]:
        """List every episode, in the order in which they were raised."""
        records = [_deserialise_episode(episode_id, row) for episode_id, row in self._load_table("episodes").items()]
        return sorted(records, key=lambda record: (record.detection.raised_ns, record.id))

    def load_state(self) -> EvaluationState:
        """Load what the stage last evaluated."""
        row = self._load_table("state").get("evaluation")
        if row is None:
            return EvaluationState()
        day_fingerprints = {int(day_ns): fingerprint for day_ns, fingerprint in self._load_table("days").items()}
        return EvaluationState(row["inputs"], day_fingerprints, row["end"], row["pending_start"], row["upgrade"])

    def write_episodes(self, records: Iterable[EpisodeRecord], state: EvaluationState) -> None:
        """Store the episodes `records` and the `state` that gave them in one commit, unless nothing has changed."""
        removed_days = dict.fromkeys(self._load_table("days"))
        days = {str(day_ns): fingerprint for day_ns, fingerprint in state.day_fingerprints.items()}
        state_row = {
            "inputs": dict(state.inputs),
            "end": state.end_ns,
            "pending_start": state.pending_start_ns,
            "upgrade": state.upgrade_ns,
        }
        episode_rows = {record.id: _serialise_episode(record) for record in records}
        self._write_rows({"episodes": episode_rows, "days": removed_days | days, "state": {"evaluation": state_row}})

    def load_acknowledgements(self) -> defaultdict[str, list[Acknowledgement]]:
        """Load the acknowledgements of each episode by its ID, oldest first."""
        acknowledgements = defaultdict(list)
        for row in self._acknowledgements.list_versions():
            item = Acknowledgement(row["time"], row["name"], row["note"], _deserialise_severity(row))
            acknowledgements[row["episode"]].append(item)
        return acknowledgements

    def append_acknowledgement(self, episode_id: str, acknowledgement: Acknowledgement) -> None:
        """Add `acknowledgement` to those of the episode `episode_id`."""
        row = {
            "episode": episode_id,
            "time": acknowledgement.time_ns,
            "name": acknowledgement.name,
            "note": acknowledgement.note,
            **_serialise_severity(acknowledgement.severity),
        }
        self._acknowledgements.append_version(row)

    def register_routes(self, route_keys: Collection[str]) -> None:
        """Make `route_keys` the current routes. A new route skips the episodes that an earlier route has handled."""

        def build_changes(snapshot: LogSnapshot) -> TableChanges:
            routes = snapshot.get_table("routes")
            changes: dict[str, Any] = {key: None for key in routes if key not in route_keys}
            changes |= {key: {"retry_after": 0} for key in route_keys if key not in routes}
            if not changes:
                return {}
            history = {
                episode_id: _serialise_severity(_deserialise_severity(row))
                for episode_id, row in snapshot.get_table("episodes").items()
                if any(episode_id in snapshot.get_table(_format_delivery_table(key)) for key in routes)
            }
            new_keys = [key for key in route_keys if key not in routes]
            return {"routes": changes} | {_format_delivery_table(key): history for key in new_keys}

        self._log.commit_changes(build_changes)

    def load_deliveries(self, route_key: str) -> dict[str, Severity]:
        """Load the severity at which a route last announced or skipped each episode, by the episode's ID."""
        rows = self._load_table(_format_delivery_table(route_key))
        return {episode_id: _deserialise_severity(row) for episode_id, row in rows.items()}

    def record_deliveries(self, route_key: str, severities: Mapping[str, Severity]) -> None:
        """Record that the route `route_key` has announced or skipped the episodes in `severities`, by their IDs."""
        rows = {episode_id: _serialise_severity(severity) for episode_id, severity in severities.items()}
        self._write_rows({_format_delivery_table(route_key): rows})

    def get_retry_time(self, route_key: str) -> int:
        """Return the time in nanoseconds before which the receiver of a route asked to get no message."""
        return self._load_table("routes").get(route_key, {}).get("retry_after", 0)

    def set_retry_time(self, route_key: str, time_ns: int) -> None:
        """Record that the receiver of the route `route_key` asked to get no message before `time_ns`."""
        self._write_rows({"routes": {route_key: {"retry_after": time_ns}}})

    def has_legacy_alerts(self) -> bool:
        """Return whether version 0.2.0 sent alerts from this store. It wrote a document for each."""
        document_prefixes = self._store.objects.list_directories(f"{self._store.prefix}/records")
        return any(prefix.rpartition("/")[2].startswith("alert-") for prefix in document_prefixes)

    def _load_table(self, name: str) -> dict[str, Any]:
        snapshot = self._log.load_snapshot()
        with snapshot.lock:
            return dict(snapshot.get_table(name))

    def _write_rows(self, rows_by_table: Mapping[str, Mapping[str, Any]]) -> None:
        """Commit the rows that differ from those stored. None deletes a row."""

        def build_changes(snapshot: LogSnapshot) -> TableChanges:
            changes: dict[str, dict[str, Any]] = defaultdict(dict)
            for table_name, rows in rows_by_table.items():
                for key, row in rows.items():
                    if snapshot.get_table(table_name).get(key) != row:
                        changes[table_name][key] = row
            return changes

        self._log.commit_changes(build_changes)


def _format_delivery_table(route_key: str) -> str:
    return f"deliveries:{route_key}"


def _serialise_episode(record: EpisodeRecord) -> dict[str, Any]:
    detection = record.detection
    return {
        "kind": detection.kind,
        "cause": detection.cause,
        "subject": detection.subject,
        "status": detection.status.value,
        "onset": int(detection.onset_ns),
        "raised": int(detection.raised_ns),
        "cleared": None if detection.cleared_ns is None else int(detection.cleared_ns),
        "text": detection.text,
        "magnitude": _serialise_value(detection.magnitude),
        "certainty": _serialise_value(detection.certainty),
        "evidence": {name: _serialise_value(value) for name, value in detection.evidence.items()},
        "check": record.check_name,
        "inputs": record.inputs_fingerprint,
        "withdrawn": record.is_withdrawn,
        "expired": record.is_expired,
        "predates_upgrade": record.predates_upgrade,
    }


def _serialise_value(value: float | str) -> float | str:
    """JSON has no infinity or NaN, so these are stored as text."""
    return float(value) if not isinstance(value, str) and math.isfinite(value) else str(value)


def _deserialise_episode(episode_id: str, row: Mapping[str, Any]) -> EpisodeRecord:
    detection = Detection(
        kind=row["kind"],
        cause=row["cause"],
        subject=row["subject"],
        status=Status(row["status"]),
        onset_ns=row["onset"],
        raised_ns=row["raised"],
        cleared_ns=row["cleared"],
        text=row["text"],
        magnitude=float(row["magnitude"]),
        certainty=float(row["certainty"]),
        evidence=dict(row["evidence"]),
    )
    return EpisodeRecord(
        episode_id, detection, row["check"], row["inputs"], row["withdrawn"], row["expired"], row["predates_upgrade"]
    )


def _serialise_severity(severity: Severity) -> dict[str, Any]:
    return {"status": severity.status.value, "magnitude": _serialise_value(severity.magnitude)}


def _deserialise_severity(row: Mapping[str, Any]) -> Severity:
    return Severity(Status(row["status"]), float(row["magnitude"]))
