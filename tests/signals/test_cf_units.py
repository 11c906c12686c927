"""Units for CF NetCDF."""

import pytest

from morfast.signals.cf_units import convert_to_cf_unit

CF_UNITS = {
    "microstrain": "1e-06",
    "µm/m": "1e-06",
    "mV/V": "mV/V",
    "strain": "1",
    "g": "9.80665 m s-2",
    "Deg C": "degC",
    "kN*m/m": "kN*m/m",
    "kNm": "1000 kg m2 s-2",
    "m/s2": "m s-2",
    "MPa": "MPa",
    "deg": "degree",
    "counts": "count",
    "-": None,
    "widgets": None,
}


@pytest.mark.parametrize(("units", "expected"), CF_UNITS.items())
def test_units_are_spelled_as_udunits_reads_them(units, expected):
    assert convert_to_cf_unit(units) == expected
