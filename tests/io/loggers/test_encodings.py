"""Channel names are decoded correctly, or the user is told that they may not be."""

import pandas as pd
import pytest

import morfast

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write_wide_log(directory, name, encoding):
    rows = [f"2026-03-14 10:00:0{second}|{second}.5" for second in range(4)]
    path = directory / "log.csv"
    path.write_bytes("\n".join([f"time|{name}", *rows, ""]).encode(encoding))
    return path


def write_long_log(directory, labels, encoding):
    times = pd.date_range("2026-03-14", periods=len(labels), freq="1s")
    rows = [f"{time},{label},1.5" for time, label in zip(times, labels, strict=True)]
    path = directory / "log.csv"
    path.write_bytes("\n".join(["time,sensor,value", *rows, ""]).encode(encoding))
    return path


# The second byte of ポ in Shift-JIS, and of 億 in GBK, is that of the separator "|".
STATED_ENCODINGS = [
    ("Przęsło 1", "cp1250"),
    ("Пролёт 1", "cp1251"),
    ("ひずみポ", "shift_jis"),
    ("应变億", "gbk"),
    ("Süd", "cp1252"),
    ("Süd", "utf-16-be"),
]


@pytest.mark.parametrize(("name", "encoding"), STATED_ENCODINGS)
def test_stated_encoding_decodes_the_header(tmp_path, name, encoding):
    readings = morfast.read(write_wide_log(tmp_path, name, encoding), "UTC", encoding=encoding)
    assert readings[name].values.tolist() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize(("name", "encoding"), STATED_ENCODINGS)
def test_stated_encoding_decodes_labels_far_below_the_header(tmp_path, name, encoding):
    path = write_long_log(tmp_path, ["Nord"] * 3000 + [name] * 3, encoding)
    assert list(morfast.read(path, "UTC", encoding=encoding)) == ["Nord", name]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["ε22", "S−5", "Süd"])
def test_unicode_is_detected_without_a_warning(tmp_path, name, encoding):
    assert list(morfast.read(write_wide_log(tmp_path, name, encoding), "UTC")) == [name]


@pytest.mark.parametrize(("name", "encoding"), [("Süd", "cp1252"), ("Przęsło 1", "cp1250")])
def test_guessed_code_page_gives_one_warning(tmp_path, name, encoding):
    with pytest.warns(UserWarning, match="guessed to be cp1252.*`encoding`"):
        readings = morfast.read(write_wide_log(tmp_path, name, encoding), "UTC")
    assert list(readings) == [name.encode(encoding).decode("cp1252")]
    assert len(readings.notes) == 1


def test_utf8_far_below_an_ascii_header_is_not_mistaken_for_cp1252(tmp_path):
    path = write_long_log(tmp_path, ["North span"] * 3000 + ["ε22"] * 3, "utf-8")
    assert list(morfast.read(path, "UTC")) == ["North span", "ε22"]


def test_cp1252_far_below_an_ascii_header_is_detected(tmp_path):
    path = write_long_log(tmp_path, ["Nord"] * 3000 + ["Süd"] * 3, "cp1252")
    with pytest.warns(UserWarning, match="guessed to be cp1252"):
        assert list(morfast.read(path, "UTC")) == ["Nord", "Süd"]


def test_invalid_bytes_are_an_error_that_names_the_line(tmp_path):
    path = write_long_log(tmp_path, ["ε1"] * 3000, "utf-8")
    path.write_bytes(path.read_bytes() + "2026-03-14 01:00:00,Süd,1.5\n".encode("cp1252"))
    with pytest.raises(morfast.InputError, match=r"log\.csv: line 3002: .*not valid utf-8.*`encoding`"):
        morfast.read(path, "UTC")


def test_wrong_stated_encoding_is_an_error_that_names_the_line(tmp_path):
    with pytest.raises(morfast.InputError, match=r"line 1: .*not valid utf-8"):
        morfast.read(write_wide_log(tmp_path, "Süd", "cp1252"), "UTC", encoding="utf-8")


def test_nul_padding_does_not_prevent_detection(tmp_path):
    path = write_wide_log(tmp_path, "Süd", "cp1252")
    path.write_bytes(path.read_bytes() + bytes(4096))
    with pytest.warns(UserWarning, match="guessed to be cp1252"):
        assert list(morfast.read(path, "UTC")) == ["Süd"]


def test_growing_file_may_end_inside_a_character(tmp_path):
    path = write_long_log(tmp_path, ["ε1"] * 20, "utf-8")
    path.write_bytes(path.read_bytes() + "2026-03-14 00:00:20,ε".encode()[:-1])
    with pytest.warns(UserWarning, match="last line is truncated"):
        assert morfast.read(path, "UTC")["ε1"].count() == 20
