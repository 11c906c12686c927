"""The inbox of alarms, and the page of one alarm with its evidence."""

from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from morfast.assessment.verdict import Detection, Episode
from morfast.context import StructureContext
from morfast.dashboard.addresses import create_structure_url, get_context
from morfast.dashboard.fleet_page import FleetState, collect_fleet_state
from morfast.dashboard.rendering import render_page
from morfast.periods import HOUR, MINUTE, format_time
from morfast.pipeline.runner import RunResult
from morfast.queries.alarms import list_stored_episodes
from morfast.queries.chart_evidence import load_alarm_evidence
from morfast.report.evidence_charts import create_evidence_charts
from morfast.report.evidence_view import AlarmEvidence
from morfast.report.formatting import TimeFormatter
from morfast.report.summary import StructureSummary

MAX_INBOX_ROWS = 2000
MAX_NAME_LENGTH = 100
MAX_NOTE_LENGTH = 2000

_MAX_LINKED_CHANNELS = 3


class InboxRow(NamedTuple):
    """An alarm `episode`, with the `summary` of its structure and the `time_formatter` of that structure's zone."""

    episode: Episode
    summary: StructureSummary
    time_formatter: TimeFormatter


def show_inbox(request: Request) -> Response:
    """Respond to `request` with the fleet's open alarms, or with all of them if its query has `show=all`."""
    return _render_inbox(request, collect_fleet_state(request), None)


def show_structure_alarms(request: Request) -> Response:
    """Respond to `request` with the inbox of one structure."""
    context = get_context(request)
    return _render_inbox(request, FleetState([request.app.state.monitor.refresh_state(context.name)], 0), context)


def show_alarm(request: Request) -> Response:
    """Respond to `request` with an alarm's evidence, its notes, and the form that acknowledges it."""
    context = get_context(request)
    episode = find_episode(request, context)
    time_formatter = TimeFormatter(context.settings.timezone)
    charts = []
    chart_problems = []
    evidence = AlarmEvidence(episode.detection)
    try:
        evidence = load_alarm_evidence(context, episode.detection)
        charts = create_evidence_charts(evidence, time_formatter)
    except Exception as error:
        # An alarm whose readings cannot be loaded must still be readable, and open to acknowledgement.
        chart_problems = RunResult.from_exception(error).problems
    return render_page(
        request,
        "alarm.html",
        context,
        episode=episode,
        time_formatter=time_formatter,
        charts=charts,
        chart_problems=chart_problems,
        explorer_url=_create_explorer_url(context.name, evidence),
        field_url=_create_field_url(context.name, episode.detection),
        max_name_length=MAX_NAME_LENGTH,
        max_note_length=MAX_NOTE_LENGTH,
    )


def find_episode(request: Request, context: StructureContext) -> Episode:
    """Find the episode of the structure `context` that the path of `request` names, or raise a 404 error."""
    episode_id = request.path_params["episode_id"].lower()
    # What the checks detect now takes precedence over what is stored.
    for episode in [*request.app.state.monitor.refresh_state(context.name).alarms, *list_stored_episodes(context)]:
        if episode.id == episode_id:
            return episode
    raise HTTPException(404, f"The structure {context.name!r} has no alarm {episode_id!r}.")


def _render_inbox(request: Request, fleet: FleetState, context: StructureContext | None) -> Response:
    shows_all = request.query_params.get("show") == "all"
    rows = [
        InboxRow(episode, state.summary, TimeFormatter(state.summary.timezone))
        for state in fleet.states
        for episode in state.alarms
        if shows_all or episode.requires_action
    ]
    rows.sort(key=lambda row: _get_urgency(row.episode))
    return render_page(
        request, "inbox.html", context, fleet=fleet, rows=rows, shows_all=shows_all, max_row_count=MAX_INBOX_ROWS
    )


def _get_urgency(episode: Episode) -> tuple[int, ...]:
    """Put first the open alarms that nobody has acknowledged, then the other open ones, and last the history."""
    if not episode.requires_action:
        return 2, -episode.detection.raised_ns
    return int(episode.acknowledgement is not None), episode.detection.status.rank, -episode.detection.raised_ns


def _create_explorer_url(structure: str, evidence: AlarmEvidence) -> str:
    """Link to the series behind an alarm, from as long before its onset as it took to be raised."""
    detection = evidence.detection
    min_margin_ns = MINUTE if detection.kind == "limit" else HOUR
    margin_ns = max(detection.raised_ns - detection.onset_ns, min_margin_ns)
    start = format_time(detection.onset_ns - margin_ns)
    end = None if detection.cleared_ns is None else format_time(detection.cleared_ns + margin_ns)
    return create_structure_url(structure, "explorer", series=_list_series(evidence), start=start, end=end)


def _create_field_url(structure: str, detection: Detection) -> str | None:
    """Link to the field at the time at which a hot spot passed its limit, or return None for any other alarm."""
    if (detection.kind, detection.cause) != ("limit", "exceeded"):
        return None
    quantity = f"hotspot:{detection.subject}"
    return create_structure_url(structure, "field", time=format_time(detection.raised_ns), quantity=quantity)


def _list_series(evidence: AlarmEvidence) -> list[str]:
    """List the explorer's names of the series that show an alarm. With none, the explorer chooses."""
    detection = evidence.detection
    located_names = [] if evidence.locations is None else list(evidence.locations.index)
    names = [detection.subject] if detection.subject else located_names
    match detection.kind, detection.cause:
        case "data", _:
            series_kinds = []
        case "structure", "trend":
            names = list(detection.evidence)[:_MAX_LINKED_CHANNELS]
            series_kinds = ["trend"]
        case "structure", "mode_lost":
            series_kinds = ["frequency", "damping"]
        case "gauge", "zero_jump" | "zero_drift":
            series_kinds = ["raw", "trend"]
        case "limit", cause if cause.startswith("rule_"):
            series_kinds = ["trend"]
        case "limit", cause if cause.startswith("comfort_"):
            series_kinds = ["vibration", "raw"]
        case "limit" | "fatigue", _:
            series_kinds = ["hotspot"]
        case _:
            series_kinds = ["raw", "conditioned"]
    return [f"{kind}:{name}" for name in names for kind in series_kinds]


ROUTES = [
    Route("/alarms", show_inbox),
    Route("/structures/{name}/alarms", show_structure_alarms),
    Route("/structures/{name}/alarms/{episode_id}", show_alarm),
]
