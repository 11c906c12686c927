"""The recorded result of each stage's last run."""

from dataclasses import dataclass, replace
from typing import Any

from morfast.context import StructureContext
from morfast.periods import parse_time


@dataclass(frozen=True)
class StageProblem:
    """A time in which every run of a stage failed, or reported problems. The times are those of the runs.

    Attributes:
        stage: The stage's name.
        is_failure: Whether the stage failed, as opposed to reporting problems such as rejected files.
        causes: The latest messages, of which there is at least one.
        start_ns: The time of the first such run.
        end_ns: The time of the run that ended it, or None if it persists.
    """

    stage: str
    is_failure: bool
    causes: list[str]
    start_ns: int
    end_ns: int | None = None


def get_stage_results(context: StructureContext) -> dict[str, Any]:
    """Return the stored result of each stage that has ever had a problem, by stage name.

    A result has the keys `problems` and `failed`, and `time`, which is when either last changed.
    """
    document = context.store.get_document("status").get_latest() or {}
    return document.get("stages", {})


def list_stage_problems(context: StructureContext) -> list[StageProblem]:
    """List the problems that the stages have had, first those that have ended."""
    ended_problems = []
    open_problems: dict[str, StageProblem] = {}
    for document in context.store.get_document("status").list_versions():
        for stage, result in document.get("stages", {}).items():
            causes = [problem.removeprefix(f"{context.name}: ") for problem in result["problems"]]
            previous = open_problems.pop(stage, None)
            if previous and causes and previous.is_failure == result["failed"]:
                open_problems[stage] = replace(previous, causes=causes)
                continue
            if previous:
                ended_problems.append(replace(previous, end_ns=parse_time(result["time"])))
            if causes:
                open_problems[stage] = StageProblem(stage, result["failed"], causes, parse_time(result["time"]))
    return [*ended_problems, *open_problems.values()]
