"""The stage graph, as data. A new stage is a module that satisfies `Stage`, and its loader and entry here.

Stages and queries are imported inside functions, so that `morfast ingest` does not spend seconds on importing the
libraries of the later stages.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module

from morfast.context import StructureContext
from morfast.periods import ALWAYS, DAY, Period
from morfast.pipeline.jobs import Stage
from morfast.store.series_metadata import SeriesName


def _list_requested_period(context: StructureContext, period: Period) -> list[Period]:
    return [period]


@dataclass(frozen=True)
class StageDefinition:
    """What the runner needs to know about a stage.

    Attributes:
        name: The stage's name, under which its last result is stored.
        load_module: Imports and returns the stage's module.
        output_series: The derived series that the stage publishes.
        list_required_periods: Given a bounded period, returns the periods that the stage must cover for that period
            to get the same numbers as in a run over the whole record.
        requires_success_of: The stage is skipped if one of these stages failed, or was skipped, in the same run.
        is_unbounded_before_later_stages: Whether the stage covers the whole record when later stages follow it.
        clean_up: Is called after the stage's jobs, and also when it had none.
        job_modules: The modules that the stage imports only once a job runs, which workers import in advance.
    """

    name: str
    load_module: Callable[[], Stage]
    output_series: tuple[SeriesName, ...] = ()
    list_required_periods: Callable[[StructureContext, Period], list[Period]] = _list_requested_period
    requires_success_of: frozenset[str] = frozenset()
    is_unbounded_before_later_stages: bool = False
    clean_up: Callable[[StructureContext], None] | None = None
    job_modules: tuple[str, ...] = ()


def preload_stages(stage_names: Iterable[str]) -> None:
    """Import everything that the jobs of these stages need, so that the first job does not wait for it."""
    for name in stage_names:
        definition = STAGE_DEFINITIONS[name]
        definition.load_module()
        for module_name in definition.job_modules:
            import_module(module_name)


def _list_regime_history(context: StructureContext, period: Period) -> list[Period]:
    """Extend a period to whole days, and back over the history that their HSMMs are fitted on."""
    from morfast.pipeline.stages.segment import HSMM_LOOK_BACK_NS

    return [period.expand_to_days().add_margins(before_ns=HSMM_LOOK_BACK_NS)]


def _list_history_with_look_around(context: StructureContext, period: Period) -> list[Period]:
    """Extend the regime history over the readings that the estimates of its last frames use."""
    from morfast.queries.models import find_model_record

    (history,) = _list_regime_history(context, period)
    record = find_model_record(context)
    return [history.add_margins(after_ns=record.look_around_ns if record else 0).expand_to_days()]


def _list_screening_periods(context: StructureContext, period: Period) -> list[Period]:
    """Extend a period over the regime history and the gains' sources, and over the time for which a fault lasts."""
    from morfast.pipeline.stages.gains import list_source_periods
    from morfast.queries.gauge_faults import FAULT_LOOK_BACK_NS

    (history,) = _list_history_with_look_around(context, period)
    gain_periods = [source for source in list_source_periods(context).values() if source.end <= history.end]
    return [required.add_margins(before_ns=FAULT_LOOK_BACK_NS) for required in (history, *gain_periods)]


def _list_record_until(context: StructureContext, period: Period) -> list[Period]:
    """Extend a period back to the start of the record, from which default references and zero levels are taken."""
    (history,) = _list_history_with_look_around(context, period)
    return [Period(end=history.end)]


def _list_conditioning_periods(context: StructureContext, period: Period) -> list[Period]:
    """List every period whose conditioned readings a later stage reads."""
    settings = context.settings
    (record,) = _list_record_until(context, period)
    sections = settings.conditioning.zero, settings.source and settings.source.campaign
    stated_periods = [section.to_period(settings.timezone) for section in sections if section]
    return [record.add_margins(after_ns=DAY), *settings.list_reference_periods(), *stated_periods]


def _list_tracking_periods(context: StructureContext, period: Period) -> list[Period]:
    """Extend the record over every conditioned period, as each day's tracks continue from the day before."""
    return [Period.from_union(_list_conditioning_periods(context, period)).expand_to_days()]


def _clean_up_conditioning(context: StructureContext) -> None:
    from morfast.pipeline.stages.condition.stage import advance_watermark

    _remove_orphaned_windows(context)
    advance_watermark(context)


def _advance_trends_watermark(context: StructureContext) -> None:
    from morfast.pipeline.stages.trends import advance_watermark

    advance_watermark(context)


def _remove_obsolete_gains(context: StructureContext) -> None:
    from morfast.pipeline.stages.gains import remove_obsolete_windows

    remove_obsolete_windows(context)


def _remove_obsolete_aggregates(context: StructureContext) -> None:
    from morfast.pipeline.stages.aggregate import remove_obsolete_tiles

    remove_obsolete_tiles(context)


def _complete_pyramids(context: StructureContext) -> None:
    from morfast.pipeline.stages.pyramid import complete_pyramids

    complete_pyramids(context)


def _remove_orphaned_windows(context: StructureContext) -> None:
    """Remove the derived windows that overlap no conditioned window, as a corrected time zone leaves them."""
    conditioned = context.store.get_series(SeriesName.CONDITIONED)
    conditioned_periods = {window.period for window in conditioned.list_windows(ALWAYS)}
    for name in _SERIES_DERIVED_FROM_CONDITIONED:
        series = context.store.get_series(name)
        unmatched = [window for window in series.list_windows(ALWAYS) if window.period not in conditioned_periods]
        if orphans := [window for window in unmatched if not conditioned.list_windows(window.period)]:
            series.remove_windows(orphans)


def _load_ingest_stage() -> Stage:
    from morfast.pipeline.stages.ingest import stage

    return stage


def _load_condition_stage() -> Stage:
    from morfast.pipeline.stages.condition import stage

    return stage


def _load_modes_stage() -> Stage:
    from morfast.pipeline.stages.modes import stage

    return stage


def _load_tracks_stage() -> Stage:
    from morfast.pipeline.stages.tracks import stage

    return stage


def _load_train_stage() -> Stage:
    from morfast.pipeline.stages.train import stage

    return stage


def _load_screen_stage() -> Stage:
    from morfast.pipeline.stages import screen

    return screen


def _load_gains_stage() -> Stage:
    from morfast.pipeline.stages import gains

    return gains


def _load_summarise_stage() -> Stage:
    from morfast.pipeline.stages import summarise

    return summarise


def _load_segment_stage() -> Stage:
    from morfast.pipeline.stages import segment

    return segment


def _load_reconstruct_stage() -> Stage:
    from morfast.pipeline.stages import reconstruct

    return reconstruct


def _load_assess_stage() -> Stage:
    from morfast.pipeline.stages import assess

    return assess


def _load_trends_stage() -> Stage:
    from morfast.pipeline.stages import trends

    return trends


def _load_sustained_stage() -> Stage:
    from morfast.pipeline.stages import sustained

    return sustained


def _load_aggregate_stage() -> Stage:
    from morfast.pipeline.stages import aggregate

    return aggregate


def _load_pyramid_stage() -> Stage:
    from morfast.pipeline.stages import pyramid

    return pyramid


def _load_alarms_stage() -> Stage:
    from morfast.pipeline.stages import alarms

    return alarms


# Results from a model that the settings no longer describe, or from unscreened gauges, would look like valid ones.
# No stage requires `ingest` or `condition`, so that one failed job of theirs does not hide the rest of the record.
_MODEL_AND_SCREENING = frozenset({"train", "screen"})

_DEFINITIONS = (
    StageDefinition(
        "ingest",
        _load_ingest_stage,
        # Later stages read look-back periods and the reference period, so they need every file.
        is_unbounded_before_later_stages=True,
        job_modules=("morfast.pipeline.stages.ingest.ingestor",),
    ),
    StageDefinition(
        "condition",
        _load_condition_stage,
        output_series=(SeriesName.CONDITIONED, SeriesName.BASELINE),
        list_required_periods=_list_conditioning_periods,
        clean_up=_clean_up_conditioning,
    ),
    StageDefinition(
        "modes", _load_modes_stage, output_series=(SeriesName.MODES,), list_required_periods=_list_tracking_periods
    ),
    StageDefinition(
        "tracks",
        _load_tracks_stage,
        output_series=(SeriesName.MODE_TRACKS,),
        list_required_periods=_list_tracking_periods,
    ),
    StageDefinition("train", _load_train_stage),
    StageDefinition(
        "trends",
        _load_trends_stage,
        output_series=(SeriesName.TRENDS,),
        list_required_periods=_list_record_until,
        clean_up=_advance_trends_watermark,
    ),
    StageDefinition(
        "screen",
        _load_screen_stage,
        output_series=(SeriesName.SCREENING,),
        list_required_periods=_list_screening_periods,
        requires_success_of=frozenset({"train"}),
    ),
    StageDefinition(
        "sustained",
        _load_sustained_stage,
        output_series=(SeriesName.SUSTAINED,),
        list_required_periods=_list_record_until,
        requires_success_of=_MODEL_AND_SCREENING,
    ),
    StageDefinition(
        "gains",
        _load_gains_stage,
        output_series=(SeriesName.GAINS,),
        list_required_periods=_list_record_until,
        requires_success_of=_MODEL_AND_SCREENING,
        clean_up=_remove_obsolete_gains,
    ),
    StageDefinition(
        "summarise",
        _load_summarise_stage,
        output_series=(SeriesName.SUMMARY,),
        list_required_periods=_list_regime_history,
        requires_success_of=_MODEL_AND_SCREENING,
    ),
    StageDefinition(
        "segment",
        _load_segment_stage,
        output_series=(SeriesName.HSMM, SeriesName.REGIMES),
        requires_success_of=_MODEL_AND_SCREENING,
    ),
    StageDefinition(
        "reconstruct",
        _load_reconstruct_stage,
        output_series=(SeriesName.ENVELOPE, SeriesName.ESTIMATES),
        requires_success_of=_MODEL_AND_SCREENING,
        job_modules=("morfast.store.model_serialisation",),
    ),
    StageDefinition(
        "assess",
        _load_assess_stage,
        output_series=(SeriesName.ASSESSMENT,),
        requires_success_of=_MODEL_AND_SCREENING,
    ),
    StageDefinition(
        "aggregate", _load_aggregate_stage, output_series=(SeriesName.AGGREGATES,), clean_up=_remove_obsolete_aggregates
    ),
    StageDefinition("pyramid", _load_pyramid_stage, output_series=(SeriesName.PYRAMID,), clean_up=_complete_pyramids),
    # It requires no other stage, because the failure of one is itself an alarm.
    StageDefinition("alarms", _load_alarms_stage),
)

STAGE_DEFINITIONS = {definition.name: definition for definition in _DEFINITIONS}
"""Every stage by name, in execution order."""

_SERIES_DERIVED_FROM_CONDITIONED = [
    name
    for definition in _DEFINITIONS
    if definition.name not in ("condition", "modes", "tracks", "aggregate", "pyramid")
    for name in definition.output_series
]
