"""The part that each channel plays in the trends, according to the fleet file."""

from collections.abc import Iterable, Mapping
from functools import cache

from morfast.context import StructureContext
from morfast.names import is_mode_name
from morfast.periods import parse_time
from morfast.queries.channel_names import create_channel_mapping
from morfast.settings.trends import is_channel_match, resolve_patterns
from morfast.signals.units import get_conversion, is_temperature_unit
from morfast.trends.environment import CelsiusScale


class ChannelRoles:
    """Classifies channels by name and unit. The answers are cached, because each window asks for every channel."""

    def __init__(self, context: StructureContext) -> None:
        self._settings = context.settings
        self._is_excluded = cache(context.settings.trends.is_excluded)
        self._get_zero_times_ns = cache(self._find_zero_times_ns)
        self.is_environment = cache(create_channel_mapping(context).is_environment)

    def select_structural(self, units: Mapping[str, str]) -> list[str]:
        """Select the channels that are modelled, given the unit of each."""
        return [
            name for name, unit in units.items() if not (self.is_environment(name, unit) or self._is_excluded(name))
        ]

    def select_environment(self, units: Mapping[str, str]) -> list[str]:
        """Select the channels that may explain the others, given the unit of each."""
        return [name for name, unit in units.items() if self.is_environment(name, unit) and not self._is_excluded(name)]

    def get_thermometers(self, units: Mapping[str, str]) -> dict[str, CelsiusScale]:
        """Return the scale of each thermometer. One that is stated as such but has no such unit reads Celsius."""
        channels = self._settings.channels
        stated = {pattern: item.temperature for pattern, item in channels.items() if item.temperature is not None}
        is_stated = resolve_patterns(stated, units)
        thermometers = {}
        for name in self.select_environment(units):
            if is_temperature_unit(units[name]):
                conversion = get_conversion(units[name], "degC")
                thermometers[name] = CelsiusScale(conversion.factor, conversion.offset)
            elif is_stated.get(name):
                thermometers[name] = CelsiusScale()
        return thermometers

    def list_zero_times_ns(self, channels: Iterable[str]) -> dict[str, list[int]]:
        """Return the stated times at which a gauge was changed or the logger re-zeroed, for the channels with any."""
        return {channel: times_ns for channel in channels if (times_ns := self._get_zero_times_ns(channel))}

    def _find_zero_times_ns(self, channel: str) -> list[int]:
        # A frequency has no zero that a new gauge could change.
        if is_mode_name(channel):
            return []
        settings = self._settings
        times_ns = set(settings.conditioning.list_rezero_times_ns(settings.timezone))
        for pattern, item in settings.channels.items():
            if item.changes and is_channel_match(channel, pattern):
                times_ns |= {parse_time(change.start, settings.timezone) for change in item.changes if change.connected}
        return sorted(times_ns)
