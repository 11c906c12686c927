"""Quantities that can be mapped over a structure: a field of the model, or what a hot spot measures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from morfast.mesh.topology import get_positions
from morfast.queries.models import ModelVersion
from morfast.sensing.invariants import FUNCTION_TITLES, find_derived_terms
from morfast.sensing.posterior.derived import DerivedPosterior
from morfast.signals.units import is_convertible_unit

if TYPE_CHECKING:
    from morfast.sensing.posterior.fields import Posterior

MIN_NET_WEIGHT_RATIO = 0.05
"""A hot spot whose weights cancel to less than this fraction is a difference, which no single point has."""
MAX_EXTENT_RATIO = 0.15
"""A hot spot whose points span more of the structure than this, and several cells, is a sum over locations."""


@dataclass(frozen=True)
class FieldQuantity:
    """One function of the fields, which is evaluated at each point.

    Attributes:
        title: Its name for a reader.
        units: Its unit, or "".
        weights: The factor on each field.
        function: A key of `FUNCTIONS`, or "" for the sum of the weighted fields.
        components: For a `function`, the field of each component.
    """

    title: str
    units: str
    weights: Mapping[str, float]
    function: str = ""
    components: Mapping[str, str] = field(default_factory=dict)

    def find_defined_points(self, mesh: xr.Dataset) -> np.ndarray:
        """Flag the points of `mesh` at which every field of the quantity is defined, shape (point,)."""
        masks = [mesh[f"{name}_defined"].values for name in self.weights if f"{name}_defined" in mesh.coords]
        return np.all([np.ones(mesh.sizes["point"], bool), *masks], axis=0)

    def create_posterior(self, posterior: Posterior, point_indices: np.ndarray) -> Posterior | DerivedPosterior:
        """Return the quantity's posterior, whose results are DataArrays with the points as their last dimension.

        Args:
            posterior: The posterior of every field at every point.
            point_indices: The points to evaluate.
        """
        if self.function:
            components = {component: (name, self.weights[name]) for component, name in self.components.items()}
            return DerivedPosterior.from_fields(posterior.isel(point=point_indices), self.function, components)
        points = {"channel": point_indices.astype(str), "point": posterior.field_index.points[point_indices]}
        terms = [pd.DataFrame({**points, "field": name, "weight": weight}) for name, weight in self.weights.items()]
        return posterior.combine_linear(pd.concat(terms, ignore_index=True))

    def decode_moments(self, posterior: Posterior, mesh: xr.Dataset) -> np.ndarray:
        """Decode the mean and the standard deviation, shape (2, frame, point), with NaN at undefined points."""
        point_indices = np.flatnonzero(self.find_defined_points(mesh))
        quantity = self.create_posterior(posterior, point_indices)
        moments = np.full((2, posterior.selection.sizes["time"], mesh.sizes["point"]), np.nan)
        moments[..., point_indices] = [quantity.mean().values, quantity.std().values]
        return moments


def get_field_quantity(model_version: ModelVersion, name: str) -> FieldQuantity:
    """Return the field `name` of a model, in its own unit."""
    return FieldQuantity(name, model_version.model.units.get(name, ""), {name: 1.0})


def get_hotspot_quantity(model_version: ModelVersion, name: str) -> FieldQuantity:
    """Return what the hot spot `name` measures, in its unit, or its main field if it combines several locations."""
    terms = model_version.hotspots[model_version.hotspots.channel == name]
    units = str(model_version.hotspot_table.units[name])
    # The weights that interpolate between points add up to 1, which leaves each field's own factor.
    weights = terms.groupby("field", sort=False).weight.sum()
    if find_derived_terms(terms).any():
        function = terms["function"].iloc[0]
        components = dict(zip(terms.component, terms.field, strict=True))
        return FieldQuantity(FUNCTION_TITLES[function], units, weights.to_dict(), function, components)
    magnitudes = terms.weight.abs().groupby(terms.field, sort=False).sum()
    is_difference = (weights.abs() < MIN_NET_WEIGHT_RATIO * magnitudes).any()
    mesh = model_version.mesh
    if is_difference or "point_units" in mesh.coords or not _is_one_location(mesh, terms):
        return get_field_quantity(model_version, terms.field.iloc[int(terms.weight.abs().argmax())])
    title = _describe_weighted_sum(list(weights.index), model_version.model.units, units)
    return FieldQuantity(title, units, weights.to_dict())


def find_hotspot_point(model_version: ModelVersion, name: str) -> int:
    """Return the index of the point that has the largest weight in the hot spot `name`."""
    terms = model_version.hotspots[model_version.hotspots.channel == name]
    return model_version.mesh.indexes["point"].get_loc(terms.point.iloc[int(terms.weight.abs().argmax())])


def _is_one_location(mesh: xr.Dataset, terms: pd.DataFrame) -> bool:
    indices = mesh.indexes["point"].get_indexer(terms.point.unique())
    if len(indices) == 1 or ("member" in mesh.coords and len(set(mesh["member"].values[indices])) == 1):
        return True
    if "point_node" in mesh.coords:
        nodes = np.unique(mesh["point_node"].values[indices])
        if np.isin(mesh["cell_nodes"].values, nodes).sum(axis=1).max() >= len(nodes):
            return True
    positions = get_positions(mesh)
    if positions is None:
        return False
    extent, structure_extent = (np.linalg.norm(np.ptp(item, axis=0)) for item in (positions[indices], positions))
    return bool(extent <= MAX_EXTENT_RATIO * structure_extent)


def _describe_weighted_sum(fields: list[str], field_units: Mapping[str, str], units: str) -> str:
    field_unit = field_units.get(fields[0], "")
    if len(fields) == 1 and (field_unit == units or not units):
        return fields[0]
    kinds = (kind for kind, unit in (("stress", "MPa"), ("strain", "strain")) if is_convertible_unit(units, unit))
    is_field_itself = len(fields) == 1 and is_convertible_unit(units, "m") and is_convertible_unit(field_unit, "m")
    kind = next(kinds, "response")
    return fields[0] if is_field_itself or fields == [kind] else f"{kind} from {', '.join(fields)}"
