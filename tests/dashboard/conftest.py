"""A small fleet behind a real dashboard."""

import shutil

import pandas as pd
import pytest
import yaml

from tests.fixtures.beams import BeamFleet
from tests.fixtures.dashboards import ALARMED_NAME, REQUEST_TIMEOUT_SECONDS, serve_fleet
from tests.fixtures.stage_runs import run_pipeline


@pytest.fixture(autouse=True)
def wait_for_every_structure(monkeypatch):
    """Keep a slow machine from making the fleet page show a structure as pending."""
    monkeypatch.setattr("morfast.dashboard.monitor.RESPONSE_TIMEOUT_SECONDS", REQUEST_TIMEOUT_SECONDS)


@pytest.fixture(scope="session")
def beam_fleet(tmp_path_factory):
    """The structure "beam" after every stage, with an hour at 2 Hz from 2026-03-01T22:00Z. Tests must not change it."""
    fleet = BeamFleet(tmp_path_factory.mktemp("dashboard")).write_fleet()
    run_pipeline(fleet.fleet_file)
    return fleet


@pytest.fixture(scope="session")
def client(beam_fleet):
    """An HTTP client of the dashboard of `beam_fleet`."""
    with serve_fleet(beam_fleet.fleet_file) as http_client:
        yield http_client


@pytest.fixture(scope="session")
def alarmed_fleet_template(tmp_path_factory):
    fleet = BeamFleet(tmp_path_factory.mktemp("alarmed")).write_fleet()
    hotspots = pd.read_csv(fleet.directory / "hotspots.csv")
    hotspots.assign(limit=[500, 5000], limit_on="live").to_csv(fleet.directory / "hotspots.csv", index=False)
    settings = yaml.safe_load(fleet.fleet_file.read_text())
    fleet.fleet_file.write_text(yaml.safe_dump({"structures": {ALARMED_NAME: settings["structures"]["beam"]}}))
    run_pipeline(fleet.fleet_file)
    return fleet


@pytest.fixture
def alarmed_fleet(alarmed_fleet_template, tmp_path):
    """A test's own copy of a beam named `ALARMED_NAME`, which has passed the limit of its hot spot "midspan"."""
    return BeamFleet(shutil.copytree(alarmed_fleet_template.directory, tmp_path / "fleet"))
