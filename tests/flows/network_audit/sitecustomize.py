"""Loaded by every Python process of an audited test. It logs each use of the network, and allows only loopback."""

import os
import sys
from pathlib import Path


def _audit_socket_event(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if isinstance(host, bytes):
        host = host.decode()
    with Path(os.environ["NETWORK_LOG"]).open("a") as log:
        print(event, host, file=log)
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise OSError(f"{event} on a host other than loopback: {host!r}")


sys.addaudithook(_audit_socket_event)
