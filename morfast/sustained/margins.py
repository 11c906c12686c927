"""How far from a period its sustained load reads. Planning needs these, and not the numerical modules."""

from morfast.periods import HOUR

SWING_NS = 12 * HOUR
"""The range of a level over this time is its recent swing."""
MAX_TRANSITION_NS = 3 * HOUR
"""A fast change that has not settled in this time is left to the test of its shape."""

LOOK_BACK_NS = SWING_NS + HOUR
LOOK_AHEAD_NS = MAX_TRANSITION_NS + HOUR
