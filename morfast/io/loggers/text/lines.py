"""The line endings of text files, and the limit on the length of a line."""

import re

from morfast.errors import InputError

MAX_LINE_BYTES = 2**20
LONG_LINE_CAUSE = f"a line is longer than the limit of {MAX_LINE_BYTES // 2**20} MB"
LINE_END = re.compile(rb"\r*\n|\r")


def check_line_lengths(content: bytes, first_line: int) -> None:
    """Raise `InputError` if a line of `content`, whose first has the number `first_line`, is too long."""
    start = 0
    # Each step skips to the last line ending within the limit, so a chunk takes a few searches and no pass over it.
    while len(content) - start > MAX_LINE_BYTES:
        end = start + MAX_LINE_BYTES + 1
        line_feed = content.rfind(b"\n", start, end)
        line_end = line_feed if line_feed >= 0 else content.rfind(b"\r", start, end)
        if line_end >= 0:
            start = line_end + 1
        elif (last_padding := content.rfind(b"\0", start, end)) >= 0:
            # A logger that lost power leaves a run of NUL bytes, which is not text.
            start = last_padding + 1
        else:
            line_number = first_line + len(LINE_END.findall(content, 0, start))
            raise InputError(LONG_LINE_CAUSE, location=f"line {line_number}")
