"""The health of a structure and its gauges. The field names are public, and reports export them.

Timestamps are nanoseconds since 1970, UTC.
"""

from dataclasses import dataclass, field
from typing import Literal

from morfast.periods import Period


@dataclass(frozen=True)
class GaugeFault:
    """A period in which a gauge is faulty, and is excluded from the estimates.

    Attributes:
        channel: The gauge.
        kind: The type of fault. A "drift" is detectable only over hours, and is reported but not excluded.
        period: The duration of the fault.
        ongoing: Whether the fault persists at the end of the data.
        gain: The gauge's reading over its expected reading, for a "gain" or a "drift".
        onset: The estimated time at which the fault began. `period` may start earlier, as a precaution.
        raised: The time at which the evidence sufficed.
        test_statistic: The z-score of a "gain" or a "drift", or the factor by which "noise" has grown.
        may_be_structural: Whether damage beside the gauge could have caused all of it, and no repair ended it.
    """

    channel: str
    kind: Literal["gain", "noise", "silent", "drift"]
    period: Period
    ongoing: bool
    gain: float | None = None
    onset: int | None = None
    raised: int | None = None
    test_statistic: float | None = None
    may_be_structural: bool = False


@dataclass(frozen=True)
class CommonFault:
    """A period in which all gauges are faulty together, so that they still agree with each other.

    Attributes:
        kind: They give only noise ("no response"), their signal and noise have changed by one factor ("gain"), their
            sign is "reversed", or passages are as frequent as before but all smaller ("weak response").
        period: The duration of the fault.
        ongoing: Whether the fault persists at the end of the data.
        raised: The time at which the evidence sufficed.
        gain: The readings over the expected readings, or None if there is no response.
    """

    kind: Literal["no response", "gain", "reversed", "weak response"]
    period: Period
    ongoing: bool
    raised: int
    gain: float | None = None


@dataclass(frozen=True)
class StructuralAlarm:
    """A change in the response that neither traffic nor a single gauge explains.

    Attributes:
        period: The duration of the change.
        ongoing: Whether the change persists at the end of the data.
        changes: The part of each gauge's relative change that no other loading could cause, most significant first.
        location: The mean coordinates of those gauges.
        raised: The time at which the evidence sufficed.
        z_score: The size of the change at that time, in standard errors.
        magnitude: The largest relative change of a member.
        erratic_gauges: The gauges that have ceased to follow the others during the change, as on a cracked member.
    """

    period: Period
    ongoing: bool
    changes: dict[str, float]
    location: dict[str, float]
    raised: int | None = None
    z_score: float | None = None
    magnitude: float | None = None
    erratic_gauges: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HealthAssessment:
    """The health of the gauges and of the structure, relative to the reference period.

    Attributes:
        reference: The reference period.
        not_evaluated: The reason why health was not evaluated, or None if it was.
        gauge_faults: The faults of single gauges.
        structural_alarms: The changes of the structure.
        load_ratio: The period's RMS response over the reference period's. It measures traffic, and raises no alarm.
        gauge_alarms: The faults that are alarms: brief dropouts are omitted, and recurring faults are merged.
        common_faults: The faults of all gauges together.
        gain_not_evaluated: The reason why a common change of gain cannot be ruled out, or None if it can.
        has_marginal_change: Whether the period shows a change that is significant, but too little so for an alarm.
        untested_gauges: The gauges that read but could not be compared with the reference period.
        detectable_changes: By gauge, the smallest relative change of the member around it that would be detected.
        detectable_gain_changes: By gauge, the smallest relative change of its own gain that would be detected.
        has_noise_floor: Whether the noise floor could be measured, which shows a smaller change of all gains.
        has_separate_passages: Whether the loads are separate passages, whose size shows a fall of all gains.
    """

    reference: Period | None = None
    not_evaluated: str | None = "there is no reference period yet"
    gauge_faults: list[GaugeFault] = field(default_factory=list)
    structural_alarms: list[StructuralAlarm] = field(default_factory=list)
    load_ratio: float | None = None
    gauge_alarms: list[GaugeFault] = field(default_factory=list)
    common_faults: list[CommonFault] = field(default_factory=list)
    gain_not_evaluated: str | None = None
    has_marginal_change: bool = False
    untested_gauges: list[str] = field(default_factory=list)
    detectable_changes: dict[str, float] = field(default_factory=dict)
    detectable_gain_changes: dict[str, float] = field(default_factory=dict)
    has_noise_floor: bool = False
    has_separate_passages: bool = False
