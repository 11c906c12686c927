"""Verification of one structure's journals, windows, records and models, and their repair."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from morfast.context import StructureContext
from morfast.errors import MorfastError
from morfast.periods import ALWAYS, Period, format_time
from morfast.pipeline.runner import INGEST_STAGES, TRAIN_STAGES, run_stages
from morfast.queries.alarm_log import AlarmLog
from morfast.queries.models import MODEL_DOCUMENT, find_model_record
from morfast.store import RawSeries, Series, VersionedDocument, Window
from morfast.store.backend.log_repair import LogInspection, inspect_log, list_groups_of_lost_commits, rebase_log
from morfast.store.backend.object_store import DamagedStoreError
from morfast.store.backend.transaction_log import TransactionLog
from morfast.store.readings import recovery
from morfast.store.readings.manifest import fingerprint_reader_settings
from morfast.store.readings.rate_tables import find_reading_windows
from morfast.store.series_metadata import SeriesName
from morfast.store.structure import WATERMARK_SUFFIX


@dataclass
class VerificationResult:
    """What was found in one structure's part of the store, and what was done about it.

    Attributes:
        window_count: The number of windows that were read.
        faults: One message for each missing or damaged object.
        repairs: What a repair did.
        losses: What a repair could not restore.
        errors: Why a part of the verification or of the repair did not finish.
    """

    window_count: int = 0
    faults: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def verify_structure(context: StructureContext, repair: bool = False) -> VerificationResult:
    """Read everything that a structure's results depend on. An error in one part does not stop the others.

    Args:
        context: The structure.
        repair: Whether to repair the faults. Otherwise nothing is written.
    """
    verifier = _Verifier(context, repair)
    with verifier.capture_errors():
        with context.create_lock() if repair else nullcontext():
            verifier.verify_store()
        if repair:
            verifier.restore_readings()
            verifier.restore_model()
    return verifier.result


class _Verifier:
    def __init__(self, context: StructureContext, repair: bool) -> None:
        self.result = VerificationResult()
        self._context = context
        self._repair = repair
        self._has_withdrawn_readings = False
        self._needs_training = False

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        try:
            yield
        except (MorfastError, OSError) as error:
            self.result.errors.append(str(error))

    def verify_store(self) -> None:
        store = self._context.store
        # Dropping a window can write to another series, so every journal is repaired before any window.
        steps: list[Callable[[], None]] = [self._verify_readings, self._verify_alarms]
        steps += [partial(self._verify_series_log, log) for log in store.list_series_logs()]
        steps += [partial(self._verify_series_windows, log) for log in store.list_series_logs()]
        steps += [partial(self._verify_document, document) for document in store.list_documents()]
        for step in [*steps, self._verify_completed_jobs, self._verify_blobs]:
            with self.capture_errors():
                step()

    def restore_readings(self) -> None:
        if not self._has_withdrawn_readings:
            return
        self._run_stages(INGEST_STAGES, "read the logger files that the store lacked")
        settings_fingerprint = fingerprint_reader_settings(self._context.settings)
        with self._context.create_lock():
            outcome = recovery.recover_queued_groups(self._context.store.readings_log, settings_fingerprint)
        for period in outcome.recovered_periods:
            self.result.repairs.append(f"recovered readings {_format_period(period)} from a window on disk")
        for segment in outcome.lost_segments:
            self.result.losses.append(
                f"some or all readings of {segment.file.name} {_format_period(segment.period)}; "
                "put the file back in the archive, and the next run reads it"
            )

    def restore_model(self) -> None:
        if self._needs_training:
            self._run_stages(TRAIN_STAGES, "trained the model again")

    def _run_stages(self, stages: Sequence[str], description: str) -> None:
        result = run_stages(self._context, stages)
        if result.failed:
            self.result.errors += result.problems
        elif result.job_count:
            self.result.repairs.append(description)

    def _add_fault(self, error: DamagedStoreError) -> None:
        self.result.faults.append(f"{error.file}: {error.defect}")

    def _inspect_log(self, log: TransactionLog) -> LogInspection:
        inspection = inspect_log(log)
        if inspection.errors:
            # A compaction may have deleted records during the first inspection.
            inspection = inspect_log(log)
        for error in inspection.errors:
            self._add_fault(error)
        return inspection

    def _rebase_log(self, log: TransactionLog, inspection: LogInspection, consequence: str) -> None:
        rebase_log(log, inspection.snapshot)
        self.result.repairs.append(f"rebuilt the journal {log.prefix}{consequence if inspection.lost_versions else ''}")

    def _verify_readings(self) -> None:
        log = self._context.store.readings_log
        inspection = self._inspect_log(log)
        group_names = list_groups_of_lost_commits(log, inspection)
        if group_names and not inspection.errors:
            self.result.faults.append(f"{log.objects.location}/{log.prefix}: there are windows, but no journal")
        if inspection.snapshot.get_table(recovery.PENDING_TABLE):
            self.result.faults.append(f"{log.objects.location}/{log.prefix}: a repair did not finish")
            self._has_withdrawn_readings = True
        if self._repair and (inspection.errors or group_names):
            recovery.queue_groups(inspection.snapshot, group_names)
            self._rebase_log(log, inspection, " without its lost records")
            self._has_withdrawn_readings |= bool(group_names or inspection.lost_versions)
        for key, row in find_reading_windows(inspection.snapshot, ALWAYS).items():
            if not self._is_window_intact(RawSeries(log, key.step_ns), Window.from_row(row)) and self._repair:
                recovery.queue_damaged_window(log, key, row)
                self._has_withdrawn_readings = True

    def _verify_alarms(self) -> None:
        store = self._context.store
        inspection = self._inspect_log(store.alarm_log)
        if not self._repair or not inspection.errors:
            return
        self._rebase_log(store.alarm_log, inspection, "; the next run evaluates every alarm again, and may resend one")
        if inspection.lost_versions:
            alarm_log = AlarmLog(store)
            alarm_log.write_episodes([], replace(alarm_log.load_state(), inputs={}))

    def _verify_series_log(self, log: TransactionLog) -> None:
        inspection = self._inspect_log(log)
        if not self._repair or not inspection.errors:
            return
        if inspection.lost_versions:
            # Any window may be one that a lost commit had replaced or removed.
            inspection.snapshot.tables.clear()
            if completion := Series(log).get_completion_series():
                self._clear_series(completion)
        self._rebase_log(log, inspection, " as empty; the next run computes its windows again")

    def _clear_series(self, series: Series) -> None:
        # A journal that cannot be loaded has lost commits of its own, and is emptied in its turn.
        if not inspect_log(series.log).lost_versions:
            series.remove_windows(series.list_windows())

    def _verify_series_windows(self, log: TransactionLog) -> None:
        for table_name, rows in inspect_log(log).snapshot.tables.items():
            series = Series(log, table_name)
            windows = [Window.from_row(row) for row in rows.values() if isinstance(row, dict) and "group" in row]
            self._drop_windows(series, [window for window in windows if not self._is_window_intact(series, window)])

    def _verify_completed_jobs(self) -> None:
        """Find the results that are absent although their jobs count as done, as after deleting a series."""
        for series in map(self._context.store.get_series, SeriesName):
            completion = series.get_completion_series()
            if completion is None or any(inspect_log(item.log).lost_versions for item in (series, completion)):
                continue
            windows = [
                window
                for window in completion.list_windows()
                if window.summary.get("frames") and not series.list_windows(window.period)
            ]
            location = f"{series.log.objects.location}/{series.log.prefix}"
            self.result.faults += [f"{location}: there is no window {_format_period(item.period)}" for item in windows]
            self._drop_windows(completion, windows)

    def _drop_windows(self, series: Series, windows: list[Window]) -> None:
        if self._repair and windows:
            series.invalidate_windows(windows)
            self.result.repairs.append(
                f"dropped {len(windows):,} of the windows of {series.log.prefix}; the next run computes them again"
            )

    def _is_window_intact(self, series: Series, window: Window) -> bool:
        self.result.window_count += 1
        error = series.find_damage(window)
        if error is None or _is_superseded(series, window):
            return True
        self._add_fault(error)
        return False

    def _verify_document(self, document: VersionedDocument) -> None:
        name = document.prefix.rpartition("/")[2]
        is_cache = name.endswith(WATERMARK_SUFFIX)
        errors = document.find_damaged_versions(allow_gaps=is_cache)
        for version, error in errors.items():
            self._add_fault(error)
            if not self._repair:
                continue
            document.mark_lost(version)
            self.result.repairs.append(f"readers now skip {error.file}")
            self._needs_training |= name == MODEL_DOCUMENT
            if not is_cache and name != MODEL_DOCUMENT:
                self.result.losses.append(f"the content of {error.file}")

    def _verify_blobs(self) -> None:
        """Only the current model is needed. The blobs of an earlier one are verified when they are next read."""
        try:
            record = find_model_record(self._context)
        except DamagedStoreError:
            # This is among the faults of the document.
            return
        for name in (record.model_blob, record.instrumentation_blob) if record else ():
            try:
                self._context.store.get_blob(name, remove_damaged=self._repair)
            except DamagedStoreError as error:
                self._add_fault(error)
                self._needs_training = True


def _is_superseded(series: Series, window: Window) -> bool:
    """Return whether a run has replaced `window` since the inspection, so that its group may have been deleted."""
    try:
        return window.group not in series.log.load_snapshot(refresh=True).get_group_names()
    except DamagedStoreError:
        return False


def _format_period(period: Period) -> str:
    return f"from {format_time(period.start)} to {format_time(period.end - 1)}"
