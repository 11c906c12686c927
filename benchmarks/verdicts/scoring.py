"""Runs a case through the pipeline and grades its verdict."""

from contextlib import nullcontext
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from time import process_time

from threadpoolctl import threadpool_limits

from benchmarks.verdicts.case import create_temporary_directory, load_context, write_delivery, write_fleet_file
from benchmarks.verdicts.kinds.registry import KINDS, CaseKind, simulate_case
from benchmarks.verdicts.models import copy_trained_model
from morfast.api import Structure
from morfast.assessment.verdict import Status
from morfast.pipeline.runner import RunResult, run_stages


class Grade(StrEnum):
    """The grade of a verdict. The values are the tables' column names."""

    RIGHT = "Right"
    OTHER_ACTION = "Other action"
    FALSE_GREEN = "Green"
    NOT_EVALUATED = "Not evaluated"
    FALSE_ALARM = "Alarm"
    ERROR = "Error"


@dataclass(frozen=True)
class CaseResult:
    """The verdict on one case, as a line of the results file.

    Attributes:
        kind: The name of the kind.
        seed: The seed.
        grade: A value of `Grade`.
        status: The structure's status, or "" after an exception.
        details: The errors, the reasons for the status, and the alarms.
        cpu_seconds: The time taken, including the simulation.
    """

    kind: str
    seed: int
    grade: str
    status: str
    details: list[str]
    cpu_seconds: float


def grade_verdict(kind: CaseKind, status: Status, alarm_count: int) -> Grade:
    """Grade a verdict. A harmless case fails on any alarm, even one that has cleared."""
    if status in kind.right_actions:
        return Grade.RIGHT
    if kind.right_actions:
        return Grade.FALSE_GREEN if status == Status.NO_ACTION else Grade.OTHER_ACTION
    if alarm_count or status not in (Status.NO_ACTION, Status.NOT_EVALUATED):
        return Grade.FALSE_ALARM
    return Grade.RIGHT if status == Status.NO_ACTION else Grade.NOT_EVALUATED


def describe_alarms(structure: Structure) -> list[str]:
    """Describe every alarm that was ever raised, including those that have cleared or were withdrawn."""
    return [
        f"Alarm raised {row.raised:%Y-%m-%d %H:%M}, cleared {row.cleared}: {row.status}: {row.text}"
        for row in structure.alarms().itertuples()
    ]


def run_case(kind_name: str, seed: int, output_directory: Path | None = None) -> CaseResult:
    """Simulate, run and grade one case.

    Args:
        kind_name: The name of the kind.
        seed: The seed.
        output_directory: Keeps the case's fleet and store in a new subdirectory. If None, they are deleted.
    """
    start_seconds = process_time()
    case_directory = output_directory and nullcontext(output_directory / f"{kind_name}-{seed}")
    with threadpool_limits(1), case_directory or create_temporary_directory() as directory:
        try:
            grade, status, details = _evaluate_case(kind_name, seed, Path(directory))
        except Exception as error:
            grade, status, details = Grade.ERROR, "", RunResult.from_exception(error).problems
    return CaseResult(kind_name, seed, grade, status, details, round(process_time() - start_seconds, 2))


def _evaluate_case(kind_name: str, seed: int, directory: Path) -> tuple[Grade, str, list[str]]:
    case = simulate_case(kind_name, seed)
    source = copy_trained_model(case.structure_type, directory) if case.structure_type else {}
    write_fleet_file(case.settings | source, directory)
    run_result = RunResult()
    for delivery in case.deliveries:
        write_delivery(delivery, case.units, directory)
        run_result.merge(run_stages(load_context(directory), delivery.stages))
    structure = Structure(load_context(directory))
    findings = structure.findings()
    alarms = describe_alarms(structure)
    reasons = [f"{reason.status} [{reason.key}]: {reason.text}" for reason in findings.reasons]
    grade = Grade.ERROR if run_result.failed else grade_verdict(KINDS[kind_name], findings.status, len(alarms))
    return grade, findings.status, run_result.problems + reasons + alarms
