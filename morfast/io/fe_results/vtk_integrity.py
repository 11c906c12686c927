"""Checks the binary arrays of a VTK XML file against the sizes in their headers.

VTK trusts those sizes. If data is missing it returns uninitialised memory, or the process crashes.
"""

import base64
import re
from typing import NamedTuple

import numpy as np

_INLINE_ARRAY = re.compile(rb"""<DataArray[^<>]*format=["']binary["'][^<>/]*>([^<]*)""")
_APPENDED_OFFSET = re.compile(rb"""<DataArray[^<>]*\soffset=["'] *(\d+)""")
_APPENDED_SECTION = re.compile(rb"<AppendedData([^>]*)>\s*_")


class _Layout(NamedTuple):
    header_type: np.dtype
    is_compressed: bool


def has_complete_arrays(content: bytes) -> bool:
    """Return whether each binary array in the file `content` has at least as many bytes as its header states."""
    section = _APPENDED_SECTION.search(content)
    markup = content[: section.start()] if section else content
    root_tag = markup.partition(b"<VTKFile")[2].partition(b">")[0]
    header_type = np.dtype((">" if b"BigEndian" in root_tag else "<") + ("u8" if b"UInt64" in root_tag else "u4"))
    layout = _Layout(header_type, is_compressed=b"DataCompressor" in root_tag)
    inline_arrays = (memoryview(text.strip()) for text in _INLINE_ARRAY.findall(markup))
    if not all(_is_complete(data, layout, is_base64=True) for data in inline_arrays if data):
        return False
    if section is None:
        return True
    appended = memoryview(content)[section.end() : content.rfind(b"</AppendedData>")]
    offsets = map(int, _APPENDED_OFFSET.findall(markup))
    return all(_is_complete(appended[offset:], layout, b"base64" in section[1]) for offset in offsets)


def _is_complete(data: memoryview, layout: _Layout, is_base64: bool) -> bool:
    word_size = layout.header_type.itemsize
    available_bytes = len(data) * 3 // 4 if is_base64 else len(data)

    def read_words(count: int) -> list[int]:
        encoded_length = 4 * -(-count * word_size // 3)
        header = base64.b64decode(data[:encoded_length]) if is_base64 else data
        return np.frombuffer(header, layout.header_type, count).tolist()

    try:
        (first_word,) = read_words(1)
        if not layout.is_compressed:
            return word_size + first_word <= available_bytes
        # The header has the block count, two uncompressed sizes, and the compressed size of each block.
        words = read_words(3 + first_word)
    except ValueError, OverflowError:
        return False
    return word_size * len(words) + sum(words[3:]) <= available_bytes
