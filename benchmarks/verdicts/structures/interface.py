"""What a structure with a model and a fast logger provides to the simulations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

MODULUS_GPA = 210
MPA_PER_MICROSTRAIN = MODULUS_GPA / 1000
STIFFNESS_LOG_STD = 0.08
"""The scatter of the as-built stiffnesses about those of the model."""
SNAPSHOT_COUNT = 600
VARIANT_COUNT = 6

type LoadHistory = np.ndarray | sparse.csr_array
"""Nodal forces in kN, shape (time, load)."""
type MemberPosition = Literal["inner", "edge"]


@dataclass(frozen=True)
class LoadLevel:
    """The level of traffic or wind, relative to the ordinary one.

    Attributes:
        count_factor: The factor on the number of vehicles.
        force_factor: The factor on the weight of the vehicles, or on the wind pressure.
        lorry_fraction: The fraction of the vehicles that are lorries.
        speed_m_per_s: The speed of the vehicles.
    """

    count_factor: float = 1.0
    force_factor: float = 1.0
    lorry_fraction: float = 0.45
    speed_m_per_s: float = 10.0


@dataclass(frozen=True)
class Weakening:
    """A member at `position`, selected by `member_index` modulo their number, keeps `factor` of its stiffness."""

    position: MemberPosition
    member_index: int
    factor: float


class SimulatedStructure(ABC):
    """An as-built structure. Its outputs are strains in microstrain: at the gauges first, then at the hot spots.

    Attributes:
        gauges: The rows of the sensors table that locate the gauges, indexed by channel.
        hotspots: The rows of the hot spots table that locate them, indexed by name.
        LIMIT_MICROSTRAIN: The limit at the hot spots, about 2.5 times the peak of four ordinary hours.
    """

    LIMIT_MICROSTRAIN: float
    gauges: pd.DataFrame
    hotspots: pd.DataFrame

    @abstractmethod
    def __init__(self, rng: np.random.Generator) -> None:
        """Draw the as-built stiffnesses."""

    @abstractmethod
    def write_source(self, directory: Path) -> dict[str, Any]:
        """Write any files of the nominal model to `directory`, and return the fleet file's `source` section."""

    @abstractmethod
    def compute_influence(self, weakening: Weakening | None = None) -> np.ndarray:
        """Compute the outputs for each unit load, shape (load, output)."""

    @abstractmethod
    def simulate_loads(self, seconds: np.ndarray, levels: list[LoadLevel], rng: np.random.Generator) -> LoadHistory:
        """Simulate random service loads at the evenly spaced `seconds`, which `levels` divide into equal intervals."""

    @abstractmethod
    def simulate_single_event(self, seconds: np.ndarray, rng: np.random.Generator) -> LoadHistory:
        """Simulate one vehicle or gust, of arbitrary magnitude, that starts at zero `seconds` and lasts under 30 s."""

    @abstractmethod
    def sample_static_load(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a parked vehicle or a steady wind, of arbitrary magnitude, shape (load,)."""

    def sample_settlement(self, rng: np.random.Generator) -> np.ndarray:
        """Draw the outputs under the settlement of one support, of arbitrary magnitude, shape (output,)."""
        raise NotImplementedError(f"{type(self).__name__} has no redundant support")


def create_snapshots(strains_by_variant: list[np.ndarray], coordinates: dict[str, np.ndarray]) -> xr.Dataset:
    """Create snapshots of the field `axial` from each variant's strains in microstrain, shape (event, point)."""
    event_counts = [len(strains) for strains in strains_by_variant]
    coords = {name: ("point", values) for name, values in coordinates.items()}
    coords["variant"] = ("event", np.arange(len(event_counts)).repeat(event_counts))
    field = xr.Variable(("event", "point"), np.concatenate(strains_by_variant), {"units": "microstrain"})
    return xr.Dataset({"axial": field}, coords)
