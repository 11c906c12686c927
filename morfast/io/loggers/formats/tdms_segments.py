"""The segments of a TDMS file: where the valid ones end, and the timing that each states for its channels.

The layout follows National Instruments' "TDMS File Format Internal Structure".
"""

import mmap
import struct
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from morfast.errors import InputError

LEAD_IN_BYTES = 28
BIG_ENDIAN_FLAG = 1 << 6
SCAN_CHUNK_BYTES = 2**16
MAX_TRAILING_ZERO_BYTES = 16
"""Before a zero-filled tail, a longer run of zero bytes is taken for unwritten samples rather than for readings."""
TIMING_PROPERTIES = ("wf_start_time", "wf_start_offset", "wf_increment")


class SegmentScan(NamedTuple):
    """The result of following the lead-ins of a file.

    Attributes:
        valid_bytes: The size of the file without a zero-filled tail.
        timed_segment_count: The number of segments whose metadata has a timing property.
    """

    valid_bytes: int
    timed_segment_count: int


class TimingUpdate(NamedTuple):
    """The properties of a channel from the sample with index `first_sample` on."""

    first_sample: int
    properties: Mapping[str, Any]


def scan_segments(path: Path) -> SegmentScan:
    """Follow the chain of lead-ins, without parsing the metadata.

    Raises:
        InputError: If a segment is followed by neither another segment nor zeros.
    """
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        size_bytes = len(content)
        nonzero_end = _find_nonzero_end(content)
        timed_segment_count = 0
        offset = 0
        while offset < nonzero_end and offset + LEAD_IN_BYTES <= size_bytes:
            if content[offset : offset + 4] != b"TDSm":
                raise InputError("the file is corrupt: no TDMS segment starts here", location=f"byte {offset}")
            byte_order = ">" if content[offset + 4] & BIG_ENDIAN_FLAG else "<"
            segment_bytes, metadata_bytes = struct.unpack_from(f"{byte_order}QQ", content, offset + 12)
            offset += LEAD_IN_BYTES
            timed_segment_count += content.find(b"wf_", offset, min(offset + metadata_bytes, size_bytes)) >= 0
            offset += segment_bytes

    segments_end = min(offset, size_bytes)
    has_unwritten_samples = offset != size_bytes and segments_end - nonzero_end > MAX_TRAILING_ZERO_BYTES
    return SegmentScan(nonzero_end if has_unwritten_samples else segments_end, timed_segment_count)


def read_timing_updates(path: Path, reader_class: type) -> dict[str, list[TimingUpdate]]:
    """Return the successive timing properties of each channel, by the channel's path.

    npTDMS exposes only the last value of a property, so its reader is intercepted as it parses each segment.

    Args:
        path: The file.
        reader_class: `nptdms.reader.TdmsReader`.
    """
    updates_by_path: dict[str, list[TimingUpdate]] = defaultdict(list)
    with path.open("rb") as stream:
        reader = reader_class(stream)
        read_segment = reader._read_segment_metadata

        def read_and_record_segment(*args: Any) -> Any:
            segment, properties_by_path = read_segment(*args)
            for object_path, properties in (properties_by_path or {}).items():
                timing = {name: value for name, value in properties if name in TIMING_PROPERTIES}
                if not timing:
                    continue
                if hasattr(timing.get("wf_start_time"), "as_datetime64"):
                    timing["wf_start_time"] = timing["wf_start_time"].as_datetime64()
                updates = updates_by_path[object_path]
                earlier_timing = updates[-1].properties if updates else {}
                metadata = reader.object_metadata.get(object_path)
                updates.append(TimingUpdate(metadata.num_values if metadata else 0, {**earlier_timing, **timing}))
            return segment, properties_by_path

        reader._read_segment_metadata = read_and_record_segment
        reader.read_metadata()
    return updates_by_path


def _find_nonzero_end(content: mmap.mmap) -> int:
    """Return the offset just after the last byte that is not zero."""
    for end in range(len(content), 0, -SCAN_CHUNK_BYTES):
        start = max(0, end - SCAN_CHUNK_BYTES)
        if nonzero_length := len(content[start:end].rstrip(b"\0")):
            return start + nonzero_length
    return 0
