"""Recovery of readings from Zarr groups that a lost commit had published, or that are partly damaged.

A group to recover is first entered in a table of the log, so an interrupted repair loses nothing and can be resumed.
No group is altered: what it holds and the store lacks is ingested like a logger file.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from morfast.periods import Period
from morfast.sample_block import SampleBlock
from morfast.store.backend.log_snapshot import LogSnapshot, TableChanges
from morfast.store.backend.object_store import DamagedStoreError
from morfast.store.backend.transaction_log import TransactionLog, parse_write_time
from morfast.store.backend.zarr_group import ZarrGroup
from morfast.store.readings.manifest import MANIFEST_TABLE, FileRecord, find_file_record
from morfast.store.readings.merge_plan import IngestBatch
from morfast.store.readings.rate_tables import WindowKey, find_reading_windows
from morfast.store.readings.segment_metadata import FileVersion, SegmentMetadata, deserialise_segments
from morfast.store.readings.segments import RateBlock
from morfast.store.readings.transaction import IngestTransaction
from morfast.store.readings.window_format import read_channel_units
from morfast.store.series import WindowRow

PENDING_TABLE = "recovery"
"""The groups that are yet to be recovered, by name. That of a damaged window has the window's row."""

QUARANTINE_TABLE = "quarantine"
"""The groups that a repair has dealt with, by name. The reference protects them from garbage collection."""

_RECOVERY_WARNING = "these readings were recovered by `morfast verify --repair`, without the name of their logger file"


class RecoveryResult(NamedTuple):
    """The periods whose readings were recovered from groups, and the file segments that are not wholly restored."""

    recovered_periods: list[Period]
    lost_segments: list[SegmentMetadata]


def queue_groups(snapshot: LogSnapshot, group_names: list[str]) -> None:
    """Enter `group_names` for recovery in `snapshot`, a private snapshot that is about to become a base."""
    snapshot.tables.setdefault(PENDING_TABLE, {}).update({name: {"group": name} for name in group_names})


def queue_damaged_window(log: TransactionLog, key: WindowKey, row: WindowRow) -> None:
    """Withdraw a damaged window, and make the next ingest read its files again.

    Args:
        log: The transaction log of readings.
        key: The window's address.
        row: Its row. Nothing is done if that has changed.
    """

    def build_changes(snapshot: LogSnapshot) -> TableChanges:
        if key.find_row(snapshot) != row:
            return {}
        records = {item.file.name: find_file_record(snapshot, item.file.name) for item in deserialise_segments(row)}
        return {
            key.table_name: {key.row_key: None},
            PENDING_TABLE: {row["group"]: row},
            MANIFEST_TABLE: {
                name: record._replace(size_bytes=0, modified_ns=0).to_row()
                for name, record in records.items()
                if record
            },
        }

    log.commit_changes(build_changes)


def recover_queued_groups(log: TransactionLog, settings_fingerprint: str) -> RecoveryResult:
    """Ingest what the queued groups hold and the store lacks. The files that still exist should be ingested first.

    Args:
        log: The transaction log of readings.
        settings_fingerprint: The current settings of the reader.
    """
    rows = dict(log.load_snapshot(refresh=True).get_table(PENDING_TABLE))
    recovered_periods = []
    # A later version of a window includes the earlier ones, which then have nothing to add.
    for name in sorted(rows, key=parse_write_time, reverse=True):
        block = _read_intact_channels(log, name)
        if block and _has_unstored_readings(log, block):
            recovered_periods.append(_ingest_block(log, name, block, settings_fingerprint))
    snapshot = log.load_snapshot(refresh=True)
    segments = [segment for row in rows.values() if "claims" in row for segment in deserialise_segments(row)]
    lost_segments = [segment for segment in segments if not _is_restored(snapshot, segment)]
    if rows:
        references = {name: {"group": name} for name in rows}
        log.commit_changes(lambda _: {PENDING_TABLE: dict.fromkeys(rows), QUARANTINE_TABLE: references})
    return RecoveryResult(sorted(recovered_periods), lost_segments)


def _read_intact_channels(log: TransactionLog, group_name: str) -> RateBlock | None:
    """Read the channels of a group that pass their checksums, or return None if there are none."""
    try:
        group = ZarrGroup(log.objects, log.get_group_path(group_name))
        units = read_channel_units(group)
        timestamps = group.read_array("stamp").view(np.int64)
        ordinals = group.read_array("ordinal")
    except DamagedStoreError:
        return None
    values_by_channel = {}
    for index, channel in enumerate(units):
        with suppress(DamagedStoreError):
            values_by_channel[channel] = group.read_row("reading", index)
    if not values_by_channel:
        return None
    intact_units = {channel: units[channel] for channel in values_by_channel}
    values = np.array(list(values_by_channel.values()))
    return RateBlock(group.attrs["step_ns"], SampleBlock(intact_units, timestamps, ordinals, values))


def _has_unstored_readings(log: TransactionLog, block: RateBlock) -> bool:
    samples = block.samples
    row = WindowKey.from_time(int(samples.timestamps[0]), block.step_ns).find_row(log.load_snapshot(refresh=True))
    stored = _read_intact_channels(log, row["group"]) if row else None
    if stored is None:
        return True
    stored_values = dict(zip(stored.samples.units, stored.samples.values, strict=True))
    # Timestamps that rows share are far coarser than a nanosecond, so this sum identifies a row.
    stored_keys = stored.samples.timestamps + stored.samples.ordinals
    keys = samples.timestamps + samples.ordinals
    for channel, values in zip(samples.units, samples.values, strict=True):
        present_keys = stored_keys[~np.isnan(stored_values[channel])] if channel in stored_values else []
        if not np.isin(keys[~np.isnan(values)], present_keys).all():
            return True
    return False


def _ingest_block(log: TransactionLog, group_name: str, block: RateBlock, settings_fingerprint: str) -> Period:
    # The bracket sorts before letters and digits, so a real logger file wins any conflict.
    file_name = f"(recovered) {group_name}"
    first_timestamp, last_timestamp = block.samples.timestamps[[0, -1]].tolist()
    record = FileRecord(0, 0, settings_fingerprint, first_timestamp=first_timestamp, last_timestamp=last_timestamp)
    record = record._replace(start_fingerprint=group_name, warnings=(_RECOVERY_WARNING,))
    transaction = IngestTransaction(log, settings_fingerprint)
    segments = transaction.add_blocks(FileVersion(file_name, settings_fingerprint, group_name), [block])
    transaction.commit_batch(IngestBatch(records={file_name: record}, segments={file_name: segments}))
    return record.logged_period


def _is_restored(snapshot: LogSnapshot, segment: SegmentMetadata) -> bool:
    return any(
        other.channels_fingerprint == segment.channels_fingerprint
        and other.first_timestamp <= segment.first_timestamp
        and other.last_timestamp >= segment.last_timestamp
        for row in find_reading_windows(snapshot, segment.period).values()
        for other in deserialise_segments(row)
    )
