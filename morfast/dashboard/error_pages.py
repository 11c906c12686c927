"""Error responses: a page for a browser's navigation, and plain text for a script. Neither has a traceback."""

import logging

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from morfast.dashboard.rendering import render_page
from morfast.errors import MorfastError

logger = logging.getLogger(__name__)


class ErrorPageMiddleware:
    """Responds to a `MorfastError` with status 400, an `OSError` with 503, and any other exception with 500."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def send_and_record(message: Message) -> None:
            nonlocal has_started
            has_started = True
            await send(message)

        try:
            await self.app(scope, receive, send_and_record)
        except Exception as error:
            # The server must abort a response that has begun, so that a partial download does not look complete.
            if has_started or scope["type"] != "http":
                raise
            await _render_exception(Request(scope), error)(scope, receive, send)


def render_http_error(request: Request, error: Exception) -> Response:
    """Create the response to `request` for an `HTTPException`, such as that of an unknown path."""
    assert isinstance(error, HTTPException)
    response = _render_error(request, error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


def _render_exception(request: Request, error: Exception) -> Response:
    if isinstance(error, MorfastError | OSError):
        return _render_error(request, 503 if isinstance(error, OSError) else 400, str(error))
    logger.error("%s %r failed", request.method, request.url.path, exc_info=error)
    return _render_error(request, 500, f"Unexpected {type(error).__name__}. The dashboard's log has the details.")


def _render_error(request: Request, status_code: int, message: str) -> Response:
    if "text/html" not in request.headers.get("Accept", ""):
        return PlainTextResponse(message, status_code)
    return render_page(request, "error.html", status_code=status_code, message=message)
