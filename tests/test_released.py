"""What a released version stored must open whole. Add an archive for each release, and never change one.

`format-1.tar.xz` holds a store with one structure. `0.2.0.tar.xz` was written by commit 0e07551. It holds a model of
each method, and a fleet with every kind of source, its report and its sent alerts, beside the results that they gave.
"""

import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import morfast
from tests.fixtures.beams import get_modification_times

ARCHIVE_DIRECTORY = Path(__file__).with_name("released")
STRUCTURES = ["beam", "campaign", "deck", "influence"]
PERIOD = "2026-03-01T23:33Z", "2026-03-01T23:38Z"


def extract_archive(name, directory):
    with tarfile.open(ARCHIVE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def load_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def assert_contains(actual, expected, location=""):
    """Assert that JSON data has every key and value of `expected`. Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{location}/{key}"
            assert_contains(actual[key], value, f"{location}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{location}/{index}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-4, nan_ok=True), location
    else:
        assert actual == expected, location


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The 0.2.0 archive, for tests that write nothing to it."""
    return extract_archive("0.2.0", tmp_path_factory.mktemp("release"))


@pytest.fixture
def fleet_directory(tmp_path):
    return extract_archive("0.2.0", tmp_path) / "fleet"


def test_the_first_format_gives_the_same_results(tmp_path):
    extract_archive("format-1", tmp_path)
    beam = morfast.open_fleet(tmp_path / "fleet.yaml")["beam"]
    expected = xr.load_dataset(tmp_path / "estimates.nc")
    logged = morfast.read(tmp_path / "beam" / "000.csv", "UTC")
    np.testing.assert_array_equal(beam.readings()[list(logged)].to_dataarray(), logged.to_dataarray())
    xr.testing.assert_equal(beam.estimates(), expected)
    upper = beam.posterior().sel(point=20).quantile(0.95).M
    np.testing.assert_allclose(upper, expected.upper.sel(hotspot="midspan"), atol=0.01)
    assert beam.findings().peaks[0].mean == pytest.approx(float(expected["mean"].sel(hotspot="midspan").max()))


@pytest.mark.parametrize("method", ["gaussian", "paper", "auto"])
def test_a_model_gives_the_same_posterior(release, method):
    directory = release / "models"
    model = morfast.load(directory / f"{method}.model")
    readings = xr.load_dataset(directory / "readings.nc").to_pandas()
    posterior = model.predict(readings[360:376], history=readings[:360]).sel(point=[10, 20])
    actual = {
        "mean": posterior.mean(),
        "std": posterior.std(),
        "quantile": posterior.quantile([0.05, 0.95]),
        "sample": posterior.sample(3, 1),
        "paths": posterior.paths(3, 1),
    }
    for name, expected in xr.load_datatree(directory / f"{method}.nc").items():
        xr.testing.assert_allclose(actual[name], expected.to_dataset(), rtol=1e-3, atol=0.02)
    assert model.scores == load_json(directory / f"{method}.json")


@pytest.mark.parametrize("method", ["gaussian", "paper", "auto"])
def test_a_model_is_saved_again_with_the_same_bytes(release, method, tmp_path):
    original = release / "models" / f"{method}.model"
    morfast.load(original).save(tmp_path / "copy.model")
    assert (tmp_path / "copy.model").read_bytes() == original.read_bytes()


@pytest.mark.parametrize("name", STRUCTURES)
def test_every_series_has_the_same_values(release, name):
    structure = morfast.open_fleet(release / "fleet")[name]
    expected = xr.load_datatree(release / "fleet" / "expected" / f"{name}.nc")
    for series in ("readings", "conditioned", "baseline", "regimes", "estimates"):
        xr.testing.assert_equal(getattr(structure, series)(*PERIOD).compute(), expected[series].to_dataset())
    quantiles = structure.posterior(*PERIOD).isel(point=[0, 1]).quantile([0.05, 0.5])
    xr.testing.assert_allclose(quantiles, expected["posterior"].to_dataset(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", STRUCTURES)
def test_findings_have_the_same_fields_and_numbers(release, name):
    actual = json.loads(json.dumps(asdict(morfast.open_fleet(release / "fleet")[name].findings())))
    expected = load_json(release / "fleet" / "expected" / "findings.json")[name]
    # The wording of sentences is free to change.
    del expected["trust"]["text"]
    # Later releases have more checks, so they may give more reasons, but never a less urgent status.
    assert actual["reasons"][0]["status"] == expected["reasons"][0]["status"]
    assert actual["reasons"][0].keys() >= expected["reasons"][0].keys()
    del expected["reasons"], expected["change"]
    assert bool(actual["health"]["not_evaluated"]) == bool(expected["health"].pop("not_evaluated"))
    assert_contains(actual, expected)


def test_json_output_of_commands_is_the_same(release, cli):
    directory = release / "fleet"
    statuses = load_json(directory / "expected" / "status.json")
    for status in statuses:
        del status["reading_age_seconds"]
    assert_contains(json.loads(cli("status", directory, "--json").stdout), statuses)
    scores = json.loads(cli("evaluate", directory, "--json").stdout)
    assert_contains(scores, load_json(directory / "expected" / "evaluate.json"))
    inspection = cli("inspect", directory / "beam" / "logger" / "000.csv", "--timezone", "UTC", "--json")
    assert_contains(json.loads(inspection.stdout), load_json(directory / "expected" / "inspect.json"))


def test_a_rerun_reads_no_file_and_trains_no_model_again(fleet_directory, cli):
    def get_readings_and_models():
        patterns = "*/readings", "*/blobs", "*/records/model"
        return [get_modification_times(path) for pattern in patterns for path in sorted(store.glob(pattern))]

    store = fleet_directory / "store"
    before = get_readings_and_models()
    assert "rejected broken.csv" in cli("ingest", fleet_directory, status=1).stderr
    cli("reconstruct", fleet_directory)
    assert get_readings_and_models() == before
    for name, structure in morfast.open_fleet(fleet_directory).items():
        expected = xr.load_datatree(fleet_directory / "expected" / f"{name}.nc")["estimates"]
        np.testing.assert_allclose(structure.estimates(*PERIOD)["mean"], expected["mean"], atol=0.5)


def test_a_new_report_keeps_the_columns_and_the_issued_copy(fleet_directory, cli):
    page_directory = fleet_directory / "report" / "structures" / "beam"
    expected = load_json(page_directory / "report.json")
    issued = get_modification_times(fleet_directory / "report" / "issued")
    cli("report", fleet_directory, "--structure", "beam")
    actual = load_json(page_directory / "report.json")
    assert actual["id"] != expected["id"]
    assert actual.keys() >= expected.keys()
    assert actual["action"] == expected["action"]
    for name, rows in expected["tables"].items():
        assert actual["tables"][name][0].keys() >= rows[0].keys(), name
    for name in ("peaks", "events", "limits", "exceedances", "fatigue", "stress_ranges", "coverage", "gauges"):
        assert_contains(actual["tables"][name], expected["tables"][name], name)
    assert get_modification_times(fleet_directory / "report" / "issued").items() >= issued.items()
    # The structures that were not asked for are listed from the descriptions that 0.2.0 wrote beside their pages.
    rows = load_json(fleet_directory / "report" / "fleet.json")["structures"]
    assert {row["structure"]: row["action"] for row in rows if row["structure"] != "beam"} == dict.fromkeys(
        STRUCTURES[1:], "Restore the data"
    )
