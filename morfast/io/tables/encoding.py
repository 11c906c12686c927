"""Strict decoding of files that are read in chunks, and the warning for a guessed encoding."""

import codecs
from collections.abc import Iterable, Iterator
from os import PathLike

from morfast.errors import InputError


def is_unicode_encoding(encoding: str) -> bool:
    """Return whether `encoding` is a form of UTF, which unlike a code page is detected reliably."""
    return codecs.lookup(encoding).name.startswith("utf-")


def is_wide_encoding(encoding: str) -> bool:
    """Return whether `encoding` takes several bytes for an ASCII character."""
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def decode_chunks(
    chunks: Iterable[bytes], file: str | PathLike[str] | None, encoding: str, first_line: int = 1
) -> Iterator[str]:
    """Decode consecutive chunks of a file strictly. An incomplete character at the very end is dropped.

    Args:
        chunks: The bytes, which may be split inside a character.
        file: The file's name, for the error message.
        encoding: The name of the codec.
        first_line: The line number at which the first chunk starts.

    Yields:
        The text of each chunk.

    Raises:
        InputError: If the bytes are not valid in `encoding`.
    """
    decoder = codecs.getincrementaldecoder(encoding)()
    line_number = first_line
    for chunk in chunks:
        try:
            text = decoder.decode(chunk)
        except UnicodeDecodeError as error:
            line_number += error.object.count(b"\n", 0, error.start)
            cause = f"the text is not valid {encoding}; save the file as UTF-8, or set `encoding`"
            raise InputError(cause, file, f"line {line_number}") from None
        line_number += text.count("\n")
        yield text


def format_encoding_warning(guessed_encoding: str, names: Iterable[str]) -> str | None:
    """Describe the risk that names were decoded with the wrong code page.

    Args:
        guessed_encoding: The encoding that was detected, not stated by the user.
        names: The names that were read from the file.

    Returns:
        The warning, or None if the encoding is a form of UTF or every name is ASCII.
    """
    example = next((name for name in names if not name.isascii()), None)
    if example is None or is_unicode_encoding(guessed_encoding):
        return None
    return (
        f"the encoding was guessed to be {guessed_encoding}, which gives the name {example!r}; "
        f"set `encoding` to {guessed_encoding} if that is correct, or else to the file's encoding, such as cp1250"
    )
