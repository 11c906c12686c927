"""Validates and stores the result of a stage's job."""

from collections.abc import Mapping
from threading import Lock

import xarray as xr
from cachetools import LRUCache, cached
from pandera.errors import SchemaError

from morfast.context import StructureContext
from morfast.pipeline.jobs import Job
from morfast.schemas import series as schemas
from morfast.schemas.modes import MODE_TRACKS_SCHEMA, MODES_SCHEMA
from morfast.schemas.trends import TRENDS_SCHEMA
from morfast.store import Series, Window
from morfast.store.series_metadata import SeriesName, WindowMetadata

SERIES_SCHEMAS = {
    SeriesName.CONDITIONED: schemas.CONDITIONED_SCHEMA,
    SeriesName.BASELINE: schemas.BASELINE_SCHEMA,
    SeriesName.MODES: MODES_SCHEMA,
    SeriesName.MODE_TRACKS: MODE_TRACKS_SCHEMA,
    SeriesName.TRENDS: TRENDS_SCHEMA,
    SeriesName.SCREENING: schemas.SCREENING_SCHEMA,
    SeriesName.SUSTAINED: schemas.SUSTAINED_SCHEMA,
    SeriesName.GAINS: schemas.GAINS_SCHEMA,
    SeriesName.SUMMARY: schemas.SUMMARY_SCHEMA,
    SeriesName.HSMM: schemas.HSMM_SCHEMA,
    SeriesName.REGIMES: schemas.REGIMES_SCHEMA,
    SeriesName.ESTIMATES: schemas.ESTIMATES_SCHEMA,
    SeriesName.ENVELOPE: schemas.ENVELOPE_SCHEMA,
    SeriesName.ASSESSMENT: schemas.ASSESSMENT_SCHEMA,
    SeriesName.PYRAMID: schemas.PYRAMID_SCHEMA,
    SeriesName.AGGREGATES: schemas.AGGREGATES_SCHEMA,
}

# In these series, an empty window records that a job is done and had no frames.
_SERIES_WITH_EMPTY_WINDOWS = {SeriesName.BASELINE, SeriesName.MODES, SeriesName.ASSESSMENT}


def publish_window(
    context: StructureContext,
    name: SeriesName,
    job: Job,
    dataset: xr.Dataset,
    metadata: WindowMetadata | None = None,
    table_name: str | None = None,
) -> Window:
    """Validate a dataset against the schema of its series, and store it as a window.

    Args:
        context: The structure.
        name: The series to publish to.
        job: The job that made the dataset, which gives the window's period and input fingerprints.
        dataset: The content of the window.
        metadata: The metadata for the store's index, if the series has any.
        table_name: The table of the series' log that receives the window, if the series has several.

    Returns:
        The new window, which supersedes those that it overlaps.

    Raises:
        ValueError: If the dataset does not match the schema, which is a defect of the stage. Nothing is stored.
    """
    if dataset.variables or name not in _SERIES_WITH_EMPTY_WINDOWS:
        try:
            _validate_structure(name, dataset)
        except SchemaError as error:
            raise ValueError(f"the `{name}` window of {job.period} does not match its schema: {error}") from error
    summary = None if metadata is None else metadata.to_summary()
    series = context.store.get_series(name)
    return Series(series.log, table_name or series.table_name).publish_window(job.period, dataset, job.inputs, summary)


def _describe_structure(name: SeriesName, dataset: xr.Dataset) -> tuple[object, ...]:
    variables = dataset.variables.items()
    return name, *((key, key in dataset.coords, variable.dims, variable.dtype) for key, variable in variables)


# The schemas check no values, so one result holds for every window of the same structure. Validating each would be
# 40% of the cost of a slow logger's record. A failure raises, and so is not cached.
@cached(LRUCache(maxsize=256), key=_describe_structure, lock=Lock())
def _validate_structure(name: SeriesName, dataset: xr.Dataset) -> None:
    SERIES_SCHEMAS[name].validate(dataset, inplace=True)


def add_algorithm_version(inputs: Mapping[str, str], version: int) -> dict[str, str]:
    """Add a stage's algorithm version to the inputs of a job, so that a new version makes stored results stale.

    Args:
        inputs: The job's input fingerprints.
        version: The stage's `ALGORITHM_VERSION`. Version 1 adds nothing, because morfast 0.2.0 stored no version.

    Returns:
        A copy of `inputs`, with the key `algorithm` if `version` is above 1.
    """
    return {**inputs, "algorithm": str(version)} if version > 1 else dict(inputs)
