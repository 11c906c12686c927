"""The records of changes that are neither a load nor thermal. Their field names are part of the store format."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np


@dataclass(eq=False)
class UnexplainedChange:
    """A change of the baselines that is neither a load nor thermal.

    Attributes:
        gauge: The index of the gauge that moved alone, or None if several moved.
        onset_ns: An estimate of when it began.
        start_ns: When it first exceeded its bound.
        last_excess_ns: When it last did.
        anchor: The scaled baselines before it, shape (gauge,). NaN is a gauge with no comparable reading.
        size: Its largest scaled residuals, shape (gauge,).
        ratio: Its largest multiple of the bound.
        raised_ns: When it was confirmed, or None.
        cleared_ns: When it returned or had been steady for a day, or None.
    """

    gauge: int | None
    onset_ns: int
    start_ns: int
    last_excess_ns: int
    anchor: np.ndarray
    size: np.ndarray
    ratio: float = 1.0
    raised_ns: int | None = None
    cleared_ns: int | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Read the result of `to_json`."""
        arrays: dict[str, Any] = {name: np.array(stored[name], float) for name in ("anchor", "size")}
        return cls(**stored | arrays)

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return vars(self) | {"anchor": serialise_levels(self.anchor), "size": self.size.tolist()}


@dataclass(eq=False)
class ChangeState:
    """The changes that were open during one day, and what it passes to the next.

    Attributes:
        changes: The changes, in order of detection.
        reversible_sizes: The scaled size of each gauge's last lone change that returned, or zero.
    """

    changes: list[UnexplainedChange]
    reversible_sizes: list[float]

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        """Read the result of `to_json` from a day's stored state. A day of an earlier algorithm has no changes."""
        changes = [UnexplainedChange.from_json(item) for item in state.get("changes", [])]
        return cls(changes, list(state.get("reversible_sizes", [0.0] * len(state["zero"]))))

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        changes = [change.to_json() for change in self.changes]
        return {"changes": changes, "reversible_sizes": [float(size) for size in self.reversible_sizes]}

    def list_open_changes(self) -> list[UnexplainedChange]:
        """List the changes that have not cleared."""
        return [change for change in self.changes if change.cleared_ns is None]

    def drop_cleared_changes(self) -> Self:
        """Return the state from which the next day starts."""
        return replace(self, changes=self.list_open_changes())


def serialise_levels(levels: np.ndarray) -> list[float | None]:
    """Convert levels, shape (gauge,), to JSON values, with None for NaN."""
    return [None if np.isnan(level) else level for level in levels.tolist()]
