"""The inputs of `VirtualSensor`, and its use of a history."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.errors import InputError


def test_a_data_array_is_read_like_a_table_and_is_not_modified(models, readings):
    model = models["gaussian"]
    array = xr.DataArray(readings.rename_axis(columns="channel")).isel(channel=slice(None, None, -1))
    original = array.copy(deep=True)
    bin_indices = np.arange(len(readings)) // 6
    xr.testing.assert_identical(model.predict(array).mean(), model.predict(readings).mean())
    xr.testing.assert_identical(model.cross_predict(array), model.cross_predict(readings))
    np.testing.assert_array_equal(
        model.compute_sufficient_statistics(array, bin_indices, 2),
        model.compute_sufficient_statistics(readings, bin_indices, 2),
    )
    xr.testing.assert_identical(array, original)


def test_a_data_array_without_a_channel_dimension_is_rejected(models, readings):
    with pytest.raises(InputError, match=r"dimensions \(time, channel\)"):
        models["gaussian"].predict(xr.DataArray(readings["G4"]))


def test_later_history_does_not_change_earlier_frames(models, beam):
    record = pd.concat([beam.readings] * 4).set_axis(pd.date_range("2026-03-01", periods=2400, freq="3s"))
    amplified_record = record.mul(np.where(np.arange(2400) < 1500, 1, 5), axis=0)
    queries = record[1200:1500]
    expected = models["gaussian"].predict(queries, history=record).std()
    actual = models["gaussian"].predict(queries, history=amplified_record).std()
    np.testing.assert_allclose(expected.M, actual.M, rtol=1e-6)
