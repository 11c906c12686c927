"""The samples of a raw window that were logged in another unit than the last file's. They are stored as logged."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from morfast.signals.unit_changes import SamplesInUnit
from morfast.store.backend.zarr_group import ZarrGroup
from morfast.store.readings.window_format import decode_ranges, read_segment_samples


def find_samples_in_other_units(group: ZarrGroup, window_units: Mapping[str, str]) -> dict[str, list[SamplesInUnit]]:
    """Find the samples whose file states another unit than the window does.

    Args:
        group: The window.
        window_units: The result of `read_channel_units` for it.

    Returns:
        The samples of each channel that has any.
    """
    descriptions = group.attrs["pieces"]
    changed_channels = {
        channel
        for description in descriptions.values()
        for channel, unit in (description["units"] or {}).items()
        if unit and unit != window_units[channel]
    }
    if not changed_channels:
        return {}
    stored_values = dict(zip(window_units, group.read_array("reading"), strict=True))
    indices_by_unit: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for fingerprint, samples in read_segment_samples(group).items():
        indices = decode_ranges(descriptions[fingerprint]["runs"])
        for (channel, unit), values in zip(samples.units.items(), samples.values, strict=True):
            if channel in changed_channels:
                # Where files overlap, a sample is in the unit of the file whose value is stored.
                indices_by_unit[channel][unit].append(indices[values == stored_values[channel][indices]])

    result = defaultdict(list)
    for channel, parts_by_unit in indices_by_unit.items():
        claimed_indices = np.concatenate(parts_by_unit.pop(window_units[channel]))
        for unit in sorted(filter(None, parts_by_unit)):
            indices = np.setdiff1d(np.concatenate(parts_by_unit[unit]), claimed_indices)
            claimed_indices = np.concatenate([claimed_indices, indices])
            result[channel].append(SamplesInUnit(unit, indices))
    return dict(result)
