"""Tests of the rasteriser and of the event maps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from morfast.assessment.findings import Peak
from morfast.report.maps import create_event_maps
from morfast.report.raster import rasterise_mesh
from morfast.report.view_models import EventView, GeometryView
from tests.report.examples import create_plate_mesh, decode_quantised_array


def compute_pixel_coordinates(raster):
    """Return the x and the y coordinate of every pixel."""
    rows, columns = np.indices(raster.weights.shape[:2])
    return raster.origin[0] + columns * raster.pixel_size, raster.origin[1] + rows * raster.pixel_size


def create_maps(positions, cells, values):
    """Create the figures of one event whose mean is `values`, on triangles or segments with no gauges."""
    gauges = pd.DataFrame(columns=["x", "y", "z"], dtype=float)
    geometry = GeometryView(np.arange(len(values)), positions, cells, gauges)
    if cells.shape[1] == 2:
        geometry = replace(geometry, cells=np.empty((0, 3), int), segments=cells)
    event = EventView(Peak("H", "", 0, 1, 0, 2), "f", "", values, np.ones(len(values)), 0)
    (figures,) = create_event_maps(geometry, [event])
    return figures


def test_a_linear_field_is_interpolated_exactly_and_an_opening_stays_empty():
    positions, triangles = create_plate_mesh()
    is_in_opening = (np.abs(positions[triangles].mean(axis=1) - [16, 8, 0]) < 4).all(axis=1)
    raster = rasterise_mesh(positions, triangles[~is_in_opening])
    image = raster.interpolate_values(positions @ [2, -3, 0])
    x, y = compute_pixel_coordinates(raster)
    assert np.isnan(image[(abs(x - 16) < 3.5) & (abs(y - 8) < 3.5)]).all()
    is_solid = (x > 0.5) & (x < 11.5) & (y > 0.5) & (y < 15.5)
    assert image[is_solid] == pytest.approx((2 * x - 3 * y)[is_solid], abs=4 * raster.pixel_size)


def test_the_nearer_surface_hides_the_farther():
    lower_positions, triangles = create_plate_mesh(3, 3)
    positions = np.concatenate([lower_positions + np.array([0, 0, 1]), lower_positions])
    cells = np.concatenate([triangles, triangles + len(lower_positions)])
    heights = rasterise_mesh(positions, cells).interpolate_values(positions[:, 2])
    assert heights[np.isfinite(heights)] == pytest.approx(1)


@pytest.mark.parametrize(("rise", "expected_figure_count"), [(0, 2), (0.5, 4), (20, 4)])
@pytest.mark.parametrize("cell_type", ["triangle", "member", "none"])
def test_a_structure_is_drawn_from_two_viewpoints_unless_it_is_planar(
    rise, expected_figure_count, cell_type, monkeypatch
):
    monkeypatch.setattr("morfast.report.maps.MAX_LINE_SEGMENTS", 10)
    positions, triangles = create_plate_mesh(9, 5)
    positions[:, 2] = rise * np.sin(positions[:, 0] / 10)
    cells = {"triangle": triangles, "member": triangles[:, :2], "none": triangles[:0]}[cell_type]
    maps = create_maps(positions, cells, positions[:, 0])
    assert len(maps) == expected_figure_count
    image = decode_quantised_array(maps[0].figure["data"][0]["z"])
    assert (np.nanmin(image), np.nanmax(image)) == pytest.approx((0, 32), abs=0.5)


@pytest.mark.parametrize("has_positions", [True, False])
def test_a_long_profile_is_decimated_without_losing_its_peak(has_positions):
    values = np.zeros(50_000)
    values[12_345] = -7
    positions = np.linspace([0, 0, 0], [0, 0, 90], len(values)) if has_positions else None
    (profile,) = create_maps(positions, np.empty((0, 2), int), values)
    plotted_values = decode_quantised_array(profile.figure["data"][1]["y"])
    assert len(plotted_values) <= 1000
    assert plotted_values.min() == -7
