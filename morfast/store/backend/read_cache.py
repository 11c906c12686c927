"""A context in which each transaction log and versioned document is fetched from the store only once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_active_cache: ContextVar[dict[Hashable, Any] | None] = ContextVar("active_cache", default=None)


@contextmanager
def cached_snapshot() -> Iterator[None]:
    """Cache the reads of transaction logs and versioned documents, so that lookups in a loop make no requests.

    Commits of this process are visible at once. Those of other processes may be invisible until the outermost context
    exits: a nested context shares the enclosing cache. A commit is always based on the latest version.
    """
    if _active_cache.get() is not None:
        yield
        return
    token = _active_cache.set({})
    try:
        yield
    finally:
        _active_cache.reset(token)


def read_through_cache[Value](key: Hashable, load: Callable[[], Value], refresh: bool = False) -> Value:
    """Return a value from the cache of the active `cached_snapshot`, or load it.

    Args:
        key: The value's identity in the cache.
        load: The function that reads the value from the store.
        refresh: Whether to load the value even if it is cached.
    """
    cache = _active_cache.get()
    if cache is None:
        return load()
    if refresh or key not in cache:
        cache[key] = load()
    return cache[key]
