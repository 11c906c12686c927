"""The `modes` source against closed forms, and against the direct integration of a beam model."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pydantic import ValidationError
from scipy import signal

import morfast
from morfast.errors import InputError
from morfast.loads.spectra import compute_variance_fractions
from morfast.settings.modes import ModesSettings
from morfast.structural import modal_response, modes
from morfast.structural.modal_response import ModalSystem, RandomLoad
from morfast.structural.modes import generate_modal_snapshots
from tests.fixtures.monopile import (
    DAMPING_RATIO,
    HEIGHTS,
    SOIL_VARIANTS,
    SOURCE_SETTINGS,
    WETTED_EDGES,
    Monopile,
    compute_wave_profiles,
    write_models,
)


@pytest.fixture(autouse=True)
def results_directory(tmp_path, monkeypatch):
    write_models(tmp_path)
    monkeypatch.chdir(tmp_path)


def generate_snapshots(site_rate_hz=5, **settings):
    return generate_modal_snapshots(ModesSettings(**SOURCE_SETTINGS | {"records": 5} | settings), site_rate_hz)


def simulate_oscillator(load, frame_count, rate_hz):
    """Return the displacement and its derivatives for an oscillator of 1 Hz, 2% damping and unit stiffness."""
    system = ModalSystem(np.array([1.0]), np.array([0.02]), np.array([[1.0]]))
    return system.simulate_weights([load], frame_count, rate_hz, np.random.default_rng(0)).sum(axis=2, dtype=float)


def test_the_kaimal_spectrum_has_its_cumulative_variance():
    edges_hz = np.array([0, 0.001, 0.05, 2])
    expected = np.diff(1 - (1 + 6 * edges_hz * 30) ** (-2 / 3))
    np.testing.assert_allclose(compute_variance_fractions("kaimal", 30, edges_hz), expected, rtol=1e-3)


def test_the_jonswap_spectrum_has_its_peak_and_its_zero_crossing_period():
    edges_hz = np.linspace(0, 10, 20_001)
    fractions = compute_variance_fractions("jonswap", 8, edges_hz)
    centres_hz = (edges_hz[1:] + edges_hz[:-1]) / 2
    assert centres_hz[fractions.argmax()] == pytest.approx(1 / 8, rel=0.01)
    assert (fractions @ centres_hz**2) ** -0.5 == pytest.approx(8 / 1.286, rel=0.003)


@pytest.mark.parametrize("rate_hz", [4, 20])
def test_an_oscillator_under_white_noise_has_the_variance_of_the_closed_form_at_any_rate(rate_hz):
    u, velocity, _ = simulate_oscillator(
        RandomLoad(np.ones((1, 1)), np.ones(1), "white", 1 / 50, 3.0, 7.0), 40_000 * rate_hz, rate_hz
    )
    expected_variance = np.pi * (3.0**2 / 50) / (4 * 0.02)
    assert u.mean() == pytest.approx(7, abs=0.02)
    assert u.var() == pytest.approx(expected_variance, rel=0.04)
    assert velocity.var() == pytest.approx((2 * np.pi) ** 2 * expected_variance, rel=0.04)


def test_every_frame_satisfies_the_equation_of_motion():
    system = ModalSystem(np.array([1.0]), np.array([0.02]), np.array([[1.0]]))
    weights = system.simulate_weights(
        [RandomLoad(np.ones((1, 1)), np.ones(1), "kaimal", 2, 1, 0)], 500, 3, np.random.default_rng(0)
    )
    u, velocity, acceleration = weights.sum(axis=2)
    ω = 2 * np.pi
    np.testing.assert_allclose(acceleration / ω**2 + 2 * 0.02 * velocity / ω + u, weights[0, :, 0], atol=1e-5)


def test_a_load_far_below_the_modes_gives_the_static_response():
    load = {"cases": "wave8", "spectrum": "harmonic", "period": 500, "std": 1, "mean": 5}
    moments = generate_snapshots(loads=[load]).M.values
    static = xr.load_dataset("static.nc").M.sel(event="wave8").values
    np.testing.assert_allclose(moments / moments[:, :1], np.tile(static / static[0], (len(moments), 1)), atol=1e-3)


def test_the_response_is_that_of_a_direct_integration_of_the_whole_model(monkeypatch):
    monkeypatch.setattr(modal_response, "DAMPING_TOLERANCE_FACTOR", 1)
    # A further field that is 1 in one static case, and 0 in the modes, records that case's load.
    for name, marker in (("static.nc", [0, 0, 1, 0, 0, 0]), ("modes.nc", [0, 0, 0, 0])):
        results = xr.load_dataset(name)
        results.assign(factor=(("event", "point"), np.outer(marker, np.ones(len(HEIGHTS))))).to_netcdf(name)
    load = {"cases": "wave5", "spectrum": "jonswap", "period": 5, "std": 300}
    snapshots = generate_snapshots(80, loads=[load], frequency_tolerance=0, damping=DAMPING_RATIO)
    record = snapshots.isel(event=slice(snapshots.sizes["event"] // 5))
    profile = np.zeros(len(HEIGHTS))
    profile[:7] = compute_wave_profiles(np.array([2 * np.pi / 5])) * np.diff(WETTED_EDGES)
    expected = Monopile().integrate_motion(1e3 * record.factor.values * profile / profile.sum(), 1 / 80)
    # The integration starts from rest, and that transient has to decay.
    last_frames = {"event": slice(-1500, None)}
    for name, point in (("stress", 0), ("stress", 9), ("tilt", -1), ("u", -1), ("acceleration_u", -1)):
        actual_values, expected_values = (item[name].isel(last_frames)[:, point].values for item in (record, expected))
        assert np.std(actual_values - expected_values) < 0.03 * expected_values.std()


def test_each_spectral_line_takes_the_load_case_of_its_period():
    load = RandomLoad(np.eye(2), np.array([2.0, 10.0]), "white", 1, 1, 0)
    np.testing.assert_allclose(
        load.interpolate_weights(np.array([0, 0.1, 0.3, 2])), [[0, 1], [0, 1], [0.5, 0.5], [1, 0]]
    )


def test_each_variant_has_its_own_static_response():
    load = {"cases": "thrust", "spectrum": "harmonic", "period": 500, "std": 0.01, "mean": 5}
    snapshots = generate_snapshots(loads=[load], variants=SOIL_VARIANTS, frequency_tolerance=0)
    flexibilities = (snapshots.u[:, -1] / snapshots.M[:, 0]).groupby("variant").mean()
    statics = [xr.load_dataset(f"static{suffix}.nc") for suffix in ("", "_soft", "_stiff")]
    np.testing.assert_allclose(flexibilities, [item.u[0, -1] / item.M[0, 0] for item in statics], rtol=1e-4)


def test_the_normalisation_of_the_mode_shapes_does_not_matter():
    expected = generate_snapshots().stress
    shapes = xr.load_dataset("modes.nc")
    with xr.set_options(keep_attrs=True):
        (shapes * xr.DataArray([1e4, -3, 0.01, 1], dims="event")).to_netcdf("modes.nc")
    np.testing.assert_allclose(generate_snapshots().stress, expected, atol=1e-3)


def test_sensors_of_every_kind_mix_and_the_records_have_the_rate_of_the_site():
    snapshots = generate_snapshots(50, loads=SOURCE_SETTINGS["loads"][2:])
    rows = [
        ("D", "u", "1", "mm"),
        ("V", "velocity_u", "1", "mm/s"),
        ("A", "acceleration_u", "1", "g"),
        ("T", "tilt", "1", "mrad"),
        ("G", "acceleration_u", "1", "g"),
        ("G", "tilt", "-9.80665 m/s^2/rad", "g"),
    ]
    sensors = pd.DataFrame(rows, columns=["channel", "field", "weight", "unit"]).assign(z=120)
    readings = morfast.simulate_readings(snapshots, sensors)[:2000]
    np.testing.assert_allclose(np.diff(snapshots.time[:2000]), 1 / 50)
    for name, order, factor in (("V", 1, 1), ("A", 2, 9806.65)):
        derivative = signal.savgol_filter(readings.D, 7, 4, order, 1 / 50)
        assert np.std(factor * readings[name] - derivative) < 0.01 * derivative.std()
    np.testing.assert_allclose(readings.G, readings.A - readings["T"] / 1000, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"frequencies": [0.3, 1.5]}, "has 4 mode shapes; give as many positive `frequencies`"),
        ({"damping": [0.01, 0.02]}, "give one `damping` ratio"),
        ({"displacements": "w"}, "no field 'w'"),
        ({"loads": [{"cases": "ice", "spectrum": "white", "period": 1, "std": 1}]}, "no load case 'ice'"),
    ],
)
def test_settings_that_do_not_match_the_results_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        generate_snapshots(**settings)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda shapes: shapes.drop_vars("stress"), "has no field 'stress'"),
        (lambda shapes: shapes.assign(u=shapes.u.assign_attrs(units="mm")), "is in mm, and in m"),
        (lambda shapes: shapes.isel(point=slice(20)), "has no point 20"),
        (lambda shapes: shapes.assign_coords(z=("point", HEIGHTS[::-1])), "must share a mesh"),
        (lambda shapes: shapes.isel(event=[0, 0, 1]), "cannot tell the mode shapes apart"),
    ],
)
def test_mode_shapes_that_do_not_match_the_static_results_are_refused(change, cause):
    change(xr.load_dataset("modes.nc")).to_netcdf("modes.nc")
    with pytest.raises(InputError, match=cause):
        generate_snapshots()


def test_damping_in_percent_is_refused():
    with pytest.raises(ValidationError, match=r"write 0\.01 for 1%"):
        generate_snapshots(damping=1.5)


@pytest.mark.parametrize(("correlation", "expected"), [(0, 0), (0.6, 0.6), (1, 1)])
def test_the_sizes_of_the_loads_are_correlated(correlation, expected):
    rng = np.random.default_rng(0)
    severity = modes._Severity(rng.standard_normal(2000), correlation)
    first, second = (modes._draw_stratified((0, 1), 2000, rng, severity) for _ in range(2))
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(expected, abs=0.06)
    np.testing.assert_allclose(np.sort(first), (np.arange(2000) + 0.5) / 2000)
