"""What the detectors carry from one window to the next. Times are nanoseconds since 1970, UTC."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from morfast.trends.shared_factors import HeldJump


class ChangeShape(StrEnum):
    """How a channel left its expected value. The values are stored."""

    STEP = "step"
    RAMP = "ramp"
    SENSITIVITY = "sensitivity"
    POSSIBLE_FROST = "possible_frost"
    """A frequency rose, and there is no thermometer. This is no alarm, but it is not learnt or passed either."""


@dataclass
class Excursion:
    """A run of residuals beyond the tolerance, which has not yet lasted long enough to be a change.

    Attributes:
        onset_ns: The estimated time at which the channel began to move.
        start_ns: The time of the first row beyond the tolerance.
        anchor: The residual that the shift is measured from: zero, or the level before a jump.
        tolerance: The tolerance at `start_ns`, or that of a frost since then.
        size: The mean shift of the run, with its sign.
        row_count: The number of rows in the run.
        miss_count: The number of consecutive latest rows that were back near `anchor`.
    """

    onset_ns: int
    start_ns: int
    anchor: float
    tolerance: float
    size: float
    row_count: int = 1
    miss_count: int = 0


@dataclass
class Change:
    """A lasting change of one channel.

    Attributes:
        channel: The channel.
        shape: How it changed.
        is_structural: Whether it is attributed to the structure, and not to the gauge.
        onset_ns: The estimated time at which it began.
        raised_ns: The time of the row that confirmed it.
        anchor: The residual that the shift is measured from.
        tolerance: The tolerance that it exceeded.
        size: The largest smoothed shift so far, with its sign.
        activity: The smoothed magnitude of the latest shifts, relative to `clear_size`. It starts at 1.
        clear_size: The magnitude of the shift when it was confirmed.
        last_ns: The time of the latest row.
        cleared_ns: The time at which it ended, or None.
    """

    channel: str
    shape: ChangeShape
    is_structural: bool
    onset_ns: int
    raised_ns: int
    anchor: float
    tolerance: float
    size: float
    activity: float
    clear_size: float
    last_ns: int
    cleared_ns: int | None = None


class Offset(NamedTuple):
    """An accepted change of a gauge's zero, which is added to the expected value from `time_ns` on."""

    channel: str
    time_ns: int
    size: float


class RuleLevel(StrEnum):
    """The parts of an owner's rule. The values are stored."""

    WARNING = "warning"
    ALARM = "alarm"
    RATE = "rate"


@dataclass
class RuleBreach:
    """A run of rows that break an owner's rule.

    Attributes:
        channel: The channel.
        level: The part of the rule.
        onset_ns: The time of the first row of the run.
        last_ns: The time of the latest row that broke the rule.
        bound: The bound that `extreme` passed.
        extreme: The value, or the rate per day, that was furthest beyond a bound.
        raised_ns: The time at which the run reached the minimum duration, or None.
        cleared_ns: The time of the first row that kept the rule again, or None.
    """

    channel: str
    level: RuleLevel
    onset_ns: int
    last_ns: int
    bound: float
    extreme: float
    raised_ns: int | None = None
    cleared_ns: int | None = None


@dataclass
class TrendState:
    """The state after a window. It is empty while nothing is unusual, so a late row changes few later windows.

    Attributes:
        excursions: The current excursion of each channel that has one.
        changes: The changes that are open, or that ended in the window.
        departures_ns: For each channel whose residual is well away from zero, the time since when it has been.
        offsets: Every accepted offset.
        held_jump: The jump that the shared factors must not absorb.
        breaches: The breaches that are open, or that ended in the window.
    """

    excursions: dict[str, Excursion] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    departures_ns: dict[str, int] = field(default_factory=dict)
    offsets: list[Offset] = field(default_factory=list)
    held_jump: HeldJump = field(default_factory=HeldJump)
    breaches: list[RuleBreach] = field(default_factory=list)
