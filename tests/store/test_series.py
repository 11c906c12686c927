"""Publishing, superseding and reading the windows of a series."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from morfast.errors import InputError
from morfast.periods import ALWAYS, MINUTE, SECOND, Period
from morfast.store import open_store
from morfast.store.backend import transaction_log
from tests.fixtures.loggers import open_zarr_store


def make_period(minute_index):
    return Period(minute_index * MINUTE, (minute_index + 1) * MINUTE)


def make_dataset(minute_index, channels=("a", "b")):
    period = make_period(minute_index)
    times = np.arange(period.start, period.end, 10 * SECOND).view("M8[ns]")
    values = np.random.default_rng(abs(minute_index)).normal(size=(6, len(channels))).astype("f4")
    variables = {"response": (("time", "channel"), values), "flags": (("time", "channel"), np.ones(values.shape, "u1"))}
    units = ("channel", [f"unit of {name}" for name in channels])
    return xr.Dataset(variables, {"time": times, "channel": list(channels), "units": units})


def publish_minute(series, minute_index):
    return series.publish_window(make_period(minute_index), make_dataset(minute_index), {})


def open_series(directory):
    return open_store(directory).get_structure("north").get_series("example")


@pytest.fixture
def series(tmp_path):
    return open_series(tmp_path / "a #%20 é store")


def test_every_dtype_is_read_back_by_morfast_and_by_xarray(series):
    dataset = make_dataset(29_000_000, ["W/N.01", "µε", "a", "A"]).assign(
        gate=("time", np.arange(6) % 2 == 0),
        exact=("time", [0.1, -0.0, np.nan, np.inf, 5e-324, 1 / 3], {"units": "kN"}),
        peak=("time", np.array([1, "NaT", 2**62 + 1, 3, 4, 5], "M8[ns]")),
        lag=("time", np.arange(6).astype("m8[ns]")),
        scalar=7,
        empty=("event", np.zeros(0)),
    )
    dataset.attrs["comment"] = "text"
    window = series.publish_window(make_period(29_000_000), dataset, {})
    xr.testing.assert_identical(series.load_window(window), dataset)
    xr.testing.assert_identical(series.open_period().compute(), dataset)
    xr.testing.assert_equal(xr.open_zarr(open_zarr_store(series, window)).compute(), dataset)
    xr.testing.assert_equal(xr.open_zarr(open_zarr_store(series, window), consolidated=False).compute(), dataset)
    assert list(series.load_window(window, ["gate"])) == ["gate"]


def test_a_window_is_listed_with_its_inputs_and_summary(series):
    window = series.publish_window(make_period(0), make_dataset(0), {"model": "1"}, {"frames": np.int64(6)})
    assert series.list_windows() == [window]
    assert window.inputs == {"model": "1"}
    assert window.summary == {"frames": 6}


def test_any_text_is_a_valid_variable_name(series):
    names = ["a/b", "..", "A", "a", "zarr.json", "with space", "Dehnung µ"]
    dataset = xr.Dataset({name: ("time", [float(index)]) for index, name in enumerate(names)})
    xr.testing.assert_identical(series.load_window(series.publish_window(ALWAYS, dataset, {})), dataset)


@pytest.mark.parametrize("lazy", [False, True])
def test_windows_are_aligned_by_label_and_limited_to_the_period(series, lazy):
    datasets = {-1: make_dataset(-1, "ba"), 0: make_dataset(0, "ba"), 1: make_dataset(1, "ca")}
    for minute_index, dataset in reversed(datasets.items()):
        series.publish_window(make_period(minute_index), dataset, {})
    read_period = series.open_period if lazy else series.load_period
    result = read_period(Period(-20 * SECOND, MINUTE + 11 * SECOND))
    assert bool(result["response"].chunks) == lazy
    assert result.sizes["time"] == 2 + 6 + 2
    assert result["units"].values.tolist() == ["unit of b", "unit of a", "unit of c"]
    assert result["flags"].dtype == np.uint8
    np.testing.assert_array_equal(result["response"].sel(channel="a")[-2:], datasets[1]["response"][:2, 1])
    assert result["response"].sel(channel="b")[-2:].isnull().all()
    expected = xr.concat([datasets[-1], datasets[0]], "time")
    xr.testing.assert_equal(read_period(Period(-MINUTE, MINUTE)).compute(), expected)
    assert read_period(make_period(5)).sizes == {"time": 0}


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 5)), max_size=8), st.integers(-9, 9))
def test_a_window_supersedes_those_it_overlaps(tmp_path_factory, intervals, query_start):
    series = open_series(tmp_path_factory.mktemp("store"))
    current_periods = []
    for start, length in intervals:
        period = Period(start, start + length)
        series.publish_window(period, xr.Dataset(), {})
        current_periods = [old_period for old_period in current_periods if not old_period.overlaps(period)] + [period]
    query = Period(query_start, query_start + 4)
    expected = sorted(period for period in current_periods if period.overlaps(query))
    assert [window.period for window in series.list_windows(query)] == expected


def test_a_window_fingerprint_depends_on_content_and_not_on_version(series):
    first = publish_minute(series, 0)
    repeated = publish_minute(series, 0)
    changed = series.publish_window(make_period(0), make_dataset(0) * 2, {})
    assert [first.version, repeated.version, changed.version] == [1, 2, 3]
    assert first.fingerprint == repeated.fingerprint != changed.fingerprint


def test_removing_a_superseded_window_leaves_the_newer_version(series):
    old_windows = [publish_minute(series, 0), publish_minute(series, 1)]
    newer_window = publish_minute(series, 1)
    series.remove_windows(old_windows)
    assert series.list_windows() == [newer_window]


def test_a_recreated_store_is_not_confused_with_its_predecessor(tmp_path):
    for minute_index in (0, 1):
        series = open_series(tmp_path / "store")
        window = publish_minute(series, minute_index)
        assert series.list_windows() == [window]
        shutil.rmtree(tmp_path / "store")


def test_concurrent_threads_lose_no_window(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda minute_index: publish_minute(open_series(tmp_path), minute_index), range(20)))
    assert len(open_series(tmp_path).list_windows()) == 20


def test_the_error_for_a_corrupt_chunk_names_it(series, tmp_path):
    window = publish_minute(series, 0)
    (chunk_path,) = tmp_path.rglob("response/c.0.0")
    content = chunk_path.read_bytes()
    chunk_path.write_bytes(content[:20] + b"x" + content[21:])
    with pytest.raises(InputError, match=r"response/c\.0\.0: the store is damaged"):
        series.load_window(window)


def test_a_log_cannot_refer_to_a_group_outside_the_store(tmp_path):
    series = open_series(tmp_path / "store")
    window = publish_minute(series, 0)
    external_window = publish_minute(open_series(tmp_path / "other"), 0)
    external_group = f"../../../../../other/north/series/example/windows/{external_window.group}"
    (commit_path,) = (tmp_path / "store").rglob("log/*.json")
    commit = series.log.commits.read_version(1)
    commit_path.write_text(json.dumps(commit).replace(window.group, external_group))
    transaction_log._get_shared_snapshot.cache_clear()
    with pytest.raises(InputError, match="leads out of the store"):
        series.load_period()
