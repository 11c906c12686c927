"""The interface of a stage: it plans the jobs whose results are stale, and those jobs then run in any order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from morfast.context import StructureContext
from morfast.periods import ALWAYS, Period
from morfast.store import Series


@dataclass(frozen=True)
class Job:
    """One unit of a stage's work. It holds no arrays, so that it is cheap to send to a worker.

    Attributes:
        period: The period that the job computes.
        inputs: The name and fingerprint of everything that the result depends on.
    """

    period: Period = ALWAYS
    inputs: Mapping[str, str] = field(default_factory=dict)


class Stage(Protocol):
    """The functions that the module of a stage defines."""

    def plan_jobs(self, context: StructureContext, period: Period, /) -> list[Job]:
        """List the jobs whose results are missing or stale, without computing or writing anything.

        Args:
            context: The structure.
            period: The period that the stage must cover.
        """

    def run_job(self, context: StructureContext, job: Job, /) -> list[str] | None:
        """Run one job and publish its result.

        Args:
            context: The structure.
            job: A job that `plan_jobs` returned.

        Returns:
            The problems that did not stop the job, such as rejected files, if there were any.
        """


def select_stale_jobs(series: Series, expected_jobs: Iterable[Job]) -> list[Job]:
    """Select the jobs for which a series has no window that was computed from the same inputs.

    Args:
        series: The series that the jobs publish to.
        expected_jobs: One job for each window that the series should have.

    Returns:
        The stale jobs, in their original order.
    """
    jobs = list(expected_jobs)
    if not jobs:
        return []
    windows = series.list_windows(Period.from_union(job.period for job in jobs))
    stored_inputs = {window.period: window.inputs for window in windows}
    return [job for job in jobs if stored_inputs.get(job.period) != job.inputs]
