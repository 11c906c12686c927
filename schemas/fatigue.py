"""The columns of the hot spots table for S-N curves and damage-equivalent loads."""

import pandera.pandas as pa

from morfast.schemas.columns import POSITIVE, create_number_column, create_text_column

MAX_SLOPE = 15
"""The square of a range to a higher power could overflow."""

_SLOPE = pa.Check.in_range(1, MAX_SLOPE, error=f"must be from 1 to {MAX_SLOPE}")
_ENDURANCE = pa.Check.ge(1000, error="is a number of cycles, such as 1e7, and must be at least 1000")

FATIGUE_PROPERTIES = {
    "sn_curve": create_text_column(),
    "sn_m1": create_number_column(_SLOPE),
    "sn_log_a1": create_number_column(pa.Check.in_range(1, 60, error="is a logarithm, and must be from 1 to 60")),
    "sn_m2": create_number_column(_SLOPE),
    "sn_knee": create_number_column(_ENDURANCE),
    "sn_cut_off": create_number_column(_ENDURANCE),
    "sn_thickness": create_number_column(pa.Check.in_range(1, 1000, error="is in mm, and must be from 1 to 1000")),
    "sn_k": create_number_column(pa.Check.in_range(0, 1, error="must be from 0 to 1")),
    "dff": create_number_column(pa.Check.ge(1, error="must be at least 1")),
    "del_slope": create_number_column(_SLOPE),
    "del_cycles": create_number_column(POSITIVE),
    "del_years": create_number_column(POSITIVE),
}
