"""The element, member or region for which each row of a table gives the value at a node."""

import numpy as np
import pandas as pd

from morfast.io.fe_results.tables.keys import KEY_SEPARATOR, join_key
from morfast.io.fe_results.tables.layout import ResultTableLayout

ELEMENT_OWNER = "element"
MEMBER_OWNER = "member"
REGION_OWNER = "region"


def build_owner_keys(layout: ResultTableLayout, point_keys: pd.Categorical) -> pd.Categorical | None:
    """Identify the owner of each row, or return None if the table has one value for each point and event.

    Args:
        layout: The table.
        point_keys: The point of each row.

    Raises:
        InputError: If an element label is empty, or Ansys Mechanical lists the nodes of a whole body twice.
    """
    roles = layout.columns_by_role
    if roles["element"] and not roles["node"]:
        return None
    if roles["element"] or roles["area"]:
        kind, labels = ELEMENT_OWNER, (roles["element"] or roles["area"])[:1]
        layout.require_cells(labels)
    elif roles["member"]:
        kind, labels = MEMBER_OWNER, roles["member"][:1]
    elif roles["region"]:
        kind, labels = REGION_OWNER, roles["region"]
    else:
        return _number_bodies(layout, point_keys)
    scopes = [roles["part"][:1], roles["area"][:1]]

    def format_key(cells: str) -> str:
        remaining = iter(cells.split(KEY_SEPARATOR))
        part, area = (next(remaining) if columns else "" for columns in scopes)
        return join_key(kind, part, area, " ".join(dict.fromkeys(filter(None, remaining))))

    return pd.Categorical(layout.join_columns([*scopes[0], *scopes[1], *labels]).map(format_key))


def _number_bodies(layout: ResultTableLayout, point_keys: pd.Categorical) -> pd.Categorical | None:
    """Number the rows of each point in the exports that repeat a point for each body that shares it."""
    program = layout.block.program
    event_count = len(layout.event_keys.categories)
    has_one_row_each = len(point_keys) == len(point_keys.categories) * event_count
    if program not in ("mechanical", "comsol", "paraview") or has_one_row_each or layout.columns_by_role["face"]:
        return None
    rows = pd.Series(point_keys.codes).groupby([point_keys.codes, layout.event_keys.codes])
    is_unique = rows.transform("size") == 1
    if program == "mechanical" and layout.columns_by_role["node"]:
        # Each body is a run of ascending node numbers. One with no node of its own is the second face of a shell.
        numbers = layout.parse_numeric_column(layout.columns_by_role["node"][0])
        if numbers is None or layout.columns_by_role["event"]:
            return None
        is_unique = is_unique.groupby(np.r_[0, np.diff(numbers) <= 0].cumsum()).transform("any")
        if not is_unique.all():
            cause = "nodes are listed twice with nothing to tell them apart; export one body, and Top or Bottom, a file"
            raise layout.block.create_error(int((rows.cumcount() > 0).argmax()), cause)
    if not is_unique.any():
        return None
    occurrences = rows.cumcount().to_numpy()
    keys = [join_key(REGION_OWNER, "", "", f"body{number + 1}") for number in range(occurrences.max() + 1)]
    return pd.Categorical.from_codes(occurrences, keys)
