"""Invariants of vectors and symmetric tensors, and their evaluation for the channels of a table of terms.

Each function f is convex with f(a·T) = a·f(T) for a ≥ 0, so f(A + B) ≤ f(A) + f(B). The smallest principal value is
concave, and reverses that inequality. The assessment relies on this wherever it adds a load to a derived value.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

type Components = Mapping[str, np.ndarray]
"""Arrays of one shape by component: "x" to "z", or those of `TENSOR_COMPONENTS`. An absent component is zero."""

TENSOR_COMPONENTS = ("xx", "yy", "zz", "xy", "yz", "xz")
PLANE_COMPONENTS = ("xx", "yy", "xy")
_LABEL_SEPARATOR = "\x1f"


def compute_magnitude(vector: Components) -> np.ndarray:
    """Compute the Euclidean norm of `vector`."""
    return np.sqrt(sum(np.square(values) for values in vector.values()))


def compute_von_mises(tensor: Components) -> np.ndarray:
    """Compute √(3 J₂) of `tensor`."""
    xx, yy, zz, xy, yz, xz = (tensor.get(name, 0.0) for name in TENSOR_COMPONENTS)
    return np.sqrt(((xx - yy) ** 2 + (yy - zz) ** 2 + (zz - xx) ** 2) / 2 + 3 * (xy**2 + yz**2 + xz**2))


def compute_principal_extremes(tensor: Components) -> tuple[np.ndarray, np.ndarray]:
    """Compute the smallest and the largest eigenvalue of `tensor`, within the plane if it has no other components."""
    if set(tensor) <= set(PLANE_COMPONENTS):
        centre = (tensor["xx"] + tensor["yy"]) / 2
        radius = np.hypot(tensor["xx"] - centre, tensor["xy"])
        return centre - radius, centre + radius
    # The closed form with the Lode angle θ avoids a LAPACK call for each sample. With the deviator s and
    # r = ⅔ √(3 J₂), cos 3θ = 4 det(s) / r³, and the eigenvalues are p + r cos(θ + 2πk/3).
    precise = {name: np.asarray(tensor.get(name, 0.0), float) for name in TENSOR_COMPONENTS}
    xx, yy, zz, xy, yz, xz = precise.values()
    p = (xx + yy + zz) / 3
    r = 2 / 3 * compute_von_mises(precise)
    sx, sy, sz = xx - p, yy - p, zz - p
    determinant = sx * sy * sz + 2 * xy * yz * xz - sx * yz**2 - sy * xz**2 - sz * xy**2
    θ = np.arccos(np.clip(4 * determinant / np.where(r > 0, r, 1) ** 3, -1, 1)) / 3
    return p + r * np.cos(θ + 2 * np.pi / 3), p + r * np.cos(θ)


def compute_tresca(tensor: Components) -> np.ndarray:
    """Compute the largest difference of two principal values of `tensor`, of which a plane tensor has one of zero."""
    smallest, largest = compute_principal_extremes({"zz": np.zeros(()), **tensor})
    return largest - smallest


FUNCTIONS: dict[str, Callable[[Components], np.ndarray]] = {
    "von_mises": compute_von_mises,
    "tresca": compute_tresca,
    "max_shear": lambda tensor: compute_tresca(tensor) / 2,
    "max_principal": lambda tensor: compute_principal_extremes(tensor)[1],
    "min_principal": lambda tensor: compute_principal_extremes(tensor)[0],
    "magnitude": compute_magnitude,
}
"""Stores hold these keys, so they never change."""

FUNCTION_TITLES = {name: name.replace("_", " ") for name in FUNCTIONS} | {"von_mises": "von Mises", "tresca": "Tresca"}


class _ChannelFormula(NamedTuple):
    function: str  # "" for a linear channel
    columns: dict[str, int]  # the index of each component


def find_derived_terms(terms: pd.DataFrame) -> np.ndarray:
    """Flag the rows of `terms` whose channel is a nonlinear function of its components."""
    return (terms["function"] != "").to_numpy() if "function" in terms else np.zeros(len(terms), bool)


@dataclass(frozen=True, eq=False)
class Derivation:
    """Channels as functions of linear components. A linear channel is its own single component.

    Attributes:
        channels: The names of the channels, in order of first appearance.
        component_terms: Linear terms with one channel for each component.
        channel_indices: The index in `channels` of each component, in order of first appearance.
    """

    channels: list[str]
    component_terms: pd.DataFrame
    channel_indices: np.ndarray
    _formulas: list[_ChannelFormula]

    @classmethod
    def from_terms(cls, terms: pd.DataFrame) -> Self:
        """Read `terms`, whose optional columns `function` and `component` are "" in the rows of linear channels."""
        if "function" not in terms:
            terms = terms.assign(function="", component="")
        labels = terms.channel.where(terms.component == "", terms.channel + _LABEL_SEPARATOR + terms.component)
        components = terms[~labels.duplicated().to_numpy()]
        channel_indices, channels = pd.factorize(components.channel)
        formulas: dict[int, _ChannelFormula] = {}
        rows = zip(channel_indices, components["function"], components.component, strict=True)
        for column, (channel_index, function, component) in enumerate(rows):
            formulas.setdefault(channel_index, _ChannelFormula(function, {})).columns[component] = column
        component_terms = terms.drop(columns=["function", "component"]).assign(channel=labels.to_numpy())
        return cls(list(channels), component_terms, channel_indices, list(formulas.values()))

    @property
    def component_labels(self) -> list[str]:
        """The channels of `component_terms`, in order of first appearance."""
        return list(dict.fromkeys(self.component_terms.channel))

    def evaluate_channels(self, component_values: np.ndarray) -> np.ndarray:
        """Compute the channels, shape (..., channel), from `component_values`, shape (..., component)."""
        result = np.empty((*component_values.shape[:-1], len(self.channels)), component_values.dtype)
        for index, (function, columns) in enumerate(self._formulas):
            components = {name: component_values[..., column] for name, column in columns.items()}
            result[..., index] = FUNCTIONS[function](components) if function else components[""]
        return result

    def bound_errors(self, component_values: np.ndarray, component_errors: np.ndarray) -> np.ndarray:
        """Bound the channels' errors to first order, whatever the correlation of the components' errors.

        Args:
            component_values: The components, shape (frame, component).
            component_errors: The standard deviation of their errors, in the same shape.

        Returns:
            The sum over the components of the change that each one's error causes, shape (frame, channel).
        """
        ranks = pd.Series(self.channel_indices).groupby(self.channel_indices).cumcount().to_numpy()
        steps = (ranks == np.unique(ranks)[:, None, None]) * component_errors
        changes = self.evaluate_channels(component_values + steps) - self.evaluate_channels(component_values - steps)
        return np.abs(changes).sum(axis=0) / 2
