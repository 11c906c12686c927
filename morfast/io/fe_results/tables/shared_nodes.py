"""Nodes at which several elements, members or regions each have a value of their own.

A node holds the mean of these values only where the field is continuous. Elsewhere each owner has a point of its own.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.io.fe_results.tables.element_shapes import ElementShapes
from morfast.io.fe_results.tables.geometry import Geometry
from morfast.io.fe_results.tables.keys import (
    CENTRE_LABEL,
    ELEMENT_KIND,
    KeyIndex,
    find_key_indices,
    join_key,
    list_distinct_keys,
    repeat_key,
    split_keys,
)
from morfast.io.fe_results.tables.member_points import ROUNDING_RATIO
from morfast.io.fe_results.tables.owners import ELEMENT_OWNER, MEMBER_OWNER, REGION_OWNER
from morfast.io.fe_results.tables.pivot import RecordsByField, get_attributes, pivot_records
from morfast.io.fe_results.tables.records import FieldRecords
from morfast.mesh.topology import CellBlocks

FEATURE_ANGLE_DEGREES = 20.0
"""Elements whose normals or local axes differ by more than this meet at a fold. It is the default of Abaqus/CAE."""
MAX_SPREAD_RATIO = 0.5
"""A field jumps at a node if its values there spread over more than this fraction of its range, zero included."""

_NO_OWNER = join_key("", "", "", "")


class SplitPoints(NamedTuple):
    """The points that owners have to themselves. They are numbered after the nodes."""

    node_indices: np.ndarray
    owner_labels: np.ndarray
    is_element: np.ndarray
    positions: np.ndarray


class SharedNodes:
    """Pivots the fields whose records have owners. A pair is one owner at one node.

    Attributes:
        node_values: Each field on (event, node), with NaN where it is not continuous.
        split_values: Each field on (event, split point).
        split_points: The points of the owners of every node where a field is not continuous, and of element centres.
        cell_blocks: The cells, as indices among the nodes followed by the split points.
    """

    def __init__(self, records_by_field: RecordsByField, events: KeyIndex, nodes: KeyIndex, geometry: Geometry) -> None:
        owner_columns = {name: list(map(_get_owner_keys, records)) for name, records in records_by_field.items()}
        owner_keys = list_distinct_keys([column for columns in owner_columns.values() for column in columns])
        self._owners = split_keys(owner_keys).set_axis(["kind", "part", "area", "label"], axis=1)
        pair_codes = {
            name: find_key_indices(owner_keys, owner_columns[name]) * len(nodes)
            + find_key_indices(nodes.keys, [part.point_keys for part in records])
            for name, records in records_by_field.items()
        }
        # The pairs of an element keep the order of its rows, which is that of its corners.
        pairs = pd.unique(np.concatenate([pd.unique(codes) for codes in pair_codes.values()]))
        pairs = pd.Index(pairs[np.argsort(pairs // len(nodes), kind="stable")])
        self._pair_owners, self._pair_nodes = np.divmod(pairs.to_numpy(), len(nodes))
        self._node_count = len(nodes)
        self._order = np.argsort(self._pair_nodes, kind="stable")
        self._shared_nodes, self._starts = np.unique(self._pair_nodes[self._order], return_index=True)

        def get_pair_label(pair: int) -> str:
            return f"{nodes.labels[self._pair_nodes[pair]]} of {self._owners.label[self._pair_owners[pair]]}"

        is_required = np.ones(len(pairs), bool)
        pair_values = {
            name: pivot_records(records, events, pairs.get_indexer(pair_codes[name]), is_required, get_pair_label)
            for name, records in records_by_field.items()
        }
        is_centre_node = (nodes.key_parts.iloc[:, -1] == CENTRE_LABEL).to_numpy()
        is_centre = is_centre_node[self._pair_nodes]
        kinds = self._owners.kind.to_numpy()[self._pair_owners]
        self._is_corner = (kinds == ELEMENT_OWNER) & ~is_centre
        positions = geometry.get_positions(nodes.keys)[self._pair_nodes]
        elements, corner_counts = np.unique(self._pair_owners[self._is_corner], return_counts=True)
        shapes = ElementShapes(corner_counts, positions[self._is_corner])

        # Members meet at an angle, and each region of a shell has its own local axes.
        is_separate = (kinds == MEMBER_OWNER) | (self._is_corner & (corner_counts == 2).all())
        is_fold = self._reduce(np.logical_or, is_separate, False) | self._find_turns(shapes.normals, shapes)
        is_local_fold = is_fold | self._reduce(np.logical_or, kinds == REGION_OWNER, False)
        program = next(iter(records_by_field.values()))[0].block.program
        if program == "csi":
            angles = self._owners.area[elements].map(geometry.local_angles).fillna(0).to_numpy(float)
            is_local_fold |= self._find_turns(shapes.compute_csi_axes(angles), shapes)
        elif program == "midas":
            is_local_fold |= self._find_turns(shapes.first_edges, shapes)

        tolerance = ROUNDING_RATIO * max(np.nanmax(np.abs(values)) for values in pair_values.values())
        is_split_node = is_centre_node.copy()
        self.node_values = {}
        for name, values in pair_values.items():
            is_local = get_attributes(records_by_field[name]).get("axes") == "local"
            is_jump = is_centre_node | self._find_jumps(name, values, is_local_fold if is_local else is_fold, tolerance)
            self.node_values[name] = np.where(is_jump, np.nan, self._average(values))
            is_split_node |= is_jump

        is_split = is_split_node[self._pair_nodes] & (kinds != "")
        self.split_values = {name: values[:, is_split] for name, values in pair_values.items()}
        positions[is_centre] = self._locate_centres(geometry, positions)[self._pair_owners[is_centre]]
        self.split_points = SplitPoints(
            node_indices=self._pair_nodes[is_split],
            owner_labels=self._owners.label.to_numpy(str)[self._pair_owners[is_split]],
            is_element=kinds[is_split] == ELEMENT_OWNER,
            positions=positions[is_split],
        )
        pair_points = np.where(is_split, len(nodes) + is_split.cumsum() - 1, self._pair_nodes)
        self.cell_blocks: CellBlocks = shapes.build_cell_blocks(pair_points[self._is_corner])

    def _reduce(self, function: np.ufunc, values: np.ndarray, default: float) -> np.ndarray:
        """Reduce the last axis of `values` from pairs to nodes. A node that has no pair gets `default`."""
        reduced = np.full((*values.shape[:-1], self._node_count), default)
        reduced[..., self._shared_nodes] = function.reduceat(values[..., self._order], self._starts, axis=-1)
        return reduced

    def _measure_spread(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self._reduce(np.fmax, values, 0.0) - self._reduce(np.fmin, values, 0.0))

    def _average(self, values: np.ndarray) -> np.ndarray:
        counts = self._reduce(np.add, (~np.isnan(values[0])).astype(float), 0.0)
        return self._reduce(np.add, np.where(np.isnan(values), 0, values), 0.0) / np.where(counts, counts, np.nan)

    def _find_turns(self, directions: np.ndarray, shapes: ElementShapes) -> np.ndarray:
        """Find the nodes at which the (element, 3) unit `directions` differ by more than the feature angle."""
        pair_directions = np.full((3, len(self._pair_nodes)), np.nan)
        pair_directions[:, self._is_corner] = np.repeat(directions, shapes.corner_counts, axis=0).T
        chords = np.linalg.norm(self._measure_spread(pair_directions), axis=0)
        return chords > 2 * np.sin(np.radians(FEATURE_ANGLE_DEGREES) / 2)

    def _find_jumps(self, name: str, values: np.ndarray, is_fold: np.ndarray, tolerance: float) -> np.ndarray:
        """Find the nodes at which a field on (event, pair) is not continuous, by its root mean square over events."""
        spreads = np.linalg.norm(self._measure_spread(values), axis=0)
        ranges = np.nanmax(values, axis=1, initial=0) - np.nanmin(values, axis=1, initial=0)
        # The angle of a principal direction wraps round, which is no jump.
        is_wide = (spreads > MAX_SPREAD_RATIO * np.linalg.norm(ranges)) & ("ang" not in name.casefold())
        return (spreads > tolerance) & (is_fold | is_wide)

    def _locate_centres(self, geometry: Geometry, positions: np.ndarray) -> np.ndarray:
        """Return the centroid of each owner, from its corners in the results or else from its connectivity."""
        corners = pd.DataFrame(positions[self._is_corner]).groupby(self._pair_owners[self._is_corner])
        centroids = corners.mean(skipna=False).reindex(self._owners.index).to_numpy()
        keys = [join_key(ELEMENT_KIND, "", label) for label in self._owners.label]
        return np.where(np.isnan(centroids), geometry.get_positions(keys), centroids)


def _get_owner_keys(records: FieldRecords) -> pd.Categorical:
    return repeat_key(_NO_OWNER, len(records.rows)) if records.owner_keys is None else records.owner_keys
