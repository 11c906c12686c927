"""Turns a flow run that could not finish into an alarm, with or without Prefect's server and the Dask cluster.

The failure is stored like that of a stage, under a name of its own, until a later run of the same steps finishes.
"""

import faulthandler
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from morfast.context import StructureContext, select_structures
from morfast.errors import MorfastError
from morfast.flows.notifications import EVENT_ROUTE
from morfast.pipeline.runner import ALARM_STAGES, RunResult, record_stage_result, run_stages_without_lock
from morfast.services.notifications import send_notifications
from morfast.settings.fleet import FleetSettings
from morfast.settings.operations import Steps

CRASH_CAUSE = (
    "the run's process ended early: it was killed, ran out of memory, or made no progress for twice "
    "`operations.timeout_hours`"
)

_STAGE_NAME_BY_STEPS = {steps: "flow" if steps == "run" else f"{steps} flow" for steps in get_args(Steps)}
_STDERR_DESCRIPTOR = 2

logger = logging.getLogger(__name__)


def store_flow_failure(context: StructureContext, steps: Steps, failure: RunResult) -> RunResult:
    """Store a failure and raise its alarm. This takes no lock, because a lock may be what the run failed to get.

    Args:
        context: The structure.
        steps: The steps that the run was to do.
        failure: The failed result, with its causes.

    Returns:
        `failure`, merged with the result of the `alarms` stage.
    """
    try:
        record_stage_result(context, _STAGE_NAME_BY_STEPS[steps], failure)
    except (MorfastError, OSError) as error:
        failure.merge(RunResult.from_exception(error))
    failure.merge(run_stages_without_lock(context, ALARM_STAGES))
    return failure


def clear_flow_failures(context: StructureContext, steps: Steps) -> bool:
    """Clear the stored failures that a finished run of `steps` makes obsolete, and return whether there were any."""
    stage_names = _STAGE_NAME_BY_STEPS.values() if steps == "run" else [_STAGE_NAME_BY_STEPS[steps]]
    changes = [record_stage_result(context, name, RunResult()) for name in stage_names]
    return any(changes)


def announce_flow_failure(fleet: FleetSettings, steps: Steps, structures: Sequence[str] | None, cause: str) -> None:
    """Raise and announce the alarms for a run that cannot do so itself.

    Args:
        fleet: The fleet's settings.
        steps: The steps that the run was to do.
        structures: The names of its structures, or None for all.
        cause: The reason why it did not finish.
    """
    contexts = select_structures(fleet, structures)
    for context in contexts:
        store_flow_failure(context, steps, RunResult(problems=[cause], failed=True))
    # A heartbeat would tell its monitor that the schedule works.
    operations = fleet.operations.model_copy(update={"heartbeat": None})
    for problem in send_notifications(fleet.model_copy(update={"operations": operations}), contexts, [EVENT_ROUTE]):
        logger.error("%s", problem)


@contextmanager
def exit_when_stalled(fleet: FleetSettings) -> Iterator[Callable[[], None]]:
    """Print every thread's stack and terminate this process, if it makes no progress for twice the fleet's timeout.

    This bounds the waits that have no timeout of their own, such as a read from a dead network share, and releases
    the process's locks. The timer needs no GIL. Whatever started the process then announces `CRASH_CAUSE`.

    Yields:
        The function that reports progress.
    """

    def restart_timer() -> None:
        faulthandler.dump_traceback_later(2 * fleet.operations.timeout_seconds, exit=True, file=_STDERR_DESCRIPTOR)

    restart_timer()
    try:
        yield restart_timer
    finally:
        faulthandler.cancel_dump_traceback_later()
