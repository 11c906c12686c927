"""What the tracker carries from one window to the next. Times are nanoseconds since 1970, UTC."""

from dataclasses import dataclass, field

from morfast.periods import DAY

MIN_ESTABLISHED_HIT_COUNT = 12
MIN_RELIABLE_HIT_RATE = 0.5
"""The absence of a mode that is identified in a smaller share of the excited windows is no evidence."""
LOSS_ERROR_PROBABILITY = 1e-6


@dataclass
class Track:
    """One mode. A hit is a window that identifies it, and a miss is an excited window that does not.

    Attributes:
        name: The mode's name, or "" while it is only a candidate.
        reference_hz: The mean frequency of the first hits in the reference period.
        shape: The mean shape of those hits by channel, in units of the channel's scale.
        log_level: The mean logarithm of the vibration level of those hits.
        recent_hz: The frequencies of the latest hits, from which the search starts.
        first_ns: The time of the first hit in the reference period.
        last_ns: The time of the latest hit.
        hit_count: The number of hits in the reference period.
        trial_count: The number of hits and misses in the reference period, up to its last hit.
        is_established: Whether those hits are at least `MIN_ESTABLISHED_HIT_COUNT` and span a day.
        longest_absence_ns: The longest time between two hits in the reference period with a miss between them.
        miss_count: The number of misses since the latest hit.
        pending_hz: A distant frequency that awaits a second identification, or None.
    """

    name: str
    reference_hz: float
    shape: dict[str, float]
    log_level: float
    recent_hz: list[float]
    first_ns: int
    last_ns: int
    hit_count: int = 1
    trial_count: int = 1
    is_established: bool = False
    longest_absence_ns: int = 0
    miss_count: int = 0
    pending_hz: float | None = None

    @property
    def hit_rate(self) -> float:
        """The share of the reference's excited windows that identified the mode, by Laplace's rule of succession."""
        return (self.hit_count + 1) / (self.trial_count + 2)

    @property
    def is_reliable(self) -> bool:
        """Whether the mode was identified so regularly that its absence is evidence."""
        return self.is_established and self.hit_rate >= MIN_RELIABLE_HIT_RATE

    @property
    def has_improbable_misses(self) -> bool:
        """Whether independent misses would make so long a run with less than `LOSS_ERROR_PROBABILITY`."""
        return (1 - self.hit_rate) ** self.miss_count < LOSS_ERROR_PROBABILITY

    @property
    def max_absence_ns(self) -> int:
        """The longest absence that is ordinary for this mode. It is at least a day."""
        return round(max(DAY / self.hit_rate**2, 3 * self.longest_absence_ns))


@dataclass
class ModeLoss:
    """A reliable mode that was not found while others were excited.

    Attributes:
        name: The mode's name.
        onset_ns: The time at which it was last identified.
        raised_ns: The time of the miss at which the evidence sufficed.
        cleared_ns: The time at which it returned or a new reference began, or None.
    """

    name: str
    onset_ns: int
    raised_ns: int
    cleared_ns: int | None = None


@dataclass
class TrackerState:
    """The state after a window.

    Attributes:
        tracks: The modes and the candidates, in order of first identification.
        used_names: Every name given so far. None is given twice, as the trends would join the two modes.
        units: The latest unit of every channel.
        scales: For each unit, the first vibration level in it, which makes shapes of mixed units comparable.
        window_count: The number of windows with modes since the reference began, up to a limit.
        era_start_ns: The start of the stated reference that applies, or None before the first.
        losses: The losses that are open, or that ended on the current day.
    """

    tracks: list[Track] = field(default_factory=list)
    used_names: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)
    window_count: int = 0
    era_start_ns: int | None = None
    losses: list[ModeLoss] = field(default_factory=list)
