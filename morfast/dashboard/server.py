"""The listening socket and the uvicorn server."""

import errno
import os
import socket

import uvicorn

from morfast.dashboard.app import create_app
from morfast.dashboard.isolation import is_loopback
from morfast.errors import SettingsError
from morfast.settings.fleet import FleetSettings

PASSWORD_VARIABLE = "MORFAST_DASHBOARD_PASSWORD"

_SHUTDOWN_TIMEOUT_SECONDS = 3


def read_password(host: str) -> str | None:
    """Read the password from the environment.

    Args:
        host: The address on which the dashboard will listen.

    Returns:
        The password, or None if there is none and `host` is loopback.

    Raises:
        SettingsError: If there is no password and `host` is not loopback.
    """
    password = os.environ.get(PASSWORD_VARIABLE, "").strip()
    if not (password or is_loopback(host)):
        raise SettingsError(f"--host {host!r} is not a loopback address, so set a password in {PASSWORD_VARIABLE}")
    return password or None


def open_listener(host: str, port: int) -> socket.socket:
    """Listen on `port` of the address `host`. Port 0 selects a free port.

    Raises:
        OSError: If the port is in use, or `host` is not an address of this machine.
    """
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise OSError(f"port {port} of {host} is in use; give another with --port") from None
        raise OSError(f"cannot listen on port {port} of {host}: {error.strerror}") from None


def format_listener_url(listener: socket.socket) -> str:
    """Return the URL of the fleet page on `listener`."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def create_server(fleet: FleetSettings, password: str | None) -> uvicorn.Server:
    """Create the server of the application that `create_app` makes from `fleet` and `password`."""
    config = uvicorn.Config(
        create_app(fleet, password),
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        # A forwarded address is chosen by the client, and would defeat the rate limit on wrong passwords.
        proxy_headers=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
