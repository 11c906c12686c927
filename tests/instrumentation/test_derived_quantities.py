"""Von Mises, principal values and magnitudes come from the components, in tables of hot spots and in the API."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from morfast.instrumentation.hotspots import read_hotspots
from morfast.instrumentation.sensors import compute_modelled_readings
from morfast.sensing.invariants import Derivation
from morfast.sensing.posterior import derived

POINT_COUNT = 12
SENSORS = pd.DataFrame({"channel": list("ABCD"), "field": ["SX", "SX", "SY", "SXY"], "point": [0, 5, 2, 7], "noise": 1})


def create_plate(event_count, seed):
    """Create plane stresses of five reversible loads, which four gauges cannot determine."""
    patterns = np.random.default_rng(0).normal(size=(3, 5, POINT_COUNT))
    loads = np.random.default_rng(seed).normal(0, [100, 60, 30, 20, 10], (event_count, 5))
    sx, sy, sxy = loads @ patterns
    fields = {"SX": sx, "SY": sy, "SXY": sxy, "SEQV": np.sqrt(sx**2 - sx * sy + sy**2 + 3 * sxy**2)}
    return xr.Dataset({name: (("event", "point"), values, {"units": "MPa"}) for name, values in fields.items()})


def create_state(values, **attributes):
    """Create snapshots of one event, in which every field is uniform."""
    fields = {name: (("event", "point"), np.full((1, 2), float(value)), attributes) for name, value in values.items()}
    return xr.Dataset(fields, {"point": [0, 1], "x": ("point", [0.0, 1.0])})


def evaluate_hotspot(snapshots, **cells):
    terms, _ = read_hotspots(pd.DataFrame([{"name": "H", "x": 0.25, **cells}]), snapshots)
    derivation = Derivation.from_terms(terms)
    components = compute_modelled_readings(snapshots, derivation.component_terms)[derivation.component_labels]
    return derivation.evaluate_channels(components.to_numpy()).item()


PLANE = {"SX": 30, "SY": -30, "SXY": 40}
SHELL = {"S11Top": 30, "S22Top": -30, "S12Top": 40, "S11Bot": 9, "S22Bot": 9, "S12Bot": 0, "SVMTop": -1}
SOLID = {"S_xx": -10, "S_yy": -20, "S_zz": 0, "S_xy": 0, "S_yz": 0, "S_zx": 12, "U_x": 3, "U_y": 4, "U_z": 12}


@pytest.mark.parametrize(
    ("values", "cells", "expected"),
    [
        (PLANE, {"field": "von Mises"}, 50 * 3**0.5),
        (PLANE | {"SEQV": -1}, {"field": "SEQV", "unit": "kPa"}, 50_000 * 3**0.5),
        (PLANE, {"field": "S1", "weight": 1.5}, 75),
        (PLANE, {"field": "Stress Intensity"}, 100),
        (PLANE, {"field": "max shear"}, 50),
        (SHELL, {"field": "SVMTop"}, 50 * 3**0.5),
        (SHELL, {"field": "min principal", "face": "bottom"}, 9),
        (SOLID, {"field": "S.Max. Principal"}, 8),
        (SOLID, {"field": "S.Max. In-Plane Principal"}, -10),
        (SOLID, {"field": "Total Deformation"}, 13),
        ({"S.S11": 30, "S.S22": -30, "S.S12": 40}, {"field": "S.Min. Principal"}, -50),
        ({"S_Centroid_s11": 30, "S_Centroid_s22": -30, "S_Centroid_s12": 40}, {"field": "Tresca"}, 100),
        ({"solid.sxx": 30, "solid.syy": -30, "solid.sxy": 40}, {"field": "solid.mises"}, 50 * 3**0.5),
        ({"disp_x": 3, "disp_y": 4, "disp_rx": 1, "disp_ry": 1}, {"field": "magnitude"}, 5),
        ({"eps_x": 30, "eps_y": -30, "gamma_xy": 80}, {"field": "max principal strain"}, 50),
        ({"E11": 30, "E22": -30, "E12": 80}, {"field": "max principal strain"}, 50),
        ({"E11": 30, "E22": -30, "E12": 40}, {"field": "E max principal", "shear": "tensor"}, 50),
    ],
)
def test_a_derived_hot_spot_is_the_function_of_its_components(values, cells, expected):
    assert evaluate_hotspot(create_state(values, units="MPa"), **cells) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "cells", "cause"),
    [
        (PLANE, {"field": "von Mises", "detail": 80}, "fatigue needs a signed stress"),
        (PLANE, {"field": "von Mises", "sn_curve": "DNV D air", "sn_thickness": 20}, "fatigue needs a signed stress"),
        (PLANE, {"field": "von Mises", "del_slope": 4}, "fatigue needs a signed stress"),
        (PLANE, {"field": "von Mises", "sign": "-"}, "no negative sign"),
        (PLANE, {"field": "von Mises", "direction": "x"}, "no direction"),
        (PLANE, {"field": "von Mises", "lower_limit": 5, "limit_on": "live"}, "a limit or an upper_limit"),
        (PLANE, {"field": "S3", "upper_limit": 5, "limit_on": "live"}, "a limit or a lower_limit"),
        (PLANE, {"field": "SEQV", "limit": 90, "limit_on": "total", "permanent": -5}, "cannot be negative"),
        (PLANE, {"field": "Mid. Principal"}, "derives only"),
        (PLANE | {"SXZ": 1}, {"field": "von Mises"}, "needs the yz component"),
        ({"SX": 1, "SEQV": 1}, {"field": "SEQV"}, "its components, which the source lacks"),
        (SHELL, {"field": "von Mises"}, "give the `face`"),
        (PLANE | {"stress_xx": 1, "stress_yy": 1, "stress_xy": 1}, {"field": "mises"}, "that of S or stress"),
        ({"E11": 1, "E22": 1, "E12": 1}, {"field": "E.Mises"}, "Poisson"),
    ],
)
def test_an_unsound_derived_hot_spot_is_refused(values, cells, cause):
    with pytest.raises(morfast.InputError, match=rf"row 0 \(H\).*{cause}"):
        evaluate_hotspot(create_state(values, units="MPa"), **cells)


def test_derived_rows_are_not_summed():
    table = pd.DataFrame({"name": "H", "field": "von Mises", "point": [0, 1], "weight": [1.5, 0.5]})
    with pytest.raises(morfast.InputError, match="cannot be a sum of rows"):
        read_hotspots(table, create_state(PLANE))


def test_a_symmetric_limit_applies_on_the_side_that_a_sum_of_loads_bounds():
    table = pd.DataFrame({"name": list("abc"), "field": ["S1", "S3", "SX"], "point": 0, "limit": 90})
    _, properties = read_hotspots(table.assign(limit_on="live"), create_state(PLANE))
    np.testing.assert_equal(properties[["lower_limit", "upper_limit"]].values, [[np.nan, 90], [-90, np.nan], [-90, 90]])


@pytest.fixture(scope="module")
def model():
    return morfast.fit(create_plate(2000, 1), SENSORS, "gaussian")


@pytest.fixture(scope="module")
def truth():
    return create_plate(400, 2)


@pytest.fixture(scope="module")
def posterior(model, truth):
    readings = morfast.simulate_readings(truth, SENSORS)
    return model.predict(readings + np.random.default_rng(3).normal(size=readings.shape))


def test_a_fit_leaves_out_nonlinear_fields_and_refuses_gauges_on_them(model, posterior):
    assert model.fields == ["SX", "SY", "SXY"]
    with pytest.raises(morfast.InputError, match=r"morfast\.derive"):
        posterior["SEQV"]
    with pytest.raises(morfast.InputError, match="gauge A: 'SEQV' is nonlinear"):
        morfast.fit(create_plate(50, 1), SENSORS.assign(field="SEQV"), "gaussian")


def test_derived_intervals_cover_the_true_von_mises_stress(posterior, truth):
    stress = morfast.derive(posterior, "SEQV")
    lower, upper = stress.quantile([0.05, 0.95]).values
    assert lower.min() > 0
    assert 0.87 <= ((lower <= truth.SEQV.values) & (upper >= truth.SEQV.values)).mean() <= 0.93
    assert stress.mean().units == "MPa"


def test_derived_statistics_equal_those_of_many_samples(posterior):
    stress = morfast.derive(posterior, "max principal").isel(time=slice(5))
    samples = stress.sample(20_000)
    assert float(abs((stress.mean() - samples.mean("sample")) / samples.std("sample")).max()) < 0.15
    np.testing.assert_allclose(stress.std(), samples.std("sample"), rtol=0.2)


def test_derived_statistics_do_not_depend_on_chunks_or_selection(posterior, monkeypatch):
    expected = morfast.derive(posterior, "von Mises").isel(time=slice(3)).quantile(0.9)
    monkeypatch.setattr(derived, "MAX_CHUNK_VALUES", 4000)
    stress = morfast.derive(posterior.isel(time=slice(3)), "von Mises")
    xr.testing.assert_allclose(stress.quantile(0.9), expected, rtol=1e-4)
    assert float(stress.isel(time=1).sel(point=4).quantile(0.9)) == pytest.approx(float(expected[1, 4]), rel=1e-4)


def test_a_principal_strain_of_a_posterior_needs_its_shear_convention():
    names = {"SX": "strain_xx", "SY": "strain_yy", "SXY": "strain_xy"}
    model = morfast.fit(create_plate(50, 1).rename(names), SENSORS.replace(names), "gaussian")
    posterior = model.predict(pd.DataFrame(1.0, [0], model.channels))
    with pytest.raises(morfast.InputError, match="give shear"):
        morfast.derive(posterior, "max principal strain")


def test_placement_for_a_derived_hot_spot_chooses_linear_gauges():
    hotspots = pd.DataFrame([{"name": "H", "field": "SEQV", "point": 3}])
    placed = morfast.place(create_plate(300, 1), None, 5, hotspots=hotspots)
    assert set(placed.field) <= {"SX", "SY", "SXY"}
    assert placed.attrs["error"][-1] < 0.1
