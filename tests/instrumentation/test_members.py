"""Gauges on members read that member's forces, and section properties turn the forces into stress and strain."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from morfast.errors import InputError
from morfast.instrumentation.hotspots import read_hotspots
from morfast.mesh.members import build_member_coords, concatenate_points
from morfast.mesh.point_clouds import locate_in_cloud
from morfast.mesh.point_location import locate_points
from morfast.mesh.topology import build_mesh_coords

# A beam with a jump in shear at x = 2, a post under its end, and a brace that crosses the beam at x = 4.5.
MEMBERS = ["beam"] * 5 + ["post"] * 2 + ["brace"] * 2
STATIONS = [0, 2, 2, 4, 6, 0, 3, 0, 2]
POSITIONS = np.array([[0, 0], [2, 0], [2, 0], [4, 0], [6, 0], [6, -3], [6, 0], [4.5, -1], [4.5, 1]]) @ np.eye(3)[[0, 2]]
FORCES = {
    "P": ([5, 5, 5, 5, 5, -30, -30, 12, 12], "KN"),
    "V2": ([-20, -20, 10, 10, 10, 0, 0, 0, 0], "KN"),
    "M3": ([0, 40, 40, 20, 0, 0, 0, 0, 0], "KN-m"),
}


def create_snapshots(fields, coords):
    variables = {name: (("event", "point"), [values], {"units": unit}) for name, (values, unit) in fields.items()}
    return xr.Dataset(variables, coords).astype(float)


FRAME = create_snapshots(FORCES, build_member_coords(MEMBERS, STATIONS, POSITIONS, "m"))


def simulate_gauge(snapshots, **columns):
    return morfast.simulate_readings(snapshots, pd.DataFrame([{"channel": "G", **columns}])).G.iloc[0]


def test_simulated_readings_follow_the_order_and_units_of_the_table():
    sensors = pd.DataFrame({"channel": ["Z", "A"], "field": "P", "member": ["post", "beam"], "unit": ["N", None]})
    readings = morfast.simulate_readings(FRAME.assign_coords(event=["lorry"]), sensors.assign(check=["yes", "no"]))
    assert list(readings) == ["Z", "A"]
    assert readings.loc["lorry"].tolist() == pytest.approx([-30_000, 5])
    assert readings.attrs["units"] == {"Z": "N", "A": "KN"}


@pytest.mark.parametrize("has_cells", [True, False])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"field": "M3", "x": 1.5, "z": 0}, 30),
        ({"field": "M3", "x": 2, "z": 0}, 40),
        ({"field": "V2", "x": 1.95, "z": 0}, -20),
        ({"field": "V2", "x": 2.05, "z": 0}, 10),
        ({"field": "P", "x": 5.9, "z": -0.02}, 5),
        ({"field": "P", "x": 6, "z": -0.05}, -30),
        ({"field": "P", "x": 6, "z": 0, "member": "post"}, -30),
        ({"field": "M3", "x": 3, "z": -0.6, "member": "beam"}, 30),
        ({"field": "M3", "member": "beam", "station": 5}, 10),
        ({"field": "M3", "member": "beam", "station": "6.002"}, 0),
        ({"field": "V2", "member": "beam", "station": "2-"}, -20),
        ({"field": "V2", "member": "beam", "station": "2+"}, 10),
        ({"field": "V2", "point": "beam:2+"}, 10),
        ({"field": "P", "member": "brace"}, 12),
    ],
)
def test_gauge_reads_its_own_member(columns, expected, has_cells):
    frame = FRAME if has_cells else FRAME.drop_dims(["node", "cell"]).drop_vars("point_node")
    assert simulate_gauge(frame, **columns) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"field": "P", "x": 6, "z": 0}, "members beam, post meet.*`member`"),
        ({"field": "P", "x": 4.5, "z": 0}, "members beam, brace meet"),
        ({"field": "V2", "x": 2, "z": 0}, r"2- or 2\+"),
        ({"field": "V2", "member": "beam", "station": 2}, r"2- or 2\+"),
        ({"field": "M3", "member": "beam"}, "varies along member beam"),
        ({"field": "M3", "member": "beam", "station": 7}, "from 0 to 6"),
        ({"field": "M3", "member": "beam", "x": 6.5, "z": 0}, "from 0 to 6"),
        ({"field": "M3", "member": "beam", "station": "mid"}, "cannot read the station"),
        ({"field": "M3", "member": "post", "x": 1, "z": 0}, "5 away from the member"),
        ({"field": "M3", "member": "girder", "station": 1}, "no member 'girder'"),
        ({"field": "M3", "x": 2, "z": -2}, "off the mesh"),
    ],
)
def test_ambiguous_or_absent_location_is_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        simulate_gauge(FRAME, **columns)


def test_values_of_line_cells_are_rejected_at_a_joint():
    nodes = np.array([[0.0, 0], [4, 0], [4, 3]])
    coords = build_mesh_coords(nodes, [("line", np.array([[0, 1], [1, 2], [2, 0]]))], at_cells=True)
    truss = create_snapshots({"N": ([40, 30, -50], "kN")}, coords)
    assert simulate_gauge(truss, x=3.9, y=0.01) == 40
    with pytest.raises(InputError, match="differs between the points 0, 1"):
        simulate_gauge(truss, x=4, y=0)


def test_station_needs_no_coordinates():
    frame = create_snapshots(FORCES, build_member_coords(MEMBERS, STATIONS))
    assert simulate_gauge(frame, field="M3", member="beam", station=0.5) == pytest.approx(10)


def create_frame_with_joints():
    nodes = POSITIONS[[0, 4]]
    joints = create_snapshots({"U3": ([0, -6], "mm")}, build_mesh_coords(nodes, [("line", np.array([[0, 1]]))]))
    frame = concatenate_points([joints.assign_coords(point=[1, 2]), FRAME])
    return frame.fillna(0).assign_coords({f"{name}_defined": frame[name][0].notnull() for name in frame})


def test_each_field_is_located_among_the_points_that_have_it():
    frame = create_frame_with_joints()
    assert simulate_gauge(frame, field="M3", x=3, z=0) == pytest.approx(30)
    assert simulate_gauge(frame, field="U3", x=2, z=0) == pytest.approx(-2)
    assert simulate_gauge(frame, field="U3", member="beam", station=4) == pytest.approx(-4)
    assert simulate_gauge(frame, field="P", point=1) == pytest.approx(5)
    with pytest.raises(InputError, match="no 'U3' at this position"):
        simulate_gauge(frame, field="U3", member="post", station=1)


def test_member_and_station_are_comments_where_the_source_has_no_members():
    beam = create_snapshots({"M": ([0, 8], "kN*m")}, {"x": ("point", [0.0, 4.0])})
    assert simulate_gauge(beam, x=1, Member="G2", **{"Station (km)": "12+400"}) == pytest.approx(2)


def create_skew_grillage(girder_count, node_count, **extra_fields):
    girders, nodes = np.divmod(np.arange(girder_count * node_count), node_count)
    x = 4.0 * nodes + 2 * girders
    moments = np.where(girders % 2, x, 100)
    return create_snapshots(
        {"My": (moments, "kN*m"), **extra_fields}, {"x": ("point", x), "y": ("point", 1.5 * girders)}
    )


@pytest.mark.parametrize(("girder_count", "node_count"), [(3, 5), (5, 5), (4, 12)])
@pytest.mark.parametrize("x", [7, 8, 9.3, 13])
def test_bare_grillage_is_interpolated_along_its_girders(girder_count, node_count, x):
    grillage = create_skew_grillage(girder_count, node_count)
    assert simulate_gauge(grillage, field="My", x=x, y=1.5) == pytest.approx(x)


def test_member_forces_are_not_interpolated_between_bare_girders():
    grillage = create_skew_grillage(3, 5, N=(np.zeros(15), "kN"))
    assert simulate_gauge(grillage, field="My", x=8, y=1.5) == pytest.approx(8)
    with pytest.raises(InputError, match="no single line of points"):
        simulate_gauge(grillage, field="My", x=7.7, y=0.9)


@pytest.mark.parametrize("jitter", [0, 0.3])
def test_bare_slab_keeps_its_triangles(jitter):
    rng = np.random.default_rng(0)
    nodes = np.stack(np.meshgrid(np.arange(9.0), np.arange(9.0)), axis=-1).reshape(-1, 2)
    slab = xr.Dataset(coords=build_mesh_coords(nodes + rng.uniform(-jitter, jitter, nodes.shape), []))
    targets = rng.integers(4, 28, (100, 3)) * [0.25, 0.25, 0]
    np.testing.assert_array_equal(locate_in_cloud(slab, targets, False).weights, locate_points(slab, targets).weights)


def test_bare_arch_is_interpolated_between_successive_points():
    angles = np.linspace(0, np.pi, 9)
    x, z = np.cos(angles), np.sin(angles)
    arch = create_snapshots({"N": (angles, "kN"), "My": (angles, "kN*m")}, {"x": ("point", x), "z": ("point", z)})
    assert simulate_gauge(arch, field="N", x=x[2:4].mean(), z=z[2:4].mean()) == pytest.approx(angles[2:4].mean())


SECTION = {"section_area": "200 cm2", "inertia_y": "8000 cm4", "inertia_z": "2e7 mm4"}


def create_section_forces(names, units=("kN", "kN*m", "kN*m")):
    fields = {name: ([value] * 2, unit) for name, value, unit in zip(names, (100, 16, 2), units, strict=True)}
    return create_snapshots(fields, build_member_coords([1, 1], [0, 5]))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("P", "M3", "M2"), 5 - 20 - 4),
        (("Axial", "Moment-y", "Moment-z"), 5 - 20 - 4),
        (("SF.SF1", "SM.SM1", "SM.SM2"), 5 + 20 - 4),
        (("N", "My", "Mz"), 5 + 20 - 4),
    ],
)
def test_stress_follows_the_sign_convention_of_the_program(names, expected):
    forces = create_section_forces(names)
    fibre = {"fibre_z": "100 mm", "fibre_y": "0.04 m", **SECTION}
    moduli = {"section_area [cm2]": 200, "section_modulus_y (cm3)": 800, "section_modulus_z": "500 cm3"}
    assert simulate_gauge(forces, field="stress", member=1, **fibre) == pytest.approx(expected)
    assert simulate_gauge(forces, field="stress", member=1, unit="kPa", **moduli) == pytest.approx(1000 * expected)
    strain = simulate_gauge(forces, field="strain", member=1, elastic_modulus="200 GPa", unit="µε", **fibre)
    assert strain == pytest.approx(5 * expected)


def test_field_unit_gives_the_units_of_forces_and_moments():
    forces = create_section_forces(("SF1", "SM1", "SM2"), ("", "", ""))
    columns = {"field": "stress", "member": 1, "section_area": "10 mm2", "section_modulus_y": "-4 mm3"}
    assert simulate_gauge(forces, field_unit="N*mm", **columns) == pytest.approx(10 - 4)
    with pytest.raises(InputError, match="add a field_unit"):
        simulate_gauge(forces, **columns)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"section_area": 200}, "needs its unit"),
        ({"section_area": "200 cm"}, "wrong kind of unit"),
        ({"section_area": "0 cm2"}, "cannot be 0"),
        ({"section_modulus_y": "800 cm3"}, "give the section_area"),
        ({"section_area": "2 cm2", "inertia_y": "9 cm4"}, "either inertia_y and fibre_z"),
        ({"section_area": "2 cm2", "fibre_y": "9 cm"}, "either inertia_z and fibre_y"),
        ({"section_area": "2 cm2", "section_modulus_z": "9 cm3"}, "'M2', which the source lacks"),
        ({"section_area": "2 cm2", "field": "strain"}, "elastic_modulus"),
        ({"section_area": "2 cm2", "field": "M3"}, "`stress` or `strain`"),
        ({"section_area": "2 cm2", "face": "top"}, "leave direction, face"),
    ],
)
def test_incomplete_section_is_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        simulate_gauge(FRAME, **{"field": "stress", "member": "beam", "station": 1, **columns})


def test_hotspot_on_a_member_has_its_position_and_a_fatigue_detail(tmp_path):
    file = tmp_path / "hotspots.csv"
    file.write_text(
        "name,field,member,station,section_area [cm2],section_modulus_y [cm3],detail\nH,stress,beam,3,50,-500,71\n"
    )
    terms, properties = read_hotspots(file, FRAME)
    assert sum(
        row.weight * FRAME[row.field].sel(point=row.point).item() for row in terms.itertuples()
    ) == pytest.approx(61)
    assert properties.loc["H", ["x", "z", "to_mpa"]].tolist() == [3, 0, 1]


def test_section_properties_are_read_with_decimal_commas_and_a_row_of_units(tmp_path):
    file = tmp_path / "sensors.csv"
    file.write_text(
        "channel;field;member;station;section_area;inertia_y;fibre_z\n"
        ";;;m;cm2;cm4;mm\n"
        "G;stress;beam;1,250;12,5;12.500,0;-100,0\n"
    )
    assert morfast.simulate_readings(FRAME, file).G.iloc[0] == pytest.approx(4 + 20)
    file.write_text(file.read_text().replace("12.500,0", "12.500"))
    with pytest.raises(InputError, match=r"line 3: the point in '12\.500' may be"):
        morfast.simulate_readings(FRAME, file)


def test_placed_gauges_are_on_members_and_form_a_valid_sensors_table():
    frame = create_frame_with_joints().isel(event=[0] * 40)
    frame = frame * xr.DataArray(np.random.default_rng(0).normal(size=(40, 11)), dims=("event", "point"))
    candidates = pd.DataFrame(
        {"channel": "S", "field": "stress", "point": "*", "member": ["beam", "post"], "section_area": "50 cm2"}
    )
    selected = morfast.place(frame, candidates, 7)
    assert selected.member.value_counts().to_dict() == {"beam": 5, "post": 2}
    readings = morfast.simulate_readings(frame, selected)
    np.testing.assert_allclose(readings, frame.P.sel(point=selected.point.to_numpy()) / 5)


@pytest.mark.parametrize("area", [200, "200 cm2", "0.02 m2"])
def test_unit_in_a_cell_takes_precedence_over_that_of_its_header(area):
    stress = simulate_gauge(FRAME, field="stress", member="brace", unit="MPa", **{"section_area [cm2]": area})
    assert stress == pytest.approx(12e3 / 0.02 / 1e6)
