"""The time series of a structure's charts, reduced one window or tile at a time into a bounded number of bins."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from morfast.context import StructureContext
from morfast.periods import MINUTE, Period
from morfast.queries.aggregates import chart_sources
from morfast.queries.aggregates.binned_rows import RowBinner
from morfast.report.timeline import Timeline, extend_to_end, merge_intervals
from morfast.report.view_models import MAX_CHARTED, EnvelopeView, GaugesView, RegimesView
from morfast.signals.flags import FLAG_NAMES
from morfast.signals.units import is_temperature_unit
from morfast.store import Window
from morfast.store.series_metadata import ENVELOPE_BIN_COUNT, ConditionedMetadata, SeriesName

# These limits determine the size of a page, in which a value takes 2.7 bytes.
MAX_BIN_COUNT = 3000
MAX_ENVELOPE_CELL_COUNT = 150_000
MAX_GAUGE_BIN_COUNT = 400


class ChartSeriesLoader:
    """Loads the series of one period's charts onto a common time axis.

    Args:
        context: The structure.
        period: The period of the charts.
        windows: The conditioned windows that have frames in `period`, which determine the time axis up to its end.

    Attributes:
        intervals: The intervals of the time axis.
    """

    def __init__(self, context: StructureContext, period: Period, windows: Sequence[Window]) -> None:
        self._context = context
        self._period = period
        metadata = [ConditionedMetadata.from_window(window) for window in windows]
        self._step_ns = max(each.step_ns for each in metadata)
        self._window_width_ns = max(window.period.end - window.period.start for window in windows)
        covered_periods = [_expand_to_minutes(each.covered_period.clip_to(period)) for each in metadata]
        self.intervals = merge_intervals([*map(_expand_to_minutes, extend_to_end(covered_periods, period.end))])

    def load_envelope(self, hotspots: Sequence[str]) -> EnvelopeView | None:
        """Load the extremes in each bin of the first `MAX_CHARTED` of these hot spots, or None if there are none."""
        names = list(hotspots[:MAX_CHARTED])
        if not names:
            return None
        step_ns = max(self._step_ns, self._window_width_ns // ENVELOPE_BIN_COUNT)
        bin_count = min(MAX_BIN_COUNT, MAX_ENVELOPE_CELL_COUNT // len(names))
        timeline = Timeline.from_intervals(self.intervals, bin_count, step_ns)
        parts = chart_sources.create_envelope_source(self._context, step_ns).iter_rows(self._period, timeline)
        bins = RowBinner(timeline, (rows.select_labels(names) for rows in parts))
        tables = [*map(bins.get_table, chart_sources.ENVELOPE_STATISTICS.values()), bins.get_means("sustained")]
        return EnvelopeView(timeline, *(table.reindex(columns=names) for table in tables))

    def load_regimes(self) -> RegimesView | None:
        """Load the mean regime probabilities and adaptation in each bin, or None if none are stored."""
        timeline = Timeline.from_intervals(self.intervals, MAX_BIN_COUNT // 2, max(self._step_ns, MINUTE))
        bins = RowBinner(timeline, chart_sources.create_regimes_source(self._context).iter_rows(self._period, timeline))
        means = bins.get_means("value")
        regime_names = [name for name in means if name not in chart_sources.ADAPTATION_LABELS]
        minutes_by_regime = bins.get_table("value_sum")[regime_names].sum()
        if not minutes_by_regime.any():
            return None
        time_fractions = minutes_by_regime[minutes_by_regime > 0] / minutes_by_regime.sum()
        return RegimesView(timeline, means[regime_names], time_fractions, np.exp(means.log_scale), means.gate)

    def load_gauges(self, model_roles: Mapping[str, str]) -> GaugesView | None:
        """Load each channel's availability, baseline and flag counts, or None if none are stored.

        `model_roles` gives the role of each of the model's gauges, which are listed even if they were never logged.
        """
        timeline = Timeline.from_intervals(self.intervals, MAX_GAUGE_BIN_COUNT, max(self._step_ns, MINUTE))
        bins = RowBinner(timeline, chart_sources.create_gauges_source(self._context).iter_rows(self._period, timeline))
        flag_counts = pd.DataFrame({name: bins.get_table(f"{name}_count").sum() for name in sorted(FLAG_NAMES)})
        if flag_counts.empty:
            return None
        units = dict.fromkeys(model_roles, "") | bins.attributes["units"]
        roles = dict(model_roles)
        roles |= {name: self._get_environment_role(name, units[name]) for name in bins.attributes["is_environment"]}

        available_ns = bins.get_table("available_ns_sum").reindex(columns=list(units), fill_value=0)
        bin_durations_ns = timeline.compute_durations()
        default_role = "not used" if model_roles else "monitored"
        table = pd.DataFrame(
            {"role": [roles.get(name, default_role) for name in units], "units": units.values()}, units
        )
        table["availability"] = (available_ns.sum() / bin_durations_ns.sum()).clip(upper=1)
        table = table.join(flag_counts.reindex(table.index, fill_value=0).astype(int).add_prefix("flagged_"))
        availability = available_ns.div(bin_durations_ns, axis=0).clip(upper=1)
        mean_baseline = bins.get_means("baseline").reindex(columns=table.index)
        return GaugesView(timeline, table.sort_index(), availability, mean_baseline)

    def _get_environment_role(self, channel: str, units: str) -> str:
        """Return "temperature" for a thermometer, and "environment" for any other environment channel."""
        settings = self._context.settings.channels.get(channel)
        has_explicit_role = settings is not None and settings.role is not None and not settings.temperature
        return "environment" if (units or has_explicit_role) and not is_temperature_unit(units) else "temperature"


def list_covered_windows(context: StructureContext, period: Period) -> list[Window]:
    """List the conditioned windows of the structure `context` that have frames in `period`."""
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
    return [window for window in windows if ConditionedMetadata.from_window(window).covered_period.overlaps(period)]


def _expand_to_minutes(period: Period) -> Period:
    return Period(period.start - period.start % MINUTE, period.end + -period.end % MINUTE)
