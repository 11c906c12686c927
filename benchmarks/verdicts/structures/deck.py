"""A simply supported deck on four girders, solved by morfast's built-in plate."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.verdicts.structures.interface import SNAPSHOT_COUNT, STIFFNESS_LOG_STD, VARIANT_COUNT, Weakening
from benchmarks.verdicts.structures.road_bridge import PATH_OFFSETS_M, RoadBridge
from morfast.loads.traffic import Loading
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import compute_fields_at, scale_stiffness
from morfast.structural.plate import UNITS

DECK_SETTINGS: dict[str, Any] = {"span": 32, "width": 9, "girders": 4, "lanes": 2, "ei": 1.2e7, "grid": [21, 17]}
NOMINAL_DECK = DeckSettings(**DECK_SETTINGS)
FLANGE_DEPTH_M = 1.0
GAUGE_SPAN_FRACTIONS = {"A": 0.3, "B": 0.5, "C": 0.7}
HOTSPOT_SPAN_FRACTION = 0.42
GIRDER_INDICES = {"inner": (1, 2), "edge": (0, 3)}


class GirderDeck(RoadBridge):
    """Three gauges on each girder, and a hot spot on each of the first and the third."""

    LIMIT_MICROSTRAIN = 450.0

    def __init__(self, rng: np.random.Generator) -> None:
        bending, transverse, torsion = rng.lognormal(0, STIFFNESS_LOG_STD, 3)
        girder_factors = bending * rng.lognormal(0, 0.02, 4)
        self._deck = scale_stiffness(NOMINAL_DECK, list(girder_factors), transverse, torsion)
        span = NOMINAL_DECK.span
        girders = dict(enumerate(NOMINAL_DECK.girder_positions, 1))
        self.stations = np.linspace(0, span, 33)
        self.gauges = _create_table(
            {
                f"G{number}{section}": (fraction * span, y)
                for number, y in girders.items()
                for section, fraction in GAUGE_SPAN_FRACTIONS.items()
            }
        )
        self.hotspots = _create_table({f"weld{n}": (HOTSPOT_SPAN_FRACTION * span, girders[n]) for n in (1, 3)})

    def write_source(self, directory: Path) -> dict[str, Any]:
        # The model is trained before any reading exists, so without `rate` each case would train it again.
        return {"deck": DECK_SETTINGS | {"events": SNAPSHOT_COUNT, "variants": VARIANT_COUNT, "rate": 2}}

    def compute_influence(self, weakening: Weakening | None = None) -> np.ndarray:
        girder_factors = [1.0] * 4
        if weakening:
            girder_factors[GIRDER_INDICES[weakening.position][weakening.member_index % 2]] = weakening.factor
        lanes, paths, stations = np.indices(self.load_shape).reshape(3, -1)
        unit_axles = Loading(
            event_count=len(lanes),
            event_indices=np.arange(len(lanes)),
            lane_indices=lanes,
            lateral_offsets=PATH_OFFSETS_M[paths],
            axle_stations=self.stations[stations, None],
            axle_loads=np.ones((len(lanes), 1)),
        )
        outputs = pd.concat([self.gauges, self.hotspots])
        deck = scale_stiffness(self._deck, girder_factors)
        fields = compute_fields_at(deck, unit_axles, outputs.x.to_numpy(), outputs.y.to_numpy())
        return 1e6 * FLANGE_DEPTH_M * fields[list(UNITS).index("kx")].astype(float)


def _create_table(positions: dict[str, tuple[float, float]]) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(positions, orient="index", columns=["x", "y"])
    return table.assign(field="strain", direction="x", depth=FLANGE_DEPTH_M)
