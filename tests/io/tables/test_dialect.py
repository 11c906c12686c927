"""Detection of the encoding, separator and decimal mark of delimited text."""

import pytest

from morfast import InputError
from morfast.io.tables.dialect import Dialect, detect_dialect


@pytest.mark.parametrize(
    ("text", "separator", "decimal"),
    [
        ("a,b\n1.5,2\n", ",", "."),
        ("a;b\n1,5;2\n3,25;4\n", ";", ","),
        ("a\tb\n1,500\t2\n", "\t", ","),
        ("a|b\n1.5|2\n", "|", "."),
        ("a   b\n1.5  2\n", " ", "."),
        ("North span, 2026\na;b;c\n1;2;3\n4;5;6\n", ";", "."),
        ('a,b\n"1,5",2\n', ",", ","),
        ('a,b\n"1,234",2\n', ",", None),
    ],
)
def test_separator_and_decimal_mark_are_detected(text, separator, decimal):
    dialect, _ = detect_dialect(text.encode(), "table.csv")
    assert dialect == Dialect("utf-8", separator, decimal)


def test_stated_values_override_detection():
    dialect, lines = detect_dialect("ę;b\n1,5;2".encode("cp1250"), "table.csv", "cp1250", ",", ".")
    assert dialect == Dialect("cp1250", ",", ".")
    assert lines == ["ę;b", "1,5;2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_lines_are_decoded_and_split(encoding, line_ending):
    dialect, lines = detect_dialect(f"Süd,µm/m{line_ending}1,2".encode(encoding), "table.csv")
    assert dialect.encoding == encoding
    assert lines == ["Süd,µm/m", "1,2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_sample_may_end_inside_a_character(encoding):
    _, lines = detect_dialect("ε1,ε2\n1,ε".encode(encoding)[:-1], "table.csv")
    assert lines == ["ε1,ε2", "1,"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b" \n;;\n", "empty"), (bytes(range(256)), "neither text nor a supported binary format")],
)
def test_empty_or_binary_content_is_rejected(content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        detect_dialect(content, "table.csv")


@pytest.mark.parametrize(
    ("separator", "line", "expected_cells"),
    [
        (",", ' a, "b,c" ,', ["a", "b,c", ""]),
        (",", "", []),
        pytest.param(" ", "1\u00a0000.5  2\t3", ["1\u00a0000.5", "2", "3"], id="no-break space is not a separator"),
    ],
)
def test_line_is_split_into_cells(separator, line, expected_cells):
    assert Dialect("utf-8", separator, ".").split_line(line) == expected_cells
