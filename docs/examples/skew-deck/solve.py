"""A skew two-span slab, solved by scikit-fem. It stands in for your FE program and your logger; units are kN and m.

`python solve.py` writes three files in the current directory:

    unit_loads.csv   the response to 1 kN on each node in turn
    logger.csv       what the gauges of sensors.csv log while vehicles cross
    new_loads.nc     the whole field under those vehicles, each solved directly: the truth to score against
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse.linalg import splu
from skfem import Basis, BilinearForm, ElementTriMorley, ElementTriP1, LinearForm, MeshTri
from skfem.helpers import dd, ddot, trace

SPAN = 15.0
WIDTH = 9.0
THICKNESS = 0.8
SKEW = np.tan(np.radians(30))
POISSON = 0.2
D = 34e6 * THICKNESS**3 / (12 * (1 - POISSON**2))
UNITS = {"w": "m", "kx": "1/m", "ky": "1/m", "Mx": "kN*m/m", "My": "kN*m/m"}

# Each axle's distance behind the first, and its load.
VEHICLES = [
    ([0, 2.8], [9, 8]),
    ([0, 5.0], [60, 110]),
    ([0, 1.9, 4.6, 6.0], [70, 70, 90, 90]),
    ([0, 3.7, 9.4, 10.7, 12.0], [65, 115, 75, 75, 75]),
]
SECONDS = 3600
RATE = 2
SPEED = 12.0


class Slab:
    """A Kirchhoff plate of Morley triangles on three skew lines of supports."""

    def __init__(self) -> None:
        square = MeshTri.init_tensor(np.linspace(0, 2 * SPAN, 41), np.linspace(0, WIDTH, 13))
        mesh = MeshTri(np.array([square.p[0] + SKEW * square.p[1], square.p[1]]), square.t)
        self.x, self.y = mesh.p
        self.basis = Basis(mesh, ElementTriMorley())
        supports = self.basis.nodal_dofs[0, np.isin(square.p[0], [0, SPAN, 2 * SPAN])]
        self.free = np.setdiff1d(np.arange(self.basis.N), supports)
        bending = BilinearForm(
            lambda u, v, _: D * ((1 - POISSON) * ddot(dd(u), dd(v)) + POISSON * trace(dd(u)) * trace(dd(v)))
        )
        self.factors = splu(bending.assemble(self.basis)[self.free][:, self.free].tocsc())

    def solve_fields(self, forces: np.ndarray) -> dict[str, np.ndarray]:
        """Each field as (case, node), for forces as (degree of freedom, case). Curvatures are averaged at nodes."""
        u = np.zeros_like(forces)
        u[self.free] = self.factors.solve(forces[self.free])
        linear = self.basis.with_element(ElementTriP1())
        area = LinearForm(lambda v, _: v).assemble(linear)[:, None]
        kx, ky = (
            (BilinearForm(lambda u, v, _, i=i: -dd(u)[i, i] * v).assemble(self.basis, linear) @ u / area).T
            for i in (0, 1)
        )
        w = u[self.basis.nodal_dofs[0]].T
        return dict(zip(UNITS, (w, kx, ky, D * (kx + POISSON * ky), D * (ky + POISSON * kx)), strict=True))


def export_unit_loads(slab: Slab) -> None:
    node_count = len(slab.x)
    fields = slab.solve_fields(np.eye(slab.basis.N)[:, slab.basis.nodal_dofs[0]])
    case, node = np.divmod(np.arange(node_count**2), node_count)
    table = {"case": case + 1, "load_x": slab.x[case], "load_y": slab.y[case]}
    table |= {"node": node + 1, "x": slab.x[node], "y": slab.y[node]}
    table |= {f"{name} [{UNITS[name]}]": values.ravel() for name, values in fields.items()}
    pd.DataFrame(table).to_csv("unit_loads.csv", index=False, float_format="%.6g")


def compute_wheel_forces(slab: Slab, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return forces on (degree of freedom, frame). A vehicle enters each lane about every 12 seconds."""
    forces = np.zeros((slab.basis.N, len(times)))
    for lane_y, forward in ((2.75, True), (6.25, False)):
        for entry in np.cumsum(2 + rng.exponential(10, SECONDS // 10)):
            behind, loads = np.array(VEHICLES[rng.integers(len(VEHICLES))], float)
            loads = loads * rng.uniform(0.7, 1.3)
            y = lane_y + rng.uniform(-0.4, 0.4) + np.array([-1, 1])
            travelled = SPEED * (times[:, None, None] - entry) - behind[:, None] + np.zeros(2)
            x = travelled if forward else 2 * SPAN + SKEW * WIDTH - travelled
            frame, axle, side = np.nonzero((x > SKEW * y) & (x < 2 * SPAN + SKEW * y))
            if frame.size:
                wheels = slab.basis.probes(np.array([x[frame, axle, side], y[side]])).tocoo()
                np.add.at(forces, (wheels.col, frame[wheels.row]), wheels.data * loads[axle[wheels.row]] / 2)
    return forces


def log_traffic(slab: Slab) -> None:
    rng = np.random.default_rng(0)
    seconds = np.arange(SECONDS * RATE) / RATE
    times = pd.Timestamp("2026-03-02 08:00") + pd.to_timedelta(seconds, unit="s")
    forces = compute_wheel_forces(slab, seconds, rng)
    fields = slab.solve_fields(forces)
    logged = {}
    for gauge in pd.read_csv("sensors.csv").itertuples():
        interpolate = slab.basis.with_element(ElementTriP1()).probes(np.array([[gauge.x], [gauge.y]]))
        curvature = (interpolate @ fields[f"k{gauge.direction}"].T)[0]
        strain = 1e6 * curvature * THICKNESS / 2 * (1 if gauge.face == "bottom" else -1)
        logged[gauge.channel] = strain + rng.normal(0, 200) + seconds / 600 + rng.normal(0, gauge.noise, len(times))
    pd.DataFrame(logged, times).to_csv("logger.csv", index_label="time", float_format="%.2f")

    loaded = forces.any(axis=0)
    truth = {name: (("event", "point"), fields[name][loaded].astype("f4"), {"units": UNITS[name]}) for name in UNITS}
    coords = {"point": np.arange(len(slab.x)) + 1, "x": ("point", slab.x), "y": ("point", slab.y)}
    xr.Dataset(truth, coords | {"time": ("event", times[loaded])}).to_netcdf("new_loads.nc")


if __name__ == "__main__":
    slab = Slab()
    export_unit_loads(slab)
    log_traffic(slab)
