"""The signatures of the public API can be inspected, as editors and notebooks do."""

import inspect

import pytest

import morfast
from morfast.api import Structure


@pytest.mark.parametrize(
    "function", [morfast.read, morfast.place, morfast.fit, morfast.load, Structure.posterior, Structure.findings]
)
def test_each_parameter_is_documented(function):
    for name in inspect.signature(function).parameters.keys() - {"self"}:
        assert f"{name}:" in function.__doc__ or f"`{name}`" in function.__doc__


def test_place_lists_its_keywords():
    assert list(inspect.signature(morfast.place).parameters)[3:] == [
        "existing",
        "hotspots",
        "fields",
        "forbidden",
        "encoding",
    ]
