"""Crossings of influence surfaces in time, with the vibration of any modes that are given.

The load cases are the static ones, followed by each mode's dynamic displacement, its velocity and its acceleration.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from scipy import sparse

from morfast.loads.lanes import compute_lattice_weights
from morfast.loads.streams import AxleLattice
from morfast.loads.traffic_models import TrafficModel, choose_crossing_rate, create_traffic_model
from morfast.schemas.snapshots import list_field_names
from morfast.sensing.parallel import split_into_chunks
from morfast.sensing.reduction.superposition import RECORD_FRAME_COUNT, FieldFunctions
from morfast.settings.influence import InfluenceSettings
from morfast.structural.influence_surfaces import (
    VALUES_PER_CHUNK,
    FieldCases,
    create_influence_lanes,
    find_ranged_cases,
    find_unit_loads,
    read_variants,
    superpose_variants,
)
from morfast.structural.modal_response import DERIVATIVE_COUNT, TAPER_FRAME_COUNT, ModalSystem
from morfast.structural.modal_results import ModalResults

LEAD_FRAME_COUNT = 4 * TAPER_FRAME_COUNT
"""Vibration is simulated for this many more frames at each end of a record, which are then dropped."""
MAX_DYNAMIC_LOAD_FRACTION = 0.1
DYNAMIC_LOAD_BANDWIDTH_HZ = 15.0
"""Vehicles bounce. Each record adds white noise to the modal forces, of up to that fraction of them in this band."""
SNAPSHOT_STRIDE = 8
"""The snapshots of a vibrating structure are frames of records, at this distance from one another."""
FALLBACK_SITE_RATE_HZ = 1000.0


class _Variant(NamedTuple):
    fields: dict[str, FieldCases]
    system: ModalSystem | None


@dataclass(frozen=True, eq=False)
class InfluenceCrossings:
    """The variants of an `influence` source under moving traffic. It is a `SuperposedSource`."""

    settings: InfluenceSettings
    reference: xr.Dataset  # the static results of the first variant
    variants: list[_Variant]
    traffic: TrafficModel
    lattice: AxleLattice
    axle_weights: sparse.csr_array  # (unit axle, static case), for 1 kN
    range_weights: sparse.csr_array  # (range, static case), for a factor of 1
    rate_hz: float  # 0 if the site's rate is unknown or too low

    @classmethod
    def create(cls, settings: InfluenceSettings, site_rate_hz: float, encoding: str | None = None) -> Self:
        """Read the results of a source that has lanes.

        Args:
            settings: The source.
            site_rate_hz: The frame rate of the readings, or 0 if it is unknown.
            encoding: The codec of text files, or None to detect it.

        Raises:
            InputError: If a file is invalid, or the mode shapes do not match the results.
        """
        results = list(read_variants(settings.results, encoding))
        variants = [_Variant(FieldCases.from_results(static), None) for static in results]
        highest_mode_hz = 0.0
        if settings.modes:
            models = ModalResults.read_beside_cases(settings.modes, results, settings.results[0], encoding)
            variants = [_Variant(_list_vibrating_fields(model), model.system) for model in models]
            highest_mode_hz = models[0].system.frequencies_hz.max()
        lanes = create_influence_lanes(settings)
        traffic = create_traffic_model(settings.traffic, encoding)
        lattice = AxleLattice([lane.length for lane in lanes], traffic.lateral_std)
        identity = sparse.eye_array(results[0].sizes["event"], format="csr", dtype=np.float32)
        ranged_cases = find_ranged_cases(settings, results[0])
        unit_loads = find_unit_loads(settings, results[0], ranged_cases, encoding)
        position_weights = compute_lattice_weights(lattice, lanes, unit_loads.positions, settings.track)
        axle_weights = (position_weights @ identity[unit_loads.case_indices] / settings.unit_load).astype(np.float32)
        rate_hz = choose_crossing_rate(settings.traffic, lattice.lane_lengths, site_rate_hz, highest_mode_hz)
        return cls(settings, results[0], variants, traffic, lattice, axle_weights, identity[ranged_cases], rate_hz)

    @property
    def has_vibration(self) -> bool:
        """Whether the source has modes."""
        return self.settings.modes is not None

    def project_cases(self, variant: int, functions: Sequence[FieldFunctions]) -> np.ndarray:
        """Return the sum of `functions` over the fields in every load case of `variant`, shape (case, function)."""
        case_count = max(cases.columns.stop for cases in self.variants[variant].fields.values())
        table = np.zeros((case_count, functions[0].matrix.shape[1]), np.float32)
        for field, matrix, factor in functions:
            values, columns = self.variants[variant].fields[field]
            for rows in split_into_chunks(len(values), max(1, VALUES_PER_CHUNK // values.sizes["point"])):
                table[columns][rows] += factor * (values.variable[rows].values.astype(np.float32) @ matrix)
        return table

    def simulate_weights(self, variant: int, frame_count: int, rng: np.random.Generator) -> sparse.csr_array:
        """Draw a new record of `variant`, as the weight of each load case, shape (frame, case)."""
        system = self.variants[variant].system
        lead = LEAD_FRAME_COUNT if system else 0
        record = self.traffic.sample_record(self.lattice.lane_lengths, frame_count + 2 * lead, self.rate_hz, rng)
        traffic_weights = self.lattice.compute_weights(record) @ self.axle_weights
        kept = slice(lead, lead + frame_count)
        weights = traffic_weights[kept] + self._draw_range_factors(frame_count, rng) @ self.range_weights
        if not system:
            return weights
        modal_weights = self._simulate_vibration(system, traffic_weights @ system.static_coordinates, rng)
        blocks = [weights, sparse.csr_array(modal_weights[kept])]
        return sparse.csr_array(sparse.hstack(blocks, "csr", np.float32))

    def generate_snapshots(self) -> xr.Dataset:
        """Generate `events` snapshots from frames of records, divided among the variants in contiguous blocks.

        Accelerations exist only in time, so a source with modes has these in place of independent events.
        """
        source = self
        if not self.rate_hz:
            system = self.variants[0].system
            highest_mode_hz = system.frequencies_hz.max() if system else 0.0
            lengths = self.lattice.lane_lengths
            rate_hz = choose_crossing_rate(self.settings.traffic, lengths, FALLBACK_SITE_RATE_HZ, highest_mode_hz)
            source = replace(self, rate_hz=rate_hz)
        rng = np.random.default_rng(self.settings.seed)
        weight_blocks = []
        for variant, count in enumerate(
            np.diff(np.linspace(0, self.settings.events, len(self.variants) + 1).astype(int))
        ):
            record_count = max(1, ceil(count * SNAPSHOT_STRIDE / RECORD_FRAME_COUNT))
            records = [source.simulate_weights(variant, RECORD_FRAME_COUNT, rng) for _ in range(record_count)]
            rows = np.linspace(0, record_count * RECORD_FRAME_COUNT - 1, count).astype(int)
            weight_blocks.append(sparse.csr_array(sparse.vstack(records, "csr"))[rows])
        return superpose_variants([variant.fields for variant in self.variants], weight_blocks, self.reference)

    def _draw_range_factors(self, frame_count: int, rng: np.random.Generator) -> sparse.csr_array:
        """Draw factors within `ranges`, shape (frame, range). How fast they vary is unknown, so it differs widely."""
        factors = np.empty((frame_count, len(self.settings.ranges)), np.float32)
        for column, bounds in zip(factors.T, self.settings.ranges.values(), strict=True):
            knot_count = 1 + round(frame_count ** rng.random())
            knots = np.linspace(0, frame_count, knot_count)
            column[:] = np.interp(np.arange(frame_count), knots, rng.uniform(*bounds, knot_count))
        return sparse.csr_array(factors)

    def _simulate_vibration(self, system: ModalSystem, static: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Convert the modes' `static` coordinates, shape (frame, mode), to the weights of their load cases."""
        assert self.settings.modes
        tolerance = self.settings.modes.frequency_tolerance / 2
        system = system.perturb_parameters(1 + rng.uniform(-tolerance, tolerance), tolerance, rng)
        noise_std = rng.uniform(0, MAX_DYNAMIC_LOAD_FRACTION) * np.sqrt(self.rate_hz / 2 / DYNAMIC_LOAD_BANDWIDTH_HZ)
        response = system.compute_transient(static * rng.normal(1, noise_std, (len(static), 1)), self.rate_hz)
        response[0] -= static
        return np.hstack(list(response))


def _list_vibrating_fields(model: ModalResults) -> dict[str, FieldCases]:
    """List the static fields with their mode shapes, and the velocity and the acceleration of each displacement."""
    mode_count = model.shapes.sizes["event"]
    fields = {}
    for name in list_field_names(model.static):
        basis = model.stack_basis(name).assign_attrs(model.static[name].attrs)
        fields[name] = FieldCases(basis, slice(0, len(basis)))
        for order in range(1, DERIVATIVE_COUNT) if name in model.displacements else ():
            derivative_name, attrs = model.describe_derivative(name, order)
            start = len(basis) + (order - 1) * mode_count
            fields[derivative_name] = FieldCases(
                basis[-mode_count:].assign_attrs(attrs), slice(start, start + mode_count)
            )
    return fields
