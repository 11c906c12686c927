"""Writers for the file formats of three kinds of data logger."""

import gzip
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

type LoggerFileWriter = Callable[[Path, pd.DataFrame, Mapping[str, str]], None]
"""Takes a path, readings indexed by local time, and the unit of each column."""

LOGGER_FILE_DURATION = "30min"
_WINDOWS_UNIT_NAMES = {"microstrain": "µm/m", "degC": "°C"}


def write_logger_files(
    directory: Path, readings: pd.DataFrame, units: Mapping[str, str], write_file: LoggerFileWriter, suffix: str
) -> None:
    """Write a record as files of `LOGGER_FILE_DURATION`, named after their start.

    Args:
        directory: The directory to create and fill.
        readings: The readings, shape (time, channel), indexed by local time.
        units: The unit of each channel.
        write_file: The writer of the files' format.
        suffix: The files' suffix.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for file_start, file_readings in readings.resample(LOGGER_FILE_DURATION):
        write_file(directory / f"{file_start:%Y%m%d-%H%M}{suffix}", file_readings, units)


def write_gzipped_csv(path: Path, readings: pd.DataFrame, units: Mapping[str, str]) -> None:
    """Write a compressed CSV file with local times that have no UTC offset.

    Args:
        path: The file to write.
        readings: The readings, shape (time, channel), indexed by local time.
        units: Ignored, because this format has no units.
    """
    header = ",".join(["Timestamp", *readings])
    rows = _format_rows(readings, quoting_style="none")
    path.write_bytes(gzip.compress(f"{header}\n{rows}".encode(), compresslevel=1, mtime=0))


def write_toa5(path: Path, readings: pd.DataFrame, units: Mapping[str, str]) -> None:
    """Write a Campbell Scientific TOA5 table.

    Args:
        path: The file to write, as STATION/logger/NAME.
        readings: The readings, shape (time, channel), indexed by local time.
        units: The unit of each channel.
    """
    station = path.parent.parent.name
    header_rows = [
        ["TOA5", station, "CR6", "10482", "CR6.Std.12", "CPU:strain.CR6", "31855", "Fast"],
        ["TIMESTAMP", *readings],
        ["TS", *(units[channel].replace("degC", "Deg C") for channel in readings)],
        ["", *("Smp" for _ in readings)],
    ]
    header = "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in header_rows)
    path.write_text(header + _format_rows(readings), encoding="ascii", newline="\r\n")


def write_semicolon_text(path: Path, readings: pd.DataFrame, units: Mapping[str, str]) -> None:
    """Write a Windows text export: cp1252, a title line, a row of units, semicolons and decimal commas.

    Args:
        path: The file to write, as STATION/logger/NAME.
        readings: The readings, shape (time, channel), indexed by local time.
        units: The unit of each channel.
    """
    station = path.parent.parent.name
    header_rows = [
        [f"Station {station}"],
        ["Time", *readings],
        ["", *(_WINDOWS_UNIT_NAMES.get(units[channel], units[channel]) for channel in readings)],
    ]
    header = "".join(";".join(row) + "\n" for row in header_rows)
    rows = _format_rows(readings, delimiter=";", quoting_style="none").replace(".", ",")
    path.write_text(header + rows, encoding="cp1252", newline="\r\n")


def _format_rows(readings: pd.DataFrame, **write_options: str) -> str:
    """Format the readings as delimited text without a header. The first column is the local time."""
    timestamps = pa.array(readings.index.tz_localize(None).as_unit("ms")).cast(pa.string())
    table = pa.Table.from_pandas(readings, preserve_index=False).add_column(0, "time", timestamps)
    stream = pa.BufferOutputStream()
    csv.write_csv(table, stream, csv.WriteOptions(include_header=False, **write_options))
    return str(stream.getvalue().to_pybytes().decode())
