"""The report directory: the latest pages, and the immutable issued copies.

Each page's directory has a manifest, `.written.json`: a JSON array of the page's file names and its metadata.
"""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from morfast.files import write_atomically
from morfast.periods import format_time
from morfast.report.page_metadata import FleetPageMetadata, StructurePageMetadata
from morfast.report.pages import ReportFiles, encode_directory_name
from morfast.report.pdf import print_page
from morfast.report.shared_library import get_shared_library, link_shared_library
from morfast.runtime import LOCK_TIMEOUT_SECONDS

_MANIFEST_NAME = ".written.json"
_PAGE_NAME = "index.html"
_PDF_NAME = "report.pdf"


class _PageManifest(NamedTuple):
    file_names: list[str]
    metadata: Any


# A named tuple is stored as an array, so the field names are not part of the format.
_MANIFEST_ADAPTER = TypeAdapter(_PageManifest)


class ReportDirectory:
    """Reads and writes the pages under one directory.

    Args:
        fleet_root: The fleet's `report` directory, which holds the live pages and every issued copy.
        subdirectory: The directory of the pages within `fleet_root`. By default they are the live pages.

    Attributes:
        root: The directory of the pages.
        index_path: The fleet page.
    """

    def __init__(self, fleet_root: Path, subdirectory: str = "") -> None:
        self._fleet_root = fleet_root
        self.root = fleet_root / subdirectory
        self.index_path = self.root / _PAGE_NAME

    @classmethod
    def from_user_times(cls, fleet_root: Path, start: object, end: object) -> Self:
        """Select the directory of a period. Only a period that is open at both ends has the live pages.

        Args:
            fleet_root: The fleet's `report` directory.
            start: The start as the user gave it, or None. It is not converted, since each structure has its own zone.
            end: The end, likewise.
        """
        if start is None and end is None:
            return cls(fleet_root)
        return cls(fleet_root, f"periods/{_encode_time(start, 'start')}_to_{_encode_time(end, 'end')}")

    @property
    def is_live(self) -> bool:
        """Whether the pages give the present state, and not that of a chosen period."""
        return self.root == self._fleet_root

    def create_lock(self) -> FileLock:
        """Create the fleet's directory, and return the lock that a writer must hold."""
        self._fleet_root.mkdir(parents=True, exist_ok=True)
        return FileLock(self._fleet_root / ".lock", LOCK_TIMEOUT_SECONDS)

    def read_structure_metadata(self, structure: str) -> StructurePageMetadata | None:
        """Read the metadata of a structure's page, or return None if the page is missing or incomplete."""
        return _read_metadata(self.root / _get_relative_directory(structure), StructurePageMetadata)

    def write_structure_page(self, metadata: StructurePageMetadata, files: ReportFiles) -> None:
        """Replace a structure's page.

        Args:
            metadata: What the page was built from. Its summary names the structure.
            files: The page and its tables.
        """
        _write_page(self.root / _get_relative_directory(metadata.summary.name), metadata.to_json(), files)

    def read_fleet_metadata(self) -> FleetPageMetadata | None:
        """Read the metadata of the fleet page, or return None if the page is missing or incomplete."""
        return _read_metadata(self.root, FleetPageMetadata)

    def write_fleet_page(self, metadata: FleetPageMetadata, files: ReportFiles) -> None:
        """Replace the fleet page.

        Args:
            metadata: What the page was built from.
            files: The page and its tables.
        """
        _write_page(self.root, metadata.to_json(), files)

    def list_pdf_paths(self, structures: Iterable[str]) -> list[Path]:
        """List the paths of the PDF files of the fleet page, and of those of `structures` that have a page."""
        directories = [self.root, *(self.root / _get_relative_directory(name) for name in structures)]
        return [directory / _PDF_NAME for directory in directories if (directory / _MANIFEST_NAME).exists()]

    def print_missing_pdfs(self, browser: str, structures: Iterable[str]) -> list[Path]:
        """Print the pages that have changed since they were last printed, and return the new files' paths.

        Args:
            browser: The result of `find_browser`.
            structures: The structures whose pages are printed, besides the fleet page.
        """
        paths = [path for path in self.list_pdf_paths(structures) if not path.exists()]
        for path in paths:
            print_page(browser, path.with_name(_PAGE_NAME), path)
        return paths

    def list_issued_copies(self, report_id: str = "") -> list[Path]:
        """List the directories of the issued copies of one report, or by default of all reports, oldest first."""
        return sorted((self._fleet_root / "issued").glob(f"[0-9]*Z-*{report_id}"))

    def is_copy_due(self, metadata: FleetPageMetadata, now_ns: int) -> bool:
        """Return whether a scheduled report is the first of its UTC day, or differs in status from the last copy.

        Args:
            metadata: The metadata of the current fleet page.
            now_ns: The current time.
        """
        last_copy = self._find_last_copy()
        date = format_time(now_ns).partition("T")[0]
        if last_copy is None or not last_copy.name.startswith(date):
            return True
        last_metadata = _read_metadata(last_copy, FleetPageMetadata)
        return last_metadata is None or last_metadata.status_fingerprint != metadata.status_fingerprint

    def issue_copy(self, metadata: FleetPageMetadata, structures: Iterable[str], now_ns: int) -> Path:
        """Copy the latest report to a new directory, which appears atomically.

        Its pages share one file of the chart library, which is a hard link to that of the last copy.

        Args:
            metadata: The metadata of the current fleet page.
            structures: The names of the structures whose pages are copied, if they have one.
            now_ns: The current time, which goes in the directory's name.

        Returns:
            The new directory.
        """
        last_copy = self._find_last_copy()
        temporary_directory = self._fleet_root / "issued" / ".incomplete"
        shutil.rmtree(temporary_directory, ignore_errors=True)

        def write_file(name: str | Path, content: bytes) -> None:
            # Only issued copies share files, because a user may edit the latest page.
            _write_or_link(temporary_directory / name, content, last_copy / name if last_copy else None)

        for name, content in _read_page(self.root).items():
            write_file(name, content)
        uses_library = False
        for subdirectory in map(_get_relative_directory, structures):
            if _read_metadata(self.root / subdirectory, StructurePageMetadata) is None:
                continue
            files = _read_page(self.root / subdirectory)
            page = link_shared_library(files[_PAGE_NAME])
            uses_library |= page != files[_PAGE_NAME]
            for name, content in (files | {_PAGE_NAME: page}).items():
                write_file(subdirectory / name, content)
        if uses_library:
            write_file(*get_shared_library())
        timestamp = format_time(now_ns).replace(":", "")
        return temporary_directory.rename(temporary_directory.with_name(f"{timestamp}-{metadata.report_id}"))

    def _find_last_copy(self) -> Path | None:
        copies = self.list_issued_copies()
        return copies[-1] if copies else None


def _encode_time(time: object, open_text: str) -> str:
    """Encode a time with characters that every file system allows, or return `open_text` for None."""
    if time is None:
        return open_text
    text = re.sub(r"(?<=\d) +(?=\d)", "T", str(time).strip()).replace(":", "")
    return re.sub(r"[^0-9A-Za-z.+-]", "-", text)


def _get_relative_directory(structure: str) -> Path:
    return Path("structures", encode_directory_name(structure))


def _read_manifest(directory: Path) -> _PageManifest:
    """Read a manifest. A missing or invalid one counts as empty, which only causes the page to be written again."""
    try:
        manifest = _MANIFEST_ADAPTER.validate_json((directory / _MANIFEST_NAME).read_bytes())
    except FileNotFoundError, ValidationError:
        return _PageManifest([], None)
    # Listed files may be deleted, so a name must not point outside the directory.
    return manifest._replace(file_names=[Path(name).name for name in manifest.file_names])


def _read_metadata[T: (StructurePageMetadata, FleetPageMetadata)](directory: Path, metadata_type: type[T]) -> T | None:
    manifest = _read_manifest(directory)
    if manifest.metadata is None or not all((directory / name).exists() for name in manifest.file_names):
        return None
    try:
        return metadata_type.from_json(manifest.metadata)
    except KeyError, TypeError, ValueError:
        return None


def _write_page(directory: Path, metadata: dict[str, Any], files: ReportFiles) -> None:
    obsolete_names = set(_read_manifest(directory).file_names) - set(files)
    # The manifest is deleted before the files are written and restored after, so an interrupted write is repeated.
    # The PDF is deleted too, so that it never shows an earlier state than the page beside it.
    for name in (*obsolete_names, _MANIFEST_NAME, _PDF_NAME):
        (directory / name).unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(directory / name, content)
    write_atomically(directory / _MANIFEST_NAME, _MANIFEST_ADAPTER.dump_json(_PageManifest(list(files), metadata)))


def _read_page(directory: Path) -> ReportFiles:
    """Read a page's files and its manifest."""
    return {name: (directory / name).read_bytes() for name in (*_read_manifest(directory).file_names, _MANIFEST_NAME)}


def _write_or_link(path: Path, content: bytes, candidate: Path | None) -> None:
    """Write a new file, as a hard link to `candidate` if that has the same content and the file system allows it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        if candidate and candidate.read_bytes() == content:
            os.link(candidate, path)
            return
    path.write_bytes(content)
