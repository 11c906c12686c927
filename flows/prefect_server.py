"""Provides a Prefect server: the configured one, or else a local one on loopback that requires a password.

A Prefect server can make its workers run any code, and by default accepts requests from any local user or web page.
"""

import atexit
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import prefect
from prefect.settings import get_current_settings, temporary_settings

from morfast.errors import MorfastError
from morfast.runtime import override_environment_variable

STARTUP_TIMEOUT_SECONDS = 300
SHUTDOWN_TIMEOUT_SECONDS = 15
POLL_INTERVAL_SECONDS = 0.5

_ephemeral_api_urls: set[str] = set()


def is_server_configured() -> bool:
    """Return whether Prefect's current settings name a server."""
    return get_current_settings().api.url is not None


def is_server_shared() -> bool:
    """Return whether other runs may use the current server too, which is not so for an ephemeral one."""
    return is_server_configured() and get_current_settings().api.url not in _ephemeral_api_urls


def check_server_connection() -> None:
    """Raise `MorfastError` unless the configured server responds and accepts the credentials."""
    with prefect.get_client(sync_client=True) as client:
        try:
            client.hello().raise_for_status()
        except httpx.HTTPError as error:
            cause = f"cannot use this Prefect server; check PREFECT_API_URL and PREFECT_API_AUTH_STRING ({error})"
            raise MorfastError(cause, location=str(client.api_url)) from None


@contextmanager
def use_ephemeral_server(during_startup: Callable[[], object]) -> Iterator[None]:
    """Use the configured server, or else start one that stops when this process exits.

    Args:
        during_startup: Is called while a new server starts, so that slow imports overlap with its start-up.
    """
    if is_server_configured():
        check_server_connection()
        yield
        return
    settings = _build_auth_settings(_generate_credentials())
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", "morfast.flows.ephemeral_server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | settings | {"PREFECT_SERVER_UI_ENABLED": "false"},
        text=True,
        **get_detachment_options(),
    )
    # Prefect sends its last logs and events at exit, so the server's stdin is closed only then.
    atexit.register(server.communicate)
    assert server.stdout
    # A server that crashed prints no port, and the health check then reports the failure.
    port = server.stdout.readline().strip() or "0"
    api_url = f"http://127.0.0.1:{port}/api"
    _ephemeral_api_urls.add(api_url)
    during_startup()
    _wait_until_healthy(server, api_url)
    settings["PREFECT_API_URL"] = api_url
    with temporary_settings(settings):
        yield


@contextmanager
def use_persistent_server(port: int) -> Iterator[Callable[[], None]]:
    """Use the configured server, or else run a full one, as schedules require, on `port` until the context exits.

    Yields:
        A function that starts the server again if this context runs it and it has exited.
    """
    if is_server_configured():
        check_server_connection()
        yield lambda: None
        return
    base_url = f"http://127.0.0.1:{port}"
    api_url = f"{base_url}/api"
    settings: dict[Any, str] = _build_auth_settings(_load_or_create_credentials()) | {
        "PREFECT_API_URL": api_url,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": base_url,
        # By default the UI's files are copied into Prefect's package, which this user may be unable to write to.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(get_current_settings().home / "ui"),
    }
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise MorfastError(f"port {port} is in use; choose another with --port, or set PREFECT_API_URL to use it")
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]

    server: subprocess.Popen

    def start_server() -> subprocess.Popen:
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, **get_detachment_options())

    def restart_server_if_exited() -> None:
        nonlocal server
        if server.poll() is not None:
            server = start_server()

    with ExitStack() as stack:
        stack.enter_context(temporary_settings(settings))
        # The server, and the processes of the flow runs, read the settings from their environment.
        for name, value in settings.items():
            stack.enter_context(override_environment_variable(name, value))
        server = start_server()
        stack.callback(lambda: _stop_server(server))
        _wait_until_healthy(server, api_url)
        print(f"Prefect's UI is at {base_url}; sign in with the text in {_get_credentials_path()}", flush=True)
        yield restart_server_if_exited


def get_detachment_options() -> dict[str, Any]:
    """Return the options of `Popen` with which a server survives Ctrl-C, and can record the runs' final states."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def _stop_server(server: subprocess.Popen) -> None:
    server.terminate()
    # Uvicorn's graceful shutdown has no timeout, and waits for every open connection and background task.
    with suppress(subprocess.TimeoutExpired):
        server.wait(SHUTDOWN_TIMEOUT_SECONDS)
    server.kill()
    server.wait()


def _wait_until_healthy(server: subprocess.Popen, api_url: str) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{api_url}/health", trust_env=False, timeout=STARTUP_TIMEOUT_SECONDS).is_success:
                return
        time.sleep(POLL_INTERVAL_SECONDS)
    raise MorfastError("the Prefect server did not start; `prefect server start` shows the cause")


def _build_auth_settings(credentials: str) -> dict[Any, str]:
    return {"PREFECT_API_AUTH_STRING": credentials, "PREFECT_SERVER_API_AUTH_STRING": credentials}


def _generate_credentials() -> str:
    return f"morfast:{secrets.token_urlsafe()}"


def _get_credentials_path() -> Path:
    return get_current_settings().home / "morfast-login"


def _load_or_create_credentials() -> str:
    path = _get_credentials_path()
    if not path.exists() or not path.read_text():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(_generate_credentials())
    return path.read_text().strip()
