"""Makes training snapshots from a measurement campaign: each frame is an event, and each gauge is a point."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.io.tables.reader import read_table
from morfast.periods import Period
from morfast.settings.fleet import CampaignSettings
from morfast.store.series_metadata import FrameExtent, SeriesName

MIN_FRAME_COUNT = 20
MAX_FRAME_COUNT = 200_000
MIN_GAUGE_COUNT = 2
SEGMENT_FRAME_COUNT = 4000
"""A longer campaign is thinned in runs of this many frames for the `auto` method, which uses neighbouring frames."""

MAX_MISSING_FRACTION = 0.2
"""Only complete frames are used, so a gauge that lacks more of its readings than this is dropped instead."""

DEFAULT_FIELD_NAME = "response"


def load_campaign_snapshots(context: StructureContext, campaign: CampaignSettings) -> xr.Dataset:
    """Load the conditioned readings of a campaign as snapshots.

    Args:
        context: The structure.
        campaign: The campaign's period and channels.

    Returns:
        One field on (event, point), with each point's unit in the coordinate `point_units`, and each frame's `time`.

    Raises:
        InputError: If the campaign has too few complete frames or too few gauges.
    """
    period = campaign.to_period(context.settings.timezone)
    parts = _load_subsampled_responses(context, period)
    if not parts:
        cause = f"no readings are stored for the campaign, {period}; check its times, and ingest first"
        raise context.create_error(cause)
    responses = [part.response.reset_coords(drop=True) for part in parts]
    table = xr.concat(responses, "time", join="outer").to_pandas()
    table = table[[channel for channel in table if _is_campaign_channel(channel, campaign)]].dropna(how="all")
    table = table.loc[:, table.isna().mean() <= MAX_MISSING_FRACTION].dropna()
    frame_count, gauge_count = table.shape
    if frame_count < MIN_FRAME_COUNT or gauge_count < MIN_GAUGE_COUNT:
        raise context.create_error(
            f"the campaign, {period}, has {frame_count} complete frames of {gauge_count} gauges; "
            f"it needs {MIN_FRAME_COUNT} frames of {MIN_GAUGE_COUNT} gauges"
        )

    units = {channel: unit for part in parts for channel, unit in part.units.to_series().items()}
    point_units = [units[channel] for channel in table]
    has_common_unit = len(set(point_units)) == 1 and bool(point_units[0])
    attrs = {"units": point_units[0]} if has_common_unit else {}
    return xr.Dataset(
        {_read_field_name(context): (("event", "point"), table.to_numpy(), attrs)},
        {
            "point": np.array(table.columns, str),
            "point_units": ("point", point_units),
            "time": ("event", table.index.to_numpy()),
        },
    )


def _load_subsampled_responses(context: StructureContext, period: Period) -> list[xr.Dataset]:
    """Load each window's frames in the period, thinned evenly to about `MAX_FRAME_COUNT` at most."""
    series = context.store.get_series(SeriesName.CONDITIONED)
    windows = series.list_windows(period)
    stride = 1 + sum(FrameExtent.from_window(window).frame_count for window in windows) // MAX_FRAME_COUNT
    uses_segments = context.settings.training.method == "auto"
    parts = []
    earlier_count = 0
    for window in windows:
        frames = series.load_period(window.period.clip_to(period), ["response"])
        indices = np.arange(frames.sizes["time"])
        groups = (earlier_count + indices) // SEGMENT_FRAME_COUNT if uses_segments else indices
        earlier_count += len(indices)
        if len(selected := indices[groups % stride == 0]):
            # An array of indices gives a copy, which does not keep the whole window in memory as a view would.
            parts.append(frames.isel(time=selected))
    return parts


def _is_campaign_channel(channel: str, campaign: CampaignSettings) -> bool:
    return _matches_any_pattern(channel, campaign.channels) and not _matches_any_pattern(channel, campaign.exclude)


def _matches_any_pattern(channel: str, patterns: Iterable[str]) -> bool:
    # The test for equality is for names with glob characters, such as "strain [1]".
    return any(channel == pattern or fnmatchcase(channel, pattern) for pattern in patterns)


def _read_field_name(context: StructureContext) -> str:
    """Return the first field that the sensor table names, because a logger file names none."""
    if not context.settings.sensors:
        return DEFAULT_FIELD_NAME
    table = read_table(context.settings.sensors, ["channel", "field"], encoding=context.settings.encoding)
    if "field" not in table or table["field"].isna().all():
        return DEFAULT_FIELD_NAME
    return str(table["field"].dropna().iloc[0])
