"""Snapshots from influence surfaces equal the superposition of the individual loads."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pydantic import ValidationError

from morfast.errors import MorfastError
from morfast.loads.traffic import SOURCE_MIX, VehicleCatalogue, sample_loadings
from morfast.mesh.topology import build_mesh_coords
from morfast.settings.influence import InfluenceSettings
from morfast.structural import influence_surfaces
from morfast.structural.influence_surfaces import generate_influence_snapshots, list_influence_files

X, Y = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 20, 11), np.linspace(0, 10, 5)))
LANES = [[(0, 3), (20, 3)], [(20, 7), (0, 7)]]
DEFAULT_SETTINGS = {"lanes": LANES, "unit_load": 1, "events": 60}


def create_unit_load_results(x=X, y=Y, scale=1.0):
    """Create three responses that interpolate exactly: the total load, and its moments about both axes."""
    mesh = build_mesh_coords(np.array([[0, 0], [1, 0], [0, 1]]), [("triangle", np.array([[0, 1, 2]]))])
    cases = {"event": [f"LC{index}" for index in range(len(x))], "load_x": ("event", x), "load_y": ("event", y)}
    responses = scale * np.c_[np.ones_like(x), x, y]
    return xr.Dataset({"R": (("event", "point"), responses, {"units": "kN"})}, mesh | cases)


def generate_snapshots(directory, *variants, **settings):
    """Write the results of each variant to `<index>.nc`, and generate snapshots from those files."""
    paths = [str(directory / f"{index}.nc") for index in range(len(variants))]
    for results, path in zip(variants, paths, strict=True):
        results.to_netcdf(path)
    return generate_influence_snapshots(InfluenceSettings(results=paths, **(DEFAULT_SETTINGS | settings)))


def test_event_is_the_sum_over_all_wheels(tmp_path):
    snapshots = generate_snapshots(tmp_path, create_unit_load_results(scale=10), unit_load=10)
    loading = sample_loadings([20, 20], SOURCE_MIX, 60, np.random.default_rng(0), VehicleCatalogue.from_flm4("long"))
    stations = loading.axle_stations
    offsets = loading.lateral_offsets[:, None]
    loads = np.where((stations >= 0) & (stations <= 20), loading.axle_loads, 0)
    is_reversed = loading.lane_indices[:, None] == 1
    x = np.where(is_reversed, 20 - stations, stations)
    y = np.where(is_reversed, 7 - offsets, 3 + offsets)

    def sum_by_event(values):
        return np.bincount(loading.event_indices, values.sum(axis=1))

    total_load = sum_by_event(loads)
    np.testing.assert_allclose(snapshots.R[:, 0], total_load, rtol=1e-5)
    np.testing.assert_allclose(snapshots.R[:, 1] / total_load, sum_by_event(loads * x) / total_load, atol=0.051)
    np.testing.assert_allclose(snapshots.R[:, 2] / total_load, sum_by_event(loads * y) / total_load, atol=0.063)


def test_snapshots_have_the_units_and_mesh_of_the_results(tmp_path):
    snapshots = generate_snapshots(tmp_path, create_unit_load_results())
    assert snapshots.R.units == "kN"
    assert snapshots.cell_nodes.values.tolist() == [[0, 1, 2]]


def test_positions_table_in_millimetres_is_equivalent_to_coordinates(tmp_path):
    results = create_unit_load_results()
    positions_file = tmp_path / "positions.csv"
    positions = pd.DataFrame({"Case": results.event.str.lower(), "X": 1000 * X, "Y": 1000 * Y})
    positions[::-1].to_csv(positions_file, index=False)
    settings = {"positions": str(positions_file), "length_unit": "mm", "lanes": (1000 * np.array(LANES)).tolist()}
    actual = generate_snapshots(tmp_path, results.drop_vars(["load_x", "load_y"]), **settings)
    xr.testing.assert_allclose(actual, generate_snapshots(tmp_path, results))
    files = list_influence_files(InfluenceSettings(results=str(tmp_path / "0.nc"), unit_load=1, **settings))
    assert files == [tmp_path / "0.nc", positions_file]


def test_axles_follow_a_curved_lane(tmp_path):
    angles, radii = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 31), [47.0, 50.0, 53.0]))
    lane = [(50 * np.cos(angle), 50 * np.sin(angle)) for angle in np.linspace(0, 1, 21)]
    results = create_unit_load_results(radii * np.cos(angles), radii * np.sin(angles))
    results.R[:, 1] = radii
    snapshots = generate_snapshots(tmp_path, results, lanes=[lane])
    np.testing.assert_allclose(snapshots.R[:, 1] / snapshots.R[:, 0], 50, atol=0.9)


def test_influence_line_needs_a_track_of_zero(tmp_path):
    line = create_unit_load_results(np.linspace(0, 20, 11), np.full(11, 3.0))
    with pytest.raises(MorfastError, match="track: 0"):
        generate_snapshots(tmp_path, line, lanes=LANES[:1])
    actual = generate_snapshots(tmp_path, line, lanes=LANES[:1], track=0)
    expected = generate_snapshots(tmp_path, create_unit_load_results(), lanes=LANES[:1])
    np.testing.assert_allclose(actual.R[:, :2], expected.R[:, :2], rtol=1e-3, atol=0.1)


def test_variants_in_separate_files_or_in_one_file_form_the_same_ensemble(tmp_path):
    nominal = create_unit_load_results()
    stiffened = create_unit_load_results(scale=0.5)
    ensemble = generate_snapshots(tmp_path, nominal, stiffened.isel(event=slice(None, None, -1)))
    assert ensemble.variant.values.tolist() == [0] * 30 + [1] * 30
    expected = generate_snapshots(tmp_path, nominal).R * (1 - 0.5 * ensemble.variant)
    np.testing.assert_allclose(ensemble.R, expected, rtol=1e-5)
    combined = xr.concat([nominal, stiffened], "event").assign_coords(variant=("event", np.repeat(["a", "b"], len(X))))
    xr.testing.assert_allclose(generate_snapshots(tmp_path, combined), ensemble)


def test_ranges_scale_load_cases_independently_without_traffic(tmp_path):
    tower = xr.Dataset({"M": (("event", "point"), np.eye(3))}, {"event": ["Wind X", "Dead", "Settlement"]})
    ranges = {"settlement": (0, 5), "Wind X": (-2, 2)}
    moments = generate_snapshots(tmp_path, tower, lanes=[], ranges=ranges, events=2000).M
    np.testing.assert_allclose(moments.min("event"), [-2, 0, 0], atol=0.02)
    np.testing.assert_allclose(moments.max("event"), [2, 0, 5], atol=0.02)
    assert abs(np.corrcoef(moments[:, 0], moments[:, 2])[0, 1]) < 0.1


def test_ranges_are_added_to_traffic(tmp_path):
    results = create_unit_load_results(np.r_[X, np.nan], np.r_[Y, np.nan])
    results.R[:, 2] = 0
    results.R[-1] = [0, 0, 1]
    snapshots = generate_snapshots(tmp_path, results, ranges={f"LC{len(X)}": (1, 2)})
    assert snapshots.R[:, 0].min() > 0
    assert 1 <= snapshots.R[:, 2].min() < snapshots.R[:, 2].max() <= 2


def test_large_snapshots_are_lazy_and_equal_to_eager_ones(tmp_path, monkeypatch):
    eager = generate_snapshots(tmp_path, create_unit_load_results())
    monkeypatch.setattr(influence_surfaces, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(influence_surfaces, "VALUES_PER_CHUNK", 25)
    lazy = generate_snapshots(tmp_path, create_unit_load_results())
    assert lazy.R.data.numblocks == (3, 3)
    xr.testing.assert_allclose(lazy, eager)


RESULTS = create_unit_load_results()
RESULTS_IN_MM = create_unit_load_results(1000 * X, 1000 * Y)


@pytest.mark.parametrize(
    ("variants", "settings", "cause"),
    [
        ([RESULTS], {"lanes": [[(0, 9.5), (20, 9.5)]]}, "0% of a wheel path of lane 1"),
        ([RESULTS_IN_MM], {"lanes": [[(0, 3000), (20_000, 3000)]]}, "length_unit"),
        ([RESULTS_IN_MM], {}, "between unit loads"),
        ([RESULTS.drop_vars("load_x")], {}, "positions of the unit loads are unknown"),
        ([create_unit_load_results(np.r_[X, 0], np.r_[Y, 0])], {}, "twice"),
        ([RESULTS], {"ranges": {"wind": (0, 1)}}, "no load case 'wind'"),
        ([RESULTS, create_unit_load_results(X[1:], Y[1:])], {}, "has 54 load cases"),
        ([RESULTS, create_unit_load_results(X[::-1], Y[::-1])], {}, "load_x"),
        ([RESULTS, RESULTS.rename(R="Q")], {}, "field 'R' is missing"),
        ([RESULTS], {"unit_load": None}, "give unit_load"),
        ([RESULTS], {"lanes": []}, "give lanes"),
    ],
)
def test_inconsistent_results_and_settings_are_rejected(tmp_path, variants, settings, cause):
    with pytest.raises((MorfastError, ValidationError), match=cause):
        generate_snapshots(tmp_path, *variants, **settings)


def generate_from_table(directory, table, **settings):
    table.to_csv(directory / "results.csv", index=False)
    settings = DEFAULT_SETTINGS | settings
    return generate_influence_snapshots(InfluenceSettings(results=str(directory / "results.csv"), **settings))


def tabulate_cases(cases, scale=1.0):
    """Tabulate R at two nodes. `cases` gives the two values of each load case, by name."""
    rows = [(case, node, scale * value) for case, values in cases.items() for node, value in enumerate(values, 1)]
    return pd.DataFrame(rows, columns=["case", "node", "R"])


@pytest.mark.parametrize("names", [("nominal", "stiff: +20%"), ("01", "02"), (0.9, 1.0)])
def test_ranges_name_the_cases_of_a_table_with_variants(tmp_path, names):
    cases = {"Wind: X": (1, 0), "Ice": (0, 1)}
    variants = [tabulate_cases(cases), tabulate_cases(dict(reversed(cases.items())), 2)]
    table = pd.concat([variant.assign(variant=name) for name, variant in zip(names, variants, strict=True)])
    snapshots = generate_from_table(tmp_path, table, lanes=[], ranges={"Wind: X": (1, 1.1), "Ice": (-1.1, -1)})
    np.testing.assert_allclose(snapshots.R / (1 + snapshots.variant), np.tile([1.05, -1.05], (60, 1)), atol=0.051)


@pytest.mark.parametrize("variants", [[], ["a", "b"]])
@pytest.mark.parametrize("position_source", ["blank cells", "zeros", "table", "table without cases"])
def test_ranges_beside_lanes_read_from_a_table(tmp_path, position_source, variants):
    positions = pd.DataFrame({"case": [f"P{index}" for index in range(len(X))], "x": X, "y": Y})
    table = tabulate_cases({"Wind": (0, 1), **dict.fromkeys(positions.case, (1, 0))})
    settings = {"ranges": {"Wind": (1, 2)}}
    if position_source.startswith("table"):
        columns = ["case", "x", "y"] if position_source == "table" else ["x", "y"]
        positions[columns].to_csv(tmp_path / "positions.csv", index=False)
        settings["positions"] = str(tmp_path / "positions.csv")
    else:
        table = table.merge(positions.rename(columns={"x": "load_x", "y": "load_y"}), how="left")
        table = table.fillna(0) if position_source == "zeros" else table
    if variants:
        table = pd.concat([table.assign(variant=name) for name in variants])
    snapshots = generate_from_table(tmp_path, table, **settings)
    results = create_unit_load_results(np.r_[X, np.nan], np.r_[Y, np.nan])
    results.R[-1] = 0
    expected = generate_snapshots(tmp_path, results, ranges={f"LC{len(X)}": (1, 2)})
    np.testing.assert_allclose(snapshots.R[:, 0], expected.R[:, 0], rtol=1e-5)
    assert 1 <= snapshots.R[:, 1].min() < snapshots.R[:, 1].max() <= 2


def test_variants_with_different_load_cases_are_rejected(tmp_path):
    first, second = (dict.fromkeys(names, (1, 0)) for names in (["Wind", "Ice"], ["Snow", "Wind"]))
    table = pd.concat([tabulate_cases(first).assign(variant="a"), tabulate_cases(second).assign(variant="b")])
    with pytest.raises(MorfastError, match="load cases lack 'Ice'"):
        generate_from_table(tmp_path, table, lanes=[], ranges={"Wind": (0, 1)})


def test_nonlinear_fields_are_not_superposed(tmp_path):
    assert list(generate_snapshots(tmp_path, RESULTS.assign(SEQV=abs(RESULTS.R)))) == ["R"]
    with pytest.raises(MorfastError, match=r"0\.nc: every field \(SEQV\) is nonlinear"):
        generate_snapshots(tmp_path, RESULTS.rename(R="SEQV"))
