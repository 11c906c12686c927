"""Nonlinear quantities, such as von Mises stress, as functions of the components that a source has."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.instrumentation.measurement_table import MeasurementTable
from morfast.instrumentation.terms import ResolvedMeasurements, resolve_measurements
from morfast.mesh.tensor_components import STRAIN_PATTERN, ComponentResolver
from morfast.names import normalise_name
from morfast.schemas.nonlinear_fields import (
    NONLINEAR_ATTRIBUTE,
    NonlinearName,
    has_nonlinear_names,
    parse_nonlinear_name,
)
from morfast.schemas.snapshots import list_field_names
from morfast.sensing.invariants import PLANE_COMPONENTS, TENSOR_COMPONENTS
from morfast.sensing.posterior.derived import DerivedPosterior
from morfast.sensing.posterior.fields import Posterior

_COMPONENT_PATTERN = re.compile(r"(.+?)[\W_]*(?:xx|x|11|1)[\W_]*(?:top|middle|mid|bottom|bot)?", re.IGNORECASE)
_STRESS_PATTERN = re.compile(r".*stress.*|(?:solid)?s|sig|sigma|σ")
_DISPLACEMENT_PATTERN = re.compile(r"u|d|displ?|displacements?|deformation|translation")
_STRAIN_PATTERN = re.compile(rf".*strain.*|solide|{STRAIN_PATTERN.pattern}")
_EXAMPLES = "`von Mises`, `Tresca`, `max shear`, `max principal`, `min principal` and `magnitude`"


class DerivedQuantity(NamedTuple):
    """A key of `sensing.invariants.FUNCTIONS`, and the field and weight of each of its components."""

    function: str
    components: dict[str, tuple[str, float]]
    is_strain: bool


def resolve_derived_quantity(
    name: str, resolver: ComponentResolver, face: str = "", shear: str = ""
) -> DerivedQuantity | None:
    """Find the components of a nonlinear quantity.

    Args:
        name: The quantity, such as `von Mises`, `S.Max. Principal` or `USUM`. The source need not have that field.
        resolver: The fields of the source.
        face: "top", "middle" or "bottom" for a face of a shell, or "".
        shear: The convention of shear strain, "tensor" or "engineering", or "" to infer it from each field.

    Returns:
        The quantity, or None if `name` is linear.

    Raises:
        InputError: If the quantity is nonlinear and cannot be derived from the source's fields.
    """
    parsed = parse_nonlinear_name(name, resolver.field_attributes)
    attributes = resolver.field_attributes.get(resolver.find_field(name, face) or "", {})
    if not attributes.get(NONLINEAR_ATTRIBUTE, parsed is not None):
        return None
    if parsed is None or not parsed.function:
        raise InputError(f"{name!r} is nonlinear in the load, and morfast derives only {_EXAMPLES}")
    face = face or parsed.face
    base = _choose_base(name, parsed, resolver, face)
    fields = _find_components(base, parsed, resolver, face)
    if parsed.function != "magnitude":
        required = {*PLANE_COMPONENTS, *(("yz", "xz") if {"yz", "xz"} & set(fields) else ())}
        if missing := sorted(required - set(fields)):
            raise InputError(f"{name!r} needs the {missing[0]} component of {base!r}, which the source lacks")
    is_strain = parsed.function != "magnitude" and _matches_base(_STRAIN_PATTERN, base)
    if is_strain and parsed.function == "von_mises":
        raise InputError(f"{name!r} depends on Poisson's ratio; use von Mises stress or a principal strain")
    components = {}
    for component, field in fields.items():
        is_engineering = len(set(component)) == 2 and (shear or resolver.get_shear_convention(field)) == "engineering"
        components[component] = (field, 0.5 if is_engineering else 1.0)
    return DerivedQuantity(parsed.function, components, is_strain)


def _find_components(base: str, parsed: NonlinearName, resolver: ComponentResolver, face: str) -> dict[str, str]:
    tensor_names = PLANE_COMPONENTS if parsed.is_in_plane else TENSOR_COMPONENTS
    names = tuple("xyz") if parsed.function == "magnitude" else tensor_names
    fields = {name: resolver.find_component(base, tuple(map("xyz".index, name)), face) for name in names}
    return {name: field for name, field in fields.items() if field}


def _matches_base(pattern: re.Pattern[str], base: str) -> bool:
    """Return whether `pattern` matches the name `base` or its first word, as in `S_Centroid`."""
    return any(pattern.fullmatch(normalise_name(text)) for text in (base, re.split(r"[\W_]", base)[0]))


def _choose_base(name: str, parsed: NonlinearName, resolver: ComponentResolver, face: str) -> str:
    """Choose the vector or tensor that `name` gives, or else the source's only stress, strain or displacement."""
    matches = (_COMPONENT_PATTERN.fullmatch(field) for field in resolver.field_attributes)
    bases = [
        base
        for base in dict.fromkeys(match[1] for match in matches if match)
        if len(_find_components(base, parsed, resolver, face)) > 1
        and (parsed.function == "magnitude") == (resolver.find_component(base, (0, 1), face) is None)
    ]
    # Abaqus repeats the variable in a component's name, as in S.S11, and COMSOL writes solid.sxx and solid.mises.
    bases_by_key = {normalise_name(base): base for base in bases}
    for key in (parsed.base, parsed.base * 2, parsed.base + "s"):
        if parsed.base and key in bases_by_key:
            return bases_by_key[key]
    patterns = [_DISPLACEMENT_PATTERN] if parsed.function == "magnitude" else [_STRESS_PATTERN, _STRAIN_PATTERN]
    pattern = next((pattern for pattern in patterns if not parsed.base or pattern.fullmatch(parsed.base)), None)
    candidates = [base for base in bases_by_key.values() if pattern and _matches_base(pattern, base)]
    candidates = [base for base in candidates if pattern and pattern.fullmatch(normalise_name(base))] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if candidates or (bases and not parsed.base):
        options = candidates or list(bases_by_key.values())
        raise InputError(f"{name!r} could be that of {' or '.join(options)}; name one, as in `{options[0]} {name}`")
    raise InputError(
        f"{name!r} is nonlinear in the load, so it is derived from its components, which the source lacks"
        f"{f' for the {face} face' if face else ''}; export them, and for a shell give the `face`"
    )


def derive_posterior(posterior: Posterior, name: str, face: str = "", shear: str = "") -> DerivedPosterior:
    """Return the posterior of a nonlinear quantity at every selected point. See `morfast.derive` for the arguments."""
    if face not in ("", "top", "middle", "bottom") or shear not in ("", "tensor", "engineering"):
        raise InputError(f"face is top, middle or bottom and shear is tensor or engineering, not {face!r}, {shear!r}")
    if posterior.combination_matrix is not None:
        raise InputError("after `combine` there are no fields to derive a quantity from")
    resolver = ComponentResolver({field: {} for field in posterior.fields})
    quantity = resolve_derived_quantity(name, resolver, face, shear)
    if quantity is None:
        raise InputError(f"cannot derive {name!r}; the quantities are {_EXAMPLES}")
    if quantity.is_strain and not shear:
        raise InputError(f'{name!r} is a strain; give shear="tensor" or shear="engineering", as its source has it')
    if len({posterior.field_index.units.get(field) for field, _ in quantity.components.values()}) > 1:
        raise InputError(f"the components of {name!r} are in different units")
    return DerivedPosterior.from_fields(posterior, quantity.function, quantity.components)


def resolve_derived_measurements(table: MeasurementTable, snapshots: xr.Dataset) -> ResolvedMeasurements:
    """Resolve a table whose rows may name nonlinear quantities, with the arguments of `resolve_measurements`.

    Returns:
        The result of `resolve_measurements`. Only if a row's field has a nonlinear name, the terms also have the
        columns `function` and `component`, which `sensing.invariants.Derivation` reads.
    """
    quantities = _resolve_rows(table, snapshots)
    functions = np.array([quantity.function if quantity else "" for quantity in quantities])
    is_derived = functions != ""
    if not is_derived.any():
        terms, properties = resolve_measurements(table, snapshots)
        if has_nonlinear_names(terms):
            terms = terms.assign(function="", component="")
        return ResolvedMeasurements(terms, properties)

    rows = table.rows
    is_summed = table.row_names.duplicated(keep=False).to_numpy()
    table.reject_rows(is_derived & is_summed, "a derived quantity is nonlinear, so it cannot be a sum of rows")
    is_negated = (rows.sign.str.startswith("-") | rows.weight.str.startswith("-")).to_numpy()
    table.reject_rows(is_derived & is_negated, "a derived quantity takes no negative sign or weight")
    has_direction = ((rows.direction != "") | rows.depth.notna() | rows.thickness.notna()).to_numpy()
    table.reject_rows(is_derived & has_direction, "a derived quantity takes no direction, depth or thickness")

    parts = []
    if not is_derived.all():
        terms, properties = resolve_measurements(replace(table, rows=rows[~is_derived]), snapshots)
        parts.append(ResolvedMeasurements(terms.assign(function="", component=""), properties))
    parts += _resolve_components(table, quantities, snapshots)
    names = pd.Index(table.row_names.unique())
    terms = pd.concat([part.terms for part in parts])
    terms = terms.iloc[np.argsort(names.get_indexer(terms.channel), kind="stable")].reset_index(drop=True)
    properties = pd.concat([part.properties for part in parts])
    units = properties.units.groupby(level=0).nunique()
    table.reject_rows(units[table.row_names].to_numpy() > 1, "its components are in different units; give a `unit`")
    return ResolvedMeasurements(terms, properties[~properties.index.duplicated()].loc[names])


def _resolve_rows(table: MeasurementTable, snapshots: xr.Dataset) -> list[DerivedQuantity | None]:
    resolver = ComponentResolver({name: snapshots[name].attrs for name in list_field_names(snapshots)})
    keys = list(zip(table.rows.field, table.rows.face.str.lower(), table.rows.shear.str.lower(), strict=True))
    quantities = {}
    for row_index, key in enumerate(keys):
        try:
            if key not in quantities:
                quantities[key] = resolve_derived_quantity(key[0], resolver, *key[1:])
        except InputError as error:
            raise table.create_error(row_index, error.cause) from None
    return [quantities[key] for key in keys]


def _resolve_components(
    table: MeasurementTable, quantities: list[DerivedQuantity | None], snapshots: xr.Dataset
) -> list[ResolvedMeasurements]:
    """Resolve each component in turn as a linear measurement, for all the rows that have it."""
    components = pd.DataFrame(
        [
            (row_index, table.row_names.iloc[row_index], quantity.function, component, field, weight)
            for row_index, quantity in enumerate(quantities)
            if quantity
            for component, (field, weight) in quantity.components.items()
        ],
        columns=["row_index", "name", "function", "component", "field", "weight"],
    )
    parts = []
    for component, group in components.set_index("name").groupby("component", sort=False):
        rows = table.rows.iloc[group.row_index].assign(field=group.field.to_numpy(), face="")
        terms, properties = resolve_measurements(replace(table, rows=rows), snapshots)
        weights = terms.weight * terms.channel.map(group.weight)
        terms = terms.assign(weight=weights, function=terms.channel.map(group["function"]), component=component)
        parts.append(ResolvedMeasurements(terms, properties))
    return parts
