"""Frames and trusses are drawn as members, in the report and in the plot of a placement."""

import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image

import morfast
from morfast.assessment.findings import Peak
from morfast.mesh.members import build_member_coords, concatenate_points
from morfast.mesh.topology import build_mesh_coords, extract_mesh
from morfast.queries.geometry import build_geometry
from morfast.report.maps import create_event_maps
from morfast.report.members import divide_members
from morfast.report.placement import plot_placement
from morfast.report.plotly_traces import DIVERGING_COLOUR_SCALE
from morfast.report.view_models import EventView
from morfast.services.placement import build_frame_view
from tests.report.examples import decode_quantised_array

NO_GAUGES = pd.DataFrame(columns=["channel", "point", "x", "y", "z"])
# A tie and two struts, which meet at their ends.
POSITIONS = np.array([[0, 0, 0], [8, 0, 0], [0, 0, 0], [4, 0, 3], [4, 0, 3], [8, 0, 0]], float)
FORCES = np.array([50.0, 50, -50, -50, 0, 0])


def create_truss(positions=POSITIONS):
    coords = build_member_coords(["tie", "tie", "left", "left", "right", "right"], [0, 8, 0, 5, 0, 5], positions, "m")
    forces = np.random.default_rng(0).normal(size=(50, 3)).repeat(2, axis=1)
    return xr.Dataset({"N": (("event", "point"), forces, {"units": "kN"})}, coords)


def draw_event(snapshots, values):
    event = EventView(Peak("H", "", 0, 1, 0, 2), "N", "kN", values, np.abs(values) / 10, 0)
    (figures,) = create_event_maps(build_geometry(extract_mesh(snapshots), NO_GAUGES), [event])
    return figures[0].figure["data"]


def find_line_ends(traces, colour):
    (trace,) = (trace for trace in traces if trace.get("line", {}).get("color") == colour)
    vertices = np.column_stack([decode_quantised_array(trace[axis]) for axis in "xy"])
    return vertices[np.isfinite(vertices[:, 0])].round(2).tolist()


def test_each_member_has_the_colour_of_its_own_force():
    traces = draw_event(create_truss(), FORCES)
    assert all(trace.get("type") != "heatmap" for trace in traces)
    assert find_line_ends(traces, DIVERGING_COLOUR_SCALE[-1][1]) == [[0, 0], [8, 0]]
    assert find_line_ends(traces, DIVERGING_COLOUR_SCALE[0][1]) == [[0, 0], [4, 3]]
    assert find_line_ends(traces, DIVERGING_COLOUR_SCALE[2][1]) == [[4, 3], [8, 0]]


def test_a_gauge_at_a_joint_is_marked_on_its_own_member():
    terms = pd.DataFrame({"channel": ["A", "B"], "point": ["tie:0", "left:0"], "x": 0.0, "y": 0.0, "z": 0.0})
    gauges = build_geometry(extract_mesh(create_truss()), terms).gauges
    np.testing.assert_allclose(gauges, [[2.4, 0, 0], [1.2, 0, 0.9]])


def test_the_pieces_of_a_member_follow_its_field_from_end_to_end():
    pieces = divide_members(POSITIONS, np.array([[0, 1]]), np.arange(6.0))
    np.testing.assert_allclose(pieces.values, np.linspace(0, 1, 8))
    np.testing.assert_allclose(pieces.ends[..., 0], np.arange(8)[:, None] + [0, 1])


def test_beside_a_shell_only_the_cells_that_have_the_field_are_coloured():
    coords = build_mesh_coords(np.array([[0, 0, 0], [8, 0, 0], [4, 0, -2]]), [("triangle", np.array([[0, 1, 2]]))])
    shell = xr.Dataset({"M11": (("event", "point"), np.ones((50, 3)))}, {"point": [1, 2, 3], **coords})
    structure = concatenate_points([create_truss(), shell])
    on_members = draw_event(structure, np.r_[FORCES, np.full(3, np.nan)])
    assert all(trace.get("type") != "heatmap" for trace in on_members)
    assert find_line_ends(on_members, DIVERGING_COLOUR_SCALE[-1][1]) == [[0, 0], [8, 0]]
    on_shell = draw_event(structure, np.r_[np.full(6, np.nan), 7, 7, 7])
    np.testing.assert_allclose(np.nanmin(decode_quantised_array(on_shell[0]["z"])), 7)


def test_members_without_coordinates_are_charted_by_station():
    snapshots = create_truss(None)
    (bars,) = draw_event(snapshots, FORCES)
    assert bars["x"][:3] == ["tie:0", "tie:8", "left:0"]
    assert build_frame_view(snapshots, morfast.place(snapshots, None, 1)) is None


def test_the_plot_of_a_placement_shows_the_members_and_the_chosen_gauges(tmp_path):
    snapshots = create_truss()
    selected = morfast.place(snapshots, None, 2)
    frame = build_frame_view(snapshots, selected)
    assert frame.geometry.segments.tolist() == [[0, 1], [2, 3], [4, 5]]
    assert list(frame.geometry.gauges.index) == list(selected.channel)
    plot_placement(selected.attrs["error"], "field", tmp_path / "placed.png", frame)
    with Image.open(tmp_path / "placed.png") as image:
        lower_half = np.asarray(image.convert("RGB"))[image.height // 2 :]
    assert (lower_half == (230, 159, 0)).all(axis=-1).any()
