"""The choice of a logger file's encoding, and decoding of the strings inside binary formats."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from morfast.errors import InputError
from morfast.files import decode_text, detect_encoding
from morfast.io.tables.encoding import is_unicode_encoding


@dataclass
class LoggerTextDecoder:
    """Applies the `encoding` setting to one file, or detects the encoding if the setting is absent.

    Attributes:
        stated_encoding: The value of the setting.
        guessed_encoding: The code page that was assumed for some of the file's text, if any.
    """

    stated_encoding: str | None = None
    guessed_encoding: str | None = None

    def select_encoding(self, sample: bytes) -> str:
        """Return the stated encoding, or else the one detected in `sample`."""
        if self.stated_encoding:
            return self.stated_encoding
        encoding = detect_encoding(sample)
        if not is_unicode_encoding(encoding):
            self.guessed_encoding = encoding
        return encoding

    def decode_string(self, content: bytes) -> str:
        """Decode one string of a binary file, such as an attribute, strictly."""
        # A column of timestamps has a string in every row, and detection takes far longer than decoding.
        if content.isascii():
            return content.decode("ascii")
        try:
            return decode_text(content, None, self.select_encoding(content))
        except InputError as error:
            raise InputError(error.cause, location=f"the string {content[:40]!r}") from None

    def to_strings(self, value: Any) -> list[str]:
        """Convert each element of an attribute or array to text. NumPy datetimes are taken to be UTC."""
        elements = np.asarray(value).ravel()
        if elements.dtype.kind == "M":
            return list(np.datetime_as_string(elements, timezone="UTC"))
        strings = (self.decode_string(element) if isinstance(element, bytes) else str(element) for element in elements)
        return list(map(str.strip, strings))

    def to_string(self, value: Any) -> str:
        """Convert an attribute or array to one string, by joining its elements."""
        return "".join(self.to_strings(value))
