"""Responses: pages from the dashboard's and the report's templates, and downloads."""

import re
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse

from morfast.context import StructureContext
from morfast.dashboard.addresses import create_structure_url, create_url
from morfast.dashboard.static_files import get_static_url
from morfast.report.pages import get_template_environment

STRUCTURE_TABS = {"": "Status", "alarms": "Alarms", "explorer": "Explorer", "field": "Field"}
"""The labels of a structure's views, by the last segment of their paths."""

_MAX_FILE_STEM_LENGTH = 100


def render_page(
    request: Request,
    template_name: str,
    context: StructureContext | None = None,
    status_code: int = 200,
    **variables: Any,
) -> HTMLResponse:
    """Render a template that extends "base.html".

    Args:
        request: The request, which selects the current entry of the navigation.
        template_name: A template of the dashboard or of the report.
        context: The structure whose tabs the page shows, if any. The template gets its name as `structure_name`.
        status_code: The HTTP status.
        **variables: The template's other variables.
    """
    template = _get_environment().get_template(template_name)
    segments = request.url.path.split("/")
    navigation = {
        "structure_name": context.name if context else None,
        "current_view": "".join(segments[3:4] if context else segments[1:2]),
    }
    return HTMLResponse(template.render(variables | navigation), status_code)


def create_download_headers(file_stem: str, suffix: str) -> dict[str, str]:
    """Create the header that makes a browser save a response.

    Args:
        file_stem: The file's name without its suffix. It may be any text: unsafe characters are replaced.
        suffix: The suffix, such as ".csv".
    """
    safe_stem = re.sub(r"[^\w.-]+", "_", file_stem)[:_MAX_FILE_STEM_LENGTH].strip("._-") or "download"
    file_name = safe_stem + suffix
    ascii_name = re.sub(r"[^\x00-\x7f]", "_", file_name)
    return {"Content-Disposition": f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(file_name)}"}


@cache
def _get_environment() -> Environment:
    # The dashboard's base.html takes precedence, so that the report's pages appear in the dashboard's layout.
    loader = ChoiceLoader([PackageLoader("morfast.dashboard"), PackageLoader("morfast.report")])
    environment = get_template_environment().overlay(loader=loader)
    environment.globals = environment.globals | {
        "STRUCTURE_TABS": STRUCTURE_TABS,
        "create_structure_url": create_structure_url,
        "create_url": create_url,
        "get_static_url": get_static_url,
    }
    return environment
