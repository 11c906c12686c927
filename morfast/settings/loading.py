"""Reading the fleet file."""

from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from morfast.errors import InputError, SettingsError
from morfast.files import decode_text
from morfast.settings.base import SettingsSection
from morfast.settings.fleet import FleetSettings

MAX_BYTES = 10_000_000
MAX_DEPTH = 20
MAX_VALUES = 1_000_000


def load_fleet(path: str | PathLike[str]) -> FleetSettings:
    """Read and validate the fleet file at `path`, or `fleet.yaml` in that directory."""
    file = Path(path).absolute()
    if file.is_dir():
        file /= "fleet.yaml"
    try:
        root = yaml.compose(_read_text(file), yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise SettingsError("expected settings such as `structures:`; `morfast init` drafts them", file)
        converter = _YamlConverter(file)
        return FleetSettings.model_validate(converter.convert_node(root), context={"file": file})
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else None
        raise SettingsError(f"not valid YAML: {error.problem}", file, line) from None
    except yaml.YAMLError as error:
        raise SettingsError(f"not valid YAML: {error}", file) from None
    except RecursionError:
        raise SettingsError(f"nested more than {MAX_DEPTH} levels deep", file) from None
    except ValidationError as error:
        raise SettingsError(
            "\n  ".join(converter.describe_error(problem) for problem in error.errors()), file
        ) from None


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise SettingsError(f"a fleet file may be at most {MAX_BYTES // 10**6} MB", file)
        return decode_text(file.read_bytes(), file)
    except InputError as error:
        raise SettingsError("the text cannot be decoded; save the file as UTF-8", file, error.location) from None
    except OSError as error:
        raise SettingsError(f"cannot read the fleet file: {error.strerror}", file) from None


class _YamlConverter:
    """Converts YAML nodes to dicts, lists and text, and records the line number of each key.

    Scalars stay text until the settings give them a type: YAML itself reads +01:00 as 60 and a gauge NO as false.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        self.line_numbers: dict[tuple[str | int, ...], int] = {}
        self.value_count = 0

    def convert_node(self, node: yaml.Node, keys: tuple[str | int, ...] = ()) -> Any:
        self.value_count += 1
        if len(keys) > MAX_DEPTH or self.value_count > MAX_VALUES:
            raise SettingsError(f"more than {MAX_DEPTH} levels or {MAX_VALUES:,} values", self.file)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert_node(item, (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.tag.endswith(":merge"):
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(parent, yaml.MappingNode):
                        raise SettingsError("<< must name a group of settings", self.file, f"line {line}")
                    merged = self.convert_node(parent, keys) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise SettingsError("a key must be a scalar, not a list or a group", self.file, f"line {line}")
            elif key.value in entries:
                raise SettingsError(f"{key.value!r} is given twice", self.file, f"line {line}")
            else:
                self.line_numbers[*keys, key.value] = line
                entries[key.value] = self.convert_node(value, (*keys, key.value))
        return merged | entries

    def describe_error(self, problem: Any) -> str:
        keys = problem["loc"]
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            matches = get_close_matches(str(keys[-1]).lower(), _collect_setting_names(SettingsSection), n=1)
            has_suggestion = matches and matches[0] != keys[-1]
            cause = f"unknown setting; did you mean {matches[0]!r}?" if has_suggestion else "unknown setting here"
        elif problem["type"] == "missing":
            cause = "this setting is required"
        elif problem["type"] == "model_type":
            cause = "expected a group of `name: value` settings, or {} for the defaults"
        prefixes = (keys[:length] for length in range(len(keys), 0, -1))
        line = next((self.line_numbers[prefix] for prefix in prefixes if prefix in self.line_numbers), 1)
        return f"line {line}: {'.'.join(map(str, keys))}: {cause}"


def _collect_setting_names(section: type[SettingsSection]) -> set[str]:
    return set(section.model_fields).union(*map(_collect_setting_names, section.__subclasses__()))
