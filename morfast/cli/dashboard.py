"""The `morfast dashboard` command."""

from typing import Annotated

import typer

from morfast.cli.options import FleetArgument

PortOption = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 selects a free one.")]
HostOption = Annotated[
    str, typer.Option(help="The address to listen on. Any but loopback needs a password in MORFAST_DASHBOARD_PASSWORD.")
]


def serve_dashboard(fleet: FleetArgument, port: PortOption = 8050, host: HostOption = "127.0.0.1") -> None:
    """Serve the fleet's status, alarms, series and fields to a web browser."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.dashboard.server import create_server, format_listener_url, open_listener, read_password
    from morfast.settings.loading import load_fleet

    server = create_server(load_fleet(fleet), read_password(host))
    with open_listener(host, port) as listener:
        print(f"The dashboard is at {format_listener_url(listener)} (Ctrl+C stops it)", flush=True)
        server.run([listener])
