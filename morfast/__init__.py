"""Structural health monitoring: from logger files to the calibrated response of a whole structure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from morfast.errors import InputError, MorfastError, SettingsError

if TYPE_CHECKING:
    from morfast.api import (
        derive,
        fit,
        identify_modes,
        load,
        open_fleet,
        place,
        read,
        read_snapshots,
        simulate_readings,
    )

__all__ = [
    "InputError",
    "MorfastError",
    "SettingsError",
    "derive",
    "fit",
    "identify_modes",
    "load",
    "open_fleet",
    "place",
    "read",
    "read_snapshots",
    "simulate_readings",
]


def __getattr__(name: str) -> Any:
    # The numerical libraries take seconds to import, which `morfast --help` should not wait for.
    if name in __all__:
        return getattr(import_module("morfast.api"), name)
    raise AttributeError(f"module 'morfast' has no attribute {name!r}")
