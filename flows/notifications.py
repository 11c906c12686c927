"""The notification route that emits a Prefect event for each announcement."""

from threading import Thread

from prefect.events import emit_event
from prefect.events.worker import EventsWorker

from morfast.alarms.announcements import Announcement
from morfast.errors import MorfastError
from morfast.flows.prefect_server import check_server_connection
from morfast.services.notification_senders import REQUEST_TIMEOUT_SECONDS, DeliveryError
from morfast.services.notifications import NotificationRoute


def _emit_alert_event(announcement: Announcement) -> None:
    # An event that cannot be sent is dropped without an error, and would be recorded as delivered.
    try:
        check_server_connection()
    except MorfastError:
        raise DeliveryError("the server cannot be reached") from None
    name = announcement.structure_name
    resource = {"prefect.resource.id": f"morfast.structure.{name}", "prefect.resource.name": name}
    if not emit_event(f"morfast.alert.{announcement.kind}", resource, payload=announcement.to_payload()):
        return
    # The event is only queued, and a killed run would lose it. Prefect's wait has no timeout, so it gets a thread.
    thread = Thread(target=EventsWorker.instance().wait_until_empty, daemon=True)
    thread.start()
    thread.join(REQUEST_TIMEOUT_SECONDS)
    if thread.is_alive():
        raise DeliveryError("timeout")


EVENT_ROUTE = NotificationRoute("event", "Prefect's event service", lambda: _emit_alert_event)
