"""S3 clients, configured by the AWS_* environment variables or by an AWS profile.

The store uses obstore, which is fast. Archives use boto3, because obstore cannot list or read a key with `//`.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from obstore.store import S3Store

from morfast.errors import SettingsError

if TYPE_CHECKING:
    import boto3

STALL_TIMEOUT_SECONDS = 60.0
"""A request fails after this time without progress."""

MIN_UPLOAD_BYTES_PER_TIMEOUT = 2**19
"""obstore cannot see an upload's progress, so an upload gets `STALL_TIMEOUT_SECONDS` for each such number of bytes."""

# obstore's limit on a whole request is 30 s by default, and cannot be switched off.
_REQUEST_TIMEOUT = timedelta(days=1)
# botocore renews temporary credentials when they have 10 to 15 minutes left.
_CREDENTIAL_LIFETIME = timedelta(minutes=10)

type _AwsEnvironment = frozenset[tuple[str, str]]


def open_bucket(location: str, upload_bytes: int = 0) -> S3Store:
    """Return an obstore client.

    Args:
        location: The s3:// URL to which the client's keys are relative.
        upload_bytes: The size of the largest object that it will write.
    """
    # Powers of two limit the number of clients.
    timeout_multiple = 1 << (upload_bytes // MIN_UPLOAD_BYTES_PER_TIMEOUT).bit_length()
    return _create_store_client(location, _get_aws_environment(), timeout_multiple * STALL_TIMEOUT_SECONDS)


@contextmanager
def open_archive_client(location: str) -> Iterator[Any]:
    """Yield a boto3 client, and convert its errors to an `OSError` that names `location`."""
    # The import takes 0.2 s, which a fleet with local archives should not wait for.
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield _create_archive_client(_get_aws_environment(), STALL_TIMEOUT_SECONDS)
    except (BotoCoreError, ClientError) as error:
        raise OSError(f"{location}: cannot read from the bucket: {error}") from None


def format_s3_error(error: Exception) -> str:
    """Return the message of an obstore error without its dump of internal state."""
    return str(error).split("\n\nDebug source")[0]


def _get_aws_environment() -> _AwsEnvironment:
    return frozenset((name, value) for name, value in os.environ.items() if name.startswith("AWS_"))


def _is_anonymous() -> bool:
    return os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")


@lru_cache(maxsize=16)
def _create_store_client(location: str, environment: _AwsEnvironment, stall_timeout_seconds: float) -> S3Store:
    """Create a client. Clients are cached because each one loads the system's certificates."""
    options: dict[str, Any] = {}
    endpoints = [value for name, value in environment if name.startswith("AWS_ENDPOINT")]
    if "AWS_ACCESS_KEY_ID" not in os.environ and not _is_anonymous():
        # obstore reads no profile. Importing boto3 takes 0.2 s, so it is done only here.
        from obstore.auth.boto3 import Boto3CredentialProvider

        options["credential_provider"] = Boto3CredentialProvider(_create_session(environment), ttl=_CREDENTIAL_LIFETIME)
        profile_endpoint = _create_archive_client(environment, STALL_TIMEOUT_SECONDS).meta.endpoint_url
        if not endpoints and not profile_endpoint.endswith(".amazonaws.com"):
            endpoints = [profile_endpoint]
            options["endpoint"] = profile_endpoint
    return S3Store.from_url(
        location,
        client_options={
            "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints),
            "timeout": _REQUEST_TIMEOUT,
            "read_timeout": timedelta(seconds=stall_timeout_seconds),
        },
        **options,
    )


@lru_cache(maxsize=4)
def _create_session(environment: _AwsEnvironment) -> boto3.Session:
    """Create a session that has credentials, unless it is anonymous. `environment` is only the cache key."""
    import boto3
    from botocore.exceptions import BotoCoreError

    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        if _is_anonymous() or session.get_credentials():
            return session
    except BotoCoreError as error:
        raise SettingsError(f"the AWS configuration is invalid: {error}") from None
    raise OSError("there are no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")


@lru_cache(maxsize=4)
def _create_archive_client(environment: _AwsEnvironment, stall_timeout_seconds: float) -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config

    config = Config(
        read_timeout=stall_timeout_seconds,
        retries={"mode": "standard"},
        signature_version=UNSIGNED if _is_anonymous() else None,
    )
    # boto3 reads AWS_ENDPOINT_URL itself, but not this other name that obstore accepts.
    return _create_session(environment).client("s3", endpoint_url=os.environ.get("AWS_ENDPOINT"), config=config)
