"""A Prefect server, a Dask cluster and `morfast serve`, as processes on loopback that can be killed."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
from distributed import Security

from tests.flows.processes import PrefectApi
from tests.servers import find_free_ports

WORKER_NAMES = ("worker-1", "worker-2")
TIMEOUT_SECONDS = 1800
POLL_SECONDS = 0.5


class Services(ExitStack):
    """A context manager that runs the services. Prefect's server has its default settings, apart from a password.

    Args:
        directory: The directory of their databases, certificate and logs.
        fleet_file: The fleet to serve.
    """

    def __init__(self, directory: Path, fleet_file: Path) -> None:
        super().__init__()
        self._directory = directory
        self._processes: dict[str, subprocess.Popen] = {}
        server_port, scheduler_port = find_free_ports(2)
        self.api = PrefectApi(server_port, f"morfast:{secrets.token_urlsafe()}")
        self._environment = _build_environment(directory, self.api)
        address = f"tls://127.0.0.1:{scheduler_port}"
        dashboard = ["--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        worker = ["dask", "worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *dashboard]
        self._commands = {
            "server": ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(server_port), "--no-ui"],
            "scheduler": ["dask", "scheduler", "--host", address, *dashboard],
            **dict.fromkeys(WORKER_NAMES, worker),
        }
        self._serve_command = ["morfast", "serve", str(fleet_file), "--scheduler", address]

    def start(self) -> str:
        """Start every service, and return the ID of the fleet's deployment."""
        self.callback(self._stop_all)
        self.wait_until(lambda: self.api.list_objects("flows") == [])
        self._start_process("serve", self._serve_command)
        return self.wait_until(lambda: self.api.list_objects("deployments"))[0]["id"]

    def kill(self, name: str) -> None:
        """Kill the service `name` with SIGKILL. The next `wait_until` starts it again."""
        self._processes[name].kill()
        self._processes[name].wait()

    def wait_until[T](self, condition: Callable[[], T | None]) -> T:
        """Return the first true value of `condition`. Meanwhile restart what exits, as a container runtime does.

        Raises:
            RuntimeError: If `morfast serve` exits, which is never restarted, or the wait times out.
        """
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if "serve" in self._processes and self._processes["serve"].poll() is not None:
                raise RuntimeError(f"`morfast serve` exited; its log is in {self._directory}")
            for name, command in self._commands.items():
                if name not in self._processes or self._processes[name].poll() is not None:
                    self._start_process(name, command)
            with suppress(httpx.HTTPError):
                if value := condition():
                    return value
            time.sleep(POLL_SECONDS)
        raise RuntimeError(f"the condition was still false after {TIMEOUT_SECONDS} s; see {self._directory}")

    def _start_process(self, name: str, command: list[str]) -> None:
        with (self._directory / f"{name}.log").open("a") as log:
            arguments = [sys.executable, "-m", *command]
            self._processes[name] = subprocess.Popen(arguments, stdout=log, stderr=log, env=self._environment)

    def _stop_all(self) -> None:
        for process in reversed(self._processes.values()):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()
            process.wait()


def _build_environment(directory: Path, api: PrefectApi) -> dict[str, str]:
    security = Security.temporary()
    tls_paths = {"CERT": directory / "cert.pem", "KEY": directory / "key.pem"}
    tls_paths["CERT"].write_text(security.tls_ca_file)
    tls_paths["KEY"].touch(mode=0o600)
    tls_paths["KEY"].write_text(security.tls_client_key)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        environment |= {f"DASK_DISTRIBUTED__COMM__TLS__{role}__{kind}": str(path) for kind, path in tls_paths.items()}
    return environment | {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(tls_paths["CERT"]),
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_HOME": str(directory / "prefect"),
        "PREFECT_API_URL": f"http://127.0.0.1:{api.port}/api",
        "PREFECT_API_AUTH_STRING": api.credentials,
        "PREFECT_SERVER_API_AUTH_STRING": api.credentials,
    }
