"""The position of each field and point in the state vector z, and linear functions of that vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from morfast.schemas.sensors import validate_terms
from morfast.schemas.snapshots import SNAPSHOT_DIMS, list_field_names


class ObservationMatrix(NamedTuple):
    """The linear map H from the state vector to some channels."""

    channels: list[str]
    matrix: sparse.csr_array  # (channel, entry)


@dataclass(frozen=True, eq=False)
class FieldIndex:
    """The layout of the state vector: every point of the first field, then every point of the second, and so on."""

    fields: list[str]
    units: dict[str, str]
    points: np.ndarray  # (point,) labels
    positions: dict[str, np.ndarray]  # those of the coordinates x, y and z that the source has

    @classmethod
    def from_snapshots(cls, snapshots: xr.Dataset) -> Self:
        """Read the fields, units, points and positions of validated snapshots."""
        fields = list_field_names(snapshots)
        units = {name: str(snapshots[name].attrs["units"]) for name in fields if "units" in snapshots[name].attrs}
        axes = [axis for axis in "xyz" if axis in snapshots.coords and snapshots[axis].dims == ("point",)]
        positions = {axis: snapshots[axis].values for axis in axes}
        return cls(fields, units, snapshots["point"].values, positions)

    @property
    def size(self) -> int:
        """The number of entries in the state vector."""
        return len(self.fields) * len(self.points)

    @cached_property
    def coordinates(self) -> xr.Coordinates:
        """The labels and the positions of the points, as xarray coordinates."""
        positions = {axis: ("point", values) for axis, values in self.positions.items()}
        return xr.Coordinates({"point": self.points, **positions})

    def resolve_terms(self, terms: pd.DataFrame) -> pd.DataFrame:
        """Validate a table of channel, field, point and weight, and add each row's index in z as the column `entry`."""
        terms = validate_terms(terms, self._empty_snapshots)
        field_indices = pd.Index(self.fields).get_indexer(terms.field)
        point_indices = self._empty_snapshots.get_index("point").get_indexer(terms.point)
        return terms.assign(entry=field_indices * len(self.points) + point_indices)

    def build_observation_matrix(self, resolved_terms: pd.DataFrame) -> ObservationMatrix:
        """Build H from a result of `resolve_terms`, with the channels in order of first appearance."""
        rows, channels = pd.factorize(resolved_terms.channel)
        weights = resolved_terms.weight.to_numpy(float)
        matrix = sparse.csr_array((weights, (rows, resolved_terms.entry)), shape=(len(channels), self.size))
        return ObservationMatrix(list(channels), matrix)

    @cached_property
    def _empty_snapshots(self) -> xr.Dataset:
        """Snapshots with these fields and points but no events, against which tables are validated."""
        empty_variable = (SNAPSHOT_DIMS, np.empty((0, len(self.points))))
        return xr.Dataset(dict.fromkeys(self.fields, empty_variable), self.coordinates)
