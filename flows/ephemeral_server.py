"""A Prefect server for one run. Run as a program, it prints its port and serves until its stdin is closed.

Prefect's own ephemeral server takes twice as long to start, because the client first imports the whole server and
then waits idly for it. This module calls Prefect's internal `create_app`, so it must be retested at each upgrade.
"""

import os
import socket
import sys
import time
from threading import Thread

from morfast.runtime import raise_gc_threshold

SHUTDOWN_TIMEOUT_SECONDS = 10


def run_server() -> None:
    """Serve Prefect's API on a free loopback port, and terminate the process when stdin is closed."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    # The parent reads only the port from stdout, so later output goes to stderr.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    raise_gc_threshold()
    # These imports take seconds. The parent already has the port, and its requests wait in the socket's backlog.
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True), log_level="error", lifespan="on"))

    def stop_server_at_eof() -> None:
        sys.stdin.read()
        server.should_exit = True
        time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
        os._exit(1)

    Thread(target=stop_server_at_eof, daemon=True).start()
    server.run([listener])
    # The database is closed by now, and finalising the interpreter would take half a second.
    os._exit(0)


if __name__ == "__main__":
    run_server()
