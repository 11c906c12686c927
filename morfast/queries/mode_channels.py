"""Which channels modes are identified from, and their units."""

import re
from collections.abc import Mapping
from contextlib import suppress

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.io.tables.reader import read_table
from morfast.periods import ALWAYS, Period
from morfast.queries.channel_names import create_channel_mapping
from morfast.settings.fleet import StructureSettings
from morfast.settings.trends import is_channel_match
from morfast.signals.units import is_convertible_unit, is_stated_unit

ACCELERATION_UNIT = "m/s^2"
"""Accelerations are stored in this unit, whatever they were logged in."""

# Every unit of acceleration matches, and few others do, so most structures need not import pint.
_POSSIBLE_ACCELERATION = re.compile(r"g\b|gal|grav|g_?[0n]|s.*[2²]|s.*s\b", re.IGNORECASE)


class ModeChannels:
    """Selects channels by the `modes` settings.

    Attributes:
        mapping: The structure's mapping from columns to channels.
    """

    def __init__(self, context: StructureContext) -> None:
        self.mapping = create_channel_mapping(context)
        self._settings = context.settings.modes
        self._table_units = read_accelerometer_units(context.settings)

    def select_channels(self, columns: Mapping[str, str], period: Period = ALWAYS) -> dict[str, str]:
        """Return the unit of each selected channel. One that is logged with none has that of the sensors table.

        Args:
            columns: The unit of each logged column.
            period: The period in which a channel must be connected.
        """
        selected = {}
        for channel, unit in self.mapping.resolve_units(columns, period).items():
            if self._settings.channels is not None:
                is_selected = any(is_channel_match(channel, pattern) for pattern in self._settings.channels)
            else:
                is_accelerometer = channel in self._table_units or is_acceleration_unit(unit)
                is_selected = is_accelerometer and not self.mapping.is_environment(channel, unit)
            if is_selected and not any(is_channel_match(channel, pattern) for pattern in self._settings.exclude):
                selected[channel] = unit if is_stated_unit(unit) else self._table_units.get(channel, "")
        return selected


def is_acceleration_unit(unit: str) -> bool:
    """Return whether `unit` is a known unit of acceleration."""
    return bool(_POSSIBLE_ACCELERATION.search(unit)) and is_convertible_unit(unit, ACCELERATION_UNIT)


def read_accelerometer_units(settings: StructureSettings) -> dict[str, str]:
    """Read the unit, or "" if none is stated, of each gauge that the sensors table describes as an accelerometer."""
    if not settings.sensors:
        return {}
    columns = ["channel", "field", "unit"]
    # The train stage reports a table that cannot be read.
    with suppress(InputError):
        table = read_table(settings.sensors, columns, [*columns, "units"], encoding=settings.encoding)
        table = table if "unit" in table else table.rename(columns={"units": "unit"})
        rows = table.reindex(columns=columns, fill_value="").fillna("").to_numpy()
        return {
            channel: unit
            for channel, field, unit in rows
            if is_acceleration_unit(unit) or (not unit and field.startswith("acceleration_"))
        }
    return {}
