"""Reuse of a structure's findings for as long as nothing that they depend on has changed.

They depend on the settings, the store, the logger files, the files behind the model, and the current time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from time import time_ns

from morfast.context import StructureContext
from morfast.errors import MorfastError
from morfast.files import read_file_signature
from morfast.io.fe_results import list_result_files
from morfast.io.loggers.discovery import FileInfo, list_files
from morfast.periods import HOUR, Period
from morfast.queries.pending_files import LIVE_DELAY_NS
from morfast.queries.record_extent import load_logged_record
from morfast.settings.fleet import StructureSettings
from morfast.store import Store, cached_snapshot, open_store
from morfast.store.backend.observed_store import ObservedObjectStore, StoreHeads
from morfast.structural.influence_surfaces import list_influence_files
from morfast.structural.modes import list_modes_files

MAX_AGE_NS = HOUR
"""The time after which a result is computed again in any case, which finds a stored window that was damaged since."""

_open_shared_store = lru_cache(maxsize=4)(open_store)


@dataclass(frozen=True)
class CachedResult[Value]:
    """A value that was computed from a structure's findings, and the state of its inputs.

    Attributes:
        value: The value.
        settings: The structure's settings.
        store_location: The fleet's store.
        store_heads: Where the logs and documents that were read ended.
        files_hash: The hash of the input files' names, sizes and times, or None if they could not be listed.
        validity: The times at which the same inputs give the same findings.
    """

    value: Value
    settings: StructureSettings
    store_location: str
    store_heads: StoreHeads
    files_hash: int | None
    validity: Period


def refresh_result[Value](
    context: StructureContext, previous: CachedResult[Value] | None, compute: Callable[[StructureContext, int], Value]
) -> CachedResult[Value]:
    """Return the previous result if its inputs are unchanged, and otherwise compute a new one.

    Args:
        context: The structure, with its current settings.
        previous: The last result of the same computation, if any.
        compute: A function of a context, through which it must read the store, and of the current time.
    """
    now_ns = time_ns()
    # The files are listed before the computation, so that a change during it invalidates its result.
    logger_files, files_hash = _list_input_files(context.settings)
    if previous and files_hash is not None and files_hash == previous.files_hash:
        has_same_settings = (previous.settings, previous.store_location) == (context.settings, context.store_location)
        is_valid = has_same_settings and previous.validity.start <= now_ns < previous.validity.end
        if is_valid and previous.store_heads.matches_store(_open_shared_store(context.store_location).objects):
            return previous

    objects = ObservedObjectStore(context.store_location)
    observed_context = StructureContext(context.name, context.settings, context.store_location)
    observed_context.store = Store(objects).get_structure(context.name)
    with cached_snapshot():
        value = compute(observed_context, now_ns)
        validity = Period(now_ns, _find_expiry_ns(observed_context, logger_files, now_ns))
    return CachedResult(value, context.settings, context.store_location, objects.get_heads(), files_hash, validity)


def _list_input_files(settings: StructureSettings) -> tuple[list[FileInfo], int | None]:
    """List the logger files, and hash their state together with that of the model's files. None is opened."""
    try:
        logger_files = list_files(settings.archives)
        model_signatures = [(path, read_file_signature(path)) for path in _list_model_files(settings)]
    except MorfastError, OSError:
        # The findings report this error themselves.
        return [], None
    logger_signatures = [(file.location, file.size, file.modified_ns) for file in logger_files]
    return logger_files, hash((*logger_signatures, *model_signatures))


def _list_model_files(settings: StructureSettings) -> list[Path]:
    locations: list[str | Path | None] = [settings.sensors, settings.hotspots]
    if source := settings.source:
        locations += list_influence_files(source.influence) if source.influence else []
        locations += list_modes_files(source.modes) if source.modes else []
        locations += [source.deck.traffic.vehicles] if source.deck else []
        locations += list_result_files(source.snapshots) if source.snapshots else []
    return [Path(location) for location in locations if location]


def _find_expiry_ns(context: StructureContext, logger_files: list[FileInfo], now_ns: int) -> int:
    """Find the next time at which an unread file may become overdue, or the readings stale or no longer future."""
    times_ns = [now_ns + MAX_AGE_NS, *(file.modified_ns + LIVE_DELAY_NS for file in logger_files)]
    if record := load_logged_record(context):
        times_ns += [span.period.start for span in record.spans]
        past_ends_ns = [span.period.end for span in record.spans if span.period.start <= now_ns]
        times_ns.append(max(past_ends_ns, default=now_ns) + record.max_silence_ns + 1)
    return min(time for time in times_ns if time > now_ns)
