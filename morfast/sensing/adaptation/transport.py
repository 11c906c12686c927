"""Step 7, AST: the Bures map from Σ to (I/α + AᵀR⁻¹A)⁻¹, which is applied where the gate is open."""

import numpy as np

GATE_THRESHOLD = np.log(1.25)


def is_gate_open(α_g: np.ndarray) -> np.ndarray:
    """Return whether |log α_g| > log 1.25, that is, whether the scale of operation differs from that of training."""
    return np.abs(np.log(α_g)) > GATE_THRESHOLD


def compute_bures_map(α_v: np.ndarray, ρ: np.ndarray) -> np.ndarray:
    """Compute the diagonal t of the symmetric Bures map, in the eigenbasis of AᵀR⁻¹A.

    Args:
        α_v: The scale of operation.
        ρ: The eigenvalues of AᵀR⁻¹A, which broadcast against `α_v`.
    """
    # t² = α_v (1 + ρ) / (1 + α_v ρ)
    return np.sqrt(α_v * (1 + ρ) / (1 + α_v * ρ))


def transport_samples(samples: np.ndarray, mean: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Apply the Bures map about the samples' mean, which therefore does not change.

    Args:
        samples: The samples in the eigenbasis of AᵀR⁻¹A, shape (..., mode).
        mean: Their mean, which broadcasts against them.
        t: The result of `compute_bures_map`, which broadcasts against them.
    """
    return mean + t * (samples - mean)
