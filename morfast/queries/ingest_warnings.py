"""Warnings about the logger files in the store: conflicts, outdated samples and the readers' warnings."""

from morfast.context import StructureContext
from morfast.periods import ALWAYS, Period, format_time
from morfast.store.readings.conflicts import summarise_conflicts
from morfast.store.readings.manifest import find_file_record, fingerprint_reader_settings
from morfast.store.readings.rate_tables import find_reading_windows
from morfast.store.readings.segment_metadata import deserialise_segments
from morfast.store.readings.strays import find_stray_windows

MAX_WARNING_COUNT = 10


def list_ingest_warnings(context: StructureContext, period: Period = ALWAYS) -> list[str]:
    """List the warnings about the logger files that have readings in a period.

    Only the transaction log is read. Rejected files are not listed, because they are errors of the ingest stage.

    Args:
        context: The structure.
        period: The period whose windows of readings are examined.

    Returns:
        The result of `truncate_warnings` for the conflicts between files, then the stray timestamps, the files whose
        samples were read with other settings, and the readers' warnings. Each warning starts with a file's name.
    """
    snapshot = context.store.readings_log.load_snapshot()
    rows = find_reading_windows(snapshot, period).values()
    files = {segment.file for row in rows for segment in deserialise_segments(row)}
    warnings = [str(conflict) for conflict in summarise_conflicts(rows)]
    for key, stray_period in find_stray_windows(snapshot).items():
        if stray_period.overlaps(period):
            warnings += [
                f"{segment.file.name}: its rows at {format_time(segment.first_timestamp)} lie far from all other "
                "readings, and are not assessed; correct their timestamps"
                for segment in deserialise_segments(key.find_row(snapshot))
            ]

    settings_fingerprint = fingerprint_reader_settings(context.settings)
    for name in sorted({file.name for file in files if file.settings_fingerprint != settings_fingerprint}):
        warnings.append(f"{name}: its stored samples were read with earlier `timezone` or `logger` settings")

    for name in sorted({file.name for file in files}):
        record = find_file_record(snapshot, name)
        if record and record.stored_record:
            warnings += [f"{name}: {warning}" for warning in record.stored_record.warnings]
    return truncate_warnings(warnings)


def truncate_warnings(warnings: list[str]) -> list[str]:
    """Return the first `MAX_WARNING_COUNT` warnings, followed by a line that counts the rest if there are more."""
    omitted_count = len(warnings) - MAX_WARNING_COUNT
    if omitted_count <= 0:
        return warnings
    return [*warnings[:MAX_WARNING_COUNT], f"and {omitted_count:,} more warnings about logger files"]
