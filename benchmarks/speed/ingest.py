"""Speed of ingesting logger files, against a pandas script, and of reading them into memory, against `read_csv`."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import morfast
from benchmarks.speed.harness import RunCost, SpeedResult, measure_command, measure_function, measure_python
from morfast.report.formatting import format_count

GIGABYTE = 10**9
START_TIME = np.datetime64("2026-03-01", "ms")
TIME_STEP = np.timedelta64(50, "ms")
BLOCK_ROW_COUNT = 20_000
TIMESTAMP_BYTES = 24
MEAN_VALUE_BYTES = 7.95

# This is a typical ad hoc script: parse, drop duplicate rows, validate, and write the whole record at once.
BASELINE_SCRIPT = """
import sys
from pathlib import Path

import pandas as pd
import pandera.pandas as pa

directory = Path(sys.argv[1])
table = pd.concat(pd.read_csv(file) for file in sorted(directory.glob("logger/*.csv")))
table = table.set_index(pd.to_datetime(table.pop("time"), format="ISO8601"))
table = table[~table.index.duplicated()].sort_index()
schema = pa.DataFrameSchema({name: pa.Column(float, nullable=True) for name in table}, index=pa.Index(nullable=False))
schema.validate(table, inplace=True).to_xarray().to_zarr(directory / "store", mode="w", consolidated=False)
"""

FLOW_SCRIPT = """
import sys
from importlib import import_module

from morfast.flows.prefect_server import use_ephemeral_server

with use_ephemeral_server(during_startup=lambda: import_module("morfast.flows.fleet")):
    import_module("morfast.flows.fleet").run_fleet(sys.argv[1], "ingest")
"""

# As in `morfast serve`, the server is running and the process has done a run before. The times go to a file.
SERVICE_SCRIPT = """
import shutil
import sys
import time
from importlib import import_module
from pathlib import Path

from morfast.flows.prefect_server import use_ephemeral_server

fleet_file, output_file = map(Path, sys.argv[1:])
durations = []
with use_ephemeral_server(during_startup=lambda: import_module("morfast.flows.fleet")):
    for _ in range(3):
        start_seconds = time.perf_counter()
        import_module("morfast.flows.fleet").run_fleet(str(fleet_file), "ingest", scheduled=True)
        durations.append(time.perf_counter() - start_seconds)
        shutil.rmtree(fleet_file.with_name("store"))
output_file.write_text(str(min(durations[1:])))
"""


class CsvLoggerFleet:
    """A fleet of one structure, whose logger writes strains with three decimals at 20 Hz.

    Args:
        directory: A new directory for the fleet.
        channel_count: The number of channels in each file.
    """

    def __init__(self, directory: Path, channel_count: int) -> None:
        self.directory = directory
        self.fleet_file = directory / "fleet.yaml"
        (directory / "logger").mkdir(parents=True)
        self.fleet_file.write_text("structures: {north: {timezone: UTC, archives: logger/*.csv}}")
        rng = np.random.default_rng(0)
        self._offsets = rng.uniform(-300, 300, (channel_count, 1))
        self._noise = rng.normal(0, 5, (channel_count, 2 * BLOCK_ROW_COUNT))
        self._total_row_count = 0

    def write_files(self, row_count: int, file_count: int = 1) -> None:
        """Write logger files that continue the record.

        Args:
            row_count: The number of rows in each file.
            file_count: The number of files.
        """
        for _ in range(file_count):
            with (self.directory / f"logger/{self._total_row_count:012}.csv").open("wb") as file:
                for first_row in range(0, row_count, BLOCK_ROW_COUNT):
                    block = self._generate_next_block(min(BLOCK_ROW_COUNT, row_count - first_row))
                    csv.write_csv(block, file, csv.WriteOptions(include_header=first_row == 0, quoting_header="none"))

    def write_total_size(self, total_bytes: int, file_count: int = 1) -> None:
        """Write logger files of approximately a given total size.

        Args:
            total_bytes: The total size.
            file_count: The number of files.
        """
        row_bytes = TIMESTAMP_BYTES + MEAN_VALUE_BYTES * len(self._offsets)
        self.write_files(round(total_bytes / file_count / row_bytes), file_count)

    def list_files(self) -> list[Path]:
        """List the logger files."""
        return list(self.directory.glob("logger/*"))

    def format_total_size(self) -> str:
        """Format the total size of the logger files, in gigabytes."""
        total_bytes = sum(file.stat().st_size for file in self.list_files())
        return f"{total_bytes / GIGABYTE:.2f} GB"

    def measure_ingest(self) -> RunCost:
        """Measure one run of `morfast ingest`, which leaves its results in the store."""
        return measure_command("ingest", self.fleet_file)

    def measure_on_empty_store(self, *python_arguments: object) -> RunCost:
        """Measure the faster of two runs of a program that fills the store, which is deleted after each."""
        costs = []
        for _ in range(2):
            costs.append(measure_python(*python_arguments))
            shutil.rmtree(self.directory / "store")
        return min(costs)

    def measure_in_running_service(self) -> RunCost:
        """Measure the faster of two `ingest` flow runs on an empty store, after a first run in the same process."""
        output_file = self.directory / "seconds.txt"
        cost = measure_python("-c", SERVICE_SCRIPT, self.fleet_file, output_file)
        return cost._replace(seconds=float(output_file.read_text()))

    def _generate_next_block(self, row_count: int) -> pa.Table:
        first_row = self._total_row_count
        self._total_row_count += row_count
        # The noise and the offsets are shifted in each block, so that the store cannot compress repeats.
        noise_start = first_row // BLOCK_ROW_COUNT % BLOCK_ROW_COUNT
        noise = self._noise[:, noise_start : noise_start + row_count]
        values = (self._offsets + first_row % 997 / 1000 + noise).round(3)
        times = START_TIME + (first_row + np.arange(row_count)) * TIME_STEP
        return pa.table({"time": times} | {f"S{index:03}": channel for index, channel in enumerate(values)})


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure the command, the flow and `morfast.read` on 10 MB and 1 GB of CSV. Only the service has no start-up."""
    interfaces = {"`ingest`": ("-m", "morfast", "ingest"), "the flow": ("-c", FLOW_SCRIPT)}
    for total_bytes, file_count in ((GIGABYTE // 100, 1), (GIGABYTE, 1), (GIGABYTE, 1000)):
        fleet = CsvLoggerFleet(directory / "archive", channel_count=160)
        fleet.write_total_size(total_bytes, file_count)
        description = f"{fleet.format_total_size()} of CSV in {format_count(file_count, 'file')}"
        baseline_cost = fleet.measure_on_empty_store("-c", BASELINE_SCRIPT, fleet.directory)
        costs = {name: fleet.measure_on_empty_store(*options, fleet.fleet_file) for name, options in interfaces.items()}
        costs["the flow in a running service"] = fleet.measure_in_running_service()
        for interface, cost in costs.items():
            yield SpeedResult(f"Ingest {description}: {interface}", cost, "pandas, pandera and to_zarr", baseline_cost)
        if file_count == 1:
            (file,) = fleet.list_files()
            baseline_cost = measure_function(partial(pd.read_csv, file, index_col="time", parse_dates=True), 2)
            cost = measure_function(partial(morfast.read, file, "UTC"), 2)
            yield SpeedResult(f"Read {description}: API", cost, "`read_csv`", baseline_cost)
        shutil.rmtree(fleet.directory)
