"""The rainflow counts that a hot-spot table asks for."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from morfast.assessment.equivalent_loads import EquivalentLoadCounter
from morfast.assessment.fatigue import CycleCounter, FatigueDetail
from morfast.assessment.sn_curves import SNCurve, compute_thickness_factor


def list_cycle_counters(hotspot_table: pd.DataFrame) -> list[CycleCounter]:
    """List the fatigue details followed by the damage-equivalent loads, which is the order of the stored counts."""
    return [*list_fatigue_details(hotspot_table), *list_equivalent_loads(hotspot_table)]


def list_fatigue_details(hotspot_table: pd.DataFrame) -> list[FatigueDetail]:
    """List the fatigue details of the hot spots that have one, in the order of the table."""
    return [_create_detail(row) for row in hotspot_table[hotspot_table.detail.notna()].itertuples()]


def list_equivalent_loads(hotspot_table: pd.DataFrame) -> list[EquivalentLoadCounter]:
    """List the damage-equivalent loads of the hot spots that have one, in the order of the table."""
    if "del_slope" not in hotspot_table:
        return []
    rows = hotspot_table[hotspot_table.del_slope.notna()].itertuples()
    return [EquivalentLoadCounter(row.Index, row.units, row.del_slope, row.del_cycles, row.del_years) for row in rows]


def _create_detail(row: Any) -> FatigueDetail:
    detail = FatigueDetail(
        row.Index, row.detail, row.gamma_mf, row.detail_kind == "shear", row.prior_damage, unit_factor=row.to_mpa
    )
    # A table that uses none of the `sn_` columns is stored without them.
    if not hasattr(row, "sn_curve"):
        return detail
    if row.sn_curve:
        curve = SNCurve(row.sn_log_a1, row.sn_m1, row.sn_m2, row.sn_knee, row.sn_cut_off)
        detail = replace(detail, curve=curve, curve_name=row.sn_curve)
    if not np.isnan(row.sn_thickness):
        detail = replace(detail, thickness_factor=compute_thickness_factor(row.sn_thickness, row.sn_k))
    return detail if np.isnan(row.dff) else replace(detail, design_factor=row.dff)
