"""The fingerprints of what a structure's model is made from. No snapshot is loaded."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.io.fe_results import list_result_files
from morfast.loads.traffic_models import choose_crossing_rate
from morfast.periods import SECOND
from morfast.queries.models import find_model_record
from morfast.settings.deck import DeckSettings
from morfast.settings.fleet import SourceSettings
from morfast.settings.influence import InfluenceSettings
from morfast.store import compute_fingerprint
from morfast.store.series_metadata import ConditionedMetadata, SeriesName
from morfast.structural.influence_surfaces import create_influence_lanes, list_influence_files
from morfast.structural.modes import list_modes_files

ALGORITHM_VERSION = 1
"""Increment this after a change to the results of training, so that every model is trained again."""

CROSSINGS_KEY = "crossing_rate"
MEASURED_MODES_KEY = "measured_modes"

MAX_HASHED_BYTES = 200_000_000
"""Every run checks whether the source has changed, which must not require reading gigabytes."""


def fingerprint_training_inputs(context: StructureContext, source: SourceSettings) -> dict[str, str]:
    """Fingerprint the inputs that an up-to-date model has.

    Args:
        context: The structure.
        source: The structure's source.

    Returns:
        The fingerprints by name.

    Raises:
        InputError: If a table or a file of the source cannot be read.
    """
    settings = context.settings
    inputs = {
        "source": _fingerprint_source(context, source),
        "tables": _fingerprint_files([settings.sensors, settings.hotspots]),
        "training": compute_fingerprint(settings.training),
    }
    # These two are absent at their defaults, so that the models that morfast 0.2.0 stored are up to date.
    if settings.encoding:
        inputs["encoding"] = settings.encoding
    if ALGORITHM_VERSION > 1:
        inputs["algorithm"] = str(ALGORITHM_VERSION)
    if source.modes:
        inputs |= _fingerprint_measured_modes(context)
    crossing_inputs = fingerprint_crossings(context, source)
    record = find_model_record(context) if crossing_inputs else None
    # A model from before crossings were simulated is up to date without them, until something else trains it again.
    if record and CROSSINGS_KEY not in record.inputs and record.inputs["source"] == inputs["source"]:
        return inputs
    return inputs | crossing_inputs


def fingerprint_crossings(context: StructureContext, source: SourceSettings) -> dict[str, str]:
    """Return the rate of the crossings of `source` under `CROSSINGS_KEY`, or nothing if it can have none."""
    rate_hz = find_crossing_rate(context, source)
    return {} if rate_hz is None else {CROSSINGS_KEY: f"{rate_hz:g}"}


def find_crossing_rate(context: StructureContext, source: SourceSettings) -> float | None:
    """Return the frame rate in Hz of the static crossings that train the structure's model.

    It is 0 while the site's rate is unknown or too low, and None if `source` or the training method has no crossings.
    """
    if context.settings.training.method != "auto":
        return None
    if deck := source.deck:
        return choose_crossing_rate(deck.traffic, deck.lane_lengths, find_source_rate(context, deck))
    if (influence := source.influence) and influence.lanes:
        lane_lengths = [lane.length for lane in create_influence_lanes(influence)]
        return choose_crossing_rate(influence.traffic, lane_lengths, find_source_rate(context, influence))
    return None


def find_source_rate(context: StructureContext, settings: DeckSettings | InfluenceSettings) -> float:
    """Return the rate in Hz that `settings` state, or else the site's, or 0 if that is unknown."""
    return (find_site_rate(context) or 0.0) if settings.rate is None else settings.rate


def find_site_rate(context: StructureContext) -> float | None:
    """Return the frame rate in Hz at which most of the conditioned record was logged, or None if there is no record."""
    if context.settings.conditioning.rate:
        return context.settings.conditioning.rate
    durations_ns: Counter[float] = Counter()
    for window in context.store.get_series(SeriesName.CONDITIONED).list_windows():
        metadata = ConditionedMetadata.from_window(window)
        # Rounding keeps the error of a logger's clock from retraining the model.
        durations_ns[float(f"{SECOND / metadata.step_ns:.3g}")] += metadata.extent.frame_count * metadata.step_ns
    return max(durations_ns, key=durations_ns.__getitem__, default=None)


def _fingerprint_measured_modes(context: StructureContext) -> dict[str, str]:
    # Other sources import nothing of the modal package.
    from morfast.queries.reference_modes import find_reference_modes

    reference = find_reference_modes(context)
    return {MEASURED_MODES_KEY: compute_fingerprint(reference.period, reference.modes)} if reference else {}


def _fingerprint_source(context: StructureContext, source: SourceSettings) -> str:
    """Fingerprint a source's settings, together with the files or conditioned windows that it reads."""
    if source.campaign:
        period = source.campaign.to_period(context.settings.timezone)
        windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
        return compute_fingerprint(source, period, [window.fingerprint for window in windows])
    if source.influence:
        # The rate decides which modes the snapshots contain.
        rates_hz = [find_source_rate(context, source.influence)] if source.influence.modes else []
        return compute_fingerprint(source, _fingerprint_files(list_influence_files(source.influence)), *rates_hz)
    if source.modes:
        rate_hz = source.modes.rate or find_site_rate(context)
        return compute_fingerprint(source, rate_hz, _fingerprint_files(list_modes_files(source.modes)))
    if source.deck:
        return compute_fingerprint(source, _fingerprint_files([source.deck.traffic.vehicles]))
    return compute_fingerprint(source, _fingerprint_files(list_result_files(str(source.snapshots))))


def _fingerprint_files(locations: Iterable[str | Path | None]) -> str:
    """Fingerprint files by content, or by size and modification time if together they exceed `MAX_HASHED_BYTES`.

    A location of None stands for an optional file that is not given, and is skipped.
    """
    paths = [Path(location) for location in locations if location]
    try:
        file_stats = [path.stat() for path in paths]
        if sum(stat.st_size for stat in file_stats) > MAX_HASHED_BYTES:
            return compute_fingerprint([(stat.st_size, stat.st_mtime_ns) for stat in file_stats])
        return compute_fingerprint([compute_fingerprint(path.read_bytes()) for path in paths])
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", error.filename) from None
