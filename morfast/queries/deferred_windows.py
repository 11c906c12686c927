"""The provisional windows whose update a scheduled run has deferred, because it would hardly change them.

Such a run conditions every stale window. If the result is within a small fraction of the noise of the stored window,
it publishes nothing, so no later stage repeats its work. It only records the inputs that it has verified.
"""

from collections.abc import Mapping

from morfast.context import StructureContext
from morfast.periods import LATEST, Period
from morfast.store import Series, Window
from morfast.store.backend.transaction_log import LogSnapshot, TableChanges
from morfast.store.series import format_row_key
from morfast.store.series_metadata import SeriesName

CATCH_UP_INPUTS = {"action": "catch up"}
"""The inputs of a job that only replaces deferred windows, which count as up to date until it has run."""

_TABLE_NAME = "deferred"
"""The table in the log of the `baseline` series."""


def get_verified_inputs(context: StructureContext) -> dict[Period, dict[str, str]]:
    """Return the inputs that each deferred `baseline` window was last verified against, by the window's period."""
    series = context.store.get_series(SeriesName.BASELINE)
    snapshot = series.log.load_snapshot()
    with snapshot.lock:
        rows = list(snapshot.get_table(_TABLE_NAME).values())
    return {Period(*row["period"]): row["verified_inputs"] for row in rows if _is_still_deferred(series, row)}


def find_deferral_start(context: StructureContext) -> int:
    """Return the start of the first window whose update is deferred, or `LATEST` if there is none."""
    return min((period.start for period in get_verified_inputs(context)), default=LATEST)


def record_deferrals(context: StructureContext, inputs_by_window: Mapping[Window, Mapping[str, str]]) -> None:
    """Record verified inputs in one commit, and delete the rows of windows that have since been replaced.

    Args:
        context: The structure.
        inputs_by_window: The current inputs of each stored `baseline` window that is retained.
    """
    series = context.store.get_series(SeriesName.BASELINE)
    new_rows = {
        format_row_key(window.period.start): {
            "period": [window.period.start, window.period.end],
            "stored_inputs": dict(window.inputs),
            "verified_inputs": dict(inputs),
        }
        for window, inputs in inputs_by_window.items()
    }

    def build_changes(snapshot: LogSnapshot) -> TableChanges:
        rows = list(snapshot.get_table(_TABLE_NAME).items())
        changes = {key: None for key, row in rows if not _is_still_deferred(series, row)} | new_rows
        return {_TABLE_NAME: changes} if changes else {}

    series.log.commit_changes(build_changes)


def _is_still_deferred(series: Series, row: Mapping) -> bool:
    return [window.inputs for window in series.list_windows(Period(*row["period"]))] == [row["stored_inputs"]]
