"""Tests of the fleet file that `morfast init` writes."""

import re

import pandas as pd
import pytest

from morfast.context import select_structure
from morfast.pipeline.runner import ALL_STAGES, run_stages
from morfast.services.report import write_report
from morfast.services.scaffold import StructureScaffold, write_fleet_scaffold
from morfast.settings.loading import load_fleet


def write_scaffold(directory, channels):
    """Write a logger file whose timestamps have no UTC offset, and return the fleet file generated from it."""
    (directory / "dam").mkdir()
    times = pd.date_range("2026-03-01", periods=24, freq="h", name="time")
    pd.DataFrame({channel: range(24) for channel in channels}, times).add(0.5).to_csv(directory / "dam" / "log.csv")
    write_fleet_scaffold(directory, directory / "fleet.yaml", None)
    return directory / "fleet.yaml"


@pytest.mark.parametrize("name", ["Temp", "temp_3", "TEMP2", "DeckTemp", "air temperature", "Temperatur Nord"])
def test_a_channel_without_a_unit_is_a_thermometer_if_its_name_says_so(name):
    assert StructureScaffold(channel_units={name: "", f"{name} strain": "µε"}).thermometers == [name]


@pytest.mark.parametrize("name", ["temporary prop", "TEMPORARY", "attempt", "Temple wall", "T1"])
def test_other_names_are_not_thermometers(name):
    assert StructureScaffold(channel_units={name: ""}).thermometers == []


def test_the_fleet_file_runs_unedited_and_marks_the_thermometers(tmp_path):
    fleet = load_fleet(write_scaffold(tmp_path, ["Tilt", "Air temp: 2", "Wall [°C]"]))
    context = select_structure(fleet, "dam")
    assert [settings.temperature for settings in context.settings.channels.values()] == [True, True]
    assert not run_stages(context, ALL_STAGES).problems
    assert list(pd.read_csv(tmp_path / "dam-sensors.csv").channel) == ["Tilt"]

    assert not write_report(fleet).problems
    page = (tmp_path / "report" / "structures" / "dam" / "index.html").read_text(encoding="utf-8")
    body = page[page.index("<main>") : page.index("</main>")]
    assert re.findall(r'<section id="(.*?)"', body) == ["alarms", "checks", "trends", "data", "provenance"]
    assert not re.search("model|estimates|hot spot", body, re.IGNORECASE)


@pytest.mark.parametrize("channels", [["Water level"], ["Water level", "Temp"]])
def test_the_example_of_an_environment_channel_is_valid_when_uncommented(tmp_path, channels):
    fleet_file = write_scaffold(tmp_path, channels)
    text = fleet_file.read_text().replace("# channels:", "channels:").replace("#   Water", "  Water")
    fleet_file.write_text(text.replace("# Water", "Water"))
    assert load_fleet(fleet_file).structures["dam"].channels["Water level"].role == "environment"
