"""The log's record of values on which logger files disagree."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from morfast.periods import format_time
from morfast.store.series import WindowRow

UNIT_PREFIX = "unit "
"""The start of `FileConflict.file_value` in a conflict between units."""


class FileConflict(NamedTuple):
    """The values of one file that files of higher priority overrode, with the first of them as an example.

    Attributes:
        file_name: The overridden file's name in the manifest.
        value_count: The number of overridden values.
        channel: The channel of the first.
        timestamp: Its timestamp, in nanoseconds since 1970.
        file_value: Its value or unit in the file, as text.
        stored_value: The value or unit that was stored instead, as text.
    """

    file_name: str
    value_count: int
    channel: str
    timestamp: int
    file_value: str
    stored_value: str

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Deserialise a result of `to_dict`."""
        return cls(values["file"], values["count"], values["channel"], values["stamp"], values["own"], values["kept"])

    def to_dict(self) -> dict[str, Any]:
        """Serialise the conflict for the log."""
        return {
            "file": self.file_name,
            "count": self.value_count,
            "channel": self.channel,
            "stamp": self.timestamp,
            "own": self.file_value,
            "kept": self.stored_value,
        }

    def __str__(self) -> str:
        return (
            f"{self.file_name}: conflict: {self.value_count:,} of its values differ from those stored for the same "
            f"times, first {self.channel} at {format_time(self.timestamp)} "
            f"({self.file_value}; stored {self.stored_value})"
        )


def deserialise_conflicts(row: WindowRow) -> list[FileConflict]:
    """Return the conflicts in a window's row."""
    return [FileConflict.from_dict(values) for values in row.get("conflicts", ())]


def serialise_conflicts(conflicts: list[FileConflict]) -> WindowRow:
    """Return the part of a window's row that lists its conflicts, which is empty if there are none."""
    return {"conflicts": [conflict.to_dict() for conflict in conflicts]} if conflicts else {}


def summarise_conflicts(rows: Iterable[WindowRow]) -> list[FileConflict]:
    """Total the conflicts of several windows: for each file, one for values and one for units, in order of time."""
    conflicts = [conflict for row in rows for conflict in deserialise_conflicts(row)]
    totals: dict[tuple[str, bool], FileConflict] = {}
    for conflict in sorted(conflicts, key=lambda conflict: conflict.timestamp):
        key = (conflict.file_name, conflict.file_value.startswith(UNIT_PREFIX))
        if key in totals:
            totals[key] = totals[key]._replace(value_count=totals[key].value_count + conflict.value_count)
        else:
            totals[key] = conflict
    return list(totals.values())
