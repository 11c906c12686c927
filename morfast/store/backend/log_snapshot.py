"""The tables of a transaction log after some number of commits."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import RLock
from typing import Any

type TableChanges = Mapping[str, Mapping[str, Any]]
"""New rows by table name and key. None deletes a row. A row with a "group" key keeps that Zarr group referenced."""


@dataclass
class LogSnapshot:
    """The tables after `version` commits. A process shares one per log, so hold `lock` while iterating over it.

    Readers may cache what they parse from a row in `parsed_rows`, by table name and key. A change of the row evicts it.
    """

    version: int = 0
    commit_id: str = ""
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    lock: RLock = field(default_factory=RLock)
    parsed_rows: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    _sorted_keys: dict[str, list[str]] = field(default_factory=dict)
    _group_names: set[str] | None = None

    def get_table(self, name: str) -> dict[str, Any]:
        """Return a table's rows by key. A table that does not exist is empty."""
        return self.tables.get(name, {})

    def list_keys(self, table_name: str, start: str, end: str) -> list[str]:
        """List a range of a table's keys in order, preceded by the last key before the range.

        Args:
            table_name: The table.
            start: The inclusive lower bound of the range.
            end: Its exclusive upper bound.
        """
        if table_name not in self._sorted_keys:
            self._sorted_keys[table_name] = sorted(self.get_table(table_name))
        keys = self._sorted_keys[table_name]
        first_index = max(bisect_left(keys, start) - 1, 0)
        return keys[first_index : bisect_left(keys, end)]

    def get_group_names(self) -> set[str]:
        """Return the names of the groups that are referenced. The caller must not modify the set."""
        if self._group_names is None:
            self._group_names = collect_groups(self.tables)
        return self._group_names

    def to_checkpoint(self) -> dict[str, Any]:
        """Return the content of a checkpoint."""
        return {"version": self.version, "commit": self.commit_id, "tables": self.tables}

    def restore_checkpoint(self, checkpoint: Mapping[str, Any] | None) -> None:
        """Reset the snapshot to a result of `to_checkpoint`, or to the empty log if `checkpoint` is None."""
        checkpoint = checkpoint or LogSnapshot().to_checkpoint()
        self.version = checkpoint["version"]
        self.commit_id = checkpoint["commit"]
        self.tables = checkpoint["tables"]
        self.parsed_rows.clear()
        self._sorted_keys = {}
        self._group_names = None

    def apply_commit(self, commit: Mapping[str, Any]) -> None:
        """Advance the snapshot by the next commit of the log."""
        for table_name, rows in commit["changes"].items():
            table = self.tables.setdefault(table_name, {})
            for key, row in rows.items():
                self.parsed_rows[table_name].pop(key, None)
                if row is None:
                    table.pop(key, None)
                    self._sorted_keys.pop(table_name, None)
                    continue
                if key not in table and table_name in self._sorted_keys:
                    insort(self._sorted_keys[table_name], key)
                table[key] = row
        if self._group_names is not None:
            self._group_names.difference_update(commit["retired"])
            self._group_names.update(collect_groups(commit["changes"]))
        self.version += 1
        self.commit_id = commit["commit"]


def collect_groups(tables: TableChanges) -> set[str]:
    """Return the names of the Zarr groups that the rows of `tables` refer to."""
    rows = (row for table in tables.values() for row in table.values())
    return {row["group"] for row in rows if isinstance(row, dict) and "group" in row}
