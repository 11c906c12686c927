"""One structure of a fleet: its name, its settings and its part of the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from filelock import FileLock
from platformdirs import user_cache_path

from morfast.errors import InputError, SettingsError
from morfast.periods import Period
from morfast.settings.fleet import FleetSettings, StructureSettings
from morfast.store import StructureStore, compute_fingerprint, open_store
from morfast.store.window_cache import CachingStructureStore


@dataclass
class StructureContext:
    """What stages and queries need to know about one structure. It is cheap to send to a worker.

    Attributes:
        name: The structure's name in the fleet file.
        settings: The structure's section of the fleet file.
        store_location: The directory or s3:// address of the fleet's store.
        is_scheduled: Whether a schedule started the run, so that another follows. Such a run may defer the update of a
            provisional window that would hardly change, and retains small windows in memory. It is not sent to workers.
    """

    name: str
    settings: StructureSettings
    store_location: str
    is_scheduled: bool = False

    @cached_property
    def store(self) -> StructureStore:
        """The structure's part of the store, which is opened on first use."""
        store = open_store(self.store_location).get_structure(self.name)
        return CachingStructureStore(store.objects, store.prefix) if self.is_scheduled else store

    def parse_period(self, start: object = None, end: object = None) -> Period:
        """Parse a period that a user gave. Text without a UTC offset is in the structure's time zone.

        Args:
            start: The inclusive start, or None for no lower bound.
            end: The exclusive end, or None for no upper bound.

        Raises:
            SettingsError: If a time cannot be parsed, or `end` is not after `start`.
        """
        return Period.from_user_times(start, end, self.settings.timezone)

    def create_lock(self) -> FileLock:
        """Create the lock that serialises this machine's runs of the structure. It is released if its holder dies."""
        cache_directory = user_cache_path("morfast", ensure_exists=True)
        return FileLock(cache_directory / f"{compute_fingerprint(self.store_location, self.name)}.lock")

    def create_error(self, cause: str) -> InputError:
        """Create an error whose message starts with the structure's name."""
        return InputError(cause, location=self.name)

    def __reduce__(self) -> tuple[type[StructureContext], tuple[str, StructureSettings, str]]:
        # The cached store is not pickled, because each process opens its own connection.
        return StructureContext, (self.name, self.settings, self.store_location)


def select_structures(fleet: FleetSettings, names: Sequence[str] | None = None) -> list[StructureContext]:
    """Create the contexts of some or all structures of a fleet.

    Args:
        fleet: The fleet's settings.
        names: The structures to select. None or an empty sequence selects all of them.

    Returns:
        One context for each distinct name, in the order given.

    Raises:
        SettingsError: If the fleet has no structure of one of the names.
    """
    distinct_names = list(dict.fromkeys(names or fleet.structures))
    for name in distinct_names:
        if name not in fleet.structures:
            raise SettingsError(f"no structure {name!r}; there are {', '.join(fleet.structures)}", fleet.file)
    return [StructureContext(name, fleet.structures[name], fleet.store) for name in distinct_names]


def select_structure(fleet: FleetSettings, name: str | None) -> StructureContext:
    """Create the context of exactly one structure of a fleet.

    Args:
        fleet: The fleet's settings.
        name: The structure's name. It may be None if the fleet has only one structure.

    Raises:
        SettingsError: If `name` is unknown, or is None in a fleet of several structures.
    """
    contexts = select_structures(fleet, [name] if name else None)
    if len(contexts) > 1:
        raise SettingsError(f"give --structure as one of {', '.join(fleet.structures)}", fleet.file)
    return contexts[0]
