"""Computes the windows of the `modes` series."""

import numpy as np
import xarray as xr
from scipy.linalg import block_diag

from morfast.context import StructureContext
from morfast.modal.identification import IdentifiedModes, identify_array_modes
from morfast.periods import SECOND, Period
from morfast.pipeline.jobs import Job
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.mode_readings import VibrationReader
from morfast.queries.mode_windows import IdentificationPlan
from morfast.schemas.modes import MODAL_PARAMETERS
from morfast.store.mode_metadata import ModesMetadata
from morfast.store.series_metadata import SeriesName


def publish_identifications(context: StructureContext, plans: list[IdentificationPlan]) -> None:
    """Identify and publish each planned window. One that proves to have no readings is published empty."""
    reader = VibrationReader(context)
    for plan in plans:
        dataset, metadata = _identify_window(reader, plan, context.settings.modes.max_frequency)
        publish_window(context, SeriesName.MODES, Job(plan.period, plan.inputs), dataset, metadata)


def _identify_window(
    reader: VibrationReader, plan: IdentificationPlan, max_frequency: float | None
) -> tuple[xr.Dataset, ModesMetadata]:
    """Identify each rate by itself. The shape of a mode is NaN on the channels of the other rates."""
    results = []
    periods = []
    levels = []
    units: dict[str, str] = {}
    for record in reader.iter_records(plan):
        results.append(identify_array_modes(record.values, record.rate_hz, max_frequency))
        periods.append(record.period)
        levels.append(record.levels)
        units |= record.units
    if not results:
        return xr.Dataset(), ModesMetadata(None, 0)

    is_known = block_diag(*(np.broadcast_to(result.is_channel_used, result.shape.shape) for result in results))
    shapes = np.where(is_known, block_diag(*map(_compute_real_shapes, results)), np.nan)
    rms, peak = np.concatenate(levels, axis=1)
    spectrum = results[0].spectrum
    variables = {
        **{name: ("mode", np.concatenate([getattr(result, name) for result in results])) for name in MODAL_PARAMETERS},
        "shape": (("mode", "channel"), shapes),
        "rms": ("channel", rms),
        "peak": ("channel", peak),
        "spectrum": (("spectrum_frequency", "rank"), spectrum.singular_values.astype(np.float32)),
    }
    coords = {
        "channel": np.array(list(units), str),
        "units": ("channel", np.array(list(units.values()), str)),
        "spectrum_frequency": spectrum.frequency,
    }
    logged_period = Period.from_union(periods)
    centre_ns = (logged_period.start + logged_period.end) // 2
    # Rounding up gives a whole window the time of its middle.
    time_ns = min(centre_ns + -centre_ns % SECOND, plan.period.end - 1)
    return xr.Dataset(variables, coords), ModesMetadata(time_ns, len(shapes))


def _compute_real_shapes(modes: IdentifiedModes) -> np.ndarray:
    """Rotate each shape so that its real part is largest, with every channel in units of its vibration."""
    standardised = np.nan_to_num(modes.shape * (1 / modes.channel_rms))
    phases = np.angle(np.sum(standardised**2, axis=1, keepdims=True)) / 2
    return (modes.shape * np.exp(-1j * phases)).real
