"""Blocks of readings on one time axis, which are the output of the logger readers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from morfast.errors import InputError
from morfast.periods import MINUTE
from morfast.sample_block import SampleBlock
from morfast.signals.timestamps import compute_ordinals, estimate_nominal_step, find_runs, interpolate_timestamps

type WarningCallback = Callable[[str, str | None], None]
"""Takes a message and its location."""

MIN_TIMESTAMPS_FOR_NEW_STEP = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggerBlock(SampleBlock):
    """Samples with a time each, and a record of how they were read.

    Attributes:
        times: Strictly increasing sample times in nanoseconds since 1970 UTC, shape (sample,). They differ from
            `timestamps` where several samples share a timestamp.
        step_ns: The nominal sampling step.
        member: The name of the file within an archive, or "" for a file that is not in one.
        format_name: The file's format.
        time_description: How the timestamps were derived from the columns.
        ignored_columns: The reason why each column that is not a channel was skipped, by column name.
        warnings: The warnings that are new since the previous block.
    """

    times: np.ndarray
    step_ns: int
    member: str = ""
    format_name: str = ""
    time_description: str = ""
    ignored_columns: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()

    def iter_channels(self) -> Iterator[tuple[str, np.ndarray]]:
        """Return each channel's name with its values, of shape (sample,)."""
        return zip(self.units, self.values, strict=True)

    def select_samples(self, indices: slice | np.ndarray) -> Self:
        """Return the samples at `indices`, of every channel."""
        return replace(super().select_samples(indices), times=self.times[indices])


class LoggerBlockBuilder:
    """Builds the consecutive blocks of one set of channels, and carries their sampling step from block to block.

    Args:
        stated_step_ns: The step that the settings or the file's header give, or None to estimate it.
        add_warning: Records a warning.
    """

    def __init__(self, stated_step_ns: float | None, add_warning: WarningCallback) -> None:
        self._is_step_stated = bool(stated_step_ns)
        self._step_ns = round(stated_step_ns) if stated_step_ns else None
        self._add_warning = add_warning
        self._is_first_block = True

    def build_block(self, samples: SampleBlock) -> LoggerBlock:
        """Assign an ordinal and a time to each of `samples`, which must be sorted by timestamp."""
        timestamps = samples.timestamps
        run_starts, run_lengths = find_runs(timestamps)
        if not self._is_step_stated and (self._step_ns is None or len(run_starts) > MIN_TIMESTAMPS_FOR_NEW_STEP):
            self._step_ns = estimate_nominal_step(timestamps) or self._step_ns
            _check_timestamp_resolution(timestamps[run_starts], run_lengths)
        if self._step_ns is None:
            self._add_warning("a single row gives no rate, so one sample a minute is assumed; set logger.rate", None)
        step_ns = self._step_ns or MINUTE

        has_shared_timestamps = len(run_starts) < len(timestamps)
        ordinals = compute_ordinals(timestamps) if has_shared_timestamps else np.zeros(len(timestamps), np.int64)
        if self._is_first_block and len(run_lengths) > 2 and run_lengths[0] < run_lengths[1:-1].min():
            # The file starts in the middle of a timestamp, whose first rows are in the previous file.
            ordinals[: run_lengths[0]] += int(np.median(run_lengths[1:-1])) - run_lengths[0]
        self._is_first_block = False

        times = interpolate_timestamps(timestamps, ordinals, step_ns)
        return LoggerBlock(samples.units, timestamps, ordinals, samples.values, times=times, step_ns=step_ns)


def _check_timestamp_resolution(distinct_timestamps: np.ndarray, run_lengths: np.ndarray) -> None:
    """Reject shared timestamps that are over a minute apart, which indicate an undetected time or channel column."""
    if len(distinct_timestamps) < 2:
        return
    rows_per_timestamp = np.median(run_lengths)
    if rows_per_timestamp > 1 and np.diff(distinct_timestamps).min() > MINUTE:
        raise InputError(
            f"about {rows_per_timestamp:.0f} rows share each timestamp; name the time columns in logger.time, "
            "name the column of channel names in logger.channel_column, or set logger.rate"
        )
