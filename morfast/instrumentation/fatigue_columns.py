"""The S-N curves and damage-equivalent loads of the hot-spot table."""

import re
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from morfast.assessment.sn_curves import DNV_CLASSES, DNV_ENVIRONMENTS, SNCurve
from morfast.errors import InputError
from morfast.instrumentation.measurement_table import MeasurementTable
from morfast.schemas.fatigue import FATIGUE_PROPERTIES

CUSTOM_CURVE_NAME = "custom"

_SHAPE_COLUMNS = ["sn_m1", "sn_log_a1", "sn_m2", "sn_knee", "sn_cut_off"]
_DNV_NAME_PATTERN = re.compile(rf"(?:dnv )?(\w+) ({'|'.join(DNV_ENVIRONMENTS)})")


def resolve_fatigue_columns(table: MeasurementTable, properties: pd.DataFrame) -> pd.DataFrame:
    """Validate `FATIGUE_PROPERTIES`, and spell out each S-N curve in them and in `detail`.

    Args:
        table: The hot-spot table, which gives the line of an error.
        properties: The hot spots' properties by name, without the defaults of their fatigue details.

    Returns:
        The properties. If the table leaves `FATIGUE_PROPERTIES` blank they are dropped, so that its fingerprint does
        not depend on them.

    Raises:
        InputError: If a curve is unknown, incomplete or given twice.
    """
    columns = properties[list(FATIGUE_PROPERTIES)]
    is_used = (columns.notna() & (columns != "")).any(axis=1)
    if not is_used.any():
        return properties.drop(columns=columns.columns)
    properties = properties.copy()
    for name, hotspot in properties[is_used].iterrows():
        try:
            _check_equivalent_load(hotspot)
            values = _resolve_curve(hotspot)
            for column, value in values.items():
                properties.loc[name, column] = value
            _check_corrections(properties.loc[name])
        except InputError as error:
            table.reject_rows((table.row_names == name).to_numpy(), error.cause)
    # A design fatigue factor is the safety margin that the partial factor would otherwise give.
    return properties.assign(gamma_mf=properties.gamma_mf.mask(properties.gamma_mf.isna() & properties.dff.notna(), 1))


def _check_equivalent_load(hotspot: pd.Series) -> None:
    if np.isnan(hotspot.del_slope) and not np.isnan(hotspot.del_cycles):
        raise InputError("del_cycles needs del_slope, the inverse slope of the damage-equivalent load")
    if np.isnan(hotspot.del_cycles) and not np.isnan(hotspot.del_years):
        raise InputError("del_years needs del_cycles, the number of cycles in those years")


def _check_corrections(hotspot: pd.Series) -> None:
    if np.isnan(hotspot.detail) and hotspot[["sn_thickness", "sn_k", "dff"]].notna().any():
        raise InputError("sn_thickness, sn_k and dff need an S-N curve: give detail, sn_curve or sn_m1")
    if np.isnan(hotspot.sn_k) and not np.isnan(hotspot.sn_thickness):
        raise InputError("sn_thickness needs sn_k, the thickness exponent")
    if np.isnan(hotspot.sn_thickness) and hotspot.sn_k > 0:
        raise InputError("the curve has a thickness correction: give sn_thickness, the plate's thickness in mm")


def _resolve_curve(hotspot: pd.Series) -> dict[str, Any]:
    """Return the values that describe the hot spot's curve, which are none for a curve of EN 1993-1-9."""
    has_shape = hotspot[_SHAPE_COLUMNS].notna().any()
    if not (has_shape or hotspot.sn_curve):
        return {}
    if hotspot.detail_kind.lower() == "shear":
        raise InputError("detail_kind applies only to the curves of EN 1993-1-9; leave it blank")
    if has_shape:
        return _describe_curve(hotspot.sn_curve or CUSTOM_CURVE_NAME, _create_custom_curve(hotspot), hotspot.sn_k)

    match = _DNV_NAME_PATTERN.fullmatch(" ".join(re.split(r"[\s_,-]+", hotspot.sn_curve.lower())))
    if match is None or (class_name := match[1].upper()) not in DNV_CLASSES:
        raise InputError(
            f"unknown sn_curve {hotspot.sn_curve!r}; give a class of DNV-RP-C203 ({', '.join(DNV_CLASSES)}) and one "
            f"of {', '.join(DNV_ENVIRONMENTS)}, as in `DNV D cathodic`, or define the curve with sn_m1"
        )
    if not np.isnan(hotspot.detail):
        raise InputError("give either detail or a curve of DNV-RP-C203")
    dnv_class = DNV_CLASSES[class_name]
    exponent = dnv_class.thickness_exponent if np.isnan(hotspot.sn_k) else hotspot.sn_k
    return _describe_curve(f"DNV {class_name} {match[2]}", dnv_class.create_curve(match[2]), exponent)


def _create_custom_curve(hotspot: pd.Series) -> SNCurve:
    if np.isnan(hotspot.sn_m1) or np.isnan(hotspot.sn_log_a1) == np.isnan(hotspot.detail):
        raise InputError("a custom S-N curve needs sn_m1, and either sn_log_a1 or detail")
    if np.isnan(hotspot.sn_m2) != np.isnan(hotspot.sn_knee):
        raise InputError("a second slope needs both sn_m2 and sn_knee, the number of cycles at which it starts")
    if hotspot.sn_m2 < hotspot.sn_m1:
        raise InputError("sn_m2 is the inverse slope at small ranges, and must be at least sn_m1")
    if hotspot.sn_cut_off < hotspot.sn_knee:
        raise InputError("sn_cut_off must be at least sn_knee")
    shape = hotspot.fillna({"sn_m2": hotspot.sn_m1, "sn_knee": inf, "sn_cut_off": inf})
    arguments = shape.sn_m1, shape.sn_m2, shape.sn_knee, shape.sn_cut_off
    if np.isnan(hotspot.detail):
        return SNCurve(hotspot.sn_log_a1, *arguments)
    return SNCurve.from_category(hotspot.detail, *arguments)


def _describe_curve(name: str, curve: SNCurve, thickness_exponent: float) -> dict[str, Any]:
    return {
        "sn_curve": name,
        "detail": curve.category,
        "sn_log_a1": curve.log_intercept,
        "sn_m1": curve.slope,
        "sn_m2": curve.lower_slope,
        "sn_knee": curve.knee_cycles,
        "sn_cut_off": curve.cut_off_cycles,
        "sn_k": thickness_exponent,
    }
