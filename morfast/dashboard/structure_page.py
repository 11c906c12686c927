"""A structure's page, which is the report's page as it would be written now, and that page's tables as CSV."""

from contextlib import suppress
from dataclasses import replace
from threading import Lock
from time import time_ns

from cachetools import LRUCache
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from morfast.assessment.findings import Findings
from morfast.context import StructureContext
from morfast.dashboard.addresses import create_structure_url, get_context, get_period
from morfast.dashboard.rendering import create_download_headers, render_page
from morfast.periods import ALWAYS, Period
from morfast.pipeline.runner import RunResult
from morfast.queries.cached_results import CachedResult, refresh_result
from morfast.queries.chart_data import add_chart_data
from morfast.report.formatting import TimeFormatter
from morfast.report.pages import create_structure_variables
from morfast.report.summary import summarise_findings
from morfast.report.tables import create_structure_tables, encode_csv
from morfast.report.view_models import StructureView
from morfast.services.report import add_report_failure, load_structure_view

_MAX_CACHED_VIEWS = 8

_cached_views: LRUCache[tuple[str, Period], CachedResult[StructureView]] = LRUCache(_MAX_CACHED_VIEWS)
_cache_lock = Lock()


def show_structure(request: Request) -> Response:
    """Respond to `request` with a structure's page, for its whole record or for the period in the query."""
    context = get_context(request)
    period = get_period(request, context)
    view = replace(_load_view(context, period), written_ns=time_ns(), is_chosen_period=period != ALWAYS)
    summary = summarise_findings(view.findings, TimeFormatter(view.timezone))
    return render_page(
        request,
        "structure_status.html",
        context,
        **create_structure_variables(view, summary, report_id=""),
        query=request.query_params,
        get_alarm_url=lambda episode: create_structure_url(context.name, f"alarms/{episode.id}"),
    )


def download_table(request: Request) -> Response:
    """Respond to `request` with one of the tables of a structure's page."""
    context = get_context(request)
    table_name = request.path_params["table_name"]
    tables = create_structure_tables(_load_view(context, get_period(request, context)))
    if table_name not in tables:
        raise HTTPException(404, f"There is no table {table_name!r}; there are {', '.join(tables)}.")
    headers = create_download_headers(f"{context.name}-{table_name}", ".csv")
    return Response(encode_csv(tables[table_name]), headers=headers, media_type="text/csv")


def _load_view(context: StructureContext, period: Period) -> StructureView:
    """Load the data of a page. After any error, the page shows it with the findings that can be loaded."""

    def load_findings(source: StructureContext, now_ns: int) -> StructureView:
        return load_structure_view(source, period, now_ns, fleet_file_name="")

    def load_findings_and_charts(source: StructureContext, now_ns: int) -> StructureView:
        return add_chart_data(source, load_findings(source, now_ns))

    with _cache_lock:
        previous = _cached_views.get((context.name, period))
    try:
        result = refresh_result(context, previous, load_findings_and_charts)
    except Exception as error:
        (message,) = RunResult.from_exception(error).problems
        view = StructureView(Findings(context.name), context.settings.timezone)
        with suppress(Exception):
            view = load_findings(context, time_ns())
        return add_report_failure(view, message)
    with _cache_lock:
        _cached_views[context.name, period] = result
    return result.value


ROUTES = [Route("/structures/{name}/", show_structure), Route("/structures/{name}/{table_name}.csv", download_table)]
