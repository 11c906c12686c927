"""The tracks stage: follows the identified modes through each UTC day.

Each day starts from the state that the one before it left, so the stage is one job that walks the stale days.
"""

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job
from morfast.queries.mode_windows import TrackingStep, walk_tracking_steps
from morfast.store import Series, Window, cached_snapshot
from morfast.store.series_metadata import SeriesName


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan one job if any day up to the end of `period` is missing, stale or obsolete."""
    series = context.store.get_series(SeriesName.MODE_TRACKS)
    has_stale_day = any(_is_stale(series, step) for step in walk_tracking_steps(context, period.end))
    return [Job(Period(end=period.end))] if has_stale_day or _list_obsolete_windows(context) else []


@cached_snapshot()
def run_job(context: StructureContext, job: Job) -> None:
    """Compute the stale days in order of time, and remove the obsolete ones."""
    # A structure with no accelerometer has no job, and so never imports the tracker.
    from morfast.pipeline.stages.tracks.day_tracker import publish_tracked_day

    series = context.store.get_series(SeriesName.MODE_TRACKS)
    series.remove_windows(_list_obsolete_windows(context))
    for step in walk_tracking_steps(context, job.period.end):
        if _is_stale(series, step):
            publish_tracked_day(context, step)


def _is_stale(series: Series, step: TrackingStep) -> bool:
    return [window.inputs for window in series.list_windows(step.period)] != [step.inputs]


def _list_obsolete_windows(context: StructureContext) -> list[Window]:
    days = {window.period.expand_to_days() for window in context.store.get_series(SeriesName.MODES).list_windows()}
    return [item for item in context.store.get_series(SeriesName.MODE_TRACKS).list_windows() if item.period not in days]
