"""The table of kinds. The right actions follow from what each kind is, and are never adjusted to a result."""

from collections.abc import Callable
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from benchmarks.verdicts.case import Case
from benchmarks.verdicts.fast_site import FastSite
from benchmarks.verdicts.kinds import damage, gauges, loads, records, slow, vibration
from benchmarks.verdicts.slow_site import SlowSite
from benchmarks.verdicts.structures.deck import GirderDeck
from benchmarks.verdicts.structures.interface import SimulatedStructure
from benchmarks.verdicts.structures.tower import LatticeTower
from benchmarks.verdicts.structures.viaduct import Viaduct
from benchmarks.verdicts.vibration_site import VibrationSite
from morfast.assessment.verdict import Status

STRUCTURE_TYPES: dict[str, type[SimulatedStructure]] = {"deck": GirderDeck, "viaduct": Viaduct, "tower": LatticeTower}
FAST = tuple(STRUCTURE_TYPES)
BRIDGES = ("deck", "viaduct")
SLOW = ("slow",)
VIBRATING = ("vibrating",)

INSPECT = (Status.INSPECT,)
REVIEW = (Status.REVIEW,)
RESTORE = (Status.RESTORE_DATA,)
REPAIR = (Status.REPAIR_GAUGE,)
NOT_EVALUATED = (Status.NOT_EVALUATED,)


class CaseKind(NamedTuple):
    """A kind of case.

    Attributes:
        simulate: Changes a healthy site into a case. Its docstring describes the kind.
        structures: The names of the structures to which it applies.
        right_actions: The statuses that count as right. A harmless kind has none.
    """

    simulate: Callable[[Any], Case]
    structures: tuple[str, ...]
    right_actions: tuple[Status, ...] = ()

    def select_structure(self, seed: int) -> str:
        """Return the structure of a seed. Consecutive seeds take the structures in turn."""
        return self.structures[seed % len(self.structures)]

    def has_stated_reference(self, seed: int) -> bool:
        """Return whether a seed states its reference period. Each structure's seeds do so alternately."""
        return seed // len(self.structures) % 2 == 0


KINDS = {
    "overload": CaseKind(loads.simulate_overload, FAST, REVIEW),
    "overload-one-span": CaseKind(loads.simulate_single_span_overload, ("viaduct",), REVIEW),
    "overload-saturating": CaseKind(loads.simulate_saturating_overload, FAST, REVIEW + NOT_EVALUATED),
    "short-fatigue-life": CaseKind(loads.simulate_short_fatigue_life, BRIDGES, REVIEW),
    "standing-load": CaseKind(loads.simulate_standing_load, FAST, REVIEW + INSPECT),
    "long-congestion": CaseKind(loads.simulate_long_congestion, FAST, REVIEW + INSPECT),
    "permanent-overload": CaseKind(loads.simulate_permanent_overload, FAST, REVIEW + INSPECT),
    "weakened-inner": CaseKind(damage.simulate_weakened_inner_member, BRIDGES, INSPECT),
    "weakened-edge": CaseKind(damage.simulate_weakened_edge_member, FAST, INSPECT),
    "weakened-recovering": CaseKind(damage.simulate_recovering_member, FAST, INSPECT),
    "permanent-step": CaseKind(damage.simulate_permanent_step, BRIDGES, INSPECT),
    "settlement-hours": CaseKind(damage.simulate_rapid_settlement, ("viaduct",), INSPECT),
    "settlement-months": CaseKind(slow.simulate_slow_settlement, SLOW, INSPECT),
    "seized-bearing": CaseKind(slow.simulate_seized_bearings, SLOW, INSPECT),
    "tilting-pier": CaseKind(slow.simulate_tilting_pier, SLOW, INSPECT),
    "uniform-stiffness-loss": CaseKind(vibration.simulate_uniform_stiffness_loss, VIBRATING, INSPECT),
    "gauge-gain-up": CaseKind(gauges.simulate_gain_increase, FAST, REPAIR),
    "gauge-gain-down": CaseKind(gauges.simulate_gain_decrease, FAST, REPAIR),
    "gauge-reversed": CaseKind(gauges.simulate_reversed_gauge, FAST, REPAIR),
    "gauge-gain-drift": CaseKind(gauges.simulate_gain_drift, FAST, REPAIR),
    "gauge-offset-drift": CaseKind(gauges.simulate_offset_drift, FAST, REPAIR),
    "gauge-noisy": CaseKind(gauges.simulate_noisy_gauge, FAST, REPAIR),
    "gauge-stuck": CaseKind(gauges.simulate_stuck_gauge, FAST, REPAIR),
    "gauge-dead": CaseKind(gauges.simulate_dead_gauge, FAST, REPAIR),
    "gauge-debonded": CaseKind(gauges.simulate_debonded_gauge, FAST, REPAIR),
    "gauge-late-faulty": CaseKind(gauges.simulate_late_faulty_gauge, FAST, REPAIR),
    "all-noise": CaseKind(gauges.simulate_disconnected_gauges, FAST, RESTORE + REPAIR + NOT_EVALUATED),
    "all-gains-halved": CaseKind(gauges.simulate_halved_gains, BRIDGES, RESTORE + REPAIR + NOT_EVALUATED),
    "all-gains-reversed": CaseKind(gauges.simulate_reversed_gains, BRIDGES, RESTORE + REPAIR + NOT_EVALUATED),
    "clock-set-back": CaseKind(records.simulate_clock_set_back, FAST, REVIEW + RESTORE),
    "stale-data": CaseKind(records.simulate_stale_data, FAST, RESTORE),
    "long-gap": CaseKind(records.simulate_long_gap, FAST, RESTORE),
    "rate-too-low": CaseKind(loads.simulate_low_sample_rate, BRIDGES, RESTORE + NOT_EVALUATED),
    "lowered-limit": CaseKind(records.simulate_lowered_limit, FAST, REVIEW + NOT_EVALUATED),
    "unassessed-overload": CaseKind(records.simulate_unassessed_overload, FAST, REVIEW + RESTORE + NOT_EVALUATED),
    "nothing": CaseKind(records.simulate_ordinary_service, FAST),
    "heavy-traffic": CaseKind(loads.simulate_heavy_loads, FAST),
    "light-traffic": CaseKind(loads.simulate_light_loads, FAST),
    "quiet-night": CaseKind(loads.simulate_quiet_night, BRIDGES),
    "calm": CaseKind(loads.simulate_calm, ("tower",)),
    "festival": CaseKind(loads.simulate_festival, BRIDGES),
    "moderate-congestion": CaseKind(loads.simulate_moderate_congestion, FAST),
    "sun-and-cloud": CaseKind(loads.simulate_sun_and_cloud, FAST),
    "replaced-gauge": CaseKind(gauges.simulate_replaced_gauge, FAST),
    "spikes": CaseKind(gauges.simulate_electrical_spikes, FAST),
    "short-outage": CaseKind(records.simulate_short_outage, FAST),
    "stray-timestamp": CaseKind(records.simulate_stray_timestamp, FAST),
    "late-files": CaseKind(records.simulate_late_and_duplicate_files, FAST),
    "stronger-excitation": CaseKind(vibration.simulate_stronger_excitation, VIBRATING),
    "seasons": CaseKind(slow.simulate_seasons, SLOW),
    "first-frost": CaseKind(slow.simulate_first_frost, SLOW),
    "replaced-slow-sensor": CaseKind(slow.simulate_replaced_sensor, SLOW),
}


def simulate_case(kind_name: str, seed: int) -> Case:
    """Simulate one case. Each pair of `kind_name` and `seed` has its own structure, loads and weather."""
    kind = KINDS[kind_name]
    rng = np.random.default_rng([crc32(kind_name.encode()), seed])
    has_stated_reference = kind.has_stated_reference(seed)
    if kind.structures == SLOW:
        return kind.simulate(SlowSite(rng, has_stated_reference))
    if kind.structures == VIBRATING:
        return kind.simulate(VibrationSite(rng, has_stated_reference))
    structure = STRUCTURE_TYPES[kind.select_structure(seed)](rng)
    return kind.simulate(FastSite(structure, rng, has_stated_reference))
