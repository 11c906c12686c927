"""The normal stress and strain at one fibre of a member, from its section forces.

    stress = N / A + sign_y × My × z / Iy + sign_z × Mz × y / Iz

y and z are the section's principal axes through its centroid. The signs are those of the program that wrote the forces.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from morfast.errors import InputError
from morfast.instrumentation.cell_values import parse_dimensional_value
from morfast.mesh.tensor_components import ComponentResolver
from morfast.names import normalise_name
from morfast.schemas.sensors import SECTION_COLUMNS
from morfast.signals.units import get_conversion_factor, is_stated_unit


class ForceConvention(NamedTuple):
    """The names of a program's section forces, and the sign of the stress that each moment causes.

    Attributes:
        axial: The axial force, which is positive in tension.
        moment_y: The moment about y.
        moment_z: The moment about z.
        sign_y: The sign of the stress at positive z under a positive `moment_y`.
        sign_z: The sign of the stress at positive y under a positive `moment_z`.
    """

    axial: str
    moment_y: str
    moment_z: str
    sign_y: float
    sign_z: float

    def find_fields(self, resolver: ComponentResolver) -> list[str | None]:
        """Find the source's axial force and its moments about y and z, with None for any that it lacks."""
        return [resolver.find_field(name) for name in (self.axial, self.moment_y, self.moment_z)]


FORCE_CONVENTIONS = {
    # z is the local 2 axis and y the local 3 axis, so that y is the major axis, as in the other programs.
    "csi": ForceConvention("P", "M3", "M2", sign_y=-1, sign_z=-1),
    "midas": ForceConvention("Axial", "Moment-y", "Moment-z", sign_y=-1, sign_z=-1),
    # y is the section's n1 axis and z its n2 axis.
    "abaqus": ForceConvention("SF1", "SM1", "SM2", sign_y=1, sign_z=-1),
    "right-hand rule": ForceConvention("N", "My", "Mz", sign_y=1, sign_z=-1),
}

_EXAMPLES = {"m": "150 mm", "m**2": "53.8 cm2", "m**3": "557 cm3", "m**4": "8356 cm4", "Pa": "210 GPa"}


def has_member_forces(resolver: ComponentResolver) -> bool:
    """Return whether a source has an axial force and a moment under names that only members have."""
    # Abaqus gives the forces of shells the same names as those of beams.
    force_fields = [
        convention.find_fields(resolver) for name, convention in FORCE_CONVENTIONS.items() if name != "abaqus"
    ]
    return any(axial and any(moments) for axial, *moments in force_fields)


@dataclass(frozen=True)
class CrossSection:
    """The section properties that a row gives.

    Attributes:
        properties: The value in SI units of each of the `SECTION_COLUMNS` that is not blank.
    """

    properties: Mapping[str, float]

    @classmethod
    def from_cells(cls, cells: Mapping[str, str]) -> Self | None:
        """Parse the `SECTION_COLUMNS` of a row, or return None if they give no area, inertia or section modulus."""
        if not any(text for name, text in cells.items() if name.startswith(("section", "inertia"))):
            return None
        return cls({name: _parse_property(name, text) for name, text in cells.items() if text})

    def compute_stress_weights(self, resolver: ComponentResolver) -> dict[str, float]:
        """Return the stress in Pa per newton or newton metre of each section force that the properties involve."""
        convention = _find_convention(resolver)
        axial_field, *moment_fields = convention.find_fields(resolver)
        weights = {}
        if area := self.properties.get("section_area"):
            weights[_require_field(axial_field, convention.axial, "section_area")] = 1 / area
        elif axial_field:
            raise InputError(f"give the section_area, because the axial force {axial_field!r} adds to the stress")
        bending_terms = [
            ("y", "z", convention.moment_y, convention.sign_y),
            ("z", "y", convention.moment_z, convention.sign_z),
        ]
        for field, (axis, fibre_axis, name, sign) in zip(moment_fields, bending_terms, strict=True):
            if coefficient := self._compute_bending_coefficient(axis, fibre_axis):
                weights[_require_field(field, name, f"the section's property about {axis}")] = sign * coefficient
        if not weights:
            raise InputError("this fibre is on the neutral axis, so the section forces cause no stress in it")
        return weights

    def resolve_weights(
        self, quantity: str, resolver: ComponentResolver, field_unit: str
    ) -> tuple[dict[str, float], str]:
        """Express the stress or strain at the fibre as a weighted sum of the section forces.

        Args:
            quantity: The row's field, which must be "stress" or "strain".
            resolver: The fields of the source.
            field_unit: The source's units of force and length as a product, such as "N*mm", or "" to use its own.

        Returns:
            The weight of each field, and the unit of their sum.
        """
        if normalise_name(quantity) == "stress":
            unit, pascals_per_unit = "MPa", 1e6
        elif normalise_name(quantity) != "strain":
            raise InputError(f"section properties convert forces to the field `stress` or `strain`, not {quantity!r}")
        elif "elastic_modulus" in self.properties:
            unit, pascals_per_unit = "strain", self.properties["elastic_modulus"]
        else:
            raise InputError("strain from section forces needs the elastic_modulus, such as 210 GPa")
        axial_field = _find_convention(resolver).find_fields(resolver)[0]
        weights = {}
        for field, weight in self.compute_stress_weights(resolver).items():
            is_axial = field == axial_field
            stated_unit = re.split(r"[-*·.\s]", field_unit)[0] if is_axial else field_unit
            stated_unit = stated_unit or str(resolver.field_attributes[field].get("units", ""))
            if not is_stated_unit(stated_unit):
                raise InputError(f"the source does not state the unit of {field!r}; add a field_unit such as N*mm")
            try:
                to_si = get_conversion_factor(stated_unit, "N" if is_axial else "N*m")
            except InputError as error:
                raise InputError(f"{field!r} is not in the unit of a member's section force: {error.cause}") from None
            weights[field] = weight * to_si / pascals_per_unit
        return weights, unit

    def _compute_bending_coefficient(self, axis: str, fibre_axis: str) -> float:
        """Return fibre / inertia for the moment about `axis`, which is 0 if the row does not give it."""
        names = (f"inertia_{axis}", f"fibre_{fibre_axis}", f"section_modulus_{axis}")
        inertia, fibre, modulus = map(self.properties.get, names)
        match inertia, fibre, modulus:
            case None, None | 0.0, None:
                return 0.0
            case None, None, float():
                return 1 / modulus
            case float(), float(), None:
                return fibre / inertia
        raise InputError("for bending about {}, give either {} and {}, or {}".format(axis, *names))


def _parse_property(name: str, text: str) -> float:
    si_unit = SECTION_COLUMNS[name]
    value, unit = parse_dimensional_value(text, name, _EXAMPLES[si_unit])
    is_fibre = name.startswith("fibre")
    if not is_fibre and (value == 0 or (value < 0 and not name.startswith("section_modulus"))):
        raise InputError(f"the {name} cannot be {text}")
    if value and not unit:
        raise InputError(f"the {name} {text!r} needs its unit, as in {_EXAMPLES[si_unit]}")
    try:
        return value * get_conversion_factor(unit, si_unit)
    except InputError:
        raise InputError(
            f"the {name} {text!r} has the wrong kind of unit; write it as in {_EXAMPLES[si_unit]}"
        ) from None


def _find_convention(resolver: ComponentResolver) -> ForceConvention:
    """Return the convention of which the source has the most fields."""
    counts = {convention: sum(map(bool, convention.find_fields(resolver))) for convention in FORCE_CONVENTIONS.values()}
    best = max(counts, key=counts.__getitem__)
    if not counts[best]:
        names = "; ".join(", ".join(convention[:3]) for convention in counts)
        raise InputError(f"the source has no section forces under the names that morfast knows: {names}")
    return best


def _require_field(field: str | None, name: str, column: str) -> str:
    if field is None:
        raise InputError(f"{column} needs the section force {name!r}, which the source lacks")
    return field
