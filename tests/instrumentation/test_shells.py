"""Gauges on shells and solids: component names, faces, membrane strain, local axes and the plane of a rosette."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from morfast.errors import InputError
from morfast.mesh.elements import ELEMENT_TYPES
from morfast.mesh.topology import build_mesh_coords

SQUARE = np.array([[0.0, 0], [3, 0], [3, 2], [0, 2]])
DECK = SQUARE @ np.eye(3)[[0, 1]]
WEB = SQUARE @ np.eye(3)[[0, 2]]
DIAPHRAGM = SQUARE @ np.eye(3)[[1, 2]]
QUAD = [("quad", np.array([[0, 1, 2, 3]]))]
TENSOR = np.array([[4.0, 1.5, -2], [1.5, -1, 0.5], [-2, 0.5, 3]])


def create_source(fields, nodes=None, blocks=(), **attributes):
    coords = {} if nodes is None else build_mesh_coords(nodes, blocks)
    shape = (1, 2 if nodes is None else len(nodes))
    return xr.Dataset(
        {name: (("event", "point"), np.full(shape, value, float), attributes) for name, value in fields.items()}, coords
    )


def create_global_tensor():
    return {f"strain_{'xyz'[i]}{'xyz'[j]}": TENSOR[i, j] for i in range(3) for j in range(i, 3)}


def simulate_gauge(snapshots, position=None, **columns):
    location = {"point": 0} if position is None else dict(zip("xyz", position, strict=True))
    readings = morfast.simulate_readings(snapshots, pd.DataFrame([{"channel": "G", **location, **columns}]))
    return readings.to_numpy().squeeze()


def project_tensor(*directions):
    return [np.array(vector) @ TENSOR @ vector / np.dot(vector, vector) for vector in directions]


@pytest.mark.parametrize(
    ("field", "names", "shear_factor"),
    [
        ("LE", ("LE.LE11", "LE.LE22", "LE.LE12"), 2),
        ("LE.LE", ("LE.LE11", "LE.LE22", "LE.LE12"), 2),
        ("E", ("E-E11", "E-E22", "E-E12"), 2),
        ("E_Centroid", ("E_Centroid_e11", "E_Centroid_e22", "E_Centroid_e12"), 2),
        ("E", ("E11", "E22", "G12"), 2),
        ("eps", ("eps_xx", "eps_yy", "gamma_xy"), 2),
        ("ε", ("εx", "εy", "γxy"), 2),
        ("EPEL", ("EPELX", "EPELY", "EPELXY"), 2),
        ("SE", ("SE1", "SE2", "SE3"), 2),
        ("SM", ("SM1", "SM2", "SM3"), 1),
        ("TOSTRAIN", ("TOSTRAIN_EXX", "TOSTRAIN_EYY", "TOSTRAIN_EXY"), 1),
        ("E", ("E_XX", "E_YY", "E_XY"), 1),
        ("solid.el", ("solid.el11", "solid.el22", "solid.el12"), 1),
        ("S", ("S-S11", "S-S22", "S-S12"), 1),
    ],
)
def test_shear_convention_is_recognised_from_the_names(field, names, shear_factor):
    source = create_source(dict(zip(names, (4, -1, 1.5 * shear_factor), strict=True)))
    assert simulate_gauge(source, field=field, direction=45) == pytest.approx(3)


@pytest.mark.parametrize("prefix", ["U_d", "U_u", "U.U", "U"])
def test_vector_components_may_have_an_initial(prefix):
    source = create_source({f"{prefix}{index}": index for index in (1, 2, 3)} | {"U_max": 9})
    assert simulate_gauge(source, field="U", direction="3 0 4") == pytest.approx(3)


def test_single_face_is_not_handed_out_as_another():
    source = create_source({"S11_bottom": 7, "S22_bottom": 1})
    assert simulate_gauge(source, field="S", direction="x", face="bottom") == 7
    assert simulate_gauge(source, field="S11") == 7
    for face in ("top", "middle"):
        with pytest.raises(InputError, match="faces only: bottom"):
            simulate_gauge(source, field="S", direction="x", face=face)
    with pytest.raises(InputError, match="faces only: top, bottom"):
        simulate_gauge(source.assign(S11_top=source.S11_bottom), field="S11")


@pytest.mark.parametrize(
    ("fields", "columns", "expected"),
    [
        ({"strain_xx": -3, "kx": 50}, {"field": "strain", "direction": "x"}, 2),
        ({"eps_x": 9, "eps_y": -3, "ky": 50}, {"field": "ky"}, 2),
        ({"SE1": -3, "SK1": 50}, {"field": "SK1"}, -8),
        ({"SK.SK1": 50}, {"field": "strain", "direction": "x"}, -5),
        ({"SE1": 2, "SE2": 4, "SE3": 6, "SK1": 20, "SK2": 40, "SK3": 40}, {"field": "strain", "direction": 45}, 1),
    ],
)
def test_face_strain_is_the_membrane_strain_plus_the_bending_strain(fields, columns, expected):
    assert simulate_gauge(create_source(fields), face="bottom", thickness=0.2, **columns) == pytest.approx(expected)


def test_membrane_strain_in_a_row_of_its_own_is_added_once():
    sensors = pd.DataFrame(
        {"channel": "G", "field": ["kx", "strain_xx"], "point": 0, "depth": [0.1, None], "weight": 1}
    )
    assert morfast.simulate_readings(create_source({"strain_xx": -3, "kx": 50}), sensors).G[0] == pytest.approx(2)


def test_unit_is_converted_or_refused_without_coordinates():
    source = create_source({"LE.LE11": 3e-5, "S11": 8e6})
    assert simulate_gauge(source, field="LE11", unit="microstrain") == pytest.approx(30)
    with pytest.raises(InputError, match="add a field_unit"):
        simulate_gauge(source, field="S11", unit="MPa")


@pytest.mark.parametrize("name", ["line3", "triangle6", "quad8", "tetra10", "wedge15", "hexahedron20"])
def test_cell_without_midside_values_interpolates_between_its_corners(name):
    element = ELEMENT_TYPES[name]
    nodes = element.reference_nodes @ np.eye(3)[: element.dimension]
    is_corner = np.isin(nodes, (0, 1)).all(axis=1)
    source = create_source({"SX": is_corner * (1 + nodes @ [2, 3, 5])}, nodes, [(name, np.arange(len(nodes))[None])])
    source = source.assign_coords(SX_defined=("point", is_corner))
    target = np.array([0.2, 0.3, 0.1]) * nodes.max(axis=0)
    assert simulate_gauge(source, target) == pytest.approx(1 + target @ [2, 3, 5])
    assert simulate_gauge(source, point=len(nodes) - 1) == pytest.approx(1 + nodes[-1] @ [2, 3, 5])


def test_cloud_is_interpolated_over_midside_nodes_but_not_over_a_region_without_values():
    nodes = np.stack(np.meshgrid(np.arange(21.0), np.arange(5.0)), axis=-1).reshape(-1, 2)
    is_defined = (nodes % 2 == 0).all(axis=1) & (np.abs(nodes[:, 0] - 10) >= 4)
    source = create_source({"SX": is_defined * nodes[:, 0]}, nodes).assign_coords(SX_defined=("point", is_defined))
    assert simulate_gauge(source, (2.6, 1.1, 0)) == pytest.approx(2.6)
    with pytest.raises(InputError, match="no 'SX' at this position"):
        simulate_gauge(source, (10.2, 1.1, 0))


def create_local_tensor(axes):
    local = np.array(axes) @ TENSOR @ np.transpose(axes)
    return {"S11": local[0, 0], "S22": local[1, 1], "S12": local[0, 1]}


@pytest.mark.parametrize(
    ("rule", "nodes", "axes"),
    [
        ("abaqus", WEB, [[1, 0, 0], [0, 0, 1]]),
        ("abaqus", WEB[::-1], [[1, 0, 0], [0, 0, -1]]),
        ("abaqus", DIAPHRAGM, [[0, 0, 1], [0, -1, 0]]),
        ("abaqus", DECK[::-1], [[1, 0, 0], [0, -1, 0]]),
        ("csi", DECK, [[1, 0, 0], [0, 1, 0]]),
        ("csi", WEB[::-1], [[-1, 0, 0], [0, 0, 1]]),
        ("csi", DIAPHRAGM, [[0, 1, 0], [0, 0, 1]]),
        ("midas", np.roll(DECK, -1, axis=0), [[0, 1, 0], [-1, 0, 0]]),
        ("ansys", np.roll(WEB, -1, axis=0), [[0, 0, 1], [-1, 0, 0]]),
    ],
)
def test_global_direction_is_converted_to_the_default_local_axes(rule, nodes, axes):
    source = create_source(create_local_tensor(axes), nodes, QUAD, axes="local", axes_rule=rule)
    direction = nodes.max(axis=0)
    columns = {"field": "S", "direction": " ".join(map(str, direction))}
    expected = project_tensor(direction)[0]
    assert simulate_gauge(source, nodes.mean(axis=0), **columns) == pytest.approx(expected)
    assert simulate_gauge(source.drop_attrs(), field_axes=rule, **columns) == pytest.approx(expected)


def test_local_axes_of_bare_points_are_used_only_where_the_side_of_the_normal_does_not_matter():
    source = create_source({"S11": 8, "S22": -2, "S33": 0, "S12": 1}, WEB, axes="local", axes_rule="abaqus")
    assert simulate_gauge(source, (1, 0, 1), field="S", direction="z") == pytest.approx(-2)
    assert simulate_gauge(source, (1, 0, 1), field="S", direction=45, field_axes="local") == pytest.approx(4)
    with pytest.raises(InputError, match="field_axes"):
        simulate_gauge(source, (1, 0, 1), field="S", direction="1 0 1")
    with pytest.raises(InputError, match="does not lie in the plate"):
        simulate_gauge(source, (1, 0, 1), field="S", direction="y")


@pytest.mark.parametrize(
    ("nodes", "attributes"),
    [
        (WEB, {}),
        (WEB, {"axes": "local", "axes_rule": "unknown"}),
        (WEB, {"axes": "local", "axes_rule": "midas"}),
        (None, {"axes": "local", "axes_rule": "abaqus"}),
    ],
)
def test_undetermined_local_axes_are_rejected(nodes, attributes):
    source = create_source({"S11": 8, "S22": -2, "S33": 0, "S12": 1}, nodes, **attributes)
    assert simulate_gauge(source, field="S22") == -2
    with pytest.raises(InputError, match="field_axes"):
        simulate_gauge(source, field="S", direction="z")


def test_shells_at_a_fold_keep_their_own_values_and_axes():
    blocks = [("quad", np.arange(8).reshape(2, 4))]
    fields = {"S11": 1, "S22": np.repeat([5, 9], 4), "S12": 0}
    source = create_source(fields, np.vstack([DECK, WEB]), blocks, axes="local", axes_rule="abaqus")
    source = source.assign_coords(element=("point", np.repeat(["1", "2"], 4)))
    assert simulate_gauge(source, (1, 0, 0.05), field="S", direction="z") == pytest.approx(9)
    assert simulate_gauge(source, (1, 0.05, 0), field="S", direction="y") == pytest.approx(5)
    assert simulate_gauge(source, point=4, field="S", direction="z") == pytest.approx(9)
    with pytest.raises(InputError, match="differs between the points 0, 4"):
        simulate_gauge(source, (1, 0, 0), field="S22")


@pytest.mark.parametrize("blocks", [QUAD, [("quad", np.array([[3, 2, 1, 0]]))], []], ids=["cell", "reversed", "cloud"])
@pytest.mark.parametrize(
    ("nodes", "direction", "legs"),
    [
        (DECK, "x", [(1, 0, 0), (1, 1, 0), (0, 1, 0)]),
        (WEB, "x", [(1, 0, 0), (1, 0, 1), (0, 0, 1)]),
        (WEB, "z", [(0, 0, 1), (-1, 0, 1), (1, 0, 0)]),
        (DIAPHRAGM, "y", [(0, 1, 0), (0, 1, 1), (0, 0, 1)]),
    ],
)
def test_rosette_lies_in_its_plate(nodes, direction, legs, blocks):
    source = create_source(create_global_tensor(), nodes, blocks)
    columns = {"channel": "a/b/c", "field": "strain", "rosette": "rectangular", "direction": direction}
    np.testing.assert_allclose(simulate_gauge(source, nodes.mean(axis=0), **columns), project_tensor(*legs))


@pytest.mark.parametrize("has_cells", [True, False])
def test_rosette_lies_in_the_outer_face_of_a_solid(has_cells):
    nodes = ELEMENT_TYPES["hexahedron"].reference_nodes
    source = create_source(create_global_tensor(), nodes, [("hexahedron", np.arange(8)[None])] * has_cells)
    columns = {"channel": "a/b", "field": "strain", "rosette": "tee"}
    np.testing.assert_allclose(simulate_gauge(source, (0.4, 1, 0.5), **columns), [4, 3])
    np.testing.assert_allclose(simulate_gauge(source, (0.4, 0.5, 1), **columns), [4, -1])
    with pytest.raises(InputError, match="does not lie in the plate"):
        simulate_gauge(source, (1, 0.4, 0.5), **columns)
