"""Model files. Each is one safetensors file, which holds only arrays and JSON and so cannot run code."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import safetensors.numpy
import xarray as xr

from morfast.errors import InputError
from morfast.files import write_atomically
from morfast.sensing.adaptation.ensemble import EnsemblePrior
from morfast.sensing.adaptation.gauge_gains import GaugeGainEstimator
from morfast.sensing.estimators.auto.amortised import AmortisedEstimator, FeatureExtractor
from morfast.sensing.estimators.auto.calibration import StdCalibrator, TailCalibrator
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator, CoefficientPrior
from morfast.sensing.estimators.auto.novelty import NoveltyModel
from morfast.sensing.estimators.auto.peak_calibration import PeakCalibrator
from morfast.sensing.estimators.morf.estimator import MorfAstEstimator
from morfast.sensing.estimators.morf.flow import Flow
from morfast.sensing.estimators.temporal.estimator import TemporalEstimator
from morfast.sensing.estimators.temporal.network import TemporalNetwork
from morfast.sensing.estimators.windowed.estimator import WindowedEstimator
from morfast.sensing.estimators.windowed.filtering import SequenceFilter
from morfast.sensing.estimators.windowed.layout import WindowLayout
from morfast.sensing.estimators.windowed.regression import WindowRegression
from morfast.sensing.fitting import fit_virtual_sensor
from morfast.sensing.model import VirtualSensor
from morfast.sensing.posterior.linear_gaussian import JointGaussian
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum
from morfast.sensing.reduction.field_index import FieldIndex
from morfast.sensing.reduction.observation_model import ObservationModel
from morfast.sensing.reduction.pod import Basis

FORMAT_VERSION = 5
_ADDED_KEY_VERSIONS = {
    ("Model", "window"): 2,
    ("Auto", "gauge_gains"): 3,
    ("Auto", "peaks"): 3,
    ("Auto", "novelty"): 3,
    ("Temporal", "network"): 3,
    ("Temporal", "motion_lags"): 3,
    ("SequenceFilter", "level_monitor"): 3,
    ("Auto", "error_spectrum"): 4,
    ("Windowed", "gain_sensitivity"): 4,
    ("TemporalNetwork", "max_delay"): 5,
    ("Temporal", "slow_weights"): 5,
}
"""The format that added each key of a type. The key is left out if it is None, and a model is written in the lowest
format that holds it, so that earlier releases read what they can."""
_DESCRIPTION_KEY = "morfast"
_CHECKSUM_KEY = "checksum"


@dataclass(frozen=True, eq=False, repr=False)
class Model(VirtualSensor):
    """A virtual sensor that can be saved to a file."""

    def to_bytes(self) -> bytes:
        """Return the content of the model's file."""
        arrays: dict[str, np.ndarray] = {}
        encoded = _encode_value(self, arrays)
        description = json.dumps({"version": _find_format_version(encoded), "model": encoded})
        arrays[_DESCRIPTION_KEY] = np.frombuffer(description.encode(), np.uint8)
        return safetensors.numpy.save(arrays | {_CHECKSUM_KEY: _compute_checksum(arrays)})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model's file atomically, and create its directory if necessary.

        Raises:
            InputError: If `path` cannot be written.
        """
        try:
            write_atomically(Path(path), self.to_bytes())
        except OSError as error:
            raise InputError(f"cannot save the model: {error.strerror}", path) from None


class _StoredType(NamedTuple):
    python_class: type
    attributes: dict[str, str]  # the attribute that each stored key holds


# These tables define the format. Their keys are in users' files and never change, whereas the classes, attributes and
# layers that they map to may be renamed. A file can name no class that is not listed here.
_STORED_TYPES = {
    "Model": _StoredType(
        Model,
        {
            "method": "method",
            "layout": "field_index",
            "basis": "basis",
            "gauges": "observation_model",
            "estimator": "estimator",
            "scores": "scores",
            "window": "windowed",
        },
    ),
    "Layout": _StoredType(
        FieldIndex, {"fields": "fields", "units": "units", "points": "points", "positions": "positions"}
    ),
    "Basis": _StoredType(Basis, {"mean": "mean", "scale": "scale", "modes": "modes"}),
    "Gauges": _StoredType(
        ObservationModel,
        {
            "channels": "channels",
            "mean": "mean",
            "noise": "noise",
            "unloaded": "unloaded",
            "covariance": "covariance",
            "noise_source": "noise_source",
        },
    ),
    "Gaussian": _StoredType(JointGaussian, {"cross": "cross_covariance", "covariance": "covariance"}),
    "Published": _StoredType(
        MorfAstEstimator,
        {"reference": "reference", "untruncated": "untruncated", "noise_known": "is_noise_known", "flow": "flow"},
    ),
    "Flow": _StoredType(Flow, {"weights": "weights", "condition_std": "condition_std", "steps": "steps"}),
    "Auto": _StoredType(
        CalibratedEstimator,
        {
            "base": "amortised",
            "factor": "std_calibrator",
            "shapes": "amplitude_tail_calibrator",
            "dead_shapes": "dropout_tail_calibrator",
            "prior": "prior",
            "family": "ensemble",
            "usual_scale": "baseline_scale",
            "noise_range": "noise_variance_range",
            "gauged": "is_gauged",
            "gauge_gains": "gain_estimator",
            "peaks": "peak_calibrator",
            "novelty": "novelty",
            "error_spectrum": "error_spectrum",
        },
    ),
    "Peaks": _StoredType(PeakCalibrator, {"forms": "peak_forms", "base": "base", "excess": "excess"}),
    "Novelty": _StoredType(
        NoveltyModel,
        {
            "patterns": "patterns",
            "usual_ratios": "ratio_thresholds",
            "mode_energies": "mode_energies",
            "mean_ratios": "mean_ratios",
            "variance_per_distance": "variance_per_distance",
            "loadings": "loadings",
        },
    ),
    "GaugeGains": _StoredType(GaugeGainEstimator, {"second_moment": "second_moment", "fields": "channel_fields"}),
    "OnePass": _StoredType(
        AmortisedEstimator,
        {
            "encoder": "feature_extractor",
            "atoms": "loadings",
            "filters": "error_filters",
            "echo_spreads": "error_stds",
            "weights": "weights",
            "near": "neighbourhoods",
        },
    ),
    "Encoder": _StoredType(
        FeatureExtractor,
        {"gaussian": "gaussian", "origin_readings": "origin_readings", "origin_coefficients": "origin_coefficients"},
    ),
    "FrameFactor": _StoredType(StdCalibrator, {"knots": "knots", "ranges": "feature_ranges", "slopes": "coefficients"}),
    "Shapes": _StoredType(TailCalibrator, {"knots": "knots", "gain": "std_factor", "τ": "tail_weight"}),
    "Prior": _StoredType(CoefficientPrior, {"mean": "mean", "atoms": "loadings"}),
    "Family": _StoredType(
        EnsemblePrior,
        {
            "usual": "mean_coefficients",
            "traits": "principal_directions",
            "to_gains": "gain_map",
            "knowable": "explained_variance",
            "unknowable": "unexplained_variance",
        },
    ),
    "Windowed": _StoredType(
        WindowedEstimator,
        {
            "filter": "sequence_filter",
            "origin_coefficients": "origin_coefficients",
            "mode_norms": "mode_norms",
            "scale_weights": "scale_weights",
            "tails": "tail_calibrator",
            "gain_std": "gain_std",
            "load_spectrum": "load_spectrum",
            "noise_spectrum": "noise_spectrum",
            "correction_spectrum": "correction_spectrum",
            "gain_sensitivity": "gain_sensitivity",
        },
    ),
    "Temporal": _StoredType(
        TemporalEstimator,
        {
            "network": "network",
            "calibrated": "calibrated",
            "interval_ns": "interval_ns",
            "motion_knots": "motion_knots",
            "motion_weights": "motion_weights",
            "slow_weights": "slow_weights",
            "spectrum": "spectrum",
            "motion_lags": "motion_lags",
        },
    ),
    "TemporalNetwork": _StoredType(
        TemporalNetwork,
        {"weights": "weights", "neighbourhoods": "neighbourhoods", "dilations": "dilations", "max_delay": "max_delay"},
    ),
    "SequenceFilter": _StoredType(
        SequenceFilter,
        {
            "regression": "regression",
            "interval_ns": "interval_ns",
            "max_interval_ns": "max_interval_ns",
            "origin_readings": "origin_readings",
            "load_levels": "load_levels",
            "level_monitor": "level_monitor",
        },
    ),
    "WindowRegression": _StoredType(
        WindowRegression,
        {
            "layout": "layout",
            "covariance": "covariance",
            "cross_covariance": "cross_covariance",
            "noise_variance": "noise_variance",
            "ridge": "ridge",
            "static_weight": "static_weight",
            "error_covariance": "error_covariance",
            "cross_error_inflation": "cross_error_inflation",
        },
    ),
    "WindowLayout": _StoredType(WindowLayout, {"block_ends": "block_ends"}),
    "ErrorSpectrum": _StoredType(
        ErrorSpectrum, {"frequencies": "frequencies", "amplitudes": "amplitudes", "knot_spacing_ns": "knot_spacing_ns"}
    ),
}
_STORED_LAYERS = {
    # These are the layers of the flow.
    "state": "state",
    "condition": "condition",
    "time": "time",
    "hidden": "hidden",
    "mix": "mix",
    "velocity": "velocity",
    # These are the layers of the local experts. The temporal ones also have "hidden" and "mix".
    "own": "input",
    "lost": "missing_input",
    "deeper": "residual",
    "say": "message_encoder",
    "relay": "message_mixer",
    "hear": "message_decoder",
    "out": "expert_output",
    "correction": "correction",
    "spread": "log_std",
    # These are the layers of the delay lines.
    "line_signals": "line_signals",
    "line_slowness": "line_slowness",
    "line_output": "line_output",
}

_TAGS_BY_CLASS = {stored_type.python_class: tag for tag, stored_type in _STORED_TYPES.items()}
_STORED_NAMES_BY_LAYER = {layer: stored_name for stored_name, layer in _STORED_LAYERS.items()}
_WEIGHTS_KEY = "weights"
_WEIGHT_SUFFIX_PATTERN = re.compile(r"\d*(_bias)?$")


def fit_model(snapshots: xr.Dataset, sensors: pd.DataFrame, method: str = "auto", **options: Any) -> Model:
    """Fit a model that can be saved.

    Args:
        snapshots: The training events, with a variable for each field on (event, point).
        sensors: A table with the columns channel, field and point, and optionally weight and noise.
        method: "auto", "gaussian" or "paper".
        **options: The other arguments of `fit_virtual_sensor`.
    """
    sensor = fit_virtual_sensor(snapshots, sensors, method, **options)
    return Model(**{item.name: getattr(sensor, item.name) for item in fields(sensor)})


def load_model(path: str | PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote.

    Raises:
        InputError: If the file is unreadable, damaged, not a model, or in a newer format.
    """
    try:
        return deserialise_model(Path(path).read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read the model: {error.strerror}", path) from None


def deserialise_model(data: bytes, file: str | PathLike[str] | None = None) -> Model:
    """Decode a result of `Model.to_bytes`.

    Args:
        data: The content of a model file.
        file: The file's name, for error messages.

    Raises:
        InputError: If `data` is damaged, not a model, or in a newer format.
    """
    try:
        arrays = safetensors.numpy.load(data)
        description = json.loads(arrays[_DESCRIPTION_KEY].tobytes())
        version = description["version"]
        if version <= FORMAT_VERSION:
            stored_checksum = arrays.pop(_CHECKSUM_KEY)
            if not np.array_equal(stored_checksum, _compute_checksum(arrays)):
                raise ValueError("its checksum does not match")
            return _decode_value(description["model"], arrays)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"not a morfast model, or a damaged one ({error})", file) from None
    raise InputError(f"the model has format {version}, newer than {FORMAT_VERSION}; upgrade morfast", file)


def _compute_checksum(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].ravel().data)
    return np.frombuffer(digest.digest(), np.uint8)


def _encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return JSON in which each object is tagged with its type. Numeric arrays are added to `arrays` instead."""
    if is_dataclass(value):
        tag = _TAGS_BY_CLASS[type(value)]
        items = {key: getattr(value, attribute) for key, attribute in _STORED_TYPES[tag].attributes.items()}
        items = {key: item for key, item in items.items() if item is not None or (tag, key) not in _ADDED_KEY_VERSIONS}
        items = _rename_layers(items, _STORED_NAMES_BY_LAYER)
        return {tag: {key: _encode_value(item, arrays) for key, item in items.items()}}
    if isinstance(value, dict):
        return {"dict": {key: _encode_value(item, arrays) for key, item in value.items()}}
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind not in "biuf":
        labels = value if value.dtype.kind == "O" else value.astype(str)
        return {"labels": labels.tolist()}
    array_key = str(len(arrays))
    arrays[array_key] = np.ascontiguousarray(value)
    return {"array": array_key}


def _find_format_version(encoded: Any) -> int:
    """Return the lowest format that has every key in a result of `_encode_value`."""
    if not isinstance(encoded, dict):
        return 1
    [(tag, content)] = encoded.items()
    items = content.items() if isinstance(content, dict) else []
    versions = (max(_ADDED_KEY_VERSIONS.get((tag, key), 1), _find_format_version(item)) for key, item in items)
    return max(versions, default=1)


def _decode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    if tag == "array":
        return arrays[content]
    if tag == "labels":
        return np.array(content)
    items = {key: _decode_value(item, arrays) for key, item in content.items()}
    if tag == "dict":
        return items
    stored_type = _STORED_TYPES[tag]
    items = _rename_layers(items, _STORED_LAYERS)
    return stored_type.python_class(**{stored_type.attributes[key]: item for key, item in items.items()})


def _rename_layers(items: dict[str, Any], layer_names: Mapping[str, str]) -> dict[str, Any]:
    """Translate the keys of an object's network weights, if it has any. A layer's number and `_bias` are preserved."""
    weights = items.get(_WEIGHTS_KEY)
    if not isinstance(weights, dict):
        return items
    renamed_weights = {}
    for key, values in weights.items():
        layer = _WEIGHT_SUFFIX_PATTERN.sub("", key)
        renamed_weights[layer_names[layer] + key.removeprefix(layer)] = values
    return items | {_WEIGHTS_KEY: renamed_weights}
