"""HTML summaries for `_repr_html_`. Every cell is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

MAX_LISTED_NAMES = 12


def format_html_table(caption: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Format a table whose first column holds the rows' headings.

    Args:
        caption: The unescaped caption.
        rows: The unescaped cells.
        header: The unescaped headings of the columns, if they have any.
    """
    lines = [f'<table><caption style="caption-side: top; text-align: left">{_escape_cell(caption)}</caption>']
    if header:
        lines.append(f"<thead><tr>{_format_cells('th', header)}</tr></thead>")
    lines.extend(f"<tr>{_format_cells('th', row[:1])}{_format_cells('td', row[1:])}</tr>" for row in rows)
    return "\n".join([*lines, "</table>"])


def format_names(names: Iterable[object], units: Mapping[str, str] | None = None) -> str:
    """List the first `MAX_LISTED_NAMES` of `names`, each with its entry in `units` if it has one."""
    texts = [f"{name} [{units[str(name)]}]" if units and units.get(str(name)) else str(name) for name in names]
    omitted_count = len(texts) - MAX_LISTED_NAMES
    listed = ", ".join(texts[:MAX_LISTED_NAMES]) or "none"
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def _format_cells(tag: str, cells: Iterable[object]) -> str:
    return "".join(f'<{tag} style="text-align: left">{_escape_cell(cell)}</{tag}>' for cell in cells)


def _escape_cell(cell: object) -> str:
    # MathJax would typeset the text between two dollar signs of one text node.
    return escape(str(cell)).replace("$", "<span>$</span>")
