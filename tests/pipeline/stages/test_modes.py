"""The modes and tracks stages, from acceleration records to the verdict."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.assessment.verdict import CheckOutcome, Status
from morfast.periods import ALWAYS
from morfast.pipeline.runner import ALL_STAGES
from morfast.queries.findings import compute_findings
from morfast.queries.modes import load_last_record, load_spectrogram
from morfast.services.export_modes import export_modes
from morfast.structures import Structure
from tests.fixtures.trend_stores import create_structure, run_trend_stages, write_observations
from tests.fixtures.vibration import (
    CHANNELS,
    FREQUENCIES_HZ,
    MODAL_RMS,
    create_shapes,
    simulate_acceleration,
    simulate_bursts,
)

START = pd.Timestamp("2026-03-01")
MODE_STAGES = ("ingest", "modes", "tracks")
ACCELEROMETERS = {"A*": {"units": "m/s^2"}}


def simulate_record(burst_count, hours=1, factors=1.0, excitation=1.0, start=START):
    starts = pd.date_range(start, periods=burst_count, freq=f"{hours}h")
    return simulate_bursts(starts, FREQUENCIES_HZ * factors, np.random.default_rng(1), excitation)


def run_structure(directory, readings, stages=MODE_STAGES, **settings):
    context = create_structure(directory, **({"channels": ACCELEROMETERS} | settings))
    write_observations(directory, readings)
    run_trend_stages(context, stages)
    return context


def get_findings(context, readings):
    return compute_findings(context, ALWAYS, now_ns=readings.index[-1].value + 10**9)


def get_check(findings, name):
    return next(check for check in findings.checks if check.name == name)


def test_bursts_give_the_frequencies_shapes_and_levels(tmp_path):
    readings = simulate_record(4)
    context = run_structure(tmp_path, readings, conditioning={"rate": 1})
    modes = Structure(context).modes()
    assert modes["frequency"].dims == ("time", "mode")
    assert modes.indexes["time"].equals(pd.date_range(START + pd.Timedelta("5min"), periods=4, freq="h"))
    np.testing.assert_allclose(modes["frequency"], np.tile(FREQUENCIES_HZ, (4, 1)), rtol=0.01)
    shapes = create_shapes(3, len(CHANNELS))
    np.testing.assert_allclose(abs(modes["shape"]), abs(shapes) / abs(shapes).max(axis=1, keepdims=True), atol=0.03)
    levels = Structure(context).vibration()
    bursts = readings.groupby(readings.index.hour)
    np.testing.assert_allclose(levels["rms"], bursts.std(ddof=0))
    np.testing.assert_allclose(levels["peak"], bursts.agg(lambda column: (column - column.mean()).abs().max()))
    spectrum = load_spectrogram(context, ALWAYS).mean("time")
    assert spectrum.idxmax().item() == pytest.approx(FREQUENCIES_HZ[0], rel=0.02)
    np.testing.assert_allclose(load_last_record(context, ALWAYS).values, readings.iloc[-6000:])


def test_modes_are_exported(tmp_path):
    context = run_structure(tmp_path, simulate_record(2))
    modes = Structure(context).modes()
    assert [export_modes(context, ALWAYS, tmp_path / name, stride=1) for name in ("a.csv", "a.nc")] == [2, 2]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["frequency [Hz]"], modes["frequency"].values.ravel())
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "a.nc", engine="h5netcdf")["shape"], modes["shape"])


def test_the_results_do_not_depend_on_chunking_or_order_of_arrival(tmp_path):
    readings = simulate_record(5, hours=12)
    expected = Structure(run_structure(tmp_path / "whole", readings))
    live = create_structure(tmp_path / "live", channels=ACCELEROMETERS)
    for start, stop in [(14_000, 20_500), (0, 3000), (20_500, None), (3000, 14_000)]:
        write_observations(tmp_path / "live", readings.iloc[start:stop], stem=f"part_{start}")
        run_trend_stages(live, MODE_STAGES)
    xr.testing.assert_identical(Structure(live).modes(), expected.modes())
    xr.testing.assert_identical(Structure(live).vibration(), expected.vibration())
    assert run_trend_stages(live, MODE_STAGES) == 0


def test_gains_units_and_exclusions_apply(tmp_path):
    readings = simulate_record(2)
    logged = readings.assign(A1=readings.A1 / 9.80665e-3 + 1000, A2=readings.A2 / 4).rename(columns={"A2": "raw"})
    channels = ACCELEROMETERS | {"A1": {"units": "mg"}, "A2": {"column": "raw", "gain": 4, "units": "m/s^2"}}
    levels = Structure(run_structure(tmp_path, logged, channels=channels, modes={"exclude": "A4"})).vibration()
    assert levels["channel"].values.tolist() == ["A1", "A2", "A3"]
    np.testing.assert_allclose(levels["rms"][0], readings.iloc[:6000, :3].std(ddof=0))


def test_any_channel_can_be_named_and_results_go_when_none_is(tmp_path):
    context = run_structure(tmp_path, simulate_record(2), channels={}, modes={"channels": "A*", "max_frequency": 3})
    np.testing.assert_allclose(Structure(context).modes()["reference_frequency"], FREQUENCIES_HZ[:2], rtol=0.01)
    context = create_structure(tmp_path)
    run_trend_stages(context, MODE_STAGES)
    assert dict(Structure(context).modes()["frequency"].sizes) == {"time": 0, "mode": 0}


def test_loggers_of_different_rates_each_give_their_modes(tmp_path):
    context = create_structure(tmp_path, channels=ACCELEROMETERS)
    write_observations(tmp_path, simulate_record(2))
    values = simulate_acceleration([7.0], 60_000, np.random.default_rng(2), rate_hz=20, channel_count=2)
    times = pd.date_range(START + pd.Timedelta("20min"), periods=len(values), freq="50ms")
    write_observations(tmp_path, pd.DataFrame(values, times, ["A8", "A9"]), stem="fast")
    run_trend_stages(context, MODE_STAGES)
    modes = Structure(context).modes()
    np.testing.assert_allclose(modes["reference_frequency"], [*FREQUENCIES_HZ, 7], rtol=0.01)
    assert modes["shape"].notnull().sum("channel").values.tolist() == [4, 4, 4, 2]


def test_a_structure_with_no_accelerometer_has_no_job_and_no_import(tmp_path):
    context = run_structure(tmp_path, simulate_record(1), ("ingest",), channels={"A*": {"units": "microstrain"}})
    assert run_trend_stages(context, ("modes", "tracks")) == 0
    script = (
        "import sys, morfast; from morfast.pipeline.runner import run_stages;"
        "structure = morfast.open_fleet(sys.argv[1])['bridge']; run_stages(structure._context, ('modes', 'tracks'));"
        "print([name for name in sys.modules if name.startswith(('morfast.modal', 'pint'))])"
    )
    output = subprocess.run([sys.executable, "-c", script, tmp_path / "fleet.yaml"], capture_output=True, text=True)
    assert output.stdout == "[]\n", output.stderr


def test_a_comfort_limit_raises_an_alarm_but_an_electrical_spike_does_not(tmp_path):
    readings = simulate_record(3, excitation=np.array([[1], [10], [1]]))
    readings.iloc[100, 0] = 50
    context = run_structure(tmp_path, readings, ALL_STAGES, modes={"comfort": {"A1": {"peak": 20 * MODAL_RMS}}})
    (alarm,) = Structure(context).alarms().query("kind == 'limit'").itertuples()
    assert (alarm.status, alarm.subject) == (Status.REVIEW, "A1")
    assert alarm.raised == (START + pd.Timedelta("65min")).tz_localize("UTC")
    for limits, outcome in [({"A*": {"rms": 1}}, CheckOutcome.PASSED), ({"B": {"rms": 1}}, CheckOutcome.NOT_EVALUATED)]:
        context = create_structure(tmp_path, channels=ACCELEROMETERS, modes={"comfort": limits})
        assert get_check(get_findings(context, readings), "Comfort").outcome == outcome


@pytest.mark.parametrize("excitation", [1, 0], ids=["too few windows", "only noise"])
def test_too_few_identifications_are_not_evaluated(tmp_path, excitation):
    readings = simulate_record(3, excitation=excitation)
    findings = get_findings(run_structure(tmp_path, readings, ALL_STAGES), readings)
    assert get_check(findings, "Modes").outcome == CheckOutcome.NOT_EVALUATED


@pytest.mark.parametrize(
    ("factors", "excitation", "status", "cause"),
    [
        pytest.param(1, 1, Status.NO_ACTION, None, id="sound"),
        pytest.param(0.95, 1, Status.INSPECT, "trend", id="all modes drop"),
        pytest.param([1, 0.8, 1], 1, Status.INSPECT, "trend", id="one mode drops"),
        pytest.param(1, [1, 0, 1], Status.INSPECT, "mode_lost", id="one mode vanishes"),
        pytest.param(1, 0, Status.NOT_EVALUATED, None, id="calm"),
    ],
)
def test_the_verdict_on_a_structure_with_only_accelerometers(tmp_path, factors, excitation, status, cause):
    is_changed = np.arange(24)[:, None] >= 16
    start = pd.Timestamp.now("UTC").tz_localize(None).floor("h") - pd.Timedelta(hours=4 * 23 + 1)
    readings = simulate_record(24, 4, np.where(is_changed, factors, 1), np.where(is_changed, excitation, 1), start)
    context = run_structure(tmp_path, readings, ALL_STAGES)
    structure = Structure(context)
    assert get_findings(context, readings).status == status
    assert structure.alarms()["cause"].tolist() == ([cause] if cause else [])
    assert set(structure.modes()["mode"].values) <= set(structure.trends()["channel"].values)
