"""Snapshots from unit-load results, by linear superposition: every event is a weighted sum of load cases."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from morfast.errors import InputError
from morfast.io.fe_results import list_result_files, read_snapshots
from morfast.io.tables.reader import read_table
from morfast.loads.lanes import Lane, compute_load_weights, create_lanes
from morfast.loads.traffic_models import create_traffic_model
from morfast.mesh.topology import extract_mesh
from morfast.schemas.loads import POSITIONS_SCHEMA
from morfast.schemas.nonlinear_fields import drop_nonlinear_fields
from morfast.schemas.sensors import format_label
from morfast.schemas.snapshots import SNAPSHOT_DIMS, list_field_names
from morfast.schemas.validation import validate_data
from morfast.settings.influence import InfluenceSettings
from morfast.signals.units import get_conversion_factor

MAX_IN_MEMORY_BYTES = 10**9
VALUES_PER_CHUNK = 2**24
MIN_UNIT_LOADS = 3
MAX_LISTED_CASES = 8
"""The number of load case names that an error message lists."""


class FieldCases(NamedTuple):
    """One field in those load cases in which it is not zero."""

    values: xr.DataArray  # (event, point)
    columns: slice  # the indices of these among all load cases

    @classmethod
    def from_results(cls, results: xr.Dataset) -> dict[str, FieldCases]:
        """Return every field of static `results`, by name."""
        return {name: cls(results[name], slice(0, results.sizes["event"])) for name in list_field_names(results)}


class UnitLoads(NamedTuple):
    """The load cases that are unit loads on the deck."""

    case_indices: np.ndarray  # (unit load,): indices on the `event` dimension of the results
    positions: np.ndarray  # (unit load, 2), in m


def list_influence_files(settings: InfluenceSettings) -> list[Path]:
    """List every file that the snapshots depend on."""
    locations = [*settings.results, *([settings.modes.shapes] if settings.modes else [])]
    result_files = [file for path in locations for file in list_result_files(path)]
    table_files = [Path(table) for table in (settings.positions, settings.traffic.vehicles) if table]
    return result_files + table_files


def generate_influence_snapshots(settings: InfluenceSettings, encoding: str | None = None) -> xr.Dataset:
    """Generate random events, divided among the model's variants in contiguous blocks.

    Snapshots of more than `MAX_IN_MEMORY_BYTES` are returned as Dask arrays. `encoding` is that of the text files
    that `settings` names, or None to detect it.
    """
    variants = list(read_variants(settings.results, encoding))
    weights = _sample_case_weights(settings, variants[0], encoding).astype(np.float32)
    boundaries = np.linspace(0, settings.events, len(variants) + 1).astype(int)
    weight_blocks = [weights[start:stop] for start, stop in pairwise(boundaries)]
    return superpose_variants(list(map(FieldCases.from_results, variants)), weight_blocks, variants[0])


def superpose_variants(
    variants: Sequence[Mapping[str, FieldCases]], weight_blocks: Sequence[sparse.csr_array], reference: xr.Dataset
) -> xr.Dataset:
    """Compute the events of every variant, as Dask arrays if they exceed `MAX_IN_MEMORY_BYTES`.

    Args:
        variants: The load cases of each variant, by field.
        weight_blocks: The weights of each variant's events, shape (event, case).
        reference: Results with the mesh.
    """
    fields = {}
    for name, (values, columns) in variants[0].items():
        pairs = zip(weight_blocks, variants, strict=True)
        parts = [superpose_cases(block[:, columns], variant[name].values) for block, variant in pairs]
        fields[name] = xr.Variable(SNAPSHOT_DIMS, da.concatenate(parts), values.attrs)
    snapshots = xr.Dataset(fields, extract_mesh(reference).coords)
    if len(variants) > 1:
        counts = [block.shape[0] for block in weight_blocks]
        snapshots = snapshots.assign_coords(variant=("event", np.arange(len(variants)).repeat(counts)))
    if snapshots.nbytes > MAX_IN_MEMORY_BYTES:
        return snapshots
    return snapshots.compute(scheduler="synchronous")


def read_variants(paths: Sequence[str], encoding: str | None) -> Iterator[xr.Dataset]:
    """Yield the results of each file, or of each value of `variant` within it, aligned with the first."""
    reference = None
    for path in paths:
        results = drop_nonlinear_fields(read_snapshots(path, encoding), path)
        for variant in _split_variants(results):
            if reference is None:
                reference = variant
            yield _align_variant(variant, reference, path)


def _split_variants(results: xr.Dataset) -> list[xr.Dataset]:
    """Split results by their `variant`. A table labels its events VARIANT:CASE, of which only the case is kept."""
    if "variant" not in results.coords:
        return [results]
    variants = []
    for name, variant in results.groupby("variant"):
        labels = variant.get_index("event").astype(str)
        # A variant that is a number may have been written in another form, such as 01 or 1.0.
        pattern = f"^{re.escape(name)}:" if isinstance(name, str) else r"^[-+.\deE]+:"
        has_prefix = labels.str.contains(pattern).all()
        variants.append(
            variant.assign_coords(event=labels.str.replace(pattern, "", regex=True)) if has_prefix else variant
        )
    return variants


def _align_variant(results: xr.Dataset, reference: xr.Dataset, path: str) -> xr.Dataset:
    """Order the load cases and points as in `reference`, and check that only the values of the fields differ."""
    for name in list_field_names(reference):
        if name not in results or results[name].attrs.get("units") != reference[name].attrs.get("units"):
            raise InputError(f"field {name!r} is missing, or has other units than in the first variant", path)
    for dim, description in {"event": "load cases", "point": "points"}.items():
        labels = results.get_index(dim)
        expected = reference.get_index(dim)
        if len(labels) != len(expected):
            raise InputError(f"has {len(labels)} {description}, and the first variant has {len(expected)}", path)
        if labels.equals(expected) or not labels.is_unique:
            continue
        is_shared = expected.isin(labels)
        if is_shared.all():
            results = results.sel({dim: expected})
        elif (labels[is_shared] != expected[is_shared]).any():
            # Labels that differ altogether, as the names of files do, are matched by their order.
            raise InputError(f"its {description} lack {expected[~is_shared][0]!r}, which the first variant has", path)
    for name in ("x", "y", "z", "load_x", "load_y"):
        if name in results.coords and name in reference.coords:
            expected = reference[name].values
            tolerance = 0.01 * (np.nanmax(expected) - np.nanmin(expected))
            if not np.allclose(results[name].values, expected, atol=tolerance, equal_nan=True):
                cause = f"{name} differs from that of the first variant; variants must share a mesh and load cases"
                raise InputError(cause, path)
    return results


def _sample_case_weights(settings: InfluenceSettings, results: xr.Dataset, encoding: str | None) -> sparse.csr_array:
    """Draw the (event, load case) weights: uniform within `settings.ranges`, plus those of the traffic."""
    rng = np.random.default_rng(settings.seed)
    identity = sparse.eye_array(results.sizes["event"], format="csr")
    ranged_cases = find_ranged_cases(settings, results)
    lower, upper = np.reshape(list(settings.ranges.values()), (-1, 2)).T
    range_factors = rng.uniform(lower, upper, (settings.events, len(ranged_cases)))
    range_weights = sparse.csr_array(range_factors) @ identity[ranged_cases]
    if not settings.lanes:
        return range_weights
    unit_loads = find_unit_loads(settings, results, ranged_cases, encoding)
    lanes = create_influence_lanes(settings)
    lane_lengths = [lane.length for lane in lanes]
    loading = create_traffic_model(settings.traffic, encoding).sample_loadings(lane_lengths, settings.events, rng)
    loads_kn = compute_load_weights(loading, lanes, unit_loads.positions, settings.track)
    return range_weights + loads_kn @ identity[unit_loads.case_indices] / settings.unit_load


def create_influence_lanes(settings: InfluenceSettings) -> list[Lane]:
    """Create the lanes of `settings`, in m."""
    metres_per_unit = get_conversion_factor(settings.length_unit, "m")
    return create_lanes([metres_per_unit * np.array(polyline) for polyline in settings.lanes])


def find_ranged_cases(settings: InfluenceSettings, results: xr.Dataset) -> np.ndarray:
    """Return the index in `results` of each load case under `settings.ranges`."""
    return find_case_indices(pd.Series(list(settings.ranges), dtype=object), results, settings.results[0])


def find_unit_loads(
    settings: InfluenceSettings, results: xr.Dataset, ranged_cases: np.ndarray, encoding: str | None
) -> UnitLoads:
    """Find the load cases that are unit loads on the deck, and their positions."""
    file = settings.positions or settings.results[0]
    case_indices = np.setdiff1d(np.arange(results.sizes["event"]), ranged_cases)
    if settings.positions:
        table = validate_data(POSITIONS_SCHEMA, read_table(file, ["x", "y"], text=["case"], encoding=encoding), file)
        if "case" in table:
            case_indices = find_case_indices(table["case"], results, file)
        elif len(table) != len(case_indices):
            cause = f"has {len(table)} rows for {len(case_indices)} load cases; add a column `case` to identify them"
            raise InputError(cause, file)
    elif "load_x" in results.variables and "load_y" in results.variables:
        columns = {"x": results.load_x.values[case_indices], "y": results.load_y.values[case_indices]}
        table = validate_data(POSITIONS_SCHEMA, pd.DataFrame(columns, index=case_indices + 1), file)
    else:
        cause = "the positions of the unit loads are unknown; give `positions`, or columns load_x and load_y"
        raise InputError(cause, file)
    if len(case_indices) < MIN_UNIT_LOADS:
        cause = f"traffic needs unit loads at {MIN_UNIT_LOADS} or more positions, and there are {len(case_indices)}"
        raise InputError(cause, file)
    return UnitLoads(case_indices, get_conversion_factor(settings.length_unit, "m") * table[["x", "y"]].to_numpy())


def find_case_indices(names: pd.Series, results: xr.Dataset, file: str) -> np.ndarray:
    """Look up load cases by name, ignoring letter case."""
    labels = [format_label(case) for case in results.get_index("event").tolist()]
    indices_by_name = {label.casefold(): index for index, label in enumerate(labels)}
    if len(names) and len(indices_by_name) < len(labels):
        raise InputError("the load cases of the results do not have unique names", file)
    case_indices = []
    for line, name in names.items():
        key = format_label(name).casefold()
        if key not in indices_by_name:
            cause = f"the results have no load case {name!r}; they have {', '.join(labels[:MAX_LISTED_CASES])}"
            if len(labels) > MAX_LISTED_CASES:
                cause += f" and {len(labels) - MAX_LISTED_CASES} more"
            raise InputError(cause, file, f"line {line}" if names.index.name == "line" else None)
        case_indices.append(indices_by_name[key])
    return np.array(case_indices, int)


def superpose_cases(weights: sparse.csr_array, field: xr.DataArray) -> da.Array:
    """Compute `weights @ field` lazily, in chunks that each read every load case but only some of the points."""
    case_count, point_count = field.shape
    points_per_chunk = min(point_count, max(1, VALUES_PER_CHUNK // case_count))
    events_per_chunk = max(1, VALUES_PER_CHUNK // points_per_chunk)
    cases = field.variable.chunk({"event": -1, "point": points_per_chunk}).data.astype(np.float32)
    meta = np.empty((0, 0), np.float32)
    parts = []
    for start in range(0, max(1, weights.shape[0]), events_per_chunk):
        block = weights[start : start + events_per_chunk]
        parts.append(cases.map_blocks(block.dot, chunks=(block.shape[:1], cases.chunks[1]), meta=meta))
    return da.concatenate(parts)
