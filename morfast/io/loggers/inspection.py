"""A summary of how a logger file is read, accumulated block by block."""

from dataclasses import dataclass, field
from os import PathLike

import numpy as np

from morfast.io.loggers.blocks import LoggerBlock
from morfast.io.loggers.reader import read_blocks
from morfast.io.loggers.timestamps.resolver import AS_LOGGED
from morfast.settings.logger import LoggerSettings


@dataclass
class ChannelSummary:
    """The period, sample counts and range of one channel. The range is None if every sample is missing."""

    units: str
    step_ns: int
    first_ns: int
    last_ns: int
    sample_count: int = 0
    missing_count: int = 0
    minimum: float | None = None
    maximum: float | None = None

    def add_samples(self, times: np.ndarray, values: np.ndarray) -> None:
        """Update the summary with one block's samples.

        Args:
            times: Increasing times in nanoseconds since 1970 UTC, shape (sample,).
            values: The readings, with NaN where missing, shape (sample,).
        """
        self.first_ns = min(self.first_ns, int(times[0]))
        self.last_ns = max(self.last_ns, int(times[-1]))
        valid_values = values[~np.isnan(values)]
        self.sample_count += len(values)
        self.missing_count += len(values) - len(valid_values)
        if len(valid_values):
            self.minimum = float(valid_values.min(initial=np.inf if self.minimum is None else self.minimum))
            self.maximum = float(valid_values.max(initial=-np.inf if self.maximum is None else self.maximum))


@dataclass
class FileInspection:
    """How a file was read. An archive may have several formats and time descriptions.

    Attributes:
        formats: The distinct format names.
        time_descriptions: The distinct ways in which timestamps were derived.
        channels: The summary of each channel, by name.
        ignored_columns: The reason why each other column was skipped, by name.
        warnings: What was assumed or skipped.
    """

    formats: list[str] = field(default_factory=list)
    time_descriptions: list[str] = field(default_factory=list)
    channels: dict[str, ChannelSummary] = field(default_factory=dict)
    ignored_columns: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_block(self, block: LoggerBlock) -> None:
        """Update the inspection with the next block of the file."""
        if block.format_name not in self.formats:
            self.formats.append(block.format_name)
        if block.time_description not in self.time_descriptions:
            self.time_descriptions.append(block.time_description)
        self.warnings += block.warnings
        start_ns = int(block.times[0])
        for name, values in block.iter_channels():
            if name not in self.channels:
                self.channels[name] = ChannelSummary(block.units[name], block.step_ns, start_ns, start_ns)
            self.channels[name].add_samples(block.times, values)
        # A column that is empty in one block may have readings in another.
        reasons = {**self.ignored_columns, **block.ignored_columns}
        self.ignored_columns = {name: reason for name, reason in reasons.items() if name not in self.channels}


def inspect_file(path: str | PathLike[str], logger: LoggerSettings, timezone: str | None) -> FileInspection:
    """Read a logger file in bounded memory and summarise it.

    Args:
        path: A local path or an s3:// URL.
        logger: The logger settings.
        timezone: The time zone of timestamps that have no UTC offset. With None, they are reported as logged.

    Raises:
        InputError: If the file cannot be read.
    """
    inspection = FileInspection()
    for block in read_blocks(path, logger, timezone or AS_LOGGED):
        inspection.add_block(block)
    return inspection
