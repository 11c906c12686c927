"""The mode shapes and static load cases of one FE model, read and matched with one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results import read_snapshots
from morfast.schemas.nonlinear_fields import drop_nonlinear_fields
from morfast.schemas.sensors import describe_unknown_field
from morfast.schemas.snapshots import list_field_names
from morfast.settings.modes import ModalResultsSettings, ModesSettings, VibrationSettings
from morfast.signals.units import is_convertible_unit, is_stated_unit
from morfast.structural.modal_response import ModalSystem

MIN_SHAPE_INDEPENDENCE = 1e-4
"""The smallest singular value of the normalised mode shapes that still separates them."""

_DERIVATIVE_FIELDS = {1: ("velocity", "s"), 2: ("acceleration", "s^2")}


@dataclass(frozen=True)
class ModalResults:
    """One FE model.

    Attributes:
        static: The response to each static load case.
        static_file: The file of `static`, for error messages.
        shapes: The mode shapes, with the same fields and points.
        displacements: The names of the fields that are displacements.
        system: The modal parameters.
    """

    static: xr.Dataset
    static_file: str
    shapes: xr.Dataset
    displacements: list[str]
    system: ModalSystem

    @classmethod
    def read(
        cls, files: ModalResultsSettings, settings: ModesSettings, nominal: Self | None, encoding: str | None
    ) -> Self:
        """Read the results of one model.

        Args:
            files: The model's files and frequencies.
            settings: The source.
            nominal: The nominal model, whose fields and points a variant must have, or None for that model itself.
            encoding: The codec of text files, or None to detect it.

        Raises:
            InputError: If the mode shapes, the frequencies and the static results do not match.
        """
        static = drop_nonlinear_fields(read_snapshots(files.static, encoding), files.static)
        reference = nominal.static if nominal else static
        static = _align_results(static, reference, files.static)
        shapes = _align_results(read_snapshots(files.shapes, encoding), reference, files.shapes)
        displacements = _list_displacements(settings.displacements, reference, settings.static)
        system = _create_system(files, settings.damping, shapes, static, displacements)
        return cls(static, files.static, shapes, displacements, system)

    @classmethod
    def read_beside_cases(
        cls, settings: VibrationSettings, variants: Sequence[xr.Dataset], static_file: str, encoding: str | None
    ) -> list[Self]:
        """Read one set of modes, and match it with the static results of every variant.

        Args:
            settings: The modes.
            variants: The static results, which have the same fields and points.
            static_file: Their file, for error messages.
            encoding: The codec of text files, or None to detect it.

        Raises:
            InputError: If the mode shapes, the frequencies and the static results do not match.
        """
        shapes = _align_results(read_snapshots(settings.shapes, encoding), variants[0], settings.shapes)
        displacements = _list_displacements(settings.displacements, variants[0], static_file)
        systems = [_create_system(settings, settings.damping, shapes, static, displacements) for static in variants]
        return [
            cls(static, static_file, shapes, displacements, system)
            for static, system in zip(variants, systems, strict=True)
        ]

    def describe_derivative(self, field_name: str, order: int) -> tuple[str, dict[Any, Any]]:
        """Return the name and the attributes of the time derivative of `order` 1 or 2 of a displacement field."""
        prefix, time_unit = _DERIVATIVE_FIELDS[order]
        attrs = self.static[field_name].attrs
        units = {"units": f"{attrs['units']}/{time_unit}"} if is_stated_unit(attrs.get("units")) else {}
        return f"{prefix}_{field_name}", attrs | units

    def stack_basis(self, field_name: str) -> xr.DataArray:
        """Return a field in each static load case and then in each mode, on (event, point)."""
        variables = [self.static[field_name].variable, self.shapes[field_name].variable]
        return xr.DataArray(xr.Variable.concat(variables, "event"))


def _align_results(results: xr.Dataset, static: xr.Dataset, file: str) -> xr.Dataset:
    """Order the points of `results` as in the nominal `static` ones, and check that they have the same fields."""
    for name in list_field_names(static):
        if name not in results:
            raise InputError(f"has no field {name!r}; it needs every field of the static results", file)
        units = [item[name].attrs.get("units") for item in (results, static)]
        if all(map(is_stated_unit, units)) and units[0] != units[1]:
            raise InputError(f"field {name!r} is in {units[0]}, and in {units[1]} in the static results", file)
    points = static.get_index("point")
    if len(missing := points[~points.isin(results.get_index("point"))]):
        raise InputError(f"has no point {missing[0]}; it needs every point of the static results", file)
    results = results.sel(point=points)
    for axis in "xyz":
        if axis in results.coords and axis in static.coords:
            tolerance = 0.01 * np.ptp(static[axis].values)
            if not np.allclose(results[axis].values, static[axis].values, atol=tolerance):
                raise InputError(f"{axis} differs from that of the static results; they must share a mesh", file)
    return results


def _list_displacements(stated_names: Sequence[str], static: xr.Dataset, file: str) -> list[str]:
    field_names = list_field_names(static)
    for name in stated_names:
        if name not in field_names:
            raise InputError(f"displacements: {describe_unknown_field(name, field_names)}", file)
    lengths = [name for name in field_names if is_convertible_unit(static[name].attrs.get("units"), "m")]
    if not (stated_names or lengths):
        cause = "no field has a unit of length; export the displacements, and name their fields under `displacements`"
        raise InputError(cause, file)
    return list(stated_names or lengths)


def _create_system(
    files: ModalResultsSettings | VibrationSettings,
    damping: tuple[float, ...],
    shapes: xr.Dataset,
    static: xr.Dataset,
    displacements: list[str],
) -> ModalSystem:
    """Fit the static displacements by the mode shapes, which needs neither masses nor any normalisation of them."""
    mode_count = shapes.sizes["event"]
    frequencies_hz = np.array(files.frequencies or shapes.get("frequency", ()), float)
    if frequencies_hz.shape != (mode_count,) or not (frequencies_hz > 0).all():
        cause = f"has {mode_count} mode shapes; give as many positive `frequencies`, in Hz and in the same order"
        raise InputError(cause, files.shapes)
    if len(damping) not in (1, mode_count):
        raise InputError(f"has {mode_count} mode shapes; give one `damping` ratio, or as many", files.shapes)
    Φ, S = (np.hstack([results[name].values for name in displacements]).T.astype(float) for results in (shapes, static))
    norms = np.linalg.norm(Φ, axis=0)
    if not norms.all() or np.linalg.matrix_rank(Φ / norms, MIN_SHAPE_INDEPENDENCE) < mode_count:
        cause = f"{', '.join(displacements)} cannot tell the mode shapes apart; export more points or directions"
        raise InputError(cause, files.shapes)
    coordinates = np.linalg.lstsq(Φ / norms, S)[0].T / norms
    return ModalSystem(frequencies_hz, np.broadcast_to(damping, mode_count), coordinates)
