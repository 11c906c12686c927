"""The train stage: makes a new version of the structure's model from its source and its sensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job
from morfast.queries.models import (
    MODEL_DOCUMENT,
    ModelRecord,
    find_model_record,
    list_model_records,
    load_model_version,
)
from morfast.queries.training_inputs import (
    CROSSINGS_KEY,
    MEASURED_MODES_KEY,
    fingerprint_crossings,
    fingerprint_training_inputs,
)
from morfast.schemas.nonlinear_fields import has_nonlinear_names, list_nonlinear_fields
from morfast.store import compute_fingerprint
from morfast.store.instrumentation import Instrumentation

_TRAINING_COLUMNS = ["channel", "field", "point", "weight", "noise"]


@dataclass(frozen=True)
class _StoredModel:
    """A fitted model that is in the store, with its training method, held-out scores and look-around."""

    blob_name: str
    method: str
    scores: Mapping[str, Any]
    look_around_ns: int


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan one job if the source, the tables or the training settings differ from those of the current model.

    Args:
        context: The structure.
        period: Unused, because a model does not depend on the period of a run.

    Returns:
        One job or none.
    """
    settings = context.settings
    if settings.source is None:
        return []
    inputs = fingerprint_training_inputs(context, settings.source)
    record = find_model_record(context)
    if record and record.inputs == inputs and record.has_blobs(context):
        return [Job(inputs=inputs)] if _has_linear_estimate_of_invariant(context, record) else []
    return [Job(inputs=inputs)]


def _has_linear_estimate_of_invariant(context: StructureContext, record: ModelRecord) -> bool:
    """Return whether a hot spot is a linear estimate of a nonlinear field, as those that morfast 0.2.0 stored are."""
    hotspots = load_model_version(context, record).hotspots
    return "function" not in hotspots and has_nonlinear_names(hotspots)


def run_job(context: StructureContext, job: Job) -> None:
    """Resolve the instrumentation, fit a model unless a stored one applies, and store both as a new version.

    Args:
        context: The structure.
        job: The job from `plan_jobs`.
    """
    # The readers and solvers take 0.3 s to import, which a run with nothing to train should not wait for.
    from morfast.pipeline.stages.train.instrumentation import resolve_instrumentation
    from morfast.pipeline.stages.train.snapshots import load_source_snapshots

    snapshots = load_source_snapshots(context)
    instrumentation = resolve_instrumentation(context, snapshots)
    if MEASURED_MODES_KEY in job.inputs:
        from morfast.pipeline.stages.train.measured_modes import generate_narrowed_snapshots

        # The mesh is now that of another model of the family.
        snapshots = generate_narrowed_snapshots(context, instrumentation)
        instrumentation = resolve_instrumentation(context, snapshots)
    sensor_terms = instrumentation.sensors[_TRAINING_COLUMNS].reset_index(drop=True)
    nonlinear_fields = list_nonlinear_fields(snapshots)
    inputs = dict(job.inputs)
    training_fingerprint = _fingerprint_training(inputs, sensor_terms, nonlinear_fields)
    # A change to hot spots or check gauges, or a return to earlier settings, needs no training.
    model = _find_stored_model(context, training_fingerprint)
    if model is None:
        assert context.settings.source
        # The job's inputs lack the crossings if the current model is from before those were simulated.
        inputs |= fingerprint_crossings(context, context.settings.source)
        training_fingerprint = _fingerprint_training(inputs, sensor_terms, nonlinear_fields)
        model = _train_model(context, snapshots, sensor_terms)
    document = context.store.get_document(MODEL_DOCUMENT)
    record = ModelRecord(
        version=document.find_latest_version() + 1,
        fingerprint=_fingerprint_model_version(model, instrumentation),
        inputs=inputs,
        training_fingerprint=training_fingerprint,
        method=model.method,
        scores=model.scores,
        model_blob=model.blob_name,
        instrumentation_blob=_store_blob(context, instrumentation.to_bytes(), "nc"),
        look_around_ns=model.look_around_ns,
    )
    document.create_version(record.version, record.to_document())


def _fingerprint_training(inputs: Mapping[str, str], sensor_terms: pd.DataFrame, nonlinear_fields: list[str]) -> str:
    """Fingerprint only those inputs that the fitted model depends on."""
    parts: list[object] = [inputs["source"], inputs["training"], sensor_terms]
    # These are absent at their defaults, so that the models that morfast 0.2.0 stored still apply.
    optional_keys = ("encoding", "algorithm", CROSSINGS_KEY, MEASURED_MODES_KEY)
    parts += [(key, inputs[key]) for key in optional_keys if key in inputs]
    # A model that 0.2.0 fitted to nonlinear fields does not apply.
    return compute_fingerprint(*parts, *nonlinear_fields)


def _fingerprint_model_version(model: _StoredModel, instrumentation: Instrumentation) -> str:
    return compute_fingerprint(
        model.blob_name,
        instrumentation.sensors,
        instrumentation.checks,
        instrumentation.hotspots,
        instrumentation.hotspot_table,
        instrumentation.mesh,
    )


def _find_stored_model(context: StructureContext, training_fingerprint: str) -> _StoredModel | None:
    for record in list_model_records(context):
        if record.training_fingerprint == training_fingerprint and context.store.has_blob(record.model_blob):
            return _StoredModel(record.model_blob, record.method, record.scores, record.look_around_ns)
    return None


def _train_model(context: StructureContext, snapshots: xr.Dataset, sensor_terms: pd.DataFrame) -> _StoredModel:
    # These import torch and the solvers, which take seconds and which a run with nothing to train does not need.
    from morfast.pipeline.stages.train.snapshots import load_source_crossings
    from morfast.store.model_serialisation import fit_model

    model = fit_model(
        snapshots, sensor_terms, crossings=load_source_crossings(context), **dict(context.settings.training)
    )
    return _StoredModel(
        _store_blob(context, model.to_bytes(), "model"), model.method, model.scores, model.look_around_ns
    )


def _store_blob(context: StructureContext, content: bytes, suffix: str) -> str:
    """Store `content` under a name made from its fingerprint, and return that name."""
    name = f"{compute_fingerprint(content)}.{suffix}"
    context.store.put_blob(name, content)
    return name
