"""Count the false alarms on a healthy viaduct over a simulated year: `python -m benchmarks.verdicts.year`."""

import argparse
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.verdicts.case import (
    Delivery,
    create_reference_section,
    create_temporary_directory,
    create_timestamps,
    load_context,
    write_delivery,
    write_fleet_file,
)
from benchmarks.verdicts.fast_site import MODEL_SETTINGS, GaugeSetup
from benchmarks.verdicts.models import copy_trained_model
from benchmarks.verdicts.scoring import describe_alarms
from benchmarks.verdicts.structures.interface import LoadLevel
from benchmarks.verdicts.structures.viaduct import Viaduct
from benchmarks.verdicts.weather import DAY_SECONDS, HOUR_SECONDS, Climate, simulate_weather
from morfast.api import Structure
from morfast.pipeline.local_executor import LocalExecutor
from morfast.pipeline.runner import ALL_STAGES, run_stages
from morfast.runtime import raise_gc_threshold

STIFFENING_PER_KELVIN = np.array([0.003, 0.003, 0.0015, 0.003, 0.003, 0.002, 0.002])
"""The relative fall of each output for each kelvin of cooling. Surfacing stiffens a span more than a pier section."""
HOURLY_TRAFFIC = np.interp(range(24), [0, 4, 8, 11, 17, 21, 24], [0.12, 0.08, 1.5, 1.0, 1.6, 0.5, 0.12])
WEEKEND_TRAFFIC = 0.6
ESTIMATE_STAGES = ("gains", "summarise", "segment", "reconstruct", "assess")


class LongViaduct(Viaduct):
    """Spans of 60, 72 and 60 m, whose response a 1 Hz logger resolves, with five gauges."""

    LIMIT_MICROSTRAIN = 700.0
    ELEMENT_LENGTH_M = 3.0
    BENDING_STIFFNESS_KN_M2 = 7e7
    GAUGE_NODES = (7, 12, 19, 28, 35)
    HOTSPOT_NODES = (9, 31)
    # The cost of the posterior's paths grows with the number of points in the source.
    SOURCE_NODES = tuple(sorted(GAUGE_NODES + HOTSPOT_NODES))


def _get_load_level(hour: pd.Timestamp) -> LoadLevel:
    if hour.day_of_week >= 5:
        return LoadLevel(count_factor=WEEKEND_TRAFFIC * HOURLY_TRAFFIC[hour.hour], lorry_fraction=0.08)
    return LoadLevel(count_factor=HOURLY_TRAFFIC[hour.hour], lorry_fraction=0.45 if hour.hour < 6 else 0.3)


def write_record(directory: Path, day_count: int, reference_days: int, seed: int) -> None:
    """Write the fleet of a healthy viaduct, with one logger file for each day.

    Args:
        directory: The fleet's directory.
        day_count: The length of the record.
        reference_days: The length of the stated reference period, or 0 for the default one.
        seed: Selects the stiffnesses, the first season, the weather and the traffic.
    """
    rng = np.random.default_rng(seed)
    structure = LongViaduct(rng)
    influence = structure.compute_influence()
    instrumentation = GaugeSetup(structure, rng)
    hours = create_timestamps(np.arange(0, day_count * DAY_SECONDS, HOUR_SECONDS), rng)
    time_of_day = (hours[0] - hours[0].floor("D")) / pd.Timedelta(days=1)
    weather = simulate_weather(Climate(rng.integers(365) + time_of_day, 10.0), day_count * DAY_SECONDS, rng)
    reference = create_reference_section(hours[0], pd.Timedelta(days=reference_days)) if reference_days else {}
    write_fleet_file(MODEL_SETTINGS | reference | copy_trained_model(LongViaduct, directory), directory)
    write_delivery(Delivery({}, tables=instrumentation.create_tables(structure.LIMIT_MICROSTRAIN)), {}, directory)
    for day in range(day_count):
        seconds = np.arange(day * DAY_SECONDS, (day + 1) * DAY_SECONDS, dtype=float)
        levels = [_get_load_level(hour) for hour in hours[24 * day : 24 * (day + 1)]]
        strains = structure.simulate_loads(seconds - seconds[0], levels, rng) @ influence
        strains *= 1 + np.outer(weather.compute_body_temperature(seconds, 3.0) - 10, STIFFENING_PER_KELVIN)
        readings = instrumentation.measure_strains(strains, weather, seconds, rng)
        readings.index = pd.DatetimeIndex(hours[0] + pd.to_timedelta(seconds.astype(int), "s"), name="time")
        write_delivery(Delivery({f"{day:04}": readings}), instrumentation.units, directory)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts.year", description=__doc__)
    add_option = parser.add_argument
    add_option("--days", type=int, default=365, help="default: 365")
    add_option("--reference-days", type=int, default=0, help="state a reference period of this length; default: none")
    add_option("--seed", type=int, default=0, help="default: 0")
    add_option("--processes", type=int, default=1, help="default: 1")
    add_option("--no-estimates", action="store_true", help=f"skip the stages {', '.join(ESTIMATE_STAGES)}")
    add_option("--keep", type=Path, metavar="DIRECTORY", help="keep the fleet and its store in a new directory")
    return parser.parse_args()


def main() -> None:
    """Simulate the record, run the pipeline, and print every alarm and the reasons for the status."""
    arguments = _parse_arguments()
    raise_gc_threshold()
    stages = [name for name in ALL_STAGES if not (arguments.no_estimates and name in ESTIMATE_STAGES)]
    with threadpool_limits(1), nullcontext(arguments.keep) if arguments.keep else create_temporary_directory() as path:
        directory = Path(path)
        write_record(directory, arguments.days, arguments.reference_days, arguments.seed)
        with LocalExecutor(stages, arguments.processes) as executor:
            problems = run_stages(load_context(directory), stages, execute=executor.execute_jobs).problems
        structure = Structure(load_context(directory))
        alarms = describe_alarms(structure)
        reasons = [f"{reason.status}: {reason.text}" for reason in structure.findings().reasons]
    print(*problems, *alarms, *reasons, sep="\n")
    print(f"\nAlarms in {arguments.days} days: {len(alarms)}")


if __name__ == "__main__":
    main()
