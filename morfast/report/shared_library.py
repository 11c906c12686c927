"""The chart library, which a page holds inline and issued copies share as one file."""

import hashlib
from functools import cache
from importlib import resources
from typing import NamedTuple


class SharedLibrary(NamedTuple):
    """The script that the pages of an issued copy load from its top directory. Its name has a hash of its content."""

    file_name: str
    content: bytes


@cache
def load_plotly_source() -> str:
    """Load the source of plotly.js."""
    return resources.files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")


@cache
def get_shared_library() -> SharedLibrary:
    """Return plotly.js inside a function, whose source templates/shared_library.js can read although it is a file."""
    content = f"function loadPlotly() {{\n{load_plotly_source()}\n}}\nloadPlotly();\n".encode()
    return SharedLibrary(f"plotly-{hashlib.sha256(content).hexdigest()[:12]}.js", content)


def link_shared_library(page: bytes) -> bytes:
    """Replace the inline library of a structure's `page` with a reference to the shared one.

    A page without charts, or with another version of the library, is returned as it is.
    """
    before, inline_script, after = page.partition(f"<script>{load_plotly_source()}</script>".encode())
    if not inline_script:
        return page
    helper = resources.files("morfast.report").joinpath("templates/shared_library.js").read_text(encoding="utf-8")
    scripts = f'<script class="shared-library" src="../../{get_shared_library().file_name}"></script>\n'
    scripts += f'<script class="shared-library">\n{helper}</script>'
    # Browsers differ in whether 'self' matches a local file.
    before = before.replace(b'content="default-src ', b"content=\"default-src 'self' file: ", 1)
    return before + scripts.encode() + after
