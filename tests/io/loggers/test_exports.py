"""Text in the layouts that logger programs export. Each file holds the same three rows of two gauges."""

import numpy as np
import pandas as pd
import pytest

import morfast

TIMES = pd.date_range("2026-03-14 13:00", periods=3, freq="1s", unit="ns")
VALUES = [(1.5, -2.25), (10.125, 0.5), (-3.75, 4.0)]


def format_export(header_lines, row_template):
    """Return a file's text. The template's fields are the row index, the time in UTC and CET, and the two values."""
    rows = [
        row_template.format(index=index, time=time, cet=time + pd.Timedelta("1h"), s1=s1, s2=s2)
        for index, (time, (s1, s2)) in enumerate(zip(TIMES, VALUES, strict=True))
    ]
    return "\n".join([*header_lines, *rows, ""])


def read_text(directory, text, **settings):
    path = directory / "log.txt"
    path.write_text(text, encoding="utf-8")
    return morfast.read(path, "UTC", **settings)


def get_units(readings):
    return {name: channel.units for name, channel in readings.items()}


EXPORTS = {
    "UTC offset in the time column's name": format_export(
        ['"Plot Title: 2049"', '"#","Date Time, GMT+01:00","S1","S2","Host Connected"'],
        "{index},{cet:%m/%d/%y %I:%M:%S %p},{s1},{s2},",
    ),
    "start repeated for each channel": format_export(
        [
            "LabVIEW Measurement\t",
            "Date\t2026/03/14",
            "Time\t13:00:00",
            "***End_of_Header***\t",
            "\t",
            "Date\t2026/03/14\t2026/03/14\t",
            "Time\t13:00:00\t13:00:00\t",
            "***End_of_Header***\t\t\t",
            "X_Value\tS1\tS2\tComment",
        ],
        "{index}.000000\t{s1}\t{s2}",
    ),
    "list of events above the readings": format_export(
        [
            "Data info",
            "Start time: 3/14/2026 13:00:00.000",
            "",
            "Events",
            "Event Type\tEvent\tTime\tComment",
            "1\tstoring started\t0\t",
            "2\tstoring stopped\t3\t",
            "",
            "Data1",
            "Time\tS1\tS2",
            "s\tmm\tmm",
        ],
        "{index}\t{s1}\t{s2}",
    ),
    "sensor descriptions above the readings": format_export(
        ["7", "Culture: en-US", "Description:", "", "Sensor: S1", "\tCurrent: 1.2", "Timestamp\tS1\tS2"],
        "{time:%m/%d/%Y %H:%M:%S}.00000\t{s1}\t{s2}",
    ),
    "unnamed row numbers": format_export(['"time","S1","S2"'], '"{index}",{time},{s1},{s2}'),
    "title with a date and a rate": format_export(["2026-03-01 09:00,100 Hz", "time,S1,S2"], "{time},{s1},{s2}"),
    "fixed-width columns": format_export(
        ["   Date   Time   S1   S2"], "{time:%Y-%m-%d  %H:%M:%S}  {s1:9.3f} {s2:9.3f}"
    ),
    "TOA5 with blank lines": format_export(
        ["", '"TOA5","st","CR6"', "", '"TIMESTAMP","RECORD","S1","S2"', '"TS","RN","mm","mm"', '"","","Smp","Smp"'],
        '"{time}",{index},{s1},{s2}',
    ),
}
LONG_TABLE = format_export(["time,sensor,value,Unit"], "{time},S1,{s1},mm\n{time},S2,{s2},kN")
UNIT_SUFFIX_EXPORTS = {
    "decimal point": format_export(['"Time","S1","S2"'], "{time},{s1} mm,{s2}°C"),
    "decimal comma": format_export(["Time;S1;S2;note"], "{time};{s1} mm;{s2} °C;ok").replace(".", ","),
}


@pytest.mark.parametrize("layout", EXPORTS)
def test_export_gives_names_times_and_values(tmp_path, layout):
    readings = read_text(tmp_path, EXPORTS[layout])
    assert list(readings) == ["S1", "S2"]
    np.testing.assert_array_equal(readings.time, TIMES)
    np.testing.assert_array_equal(readings.to_dataarray().T, VALUES)


def test_first_row_with_text_is_read_when_the_header_repeats(tmp_path):
    lines = ["time,S1,S2", "0,1.5,OVER", "time,S1,S2", "1,2,3", "2,2,3", ""]
    with pytest.warns(UserWarning, match="not numbers"):
        readings = read_text(tmp_path, "\n".join(lines), start="2026-03-14 13:00")
    np.testing.assert_array_equal(readings.S1, [1.5, 2, 2])


def test_statistics_below_the_names_are_not_units(tmp_path):
    readings = read_text(tmp_path, format_export(["time,S1,S2", "Min,-3,-2"], "{time},{s1},{s2}"))
    assert readings.S1.units == ""


def test_long_table_gives_each_channel_its_unit(tmp_path):
    readings = read_text(tmp_path, LONG_TABLE)
    assert get_units(readings) == {"S1": "mm", "S2": "kN"}
    np.testing.assert_array_equal(readings.to_dataarray().T, VALUES)


def test_long_table_with_two_units_for_one_channel_is_rejected(tmp_path):
    with pytest.raises(morfast.InputError, match="'S1' has rows in m and in mm"):
        read_text(tmp_path, LONG_TABLE.replace("mm", "m", 1))


@pytest.mark.parametrize("layout", UNIT_SUFFIX_EXPORTS)
def test_unit_suffixes_become_channel_units(tmp_path, layout):
    readings = read_text(tmp_path, UNIT_SUFFIX_EXPORTS[layout])
    assert get_units(readings) == {"S1": "mm", "S2": "°C"}
    np.testing.assert_array_equal(readings.to_dataarray().T, VALUES)


@pytest.mark.parametrize("layout", UNIT_SUFFIX_EXPORTS)
def test_different_unit_suffix_in_a_column_is_rejected(tmp_path, layout):
    with pytest.raises(morfast.InputError, match=r"line 2: '.* µm' is in a column of mm"):
        read_text(tmp_path, UNIT_SUFFIX_EXPORTS[layout].replace(" mm", " µm", 1))


def test_labels_that_resemble_quantities_name_the_channels(tmp_path):
    readings = read_text(tmp_path, format_export(["time,depth,value"], "{time},1 m,{s1}\n{time},2 m,{s2}"))
    assert list(readings) == ["1 m", "2 m"]
    np.testing.assert_array_equal(readings.to_dataarray().T, VALUES)


@pytest.mark.parametrize("title", ["sep=,\n", "North span\n\n", "# Exported: 2026-03-21\n# Source: logger\n"])
@pytest.mark.parametrize(
    "text",
    [
        "TOA5,north,CR6,1,os,CPU:p.CR6,1,T\nTIMESTAMP,RECORD,A\nTS,RN,mm\n,,Smp\n"
        "2026-03-14 12:00:00,0,1.5\n2026-03-14 12:00:01,1,2.5\n",
        "HBM_CATMAN_DATAFILE_40\n\nMAXLINES: 2\n\nTime,A\ns,mm\nT0 =14.03.2026 12:00:00,T0 =14.03.2026 12:00:00\n"
        "dt =1000 ms,dt =1000 ms\n\n0,1.5\n1,2.5\n",
    ],
    ids=["TOA5", "catman"],
)
def test_format_is_recognised_below_a_title(tmp_path, title, text):
    text = title + text.replace("MAXLINES: 2\n", f"MAXLINES: 2\n{title}")
    (tmp_path / "log.dat").write_text(text, encoding="utf-8")
    readings = morfast.read(tmp_path / "log.dat", "UTC")
    assert {name: (channel.units, channel.values.tolist()) for name, channel in readings.items()} == {
        "A": ("mm", [1.5, 2.5])
    }
