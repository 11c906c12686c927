"""The bin width, node spacing and margins of conditioning, derived from the sampling step and the hold time."""

from dataclasses import dataclass

from morfast.periods import MINUTE, SECOND

BIN_WIDTHS_NS = (20 * SECOND, MINUTE, 2 * MINUTE, 5 * MINUTE)
"""The bin widths to choose from. In a wider bin, the change in temperature would outweigh the loads."""
MIN_SAMPLES_PER_BIN = 5
"""A bin with fewer samples has no usable skewness or densest cluster."""
MIN_FAULT_DURATION_NS = MINUTE
MIN_FAULT_SAMPLES = 12
"""A noisy channel can repeat a value by chance, so a flat line needs this many samples and the duration above."""
NODE_HALF_WIDTH = 3
"""A node reads this many node spacings on each side, so that a full hold time surrounds every sample that it serves."""


@dataclass(frozen=True)
class TimeScales:
    """The time scales of conditioning at one sampling rate.

    Attributes:
        step_ns: The nominal sampling step.
        hold_ns: The longest time for which a load may be held and still be distinguished from a step.
    """

    step_ns: int
    hold_ns: int

    @property
    def bin_ns(self) -> int:
        """The bin width: the smallest that holds `MIN_SAMPLES_PER_BIN`, or one step if none does."""
        widths_ns = [width_ns for width_ns in BIN_WIDTHS_NS if width_ns >= MIN_SAMPLES_PER_BIN * self.step_ns]
        return min(widths_ns, default=self.step_ns)

    @property
    def node_spacing_bins(self) -> int:
        """The distance between nodes: half the hold time, rounded up to whole bins."""
        return (self.hold_ns - 1) // (2 * self.bin_ns) + 1

    @property
    def fault_duration_ns(self) -> int:
        """The minimum duration of a flat line, and the maximum duration of a spike."""
        return min(max(MIN_FAULT_DURATION_NS, MIN_FAULT_SAMPLES * self.step_ns), self.hold_ns // 2)

    @property
    def flag_margin_ns(self) -> int:
        """The distance on each side of a sample within which other samples can change its flags."""
        return 2 * self.fault_duration_ns

    @property
    def margin_ns(self) -> int:
        """The look-back and the look-ahead of conditioning."""
        return ((NODE_HALF_WIDTH + 1) * self.node_spacing_bins + 1) * self.bin_ns + self.flag_margin_ns
