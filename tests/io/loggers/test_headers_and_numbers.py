"""Names, units and numbers as loggers and spreadsheets write them."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import morfast
from morfast import InputError
from morfast.signals.units import is_known_unit
from morfast.unit_names import UNIT_SPELLINGS

TIMES = pd.date_range("2026-03-14 13:00", periods=4, freq="1min", unit="ns")


def format_rows(cells, separator=","):
    return [f"{time}{separator}{cell}" for time, cell in zip(TIMES, cells, strict=True)]


def read_workbook(directory, rows, **settings):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(directory / "log.xlsx")
    return morfast.read(directory / "log.xlsx", "UTC", **settings)


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["+12.50", "+ 8.75", "-  0.25", "-11.00"], {}, [12.5, 8.75, -0.25, -11]),
        (["3 412", "0 917", "(0 247)", "-1 120"], {}, [3.412, 0.917, -0.247, -1.12]),
        (["3 412", "2 917", "1 24", "11 120"], {"decimal": "space"}, [3.412, 2.917, 1.24, 11.12]),
        (["3 412", "2 917", "1 247", "11 120"], {"decimal": "."}, [3412, 2917, 1247, 11120]),
        (["3 412,5", "917,25", "1 247", "11 120"], {}, [3412.5, 917.25, 1247, 11120]),
    ],
)
def test_spaces_within_numbers_are_read(read_lines, cells, settings, expected):
    np.testing.assert_array_equal(read_lines(["time\tS1", *format_rows(cells, "\t")], **settings).S1, expected)


def test_point_that_may_separate_thousands_is_reported(read_lines):
    with pytest.warns(UserWarning, match=r"the point in '1\.200' is read as a decimal mark"):
        read_lines(["time;S1", *format_rows(["1.200"] * 4, ";")])
    assert read_lines(["time;S1", *format_rows(["1.200"] * 4, ";")], decimal=",").S1[0] == 1200


def test_space_that_may_be_a_decimal_mark_is_rejected(read_lines):
    with pytest.raises(InputError, match=r"'11 120' may be a decimal mark .* set logger\.decimal"):
        read_lines(["time\tS1", *format_rows(["3 412", "2 917", "1 247", "11 120"], "\t")])


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["1.310,45", "2.140", 2.125], {}, [1310.45, 2140, 2.125]),
        (["1,310.45", "2,140", 2.125], {}, [1310.45, 2140, 2.125]),
        (["0,5", "2,140", 2.125], {}, [0.5, 2.14, 2.125]),
        ([1.5, "2.140", 2.125], {"decimal": ","}, [1.5, 2140, 2.125]),
        ([1.5, "2.140", 2.125], {}, [1.5, 2.14, 2.125]),
    ],
)
def test_text_cells_of_a_workbook_share_one_decimal_mark(tmp_path, cells, settings, expected):
    readings = read_workbook(tmp_path, [["time", "A", "B", "C"], *([time, *cells] for time in TIMES)], **settings)
    np.testing.assert_array_equal(readings.to_dataarray()[:, 0], expected)


def test_ambiguous_text_cell_of_a_workbook_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"line 2: the comma in '2,140' .* set logger\.decimal"):
        read_workbook(tmp_path, [["time", "A", "B"], *([time, 1.5, "2,140"] for time in TIMES)])


@pytest.mark.parametrize("remark", [["# Exported: 2026-03-17"], ["2026-03-17"], ["Start time", "2026-03-14 13:00"]])
def test_dated_remark_in_a_workbook_is_neither_a_row_nor_the_header(tmp_path, remark):
    readings = read_workbook(tmp_path, [remark, ["TS", "A", "B"], *([time, 1.5, 2.5] for time in TIMES)])
    assert list(readings) == ["A", "B"]
    np.testing.assert_array_equal(readings.time, TIMES)


def test_name_may_resemble_a_date(read_lines):
    assert list(read_lines(["time,10.1.22,B", *format_rows(["1.5,2.5"] * 4)])) == ["10.1.22", "B"]


def test_title_with_the_width_of_the_rows_is_not_the_header(read_lines):
    header = ["Host time   26/03/16 09:12:44", "", f"{'A':>24}{'B':>6}", f"{'mm':>24}{'kPa':>6}"]
    readings = read_lines([*header, *format_rows(["1.5   2.5"] * 4, "  ")])
    assert {name: channel.units for name, channel in readings.items()} == {"A": "mm", "B": "kPa"}


@pytest.mark.parametrize("unit_row", ["UNITS->,Volts,kPa", ",Volts,kPa", "UNITS->,Volts,kPa,,,"])
def test_row_of_units_may_end_early(read_lines, unit_row):
    readings = read_lines(["time,A,B,C,D,E", ",Offset,none", unit_row, *format_rows(["1.5,2.5,0,0,0"] * 4)])
    assert [channel.units for channel in readings.values()] == ["Volts", "kPa", "", "", ""]


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        (r"A (um\m)", "um/m"),
        ("A [MM]", "mm"),
        ("A [uStrain]", "microstrain"),
        ("A (*C)", "°C"),
        ("A (Deg C)", "°C"),
        ("A [KPA]", "kPa"),
        ("A [top]", ""),
        ("A[0]", ""),
    ],
)
def test_unit_in_a_name_is_recognised(read_lines, name, unit):
    assert read_lines([f"time,{name}", *format_rows([1.5] * 4)])[name].units == unit


def test_placeholder_in_the_row_of_units_leaves_the_unit_in_the_name(read_lines):
    assert read_lines(["time,A [mm]", "-,-", *format_rows([1.5] * 4)]).A.units == "mm"


def test_every_recognised_spelling_can_be_converted():
    assert [unit for unit in UNIT_SPELLINGS.values() if not is_known_unit(unit)] == []


def test_name_answers_without_its_unit(read_lines):
    readings = read_lines(["time,S40 [microstrain],T [°C],T [°F],P (top)", *format_rows(["1.5,2,3,4"] * 4)])
    assert list(readings) == ["S40 [microstrain]", "T [°C]", "T [°F]", "P (top)"]
    for channel in (readings["S40"], readings.S40, readings[["S40"]].S40, readings.isel(time=slice(4))["S40"]):
        np.testing.assert_array_equal(channel, readings["S40 [microstrain]"])
    assert [name in readings for name in ("S40", "T", "P")] == [True, False, False]


def test_logger_settings_name_a_column_without_its_unit(read_lines):
    lines = ["time,A [mm],B [mm]", *format_rows(["1.5,2", "7,2", "1.5,2", "1.5,2"])]
    readings = read_lines(lines, ignore="B", missing_by_channel={"A": 7})
    assert {name: int(channel.count()) for name, channel in readings.items()} == {"A [mm]": 3}


def write_archive(path, units):
    rows = format_rows([1.5] * 4)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", "\n".join(["time,G1", f",{units[0]}", *rows[:2], ""]))
        archive.writestr("b.csv", "\n".join(["time,G1", f",{units[1]}", *rows[2:], ""]))
    return path


def test_archive_whose_files_differ_in_a_unit_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"b\.csv: the unit of 'G1' changes from mm to um"):
        morfast.read(write_archive(tmp_path / "log.zip", ["mm", "um"]), "UTC")


def test_archive_whose_files_spell_a_unit_differently_is_read(tmp_path):
    assert morfast.read(write_archive(tmp_path / "log.zip", ["µm", "um"]), "UTC").G1.count() == 4


@pytest.mark.parametrize(
    ("names_row", "expected_names"), [(["Gage/Segment Name\t\t\tMID\t"], ["MID", "0.45"]), ([], ["0.40", "0.45"])]
)
def test_odisi_gauges_have_their_names_and_unit(read_lines, names_row, expected_names):
    header = [
        "Units:\tmicrostrain",
        "Timezone:\tUTC+1",
        "-" * 40,
        *names_row,
        "Tare\t\tstrain\t7\t8",
        "x-axis\t\t\t0.40\t0.45",
    ]
    readings = read_lines([*header, *format_rows(["measurement\tstrain\t1.5\t2.5"] * 4, "\t")])
    assert {name: channel.units for name, channel in readings.items()} == dict.fromkeys(expected_names, "microstrain")
    np.testing.assert_array_equal(readings.time, TIMES - pd.Timedelta("1h"))


@pytest.mark.parametrize(
    ("header", "full_row", "short_row"),
    [
        ("time,# CH 1,# CH 2,,", "1,1,1530.11,1530.12", "0,1,1530.12,"),
        ("time,p1,p2,p3", "1522.11,1528.11,1534.11", "1528.12,1534.12,"),
    ],
)
def test_list_of_peaks_that_shifts_is_rejected(read_lines, header, full_row, short_row):
    assert read_lines([header, *format_rows([full_row] * 4)]).to_dataarray().notnull().all()
    with pytest.raises(InputError, match="line 4: the number of peaks changes"):
        read_lines([header, *format_rows([full_row, full_row, short_row, full_row])])


def test_lost_peak_that_keeps_its_column_is_missing(read_lines):
    rows = format_rows(["1522.11,1528.11", ",1528.12", "1522.11,1528.11", "1522.11,"])
    assert read_lines(["time,p1,p2", *rows]).count().to_dataarray().values.tolist() == [3, 3]
