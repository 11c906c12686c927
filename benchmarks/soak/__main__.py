"""Deliver a record in increments to `morfast serve`, kill its services at random, and compare with one batch."""

import argparse
import random
import shutil
import sys
import time
from collections import Counter
from itertools import pairwise

from benchmarks import OUTPUT_DIRECTORY, print_row, print_table
from benchmarks.soak.comparison import compare_results
from benchmarks.soak.record import STRUCTURE_NAME, SoakRecord
from benchmarks.soak.services import WORKER_NAMES, Services
from morfast.context import select_structure
from morfast.pipeline.runner import run_stages
from morfast.settings.loading import load_fleet
from morfast.store.garbage_collection import compact_store
from tests.fixtures.receivers import run_webhook_server

FINAL_STATES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
KILL_FRACTIONS = {WORKER_NAMES[0]: 0.13, WORKER_NAMES[1]: 0.13, "scheduler": 0.13, "server": 0.1}
"""The share of the increments during whose run each service is killed. Each is killed at least once."""
MAX_DOWNTIME_SECONDS = 5.0


def plan_kills(increment_count: int, rng: random.Random) -> list[str | None]:
    """Return the service to kill during each increment's run, or None."""
    names: list[str | None] = []
    for name, fraction in KILL_FRACTIONS.items():
        names += [name] * max(round(fraction * increment_count), 1)
    names += [None] * (increment_count - len(names))
    return rng.sample(names, increment_count)


class FlowRun:
    """A new run of the deployment `deployment_id`, which `morfast serve` starts as it does a scheduled one."""

    def __init__(self, services: Services, deployment_id: str) -> None:
        self._api = services.api
        path = f"deployments/{deployment_id}/create_flow_run"
        self._id = services.wait_until(lambda: self._api.post_json(path))["id"]

    def get_state(self) -> str:
        """Return the type of the run's state."""
        (run,) = self._api.list_objects("flow_runs", flow_runs={"id": {"any_": [self._id]}})
        return run["state_type"]

    def find_final_state(self) -> str | None:
        """Return the type of the run's state, or None until it has ended."""
        state = self.get_state()
        return state if state in FINAL_STATES else None


def run_increments(record: SoakRecord, services: Services, increments: list[range], rng: random.Random) -> Counter:
    """Deliver and run each of `increments`, and return the numbers of final states and of kills during a run."""
    deployment_id = services.start()
    store = select_structure(load_fleet(record.fleet_file), STRUCTURE_NAME).store
    counts: Counter[str] = Counter()
    shortest_run_seconds = 10.0
    print("| Hours | Killed | State | Seconds |\n|---|---|---|---|")
    for hours, victim in zip(increments, plan_kills(len(increments), rng), strict=True):
        record.deliver_hours(hours)
        run = FlowRun(services, deployment_id)
        services.wait_until(lambda run=run: run.get_state() in ("RUNNING", *FINAL_STATES))
        start_seconds = time.monotonic()
        if victim:
            time.sleep(rng.uniform(0, 0.8) * shortest_run_seconds)
            counts[f"{victim} killed during a run"] += not run.find_final_state()
            services.kill(victim)
            time.sleep(rng.uniform(0, MAX_DOWNTIME_SECONDS))
        state = services.wait_until(run.find_final_state)
        run_seconds = time.monotonic() - start_seconds
        shortest_run_seconds = min(shortest_run_seconds, run_seconds)
        counts[f"runs {state.lower()}"] += 1
        print_row([f"{hours.start}-{hours.stop}", victim or "", state, run_seconds])
        # The runs' own grace period would outlast the benchmark, as if days never passed between them.
        compact_store(store, grace_period_ns=0)
    # The schedule's next run brings no readings, and finishes what the last one deferred or lost.
    counts[f"runs {services.wait_until(FlowRun(services, deployment_id).find_final_state).lower()}"] += 1
    return counts


def main() -> None:
    """Run the benchmark, and exit with status 1 if a check fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--increments", type=int, default=30, help="at least 4, and at most one for each hour")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    hour_count = 24 * arguments.days
    if not len(KILL_FRACTIONS) <= arguments.increments <= hour_count:
        parser.error(f"--increments must be from {len(KILL_FRACTIONS)} to {hour_count}")
    rng = random.Random(arguments.seed)
    boundaries = [0, *sorted(rng.sample(range(1, hour_count), arguments.increments - 1)), hour_count]
    increments = [range(*pair) for pair in pairwise(boundaries)]

    directory = OUTPUT_DIRECTORY / "soak"
    shutil.rmtree(directory, ignore_errors=True)
    record, batch = (SoakRecord(directory / name, hour_count) for name in ("increments", "batch"))
    with run_webhook_server() as webhook:
        # The schedule itself is yearly, so that each increment has exactly one run.
        record.write_fleet(operations={"schedules": {"run": "0 0 1 1 *"}, "webhook": webhook.url})
        with Services(directory, record.fleet_file) as services:
            counts = run_increments(record, services, increments, rng)

    batch.write_fleet()
    shutil.copytree(record.directory / STRUCTURE_NAME, batch.directory / STRUCTURE_NAME, dirs_exist_ok=True)
    if problems := run_stages(select_structure(load_fleet(batch.fleet_file), STRUCTURE_NAME)).problems:
        sys.exit(f"the batch failed: {problems}")
    checks = list(compare_results(record.fleet_file, batch.fleet_file, webhook.alerts))
    print_table("Events", ("Event", "Count"), sorted(counts.items()))
    print_table("Checks", ("Check", "Passed", "Found"), checks)
    sys.exit(0 if all(is_passed for _, is_passed, _ in checks) else 1)


if __name__ == "__main__":
    main()
