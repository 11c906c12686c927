"""Trains each type of structure once. A model depends only on the nominal structure, so its cases can share it."""

from functools import cache
from pathlib import Path
from shutil import copytree
from typing import Any

import numpy as np
from filelock import FileLock

from benchmarks import OUTPUT_DIRECTORY
from benchmarks.verdicts.case import Delivery, load_context, write_delivery, write_fleet_file
from benchmarks.verdicts.fast_site import MODEL_SETTINGS, GaugeSetup
from benchmarks.verdicts.structures.interface import SimulatedStructure
from morfast.pipeline.runner import run_stages

MODEL_DIRECTORY = OUTPUT_DIRECTORY / "verdict-models"


def copy_trained_model(structure_type: type[SimulatedStructure], directory: Path) -> dict[str, Any]:
    """Copy the source of `structure_type` and a store with its model to `directory`. Return the `source` setting."""
    template_directory = MODEL_DIRECTORY / structure_type.__name__
    template_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(template_directory.with_suffix(".lock")):
        source = _update_model(structure_type, template_directory)
        copytree(template_directory, directory, dirs_exist_ok=True)
    return source


@cache
def _update_model(structure_type: type[SimulatedStructure], directory: Path) -> dict[str, Any]:
    """Run the train stage in `directory`. Its fingerprints decide whether the model of an earlier run still applies."""
    rng = np.random.default_rng(0)
    structure = structure_type(rng)
    source = {"source": structure.write_source(directory)}
    write_fleet_file(MODEL_SETTINGS | source, directory)
    tables = GaugeSetup(structure, rng).create_tables(structure.LIMIT_MICROSTRAIN)
    write_delivery(Delivery({}, tables=tables), {}, directory)
    if problems := run_stages(load_context(directory), ["train"]).problems:
        raise RuntimeError(f"training {structure_type.__name__} failed: {'; '.join(problems)}")
    return source
