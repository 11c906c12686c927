"""A new algorithm version makes a stage's stored results stale."""

import pytest

from morfast.periods import ALWAYS
from morfast.pipeline.stages import assess, reconstruct, screen, segment, summarise, sustained
from morfast.pipeline.stages.condition import stage as condition
from morfast.pipeline.stages.train import stage as train
from morfast.queries import (
    conditioning_windows,
    posterior,
    reference_period,
    sustained_inputs,
    training_inputs,
    window_assessment,
)
from morfast.queries.models import list_model_records
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import BeamFleet
from tests.fixtures.stage_runs import run_pipeline


@pytest.fixture(scope="module")
def completed_context(tmp_path_factory):
    return run_pipeline(BeamFleet(tmp_path_factory.mktemp("completed")).write_fleet().fleet_file)


@pytest.mark.parametrize(
    ("stage", "version_module"),
    [
        pytest.param(condition, conditioning_windows, id="condition"),
        pytest.param(train, training_inputs, id="train"),
        pytest.param(screen, reference_period, id="screen"),
        pytest.param(sustained, sustained_inputs, id="sustained"),
        pytest.param(summarise, summarise, id="summarise"),
        pytest.param(segment, segment, id="segment"),
        pytest.param(reconstruct, posterior, id="reconstruct"),
        pytest.param(assess, window_assessment, id="assess"),
    ],
)
def test_a_new_version_plans_the_stage_again(completed_context, monkeypatch, stage, version_module):
    assert stage.plan_jobs(completed_context, ALWAYS) == []
    monkeypatch.setattr(version_module, "ALGORITHM_VERSION", version_module.ALGORITHM_VERSION + 1)
    assert len(stage.plan_jobs(completed_context, ALWAYS)) == 1


def test_a_new_train_version_does_not_reuse_the_stored_model(tmp_path, monkeypatch):
    fleet_file = BeamFleet(tmp_path).write_fleet(file_indices=()).fleet_file
    run_pipeline(fleet_file, ("train",))
    monkeypatch.setattr(training_inputs, "ALGORITHM_VERSION", training_inputs.ALGORITHM_VERSION + 1)
    old_record, new_record = list_model_records(run_pipeline(fleet_file, ("train",)))
    assert new_record.training_fingerprint != old_record.training_fingerprint


def test_a_new_segment_version_fits_the_hsmm_again(tmp_path, monkeypatch):
    fleet_file = BeamFleet(tmp_path).write_fleet().fleet_file
    run_pipeline(fleet_file)
    monkeypatch.setattr(segment, "ALGORITHM_VERSION", segment.ALGORITHM_VERSION + 1)
    (window,) = run_pipeline(fleet_file).store.get_series(SeriesName.HSMM).list_windows()
    assert window.version == 2
