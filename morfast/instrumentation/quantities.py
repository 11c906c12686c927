"""The quantity that one row of a measurement table measures, as weights on the fields and a unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from morfast.errors import InputError
from morfast.instrumentation.cell_values import DimensionalValue, parse_dimensional_value
from morfast.instrumentation.sections import CrossSection
from morfast.mesh.tensor_components import CURVATURE_PATTERN, STRAIN_PATTERN, ComponentResolver, get_field_key
from morfast.names import normalise_name
from morfast.schemas.sensors import SECTION_COLUMNS
from morfast.signals.units import get_conversion_factor, is_known_unit, is_stated_unit

QUANTITY_COLUMNS = ("field", "face", "thickness", "depth", "shear", "sign", "weight", "unit", "field_unit")

_DEPTH_PER_THICKNESS = {"top": -0.5, "middle": 0.0, "bottom": 0.5}


class ResolvedQuantity(NamedTuple):
    """The weight of each field, and the unit of their weighted sum, which is "" if unknown."""

    weights: dict[str, float]
    unit: str


class SourceFields(NamedTuple):
    """What a quantity needs to know of a source.

    Attributes:
        resolver: Its fields.
        length_unit: The unit of its coordinates, or "" if it states none.
        is_campaign: Whether it holds measured channels, each in a unit of its own, instead of a model's results.
    """

    resolver: ComponentResolver
    length_unit: str
    is_campaign: bool


@dataclass(frozen=True)
class MeasuredQuantity:
    """The `QUANTITY_COLUMNS` of one row, as text. A blank cell is "".

    Attributes:
        section: The cross-section that converts section forces, or None if the row gives none.
        is_summed: Whether other rows have the same name, and are added to this one.
    """

    field: str
    face: str
    thickness: str
    depth: str
    shear: str
    sign: str
    weight: str
    unit: str
    field_unit: str
    section: CrossSection | None
    is_summed: bool

    @classmethod
    def from_cells(cls, cells: Mapping) -> Self:
        """Create the quantity of a row that has the `QUANTITY_COLUMNS`, the `SECTION_COLUMNS` and `is_summed`."""
        section = CrossSection.from_cells({name: cells[name] for name in SECTION_COLUMNS})
        return cls(**{name: cells[name] for name in QUANTITY_COLUMNS}, section=section, is_summed=cells["is_summed"])

    def list_fields(self, resolver: ComponentResolver) -> list[str]:
        """List the fields that the quantity is computed from, whatever its direction."""
        if self.section:
            return list(self.section.compute_stress_weights(resolver))
        return resolver.list_fields(*self._find_name_and_face(resolver))

    def resolve_weights(self, source: SourceFields, direction: np.ndarray | None) -> ResolvedQuantity:
        """Express the quantity as a weighted sum of the source's fields.

        Args:
            source: The fields of the source.
            direction: The unit vector along which the quantity is measured, in the axes of the fields, or None.

        Raises:
            InputError: If a cell is invalid, a field is missing or the units are incompatible.
        """
        if self.section:
            if self.face or self.depth or self.thickness or direction is not None:
                raise InputError(
                    "section forces give the stress along the member, at the fibre that fibre_y and fibre_z locate; "
                    "leave direction, face, depth and thickness blank"
                )
            weights, unit = self.section.resolve_weights(self.field, source.resolver, self.field_unit)
        elif (depth := self._compute_depth()) is not None:
            weights, unit = self._resolve_fibre_strain(source, direction, depth), "strain"
        else:
            name, face = self._find_name_and_face(source.resolver)
            weights, unit = self._project_fields(source.resolver, name, direction, face, self.field_unit)
        sign = -1.0 if self.sign.startswith("-") else 1.0
        factor = self._compute_output_factor(list(weights), unit, source.is_campaign)
        return ResolvedQuantity({field: weight * sign * factor.value for field, weight in weights.items()}, factor.unit)

    def _find_name_and_face(self, resolver: ComponentResolver) -> tuple[str, str]:
        if self._compute_depth() is not None:
            return self._find_curvature_name(resolver), ""
        if not self.face and not resolver.list_fields(self.field):
            # A row need not name the face if the source has only one.
            faces = resolver.list_faces(self.field)
            return self.field, faces[0] if len(faces) == 1 else ""
        return self.field, self.face.lower()

    def _project_fields(
        self, resolver: ComponentResolver, name: str, direction: np.ndarray | None, face: str, field_unit: str
    ) -> ResolvedQuantity:
        weights = resolver.compute_projection_weights(name, direction, face, self.shear.lower())
        units = {field_unit or str(resolver.field_attributes[field].get("units", "")) for field in weights}
        if len(units) > 1:
            raise InputError(f"the components of {name!r} are in different units: {', '.join(sorted(units))}")
        unit = units.pop()
        return ResolvedQuantity(weights, unit if is_stated_unit(unit) else "")

    def _resolve_fibre_strain(
        self, source: SourceFields, direction: np.ndarray | None, depth: float
    ) -> dict[str, float]:
        """Return the weights of: strain = membrane strain + depth × curvature, where sagging is positive."""
        resolver = source.resolver
        curvature_name = self._find_curvature_name(resolver)
        curvature = self._project_fields(resolver, curvature_name, direction, "", self.field_unit)
        curvature_key = get_field_key(next(iter(curvature.weights)))
        # Abaqus's curvature is positive where the top face is in tension.
        scale = -depth if curvature_key.startswith("sk") else depth
        if source.length_unit and curvature.unit:
            scale *= get_conversion_factor(curvature.unit, f"1/({source.length_unit})")
        weights = {field: weight * scale for field, weight in curvature.weights.items()}

        membrane_name = resolver.find_membrane_strain_name()
        # A curvature in a sum of rows is the bending part alone, because another row may be the membrane part.
        if membrane_name is None or (self.is_summed and self._is_curvature()):
            return weights
        if direction is None:
            direction = _get_component_direction(curvature_key)
        membrane = self._project_fields(resolver, membrane_name, direction, "middle", "")
        to_strain = get_conversion_factor(membrane.unit, "strain")
        return weights | {field: weight * to_strain for field, weight in membrane.weights.items()}

    def _compute_depth(self) -> float | None:
        """Return the distance below the neutral axis, or None if it is not given."""
        if self.depth and (self.thickness or self.face):
            raise InputError("give either a depth, or a face and a thickness")
        if self.thickness and not self.face:
            raise InputError("a thickness needs a face: top, middle or bottom")
        if self.thickness:
            return float(self.thickness) * _DEPTH_PER_THICKNESS[self.face.lower()]
        return float(self.depth) if self.depth else None

    def _is_curvature(self) -> bool:
        return bool(CURVATURE_PATTERN.fullmatch(get_field_key(self.field)))

    def _find_curvature_name(self, resolver: ComponentResolver) -> str:
        if self._is_curvature():
            return self.field
        if normalise_name(self.field) == "strain" and (curvature_name := resolver.find_curvature_name()):
            return curvature_name
        raise InputError(
            "a depth or thickness converts curvature to strain, so the field must be a curvature (k, kappa, "
            f"curvature) or, where the source has one, `strain`; for {self.field!r} use a weight"
        )

    def _compute_output_factor(self, fields: list[str], source_unit: str, is_campaign: bool) -> DimensionalValue:
        """Combine the row's weight with the conversion from `source_unit` to the row's unit."""
        weight = parse_dimensional_value(self.weight or "1", "weight", "210 GPa")
        needs_unit = is_stated_unit(self.unit) or weight.unit
        # In a model's results, only a strain can be assumed to be dimensionless.
        if not source_unit and not is_campaign and needs_unit:
            if not all(STRAIN_PATTERN.fullmatch(get_field_key(field)) for field in fields):
                raise InputError(f"the source does not state the unit of {self.field!r}; add a field_unit column")
            source_unit = "strain"
        if weight.unit and not source_unit:
            raise InputError(f"a weight with a unit needs the unit of {self.field!r}; add a field_unit column")
        weighted_unit = _multiply_units(weight.unit, source_unit)
        if not is_stated_unit(self.unit):
            return DimensionalValue(weight.value, weighted_unit)
        try:
            return DimensionalValue(weight.value * get_conversion_factor(weighted_unit, self.unit), self.unit)
        except InputError as error:
            cause = error.cause
            if is_known_unit(weighted_unit) and is_known_unit(self.unit):
                cause += "; a weight may carry a unit, as in `210 GPa`"
            raise InputError(cause) from None


def _get_component_direction(curvature_key: str) -> np.ndarray:
    """Return the direction in which one component of the curvature, such as "kx" or "sk2", causes strain."""
    suffix = re.sub(r"^[^xyz123]*", "", curvature_key)
    for axis, suffixes in enumerate([("", "x", "xx", "1", "11"), ("y", "yy", "2", "22")]):
        if suffix in suffixes:
            return np.eye(3)[axis]
    raise InputError(
        "the source has a membrane strain to add to this curvature; give the field `strain` and a direction"
    )


def _multiply_units(first: str, second: str) -> str:
    if not first or second == "strain":
        return first or second
    return f"({first})*({second})"
