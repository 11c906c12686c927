"""The time of each command, API call and dashboard page that reads a store, on a record and on one 10 times as long.

The structures are the demo's tower, whose accelerometers give tracked modes, and its pier, which has only trends.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx
import pandas as pd
import yaml

import morfast
from benchmarks.speed.harness import RunCost, SpeedResult, measure_command, measure_function
from morfast.demo.pier import write_pier
from morfast.demo.tower import write_tower
from tests.fixtures.dashboards import serve_fleet

END_TIME = pd.Timestamp("2026-03-02T12:00Z")
SHORT_MINUTES = 60
LENGTH_FACTOR = 10
TOWER = "harbour-tower"
PIER = "river-pier"
DASHBOARD_PATHS = {
    "fleet": "/",
    "inbox": "/alarms",
    "structure": f"/structures/{TOWER}/",
    "trends": f"/structures/{PIER}/",
    "chart of the whole record": f"/structures/{TOWER}/explorer/series?series=conditioned:E15",
    "frames of the field": f"/structures/{TOWER}/field/frames?count=100",
}


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure every workload on the long record, with the short one as its baseline."""
    short_costs = dict(_measure_fleet(directory / "short", SHORT_MINUTES))
    for workload, cost in _measure_fleet(directory / "long", LENGTH_FACTOR * SHORT_MINUTES):
        yield SpeedResult(workload, cost, f"1/{LENGTH_FACTOR} of the record", short_costs[workload])


def _measure_fleet(directory: Path, duration_minutes: int) -> Iterator[tuple[str, RunCost]]:
    directory.mkdir()
    structures = write_tower(directory, END_TIME, duration_minutes) | write_pier(directory, END_TIME)
    fleet_file = directory / "fleet.yaml"
    fleet_file.write_text(yaml.safe_dump({"structures": structures}))

    tower = ("--structure", TOWER)
    commands = {
        "run": (),
        "check": tower,
        "evaluate": tower,
        "alarms": (),
        "verify": (),
        "report": (),
        "export --hotspots": (directory / "hotspots.nc", *tower),
        "export --readings": (directory / "readings.nc", *tower),
        "export --modes": (directory / "modes.csv", *tower),
    }
    for command, arguments in commands.items():
        yield f"`morfast {command}`", measure_command(*command.split(), fleet_file, *arguments)

    fleet = morfast.open_fleet(fleet_file)
    calls = {
        "findings": fleet[TOWER].findings,
        "estimates": lambda: fleet[TOWER].estimates().load(),
        "modes": lambda: fleet[TOWER].modes().load(),
        "trends": lambda: fleet[PIER].trends().load(),
    }
    for name, call in calls.items():
        yield f"API: `{name}()`", measure_function(call)

    with serve_fleet(fleet_file) as client:
        for name, path in DASHBOARD_PATHS.items():
            yield f"Dashboard: {name}, first request", measure_function(partial(_get_page, client, path), run_count=1)


def _get_page(client: httpx.Client, path: str) -> None:
    client.get(path).raise_for_status()
