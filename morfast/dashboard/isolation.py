"""Isolation from other web pages, which must neither read from the dashboard nor post to it."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_CONTENT_SECURITY_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    # Plotly styles its elements inline, and exports images through data: and blob: URLs.
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data: blob:",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
]

_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class IsolationMiddleware:
    """Refuses cross-origin requests and unknown host names, and adds the security headers to every response.

    Args:
        app: The application.
        allow_any_host: Whether the Host header may name more than loopback. This is safe only with a password, which a
            browser does not send to the host name of a page that uses DNS rebinding.
    """

    def __init__(self, app: ASGIApp, allow_any_host: bool) -> None:
        self.app = app
        self.allow_any_host = allow_any_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                response_headers = MutableHeaders(scope=message)
                for name, value in _RESPONSE_HEADERS.items():
                    response_headers.setdefault(name, value)
            await send(message)

        handler = self.app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if not (self.allow_any_host or is_loopback(_parse_host_name(headers.get("Host", "")))):
                message = "Without a password, the Host header must be localhost or a loopback address."
                handler = PlainTextResponse(message, 403)
            elif _is_cross_origin(scope["method"], headers):
                handler = PlainTextResponse("Requests from other web pages are refused.", 403)
        await handler(scope, receive, send_with_headers)


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback address. No name is resolved."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _parse_host_name(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""


def _is_cross_origin(method: str, headers: Headers) -> bool:
    """Return whether another origin caused a request, other than by a link that opens a page of the dashboard."""
    if fetch_site := headers.get("Sec-Fetch-Site"):
        is_link = method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
        return fetch_site not in ("same-origin", "none") and not is_link
    # Browsers send Sec-Fetch-Site only over HTTPS and to loopback, but they send Origin with every POST.
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != headers.get("Host")
