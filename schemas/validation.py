"""Runs a pandera schema, and reports its failures in the user's terms."""

from os import PathLike
from typing import Any, NamedTuple

import pandas as pd
from pandera.errors import SchemaError, SchemaErrors

from morfast.errors import InputError

MAX_REPORTED_FAILURES = 5

_COERCION = "DATATYPE_COERCION"
_CAUSES = {
    "SERIES_CONTAINS_NULLS": "is empty",
    "SERIES_CONTAINS_DUPLICATES": "is given twice",
    "DUPLICATES": "is given twice",
}
_DTYPE_NAMES = {"float": "a number", "int": "a whole number", "bool": "true or false", "datetime": "a time"}


class _FailureDescription(NamedTuple):
    location: str | None
    cause: str


def validate_data[Data](schema: Any, data: Data, file: str | PathLike[str] | None = None) -> Data:
    """Validate a table or a Dataset, and return it as the schema coerces it.

    Args:
        schema: A pandera schema. The `error` text of a check, such as "must be positive", is given as the cause.
        data: What to validate. A table's index is reported as a line number if it is named "line".
        file: The file that `data` came from, for the error message.

    Raises:
        InputError: With the first `MAX_REPORTED_FAILURES` failures.
    """
    try:
        return schema.validate(data, lazy=True)
    except SchemaErrors as errors:
        failures = errors.schema_errors
    except SchemaError as error:
        failures = [error]
    # A cell of the wrong type also fails every later check of its column, so only the type is reported.
    mistyped_columns = {_get_column_name(failure) for failure in failures if failure.reason_code.name == _COERCION}
    descriptions = [
        _describe_failure(failure, data)
        for failure in failures
        if failure.reason_code.name == _COERCION or _get_column_name(failure) not in mistyped_columns
    ]
    first, *others = list(dict.fromkeys(descriptions))[:MAX_REPORTED_FAILURES]
    lines = [first.cause, *(": ".join(filter(None, other)) for other in others)]
    raise InputError("\n  ".join(lines), file, first.location)


def _get_column_name(failure: SchemaError) -> Any:
    return failure.column_name or getattr(failure.schema, "name", None)


def _describe_failure(failure: SchemaError, data: Any) -> _FailureDescription:
    reason = failure.reason_code.name
    cases = failure.failure_cases
    if not isinstance(data, pd.DataFrame):
        return _FailureDescription(None, getattr(failure.check, "error", None) or str(failure))
    if reason == "COLUMN_NOT_IN_DATAFRAME":
        columns = ", ".join(map(str, data.columns[:30]))
        return _FailureDescription(None, f"there is no column {cases!r}; the columns are {columns}")
    if reason == "COLUMN_NOT_IN_SCHEMA":
        columns = ", ".join(failure.schema.columns)
        return _FailureDescription(None, f"unknown column {cases!r}; the known ones are {columns}")
    if reason == _COERCION:
        cause = f"is not {_describe_dtype(getattr(failure.schema, 'dtype', None))}"
    else:
        cause = _CAUSES.get(reason) or _describe_check(failure)
    if not isinstance(cases, pd.DataFrame) or cases.empty or "index" not in cases:
        return _FailureDescription(None, cause)
    case = cases.iloc[-1 if "DUPLICATES" in reason else 0]
    row = int(case["index"]) if isinstance(case["index"], float) else case["index"]
    location = f"line {row}" if data.index.name == "line" else f"row {row}"
    if _get_column_name(failure) not in data.columns:
        return _FailureDescription(location, cause)
    return _FailureDescription(location, f"{_get_column_name(failure)}{_format_value(case['failure_case'])} {cause}")


def _format_value(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f" {value!r}" if isinstance(value, str) else f" {value}"


def _describe_dtype(dtype: Any) -> str:
    name = str(dtype).lower()
    return next((text for prefix, text in _DTYPE_NAMES.items() if name.startswith(prefix)), name)


def _describe_check(failure: SchemaError) -> str:
    text = getattr(failure.check, "error", None) or str(failure)
    name = getattr(failure.check, "name", None)
    # pandera's built-in checks describe themselves as calls, such as greater_than(0).
    if name and text.startswith(f"{name}("):
        relation = name.replace("isin", "one of").replace("_", " ")
        return f"must be {relation} {text.removeprefix(name)[1:-1]}"
    return text
