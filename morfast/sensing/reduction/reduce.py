"""Steps 1 to 3 together: reduction of the snapshots to the arrays that training needs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from morfast.errors import InputError
from morfast.schemas.nonlinear_fields import drop_nonlinear_fields, list_nonlinear_fields
from morfast.schemas.snapshots import validate_snapshots
from morfast.sensing.adaptation.ensemble import estimate_variant_gains
from morfast.sensing.reduction.field_index import FieldIndex
from morfast.sensing.reduction.observation_model import ASSUMED_NOISE, ObservationModel, estimate_noise_levels
from morfast.sensing.reduction.pod import Basis, compute_field_scale, compute_pod
from morfast.sensing.reduction.snapshots import SnapshotReader
from morfast.sensing.reduction.symmetry import Symmetry, detect_symmetries

MIN_EVENTS = 5
PROBE_COUNT_RANGE = (768, 3072)
MAX_PROBE_VALUES = 2**26
"""Training holds several copies of the probes' values, so a source with many events gets fewer probes."""
MAX_PUBLISHED_MODES = 192
MAX_AUTO_MODES = 384
MAX_SYMMETRIES = 3
MAX_MEAN_DISTANCE = 10
"""The largest distance from the unloaded state to the mean, in standard deviations, for a basis about the former."""
MAX_BASIS_VALUES = 240_000_000
"""Three copies of the modes exist at once, and should fit in 4 GB."""
MIN_MODE_LIMIT = 16
"""`MAX_BASIS_VALUES` never reduces the basis below this many modes."""


class MirrorImage(NamedTuple):
    """The image of every event under one symmetry, in the units of `ReducedSnapshots`."""

    coefficients: np.ndarray
    readings: np.ndarray
    probe_values: np.ndarray


@dataclass(frozen=True, eq=False)
class ReducedSnapshots:
    """The training events in terms of a POD basis, the sensors and the probes.

    The probes are a random sample of the state vector's entries, at which errors are evaluated. The readings are about
    their mean. So are the basis, the coefficients and the probe values, unless `is_about_unloaded` is true.
    """

    field_index: FieldIndex
    basis: Basis
    observation_model: ObservationModel
    sensor_modes: np.ndarray  # A, (channel, mode), whitened
    coefficients: np.ndarray  # c, (event, mode)
    readings: np.ndarray  # Hz, (event, channel), noise-free and whitened
    contains_noise: np.ndarray  # (channel,) whether the readings are measurements, and no noise was stated
    probe_matrix: sparse.csr_array  # (probe, entry)
    probe_values: np.ndarray  # (event, probe), in the fields' units
    is_about_unloaded: bool
    is_gauged: np.ndarray  # (field,) whether any sensor measures the field
    channel_fields: np.ndarray  # (channel,) the index of the field of each channel's first term
    variants: np.ndarray  # (event,) the index of each event's model variant
    variant_gains: np.ndarray  # (variant, field), which are divided out of the coefficients and the probe values
    mirror_images: list[MirrorImage]


def reduce_snapshots(
    dataset: xr.Dataset,
    sensors: pd.DataFrame,
    unloaded: xr.Dataset | None,
    rng: np.random.Generator,
    as_published: bool = True,
) -> ReducedSnapshots:
    """Scale the fields, compute their POD basis and build the observation model.

    Args:
        dataset: The snapshots, with a variable for each field on (event, point).
        sensors: A table with the columns channel, field and point, and optionally weight and noise.
        unloaded: The fields under no load. An absent field, or None, means zero.
        rng: The generator of the probes and of the POD's sketch.
        as_published: Whether to follow the paper. Otherwise, for `auto`, the scale is pooled over all points, and the
            basis is larger, about the unloaded state and free of the variants' gains. Mirror images are added too.

    Raises:
        InputError: If an input is invalid, or the snapshots are too few or constant.
    """
    dataset = validate_snapshots(dataset)
    nonlinear_fields = list_nonlinear_fields(dataset)
    dataset = drop_nonlinear_fields(dataset)
    field_index = FieldIndex.from_snapshots(dataset)
    field_count = len(field_index.fields)
    terms = field_index.resolve_terms(sensors)
    snapshots = SnapshotReader(dataset, field_index)
    if len(snapshots) < MIN_EVENTS:
        raise InputError(f"training needs at least {MIN_EVENTS} snapshots, and the source has {len(snapshots)}")
    unloaded_state = _build_unloaded_state(unloaded, field_index, nonlinear_fields)

    # The first pass gives the moments, and the values at the sensors and at the probes.
    channels, H = field_index.build_observation_matrix(terms)
    probe_count = int(np.clip(MAX_PROBE_VALUES // len(snapshots), *PROBE_COUNT_RANGE))
    probe_entries = rng.choice(field_index.size, min(probe_count, field_index.size), replace=False)
    probe_matrix = _build_selection_matrix(probe_entries, field_index.size)
    sampling_matrix = sparse.vstack([H, probe_matrix], "csr")
    mean, variance, projections = snapshots.compute_moments(sampling_matrix)
    readings, probe_values = np.split(projections, [len(channels)], axis=1)

    # Step 1 scales each field.
    sensor_fields, sensor_points = np.divmod(terms.entry.to_numpy(), len(field_index.points))
    pooled_points = np.unique(sensor_points) if as_published else slice(None)
    scale = compute_field_scale(variance.reshape(field_count, -1), pooled_points)

    mean_response = mean - unloaded_state
    is_about_unloaded = not as_published and _is_near_unloaded(mean_response, scale)
    origin = unloaded_state if is_about_unloaded else mean
    probe_values = probe_values + (mean - origin)[probe_entries]
    probe_fields = probe_entries // len(field_index.points)
    is_gauged = np.isin(range(field_count), sensor_fields)
    variants = _index_variants(dataset)
    variant_gains = np.ones((variants.max() + 1, field_count))
    if is_about_unloaded:
        responses = _whiten_by_assumed_noise(readings, H @ mean_response)
        variant_gains = estimate_variant_gains(responses, probe_values, probe_fields, variants, is_gauged)
    probe_gains = variant_gains.astype(np.float32)[:, probe_fields][variants]

    # Step 2 computes the basis.
    max_modes = _choose_max_modes(field_index.size, as_published)
    basis, coefficients = compute_pod(replace(snapshots, gains=variant_gains[variants]), origin, scale, max_modes, rng)

    # Step 3 builds the observation model.
    noise, noise_source = estimate_noise_levels(terms, H, readings, basis)
    readings = readings / noise
    covariance = readings.T @ readings / (len(readings) - 1)
    observation_model = ObservationModel(channels, H @ mean, noise, H @ unloaded_state, covariance, noise_source)

    symmetries = detect_symmetries(field_index, basis, coefficients)[:MAX_SYMMETRIES] if is_about_unloaded else []
    image_projections = _project_mirror_images(snapshots, sampling_matrix, symmetries, mean_response)
    mirror_images = []
    for symmetry, projections in zip(symmetries, image_projections, strict=True):
        image_responses, image_probe_values = np.split(projections, [len(channels)], axis=1)
        image = MirrorImage(
            coefficients=coefficients @ symmetry.coefficient_map.T,
            readings=(image_responses - H @ mean_response) / noise,
            probe_values=image_probe_values.astype(np.float32) / probe_gains,
        )
        mirror_images.append(image)

    return ReducedSnapshots(
        field_index=field_index,
        basis=basis,
        observation_model=observation_model,
        sensor_modes=basis.project_modes(H) / noise[:, None],
        coefficients=coefficients,
        readings=readings,
        contains_noise=(noise_source == "measured") & terms.groupby("channel", sort=False).noise.first().isna().values,
        probe_matrix=probe_matrix,
        probe_values=probe_values.astype(np.float32) / probe_gains,
        is_about_unloaded=is_about_unloaded,
        is_gauged=is_gauged,
        channel_fields=sensor_fields[~terms.channel.duplicated().to_numpy()],
        variants=variants,
        variant_gains=variant_gains,
        mirror_images=mirror_images,
    )


def _build_unloaded_state(unloaded: xr.Dataset | None, field_index: FieldIndex, ignored: list[str]) -> np.ndarray:
    """Return the state vector under no load, without the fields `ignored` and with zero in those `unloaded` lacks."""
    point_count = len(field_index.points)
    state = np.zeros((len(field_index.fields), point_count))
    for name, values in (unloaded or {}).items():
        if name in ignored:
            continue
        if name not in field_index.fields:
            known_fields = ", ".join(field_index.fields)
            raise InputError(f"the unloaded state has a field {name!r}, but the snapshots have only {known_fields}")
        field = xr.DataArray(values)
        if "point" in field.indexes:
            field = field.reindex(point=field_index.points)
        if field.size not in (1, point_count) or field.isnull().any():
            raise InputError(f"the unloaded state must give {name!r} one value, or one at each of {point_count} points")
        state[field_index.fields.index(str(name))] = field.values.ravel()
    return state.ravel()


def _build_selection_matrix(entries: np.ndarray, entry_count: int) -> sparse.csr_array:
    rows = np.arange(len(entries))
    return sparse.csr_array((np.ones(len(entries)), (rows, entries)), shape=(len(entries), entry_count))


def _is_near_unloaded(mean_response: np.ndarray, scale: np.ndarray) -> bool:
    """Fields that vary little about a distant mean are not load responses, and would lose precision about zero."""
    squared_distances = np.square(mean_response).reshape(len(scale), -1).mean(axis=1) / scale**2
    return bool(squared_distances.max() < MAX_MEAN_DISTANCE**2)


def _index_variants(dataset: xr.Dataset) -> np.ndarray:
    """Number the labels of the coordinate `variant` from 0. Without that coordinate there is one variant."""
    if "variant" not in dataset.coords or dataset["variant"].dims != ("event",):
        return np.zeros(dataset.sizes["event"], int)
    indices, _ = pd.factorize(dataset["variant"].values, use_na_sentinel=False)
    return indices


def _whiten_by_assumed_noise(centred_readings: np.ndarray, mean_response: np.ndarray) -> np.ndarray:
    """Return whitened readings about the unloaded state, before the noise is known. Constant channels become 0."""
    std = centred_readings.std(axis=0)
    return (centred_readings + mean_response) / (ASSUMED_NOISE * std + 1e-300) * (std > 0)


def _choose_max_modes(entry_count: int, as_published: bool) -> int:
    memory_limit = max(MAX_BASIS_VALUES // entry_count, MIN_MODE_LIMIT)
    return min(MAX_PUBLISHED_MODES if as_published else MAX_AUTO_MODES, memory_limit)


def _project_mirror_images(
    snapshots: SnapshotReader, matrix: sparse.csr_array, symmetries: list[Symmetry], mean_response: np.ndarray
) -> list[np.ndarray]:
    """Apply `matrix` to every event's image under each symmetry, about the unloaded state, in one pass."""
    if not symmetries:
        return []
    mirrored_matrix = sparse.vstack([matrix @ symmetry.entry_map for symmetry in symmetries], "csr")
    projections = snapshots.compute_moments(mirrored_matrix).projections + mirrored_matrix @ mean_response
    return np.split(projections, len(symmetries), axis=1)
