"""The demo's three bridges: their geometry, gauges, traffic and simulated faults."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from morfast.demo.loggers import LoggerFileWriter, write_gzipped_csv, write_semicolon_text, write_toa5
from morfast.loads.traffic import TrafficDomain
from morfast.settings.deck import DeckSettings

STEEL_MODULUS_GPA = 210
SLAB_GAUGE_DEPTH_METRES = 0.12

NIGHT = TrafficDomain(0.15, 0.9, 0.5)
COMMUTERS = TrafficDomain(1.2, 0.9, 0.12)
FREIGHT = TrafficDomain(0.6, 1.05, 0.8)
OVERLOAD = TrafficDomain(0.6, 1.45, 0.8)


@dataclass(frozen=True)
class DemoGauge:
    """A strain gauge, or a deflection gauge if it has no direction.

    Attributes:
        name: The channel's name.
        x: The position along the span, in metres.
        y: The position across the deck, in metres.
        direction: The direction of the measured strain.
        depth: The strain gauge's distance below the neutral axis, in metres.
        is_check: Whether the gauge only validates the estimates, and is not an input to them.
    """

    name: str
    x: float
    y: float
    direction: Literal["x", "y"] | None = None
    depth: float | None = None
    is_check: bool = False

    @property
    def unit(self) -> str:
        """The unit of the readings."""
        return "microstrain" if self.direction else "mm"

    @property
    def field(self) -> str:
        """The field of the deck model that the gauge measures: a curvature, or the deflection."""
        return f"k{self.direction}" if self.direction else "w"

    @property
    def sensitivity(self) -> float:
        """The reading, in `unit`, per SI unit of `field`."""
        return 1e6 * self.depth if self.depth else 1e3


class StiffnessRatios(NamedTuple):
    """The as-built stiffnesses of a deck over those of its model: EI, Dy and Dk."""

    girder_bending: float
    transverse_bending: float
    torsion: float


@dataclass(frozen=True)
class DemoBridge:
    """A simulated bridge with its logger.

    Attributes:
        name: The structure's name. It also seeds the simulation.
        deck_settings: The `deck` section of the fleet file.
        flange_depth: The distance of the girders' bottom flanges below the neutral axis, in metres.
        stiffness_ratios: The difference between the simulated deck and the model that morfast is given.
        timezone: The logger's time zone.
        sample_rate_hz: The logger's sample rate.
        write_logger_file: The writer of the logger's file format.
        file_suffix: The suffix of the logger's files.
        traffic: The traffic in consecutive intervals of equal duration.
        failing_gauge: The gauge whose gain changes after the reference period, if any.
        weakened_girder: The number, from 1, of the girder that loses stiffness after the reference period, if any.
        fault_factor: The factor on that gauge's gain or that girder's stiffness.
    """

    name: str
    deck_settings: dict[str, Any]
    flange_depth: float
    stiffness_ratios: StiffnessRatios
    timezone: str
    sample_rate_hz: int
    write_logger_file: LoggerFileWriter
    file_suffix: str
    traffic: tuple[TrafficDomain | Literal["queue"], ...]
    failing_gauge: str | None = None
    weakened_girder: int | None = None
    fault_factor: float = 1.0

    @property
    def deck(self) -> DeckSettings:
        """The model of the deck."""
        return DeckSettings(**self.deck_settings)

    @property
    def gauges(self) -> list[DemoGauge]:
        """Gauges at three sections of each girder and on the slab between, two deflection gauges, and two checks."""
        span = self.deck.span
        girder_positions = self.deck.girder_positions
        section_positions = {"A": 0.3 * span, "B": 0.5 * span, "C": 0.7 * span}
        gauges = []
        for number, y in enumerate(girder_positions, 1):
            for section, x in section_positions.items():
                gauges.append(DemoGauge(f"G{number}{section}", x, y, "x", self.flange_depth))
        for number in range(1, len(girder_positions)):
            y = (girder_positions[number - 1] + girder_positions[number]) / 2
            gauges.append(DemoGauge(f"S{number}", span / 2, y, "y", SLAB_GAUGE_DEPTH_METRES))
        return [
            *gauges,
            DemoGauge("D1", span / 2, girder_positions[0]),
            DemoGauge("D2", span / 2, girder_positions[-1]),
            DemoGauge("K1", 0.42 * span, girder_positions[0], "x", self.flange_depth, is_check=True),
            DemoGauge("K2", 0.62 * span, girder_positions[-2], "x", self.flange_depth, is_check=True),
        ]

    @property
    def welds(self) -> list[DemoGauge]:
        """The hot spots: a welded attachment on each bottom flange, at a position that has no gauge."""
        welds = []
        for number, y in enumerate(self.deck.girder_positions, 1):
            span_fraction = 0.4 if number % 2 else 0.6
            welds.append(DemoGauge(f"Girder {number} weld", self.deck.span * span_fraction, y, "x", self.flange_depth))
        return welds


BRIDGES = (
    DemoBridge(
        name="canal-bridge",
        deck_settings={"grid": [35, 21]},
        flange_depth=1.1,
        stiffness_ratios=StiffnessRatios(1.05, 0.93, 1.04),
        timezone="Europe/Amsterdam",
        sample_rate_hz=10,
        write_logger_file=write_gzipped_csv,
        file_suffix=".csv.gz",
        traffic=(NIGHT, FREIGHT, COMMUTERS, NIGHT, COMMUTERS, "queue", FREIGHT, OVERLOAD, NIGHT, COMMUTERS),
    ),
    DemoBridge(
        name="mill-road",
        deck_settings={"span": 22, "width": 9, "girders": 3, "lanes": 2, "ei": 1.3e7, "grid": [35, 13]},
        flange_depth=0.8,
        stiffness_ratios=StiffnessRatios(0.96, 1.08, 0.95),
        timezone="+02:00",
        sample_rate_hz=10,
        write_logger_file=write_toa5,
        file_suffix=".dat",
        traffic=(FREIGHT, NIGHT, COMMUTERS, FREIGHT, NIGHT, COMMUTERS, FREIGHT, COMMUTERS),
        failing_gauge="G2C",
        fault_factor=0.7,
    ),
    DemoBridge(
        name="valley-viaduct",
        deck_settings={"span": 42, "width": 12, "girders": 4, "lanes": 3, "ei": 5.5e7, "grid": [35, 17]},
        flange_depth=1.5,
        stiffness_ratios=StiffnessRatios(1.03, 1.06, 0.92),
        timezone="Europe/Lisbon",
        sample_rate_hz=5,
        write_logger_file=write_semicolon_text,
        file_suffix=".txt",
        traffic=(COMMUTERS, FREIGHT, NIGHT, FREIGHT, COMMUTERS, FREIGHT),
        weakened_girder=2,
        fault_factor=0.75,
    ),
)
