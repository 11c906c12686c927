"""Printing of a page to PDF, with a browser that is installed on this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from morfast.errors import MorfastError, SettingsError
from morfast.files import write_atomically

PRINT_TIMEOUT_SECONDS = 300

_BROWSER_COMMANDS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "msedge",
    # The installers for macOS and Windows do not add to PATH.
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)
_BROWSER_ARGUMENTS = (
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    "--no-pdf-header-footer",
    "--no-proxy-server",
)


def find_browser(setting: str | None) -> str:
    """Return the path of the browser that `setting` names, or by default of any Chromium, Chrome or Edge.

    Raises:
        SettingsError: If there is none.
    """
    for command in [setting] if setting else _BROWSER_COMMANDS:
        if path := shutil.which(command):
            return path
    if setting:
        raise SettingsError(f"`operations.browser` is {setting!r}, which is not an executable file")
    raise SettingsError("a PDF needs Chromium, Chrome or Edge; install one, or give its path as `operations.browser`")


def print_page(browser: str, page_path: Path, pdf_path: Path) -> None:
    """Print a page with its charts. The browser has a profile of its own, and can resolve no host name.

    Args:
        browser: The result of `find_browser`.
        page_path: The HTML file.
        pdf_path: The file to write, which appears atomically.

    Raises:
        MorfastError: If the browser fails, or takes longer than `PRINT_TIMEOUT_SECONDS`.
    """
    # A browser that is installed as a snap cannot reach the system's temporary directory.
    with TemporaryDirectory(prefix="printing-", dir=pdf_path.parent, ignore_cleanup_errors=True) as directory:
        output_path = Path(directory, pdf_path.name).resolve()
        command = [browser, *_BROWSER_ARGUMENTS, f"--user-data-dir={output_path.parent}"]
        # Chromium refuses to start its sandbox as root.
        if sys.platform == "linux" and os.geteuid() == 0:
            command.append("--no-sandbox")
        command += [f"--print-to-pdf={output_path}", page_path.resolve().as_uri()]
        try:
            result = subprocess.run(command, capture_output=True, timeout=PRINT_TIMEOUT_SECONDS, check=False)
        except subprocess.TimeoutExpired:
            raise MorfastError(f"{browser} did not print {page_path} within {PRINT_TIMEOUT_SECONDS} s") from None
        if result.returncode or not output_path.exists():
            output = result.stderr.decode(errors="replace").strip()[-500:]
            raise MorfastError(f"{browser} did not print {page_path} (exit status {result.returncode}): {output}")
        write_atomically(pdf_path, output_path.read_bytes())
