"""Normalisation of the names in users' files, and the names of tracked modes."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from itertools import count

_MODE_NAME = re.compile(r"Mode [\d.]+ Hz(?: #\d+)?")


@lru_cache(maxsize=2**14)
def normalise_name(name: str) -> str:
    """Return `name` in lower case and without spaces or punctuation, so that variants of one name compare equal."""
    return re.sub(r"[\W_]", "", name.casefold())


def normalise_glyphs(name: str) -> str:
    """Return `name` in the one form that all names which look the same share, whatever their accents and spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).split())


def create_mode_name(frequency_hz: float, existing_names: Collection[str]) -> str:
    """Name a mode after its first frequency, as in "Mode 2.35 Hz", with a suffix if that is among `existing_names`."""
    name = f"Mode {frequency_hz:.{sum(frequency_hz < bound for bound in (1, 10, 100))}f} Hz"
    candidates = (name if number == 1 else f"{name} #{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in existing_names)


def is_mode_name(name: str) -> bool:
    """Return whether a channel of the trends is the frequency of a tracked mode."""
    return _MODE_NAME.fullmatch(name) is not None
