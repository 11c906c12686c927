"""Process-wide settings for morfast's commands and workers. Importing morfast applies none of them."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from multiprocessing import resource_tracker

TRACEBACK_LOGGER_NAME = "morfast.tracebacks"
"""The logger that receives the tracebacks of unexpected exceptions, at level ERROR."""

LOCK_TIMEOUT_SECONDS = 3600.0
"""The longest wait for a lock that another run holds."""


def raise_gc_threshold() -> None:
    """Collect garbage less often, because by default much of the start-up is spent on traversing imported modules."""
    gc.set_threshold(50_000)


def skip_final_garbage_collection() -> None:
    """Exempt existing objects from the collection at exit, which takes about half a second after a pipeline run."""
    # torch imports Triton, whose nanobind module lists every object that this collection did not free as a leak.
    if "torch" not in sys.modules:
        gc.freeze()


def configure_output_encoding() -> None:
    """Make stdout and stderr able to print any text, such as the unit µε.

    Redirected output is UTF-8, where Windows would use its legacy code page. A terminal keeps its encoding, and so
    does a stream for which the user has set PYTHONIOENCODING: there, a character that it lacks is escaped.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            keeps_encoding = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=stream.encoding if keeps_encoding else "utf-8", errors="backslashreplace")


class _ConsoleHandler(logging.Handler):
    """Prints to the current `sys.stderr`, which is replaced while a progress bar is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


_console_handler = _ConsoleHandler()


def configure_console_logging(verbose: bool) -> None:
    """Print morfast's warnings to stderr, and if `verbose` is true also its other messages and tracebacks."""
    _console_handler.filters = [lambda record: verbose or record.name != TRACEBACK_LOGGER_NAME]
    package_logger = logging.getLogger("morfast")
    package_logger.setLevel(logging.DEBUG if verbose else logging.NOTSET)
    package_logger.addHandler(_console_handler)


@contextmanager
def block_interrupts() -> Iterator[None]:
    """Block SIGINT in this thread, on POSIX systems.

    Processes that the thread starts inherit the mask. They then leave Ctrl-C to their parent, which terminates them,
    and do not each print a traceback.
    """
    if os.name != "posix":
        yield
        return
    # Starting the resource tracker unblocks SIGINT, so it must be running first.
    resource_tracker.ensure_running()
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def override_environment_variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable, and restore its previous state on exit.

    Args:
        name: The variable's name.
        value: Its value inside the context.
    """
    previous_value = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if previous_value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = previous_value
