"""Measure the explorer's charts of a long record at 20 Hz, against loading each span with xarray and reducing it.

The readings are written straight to a store in a temporary directory. Times are CPU times of this process, with the
files in the operating system's cache. A chart's time covers the query and its JSON, but not HTTP.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.dashboard.explorer_data import serialise_extremes
from morfast.periods import DAY, HOUR, MINUTE, SECOND, Period, parse_time
from morfast.pipeline.registry import preload_stages
from morfast.pipeline.runner import run_stages
from morfast.queries.pyramid.extremes import DEFAULT_BIN_COUNT, SeriesId, load_extremes
from morfast.runtime import raise_gc_threshold
from morfast.sample_block import SampleBlock
from morfast.settings.fleet import StructureSettings
from morfast.store import RawSeries, Window
from morfast.store.readings.merge import merge_segments
from morfast.store.readings.rate_tables import find_window_period, format_table_name
from morfast.store.readings.segments import RateBlock, split_into_segments
from morfast.store.readings.window_format import compute_delta, write_window
from morfast.store.series import format_row_key

START_NS = parse_time("2025-01-01")
STEP_NS = SECOND // 20
WINDOW_WIDTH_NS = find_window_period(START_NS, STEP_NS).duration_ns
CHANNEL = "S0"
REPEAT_COUNT = 21

# The spans of 29 min, 7.9 h, 5.3 d and 85 d are the longest that each level serves, and so its slowest.
SPANS_NS = {
    "1 min": MINUTE,
    "29 min": 29 * MINUTE,
    "1 h": HOUR,
    "7.9 h": 474 * MINUTE,
    "25 h": 25 * HOUR,
    "5.3 d": 127 * HOUR,
    "30 d": 30 * DAY,
    "85 d": 85 * DAY,
}
MAX_OPEN_ZARR_SPAN_NS = 7 * DAY
"""Longer spans are loaded only with morfast's reader, which is the faster baseline."""


def write_readings(context: StructureContext, period: Period, channel_count: int) -> None:
    """Write Gaussian noise with two decimals as windows of readings, with a commit for each day."""
    log = context.store.readings_log
    offsets_ns = np.arange(0, WINDOW_WIDTH_NS, STEP_NS)
    units = {f"S{index}": "microstrain" for index in range(channel_count)}
    random = np.random.default_rng(period.start)
    # Adding zero removes the negative zeros, which no logger writes and which would prevent fixed point.
    noise = random.normal(0, 20, (channel_count, 16 * len(offsets_ns))).round(2) + 0.0
    rows = {}
    for window_period in period.list_windows(WINDOW_WIDTH_NS):
        first_index = random.integers(15 * len(offsets_ns))
        values = noise[:, first_index : first_index + len(offsets_ns)]
        samples = SampleBlock(units, window_period.start + offsets_ns, np.zeros(len(offsets_ns), np.int32), values)
        (segment,) = split_into_segments([RateBlock(STEP_NS, samples)])
        merged = merge_segments([segment])
        group_name = log.create_group_name(window_period.start)
        deltas = [compute_delta(placement, merged.samples) for placement in merged.placements]
        summary = write_window(log.objects, log.get_group_path(group_name), merged, deltas)
        window = Window(window_period, 1, segment.fingerprint, {}, summary, group_name)
        rows[format_row_key(window_period.start)] = window.to_row()
        if window_period.end % DAY == 0 or window_period.end == period.end:
            log.commit_changes(lambda _: {format_table_name(STEP_NS): dict(rows)})
            rows.clear()


def build_pyramid(context: StructureContext) -> None:
    """Run the pyramid stage, which must succeed."""
    result = run_stages(context, ["pyramid"])
    assert not result.problems, result.problems


def load_chart(context: StructureContext, period: Period) -> str:
    """Do what the dashboard does for one chart, from opening the store to the JSON."""
    new_context = StructureContext(context.name, context.settings, context.store_location)
    (extremes,) = load_extremes(new_context, SeriesId("raw", CHANNEL), period)
    return json.dumps(serialise_extremes(extremes))


def load_with_store(series: RawSeries, period: Period) -> xr.DataArray:
    """Load a period into xarray with morfast's reader."""
    return series.load_period(period, [CHANNEL])[CHANNEL]


def load_with_open_zarr(series: RawSeries, period: Period) -> xr.DataArray:
    """Load a period with `xarray.open_zarr`, as docs/store.md does."""
    log = series.log
    paths = [Path(log.objects.location, log.get_group_path(window.group)) for window in series.list_windows(period)]
    parts = [xr.open_zarr(path, chunks=None)["reading"].sel(channel=CHANNEL).reset_coords(drop=True) for path in paths]
    return xr.concat(parts, "time").sel(time=slice(*np.array([period.start, period.end - 1], "datetime64[ns]")))


def reduce_span(load_period: Callable[[Period], xr.DataArray], period: Period) -> float:
    """Reduce a period to its extremes in bins, a day at a time so that a year fits in memory. Return the peak."""
    bin_sample_count = period.duration_ns // STEP_NS // DEFAULT_BIN_COUNT
    extremes = []
    for day in period.list_windows(DAY):
        values = load_period(day.clip_to(period)).to_numpy()
        first_indices = np.arange(0, len(values), bin_sample_count)
        extremes += [np.fmin.reduceat(values, first_indices), np.fmax.reduceat(values, first_indices)]
    return float(np.concatenate(extremes).max())


def measure_ms(function: Callable[..., object], *arguments: object) -> float:
    """Return the CPU time of a call in milliseconds."""
    start = process_time()
    function(*arguments)
    return 1000 * (process_time() - start)


def measure_charts(context: StructureContext, record: Period, max_baseline_span_ns: int) -> None:
    """Print a row for each span: the median of its charts at random times, and the baselines at one such time."""
    (series,) = context.store.list_raw_series()
    spans_ns = {name: span_ns for name, span_ns in SPANS_NS.items() if span_ns < record.duration_ns}
    spans_ns[f"{record.duration_ns // DAY} d, whole"] = record.duration_ns
    random = np.random.default_rng(0)

    def choose_period(span_ns: int) -> Period:
        start_ns = record.start + int(random.integers((record.duration_ns - span_ns) // SECOND + 1)) * SECOND
        return Period(start_ns, start_ns + span_ns)

    # The spans take turns, so that a change of the machine's load affects all alike.
    rounds_ms = [
        [measure_ms(load_chart, context, choose_period(span_ns)) for span_ns in spans_ns.values()]
        for _ in range(REPEAT_COUNT)
    ]
    charts_ms = np.median(rounds_ms, axis=0)
    load_with_open_zarr(series, choose_period(MINUTE))
    print("| Span | Chart | Over 1 min | morfast's reader, over chart | `open_zarr`, over chart |\n" + "|---" * 5 + "|")
    for (name, span_ns), chart_ms in zip(spans_ns.items(), charts_ms, strict=True):
        period = choose_period(span_ns)
        ratios = ["", ""]
        baselines = [(load_with_store, max_baseline_span_ns), (load_with_open_zarr, MAX_OPEN_ZARR_SPAN_NS)]
        for index, (load_period, max_span_ns) in enumerate(baselines):
            if DAY < span_ns <= max_span_ns:
                ratios[index] = f"{measure_ms(reduce_span, partial(load_period, series), period) / chart_ms:,.0f}"
        print(f"| {name} | {chart_ms:.1f} ms | {chart_ms / charts_ms[0]:.1f} | {' | '.join(ratios)} |", flush=True)


def count_bytes(directory: Path) -> int:
    """Return the total size of the files under `directory`."""
    return sum((parent / name).stat().st_size for parent, _, names in directory.walk() for name in names)


def main() -> None:
    """Write a record, build its pyramid, and print the measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365, help="the length of the record")
    parser.add_argument("--channels", type=int, default=1, help="the number of channels, of which one is charted")
    parser.add_argument("--baseline-days", type=int, default=365, help="the longest span to load with xarray")
    arguments = parser.parse_args()
    raise_gc_threshold()
    preload_stages(["pyramid"])
    record = Period(START_NS, START_NS + arguments.days * DAY)
    with TemporaryDirectory() as directory:
        context = StructureContext("bridge", StructureSettings(archives=[f"{directory}/*.csv"]), directory)
        write_ms = measure_ms(write_readings, context, record, arguments.channels)
        build_ms = measure_ms(build_pyramid, context)
        readings_bytes = count_bytes(Path(directory, "bridge", "readings"))
        pyramid_bytes = count_bytes(Path(directory, "bridge", "series", "pyramid"))
        print(f"{arguments.days} days, {arguments.channels} channels: {readings_bytes / 1e6:,.0f} MB of readings")
        print(f"Writing them took {write_ms / 1000:.1f} s, and the pyramid {build_ms / 1000:.1f} s")
        print(f"The pyramid is {pyramid_bytes / readings_bytes:.1%} of their size")
        measure_charts(context, record, arguments.baseline_days * DAY)

        extended_record = record.add_margins(after_ns=WINDOW_WIDTH_NS)
        write_readings(context, Period(record.end, extended_record.end), arguments.channels)
        first_ms, second_ms = (measure_ms(load_chart, context, extended_record) for _ in range(2))
        print(f"With one more window, the whole record's chart takes {first_ms:.1f} ms and then {second_ms:.1f} ms")
        print(f"Adding that window to the pyramid takes {measure_ms(build_pyramid, context):.0f} ms")
        print(f"A run of the stage with nothing new takes {measure_ms(build_pyramid, context):.0f} ms")


if __name__ == "__main__":
    main()
