"""Inspection of every record of a transaction log, and its replacement by what can still be read."""

from dataclasses import dataclass, field
from itertools import groupby

from morfast.periods import EARLIEST, HOUR, LATEST, Period
from morfast.store.backend.log_snapshot import LogSnapshot, collect_groups
from morfast.store.backend.object_store import DamagedStoreError
from morfast.store.backend.transaction_log import TransactionLog, build_commit, parse_write_time

MAX_COMMIT_DELAY_NS = HOUR
"""An allowance for the time between writing a group and committing it, and for the clocks of other machines."""


@dataclass
class LogInspection:
    """The state of a transaction log.

    Attributes:
        snapshot: The latest valid checkpoint with every valid commit after it. Its version is the highest in use.
        errors: One error for each invalid record, and for each run of missing commits.
        lost_versions: The missing or invalid commits that no checkpoint covers.
        commit_times_ns: The time of each valid commit, by version.
        known_groups: The groups that a valid commit or the checkpoint mentions.
    """

    snapshot: LogSnapshot = field(default_factory=LogSnapshot)
    errors: list[DamagedStoreError] = field(default_factory=list)
    lost_versions: list[int] = field(default_factory=list)
    commit_times_ns: dict[int, int] = field(default_factory=dict)
    known_groups: set[str] = field(default_factory=set)


def inspect_log(log: TransactionLog) -> LogInspection:
    """Read every record that `log` needs or keeps as a second copy. Nothing is written."""
    inspection = LogInspection()
    snapshot = inspection.snapshot
    head_version = log.read_head()
    if not head_version and log.objects.has_object(log.head_key):
        inspection.errors.append(log.objects.create_corruption_error(log.head_key, "is invalid"))
    base_version = log.find_base_version()
    _restore_latest_checkpoint(log, base_version, inspection)
    checkpoint_version = snapshot.version
    last_version = max(head_version, base_version, checkpoint_version, log.commits.list_files().last_version)

    missing_versions = []
    # The commits before the base are kept only until their retired groups are deleted.
    for version in range(max(base_version, 1), last_version + 1):
        commit = None
        try:
            commit = log.commits.read_version(version)
            if commit is None:
                missing_versions.append(version)
        except DamagedStoreError as error:
            inspection.errors.append(error)
        if commit:
            inspection.commit_times_ns[version] = commit["at"]
            inspection.known_groups.update(commit["retired"], collect_groups(commit["changes"]))
        if commit and version > checkpoint_version:
            snapshot.apply_commit(commit)
        elif version > checkpoint_version:
            inspection.lost_versions.append(version)
    snapshot.version = last_version
    inspection.errors += _describe_missing_commits(log, missing_versions)
    return inspection


def list_groups_of_lost_commits(log: TransactionLog, inspection: LogInspection) -> list[str]:
    """List the groups that no record mentions, and that were written around the time of the lost commits.

    Args:
        log: The transaction log.
        inspection: The result of `inspect_log` for it. If it has no commits at all, every group is listed.
    """
    times_ns = inspection.commit_times_ns
    if inspection.lost_versions:
        start_ns = times_ns.get(inspection.lost_versions[0] - 1)
        end_ns = times_ns.get(inspection.lost_versions[-1] + 1)
    elif inspection.snapshot.version == 0:
        start_ns = end_ns = None
    else:
        return []
    period = Period(
        EARLIEST if start_ns is None else start_ns - MAX_COMMIT_DELAY_NS,
        LATEST if end_ns is None else end_ns + MAX_COMMIT_DELAY_NS,
    )
    names = log.list_group_names() - inspection.known_groups
    return sorted(name for name in names if period.start <= parse_write_time(name) < period.end)


def rebase_log(log: TransactionLog, snapshot: LogSnapshot) -> None:
    """Make the tables of `snapshot` the state of `log`, whatever its records up to the snapshot's version hold."""
    # The skipped number stops the replay of every running process, which then loads the new checkpoint.
    snapshot.version += 1
    commit = build_commit({}, [])
    snapshot.apply_commit(commit)
    if not log.commits.create_version(snapshot.version, commit):
        raise OSError(f"{log.objects.location}/{log.prefix}: another process wrote during the repair; run it again")
    log.write_base(snapshot)
    log.write_head(snapshot.version)


def _restore_latest_checkpoint(log: TransactionLog, base_version: int, inspection: LogInspection) -> None:
    def read_index() -> dict | None:
        index = log.read_index()
        if index is None and base_version:
            raise log.objects.create_corruption_error(log.index_key, "is missing")
        return index

    for read_checkpoint in (read_index, lambda: log.bases.read_version(base_version)):
        try:
            checkpoint = read_checkpoint()
        except DamagedStoreError as error:
            inspection.errors.append(error)
            continue
        if checkpoint and checkpoint["version"] > inspection.snapshot.version:
            inspection.snapshot.restore_checkpoint(checkpoint)
    inspection.known_groups |= collect_groups(inspection.snapshot.tables)
    if inspection.snapshot.version < base_version:
        # Neither copy of the checkpoint is valid, so the commits that it replaced are lost.
        inspection.lost_versions.append(1)
        inspection.snapshot.version = max(inspection.snapshot.version, base_version - 1)


def _describe_missing_commits(log: TransactionLog, versions: list[int]) -> list[DamagedStoreError]:
    errors = []
    for _, items in groupby(enumerate(versions), lambda item: item[1] - item[0]):
        first, *others = (version for _, version in items)
        cause = f"is missing, as are the next {len(others):,}" if others else "is missing"
        errors.append(log.objects.create_corruption_error(log.commits.get_key(first), cause))
    return errors
