"""Fatigue damage at hot spots with no gauge, against that of the true series: `python -m benchmarks.fatigue`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import morfast
from benchmarks import print_table
from morfast.assessment.fatigue import FatigueDetail, RainflowAccumulator
from morfast.context import select_structure
from morfast.demo.bridges import BRIDGES, STEEL_MODULUS_GPA, DemoBridge, DemoGauge
from morfast.demo.fleet import write_fleet
from morfast.demo.simulation import OUTAGE_END_FRACTION, OUTAGE_START_FRACTION, simulate_response
from morfast.pipeline.runner import run_stages
from morfast.settings.loading import load_fleet

DURATION_MINUTES = 120
DETAIL = FatigueDetail(hotspot="", category=36, partial_factor=1.35)
WELD_SPAN_FRACTIONS = (0.18, 0.38, 0.44, 0.58, 0.82)


class ManyWeldBridge(DemoBridge):
    """A demo bridge with five hot spots on each girder."""

    @property
    def welds(self) -> list[DemoGauge]:
        """The hot spots."""
        return [
            DemoGauge(f"W{fraction}-{y:.1f}", fraction * self.deck.span, y, "x", self.flange_depth)
            for fraction in WELD_SPAN_FRACTIONS
            for y in self.deck.girder_positions
        ]


def _estimate_damage(bridge: DemoBridge, directory: Path) -> pd.DataFrame:
    """Run the pipeline. Return the median and bounds of each hot spot's damage during the observed time."""
    fleet_file = write_fleet(directory, DURATION_MINUTES, [bridge])
    hotspot_file = directory / bridge.name / "hotspots.csv"
    welds = pd.read_csv(hotspot_file).dropna(subset="detail")
    welds.assign(detail=DETAIL.category, gamma_mf=DETAIL.partial_factor).to_csv(hotspot_file, index=False)
    result = run_stages(select_structure(load_fleet(fleet_file), bridge.name))
    if result.problems:
        raise RuntimeError(result.problems)
    rows = {}
    for fatigue in morfast.open_fleet(fleet_file)[bridge.name].findings().fatigue:
        damage = fatigue.damage
        assert damage is not None, fatigue.not_evaluated
        # The reported damage is corrected for gaps, and the true damage is not.
        rows[fatigue.hotspot] = fatigue.observed * np.array([damage.median, damage.lower, damage.upper])
    return pd.DataFrame.from_dict(rows, orient="index", columns=["median", "lower", "upper"])


def _compute_true_damage(bridge: DemoBridge) -> pd.Series:
    """Compute each hot spot's damage from its true stresses, outside the logger's outage."""
    duration_seconds = 60 * DURATION_MINUTES
    stresses_mpa = simulate_response(bridge, bridge.welds, duration_seconds) * STEEL_MODULUS_GPA / 1000
    seconds = stresses_mpa.index.to_series()
    is_outage = seconds.between(duration_seconds * OUTAGE_START_FRACTION, duration_seconds * OUTAGE_END_FRACTION)
    damage = {}
    for hotspot, stress in stresses_mpa[~is_outage].items():
        accumulator = RainflowAccumulator.from_paths(stress.to_numpy()[None], DETAIL)
        damage[hotspot] = accumulator.close_residue(DETAIL).damage[0, 0]
    return pd.Series(damage)


def _summarise_damage(damage: pd.DataFrame) -> list[object]:
    ratio = damage["median"] / damage["true"]
    coverage = damage["true"].between(damage["lower"], damage["upper"]).mean()
    return [len(damage), ratio.median(), np.median(np.abs(ratio - 1)), coverage]


def main() -> None:
    """Print the accuracy and coverage of the damage estimates on each demo bridge, without its fault."""
    results = {}
    for demo_bridge in BRIDGES:
        # The name seeds the simulation, so the documented figures depend on it.
        name = f"sound-{demo_bridge.name}"
        bridge = ManyWeldBridge(**vars(replace(demo_bridge, name=name, failing_gauge=None, weakened_girder=None)))
        with TemporaryDirectory() as directory:
            damage = _estimate_damage(bridge, Path(directory))
        results[demo_bridge.name] = damage.assign(true=_compute_true_damage(bridge)).query("true > 0")
    results["All"] = pd.concat(results.values())
    header = ["Bridge", "Hot spots", "Median damage over true", "Median error", "90% interval covers"]
    print_table("Fatigue", header, ([name, *_summarise_damage(damage)] for name, damage in results.items()))


if __name__ == "__main__":
    main()
