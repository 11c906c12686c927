"""The other names that a logger's column answers to: "S40" for "S40 [microstrain]", and any that looks the same."""

from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.files import read_file_signature
from morfast.io.tables.reader import read_table
from morfast.names import normalise_glyphs
from morfast.periods import ALWAYS, Period
from morfast.settings.fleet import StructureSettings
from morfast.signals.channel_mapping import ChannelMapping
from morfast.store import Window
from morfast.store.readings.rate_tables import find_reading_windows
from morfast.store.readings.segment_metadata import map_segments_by_channels
from morfast.store.readings.window_format import read_segment_channels
from morfast.store.structure import RawSeries
from morfast.unit_names import find_short_names

MAX_CACHED_TABLES = 256

_columns_by_header: dict[tuple[str, str], list[str]] = {}
"""The names of a file's columns, by store and by their fingerprint."""


def create_channel_mapping(context: StructureContext) -> ChannelMapping:
    """Create the mapping from a structure's logged columns to its gauges."""
    return ChannelMapping(context.settings.channels, context.settings.timezone, find_aliases(context))


def find_aliases(context: StructureContext) -> dict[str, str]:
    """Find the columns that the settings or the sensors table name without their unit, or in other characters.

    Returns:
        The name of each such gauge, by its other name. A gauge has the name that the sensors table gives it, or else
        the one under `channels`. It is empty if everything is named in full.
    """
    settings = context.settings
    if not (settings.sensors or settings.channels):
        return {}
    sensor_names = set()
    # The train stage reports a table that cannot be read.
    with suppress(InputError):
        channels = read_sensor_channels(settings)
        sensor_names = {*channels, *(leg.strip() for rosette in channels for leg in rosette.split("/"))}
    gauge_names = sensor_names | _list_thermometers(settings)
    mapped_columns = {channel.column for channel in settings.channels.values()}
    mapped_columns |= {change.column for channel in settings.channels.values() for change in channel.changes}

    aliases = {}
    for column, short_name in _find_other_names(_list_headers(context), {*gauge_names, *settings.channels}):
        if column in mapped_columns:
            continue
        is_short_key = short_name in settings.channels and column not in settings.channels
        if column not in gauge_names and (short_name in gauge_names | mapped_columns or is_short_key):
            aliases[column] = short_name
        elif short_name not in gauge_names and _matches_only_short_name(settings.channels, short_name, column):
            aliases[short_name] = column
    return aliases


def find_logged_columns(context: StructureContext, name: str, period: Period) -> list[str]:
    """Find the columns that carry the gauge `name` of the structure `context` in `period`, unless it is a column."""
    columns = sorted({column for header in _list_headers(context) for column in header})
    return [name] if name in columns else create_channel_mapping(context).list_columns(name, columns, period)


def read_sensor_channels(settings: StructureSettings) -> list[str]:
    """Read the distinct cells of the sensors table's `channel` column, in sorted order."""
    if not settings.sensors:
        return []
    file_signature = read_file_signature(Path(settings.sensors))
    return list(_read_channel_column(settings.sensors, settings.encoding, file_signature))


@lru_cache(MAX_CACHED_TABLES)
def _read_channel_column(path: str, encoding: str | None, file_signature: object) -> tuple[str, ...]:
    """Read the column. Nearly every stage needs it, so it is cached for as long as `file_signature` is unchanged."""
    table = read_table(path, ["channel"], ["channel"], encoding=encoding)
    return tuple(sorted(set(filter(None, table.get("channel", [])))))


def _list_thermometers(settings: StructureSettings) -> set[str]:
    cases = settings.thermal.cases if settings.thermal else ()
    return {name for case in cases for name in case.thermometers}


def _matches_only_short_name(patterns: Collection[str], short_name: str, column: str) -> bool:
    return any(fnmatchcase(short_name, pattern) and not fnmatchcase(column, pattern) for pattern in patterns)


def _find_other_names(headers: list[list[str]], stated_names: set[str]) -> list[tuple[str, str]]:
    """Pair columns with their short names, or with the one of `stated_names` that looks like either of their names."""
    spellings = {normalise_glyphs(name): name for name in sorted(stated_names)}
    other_names = {}
    for columns in headers:
        short_names = find_short_names(columns)
        for column in columns:
            names = [column, short_names.get(column, column)]
            matches = (spellings.get(normalise_glyphs(name)) for name in names if name not in stated_names)
            other_name = next(filter(None, matches), names[-1])
            if other_name not in columns:
                other_names[column] = other_name
    return sorted(other_names.items())


def _list_headers(context: StructureContext) -> list[list[str]]:
    """List the distinct sets of columns in the stored files. One window is opened for each."""
    log = context.store.readings_log
    headers = {}
    for key, row in find_reading_windows(log.load_snapshot(), ALWAYS).items():
        for channels_fingerprint, segment_fingerprint in map_segments_by_channels(row).items():
            cache_key = (log.objects.location, channels_fingerprint)
            if cache_key not in _columns_by_header:
                group = RawSeries(log, key.step_ns).open_window(Window.from_row(row))
                _columns_by_header[cache_key] = read_segment_channels(group, segment_fingerprint)
            headers[channels_fingerprint] = _columns_by_header[cache_key]
    return list(headers.values())
