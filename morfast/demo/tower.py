"""The demo's tower: a rectangular steel tube in turbulent wind, solved in closed form as a uniform cantilever."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.demo.bridges import STEEL_MODULUS_GPA
from morfast.demo.loggers import write_logger_files, write_toa5
from morfast.demo.simulation import REFERENCE_END_FRACTION, add_instrument_effects, format_reference
from morfast.io.tables.writer import write_csv
from morfast.mesh.topology import build_mesh_coords
from morfast.structural.modal_response import ModalSystem, RandomLoad

NAME = "harbour-tower"
SAMPLE_RATE_HZ = 10
NOISE_STD = {"microstrain": 1.0, "m/s^2": 0.002, "degC": 0.02}
THERMOMETER_LAG_HOURS = {"T_air": 0.0, "T_wall": 1.5}

# Lengths are in metres, and forces in newtons.
HEIGHT = 75.0
SIDE_LENGTHS = {"x": 3.0, "y": 2.4}
WALL_THICKNESS = 0.02
MASS_PER_METRE = 2200.0
MODULUS = STEEL_MODULUS_GPA * 1e9
LEVEL_COUNT = 21
CASE_FORCE = 1000.0
LOAD_HEIGHTS = {"low": 30.0, "high": 67.5}
EIGENVALUES = (1.875104, 4.694091, 7.854757)
"""The first roots βL of cos βL · cosh βL = −1."""

DAMPING_RATIO = 0.015
TRUE_FREQUENCY_FACTOR = 0.99
"""The simulated tower's frequencies over those of the model that morfast is given."""
TRUE_WIND_STD = 2.5
"""The standard deviation of the factor on each static case."""


class CantileverResults(NamedTuple):
    """The tower's static cases and mode shapes on (event, point), and its modal parameters."""

    static: xr.Dataset
    shapes: xr.Dataset
    system: ModalSystem


def solve_cantilever() -> CantileverResults:
    """Solve the tower for a force at each of `LOAD_HEIGHTS` along x and y, and for three modes in each direction."""
    coords = _build_mesh()
    z = coords["z"].values
    cases = {}
    modes = []
    for axis, depth in SIDE_LENGTHS.items():
        width = sum(SIDE_LENGTHS.values()) - depth
        EI = MODULUS * WALL_THICKNESS * (depth**3 / 6 + width * depth**2 / 2)
        for label, a in LOAD_HEIGHTS.items():
            # u = P m² (3M − m) / 6EI, where m and M are the smaller and the larger of z and the load's height a.
            deflection = CASE_FORCE * np.minimum(z, a) ** 2 * (3 * np.maximum(z, a) - np.minimum(z, a)) / (6 * EI)
            curvature = CASE_FORCE * (a - z).clip(min=0) / EI
            cases[f"wind_{axis}_{label}"] = _compute_fields(axis, deflection, curvature, coords)
        for βL in EIGENVALUES:
            ω = (βL / HEIGHT) ** 2 * np.sqrt(EI / MASS_PER_METRE)
            # The shapes have ∫φ² dz = L, so a force P at a gives q = P φ(a) / (ω² m L).
            q = [
                (load_axis == axis) * CASE_FORCE * _compute_mode(βL, np.array(a))[0] / (ω**2 * MASS_PER_METRE * HEIGHT)
                for load_axis in SIDE_LENGTHS
                for a in LOAD_HEIGHTS.values()
            ]
            modes.append((ω / (2 * np.pi), q, _compute_fields(axis, *_compute_mode(βL, z), coords)))
    frequencies_hz, coordinates, shapes = zip(*sorted(modes, key=lambda mode: mode[0]), strict=True)
    return CantileverResults(
        xr.concat(list(cases.values()), "event").assign_coords(coords).assign_coords(event=list(cases)),
        xr.concat(shapes, "event").assign_coords(coords).assign_coords(frequency=("event", list(frequencies_hz))),
        ModalSystem(np.array(frequencies_hz), np.full(len(modes), DAMPING_RATIO), np.transpose(coordinates)),
    )


def simulate_tower_response(results: CantileverResults, gauges: pd.DataFrame, duration_seconds: float) -> pd.DataFrame:
    """Simulate the true response to the wind.

    Args:
        results: The result of `solve_cantilever`.
        gauges: The columns channel, field, x, y and z. Each position is a node, and a stress is read as a strain.
        duration_seconds: The length of the record.

    Returns:
        The response in microstrain or m/s², shape (time, gauge), indexed by seconds from the start.
    """
    system = results.system
    true_system = ModalSystem(
        system.frequencies_hz * TRUE_FREQUENCY_FACTOR, system.damping_ratios, system.static_coordinates
    )
    loads = [
        RandomLoad(case_weights[None], np.ones(1), "kaimal", 10.0, TRUE_WIND_STD, 0.0)
        for case_weights in np.eye(results.static.sizes["event"])
    ]
    frame_count = round(duration_seconds * SAMPLE_RATE_HZ)
    weights, _, accelerations = true_system.simulate_weights(
        loads, frame_count, SAMPLE_RATE_HZ, np.random.default_rng(0)
    )
    positions = np.column_stack([results.static[axis].values for axis in "xyz"])
    columns = {}
    for gauge in gauges.itertuples():
        point_index = np.linalg.norm(positions - (gauge.x, gauge.y, gauge.z), axis=1).argmin()
        field = gauge.field.removeprefix("acceleration_")
        basis = np.concatenate([item[field].values[:, point_index] for item in (results.static, results.shapes)])
        columns[gauge.channel] = weights @ basis * 1e12 / MODULUS if field == "stress" else accelerations @ basis
    return pd.DataFrame(columns, np.arange(frame_count) / SAMPLE_RATE_HZ)


def create_tower_sensors() -> pd.DataFrame:
    """Create the table of strain gauges on each face at two levels, a check gauge, and accelerometers at two levels."""
    x, y = SIDE_LENGTHS["x"] / 2, SIDE_LENGTHS["y"] / 2
    faces = {"E": (x, 0), "N": (0, y), "W": (-x, 0), "S": (0, -y)}
    strain = {"field": "stress", "weight": f"{1e6 / MODULUS:.5g} 1/MPa", "unit": "microstrain"}
    rows = [
        {"channel": f"{face}{z:.0f}", "x": position[0], "y": position[1], "z": z, **strain}
        for z in (15, 45)
        for face, position in faces.items()
    ]
    rows.append({"channel": "K1", "x": x, "y": y, "z": 7.5, **strain, "check": "yes"})
    rows.extend(
        {"channel": f"A{axis.upper()}{z}", "x": x, "y": 0, "z": z, "field": f"acceleration_u{axis}", "unit": "m/s^2"}
        for z in (45, 75)
        for axis in SIDE_LENGTHS
    )
    sensors = pd.DataFrame(rows)
    return sensors.assign(noise=sensors.unit.map(NOISE_STD))


def write_tower(directory: Path, end: pd.Timestamp, duration_minutes: float) -> dict[str, dict[str, Any]]:
    """Write the tower's files under the fleet's `directory`, and return its settings by its name.

    Args:
        directory: The fleet's directory.
        end: The end of the record, in UTC.
        duration_minutes: The length of the record.
    """
    start = end - pd.Timedelta(minutes=duration_minutes)
    results = solve_cantilever()
    sensors = create_tower_sensors()
    response = simulate_tower_response(results, sensors, 60 * duration_minutes)
    units = dict(zip(sensors.channel, sensors.unit, strict=True))
    record = add_instrument_effects(NAME, response, units, start, THERMOMETER_LAG_HOURS, NOISE_STD)
    write_logger_files(directory / NAME / "logger", record.readings, record.units, write_toa5, ".dat")
    results.static.to_netcdf(directory / NAME / "static.nc", engine="h5netcdf")
    results.shapes.to_netcdf(directory / NAME / "modes.nc", engine="h5netcdf")
    write_csv(sensors, directory / NAME / "sensors.csv")
    write_csv(_create_hotspot_table(), directory / NAME / "hotspots.csv")
    loads = [
        {"cases": case, "spectrum": "kaimal", "period": [5, 20], "std": [1, 5], "mean": [-3, 3]}
        for case in results.static["event"].values.tolist()
    ]
    source = {"shapes": f"{NAME}/modes.nc", "static": f"{NAME}/static.nc", "damping": DAMPING_RATIO, "records": 12}
    settings = {
        "timezone": "UTC",
        "archives": [f"{NAME}/logger/*.dat"],
        "sensors": f"{NAME}/sensors.csv",
        "source": {"modes": source | {"loads": loads}},
        "training": {"steps": 100},
        "hotspots": f"{NAME}/hotspots.csv",
        "modes": {"window_minutes": 10},
        "reference": format_reference(start, round(REFERENCE_END_FRACTION * duration_minutes)),
    }
    return {NAME: settings}


def _create_hotspot_table() -> pd.DataFrame:
    x, y = SIDE_LENGTHS["x"] / 2, SIDE_LENGTHS["y"] / 2
    weld = {"field": "stress", "y": y, "z": 0, "unit": "MPa", "limit": 150, "limit_on": "live", "detail": 90}
    sway = {"field": "ux", "x": x, "y": 0, "z": HEIGHT, "unit": "mm", "limit": 1000 * HEIGHT / 200, "limit_on": "live"}
    rows = [{"name": "Base weld NE", "x": x, **weld}, {"name": "Base weld NW", "x": -x, **weld}]
    return pd.DataFrame([*rows, {"name": "Top sway", **sway}])


def _build_mesh() -> xr.Coordinates:
    """Build quadrilaterals between the corners and the middles of the faces, at `LEVEL_COUNT` levels."""
    ring = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]) / 2
    levels = np.linspace(0, HEIGHT, LEVEL_COUNT)
    nodes = np.array([(*position, z) for z in levels for position in ring * list(SIDE_LENGTHS.values())])
    indices = np.arange(len(nodes)).reshape(LEVEL_COUNT, len(ring))
    next_indices = np.roll(indices, -1, axis=1)
    quads = np.stack([indices[:-1], next_indices[:-1], next_indices[1:], indices[1:]], axis=-1).reshape(-1, 4)
    mesh = xr.Dataset(coords=build_mesh_coords(nodes, [("quad", quads)]))
    for axis in "xyz":
        mesh[axis].attrs["units"] = "m"
    return mesh.coords


def _compute_mode(βL: float, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute φ = cosh βz − cos βz − σ (sinh βz − sin βz), and its second derivative."""
    β = βL / HEIGHT
    σ = (np.cosh(βL) + np.cos(βL)) / (np.sinh(βL) + np.sin(βL))
    hyperbolic = np.cosh(β * z) - σ * np.sinh(β * z)
    trigonometric = np.cos(β * z) - σ * np.sin(β * z)
    return hyperbolic - trigonometric, β**2 * (hyperbolic + trigonometric)


def _compute_fields(axis: str, deflection: np.ndarray, curvature: np.ndarray, coords: xr.Coordinates) -> xr.Dataset:
    stress = -MODULUS / 1e6 * curvature * coords[axis].values
    displacements = {f"u{name}": ("point", deflection * (name == axis), {"units": "m"}) for name in SIDE_LENGTHS}
    return xr.Dataset({"stress": ("point", stress, {"units": "MPa"}), **displacements})
