"""Identification of modes: the public records, the coverage of the intervals, and pyOMA2 beside it.

`python -m benchmarks.modes DIRECTORY [records|coverage|pyoma2 ...]` prints the tables of docs/modes.md. DIRECTORY holds
`ambient/`. The comparison needs `pip install --no-deps pyOMA-2`, scikit-learn and tqdm.
"""

import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks import print_table
from morfast.modal.identification import identify_array_modes
from tests.fixtures import ambient

FIRST_SEED = 2000
NORMAL_QUANTILE_95 = 1.645
PRESETS = ("Reynders", "Neu", "Kvaale", "Dederichs")
BLOCK_ROW_COUNT = 30
MAX_ORDER = 60
SIMULATED_RECORD_COUNT = 3


def measure_coverage(record_count: int, **options: object) -> list[object]:
    """Count the modes of `record_count` random structures, and the fraction that the 90% intervals cover."""
    true_count = false_count = 0
    errors = []
    for seed in range(FIRST_SEED, FIRST_SEED + record_count):
        record = ambient.simulate_random_structure(np.random.default_rng(seed), **options)
        modes = identify_array_modes(record.values, record.rate_hz)
        matches = ambient.match_frequencies(record.frequency, modes.frequency)
        is_found = matches >= 0
        found = matches[is_found]
        true_count += len(matches)
        false_count += len(modes.frequency) - len(found)
        frequency_errors = (modes.frequency[found] - record.frequency[is_found]) / modes.frequency_std[found]
        damping_errors = (modes.damping_ratio[found] - record.damping_ratio[is_found]) / modes.damping_ratio_std[found]
        errors.extend(zip(frequency_errors, damping_errors, strict=True))
    coverage = (np.abs(errors) < NORMAL_QUANTILE_95).mean(axis=0)
    return [record_count, f"{len(errors)} of {true_count}", false_count, *coverage]


def count_modes_in_noise(record_count: int) -> list[object]:
    """Count the modes that are reported in `record_count` records of white noise."""
    rng = np.random.default_rng(FIRST_SEED)
    records = (rng.standard_normal((ambient.FRAME_COUNT, rng.integers(1, 9))) for _ in range(record_count))
    false_count = sum(len(identify_array_modes(values, ambient.RATE_HZ).frequency) for values in records)
    return [record_count, "", false_count, "", ""]


def run_morfast(record: ambient.AmbientRecord) -> list[object]:
    """Return the counts of found and false modes, and the CPU seconds."""
    start = time.process_time()
    modes = identify_array_modes(record.values, record.rate_hz)
    return [*ambient.count_found_and_false(record.frequency, modes.frequency), time.process_time() - start]


def run_pyoma2(record: ambient.AmbientRecord) -> Iterator[list[object]]:
    """Yield each preset's name, its counts of found and false modes, and its CPU seconds with the identification.

    pyOMA2 is given what a user must choose for it: the readings, decimated to just above the highest mode.
    """
    os.environ["TQDM_DISABLE"] = "1"
    from pyoma2.algorithms import SSI
    from pyoma2.algorithms.data.run_params import Clustering
    from pyoma2.setup import SingleSetup

    logging.disable(logging.WARNING)
    factor = int(0.4 * record.rate_hz / record.frequency.max())
    values = (
        signal.resample_poly(record.values - record.values.mean(axis=0), 1, factor) if factor > 1 else record.values
    )
    start = time.process_time()
    setup = SingleSetup(values, fs=record.rate_hz / max(factor, 1))
    algorithm = SSI(name="ssi", method="cov", br=BLOCK_ROW_COUNT, ordmax=MAX_ORDER, calc_unc=True)
    setup.add_algorithms(algorithm)
    setup.run_by_name("ssi")
    identification_seconds = time.process_time() - start
    for preset in PRESETS:
        start = time.process_time()
        algorithm.add_clustering(Clustering(name=preset, quick=preset))
        try:
            with warnings.catch_warnings(action="ignore"):
                algorithm.run_clustering(preset)
        except ValueError:
            # A preset's k-means raises this if too few clusters remain.
            yield [preset, "fails", "", ""]
            continue
        seconds = identification_seconds + time.process_time() - start
        frequency = np.ravel(algorithm.result.clustering_results[preset].Fn)
        yield [preset, *ambient.count_found_and_false(record.frequency, frequency), seconds]


def compare_with_pyoma2(records: dict[str, ambient.AmbientRecord]) -> Iterator[list[object]]:
    """Yield a row for morfast and for each preset on each of `records`."""
    for name, record in records.items():
        yield [name, len(record.frequency), "morfast", *run_morfast(record)]
        yield from ([name, len(record.frequency), *row] for row in run_pyoma2(record))


def main(directory: Path, table_names: list[str]) -> None:
    """Print the tables in `table_names`, reading the public records from `directory`."""
    records = {
        "Suspension bridge": ambient.load_suspension_bridge(directory),
        "Laboratory frame": ambient.load_laboratory_frame(directory),
    }
    if "records" in table_names:
        rng = np.random.default_rng(FIRST_SEED)
        long_record = ambient.simulate_record(rng, np.geomspace(0.1, 3, 10), channel_count=16, frame_count=360_000)
        all_records = records | {"360,000 frames of 16 channels": long_record}
        rows = ([name, len(record.frequency), *run_morfast(record)] for name, record in all_records.items())
        print_table("Records", ["Record", "Modes", "Found", "False", "CPU seconds"], rows)
    if "coverage" in table_names:
        rows = [
            ["Stationary", *measure_coverage(200)],
            ["Traffic", *measure_coverage(50, create_envelope=ambient.create_traffic_envelope)],
            ["White noise", *count_modes_in_noise(100)],
        ]
        print_table("Coverage", ["Excitation", "Records", "Found", "False", "Frequency", "Damping"], rows)
    if "pyoma2" in table_names:
        for seed in range(FIRST_SEED, FIRST_SEED + SIMULATED_RECORD_COUNT):
            records[f"Seed {seed}"] = ambient.simulate_random_structure(np.random.default_rng(seed))
        header = ["Record", "Modes", "Method", "Found", "False", "CPU seconds"]
        print_table("pyOMA2", header, compare_with_pyoma2(records))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["records", "coverage", "pyoma2"])
