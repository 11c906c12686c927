"""A box girder that is continuous over three spans, solved with Hermite beam elements. Units are kN and m."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.verdicts.structures.interface import (
    SNAPSHOT_COUNT,
    STIFFNESS_LOG_STD,
    VARIANT_COUNT,
    LoadHistory,
    Weakening,
    create_snapshots,
)
from benchmarks.verdicts.structures.road_bridge import CATALOGUE, LANE_COUNT, PATH_OFFSETS_M, RoadBridge
from morfast.loads.traffic import SOURCE_MIX, sample_loadings

SUPPORT_NODES = (0, 20, 44, 64)
NODE_COUNT = SUPPORT_NODES[-1] + 1
FLANGE_DEPTH_M = 1.0
WEAKENED_ELEMENTS = {"inner": (slice(26, 34), slice(30, 38)), "edge": (slice(4, 12), slice(52, 60))}
"""Each zone contains two gauges."""


class Viaduct(RoadBridge):
    """Spans of 30, 36 and 30 m, with three gauges in each and one beside each pier."""

    LIMIT_MICROSTRAIN = 550.0
    ELEMENT_LENGTH_M = 1.5
    BENDING_STIFFNESS_KN_M2 = 2.2e7
    GAUGE_NODES: tuple[int, ...] = (6, 10, 14, 19, 28, 32, 36, 45, 50, 54, 58)
    HOTSPOT_NODES: tuple[int, ...] = (8, 31, 56)
    SOURCE_NODES = tuple(range(NODE_COUNT))

    def __init__(self, rng: np.random.Generator) -> None:
        self.stations = self.ELEMENT_LENGTH_M * np.arange(NODE_COUNT)
        self._stiffnesses = self._sample_stiffnesses(rng)
        self._output_nodes = [*self.GAUGE_NODES, *self.HOTSPOT_NODES]
        self.gauges = pd.DataFrame({"field": "axial", "point": {f"V{node}": node for node in self.GAUGE_NODES}})
        self.hotspots = pd.DataFrame({"field": "axial", "point": {f"weld{node}": node for node in self.HOTSPOT_NODES}})

    def write_source(self, directory: Path) -> dict[str, Any]:
        rng = np.random.default_rng(0)
        lane_lengths = [self.stations[-1]] * LANE_COUNT
        strains = []
        for _ in range(VARIANT_COUNT):
            loading = sample_loadings(lane_lengths, SOURCE_MIX, SNAPSHOT_COUNT // VARIANT_COUNT, rng, CATALOGUE)
            strains.append(self.distribute_axles(loading) @ self._solve_unit_loads(self._sample_stiffnesses(rng)))
        snapshots = create_snapshots(strains, {"point": np.arange(NODE_COUNT), "x": self.stations})
        snapshots.sel(point=list(self.SOURCE_NODES)).to_netcdf(directory / "snapshots.nc")
        return {"snapshots": "snapshots.nc"}

    def compute_influence(self, weakening: Weakening | None = None) -> np.ndarray:
        stiffnesses = self._stiffnesses.copy()
        if weakening:
            stiffnesses[WEAKENED_ELEMENTS[weakening.position][weakening.member_index % 2]] *= weakening.factor
        return self._solve_unit_loads(stiffnesses)[:, self._output_nodes]

    def simulate_single_span_event(self, seconds: np.ndarray, rng: np.random.Generator) -> LoadHistory:
        """Simulate a load, such as a crane's lift, that acts for three seconds at one hot spot and on no other span."""
        forces = np.zeros((len(seconds), *self.load_shape))
        forces[:, 0, 0, rng.choice(self.HOTSPOT_NODES)] = np.interp(seconds, [0, 1.5, 3], [0, 100, 0])
        return forces.reshape(len(seconds), -1)

    def sample_settlement(self, rng: np.random.Generator) -> np.ndarray:
        support_displacements = np.zeros((len(SUPPORT_NODES), 1))
        support_displacements[rng.integers(1, 3)] = 0.01
        strains = self._solve_strains(self._stiffnesses, np.zeros((NODE_COUNT, 1)), support_displacements)
        return strains[0, self._output_nodes]

    def _sample_stiffnesses(self, rng: np.random.Generator) -> np.ndarray:
        span_factors = rng.lognormal(0, STIFFNESS_LOG_STD) * rng.lognormal(0, 0.03, 3)
        return self.BENDING_STIFFNESS_KN_M2 * span_factors.repeat(np.diff(SUPPORT_NODES))

    def _solve_unit_loads(self, stiffnesses: np.ndarray) -> np.ndarray:
        """Return the strains, shape (load, node). The box does not twist, so the paths of a lane are alike."""
        forward = self._solve_strains(stiffnesses, np.eye(NODE_COUNT), np.zeros((len(SUPPORT_NODES), NODE_COUNT)))
        return np.stack([forward, forward[::-1]]).repeat(len(PATH_OFFSETS_M), axis=0).reshape(-1, NODE_COUNT)

    def _solve_strains(self, stiffnesses: np.ndarray, forces: np.ndarray, settlements: np.ndarray) -> np.ndarray:
        """Solve for the strain of the bottom flange.

        Args:
            stiffnesses: The bending stiffness of each element.
            forces: Downward forces, shape (node, case).
            settlements: Downward displacements, shape (support, case).

        Returns:
            Strains in microstrain, shape (case, node).
        """
        h = self.ELEMENT_LENGTH_M
        scales = np.array([1, h, 1, h])
        pattern = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
        element_matrix = pattern * np.outer(scales, scales) / h**3
        matrix = np.zeros((2 * NODE_COUNT, 2 * NODE_COUNT))
        for index, stiffness in enumerate(stiffnesses):
            matrix[2 * index : 2 * index + 4, 2 * index : 2 * index + 4] += stiffness * element_matrix
        fixed = 2 * np.array(SUPPORT_NODES)
        free = np.setdiff1d(np.arange(len(matrix)), fixed)
        displacements = np.zeros((len(matrix), forces.shape[1]))
        displacements[fixed] = settlements
        right_side = -matrix @ displacements
        right_side[::2] += forces
        displacements[free] = np.linalg.solve(matrix[np.ix_(free, free)], right_side[free])
        # The second row of the element matrix gives the sagging curvature at the element's first node.
        curvatures = np.zeros((NODE_COUNT, forces.shape[1]))
        for index in range(NODE_COUNT - 1):
            curvatures[index] = element_matrix[1] @ displacements[2 * index : 2 * index + 4]
        return 1e6 * FLANGE_DEPTH_M * curvatures.T
