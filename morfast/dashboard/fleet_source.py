"""The fleet's settings as its file has them now."""

from threading import Lock

from morfast.context import StructureContext
from morfast.files import read_file_signature
from morfast.report.pages import encode_directory_name
from morfast.settings.fleet import FleetSettings
from morfast.settings.loading import load_fleet


class FleetSource:
    """Reads the fleet file again after it has changed.

    Args:
        fleet: The settings that the file has now.
    """

    def __init__(self, fleet: FleetSettings) -> None:
        self._lock = Lock()
        self._set_fleet(fleet, read_file_signature(fleet.file))

    def get_fleet(self) -> FleetSettings:
        """Return the current settings.

        Raises:
            SettingsError: If the file has become invalid. The previous settings are outdated, so they are not used.
        """
        with self._lock:
            signature = read_file_signature(self._fleet.file)
            if signature != self._signature:
                self._set_fleet(load_fleet(self._fleet.file), signature)
            return self._fleet

    def find_context(self, url_name: str) -> StructureContext | None:
        """Create the context of the structure that has `url_name` as its name or as its segment of a URL."""
        fleet = self.get_fleet()
        name = self._names_by_segment.get(url_name, url_name)
        return StructureContext(name, fleet.structures[name], fleet.store) if name in fleet.structures else None

    def _set_fleet(self, fleet: FleetSettings, signature: tuple[int, ...] | None) -> None:
        self._fleet = fleet
        self._signature = signature
        self._names_by_segment = {encode_directory_name(name): name for name in fleet.structures}
