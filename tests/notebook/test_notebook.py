"""The public objects in a notebook: HTML, plots, selection by position, and empty periods."""

from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot

import morfast
from morfast.notebook.plots import plot_points
from tests.fixtures.beams import BeamFleet
from tests.fixtures.stage_runs import run_pipeline

HOTSPOT = "<b>$\\weld$</b>"
SERIES_METHODS = ["readings", "conditioned", "baseline", "regimes", "estimates", "trends", "modes", "vibration"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    files = BeamFleet(tmp_path_factory.mktemp("fleet")).write_fleet()
    pd.DataFrame({"name": [HOTSPOT], "field": "M", "point": 20}).to_csv(files.directory / "hotspots.csv", index=False)
    run_pipeline(files.fleet_file)
    return morfast.open_fleet(files.fleet_file)


def render_first_axes(figure):
    figure.savefig(BytesIO(), dpi=30)
    pyplot.close(figure)
    return figure.axes[0]


def test_html_describes_each_object_and_escapes_names(fleet):
    beam = fleet["beam"]
    posterior = beam.posterior()
    assert "2026-03-01T22:59:59Z" in fleet._repr_html_()
    assert "M4, M9" in beam.model._repr_html_()
    assert "7,200" in posterior._repr_html_()
    combined = posterior.combine(pd.DataFrame({"channel": [HOTSPOT], "field": "M", "point": 20, "weight": 1}))
    for html in (beam._repr_html_(), combined._repr_html_()):
        assert "&lt;b&gt;" in html
        assert "<b>" not in html


def test_series_plots_keep_the_peak(fleet):
    beam = fleet["beam"]
    peak = float(beam.estimates()["mean"].max())
    for figure in (fleet.plot(), beam.plot(names=HOTSPOT), beam.posterior().sel(x=10).plot()):
        assert np.nanmax(render_first_axes(figure).lines[0].get_ydata()) == pytest.approx(peak, rel=1e-4)


def test_a_posterior_of_many_points_plots_its_largest_frame(fleet):
    posterior = fleet["beam"].posterior()
    assert render_first_axes(posterior.plot()).lines[0].get_ydata().max() == pytest.approx(posterior.mean().M.max())
    assert render_first_axes(fleet["beam"].model.plot()).get_ylabel().startswith("M")


@pytest.mark.parametrize(("axis_names", "projection"), [("xy", "rectilinear"), ("xyz", "3d")])
def test_points_in_a_plane_or_in_space_are_mapped(axis_names, projection):
    rng = np.random.default_rng(0)
    values = xr.DataArray(rng.normal(size=9), {name: ("point", rng.random(9)) for name in axis_names}, "point", "f")
    axes = render_first_axes(plot_points(values, abs(values), "title"))
    assert axes.name == projection
    np.testing.assert_array_equal(np.sort(axes.collections[0].get_array()), np.sort(values))


def test_a_posterior_is_selected_by_position_and_time(fleet):
    posterior = fleet["beam"].posterior(end="2026-03-01T22:01")
    selected = posterior.sel(x=6.1, time="2026-03-01T22:00:05.1", method="nearest").mean()
    assert pytest.approx(posterior.mean().M[10, 12].item(), abs=1e-3) == selected.M
    with pytest.raises(morfast.InputError, match="x=25 is off the structure"):
        posterior.sel(x=25)


@pytest.mark.parametrize("method", SERIES_METHODS)
@pytest.mark.parametrize("period", [("2020-01-01", "2020-01-02"), ("2026-03-01T23:30", "2026-03-01T23:40")])
def test_an_empty_period_has_the_usual_variables(fleet, method, period):
    load_period = getattr(fleet["beam"], method)
    empty = load_period(*period).compute()
    assert empty.sizes["time"] == 0
    assert {name: item.dims for name, item in empty.items()} == {
        name: item.dims for name, item in load_period().items()
    }


def test_an_empty_period_has_an_empty_posterior_and_no_alarms(fleet):
    period = ("2020-01-01", "2020-01-02")
    assert fleet["beam"].posterior(*period).quantile([0.05, 0.95]).M.shape == (2, 0, 41)
    assert fleet["beam"].alarms(*period)["kind"].empty
    assert not fleet["beam"].findings(*period).peaks


def test_a_structure_that_never_ran_has_empty_variables(tmp_path):
    beam = morfast.open_fleet(BeamFleet(tmp_path).write_fleet(file_indices=()).fleet_file)["beam"]
    for variable in (beam.conditioned().response, beam.baseline().baseline, beam.regimes().regime):
        assert variable.size == 0
    assert beam.estimates()["sustained"].dims == ("time", "hotspot")
    assert "none" in beam._repr_html_()
    with pytest.raises(morfast.InputError, match="no estimates or trends"):
        beam.plot()
