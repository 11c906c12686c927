"""Units that pint finds dimensionless convert only to units of the same quantity."""

import numpy as np
import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.settings.channels import ChannelSettings
from morfast.signals.channel_mapping import ChannelMapping
from morfast.signals.units import get_conversion_factor


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("mm/m", "microstrain", 1000),
        ("µm/m", "strain", 1e-6),
        ("m/m", "µε", 1e6),
        ("1", "microstrain", 1e6),
        ("degrees", "rad", np.pi / 180),
        ("deg", "mrad", 1000 * np.pi / 180),
        ("mV/V", "V/V", 1e-3),
        ("µV/V", "mV/V", 1e-3),
        ("counts", "count", 1),
        ("%", "ppm", 1e4),
        ("rad/m", "1/mm", 1e-3),
        ("(GPa)*(microstrain)", "MPa", 1e-3),
        ("(MPa/count)*(counts)", "kPa", 1000),
        ("kN*m/m", "N", 1000),
    ],
)
def test_same_quantity_converts(source, target, expected):
    assert get_conversion_factor(source, target) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *(
            (source, "microstrain")
            for source in ("mV/V", "V/V", "counts", "bits", "LSB", "degrees", "rad", "%", "mA/A")
        ),
        ("mV/V", "mm/m"),
        ("deg", "mm/mm"),
        ("counts", "bits"),
        ("mV/V", "%"),
        ("counts", "1"),
        ("(GPa)*(mV/V)", "MPa"),
    ],
)
def test_other_quantity_needs_a_gain(source, target):
    with pytest.raises(InputError, match="`gain`"):
        get_conversion_factor(source, target)


def map_column(logged_units: str, **settings: object) -> tuple[float, str]:
    """Return the reading and the unit of a gauge whose column reads 2."""
    logged = xr.Dataset({"S": ("time", [2.0], {"units": logged_units})}, {"time": np.zeros(1, "datetime64[ns]")})
    mapping = ChannelMapping({"S": ChannelSettings(**settings)}, None)
    units = mapping.resolve_units({"S": logged_units})
    return mapping.map_samples(logged, units).values.item(), units["S"]


@pytest.mark.parametrize(
    ("logged_units", "settings", "expected"),
    [
        ("mV/V", {"gain": 480, "units": "microstrain"}, (960, "microstrain")),
        ("mV/V", {"gain": 480}, (960, "")),
        ("mV/V", {"gain": -1}, (-2, "mV/V")),
        ("mm/m", {"units": "microstrain"}, (2000, "microstrain")),
        ("Smp", {"units": "mm"}, (2, "mm")),
        ("V", {"gain": 1, "units": "mm"}, (2, "mm")),
    ],
)
def test_column_is_calibrated(logged_units, settings, expected):
    assert map_column(logged_units, **settings) == (pytest.approx(expected[0]), expected[1])


@pytest.mark.parametrize("logged_units", ["mV/V", "counts", "V"])
def test_units_setting_does_not_relabel_another_quantity(logged_units):
    with pytest.raises(InputError, match=f"gauge S: .* logged in {logged_units}.*`gain`"):
        map_column(logged_units, units="microstrain")


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("Tonf", "kN", 9.80665),
        ("Tonf/m2", "kPa", 9.80665),
        ("tonf·m/m", "kN*m/m", 9.80665),
        ("Kgf/cm2", "MPa", 0.0980665),
        ("Kgf-cm", "N.m", 0.0980665),
        ("KN-m", "N-mm", 1e6),
        ("KN-m/m", "kN", 1),
        ("Kip", "kN", 4.448222),
        ("Kip-in", "N*m", 112.98483),
        ("kips/ft²", "ksf", 1),
        ("Lb/in2", "Ksi", 1e-3),
        ("lb-ft", "N*m", 1.355818),
        ("Radians", "mrad", 1000),
    ],
)
def test_units_of_structural_programs_are_converted(source, target, expected):
    assert get_conversion_factor(source, target) == pytest.approx(expected)
