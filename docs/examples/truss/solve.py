"""One of the two Pratt trusses of a single-lane bridge of two spans, solved by CalculiX. Units are kN and m.

`python solve.py` runs `ccx`, and writes three files in the current directory:

    unit_loads.csv   the axial force of each member, for an axle of 1 kN at each panel point
    logger.csv       what the gauges of sensors.csv log while lorries cross
    stresses.csv     the stress in every member during that time, in MPa: the truth
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

PANEL_COUNT = 12
PANEL_LENGTH = 5.0
HEIGHT = 4.5
SUPPORTS = ("L0", "L6", "L12")
MODULUS = 210e6
CHORD_AREA = 90e-4
WEB_AREA = 30e-4
DECK_X = PANEL_LENGTH * np.arange(PANEL_COUNT + 1)

# Each axle's distance behind the first, and its load. These are not the lorries that morfast trains on.
LORRIES = [
    ([0, 5.0], [60, 110]),
    ([0, 1.9, 4.6, 6.0], [70, 70, 90, 90]),
    ([0, 3.7, 9.4, 10.7, 12.0], [65, 115, 75, 75, 75]),
]
SECONDS = 1800
RATE = 10
SPEED = 10.0

JOINTS = {f"L{index}": (x, 0.0) for index, x in enumerate(DECK_X)}
JOINTS |= {f"U{index}": (DECK_X[index], HEIGHT) for index in range(1, PANEL_COUNT)}


def list_members() -> pd.DataFrame:
    """List each member's joints and area, by a name such as L2-L3."""
    rows = [(f"L{index}", f"L{index + 1}", CHORD_AREA) for index in range(PANEL_COUNT)]
    rows += [(f"U{index}", f"U{index + 1}", CHORD_AREA) for index in range(1, PANEL_COUNT - 1)]
    rows += [("L0", "U1", CHORD_AREA), ("U11", "L12", CHORD_AREA)]
    rows += [(f"L{index}", f"U{index}", WEB_AREA) for index in range(1, PANEL_COUNT)]
    rows += [(f"U{index}", f"L{index + 1}", WEB_AREA) for index in (1, 2, 6, 7, 8)]
    rows += [(f"L{index}", f"U{index + 1}", WEB_AREA) for index in (3, 4, 5, 9, 10)]
    return pd.DataFrame(rows, [f"{start}-{end}" for start, end, _ in rows], ["start", "end", "area"])


def solve_stresses(job: str, members: pd.DataFrame, axle_loads: np.ndarray) -> np.ndarray:
    """Run CalculiX with a step for each row of `axle_loads`, (step, panel point). Return kN/m² on (step, member)."""
    nodes = {joint: number for number, joint in enumerate(JOINTS, 1)}
    lines = ["*NODE, NSET=JOINTS", *(f"{nodes[joint]}, {x}, 0, {z}" for joint, (x, z) in JOINTS.items())]
    lines += ["*MATERIAL, NAME=STEEL", "*ELASTIC", f"{MODULUS}, 0.3"]
    for number, (start, end, area) in enumerate(members.itertuples(index=False), 1):
        lines += [f"*ELEMENT, TYPE=T3D2, ELSET=E{number}", f"{number}, {nodes[start]}, {nodes[end]}"]
        lines += [f"*SOLID SECTION, ELSET=E{number}, MATERIAL=STEEL", f"{area:.8g}"]
    lines += ["*ELSET, ELSET=MEMBERS, GENERATE", f"1, {len(members)}"]
    lines += ["*BOUNDARY", "JOINTS, 2, 2", f"{nodes['L0']}, 1, 1", *(f"{nodes[joint]}, 3, 3" for joint in SUPPORTS)]
    for loads in axle_loads:
        # Each of the two trusses carries half of an axle.
        forces = [f"{nodes[f'L{index}']}, 3, {-load / 2:.8g}" for index, load in enumerate(loads)]
        lines += ["*STEP", "*STATIC", "*CLOAD", *forces, "*EL PRINT, ELSET=MEMBERS", "S", "*END STEP"]
    Path(f"{job}.inp").write_text("\n".join(lines) + "\n")
    subprocess.run(["ccx", job], check=True, stdout=subprocess.DEVNULL)

    # A row has the element, the integration point and six components. The trace of a uniaxial stress is its value.
    rows = np.loadtxt(re.findall(r"(?m)^ +\d+ +\d+ .*", Path(f"{job}.dat").read_text()), usecols=(2, 3, 4))
    return rows.sum(axis=1).reshape(len(axle_loads), len(members), -1).mean(axis=2)


def export_unit_loads(members: pd.DataFrame) -> None:
    forces = solve_stresses("unit_loads", members, np.eye(len(DECK_X))) * members.area.to_numpy()
    rows = []
    for case, load_x in enumerate(DECK_X):
        for force, (name, member) in zip(forces[case], members.iterrows(), strict=True):
            ends = JOINTS[member.start], JOINTS[member.end]
            for station, (x, z) in zip((0, np.linalg.norm(np.subtract(*ends))), ends, strict=True):
                rows.append((f"L{case}", load_x, 0, name, station, x, 0, z, force))
    columns = ["case", "load_x", "load_y", "member", "station [m]", "x [m]", "y [m]", "z [m]", "N [kN]"]
    pd.DataFrame(rows, columns=columns).to_csv("unit_loads.csv", index=False, float_format="%.6g")


def distribute_lorry(distances: list[float], loads: list[float]) -> np.ndarray:
    """Return the loads, (frame, panel point), that the stringers pass to the panel points while a lorry crosses."""
    x = np.arange(0, DECK_X[-1] + distances[-1], SPEED / RATE)[:, None] - distances
    shares = (1 - np.abs(x[..., None] - DECK_X) / PANEL_LENGTH).clip(min=0)
    return np.einsum("fa,fap->fp", loads * ((x >= 0) & (x <= DECK_X[-1])), shares)


def log_traffic(members: pd.DataFrame) -> None:
    rng = np.random.default_rng(0)
    crossings = [solve_stresses("lorry", members, distribute_lorry(*lorry)) / 1000 for lorry in LORRIES]
    seconds = np.arange(SECONDS * RATE) / RATE
    stresses = np.zeros((len(seconds), len(members)))
    entries = np.cumsum(2.5 + rng.exponential(20, SECONDS))
    for entry in entries[entries < SECONDS - 10]:
        crossing = crossings[rng.integers(len(LORRIES))]
        first_frame = round(entry * RATE)
        stresses[first_frame : first_frame + len(crossing)] += rng.uniform(0.7, 1.3) * crossing
    times = pd.DatetimeIndex(pd.Timestamp("2026-03-02 08:00") + pd.to_timedelta(seconds, unit="s"), name="time")
    truth = pd.DataFrame(stresses, times, members.index)
    truth.to_csv("stresses.csv", float_format="%.3f")

    logged = {}
    for gauge in pd.read_csv("sensors.csv").itertuples():
        microstrain = 1e9 * truth[gauge.member] / MODULUS
        errors = rng.normal(0, 200) + seconds / 600 + rng.normal(0, gauge.noise, len(times))
        logged[gauge.channel] = microstrain + errors
    pd.DataFrame(logged).to_csv("logger.csv", float_format="%.2f")


if __name__ == "__main__":
    export_unit_loads(list_members())
    log_traffic(list_members())
