"""The mapping from logger columns to gauges: each gauge's column over time, its calibration and its unit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.periods import ALWAYS, LATEST, Period, parse_time
from morfast.settings.channels import ChannelSettings
from morfast.signals.samples import ChannelSeries, find_period_indices
from morfast.signals.unit_changes import OTHER_UNITS_ATTRIBUTE, find_first_indices
from morfast.signals.units import (
    UnitConversion,
    get_conversion,
    is_known_unit,
    is_temperature_unit,
    is_uncalibrated_unit,
)

MAX_VALID_MAGNITUDE = 1e30
"""No gauge reads more. Loggers write larger numbers, or infinity, to mark an overflow."""
MIN_CELSIUS = -100
MAX_CELSIUS = 300
"""No structure is colder or hotter in service. A broken thermometer reads a code such as −127, 850 or −9999."""


@dataclass(frozen=True)
class ColumnAssignment:
    """The column that carries a gauge during `period`. The gauge's reading is gain × column + offset."""

    period: Period
    column: str
    gain: float | None
    offset: float


class CalibrationKey(NamedTuple):
    """A gauge, and the period in which it has one gain."""

    gauge: str
    period: Period


class ChannelMapping:
    """Converts logger columns to gauge readings, as the fleet file's `channels` section specifies.

    Args:
        channels: The settings by gauge name or glob pattern.
        timezone: The time zone of the change times that have no UTC offset. None means UTC.
        aliases: The name of a gauge by its other name, with or without the unit that its column's name ends in.
    """

    def __init__(
        self, channels: Mapping[str, ChannelSettings], timezone: str | None, aliases: Mapping[str, str] | None = None
    ) -> None:
        self.channels = channels
        self.timezone = timezone
        self._aliases = aliases or {}
        self._resolve_settings = cache(self._merge_settings)

    def resolve_units(self, columns: Mapping[str, str], period: Period = ALWAYS) -> dict[str, str]:
        """Resolve the unit of each gauge: the one in its settings, or else that of its first column in the period.

        Args:
            columns: The unit of each column that was logged in the period.
            period: The period in which a gauge must be connected.

        Returns:
            The unit by gauge name. It is an empty string where none is stated, or where a gain has calibrated the
            output of a transducer.
        """
        units = {}
        for gauge, assignments in self._assign_columns(columns).items():
            if active := next((item for item in assignments if item.period.overlaps(period)), None):
                logged_units = "" if _is_calibrated(active, columns[active.column]) else columns[active.column]
                units[gauge] = self._resolve_settings(gauge).units or logged_units or ""
        return units

    def list_columns(self, gauge: str, columns: Iterable[str], period: Period) -> list[str]:
        """List those of the logged `columns` that carry `gauge` at some time in `period`."""
        assignments = self._assign_columns(columns).get(gauge, [])
        return list(dict.fromkeys(item.column for item in assignments if item.period.overlaps(period)))

    def is_environment(self, gauge: str, units: str) -> bool:
        """Return whether a channel measures the environment and not the structure.

        Args:
            gauge: The channel name.
            units: The channel's unit. If its settings omit `role` and `temperature`, a thermometer is environment.
        """
        settings = self._resolve_settings(gauge)
        if settings.role is not None:
            return settings.role == "environment"
        return is_temperature_unit(units) if settings.temperature is None else settings.temperature

    def get_valid_range(self, gauge: str, units: str = "") -> tuple[float, float]:
        """Get the minimum and the maximum valid reading of `gauge`, whose default is narrower if `units` is thermal."""
        if stated_range := self._resolve_settings(gauge).range:
            return stated_range
        if not is_temperature_unit(units):
            return -MAX_VALID_MAGNITUDE, MAX_VALID_MAGNITUDE
        factor, offset = get_conversion("degC", units)
        # The readings may be differences of temperature, as kelvins often are, so the range covers both meanings.
        return factor * MIN_CELSIUS + min(offset, 0), factor * MAX_CELSIUS + max(offset, 0)

    def map_samples(self, logged: xr.Dataset, units: Mapping[str, str]) -> ChannelSeries:
        """Convert logger columns to calibrated gauge readings.

        Args:
            logged: One variable for each column, on the dimension `time`.
            units: The gauges to return, each with the unit to convert it to.

        Returns:
            The readings of those gauges that a column carries, sorted by name. A disconnected gauge reads NaN.

        Raises:
            InputError: If a column that has no gain is logged in a unit of another quantity than its gauge's.
        """
        time = logged["time"].values.view(np.int64)
        assignments_by_gauge = self._assign_columns(map(str, logged.data_vars))
        gauges = tuple(gauge for gauge in assignments_by_gauge if gauge in units)
        values = np.full((len(gauges), len(time)), np.nan)
        for gauge, readings in zip(gauges, values, strict=True):
            for assignment in assignments_by_gauge[gauge]:
                indices = find_period_indices(time, assignment.period)
                column = logged.variables[assignment.column]
                if indices.start == indices.stop:
                    continue
                # Two columns carry a gauge where its header has changed, and each is empty in the rows of the other.
                is_logged = len(assignments_by_gauge[gauge]) == 1 or ~np.isnan(column.values[indices])
                factor, offset = self._get_conversion(gauge, assignment, column.attrs.get("units"), units[gauge])
                np.multiply(column.values[indices], factor, out=readings[indices], where=is_logged)
                if offset:
                    np.add(readings[indices], offset, out=readings[indices], where=is_logged)
                for other_unit, other_indices in column.attrs.get(OTHER_UNITS_ATTRIBUTE, ()):
                    rows = other_indices[find_period_indices(time[other_indices], assignment.period)]
                    if len(rows):
                        factor, offset = self._get_conversion(gauge, assignment, other_unit, units[gauge])
                        readings[rows] = column.values[rows] * factor + offset
        return ChannelSeries(time, gauges, values)

    def find_calibrated_units(self, logged: xr.Dataset) -> dict[CalibrationKey, dict[str, int]]:
        """Find the logged units under each gain that applies to the numbers as logged, without a conversion.

        Args:
            logged: One variable for each column, on the dimension `time`.

        Returns:
            For each such gain, the time in nanoseconds of the first sample in each unit.
        """
        time = logged["time"].values.view(np.int64)
        starts_by_key: dict[CalibrationKey, dict[str, int]] = defaultdict(dict)
        for gauge, assignments in self._assign_columns(map(str, logged.data_vars)).items():
            for assignment in (item for item in assignments if item.gain is not None):
                indices = find_period_indices(time, assignment.period)
                for unit, index in find_first_indices(logged.variables[assignment.column], indices).items():
                    if self._resolve_settings(gauge).units or _is_calibrated(assignment, unit):
                        starts_by_key[CalibrationKey(gauge, assignment.period)][unit] = int(time[index])
        return starts_by_key

    def _get_conversion(
        self, gauge: str, assignment: ColumnAssignment, logged_units: str | None, gauge_units: str
    ) -> UnitConversion:
        """Get the conversion from a column to its gauge, including the calibration."""
        factor, offset = self._get_unit_conversion(gauge, assignment, logged_units, gauge_units)
        return UnitConversion((assignment.gain or 1.0) * factor, offset + assignment.offset)

    def _get_unit_conversion(
        self, gauge: str, assignment: ColumnAssignment, logged_units: str | None, gauge_units: str
    ) -> UnitConversion:
        """Get the conversion that a column needs besides its gain, or raise an InputError if it needs a gain."""
        # A gain together with a unit is a complete calibration into that unit, so it needs no conversion.
        has_calibration = assignment.gain is not None and self._resolve_settings(gauge).units
        # A text that is no unit, such as a logger's own abbreviation, is a label that `units` replaces.
        is_label = logged_units != gauge_units and not (is_known_unit(logged_units) and is_known_unit(gauge_units))
        if has_calibration or is_label or _is_calibrated(assignment, logged_units):
            return UnitConversion(factor=1.0, offset=0.0)
        try:
            return get_conversion(logged_units, gauge_units)
        except InputError:
            raise InputError(
                f"gauge {gauge}: the column {assignment.column} is logged in {logged_units}, which does not convert to "
                f"{gauge_units}; give it a `gain` and `units` under `channels`, or `gain: 1` if it is mislabelled"
            ) from None

    def _merge_settings(self, gauge: str) -> ChannelSettings:
        """Merge the settings of the patterns that match a gauge. Those under its exact name take precedence."""
        names = [*(alias for alias, name in self._aliases.items() if name == gauge), gauge]
        keys = [key for key in self.channels if key not in names and any(fnmatchcase(name, key) for name in names)]
        keys += [name for name in names if name in self.channels]
        merged_fields = {}
        for key in keys:
            settings = self.channels[key]
            merged_fields.update({name: getattr(settings, name) for name in settings.model_fields_set})
        return ChannelSettings.model_construct(**merged_fields)

    def _list_assignments(self, gauge: str) -> list[ColumnAssignment]:
        """List a gauge's assignments in time order, omitting the periods in which it is disconnected."""
        settings = self._resolve_settings(gauge)
        timed_changes = [(parse_time(change.start, self.timezone), change) for change in settings.changes]
        assignments = []
        current = ColumnAssignment(ALWAYS, settings.column or gauge, settings.gain, settings.offset)
        is_connected = True
        for start_ns, change in sorted(timed_changes, key=itemgetter(0)):
            if is_connected:
                assignments.append(replace(current, period=Period(current.period.start, start_ns)))
            changed_fields = change.model_dump(include={"column", "gain", "offset"}, exclude_none=True)
            current = replace(current, period=Period(start_ns, LATEST), **changed_fields)
            is_connected = change.connected
        if is_connected:
            assignments.append(current)
        return assignments

    def _assign_columns(self, columns: Iterable[str]) -> dict[str, list[ColumnAssignment]]:
        """Assign columns to gauges, sorted by name. An unassigned column is a gauge with the column's name."""
        columns_by_name = defaultdict(list)
        for column in columns:
            columns_by_name[self._aliases.get(column, column)].append(column)
        assigned_keys = [key for key, settings in self.channels.items() if settings.column or settings.changes]
        assigned_gauges = [self._aliases.get(key, key) for key in assigned_keys]
        explicit = {gauge: self._list_assignments(gauge) for gauge in assigned_gauges}
        implicit = {name: self._list_assignments(name) for name in columns_by_name.keys() - explicit.keys()}
        for assignments in explicit.values():
            for assignment in assignments:
                if assignment.column in implicit:
                    implicit[assignment.column] = _subtract_period(implicit[assignment.column], assignment.period)

        assignments_by_gauge = {}
        for gauge, assignments in sorted((implicit | explicit).items()):
            logged_assignments = [
                replace(assignment, column=column)
                for assignment in assignments
                for column in columns_by_name.get(assignment.column, ())
            ]
            if logged_assignments:
                assignments_by_gauge[gauge] = logged_assignments
        return assignments_by_gauge


def _is_calibrated(assignment: ColumnAssignment, logged_units: str | None) -> bool:
    """Return whether a gain turns a transducer's output into a physical quantity. A gain of −1 only reverses it."""
    return assignment.gain not in (None, -1) and is_uncalibrated_unit(logged_units)


def _subtract_period(assignments: list[ColumnAssignment], excluded: Period) -> list[ColumnAssignment]:
    """Return the parts of the assignments that lie before or after `excluded`."""
    remaining = []
    for assignment in assignments:
        for complement in (Period(end=excluded.start), Period(start=excluded.end)):
            period = assignment.period.clip_to(complement)
            if period.start < period.end:
                remaining.append(replace(assignment, period=period))
    return remaining
