"""The dashboard's URLs: how they are created, and how a request's structure and period are resolved."""

from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.report.pages import encode_directory_name
from morfast.settings.fleet import FleetSettings


def create_structure_url(structure: str, view: str = "", **query: object) -> str:
    """Create the URL of a view of a structure.

    Args:
        structure: The structure's name. It is encoded as in the report, so that names such as "a/b" and ".." work.
        view: The rest of the path, such as "explorer".
        **query: The query parameters. A list repeats its parameter, and None omits it.
    """
    return create_url(f"/structures/{encode_directory_name(structure)}/{view}", **query)


def create_url(path: str, **query: object) -> str:
    """Append the parameters `query` to `path`. A list repeats its parameter, and None omits it."""
    query_text = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True, safe=":")
    return f"{path}?{query_text}" if query_text else path


def get_fleet(request: Request) -> FleetSettings:
    """Return the current settings of the fleet that `request` was sent to."""
    return request.app.state.fleet_source.get_fleet()


def get_context(request: Request) -> StructureContext:
    """Create the context of the structure in the path parameter `name` of `request`, or raise a 404 error."""
    name = request.path_params["name"]
    context = request.app.state.fleet_source.find_context(name)
    if context is None:
        raise HTTPException(404, f"The fleet has no structure {name!r}.")
    return context


def get_period(request: Request, context: StructureContext) -> Period:
    """Parse the query parameters `start` and `end`. One that is missing or empty is an open end.

    Args:
        request: The request.
        context: The structure, whose time zone applies to a time without a UTC offset.
    """
    return context.parse_period(request.query_params.get("start") or None, request.query_params.get("end") or None)
