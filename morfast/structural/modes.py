"""Snapshots with time, from mode shapes, static load cases and ranges of load spectra."""

from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from morfast.io.fe_results import list_result_files
from morfast.mesh.topology import extract_mesh
from morfast.schemas.snapshots import SNAPSHOT_DIMS, list_field_names
from morfast.settings.influence import MAX_EVENTS
from morfast.settings.modes import ModesSettings, RandomLoadSettings
from morfast.structural.influence_surfaces import MAX_IN_MEMORY_BYTES, find_case_indices, superpose_cases
from morfast.structural.modal_response import DERIVATIVE_COUNT, RandomLoad
from morfast.structural.modal_results import ModalResults

PERIODS_PER_RECORD = 60
"""The length of a record, in periods of the lowest mode."""
MIN_RECORD_FRAMES = 500
DEFAULT_FRAMES_PER_PERIOD = 20
"""The frames in a period of the lowest mode, where no rate is known."""

_ANGLE_UNITS = frozenset({"rad", "mrad", "radians", "deg", "degrees", "°"})


class _Severity(NamedTuple):
    """The weather of each record, which the sizes of all its loads follow."""

    scores: np.ndarray  # (record,), standard normal
    correlation: float  # between any two quantities that follow it


class _SimulatedRecords(NamedTuple):
    weights: np.ndarray  # (derivative, frame, case + mode)
    flexibilities: np.ndarray  # (frame,): the factor on displacements and rotations


def list_modes_files(settings: ModesSettings) -> list[Path]:
    """List every file that the snapshots depend on."""
    locations = [location for model in settings.list_models() for location in (model.shapes, model.static)]
    return [file for location in locations for file in list_result_files(location)]


def generate_modal_snapshots(
    settings: ModesSettings, site_rate_hz: float | None = None, encoding: str | None = None
) -> xr.Dataset:
    """Simulate records of the response to random loads.

    Args:
        settings: The source.
        site_rate_hz: The frame rate of the readings, which applies unless `settings` state a rate.
        encoding: The codec of text files, or None to detect it.

    Returns:
        The fields of the static results, and `velocity_NAME` and `acceleration_NAME` for each displacement. The
        coordinate `time`, in seconds, starts again with each record. Large snapshots are Dask arrays.

    Raises:
        InputError: If the mode shapes, the frequencies and the static results do not match.
    """
    nominal = ModalResults.read(settings, settings, None, encoding)
    models = [nominal, *(ModalResults.read(files, settings, nominal, encoding) for files in settings.variants)]
    lowest_hz = nominal.system.frequencies_hz.min()
    rate_hz = settings.rate or site_rate_hz or DEFAULT_FRAMES_PER_PERIOD * lowest_hz
    record_count = ceil(settings.records / len(models))
    frame_count = max(round(PERIODS_PER_RECORD * rate_hz / lowest_hz), MIN_RECORD_FRAMES)
    frame_count = min(frame_count, MAX_EVENTS // settings.records)
    rng = np.random.default_rng(settings.seed)
    parts = [
        _superpose_fields(model, nominal, _simulate_records(settings, model, record_count, frame_count, rate_hz, rng))
        for model in models
    ]
    snapshots = xr.concat(parts, "event").assign_coords(extract_mesh(nominal.static).coords)
    times = np.tile(np.arange(frame_count) / rate_hz, record_count * len(models))
    snapshots = snapshots.assign_coords(time=("event", times))
    if settings.variants:
        snapshots = snapshots.assign_coords(
            variant=("event", np.arange(len(models)).repeat(record_count * frame_count))
        )
    return snapshots if snapshots.nbytes > MAX_IN_MEMORY_BYTES else snapshots.compute(scheduler="synchronous")


def _superpose_fields(model: ModalResults, nominal: ModalResults, records: _SimulatedRecords) -> xr.Dataset:
    """Compute every field of `nominal` lazily, with the derivatives of the displacements."""
    fields = {}
    for name in list_field_names(nominal.static):
        basis = model.stack_basis(name)
        attrs = nominal.static[name].attrs
        unit = attrs.get("units")
        is_displacement = name in model.displacements
        weights = records.weights
        if is_displacement or (unit or "").lower() in _ANGLE_UNITS:
            weights = weights * records.flexibilities[:, None]
        fields[name] = xr.Variable(SNAPSHOT_DIMS, superpose_cases(sparse.csr_array(weights[0]), basis), attrs)
        for order in range(1, DERIVATIVE_COUNT) if is_displacement else ():
            derivative_name, derivative_attrs = nominal.describe_derivative(name, order)
            values = superpose_cases(sparse.csr_array(weights[order]), basis)
            fields[derivative_name] = xr.Variable(SNAPSHOT_DIMS, values, derivative_attrs)
    return xr.Dataset(fields)


def _simulate_records(
    settings: ModesSettings,
    model: ModalResults,
    record_count: int,
    frame_count: int,
    rate_hz: float,
    rng: np.random.Generator,
) -> _SimulatedRecords:
    """Simulate `record_count` records of `frame_count` frames, each with its own loads and modal parameters.

    The error of a record's frequencies has two parts. One is common to the modes and comes from the stiffness, so it
    also scales the displacements under a given stress. The other comes from the mass, and differs between modes.
    """
    system = model.system
    severity = _Severity(rng.standard_normal(record_count), settings.correlation) if settings.correlation else None
    drawn_loads = [_draw_loads(load, model, record_count, severity, rng) for load in settings.loads]
    loads_by_record = zip(*drawn_loads, strict=True)
    part_tolerance = settings.frequency_tolerance / 2
    stiffness_factors = _draw_stratified((1 - part_tolerance, 1 + part_tolerance), record_count, rng) ** 2
    weights = []
    for loads, stiffness_factor in zip(loads_by_record, stiffness_factors, strict=True):
        record_system = system.perturb_parameters(np.sqrt(stiffness_factor), part_tolerance, rng)
        weights.append(record_system.simulate_weights(loads, frame_count, rate_hz, rng))
    flexibilities = (1 / stiffness_factors).astype(np.float32).repeat(frame_count)
    return _SimulatedRecords(np.concatenate(weights, axis=1), flexibilities)


def _draw_loads(
    load: RandomLoadSettings, model: ModalResults, count: int, severity: _Severity | None, rng: np.random.Generator
) -> list[RandomLoad]:
    """Draw `count` loads from the ranges of `load`. Their sizes follow `severity`, as do the periods of waves."""
    case_indices = find_case_indices(pd.Series(load.cases, dtype=object), model.static, model.static_file)
    selection = np.eye(model.static.sizes["event"])[case_indices]
    if load.case_periods:
        case_weights = np.broadcast_to(selection, (count, *selection.shape))
    else:
        case_weights = rng.dirichlet(np.ones(len(case_indices)), (count, 1)) @ selection
    knot_periods = np.array(load.case_periods or (1.0,))
    periods = np.exp(
        _draw_stratified(np.log(load.period), count, rng, severity if load.spectrum == "jonswap" else None)
    )
    stds = np.exp(_draw_stratified(np.log(load.std), count, rng, severity))
    columns = zip(case_weights, periods, stds, _draw_stratified(load.mean, count, rng), strict=True)
    return [RandomLoad(weights, knot_periods, load.spectrum, *parameters) for weights, *parameters in columns]


def _draw_stratified(
    bounds: tuple[float, float] | np.ndarray, count: int, rng: np.random.Generator, severity: _Severity | None = None
) -> np.ndarray:
    """Return the centres of `count` equal parts of `bounds` in random order, so that few records cover a range."""
    if severity is None:
        ranks = rng.permutation(count)
    else:
        scores = rng.normal(np.sqrt(severity.correlation) * severity.scores, np.sqrt(1 - severity.correlation))
        ranks = scores.argsort().argsort()
    return np.interp((ranks + 0.5) / count, [0, 1], bounds)
