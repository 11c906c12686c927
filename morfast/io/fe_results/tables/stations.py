"""The rows of a table of member results as stations: a member, a distance along it, and a side of a jump."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.io.fe_results.tables.geometry import Geometry, format_object_names
from morfast.io.fe_results.tables.keys import STATION_KIND, get_node_key, join_key
from morfast.io.fe_results.tables.layout import MEMBER_END_PATTERN, ResultTableLayout
from morfast.mesh.members import compute_station_positions

LENGTH_TOLERANCE = 1e-2
"""The fraction of a member's length by which a station may pass its end, or a node may lie off its axis."""


class _MemberEnds(NamedTuple):
    """The positions of the ends of each member, shape (member, 3), and its length. They are NaN where unknown."""

    starts: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray


def build_station_keys(layout: ResultTableLayout, geometry: Geometry, rows: np.ndarray) -> pd.Categorical | None:
    """Identify the station of each row, and store the stations' positions in `geometry`.

    Args:
        layout: The table.
        geometry: The geometry of the source.
        rows: The rows that are states of the structure. Only among these does a repeated station mark a jump.

    Returns:
        The point key of every row, or None if the table does not give positions along members.

    Raises:
        InputError: If a member or a station is missing.
    """
    roles = layout.columns_by_role
    if not roles["member"]:
        return None
    members = format_object_names(layout, roles["member"])
    is_link_table = layout.block.program == "csi" and roles["node"] and members[0].startswith("link ")
    if roles["station"]:
        stations = geometry.parse_lengths(layout, roles["station"][0])
        layout.require_cells([*roles["member"], roles["station"][0]])
        if stations is None or not np.isfinite(stations).all():
            row = 0 if stations is None else int(np.isfinite(stations).argmin())
            raise layout.block.create_error(row, "station is not a number; give the distance from the member's start")
    elif roles["end"] or is_link_table:
        layout.require_cells([*roles["member"], *roles["end"]])
        parse_fractions = _parse_end_fractions if roles["end"] else _parse_joint_fractions
        return build_fraction_keys(geometry, members, parse_fractions(layout, geometry, members))
    elif (stations := _measure_stations(layout, geometry, members)) is None:
        return None
    keys = _join_keys(geometry, members, stations, _number_sides(layout, members, stations, rows))
    geometry.read_coordinates(layout, keys)
    return keys


def build_fraction_keys(geometry: Geometry, members: pd.Categorical, fractions: np.ndarray) -> pd.Categorical:
    """Identify stations that are given as fractions of their members. A member of unknown length has the length 1.

    Args:
        geometry: The geometry of the source, which receives the positions of the stations.
        members: The member of each row.
        fractions: The position of each row, from 0 at the start to 1 at the end.
    """
    lengths = np.nan_to_num(_get_member_ends(geometry, members.categories).lengths, nan=1.0)[members.codes]
    # The ends of a link of zero length are the two sides of a jump.
    return _join_keys(geometry, members, fractions * lengths, ((lengths == 0) & (fractions == 1)).astype(int))


def _get_member_ends(geometry: Geometry, names: pd.Index) -> _MemberEnds:
    nodes = [geometry.connectivity.get(name) or [""] for name in names]
    starts = geometry.get_positions([member_nodes[0] for member_nodes in nodes])
    ends = geometry.get_positions([member_nodes[-1] for member_nodes in nodes])
    return _MemberEnds(starts, ends, np.linalg.norm(ends - starts, axis=1))


def _join_keys(geometry: Geometry, members: pd.Categorical, stations: np.ndarray, sides: np.ndarray) -> pd.Categorical:
    table = pd.DataFrame({"member": members.codes, "station": stations + 0.0, "side": sides})
    groups = table.groupby(list(table), sort=False, dropna=False)
    points = groups.head(1)
    names = members.categories.tolist()
    # Rounding makes one station of a distance that two tables give in different units.
    point_codes, keys = pd.factorize(
        pd.Index(
            join_key(STATION_KIND, names[member], f"{station:.7g}", str(side))
            for member, station, side in points.itertuples(index=False)
        )
    )
    points = points.iloc[np.unique(point_codes, return_index=True)[1]]
    starts, ends, lengths = (values[points.member] for values in _get_member_ends(geometry, members.categories))
    positions = compute_station_positions(points.station, starts, ends)
    # A station past the end shows that the member is curved, or that it belongs to another model.
    positions[points.station > lengths * (1 + LENGTH_TOLERANCE)] = np.nan
    geometry.add_positions(keys, positions)
    return pd.Categorical.from_codes(point_codes[groups.ngroup()], keys)


def _parse_end_fractions(layout: ResultTableLayout, geometry: Geometry, members: pd.Categorical) -> np.ndarray:
    """Parse cells such as I[12], 1/4 and J[13], and store the nodes that they name as the member's connectivity."""
    cells = layout.join_columns(layout.columns_by_role["end"][:1])
    matches = list(filter(None, map(MEMBER_END_PATTERN.fullmatch, cells.categories)))
    fractions = np.array(
        [
            int(match["numerator"]) / int(match["denominator"]) if match["numerator"] else bool(match["end"])
            for match in matches
        ],
        float,
    )
    nodes = np.array([match["node"] or "" for match in matches])
    _store_end_nodes(geometry, members, fractions[cells.codes], nodes[cells.codes])
    return fractions[cells.codes]


def _parse_joint_fractions(layout: ResultTableLayout, geometry: Geometry, members: pd.Categorical) -> np.ndarray:
    """Take the first joint that SAP2000 lists for a link as its start, and the other as its end."""
    joints = pd.Series(np.asarray(layout.join_columns(layout.columns_by_role["node"][:1])))
    fractions = (joints != joints.groupby(members.codes).transform("first")).to_numpy(float)
    _store_end_nodes(geometry, members, fractions, joints.to_numpy())
    return fractions


def _store_end_nodes(geometry: Geometry, members: pd.Categorical, fractions: np.ndarray, nodes: np.ndarray) -> None:
    ends = pd.DataFrame({"member": members, "fraction": fractions, "node": nodes})[nodes != ""]
    ends = ends.drop_duplicates(["member", "fraction"]).set_index("member")
    end_nodes = ends.node[ends.fraction == 1].to_dict()
    for member, start_node in ends.node[ends.fraction == 0].items():
        if member in end_nodes:
            geometry.connectivity.setdefault(member, [get_node_key(start_node), get_node_key(end_nodes[member])])


def _measure_stations(layout: ResultTableLayout, geometry: Geometry, members: pd.Categorical) -> np.ndarray | None:
    """Compute stations from the coordinates in a table of straight members that share points, or return None."""
    coordinates = geometry.parse_coordinates(layout)
    if not coordinates or layout.point_keys is None:
        return None
    if pd.Series(members.codes).groupby(layout.point_keys.codes).nunique().max() == 1:
        return None
    positions = pd.DataFrame(coordinates).groupby(layout.point_keys.codes).transform("first")
    offsets = (positions - positions.groupby(members.codes).transform("first")).to_numpy()
    farthest_rows = pd.Series(np.nan_to_num(np.linalg.norm(offsets, axis=1))).groupby(members.codes).transform("idxmax")
    chords = offsets[farthest_rows]
    lengths = np.linalg.norm(chords, axis=1, keepdims=True)
    tangents = np.divide(chords, lengths, out=np.zeros_like(chords), where=lengths > 0)
    stations = pd.Series((offsets * tangents).sum(axis=1))
    deviations = np.linalg.norm(offsets - stations.to_numpy()[:, None] * tangents, axis=1)
    if not (deviations <= LENGTH_TOLERANCE * lengths[:, 0]).all():
        return None
    # A member runs from its first row towards its last.
    stations *= np.where(stations.groupby(members.codes).transform("last") < 0, -1, 1)
    return (stations - stations.groupby(members.codes).transform("min")).to_numpy()


def _number_sides(
    layout: ResultTableLayout, members: pd.Categorical, stations: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Number the rows that repeat a station in one event, from the side that is nearer the member's start."""
    roles = layout.columns_by_role
    # The row that ends one element precedes the row that starts the next, even if the table has been sorted.
    order = np.zeros(len(stations))
    for column in roles["element_station"][:1]:
        if (element_stations := layout.parse_numeric_column(column)) is not None:
            order = -element_stations
    for column in layout.find_columns("loctype", "location"):
        order = np.where(layout.match_cells(column, "^After$"), np.inf, order)
    rows = rows[np.argsort(order[rows], kind="stable")]
    qualifiers = layout.join_columns([*roles["face"], *roles["field"]])
    groups = pd.Series(rows).groupby(
        [column[rows] for column in (members.codes, stations, layout.event_keys.codes, qualifiers.codes)]
    )
    sides = np.zeros(len(stations), int)
    # If the ends of the members are repeated too, a column that is not understood distinguishes the rows.
    if (groups.transform("size") == 1).any():
        sides[rows] = groups.cumcount()
    return sides
