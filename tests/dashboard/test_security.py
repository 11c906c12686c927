"""Tests of the dashboard's isolation from other web pages, its password, and its error responses."""

import pytest

from morfast.dashboard.authentication import MAX_FAILED_ATTEMPTS
from morfast.dashboard.rendering import create_download_headers
from morfast.dashboard.server import PASSWORD_VARIABLE, open_listener, read_password
from morfast.dashboard.static_files import get_static_url
from morfast.errors import SettingsError
from tests.fixtures.beams import BeamFleet
from tests.fixtures.dashboards import serve_fleet

PASSWORD = "pâss:word"


@pytest.fixture(scope="module")
def fleet_file(tmp_path_factory):
    return BeamFleet(tmp_path_factory.mktemp("empty")).write_fleet(file_indices=()).fleet_file


@pytest.fixture(scope="module")
def client(fleet_file):
    with serve_fleet(fleet_file) as http_client:
        yield http_client


@pytest.mark.parametrize("path", ["/", "/missing", "/static/report.css"])
def test_every_response_has_the_security_headers_and_no_cors(client, path):
    headers = client.get(path).headers
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert "script-src 'self';" in headers["Content-Security-Policy"]
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert headers["Cache-Control"] == "no-store"
    assert not any(name.startswith("access-control") for name in headers)


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("site.example", 403), ("127.0.0.1.example", 403), ("[", 403)],
)
def test_only_loopback_host_names_are_served_without_a_password(client, host, expected_status):
    assert client.get("/", headers={"Host": host}).status_code == expected_status


@pytest.mark.parametrize(
    ("method", "headers", "expected_status"),
    [
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("POST", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, 403),
        ("POST", {"Origin": "http://site.example"}, 403),
        ("POST", {"Origin": "null"}, 403),
        ("POST", {"Origin": "http://localhost:8", "Host": "localhost:9"}, 403),
        ("POST", {"Origin": "http://localhost:9", "Host": "localhost:9"}, 405),
    ],
)
def test_other_origins_can_only_link_to_a_page(client, method, headers, expected_status):
    assert client.request(method, "/", headers=headers).status_code == expected_status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "dashboard.example"])
def test_any_address_but_loopback_requires_a_password(monkeypatch, host):
    monkeypatch.setenv(PASSWORD_VARIABLE, " ")
    assert read_password("127.0.0.1") is None
    with pytest.raises(SettingsError, match=PASSWORD_VARIABLE):
        read_password(host)
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    assert read_password(host) == PASSWORD


def test_wrong_passwords_are_refused_and_rate_limited(fleet_file, caplog):
    with serve_fleet(fleet_file, PASSWORD) as client:
        for _ in range(MAX_FAILED_ATTEMPTS + 1):
            assert client.get("/static/report.css").status_code == 401
        assert client.get("/", auth=("ada", PASSWORD), headers={"Host": "dashboard.example"}).status_code == 200
        assert client.get("/", headers={"Authorization": "Basic ?"}).status_code == 401
        for attempt in range(MAX_FAILED_ATTEMPTS - 1):
            headers = {"X-Forwarded-For": f"192.0.2.{attempt}"}
            assert client.get("/", auth=("ada", PASSWORD[:-1]), headers=headers).status_code == 401
        assert client.get("/", auth=("ada", PASSWORD)).status_code == 429
    assert PASSWORD[:-1] not in caplog.text


def test_a_port_in_use_is_named(client):
    with pytest.raises(OSError, match=f"port {client.base_url.port} of 127.0.0.1 is in use"):
        open_listener("127.0.0.1", client.base_url.port)


def test_an_error_page_shows_the_request_as_text(client):
    response = client.get("/static/<img src=x>", headers={"Accept": "text/html"})
    assert response.status_code == 404
    assert "&lt;img src=x&gt;" in response.text


def test_a_static_file_is_compressed_and_cached(client):
    response = client.get(get_static_url("charts.js"))
    assert response.headers["Content-Encoding"] == "gzip"
    assert "immutable" in response.headers["Cache-Control"]
    assert "Plotly" in response.text


def test_a_download_name_has_no_path_quote_or_line_break():
    (header,) = create_download_headers('../Brücke"\r\n;x', ".csv").values()
    assert header == "attachment; filename=\"Br_cke_x.csv\"; filename*=UTF-8''Br%C3%BCcke_x.csv"
