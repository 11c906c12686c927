"""The consistency of the stage graph, and the laziness of its loaders."""

import subprocess
import sys

from morfast.pipeline.registry import STAGE_DEFINITIONS, preload_stages
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import BeamFleet


def test_a_stage_requires_only_earlier_stages():
    earlier_names = set()
    for name, definition in STAGE_DEFINITIONS.items():
        assert definition.requires_success_of <= earlier_names
        earlier_names.add(name)


def test_each_series_is_the_output_of_one_stage():
    outputs = [name for definition in STAGE_DEFINITIONS.values() for name in definition.output_series]
    assert sorted(outputs) == sorted(SeriesName)


def test_each_loader_imports_the_stage_of_its_name():
    preload_stages(STAGE_DEFINITIONS)
    for name, definition in STAGE_DEFINITIONS.items():
        assert definition.load_module().__name__.removesuffix(".stage") == f"morfast.pipeline.stages.{name}"
        assert set(definition.job_modules) <= sys.modules.keys()


def test_ingest_imports_no_later_stage(tmp_path):
    fleet_file = BeamFleet(tmp_path).write_fleet().fleet_file
    command = [sys.executable, "-X", "importtime", "-m", "morfast", "ingest", fleet_file]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert {name.split(".")[3] for name in modules if name.startswith("morfast.pipeline.stages.")} == {"ingest"}
    assert not modules & {"torch", "numba", "scipy.stats", "prefect", "distributed"}
