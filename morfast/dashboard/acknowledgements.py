"""The form that acknowledges an alarm, or adds a note to it."""

from urllib.parse import parse_qsl

from filelock import Timeout
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from morfast.context import StructureContext
from morfast.dashboard.addresses import create_structure_url, get_context
from morfast.dashboard.alarm_pages import MAX_NAME_LENGTH, MAX_NOTE_LENGTH, find_episode
from morfast.queries.alarms import list_stored_episodes
from morfast.services.acknowledge import acknowledge_episode

MAX_BODY_BYTES = 32_000
"""This holds the longest name and note, at 12 bytes for each percent-encoded character."""

_FORM_TYPE = "application/x-www-form-urlencoded"
_LOCK_TIMEOUT_SECONDS = 2


async def post_acknowledgement(request: Request) -> Response:
    """Store the fields `name` and `note` of `request` with its alarm, and redirect to that alarm's page."""
    fields = await _read_form(request)
    name = _get_field(fields, "name", MAX_NAME_LENGTH)
    note = _get_field(fields, "note", MAX_NOTE_LENGTH)
    return await run_in_threadpool(_acknowledge_alarm, request, name, note)


async def _read_form(request: Request) -> dict[str, str]:
    if not request.headers.get("Content-Type", "").startswith(_FORM_TYPE):
        raise HTTPException(415, f"The body must be {_FORM_TYPE}.")
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body may be at most {MAX_BODY_BYTES:,} bytes.")
    try:
        return dict(parse_qsl(body.decode(), errors="strict"))
    except ValueError:
        raise HTTPException(400, "The body is not valid UTF-8.") from None


def _get_field(fields: dict[str, str], field_name: str, max_length: int) -> str:
    # A browser sends a line break as two characters, but counts it as one.
    text = fields.get(field_name, "").replace("\r\n", "\n").strip()
    if not 0 < len(text) <= max_length:
        raise HTTPException(400, f"The {field_name} must have 1 to {max_length:,} characters, and has {len(text):,}.")
    return text


def _acknowledge_alarm(request: Request, name: str, note: str) -> Response:
    context = get_context(request)
    episode_id = find_episode(request, context).id
    if all(episode.id != episode_id for episode in list_stored_episodes(context)):
        _require_no_run(context)
    acknowledge_episode([context], episode_id, name, note)
    return RedirectResponse(create_structure_url(context.name, f"alarms/{episode_id}") + "#notes", 303)


def _require_no_run(context: StructureContext) -> None:
    """Refuse at once if storing a new episode would have to wait for a run, which may take hours."""
    try:
        with context.create_lock().acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            return
    except Timeout:
        message = "A run is in progress, and has yet to store this alarm. Send the note again when it has finished."
        raise HTTPException(409, message) from None


ROUTES = [Route("/structures/{name}/alarms/{episode_id}/acknowledge", post_acknowledgement, methods=["POST"])]
