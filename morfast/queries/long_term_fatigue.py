"""The stored damage of each block, binned by an environment channel and extrapolated to the long term."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.assessment.damage_blocks import BLOCK_NS
from morfast.assessment.fatigue import CycleCounter, FatigueExposure
from morfast.assessment.findings import LongTermFatigue
from morfast.assessment.long_term_fatigue import BinnedDamage, EnvironmentDistribution, extrapolate_to_long_term
from morfast.context import StructureContext
from morfast.periods import HOUR, MINUTE, Period
from morfast.queries.assessment_statistics import BLOCK_VARIABLES, read_damage_blocks
from morfast.queries.models import ModelVersion
from morfast.queries.period_statistics import list_record_windows
from morfast.queries.readings import get_times_ns
from morfast.settings.fatigue import FatigueSettings
from morfast.store.series_metadata import AssessmentMetadata, SeriesName

MAX_ENVIRONMENT_DISTANCE_NS = 3 * HOUR
"""A block takes the channel's nearest reading within one sampling step, and sea states come every three hours."""


class _DamageSums(NamedTuple):
    binned: list[BinnedDamage]  # One for each counter, of the blocks that have a reading of the channel.
    damage: np.ndarray  # (counter, path), of all blocks


def evaluate_long_term(
    context: StructureContext,
    model_version: ModelVersion,
    end_ns: int,
    records: Sequence[tuple[CycleCounter, FatigueExposure]],
) -> list[LongTermFatigue | None]:
    """Extrapolate the damage of the record to the long-term distribution of the `fatigue` settings.

    Args:
        context: The structure.
        model_version: The model whose results are used.
        end_ns: The end of the record.
        records: Each counter of the model's hot spots, with its exposure in that record.

    Returns:
        The result for each counter, or None for each if the structure has no `fatigue` settings.
    """
    settings = context.settings.fatigue
    if settings is None:
        return [None] * len(records)
    environment, units = _load_environment(context, settings.channel, end_ns)
    if environment.empty:
        reason = f"there are no readings of an environment channel {settings.channel}; check its name and its `role`"
        return [LongTermFatigue(settings.channel, units, not_evaluated=reason)] * len(records)

    distribution = _create_distribution(settings, units)
    sums = _sum_blocks(context, model_version, end_ns, environment, distribution)
    if sums is None:
        reason = "no window has been assessed with the `fatigue` settings"
        return [LongTermFatigue(settings.channel, units, not_evaluated=reason)] * len(records)
    results: list[LongTermFatigue | None] = []
    for (counter, record), binned, block_damage in zip(records, sums.binned, sums.damage, strict=True):
        spanning_damage = record.accumulator.close_residue(counter).damage[:, 0] - block_damage
        spanning_rates = np.maximum(spanning_damage, 0) / record.observed_ns
        results.append(
            extrapolate_to_long_term(distribution, binned, spanning_rates, counter.max_slope, context.settings.interval)
        )
    return results


def _create_distribution(settings: FatigueSettings, units: str) -> EnvironmentDistribution:
    match settings:
        case FatigueSettings(weibull=weibull) if weibull:
            edges = np.array(weibull.list_edges())
            weights = -np.diff(np.exp(-((edges / weibull.scale) ** weibull.shape)))
        case FatigueSettings(table=table) if table:
            edges = np.array(table.edges)
            weights = np.array(table.weights)
    return EnvironmentDistribution(
        settings.channel,
        units,
        edges,
        probabilities=weights / weights.sum(),
        min_observed_ns=settings.min_minutes * MINUTE,
        max_unobserved=settings.max_unobserved,
        load_exponent=settings.load_exponent,
    )


def _load_environment(context: StructureContext, channel: str, end_ns: int) -> tuple[pd.Series, str]:
    """Return an environment channel's readings before `end_ns`, indexed by nanoseconds, and its unit."""
    series = context.store.get_series(SeriesName.TRENDS)
    parts = []
    units = ""
    for window in series.list_windows(Period(end=end_ns)):
        rows = series.load_window(window, ["observed"])
        if "observed" in rows and channel in rows.indexes["channel"]:
            column = rows.sel(channel=channel)
            if column["is_environment"]:
                parts.append(pd.Series(column["observed"].values, get_times_ns(rows)).dropna())
                units = str(column["units"].item())
    return (pd.concat(parts).loc[: end_ns - 1] if parts else pd.Series()), units


def _sum_blocks(
    context: StructureContext,
    model_version: ModelVersion,
    end_ns: int,
    environment: pd.Series,
    distribution: EnvironmentDistribution,
) -> _DamageSums | None:
    """Sum the blocks that start before `end_ns`, one window at a time, or return None if there are none."""
    step_ns = np.median(np.diff(environment.index)) if len(environment) > 1 else 0
    tolerance_ns = int(np.clip(step_ns, BLOCK_NS, MAX_ENVIRONMENT_DISTANCE_NS))
    series = context.store.get_series(SeriesName.ASSESSMENT)
    total = None
    for window in list_record_windows(context, model_version, Period(end=end_ns)):
        blocks = read_damage_blocks(series.load_window(window, BLOCK_VARIABLES))
        if blocks is None:
            continue
        metadata = AssessmentMetadata.from_window(window)
        is_in_record = blocks.starts_ns < end_ns
        starts_ns = blocks.starts_ns[is_in_record]
        observed_ns = blocks.frame_counts[is_in_record] * (metadata.observed_ns // metadata.frame_count)
        paths = np.arange(context.settings.assessment.paths) % blocks.damage.shape[-1]
        damage = blocks.damage[is_in_record][..., paths]
        values = environment.reindex(starts_ns, method="nearest", tolerance=tolerance_ns).to_numpy()
        rows = np.flatnonzero(np.isfinite(values))
        bin_indices = distribution.find_bins(values[rows])
        binned = [
            BinnedDamage.from_blocks(starts_ns[rows], observed_ns[rows], item, bin_indices, distribution.bin_count)
            for item in damage[rows].swapaxes(0, 1)
        ]
        if total:
            binned = [earlier + later for earlier, later in zip(total.binned, binned, strict=True)]
        total = _DamageSums(binned, damage.sum(axis=0) + (total.damage if total else 0))
    return total
