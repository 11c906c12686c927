"""Refusal of limits and fatigue details that are orders of magnitude from the source's response, as by a wrong unit."""

import numpy as np
import pandas as pd
import xarray as xr

from morfast.instrumentation.measurement_table import MeasurementTable
from morfast.instrumentation.sensors import compute_modelled_readings
from morfast.sensing.invariants import Derivation

MAX_THRESHOLD_RATIO = 400.0
"""Real limits reach a hundred times the largest response, and a wrong prefix makes them a thousand times too large."""
MAX_CAMPAIGN_THRESHOLD_RATIO = 1e5
"""A campaign may have recorded only ambient vibration, which is a thousand times below the limits."""
MIN_THRESHOLD_RATIO = 1 / 200
"""A structure whose ordinary loads passed a limit by more than this factor would not stand."""
MIN_FIELD_FRACTION = 0.05
"""A hot spot counts as having this fraction of its field's largest response, since one at a support has none."""
MAX_EVENT_COUNT = 500


def reject_implausible_thresholds(
    table: MeasurementTable, terms: pd.DataFrame, properties: pd.DataFrame, snapshots: xr.Dataset
) -> None:
    """Compare each limit and fatigue detail with the hot spot's largest response in the source.

    Args:
        table: The hot-spot table, which gives the line of an error.
        terms: The hot spots' terms.
        properties: The hot spots' resolved properties, by name.
        snapshots: The source.

    Raises:
        InputError: For the first hot spot whose limit or detail is out of all proportion.
    """
    properties = properties[(properties.limit_on != "") | properties.detail.notna()]
    if properties.empty:
        return
    terms = terms[terms.channel.isin(properties.index)]
    events = snapshots.isel(event=slice(None, None, 1 + snapshots.sizes["event"] // MAX_EVENT_COUNT))
    derivation = Derivation.from_terms(terms)
    components = compute_modelled_readings(events, derivation.component_terms)[derivation.component_labels]
    responses = pd.DataFrame(derivation.evaluate_channels(components.to_numpy()), columns=derivation.channels)
    field_peaks = {field: float(np.abs(events[field]).max()) for field in terms.field.unique()}
    peak_floors = MIN_FIELD_FRACTION * (terms.weight.abs() * terms.field.map(field_peaks)).groupby(terms.channel).sum()
    max_ratio = MAX_CAMPAIGN_THRESHOLD_RATIO if "point_units" in snapshots.coords else MAX_THRESHOLD_RATIO

    for name, hotspot in properties.iterrows():
        response = responses[name].to_numpy()
        peak = max(np.abs(response).max(), peak_floors[name])
        causes = [
            _describe_limit(hotspot, response, peak, max_ratio),
            _describe_detail(hotspot, response, peak, max_ratio),
        ]
        for cause in filter(None, causes):
            table.reject_rows((table.row_names == name).to_numpy(), cause)


def _describe_limit(hotspot: pd.Series, response: np.ndarray, peak: float, max_ratio: float) -> str | None:
    """Return why the hot spot's limit is implausible, or None if it is plausible or absent."""
    # A limit of zero ("no tension") has no scale, and a very wide one is the usual way to leave one side open.
    limits = [limit for limit in (hotspot.lower_limit, hotspot.upper_limit) if np.isfinite(limit) and limit]
    if not (limits and peak):
        return None
    unit = f" {hotspot.units}".rstrip()
    advice = "check its `unit`, and that of the source's field"
    smallest = min(map(abs, limits))
    if smallest > max_ratio * peak and 0 not in (hotspot.lower_limit, hotspot.upper_limit):
        return (
            f"the limit of {smallest:g}{unit} is over {max_ratio:,.0f} times the source's largest response there, "
            f"{np.abs(response).max():.3g}{unit}; {advice}"
        )
    allowance = abs(hotspot.permanent) if hotspot.limit_on == "total" and np.isfinite(hotspot.permanent) else 0
    largest = max(*map(abs, limits), allowance)
    is_exceeding = (response < hotspot.lower_limit) | (response > hotspot.upper_limit)
    largest_exceedance = np.abs(response[is_exceeding]).max(initial=0)
    if largest < MIN_THRESHOLD_RATIO * largest_exceedance:
        return (
            f"the source's ordinary loads give {largest_exceedance:.3g}{unit} there, "
            f"{largest_exceedance / largest:,.0f} times the limit of {largest:g}{unit}; {advice}"
        )
    return None


def _describe_detail(hotspot: pd.Series, response: np.ndarray, peak: float, max_ratio: float) -> str | None:
    """Return why the hot spot's fatigue detail is implausible, or None if it is plausible or absent."""
    peak_mpa = np.abs(response).max() * hotspot.to_mpa
    is_too_large = peak > 0 and hotspot.detail > max_ratio * peak * hotspot.to_mpa
    if not (is_too_large or hotspot.detail < MIN_THRESHOLD_RATIO * peak_mpa):
        return None
    return (
        f"the detail category of {hotspot.detail:g} MPa is out of all proportion to the source's largest stress "
        f"there, {peak_mpa:.3g} MPa; give `detail` in MPa, and check the `unit` and that of the source's field"
    )
