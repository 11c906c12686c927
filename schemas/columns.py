"""Column types that the schemas of users' tables share."""

import numpy as np
import pandera.pandas as pa

FINITE = pa.Check(np.isfinite, error="must be finite")
POSITIVE = pa.Check.gt(0, error="must be greater than zero")
NON_NEGATIVE = pa.Check.ge(0, error="must not be negative")


def create_number_column(*checks: pa.Check, required: bool = True) -> pa.Column:
    """Return a column of finite numbers that pass `checks`, in which cells may be blank."""
    return pa.Column(float, [FINITE, *checks], nullable=True, coerce=True, required=required)


def create_text_column(*choices: str) -> pa.Column:
    """Return a text column in which cells may be blank. `choices` are given in lower case, and match any case."""
    check = pa.Check(lambda cells: cells.str.lower().isin(choices), error=f"must be one of {', '.join(choices)}")
    return pa.Column(checks=[check] if choices else [], nullable=True)
