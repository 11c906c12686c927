"""Rejection of a number such as 107.200, where nothing shows whether its mark is a thousands separator."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.io.tables.cell_parsing import AMBIGUOUS_NUMBER, DECIMAL_SAMPLE_SIZE, detect_decimal_mark

_MARK_NAMES = {".": "point", ",": "comma"}


def reject_ambiguous_numbers(
    cells: pa.Array, decimal: str | None, create_error: Callable[[int, str], InputError]
) -> None:
    """Reject the first number whose mark the other cells do not resolve.

    The mark is a thousands separator only beside a number such as 1.234,5, and only if no cell has it before its
    decimals. It is a decimal mark if most cells have it as theirs, and none has it as a thousands separator.

    Args:
        cells: The text of a column or a sheet, shape (cell,).
        decimal: The decimal mark to assume if the cells do not show theirs, or None if it is unknown.
        create_error: Builds the exception from the index of a cell and a cause.
    """
    texts = pc.unique(cells)
    decimal = detect_decimal_mark(texts[:DECIMAL_SAMPLE_SIZE].to_pylist()) or decimal
    for mark, other_mark in (".,", ",."):
        marked = texts.filter(pc.match_substring(texts, mark))
        ambiguous = marked.filter(pc.match_substring_regex(marked, f"^{AMBIGUOUS_NUMBER}$"))
        if not len(ambiguous):
            continue
        grouped_pattern = rf"^[-+−(]? *\d{{1,3}}(?:[{mark}]\d{{3}})+(?:[{mark}]\d{{3}}|[{other_mark}]\d+)[-)]?$"
        is_separator = pc.match_substring_regex(marked, grouped_pattern).true_count > 0
        if mark == (decimal or "."):
            is_resolved = not is_separator
        else:
            is_resolved = is_separator and all(detect_decimal_mark([text]) != mark for text in marked.to_pylist())
        if not is_resolved:
            text = ambiguous[0].as_py()
            raise create_error(pc.index(cells, ambiguous[0]).as_py(), _describe_ambiguity(text, mark))


def _describe_ambiguity(text: str, mark: str) -> str:
    with_fourth_decimal = re.sub(r"[.,]\d{3}", r"\g<0>0", text)
    return (
        f"the {_MARK_NAMES[mark]} in {text!r} may be a decimal mark or a thousands separator; "
        f"write {with_fourth_decimal} for the first or {text.replace(mark, '')} for the second"
    )
