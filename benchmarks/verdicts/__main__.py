"""Run the verdict matrix: `python -m benchmarks.verdicts --seeds FIRST COUNT`."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import print_table
from benchmarks.verdicts.kinds.registry import KINDS
from benchmarks.verdicts.scoring import CaseResult, Grade, run_case
from morfast.runtime import raise_gc_threshold

TROUBLE_GRADES = (Grade.RIGHT, Grade.OTHER_ACTION, Grade.FALSE_GREEN, Grade.ERROR)
HARMLESS_GRADES = (Grade.RIGHT, Grade.NOT_EVALUATED, Grade.FALSE_ALARM, Grade.ERROR)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.verdicts", description=__doc__, epilog=f"Kinds: {', '.join(KINDS)}."
    )
    add_option = parser.add_argument
    add_option("--kinds", nargs="+", default=["*"], metavar="KIND", help="names or patterns, `trouble` or `harmless`")
    add_option("--seeds", nargs=2, type=int, default=[0, 20], metavar=("FIRST", "COUNT"), help="default: 0 20")
    add_option("--processes", type=int, default=1, help="default: 1")
    add_option("--verbose", action="store_true", help="print each wrong case with its reasons")
    add_option("--results", type=Path, metavar="FILE", help="append JSON lines, and skip the cases already there")
    add_option("--tabulate", action="store_true", help="run nothing, and tabulate the cases in the results file")
    add_option("--keep", type=Path, metavar="DIRECTORY", help="keep each case's fleet and store in a subdirectory")
    arguments = parser.parse_args()
    if arguments.tabulate and not (arguments.results and arguments.results.is_file()):
        parser.error("--tabulate needs --results with an existing file")
    for pattern in arguments.kinds:
        if not _select_kinds([pattern]):
            parser.error(f"--kinds: {pattern!r} matches none of {', '.join(KINDS)}")
    return arguments


def _select_kinds(patterns: list[str]) -> list[str]:
    return [
        name
        for name, kind in KINDS.items()
        if ("trouble" if kind.right_actions else "harmless") in patterns
        or any(fnmatch(name, pattern) for pattern in patterns)
    ]


def _load_results(path: Path | None) -> dict[tuple[str, int], CaseResult]:
    lines = path.read_text().splitlines() if path and path.exists() else []
    results = (CaseResult(**json.loads(line)) for line in lines)
    return {(result.kind, result.seed): result for result in results}


def _run_cases(cases: list[tuple[str, int]], process_count: int, directory: Path | None) -> Iterator[CaseResult]:
    if process_count == 1:
        raise_gc_threshold()
        yield from (run_case(*case, directory) for case in cases)
        return
    executor = ProcessPoolExecutor(process_count, initializer=raise_gc_threshold)
    try:
        futures = [executor.submit(run_case, *case, directory) for case in cases]
        yield from (future.result() for future in as_completed(futures))
    finally:
        executor.shutdown(cancel_futures=True)


def _print_wrong_case(result: CaseResult) -> None:
    if result.grade == Grade.RIGHT:
        return
    kind = KINDS[result.kind]
    reference = "stated" if kind.has_stated_reference(result.seed) else "default"
    case = f"{result.kind} seed {result.seed} ({kind.select_structure(result.seed)}, {reference} reference)"
    print(f"{result.grade.upper()}: {case}: {result.status}", *result.details, sep="\n    ", flush=True)


def _print_grades(title: str, results: list[CaseResult], grades: tuple[Grade, ...]) -> None:
    if not results:
        return
    counts = Counter((result.kind, result.grade) for result in results)
    names = dict.fromkeys(result.kind for result in results)
    rows = [[name, *(counts[name, grade] for grade in grades)] for name in names]
    totals = [sum(counts[name, grade] for name in names) for grade in grades]
    rows.append(["All", *(f"{total} ({total / len(results):.1%})" for total in totals)])
    print_table(f"{title}: {len(results)} cases", ["Kind", *grades], rows)


def main() -> None:
    """Run the selected cases that have no result yet, and print the grades of all selected cases."""
    arguments = _parse_arguments()
    first_seed, seed_count = arguments.seeds
    # Seeds vary slowest, so that an interrupted run has covered every kind.
    kind_names = _select_kinds(arguments.kinds)
    cases = [(name, seed) for seed in range(first_seed, first_seed + seed_count) for name in kind_names]
    results = _load_results(arguments.results)
    if arguments.tabulate:
        cases = [case for case in cases if case in results]
    if arguments.verbose:
        for case in filter(results.__contains__, cases):
            _print_wrong_case(results[case])
    for result in _run_cases([case for case in cases if case not in results], arguments.processes, arguments.keep):
        results[result.kind, result.seed] = result
        if arguments.results:
            with arguments.results.open("a") as file:
                print(json.dumps(asdict(result)), file=file)
        if arguments.verbose:
            _print_wrong_case(result)
    selected = [results[case] for case in cases]
    _print_grades("Trouble", [result for result in selected if KINDS[result.kind].right_actions], TROUBLE_GRADES)
    _print_grades("Harmless", [result for result in selected if not KINDS[result.kind].right_actions], HARMLESS_GRADES)
    print(f"\nCPU time: {sum(result.cpu_seconds for result in selected):.0f} s")


if __name__ == "__main__":
    main()
