"""What the checks of one hot spot's limit or fatigue detail share, so that their results can be joined."""

from dataclasses import dataclass
from typing import Literal

from morfast.assessment.verdict import CheckResult


@dataclass(frozen=True, kw_only=True)
class Ambiguity(CheckResult):
    """A result that overrules the passed check of the same name, because the readings cannot support that pass.

    Attributes:
        hotspot: The name of the hot spot.
        reason: The clause that the report gives in place of the withdrawn figures.
    """

    hotspot: str
    reason: str


def format_check_name(kind: Literal["limit", "fatigue"], hotspot: str) -> str:
    """Return the name of the check of a hot spot's limit or fatigue detail, such as "Limit of midspan"."""
    return f"{kind.capitalize()} of {hotspot}"
