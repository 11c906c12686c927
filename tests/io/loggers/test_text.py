"""Delimited text: dialects, time columns, sentinels, malformed rows and compression."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import morfast
from morfast import InputError
from morfast.io.loggers.text import batch_reader

TIMES = pd.date_range("2026-03-14 09:59:58", periods=6, freq="500ms", unit="ns")
VALUES = np.array([1.5, -2.25, 1000.125, 0, 3, 4.75])


@pytest.fixture
def read_content(tmp_path):
    """A function that writes text or bytes to a file and reads it as a logger file."""

    def write_and_read(content, timezone="UTC", name="log.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return morfast.read(tmp_path / name, timezone, **settings)

    return write_and_read


def format_log(timestamps, time_header="time"):
    rows = [f"{timestamp},{value}" for timestamp, value in zip(timestamps, VALUES, strict=False)]
    return "\n".join([f"{time_header},S1", *rows, ""])


@pytest.mark.filterwarnings("ignore:.*guessed to be cp1252")
@given(
    separator=st.sampled_from(",;\t|"),
    prefers_decimal_comma=st.booleans(),
    line_ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    time_format=st.sampled_from(
        ["%Y-%m-%d %H:%M:%S.%f", "%d/%m/%Y %H:%M:%S.%f", "%m/%d/%Y %I:%M:%S.%f %p", "%d-%b-%Y %H:%M:%S.%f"]
    ),
    title_lines=st.sampled_from([[], ["North span, logger 2"]]),
    quote=st.sampled_from(["", '"']),
)
def test_every_dialect_gives_the_same_readings(
    tmp_path_factory, separator, prefers_decimal_comma, line_ending, encoding, time_format, title_lines, quote
):
    decimal = "," if prefers_decimal_comma and separator != "," else "."
    numbers = [str(value).replace(".", decimal) for value in VALUES]
    rows = [["Time", "Dehnung [µm/m]"], *zip(TIMES.strftime(time_format), numbers, strict=True)]
    lines = [separator.join(f"{quote}{cell}{quote}" for cell in row) for row in rows]
    path = tmp_path_factory.mktemp("text") / "log.txt"
    path.write_bytes(line_ending.join([*title_lines, *lines, "", ""]).encode(encoding))
    readings = morfast.read(path, "+01:00")
    np.testing.assert_array_equal(readings["Dehnung [µm/m]"], VALUES)
    np.testing.assert_array_equal(readings.time, TIMES - pd.Timedelta("1h"))


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        pytest.param(format_log(TIMES.asi8 / 1e9), {}, id="epoch seconds"),
        pytest.param(format_log(TIMES.asi8 // 10**6), {}, id="epoch milliseconds"),
        pytest.param(format_log(TIMES.asi8), {}, id="epoch nanoseconds"),
        pytest.param(format_log(TIMES.asi8 / 86_400e9 + 25_569), {}, id="Excel days"),
        pytest.param(format_log(TIMES.tz_localize("UTC").tz_convert("Asia/Kolkata")), {}, id="UTC offset"),
        pytest.param(format_log(TIMES.strftime("%d.%m.%Y,%H:%M:%S.%f"), "Date,Time"), {}, id="date and time columns"),
        pytest.param(format_log(TIMES.strftime("%Y,%j,%H%M,%S.%f"), "Year,DOY,HHMM,Seconds"), {}, id="calendar fields"),
        pytest.param(format_log(TIMES.floor("s")), {}, id="coarse timestamps"),
        pytest.param(format_log(TIMES.strftime("%H:%M:%S.%f")), {"start": "2026-03-14 09:00"}, id="time of day"),
        pytest.param(format_log(np.arange(6) / 2, "Time [s]"), {"start": "2026-03-14 09:59:58"}, id="elapsed time"),
        pytest.param(
            format_log(np.arange(6) * 500, "Time [ms]"),
            {"start": "%Y%m%d_%H%M%S", "name": "n_20260314_095958.csv"},
            id="start in the file name",
        ),
        pytest.param(
            format_log(TIMES.strftime("%H:%M:%S.%f %Y-%j")), {"time_format": "%H:%M:%S.%f %Y-%j"}, id="stated format"
        ),
    ],
)
def test_time_columns_are_detected(read_content, monkeypatch, text, settings):
    monkeypatch.setenv("TZ", "America/Denver")
    np.testing.assert_array_equal(read_content(text, **settings).time, TIMES)


@pytest.mark.parametrize("start", ["2026-03-29 00:00", "2026-10-25 00:00"])
def test_both_daylight_saving_transitions_are_converted(read_content, start):
    times = pd.date_range(start, periods=6, freq="30min", tz="UTC")
    readings = read_content(format_log(times.tz_convert("Europe/Amsterdam").tz_localize(None)), "Europe/Amsterdam")
    np.testing.assert_array_equal(readings.time, times.tz_localize(None))


def test_time_in_the_skipped_hour_is_rejected(read_content):
    with pytest.raises(InputError, match="line 3: 2026-03-29 02:00:00 does not exist in Europe/Amsterdam"):
        read_content(format_log(pd.date_range("2026-03-29 01:30", periods=6, freq="30min")), "Europe/Amsterdam")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_log(TIMES.strftime("01/02/2026 %H:%M:%S.%f")), "date_order"),
        (format_log(np.arange(6) / 2, "Time [s]"), "logger.start"),
        (format_log(["2026-03-14 10:00", "soon", "later"]), "time"),
        (b'"TOB1","station"\r\n\x00\x01', "CardConvert"),
        (b"", "log.csv"),
    ],
)
def test_ambiguous_or_unreadable_file_is_rejected_with_advice(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_sentinels_are_missing(read_content):
    header = '"TOA5","north"\n\n"TIMESTAMP","RECORD","A","B"\n"TS","RN","mm","mm"\n"","","Smp","Smp"\n'
    cells = ['"NAN"', "7999", "-9999", "1", "2", "3"]
    rows = [f'"{TIMES[index]}",{index},{cell},{index}\n' for index, cell in enumerate(cells)]
    readings = read_content(header + "".join(rows), missing_by_channel={"B": 4})
    np.testing.assert_array_equal(readings.A, [np.nan] * 3 + [1, 2, 3])
    assert readings.B.isnull().sum() == 1


def test_nested_archives_are_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("a/log.csv.gz", gzip.compress(format_log(TIMES).encode()))
    np.testing.assert_array_equal(morfast.read(tmp_path / "log.zip", "UTC").S1, VALUES)


def test_decompression_bomb_is_rejected(read_content):
    with pytest.raises(InputError, match="unpacks to over"):
        read_content(gzip.compress(b"0" * 2**24) * 4096)


def test_long_table_with_two_value_columns_gives_both(read_content):
    rows = [f"{time},{gauge},{index},{-index}" for index, time in enumerate(TIMES) for gauge in "AB"]
    readings = read_content("\n".join(["time,channel,value,reading", *rows, ""]))
    assert list(readings) == ["A value", "A reading", "B value", "B reading"]
    np.testing.assert_array_equal(readings["B reading"], -np.arange(len(TIMES)))


def test_runs_of_spaces_separate_cells(read_content):
    lines = [f"{time:%Y-%m-%dT%H:%M:%S.%f}  {value} 7" for time, value in zip(TIMES, VALUES, strict=True)]
    np.testing.assert_array_equal(read_content("\n".join(["time S1 S2", *lines, ""])).S1, VALUES)


def test_batches_that_are_parsed_ahead_arrive_in_order(read_content, monkeypatch):
    monkeypatch.setattr(batch_reader, "BATCH_BYTES", 512)
    times = pd.date_range("2026-03-14", periods=500, freq="1s", unit="ns")
    lines = [f"{time:%d/%m/%Y %H:%M:%S},{index}.5" for index, time in enumerate(times)]
    lines.insert(400, "2026-03-14,1,2,3")
    with pytest.warns(UserWarning, match="line 402: lines with too few or too many cells"):
        readings = read_content("\n".join(["time,S1", *lines, ""]))
    np.testing.assert_array_equal(readings.time, times)
    np.testing.assert_array_equal(readings.S1, np.arange(500) + 0.5)


def test_unsorted_and_duplicate_rows_are_sorted_and_read_once(read_content):
    header, *rows = format_log(TIMES).splitlines()
    with pytest.warns(UserWarning, match="duplicate rows|timestamps decrease"):
        readings = read_content("\n".join([header, *rows[3:], *rows[:4], ""]))
    np.testing.assert_array_equal(readings.S1, VALUES)
    assert len(readings.notes) == 2


@pytest.mark.parametrize(
    "blank_lines", [[], [""], ["\t\t"]], ids=["no blank lines", "as exported", "from a spreadsheet"]
)
def test_catman_names_follow_the_preamble(read_content, blank_lines):
    preamble = ["HBM_CATMAN_DATAFILE_40", *blank_lines, "14.03.2026", "10:05", "CHANNELS: 3", "MAXLINES: 6"]
    column_properties = ["14.03.2026-10:05", "T0 =14.03.2026 09:59:58", "dt =500 ms"]
    header = ["Zeit 1\tDMS_1 CH=4\tWeg CH=5", "s\tµm/m\tmm", *("\t".join([cell] * 3) for cell in column_properties)]
    rows = [f"{index / 2}\t{value}\t-1000000".replace(".", ",") for index, value in enumerate(VALUES)]
    readings = read_content("\r\n".join([*preamble, *blank_lines, *header, *blank_lines, *rows, ""]).encode("cp1252"))
    assert {name: channel.units for name, channel in readings.items()} == {"DMS_1 CH=4": "µm/m", "Weg CH=5": "mm"}
    np.testing.assert_array_equal(readings["DMS_1 CH=4"], VALUES)
    np.testing.assert_array_equal(readings.time, TIMES)


@pytest.mark.parametrize("first_time", ["", "n/a", "about 0.0"])
def test_first_row_without_a_readable_time_is_reported(read_content, first_time):
    text = f"Time [s],S1\n{first_time},1.5\n0.5,2.5\n1.0,3.5\n1.5,4.5\n"
    with pytest.warns(UserWarning, match="line 2: a row of numbers has no readable time"):
        assert read_content(text, start="2026-03-14").S1.values.tolist() == [2.5, 3.5, 4.5]


def test_unreadable_time_column_is_named_with_its_first_cell(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Time,S1\n0 s,1\n0.5 s,2\n1 s,3\n")

    with pytest.raises(morfast.InputError, match=r"column 'Time' starts with '0 s'.*unit in the header"):
        morfast.read(path, "UTC")
