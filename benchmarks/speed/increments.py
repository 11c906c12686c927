"""The cost of a schedule: increments against one batch, and an old store against a young one.

`python -m benchmarks.speed.increments` takes smaller sizes. Times are CPU time, in one process that has already run.
"""

import argparse
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from threadpoolctl import threadpool_limits

from benchmarks import print_row
from benchmarks.speed.harness import RunCost, SpeedResult
from benchmarks.verdicts.case import load_context
from benchmarks.verdicts.year import write_record
from morfast.pipeline.runner import run_stages
from morfast.runtime import raise_gc_threshold
from morfast.services.report import write_report
from morfast.services.status import get_structure_status
from morfast.settings.loading import load_fleet
from morfast.store.garbage_collection import compact_store
from tests.fixtures.beams import GAUGE_OFFSET, GAUGE_POINTS, NOISE, START, BeamFleet, simulate_true_moments

SAMPLE_RATE_HZ = 20
FILES_PER_HOUR = 6
HISTORY_HOURS = range(18, 26)
"""The hours after `START` that precede the measured ones. They end at midnight, and suffice for the day's HSMM."""

YOUNG_DAY_COUNT = 7
AGE_INCREMENT_ROW_COUNT = 600
AGE_INCREMENT_COUNT = 3


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure a day in 144 increments, and a store of a year. Computing that store takes about 40 minutes."""
    yield from measure_increments(directory / "increments", hour_count=24)
    yield from measure_store_age(*_create_aged_fleets(directory, old_day_count=365))


def measure_increments(directory: Path, hour_count: int) -> Iterator[SpeedResult]:
    """Measure scheduled runs on 10 minutes each, against one run on the same readings.

    Args:
        directory: A new directory for the fleets. Their beam has 7 gauges, and 2 hot spots with a limit and a detail.
        hour_count: The length of the readings.
    """
    live_directory = directory / "live"
    batch_directory = directory / "batch"
    _write_beam_fleet(live_directory)
    _run_schedule(live_directory)
    initial_bytes = _count_compacted_bytes(live_directory)
    shutil.copytree(live_directory, batch_directory)

    hours = range(HISTORY_HOURS.stop, HISTORY_HOURS.stop + hour_count)
    live_seconds: Counter[str] = Counter()
    for _ in _write_beam_files(live_directory, hours):
        live_seconds.update(_run_schedule(live_directory))
    # This run finds no new readings, so it replaces the deferred windows.
    live_seconds.update(_run_schedule(live_directory))
    list(_write_beam_files(batch_directory, hours))
    batch_seconds = Counter(_run_schedule(batch_directory))

    written_bytes = _count_bytes(live_directory) - initial_bytes
    batch_bytes = _count_compacted_bytes(batch_directory) - initial_bytes
    retained_bytes = _count_compacted_bytes(live_directory) - initial_bytes
    workload = f"{hour_count} h at {SAMPLE_RATE_HZ} Hz in {hour_count * FILES_PER_HOUR} increments"
    note = f"{written_bytes / batch_bytes:.2f}× the bytes, and {retained_bytes / batch_bytes:.2f}× once compacted"
    yield _compare_seconds(
        f"{workload}: the stages", live_seconds["stages"], "one batch", batch_seconds["stages"], note
    )
    live_total, batch_total = (seconds["stages"] + seconds["report"] for seconds in (live_seconds, batch_seconds))
    yield _compare_seconds(f"{workload}: with the report", live_total, "one batch", batch_total)


def measure_store_age(young_directory: Path, old_directory: Path) -> Iterator[SpeedResult]:
    """Measure the median of a few increments of 10 minutes at 1 Hz, on two fleets of `benchmarks.verdicts.year`.

    Args:
        young_directory: The fleet whose record is short. Its store must be up to date, and is extended.
        old_directory: The same for the fleet whose record is long.
    """
    directories = (young_directory, old_directory)
    runs: dict[Path, list[dict[str, float]]] = {directory: [] for directory in directories}
    # The fleets alternate, so that other work on the machine slows both alike. The first run of each warms up.
    for _ in range(1 + AGE_INCREMENT_COUNT):
        for directory in directories:
            _append_mirrored_rows(directory / "logger")
            runs[directory].append(_run_schedule(directory))
    young_name, old_name = (f"{len(list(path.glob('logger/[0-9]*')))} days" for path in directories)
    for part in ("stages", "status", "report"):
        young_seconds, old_seconds = (median(run[part] for run in runs[path][1:]) for path in directories)
        note = f"{runs[old_directory][0][part]:.3g} s in the process's first run on it"
        yield _compare_seconds(f"An increment after {old_name}: {part}", old_seconds, young_name, young_seconds, note)


def _run_schedule(directory: Path) -> dict[str, float]:
    """Do what a scheduled run does, and read the status. Return the CPU seconds of each part."""
    context = replace(load_context(directory), is_scheduled=True)
    fleet = load_fleet(directory / "fleet.yaml")
    return {
        "stages": _measure_cpu_seconds(lambda: run_stages(context).problems),
        "report": _measure_cpu_seconds(lambda: write_report(fleet, scheduled=True).problems),
        "status": _measure_cpu_seconds(lambda: get_structure_status(context).problems),
    }


def _measure_cpu_seconds(list_problems: Callable[[], list[str]]) -> float:
    with threadpool_limits(1):
        start_seconds = time.process_time()
        if problems := list_problems():
            raise RuntimeError(problems)
        return time.process_time() - start_seconds


def _compare_seconds(
    workload: str, seconds: float, baseline_name: str, baseline_seconds: float, note: str = ""
) -> SpeedResult:
    notes = "; ".join(filter(None, [f"{seconds / baseline_seconds:.1f}× the CPU time", note]))
    return SpeedResult(workload, RunCost(seconds, 0), baseline_name, RunCost(baseline_seconds, 0), notes)


def _write_beam_fleet(directory: Path) -> None:
    reference_start = START + pd.Timedelta(hours=HISTORY_HOURS.start)
    reference = {"start": str(reference_start), "end": str(reference_start + pd.Timedelta(hours=2))}
    BeamFleet(directory, file_format="parquet").write_fleet([], {"reference": reference})
    hotspots = pd.read_csv(directory / "hotspots.csv").assign(field_unit="MPa", limit=5000, limit_on="live", detail=125)
    hotspots.to_csv(directory / "hotspots.csv", index=False)
    (directory / "beam").mkdir()
    list(_write_beam_files(directory, HISTORY_HOURS))


def _write_beam_files(directory: Path, hours: range) -> Iterator[None]:
    """Write the logger files of some hours after `START`, and yield after each."""
    for hour in hours:
        moments = simulate_true_moments(hour, SAMPLE_RATE_HZ)[list(GAUGE_POINTS.values())]
        noise = np.random.default_rng([1, hour]).normal(0, NOISE, moments.shape)
        readings = (moments + GAUGE_OFFSET + noise).round(2).set_axis(list(GAUGE_POINTS), axis=1)
        for index, rows in enumerate(np.split(np.arange(len(readings)), FILES_PER_HOUR)):
            readings.iloc[rows].to_parquet(directory / "beam" / f"{hour:03}-{index}.parquet")
            yield


def _count_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in (directory / "store").rglob("*") if path.is_file())


def _count_compacted_bytes(directory: Path) -> int:
    compact_store(load_context(directory).store, grace_period_ns=0)
    return _count_bytes(directory)


def _create_aged_fleets(directory: Path, old_day_count: int) -> Iterator[Path]:
    for name, day_count in (("young", YOUNG_DAY_COUNT), ("old", old_day_count)):
        write_record(directory / name, day_count, reference_days=0, seed=0)
        _measure_cpu_seconds(partial(_list_run_problems, directory / name))
        yield directory / name


def _list_run_problems(directory: Path) -> list[str]:
    return run_stages(load_context(directory)).problems


def _append_mirrored_rows(logger_directory: Path) -> None:
    """Continue the record with its last day in reverse, so that no level jumps."""
    table = parquet.read_table(max(logger_directory.glob("[0-9]*")))
    file_index = len(list(logger_directory.glob("mirrored-*")))
    offsets = file_index * AGE_INCREMENT_ROW_COUNT + np.arange(1, AGE_INCREMENT_ROW_COUNT + 1)
    times = table["time"].to_numpy()[-1] + offsets * np.timedelta64(1, "s")
    field = table.schema.field("time")
    rows = table.take(len(table) - offsets)
    rows = rows.set_column(table.schema.get_field_index("time"), field, pa.array(times).cast(field.type))
    parquet.write_table(rows, logger_directory / f"mirrored-{file_index:03}.parquet")


def main() -> None:
    """Measure at the sizes given on the command line, and print the rows without the memory, which is not measured."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.increments", description=__doc__)
    parser.add_argument("--hours", type=int, default=24, help="the readings in increments; default: 24")
    parser.add_argument("--days", type=int, default=365, help="the age of the old store, or 0 for none; default: 365")
    arguments = parser.parse_args()
    raise_gc_threshold()
    with TemporaryDirectory() as name:
        results = list(measure_increments(Path(name, "increments"), arguments.hours))
        if arguments.days:
            results += measure_store_age(*_create_aged_fleets(Path(name), arguments.days))
    for result in results:
        print_row([result.workload, f"{result.cost.seconds:.3g} s", result.baseline_name, result.note])


if __name__ == "__main__":
    main()
