"""LabVIEW measurement files in each of their layouts."""

import numpy as np
import pytest

import morfast
from morfast.io.loggers.formats import lvm_rows, lvm_segments

START = np.datetime64("2026-03-14T10:00:00.25", "us")
VALUES = np.random.default_rng(0).normal(size=(2, 12)).round(6)
END = "***End_of_Header***"


def format_file_header(x_columns="One", time="10:00:00.25", date="2026/03/14"):
    tags = {"Writer_Version": 2, "Decimal_Separator": ".", "X_Columns": x_columns, "Date": date, "Time": time}
    return ["LabVIEW Measurement\t", *(f"{tag}\t{value}" for tag, value in tags.items()), f"{END}\t"]


def format_segment(values=VALUES, x_columns="One", time="10:00:00.25", x0=0.0, step=0.5, date="2026/03/14", **tags):
    """Format the channels A and B. A tag's value is one for both channels, or a pair."""
    tags = {"Samples": values.shape[1], "Date": date, "Time": time, "Y_Unit_Label": ("°C", "kN"), **tags}
    tags |= {"X0": f"{x0:.16E}", "Delta_X": tags.get("Delta_X", f"{step:.6f}")}
    gap = "\t\t" if x_columns == "Multi" else "\t"
    lines = ["\t", "Channels\t2\t\t"]
    for tag, value in tags.items():
        lines.append(f"{tag}\t" + gap.join(map(str, value if isinstance(value, tuple) else (value, value))) + "\t")
    lines += [f"{END}\t\t\t", "X_Value\tA\tX_Value\tB\tComment" if x_columns == "Multi" else "X_Value\tA\tB\tComment"]
    for index, (first, second) in enumerate(values.T):
        x = "" if x_columns == "No" else f"{x0 + index * step:.6f}"
        cells = [x, f"{first:.6f}", *([x] if x_columns == "Multi" else []), f"{second:.6f}"]
        lines.append("\t".join(cells).replace("nan", ""))
    return lines


@pytest.fixture
def read_lines(tmp_path):
    def read(lines, timezone="UTC", encoding="cp1252", newline="\r\n", end=None, **settings):
        (tmp_path / "log").write_bytes((newline.join(lines) + (newline if end is None else end)).encode(encoding))
        return morfast.read(tmp_path / "log", timezone, **settings)

    return read


def assert_channel(channel, expected_seconds, expected_values, start=START):
    channel = channel.dropna("time")
    np.testing.assert_array_equal(channel, expected_values)
    np.testing.assert_allclose((channel.time.values - start) / np.timedelta64(1, "s"), expected_seconds, atol=1e-6)


@pytest.mark.parametrize("x_columns", ["No", "One", "Multi"])
@pytest.mark.parametrize("dialect", [{}, {".": ","}, {"\t": ","}, {"\t": ";", ".": ","}], ids=str)
@pytest.mark.parametrize("has_comments", [False, True])
def test_segments_of_every_layout_start_at_their_own_time(read_lines, x_columns, dialect, has_comments):
    lines = format_file_header(x_columns)
    for time in ("10:00:00.2500000000000000001", "10:05:00.25"):
        lines += format_segment(x_columns=x_columns, time=time)
        lines[-12] += '\tlorry "3" on the span' * has_comments
    readings = read_lines([line.translate(str.maketrans(dialect)) for line in lines])
    assert {name: channel.units for name, channel in readings.items()} == {"A": "°C", "B": "kN"}
    assert_channel(readings.B, np.add.outer([0, 300], np.arange(12) / 2).ravel(), np.tile(VALUES[1], 2))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_encodings_and_line_endings(read_lines, encoding, newline):
    readings = read_lines(format_file_header() + format_segment(), encoding=encoding, newline=newline)
    assert readings.A.units == "°C"
    assert_channel(readings.A, np.arange(12) / 2, VALUES[0])


@pytest.mark.parametrize("second_time", ["10:00:00.25", "10:00:06.25"], ids=["constant Time", "advancing Time"])
@pytest.mark.parametrize("x_columns", ["No", "One"])
def test_x0_that_continues_across_segments_is_counted_once(read_lines, x_columns, second_time):
    lines = format_file_header(x_columns) + format_segment(x_columns=x_columns)
    lines += format_segment(x_columns=x_columns, time=second_time, x0=6.0)
    assert_channel(read_lines(lines).A, np.arange(24) / 2, np.tile(VALUES[0], 2))


def test_x_since_1904_is_utc(read_lines):
    x0 = (START - np.datetime64("1904")) / np.timedelta64(1, "s")
    readings = read_lines(format_file_header() + format_segment(x0=x0), "Asia/Tokyo")
    assert_channel(readings.A, np.arange(12) / 2, VALUES[0])


def test_segment_without_a_timestamp_starts_with_the_file(read_lines):
    readings = read_lines(format_file_header() + format_segment(date="1903/12/31", time="19:00:00"))
    assert_channel(readings.A, np.arange(12) / 2, VALUES[0])


def test_stated_start_replaces_that_of_the_file(read_lines):
    lines = format_file_header() + format_segment() + format_segment(time="10:01:00.25")
    readings = read_lines(lines, start="2026-05-01 08:00:00")
    expected_seconds = np.add.outer([0, 60], np.arange(12) / 2).ravel()
    assert_channel(readings.A, expected_seconds, np.tile(VALUES[0], 2), np.datetime64("2026-05-01T08:00"))


def test_single_row_segments_pass_the_repeated_hour_of_autumn(read_lines):
    lines = format_file_header(date="2026/10/25", time="01:30:00")
    for index, time in enumerate(["01:30:00", "02:00:00", "02:30:00", "02:00:00", "02:30:00", "03:00:00"]):
        lines += format_segment(VALUES[:, [index]], date="2026/10/25", time=time, step=1)
    readings = read_lines(lines, "Europe/Berlin")
    assert_channel(readings.A, 1800 * np.arange(6), VALUES[0, :6], np.datetime64("2026-10-24T23:30"))


def test_segment_continues_through_the_skipped_hour_of_spring(read_lines):
    lines = format_file_header() + format_segment(date="2026/03/29", time="01:00:00", step=900)
    readings = read_lines(lines, "Europe/Berlin")
    assert_channel(readings.A, 900 * np.arange(12), VALUES[0], np.datetime64("2026-03-29T00:00"))


def test_step_rounded_to_six_decimals_does_not_drift(read_lines):
    readings = read_lines(format_file_header("No") + format_segment(x_columns="No", step=1 / 2048))
    assert_channel(readings.A, np.arange(12) / 2048, VALUES[0])


@pytest.mark.parametrize("x_columns", ["No", "One"])
@pytest.mark.parametrize("max_range_bytes", [60, 2**20])
def test_slower_channel_has_its_own_times_in_each_write(read_lines, monkeypatch, x_columns, max_range_bytes):
    monkeypatch.setattr(lvm_segments, "MAX_RANGE_BYTES", max_range_bytes)
    monkeypatch.setattr(lvm_rows, "MAX_RANGE_BYTES", max_range_bytes)
    has_sample = np.arange(12) % 6 < 3
    values = np.array([VALUES[0], np.where(has_sample, VALUES[1], np.nan)])
    segment = format_segment(values, x_columns, Samples=(6, 3), Delta_X=("0.500000", "1.000000"))
    readings = read_lines(format_file_header(x_columns) + segment)
    assert_channel(readings.A, np.arange(12) / 2, VALUES[0])
    assert_channel(readings.B, np.arange(6), VALUES[1, has_sample])


@pytest.mark.parametrize(("time", "expected_delay"), [("10:00:00.250014", 0), ("10:00:20.25", 20)])
def test_channel_starts_later_unless_by_less_than_a_step(read_lines, time, expected_delay):
    readings = read_lines(format_file_header() + format_segment(time=("10:00:00.25", time)))
    assert_channel(readings.B, expected_delay + np.arange(12) / 2, VALUES[1])


def test_appended_session_and_special_block(read_lines):
    special_block = ["***Start_Special***", "Packet_Notes\tpier", "1\t2\t3", "***End_Special***"]
    first_segment = format_segment()
    lines = format_file_header() + first_segment[:2] + special_block + first_segment[2:] + [""]
    lines += format_file_header("No", "11:00:00.25") + format_segment(x_columns="No", time="11:00:00.25")
    assert_channel(read_lines(lines).A, np.add.outer([0, 3600], np.arange(12) / 2).ravel(), np.tile(VALUES[0], 2))


@pytest.mark.parametrize("step", [0.5, 0], ids=["restarts", "constant"])
def test_x_that_does_not_advance_needs_a_rate(read_lines, step):
    segment = format_segment(step=step, Delta_X="1.000000")
    lines = format_file_header() + segment + segment[-12:]
    expected_line = len(lines) - (11 if step else 22)
    with pytest.raises(morfast.InputError, match=f"line {expected_line}.*logger.rate"):
        read_lines(lines)
    assert_channel(read_lines(lines, rate=4).A, np.arange(24) / 4, np.tile(VALUES[0], 2))


def test_channel_of_times_replaces_the_default_step(read_lines):
    segment = format_segment(np.array([np.arange(12) / 8, VALUES[1]]), "No", step=1, Y_Unit_Label=("s", "kN"))
    readings = read_lines(format_file_header("No") + [line.replace("\tA\t", "\tTime\t") for line in segment])
    assert_channel(readings.B, np.arange(12) / 8, VALUES[1])


def test_spectrum_is_rejected(read_lines):
    with pytest.raises(morfast.InputError, match="spectra"):
        read_lines(format_file_header() + format_segment(X_Dimension="Frequency"))


def test_row_with_more_channels_than_the_header_is_rejected(read_lines):
    lines = [*format_file_header(), *format_segment(), "6.000000\t1.0\t2.0\t3.0\t4.0"]
    with pytest.raises(morfast.InputError, match=f"line {len(lines)}.*more cells"):
        read_lines(lines)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncation_at_any_byte_gives_whole_rows_or_an_input_error(read_lines):
    text = "\r\n".join(format_file_header() + format_segment(VALUES[:, :3]) + format_segment(time="10:00:01.75"))
    expected_values = np.r_[VALUES[1, :3], VALUES[1]]
    row_counts = []
    for length in [*range(20, len(text), 7), len(text)]:
        try:
            readings = read_lines([text[:length]], end="")
        except morfast.InputError:
            assert not row_counts
            continue
        row_counts.append(readings.sizes["time"])
        assert_channel(readings.B, np.arange(row_counts[-1]) / 2, expected_values[: row_counts[-1]])
    assert sorted(set(row_counts)) == list(range(1, 16))


@pytest.mark.parametrize(("separator", "decimal"), [("\t", "."), (",", "."), (",", ","), (";", ",")])
def test_cells_that_a_spreadsheet_has_quoted(read_lines, separator, decimal):
    rows = [line.replace(".", decimal).split("\t") for line in format_file_header() + format_segment()]
    readings = read_lines([separator.join(f'"{cell}"' for cell in row) for row in rows])
    assert readings.A.units == "°C"
    assert_channel(readings.B, np.arange(12) / 2, VALUES[1])
