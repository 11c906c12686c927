"""Measurement of wall time and peak memory, and the table of results."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import psutil

from benchmarks import print_row

MEMORY_SAMPLE_INTERVAL_SECONDS = 0.1
RESULT_COLUMNS = ("Work", "Time", "Memory", "Baseline", "Its time", "Speed-up", "Note")


class RunCost(NamedTuple):
    """The cost of one run.

    Attributes:
        seconds: The wall time.
        peak_bytes: The peak resident memory of this process and its children, above its value at the start.
    """

    seconds: float
    peak_bytes: int

    def scale_time(self, factor: float) -> Self:
        """Extrapolate the time of a baseline that is so slow that it is measured on a fraction of the work."""
        return self._replace(seconds=self.seconds * factor)


@dataclass(frozen=True)
class SpeedResult:
    """One row of the table: the cost of a workload in morfast and, optionally, in a baseline."""

    workload: str
    cost: RunCost
    baseline_name: str = ""
    baseline_cost: RunCost | None = None
    note: str = ""

    def print_row(self) -> None:
        """Print the result as a Markdown row with the columns `RESULT_COLUMNS`."""
        cost_cells = [f"{self.cost.seconds:.3g} s", f"{self.cost.peak_bytes / 1e6:.0f} MB"]
        baseline_cells = ["", ""]
        if self.baseline_cost:
            speed_up = self.baseline_cost.seconds / self.cost.seconds
            baseline_cells = [f"{self.baseline_cost.seconds:.3g} s", f"{speed_up:,.2f}×"]
        print_row([self.workload, *cost_cells, self.baseline_name, *baseline_cells, self.note])


def print_result_header() -> None:
    """Print the header of the table of results."""
    print_row(RESULT_COLUMNS)
    print("|---" * len(RESULT_COLUMNS) + "|")


def measure_function(function: Callable[[], object], run_count: int = 3) -> RunCost:
    """Measure the shortest time of several calls, and the peak memory of the first.

    Only the first call, which also warms up, has its memory sampled, because the sampler competes for the GIL.

    Args:
        function: The workload.
        run_count: The number of calls. Use 1 for a workload that changes a store.
    """
    with _sample_resident_memory() as memory_samples:
        durations = [_time_call(function)]
    durations.extend(_time_call(function) for _ in range(run_count - 1))
    return RunCost(min(durations), max(memory_samples) - memory_samples[0])


def measure_python(*arguments: object) -> RunCost:
    """Measure one run of a new Python interpreter with these command-line arguments, including its start-up."""
    command = [sys.executable, *map(str, arguments)]
    # The flows would otherwise log each task between the rows of the table.
    environment = os.environ | {"PREFECT_LOGGING_LEVEL": "WARNING"}
    run_python = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL, env=environment)
    return measure_function(run_python, run_count=1)


def measure_command(*arguments: object) -> RunCost:
    """Measure one run of the `morfast` command with these arguments, including its start-up."""
    return measure_python("-m", "morfast", *arguments)


def _time_call(function: Callable[[], object]) -> float:
    start_seconds = time.perf_counter()
    function()
    return time.perf_counter() - start_seconds


@contextmanager
def _sample_resident_memory() -> Iterator[list[int]]:
    """Yield a list to which a thread appends the resident bytes of this process and its children."""
    this_process = psutil.Process()
    stop_event = threading.Event()
    samples: list[int] = []

    def take_sample() -> None:
        with suppress(psutil.NoSuchProcess):
            processes = [this_process, *this_process.children(recursive=True)]
            samples.append(sum(process.memory_info().rss for process in processes))

    def sample_until_stopped() -> None:
        while not stop_event.wait(MEMORY_SAMPLE_INTERVAL_SECONDS):
            take_sample()

    take_sample()
    thread = threading.Thread(target=sample_until_stopped)
    thread.start()
    try:
        yield samples
    finally:
        stop_event.set()
        thread.join()
        take_sample()
