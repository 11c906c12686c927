"""Lossless storage of logged readings as scaled integers."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from morfast.store import open_store
from morfast.store.backend.zarr_array import ZarrArray
from morfast.store.backend.zarr_group import ZarrGroup, write_group

DECIMALS = st.builds(
    lambda mantissa, decimal_count: float(f"{mantissa}e-{decimal_count}"),
    st.integers(-(10**5), 10**5),
    st.integers(0, 4),
)
EDGE_CASES = st.sampled_from([-(2.0**31), 2.0**31, 2.0**31 - 1, -0.0, 1e308, 0.1 + 0.2])


def write_readings(directory, values):
    objects = open_store(directory).objects
    write_group(objects, "window", {"reading": ZarrArray(("channel", "time"), values, is_raw_readings=True)}, {}, {})
    return ZarrGroup(objects, "window")


@given(st.lists(DECIMALS | st.just(np.nan), min_size=1, max_size=200), st.lists(EDGE_CASES | st.floats(), max_size=1))
def test_every_value_is_restored_exactly(tmp_path_factory, decimals, outliers):
    values = np.array([decimals + outliers, outliers + decimals])
    group = write_readings(tmp_path_factory.mktemp("store"), values)
    np.testing.assert_array_equal(group.read_array("reading"), values, strict=True)
    np.testing.assert_array_equal(group.read_row("reading", 1), values[1], strict=True)


@pytest.mark.parametrize(("last_value", "expected_dtype"), [(7.0, np.int32), (np.pi, np.float64)])
def test_xarray_reads_packed_and_unpacked_readings(tmp_path, last_value, expected_dtype):
    values = np.array([[0.126, np.nan, -2325.031, last_value]])
    write_readings(tmp_path, values)
    readings = xr.open_zarr(tmp_path / "window")["reading"]
    assert readings.encoding["dtype"] == expected_dtype
    np.testing.assert_allclose(readings, values, rtol=3e-16)
