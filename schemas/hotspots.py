"""The hot spots table as users write it."""

import pandera.pandas as pa

from morfast.schemas.columns import NON_NEGATIVE, POSITIVE, create_number_column, create_text_column
from morfast.schemas.fatigue import FATIGUE_PROPERTIES
from morfast.schemas.sensors import MEASUREMENT_COLUMNS

HOTSPOT_PROPERTIES = {
    "limit": create_number_column(POSITIVE),
    "lower_limit": create_number_column(),
    "upper_limit": create_number_column(),
    "limit_on": create_text_column("live", "total"),
    "permanent": create_number_column(),
    "thermal": create_number_column(
        pa.Check.ge(0, error="is a magnitude that acts both ways, so must not be negative")
    ),
    "detail": create_number_column(POSITIVE),
    "detail_kind": create_text_column("normal", "shear"),
    "gamma_mf": create_number_column(pa.Check.ge(1, error="must be at least 1")),
    "prior_damage": create_number_column(NON_NEGATIVE),
    **FATIGUE_PROPERTIES,
}
"""The columns that hold for a hot spot as a whole, however many rows it sums."""

HOTSPOTS_SCHEMA = pa.DataFrameSchema({"name": pa.Column(), **MEASUREMENT_COLUMNS, **HOTSPOT_PROPERTIES})
