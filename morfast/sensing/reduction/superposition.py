"""Records in time that are weighted sums of load cases, reduced without forming the field of any frame.

Each load case is projected once onto the basis, the sensors and the probes. A frame then costs one sparse sum.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import signal, sparse

from morfast.sensing.reduction.reduce import ReducedSnapshots

RECORD_FRAME_COUNT = 1200
SNAPSHOTS_PER_RECORD = 70
RECORD_COUNT_RANGE = (10, 120)
MAX_VARIANTS = 20
MAX_RECORD_PROBES = 384

# A real structure vibrates although its source is static, which a window would take for fast loads. So in some of
# the records the leading POD modes, which resemble the lowest mode shapes, vibrate with unknown parameters.
VIBRATING_RECORD_FRACTION = 0.6
VIBRATING_MODE_COUNT = 4
VIBRATION_AMPLITUDE_RANGE = (0.02, 0.2)
"""The root mean square of a mode's vibration over that of its static response."""
VIBRATION_CYCLES_PER_FRAME_RANGE = (0.06, 0.48)
VIBRATION_DAMPING_RATIO = 0.025


class FieldFunctions(NamedTuple):
    """The part that one field has in some linear functions of the state vector."""

    field: str
    matrix: np.ndarray | sparse.csr_array  # (point, function)
    factor: float  # on `matrix`


class SuperposedSource(Protocol):
    """A linear structure, in the same variants as its snapshots, under loads that vary in time."""

    @property
    def rate_hz(self) -> float:
        """The frame rate."""

    @property
    def has_vibration(self) -> bool:
        """Whether the load cases include the structure's modes."""

    def project_cases(self, variant: int, functions: Sequence[FieldFunctions]) -> np.ndarray:
        """Return the sum of `functions` over the fields in every load case of `variant`, shape (case, function)."""

    def simulate_weights(self, variant: int, frame_count: int, rng: np.random.Generator) -> sparse.csr_array:
        """Draw a new record of `variant`, as the weight of each load case, shape (frame, case)."""


def simulate_records(
    source: SuperposedSource, snapshots: ReducedSnapshots, H: sparse.csr_array, rng: np.random.Generator
) -> ReducedSnapshots:
    """Simulate records of `RECORD_FRAME_COUNT` frames, on the basis and the observation model of some snapshots.

    Args:
        source: The load cases and their loads.
        snapshots: The reduced snapshots of the same structure. The number of records follows that of their events.
        H: The observation matrix, shape (channel, entry).
        rng: The generator of the loads.

    Returns:
        The frames of every record, with the first `MAX_RECORD_PROBES` probes. The records take turns in variant.
    """
    basis = snapshots.basis
    observation_model = snapshots.observation_model
    fields = snapshots.field_index.fields
    energies = basis.compute_mode_energies()
    probe_matrix = snapshots.probe_matrix[:MAX_RECORD_PROBES]
    # The modes are orthogonal, so c = Φᵀz / diag(ΦᵀΦ).
    origin_projections = (basis.mean / basis.entry_scale).astype(np.float32) @ basis.modes
    origins = observation_model.mean, origin_projections, probe_matrix @ basis.mean
    divisors = observation_model.noise, energies, 1.0

    record_count = np.clip(len(snapshots.readings) // SNAPSHOTS_PER_RECORD, *RECORD_COUNT_RANGE)
    variants = np.unique(np.linspace(0, len(snapshots.variant_gains) - 1, MAX_VARIANTS).round().astype(int))
    record_variants = np.resize(variants, record_count)
    outputs = [np.empty((record_count, RECORD_FRAME_COUNT, len(origin)), np.float32) for origin in origins]
    for variant in np.unique(record_variants).tolist():
        gains = snapshots.variant_gains[variant]
        field_modes = zip(fields, np.split(basis.modes, len(fields)), (1 / (basis.scale * gains)).tolist(), strict=True)
        tables = [
            source.project_cases(variant, _split_by_field(H, fields, np.ones(len(fields)))),
            source.project_cases(variant, [FieldFunctions(*item) for item in field_modes]),
            source.project_cases(variant, _split_by_field(probe_matrix, fields, gains)),
        ]
        for record in np.flatnonzero(record_variants == variant):
            weights = source.simulate_weights(variant, RECORD_FRAME_COUNT, rng)
            for output, table, origin, divisor in zip(outputs, tables, origins, divisors, strict=True):
                output[record] = (weights @ table - origin) / divisor
    if not source.has_vibration:
        modes = slice(VIBRATING_MODE_COUNT)
        shapes = (
            snapshots.sensor_modes[:, modes],
            np.eye(len(energies))[:, modes],
            basis.project_modes(probe_matrix)[:, modes],
        )
        for record in np.flatnonzero(rng.random(record_count) < VIBRATING_RECORD_FRACTION):
            vibration = np.transpose([_draw_vibration(static, rng) for static in outputs[1][record].T[modes]])
            for output, shape in zip(outputs, shapes, strict=True):
                output[record] += vibration @ shape.T
    readings, coefficients, probe_values = (output.reshape(-1, output.shape[2]) for output in outputs)
    return replace(
        snapshots,
        readings=readings.astype(float),
        coefficients=coefficients,
        probe_matrix=probe_matrix,
        probe_values=probe_values,
        variants=record_variants.repeat(RECORD_FRAME_COUNT),
        # The cases are computed, even where so few points are exported that they pass for measurements.
        contains_noise=np.zeros_like(snapshots.contains_noise),
        mirror_images=[],
    )


def _draw_vibration(static: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a resonator's response to white noise whose size follows a mode's `static` response, shape (frame,)."""
    amplitude, cycles_per_frame = (
        np.exp(rng.uniform(*np.log(bounds))) for bounds in (VIBRATION_AMPLITUDE_RANGE, VIBRATION_CYCLES_PER_FRAME_RANGE)
    )
    resonator = signal.iirpeak(cycles_per_frame, 1 / (2 * VIBRATION_DAMPING_RATIO), fs=1)
    response = signal.lfilter(*resonator, static * rng.standard_normal(len(static)))
    return response * amplitude * np.linalg.norm(static) / (np.linalg.norm(response) + 1e-30)


def _split_by_field(matrix: sparse.csr_array, fields: list[str], gains: np.ndarray) -> list[FieldFunctions]:
    """Split linear functions, shape (function, entry), into those of each field that they use, over its gain."""
    point_count = matrix.shape[1] // len(fields)
    transposed = sparse.csr_array(matrix.T, dtype=np.float32)
    blocks = (transposed[index * point_count : (index + 1) * point_count] for index in range(len(fields)))
    return [FieldFunctions(*item) for item in zip(fields, blocks, (1 / gains).tolist(), strict=True) if item[1].nnz]
