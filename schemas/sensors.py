"""The sensors table as users write it, and the terms table that it resolves to."""

from difflib import get_close_matches
from os import PathLike

import numpy as np
import pandas as pd
import pandera.pandas as pa
import xarray as xr

from morfast.errors import InputError
from morfast.schemas.columns import POSITIVE, create_number_column, create_text_column
from morfast.schemas.nonlinear_fields import describe_nonlinear_field, parse_nonlinear_name
from morfast.schemas.snapshots import list_field_names
from morfast.schemas.validation import validate_data

type OptionalPath = str | PathLike[str] | None

TRUE_VALUES = ("yes", "y", "true", "1", "x", "check")
FALSE_VALUES = ("no", "n", "false", "0", "-")

SECTION_COLUMNS = {
    "section_area": "m**2",
    "inertia_y": "m**4",
    "inertia_z": "m**4",
    "fibre_y": "m",
    "fibre_z": "m",
    "section_modulus_y": "m**3",
    "section_modulus_z": "m**3",
    "elastic_modulus": "Pa",
}
"""The properties of a member's cross-section, each with its SI unit. A cell gives a number and its own unit."""

MEMBER_COLUMNS = ("member", "station")

MEASUREMENT_COLUMNS = {
    "field": create_text_column(),
    "point": create_text_column(),
    "x": create_number_column(),
    "y": create_number_column(),
    "z": create_number_column(),
    "direction": create_text_column(),
    "face": create_text_column("top", "middle", "bottom"),
    "thickness": create_number_column(POSITIVE),
    "depth": create_number_column(),
    "shear": create_text_column("tensor", "engineering"),
    "sign": create_text_column("+", "-", "1", "+1", "-1", "1.0", "-1.0"),
    "weight": create_text_column(),
    "unit": create_text_column(),
    "field_unit": create_text_column(),
    "field_axes": create_text_column("global", "local", "abaqus", "csi", "ansys", "midas"),
    **{name: create_text_column() for name in (*MEMBER_COLUMNS, *SECTION_COLUMNS)},
}
"""The columns that say where and what a gauge or a hot spot measures."""

SENSORS_SCHEMA = pa.DataFrameSchema(
    {
        "channel": pa.Column(),
        **MEASUREMENT_COLUMNS,
        "rosette": create_text_column(),
        "noise": create_number_column(POSITIVE),
        "check": create_text_column(*TRUE_VALUES, *FALSE_VALUES),
    }
)

TERMS_SCHEMA = pa.DataFrameSchema(
    {name: pa.Column() for name in ("channel", "field", "point")}
    | {"weight": create_number_column(required=False), "noise": create_number_column(POSITIVE, required=False)}
)


def validate_terms(terms: pd.DataFrame, snapshots: xr.Dataset, file: OptionalPath = None) -> pd.DataFrame:
    """Validate a table of linear functions of the fields, and fill in its optional columns.

    Args:
        terms: Rows of `channel`, `field`, `point`, and optionally `weight` and `noise`. A channel is the sum, over
            its rows, of `weight` times `field` at `point`.
        snapshots: The source, whose fields and points the rows must name.
        file: The file that `terms` came from, for error messages.

    Returns:
        The table, with text channels and with the source's labels for the points.
    """
    if not isinstance(terms, pd.DataFrame) or terms.empty:
        raise InputError("expected a table with rows of channel, field and point", file)
    terms = validate_data(TERMS_SCHEMA, terms, file)
    fields = list_field_names(snapshots)
    unknown = terms.field[~terms.field.isin(fields)]
    if not unknown.empty:
        cause = describe_unknown_field(str(unknown.iloc[0]), fields)
        raise InputError(cause, file, format_row_location(unknown.index[0], file))
    points = snapshots.get_index("point")[find_point_indices(terms.point, snapshots, file)]
    weight = terms.weight.fillna(1.0) if "weight" in terms else 1.0
    noise = terms.get("noise", np.nan)
    return terms.assign(channel=format_labels(terms.channel), point=points.to_numpy(), weight=weight, noise=noise)


def find_point_indices(labels: pd.Series, snapshots: xr.Dataset, file: OptionalPath = None) -> np.ndarray:
    """Return the index on `point` of each label.

    Args:
        labels: Point labels, which may be text where the source's are numbers, or the reverse.
        snapshots: The source.
        file: The file that `labels` came from, for the error message.
    """
    points = snapshots.get_index("point")
    if points.dtype.kind in "fiu":
        indices = points.get_indexer(pd.to_numeric(labels.to_numpy(), errors="coerce"))
    else:
        indices = points.astype(str).get_indexer(format_labels(labels))
    unknown = labels[indices < 0]
    if not unknown.empty:
        label = format_label(unknown.tolist()[0])
        cause = f"the source has no point {label!r}; its labels run from {points[0]} to {points[-1]}"
        raise InputError(cause, file, format_row_location(unknown.index[0], file))
    return indices


def format_label(value: object) -> str:
    """Return a cell as text, undoing pandas' conversion of 17 to 17.0 in a column that has blanks."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def format_labels(cells: pd.Series) -> pd.Series:
    """Apply `format_label` to a column, with "" for a blank cell."""
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.str.strip().fillna("").astype(object)
    # A table of candidates may have a million rows, so each distinct value is formatted once.
    codes, values = pd.factorize(cells)
    labels = np.array([*map(format_label, values.tolist()), ""], object)
    return pd.Series(labels[codes], cells.index, object)


def format_row_location(row: object, file: OptionalPath) -> str:
    """Return the location of `row` for a message: a line if the table came from `file`, and otherwise a row."""
    return f"line {row}" if file else f"row {row}"


def describe_unknown_field(name: str, fields: list[str]) -> str:
    """Return the error message for a field `name` that is not among the source's `fields`."""
    if parse_nonlinear_name(name, fields):
        return describe_nonlinear_field(name)
    matches = get_close_matches(name, fields, n=1)
    hint = f" (did you mean {matches[0]!r}?)" if matches else ""
    return f"the source has no field {name!r}{hint}; it has {', '.join(fields[:40])}"
