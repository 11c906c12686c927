"""The direction of a gauge in the axes of the source's fields, which for a shell depends on the plate under it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from morfast.errors import InputError
from morfast.instrumentation.cell_values import parse_direction
from morfast.mesh.local_axes import Z_AXIS, TangentPlane, compute_local_axes, normalise_vector
from morfast.mesh.tensor_components import ComponentResolver, get_field_key

DIRECTION_COLUMNS = ("direction", "field_axes", "leg_angle")

MAX_OUT_OF_PLANE_SINE = np.sin(np.radians(15))
"""A direction within this angle of a plate is projected onto it, as `x` is onto a deck that has a gradient."""
MIN_HORIZONTAL_COSINE = np.cos(np.radians(5))
MAX_STEEP_COSINE = np.cos(np.radians(30))
# Rosette angles are anticlockwise in the plan (seen from +z) or in an elevation (seen from +x or from -y).
_VIEWPOINT_SIGNS = (1, -1, 1)

AXES_ADVICE = (
    "name one component as the field, or set field_axes to `local` and give the direction in the element's own axes"
)


@dataclass(frozen=True)
class GaugeDirection:
    """The direction of one row.

    Attributes:
        vector: The unit vector that the row gives, or None. For a rosette it is that of the first leg.
        leg_angle: The angle in degrees from a rosette's first leg to this one, or None if the row is no rosette.
        axes: The axes of the fields: "global"; "local" if `vector` is in them too; the name of a program whose default
            they are; "unknown" if they are local by an unknown rule; or "unstated" if they may be global or local.
    """

    vector: np.ndarray | None
    leg_angle: float | None
    axes: str

    @classmethod
    def from_cells(cls, cells: Mapping[str, str], fields: Sequence[str], resolver: ComponentResolver) -> Self:
        """Parse the `DIRECTION_COLUMNS` of a row whose quantity is computed from `fields`."""
        leg_angle = float(cells["leg_angle"]) if cells["leg_angle"] else None
        vector = parse_direction(cells["direction"] or ("" if leg_angle is None else "x"))
        return cls(vector, leg_angle, cells["field_axes"].lower() or _get_field_axes(fields, resolver))

    @property
    def depends_on_plate(self) -> bool:
        """Whether `list_vectors` needs the plates at the gauge's position."""
        if self.vector is None or self.axes == "local":
            return False
        return self.leg_angle is not None or self.axes != "global"

    def list_vectors(
        self, plates: Sequence[TangentPlane] | None, may_be_solid: bool = False
    ) -> list[np.ndarray | None]:
        """List the direction in the axes of the fields, once for each reading of the geometry that is possible.

        Args:
            plates: The planes in which the gauge may lie, or None if the source has no coordinates.
            may_be_solid: Whether a gauge that is on no shell cell is in a solid, whose default axes are global.

        Raises:
            InputError: If the direction does not lie in the plate, or the local axes cannot be derived.
        """
        if self.vector is None:
            return [None]
        is_local = self.axes not in ("global", "local", "unstated")
        if plates is None or not self.depends_on_plate:
            if is_local and self.vector[2]:
                raise InputError(f"the field is in local axes, and the source has no coordinates; {AXES_ADVICE}")
            return [self._turn_leg(self.vector, Z_AXIS)]
        if is_local and self.axes != "unknown" and may_be_solid:
            shells = [plate for plate in plates if plate.edge is not None]
            plates, is_local = shells or plates, bool(shells)
        if is_local:
            if not plates:
                raise InputError(f"the field is in local axes, and no shell is found at this position; {AXES_ADVICE}")
            return [self._convert_to_local(self.vector, plate, self.axes) for plate in plates]
        vectors = self._list_global_vectors(self.vector, plates, may_be_solid)
        if self.axes == "unstated":
            # The components of a plane tensor cannot be global ones on a steep plate, except by coincidence.
            steep_plates = [plate for plate in plates if abs(plate.normal[2]) < MAX_STEEP_COSINE]
            if not may_be_solid and len(steep_plates) == len(plates):
                rules = ("abaqus", "csi")
                vectors += [self._convert_to_local(self.vector, plate, rule) for plate in plates for rule in rules]
        return list(vectors)

    def _list_global_vectors(
        self, vector: np.ndarray, plates: Sequence[TangentPlane], may_be_solid: bool
    ) -> list[np.ndarray]:
        if self.leg_angle is None:
            return [vector]
        is_horizontal = any(abs(plate.normal[2]) > MIN_HORIZONTAL_COSINE for plate in plates)
        if (is_horizontal and not vector[2]) or (may_be_solid and not plates):
            return [self._turn_leg(vector, Z_AXIS)]
        if not plates:
            raise InputError("the surface under this rosette cannot be found; give each leg a row and a direction")
        parallel_plates = [plate for plate in plates if abs(vector @ plate.normal) <= MAX_OUT_OF_PLANE_SINE]
        return [self._turn_leg(_project_onto_plate(vector, plate), plate.normal) for plate in parallel_plates or plates]

    def _convert_to_local(self, vector: np.ndarray, plate: TangentPlane, rule: str) -> np.ndarray:
        local_axes = compute_local_axes(plate, rule)
        if local_axes is None:
            raise InputError(f"the field is in local axes that the source does not determine; {AXES_ADVICE}")
        local = local_axes @ self._turn_leg(_project_onto_plate(vector, plate), plate.normal)
        return local.round(9) * [1, 1, 0]

    def _turn_leg(self, first_leg: np.ndarray, normal: np.ndarray) -> np.ndarray:
        """Turn the first leg of a rosette about `normal` into this leg. Any other gauge is left as it is."""
        if self.leg_angle is None:
            return first_leg
        if normal is Z_AXIS:
            if first_leg[2]:
                raise InputError("this rosette lies in the x-y plane; elsewhere give each leg a row and a direction")
            degrees = np.degrees(np.arctan2(first_leg[1], first_leg[0])) + self.leg_angle
            radians = np.radians(float(f"{degrees:.10f}"))
            return np.array([np.cos(radians), np.sin(radians), 0.0])
        # Where two components of the normal tie, z takes precedence over y, and y over x.
        axis = 2 - int(np.abs(normal.round(6))[::-1].argmax())
        radians = np.radians(self.leg_angle) * np.sign(normal[axis]) * _VIEWPOINT_SIGNS[axis]
        return np.cos(radians) * first_leg + np.sin(radians) * np.cross(normal, first_leg)


def _project_onto_plate(vector: np.ndarray, plate: TangentPlane) -> np.ndarray:
    out_of_plane = vector @ plate.normal
    if abs(out_of_plane) > MAX_OUT_OF_PLANE_SINE:
        normal = "({:g}, {:g}, {:g})".format(*plate.normal.round(2) + 0.0)
        raise InputError(
            f"the direction does not lie in the plate, whose normal is {normal}; give it in global axes, "
            "or set field_axes to `local` if it is in the element's own"
        )
    return normalise_vector(vector - out_of_plane * plate.normal)


def _get_field_axes(fields: Sequence[str], resolver: ComponentResolver) -> str:
    """Return the `axes` of a `GaugeDirection` from what the source states about `fields`."""
    attributes = resolver.field_attributes[fields[0]] if fields else {}
    if attributes.get("axes") == "local":
        return str(attributes.get("axes_rule", "unknown"))
    keys = " ".join(map(get_field_key, fields))
    is_plane_tensor = re.search(r"11|\bs[ekfm]1", keys) and not re.search("13|31|23|32", keys)
    return "unstated" if is_plane_tensor and "axes" not in attributes else "global"
