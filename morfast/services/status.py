"""The status of a structure: how current its results are, and which errors its stages last reported."""

from dataclasses import dataclass, field
from time import time_ns

from morfast.context import StructureContext
from morfast.errors import MorfastError
from morfast.periods import ALWAYS, SECOND
from morfast.queries.ingest_warnings import list_ingest_warnings
from morfast.queries.pending_files import load_archive_state, select_pending_files
from morfast.queries.stage_results import get_stage_results
from morfast.store import cached_snapshot
from morfast.store.series_metadata import FrameExtent, SeriesName


@dataclass
class StructureStatus:
    """The freshness, backlog and errors of one structure. A time or version is None if there is none yet.

    Attributes:
        structure_name: The structure's name.
        last_reading_ns: The time of the last stored reading.
        reading_age_seconds: The time since that reading.
        last_estimate_ns: The time of the last stored estimate.
        model_version: The version of the current model.
        pending_file_count: The number of logger files that are new, changed, or were read with other settings.
        backlog_seconds: The duration of the stored readings that follow the last estimate.
        failed: Whether a stage failed in its last run, or the status could not be read.
        problems: The errors of each stage's last run.
        warnings: The warnings about stored logger files, such as conflicts between them.
    """

    structure_name: str
    last_reading_ns: int | None = None
    reading_age_seconds: int | None = None
    last_estimate_ns: int | None = None
    model_version: int | None = None
    pending_file_count: int = 0
    backlog_seconds: int = 0
    failed: bool = False
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def get_structure_status(context: StructureContext) -> StructureStatus:
    """Read a structure's status without writing anything. An error in reading it is returned as one of its problems."""
    status = StructureStatus(context.name)
    try:
        with cached_snapshot():
            _add_stage_problems(context, status)
            _add_freshness(context, status)
            status.model_version = context.store.get_document("model").find_latest_version() or None
            status.warnings = list_ingest_warnings(context)
            status.pending_file_count = len(select_pending_files(load_archive_state(context), ALWAYS))
    except (MorfastError, OSError) as error:
        status.problems.append(str(error))
        status.failed = True
    return status


def _add_stage_problems(context: StructureContext, status: StructureStatus) -> None:
    for stage_name, record in get_stage_results(context).items():
        status.problems += [f"{stage_name}, since {record['time']}: {problem}" for problem in record["problems"]]
        status.failed |= record["failed"]


def _add_freshness(context: StructureContext, status: StructureStatus) -> None:
    now_ns = time_ns()
    reading_windows = [window for series in context.store.list_raw_series() for window in series.list_windows()]
    reading_extents = [FrameExtent.from_window(window) for window in reading_windows]
    estimate_windows = context.store.get_series(SeriesName.ESTIMATES).list_windows()
    estimate_extents = [FrameExtent.from_window(window) for window in estimate_windows]
    status.last_reading_ns = _find_last_time_ns(reading_extents, now_ns)
    status.last_estimate_ns = _find_last_time_ns(estimate_extents, now_ns)
    if status.last_reading_ns is None:
        return
    status.reading_age_seconds = (now_ns - status.last_reading_ns) // SECOND
    if context.settings.source:
        backlog_start_ns = status.last_estimate_ns
        if backlog_start_ns is None:
            backlog_start_ns = min(extent.first_ns for extent in reading_extents)
        status.backlog_seconds = max(status.last_reading_ns - backlog_start_ns, 0) // SECOND


def _find_last_time_ns(extents: list[FrameExtent], now_ns: int) -> int | None:
    """Ignore windows in the future, which come from a wrong clock and would make a stopped logger look current."""
    return max((extent.last_ns for extent in extents if extent.first_ns <= now_ns), default=None)
