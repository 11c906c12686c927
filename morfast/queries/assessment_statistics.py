"""The statistics of an assessed window, which can be merged over any period, and their stored form."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from morfast.assessment.damage_blocks import DamageBlocks
from morfast.assessment.fatigue import RainflowAccumulator, stack_padded
from morfast.assessment.limits import Limit, UtilisationIntervals
from morfast.assessment.peaks import PeakCandidates
from morfast.settings.thermal import ThermalSettings

FATIGUE_VARIABLES = ("damage", "cycles", "residue")
"""The stored variables that `read_rainflow_accumulators` needs, in the order of the accumulator's fields."""
BLOCK_VARIABLES = ("block_start", "block_frames", "block_damage")
"""The stored variables that `read_damage_blocks` needs, in the order of the fields of `DamageBlocks`."""


@dataclass(frozen=True)
class AssessmentStatistics:
    """The mergeable statistics of one window, or of part of one.

    Attributes:
        peaks: The largest minutes of each hot spot.
        check_coverage: The coverage statistics of the check gauges, shape (check, frames, sum).
        leave_one_out_coverage: The same for each sensor predicted from the others, shape (sensor, frames, sum).
        limit_intervals: For each limit that can be evaluated, first one interval for the whole window, and then the
            intervals in which the limit may have been exceeded.
        rainflow_accumulators: The rainflow count of each fatigue detail and damage-equivalent load.
        damage_blocks: Their damage by block, if the structure has `fatigue` settings.
    """

    peaks: PeakCandidates
    check_coverage: NDArray[np.float64]
    leave_one_out_coverage: NDArray[np.float64]
    limit_intervals: list[UtilisationIntervals]
    rainflow_accumulators: list[RainflowAccumulator]
    damage_blocks: DamageBlocks | None = None

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Read the statistics from a window of the `assessment` series."""
        arrays = {name: variable.values for name, variable in dataset.variables.items()}
        limit_intervals = []
        for start, end in pairwise(accumulate(dataset.attrs["stretches"], initial=0)):
            rows = slice(start, end)
            limit_intervals.append(
                UtilisationIntervals(
                    arrays["limit_times"][rows], arrays["limit_estimate"][rows], arrays["limit_utilisation"][rows]
                )
            )
        return cls(
            peaks=PeakCandidates(arrays["peak_time"], arrays["peak"]),
            check_coverage=arrays["checks"],
            leave_one_out_coverage=arrays["leave_one_out"],
            limit_intervals=limit_intervals,
            rainflow_accumulators=read_rainflow_accumulators(dataset),
            damage_blocks=read_damage_blocks(dataset),
        )

    def to_dataset(self) -> xr.Dataset:
        """Return the stored form, in which the intervals of all limits are concatenated along one dimension."""
        variables: dict[str, tuple[tuple[str, ...], NDArray]] = {
            "peak": (("rank", "hotspot", "estimate"), self.peaks.estimate),
            "peak_time": (("rank", "hotspot"), self.peaks.time),
            "checks": (("check", "frames", "sum"), self.check_coverage),
            "leave_one_out": (("sensor", "frames", "sum"), self.leave_one_out_coverage),
        }
        if self.limit_intervals:
            intervals = UtilisationIntervals.concatenate(self.limit_intervals)
            variables["limit_times"] = (("stretch", "instant"), intervals.times)
            variables["limit_estimate"] = (("stretch", "estimate"), intervals.estimate)
            variables["limit_utilisation"] = (("stretch", "path"), intervals.utilisation)
        if accumulators := self.rainflow_accumulators:
            variables["damage"] = (("detail", "path", "power"), stack_padded([each.damage for each in accumulators]))
            variables["cycles"] = (("detail", "range"), stack_padded([each.cycles for each in accumulators]))
            variables["residue"] = (("detail", "path", "turn"), stack_padded([each.residue for each in accumulators]))
        if blocks := self.damage_blocks:
            variables["block_start"] = (("block",), blocks.starts_ns)
            variables["block_frames"] = (("block",), blocks.frame_counts)
            variables["block_damage"] = (("block", "detail", "path"), blocks.damage)
        interval_counts = [len(intervals.times) for intervals in self.limit_intervals]
        return xr.Dataset(variables, attrs={"stretches": interval_counts})


def read_rainflow_accumulators(dataset: xr.Dataset) -> list[RainflowAccumulator]:
    """Read the rainflow count of each fatigue detail from a window of the `assessment` series."""
    arrays = [dataset.variables[name].values for name in FATIGUE_VARIABLES if name in dataset.variables]
    return [RainflowAccumulator(damage, cycles, residue) for damage, cycles, residue in zip(*arrays, strict=True)]


def read_damage_blocks(dataset: xr.Dataset) -> DamageBlocks | None:
    """Read the damage by block from a window of the `assessment` series, or return None if it has none."""
    arrays = [dataset.variables[name].values for name in BLOCK_VARIABLES if name in dataset.variables]
    return DamageBlocks(*arrays) if arrays else None


def list_limits(hotspot_table: pd.DataFrame, thermal: ThermalSettings | None = None) -> list[Limit]:
    """List the limits of the hot spots that have one, in the order of the table.

    Args:
        hotspot_table: The hot spots.
        thermal: The structure's thermal load cases. With them the assessed load includes the thermal stress, so the
            limits have a thermal allowance of zero.
    """
    if thermal is not None:
        hotspot_table = hotspot_table.assign(thermal=0.0)
    rows = hotspot_table[hotspot_table.limit_on != ""].itertuples()
    return [
        Limit(row.Index, row.units, row.lower_limit, row.upper_limit, row.limit_on, row.permanent, row.thermal)
        for row in rows
    ]


def list_evaluable_limits(hotspot_table: pd.DataFrame, thermal: ThermalSettings | None = None) -> list[Limit]:
    """List the results of `list_limits` for `hotspot_table` and `thermal` that can be evaluated."""
    return [limit for limit in list_limits(hotspot_table, thermal) if limit.is_evaluable]
