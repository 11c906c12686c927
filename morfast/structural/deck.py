"""The built-in deck under traffic: its response, its training snapshots and its reference sensors."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from morfast.loads.crossings import TrafficInterval, simulate_crossings
from morfast.loads.traffic import SOURCE_MIX, Loading, sample_loadings
from morfast.loads.traffic_models import TrafficModel, create_traffic_model
from morfast.loads.vehicles import load_vehicle_catalogue
from morfast.schemas.snapshots import SNAPSHOT_DIMS
from morfast.settings.deck import DeckSettings
from morfast.structural.plate import UNITS, Plate

FOOTPRINT_STD_M = 0.3
"""The standard deviation of a wheel's Gaussian footprint."""
AXLE_GRID_STEP_M = 0.05
"""The response to an axle is solved at this spacing across the deck, and interpolated linearly."""
PROFILE_VALUES_PER_BATCH = 30_000
"""The number of events times the number of transverse positions that are evaluated together."""
RELATIVE_SENSOR_NOISE = 0.05

GAUGED_FIELDS = ("w", "kx", "ky", "kxy")
REFERENCE_DECK = DeckSettings(grid=(128, 128), variants=1)


def generate_deck_snapshots(deck: DeckSettings, encoding: str | None = None) -> xr.Dataset:
    """Generate training snapshots of mixed traffic, divided among the deck's variants in contiguous blocks.

    Args:
        deck: The deck and its traffic.
        encoding: The codec of the table of vehicles, or None to detect it.
    """
    loading, variants = sample_training_loads(deck, create_traffic_model(deck.traffic, encoding))
    if deck.variants == 1:
        return compute_response(deck, loading)
    boundaries = np.linspace(0, deck.events, len(variants) + 1).astype(int)
    x, y = _compute_grid_coordinates(deck)
    values = np.empty((len(UNITS), deck.events, len(x)), np.float32)
    for variant, (start, stop) in zip(variants, pairwise(boundaries), strict=True):
        values[:, start:stop] = compute_fields_at(variant, loading.slice_events(start, stop), x, y)
    variant_indices = np.arange(len(variants)).repeat(np.diff(boundaries))
    return _build_dataset(values, np.arange(len(x)), x, y).assign_coords(variant=("event", variant_indices))


def sample_training_loads(deck: DeckSettings, traffic: TrafficModel) -> tuple[Loading, list[DeckSettings]]:
    """Draw the events of `traffic` and the variants of `deck`, which both follow from the deck's seed."""
    rng = np.random.default_rng(deck.seed)
    loading = traffic.sample_loadings(deck.lane_lengths, deck.events, rng)
    return loading, sample_deck_variants(deck, min(deck.variants, deck.events), rng) if deck.variants > 1 else [deck]


def sample_deck_variants(deck: DeckSettings, count: int, rng: np.random.Generator) -> list[DeckSettings]:
    """Draw decks whose stiffnesses EI, Dy and Dk are independently log-normal about the nominal ones.

    Args:
        deck: The nominal deck. Its `scatter` is the standard deviation of the logarithms.
        count: The number of decks.
        rng: The source of randomness.
    """
    return [scale_stiffness(deck, *factors) for factors in rng.lognormal(0, deck.scatter, (count, 3)).tolist()]


def scale_stiffness(
    deck: DeckSettings, ei: float | Sequence[float] = 1.0, dy: float = 1.0, dk: float = 1.0
) -> DeckSettings:
    """Return a copy of a deck with scaled stiffnesses.

    Args:
        deck: The deck to copy.
        ei: The factor on the bending stiffness of the girders, either one for all or one for each.
        dy: The factor on the transverse bending stiffness.
        dk: The factor on the torsional stiffness.
    """
    girder_stiffnesses = tuple(np.multiply(deck.girder_stiffnesses, ei).tolist())
    return deck.model_copy(update={"ei": girder_stiffnesses, "dy": deck.dy * dy, "dk": deck.dk * dk})


def simulate_events(
    deck: DeckSettings, domain: str, count: int, seed: int = 0, points: Sequence[int] | None = None
) -> xr.Dataset:
    """Simulate the response to independent traffic events.

    Args:
        deck: The deck.
        domain: The name of a traffic domain, or "E0" for the mix of the training snapshots.
        count: The number of events.
        seed: The seed of the traffic.
        points: The grid points to evaluate, or None for all.

    Returns:
        Every field on (event, point).
    """
    domain_weights = SOURCE_MIX if domain == "E0" else {domain: 1.0}
    rng = np.random.default_rng(seed)
    loading = sample_loadings(deck.lane_lengths, domain_weights, count, rng, load_vehicle_catalogue(deck.traffic))
    return compute_response(deck, loading, points)


def simulate_crossing_loads(
    deck: DeckSettings, schedule: Sequence[TrafficInterval], times: np.ndarray, seed: int = 0
) -> Loading:
    """Simulate the loads of moving traffic.

    Args:
        deck: The deck.
        schedule: Consecutive intervals of traffic.
        times: Ascending sample times, in seconds from the start of `schedule`.
        seed: The seed of the traffic.

    Returns:
        A loading with one event for each of the `times`.
    """
    rng = np.random.default_rng(seed)
    return simulate_crossings(deck.lane_lengths, schedule, times, rng, load_vehicle_catalogue(deck.traffic))


def compute_response(deck: DeckSettings, loading: Loading, points: Sequence[int] | None = None) -> xr.Dataset:
    """Compute the static response on the deck's grid.

    Args:
        deck: The deck.
        loading: The vehicles of each event.
        points: The grid points to evaluate, or None for all.

    Returns:
        Every field on (event, point).
    """
    x, y = _compute_grid_coordinates(deck)
    labels = np.arange(len(x)) if points is None else np.asarray(points)
    values = compute_fields_at(deck, loading, x[labels], y[labels])
    return _build_dataset(values, labels, x[labels], y[labels])


def compute_fields_at(deck: DeckSettings, loading: Loading, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Compute the static response at arbitrary positions.

    Args:
        deck: The deck.
        loading: The vehicles of each event.
        x: Positions along the span in m, shape (position,).
        y: Positions across the deck in m, shape (position,).

    Returns:
        The fields in the order and units of `UNITS`, as float32 of shape (field, event, position).
    """
    plate = create_plate(deck)
    unique_x, x_indices = np.unique(x, return_inverse=True)
    unique_y, y_indices = np.unique(y, return_inverse=True)
    grid_indices = x_indices * len(unique_y) + y_indices
    track = deck.traffic.default_track
    axle_grid = np.linspace(track / 2, deck.width - track / 2, ceil((deck.width - track) / AXLE_GRID_STEP_M) + 2)
    unit_profiles = solve_axle_profiles(plate, axle_grid, unique_y)
    values = np.empty((len(UNITS), loading.event_count, len(x)), np.float32)
    batch_size = PROFILE_VALUES_PER_BATCH // len(unique_y)
    for start in range(0, loading.event_count, batch_size):
        stop = start + batch_size
        profiles = _superpose_profiles(plate, unit_profiles, axle_grid, loading.slice_events(start, stop))
        for index, field in enumerate(plate.compute_fields(profiles, unique_x, unique_y).values()):
            values[index, start:stop] = field.reshape(len(field), -1).take(grid_indices, axis=1)
    return values


def create_plate(deck: DeckSettings) -> Plate:
    """Create the model of `deck`, with as many harmonics as a wheel's footprint needs."""
    # The harmonics of the footprint decay as exp(−(aσ)²/2), so the series is truncated at aσ = 3.
    return Plate(deck, harmonic_count=ceil(3 * deck.span / (np.pi * FOOTPRINT_STD_M)))


def solve_axle_profiles(plate: Plate, axle_y: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Solve for the profiles of unit axles, shape (harmonic, axle, derivative, y).

    Args:
        plate: The model.
        axle_y: The centre of each axle. An axle with a wheel beyond an edge is moved onto the deck.
        y: The transverse positions of the output.
    """
    half_track = plate.deck.traffic.default_track / 2
    axle_y = axle_y.clip(half_track, plate.deck.width - half_track)
    right_wheels = plate.evaluate_gaussians(axle_y - half_track, FOOTPRINT_STD_M, plate.quadrature.points)
    left_wheels = plate.evaluate_gaussians(axle_y + half_track, FOOTPRINT_STD_M, plate.quadrature.points)
    return plate.solve_profiles((right_wheels + left_wheels) / 2, y).astype(np.float32)


def compute_axle_harmonics(plate: Plate, x: np.ndarray) -> np.ndarray:
    """Return the sine series of a unit axle at each of the positions `x` along the span, shape (x, harmonic)."""
    a = plate.wavenumbers
    return (_compute_footprint_factor(plate.deck, a) * np.sin(np.outer(x, a))).astype(np.float32)


def convert_lane_coordinates(
    deck: DeckSettings, lane_indices: np.ndarray, stations: np.ndarray, lateral_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return x of the `stations` and y of the `lateral_offsets`, with both of which `lane_indices` broadcasts."""
    # The first half of the lanes run towards +x, and the others towards −x.
    is_forward = lane_indices < len(deck.lane_positions) / 2
    y = np.take(deck.lane_positions, lane_indices) + np.where(is_forward, lateral_offsets, -lateral_offsets)
    return np.where(is_forward, stations, deck.span - stations), y


def compute_grid_axes(deck: DeckSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return the grid's positions along and across the deck."""
    x_count, y_count = deck.grid
    # The grid stops half a step short of the supports, where every field but the twist is zero.
    return (np.arange(x_count) + 0.5) * deck.span / x_count, np.linspace(0, deck.width, y_count)


def create_reference_sensors(snapshots: xr.Dataset, count: int = 40) -> pd.DataFrame:
    """Create a sensors table by farthest-point sampling of an 8 × 6 interior grid, starting at its middle.

    Args:
        snapshots: Snapshots of the deck. A channel's noise is `RELATIVE_SENSOR_NOISE` times the standard deviation
            of its field in them, pooled over the selected positions.
        count: The number of positions, each of which gets a channel for each of `GAUGED_FIELDS`.

    Returns:
        A table with the columns channel, field, point and noise.
    """
    positions = np.c_[snapshots.x, snapshots.y]
    extent = positions.min(axis=0) + positions.max(axis=0)
    candidates = np.array([(i / 9, j / 7) for i in range(1, 9) for j in range(1, 7)]) * extent
    # Rounding makes equal distances exactly equal, so that the order is the same on every grid and machine.
    selected = [np.linalg.norm(candidates - extent / 2, axis=1).round(6).argmin()]
    while len(selected) < count:
        distances = np.linalg.norm(candidates[:, None] - candidates[selected], axis=2).min(axis=1)
        selected.append(distances.round(6).argmax())
    nearest_points = np.linalg.norm(positions[:, None] - candidates[selected], axis=2).argmin(axis=0)
    gauged = snapshots.isel(point=nearest_points)
    noise = {field: RELATIVE_SENSOR_NOISE * float(gauged[field].std()) for field in GAUGED_FIELDS}
    rows = [
        (f"{field}{index:02}", field, point, noise[field])
        for index, point in enumerate(gauged.point.values)
        for field in GAUGED_FIELDS
    ]
    return pd.DataFrame(rows, columns=["channel", "field", "point", "noise"])


def _compute_grid_coordinates(deck: DeckSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of every grid point, with y varying fastest."""
    x, y = compute_grid_axes(deck)
    return x.repeat(len(y)), np.tile(y, len(x))


def _compute_footprint_factor(deck: DeckSettings, a: np.ndarray) -> np.ndarray:
    """Return the factor on sin(a x) in the series of a unit wheel load at x."""
    return 2 / deck.span * np.exp(-((a * FOOTPRINT_STD_M) ** 2) / 2)


def _build_dataset(values: np.ndarray, labels: np.ndarray, x: np.ndarray, y: np.ndarray) -> xr.Dataset:
    fields = {
        name: xr.Variable(SNAPSHOT_DIMS, field, {"units": units})
        for (name, units), field in zip(UNITS.items(), values, strict=True)
    }
    return xr.Dataset(fields, {"point": labels, "x": ("point", x, {"units": "m"}), "y": ("point", y, {"units": "m"})})


def _superpose_profiles(plate: Plate, unit_profiles: np.ndarray, axle_grid: np.ndarray, loading: Loading) -> np.ndarray:
    """Sum the profiles of all axles of each event.

    Args:
        plate: The model.
        unit_profiles: The profiles of a unit axle at each grid position, shape (harmonic, position, derivative, y).
        axle_grid: Those transverse positions, shape (position,).
        loading: The vehicles of each event.

    Returns:
        The profiles, shape (harmonic, event, derivative, y).
    """
    deck = plate.deck
    x, y = convert_lane_coordinates(deck, loading.lane_indices, loading.axle_stations.T, loading.lateral_offsets)
    x = np.ascontiguousarray(x.T, np.float32)
    loads = np.where((x > 0) & (x < deck.span), loading.axle_loads, 0).astype(np.float32)

    # Each vehicle is interpolated between two grid positions. The sparsity pattern is the same for every harmonic.
    fractional_indices = np.interp(y, axle_grid, np.arange(len(axle_grid)))
    lower = np.minimum(fractional_indices.astype(int), len(axle_grid) - 2)
    weights = np.c_[lower + 1 - fractional_indices, fractional_indices - lower].astype(np.float32)
    row_pointers = 2 * np.searchsorted(loading.event_indices, np.arange(loading.event_count + 1))
    matrix = sparse.csr_array(
        (weights.ravel(), np.c_[lower, lower + 1].ravel(), row_pointers), shape=(loading.event_count, len(axle_grid))
    )
    profiles = np.empty((plate.harmonic_count, loading.event_count, *unit_profiles.shape[2:]), np.float32)
    for harmonic, a in enumerate(plate.wavenumbers.astype(np.float32)):
        amplitudes = _compute_footprint_factor(deck, a) * np.einsum("va,va->v", loads, np.sin(a * x))
        matrix.data = (weights * amplitudes[:, None]).ravel()
        profiles[harmonic] = (matrix @ unit_profiles[harmonic].reshape(len(axle_grid), -1)).reshape(profiles.shape[1:])
    return profiles
