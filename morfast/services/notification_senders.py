"""The transports of notifications: a JSON webhook, any Apprise service, and the heartbeat.

A URL is often a secret, and the libraries put it in their exceptions and logs. So none of their text is passed on.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from functools import cache, partial, wraps
from http import HTTPStatus
from time import time
from typing import Any

import httpx
import requests
from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.logger import quiet_logs

from morfast.alarms.announcements import Announcement
from morfast.assessment.verdict import Status

type Sender = Callable[[Announcement], None]
"""Returns once the receiver has accepted the announcement, and otherwise raises `DeliveryError`."""

REQUEST_TIMEOUT_SECONDS = 15

DEFAULT_RETRY_AFTER_SECONDS = 60
"""The delay after a status 429 that has no valid Retry-After header."""

MAX_RETRY_AFTER_SECONDS = 24 * 3600
"""A wrong header must not silence a route for longer than this."""

_URL_LOGGER_NAMES = ("httpx", "httpcore.http11", "urllib3.connectionpool", "urllib3.connection")

_responses: ContextVar[list[requests.Response] | None] = ContextVar("responses", default=None)
"""The responses to the current thread's delivery, or None outside a delivery."""


class DeliveryError(Exception):
    """A receiver did not accept a message.

    Args:
        cause: An HTTP status or the type of an error. It never contains a URL.
        retry_after_seconds: How long the receiver asked to get no messages, or None if it did not.
    """

    def __init__(self, cause: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after_seconds = retry_after_seconds


def create_webhook_sender(url: str) -> Sender:
    """Create a sender that posts each announcement to `url` as JSON."""
    return partial(_post_announcement, url)


def create_apprise_sender(url: str) -> Sender:
    """Create a sender for the service that an Apprise URL names.

    Raises:
        DeliveryError: If Apprise does not accept `url`.
    """
    # After a redirect, a POST becomes a GET without the message, and its status 200 would count as a delivery.
    asset = AppriseAsset(app_id="morfast", app_desc="morfast", image_url_mask="", http_redirects=False)
    with _isolate_delivery():
        service = Apprise.instantiate(url, asset=asset)
        if service is None:
            raise DeliveryError("its `url` is not a valid Apprise URL")
        # Apprise reports the failure of an optional service as a success.
        service.optional = False
        # Apprise's default of 4 s would send a message again whenever a slow receiver had accepted it.
        service.socket_read_timeout = max(service.socket_read_timeout, REQUEST_TIMEOUT_SECONDS)
        notifier = Apprise(service, asset=asset)
    return partial(_notify_service, notifier)


def send_heartbeat(url: str) -> None:
    """Send a GET request to `url`, and raise `DeliveryError` unless it succeeds."""
    _send_request("GET", url)


def parse_retry_after(header: str, now_seconds: float) -> float | None:
    """Convert a Retry-After header to seconds, or to None if it is invalid.

    Args:
        header: A number of seconds or an HTTP date.
        now_seconds: The current time since 1970.
    """
    if header.strip().isdecimal():
        return min(float(header), MAX_RETRY_AFTER_SECONDS)
    if date := parsedate_tz(header):
        return min(max(mktime_tz(date) - now_seconds, 0), MAX_RETRY_AFTER_SECONDS)
    return None


def _post_announcement(url: str, announcement: Announcement) -> None:
    payload = announcement.to_payload() | {"text": f"{announcement.structure_name}: {announcement.text}"}
    _send_request("POST", url, payload)


def _send_request(method: str, url: str, payload: Mapping[str, str] | None = None) -> None:
    with _isolate_delivery():
        response = httpx.request(method, url, json=payload, timeout=REQUEST_TIMEOUT_SECONDS)
    if not response.is_success:
        raise _create_http_error(response.status_code, response.headers)


def _notify_service(notifier: Apprise, announcement: Announcement) -> None:
    title = " ".join(f"{announcement.structure_name}: {announcement.status}".split())
    notify_type = NotifyType.FAILURE if announcement.status.rank <= Status.REVIEW.rank else NotifyType.WARNING
    with _isolate_delivery() as responses:
        # Declaring plain text makes Apprise escape it for services that take HTML or Markdown.
        result = notifier.notify(announcement.text, title, notify_type, body_format=NotifyFormat.TEXT)
    if result:
        return
    if responses:
        raise _create_http_error(responses[-1].status_code, responses[-1].headers)
    raise DeliveryError("the connection failed, or the server refused the message")


def _create_http_error(status_code: int, headers: Mapping[str, str]) -> DeliveryError:
    delay_seconds = parse_retry_after(headers.get("Retry-After", ""), time())
    if delay_seconds is None and status_code == HTTPStatus.TOO_MANY_REQUESTS:
        delay_seconds = DEFAULT_RETRY_AFTER_SECONDS
    return DeliveryError(str(status_code), delay_seconds)


@contextmanager
def _isolate_delivery() -> Iterator[list[requests.Response]]:
    """Keep the libraries' logs and exceptions inside the context, and yield the responses that Apprise receives."""
    _install_library_hooks()
    responses: list[requests.Response] = []
    try:
        with _responses.set(responses), quiet_logs():
            yield responses
    except DeliveryError:
        raise
    except Exception as error:
        raise DeliveryError(type(error).__name__) from None


@cache
def _install_library_hooks() -> None:
    """Install hooks that act only within `_isolate_delivery`, and so in no other thread."""
    for name in _URL_LOGGER_NAMES:
        logging.getLogger(name).addFilter(lambda record: _responses.get() is None)

    # Apprise's Slack and Teams services ignore Retry-After, and do not expose their responses.
    send_request = requests.Session.send

    @wraps(send_request)
    def send_and_record(session: requests.Session, request: requests.PreparedRequest, **options: Any) -> Any:
        response = send_request(session, request, **options)
        if (responses := _responses.get()) is not None:
            responses.append(response)
        return response

    requests.Session.send = send_and_record  # type: ignore[assignment,method-assign]
