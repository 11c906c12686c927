"""Announces the stored alarm episodes on each route.

A delivery is recorded only after the receiver has accepted it, so a run that is killed loses no announcement.
"""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from time import monotonic, sleep, time_ns

from filelock import FileLock
from platformdirs import user_cache_path

from morfast.alarms.announcements import Announcement, compose_announcements, select_due_episodes
from morfast.assessment.time_text import format_minute
from morfast.assessment.verdict import Status
from morfast.context import StructureContext
from morfast.errors import MorfastError, SettingsError
from morfast.periods import SECOND
from morfast.queries.alarm_log import AlarmLog
from morfast.runtime import LOCK_TIMEOUT_SECONDS
from morfast.services.notification_senders import (
    DeliveryError,
    Sender,
    create_apprise_sender,
    create_webhook_sender,
    send_heartbeat,
)
from morfast.settings.fleet import FleetSettings
from morfast.settings.operations import RouteSettings, SeverityName, resolve_url
from morfast.store import cached_snapshot, compute_fingerprint

MAX_DELAY_SECONDS = 30
"""The time that one route may spend in a run on failed requests and on waiting. The next run sends the remainder."""

MAX_ATTEMPTS = 3
"""The number of times that a run sends one announcement, if the receiver answers with a short Retry-After."""

_STATUS_BY_SEVERITY: dict[SeverityName, Status] = {
    "inspect": Status.INSPECT,
    "review": Status.REVIEW,
    "data": Status.RESTORE_DATA,
    "gauge": Status.REPAIR_GAUGE,
    "model": Status.CHECK_MODEL,
}


@dataclass(frozen=True)
class NotificationRoute:
    """One destination of announcements.

    Attributes:
        key: The name under which its deliveries are stored.
        label: Its name in error messages.
        create_sender: Returns its sender, or raises `DeliveryError` or `SettingsError`.
        statuses: The statuses that it announces.
        structure_names: The structures that it announces. If there are none, it announces all.
    """

    key: str
    label: str
    create_sender: Callable[[], Sender]
    statuses: Collection[Status] = tuple(_STATUS_BY_SEVERITY.values())
    structure_names: Collection[str] = ()

    def accepts(self, structure_name: str, status: Status) -> bool:
        """Return whether the route announces an episode of `status` on the structure `structure_name`."""
        return status in self.statuses and (not self.structure_names or structure_name in self.structure_names)


def send_notifications(
    fleet: FleetSettings, contexts: Sequence[StructureContext], extra_routes: Sequence[NotificationRoute] = ()
) -> list[str]:
    """Send what is due on every route concurrently, and then the heartbeat if nothing failed.

    Args:
        fleet: The fleet's settings, which name the routes.
        contexts: The structures whose episodes are announced.
        extra_routes: Routes that the fleet file does not name, such as that of Prefect's events.

    Returns:
        The error messages. The next call sends again what was not delivered.
    """
    routes = [*extra_routes, *_list_configured_routes(fleet)]
    problems = []
    logs = {}
    for context in contexts:
        try:
            log = AlarmLog(context.store)
            log.register_routes([route.key for route in routes])
            logs[context.name] = log
        except (MorfastError, OSError) as error:
            problems.append(f"{context.name}: its alarms were not announced: {error}")
    with ThreadPoolExecutor(len(routes) or 1) as executor:
        # Each thread gets a copy of the context, in which Prefect finds the flow run.
        futures = [executor.submit(copy_context().run, _RouteRun(fleet, route, logs).send_all) for route in routes]
        problems += [problem for future in futures for problem in future.result()]
    # When alarms cannot be delivered, the monitor that misses the heartbeat is the only way to reach a person.
    if fleet.operations.heartbeat and not problems:
        try:
            send_heartbeat(resolve_url(fleet.operations.heartbeat))
        except (DeliveryError, SettingsError) as error:
            problems.append(f"the heartbeat was not delivered ({error})")
    return list(dict.fromkeys(problems))


def _list_configured_routes(fleet: FleetSettings) -> list[NotificationRoute]:
    routes = [_create_apprise_route(name, settings) for name, settings in fleet.operations.routes.items()]
    if url := fleet.operations.webhook:
        routes.append(NotificationRoute("webhook", "the webhook", lambda: create_webhook_sender(resolve_url(url))))
    return routes


def _create_apprise_route(name: str, settings: RouteSettings) -> NotificationRoute:
    return NotificationRoute(
        key=f"route:{name}",
        label=f"the route {name!r}",
        create_sender=lambda: create_apprise_sender(resolve_url(settings.url)),
        statuses=[_STATUS_BY_SEVERITY[severity] for severity in settings.severity],
        structure_names=settings.structures,
    )


@dataclass
class _RouteRun:
    """The deliveries of one route in one run."""

    fleet: FleetSettings
    route: NotificationRoute
    logs: dict[str, AlarmLog]
    problems: list[str] = field(default_factory=list)
    retry_after_ns: int = 0
    delay_seconds: float = 0.0

    def send_all(self) -> list[str]:
        """Send every due announcement, the most urgent first, and return the error messages."""
        lock_name = f"{compute_fingerprint(self.fleet.store, 'notifications', self.route.key)}.lock"
        try:
            # An invalid route is reported even while it has nothing to send.
            self._check_structure_names()
            send = self.route.create_sender()
            with FileLock(user_cache_path("morfast", ensure_exists=True) / lock_name, LOCK_TIMEOUT_SECONDS):
                announcements = [item for name in self.logs for item in self._list_announcements(name)]
                for announcement in sorted(announcements, key=lambda item: item.status.rank):
                    self._deliver_announcement(send, announcement)
        except (DeliveryError, MorfastError, OSError) as error:
            self.problems.append(f"{self.route.label} cannot be used: {error}")
        return self.problems

    def _check_structure_names(self) -> None:
        if unknown_names := [name for name in self.route.structure_names if name not in self.fleet.structures]:
            raise SettingsError(f"`structures` names {unknown_names[0]!r}, which is not in the fleet")

    def _list_announcements(self, structure_name: str) -> list[Announcement]:
        log = self.logs[structure_name]
        try:
            with cached_snapshot():
                records = log.list_episodes()
                announced = log.load_deliveries(self.route.key)
                self.retry_after_ns = max(self.retry_after_ns, log.get_retry_time(self.route.key))
            due = select_due_episodes(records, announced)
            accepted = [record for record in due if self.route.accepts(structure_name, record.detection.status)]
            # The others are recorded too, so that widening the route later does not replay them.
            if skipped := {record.id: record.detection.severity for record in due if record not in accepted}:
                log.record_deliveries(self.route.key, skipped)
        except (MorfastError, OSError) as error:
            self.problems.append(f"{structure_name}: its alarms were not announced: {error}")
            return []
        return compose_announcements(structure_name, accepted, records, announced)

    def _deliver_announcement(self, send: Sender, announcement: Announcement) -> None:
        log = self.logs[announcement.structure_name]
        try:
            if self._send_with_retries(send, announcement, log):
                log.record_deliveries(self.route.key, announcement.severities)
        except (MorfastError, OSError) as error:
            self.problems.append(f"{announcement.structure_name}: a delivery was not recorded: {error}")

    def _send_with_retries(self, send: Sender, announcement: Announcement, log: AlarmLog) -> bool:
        """Return whether the receiver accepted `announcement`. Only a Retry-After leads to another attempt."""
        for attempt in range(1, MAX_ATTEMPTS + 1):
            if not self._wait_for_receiver():
                return False
            start_seconds = monotonic()
            try:
                send(announcement)
                return True
            except DeliveryError as error:
                self.delay_seconds += monotonic() - start_seconds
                if error.retry_after_seconds is not None:
                    self.retry_after_ns = time_ns() + round(error.retry_after_seconds * SECOND)
                    log.set_retry_time(self.route.key, self.retry_after_ns)
                if error.retry_after_seconds is None or attempt == MAX_ATTEMPTS:
                    self.problems.append(
                        f"{self.route.label} did not accept an alert ({error}); the next run retries it"
                    )
                    break
        return False

    def _wait_for_receiver(self) -> bool:
        """Wait until the receiver's Retry-After has passed. Return False if that exceeds `MAX_DELAY_SECONDS`."""
        wait_seconds = max(self.retry_after_ns - time_ns(), 0) / SECOND
        if self.delay_seconds + wait_seconds > MAX_DELAY_SECONDS:
            if wait_seconds:
                time_text = format_minute(self.retry_after_ns)
                self.problems.append(f"{self.route.label} accepts no alerts until {time_text}; a later run sends them")
            return False
        sleep(wait_seconds)
        self.delay_seconds += wait_seconds
        return True
