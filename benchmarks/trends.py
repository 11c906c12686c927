"""Measure the trends: the prediction of a real bridge, the false alarms of sound years, and the cost of a run."""

import argparse
import os
from itertools import pairwise
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from morfast.context import StructureContext
from morfast.periods import DAY
from morfast.pipeline.runner import ALL_STAGES
from morfast.queries.trend_detections import group_overlapping_changes
from morfast.runtime import raise_gc_threshold
from morfast.store.backend.transaction_log import _get_shared_snapshot
from morfast.store.readings.rate_tables import WINDOW_WIDTHS_NS
from tests.fixtures.trend_stores import create_structure, run_trend_stages, score_thermal_record, write_observations
from tests.fixtures.trends import START_NS, simulate_structure, track_record

FIRST_SEED = 1000
TIMED_DAY_COUNT = 3
"""The cost of one more day is the least of this number of consecutive days."""


def measure_thermal_record(arguments: argparse.Namespace) -> None:
    """Print the score on the public record in `MORFAST_TEST_DATA`."""
    with TemporaryDirectory() as directory:
        score = score_thermal_record(Path(os.environ["MORFAST_TEST_DATA"]).resolve(), Path(directory))
    table = pd.DataFrame({"error": score.errors, "line": score.line_errors, "coverage": score.coverages})
    print(table.assign(ratio=score.errors / score.line_errors).round(3))
    pooled_ratio = ((score.errors**2).sum() / (score.line_errors**2).sum()) ** 0.5
    print(f"Pooled ratio {pooled_ratio:.2f}, coverage {score.coverages.mean():.2f}, {score.alarm_count} alarms")


def measure_false_alarms(arguments: argparse.Namespace) -> None:
    """Print the episodes and the coverage of sound years that start in each season, tracked in memory."""
    for seed in range(FIRST_SEED, FIRST_SEED + arguments.years):
        observations = simulate_structure(365, arguments.channels, seed, start_ns=START_NS + seed * 97 % 365 * DAY)
        record = track_record(observations, arguments.reference_days)
        structural_count = len(group_overlapping_changes([item for item in record.changes if item.is_structural]))
        gauge_count = sum(not change.is_structural for change in record.changes)
        errors = (observations[record.expected.columns] - record.expected).abs()
        coverage = (errors < 1.645 * record.std).to_numpy().mean()
        print(f"Seed {seed}: {structural_count} structural and {gauge_count} gauge alarms, coverage {coverage:.2f}")


def measure_scaling(arguments: argparse.Namespace) -> None:
    """Print the time that all stages take for a record of daily files, and for one more day, at each age."""
    raise_gc_threshold()
    # This run loads the libraries and compiles the kernels, so that neither is timed.
    with TemporaryDirectory() as directory:
        _time_delivery(create_structure(Path(directory)), Path(directory), simulate_structure(4, 4), range(4))
    # A day's cost depends on how full the latest raw window is, so every age is at the same phase of that window.
    window_day_count = WINDOW_WIDTHS_NS[-1] // DAY
    end_days = [365 + window_day_count * ceil(365 * (years - 1) / window_day_count) for years in arguments.years]
    # Readings that are dated in the future would count as those of a wrong clock.
    start_ns = START_NS - end_days[-1] * DAY
    for channel_count in arguments.channels:
        observations = simulate_structure(end_days[-1], channel_count, FIRST_SEED, start_ns=start_ns)
        with TemporaryDirectory() as directory:
            context = create_structure(Path(directory))
            total_seconds = np.zeros(2)
            for start_day, end_day in pairwise([0, *end_days]):
                deliveries = pairwise([start_day, *range(end_day - TIMED_DAY_COUNT, end_day + 1)])
                seconds = [_time_delivery(context, Path(directory), observations, range(*days)) for days in deliveries]
                total_seconds += np.sum(seconds, axis=0)
                day_seconds = np.min(seconds[1:], axis=0)
                print(
                    f"{channel_count} channels, {end_day} days: {total_seconds[0]:.0f} s of CPU time in all "
                    f"({total_seconds[1]:.0f} s of wall time), {day_seconds[0]:.2f} s ({day_seconds[1]:.2f} s) for one "
                    "more day",
                    flush=True,
                )


def _time_delivery(
    context: StructureContext, directory: Path, observations: pd.DataFrame, days: range
) -> tuple[float, float]:
    """Write a file for each of some days, and return the CPU time and the wall time of a run of all stages."""
    for day in days:
        write_observations(directory, observations.iloc[24 * day : 24 * (day + 1)], f"day{day:05}")
    # A scheduled run is a new process, which must read the store's indices again.
    _get_shared_snapshot.cache_clear()
    start_cpu_seconds = process_time()
    start_wall_seconds = perf_counter()
    run_trend_stages(context, ALL_STAGES)
    return process_time() - start_cpu_seconds, perf_counter() - start_wall_seconds


def main() -> None:
    """Run the measurement that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("thermal").set_defaults(measure=measure_thermal_record)
    false_alarms = commands.add_parser("false-alarms")
    false_alarms.add_argument("--years", type=int, default=10)
    false_alarms.add_argument("--channels", type=int, default=10)
    false_alarms.add_argument("--reference-days", type=float)
    false_alarms.set_defaults(measure=measure_false_alarms)
    scaling = commands.add_parser("scaling")
    scaling.add_argument("--years", type=int, nargs="+", default=[1, 5], help="the ages, in ascending order")
    scaling.add_argument("--channels", type=int, nargs="+", default=[100, 1000])
    scaling.set_defaults(measure=measure_scaling)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        arguments.measure(arguments)


if __name__ == "__main__":
    main()
