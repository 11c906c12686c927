"""The results of assessing one structure over one period. The field names are public, and reports export them.

Timestamps are nanoseconds since 1970, UTC. None means "not evaluated", and never zero or "passed".
"""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from morfast.assessment.health_findings import HealthAssessment
from morfast.assessment.mode_findings import TrackedMode
from morfast.assessment.verdict import CheckResult, Episode, ReasonKind, Status
from morfast.periods import Period

EN_CURVE_NAME = "EN 1993-1-9"


@dataclass(frozen=True)
class Reason:
    """One cause of a status.

    Attributes:
        status: The action that this cause requires.
        kind: The check that raised it.
        key: An identifier of the cause that is the same in every run.
        text: The explanation for the user.
    """

    status: Status
    kind: ReasonKind
    key: str
    text: str


@dataclass(frozen=True)
class DataFreshness:
    """The recency and completeness of the data.

    Attributes:
        last_frame: The timestamp of the latest frame, or None if there are no readings.
        stale: Whether the latest frame is too old.
        availability: The fraction of the period that has estimates from at least one gauge.
        frames: The number of assessed frames.
        provisional: Whether later readings may still change the estimates.
    """

    last_frame: int | None = None
    stale: bool = True
    availability: float = 0.0
    frames: int = 0
    provisional: bool = False


@dataclass(frozen=True)
class PredictionScore:
    """The accuracy and calibration of predictions of gauge readings.

    Attributes:
        samples: The number of readings compared.
        error: The norm of the prediction errors over the norm of the readings.
        coverage: The fraction of the readings inside the central interval of each level.
        loaded_coverage: The coverage at `CoverageAssessment.level` in the tenth of the frames with the largest
            predictions.
        loaded_error: `error` in the tenth of the frames with the largest predictions.
    """

    samples: int
    error: float
    coverage: dict[float, float]
    loaded_coverage: float | None = None
    loaded_error: float | None = None


@dataclass(frozen=True)
class GaugeComparison:
    """The prediction scores of a set of gauges.

    Attributes:
        overall: The score over all gauges and days.
        gauges: The score of each gauge.
        days: The score of each UTC day, by ISO date.
    """

    overall: PredictionScore
    gauges: dict[str, PredictionScore]
    days: dict[str, PredictionScore]


@dataclass(frozen=True)
class CoverageAssessment:
    """The calibration of the credible intervals on this structure.

    Attributes:
        level: The nominal coverage of the interval that the verdict refers to.
        verdict: The outcome of comparing the observed coverage with `level`.
        text: The explanation for the user.
        checks: The scores at the check gauges, which the model does not read.
        leave_one_out: The scores at each sensor, predicted from the other sensors.
    """

    level: float = 0.9
    verdict: Literal["holds", "too wide", "fails", "not evaluated"] = "not evaluated"
    text: str = "No readings to compare the intervals with."
    checks: GaugeComparison | None = None
    leave_one_out: GaugeComparison | None = None


@dataclass(frozen=True)
class Peak:
    """A hot spot's posterior mean and credible interval, in `units`, in the frame at `time`."""

    hotspot: str
    units: str
    time: int
    mean: float
    lower: float
    upper: float


@dataclass(frozen=True)
class CredibleInterval:
    """The median and the central interval, at `CoverageAssessment.level`, of a quantity over the posterior paths."""

    median: float
    lower: float
    upper: float

    @classmethod
    def from_samples(cls, values: np.ndarray, level: float) -> Self:
        """Estimate the interval from the value of the quantity on each path.

        Args:
            values: The samples, shape (path,).
            level: The nominal coverage, from 0 to 1.

        Returns:
            The median and the central interval.
        """
        # A new value is below the k-th smallest of n with probability k / (n + 1): the Weibull plotting position.
        median, lower, upper = np.quantile(values, [0.5, (1 - level) / 2, (1 + level) / 2], method="weibull").tolist()
        return cls(median, lower, upper)

    def widen_logarithmically(self, half_width: float) -> Self:
        """Add an independent error, of `half_width` in the natural logarithm, in quadrature. The median is positive."""
        with np.errstate(divide="ignore"):
            half_widths = np.log(np.array([self.lower, self.upper]) / self.median)
        lower_factor, upper_factor = np.exp(np.hypot(half_widths, half_width)).tolist()
        return type(self)(self.median, self.median / lower_factor, self.median * upper_factor)


@dataclass(frozen=True)
class LimitCheck:
    """The check of one hot spot against its limit.

    Attributes:
        hotspot: The hot spot.
        units: The unit of `limit`.
        limit: The governing limit, which is the lower or the upper one.
        load: Whether the limit applies to the live load or to the total load.
        utilisation: The period's extreme over the limit. On total load it includes the allowances. Beside
            `not_evaluated` it is a lower bound.
        probability: The posterior probability that the limit was exceeded.
        not_evaluated: The reason why the limit was not evaluated, or None if it was.
    """

    hotspot: str
    units: str
    limit: float
    load: Literal["live", "total"]
    utilisation: CredibleInterval | None = None
    probability: float | None = None
    not_evaluated: str | None = None


@dataclass(frozen=True)
class Exceedance:
    """Consecutive minutes in which a limit may have been exceeded.

    Attributes:
        period: The minutes.
        peak: The estimate with the highest utilisation.
        limit: The governing limit.
        probability: The posterior probability that the limit was exceeded.
    """

    period: Period
    peak: Peak
    limit: float
    probability: float


@dataclass(frozen=True)
class EnvironmentBin:
    """A range of an environment channel, from `lower` to `upper` in its unit.

    Attributes:
        probability: The long-term probability of the range.
        observed_hours: The time in the record that has estimates, with the channel in the range.
        annual_damage: The damage in a year spent in the range, without the cycles that last over ten minutes.
        is_extrapolated: Whether `observed_hours` is too short, so that other bins decide `annual_damage`.
    """

    lower: float
    upper: float
    probability: float
    observed_hours: float
    annual_damage: float
    is_extrapolated: bool


@dataclass(frozen=True)
class LongTermFatigue:
    """The damage under the long-term distribution of the environment `channel`, whose unit is `units`.

    Attributes:
        bins: The damage rate in each range of the channel.
        unobserved_probability: The total probability of the extrapolated bins.
        annual_damage: The damage in a year. Its interval spans the assumptions for the extrapolated bins.
        observed_annual_damage: The part of it that arises in the other bins.
        remaining_years: The remaining life at the rate of `annual_damage`.
        not_evaluated: The reason why there is no remaining life, or None if there is one.
    """

    channel: str
    units: str
    bins: list[EnvironmentBin] = field(default_factory=list)
    unobserved_probability: float = 1.0
    annual_damage: CredibleInterval | None = None
    observed_annual_damage: CredibleInterval | None = None
    remaining_years: CredibleInterval | None = None
    not_evaluated: str | None = None


@dataclass(frozen=True)
class EquivalentLoad:
    """The constant range, in `units`, whose cycles do the same damage at `hotspot` as the counted ones.

    Attributes:
        slope: The inverse slope of the S-N curve.
        cycles: The reference number of cycles in the period.
        frequency: That number per second.
        load: The range in the period, corrected for gaps.
        long_term_load: The range at the same frequency under the long-term distribution, if that was evaluated.
    """

    hotspot: str
    units: str
    slope: float
    cycles: float
    frequency: float
    load: CredibleInterval
    long_term_load: CredibleInterval | None = None


@dataclass(frozen=True)
class FatigueAssessment:
    """The Palmgren-Miner damage at one hot spot, corrected for gaps in the data.

    Attributes:
        hotspot: The hot spot.
        category: The detail category: the range in MPa that the S-N curve allows for two million cycles.
        partial_factor: The partial factor on fatigue strength.
        damage: The damage in the period.
        observed: The fraction of the period that has data.
        total_damage: The prior damage plus the damage from the start of the record to the end of the period.
        remaining_years: The remaining life at the record's mean rate. It is infinite if no range exceeds the cut-off.
        range_edges: The edges of the stress-range histogram in MPa, one more than `cycles`.
        cycles: The cycle count in each bin of the histogram, averaged over the paths.
        not_evaluated: The reason why fatigue was not evaluated, or None if it was.
        curve: The name of the S-N curve.
        design_factor: The design fatigue factor, which every damage includes.
        long_term: The extrapolation by an environment channel, if the structure has `fatigue` settings.
    """

    hotspot: str
    category: float
    partial_factor: float
    damage: CredibleInterval | None = None
    observed: float = 0.0
    total_damage: CredibleInterval | None = None
    remaining_years: CredibleInterval | None = None
    range_edges: list[float] = field(default_factory=list)
    cycles: list[float] = field(default_factory=list)
    not_evaluated: str | None = None
    curve: str = EN_CURVE_NAME
    design_factor: float = 1.0
    long_term: LongTermFatigue | None = None

    @property
    def governing_years(self) -> CredibleInterval | None:
        """The remaining life under the long-term distribution if there is one, and else at the record's rate."""
        return (self.long_term and self.long_term.remaining_years) or self.remaining_years


@dataclass(frozen=True)
class PeriodComparison:
    """A comparison of the latest period with the one before it.

    Attributes:
        previous: The preceding period.
        status: The status in that period.
        text: The explanation for the user.
        peak_ratio: The size of the latest period's largest event over the preceding period's peak at that hot spot.
    """

    previous: Period
    status: Status
    text: str
    peak_ratio: float | None = None


@dataclass(frozen=True)
class Findings:
    """The assessment of one structure over one period.

    Attributes:
        structure: The structure's name.
        period: The assessed period, or None if there is no data at all.
        reasons: The causes of the status, most urgent first.
        change: The comparison with the preceding period.
        freshness: The recency and completeness of the data.
        health: The gauge faults and structural alarms.
        trust: The calibration of the credible intervals.
        peaks: Each hot spot's frame of largest magnitude.
        events: The structure's largest events, largest first, each at the hot spot where it is most prominent.
        limits: The limit checks, most critical first.
        exceedances: The intervals in which a limit may have been exceeded.
        fatigue: The damage at each fatigue detail.
        checks: The outcome of each check that applies to the structure.
        alarms: The episodes in the period, and the earlier ones that still await acknowledgement.
        equivalent_loads: The damage-equivalent load of each hot spot that asks for one.
        modes: The tracked modes at the end of the period, beside those of a `modes` source.
    """

    structure: str
    period: Period | None = None
    reasons: list[Reason] = field(default_factory=list)
    change: PeriodComparison | None = None
    freshness: DataFreshness = DataFreshness()
    health: HealthAssessment = field(default_factory=HealthAssessment)
    trust: CoverageAssessment = CoverageAssessment()
    peaks: list[Peak] = field(default_factory=list)
    events: list[Peak] = field(default_factory=list)
    limits: list[LimitCheck] = field(default_factory=list)
    exceedances: list[Exceedance] = field(default_factory=list)
    fatigue: list[FatigueAssessment] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    alarms: list[Episode] = field(default_factory=list)
    equivalent_loads: list[EquivalentLoad] = field(default_factory=list)
    modes: list[TrackedMode] = field(default_factory=list)

    @property
    def status(self) -> Status:
        """The most urgent status among the reasons."""
        statuses = [reason.status for reason in self.reasons]
        return min(statuses, key=lambda status: status.rank, default=Status.NOT_EVALUATED)

    @property
    def urgency(self) -> tuple[int, float]:
        """The sort key for a fleet: by required action, and then by descending utilisation."""
        utilisations = [check.utilisation.median for check in self.limits if check.utilisation]
        return self.status.rank, -max(utilisations, default=0.0)
