"""What the findings state about a tracked mode."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrackedMode:
    """A measured mode. The fields of its computed partner are None if it has none, or if there is no `modes` source.

    Attributes:
        name: Its name, which is also that of its channel in the trends.
        reference_frequency: Its frequency in the reference period, in Hz.
        computed_mode: The number, from 1, of its partner in the nominal model.
        computed_frequency: The partner's frequency in Hz.
        frequency_difference: `reference_frequency` over `computed_frequency`, minus 1.
        computed_mac: The MAC of the two shapes at the sensors.
    """

    name: str
    reference_frequency: float
    computed_mode: int | None = None
    computed_frequency: float | None = None
    frequency_difference: float | None = None
    computed_mac: float | None = None
