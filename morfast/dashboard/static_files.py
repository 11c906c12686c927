"""Scripts and style sheets: the dashboard's own, the report's, and Plotly. Each is compressed once and cached."""

import gzip
import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
_GZIP_LEVEL = 5


@dataclass(frozen=True)
class _StaticFile:
    content: bytes

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:12]

    @cached_property
    def compressed_content(self) -> bytes:
        return gzip.compress(self.content, _GZIP_LEVEL)


def get_static_url(file_name: str) -> str:
    """Return the URL of the static file `file_name`. It changes with the content, so browsers may cache it forever."""
    return f"/static/{file_name}?v={_load_file(file_name).digest}"


def send_static_file(request: Request) -> Response:
    """Respond to `request` with the file in its path parameter `file_name`."""
    file_name = request.path_params["file_name"]
    if file_name not in _list_files():
        raise HTTPException(404, f"There is no static file {file_name!r}.")
    file = _load_file(file_name)
    media_type = _MEDIA_TYPES[PurePosixPath(file_name).suffix]
    headers = {"Vary": "Accept-Encoding"}
    if request.query_params.get("v") == file.digest:
        headers["Cache-Control"] = "private, max-age=31536000, immutable"
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return Response(file.content, headers=headers, media_type=media_type)
    return Response(file.compressed_content, headers=headers | {"Content-Encoding": "gzip"}, media_type=media_type)


@cache
def _list_files() -> dict[str, Traversable]:
    files = [
        resources.files("plotly") / "package_data" / "plotly.min.js",
        *(resources.files("morfast.report") / "templates").iterdir(),
        *(resources.files("morfast.dashboard") / "static").iterdir(),
    ]
    return {file.name: file for file in files if PurePosixPath(file.name).suffix in _MEDIA_TYPES}


@cache
def _load_file(file_name: str) -> _StaticFile:
    return _StaticFile(_list_files()[file_name].read_bytes())


ROUTES = [Route("/static/{file_name}", send_static_file)]
