"""When the rate of the readings trains a model with crossings again."""

import numpy as np
import pandas as pd
import pytest
import yaml

from morfast.pipeline.stages.train import stage
from morfast.queries import training_inputs
from morfast.queries.models import list_model_records
from morfast.sensing import fitting
from morfast.sensing.estimators.windowed.fitting import WindowedFit
from tests.fixtures.influence_beam import SENSORS, write_beam_source
from tests.fixtures.stage_runs import run_pipeline

STAGES = ("ingest", "condition", "train")


@pytest.fixture
def window_rates(monkeypatch):
    """The rate in Hz of the records of each call of `fit_windowed`, which fits nothing."""
    rates = []

    def record_rate(source, records, *arguments, **options):
        rates.append(round(1e9 / records.interval_ns, 3))
        return WindowedFit(None, {})

    monkeypatch.setattr(fitting, "fit_windowed", record_rate)
    return rates


def write_fleet(directory, source, **settings):
    SENSORS.to_csv(directory / "sensors.csv", index=False)
    structure = {
        "timezone": "UTC",
        "archives": "logger*.csv",
        "sensors": "sensors.csv",
        "source": {"influence": source},
        "training": {"steps": 1},
    }
    (directory / "fleet.yaml").write_text(yaml.safe_dump({"structures": {"beam": structure | settings}}))
    return directory / "fleet.yaml"


def write_readings(directory, day, rate_hz, seconds):
    times = pd.date_range(f"2026-03-0{day}", periods=rate_hz * seconds, freq=pd.Timedelta(seconds=1 / rate_hz))
    values = np.random.default_rng(0).normal(0, 5, (len(times), 2))
    pd.DataFrame(values, times.rename("time"), SENSORS.channel).to_csv(directory / f"logger{day}.csv")


def test_crossings_follow_the_rate_of_the_readings(tmp_path, window_rates):
    source = write_beam_source(tmp_path) | {"events": 100}
    fleet_file = write_fleet(tmp_path, source)
    run_pipeline(fleet_file, ["train"])
    assert window_rates == []
    write_readings(tmp_path, 1, 10, 30)
    run_pipeline(fleet_file, STAGES)
    run_pipeline(fleet_file, STAGES)
    assert window_rates == [10]
    write_readings(tmp_path, 2, 100, 60)
    run_pipeline(fleet_file, STAGES)
    run_pipeline(write_fleet(tmp_path, source | {"rate": 0}), STAGES)
    assert window_rates == [10, 25]


def test_a_model_from_before_crossings_is_kept_until_something_else_trains_it(tmp_path, window_rates, monkeypatch):
    source = write_beam_source(tmp_path) | {"events": 100}
    with monkeypatch.context() as patches:
        for module in (stage, training_inputs):
            patches.setattr(module, "fingerprint_crossings", lambda *_: {})
        run_pipeline(write_fleet(tmp_path, source), ["train"])
    write_readings(tmp_path, 1, 10, 30)
    (tmp_path / "hotspots.csv").write_text("name,field,point\nmidspan,M,12\n")
    settings = {"hotspots": "hotspots.csv"}
    context = run_pipeline(write_fleet(tmp_path, source, **settings), STAGES)
    assert len({record.model_blob for record in list_model_records(context)}) == 1
    fleet_file = write_fleet(tmp_path, source, training={"steps": 2}, **settings)
    run_pipeline(fleet_file, STAGES)
    context = run_pipeline(fleet_file, STAGES)
    assert window_rates == [10]
    assert len(list_model_records(context)) == 3
