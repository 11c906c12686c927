"""The invariants equal those from the eigenvalues, and bound the value of a sum as the assessment assumes."""

import numpy as np
import pytest

from morfast.sensing.invariants import FUNCTIONS, PLANE_COMPONENTS, TENSOR_COMPONENTS


def create_tensors(seed):
    """Create random symmetric matrices, followed by a zero, a hydrostatic and a uniaxial one."""
    matrices = np.random.default_rng(seed).normal(size=(200, 3, 3))
    special = [np.zeros((3, 3)), 5 * np.eye(3), np.diag([-2.0, 0, 0])]
    return np.concatenate([matrices + matrices.swapaxes(1, 2), special])


def split_tensors(tensors, names=TENSOR_COMPONENTS):
    return {name: tensors[:, *map("xyz".index, name)] for name in names}


def test_invariants_equal_those_from_the_eigenvalues():
    tensors = create_tensors(0)
    low, middle, high = np.linalg.eigvalsh(tensors).T
    expected = {
        "von_mises": np.sqrt(((high - middle) ** 2 + (middle - low) ** 2 + (high - low) ** 2) / 2),
        "tresca": high - low,
        "max_shear": (high - low) / 2,
        "max_principal": high,
        "min_principal": low,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(FUNCTIONS[name](split_tensors(tensors)), values, atol=1e-6)


def test_a_plane_tensor_has_in_plane_principal_values_and_a_third_of_zero_for_tresca():
    tensors = create_tensors(1)
    low, high = np.linalg.eigvalsh(tensors[:, :2, :2]).T
    components = split_tensors(tensors, PLANE_COMPONENTS)
    np.testing.assert_allclose(FUNCTIONS["min_principal"](components), low, atol=1e-9)
    np.testing.assert_allclose(FUNCTIONS["max_principal"](components), high, atol=1e-9)
    np.testing.assert_allclose(FUNCTIONS["tresca"](components), high.clip(min=0) - low.clip(max=0), atol=1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_sum_of_two_values_bounds_the_value_of_the_sum(name):
    first, second = create_tensors(2), create_tensors(3)
    values = [FUNCTIONS[name](split_tensors(tensors)) for tensors in (first, second, first + second)]
    sign = -1 if name == "min_principal" else 1
    assert (sign * (values[0] + values[1] - values[2]) > -1e-6).all()
