"""Cases in which the logger's files, its clock or the settings are at fault."""

import numpy as np
import pandas as pd

from benchmarks.verdicts.case import Case, Delivery
from benchmarks.verdicts.fast_site import FastSite
from benchmarks.verdicts.kinds.loads import add_overload
from benchmarks.verdicts.structures.interface import MPA_PER_MICROSTRAIN, LoadLevel
from morfast.pipeline.runner import INGEST_STAGES


def simulate_ordinary_service(site: FastSite) -> Case:
    """Nothing changes."""
    return site.create_case()


def simulate_clock_set_back(site: FastSite) -> Case:
    """After an overload the clock is set back two hours, and the next file repeats the timestamps of the overload."""
    add_overload(site)
    first = site.measure_readings()
    site.strains = site.simulate_loads([LoadLevel()] * site.level_count) @ site.influence
    second = site.measure_readings().iloc[len(first) // 2 :]
    return site.create_staged_case([Delivery({"a": first, "b": second}, tables=site.tables)])


def simulate_stale_data(site: FastSite) -> Case:
    """The logger stopped 2-6 days ago."""
    site.timestamps -= pd.Timedelta(days=int(site.rng.integers(2, 6)))
    return site.create_case()


def simulate_long_gap(site: FastSite) -> Case:
    """No rows are logged for 50-70 minutes of the four hours."""
    return site.create_case(site.measure_readings()[~site.select_interval(site.rng.uniform(50, 70))])


def simulate_short_outage(site: FastSite) -> Case:
    """No rows are logged for 2-10 minutes."""
    return site.create_case(site.measure_readings()[~site.select_interval(site.rng.uniform(2, 10))])


def simulate_lowered_limit(site: FastSite) -> Case:
    """After the run the limit is lowered to 70% of the peak, and no stage runs again."""
    limit_mpa = 0.7 * site.compute_peak(site.strains) * MPA_PER_MICROSTRAIN
    first = Delivery({"a": site.measure_readings()}, tables=site.tables)
    second = Delivery({}, stages=(), tables={"hotspots": site.tables["hotspots"].assign(limit=limit_mpa)})
    return site.create_staged_case([first, second])


def simulate_unassessed_overload(site: FastSite) -> Case:
    """The last file, which holds an overload, is ingested but not assessed."""
    site.onset_seconds = site.seconds[-1] - 600
    site.is_after_onset = site.seconds >= site.onset_seconds
    add_overload(site)
    readings = site.measure_readings()
    is_late = site.seconds > site.seconds[-1] - 1200
    first = Delivery({"a": readings[~is_late]}, tables=site.tables)
    return site.create_staged_case([first, Delivery({"b": readings[is_late]}, INGEST_STAGES)])


def simulate_stray_timestamp(site: FastSite) -> Case:
    """One row is dated 1970, 2000 or 2099."""
    readings = site.measure_readings()
    timestamps = site.timestamps.to_numpy().copy()
    timestamps[site.rng.integers(len(timestamps))] = np.datetime64(str(site.rng.choice([1970, 2000, 2099])))
    return site.create_case(readings.set_axis(pd.DatetimeIndex(timestamps, name="time")))


def simulate_late_and_duplicate_files(site: FastSite) -> Case:
    """A file of ten minutes arrives after the run that covers it, together with a second copy of the last hour."""
    readings = site.measure_readings()
    is_late = site.select_interval(10)
    files = {"a": readings[~site.is_after_onset], "c": readings[site.is_after_onset & ~is_late]}
    late_files = {"b": readings[is_late], "d": readings.iloc[-len(readings) // 4 :]}
    return site.create_staged_case([Delivery(files, tables=site.tables), Delivery(late_files)])
