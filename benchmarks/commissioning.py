"""Detection and false-alarm rates of the wiring diagnosis in `morfast check`.

Usage: `python -m benchmarks.commissioning [TRIAL_COUNT]`.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import print_table
from morfast.instrumentation.wiring_diagnosis import WiringFault, diagnose_wiring
from morfast.loads.traffic import DOMAINS, SOURCE_MIX, sample_loadings
from morfast.loads.vehicles import load_vehicle_catalogue
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import compute_fields_at, scale_stiffness
from morfast.structural.plate import UNITS

SNAPSHOT_COUNT = 1000
MIN_READING_COUNT = 500
FIRST_SEED = 1000


class SimulatedInstallation(NamedTuple):
    """The gauges on one structure.

    Attributes:
        modelled: The readings that the source predicts, shape (snapshot, gauge).
        actual: The noise-free readings on the real structure, shape (event, gauge).
        quantity_ids: An identifier of the quantity that each gauge measures, shape (gauge,).
    """

    modelled: np.ndarray
    actual: np.ndarray
    quantity_ids: np.ndarray


class WiringTrialResult(NamedTuple):
    """Whether the diagnosis was exact in each of four cases, and whether any of them named a healthy gauge."""

    no_fault: bool
    sign_fault: bool
    factor_fault: bool
    swap_fault: bool
    has_false_alarm: bool


type InstallationSimulator = Callable[[np.random.Generator], SimulatedInstallation]


def _simulate_deck(rng: np.random.Generator, gauge_count: int, event_count: int = 500) -> SimulatedInstallation:
    """Simulate gauges of four kinds at random positions. The real deck has other stiffnesses and one traffic domain."""
    model = DeckSettings()
    real_deck = scale_stiffness(model, *rng.lognormal(0, 0.12, 3))
    x, y = rng.uniform(0.1, 0.9, (2, gauge_count)) * [[model.span], [model.width]]
    gauged_field_indices = [list(UNITS).index(name) for name in ("w", "kx", "ky", "kxy")]
    field_indices = rng.choice(gauged_field_indices, gauge_count, p=[0.2, 0.5, 0.2, 0.1])

    def simulate_readings(deck: DeckSettings, domain_weights: dict[str, float], count: int) -> np.ndarray:
        loading = sample_loadings([deck.span] * 4, domain_weights, count, rng, load_vehicle_catalogue(deck.traffic))
        return compute_fields_at(deck, loading, x, y)[field_indices, :, np.arange(gauge_count)].T.astype(float)

    modelled = simulate_readings(model, SOURCE_MIX, SNAPSHOT_COUNT)
    domain = str(rng.choice(list(DOMAINS)))
    return SimulatedInstallation(modelled, simulate_readings(real_deck, {domain: 1}, event_count), field_indices)


def _simulate_beam(rng: np.random.Generator, gauge_count: int, event_count: int = 500) -> SimulatedInstallation:
    """Simulate moments along a simple span. The source has one to three loads, and the real beam one at a time."""
    x = (np.arange(gauge_count) + rng.uniform(0.3, 0.7, gauge_count)) / gauge_count

    def simulate_moments(count: int) -> np.ndarray:
        load_positions = rng.uniform(size=(count, 1))
        loads = rng.lognormal(0, 0.4, (count, 1))
        return loads * np.minimum(x * (1 - load_positions), load_positions * (1 - x))

    first_load_moments = simulate_moments(SNAPSHOT_COUNT)
    extra_load_counts = (rng.uniform(size=(2, SNAPSHOT_COUNT, 1)) < 0.3).sum(axis=0)
    modelled = first_load_moments + extra_load_counts * simulate_moments(SNAPSHOT_COUNT)
    return SimulatedInstallation(modelled, simulate_moments(event_count), np.zeros(gauge_count))


def _simulate_tower(rng: np.random.Generator, gauge_count: int) -> SimulatedInstallation:
    """Simulate strains on a cantilever. The source has wind from every side, and the real tower mostly from one."""
    heights = rng.uniform(0, 0.7, gauge_count)
    angles = rng.uniform(0, 2 * np.pi, gauge_count)
    bending_modes = ((1 - heights) ** 2, heights - 0.3)
    directions = (np.cos(angles), np.sin(angles))
    mode_shapes = np.array([direction * mode for direction in directions for mode in bending_modes])
    modelled = (rng.normal(size=(SNAPSHOT_COUNT, 4)) * [1, 0.3, 1, 0.3]) @ mode_shapes
    actual = (rng.normal(size=(SNAPSHOT_COUNT, 4)) * [1, 0.2, 0.4, 0.1]) @ mode_shapes
    return SimulatedInstallation(modelled, actual, np.zeros(gauge_count))


SIMULATORS: dict[str, InstallationSimulator] = {
    "Deck, 12 gauges": partial(_simulate_deck, gauge_count=12),
    "Deck, 40 gauges": partial(_simulate_deck, gauge_count=40),
    "Deck, 20 gauges, 5 load cases": partial(_simulate_deck, gauge_count=20, event_count=5),
    "Beam, 6 gauges": partial(_simulate_beam, gauge_count=6),
    "Tower, 12 gauges": partial(_simulate_tower, gauge_count=12),
}


def _run_trial(installation: SimulatedInstallation, rng: np.random.Generator) -> WiringTrialResult:
    """Inject each kind of fault in turn. Gains have 5% errors, and the noise, which is not stated, is 3%."""
    modelled, actual, quantity_ids = installation
    gauge_count = len(quantity_ids)
    noise_std = 0.03 * np.array([modelled[:, quantity_ids == quantity_id].std() for quantity_id in quantity_ids])
    actual = np.resize(actual, (max(len(actual), MIN_READING_COUNT), gauge_count))
    readings = actual * rng.normal(1, 0.05, gauge_count) + rng.normal(0, noise_std, actual.shape)

    first_gauge, second_gauge = sorted(rng.choice(gauge_count, 2, replace=False).tolist())
    faulty_gauge = rng.choice([first_gauge, second_gauge])
    unit_factor = rng.choice([1e-3, 1e3])
    is_faulty = np.arange(gauge_count) == faulty_gauge
    swapped_order = np.arange(gauge_count)
    swapped_order[[first_gauge, second_gauge]] = [second_gauge, first_gauge]

    def find_faults(values: np.ndarray) -> list[WiringFault]:
        return diagnose_wiring(modelled, values, np.full(gauge_count, np.nan), quantity_ids).faults

    healthy_faults = find_faults(readings)
    sign_faults = find_faults(readings * np.where(is_faulty, -1, 1))
    factor_faults = find_faults(readings * np.where(is_faulty, unit_factor, 1))
    swap_faults = find_faults(readings[:, swapped_order])
    all_faults = [*healthy_faults, *sign_faults, *factor_faults, *swap_faults]
    return WiringTrialResult(
        no_fault=healthy_faults == [],
        sign_fault=sign_faults == [WiringFault("sign", (faulty_gauge,))],
        factor_fault=factor_faults == [WiringFault("factor", (faulty_gauge,), unit_factor)],
        swap_fault=swap_faults == [WiringFault("swap", (first_gauge, second_gauge))],
        has_false_alarm=any(set(fault.gauges) - {first_gauge, second_gauge} for fault in all_faults),
    )


def _count_results(simulate_installation: InstallationSimulator, trial_count: int) -> np.ndarray:
    results = []
    for seed in range(FIRST_SEED, FIRST_SEED + trial_count):
        rng = np.random.default_rng(seed)
        results.append(_run_trial(simulate_installation(rng), rng))
    return np.sum(results, axis=0)


def main() -> None:
    """Print the number of trials with each result, for each installation."""
    trial_count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    header = ["Structure", "No fault: none named", "Sign named", "1,000 named", "Swap named", "A healthy gauge named"]
    rows = ([name, *_count_results(simulator, trial_count)] for name, simulator in SIMULATORS.items())
    print_table(f"Of {trial_count} trials", header, rows)


if __name__ == "__main__":
    main()
