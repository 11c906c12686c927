"""Operating regimes and history weights."""

from morfast.regimes.features import BIN_NS, compute_bin_features
from morfast.regimes.fitting import fit_regimes
from morfast.regimes.hsmm import Hsmm, filter_states
from morfast.regimes.weights import compute_weighted_history, weight_history

__all__ = [
    "BIN_NS",
    "Hsmm",
    "compute_bin_features",
    "compute_weighted_history",
    "filter_states",
    "fit_regimes",
    "weight_history",
]
