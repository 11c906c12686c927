"""A lattice tower under wind, solved as a space truss. Units are kN and m."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

from benchmarks.verdicts.structures.interface import (
    SNAPSHOT_COUNT,
    STIFFNESS_LOG_STD,
    VARIANT_COUNT,
    LoadHistory,
    LoadLevel,
    SimulatedStructure,
    Weakening,
    create_snapshots,
)
from benchmarks.verdicts.weather import simulate_correlated_noise

PANEL_COUNT = 6
PANEL_HEIGHT_M = 20.0
LEG_STIFFNESS_KN = 2.2e6
BRACE_STIFFNESS_KN = 4e5
CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
NODES = np.array(
    [(*(corner * (6 - 0.7 * level)), PANEL_HEIGHT_M * level) for level in range(PANEL_COUNT + 1) for corner in CORNERS]
)
LEGS = [(node, node + 4) for node in range(4 * PANEL_COUNT)]
GAUGED_LEGS = (0, 1, 2, 3, 8, 9, 10, 11)
HOTSPOT_LEGS = (4, 5)

MEAN_FORCES_KN = 4 * (np.arange(1, PANEL_COUNT + 1) / PANEL_COUNT) ** 0.3
"""The force of the ordinary mean wind on each level."""
TURBULENCE_INTENSITY = 0.16
GUST_TIME_SCALE_SECONDS = 15.0
MODE_FREQUENCY_HZ = 0.3
MODE_DAMPING_RATIO = 0.04


class LatticeTower(SimulatedStructure):
    """Four legs with X bracing, 120 m high. Each leg has gauges in the first and third panels."""

    LIMIT_MICROSTRAIN = 170.0

    def __init__(self, rng: np.random.Generator) -> None:
        self._stiffnesses = _sample_stiffnesses(rng)
        self.gauges = pd.DataFrame({"field": "axial", "point": {f"L{leg}": leg for leg in GAUGED_LEGS}})
        self.hotspots = pd.DataFrame({"field": "axial", "point": {f"splice{leg}": leg for leg in HOTSPOT_LEGS}})

    def write_source(self, directory: Path) -> dict[str, Any]:
        rng = np.random.default_rng(0)
        event_count = SNAPSHOT_COUNT // VARIANT_COUNT
        strains = []
        for _ in range(VARIANT_COUNT):
            factors = 2 * rng.normal(size=(event_count, 1, 2)) + rng.normal(size=(event_count, PANEL_COUNT, 2))
            forces = (MEAN_FORCES_KN[:, None] * factors).reshape(event_count, -1)
            strains.append(forces @ _solve_unit_loads(_sample_stiffnesses(rng)))
        centres = NODES[LEGS].mean(axis=1)
        create_snapshots(strains, dict(zip("xyz", centres.T, strict=True))).to_netcdf(directory / "snapshots.nc")
        return {"snapshots": "snapshots.nc"}

    def compute_influence(self, weakening: Weakening | None = None) -> np.ndarray:
        stiffnesses = self._stiffnesses.copy()
        if weakening:
            stiffnesses[weakening.member_index % 4 : 12 : 4] *= weakening.factor
        return _solve_unit_loads(stiffnesses)[:, [*GAUGED_LEGS, *HOTSPOT_LEGS]]

    def simulate_loads(self, seconds: np.ndarray, levels: list[LoadLevel], rng: np.random.Generator) -> LoadHistory:
        step_seconds = seconds[1]
        level_seconds = (np.arange(len(levels)) + 0.5) * seconds[-1] / len(levels)
        pressures = np.interp(seconds, level_seconds, [level.force_factor for level in levels])
        speed_change, veer = simulate_correlated_noise((len(seconds), 2), 2 * 3600 / step_seconds, rng).T
        mean_speeds = np.sqrt(pressures) * np.exp(0.1 * speed_change + 1j * (rng.uniform(0, 2 * np.pi) + 0.25 * veer))

        # Half of the variance of the gusts is common to all levels. Velocities are complex: x + iy.
        shape = (len(seconds), PANEL_COUNT + 1, 2)
        noise = simulate_correlated_noise(shape, GUST_TIME_SCALE_SECONDS / step_seconds, rng) @ [1, 0.75j]
        velocities = mean_speeds[:, None] * (1 + TURBULENCE_INTENSITY * (noise[:, :1] + noise[:, 1:]) / np.sqrt(2))
        forces = _add_first_mode(MEAN_FORCES_KN * np.abs(velocities) * velocities, step_seconds)
        return np.stack([forces.real, forces.imag], axis=2).reshape(len(seconds), -1)

    def simulate_single_event(self, seconds: np.ndarray, rng: np.random.Generator) -> LoadHistory:
        return np.outer(np.exp(-(((seconds - 15) / 4) ** 2)), self.sample_static_load(rng))

    def sample_static_load(self, rng: np.random.Generator) -> np.ndarray:
        angle = rng.uniform(0, 2 * np.pi)
        return np.outer(MEAN_FORCES_KN, [np.cos(angle), np.sin(angle)]).ravel()


def _list_members() -> np.ndarray:
    """List the end nodes of the legs, and then of the diagonals, horizontals and plan braces."""
    braces = []
    for lower, upper in LEGS:
        next_lower = lower - lower % 4 + (lower + 1) % 4
        braces += [(lower, next_lower + 4), (next_lower, upper), (upper, next_lower + 4)]
        if lower % 4 < 2:
            braces.append((upper, upper + 2))
    return np.array(LEGS + braces)


def _sample_stiffnesses(rng: np.random.Generator) -> np.ndarray:
    leg_factor, brace_factor = rng.lognormal(0, STIFFNESS_LOG_STD, 2)
    stiffnesses = np.full(len(_list_members()), BRACE_STIFFNESS_KN * brace_factor)
    stiffnesses[: len(LEGS)] = LEG_STIFFNESS_KN * leg_factor
    return stiffnesses * rng.lognormal(0, 0.02, len(stiffnesses))


def _solve_unit_loads(stiffnesses: np.ndarray) -> np.ndarray:
    """Return the strains in microstrain under a unit force on each level in x and in y, shape (load, leg)."""
    starts, ends = _list_members().T
    vectors = NODES[ends] - NODES[starts]
    lengths = np.linalg.norm(vectors, axis=1)
    gradients = np.zeros((len(lengths), len(NODES), 3))
    gradients[np.arange(len(lengths)), ends] = vectors / lengths[:, None] ** 2
    gradients[np.arange(len(lengths)), starts] = -vectors / lengths[:, None] ** 2
    # The four base nodes are pinned, and a level's force is divided among its four nodes.
    strain_matrix = gradients[:, 4:].reshape(len(lengths), -1)
    forces = np.kron(np.eye(PANEL_COUNT), np.tile(np.eye(3, 2), (4, 1)) / 4)
    displacements = np.linalg.solve(strain_matrix.T * (stiffnesses * lengths) @ strain_matrix, forces)
    return 1e6 * (strain_matrix[: len(LEGS)] @ displacements).T


def _add_first_mode(forces: np.ndarray, step_seconds: float) -> np.ndarray:
    """Add the inertial forces of the first mode to forces of shape (time, level), for levels of equal mass."""
    mode_shape = np.arange(1, PANEL_COUNT + 1) ** 2.0
    mode_shape /= np.linalg.norm(mode_shape)
    omega = 2 * np.pi * MODE_FREQUENCY_HZ
    oscillator = ([omega**2], [1, 2 * MODE_DAMPING_RATIO * omega, omega**2])
    numerator, denominator, _ = signal.cont2discrete(oscillator, step_seconds, method="foh")
    modal_forces = (forces - forces[0]) @ mode_shape
    amplified_forces = signal.lfilter(numerator[0], denominator, modal_forces)
    return forces + np.outer(amplified_forces - modal_forces, mode_shape)
