"""Selects the candidate gauges that most reduce the posterior variance of the fields or of the hot spots."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from morfast.errors import InputError
from morfast.instrumentation.candidates import ForbiddenZone, read_candidates
from morfast.instrumentation.hotspots import read_hotspots
from morfast.instrumentation.measurement_table import TableInput
from morfast.instrumentation.placement import CandidatePool, PlacementTargets, rank_candidates
from morfast.instrumentation.sensors import read_sensors
from morfast.mesh.topology import extract_mesh
from morfast.queries.geometry import build_geometry, list_segments, mask_undefined_points
from morfast.report.formatting import format_unit
from morfast.report.view_models import FrameView
from morfast.schemas.nonlinear_fields import drop_nonlinear_fields
from morfast.schemas.sensors import describe_unknown_field
from morfast.schemas.snapshots import validate_snapshots
from morfast.sensing.invariants import Derivation
from morfast.sensing.reduction.field_index import FieldIndex

TARGET_SAMPLE_COUNT = 3072
"""The error over whole fields is estimated from a random sample of this many entries of the state vector."""

MIN_SAMPLES_PER_FIELD = 128
MAX_PLOTTED_EVENT_COUNT = 500


def select_gauges(
    snapshots: xr.Dataset,
    candidates: TableInput | None,
    count: int,
    *,
    existing: TableInput | None = None,
    hotspots: TableInput | None = None,
    fields: Sequence[str] | None = None,
    forbidden: Iterable[ForbiddenZone] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Select the best channels out of a table of candidates.

    Args:
        snapshots: One variable for each field, on `(event, point)`.
        candidates: A sensors table of the possible gauges. None allows every field at every point.
        count: The number of channels to select.
        existing: A sensors table of the gauges that are already installed.
        hotspots: A table of hot spots, whose error is then minimised instead of that of the fields.
        fields: The fields whose error is minimised. By default all of them.
        forbidden: The boxes in which no gauge may be placed.
        encoding: The codec of the tables that are CSV files, or None to detect it.

    Returns:
        The selected rows of `candidates`, best first. `attrs["error"]` lists the remaining error before the first
        channel and after each one, as a fraction of the standard deviation of the hot spots or fields.

    Raises:
        InputError: If a table or field name is invalid, or there are fewer than `count` candidates.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"the count must be a whole number, at least 1, not {count!r}")
    snapshots = drop_nonlinear_fields(validate_snapshots(snapshots, check_values=False))
    field_index = FieldIndex.from_snapshots(snapshots)
    candidate_table, candidate_terms = read_candidates(candidates, snapshots, forbidden, encoding)
    installed_terms = (
        candidate_terms[:0] if existing is None else read_sensors(existing, snapshots, encoding).query("not check")
    )
    new_terms = candidate_terms[~candidate_terms.channel.isin(installed_terms.channel)]
    terms = pd.concat([installed_terms, new_terms], ignore_index=True)
    gauges = terms.drop_duplicates("channel")
    installed_count = installed_terms.channel.nunique()
    new_count = len(gauges) - installed_count
    if count > new_count:
        raise InputError(f"cannot choose {count} of {new_count} candidates that are allowed and new")

    gauge_types = gauges.groupby(["field", "units"]).ngroup().to_numpy()
    pool = CandidatePool(
        _build_operator(field_index, terms), gauges.noise.to_numpy(float), gauge_types, installed_count
    )
    if hotspots is None:
        targets = _sample_field_targets(field_index, fields)
    else:
        targets = _build_hotspot_targets(field_index, hotspots, snapshots, encoding)
    ranking = rank_candidates([snapshots[field].variable for field in field_index.fields], pool, targets, count)
    selected = _select_rows_by_rank(candidate_table, pd.Index(gauges.channel.iloc[ranking.chosen]))
    selected.attrs = {"error": ranking.error.tolist()}
    return selected


def build_frame_view(snapshots: xr.Dataset, selected: pd.DataFrame) -> FrameView | None:
    """Colour the members by the standard deviation of the best gauge's field, for the plot of a placement.

    Args:
        snapshots: The source.
        selected: The result of `select_gauges`.

    Returns:
        The view, or None if the source has no members with coordinates.
    """
    mesh = extract_mesh(snapshots)
    if not len(list_segments(mesh)):
        return None
    terms = read_sensors(selected, snapshots)
    field = snapshots[terms.field.iloc[0]]
    std = field.isel(event=slice(None, None, 1 + field.sizes["event"] // MAX_PLOTTED_EVENT_COUNT)).std("event").values
    title = f"Standard deviation of {field.name} ({format_unit(field.attrs.get('units', ''))})"
    return FrameView(build_geometry(mesh, terms), mask_undefined_points(std, mesh, str(field.name)), title)


def _select_rows_by_rank(candidate_table: pd.DataFrame, ranked_channels: pd.Index) -> pd.DataFrame:
    """Return all rows of the ranked channels, best channel first. A channel may have several rows."""
    ranks = ranked_channels.get_indexer(candidate_table.index.get_level_values("channel"))
    row_indices = np.flatnonzero(ranks >= 0)
    order = np.argsort(ranks[row_indices], kind="stable")
    return candidate_table.iloc[row_indices[order]].droplevel("channel")


def _build_operator(field_index: FieldIndex, terms: pd.DataFrame) -> sparse.csr_array:
    """Build the matrix, shape (channel, state), that maps the state vector to the channels of `terms`."""
    _, matrix = field_index.build_observation_matrix(field_index.resolve_terms(terms))
    return matrix


def _build_hotspot_targets(
    field_index: FieldIndex, hotspots: TableInput, snapshots: xr.Dataset, encoding: str | None
) -> PlacementTargets:
    terms, _ = read_hotspots(hotspots, snapshots, encoding)
    # The error of a derived hot spot is taken as that of all its components together.
    derivation = Derivation.from_terms(terms)
    return PlacementTargets(_build_operator(field_index, derivation.component_terms), derivation.channel_indices)


def _sample_field_targets(field_index: FieldIndex, fields: Sequence[str] | None) -> PlacementTargets:
    names = [fields] if isinstance(fields, str) else fields or field_index.fields
    for name in names:
        if name not in field_index.fields:
            raise InputError(describe_unknown_field(name, field_index.fields))
    rng = np.random.default_rng(0)
    point_count = len(field_index.points)
    samples_per_field = min(point_count, max(TARGET_SAMPLE_COUNT // len(names), MIN_SAMPLES_PER_FIELD))
    state_indices = []
    for name in names:
        point_indices = np.sort(rng.choice(point_count, samples_per_field, replace=False))
        state_indices.append(field_index.fields.index(name) * point_count + point_indices)
    matrix = sparse.eye_array(field_index.size, format="csr")[np.concatenate(state_indices)]
    return PlacementTargets(matrix, np.arange(len(names)).repeat(samples_per_field))
