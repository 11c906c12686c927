"""The modes stage: identifies the modes of each fixed window of raw readings, and measures its vibration."""

from itertools import batched

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.queries.mode_windows import IdentificationPlan, plan_identifications
from morfast.store import Series, Window, cached_snapshot
from morfast.store.series_metadata import SeriesName

REMOVAL_INPUTS = {"action": "remove"}
"""The inputs of the job that removes the windows whose readings no longer exist. They are never stored."""

BATCH_WINDOW_COUNT = 12
"""Every job reads the store's index, so it identifies this number of windows, one at a time."""


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each batch of missing or stale windows, and one to remove any obsolete windows."""
    series = context.store.get_series(SeriesName.MODES)
    plans = plan_identifications(context, period)
    stale_periods = [plan.period for plan in _select_stale_plans(series, plans)]
    jobs = [Job(Period.from_union(batch)) for batch in batched(stale_periods, BATCH_WINDOW_COUNT, strict=False)]
    if _list_obsolete_windows(series, period, plans):
        jobs.append(Job(period, REMOVAL_INPUTS))
    return jobs


@cached_snapshot()
def run_job(context: StructureContext, job: Job) -> None:
    """Publish a batch of windows to the `modes` series, or remove obsolete windows from it."""
    series = context.store.get_series(SeriesName.MODES)
    plans = plan_identifications(context, job.period)
    if job.inputs == REMOVAL_INPUTS:
        series.remove_windows(_list_obsolete_windows(series, job.period, plans))
        return
    # A structure with no accelerometer has no job, and so never imports the identification.
    from morfast.pipeline.stages.modes.identifier import publish_identifications

    publish_identifications(context, _select_stale_plans(series, plans))


def _select_stale_plans(series: Series, plans: list[IdentificationPlan]) -> list[IdentificationPlan]:
    stale_periods = {job.period for job in select_stale_jobs(series, (Job(plan.period, plan.inputs) for plan in plans))}
    return [plan for plan in plans if plan.period in stale_periods]


def _list_obsolete_windows(series: Series, period: Period, plans: list[IdentificationPlan]) -> list[Window]:
    planned_periods = {plan.period for plan in plans}
    return [window for window in series.list_windows(period) if window.period not in planned_periods]
