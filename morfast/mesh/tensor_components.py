"""Vectors and tensors as one field per component: splitting arrays, and projecting onto a direction."""

import re
from collections.abc import Collection, Mapping
from itertools import combinations_with_replacement

import numpy as np

from morfast.errors import InputError
from morfast.names import normalise_name
from morfast.schemas.sensors import describe_unknown_field

_COMPONENT_SUFFIX = r"(?:[xyz]{1,2}|[123]{1,2})"
_FACE_SUFFIX = r"(?:top|middle|mid|bottom|bot)"
_OPTIONAL_SUFFIXES = rf"{_COMPONENT_SUFFIX}?{_FACE_SUFFIX}?"
# Names such as E and LE are those of the strain at a section point, which may be on any face.
_MEMBRANE_STRAIN_NAMES = ("membranestrain", "se", "strain", "eps", "epsilon", "ε")
CURVATURE_PATTERN = re.compile(rf"(?:k|kappa|κ|chi|sk|curv|curvature){_OPTIONAL_SUFFIXES}")
STRAIN_PATTERN = re.compile(
    rf"(?:\w*strain|eps|epsilon|ε|[slen]?e|epel|epto|(?:g|gamma|γ)(?=[123xyz]{{2}})){_OPTIONAL_SUFFIXES}"
)
_TENSOR_PATTERNS = (CURVATURE_PATTERN, STRAIN_PATTERN, re.compile(r"\w*stress|sigma|s|m|n|moment|sf|sm"))
_SHEAR_STRAIN_NAMES = ("gamma", "γ", "g")
# Abaqus, Ansys and CSI report engineering shear strain, which is twice the tensor component. CalculiX (EXY) and COMSOL
# (solid.eXY, solid.el12) report the tensor component.
_ENGINEERING_SHEAR_PATTERN = re.compile(
    r"e(?:12|13|23)|s[ek]3|(?:[lenpi]e|the|ep(?:el|to|tt|pl|th|cr)|gamma|γ|g)(?:[123]{2}|[xyz]{2})"
)
# Abaqus numbers the components of a shell's section strain, curvature, force and moment 1 to 3.
_SECTION_NAMES = ("se", "sk", "sf", "sm")
_SECTION_COMPONENTS = {(0, 0): "1", (1, 1): "2", (0, 1): "3"}
# A component may repeat the name of its array (LE.LE11, S_Centroid_s11) or have its own initial (U_D1).
_QUALIFIED_COMPONENT_PATTERN = re.compile(
    r"(?P<array>(?P<word>[^\W_]+)(?:[\W_].*?)?)[\W_]+(?:(?P<repeat>(?P=word))|[a-w])"
    rf"(?P<suffixes>{_COMPONENT_SUFFIX}[\W_]*{_FACE_SUFFIX}?)"
)
_FACE_SUFFIXES = {"top": ("top",), "middle": ("middle", "mid", ""), "bottom": ("bottom", "bot"), "": ("",)}

VTK_COMPONENT_NAMES = {
    2: ("x", "y"),
    3: ("x", "y", "z"),
    4: ("xx", "xy", "yx", "yy"),
    6: ("xx", "yy", "zz", "xy", "yz", "xz"),
    9: ("xx", "xy", "xz", "yx", "yy", "yz", "zx", "zy", "zz"),
}


def split_components(
    name: str, values: np.ndarray, leading_axis_count: int = 1, component_names: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Split a vector or tensor array into one array per component.

    Args:
        name: The name of the array.
        values: The array, with the components on its trailing axes.
        leading_axis_count: The number of axes before those of the components.
        component_names: The names that the file gives. VTK's order is assumed unless there is one per component.

    Returns:
        Each component by `<name>_<component>`, or a scalar array by `name`.
    """
    component_shape = values.shape[leading_axis_count:]
    component_count = int(np.prod(component_shape))
    flattened = values.reshape(*values.shape[:leading_axis_count], component_count)
    if component_count == 1:
        return {name: flattened[..., 0]}
    if len(set(component_names)) != component_count:
        component_names = _get_default_component_names(name, component_shape)
    return {f"{name}_{component}": flattened[..., index] for index, component in enumerate(component_names)}


def _get_default_component_names(name: str, shape: tuple[int, ...]) -> Collection[str]:
    count = int(np.prod(shape))
    # Programs differ in how they order the three or four components of a plane strain or stress.
    is_ambiguous = (count == 4 and shape != (2, 2)) or (count < 4 and re.search("strain|stress", name.casefold()))
    if count in VTK_COMPONENT_NAMES and not is_ambiguous:
        return VTK_COMPONENT_NAMES[count]
    return [str(index) for index in range(count)]


def get_field_key(field: str) -> str:
    """Return the normalised name under which a field's program knows it: "le12" for `LE.LE12` or `LE_Centroid_le12`."""
    match = _QUALIFIED_COMPONENT_PATTERN.fullmatch(field.casefold())
    return normalise_name(match["word"] + match["suffixes"]) if match and match["repeat"] else _get_array_key(field)


def _get_array_key(field: str) -> str:
    """Return the normalised name of a field's array followed by its component: "u1" for `U_D1`."""
    match = _QUALIFIED_COMPONENT_PATTERN.fullmatch(field.casefold())
    return normalise_name(match["array"] + match["suffixes"] if match else field)


class ComponentResolver:
    """Looks up the fields of a source by name, ignoring case and punctuation.

    Attributes:
        field_attributes: The xarray attributes of each field, by its exact name.
    """

    def __init__(self, field_attributes: Mapping[str, Mapping]) -> None:
        self.field_attributes = field_attributes
        self._fields_by_key: dict[str, str] = {}
        for get_key in (get_field_key, _get_array_key, normalise_name):
            keys = [get_key(field) for field in field_attributes]
            self._fields_by_key |= {
                key: field for key, field in zip(keys, field_attributes, strict=True) if keys.count(key) == 1
            }

    def find_field(self, name: str, face: str = "") -> str | None:
        """Find the exact name of a field.

        Args:
            name: The name as the user wrote it.
            face: "top", "middle" or "bottom" for a face of a shell, or "".

        Returns:
            The field's name in the source, or None if there is no unique match.
        """
        if name in self.field_attributes and not face:
            return name
        for suffix in _FACE_SUFFIXES[face]:
            key = normalise_name(name) + suffix
            if key in self._fields_by_key:
                return self._fields_by_key[key]
        return None

    def find_curvature_name(self) -> str | None:
        """Return the name that the curvature components share, or None if the source has no curvature."""
        for key in self._fields_by_key:
            if CURVATURE_PATTERN.fullmatch(key):
                return re.sub(f"{_COMPONENT_SUFFIX}$", "", key)
        return None

    def find_membrane_strain_name(self) -> str | None:
        """Return the name of the strain at the middle surface, or None if the source has none."""
        return next((name for name in _MEMBRANE_STRAIN_NAMES if self.find_component(name, (0, 0), "middle")), None)

    def find_components(self, name: str, face: str = "") -> dict[tuple[int, ...], str | None]:
        """Find the field of each component of a vector or symmetric tensor.

        Args:
            name: The name that the components share.
            face: "top", "middle" or "bottom" for a face of a shell, or "".

        Returns:
            The field, or None if the source lacks it, by the component's axes: (0, 1) for xy.
        """
        rank = 2 if self._is_tensor(name, face) else 1
        return {axes: self.find_component(name, axes, face) for axes in combinations_with_replacement(range(3), rank)}

    def list_fields(self, name: str, face: str = "") -> list[str]:
        """List the field that `name` denotes on `face`, and the fields of its components."""
        return list(filter(None, [self.find_field(name, face), *self.find_components(name, face).values()]))

    def list_faces(self, name: str) -> list[str]:
        """List the faces on which the source has `name`, or its components."""
        return [face for face in _FACE_SUFFIXES if face and self.list_fields(name, face)]

    def compute_projection_weights(
        self, name: str, direction: np.ndarray | None, face: str = "", shear: str = ""
    ) -> dict[str, float]:
        """Express a scalar, the projection v·n of a vector or the projection n·T·n of a tensor in the fields.

        Args:
            name: A single field, or the name that the components of a vector or tensor share.
            direction: The unit vector n, shape (3,), or None for a single field.
            face: "top", "middle" or "bottom" for a face of a shell, or "".
            shear: The shear convention, "tensor" or "engineering", or "" to infer it from each field.

        Returns:
            The weight of each field.

        Raises:
            InputError: If the source lacks a field that is needed, or `direction` does not suit `name`.
        """
        scalar_field = self.find_field(name, face)
        if scalar_field and direction is None:
            return {scalar_field: 1.0}
        fields = self.find_components(name, face)
        is_component = scalar_field and scalar_field.lower().endswith(tuple("xyz123"))
        if is_component or not any(fields.values()):
            raise InputError(self._describe_lookup_failure(name, face, scalar_field))
        if direction is None:
            raise InputError(f"{name!r} has components ({', '.join(filter(None, fields.values()))}); give a direction")
        weights = {}
        for axes, field in fields.items():
            weight = float(np.prod(direction[list(axes)]))
            if abs(weight) < 1e-12:
                continue
            if field is None:
                component = "".join("xyz"[axis] for axis in axes)
                raise InputError(f"this direction needs the {component} component of {name!r}, which the source lacks")
            is_off_diagonal = len(set(axes)) == 2
            if is_off_diagonal and (shear or self.get_shear_convention(field)) == "tensor":
                weight *= 2
            weights[field] = weight
        return weights

    def _is_tensor(self, name: str, face: str) -> bool:
        has_tensor_components = any(self.find_field(name + suffix, face) for suffix in ("xx", "xy", "11", "12"))
        return has_tensor_components or any(pattern.fullmatch(normalise_name(name)) for pattern in _TENSOR_PATTERNS)

    def find_component(self, name: str, axes: tuple[int, ...], face: str) -> str | None:
        """Find the field of the component of `name` that has `axes`, such as (0, 1) for xy, on `face` or ""."""
        suffixes = []
        for axis_names in ("xyz", "123"):
            suffix = "".join(axis_names[axis] for axis in axes)
            suffixes += [suffix, suffix[::-1]]
        if len(set(axes)) == 1:
            # Names such as Mx and SX denote the xx component.
            suffixes.append("xyz"[axes[0]])
        key = normalise_name(name)
        names = [name + suffix for suffix in suffixes]
        if key in _SECTION_NAMES and axes in _SECTION_COMPONENTS:
            names.append(name + _SECTION_COMPONENTS[axes])
        if len(set(axes)) == 2 and STRAIN_PATTERN.fullmatch(key):
            names += [prefix + suffix for prefix in _SHEAR_STRAIN_NAMES for suffix in suffixes]
        return next(filter(None, (self.find_field(candidate, face) for candidate in names)), None)

    def get_shear_convention(self, field: str) -> str:
        """Return "engineering" or "tensor" for a shear component, from its attributes or else from its name."""
        default = "engineering" if _ENGINEERING_SHEAR_PATTERN.match(get_field_key(field)) else "tensor"
        return str(self.field_attributes[field].get("shear", default))

    def _describe_lookup_failure(self, name: str, face: str, scalar_field: str | None) -> str:
        if scalar_field:
            return (
                f"{scalar_field!r} is a single component, so it takes no direction; "
                "name the vector or tensor as a whole"
            )
        if faces := self.list_faces(name):
            return f"the source has {name!r} for these faces only: {', '.join(faces)}; set `face` to one of them"
        if face:
            return f"the source has no {name!r} for the {face} face; for strain from curvature, give the thickness too"
        return describe_unknown_field(name, list(self.field_attributes))
