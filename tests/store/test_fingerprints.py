"""Content hashes."""

import numpy as np
import pytest

from morfast.periods import Period
from morfast.store import compute_fingerprint


def test_key_order_and_array_strides_do_not_matter():
    assert compute_fingerprint({"a": 1, "b": np.arange(4)[::2]}) == compute_fingerprint({"b": np.array([0, 2]), "a": 1})


def test_the_boundaries_between_parts_matter():
    assert compute_fingerprint("ab", "c") != compute_fingerprint("a", "bc")


def test_a_period_is_hashed_by_its_stored_keys():
    assert compute_fingerprint(Period(1, 2)) == compute_fingerprint({"start": 1, "end": 2})


def test_an_unsupported_type_is_refused():
    with pytest.raises(TypeError, match="cannot fingerprint a value of type object"):
        compute_fingerprint(object())
