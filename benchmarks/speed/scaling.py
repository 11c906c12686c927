"""Scaling with the number of workers, structures and days. Each structure is a beam with 7 gauges."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.speed.harness import RunCost, SpeedResult, measure_command, measure_function
from morfast.context import select_structures
from morfast.flows.dask_executor import DaskExecutor
from morfast.pipeline.runner import run_stages
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import BeamFleet


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure one worker against two, and then ten times the structures and ten times the duration."""
    warm_up_fleet = _write_fleet(directory / "warm-up", structure_count=6, hours=1, sample_rate_hz=2)
    for structure_count, hours in ((6, 12), (1, 72)):
        fleet = _write_fleet(directory / f"workers-{structure_count}", structure_count, hours, sample_rate_hz=20)
        one_worker_cost = _measure_on_cluster(fleet, warm_up_fleet, worker_count=1)
        two_worker_cost = _measure_on_cluster(fleet, warm_up_fleet, worker_count=2)
        workload = f"{structure_count} × {hours} h at 20 Hz, on two workers"
        yield SpeedResult(workload, two_worker_cost, "one worker", one_worker_cost)
    for structure_count, hours, sample_rate_hz in ((10, 1, 2), (100, 1, 2), (1, 24, 5), (1, 240, 5)):
        fleet = _write_fleet(directory / f"{structure_count}-{hours}", structure_count, hours, sample_rate_hz)
        workload = f"{structure_count} × {hours} h at {sample_rate_hz} Hz, from files to estimates"
        yield SpeedResult(workload, measure_files_to_estimates(fleet))


def measure_files_to_estimates(fleet: BeamFleet) -> RunCost:
    """Measure `morfast ingest` followed by `morfast reconstruct`."""
    costs = [measure_command(command, fleet.fleet_file) for command in ("ingest", "reconstruct")]
    return RunCost(sum(cost.seconds for cost in costs), max(cost.peak_bytes for cost in costs))


def _write_fleet(directory: Path, structure_count: int, hours: int, sample_rate_hz: int) -> BeamFleet:
    names = tuple(f"beam-{index}" for index in range(structure_count))
    return BeamFleet(directory, names, sample_rate_hz, "parquet").write_fleet(range(2, 2 + hours))


def _measure_on_cluster(fleet: BeamFleet, warm_up_fleet: BeamFleet, worker_count: int) -> RunCost:
    """Measure every stage on a Dask cluster that has already processed `warm_up_fleet`."""
    shutil.rmtree(fleet.directory / "store", ignore_errors=True)
    shutil.rmtree(warm_up_fleet.directory / "store", ignore_errors=True)
    # Dask sets OMP_NUM_THREADS in this process, which would restrict later measurements to one core.
    with patch.dict(os.environ), DaskExecutor(workers=worker_count) as executor:
        _process_fleet(warm_up_fleet, executor)
        return measure_function(partial(_process_fleet, fleet, executor), run_count=1)


def _process_fleet(fleet: BeamFleet, executor: DaskExecutor) -> None:
    contexts = select_structures(load_fleet(fleet.fleet_file))
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(partial(run_stages, execute=executor.execute_jobs), contexts):
            if result.problems:
                raise RuntimeError(result.problems)
