"""The positions and the connectivity that the tables of a source give, whichever of them hold the results."""

import numpy as np
import pandas as pd

from morfast.errors import InputError
from morfast.io.fe_results.tables.keys import ELEMENT_KIND, KEY_SEPARATOR, get_node_key, join_key
from morfast.io.fe_results.tables.layout import ResultTableLayout
from morfast.signals.units import get_conversion_factor


def format_object_names(layout: ResultTableLayout, columns: list[int]) -> pd.Categorical:
    """Name the member or the element of each row.

    CSI's programs number links and areas apart from frames, so their names start with "link" and "area".

    Args:
        layout: The table.
        columns: The columns that together identify the object.
    """
    is_link = bool(layout.find_columns("link", "linkelem", "linkelement")) or "link" in layout.block.title
    prefix = "link " if is_link else "area " if "area" in layout.block.title else ""
    return layout.join_columns(columns).rename_categories(lambda key: prefix + key.replace(KEY_SEPARATOR, "/"))


class Geometry:
    """The geometry of a source.

    Attributes:
        length_unit: The unit of all positions and stations, or "" if no table states one.
        connectivity: The keys of the nodes of each member or element, by its name.
        local_angles: The angle in degrees by which the local axes of each area object are turned, if it is not zero.
    """

    def __init__(self, layouts: list[ResultTableLayout]) -> None:
        units = (
            layout.parse_column_header(column).unit
            for role in ("x", "y", "z", "station")
            for layout in layouts
            for column in layout.columns_by_role[role]
        )
        self.length_unit = next(filter(None, units), "")
        self.connectivity: dict[str, list[str]] = {}
        self.local_angles: dict[str, float] = {}
        self._coordinates: dict[str, pd.Series] = {}
        for layout in layouts:
            roles = layout.columns_by_role
            if roles["corner"]:
                self._read_connectivity(layout)
            elif "localaxes" in layout.block.title:
                self._read_local_angles(layout)
            elif not roles["station"] and any(roles[axis] for axis in "xyz") and layout.point_keys is not None:
                self.read_coordinates(layout, layout.point_keys)
        self._add_centroids()

    @property
    def axes(self) -> list[str]:
        """The axes, out of x, y and z, that any table has."""
        return sorted(self._coordinates)

    def parse_lengths(self, layout: ResultTableLayout, column: int) -> np.ndarray | None:
        """Parse a `column` of `layout` and convert it to `length_unit`, or return None if it is not numeric."""
        values = layout.parse_numeric_column(column)
        try:
            factor = get_conversion_factor(layout.parse_column_header(column).unit, self.length_unit)
        except InputError as error:
            cause = f"{layout.block.headers[column]!r} changes its unit: {error.cause}"
            raise InputError(cause, layout.block.file) from None
        return None if values is None else values * factor

    def parse_coordinates(self, layout: ResultTableLayout) -> dict[str, np.ndarray]:
        """Return the coordinates of each row of `layout`, by axis."""
        coordinates = {}
        for axis in "xyz":
            if columns := layout.columns_by_role[axis]:
                # SAP2000 lists both local and global coordinates.
                column = max(columns, key=lambda column: "global" in layout.names[column])
                if (values := self.parse_lengths(layout, column)) is not None:
                    coordinates[axis] = values
        return coordinates

    def read_coordinates(self, layout: ResultTableLayout, point_keys: pd.Categorical) -> None:
        """Store each point's coordinates in its first event. For an element, they are the mean over its rows.

        Args:
            layout: The table.
            point_keys: The point of each row.
        """
        codes, first_rows, point_indices = np.unique(point_keys.codes, return_index=True, return_inverse=True)
        event_codes = layout.event_keys.codes
        is_first_event = event_codes == event_codes[first_rows][point_indices]
        point_indices = point_indices[is_first_event]
        for axis, values in self.parse_coordinates(layout).items():
            means = np.bincount(point_indices, values[is_first_event]) / np.bincount(point_indices)
            self._add_coordinate(axis, pd.Series(means, point_keys.categories[codes]))

    def add_positions(self, keys: pd.Index, positions: np.ndarray) -> None:
        """Store the (point, 3) `positions` of the points with these `keys`, unless they are NaN or already known."""
        for axis in self.axes:
            self._add_coordinate(axis, pd.Series(positions[:, "xyz".index(axis)], keys))

    def get_positions(self, keys: pd.Index | list[str]) -> np.ndarray:
        """Return the (point, 3) positions for `keys`, with NaN where unknown and zeros on an axis that no table has."""
        positions = np.full((len(keys), 3), 0.0 if self._coordinates else np.nan)
        for axis, values in self._coordinates.items():
            positions[:, "xyz".index(axis)] = values.reindex(keys)
        return positions

    def _add_coordinate(self, axis: str, values: pd.Series) -> None:
        known = self._coordinates.get(axis)
        if known is None:
            self._coordinates[axis] = values.dropna()
        elif not known.index.equals(values.index):
            self._coordinates[axis] = pd.concat([known, values[known.index.get_indexer(values.index) < 0].dropna()])

    def _read_connectivity(self, layout: ResultTableLayout) -> None:
        roles = layout.columns_by_role
        name_columns = layout.find_columns("uniquename") or roles["member"] or roles["element"] or roles["area"]
        names = format_object_names(layout, name_columns[:1])
        for name, corners in zip(names, layout.join_columns(roles["corner"]), strict=True):
            first, second, *others = corners.split(KEY_SEPARATOR)
            # MIDAS fills the columns that an element does not use with zeros.
            labels = [first, second, *(label for label in others if label != "0")]
            self.connectivity.setdefault(name, [get_node_key(label) for label in labels if label])

    def _read_local_angles(self, layout: ResultTableLayout) -> None:
        name_columns = layout.find_columns("uniquename", "area")
        for column in layout.find_columns("angle"):
            angles = layout.parse_numeric_column(column)
            if name_columns and angles is not None:
                names = layout.join_columns(name_columns[:1])
                self.local_angles |= {name: angle for name, angle in zip(names, angles, strict=True) if angle}

    def _add_centroids(self) -> None:
        if not self.connectivity or not self._coordinates:
            return
        counts = np.array([len(nodes) for nodes in self.connectivity.values()])
        positions = self.get_positions([node for nodes in self.connectivity.values() for node in nodes])
        centroids = np.add.reduceat(positions, counts.cumsum() - counts) / counts[:, None]
        self.add_positions(pd.Index([join_key(ELEMENT_KIND, "", name) for name in self.connectivity]), centroids)
