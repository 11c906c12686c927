"""Locks between the runs of several machines, as leases in a shared Prefect server's database.

Prefect's concurrency limits cannot serve: by default a server keeps their leases in memory and their counts in its
database, so a slot that is held when it restarts is never released. A lease here is a Prefect variable, whose name
is unique and whose time of update expires.
"""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from threading import Event, Thread
from uuid import UUID, uuid4

import httpx
import psutil
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import VariableCreate
from prefect.client.schemas.objects import Variable
from prefect.exceptions import ObjectAlreadyExists

from morfast.flows.prefect_server import is_server_shared
from morfast.store import compute_fingerprint

LEASE_SECONDS = 120.0
"""A lease that was not renewed for this long is free. It also bounds the difference between the machines' clocks."""
RENEWALS_PER_LEASE = 6
POLL_SECONDS = 2.0

logger = logging.getLogger(__name__)


class LeaseTimeoutError(TimeoutError):
    """Another run that is alive held a lease for the whole of the timeout."""


@contextmanager
def hold_lease(*resource_names: str, timeout_seconds: float) -> Iterator[None]:
    """Hold the lease of a resource, if the current server is shared.

    If the server cannot be reached, the body runs without the lease. The store's transactions keep overlapping runs
    safe, and at worst an alarm is announced twice.

    Args:
        *resource_names: The parts of the resource's name.
        timeout_seconds: The longest wait for another run to release it.

    Raises:
        LeaseTimeoutError: If the wait times out.
    """
    if not is_server_shared():
        yield
        return
    with get_client(sync_client=True) as client:
        try:
            lease_id = _acquire_lease(client, f"morfast-lease-{compute_fingerprint(*resource_names)}", timeout_seconds)
        except httpx.HTTPError as error:
            logger.warning("continuing without a lease, because Prefect's server failed: %s", error)
            lease_id = None
        if lease_id is None:
            yield
            return
        stop_event = Event()
        Thread(target=_renew_lease, args=(client, lease_id, stop_event), daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()
            _delete_lease(client, lease_id)


def _acquire_lease(client: SyncPrefectClient, name: str, timeout_seconds: float) -> UUID:
    holder = {"host": socket.gethostname(), "pid": os.getpid(), "token": uuid4().hex}
    deadline = time.monotonic() + timeout_seconds
    while True:
        with suppress(ObjectAlreadyExists):
            return client.create_variable(VariableCreate(name=name, value=holder)).id
        lease = client.read_variable_by_name(name)
        if lease is None:
            continue
        # The client repeats a request whose response was lost, and then meets the lease that it created itself.
        if lease.value == holder:
            return lease.id
        if _is_abandoned(lease) and _delete_lease(client, lease.id):
            continue
        if time.monotonic() >= deadline:
            raise LeaseTimeoutError(f"another run has held the lease {name} for more than {timeout_seconds:g} seconds")
        time.sleep(POLL_SECONDS)


def _is_abandoned(lease: Variable) -> bool:
    """Return whether `lease` has expired, or belongs to a process of this machine that no longer exists."""
    assert isinstance(lease.value, dict) and lease.updated
    is_holder_dead = lease.value["host"] == socket.gethostname() and not psutil.pid_exists(lease.value["pid"])
    return is_holder_dead or datetime.now(UTC) - lease.updated > timedelta(seconds=LEASE_SECONDS)


# These two address a lease by its ID, so that they cannot affect a later lease of the same name.
def _renew_lease(client: SyncPrefectClient, lease_id: UUID, stop_event: Event) -> None:
    while not stop_event.wait(LEASE_SECONDS / RENEWALS_PER_LEASE):
        # A RuntimeError means that the holder has just closed the client.
        with suppress(httpx.HTTPError, RuntimeError):
            client.request("PATCH", "/variables/{id}", path_params={"id": lease_id}, json={"tags": ["morfast"]})


def _delete_lease(client: SyncPrefectClient, lease_id: UUID) -> bool:
    """Return whether the lease was deleted. If the server cannot be reached, it expires instead."""
    with suppress(httpx.HTTPError):
        client.request("DELETE", "/variables/{id}", path_params={"id": lease_id})
        return True
    return False
