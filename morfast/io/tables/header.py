"""Selection of the header among the first rows of a table, which may also hold titles and metadata."""

from collections.abc import Callable, Mapping


def find_header_row(
    rows: Mapping[int, list[str]], width_threshold: float, score_row: Callable[[int], tuple[int, ...]]
) -> int | None:
    """Select the row that holds the column names.

    Args:
        rows: The cells of each candidate row, by row index.
        width_threshold: A header has more non-empty cells than this, which excludes titles.
        score_row: Returns the sort key of the row with the given index. The highest key wins.

    Returns:
        The index of the header, or None if no row is wide enough.
    """
    candidates = [index for index, row in rows.items() if _measure_width(row) > width_threshold]
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=score_row, default=None)


def _measure_width(row: list[str]) -> float:
    """Count the non-empty cells. An empty first cell counts half, because an index column often has no name."""
    filled_count = sum(map(bool, row))
    return filled_count + 0.5 if row[:1] == [""] else filled_count
