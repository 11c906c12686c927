"""The Starlette application: the table of routers, and the middleware around them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware

from morfast.dashboard import acknowledgements, alarm_pages, explorer, field, fleet_page, static_files, structure_page
from morfast.dashboard.authentication import PasswordMiddleware
from morfast.dashboard.error_pages import ErrorPageMiddleware, render_http_error
from morfast.dashboard.fleet_source import FleetSource
from morfast.dashboard.isolation import IsolationMiddleware
from morfast.dashboard.monitor import FleetMonitor
from morfast.settings.fleet import FleetSettings

ROUTERS = [
    static_files.ROUTES,
    fleet_page.ROUTES,
    field.ROUTES,
    explorer.ROUTES,
    alarm_pages.ROUTES,
    acknowledgements.ROUTES,
    # This router is last, because it matches any CSV file of a structure.
    structure_page.ROUTES,
]

_GZIP_LEVEL = 3


def create_app(fleet: FleetSettings, password: str | None = None) -> Starlette:
    """Create the dashboard's ASGI application.

    Args:
        fleet: The fleet's settings. They are read again whenever their file changes.
        password: The password of every request. With None, only requests for a loopback host name are served.
    """
    middleware = [Middleware(IsolationMiddleware, allow_any_host=password is not None)]
    if password is not None:
        middleware.append(Middleware(PasswordMiddleware, password=password))
    middleware += [Middleware(GZipMiddleware, compresslevel=_GZIP_LEVEL), Middleware(ErrorPageMiddleware)]
    app = Starlette(
        routes=[route for routes in ROUTERS for route in routes],
        middleware=middleware,
        exception_handlers=dict.fromkeys(range(400, 500), render_http_error),
        lifespan=_stop_monitor_on_exit,
    )
    app.state.fleet_source = FleetSource(fleet)
    app.state.monitor = FleetMonitor(app.state.fleet_source)
    return app


@asynccontextmanager
async def _stop_monitor_on_exit(app: Starlette) -> AsyncIterator[None]:
    try:
        yield
    finally:
        app.state.monitor.stop_jobs()
