import numpy as np
import xarray as xr

from morfast.mesh.members import build_member_coords, compute_station_positions, concatenate_points
from morfast.mesh.topology import build_mesh_coords


def test_cells_join_the_stations_of_one_member_and_skip_a_jump():
    stations = [0, 2.5, 2.5, 5, 4, 0]
    starts = [[0, 0, 0]] * 4 + [[3, 0, 4]] * 2
    ends = [[3, 0, 4]] * 4 + [[3, 0, 0]] * 2
    positions = compute_station_positions(stations, starts, ends)
    mesh = xr.Dataset(coords=build_member_coords([7, 7, 7, 7, 8, 8], stations, positions, "m"))
    assert mesh.point.values.tolist() == ["7:0", "7:2.5", "7:2.5+", "7:5", "8:4", "8:0"]
    assert mesh.cell_nodes.values.tolist() == [[0, 1], [2, 3], [5, 4]]
    np.testing.assert_allclose(mesh.z, [0, 2, 2, 4, 0, 4])
    assert mesh.station.units == mesh.x.units == "m"


def test_members_without_positions_have_no_cells():
    assert set(build_member_coords(["B1", "B1"], [0, 3])) == {"point", "member", "station"}


def test_joints_and_stations_are_concatenated():
    nodes = np.array([[0.0, 0, 0], [4, 0, 0], [0, 3, 0]])
    joint_coords = build_mesh_coords(nodes, [("triangle", np.array([[0, 1, 2]]))]) | {"point": [11, 12, 13]}
    joints = xr.Dataset({"U3": (("event", "point"), [[1.0, 2, 3]], {"units": "mm"})}, joint_coords)
    station_coords = build_member_coords(["B", "B"], [0, 4], nodes[:2], "m")
    stations = xr.Dataset({"P": (("event", "point"), [[5.0, 6]], {"units": "kN"})}, station_coords)
    joined = concatenate_points([joints, stations])
    assert joined.point.values.tolist() == ["11", "12", "13", "B:0", "B:4"]
    assert joined.member.values.tolist() == ["", "", "", "B", "B"]
    assert joined.cell_nodes.values.tolist() == [[0, 1, 2], [3, 4, -1]]
    np.testing.assert_array_equal(joined.P, [[np.nan, np.nan, np.nan, 5, 6]])
    np.testing.assert_array_equal(joined.station, [np.nan, np.nan, np.nan, 0, 4])
    assert (joined.U3.units, joined.P.units, joined.station.units, joined.x.units) == ("mm", "kN", "m", "m")
