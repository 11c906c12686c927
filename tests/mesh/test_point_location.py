"""Point location reproduces polynomials on every element type, and rejects positions off the mesh."""

import numpy as np
import pytest
import xarray as xr

from morfast.mesh.elements import ELEMENT_TYPES
from morfast.mesh.point_location import locate_points
from morfast.mesh.topology import build_mesh_coords, get_positions, triangulate_surface


def create_mesh(nodes, blocks=(), at_cells=False):
    return xr.Dataset(coords=build_mesh_coords(nodes, blocks, at_cells))


def create_grid(*axes):
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])


def interpolate_function(mesh, function, targets):
    """Interpolate a function from the points of the mesh, with NaN for targets that are off the mesh."""
    stencils = locate_points(mesh, targets)
    point_values = function(get_positions(mesh))
    values = (point_values[stencils.point_indices] * stencils.weights).sum(axis=1)
    return np.where(stencils.is_on_mesh, values, np.nan)


def get_x(positions):
    return positions[:, 0]


@pytest.mark.parametrize("name", ELEMENT_TYPES)
def test_element_reproduces_polynomials_of_its_order_under_an_affine_map(name):
    rng = np.random.default_rng(0)
    element = ELEMENT_TYPES[name]
    transform = rng.normal(size=(element.dimension, 3))
    origin = 1000
    nodes = element.reference_nodes[: element.node_count]
    mesh = create_mesh(nodes @ transform + origin, [(name, np.arange(element.node_count)[None])])
    interior = rng.dirichlet(np.ones(element.node_count), 20) @ nodes @ transform + origin
    exterior = np.full((1, element.dimension), -0.2) @ transform + origin
    order = 2 if name[-1].isdigit() else 1

    def evaluate_polynomial(positions):
        return (1 + (positions - origin) @ [1, 2, 3]) ** order

    values = interpolate_function(mesh, evaluate_polynomial, interior)
    np.testing.assert_allclose(values, evaluate_polynomial(interior), atol=1e-6)
    assert not locate_points(mesh, exterior).is_on_mesh.any()


def test_linear_field_is_exact_on_a_distorted_graded_mesh():
    nodes = create_grid(np.geomspace(1, 100, 30), np.linspace(0, 1, 40))
    nodes[:, 1] *= 1 + nodes[:, 0] / 50
    indices = np.arange(1200).reshape(30, 40)
    corners = [indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]]
    mesh = create_mesh(nodes, [("quad", np.stack(corners, axis=-1).reshape(-1, 4))])
    targets = np.random.default_rng(1).uniform([1, 0, 0], [100, 1, 0], (300, 3))
    values = interpolate_function(mesh, lambda positions: positions @ [1, -7, 0], targets)
    np.testing.assert_allclose(values, targets @ [1, -7, 0], atol=1e-6)


def test_triangulated_point_cloud_does_not_span_an_opening():
    nodes = create_grid(np.arange(21.0), np.arange(21.0))
    mesh = create_mesh(nodes[np.abs(nodes - 10).max(axis=1) >= 5])
    values = interpolate_function(mesh, get_x, np.array([[2.5, 3.2, 0], [10, 10, 0], [20.5, 3, 0]]))
    assert values == pytest.approx([2.5, np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    "nodes", [np.outer([0, 3, 1, 2.0], [1, 1, 1]), create_grid(*[np.arange(4.0)] * 3)], ids=["line", "volume"]
)
def test_point_cloud_is_interpolated_in_one_and_three_dimensions(nodes):
    values = interpolate_function(create_mesh(nodes), lambda positions: positions.sum(axis=1), np.full((1, 3), 1.3))
    assert values == pytest.approx([3.9])


def test_cell_values_are_constant_over_their_cell():
    nodes = np.array([[0, 0], [1, 0], [5, 0], [0, 1], [1, 1], [5, 1]])
    mesh = create_mesh(nodes, [("quad", np.array([[0, 1, 4, 3], [1, 2, 5, 4]]))], at_cells=True)
    values = interpolate_function(mesh, get_x, np.array([[0.9, 0.1, 0], [1.1, 0.5, 0]]))
    assert values.tolist() == [0.5, 3]


def test_surface_of_a_solid_excludes_interior_faces():
    nodes = create_grid([0, 1, 2.0], [0, 1], [0, 1])
    hexahedron = np.array([0, 4, 6, 2, 1, 5, 7, 3])
    mesh = create_mesh(nodes, [("hexahedron", np.array([hexahedron, hexahedron + 4]))])
    a, b, c = nodes[triangulate_surface(mesh).T]
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(10)
