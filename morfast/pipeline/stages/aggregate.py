"""The aggregate stage: stores the statistics and the chart data of whole days, so that a report reads few windows."""

from morfast.context import StructureContext
from morfast.periods import ALWAYS, Period
from morfast.pipeline.jobs import Job
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.aggregates import chart_sources
from morfast.queries.aggregates.tiles import LEVELS, TOP_LEVEL, AggregateSource, TileTree
from morfast.queries.assessment_statistics import list_evaluable_limits
from morfast.queries.flagged_samples import create_flagged_samples_source
from morfast.queries.models import find_current_model
from morfast.queries.period_statistics import AssessmentSource
from morfast.queries.unresolved_load import create_unresolved_load_source
from morfast.store import cached_snapshot
from morfast.store.series_metadata import SeriesName


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each source and each period of the top level that has a missing or stale tile.

    Args:
        context: The structure.
        period: It is ignored, because a tile depends on every stored window in its days.
    """
    jobs = []
    for name, tree in _create_trees(context).items():
        tiles = tree.list_stale_tiles(ALWAYS)
        periods = {top for tile in tiles for top in tile.period.list_windows(LEVELS[TOP_LEVEL].width_ns)}
        jobs += [Job(top, {"source": name}) for top in sorted(periods)]
    return jobs


@cached_snapshot()
def run_job(context: StructureContext, job: Job) -> None:
    """Publish the stale tiles of one source in one period, each from the level below.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    tree = _create_trees(context)[job.inputs["source"]]
    for tile in tree.list_stale_tiles(job.period):
        dataset = tree.source.serialise_tile(tree.compute_tile(tile))
        table_name = tree.get_series(tile.level).table_name
        publish_window(context, SeriesName.AGGREGATES, Job(tile.period, tile.inputs), dataset, table_name=table_name)


def remove_obsolete_tiles(context: StructureContext) -> None:
    """Remove the tiles of the structure `context` whose windows no longer exist."""
    for tree in _create_trees(context).values():
        tree.remove_obsolete_tiles()


def _create_trees(context: StructureContext) -> dict[str, TileTree]:
    sources: list[AggregateSource] = [
        chart_sources.create_gauges_source(context),
        chart_sources.create_trends_source(context),
        chart_sources.create_regimes_source(context),
        chart_sources.create_envelope_source(context),
    ]
    if context.store.get_series(SeriesName.ASSESSMENT).list_windows() and (current := find_current_model(context)):
        sources.append(AssessmentSource(context, current))
        if limits := list_evaluable_limits(current.hotspot_table, context.settings.thermal):
            sources.append(create_flagged_samples_source(context, current, limits))
            sources.append(create_unresolved_load_source(context, current.fingerprint, limits))
    return {str(source.name): TileTree(context, source) for source in sources}
