"""The `alarms` stage, which reconciles what the checks detect with the stored episodes.

It always covers the record up to the present, whatever period is requested, because an episode may end after it.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from time import time_ns

from morfast.alarms.episodes import EpisodeRecord, create_episode_id
from morfast.alarms.reconciliation import CheckEvaluation, reconcile_episodes
from morfast.assessment.availability import find_outages
from morfast.assessment.verdict import CheckResult, Detection, Status
from morfast.context import StructureContext
from morfast.errors import MorfastError
from morfast.periods import ALWAYS, DAY, EARLIEST, LATEST, Period
from morfast.pipeline.jobs import Job
from morfast.pipeline.registry import STAGE_DEFINITIONS
from morfast.queries.alarm_log import AlarmLog, EvaluationState
from morfast.queries.deferred_windows import CATCH_UP_INPUTS
from morfast.queries.findings import evaluate_period
from morfast.queries.record_extent import load_logged_record
from morfast.queries.stage_results import get_stage_results
from morfast.store import cached_snapshot, compute_fingerprint
from morfast.store.fingerprints import fingerprint_names
from morfast.store.series_metadata import FrameExtent, SeriesName

ALGORITHM_VERSION = 4

LOOK_BACK_NS = 30 * DAY
"""The evaluation starts this long before the first changed window, so that every check has enough evidence."""

_STAGE_NAME = "alarms"


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan one job if a window, a setting, a stage's result or the staleness of the readings has changed."""
    stored = AlarmLog(context.store).load_state()
    try:
        current = _describe_inputs(context, time_ns())
    except MorfastError:
        # The job meets the same damage to the store, and raises an alarm for it.
        return [Job()]
    if current.inputs == stored.inputs and not _has_failed(context, _STAGE_NAME):
        return []
    return [Job(Period(_find_evaluation_start(stored, current), LATEST), current.inputs)]


def run_job(context: StructureContext, job: Job) -> None:
    """Run the checks, and store the episodes. An exception is stored as an alarm before it is raised."""
    now_ns = time_ns()
    try:
        with cached_snapshot():
            _update_episodes(context, now_ns)
    except Exception as error:
        _store_failure(context, error, now_ns)
        raise


def _update_episodes(context: StructureContext, now_ns: int) -> None:
    log = AlarmLog(context.store)
    stored = log.load_state()
    current = _describe_inputs(context, now_ns)
    start_ns = _find_evaluation_start(stored, current)
    are_results_current = cache(partial(_are_results_current, context))
    evaluation = CheckEvaluation(
        structure_name=context.name,
        checks=_remove_alarms_stage_failure(evaluate_period(context, Period(start_ns, LATEST), now_ns).checks),
        start_ns=start_ns,
        end_ns=current.end_ns,
        previous_end_ns=stored.end_ns,
        now_ns=now_ns,
        fingerprint_inputs=_create_input_fingerprinter(context, current.inputs["configuration"]),
        are_results_current=are_results_current,
    )
    records = reconcile_episodes(log.list_episodes(), evaluation)

    is_upgrade = not stored.inputs and log.has_legacy_alerts()
    upgrade_ns = current.end_ns if is_upgrade else stored.upgrade_ns
    for index, record in enumerate(records):
        if is_upgrade or record.detection.raised_ns < upgrade_ns:
            records[index] = replace(record, predates_upgrade=True)

    # The function was called only if an episode is no longer detected.
    is_undecided = are_results_current.cache_info().currsize and not are_results_current()
    state = replace(current, upgrade_ns=upgrade_ns, pending_start_ns=start_ns if is_undecided else LATEST)
    log.write_episodes(records, state)


def _describe_inputs(context: StructureContext, now_ns: int) -> EvaluationState:
    """Fingerprint what the checks depend on, without loading any result."""
    store = context.store
    raw_series = store.list_raw_series()
    groups_by_day = defaultdict(list)
    for series in [*raw_series, *map(store.get_series, SeriesName)]:
        for window in series.list_windows():
            day_ns = window.period.start - window.period.start % DAY
            # Every version of a window has its own group, whose name is faster to hash than its inputs.
            groups_by_day[day_ns].append(window.group)
    day_fingerprints = {day_ns: fingerprint_names(groups) for day_ns, groups in groups_by_day.items()}

    # A window that is dated in the future comes from a wrong clock, and does not extend the record.
    extents = [FrameExtent.from_window(window) for series in raw_series for window in series.list_windows()]
    end_ns = max((extent.period.end for extent in extents if extent.first_ns <= now_ns), default=EARLIEST)
    record = load_logged_record(context)
    outages = find_outages(record.spans, record.max_silence_ns, now_ns) if record else []
    stage_results = {name: result for name, result in get_stage_results(context).items() if name != _STAGE_NAME}
    model_record = store.get_document("model").get_latest()
    inputs = {
        "configuration": compute_fingerprint(ALGORITHM_VERSION, version("morfast"), context.settings, model_record),
        "windows": compute_fingerprint(day_fingerprints),
        "stages": compute_fingerprint(stage_results),
        "clock": compute_fingerprint(end_ns, len(outages)),
    }
    return EvaluationState(inputs, day_fingerprints, end_ns)


def _find_evaluation_start(stored: EvaluationState, current: EvaluationState) -> int:
    """Return the start of the period in which the changes from `stored` to `current` can alter an episode."""
    if stored.inputs.get("configuration") != current.inputs["configuration"] or not current.day_fingerprints:
        return EARLIEST
    changed_days_ns = [day_ns for day_ns, _ in stored.day_fingerprints.items() ^ current.day_fingerprints.items()]
    first_change_ns = min([stored.end_ns, current.end_ns, *changed_days_ns])
    start_ns = min(first_change_ns - first_change_ns % DAY - LOOK_BACK_NS, stored.pending_start_ns)
    return start_ns if start_ns > min(current.day_fingerprints) else EARLIEST


def _create_input_fingerprinter(context: StructureContext, configuration: str) -> Callable[[int], str]:
    """Return a function that fingerprints `configuration` and the conditioned windows up to a given time."""
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows()
    starts_ns = [window.period.start for window in windows]
    cumulative_fingerprints = [configuration]
    for window in windows:
        cumulative_fingerprints.append(compute_fingerprint(cumulative_fingerprints[-1], window.fingerprint))
    return lambda until_ns: cumulative_fingerprints[bisect_right(starts_ns, until_ns)]


def _has_failed(context: StructureContext, stage_name: str) -> bool:
    return get_stage_results(context).get(stage_name, {}).get("failed", False)


def _are_results_current(context: StructureContext) -> bool:
    """Return whether every stage that derives results from the readings has succeeded and has no job pending."""
    other_names = ("ingest", "aggregate", "pyramid", _STAGE_NAME)
    definitions = [item for name, item in STAGE_DEFINITIONS.items() if name not in other_names]
    if any(_has_failed(context, definition.name) for definition in definitions):
        return False
    try:
        jobs = (job for definition in definitions for job in definition.load_module().plan_jobs(context, ALWAYS))
        return all(job.inputs == CATCH_UP_INPUTS for job in jobs)
    except Exception:
        # That stage reports the error when it runs, and it must not prevent new alarms meanwhile.
        return False


def _remove_alarms_stage_failure(checks: Sequence[CheckResult]) -> list[CheckResult]:
    """Remove the detection of this stage's previous failure, which is still recorded while the stage runs."""
    return [
        replace(
            check, detections=[item for item in check.detections if (item.kind, item.subject) != ("data", _STAGE_NAME)]
        )
        for check in checks
    ]


def _store_failure(context: StructureContext, error: Exception, now_ns: int) -> None:
    """Raise an alarm for `error` unless one is active, and leave the other episodes as they are."""
    text = f"The checks could not be evaluated, so no other alarm can be raised: {error}"
    detection = Detection("data", "failed", _STAGE_NAME, Status.RESTORE_DATA, now_ns, now_ns, None, text)
    log = AlarmLog(context.store)
    active_matters = {record.detection.matter for record in log.list_episodes() if record.detection.cleared_ns is None}
    if detection.matter not in active_matters:
        record = EpisodeRecord(create_episode_id(context.name, detection, ()), detection)
        log.write_episodes([record], log.load_state())
