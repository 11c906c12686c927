"""AST's map against its matrix definition."""

import numpy as np
from scipy.linalg import sqrtm

from morfast.sensing.adaptation.transport import compute_bures_map
from tests.sensing.cases import create_random_gaussian


def test_the_diagonal_map_equals_the_bures_map():
    A = create_random_gaussian().cross_covariance.T
    α = 3.0
    source_root = sqrtm(np.linalg.inv(np.eye(8) + A.T @ A))
    target_covariance = np.linalg.inv(np.eye(8) / α + A.T @ A)
    inverse_root = np.linalg.inv(source_root)
    expected = inverse_root @ sqrtm(source_root @ target_covariance @ source_root) @ inverse_root
    ρ, E = np.linalg.eigh(A.T @ A)
    np.testing.assert_allclose(E * compute_bures_map(np.array(α), ρ) @ E.T, expected, atol=1e-8)
