"""The times of the rows of a LabVIEW measurement file, from its X columns and the header of each segment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from morfast.errors import InputError
from morfast.io.loggers.column_names import MICROSECOND_NS, TIME_UNITS_NS
from morfast.io.loggers.column_values import to_numpy_floats
from morfast.io.loggers.formats.lvm_rows import LvmRows
from morfast.io.loggers.formats.lvm_segments import X_COLUMN, LvmFile, LvmSegment
from morfast.io.loggers.formats.step_units import parse_step_unit_ns
from morfast.io.loggers.timestamps.numeric import scale_to_nanoseconds
from morfast.io.loggers.timestamps.resolver import TimestampResolver
from morfast.io.loggers.timestamps.text import NO_TIME
from morfast.io.loggers.types import LoggerTable, RowBatch
from morfast.periods import DAY, SECOND
from morfast.settings.logger import LoggerSettings
from morfast.signals.timestamps import round_step

LABVIEW_EPOCH_NS = -2_082_844_800 * SECOND
MIN_ABSOLUTE_X_SECONDS = 2e9
"""A larger X counts from 1904 UTC. Time_Pref does not tell, since LabVIEW also writes Absolute for an X from 0."""
MAX_STEP_ROUNDING = 0.005
"""The largest relative change by which a Delta_X of few digits, such as 0.000488, is restored to a round rate."""


class ChannelAxis(NamedTuple):
    """The timing of some channels within one segment.

    Attributes:
        x_column: The index of the X column that they share.
        unit_ns: The duration of one unit of X.
        step_ns: Their sampling step.
        x_step_ns: The step of the channel for which the X column is written.
        delay_ns: The time of their first sample minus that of the segment's first channel.
        rows_per_write: The rows that one write appends. Below a single header, many writes follow each other.
    """

    x_column: int
    unit_ns: int
    step_ns: float
    x_step_ns: float
    delay_ns: int
    rows_per_write: int


def group_channels(segment: LvmSegment, settings: LoggerSettings) -> dict[tuple[int, ...], ChannelAxis]:
    """Return the timing of each group of columns that share their times. Spectra are left out."""
    x_columns = [index for index, name in enumerate(segment.names) if name == X_COLUMN]
    channels = [index for index, name in enumerate(segment.names) if name != X_COLUMN]
    sample_counts = {column: int(_parse_number(segment.get_cell("Samples", column), 0)) for column in channels}
    longest = max(channels, key=sample_counts.__getitem__, default=1)
    columns_by_timing = defaultdict(list)
    for column in channels:
        unit_ns = parse_step_unit_ns(segment.get_cell("X_Unit_Label", column))
        unit_ns = TIME_UNITS_NS[settings.time_unit] if settings.time_unit else unit_ns
        if unit_ns is None or segment.get_cell("X_Dimension", column) not in ("Time", ""):
            continue
        # The header of a channel without samples has only placeholders.
        timed_column = column if segment.get_cell("Samples", column) != "0" else longest
        step_ns = _parse_step_ns(segment.get_cell("Delta_X", timed_column), unit_ns)
        delay_ns = _compute_delay_ns(segment, timed_column, unit_ns)
        # A multiplexed converter samples its channels one after the other, within one step.
        delay_ns = delay_ns if abs(delay_ns) >= step_ns else 0
        channel_sample_count = sample_counts[column] if len(x_columns) > 1 else None
        columns_by_timing[unit_ns, step_ns, delay_ns, channel_sample_count].append(column)

    axes = {}
    for (unit_ns, step_ns, delay_ns, _), columns in columns_by_timing.items():
        x_column = max(index for index in x_columns if index < columns[0])
        x_channel = x_column + 1 if segment.has_x_values else longest
        x_step_ns = _parse_step_ns(segment.get_cell("Delta_X", x_channel), unit_ns)
        rows_per_write = sample_counts[longest] or 2**62
        axes[tuple(columns)] = ChannelAxis(x_column, unit_ns, step_ns, x_step_ns, delay_ns, rows_per_write)
    return axes


def resolve_origins(file: LvmFile, settings: LoggerSettings, unit_ns: int) -> np.ndarray:
    """Return the time at which the first channel's X is X0 in each segment, in ns since 1970 UTC, shape (segment,)."""
    segments = file.segments
    x0_ns = scale_to_nanoseconds(np.array([_parse_x0(segment, 1) for segment in segments]), unit_ns)
    is_absolute = x0_ns > MIN_ABSOLUTE_X_SECONDS * SECOND
    if is_absolute.all():
        return x0_ns + LABVIEW_EPOCH_NS
    start_texts = list(map(format_start, segments))
    is_dated = all(start_texts)
    starts_ns = _resolve_times(file, settings, start_texts) if is_dated else np.zeros(len(segments), np.int64)
    # By the specification, X counts from the segment's Time. But where Time advances together with X0, X counts
    # from the beginning of the session, and Time is that of the segment's first sample.
    session_text = _join_date_and_time(segments[0].file_tags)
    previous_start_ns = _resolve_times(file, settings, [session_text])[0] if session_text and x0_ns[0] else starts_ns[0]
    x0_advances_ns = np.diff(x0_ns, prepend=0)
    time_advances_ns = np.diff(starts_ns, prepend=previous_start_ns)
    is_counted_twice = np.abs(time_advances_ns - x0_advances_ns) < np.abs(x0_advances_ns) / 2
    leads_ns = []
    lead_ns = 0
    for x0, is_repeated in zip(x0_ns.tolist(), is_counted_twice, strict=True):
        lead_ns = lead_ns if is_repeated else x0
        leads_ns.append(lead_ns)
    if settings.start or not is_dated:
        starts_ns = starts_ns - starts_ns[0] + _resolve_stated_start(file, settings)
    return starts_ns + np.array(leads_ns)


def format_start(segment: LvmSegment) -> str:
    """Return the Date and Time of the segment, or else of the file header, or "" if neither states them."""
    return _join_date_and_time(segment.tags) or _join_date_and_time(segment.file_tags)


class RowTimer:
    """Gives times to consecutive batches of rows, for one group of channels.

    Args:
        file: The file.
        settings: The logger settings, of which `rate` replaces X values that do not advance.
        segments: The segments to which the rows' indices refer.
        axes: The timing of the channels in each segment.
        origins_ns: The result of `resolve_origins` for each segment.
    """

    def __init__(
        self,
        file: LvmFile,
        settings: LoggerSettings,
        segments: Sequence[LvmSegment],
        axes: Sequence[ChannelAxis],
        origins_ns: np.ndarray,
    ) -> None:
        self._file = file
        self._rate = settings.rate
        self._x_column = axes[0].x_column
        self._unit_ns = axes[0].unit_ns
        self._steps_ns = np.array([axis.step_ns for axis in axes])
        self._x_steps_ns = np.array([axis.x_step_ns for axis in axes])
        self._rows_per_write = np.array([axis.rows_per_write for axis in axes])
        self._x0 = np.array([_parse_x0(segment, self._x_column + 1) for segment in segments])
        self._origins_ns = origins_ns + np.array([axis.delay_ns for axis in axes])
        self._row_counts = np.zeros(len(segments), np.int64)
        self._last_x = np.nan
        self._last_write_ns = NO_TIME
        self._uses_x: bool | None = None

    def compute_times(self, rows: LvmRows) -> np.ndarray:
        """Return nanoseconds since 1970 UTC for each row, or `NO_TIME` where its X is unreadable."""
        segments = rows.segment_indices
        row_counts = np.bincount(segments, minlength=len(self._row_counts))
        first_rows = np.cumsum(row_counts) - row_counts
        indices = np.arange(len(segments)) + (self._row_counts - first_rows)[segments]
        self._row_counts += row_counts
        x_cells = rows.columns[self._x_column]
        x = to_numpy_floats(x_cells, None)
        self._check_x(rows, x, indices)
        if not self._uses_x and self._rate:
            return self._origins_ns[segments] + np.rint(indices * (SECOND / self._rate)).astype(np.int64)

        if self._uses_x:
            # A float resolves seconds since 1904 to half a microsecond.
            resolution_ns = MICROSECOND_NS if self._x0[0] > MIN_ABSOLUTE_X_SECONDS else 1
            x_ns = scale_to_nanoseconds(x - self._x0[segments], self._unit_ns, resolution_ns)
        else:
            x_ns = np.rint(indices * self._x_steps_ns[segments]).astype(np.int64)
        # A channel with another step, or with more samples than the X column has, counts from the start of its write.
        offsets = indices % self._rows_per_write[segments]
        write_rows = np.arange(len(offsets)) - offsets
        writes_ns = np.where(write_rows >= 0, x_ns[write_rows.clip(0)], self._last_write_ns)
        self._last_write_ns = writes_ns[-1]
        offsets_ns = np.rint(offsets * self._steps_ns[segments]).astype(np.int64)
        computed_ns = np.where(writes_ns == NO_TIME, NO_TIME, writes_ns + offsets_ns)
        has_x = x_cells.is_valid().to_numpy(zero_copy_only=False) | (not self._uses_x)
        elapsed_ns = np.where(has_x & (self._steps_ns == self._x_steps_ns)[segments], x_ns, computed_ns)
        return np.where(elapsed_ns == NO_TIME, NO_TIME, self._origins_ns[segments] + elapsed_ns)

    def _check_x(self, rows: LvmRows, x: np.ndarray, indices: np.ndarray) -> None:
        """Decide at the first batch whether X is used, and reject an X that restarts or never advances."""
        steps = np.where(indices > 0, np.diff(x, prepend=self._last_x), np.nan)
        self._last_x = x[-1]
        is_invalid = steps < 0 if (steps > 0).any() else steps <= 0
        if self._uses_x is None:
            self._uses_x = bool(np.isfinite(x).any() and not (self._rate and is_invalid.any()))
            is_untimed = (self._steps_ns[0], self._rows_per_write[0]) == (SECOND, 1) and indices.any()
            if is_untimed and not self._uses_x and not self._rate:
                self._file.source.add_warning(
                    "the rows have no times, so LabVIEW's default Delta_X of 1 s is assumed; set logger.rate"
                )
        if self._uses_x and is_invalid.any():
            raise InputError(
                f"{X_COLUMN} does not advance, and no header states a new start; write a header for each segment, "
                "or set logger.rate if the rows are evenly spaced",
                location=rows.format_location(self._file, int(is_invalid.argmax())),
            )


def _parse_number(text: str, default: float) -> float:
    try:
        return float(text.replace(",", ".")) if text else default
    except ValueError:
        raise InputError(
            f"a header has {text!r} for Samples, Time, X0 or Delta_X; use the file as LabVIEW wrote it"
        ) from None


def _parse_x0(segment: LvmSegment, column: int) -> float:
    return _parse_number(segment.get_cell("X0", column), 0)


@lru_cache(maxsize=256)
def _parse_step_ns(text: str, unit_ns: int) -> float:
    """Parse Delta_X, which has six decimals, so that 1/2048 s taken literally would drift by 0.06%."""
    step = _parse_number(text, 1)
    if not 0 < step < np.inf:
        raise InputError(f"Delta_X must be positive, but is {text}")
    last_digit = 10.0 ** min(int(Decimal(text.replace(",", ".") or 1).as_tuple().exponent), -6)
    return round_step(step * unit_ns, min(last_digit / 2 / step, MAX_STEP_ROUNDING))


def _compute_delay_ns(segment: LvmSegment, column: int, unit_ns: int) -> int:
    """Return the start of `column` relative to the first channel's, from Time or else from X0."""
    time, first_time = segment.get_cell("Time", column), segment.get_cell("Time", 1)
    if not time or not first_time or time == first_time:
        x0, first_x0 = segment.get_cell("X0", column), segment.get_cell("X0", 1)
        return round((_parse_number(x0, 0) - _parse_number(first_x0, 0)) * unit_ns) if x0 and x0 != first_x0 else 0
    # A channel without a timestamp has LabVIEW's epoch.
    if _is_epoch(segment.get_cell("Date", column)) or _is_epoch(segment.get_cell("Date", 1)):
        return 0
    delay_ns = round((_parse_time_of_day(time) - _parse_time_of_day(first_time)) * SECOND)
    return (delay_ns + DAY // 2) % DAY - DAY // 2


def _parse_time_of_day(text: str) -> float:
    return sum(_parse_number(field, 0) * 60**power for power, field in enumerate(reversed(text.split(":"))))


def _is_epoch(date: str) -> bool:
    return date.startswith(("1903", "1904"))


def _join_date_and_time(tags: dict[str, list[str]]) -> str:
    date, time = ("".join(tags.get(tag, ())[1:2]) for tag in ("Date", "Time"))
    if not date or not time or _is_epoch(date):
        return ""
    # LabVIEW writes 19 decimals of a second.
    whole_seconds, _, decimals = time.replace(",", ".").partition(".")
    return f"{date} {whole_seconds}.{decimals[:9]:0<9}" if decimals.isdigit() else f"{date} {time}"


def _resolve_times(file: LvmFile, settings: LoggerSettings, texts: list[str]) -> np.ndarray:
    """Convert local times to UTC as a column of a table, so that their order resolves the repeated hour of autumn."""
    times_ns = _resolve_column(file, LoggerSettings(date_order=settings.date_order), pa.array(texts), "")
    if (times_ns == NO_TIME).any():
        raise InputError(f"cannot read the header's Date and Time, {texts[(times_ns == NO_TIME).argmax()]!r}")
    return times_ns


def _resolve_stated_start(file: LvmFile, settings: LoggerSettings) -> int:
    start_settings = LoggerSettings(start=settings.start, date_order=settings.date_order)
    return int(_resolve_column(file, start_settings, pa.array([0.0]), "s")[0])


def _resolve_column(file: LvmFile, settings: LoggerSettings, cells: pa.Array, unit: str) -> np.ndarray:
    batch = RowBatch([cells], 0)

    def iter_batches() -> Iterator[RowBatch]:
        yield batch

    table = LoggerTable(["time"], [unit], iter_batches, group="the segments' headers")
    return TimestampResolver(file.source, table, batch, settings, file.source.timezone).resolve_timestamps(batch)
