"""Comparison of the store that was built in increments with that of one batch."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import morfast
from benchmarks.soak.record import STRUCTURE_NAME, STUCK_GAUGE
from morfast.context import select_structure
from morfast.services.verify import verify_structure
from morfast.settings.loading import load_fleet

ALARM_COLUMNS = ["id", "kind", "cause", "subject", "status", "onset", "raised", "cleared", "magnitude", "withdrawn"]
PUBLIC_SERIES = ("readings", "conditioned", "baseline", "regimes", "estimates", "trends")


def compare_results(fleet_file: Path, batch_fleet_file: Path, alerts: list[dict]) -> Iterator[tuple[str, bool, str]]:
    """Yield each check's name, whether it passed, and what it found.

    Args:
        fleet_file: The fleet that ran in increments.
        batch_fleet_file: The fleet that ran in one batch.
        alerts: What the webhook of the former received.
    """
    actual, expected = (morfast.open_fleet(path)[STRUCTURE_NAME] for path in (fleet_file, batch_fleet_file))
    for name in PUBLIC_SERIES:
        actual_series, expected_series = (getattr(structure, name)().compute() for structure in (actual, expected))
        yield f"Same {name}", actual_series.equals(expected_series), f"{expected_series.sizes['time']:,} times"

    # The kills themselves may make a stage fail for long enough to be an alarm, which the batch cannot have.
    alarms = actual.alarms()
    is_outage = (alarms.kind == "data") & (alarms.cause == "failed")
    actual_alarms, expected_alarms = _normalise_alarms(alarms[~is_outage]), _normalise_alarms(expected.alarms())
    subjects = ", ".join(expected_alarms.kind + " " + expected_alarms.subject)
    yield "The batch has both events", {"midspan", STUCK_GAUGE} <= set(expected_alarms.subject), subjects
    are_alarms_equal = actual_alarms.equals(expected_alarms)
    yield "Same alarms", are_alarms_equal, f"{len(actual_alarms)} and {len(expected_alarms)}"
    if not are_alarms_equal:
        print(actual_alarms.to_string(), expected_alarms.to_string(), sep="\n")
    yield "Alarms of outages have ended", bool(alarms[is_outage].cleared.notna().all()), f"{is_outage.sum()} raised"
    is_announced = [any(alarm_id in alert["text"] for alert in alerts) for alarm_id in alarms.id[~alarms.withdrawn]]
    yield "Every alarm was announced", all(is_announced), f"{len(alerts)} messages"

    verification = verify_structure(select_structure(load_fleet(fleet_file), STRUCTURE_NAME))
    problems = verification.faults + verification.errors
    yield "Clean `verify`", not problems, "; ".join(problems) or f"{verification.window_count:,} windows"


def _normalise_alarms(alarms: pd.DataFrame) -> pd.DataFrame:
    return alarms[ALARM_COLUMNS].sort_values("id", ignore_index=True)
