"""Detection by tracked frequencies, and the cost of tracking: `python -m benchmarks.modal_tracking year|cost`."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from threadpoolctl import threadpool_limits

from benchmarks import print_table
from benchmarks.verdicts.case import (
    Delivery,
    create_temporary_directory,
    create_timestamps,
    load_context,
    write_delivery,
    write_fleet_file,
)
from benchmarks.verdicts.scoring import describe_alarms
from benchmarks.verdicts.vibration_site import UNITS, simulate_excitation, simulate_frequencies, simulate_thermometer
from benchmarks.verdicts.weather import DAY_SECONDS, HOUR_SECONDS, Climate, simulate_weather
from morfast.pipeline.runner import ALL_STAGES, run_stages
from morfast.runtime import raise_gc_threshold
from morfast.structures import Structure
from tests.fixtures.vibration import simulate_acceleration, simulate_bursts

YEAR_DAYS = 365
BURST_HOURS = 8
BURSTS_PER_DAY = 24 // BURST_HOURS
MEAN_TEMPERATURE = 9.0
DROP_FACTOR = 0.98
DROP_COUNT = 12
FOLLOW_UP_DAYS = 3

COST_RATE_HZ = 200
COST_CHANNEL_COUNT = 16
COST_FREQUENCIES_HZ = (1.9, 2.4, 5.1, 7.3, 11.8, 16.5, 24.0, 37.0)
COST_FILE_MINUTES = 30

COST_SCRIPT = """
import resource, sys, time
from pathlib import Path

from morfast.context import select_structures
from morfast.pipeline.runner import run_stages
from morfast.runtime import raise_gc_threshold
from morfast.settings.loading import load_fleet

raise_gc_threshold()
(context,) = select_structures(load_fleet(Path(sys.argv[1]) / "fleet.yaml"))
start_seconds = time.process_time()
result = run_stages(context, sys.argv[2:])
assert result.job_count and not result.problems, result.problems
print(time.process_time() - start_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""


class SimulatedYear:
    """A sound year of bursts with the air temperature, which ends now and starts on a random day of the seasons."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        hours = create_timestamps(np.arange(0, YEAR_DAYS * DAY_SECONDS, HOUR_SECONDS), self.rng)
        self.starts = hours[::BURST_HOURS]
        seconds = np.arange(len(self.starts)) * BURST_HOURS * HOUR_SECONDS
        climate = Climate(self.rng.uniform(0, YEAR_DAYS), MEAN_TEMPERATURE)
        weather = simulate_weather(climate, YEAR_DAYS * DAY_SECONDS, self.rng)
        self.frequencies_hz = simulate_frequencies(weather, seconds, self.rng)
        self.excitation = simulate_excitation(len(seconds), self.rng)
        self.temperatures = simulate_thermometer(weather, self.starts, self.rng)["T"].to_numpy()

    def run_bursts(self, directory: Path, bursts: slice, factor: float = 1.0) -> Structure:
        """Deliver some bursts with their frequencies multiplied by `factor`, and run every stage but `alarms`."""
        frequencies_hz = factor * self.frequencies_hz[bursts]
        readings = simulate_bursts(self.starts[bursts], frequencies_hz, self.rng, self.excitation[bursts])
        readings["T"] = self.temperatures[bursts].repeat(len(readings) // len(frequencies_hz))
        write_delivery(Delivery({f"bursts_{bursts.start}": readings}), UNITS, directory)
        # Until the last delivery the readings are stale, which that stage would store as alarms.
        _run_checked(directory, [name for name in ALL_STAGES if name != "alarms"])
        return Structure(load_context(directory))


def _run_checked(directory: Path, stages: list[str]) -> None:
    result = run_stages(load_context(directory), stages)
    if result.problems:
        raise RuntimeError(result.problems)


def _iter_drops(year: SimulatedYear, directory: Path) -> Iterator[list[object]]:
    """Run the sound year. In each month, run a copy of it in which the frequencies drop, and yield its result."""
    month_length = len(year.starts) // DROP_COUNT
    follow_up_count = FOLLOW_UP_DAYS * BURSTS_PER_DAY
    offset = int(year.rng.integers(month_length // 2, month_length - follow_up_count))
    delivered_count = 0
    for onset in range(offset, len(year.starts), month_length):
        year.run_bursts(directory / "sound", slice(delivered_count, onset))
        delivered_count = onset
        # The store never changes a file, so links make a copy.
        shutil.copytree(directory / "sound", directory / f"drop_{onset}", copy_function=os.link)
        follow_up = slice(onset, onset + follow_up_count)
        structure = year.run_bursts(directory / f"drop_{onset}", follow_up, DROP_FACTOR)
        findings = structure.findings(year.starts[onset])
        onset_ns = year.starts[onset].value
        delays_ns = [item.detection.raised_ns - onset_ns for item in findings.alarms if item.detection.kind != "data"]
        delay_hours = min((delay_ns / 1e9 / HOUR_SECONDS for delay_ns in delays_ns if delay_ns >= 0), default=np.inf)
        (check,) = (check for check in findings.checks if check.name == "Trends")
        coldest = year.temperatures[follow_up].min()
        yield [onset // BURSTS_PER_DAY, coldest, delay_hours, check.outcome, check.detectable_change]
    year.run_bursts(directory / "sound", slice(delivered_count, len(year.starts)))


def measure_year(seed: int, directory: Path) -> None:
    """Print the delay of each 2% drop, and the alarms of the sound year."""
    year = SimulatedYear(seed)
    write_fleet_file({}, directory / "sound")
    header = ["Day of the drop", "Coldest air, °C", "Delay, hours", "Trends", "Detectable change"]
    print_table(f"Seed {seed}: all frequencies drop by 2%", header, _iter_drops(year, directory))
    _run_checked(directory / "sound", ["alarms"])
    structure = Structure(load_context(directory / "sound"))
    frequencies_hz = structure.modes()["frequency"]
    rise = (year.frequencies_hz / np.median(year.frequencies_hz, axis=0)).max() - 1
    print(f"\nSound year: {structure.findings().status}, {len(structure.alarms())} alarms")
    print(f"Largest rise in frost: {rise:.1%}. Share of bursts that identified each mode:")
    print(frequencies_hz.notnull().mean("time").to_series().to_string(), *describe_alarms(structure), sep="\n")


def measure_cost(hours: int, suffix: str, directory: Path) -> list[object]:
    """Return the CPU time and peak memory of ingest, and of identification and tracking, each in a new process."""
    rng = np.random.default_rng(0)
    channels = [f"A{index}" for index in range(COST_CHANNEL_COUNT)]
    write_fleet_file({"archives": [f"logger/*.{suffix}"], "channels": {"A*": {"units": "m/s^2"}}}, directory)
    frame_count = COST_FILE_MINUTES * 60 * COST_RATE_HZ
    values = simulate_acceleration(COST_FREQUENCIES_HZ, frame_count, rng, 1.0, COST_RATE_HZ, len(channels)).round(6)
    offsets = pd.to_timedelta(np.arange(frame_count) * 1000 // COST_RATE_HZ, "ms")
    for start in pd.date_range("2026-03-01", periods=hours * 60 // COST_FILE_MINUTES, freq=f"{COST_FILE_MINUTES}min"):
        table = pa.table({"time": start + offsets, **dict(zip(channels, values.T, strict=True))})
        write_table = csv.write_csv if suffix == "csv" else parquet.write_table
        write_table(table, directory / "logger" / f"{start:%Y%m%d_%H%M}.{suffix}")
    costs = []
    for stages in (["ingest"], ["modes", "tracks"]):
        command = [sys.executable, "-c", COST_SCRIPT, str(directory), *stages]
        costs += map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split())
    mode_count = Structure(load_context(directory)).modes().sizes["mode"]
    return [suffix, hours, *costs, costs[2] / costs[0], mode_count]


def _iter_costs(suffixes: list[str], durations_hours: list[int]) -> Iterator[list[object]]:
    for suffix in suffixes:
        for hours in durations_hours:
            with TemporaryDirectory() as directory:
                yield measure_cost(hours, suffix, Path(directory))


def main() -> None:
    """Run the selected measurement."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.modal_tracking", description=__doc__)
    parser.add_argument("measurement", choices=["year", "cost"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[4001], help="of the years; default: 4001")
    parser.add_argument("--hours", nargs="+", type=int, default=[2, 24], help="of the cost's records; default: 2 24")
    parser.add_argument("--formats", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    arguments = parser.parse_args()
    raise_gc_threshold()
    if arguments.measurement == "cost":
        header = ["Format", "Hours", "Ingest, s", "Ingest, MB", "Modes, s", "Modes, MB", "Ratio", "Modes found"]
        print_table("16 channels at 200 Hz", header, _iter_costs(arguments.formats, arguments.hours))
        return
    for seed in arguments.seeds:
        with threadpool_limits(1), create_temporary_directory() as directory:
            measure_year(seed, Path(directory))


if __name__ == "__main__":
    main()
