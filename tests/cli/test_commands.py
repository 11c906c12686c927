"""The commands. Most run in this process, because each new process would spend seconds on imports."""

import json
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from typer.testing import CliRunner

import morfast
from morfast.cli.main import app
from morfast.pipeline.stages.ingest import stage as ingest_stage
from tests.fixtures.beams import GAUGE_POINTS, BeamFleet, create_sensors, simulate_true_moments

START = "2026-03-01T22:10"
END = "2026-03-01T22:11"
MINUTE_OPTIONS = ["--start", START, "--end", END]


def run_command(*arguments, status=0):
    """Run a command, assert its exit status, and return its stdout and stderr together."""
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def write_reconstructed_fleet(directory):
    """Write a fleet of one beam with one logger file, compute its estimates, and return the fleet file."""
    fleet_file = BeamFleet(directory).write_fleet().fleet_file
    run_command("ingest", fleet_file)
    run_command("reconstruct", fleet_file)
    return fleet_file


@pytest.fixture(scope="module")
def fleet_file(tmp_path_factory):
    return write_reconstructed_fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def posterior(fleet_file):
    """The posterior of the minute that `MINUTE_OPTIONS` selects."""
    return morfast.open_fleet(fleet_file)["beam"].posterior(START, END)


def test_export_writes_the_field_to_netcdf_in_blocks(fleet_file, posterior, tmp_path, monkeypatch):
    monkeypatch.setattr("morfast.services.export.MAX_BLOCK_VALUE_COUNT", 500)
    run_command("export", fleet_file, tmp_path / "field.nc", *MINUTE_OPTIONS)
    with xr.open_dataset(tmp_path / "field.nc") as field:
        np.testing.assert_array_equal(field.time, posterior.mean().time)
        np.testing.assert_allclose(field.M_upper, posterior.quantile(0.95).M, atol=1e-3)


def test_export_writes_every_nth_frame_to_csv_in_blocks(fleet_file, posterior, tmp_path, monkeypatch):
    monkeypatch.setattr("morfast.services.export.MAX_BLOCK_VALUE_COUNT", 500)
    output = run_command("export", fleet_file, tmp_path / "field.csv", *MINUTE_OPTIONS, "--every", 7)
    assert "Wrote 18 frames" in output
    expected = posterior.mean().M[::7].values.ravel()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "field.csv").M_mean, expected, atol=1e-3)


def test_export_writes_the_hot_spots(fleet_file, posterior, tmp_path):
    run_command("export", fleet_file, tmp_path / "hotspots.csv", *MINUTE_OPTIONS, "--hotspots")
    midspan = pd.read_csv(tmp_path / "hotspots.csv").query("hotspot == 'midspan'")
    np.testing.assert_allclose(midspan["mean"], posterior.mean().M[:, 20], atol=1e-3)


def test_export_writes_a_paraview_collection(fleet_file, posterior, tmp_path):
    run_command("export", fleet_file, tmp_path / "field.pvd", *MINUTE_OPTIONS, "--every", 10)
    second_frame = meshio.read(tmp_path / "field-00001.vtu")
    np.testing.assert_allclose(second_frame.point_data["M_mean"], posterior.mean().M[10], atol=1e-3)
    assert morfast.read_snapshots(tmp_path / "field.pvd").sizes["event"] == 12


def test_export_after_retraining_uses_the_model_of_the_stored_estimates(tmp_path):
    fleet_file = write_reconstructed_fleet(tmp_path)
    create_sensors()[:2].to_csv(tmp_path / "sensors.csv", index=False)
    run_command("train", fleet_file)
    assert json.loads(run_command("status", fleet_file, "--json"))[0]["model_version"] == 2
    run_command("export", fleet_file, tmp_path / "hotspots.nc", *MINUTE_OPTIONS, "--hotspots")
    run_command("export", fleet_file, tmp_path / "field.nc", *MINUTE_OPTIONS)
    hotspots = xr.load_dataset(tmp_path / "hotspots.nc")
    field = xr.load_dataset(tmp_path / "field.nc")
    assert hotspots.attrs["model_version"] == field.attrs["model_version"] == 1
    np.testing.assert_allclose(field.M_mean[:, 20], hotspots["mean"].sel(hotspot="midspan"), atol=1e-3)


def test_evaluate_scores_a_field_with_bootstrap_intervals(fleet_file, tmp_path):
    np.savez(tmp_path / "truth.npz", M=simulate_true_moments(5).to_numpy()[:20].repeat(5, axis=0))
    scores = json.loads(run_command("evaluate", fleet_file, "--truth", tmp_path / "truth.npz", "--json"))
    nrmse = scores["beam"]["all NRMSE"]
    assert 0 < nrmse["low"] < nrmse["value"] < nrmse["high"] < 0.08


def test_evaluate_scores_leave_one_out_predictions(fleet_file):
    scores = json.loads(run_command("evaluate", fleet_file, "--json"))
    assert scores["beam"]["each from the others, all"]["error"] < 0.2


def test_place_adds_gauges_outside_a_forbidden_zone(fleet_file, tmp_path):
    run_command("place", fleet_file, "-n", 3, "--forbid", "x=:10", "-o", tmp_path / "new.csv")
    assert pd.read_csv(tmp_path / "new.csv").x.gt(10).tolist() == [True] * 3
    assert (tmp_path / "new.png").read_bytes().startswith(b"\x89PNG")


def test_report_prints_the_status_and_the_paths_of_the_page_and_its_archive(fleet_file):
    status_line, archive_line, index_line = run_command("report", fleet_file).splitlines()
    # The readings are from a fixed date in the past, so they are stale.
    assert status_line.startswith("beam: Restore the data. ")
    assert Path(index_line) == fleet_file.parent / "report" / "index.html"
    assert "beam" in Path(index_line).read_text(encoding="utf-8")
    archive_directory = Path(archive_line.removeprefix("Archived as "))
    assert archive_directory.parent == fleet_file.parent / "report" / "issued"
    assert archive_directory.exists()


def test_check_accepts_correct_wiring(tmp_path):
    status_line, *other_lines = run_command("check", BeamFleet(tmp_path).write_fleet().fleet_file).splitlines()
    assert status_line == "beam: ok"
    assert all(line.startswith("  (") for line in other_lines)


@pytest.mark.parametrize(
    ("inject_fault", "expected_prefix"),
    [
        (lambda log: log.assign(M15=-log.M15), "M15: wrong sign"),
        (lambda log: log.assign(M28=log.M28 * 1000), "M28: wrong factor: it reads about 1,000 times too large"),
        (lambda log: log.assign(M9=log.M33, M33=log.M9), "M9 and M33: swapped"),
        (lambda log: log.rename(columns={"M4": "m4"}), "M4: the logger files have no such channel; they have m4"),
    ],
    ids=["sign", "factor", "swap", "name"],
)
def test_check_names_an_injected_fault_and_no_other(tmp_path, inject_fault, expected_prefix):
    fleet_file = BeamFleet(tmp_path).write_fleet().fleet_file
    logger_file = tmp_path / "beam" / "000.csv"
    inject_fault(pd.read_csv(logger_file)).to_csv(logger_file, index=False)
    lines = run_command("check", fleet_file, status=1).splitlines()
    (problem,) = (line.strip() for line in lines[1:] if "(" not in line)
    assert problem.startswith(expected_prefix)


def test_init_writes_a_fleet_that_can_be_ingested(tmp_path):
    BeamFleet(tmp_path, ("east", "west: 2")).write_fleet()
    (tmp_path / "east" / "notes.md").write_text("Gauge 3 was replaced.")
    fleet_file = tmp_path / "generated" / "fleet.yaml"
    assert "east: 7 channels" in run_command("init", tmp_path, "-o", fleet_file, "--timezone", "+01:00")
    assert "logger:" not in fleet_file.read_text()
    run_command("ingest", fleet_file)
    structures = morfast.open_fleet(fleet_file).values()
    assert [structure.readings().sizes["time"] for structure in structures] == [7200, 7200]
    assert list(pd.read_csv(fleet_file.with_name("east-sensors.csv")).channel) == list(GAUGE_POINTS)


def test_init_overwrites_nothing(tmp_path):
    fleet_file = BeamFleet(tmp_path).write_fleet().fleet_file
    original_text = fleet_file.read_text()
    with pytest.raises(morfast.SettingsError, match="exists already"):
        run_command("init", tmp_path / "beam", "-o", fleet_file)
    assert fleet_file.read_text() == original_text


@pytest.mark.parametrize(("date_format", "date_order"), [("%d/%m/%Y", "dmy"), ("%m/%d/%Y", "mdy")])
def test_init_records_the_date_order_for_later_files(tmp_path, date_format, date_order):
    def write_logger_file(name, day):
        times = pd.date_range(f"{day} 12:00", periods=20, freq="s", name="time")
        table = pd.DataFrame({"strain": np.arange(20) + 0.25}, times)
        table.to_csv(tmp_path / "bridge" / name, date_format=f"{date_format} %H:%M:%S")

    (tmp_path / "bridge").mkdir()
    write_logger_file("a.csv", "2026-03-25")
    fleet_file = tmp_path / "fleet.yaml"
    run_command("init", tmp_path, "-o", fleet_file, "--timezone", "UTC")
    settings = yaml.safe_load(fleet_file.read_text())["structures"]["bridge"]
    assert settings["logger"] == {"date_order": date_order}
    write_logger_file("b.csv", "2026-04-05")
    run_command("ingest", fleet_file)
    times = morfast.open_fleet(fleet_file)["bridge"].readings().get_index("time")
    assert times[-1] == pd.Timestamp("2026-04-05 12:00:19")


def test_inspect_prints_the_period_and_each_channel(fleet_file):
    logger_file = fleet_file.parent / "beam" / "000.csv"
    lines = run_command("inspect", logger_file, "--fleet", fleet_file).splitlines()
    assert "Period: 2026-03-01T22:00:00Z to 2026-03-01T22:59:59Z" in lines
    rows = [line.split() for line in lines]
    for channel, values in pd.read_csv(logger_file, index_col="time").items():
        assert [channel, "2", "Hz", "7,200", "0", f"{values.min():g}", f"{values.max():g}"] in rows
    # The fleet file gives the time zone, so nothing is assumed.
    assert not any(line.startswith("Warning") for line in lines)


def test_inspect_applies_its_options_and_prints_json(fleet_file):
    options = ["--timezone", "+01:00", "--set", "ignore=M4", "--set", "logger.ignore=M9", "--json"]
    inspection = json.loads(run_command("inspect", fleet_file.parent / "beam" / "000.csv", *options))
    assert list(inspection["channels"]) == list(GAUGE_POINTS)[2:]
    assert inspection["channels"]["M15"]["first"] == pd.Timestamp("2026-03-01T21:00Z").value
    assert inspection["channels"]["M15"]["step_ns"] == 500_000_000


def test_status_shows_a_conflict_between_files_after_the_run_that_found_it(tmp_path):
    fleet_file = BeamFleet(tmp_path).write_fleet().fleet_file
    readings = pd.read_csv(tmp_path / "beam" / "000.csv", index_col="time")
    (readings[:100] + 1).to_csv(tmp_path / "beam" / "001.csv")
    run_command("ingest", fleet_file)
    (status,) = json.loads(run_command("status", fleet_file, "--json"))
    (warning,) = status["warnings"]
    assert "conflict" in warning
    assert f"  warning        {warning}" in run_command("status", fleet_file).splitlines()


def test_the_traceback_of_an_unexpected_error_is_printed_only_if_verbose(tmp_path, monkeypatch):
    def raise_key_error(context, job):
        raise KeyError("x")

    monkeypatch.setattr(ingest_stage, "run_job", raise_key_error)
    fleet_file = BeamFleet(tmp_path).write_fleet().fleet_file
    assert "Traceback" in run_command("--verbose", "ingest", fleet_file, status=1)
    output = run_command("ingest", fleet_file, status=1)
    assert f"unexpected KeyError at {__file__}" in output
    assert "Traceback" not in output


def test_training_a_network_prints_no_leak_report_at_exit(tmp_path, cli):
    beams = BeamFleet(tmp_path).write_fleet(structure_settings={"training": {"method": "auto", "steps": 5}})
    assert "nanobind" not in cli("train", beams.fleet_file).stderr
