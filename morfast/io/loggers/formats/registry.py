"""The logger formats, and their detection from a file's first bytes, since file names are often changed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from zipfile import ZipFile

from morfast.errors import InputError
from morfast.io.loggers.types import InputFile, LoggerTable
from morfast.settings.logger import LoggerSettings

_OPTIONAL_BOM = rb"(?:\xef\xbb\xbf)?"
_OPTIONAL_TITLE = _OPTIONAL_BOM + rb"(?:[^\r\n]{0,500}+[\r\n]++){0,10}?"
_CONVERT_TO_MINISEED = "convert it to miniSEED, for example with ObsPy"


@dataclass(frozen=True)
class LoggerFormat:
    """A format that morfast reads.

    Attributes:
        name: The name that `morfast inspect` shows.
        signature: A regular expression that matches the start of a file.
        module: The module in this package that defines the format's `read_tables`.
        is_text: Whether the whole file is text in one encoding.
        zip_members: The members that identify the format's zipped variant, if it has one.
    """

    name: str
    signature: bytes
    module: str
    is_text: bool = False
    zip_members: frozenset[str] = frozenset()

    def matches_file(self, source: InputFile) -> bool:
        """Return whether `source` has this format's signature, or is its zipped variant."""
        if self.zip_members and source.head.startswith(b"PK\x03\x04"):
            with ZipFile(source.path) as archive:
                return self.zip_members.issubset(archive.namelist())
        return bool(re.match(self.signature, source.head))

    def read_tables(self, source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
        """Yield the tables of a file in this format.

        Args:
            source: The unpacked file.
            settings: The logger settings.
        """
        # Importing on demand saves the start-up time of h5py, SciPy and xarray when the files are text.
        return import_module(f"{__package__}.{self.module}").read_tables(source, settings)


@dataclass(frozen=True)
class UnsupportedFormat:
    """A format that morfast recognises only to tell the user how to convert it.

    Attributes:
        signature: A regular expression that matches the start of a file.
        advice: The format's name and the remedy.
        suffix: A regular expression for the end of a file's name, if the signature is not reliable.
    """

    signature: bytes
    advice: str
    suffix: str | None = None

    def matches_file(self, source: InputFile) -> bool:
        """Return whether `source` has this format's signature or suffix."""
        if re.match(self.signature, source.head):
            return True
        return self.suffix is not None and bool(re.search(f"{self.suffix}$", source.name, re.IGNORECASE))


# The first match wins, and the last entry matches every file.
FORMATS = [
    LoggerFormat("TDMS", rb"TDSm", "tdms"),
    LoggerFormat("Parquet", rb"PAR1", "parquet"),
    LoggerFormat("MATLAB", rb"MATLAB [57]\.", "matlab"),
    LoggerFormat("NetCDF", rb"CDF[\x01\x02]", "netcdf"),
    LoggerFormat("HDF5 or NetCDF-4", rb"\x89HDF", "hdf5"),
    LoggerFormat("miniSEED", rb"(?s)MS\x03|[\d \0]{6}[DRQM][ \0][\w \0-]{12}(?:[\x07\x08]|.[\x07\x08])", "miniseed"),
    LoggerFormat("Dewesoft", rb"MULTI_STREAM_FILE", "dewesoft", zip_members=frozenset({"SETUP", "DBDATA"})),
    LoggerFormat("Excel", rb"PK\x03\x04|\xd0\xcf\x11\xe0", "excel"),
    LoggerFormat("UFF58", rb"\s*-1 *\r?\n *\d+b?\s", "uff"),
    LoggerFormat("LabVIEW measurement", rb"(?s).{0,4096}?\*End_of_Header\*.*?[\r\n]\"?X_Value", "lvm", is_text=True),
    LoggerFormat("TOA5", _OPTIONAL_TITLE + rb'"?TOA(?:5|CI1)\b', "toa5", is_text=True),
    LoggerFormat("catman text", _OPTIONAL_TITLE + rb'"?HBM_CATMAN_DATAFILE', "catman", is_text=True),
    LoggerFormat("delimited text", rb"", "delimited", is_text=True),
]

UNSUPPORTED_FORMATS = [
    UnsupportedFormat(rb'"TOB[123]"', "Campbell TOB binary; convert it to TOA5 with Campbell's CardConvert"),
    UnsupportedFormat(rb"(?s).{5}UniversalDataBinFile", "Gantner UDBF; export it from GI.bench as CSV or MATLAB"),
    UnsupportedFormat(rb"[\x92-\x94]\x13", "catman binary; export it from catman as ASCII with channel information"),
    UnsupportedFormat(rb"MDF     |UnFinMF ", "ASAM MDF; export it as CSV, Parquet or MATLAB, for example with asammdf"),
    UnsupportedFormat(rb"\|CF,[12],1,|\|imc3,", "imc FAMOS; export it from FAMOS as ASCII or MATLAB"),
    UnsupportedFormat(rb"FORMAT[ \0]{26}BINARY", "MTS RPC III; export it from RPC Pro or nCode as ASCII or MATLAB"),
    UnsupportedFormat(rb"(?s)HOBO.{0,60}?\0", "a HOBO datafile; export it from HOBOware as CSV"),
    UnsupportedFormat(rb"\d{6}V[ *]0(?:05|08|10)", "a full SEED volume; extract its miniSEED with rdseed or ObsPy"),
    # The textual header has lines of 80 characters that start with "C", in EBCDIC or in ASCII.
    UnsupportedFormat(
        rb"(?:\xc3[\x40\xf0]\xf1[^\n]{77}\xc3|C[ 0]1[^\n]{77}C[ 0]2)", f"SEG-Y; {_CONVERT_TO_MINISEED}", r"\.se?gy"
    ),
    UnsupportedFormat(rb"\x55\x3a\x01\0|\x3a\x55\0\x01", f"SEG-2; {_CONVERT_TO_MINISEED}"),
    UnsupportedFormat(rb"K[\0\x01]\x01", f"Kinemetrics EVT; {_CONVERT_TO_MINISEED}"),
    # The version of the header, 6 or 7, is at byte 304.
    UnsupportedFormat(
        rb"(?s).{304}(?:[\x06\x07]\0{3}|\0{3}[\x06\x07]).{132}[ -~\0]{8}-12345  ", f"SAC; {_CONVERT_TO_MINISEED}"
    ),
    UnsupportedFormat(rb"(?s)(?:RIFF|RF64).{4}WAVE", "WAV, which has no calibration; export the readings as CSV"),
    UnsupportedFormat(rb"\x93NUMPY", "a NumPy array; save it with its times as Parquet or HDF5"),
    UnsupportedFormat(rb"TDSh", "the index of a TDMS file; read the .tdms file instead"),
    UnsupportedFormat(rb"CDF\x05", "NetCDF's CDF-5 variant; convert it with nccopy -k nc4"),
    UnsupportedFormat(rb"SQLite format 3", "a SQLite database; export its table as CSV"),
    UnsupportedFormat(
        rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd", "a 7z, RAR or Zstandard archive; unpack it, or use zip or gzip"
    ),
    UnsupportedFormat(_OPTIONAL_BOM + rb'(?:\s*(?:\[\s*)?\{\s*"|<\?xml)', "JSON or XML; export the readings as CSV"),
]


def detect_format(source: InputFile) -> LoggerFormat:
    """Return the format of `source`, or raise InputError if it is a known format that morfast does not read."""
    file_format = next(file_format for file_format in FORMATS if file_format.matches_file(source))
    if not file_format.signature:
        for unsupported_format in UNSUPPORTED_FORMATS:
            if unsupported_format.matches_file(source):
                raise InputError(f"this format is not supported: it is {unsupported_format.advice}")
    return file_format
