"""The pyramid stage: stores the minima and maxima of the other series in bins of several widths, for charts."""

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.deferred_windows import find_deferral_start
from morfast.queries.pyramid.sources import READINGS, SOURCE_NAMES
from morfast.queries.pyramid.tiles import Pyramid, list_pyramids
from morfast.store import Series, cached_snapshot
from morfast.store.series_metadata import SeriesName


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each tile of level 1 that is missing or stale.

    Args:
        context: The structure.
        period: It is ignored, because the top of a pyramid depends on every stored window.
    """
    pyramids = list_pyramids(context, *SOURCE_NAMES)
    return [
        job for pyramid in pyramids for job in _select_due_jobs(context, pyramid.get_series(1), _list_jobs(pyramid, 1))
    ]


def run_job(context: StructureContext, job: Job) -> None:
    """Publish one tile of level 1.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    source_key = job.inputs["source"]
    with cached_snapshot():
        for pyramid in list_pyramids(context, READINGS if source_key.startswith(READINGS) else source_key):
            if pyramid.source.key == source_key:
                _publish_tiles(context, pyramid, 1, job.period)


def complete_pyramids(context: StructureContext) -> None:
    """Publish the stale tiles above level 1, each from the level below, and remove those that are no longer needed."""
    required_periods = {}
    for pyramid in list_pyramids(context, *SOURCE_NAMES):
        for level in range(1, pyramid.tree.top_level + 1):
            series = pyramid.get_series(level)
            jobs = _list_jobs(pyramid, level)
            required_periods[series.table_name] = {job.period for job in jobs}
            for job in _select_due_jobs(context, series, jobs) if level > 1 else ():
                _publish_tiles(context, pyramid, level, job.period)
    log = context.store.get_series(SeriesName.PYRAMID).log
    # The log also has a table for garbage collection, whose name has no colon.
    for table_name in [name for name in log.load_snapshot().tables if ":" in name]:
        series = Series(log, table_name)
        periods = required_periods.get(table_name, set())
        if obsolete_tiles := [tile for tile in series.list_windows() if tile.period not in periods]:
            series.remove_windows(obsolete_tiles)


def _select_due_jobs(context: StructureContext, series: Series, jobs: list[Job]) -> list[Job]:
    """Select the stale tiles but those that reach a deferred window. A chart reads their changed children instead."""
    deferral_start_ns = find_deferral_start(context)
    return select_stale_jobs(series, [job for job in jobs if job.period.end <= deferral_start_ns])


def _list_jobs(pyramid: Pyramid, level: int) -> list[Job]:
    """List a job for each tile that a level should have. Above level 1, an only child is as quick to read."""
    tree = pyramid.tree
    jobs = [Job(tree.get_period(level, index), pyramid.get_inputs(level, index)) for index in tree.fingerprints[level]]
    return [job for job in jobs if level == 1 or len(tree.list_nodes(level - 1, job.period)) > 1]


def _publish_tiles(context: StructureContext, pyramid: Pyramid, level: int, period: Period) -> None:
    # The inputs are taken from the tree again, because another machine may have changed the source since the plan.
    for index in pyramid.tree.list_nodes(level, period):
        job = Job(pyramid.tree.get_period(level, index), pyramid.get_inputs(level, index))
        tile = pyramid.compute_tile(level, index)
        publish_window(context, SeriesName.PYRAMID, job, tile, table_name=pyramid.get_series(level).table_name)
