"""Crossings of the built-in deck in time, with a lattice of unit axles as the load cases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from morfast.loads.streams import AxleLattice
from morfast.loads.traffic_models import TrafficModel, create_traffic_model
from morfast.sensing.reduction.superposition import FieldFunctions
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import (
    compute_axle_harmonics,
    compute_grid_axes,
    convert_lane_coordinates,
    create_plate,
    sample_training_loads,
    solve_axle_profiles,
)


@dataclass(frozen=True, eq=False)
class DeckCrossings:
    """The deck's variants under moving traffic. It is a `SuperposedSource`."""

    variants: list[DeckSettings]
    traffic: TrafficModel
    lattice: AxleLattice
    rate_hz: float
    _profiles: dict[int, np.ndarray] = field(default_factory=dict, init=False)  # of the unit axles, by variant

    has_vibration: ClassVar[bool] = False

    @classmethod
    def create(cls, deck: DeckSettings, rate_hz: float, encoding: str | None = None) -> Self:
        """Create the source for the variants of `generate_deck_snapshots`.

        Args:
            deck: The deck and its traffic.
            rate_hz: The frame rate.
            encoding: The codec of the table of vehicles, or None to detect it.
        """
        traffic = create_traffic_model(deck.traffic, encoding)
        _, variants = sample_training_loads(deck, traffic)
        return cls(variants, traffic, AxleLattice(deck.lane_lengths, traffic.lateral_std), rate_hz)

    def project_cases(self, variant: int, functions: Sequence[FieldFunctions]) -> np.ndarray:
        """Return the sum of `functions` over the fields under every unit axle, shape (case, function).

        The functions are applied to the terms of the plate's series, so no unit axle's field is formed.
        """
        deck = self.variants[variant]
        plate = create_plate(deck)
        x, y = compute_grid_axes(deck)
        profile_functions = np.zeros((plate.harmonic_count, 3, len(y), functions[0].matrix.shape[1]), np.float32)
        for name, matrix, factor in functions:
            dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
            plate.add_profile_functions(profile_functions, name, dense.reshape(len(x), len(y), -1), factor, x, y)
        positions = [
            convert_lane_coordinates(deck, np.array(index), *lane) for index, lane in enumerate(self.lattice.lanes)
        ]
        if variant not in self._profiles:
            profiles = solve_axle_profiles(plate, np.concatenate([axle_y for _, axle_y in positions]), y)
            self._profiles[variant] = profiles.reshape(*profiles.shape[:2], -1)
        # The axes are (axle position across the deck, harmonic, function).
        terms = (self._profiles[variant] @ profile_functions.reshape(plate.harmonic_count, 3 * len(y), -1)).swapaxes(
            0, 1
        )
        tables = [
            compute_axle_harmonics(plate, axle_x) @ lane_terms
            for (axle_x, _), lane_terms in zip(positions, np.split(terms, len(positions)), strict=True)
        ]
        return np.concatenate(tables).reshape(self.lattice.size, -1)

    def simulate_weights(self, variant: int, frame_count: int, rng: np.random.Generator) -> sparse.csr_array:
        """Draw a new record, as the load in kN on each unit axle, shape (frame, case). It suits every `variant`."""
        record = self.traffic.sample_record(self.lattice.lane_lengths, frame_count, self.rate_hz, rng)
        return self.lattice.compute_weights(record)
