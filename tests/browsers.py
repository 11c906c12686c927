"""Headless browsers from the system's packages, and a record of what goes wrong on their pages."""

import shutil
from contextlib import contextmanager

import pytest

TIMEOUT_MS = 120_000

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]

FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    # No name is resolved, which stops any background request that these preferences miss. Tests use 127.0.0.1.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
}

chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True, scope="module")
"""Marks a test of content that no browser affects, because Firefox takes seconds to start and to open a page."""


@pytest.fixture(scope="module")
def playwright_driver():
    """Playwright. Its event loop blocks `asyncio.run` in this thread, so it must not outlive a module."""
    # Every test session imports this module, and few need Playwright.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(playwright_driver, request):
    """Each of Chromium and Firefox."""
    if request.param == "chromium":
        instance = playwright_driver.chromium.launch(executable_path=_find_program("chromium"), args=CHROMIUM_ARGUMENTS)
    else:
        # This channel drives Mozilla's own build, through WebDriver BiDi.
        instance = playwright_driver.firefox.launch(
            channel="moz-firefox", executable_path=_find_program("firefox-esr"), firefox_user_prefs=FIREFOX_PREFERENCES
        )
    yield instance
    instance.close()


@pytest.fixture(scope="module")
def open_page(browser):
    """A context manager that opens a file offline, and fails on any error or any request but that of a file's page."""

    def is_file_navigation(request):
        return request.is_navigation_request() and request.url.startswith("file:")

    def open_file(path, **context_options):
        return open_url(browser, path.as_uri(), is_file_navigation, offline=True, **context_options)

    return open_file


@pytest.fixture
def open_dashboard(browser):
    """A context manager that opens `path` on an HTTP client's dashboard, and fails on any error or outside request."""

    def open_path(http_client, path, **context_options):
        allowed_prefixes = (str(http_client.base_url.join("/")), "data:", "blob:")
        url = str(http_client.base_url.join(path))
        return open_url(browser, url, lambda request: request.url.startswith(allowed_prefixes), **context_options)

    return open_path


@contextmanager
def open_url(browser, url, is_request_allowed, **context_options):
    """Yield a page at `url`, and fail on any console message, script error, dialog or disallowed request.

    Args:
        browser: A Playwright browser.
        url: The page's address.
        is_request_allowed: A function of a Playwright request.
        **context_options: The arguments of `browser.new_context`.
    """
    errors = []

    def record_dialog(dialog):
        errors.append(dialog.message)
        dialog.dismiss()

    def record_request(request):
        if not is_request_allowed(request):
            errors.append(request.url)

    with browser.new_context(**context_options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", record_dialog)
        page.on("request", record_request)
        page.goto(url)
        yield page
        assert not errors, errors


def measure_printed_chart_widths(page):
    """Print `page`, and return the set of its charts' widths in pixels while it was printed."""
    script = "[...document.querySelectorAll('.js-plotly-plot')].map(chart => chart.querySelector('svg').clientWidth)"
    page.evaluate(f"() => addEventListener('beforeprint', () => window.printWidths = {script})")
    assert page.pdf(format="A4").startswith(b"%PDF")
    return set(page.evaluate("() => window.printWidths"))


def _find_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")
