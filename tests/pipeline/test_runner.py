"""All stages together on a small fleet: their results, incremental recomputation and failures."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import morfast
from morfast.context import select_structure, select_structures
from morfast.periods import parse_time
from morfast.pipeline.registry import STAGE_DEFINITIONS
from morfast.pipeline.runner import ALL_STAGES, RunResult, run_stages
from morfast.queries.models import get_current_model
from morfast.services.status import get_structure_status
from morfast.settings.loading import load_fleet
from morfast.store.series_metadata import EstimatesMetadata, SeriesName
from tests.fixtures.beams import (
    HOTSPOT_POINTS,
    BeamFleet,
    create_sensors,
    get_modification_times,
    simulate_true_moments,
)

FILE_INDICES = range(4)
"""These files run from 22:00 to 02:00, so they span the end of a UTC day."""


def load_context(beams):
    return select_structure(load_fleet(beams.fleet_file), None)


def run_all_stages(beams, start=None, end=None, **options):
    context = load_context(beams)
    return run_stages(context, ALL_STAGES, context.parse_period(start, end), **options)


def run_and_open_structure(beams, *period, **options):
    """Run all stages, assert that there were no problems, and open the structure."""
    assert run_all_stages(beams, *period, **options).problems == []
    return morfast.open_fleet(beams.fleet_file)["beam"]


def list_windows(beams, series_name):
    return load_context(beams).store.get_series(series_name).list_windows()


def inject_job_error(monkeypatch, stage_name, error, job_numbers=None):
    """Make a stage raise `error` in all of its jobs, or in those whose zero-based number is in `job_numbers`."""
    stage = STAGE_DEFINITIONS[stage_name].load_module()
    run_job = stage.run_job
    started_jobs = []

    def run_job_or_fail(context, job):
        job_number = len(started_jobs)
        started_jobs.append(job)
        if job_numbers is None or job_number in job_numbers:
            raise error
        return run_job(context, job)

    monkeypatch.setattr(stage, "run_job", run_job_or_fail)


@pytest.fixture(scope="module")
def batch_fleet(tmp_path_factory):
    """A fleet whose files were all processed in one run."""
    beams = BeamFleet(tmp_path_factory.mktemp("batch")).write_fleet(FILE_INDICES)
    run_and_open_structure(beams)
    return beams


@pytest.fixture(scope="module")
def batch_estimates(batch_fleet):
    return morfast.open_fleet(batch_fleet.fleet_file)["beam"].estimates().compute()


def describe_findings(structure):
    """Describe the findings without the alarms' history, which records what was missing when each run was made."""
    findings = structure.findings()
    detections = [episode.detection for episode in findings.alarms if episode.requires_action]
    return repr(replace(findings, alarms=[])), detections


def test_estimates_match_the_truth_at_points_without_a_gauge(batch_estimates):
    points = list(HOTSPOT_POINTS.values())
    truth = np.concatenate([simulate_true_moments(index)[points] for index in FILE_INDICES])
    estimates = batch_estimates.sel(hotspot=list(HOTSPOT_POINTS))
    assert np.linalg.norm(estimates["mean"] - truth) < 0.07 * np.linalg.norm(truth)
    assert ((estimates.lower <= truth) & (truth <= estimates.upper)).mean() > 0.85


def test_the_stored_estimates_are_those_of_the_posterior(batch_fleet, batch_estimates):
    structure = morfast.open_fleet(batch_fleet.fleet_file)["beam"]
    posterior = structure.posterior("2026-03-01T23:59", "2026-03-02T00:01").sel(point=HOTSPOT_POINTS["midspan"])
    stored = batch_estimates.sel(hotspot="midspan", time=posterior.mean().time)
    assert stored.sizes["time"] == 240
    np.testing.assert_allclose(posterior.quantile(0.95).M, stored.upper, atol=1e-3)


def test_a_rerun_with_nothing_new_computes_and_writes_nothing(batch_fleet):
    modification_times = get_modification_times(batch_fleet.directory)
    assert run_all_stages(batch_fleet).job_count == 0
    assert get_modification_times(batch_fleet.directory) == modification_times


def test_the_reads_of_a_run_with_nothing_new_do_not_grow_with_the_record(tmp_path, monkeypatch):
    def count_reads(day_count):
        beams = BeamFleet(tmp_path / str(day_count)).write_fleet([24 * day for day in range(day_count)])
        run_and_open_structure(beams)
        object_store_class = type(load_context(beams).store.objects)
        get_object = object_store_class.read_bytes
        keys = []

        def record_read(self, key, *arguments, **options):
            keys.append(key)
            return get_object(self, key, *arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(object_store_class, "read_bytes", record_read)
            assert run_all_stages(beams) == RunResult()
        return len(keys)

    assert 0 < count_reads(day_count=6) <= count_reads(day_count=2)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 2, 1]], ids=["scheduled", "late"])
def test_results_do_not_depend_on_the_arrival_order_of_files(tmp_path, batch_fleet, batch_estimates, order):
    beams = BeamFleet(tmp_path).write_fleet(file_indices=())
    for file_index in order:
        beams.write_logger_file(file_index)
        structure = run_and_open_structure(beams)
    xr.testing.assert_identical(structure.estimates().compute(), batch_estimates)
    assert describe_findings(structure) == describe_findings(morfast.open_fleet(batch_fleet.fleet_file)["beam"])


def test_results_do_not_depend_on_the_order_of_jobs(tmp_path, batch_estimates):
    def execute_in_reverse(run_job, jobs):
        return map(run_job, reversed(jobs))

    structure = run_and_open_structure(BeamFleet(tmp_path).write_fleet(FILE_INDICES), execute=execute_in_reverse)
    xr.testing.assert_identical(structure.estimates().compute(), batch_estimates)


def test_a_run_over_a_period_gives_the_results_of_a_full_run(tmp_path, batch_estimates):
    period = "2026-03-02T00:30", "2026-03-02T01:00"
    structure = run_and_open_structure(BeamFleet(tmp_path).write_fleet(FILE_INDICES), *period)
    estimates = structure.estimates(*period).compute()
    assert estimates.sizes["time"] == 3600
    xr.testing.assert_identical(estimates, batch_estimates.sel(time=estimates.time))


def test_a_late_file_recomputes_a_bounded_interval(tmp_path):
    beams = BeamFleet(tmp_path).write_fleet([0, 1, 24 * 20, 24 * 40])
    run_and_open_structure(beams)
    original_windows = list_windows(beams, SeriesName.ESTIMATES)
    beams.write_logger_file(24 * 20 - 1)
    run_and_open_structure(beams)
    current_windows = list_windows(beams, SeriesName.ESTIMATES)
    assert [window in current_windows for window in original_windows] == [True, False, True]


def test_new_hot_spots_need_no_training_and_new_sensors_do(tmp_path):
    beams = BeamFleet(tmp_path).write_fleet()
    run_and_open_structure(beams)
    (tmp_path / "hotspots.csv").write_text("name,field,point\nend,M,2\n")
    assert run_and_open_structure(beams).estimates().hotspot.values.tolist() == ["end"]
    create_sensors()[:5].to_csv(tmp_path / "sensors.csv", index=False)
    assert len(run_and_open_structure(beams).model.channels) == 5
    records = load_context(beams).store.get_document("model").list_versions()
    first_blob, second_blob, third_blob = (record["model"] for record in records)
    assert first_blob == second_blob != third_blob
    (window,) = list_windows(beams, SeriesName.ESTIMATES)
    assert EstimatesMetadata.from_window(window).model_version == 3


def test_a_corrected_time_zone_leaves_no_estimates_at_the_old_times(tmp_path):
    beams = BeamFleet(tmp_path).write_fleet()
    run_and_open_structure(beams)
    beams.write_fleet(file_indices=(), structure_settings={"timezone": "+09:00"})
    times = run_and_open_structure(beams).estimates().get_index("time")
    assert len(times) == 7200
    assert str(times[0]) == "2026-03-01 13:00:00"


def test_the_status_shows_a_failure_until_its_cause_is_removed(tmp_path):
    beams = BeamFleet(tmp_path).write_fleet()
    context = load_context(beams)
    status = get_structure_status(context)
    assert status.pending_file_count == 1
    assert status.last_reading_ns is None

    (tmp_path / "sensors.csv").write_text("channel,field,point\nM4,M,999\n")
    result = run_all_stages(beams)
    assert result.failed
    assert not result.retryable
    status = get_structure_status(context)
    assert status.failed
    assert status.pending_file_count == 0
    assert status.backlog_seconds == 3599
    assert "sensors.csv" in status.problems[0]

    run_and_open_structure(beams.write_fleet(file_indices=()))
    status = get_structure_status(context)
    assert not status.failed
    assert status.problems == []
    assert status.backlog_seconds == 0
    assert status.last_estimate_ns == status.last_reading_ns == parse_time("2026-03-01T22:59:59.5Z")


def test_a_disk_error_is_retryable_and_the_next_run_completes(tmp_path, monkeypatch):
    beams = BeamFleet(tmp_path).write_fleet()
    inject_job_error(monkeypatch, "reconstruct", OSError(28, "No space left on device"), job_numbers={0})
    assert run_all_stages(beams).retryable
    assert run_and_open_structure(beams).estimates().sizes["time"] == 7200


def test_nothing_is_estimated_when_screening_fails(tmp_path, monkeypatch):
    beams = BeamFleet(tmp_path).write_fleet()
    inject_job_error(monkeypatch, "screen", ValueError("injected"))
    assert run_all_stages(beams).failed
    stored_series = {name for name in SeriesName if list_windows(beams, name)}
    assert stored_series == {SeriesName.CONDITIONED, SeriesName.BASELINE, SeriesName.TRENDS}


def test_a_failed_conditioning_job_does_not_block_the_rest_of_the_record(tmp_path, monkeypatch):
    beams = BeamFleet(tmp_path).write_fleet([0, 24 * 40])
    inject_job_error(monkeypatch, "condition", ValueError("injected"), job_numbers={1})
    assert run_all_stages(beams).failed
    assert morfast.open_fleet(beams.fleet_file)["beam"].estimates().sizes["time"] == 7200


def test_a_failed_ingest_job_does_not_block_the_stored_readings(tmp_path, monkeypatch):
    beams = BeamFleet(tmp_path).write_fleet()
    run_stages(load_context(beams), ("ingest",))
    beams.write_logger_file(1)
    inject_job_error(monkeypatch, "ingest", ValueError("injected"))
    assert run_all_stages(beams).failed
    assert morfast.open_fleet(beams.fleet_file)["beam"].estimates().sizes["time"] == 7200


def test_an_unexpected_error_names_its_file_and_logs_its_traceback(tmp_path, monkeypatch, caplog):
    context = load_context(BeamFleet(tmp_path).write_fleet())
    inject_job_error(monkeypatch, "ingest", KeyError("x"))
    (problem,) = run_stages(context, ("ingest",)).problems
    assert problem.startswith(f"unexpected KeyError at {__file__}, line ")
    assert "Traceback (most recent call last)" in caplog.text
    assert "in run_job_or_fail" in caplog.text


def test_a_process_that_alternates_between_structures_loads_each_model_once(tmp_path):
    beams = BeamFleet(tmp_path, tuple("abcdef")).write_fleet(file_indices=())
    contexts = select_structures(load_fleet(beams.fleet_file))
    for context in contexts:
        assert not run_stages(context, ("train",)).failed
    loaded = [(version.model, version.mesh) for version in map(get_current_model, contexts)]
    for context, (model, mesh) in zip(contexts, loaded, strict=True):
        assert get_current_model(context).model is model
        assert get_current_model(context).mesh is mesh
