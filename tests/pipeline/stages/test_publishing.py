"""The validation of a window against the schema of its series."""

import numpy as np
import pytest
import xarray as xr

from morfast.periods import HOUR, Period
from morfast.pipeline.jobs import Job
from morfast.pipeline.stages.publishing import SERIES_SCHEMAS, publish_window
from morfast.store.series_metadata import AssessmentMetadata, SeriesName, SummaryMetadata
from tests.fixtures.beams import BeamFleet, get_modification_times
from tests.fixtures.stage_runs import load_context

JOB = Job(Period(0, HOUR), {"conditioned": "abc"})

CORRUPTIONS = {
    "missing variable": lambda dataset: dataset.drop_vars("features"),
    "unknown variable": lambda dataset: dataset.assign(extra=dataset.features),
    "transposed": lambda dataset: dataset.transpose("feature", ...),
    "renamed dimension": lambda dataset: dataset.rename_dims(statistic="column"),
    "wrong precision": lambda dataset: dataset.assign(features=dataset.features.astype(np.float32)),
    "wrong kind": lambda dataset: dataset.assign(evidence=dataset["evidence"].astype(int)),
    "missing coordinate": lambda dataset: dataset.drop_vars("time"),
    "unknown coordinate": lambda dataset: dataset.assign_coords(feature=["a", "b"]),
    "integer times": lambda dataset: dataset.assign_coords(time=[0, 1, 2]),
    "empty": lambda dataset: xr.Dataset(),
}


@pytest.fixture
def context(tmp_path):
    return load_context(BeamFleet(tmp_path).write_fleet(file_indices=()).fleet_file)


@pytest.fixture
def summary():
    variables = {
        "features": (("time", "feature"), np.full((3, 2), np.nan)),
        "evidence": (("time", "statistic"), np.ones((3, 4))),
    }
    return xr.Dataset(variables, {"time": np.arange(3).astype("datetime64[m]").astype("datetime64[ns]")})


def test_every_series_has_a_schema():
    assert set(SERIES_SCHEMAS) == set(SeriesName)


def test_a_valid_dataset_is_stored_with_its_inputs_and_metadata(context, summary):
    publish_window(context, SeriesName.SUMMARY, JOB, summary, SummaryMetadata(bin_count=3))
    series = context.store.get_series(SeriesName.SUMMARY)
    (window,) = series.list_windows()
    assert window.period == JOB.period
    assert window.inputs == JOB.inputs
    assert window.summary == {"bins": 3}
    xr.testing.assert_identical(series.load_window(window), summary)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_malformed_dataset_is_refused_and_nothing_is_stored(tmp_path, context, summary, corruption):
    malformed = CORRUPTIONS[corruption](summary)
    modification_times = get_modification_times(tmp_path)
    with pytest.raises(ValueError, match=r"the `summary` window of .* does not match its schema"):
        publish_window(context, SeriesName.SUMMARY, JOB, malformed, SummaryMetadata(bin_count=3))
    assert get_modification_times(tmp_path) == modification_times


def test_an_assessment_with_no_frames_is_stored_as_an_empty_window(context):
    metadata = AssessmentMetadata(frame_count=0, observed_ns=0)
    publish_window(context, SeriesName.ASSESSMENT, JOB, xr.Dataset(), metadata)
    (window,) = context.store.get_series(SeriesName.ASSESSMENT).list_windows()
    assert AssessmentMetadata.from_window(window) == metadata
