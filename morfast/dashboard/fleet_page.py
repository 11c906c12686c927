"""The fleet as it is now, as a page and as CSV."""

from collections import Counter
from dataclasses import dataclass
from time import time_ns

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from morfast.dashboard.addresses import get_fleet
from morfast.dashboard.monitor import StructureState
from morfast.dashboard.rendering import create_download_headers, render_page
from morfast.periods import format_time
from morfast.report.tables import create_fleet_row, encode_csv
from morfast.services.report import create_fleet_time_formatter

SINCE_HEADER = "Morfast-Since"
"""A page that polls for its pending structures sends the time of its first request, so that the work converges."""


@dataclass(frozen=True)
class FleetState:
    """The `states` of structures, each of which was verified after `since_ns` or is pending."""

    states: list[StructureState]
    since_ns: int

    @property
    def pending_count(self) -> int:
        """The number of structures that are still being evaluated."""
        return sum(state.is_pending for state in self.states)


def collect_fleet_state(request: Request) -> FleetState:
    """Collect the state of every structure as of `request`."""
    try:
        since_ns = min(int(request.headers.get(SINCE_HEADER, time_ns())), time_ns())
    except ValueError:
        raise HTTPException(400, f"The header {SINCE_HEADER} must be an integer.") from None
    return FleetState(request.app.state.monitor.collect_states(since_ns), since_ns)


def show_fleet(request: Request) -> Response:
    """Respond to `request` with the table of structures, most urgent first."""
    fleet = collect_fleet_state(request)
    status_counts = Counter(state.summary.status for state in fleet.states)
    time_formatter = create_fleet_time_formatter(get_fleet(request))
    return render_page(
        request, "fleet_table.html", fleet=fleet, status_counts=status_counts, time_formatter=time_formatter
    )


def download_fleet(request: Request) -> Response:
    """Respond to `request` with the table of structures in the columns of the report's fleet.csv."""
    fleet = collect_fleet_state(request)
    rows = [{"rank": rank} | create_fleet_row(state.summary) for rank, state in enumerate(fleet.states, 1)]
    headers = create_download_headers(f"fleet-{format_time(fleet.since_ns).replace(':', '')}", ".csv")
    return Response(encode_csv(rows), headers=headers, media_type="text/csv")


ROUTES = [
    Route("/", show_fleet),
    Route("/fleet.csv", download_fleet),
    # The report's templates link to the fleet by this name.
    Route("/index.html", lambda _: RedirectResponse("/")),
]
