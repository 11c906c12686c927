"""The tables that describe loads: where unit loads stand, and weighed vehicles."""

import pandera.pandas as pa

from morfast.schemas.columns import FINITE, NON_NEGATIVE, create_number_column

POSITIONS_SCHEMA = pa.DataFrameSchema(
    {
        "case": pa.Column(unique=True, required=False),
        "x": pa.Column(float, FINITE, coerce=True),
        "y": pa.Column(float, FINITE, coerce=True),
    },
    unique=["x", "y"],
)

_AXLE_LIMIT = pa.Check.le(1000, error="kN is too heavy for an axle; give another unit in the header, as in load1 [kg]")
_SPACING_LIMIT = pa.Check.le(
    40, error="m is too far between axles; give another unit in the header, as in spacing1 [cm]"
)


COUPLINGS_SCHEMA = pa.DataFrameSchema(
    {
        "train": pa.Column(),
        "repeat": create_number_column(pa.Check(lambda n: n.isin(range(1, 501)), error="is not a count from 1 to 500")),
        "gap": pa.Column(float, pa.Check.in_range(0.1, 40, error="is not a distance from 0.1 to 40 m"), coerce=True),
    }
)
"""The columns of a vehicles table that couple its rows into trains."""


def create_vehicles_schema(axle_count: int) -> pa.DataFrameSchema:
    """Return the schema of a vehicles table in kN and m, in which a blank or zero load is an absent axle."""
    return pa.DataFrameSchema(
        {
            "count": pa.Column(float, [FINITE, NON_NEGATIVE], coerce=True),
            **{f"load{n}": create_number_column(NON_NEGATIVE, _AXLE_LIMIT) for n in range(1, axle_count + 1)},
            **{f"spacing{n}": create_number_column(NON_NEGATIVE, _SPACING_LIMIT) for n in range(1, axle_count)},
        }
    )
