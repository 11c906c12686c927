"""Benchmarks of accuracy and speed, each against a baseline. Run one with `python -m benchmarks.NAME`."""

from collections.abc import Iterable
from pathlib import Path

OUTPUT_DIRECTORY = Path(__file__).parent / "output"


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, each row as soon as it is computed.

    Args:
        title: The line above the table.
        header: The column names.
        rows: The cells of each row. Floats are printed with three significant digits.
    """
    column_names = list(header)
    print(f"\n{title}\n")
    print_row(column_names)
    print("|---" * len(column_names) + "|")
    for row in rows:
        print_row(row)


def print_row(cells: Iterable[object]) -> None:
    """Print one row of a Markdown table, with floats to three significant digits."""
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)
