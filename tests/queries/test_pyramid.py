"""The extremes of a series against brute force, with a pyramid that is current, stale or missing."""

from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from morfast.periods import ALWAYS, DAY, HOUR, MINUTE, SECOND, Period, parse_time
from morfast.pipeline.runner import run_stages
from morfast.queries.modes import load_modes
from morfast.queries.pyramid.extremes import SERIES_KINDS, SeriesId, list_series, load_extremes
from morfast.queries.pyramid.sources import Source
from morfast.queries.trends import load_trends
from morfast.store.backend.zarr_group import ZarrGroup
from morfast.store.garbage_collection import collect_garbage
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import BeamFleet, get_modification_times
from tests.fixtures.loggers import LoggedStructure, make_recording, open_zarr_store
from tests.fixtures.stage_runs import run_pipeline
from tests.fixtures.trend_stores import create_structure, run_trend_stages, write_observations
from tests.fixtures.vibration import FREQUENCIES_HZ, simulate_bursts

BASELINE = SeriesId("baseline", "a")


def publish_minute(context, minute_index, seed=0, units="mm"):
    """Publish a one-minute window of random length, in which the channel "a" has NaN or may be absent."""
    random = np.random.default_rng([seed, abs(minute_index)])
    period = Period(minute_index * MINUTE, (minute_index + 1) * MINUTE)
    times_ns = period.start + np.arange(random.integers(300), random.integers(300, 601)) * (SECOND // 10)
    channels = [["a", "b"], ["b", "a"], ["b"]][seed % 3]
    values = random.standard_cauchy((len(times_ns), len(channels)))
    values[random.random(values.shape) < 0.1] = np.nan
    coords = {"time": times_ns.view("M8[ns]"), "channel": channels, "units": ("channel", [units] * len(channels))}
    dataset = xr.Dataset({"baseline": (("time", "channel"), values)}, coords)
    context.store.get_series(SeriesName.BASELINE).publish_window(period, dataset, {})


def build_pyramid(context):
    result = run_stages(context, ["pyramid"])
    assert not result.problems
    return result.job_count


def convert_to_samples(values):
    samples = values.to_series().astype(float).dropna()
    return samples.set_axis(samples.index.as_unit("ns").asi8)


def load_baseline_samples(context):
    stored = context.store.get_series(SeriesName.BASELINE).load_period()
    if "baseline" not in stored or "a" not in stored.channel:
        return pd.Series([], np.array([], np.int64), float)
    return convert_to_samples(stored["baseline"].sel(channel="a"))


def assert_equals_brute_force(context, series_id, variable, samples, period, bin_count):
    results = load_extremes(context, series_id, period, bin_count)
    within_period = samples[(samples.index >= period.start) & (samples.index < period.end)]
    if not results or (series_id.name, variable) not in results[0].block.traces:
        assert within_period.empty
        return
    (result,) = results
    trace = result.block.traces[series_id.name, variable]
    actual = pd.DataFrame({"min": trace.minimum, "max": trace.maximum}, result.block.times_ns).dropna()
    if width_ns := result.bin_width_ns:
        assert width_ns * bin_count >= period.duration_ns
        expected = samples.groupby(samples.index // width_ns * width_ns).agg(["min", "max"])
        expected = expected[(expected.index > period.start - width_ns) & (expected.index < period.end)]
    else:
        assert len(actual) <= 2 * bin_count
        expected = pd.DataFrame({"min": within_period, "max": within_period})
    np.testing.assert_array_equal(actual.index, expected.index)
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


# The indices straddle the edges of the tiles of four levels, and the start of 1970.
MINUTE_INDICES = st.sampled_from([-17, -1, 0, 1, 2, 15, 16, 255, 256, 4095, 4096, 70_000])
CHANGES = st.lists(st.tuples(MINUTE_INDICES, st.integers(-1, 8)), min_size=1, max_size=6)


@given(st.lists(CHANGES, min_size=1, max_size=2), st.integers(0, 2**32))
def test_extremes_equal_brute_force_before_and_after_each_run(change_batches, seed):
    random = np.random.default_rng(seed)

    def check_random_periods():
        samples = load_baseline_samples(context)
        for centre_ns in random.choice([0, *samples.index], 4).tolist():
            before_ns, after_ns = (10 ** random.uniform(8, 16) * random.random(2)).astype(int).tolist()
            period = Period(centre_ns - before_ns, centre_ns + after_ns + 1)
            assert_equals_brute_force(context, BASELINE, "baseline", samples, period, int(random.choice([7, 1000])))

    with TemporaryDirectory() as directory:
        context = LoggedStructure(directory).context
        series = context.store.get_series(SeriesName.BASELINE)
        for changes in change_batches:
            for minute_index, window_seed in changes:
                if window_seed < 0:
                    series.remove_windows(series.list_windows(Period(minute_index * MINUTE, minute_index * MINUTE + 1)))
                else:
                    publish_minute(context, minute_index, window_seed)
            check_random_periods()
            build_pyramid(context)
            check_random_periods()


@pytest.fixture
def context(tmp_path):
    context = LoggedStructure(tmp_path).context
    for minute_index in [*range(20), 300, 5000]:
        publish_minute(context, minute_index)
    build_pyramid(context)
    return context


def record_calls(monkeypatch, owner, name):
    calls = []
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


@pytest.mark.parametrize("duration_ns", [SECOND, MINUTE - 1, MINUTE, 15 * MINUTE, 4 * HOUR, 2 * DAY, 365 * DAY])
def test_any_period_opens_two_groups_at_most(context, monkeypatch, duration_ns):
    opened_groups = record_calls(monkeypatch, ZarrGroup, "__init__")
    assert load_extremes(context, BASELINE, Period(30 * SECOND, 30 * SECOND + duration_ns))
    assert len(opened_groups) <= 2


def test_a_changed_window_is_the_only_one_that_a_query_and_a_run_read(context, monkeypatch, tmp_path):
    publish_minute(context, 7, seed=1)
    modification_times = get_modification_times(tmp_path)
    read_windows = record_calls(monkeypatch, Source, "read_block")
    assert_equals_brute_force(context, BASELINE, "baseline", load_baseline_samples(context), Period(0, 9 * DAY), 1000)
    assert get_modification_times(tmp_path) == modification_times
    assert build_pyramid(context) == 1
    assert [window.period.start for _, window, _ in read_windows] == [7 * MINUTE] * 2
    assert build_pyramid(context) == 0


def test_the_tiles_of_removed_windows_are_deleted(context, tmp_path):
    series = context.store.get_series(SeriesName.BASELINE)
    collect_garbage(context.store, older_than_ns=0)
    series.remove_windows(series.list_windows())
    build_pyramid(context)
    collect_garbage(context.store, older_than_ns=0)
    assert not list(tmp_path.rglob("*.zarr"))


def test_a_tile_opens_in_xarray(context):
    series = context.store.get_series(SeriesName.PYRAMID)
    series.table_name = f"baseline:{16 * MINUTE}"
    tile = xr.open_zarr(open_zarr_store(series, series.list_windows()[0]), chunks=None)
    assert tile["label"].values.tolist() == ["a", "b"]
    assert tile["maximum"][0].max() == load_baseline_samples(context).loc[: 16 * MINUTE - 1].max()


def test_earlier_windows_are_converted_to_the_last_unit(context):
    publish_minute(context, 6000, units="um")
    build_pyramid(context)
    assert_equals_brute_force(context, BASELINE, "baseline", load_baseline_samples(context), Period(0, 9 * DAY), 1000)
    assert load_extremes(context, BASELINE, Period(0, 9 * DAY))[0].block.traces["a", "baseline"].units == "um"


def test_each_rate_of_a_channel_has_its_own_rows_and_gaps(tmp_path):
    start = np.datetime64("2026-03-01", "ns")
    fast = make_recording(3000, SECOND // 10, start)
    slow = make_recording(300, 10 * MINUTE, start + np.timedelta64(1, "D"))
    structure = LoggedStructure(tmp_path)
    structure.run_ingest(a=fast[:1000], b=fast[2000:], c=slow[:100], d=slow[200:])
    build_pyramid(structure.context)
    start_ns = parse_time(start)
    fast_rows, slow_rows = load_extremes(structure.context, SeriesId("raw", "b"), Period(start_ns, start_ns + 4 * DAY))
    assert fast_rows.block.traces["b", "reading"].maximum.max() == fast.values[np.r_[:1000, 2000:3000], 1].max()
    assert slow_rows.find_gaps().tolist() == [100]
    for duration_ns in (220 * SECOND, HOUR):
        (rows,) = load_extremes(structure.context, SeriesId("raw", "b"), Period(start_ns, start_ns + duration_ns))
        (gap_index,) = rows.find_gaps()
        assert rows.block.times_ns[gap_index] == pytest.approx(start_ns + 200 * SECOND, abs=rows.bin_width_ns)


def check_variables(context, kind, name, dataset):
    """Compare each variable of a dataset along time at full resolution, over its whole extent and over a year."""
    times_ns = dataset.indexes["time"].as_unit("ns").asi8.tolist()
    assert SeriesId(kind, name) in list_series(context)
    for variable in dataset.data_vars:
        assert variable in SERIES_KINDS[kind].variables
        samples = convert_to_samples(dataset[variable])
        assert len(samples)
        for end_ns in (times_ns[3], times_ns[-1] + 1, times_ns[0] + 365 * DAY):
            assert_equals_brute_force(context, SeriesId(kind, name), variable, samples, Period(times_ns[0], end_ns), 99)


def test_readings_flags_and_hot_spots_equal_the_stored_series(tmp_path):
    beams = BeamFleet(tmp_path).write_fleet()
    table = pd.read_csv(tmp_path / "beam" / "000.csv", index_col=0)
    channel = table.columns[0]
    table.iloc[3000, 0] = 1e5
    table.iloc[5000:5400] = np.nan
    table.to_csv(tmp_path / "beam" / "000.csv")
    context = run_pipeline(beams.fleet_file)
    readings = context.store.open_readings().compute(scheduler="synchronous")
    check_variables(context, "raw", channel, xr.Dataset({"reading": readings[channel]}))
    conditioned = context.store.get_series(SeriesName.CONDITIONED).load_period().sel(channel=channel)
    conditioned["flag_spike"] = xr.where(conditioned["flags"] & 16, 1.0, np.nan)
    check_variables(context, "conditioned", channel, conditioned[["response", "flagged_response", "flag_spike"]])
    estimates = context.store.get_series(SeriesName.ESTIMATES).load_period().sel(hotspot="midspan")
    observed = estimates[["mean", "lower", "upper", "sustained"]].where(estimates["gauges"] > 0)
    check_variables(context, "hotspot", "midspan", observed)


def test_modes_equal_the_stored_series(tmp_path):
    starts = pd.date_range("2026-03-01", periods=4, freq="h")
    context = create_structure(tmp_path, channels={"A*": {"units": "m/s^2"}})
    write_observations(tmp_path, simulate_bursts(starts, FREQUENCIES_HZ, np.random.default_rng(1), 1.0))
    run_trend_stages(context, ("ingest", "modes", "tracks", "pyramid"))
    mode = load_modes(context, ALWAYS).isel(mode=0)
    check_variables(context, "frequency", mode["mode"].item(), mode[["frequency"]])
    check_variables(context, "damping", mode["mode"].item(), mode[["damping_ratio"]])


def test_trends_equal_the_stored_series(tmp_path):
    random = np.random.default_rng(0)
    times_ns = parse_time("2026-03-01") + np.arange(20 * 24) * HOUR
    temperature = 10 + 5 * np.sin(2 * np.pi * times_ns / DAY) + random.normal(size=len(times_ns))
    observations = {"T": temperature, "S": 3 * temperature + random.normal(size=len(times_ns))}
    context = create_structure(tmp_path)
    write_observations(tmp_path, pd.DataFrame(observations, times_ns))
    run_trend_stages(context, ("ingest", "condition", "trends", "pyramid"))
    trends = load_trends(context, ALWAYS).sel(channel="S")
    check_variables(context, "trend", "S", trends[["observed", "expected"]])
    (rows,) = load_extremes(context, SeriesId("trend", "S"), Period(int(times_ns[0]), int(times_ns[-1]) + DAY))
    assert np.nanmax(rows.block.traces["S", "upper"].maximum) == pytest.approx(trends["upper"].max().item())
