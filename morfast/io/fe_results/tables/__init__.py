"""Results in text files and workbooks, long or wide and in one file or many.

A file is split into tables (`files`), whose columns get roles (`layout`). The tables of a source give one `geometry`
and many `records`, which are pivoted to snapshots on nodes (`node_points`) and on stations (`member_points`).
"""

import logging
import re
from collections import defaultdict
from pathlib import Path

import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.tables.attributes import get_csi_table_attributes
from morfast.io.fe_results.tables.files import read_table_blocks
from morfast.io.fe_results.tables.geometry import Geometry
from morfast.io.fe_results.tables.keys import (
    KEY_SEPARATOR,
    STATION_KIND,
    KeyIndex,
    find_key_indices,
    infer_label_type,
    list_distinct_keys,
)
from morfast.io.fe_results.tables.layout import ResultTableLayout
from morfast.io.fe_results.tables.member_points import build_member_snapshots
from morfast.io.fe_results.tables.naming import label_events_by_file, separate_csi_fields, separate_runs
from morfast.io.fe_results.tables.node_points import build_node_snapshots
from morfast.io.fe_results.tables.pivot import RecordsByField, concatenate_values, get_attributes
from morfast.io.fe_results.tables.records import FieldRecords, parse_result_table
from morfast.mesh.members import concatenate_points

logger = logging.getLogger(__name__)

_LOAD_PARAMETER_PATTERN = re.compile(r"load|wheel|axle|lane|pos|force|[xy]_?load", re.IGNORECASE)


def read_files(files: list[Path], encoding: str | None = None) -> xr.Dataset:
    """Merge the tables of all files into one set of snapshots.

    Args:
        files: Text files or workbooks.
        encoding: The codec of the text files, or None to detect it.

    Raises:
        InputError: If there are no results, or a value is missing or given twice.
    """
    layouts = [ResultTableLayout(block) for file in files for block in read_table_blocks(file, encoding)]
    geometry = Geometry(layouts)
    records = _read_records(layouts, geometry, files[0])
    events = KeyIndex([part.event_keys for part in records])
    event_coords = _find_load_parameters(records, events)
    records = [part for part in records if part.field not in event_coords]
    node_records: RecordsByField = defaultdict(list)
    station_records: RecordsByField = defaultdict(list)
    for part in records:
        is_at_stations = part.point_keys[0].startswith(STATION_KIND + KEY_SEPARATOR)
        (station_records if is_at_stations else node_records)[part.field].append(part)
    datasets = [build_node_snapshots(node_records, events, geometry)] if node_records else []
    if station_records:
        datasets.append(build_member_snapshots(station_records, events, geometry))
    dataset = datasets[0] if len(datasets) == 1 else concatenate_points(datasets)
    dataset = dataset.assign_coords({"event": events.labels, **event_coords})
    variants = events.key_parts[0]
    if (variants != "").any():
        dataset = dataset.assign_coords(variant=("event", infer_label_type(variants)))
    return dataset


def _read_records(layouts: list[ResultTableLayout], geometry: Geometry, file: Path) -> list[FieldRecords]:
    """Read the records of all tables, with the final names of their fields and events."""
    for layout in layouts:
        if layout.block.program == "csi":
            layout.block.field_attributes = get_csi_table_attributes(layout, geometry)
    tables = [parse_result_table(layout, geometry) for layout in layouts if layout.has_results]
    excluded = " and ".join(dict.fromkeys(kind for table in tables for kind in table.excluded_kinds))
    # Beside tables of load cases, a table without any describes the model, so only its geometry is used.
    if labelled_tables := [table for table in tables if table.has_event_labels]:
        tables = labelled_tables
        separate_runs(tables)
        separate_csi_fields(tables)
    else:
        label_events_by_file(tables)
    records = [part for table in tables for part in table.records]
    if not records and excluded:
        raise InputError(f"holds only {excluded}, which are no states of the structure; export single load cases", file)
    if not records:
        raise InputError("found no column of results", file)
    if excluded:
        logger.info("%s: %s are left out, because they are no states of the structure", file, excluded)
    return records


def _find_load_parameters(records: list[FieldRecords], events: KeyIndex) -> dict[str, tuple]:
    """Find the columns, such as load_x, that describe the load: they are equal at all points of an event.

    Returns:
        A coordinate on `event` for each, which is NaN in the events that leave it blank.
    """
    fields = list(dict.fromkeys(part.field for part in records))
    coords: dict[str, tuple] = {}
    for name in filter(_LOAD_PARAMETER_PATTERN.match, fields):
        parts = [part for part in records if part.field == name]
        values = pd.Series(concatenate_values(parts))
        groups = values.groupby(find_key_indices(events.keys, [part.event_keys for part in parts]))
        if len(coords) + 1 == len(fields) or groups.nunique().max() > 1:
            continue
        if groups.size().min() >= len(list_distinct_keys([part.point_keys for part in records])) > 1:
            coords[name] = ("event", groups.first().reindex(range(len(events))).to_numpy(), get_attributes(parts))
    return coords
