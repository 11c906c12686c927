"""The data on a structure's page. `morfast.queries` fills these records from the store, and this package draws them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from morfast.assessment.findings import Findings, Peak
from morfast.report.evidence_view import AlarmEvidence
from morfast.report.modal_view import VibrationView
from morfast.report.timeline import Timeline

MAX_CHARTED = 200
"""Hot spots, and gauges, beyond this number appear in the tables only."""
MAX_MAPS = 5
"""The number of events that are drawn as maps."""
MARKER_OFFSET_FRACTION = 0.3
"""A marker at the end of a member is drawn this fraction of a segment away from the joint."""
CLOSE_UP_FRAMES = 200
"""The number of frames in the chart around a peak."""


@dataclass(frozen=True)
class GaugesView:
    """The data quality of every stored channel.

    Attributes:
        timeline: The bins.
        table: By channel: `role`, `units`, `availability`, and a `flagged_*` sample count for each flag.
        availability: The fraction of the time with valid samples, shape (bin, channel).
        baseline: The mean baseline, shape (bin, channel), in each channel's unit.
    """

    timeline: Timeline
    table: pd.DataFrame
    availability: pd.DataFrame
    baseline: pd.DataFrame


@dataclass(frozen=True)
class RegimesView:
    """The traffic regimes, and the adaptation of the intervals to them.

    Attributes:
        timeline: The bins.
        probability: The mean probability of each regime, shape (bin, regime).
        shares: The fraction of the period spent in each regime that occurred.
        scale: AST's scale α, shape (bin,).
        gate: The fraction of each bin in which AST adjusted the intervals, shape (bin,).
    """

    timeline: Timeline
    probability: pd.DataFrame
    shares: pd.Series
    scale: pd.Series
    gate: pd.Series


@dataclass(frozen=True)
class EnvelopeView:
    """The extremes of the hot spots' estimates in each bin. Every table has shape (bin, hot spot).

    Attributes:
        timeline: The bins.
        low: The minimum of the interval's lower bound.
        mean_low: The minimum of the estimate.
        mean_high: The maximum of the estimate.
        high: The maximum of the interval's upper bound.
        sustained: The mean of the part of the estimate that is sustained load, or NaN where it is not stored.
    """

    timeline: Timeline
    low: pd.DataFrame
    mean_low: pd.DataFrame
    mean_high: pd.DataFrame
    high: pd.DataFrame
    sustained: pd.DataFrame


@dataclass(frozen=True)
class TrendsView:
    """The slow response of the structural channels. The series are means in each bin, in each channel's unit.

    Attributes:
        timeline: The bins.
        level: The probability of the interval around the expected value.
        table: The rows of trends.csv, by channel, with alarmed channels first. The series have the first `MAX_CHARTED`.
        observed: The measured values, shape (bin, channel).
        expected: The values that the environment predicts, shape (bin, channel).
        residual: The measured less the expected values, shape (bin, channel).
        half_width: Half the width of the interval, shape (bin, channel).
        environment: The environment channels' readings, shape (bin, environment channel).
        environment_units: The unit of each environment channel.
    """

    timeline: Timeline
    level: float
    table: pd.DataFrame
    observed: pd.DataFrame
    expected: pd.DataFrame
    residual: pd.DataFrame
    half_width: pd.DataFrame
    environment: pd.DataFrame
    environment_units: dict[str, str]


@dataclass(frozen=True)
class GeometryView:
    """The mesh on which events are drawn.

    Attributes:
        labels: The points' names, shape (point,).
        positions: The points' coordinates, shape (point, 3), or None if the source has none.
        cells: Point indices of the triangles of its surfaces, shape (cell, 3).
        gauges: Columns `x`, `y` and `z`, by channel.
        length_unit: The unit of the coordinates, or "" if it is not known.
        segments: Point indices of the segments of its members, shape (segment, 2).
    """

    labels: np.ndarray
    positions: np.ndarray | None
    cells: np.ndarray
    gauges: pd.DataFrame
    length_unit: str = ""
    segments: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))

    def compute_marker_positions(self) -> np.ndarray:
        """Return each point's position, moved along its member if it is an end, since several ends share a joint."""
        assert self.positions is not None
        positions = self.positions.astype(float)
        points, neighbours = np.concatenate([self.segments, self.segments[:, ::-1]]).T
        is_end = np.bincount(points)[points] == 1
        points, neighbours = points[is_end], neighbours[is_end]
        positions[points] += MARKER_OFFSET_FRACTION * (positions[neighbours] - positions[points])
        return positions


@dataclass(frozen=True)
class FrameView:
    """A frame whose `geometry` has the chosen gauges in order of rank, and the `values` that colour its points."""

    geometry: GeometryView
    values: np.ndarray
    title: str


@dataclass(frozen=True)
class EventView:
    """One field at every point, in the frame of a peak.

    Attributes:
        peak: The event's peak.
        field: The field's name.
        units: The field's unit.
        mean: The posterior mean, shape (point,). It is NaN where the field is not defined.
        std: The posterior standard deviation, shape (point,).
        hotspot_index: The index of the hot spot's point.
    """

    peak: Peak
    field: str
    units: str
    mean: np.ndarray
    std: np.ndarray
    hotspot_index: int


@dataclass(frozen=True)
class StructureView:
    """Everything on a structure's page. A part that is None or empty is omitted from the page.

    Attributes:
        findings: The assessment of the period.
        timezone: The zone in which times are shown. None means UTC.
        problems: The errors of each stage's last run.
        provenance: The model, settings and windows behind the page, as text by label.
        gauges: The data quality of the channels.
        regimes: The traffic regimes.
        envelope: The hot spots' series.
        close_ups: By hot spot, the frames around its peak: `mean`, `lower`, `upper`, `sustained` if it is stored
            and, at a check gauge, `measured`.
        geometry: The mesh for the maps.
        events: The fields for the maps.
        warnings: The ingest warnings of the period, such as conflicts between files.
        trends: The slow response of the channels.
        fleet_file_name: The name of the fleet file, for the commands on the page.
        vibration: The tracked modes and the vibration levels.
        evidence: The evidence of the alarms that are charted, by episode ID.
        written_ns: The time of writing, from which the page shows its age. None omits both.
        is_chosen_period: Whether the page is of a period that was asked for, and so not of the present.
    """

    findings: Findings
    timezone: str | None = None
    problems: list[str] = field(default_factory=list)
    provenance: dict[str, str] = field(default_factory=dict)
    gauges: GaugesView | None = None
    regimes: RegimesView | None = None
    envelope: EnvelopeView | None = None
    close_ups: dict[str, pd.DataFrame] = field(default_factory=dict)
    geometry: GeometryView | None = None
    events: list[EventView] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    trends: TrendsView | None = None
    fleet_file_name: str = "fleet.yaml"
    vibration: VibrationView | None = None
    evidence: dict[str, AlarmEvidence] = field(default_factory=dict)
    written_ns: int | None = None
    is_chosen_period: bool = False
