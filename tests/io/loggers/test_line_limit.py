"""The limit of 1 MB in a line holds wherever the line is."""

import pytest

from morfast.errors import InputError
from morfast.io.loggers.text.lines import MAX_LINE_BYTES
from tests.fixtures.loggers import make_recording

LINES = make_recording(2000).csv_text.splitlines()


@pytest.mark.parametrize("line_index", [0, 1, 5, 1500, 2000])
@pytest.mark.parametrize("length", [MAX_LINE_BYTES + 1, 5 * MAX_LINE_BYTES])
def test_a_long_line_is_refused(read_lines, line_index, length):
    lines = list(LINES)
    lines[line_index] = lines[line_index].ljust(length, "1")
    with pytest.raises(InputError, match=rf"log\.csv: line {line_index + 1}: a line is longer than the limit of 1 MB"):
        read_lines(lines)


@pytest.mark.parametrize("padding", [" " * (MAX_LINE_BYTES - 100), "\0" * 2 * MAX_LINE_BYTES], ids=["spaces", "NUL"])
def test_a_line_within_the_limit_and_a_run_of_nul_bytes_are_read(read_lines, padding):
    lines = list(LINES)
    lines[1500] += padding
    assert read_lines(lines).sizes["time"] == 2000
