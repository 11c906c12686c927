"""The password: HTTP Basic authentication with any user name, and a rate limit on failed attempts."""

import hashlib
from base64 import b64decode
from hmac import compare_digest

from cachetools import TTLCache
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_FAILED_ATTEMPTS = 10
"""The number of wrong passwords after which a client address is locked out."""
LOCKOUT_SECONDS = 60
"""The time after a client address's last wrong password at which its count is reset."""

_MAX_TRACKED_CLIENTS = 10_000


class PasswordMiddleware:
    """Refuses every request that does not carry the password.

    Args:
        app: The application.
        password: The password. Only its hash is retained.
    """

    def __init__(self, app: ASGIApp, password: str) -> None:
        self.app = app
        self._password_digest = hashlib.sha256(password.encode(errors="surrogateescape")).digest()
        self._failure_counts: TTLCache[str, int] = TTLCache(_MAX_TRACKED_CLIENTS, LOCKOUT_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._check_request(scope)
        await (refusal or self.app)(scope, receive, send)

    def _check_request(self, scope: Scope) -> Response | None:
        client_address = scope["client"][0] if scope.get("client") else ""
        failure_count = self._failure_counts.get(client_address, 0)
        # The right password is refused too, because the response would otherwise still confirm a guess.
        if failure_count >= MAX_FAILED_ATTEMPTS:
            message = f"Too many wrong passwords. Try again in {LOCKOUT_SECONDS} seconds."
            return PlainTextResponse(message, 429, {"Retry-After": str(LOCKOUT_SECONDS)})
        authorization = Headers(scope=scope).get("Authorization")
        if authorization is not None:
            # Digests have equal lengths, so the comparison's duration does not reveal the password's length.
            if compare_digest(hashlib.sha256(_parse_password(authorization)).digest(), self._password_digest):
                return None
            self._failure_counts[client_address] = failure_count + 1
        challenge = {"WWW-Authenticate": 'Basic realm="morfast", charset="UTF-8"'}
        return PlainTextResponse("Enter the dashboard's password, with any user name.", 401, challenge)


def _parse_password(authorization: str) -> bytes:
    """Return the password in an Authorization header, or nothing if the header is malformed."""
    scheme, _, credentials = authorization.partition(" ")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
