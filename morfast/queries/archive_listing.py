"""The names of logger files in the manifest: their paths relative to the archive root.

The root is the directory that all of a structure's `archives` patterns share. It changes in two ways. If the whole
archive moves, the names stay valid. If a pattern is added or removed, the stored names must be migrated to the new
root, or else a file would be stored under two names and its old values could override a correction.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from posixpath import basename
from typing import NamedTuple

from morfast.io.loggers.discovery import FileInfo, list_files
from morfast.store.readings.manifest import FileRecord


@dataclass(frozen=True)
class ArchiveListing:
    """The files that match a structure's patterns.

    Attributes:
        root: The archive root, with forward slashes and a trailing slash. It is empty if there is no shared directory.
        files: The files by name, in order of location.
        unmatched_patterns: The patterns that match no file.
    """

    root: str
    files: dict[str, FileInfo]
    unmatched_patterns: list[str]


class RootMigration(NamedTuple):
    """The root to which the stored names are relative, and the current root. They are equal if no name changes."""

    old_root: str
    new_root: str

    def convert_name(self, name: str) -> str:
        """Convert a name relative to `old_root` to one relative to `new_root`, using `..` if it lies outside."""
        if self.old_root == self.new_root:
            return name
        location = self.old_root + name
        if location.startswith(self.new_root) and not name.startswith("../"):
            return location.removeprefix(self.new_root)
        parts = _split_location(location)
        root_parts = _split_location(self.new_root)[:-1]
        while root_parts and len(parts) > 1 and parts[0] == root_parts[0]:
            del parts[0]
            del root_parts[0]
        return "../" * len(root_parts) + "/".join(parts)


def list_archive(patterns: Iterable[str]) -> ArchiveListing:
    """List and name the files that match the `archives` patterns, without opening any."""
    matches = {pattern: list_files([pattern]) for pattern in patterns}
    files = sorted((file for files in matches.values() for file in files), key=attrgetter("location"))
    literal_prefixes = [re.split(r"[*?]", _normalise_separators(pattern))[0] for pattern in matches]
    common_prefix = os.path.commonprefix(literal_prefixes)  # noqa: RUF071
    root = common_prefix[: common_prefix.rfind("/") + 1]
    files_by_location = {_normalise_separators(file.location): file for file in files}
    if not all(location.startswith(root) for location in files_by_location):
        # The shared directory contains a character class such as [ab], so it is not a literal prefix.
        root = ""
    return ArchiveListing(
        root=root,
        files={location.removeprefix(root): file for location, file in files_by_location.items()},
        unmatched_patterns=[pattern for pattern, pattern_files in matches.items() if not pattern_files],
    )


def get_file_signature(file: FileInfo) -> tuple[int, int]:
    """Return the value that `FileRecord.signature` has for this version of the file."""
    return file.size, file.modified_ns


def plan_root_migration(
    listing: ArchiveListing, records: Mapping[str, FileRecord], recorded_root: str | None
) -> RootMigration:
    """Determine the directory to which the manifest's names are relative.

    The recorded root does not settle this, because the archive may have moved, and 0.2.0 recorded none. So the root is
    chosen under which the most files match a record: first by name, size and modification time, then by name alone.

    Args:
        listing: The files that exist now.
        records: The manifest.
        recorded_root: The root at the last ingest, or None if it is unknown.
    """
    root = listing.root
    if recorded_root == root or not records:
        return RootMigration(root, root)
    name_match_counts: Counter[str] = Counter()
    exact_match_counts: Counter[str] = Counter()
    for name, file in listing.files.items():
        location = root + name
        for suffix in _iter_path_suffixes(location):
            if suffix in records:
                directory = location.removesuffix(suffix)
                name_match_counts[directory] += 1
                if records[suffix].signature == get_file_signature(file):
                    exact_match_counts[directory] += 1

    # The earlier candidate wins a tie. A recorded root that neither contains nor lies in the new one means a move.
    candidates = [root, *exact_match_counts]
    if recorded_root is not None and (root.startswith(recorded_root) or recorded_root.startswith(root)):
        candidates.insert(0, recorded_root)
    old_root = max(candidates, key=lambda directory: (exact_match_counts[directory], name_match_counts[directory]))
    return RootMigration(old_root, root)


def find_aliases(
    listing: ArchiveListing, records: Mapping[str, FileRecord], names: Iterable[str]
) -> dict[str, list[str]]:
    """Find the obsolete names under which files may also be stored.

    Version 0.2.0 left such names whenever the root changed. An alias is a name that no listed file has, and that is
    either a suffix of the file's location, or has the same base name and signature as the file's own record.

    Args:
        listing: The files that exist now.
        records: The manifest, with names relative to `listing.root`.
        names: The listed files to find aliases for.

    Returns:
        The aliases of each of `names`, which may be none.
    """
    obsolete_names = records.keys() - listing.files.keys()
    obsolete_by_identity = defaultdict(list)
    for name in obsolete_names:
        obsolete_by_identity[basename(name), records[name].signature].append(name)
    aliases = {}
    for name in names:
        matches = obsolete_names.intersection(_iter_path_suffixes(listing.root + name))
        if name in records:
            matches.update(obsolete_by_identity.get((basename(name), records[name].signature), ()))
        aliases[name] = sorted(matches)
    return aliases


def _normalise_separators(location: str) -> str:
    return location.replace(os.sep, "/")


def _split_location(location: str) -> list[str]:
    """Split a path or an s3:// address at its slashes, and resolve each `..`. `posixpath` would mangle the address."""
    parts: list[str] = []
    for part in location.split("/"):
        if part == ".." and parts:
            parts.pop()
        else:
            parts.append(part)
    return parts


def _iter_path_suffixes(location: str) -> Iterator[str]:
    """Yield the file's name relative to each directory that contains it, longest first."""
    yield location
    while "/" in location:
        location = location.partition("/")[2]
        yield location
