"""miniSEED 2 and 3, the format of seismic recorders, in which every record states its start and its rate."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from morfast.errors import InputError
from morfast.io.loggers.types import BATCH_CELLS, InputFile, LoggerTable, RowBatch
from morfast.io.tables.workbooks import import_optional_library
from morfast.settings.logger import LoggerSettings

END_OF_FILE_STATUS = 1
"""libmseed's MS_ENDOFFILE, which pymseed raises if the file ends within a record."""
INTEGER_SAMPLE_TYPE = "i"
TEXT_SAMPLE_TYPE = "t"


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield a table for each run of a channel's samples without a gap. Log messages are skipped.

    Args:
        source: The unpacked file.
        settings: The logger settings, which this format does not need.
    """
    pymseed = import_optional_library("pymseed", "miniSEED", source.name)
    traces = _read_traces(pymseed, source)
    segments = [(trace.sourceid, segment) for trace in traces for segment in trace if _is_time_series(segment)]
    if not segments:
        raise InputError("the file has no complete miniSEED record of samples")
    for source_id, segment in segments:
        start = np.datetime_as_string(np.datetime64(segment.starttime, "ns"), timezone="UTC")
        # The instrument's response is not in the file, so integers are uncalibrated.
        unit = "counts" if segment.sampletype == INTEGER_SAMPLE_TYPE else ""
        yield LoggerTable(
            [_format_channel_name(pymseed, source_id)],
            [unit],
            partial(_iter_batches, segment.take_np_datasamples()),
            metadata={"start": str(start), "rate": repr(segment.samprate)},
        )


def _read_traces(pymseed: ModuleType, source: InputFile) -> Any:
    traces = source.resources.enter_context(pymseed.MS3TraceList())
    # Given a path, libmseed takes a name that ends in "@" and digits for a range of bytes.
    with source.path.open("rb") as stream:
        try:
            traces.add_filelike(stream, unpack_data=True)
            messages = pymseed.get_error_messages()
        except pymseed.MiniSEEDError as error:
            if error.status_code != END_OF_FILE_STATUS:
                raise InputError(f"the miniSEED file is corrupt: {error}") from None
            source.add_warning("the file is truncated; its last record was skipped")
            messages = error.error_messages
    # libmseed returns the samples of a record that fails the check of its Steim compression, and only logs it.
    for message in messages:
        if "integrity check" in message:
            raise InputError(f"the miniSEED file is corrupt: {message.strip()}")
    return traces


def _is_time_series(segment: Any) -> bool:
    return segment.numsamples > 0 and segment.samprate > 0 and segment.sampletype != TEXT_SAMPLE_TYPE


def _format_channel_name(pymseed: ModuleType, source_id: str) -> str:
    """Join the codes of network, station, location and channel, as in "CH.BR40.00.HNZ"."""
    return ".".join(pymseed.sourceid2nslc(source_id)) if source_id.startswith("FDSN:") else source_id


def _iter_batches(samples: np.ndarray) -> Iterator[RowBatch]:
    for first_row in range(0, len(samples), BATCH_CELLS):
        yield RowBatch([pa.array(samples[first_row : first_row + BATCH_CELLS])], first_row)
