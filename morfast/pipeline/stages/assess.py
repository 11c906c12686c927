"""The assess stage: stores each window's peak, coverage, limit and fatigue statistics, which a report merges."""

import xarray as xr

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.limit_evidence import AssessmentSummary
from morfast.queries.window_assessment import assess_window, fingerprint_assessment_inputs
from morfast.store.series_metadata import SeriesName


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each window of the current model's estimates whose assessment is missing or stale.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The jobs in order of time.
    """
    inputs_by_period = fingerprint_assessment_inputs(context, period)
    jobs = [Job(window_period, inputs) for window_period, inputs in inputs_by_period.items()]
    return select_stale_jobs(context.store.get_series(SeriesName.ASSESSMENT), jobs)


def run_job(context: StructureContext, job: Job) -> None:
    """Assess one window, and publish it to the `assessment` series.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    assessment = assess_window(context, job.period, job.period)
    dataset = xr.Dataset() if assessment.statistics is None else assessment.statistics.to_dataset()
    publish_window(
        context, SeriesName.ASSESSMENT, job, dataset, AssessmentSummary(assessment.metadata, assessment.gaps)
    )
