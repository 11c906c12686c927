"""Quality flags. A sample may carry several, and any of them makes its `response` a missing value."""

from enum import IntFlag


class Flag(IntFlag):
    """The bit that each quality check sets. The values are stored, so they must not change."""

    GAP = 1
    RANGE = 2
    FLAT = 4
    CLIPPED = 8
    SPIKE = 16
    STEP = 32


AMBIGUOUS_FLAGS = Flag.RANGE | Flag.CLIPPED | Flag.SPIKE | Flag.STEP
"""The flags that a real load can cause. The response of such a sample is kept apart, so that it can be examined."""

FLAG_NAMES = ("gap", "range", "flat", "clipped", "spike", "step")
"""The stored label of each flag, in bit order."""
