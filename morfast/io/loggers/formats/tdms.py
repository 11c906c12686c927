"""National Instruments' TDMS: waveforms with a start and a step, or channels beside a channel of times."""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from morfast.errors import InputError
from morfast.io.loggers.column_names import TIME_UNITS_NS
from morfast.io.loggers.formats.named_arrays import NamedArray, assemble_tables
from morfast.io.loggers.formats.step_units import parse_step_unit_ns
from morfast.io.loggers.formats.tdms_segments import TimingUpdate, read_timing_updates, scan_segments
from morfast.io.loggers.types import InputFile, LoggerTable
from morfast.io.tables.workbooks import import_optional_library
from morfast.periods import SECOND
from morfast.settings.logger import LoggerSettings

EARLIEST_START = np.datetime64("1971")
"""A waveform with no start states the epoch of LabVIEW (1904) or of Unix (1970)."""
MAX_JITTER_NS = SECOND / 2
"""A segment that starts earlier than this before the previous one ends keeps its stated start."""
TRUNCATION_WARNING = "the file is truncated; the data up to that point was read"


class _Recording(NamedTuple):
    """Evenly spaced samples of a channel, from the index `first_sample` to the next recording.

    Attributes:
        first_sample: The index of the first sample within the channel.
        start_ns: The time of that sample since 1970 UTC, or None if the file does not state it.
        step_ns: The sampling step.
    """

    first_sample: int
    start_ns: int | None
    step_ns: float


class _TdmsChannelArray:
    """The samples of a channel from the index `first_sample` to `end_sample`, which are read when they are sliced."""

    def __init__(self, channel: Any, first_sample: int, end_sample: int) -> None:
        self._channel = channel
        self._samples = range(first_sample, end_sample)
        self.shape = (len(self._samples),)
        self.dtype = channel.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        samples = self._samples if key is Ellipsis else self._samples[key]
        try:
            return self._channel[samples.start : samples.stop]
        except OSError as error:
            # A corrupt count of samples makes npTDMS seek to an impossible offset, which no retry would cure.
            if error.errno != errno.EINVAL:
                raise
            raise InputError(f"the file is corrupt: {self._channel.path} states an impossible size") from None


class _RecordingTimes:
    """The times of consecutive recordings with one step, which are computed when they are sliced."""

    dtype = np.dtype("M8[ns]")

    def __init__(self, recordings: Sequence[_Recording], end_sample: int) -> None:
        self._first_samples = np.array([recording.first_sample for recording in recordings])
        self._starts_ns = np.array([recording.start_ns for recording in recordings], np.int64)
        self._step_ns = recordings[0].step_ns
        self._samples = range(recordings[0].first_sample, end_sample)
        self.shape = (len(self._samples),)

    def __getitem__(self, key: slice) -> np.ndarray:
        samples = np.arange(self._samples[key].start, self._samples[key].stop)
        indices = np.searchsorted(self._first_samples, samples, side="right") - 1
        elapsed_ns = np.rint((samples - self._first_samples[indices]) * self._step_ns).astype(np.int64)
        return (self._starts_ns[indices] + elapsed_ns).view(self.dtype)


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield the tables that the file's time series form. Spectra are skipped.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    nptdms = import_optional_library("nptdms", "tdms", source.name)
    nptdms.log.log_manager.set_level("ERROR")
    scan = scan_segments(source.path)
    path = _truncate_file(source, scan.valid_bytes)
    # Given a path, npTDMS trusts the .tdms_index file beside it, which may be older than the data.
    file = nptdms.TdmsFile.open(source.resources.enter_context(path.open("rb")))
    if file.file_status.incomplete_final_segment:
        source.add_warning(TRUNCATION_WARNING)
    updates_by_path = read_timing_updates(path, nptdms.reader.TdmsReader) if scan.timed_segment_count > 1 else {}

    group_attributes = {"": _drop_save_time(file.properties)}
    arrays: list[NamedArray] = []
    for group in file.groups():
        group_attributes[group.name] = _drop_save_time(group.properties)
        for channel in filter(len, group.channels()):
            unit_ns = _find_step_unit_ns(source, channel, settings)
            if unit_ns is not None:
                updates = updates_by_path.get(channel.path) or [TimingUpdate(0, channel.properties)]
                arrays += _to_named_arrays(channel, _split_into_recordings(updates, unit_ns, len(channel)))
    if not arrays:
        raise InputError("; ".join(["the file contains no time series", *source.warnings.values()]))
    # The channels that share their recordings each supply the same array of times.
    times = {(array.group, array.axis_key): array for array in arrays if isinstance(array.data, _RecordingTimes)}
    channels = [array for array in arrays if isinstance(array.data, _TdmsChannelArray)]
    yield from assemble_tables(source, settings, [*times.values(), *channels], group_attributes)


def _truncate_file(source: InputFile, size_bytes: int) -> Path:
    """Return the path of the file's first `size_bytes` bytes, since npTDMS rejects a tail or takes it for readings."""
    if size_bytes == source.size_bytes:
        return source.path
    source.add_warning(TRUNCATION_WARNING)
    path = shutil.copyfile(source.path, source.with_temporary_path().path)
    os.truncate(path, size_bytes)
    return path


def _drop_save_time(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Remove DateTime, which is when the file was saved and so may be the end of the recording, not its start."""
    return {name: value for name, value in properties.items() if name.lower() != "datetime"}


def _find_step_unit_ns(source: InputFile, channel: Any, settings: LoggerSettings) -> int | None:
    """Return the duration of the unit of the channel's step, or None if the channel is not a function of time."""
    label = str(channel.properties.get("wf_xunit_string", ""))
    if label.endswith("Hz"):
        return None
    unit_ns = parse_step_unit_ns(label)
    if unit_ns is None and settings.time_unit:
        return TIME_UNITS_NS[settings.time_unit]
    if unit_ns is None:
        source.add_warning(
            f"channels whose wf_xunit_string is {label!r} were skipped; if it is a unit of time, set logger.time_unit"
        )
    return unit_ns


def _parse_timing(update: TimingUpdate, unit_ns: int) -> _Recording:
    """Return the recording that would begin at `update`. Its step is 0 if the channel is not a waveform."""
    start = update.properties.get("wf_start_time")
    step = update.properties.get("wf_increment", 1)
    if isinstance(start, np.datetime64) and start > EARLIEST_START:
        offset_ns = round(update.properties.get("wf_start_offset", 0) * unit_ns)
        start_ns = int(start.astype("M8[ns]").astype(np.int64)) + offset_ns
        return _Recording(update.first_sample, start_ns, float(step) * unit_ns)
    # Some writers give a step of 1 to channels that are not waveforms.
    is_waveform = step != 1 or unit_ns != SECOND
    return _Recording(update.first_sample, None, float(step) * unit_ns if is_waveform else 0)


def _split_into_recordings(updates: list[TimingUpdate], unit_ns: int, sample_count: int) -> list[_Recording]:
    """Begin a recording at each segment that states a new step, or a start that does not continue the last one."""
    timings = [_parse_timing(update, unit_ns) for update in updates]
    # Of several updates before the same sample, the last one applies.
    timings_by_sample = {timing.first_sample: timing for timing in timings if timing.start_ns is not None}
    dated_timings = [timing for timing in timings_by_sample.values() if timing.first_sample < sample_count]
    if not dated_timings:
        if len({timing.step_ns for timing in timings if timing.first_sample < sample_count} - {0}) > 1:
            raise InputError("wf_increment changes within a channel that has no wf_start_time; split the file there")
        return [timings[-1]._replace(first_sample=0)]

    recordings = [dated_timings[0]._replace(first_sample=0)]
    previous = recordings[0]
    for timing in dated_timings[1:]:
        recording = recordings[-1]
        assert recording.start_ns is not None and timing.start_ns is not None
        continued_ns = recording.start_ns + round((timing.first_sample - recording.first_sample) * recording.step_ns)
        # A start that is slightly early shows the jitter of the computer's clock.
        previous_duration_ns = (timing.first_sample - previous.first_sample) * recording.step_ns
        max_overlap_ns = min(previous_duration_ns / 2, MAX_JITTER_NS)
        is_restated = timing.start_ns == previous.start_ns
        if not is_restated and not -max_overlap_ns <= timing.start_ns - continued_ns <= recording.step_ns / 2:
            recordings.append(timing)
        elif timing.step_ns != recording.step_ns:
            recordings.append(timing._replace(start_ns=continued_ns))
        previous = timing
    return recordings


def _to_named_arrays(channel: Any, recordings: list[_Recording]) -> Iterator[NamedArray]:
    """Yield the samples for each run of recordings with one step, and their times if the run has a gap."""
    units = {name: value for name, value in channel.properties.items() if "unit" in name.lower()}
    runs = [tuple(run) for _, run in groupby(recordings, attrgetter("step_ns"))]
    end_samples = [run[0].first_sample for run in runs[1:]] + [len(channel)]
    for run, end_sample in zip(runs, end_samples, strict=True):
        first = run[0]
        timing: dict[str, Any] = {}
        axis_key = (run, end_sample) if len(run) > 1 else (first.start_ns, first.step_ns)
        if len(run) > 1:
            yield NamedArray(channel.group_name, "time", _RecordingTimes(run, end_sample), axis_key=axis_key)
        else:
            if first.start_ns is not None:
                timing["start"] = np.datetime64(first.start_ns, "ns")
            if first.step_ns:
                timing["dt"] = first.step_ns / SECOND
        data = _TdmsChannelArray(channel, first.first_sample, end_sample)
        yield NamedArray(channel.group_name, channel.name, data, units | timing, axis_key=axis_key)
