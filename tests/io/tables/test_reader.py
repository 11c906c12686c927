"""Reading of users' tables from CSV files and workbooks."""

import pandas as pd
import pytest

from morfast import InputError
from morfast.io.tables.reader import read_table


def write_table(directory, text, encoding="utf-8"):
    path = directory / "table.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("expected_names", [[], ["x"]])
def test_titles_comments_repeated_headers_and_totals_are_skipped(tmp_path, expected_names):
    text = "Gauges\n\nname;kind;x\nA;strain;1,5\n# spare\nname;kind;x\nB;strain;2\nTotal;;3,5\n"
    table = read_table(write_table(tmp_path, text), expected_names)
    assert table.to_dict("list") == {"name": ["A", "B"], "kind": ["strain", "strain"], "x": [1.5, 2.0]}
    assert table.index.tolist() == [4, 7]


@pytest.mark.parametrize(("last_value", "expected_names"), [(4, ["A", "B"]), (7, ["A", "B", "Total"])])
def test_last_row_named_total_is_skipped_only_if_it_holds_the_sums(tmp_path, last_value, expected_names):
    table = read_table(write_table(tmp_path, f"case,x\nA,1.5\nB,2.5\nTotal,{last_value}\n"), ["x"])
    assert table.case.tolist() == expected_names


def test_ambiguous_comma_is_rejected_with_its_line(tmp_path):
    with pytest.raises(InputError, match="line 3: the comma in '1,200' may be"):
        read_table(write_table(tmp_path, 'case,x\nA,7\nB,"1,200"\n'), ["x"])


def test_header_may_start_with_an_unnamed_index_column(tmp_path):
    table = read_table(write_table(tmp_path, ",x,y\n0,1,2\n1,3,4\n"))
    assert list(table) == ["column 1", "x", "y"]


def test_headers_are_renamed_to_the_expected_names(tmp_path):
    table = read_table(write_table(tmp_path, "Load Case,POINT,Other\n1,2,3\n"), ["load_case"], text=["point"])
    assert table.to_dict("list") == {"load_case": [1], "point": ["2"], "Other": [3]}


def test_column_types_follow_their_cells(tmp_path):
    table = read_table(write_table(tmp_path, "count,x,code\n1,1.5,007\n2,N/A,010\n"))
    assert table["count"].dtype.kind == "i"
    assert table["x"].isna().tolist() == [False, True]
    assert table["code"].tolist() == ["007", "010"]


def test_unit_row_becomes_an_attribute(tmp_path):
    table = read_table(write_table(tmp_path, "name,x,force\n,[m],kN\nA,1,2\n"))
    assert table.attrs["units"] == {"x": "m", "force": "kN"}
    assert len(table) == 1


def test_sheet_with_the_expected_columns_is_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as workbook:
        pd.DataFrame({"author": ["A"]}).to_excel(workbook, sheet_name="Notes", index=False)
        pd.DataFrame({"X": [1.5, 2.0]}).to_excel(workbook, sheet_name="Gauges", index=False)
    assert read_table(tmp_path / "table.xlsx", ["x"]).to_dict("list") == {"x": [1.5, 2.0]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "the file is empty"),
        ("x,X\n1,2\n", "line 1: two columns are called 'x'"),
        ("x,y\n1,2\n1,2\n3,4,5\n", "line 4: 3 cells under 2 headers"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3: not valid CSV"),
    ],
)
def test_malformed_table_is_rejected_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write_table(tmp_path, text), ["x"])


@pytest.mark.parametrize(
    ("name", "encoding"), [("Przęsło", "cp1250"), ("Пролёт", "cp1251"), ("ひずみ", "shift_jis"), ("应变", "gbk")]
)
def test_stated_encoding_is_used(tmp_path, caplog, name, encoding):
    table = read_table(write_table(tmp_path, f"channel,x\n{name},1\n", encoding), encoding=encoding)
    assert table["channel"].tolist() == [name]
    assert not caplog.records


@pytest.mark.parametrize(("name", "x"), [("ε22", "-5"), ("S22", "−5")])
def test_utf8_is_not_mistaken_for_cp1252(tmp_path, caplog, name, x):
    table = read_table(write_table(tmp_path, f"channel,x\n{name},{x}\n"))
    assert table.to_dict("list") == {"channel": [name], "x": [-5]}
    assert not caplog.records


def test_guessed_code_page_is_logged(tmp_path, caplog):
    table = read_table(write_table(tmp_path, "channel,x\nSüd,1\n", "cp1252"))
    assert table["channel"].tolist() == ["Süd"]
    assert "guessed to be cp1252" in caplog.text
    assert "`encoding`" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_encoding_is_detected_far_below_the_header(tmp_path, encoding):
    path = write_table(tmp_path, "channel,x\n" + ("Nord" * 25 + ",1\n") * 3000 + "Süd,1\n", encoding)
    assert read_table(path)["channel"].iloc[-1] == "Süd"


def test_wrong_stated_encoding_is_an_error_that_names_the_line(tmp_path):
    with pytest.raises(InputError, match=r"line 3: .*`encoding`"):
        read_table(write_table(tmp_path, "channel,x\nNord,1\nSüd,1\n", "cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,5", "107.200", "2"], "line 3: the point in '107.200' .* write 107.2000 .* or 107200"),
        (["1.234,5", "107.200", "2.5"], "line 3: the point in '107.200'"),
        (["1.5", "107,200", "2"], "line 3: the comma in '107,200' .* write 107,2000 .* or 107200"),
    ],
)
@pytest.mark.parametrize("is_workbook", [False, True])
def test_mark_is_not_dropped_as_a_thousands_separator_without_evidence(tmp_path, cells, message, is_workbook):
    table = pd.DataFrame({"name": list("ABC"), "x [m]": cells})
    path = write_table(tmp_path, table.to_csv(sep=";", index=False))
    if is_workbook:
        path = path.with_suffix(".xlsx")
        table.to_excel(path, index=False)
    with pytest.raises(InputError, match=message):
        read_table(path, ["name"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["1.234,5", "107.200"], [1234.5, 107200]), (["1.5", "107.200"], [1.5, 107.2]), (["1,5", "7,200"], [1.5, 7.2])],
)
def test_column_that_shows_its_marks_is_read(tmp_path, cells, expected):
    text = "x;y\n" + "".join(f"{cell};0,5\n" for cell in cells)
    assert read_table(write_table(tmp_path, text), ["x"]).x.tolist() == expected
