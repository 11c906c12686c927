"""Cases in which the structure changes."""

from dataclasses import replace

import numpy as np

from benchmarks.verdicts.case import Case
from benchmarks.verdicts.fast_site import FastSite
from benchmarks.verdicts.structures.interface import MemberPosition, Weakening
from benchmarks.verdicts.weather import HOUR_SECONDS

REMAINING_STIFFNESSES = (0.7, 0.8)
PERMANENT_CHANGE_RECORD_HOURS = 12
"""A permanent change must outlast congestion, from which its first hours cannot be told apart."""


def simulate_weakened_inner_member(site: FastSite) -> Case:
    """An inner girder, or a zone of the middle span, loses 20-30% of its stiffness."""
    return _weaken_member(site, "inner", site.is_after_onset)


def simulate_weakened_edge_member(site: FastSite) -> Case:
    """An edge girder, a zone of an end span, or a leg loses 20-30% of its stiffness."""
    return _weaken_member(site, "edge", site.is_after_onset)


def simulate_recovering_member(site: FastSite) -> Case:
    """A member loses 20-30% of its stiffness for 50 minutes, as when a crack opens and closes."""
    return _weaken_member(site, "edge" if site.rng.integers(2) else "inner", site.select_interval(50))


def simulate_permanent_step(site: FastSite) -> Case:
    """All gauges keep a sudden set of 20-40% of the limit, as after yielding."""
    site = replace(site, duration_hours=PERMANENT_CHANGE_RECORD_HOURS)
    pattern = site.structure.sample_static_load(site.rng) @ site.influence
    return _add_permanent_strain(site, site.is_after_onset, pattern)


def simulate_rapid_settlement(site: FastSite) -> Case:
    """A pier settles over 1-4 hours, which strains the girder by 20-40% of the limit."""
    site = replace(site, duration_hours=PERMANENT_CHANGE_RECORD_HOURS)
    progress = np.interp(site.seconds - site.onset_seconds, [0, site.rng.uniform(1, 4) * HOUR_SECONDS], [0, 1])
    return _add_permanent_strain(site, progress, site.structure.sample_settlement(site.rng))


def _weaken_member(site: FastSite, position: MemberPosition, rows: np.ndarray) -> Case:
    weakening = Weakening(position, int(site.rng.integers(4)), site.rng.uniform(*REMAINING_STIFFNESSES))
    site.strains[rows] = (site.loads @ site.structure.compute_influence(weakening))[rows]
    return site.create_case()


def _add_permanent_strain(site: FastSite, progress: np.ndarray, pattern: np.ndarray) -> Case:
    peak = site.rng.uniform(0.2, 0.4) * site.limit_microstrain
    site.strains += np.outer(progress, peak * pattern / np.abs(pattern).max())
    return site.create_case()
