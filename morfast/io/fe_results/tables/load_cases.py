"""Selection of the rows that are states of the structure. Mode shapes and envelopes are not."""

from collections.abc import Collection

import numpy as np

from morfast.io.fe_results.tables.layout import ResultTableLayout

_MODE = "mode shapes"
_ENVELOPE = "envelopes"
_CASE_TYPE_PATTERNS = {
    _MODE: r"Modal$|Buckling|^Mode$",
    _ENVELOPE: r"Resp(onse )?Spec|^(Max|Min)\b",
    "harmonic responses": r"at Freq",
}
_EVENT_PATTERNS = {
    "frame": {_MODE: r"^Mode +\d+:|Base State"},
    "loadcasecombo": {_MODE: r"(?i)^Modal \d+$", _ENVELOPE: r" (Max|Min)$"},
    "load": {_ENVELOPE: r"(?i)\S\((\w+:)?(max|min|all|RS|最大|最小|全部|최대|최소)\)$"},
}
"""By the header that Abaqus, ETABS and MIDAS give it, the patterns of the load case names that are no states."""


def find_excluded_rows(layout: ResultTableLayout, results: Collection[np.ndarray]) -> dict[str, np.ndarray]:
    """Find the rows that are no states of the structure.

    Args:
        layout: The table.
        results: Its columns of results.

    Returns:
        A mask of rows for each kind of such rows that the table has, by the name of the kind in the plural.
    """
    tests = [(column, _CASE_TYPE_PATTERNS) for column in layout.columns_by_role["case_type"]]
    tests += [(column, patterns) for name, patterns in _EVENT_PATTERNS.items() for column in layout.find_columns(name)]
    if not layout.columns_by_role["event"]:
        tests += [(column, {_MODE: ""}) for column in layout.find_columns("mode")]
    tests += [(column, {"points outside the mesh": "^0$"}) for column in layout.find_columns("vtkvalidpointmask")]
    masks: dict[str, np.ndarray] = {}
    for column, patterns in tests:
        for kind, pattern in patterns.items():
            if (is_match := layout.match_cells(column, pattern)).any():
                masks[kind] = is_match | masks.get(kind, False)
    if _ENVELOPE in masks:
        masks[_ENVELOPE] &= ~_find_final_states(layout, results)
    return masks


def _find_final_states(layout: ResultTableLayout, results: Collection[np.ndarray]) -> np.ndarray:
    """Find the nonlinear static cases that saved one state, which CSI's programs list as both Max and Min."""
    is_final = np.zeros(len(layout.block.line_numbers), bool)
    columns = layout.find_columns("casetype", "steptype")
    if len(columns) < 2:
        return is_final
    is_nonlinear = layout.match_cells(columns[0], r"^Non.*Static$")
    is_maximum = is_nonlinear & layout.match_cells(columns[1], "^Max$")
    is_minimum = is_nonlinear & layout.match_cells(columns[1], "^Min$")
    event_codes = layout.event_keys.codes
    for code in np.unique(event_codes[is_maximum]):
        maxima = is_maximum & (event_codes == code)
        minima = is_minimum & (event_codes == code)
        if all(np.array_equal(values[maxima], values[minima], equal_nan=True) for values in results):
            is_final |= maxima
    return is_final
