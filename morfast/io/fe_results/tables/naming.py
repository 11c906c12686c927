"""The names of events and fields that depend on the other tables of a source, or on the names of its files."""

import re
from collections import defaultdict
from pathlib import Path

from morfast.errors import InputError
from morfast.io.fe_results.tables.columns import FACE_NAMES
from morfast.io.fe_results.tables.keys import join_key, repeat_key
from morfast.io.fe_results.tables.programs import csi
from morfast.io.fe_results.tables.records import FieldRecords, ParsedResultTable

_WORD_SEPARATOR = re.compile(r"[\s_.-]+")
_AXES = r"(?P<axes>xx|yy|zz|xy|yz|xz|[xyz])"
_DIRECTIONAL_HEADINGS = {
    r"(?:Normal|Shear) Stress": ("S", r"s|sig|sigma|tau|stress|normal|shear"),
    r"(?:Normal|Shear) Elastic Strain": ("EPEL", r"e|eps|epel|strain|normal|shear"),
    r"Directional Deformation": ("U", r"u|d|def|disp|deformation|displacement"),
}
"""For each heading that Ansys Mechanical gives to all components alike: MAPDL's name, and its names in file names."""
_LOAD_WORDS = re.compile(r"wind|eq|quake|seismic|brak|load|force|accel|grav", re.IGNORECASE)


def label_events_by_file(tables: list[ParsedResultTable]) -> None:
    """Label the events of `tables` that label none, with the names of their files or directories.

    Files that hold different fields are the same event if their names differ only in the words for those fields.

    Raises:
        InputError: If the names do not show whether the files are load cases or components.
    """
    records_by_file: dict[Path, list[FieldRecords]] = defaultdict(list)
    for table in tables:
        records_by_file[table.layout.block.file] += table.records
    names = {file: file.stem for file, records in records_by_file.items() if records}
    names |= _name_components(records_by_file)
    files_by_fields = defaultdict(list)
    for file in names:
        files_by_fields[frozenset(part.field for part in records_by_file[file])].append(file)
    are_disjoint = sum(map(len, files_by_fields)) == len(frozenset().union(*files_by_fields))
    if len(files_by_fields) > 1 and are_disjoint:
        for fields, files in files_by_fields.items():
            words = {file: _WORD_SEPARATOR.split(names[file]) for file in files}
            common = set.intersection(*map(set, words.values()))
            # A word with a digit, such as LC1, names a load case even if there is only one.
            common = {word for word in common if word in fields or not re.search(r"\d", word)}
            names |= {file: "_".join(word for word in words[file] if word not in common) for file in files}
    spans_directories = len({file.parent for file in names}) > 1
    for file, name in names.items():
        label = file.parent.name if spans_directories or not name else name
        for part in records_by_file[file]:
            part.event_keys = repeat_key(join_key("", label), len(part.rows))


def _name_components(records_by_file: dict[Path, list[FieldRecords]]) -> dict[Path, str]:
    """Rename the fields of Ansys Mechanical after the components and faces in their file names, if these differ.

    Returns:
        What is left of the name of each file whose field was renamed.
    """
    exports = {
        file: records[0]
        for file, records in records_by_file.items()
        if len(records) == 1 and records[0].block.program == "mechanical"
    }
    faces = {file: _find_word(file.stem, "|".join(FACE_NAMES)) for file in exports}
    components = {file: _find_component(file, part.field) for file, part in exports.items()}
    has_several_faces = len({match and FACE_NAMES[match[0].lower()] for match in faces.values()}) > 1
    has_several_components = len({match["axes"].lower() for _, match in components.values() if match}) > 1
    names = {}
    for file, part in exports.items():
        name = file.stem
        symbol, component = components[file]
        if component and has_several_components:
            if not component["quantity"]:
                cause = f"the name does not show whether {component[0]} is a load case or a component of {part.field!r}"
                raise InputError(f"{cause}; name the files as in LC1_{symbol}X, or with no lone axis", file)
            part.field = symbol + "".join(dict.fromkeys(component["axes"].upper()))
            name = name[: component.start()] + " " * len(component[0]) + name[component.end() :]
        if (face := faces[file]) and has_several_faces:
            part.field += f"_{FACE_NAMES[face[0].lower()]}"
            name = name[: face.start()] + name[face.end() :]
        if name != file.stem:
            names[file] = "_".join(filter(None, _WORD_SEPARATOR.split(name)))
    return names


def _find_word(name: str, pattern: str) -> re.Match | None:
    return re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", name, re.IGNORECASE)


def _find_component(file: Path, heading: str) -> tuple[str, re.Match | None]:
    """Return MAPDL's name for the quantity under `heading`, and the part of the file's name that gives its axes."""
    for pattern, (symbol, words) in _DIRECTIONAL_HEADINGS.items():
        if re.fullmatch(pattern, heading):
            match = _find_word(file.stem, rf"(?P<quantity>{words})[ _-]?{_AXES}")
            if not match and not _LOAD_WORDS.search(file.stem):
                match = _find_word(file.stem, rf"(?P<quantity>){_AXES}")
            return symbol, match
    return "", None


def separate_runs(tables: list[ParsedResultTable]) -> None:
    """Add the run to the labels of the events of `tables`, if two runs give the same field for the same step.

    Every run of Abaqus and of MAPDL numbers its steps from 1. A run is an output database, or a file of listings.
    """
    spans_directories = len({table.layout.block.file.parent for table in tables}) > 1
    records_with_runs = []
    for table in tables:
        block = table.layout.block
        run = block.file.parent.name if spans_directories else block.file.stem
        for column in table.layout.columns_by_role["run"]:
            run = block.columns[column][0].as_py()
        if block.program == "mapdl" or table.layout.columns_by_role["run"]:
            records_with_runs += [(part, run) for part in table.records]
    runs_by_step = defaultdict(set)
    for part, run in records_with_runs:
        for event_key in part.event_keys.unique():
            runs_by_step[part.field, event_key].add(run)
    if any(len(runs) > 1 for runs in runs_by_step.values()):
        for part, run in records_with_runs:
            part.event_keys = part.event_keys.rename_categories(
                [join_key(key, run) for key in part.event_keys.categories]
            )


def separate_csi_fields(tables: list[ParsedResultTable]) -> None:
    """Add the kind of results to the names in `tables` that CSI's programs reuse, as in M3 and M3_reaction."""
    kinds_by_field: dict[str, str] = {}
    for kind in csi.RESULT_TITLE_PATTERNS:
        for table in tables:
            if csi.get_result_kind(table.layout.block.title) == kind:
                for part in table.records:
                    if kinds_by_field.setdefault(part.field, kind) != kind:
                        part.field += f"_{kind}"
