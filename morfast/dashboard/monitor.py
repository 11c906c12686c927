"""The present state of every structure. Each request verifies it, and only what has changed is evaluated again."""

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Lock
from time import time_ns

from morfast.assessment.findings import Reason
from morfast.assessment.verdict import Episode, Status
from morfast.context import StructureContext, select_structure
from morfast.dashboard.fleet_source import FleetSource
from morfast.periods import ALWAYS
from morfast.pipeline.runner import RunResult
from morfast.queries.alarms import list_stored_episodes
from morfast.queries.cached_results import CachedResult, refresh_result
from morfast.queries.findings import evaluate_period
from morfast.report.formatting import MISSING_VALUE_TEXT, TimeFormatter
from morfast.report.summary import StructureSummary, merge_reasons, summarise_findings

RESPONSE_TIMEOUT_SECONDS = 8.0
"""How long a request waits for the fleet's states. The rest are pending, and their evaluation continues."""

# On a disk the work is limited by the interpreter lock, and on S3 by latency.
_LOCAL_THREAD_COUNT = 2
_REMOTE_THREAD_COUNT = 8

_PENDING_REASON = Reason(Status.NOT_EVALUATED, "data", "pending", "Its present state is being evaluated.")


@dataclass(frozen=True)
class StructureState:
    """A structure's status over its whole record.

    Attributes:
        summary: Its status, reasons and metrics.
        alarms: Its episodes, including those that have ended.
        last_reading_text: The time of its last reading, in its time zone.
        is_incomplete: Whether some or all of its checks could not be evaluated, so that alarms may be missing.
        is_pending: Whether this is only its last known state, which is then never green.
    """

    summary: StructureSummary
    alarms: list[Episode]
    last_reading_text: str = MISSING_VALUE_TEXT
    is_incomplete: bool = False
    is_pending: bool = False


class FleetMonitor:
    """Evaluates the structures of the fleet in `source` on background threads, and caches the results."""

    def __init__(self, source: FleetSource) -> None:
        self._source = source
        is_remote = "://" in source.get_fleet().store
        self._executor = ThreadPoolExecutor(_REMOTE_THREAD_COUNT if is_remote else _LOCAL_THREAD_COUNT, "monitor")
        self._lock = Lock()
        self._structure_locks: defaultdict[str, Lock] = defaultdict(Lock)
        self._jobs: dict[str, Future[StructureState]] = {}
        self._results: dict[str, CachedResult[StructureState]] = {}
        self._verified_states: dict[str, tuple[int, StructureState]] = {}

    def refresh_state(self, name: str) -> StructureState:
        """Return the present state of the structure `name`. An error in its evaluation becomes its status."""
        with self._lock:
            structure_lock = self._structure_locks[name]
        with structure_lock:
            verified_ns = time_ns()
            context = select_structure(self._source.get_fleet(), name)
            try:
                self._results[name] = refresh_result(context, self._results.get(name), _evaluate_state)
                state = self._results[name].value
            except Exception as error:
                state = _create_failed_state(context, error)
            self._verified_states[name] = (verified_ns, state)
        return state

    def collect_states(self, since_ns: int) -> list[StructureState]:
        """Return the state of every structure, most urgent first, within `RESPONSE_TIMEOUT_SECONDS`.

        Args:
            since_ns: The time at which the user asked. A state that has not been verified since then is pending.
        """
        names = list(self._source.get_fleet().structures)
        with self._lock:
            jobs = [self._submit_job(name) for name in names if not self._is_verified(name, since_ns)]
        wait(jobs, RESPONSE_TIMEOUT_SECONDS)
        return sorted((self._get_state(name, since_ns) for name in names), key=lambda state: state.summary.urgency)

    def stop_jobs(self) -> None:
        """Cancel the evaluations that have not started."""
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _submit_job(self, name: str) -> Future[StructureState]:
        job = self._jobs.get(name)
        # Requests share a job only while it is queued, because one that has started may have missed a change.
        if job is None or job.running() or job.done():
            job = self._jobs[name] = self._executor.submit(self.refresh_state, name)
        return job

    def _is_verified(self, name: str, since_ns: int) -> bool:
        return name in self._verified_states and self._verified_states[name][0] >= since_ns

    def _get_state(self, name: str, since_ns: int) -> StructureState:
        unknown_state = StructureState(StructureSummary(name, []), [])
        verified_ns, state = self._verified_states.get(name, (None, unknown_state))
        if verified_ns is not None and verified_ns >= since_ns:
            return state
        return replace(state, summary=state.summary.mark_outdated(_PENDING_REASON), is_pending=True)


def _evaluate_state(context: StructureContext, now_ns: int) -> StructureState:
    findings = evaluate_period(context, ALWAYS, now_ns)
    time_formatter = TimeFormatter(context.settings.timezone)
    # The comparison with the previous period would double the cost, and does not affect the status.
    summary = replace(summarise_findings(findings, time_formatter), change="")
    last_reading_ns = findings.freshness.last_frame
    last_reading_text = MISSING_VALUE_TEXT if last_reading_ns is None else time_formatter.format_minute(last_reading_ns)
    is_incomplete = any(reason.status == Status.NOT_EVALUATED for reason in findings.reasons)
    return StructureState(summary, findings.alarms, last_reading_text, is_incomplete)


def _create_failed_state(context: StructureContext, error: Exception) -> StructureState:
    (message,) = RunResult.from_exception(error).problems
    alarms = []
    with suppress(Exception):
        alarms = list_stored_episodes(context)
    # An open alarm stays more urgent than the failure that hides its evidence.
    detections = [episode.detection for episode in alarms if episode.requires_action]
    alarm_reasons = [Reason(item.status, item.kind, item.key, item.text) for item in detections]
    failure = Reason(Status.RESTORE_DATA, "data", "failed:dashboard", f"It cannot be evaluated: {message}")
    summary = StructureSummary(
        context.name, merge_reasons(alarm_reasons, [failure]), timezone=context.settings.timezone
    )
    return StructureState(summary, alarms, is_incomplete=True)
