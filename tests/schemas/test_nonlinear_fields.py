"""Nonlinear fields are recognised under each program's names, and linear ones are left alone."""

import numpy as np
import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.schemas.nonlinear_fields import drop_nonlinear_fields, list_nonlinear_fields, mark_nonlinear_fields

FIELDS_BY_PROGRAM = {
    "Abaqus": (
        "S.S11, S.S22, S.S12, S.Pressure, U.U1, U.U2, U.U3, E.E11, SF.SF1, SM.SM1, SK1, RF.RF1",
        "S.Mises, S.Max. Principal, S.Mid. Principal, S.Min. In-Plane Principal, S.Max. Principal (Abs), S.Tresca, "
        "S.Third Invariant, U.Magnitude, PEEQ",
    ),
    "Ansys MAPDL": (
        "SX, SY, SZ, SXY, SYZ, SXZ, UX, ROTZ, EPELX, EPELXY",
        "S1, S2, S3, SINT, SEQV, USUM, ROTSUM, EPEL1, EPELINT, EPELEQV",
    ),
    "Ansys Mechanical": (
        "Normal Stress, Shear Stress, Directional Deformation, Normal Elastic Strain",
        "Equivalent (von-Mises) Stress, Equivalent Elastic Strain, Total Deformation, Maximum Principal Stress, "
        "Middle Principal Stress, Maximum Shear Stress, Stress Intensity, Safety Factor",
    ),
    "CSI": (
        "P, V2, V3, T, M2, M3, F1, M1, U1, R3, F11, F12, M11, M12, V13, S11Top, S12Bot, S13Avg",
        "FMax, FMin, FAngle, FVM, MMax, MAngle, VMax, VAngle, SMaxTop, SMinBot, SVMTop, SAngleTop, SMaxAvg, SMid",
    ),
    "MIDAS": (
        "Sig-xx, Sig-xy, Fxx, Mxy, Axial, Shear-y, Moment-z, DX, Cb1(-y+z)",
        "Sig-Max, Sig-Min, Sig-EFF, Sig-P1, Sig-P2, Max-Shear, Angle, Fmax, Mmin, Cb(min/max)",
    ),
    "COMSOL": ("solid.sxx, solid.eXX, u, v, w", "solid.mises, solid.sp1, solid.disp, solid.tresca"),
    "truncated or with a section point": (
        "S_S11_top, LE_LE12_point3, S11_solid, solid2.sxx, Strain-xx_top, Mxx_top",
        "S_Max. In-P_top, S_Min. Prin, LE_Mid. Prin_point3, S_Third Inv, S_Mises_point3, U_Magnitude, S_Tresca_top, "
        "SMax_point2, SINT_point2, SVMBot_bottom, solid2.sp1, shell.ep3Gp, solid2.disp, Strain-EFF, EPELSUM, MSUM",
    ),
    "others": (
        "S1, S2, Angle, F_int, Effective stress, Equivalent load, Stress intensity factor, Total strain, "
        "Stress resultant, Moment about principal axis, stress_mid, stress_0, stress_1, response, Total load",
        "von_mises, sigma_vm, VMIS, PRIN_1, disp_Magnitude, |u|, Major Principal, stress_vonMises_top",
    ),
}


def create_snapshots(names):
    return xr.Dataset({name: (("event", "point"), np.ones((2, 2))) for name in names})


@pytest.mark.parametrize("program", FIELDS_BY_PROGRAM)
def test_nonlinear_names_are_told_from_linear_ones(program):
    linear, nonlinear = (names.split(", ") for names in FIELDS_BY_PROGRAM[program])
    assert list_nonlinear_fields(create_snapshots(linear + nonlinear)) == nonlinear


def test_the_attribute_overrides_the_name_and_survives_netcdf(tmp_path):
    snapshots = create_snapshots(["Mises", "Mmax", "damage", "w"])
    snapshots.Mmax.attrs["nonlinear"] = 0
    snapshots.damage.attrs["nonlinear"] = True
    mark_nonlinear_fields(snapshots).to_netcdf(tmp_path / "marked.nc")
    marked = xr.load_dataset(tmp_path / "marked.nc")
    assert marked.Mises.nonlinear == 1
    assert list(drop_nonlinear_fields(marked)) == ["Mmax", "w"]


def test_a_source_of_only_nonlinear_fields_is_refused():
    with pytest.raises(InputError, match=r"results.csv.*every field \(SEQV, S1\) is nonlinear.*export the components"):
        drop_nonlinear_fields(create_snapshots(["SEQV", "S1"]), "results.csv")
