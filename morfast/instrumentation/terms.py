"""Resolution of a measurement table into terms: each measurement is a weighted sum of fields at points."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.instrumentation.directions import AXES_ADVICE, DIRECTION_COLUMNS, GaugeDirection
from morfast.instrumentation.discontinuities import reject_discontinuities
from morfast.instrumentation.locations import RowGroup, RowLocations, locate_rows
from morfast.instrumentation.measurement_table import MeasurementTable
from morfast.instrumentation.quantities import QUANTITY_COLUMNS, MeasuredQuantity, ResolvedQuantity, SourceFields
from morfast.instrumentation.sections import has_member_forces
from morfast.mesh.local_axes import TangentPlane, find_plates, has_solid_cells
from morfast.mesh.tensor_components import ComponentResolver
from morfast.mesh.topology import extract_mesh, get_positions
from morfast.schemas.sensors import SECTION_COLUMNS, format_labels
from morfast.schemas.snapshots import list_field_names

MIN_INTERPOLATION_WEIGHT = 1e-9
MAX_DIRECTION_DIFFERENCE = 0.05
"""The possible local axes at a position agree if the weights differ by less than this fraction of the largest."""


class ResolvedMeasurements(NamedTuple):
    """The result of `resolve_measurements`. Stores fingerprint these columns, so their names and order are fixed.

    Attributes:
        terms: The columns channel, field, point and weight.
        properties: The columns x, y, z and units, indexed by the name of the measurement.
    """

    terms: pd.DataFrame
    properties: pd.DataFrame


class RowQuantity(NamedTuple):
    """What some rows of a table measure, and the fields that it is computed from."""

    rows: np.ndarray
    quantity: MeasuredQuantity
    direction: GaugeDirection
    fields: list[str]


class _RowWeights(NamedTuple):
    field_weights: pd.DataFrame  # Has the columns row, field and weight.
    units: pd.Series  # (row,)


def resolve_measurements(table: MeasurementTable, snapshots: xr.Dataset) -> ResolvedMeasurements:
    """Express each measurement of a table as weights on the fields and points of the snapshots.

    Args:
        table: The measurements. Rows with the same name are summed.
        snapshots: The source. Its values are read only for a row on a discontinuity.

    Raises:
        InputError: If a row's quantity or position does not exist in the source.
    """
    names = table.row_names.to_numpy()
    has_weight = (table.rows.weight != "") | (table.rows.sign != "")
    is_repeated = table.row_names.duplicated().to_numpy() & ~has_weight.to_numpy()
    table.reject_rows(is_repeated, "this name is used twice; to add the rows together, give each a weight")
    mesh = extract_mesh(snapshots)
    source = describe_source(snapshots)
    quantities = parse_quantities(table, source.resolver)
    locations = locate_rows(table, mesh, _group_rows(quantities, source.resolver))
    field_weights, units = _resolve_field_weights(table, quantities, source, mesh, locations)
    reject_discontinuities(table, field_weights, locations, snapshots)
    stencils = locations.select_first_stencils()

    rows, slots = np.nonzero(np.abs(stencils.weights) > MIN_INTERPOLATION_WEIGHT)
    point_weights = pd.DataFrame(
        {"row": rows, "point_index": stencils.point_indices[rows, slots], "point_weight": stencils.weights[rows, slots]}
    )
    terms = field_weights.merge(point_weights, on="row")
    _reject_undefined_fields(table, terms, mesh)
    terms = terms.assign(channel=names[terms.row], weight=terms.weight * terms.point_weight)
    terms = terms.groupby(["channel", "field", "point_index"], sort=False, as_index=False).weight.sum()
    point_indices = terms.pop("point_index")
    terms.insert(2, "point", mesh.point.values[point_indices])
    mean_positions = pd.DataFrame(locations.positions, columns=["x", "y", "z"]).groupby(names, sort=False).mean()
    return ResolvedMeasurements(terms, mean_positions.assign(units=table.merge_by_name("unit", units)))


def _reject_undefined_fields(table: MeasurementTable, terms: pd.DataFrame, mesh: xr.Dataset) -> None:
    for field in terms.field.unique():
        if f"{field}_defined" in mesh.coords:
            is_undefined = (terms.field == field) & ~mesh[f"{field}_defined"].values[terms.point_index]
            is_invalid = np.isin(np.arange(len(table.rows)), terms.row[is_undefined])
            table.reject_rows(is_invalid, f"the source has no {field!r} at this position")


def describe_source(snapshots: xr.Dataset) -> SourceFields:
    """Collect what the quantities of a table need to know of `snapshots`."""
    resolver = ComponentResolver({name: snapshots[name].attrs for name in list_field_names(snapshots)})
    length_units = (
        snapshots[name].attrs.get("units", "") for name in ("x", "y", "z", "station") if name in snapshots.coords
    )
    return SourceFields(resolver, str(next(length_units, "")), "point_units" in snapshots.coords)


def parse_quantities(table: MeasurementTable, resolver: ComponentResolver) -> list[RowQuantity]:
    """Parse each distinct quantity of a table once, because a table of candidates may have a million rows.

    Args:
        table: The measurements.
        resolver: The fields of the source.
    """
    field_names = list(resolver.field_attributes)
    cells = table.rows.reset_index(drop=True).reindex(
        columns=[*QUANTITY_COLUMNS, *SECTION_COLUMNS, *DIRECTION_COLUMNS], fill_value=""
    )
    cells = cells.assign(
        unit=table.merge_by_name("unit").to_numpy()[table.name_indices],
        depth=format_labels(cells.depth),
        thickness=format_labels(cells.thickness),
        is_summed=table.row_names.duplicated(keep=False).to_numpy(),
    )
    if len(field_names) == 1:
        cells["field"] = cells.field.replace("", field_names[0])
    table.reject_rows(cells.field == "", f"give the field: one of {', '.join(field_names)}")
    quantity_indices = cells.groupby(list(cells), sort=False).ngroup()
    quantities = []
    for rows in quantity_indices.groupby(quantity_indices).indices.values():
        row_cells = cells.iloc[rows[0]].to_dict()
        with _locate_errors(table, rows[0]):
            quantity = MeasuredQuantity.from_cells(row_cells)
            fields = quantity.list_fields(resolver)
            quantities.append(
                RowQuantity(rows, quantity, GaugeDirection.from_cells(row_cells, fields, resolver), fields)
            )
    return quantities


@contextmanager
def _locate_errors(table: MeasurementTable, row: int) -> Iterator[None]:
    """Add the location of `row` to an InputError."""
    try:
        yield
    except InputError as error:
        raise table.create_error(row, error.cause) from None


def _group_rows(quantities: Sequence[RowQuantity], resolver: ComponentResolver) -> list[RowGroup]:
    is_frame_source = has_member_forces(resolver)
    rows_by_key: dict[tuple[tuple[str, ...], bool], list[np.ndarray]] = {}
    for rows, quantity, _, fields in quantities:
        rows_by_key.setdefault((tuple(fields), is_frame_source or bool(quantity.section)), []).append(rows)
    return [RowGroup(np.sort(np.concatenate(rows)), *key) for key, rows in rows_by_key.items()]


def _resolve_field_weights(
    table: MeasurementTable,
    quantities: Sequence[RowQuantity],
    source: SourceFields,
    mesh: xr.Dataset,
    locations: RowLocations,
) -> _RowWeights:
    plates_by_row = _find_row_plates(quantities, mesh, locations)
    may_be_solid = bool(plates_by_row) and has_solid_cells(mesh)
    resolved_quantities: list[ResolvedQuantity] = []
    resolved_indices = np.zeros(len(table.rows), int)
    for rows, quantity, direction, _ in quantities:
        indices_by_vectors: dict[str, int] = {}
        for same_rows in rows[:, None] if rows[0] in plates_by_row else [rows]:
            with _locate_errors(table, same_rows[0]):
                vectors = direction.list_vectors(plates_by_row.get(same_rows[0]), may_be_solid)
                key = str([vector if vector is None else vector.tolist() for vector in vectors])
                if key not in indices_by_vectors:
                    indices_by_vectors[key] = len(resolved_quantities)
                    resolved_quantities.append(_resolve_unambiguous(quantity, source, vectors))
            resolved_indices[same_rows] = indices_by_vectors[key]
    weights = pd.DataFrame(
        [(index, *item) for index, resolved in enumerate(resolved_quantities) for item in resolved.weights.items()],
        columns=["quantity", "field", "weight"],
    )
    field_weights = pd.DataFrame({"quantity": resolved_indices}).reset_index(names="row").merge(weights, on="quantity")
    return _RowWeights(field_weights, pd.Series([resolved.unit for resolved in resolved_quantities])[resolved_indices])


def _find_row_plates(
    quantities: Sequence[RowQuantity], mesh: xr.Dataset, locations: RowLocations
) -> dict[int, list[TangentPlane]]:
    """Find the plates under each row whose direction depends on them."""
    dependent_rows = [quantity.rows for quantity in quantities if quantity.direction.depends_on_plate]
    if not dependent_rows or get_positions(mesh) is None:
        return {}
    rows = np.concatenate(dependent_rows)
    stencils = locations.select_first_stencils().select(rows)
    point_indices = stencils.point_indices[np.arange(len(rows)), stencils.weights.argmax(axis=1)]
    return dict(zip(rows, find_plates(mesh, locations.positions[rows], point_indices), strict=True))


def _resolve_unambiguous(
    quantity: MeasuredQuantity, source: SourceFields, vectors: Sequence[np.ndarray | None]
) -> ResolvedQuantity:
    """Resolve a quantity whose direction is one of `vectors`, provided that it makes no difference which."""
    try:
        options = [quantity.resolve_weights(source, vector) for vector in vectors]
    except InputError as error:
        advice = f"; if the field is in local axes, {AXES_ADVICE}" if len(vectors) > 1 else ""
        raise InputError(error.cause + advice) from None
    weights = pd.DataFrame([option.weights for option in options]).fillna(0).to_numpy()
    if np.ptp(weights, axis=0).max() > MAX_DIRECTION_DIFFERENCE * np.abs(weights).max():
        raise InputError(
            "the source does not determine the axes of the field or the plane of the plate at this position; "
            f"set field_axes to the program whose default axes the field is in, {AXES_ADVICE}"
        )
    return options[0]
