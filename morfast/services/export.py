"""Exports the fields or the hot spots of a period, with their credible intervals."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import SettingsError
from morfast.io.exports import ExportCells, write_export
from morfast.mesh.topology import ensure_cells, get_cell_blocks, get_point_indices, has_cells
from morfast.periods import Period
from morfast.queries.posterior import get_model_of_estimates, load_posterior
from morfast.queries.readings import slice_period
from morfast.queries.sustained_load import open_estimates
from morfast.schemas.sensors import describe_unknown_field
from morfast.store.series_metadata import SeriesName

STATISTIC_COUNT = 4
"""Each output has a mean, a standard deviation, a lower bound and an upper bound."""

MAX_BLOCK_VALUE_COUNT = 2**21
"""The number of values of one statistic that are decoded at a time."""

MAX_VALUE_COUNT = 2 * 10**9
MAX_VTK_FRAME_COUNT = 10_000


def export_estimates(
    context: StructureContext, period: Period, path: Path, fields: Sequence[str], hotspots: bool, stride: int
) -> int:
    """Write the estimates of a period to a file, labelled with the version of the model that made them.

    Args:
        context: The structure.
        period: The period to export.
        path: The output file, whose suffix selects CSV (.csv), NetCDF (.nc) or VTK (.pvd).
        fields: The fields to export. An empty sequence selects all of them.
        hotspots: Whether to export the hot spots instead of the fields.
        stride: Every `stride`-th frame is exported.

    Returns:
        The number of frames written.

    Raises:
        InputError: If the period has no estimates, or has estimates from more than one model.
        SettingsError: If a field is unknown, the format cannot hold the selection, or the export is too large.
    """
    model_version = get_model_of_estimates(context, period)
    model = model_version.model
    frame_indices = _select_frame_indices(context, period, stride)
    frame_count = sum(len(indices) for indices in frame_indices.values())
    if not frame_count:
        raise context.create_error("there are no estimates in that period; run `morfast reconstruct` first")
    for name in fields:
        if name not in model.fields:
            raise SettingsError(describe_unknown_field(name, model.fields))
    fields = fields or model.fields
    output_count = len(model_version.hotspot_table) if hotspots else len(fields) * len(model.points)
    _check_export_limits(path, hotspots, frame_count, output_count)
    attributes = {
        "structure": context.name,
        "model_version": model_version.version,
        "interval": context.settings.interval,
    }

    def iter_blocks() -> Iterator[xr.Dataset]:
        for window_period, indices in frame_indices.items():
            block_count = min(len(indices), 1 + len(indices) * output_count // MAX_BLOCK_VALUE_COUNT)
            index_blocks = np.array_split(indices, block_count)
            if hotspots:
                blocks = _iter_hotspot_blocks(context, window_period, index_blocks)
            else:
                blocks = _iter_field_blocks(context, window_period, index_blocks, fields)
            for block in blocks:
                yield _add_length_units(block, model_version.mesh).assign_attrs(attributes)

    write_export(path, iter_blocks(), lambda: _build_vtk_geometry(context, model_version.mesh))
    return frame_count


def _add_length_units(block: xr.Dataset, mesh: xr.Dataset) -> xr.Dataset:
    axes = [axis for axis in "xyz" if axis in block.coords and axis in mesh.coords and "units" in mesh[axis].attrs]
    return block.assign_coords({axis: block[axis].assign_attrs(units=mesh[axis].attrs["units"]) for axis in axes})


def _select_frame_indices(context: StructureContext, period: Period, stride: int) -> dict[Period, np.ndarray]:
    """Select every `stride`-th frame of the period, as indices into each window's part of that period."""
    series = context.store.get_series(SeriesName.ESTIMATES)
    frame_indices = {}
    preceding_count = 0
    for window in series.list_windows(period):
        frame_count = slice_period(series.load_window(window, []), period).sizes["time"]
        indices = np.arange(-preceding_count % stride, frame_count, stride)
        if len(indices):
            frame_indices[window.period.clip_to(period)] = indices
        preceding_count += frame_count
    return frame_indices


def _check_export_limits(path: Path, hotspots: bool, frame_count: int, output_count: int) -> None:
    is_vtk = path.suffix.lower() == ".pvd"
    if is_vtk and hotspots:
        raise SettingsError("VTK holds fields only; export --hotspots to a .csv or .nc file", path)
    values_per_frame = STATISTIC_COUNT * output_count
    if frame_count * values_per_frame > MAX_VALUE_COUNT or (is_vtk and frame_count > MAX_VTK_FRAME_COUNT):
        raise SettingsError(
            f"{frame_count:,} frames of {values_per_frame:,} values are too many; "
            "select fewer with --start, --end, --every, --field or --hotspots"
        )


def _iter_hotspot_blocks(
    context: StructureContext, period: Period, index_blocks: list[np.ndarray]
) -> Iterator[xr.Dataset]:
    estimates = open_estimates(context, period).compute().set_coords("gauges")
    for indices in index_blocks:
        yield estimates.isel(time=indices)


def _iter_field_blocks(
    context: StructureContext, period: Period, index_blocks: list[np.ndarray], fields: Sequence[str]
) -> Iterator[xr.Dataset]:
    posterior = load_posterior(context, period)[fields]
    level = context.settings.interval
    for indices in index_blocks:
        block = posterior.isel(time=indices)
        bounds = block.quantile([(1 - level) / 2, (1 + level) / 2]).drop_vars("quantile")
        statistics = {
            "mean": block.mean(),
            "std": block.std(),
            "lower": bounds.isel(quantile=0),
            "upper": bounds.isel(quantile=1),
        }
        variables = {}
        for field in fields:
            for statistic, values in statistics.items():
                long_name = f"{field}: {statistic}, from the unloaded baseline"
                variables[f"{field}_{statistic}"] = values[field].assign_attrs(long_name=long_name)
        yield xr.Dataset(variables)


def _build_vtk_geometry(
    context: StructureContext, mesh: xr.Dataset
) -> tuple[np.ndarray, ExportCells, np.ndarray, bool]:
    """Return what `write_export` needs: node positions, cells, point indices, and whether values belong to cells."""
    mesh = ensure_cells(mesh)
    if not has_cells(mesh):
        raise context.create_error("its source has no coordinates, so there is no mesh for VTK; export .nc or .csv")
    cell_blocks = get_cell_blocks(mesh)
    is_cell_data = "point_cell" in mesh.coords
    point_indices = get_point_indices(mesh, "cell" if is_cell_data else "node")
    if is_cell_data:
        point_indices = point_indices[np.concatenate([cell_indices for _, cell_indices, _ in cell_blocks])]
    cells = [(cell_type, node_indices) for cell_type, _, node_indices in cell_blocks]
    return mesh.node_position.values, cells, point_indices, is_cell_data
