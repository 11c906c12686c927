"""The evidence of one alarm. `morfast.queries.chart_evidence` fills these records from the store."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from morfast.assessment.verdict import Detection
from morfast.report.timeline import Timeline

if TYPE_CHECKING:
    from morfast.report.view_models import GeometryView

MAX_EVIDENCE_ALARMS = 8
"""The number of alarms whose evidence a structure's page charts."""


class Threshold(NamedTuple):
    """A level that the evidence is judged against, in the unit of its chart."""

    value: float
    label: str


@dataclass(frozen=True)
class EvidenceSeries:
    """Quantities before and after the onset of an alarm. Every array has shape (bin,).

    Attributes:
        title: The caption.
        timeline: The bins.
        unit: The formatted unit.
        lines: The values, by label. The first is the main one.
        thresholds: The levels to draw.
        bands: The lower and the upper edge, by label, widest first.
    """

    title: str
    timeline: Timeline
    unit: str
    lines: dict[str, ArrayLike]
    thresholds: list[Threshold] = field(default_factory=list)
    bands: dict[str, tuple[ArrayLike, ArrayLike]] = field(default_factory=dict)


class EvidenceBars(NamedTuple):
    """Single numbers, by label, against their thresholds."""

    title: str
    unit: str
    values: dict[str, float]
    thresholds: list[Threshold]


class PredictionCloseUp(NamedTuple):
    """A gauge around one load at `time_ns`. `frames` has `measured` and `predicted`, by time in nanoseconds."""

    channel: str
    unit: str
    time_ns: int
    frames: pd.DataFrame


@dataclass(frozen=True)
class AlarmEvidence:
    """What shows that an alarm is real. Each part may be empty.

    Attributes:
        detection: The alarm.
        series: Its course over time.
        bars: Its size.
        close_ups: A gauge against its prediction from the others, before the onset and after it.
        geometry: The structure, or None if it has no model.
        locations: Columns `x`, `y` and `z` of the gauges or hot spots concerned, by name.
    """

    detection: Detection
    series: list[EvidenceSeries] = field(default_factory=list)
    bars: list[EvidenceBars] = field(default_factory=list)
    close_ups: list[PredictionCloseUp] = field(default_factory=list)
    geometry: GeometryView | None = None
    locations: pd.DataFrame = field(default_factory=pd.DataFrame)
