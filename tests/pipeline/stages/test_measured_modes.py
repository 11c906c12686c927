"""Measured modes beside those of a `modes` source."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.pipeline.stages.train import stage
from morfast.pipeline.stages.train.measured_modes import narrow_modes_source
from morfast.queries.models import get_current_model
from morfast.structures import Structure
from tests.fixtures.trend_stores import create_structure, run_trend_stages, write_observations
from tests.fixtures.vibration import CHANNELS, FREQUENCIES_HZ, create_shapes, simulate_bursts

STAGES = ("ingest", "modes", "tracks", "train")


def write_source(directory):
    """Write a nominal model that is 6% too high in frequency, a variant that is right, and one that is too low."""
    shapes = xr.Dataset({"w": (("event", "point"), create_shapes(3, 4), {"units": "m"})}, {"point": np.arange(4)})
    shapes.to_netcdf(directory / "shapes.nc", engine="h5netcdf")
    static = (shapes.sum("event", keep_attrs=True)).expand_dims(event=["load"])
    static.to_netcdf(directory / "static.nc", engine="h5netcdf")
    sensors = {"channel": CHANNELS, "field": "acceleration_w", "point": range(4), "unit": "m/s^2", "noise": 0.001}
    pd.DataFrame(sensors).to_csv(directory / "sensors.csv", index=False)
    nominal, *variants = (
        {"shapes": "shapes.nc", "static": "static.nc", "frequencies": (factor * FREQUENCIES_HZ).tolist()}
        for factor in (1.06, 1.0, 0.94)
    )
    load = {"cases": "load", "spectrum": "white", "period": 0.2, "std": 1}
    return nominal | {"variants": variants, "damping": 0.01, "loads": [load], "records": 6, "rate": 10}


def test_measured_modes_are_paired_and_narrow_the_family_once(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "_train_model", lambda *_: stage._StoredModel("unused", "gaussian", {}, 0))
    context = create_structure(
        tmp_path,
        channels={},
        sensors="sensors.csv",
        source={"modes": write_source(tmp_path)},
        reference={"start": "2026-03-01", "end": "2026-03-01T13:00"},
    )
    # A model whose blob is missing would be trained again.
    context.store.put_blob("unused", b"model")
    starts = pd.date_range("2026-03-01", periods=15, freq="h")
    readings = simulate_bursts(starts, FREQUENCIES_HZ, np.random.default_rng(0))
    versions = []
    for hours in (slice(0, 13), slice(13, 14), slice(14, 15)):
        write_observations(tmp_path, readings.iloc[6000 * hours.start : 6000 * hours.stop], f"part_{hours.start}")
        run_trend_stages(context, STAGES)
        versions.append(get_current_model(context).version)
    assert versions == [1, 2, 2]

    narrowed = narrow_modes_source(context, context.settings.source.modes, get_current_model(context))
    assert (narrowed.frequencies, narrowed.variants) == (tuple(FREQUENCIES_HZ), ())
    assert narrowed.frequency_tolerance == pytest.approx(0.011, abs=0.002)
    modes = Structure(context).modes()
    assert modes["computed_mode"].values.tolist() == [1, 2, 3]
    assert (modes["computed_mac"] > 0.99).all()
    np.testing.assert_allclose(modes["frequency_difference"], 1 / 1.06 - 1, atol=0.002)
    assert [mode.computed_frequency for mode in Structure(context).findings().modes] == list(1.06 * FREQUENCIES_HZ)
