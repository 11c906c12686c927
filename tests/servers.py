"""Real servers for tests, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from secrets import token_hex

import pytest

BUCKET = "morfast"
STARTUP_TIMEOUT_SECONDS = 180


def find_free_ports(count):
    """Return `count` distinct loopback ports that are not in use."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@dataclass(frozen=True)
class S3Server:
    """A running S3 server. `environment` holds the variables that point a client at it."""

    environment: dict[str, str]

    def create_location(self):
        """Return the address of a new, empty prefix in the server's bucket."""
        return f"s3://{BUCKET}/{token_hex(4)}"

    def create_client(self):
        """Create a boto3 client that does not retry."""
        # Every test session imports this module, and few need boto3, which is slow to import.
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            region_name=self.environment["AWS_REGION"],
            config=Config(retries={"max_attempts": 0}, proxies={}),
        )


@contextmanager
def run_seaweedfs(data_directory):
    """Run a SeaweedFS S3 server with one bucket, or skip the test if SeaweedFS is not installed."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (`weed`) is not on PATH")
    services = ("s3", "master", "volume", "filer")
    port_options = [f"{service}.{option}" for service in services for option in ("port", "port.grpc")]
    ports = dict(zip(port_options, find_free_ports(len(port_options)), strict=True))
    server = S3Server(
        {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "NO_PROXY": "127.0.0.1",
        }
    )
    command = ["weed", "server", f"-dir={data_directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64"]
    command += ["-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    command += [f"-{option}={port}" for option, port in ports.items()]
    log_path = data_directory / "weed.log"
    environment = os.environ | server.environment
    with log_path.open("w") as log:
        process = subprocess.Popen(command, cwd=data_directory, env=environment, stdout=log, stderr=log)
    try:
        _wait_until_writable(server, process, log_path)
        yield server
    finally:
        process.kill()
        process.wait()


def _wait_until_writable(server, process, log_path):
    from botocore.exceptions import BotoCoreError, ClientError

    client = server.create_client()
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            # Conditional writes are the last feature to become available.
            client.put_object(Bucket=BUCKET, Key=token_hex(4), Body=b"ready", IfNoneMatch="*")
            return
        except BotoCoreError, ClientError:
            time.sleep(0.3)
    pytest.fail(f"SeaweedFS did not start:\n{log_path.read_text()[-3000:]}")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """One S3 server for the whole test session."""
    with run_seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The S3 server, with the environment of this process and its children pointed at it."""
    for name in list(os.environ):
        if name.startswith("AWS_"):
            monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server
