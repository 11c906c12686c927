"""The explorer's page, and the requests with which its script loads series, alarms and CSV."""

from datetime import timedelta
from time import time_ns

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from morfast.context import StructureContext
from morfast.dashboard.addresses import get_context, get_period
from morfast.dashboard.explorer_data import create_table, serialise_episode, serialise_extremes
from morfast.dashboard.rendering import create_download_headers, render_page
from morfast.errors import InputError
from morfast.io.tables.writer import format_csv
from morfast.periods import DAY, EARLIEST, LATEST, SECOND, Period, format_time, parse_timezone
from morfast.queries.alarms import list_stored_episodes
from morfast.queries.channel_names import find_logged_columns
from morfast.queries.pyramid.extremes import SERIES_KINDS, SeriesId, list_series, load_extremes
from morfast.report import plotly_traces
from morfast.report.formatting import TimeFormatter
from morfast.store.series_metadata import FrameExtent

MAX_SERIES_COUNT = 8
MAX_ALARM_COUNT = 200
SUPPORTED_PERIOD = Period(-25_567 * DAY, 84_006 * DAY)
"""From 1900 to 2200, which leaves room in int64 for the bins at either end."""

_MILLISECOND = SECOND // 1000
_COLOUR_NAMES = ("BLUE", "PALE_BLUE", "SKY_BLUE", "ORANGE", "VERMILION", "PURPLE", "GREY", "NEAR_BLACK")


def show_explorer(request: Request) -> Response:
    """Respond to `request` with the page, set to the series and the period in its query."""
    context = get_context(request)
    timezone = parse_timezone(context.settings.timezone or "UTC")
    fixed_offset = timezone.utcoffset(None)
    period = _resolve_period(request, context)
    settings = {
        "series": [str(series_id) for series_id in _resolve_raw_names(context, _parse_series_ids(request), period)],
        "period": _convert_to_milliseconds(period),
        "supportedPeriod": _convert_to_milliseconds(SUPPORTED_PERIOD),
        "maxSeriesCount": MAX_SERIES_COUNT,
        "timezone": str(timezone),
        "fixedOffsetMs": None if fixed_offset is None else fixed_offset // timedelta(milliseconds=1),
        "kindTitles": {name: kind.title for name, kind in SERIES_KINDS.items()},
        "interval": context.settings.interval,
        "colours": {name: getattr(plotly_traces, name) for name in _COLOUR_NAMES},
    }
    return render_page(request, "explorer.html", context, settings=settings)


def send_catalogue(request: Request) -> Response:
    """Respond to `request` with the identifier of every series, and the period of the whole record."""
    context = get_context(request)
    series_ids = [str(series_id) for series_id in list_series(context)]
    return JSONResponse({"series": series_ids, "period": _convert_to_milliseconds(_find_record_period(context))})


def send_series(request: Request) -> Response:
    """Respond to `request` with the rows of each series in its query: a list with an item for each sampling rate."""
    context = get_context(request)
    period = _resolve_period(request, context)
    return JSONResponse(
        {
            str(series_id): [serialise_extremes(extremes) for extremes in load_extremes(context, series_id, period)]
            for series_id in _parse_series_ids(request)
        }
    )


def send_alarms(request: Request) -> Response:
    """Respond to `request` with the number of alarms in its period, and the last `MAX_ALARM_COUNT` of them."""
    context = get_context(request)
    period = _resolve_period(request, context)
    episodes = [episode for episode in list_stored_episodes(context) if episode.detection.overlaps(period)]
    time_formatter = TimeFormatter(context.settings.timezone)
    alarms = [serialise_episode(episode, time_formatter) for episode in episodes[-MAX_ALARM_COUNT:]]
    return JSONResponse({"count": len(episodes), "alarms": alarms})


def send_csv(request: Request) -> Response:
    """Respond to `request` with the rows that the page draws for the same query, as a CSV file."""
    context = get_context(request)
    period = _resolve_period(request, context)
    extremes = {series_id: load_extremes(context, series_id, period) for series_id in _parse_series_ids(request)}
    headers = create_download_headers(f"{context.name}-{format_time(period.start)}", ".csv")
    return Response(format_csv(create_table(extremes)), headers=headers, media_type="text/csv")


def _parse_series_ids(request: Request) -> list[SeriesId]:
    texts = dict.fromkeys(request.query_params.getlist("series"))
    if len(texts) > MAX_SERIES_COUNT:
        raise InputError(f"`series` is given {len(texts)} times, and the limit is {MAX_SERIES_COUNT}")
    series_ids = []
    for text in texts:
        kind, _, name = text.partition(":")
        if kind not in SERIES_KINDS or not name:
            raise InputError(f"`series` is {text!r}; write KIND:NAME, where KIND is one of {', '.join(SERIES_KINDS)}")
        series_ids.append(SeriesId(kind, name))
    return series_ids


def _resolve_raw_names(context: StructureContext, series_ids: list[SeriesId], period: Period) -> list[SeriesId]:
    """Replace the name of a gauge in a raw series with those of its logged columns, under which readings are stored."""
    resolved_ids = []
    for kind, name in series_ids:
        columns = find_logged_columns(context, name, period) if kind == "raw" else []
        resolved_ids += [SeriesId(kind, column) for column in columns or [name]]
    return list(dict.fromkeys(resolved_ids))[:MAX_SERIES_COUNT]


def _resolve_period(request: Request, context: StructureContext) -> Period:
    """Parse the requested period. An open end is that of the record, or a day from the other end if that is beyond."""
    period = get_period(request, context)
    if period.start == EARLIEST or period.end == LATEST:
        record = _find_record_period(context)
        if period.start == EARLIEST:
            period = Period(record.start if record.start < period.end else period.end - DAY, period.end)
        if period.end == LATEST:
            period = Period(period.start, record.end if record.end > period.start else period.start + DAY)
    if period.clip_to(SUPPORTED_PERIOD) != period:
        raise InputError(f"`start` and `end` must lie within {SUPPORTED_PERIOD}")
    return period


def _find_record_period(context: StructureContext) -> Period:
    """Return the period from the first reading to the last, or the current UTC day if there are none."""
    periods = []
    for series in context.store.list_raw_series():
        if windows := series.list_windows(SUPPORTED_PERIOD):
            first, last = map(FrameExtent.from_window, (windows[0], windows[-1]))
            periods.append(Period(first.first_ns, last.last_ns + series.step_ns).clip_to(SUPPORTED_PERIOD))
    now_ns = time_ns()
    return Period.from_union(periods) if periods else Period(now_ns, now_ns + 1).expand_to_days()


def _convert_to_milliseconds(period: Period) -> list[int]:
    return [period.start // _MILLISECOND, -(-period.end // _MILLISECOND)]


ROUTES = [
    Route("/structures/{name}/explorer", show_explorer),
    Route("/structures/{name}/explorer/catalogue", send_catalogue),
    Route("/structures/{name}/explorer/series", send_series),
    Route("/structures/{name}/explorer/alarms", send_alarms),
    Route("/structures/{name}/explorer/csv", send_csv),
]
