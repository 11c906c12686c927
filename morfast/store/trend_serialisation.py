"""The stored forms of trend models and of the metadata of `trends` windows. The keys are part of the store format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import xarray as xr

from morfast.store.series import Window
from morfast.trends.environment import CelsiusScale, EnvironmentInput, Substitute
from morfast.trends.model import ChannelStatistics, TrendModel
from morfast.trends.shared_factors import HeldJump, SharedFactors
from morfast.trends.state import Change, ChangeShape, Excursion, Offset, RuleBreach, RuleLevel, TrendState
from morfast.trends.terms import Term, TermKind

MODEL_SERIES_NAME = "trend_models"
"""The series of fitted models. The period of a window is the time that its model predicts."""

type _Fields = Mapping[str, str]
"""The name of the field that each stored key holds."""

_EXCURSION_FIELDS: _Fields = {
    "onset": "onset_ns",
    "start": "start_ns",
    "anchor": "anchor",
    "tolerance": "tolerance",
    "size": "size",
    "rows": "row_count",
    "misses": "miss_count",
}
_CHANGE_FIELDS: _Fields = {
    "channel": "channel",
    "shape": "shape",
    "structural": "is_structural",
    "onset": "onset_ns",
    "raised": "raised_ns",
    "anchor": "anchor",
    "tolerance": "tolerance",
    "size": "size",
    "activity": "activity",
    "clear_size": "clear_size",
    "last": "last_ns",
    "cleared": "cleared_ns",
}
_BREACH_FIELDS: _Fields = {
    "channel": "channel",
    "level": "level",
    "onset": "onset_ns",
    "last": "last_ns",
    "bound": "bound",
    "extreme": "extreme",
    "raised": "raised_ns",
    "cleared": "cleared_ns",
}
_OFFSET_FIELDS: _Fields = {"channel": "channel", "time": "time_ns", "size": "size"}
_JUMP_FIELDS: _Fields = {"size": "size", "time": "time_ns"}
_SCALE_FIELDS: _Fields = {"factor": "factor", "offset": "offset"}
_SUBSTITUTE_FIELDS: _Fields = {"channel": "channel", "factor": "factor", "offset": "offset", "error": "error_std"}
_INPUT_FIELDS: _Fields = {"channel": "channel", "minimum": "minimum", "maximum": "maximum", "hold": "hold_ns"}
_STATISTIC_FIELDS: _Fields = {
    "start": "start_ns",
    "end": "end_ns",
    "error": "error_std",
    "forward_error": "forward_std",
    "frost_error": "frost_std",
    "daily_error": "daily_std",
    "intraday_error": "intraday_std",
    "difference_error": "difference_std",
    "slow_error": "slow_std",
    "shared": "shared_std",
    "degrees_of_freedom": "degrees_of_freedom",
    "min_change": "min_change",
}

# The field and the dimensions of each stored array.
_MODEL_ARRAYS = {
    "column_mean": ("column_means", ("column",)),
    "column_std": ("column_stds", ("column",)),
    "coefficient": ("coefficients", ("column", "channel")),
    "deviation": ("deviations", ("block", "column", "channel")),
    "form_deviation": ("form_deviations", ("column", "channel")),
    "sensitivity": ("sensitivities", ("input", "channel")),
    "input_range": ("input_ranges", ("bound", "input", "channel")),
}
_FACTOR_ARRAYS = {
    "factor_mean": ("means", ("channel",)),
    "factor_std": ("stds", ("channel",)),
    "factor_loading": ("loadings", ("channel", "input")),
    "factor_error": ("error_stds", ("channel",)),
}
_FACTOR_FIELDS: _Fields = {"max_difference": "max_difference", "max_step": "max_step_ns"}


class StoredTrendModel(NamedTuple):
    """A model, or None if its reference has too few readings, and the units of the channels that it was fitted on."""

    model: TrendModel | None
    units: dict[str, str]


class ToleranceRange(NamedTuple):
    """The lowest and the highest tolerance among the channels of one unit."""

    lowest: float
    highest: float


@dataclass(frozen=True)
class TrendMetadata:
    """The metadata of a `trends` window.

    Attributes:
        state: The state of the detectors after the window.
        last_ns: The time of the last row, or None if there is none.
        tolerances: By unit, the range of the tolerances in the last tested row of each channel.
        tested_count: The number of channels with a tested row.
        unmodelled_channels: The structural channels that have readings but no model.
        missing_inputs: The environment channels for lack of which some channel's readings were all untested.
        rule_channels: The channels that have both a rule and readings.
        units: The unit of each channel that has a change or a breach.
        frequency_tolerances: The last tolerance of each tracked frequency that has a tested row, in Hz.
    """

    state: TrendState
    last_ns: int | None
    tolerances: dict[str, ToleranceRange]
    tested_count: int
    unmodelled_channels: list[str]
    missing_inputs: list[str]
    rule_channels: list[str]
    units: dict[str, str]
    frequency_tolerances: dict[str, float]

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        summary = window.summary
        return cls(
            state=_deserialise_state(summary["state"]),
            last_ns=summary["last"],
            tolerances={units: ToleranceRange(*bounds) for units, bounds in summary["tolerances"].items()},
            tested_count=summary["tested"],
            unmodelled_channels=summary["unmodelled"],
            missing_inputs=summary["missing_inputs"],
            rule_channels=summary["rule_channels"],
            units=summary["units"],
            frequency_tolerances=summary.get("frequency_tolerances", {}),
        )

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "state": _serialise_state(self.state),
            "last": self.last_ns,
            "tolerances": {units: list(bounds) for units, bounds in self.tolerances.items()},
            "tested": self.tested_count,
            "unmodelled": self.unmodelled_channels,
            "missing_inputs": self.missing_inputs,
            "rule_channels": self.rule_channels,
            "units": self.units,
        } | ({"frequency_tolerances": self.frequency_tolerances} if self.frequency_tolerances else {})


def get_stored_state(window: Window) -> Mapping[str, Any]:
    """Return the state after a `trends` window as JSON values, which is faster than reading its metadata."""
    return window.summary["state"]


def has_findings(window: Window) -> bool:
    """Return whether a `trends` window records a change or a breach."""
    state = get_stored_state(window)
    return bool(state["changes"] or state["breaches"])


def serialise_model(stored: StoredTrendModel) -> xr.Dataset:
    """Convert a model to the content of a window."""
    model = stored.model
    if model is None:
        return xr.Dataset(attrs={"units": stored.units})
    variables = {key: (dims, getattr(model, field)) for key, (field, dims) in _MODEL_ARRAYS.items()}
    variables |= {key: (("channel",), array) for key, array in _write(model.statistics, _STATISTIC_FIELDS).items()}
    if model.factors:
        variables |= {key: (dims, getattr(model.factors, field)) for key, (field, dims) in _FACTOR_ARRAYS.items()}
    attrs = {
        "units": stored.units,
        "channels": model.channels,
        "main_inputs": model.main_inputs,
        "terms": [[term.kind.value, term.input_index] for term in model.terms],
        "inputs": [_serialise_input(item) for item in model.inputs],
        "factors": model.factors and _write(model.factors, _FACTOR_FIELDS),
    }
    return xr.Dataset(variables, attrs=attrs)


def deserialise_model(dataset: xr.Dataset) -> StoredTrendModel:
    """Invert `serialise_model`."""
    attrs = dataset.attrs
    if "channels" not in attrs:
        return StoredTrendModel(None, attrs["units"])
    arrays: dict[str, Any] = {str(key): variable.values for key, variable in dataset.variables.items()}
    factors = None
    if attrs["factors"]:
        factor_arrays = {field: arrays[key] for key, (field, _) in _FACTOR_ARRAYS.items()}
        factors = SharedFactors(**factor_arrays, **_read(attrs["factors"], _FACTOR_FIELDS))
    model = TrendModel(
        channels=attrs["channels"],
        inputs=[_deserialise_input(item) for item in attrs["inputs"]],
        factors=factors,
        terms=[Term(TermKind(kind), index) for kind, index in attrs["terms"]],
        main_inputs=attrs["main_inputs"],
        statistics=ChannelStatistics(**_read(arrays, _STATISTIC_FIELDS)),
        **{field: arrays[key] for key, (field, _) in _MODEL_ARRAYS.items()},
    )
    return StoredTrendModel(model, attrs["units"])


def _write(record: object, fields: _Fields) -> dict[str, Any]:
    return {key: getattr(record, field) for key, field in fields.items()}


def _read(values: Mapping[str, Any], fields: _Fields) -> dict[str, Any]:
    return {field: values[key] for key, field in fields.items()}


def _serialise_input(item: EnvironmentInput) -> dict[str, Any]:
    return _write(item, _INPUT_FIELDS) | {
        "celsius": item.celsius and _write(item.celsius, _SCALE_FIELDS),
        "substitute": item.substitute and _write(item.substitute, _SUBSTITUTE_FIELDS),
    }


def _deserialise_input(values: Mapping[str, Any]) -> EnvironmentInput:
    return EnvironmentInput(
        **_read(values, _INPUT_FIELDS),
        celsius=values["celsius"] and CelsiusScale(**_read(values["celsius"], _SCALE_FIELDS)),
        substitute=values["substitute"] and Substitute(**_read(values["substitute"], _SUBSTITUTE_FIELDS)),
    )


def _serialise_state(state: TrendState) -> dict[str, Any]:
    return {
        "excursions": {channel: _write(item, _EXCURSION_FIELDS) for channel, item in state.excursions.items()},
        "changes": [_write(change, _CHANGE_FIELDS) for change in state.changes],
        "departures": state.departures_ns,
        "offsets": [_write(offset, _OFFSET_FIELDS) for offset in state.offsets],
        "held_jump": _write(state.held_jump, _JUMP_FIELDS),
        "breaches": [_write(breach, _BREACH_FIELDS) for breach in state.breaches],
    }


def _deserialise_state(values: Mapping[str, Any]) -> TrendState:
    changes = [_read({**item, "shape": ChangeShape(item["shape"])}, _CHANGE_FIELDS) for item in values["changes"]]
    breaches = [_read({**item, "level": RuleLevel(item["level"])}, _BREACH_FIELDS) for item in values["breaches"]]
    return TrendState(
        excursions={name: Excursion(**_read(item, _EXCURSION_FIELDS)) for name, item in values["excursions"].items()},
        changes=[Change(**fields) for fields in changes],
        departures_ns=dict(values["departures"]),
        offsets=[Offset(**_read(item, _OFFSET_FIELDS)) for item in values["offsets"]],
        held_jump=HeldJump(**_read(values["held_jump"], _JUMP_FIELDS)),
        breaches=[RuleBreach(**fields) for fields in breaches],
    )
