"""A case as a user would supply it, and its run through the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from pyarrow import parquet

from benchmarks.verdicts.structures.interface import SimulatedStructure
from morfast.context import StructureContext, select_structures
from morfast.pipeline.runner import ALL_STAGES
from morfast.settings.loading import load_fleet

RAM_DIRECTORY = Path("/dev/shm")


@dataclass(frozen=True)
class Delivery:
    """New input, and the stages that run after it.

    Attributes:
        logger_files: The readings of each new file, by the stem of its name.
        stages: The names of the stages.
        tables: The sensors and hot spots tables that are new or changed, by their key in the fleet file.
    """

    logger_files: dict[str, pd.DataFrame]
    stages: Sequence[str] = ALL_STAGES
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """The inputs of one structure.

    Attributes:
        deliveries: Its files, in order of arrival.
        units: The unit of each channel.
        settings: Its section of the fleet file, without `archives` and `source`.
        structure_type: The type whose nominal model is its source, or None if it has no model.
    """

    deliveries: list[Delivery]
    units: dict[str, str]
    settings: dict[str, Any]
    structure_type: type[SimulatedStructure] | None = None


def create_temporary_directory() -> TemporaryDirectory[str]:
    """Create a temporary directory, in RAM where the system has such a file system."""
    return TemporaryDirectory(prefix="morfast-verdicts-", dir=RAM_DIRECTORY if RAM_DIRECTORY.is_dir() else None)


def create_timestamps(seconds: np.ndarray, rng: np.random.Generator) -> pd.DatetimeIndex:
    """Create UTC timestamps that end within the last 24 hours, at a random time of day, so that they are not stale."""
    end_of_day_offset = pd.Timedelta(minutes=10 * int(rng.integers(144)))
    end = (pd.Timestamp.now("UTC").tz_localize(None) - end_of_day_offset).floor("D") + end_of_day_offset
    return pd.DatetimeIndex(end + pd.to_timedelta(seconds - seconds[-1] - seconds[1], "s"), name="time")


def create_reference_section(start: pd.Timestamp, duration: pd.Timedelta) -> dict[str, Any]:
    """Create the fleet file's `reference` setting."""
    return {"reference": {"start": start.isoformat(), "end": (start + duration).isoformat()}}


def write_fleet_file(settings: dict[str, Any], directory: Path) -> None:
    """Write a fleet file of one structure with `settings` to `directory`, and create its logger directory."""
    (directory / "logger").mkdir(parents=True, exist_ok=True)
    section = {"timezone": "UTC", "archives": ["logger/*.parquet"], **settings}
    (directory / "fleet.yaml").write_text(yaml.safe_dump({"structures": {"case": section}}))


def write_delivery(delivery: Delivery, units: dict[str, str], directory: Path) -> None:
    """Write the tables and the logger files of `delivery`, with the `units` of their channels, to `directory`."""
    for key, table in delivery.tables.items():
        table.to_csv(directory / f"{key}.csv")
    for stem, readings in delivery.logger_files.items():
        table = pa.Table.from_pandas(readings.reset_index())
        fields = [item.with_metadata({"units": units.get(item.name, "")}) for item in table.schema]
        parquet.write_table(table.cast(pa.schema(fields)), directory / "logger" / f"{stem}.parquet")


def load_context(directory: Path) -> StructureContext:
    """Load the only structure of the fleet file in `directory`."""
    (context,) = select_structures(load_fleet(directory / "fleet.yaml"))
    return context
