"""Exports the tracked modes of a period."""

from pathlib import Path
from typing import NoReturn

from morfast.context import StructureContext
from morfast.errors import SettingsError
from morfast.io.exports import write_export
from morfast.periods import Period
from morfast.queries.paired_modes import load_paired_modes


def export_modes(context: StructureContext, period: Period, path: Path, stride: int) -> int:
    """Write the tracked modes to a file, and return the number of windows written.

    Args:
        context: The structure.
        period: The period to export.
        path: The output file. NetCDF (.nc) holds everything, and CSV (.csv) all but the shapes.
        stride: Every `stride`-th window is exported.

    Raises:
        InputError: If the period has no tracked mode.
        SettingsError: If `path` has another suffix.
    """
    modes = load_paired_modes(context, period).isel(time=slice(None, None, stride))
    if not modes["frequency"].size:
        raise context.create_error("there are no tracked modes in that period; run `morfast run` first")
    if path.suffix.lower() == ".csv":
        modes = modes.drop_dims("channel")

    def reject_vtk() -> NoReturn:
        raise SettingsError("VTK holds fields only; export --modes to a .csv or .nc file", path)

    write_export(path, [modes.assign_attrs(structure=context.name)], reject_vtk)
    return modes.sizes["time"]
