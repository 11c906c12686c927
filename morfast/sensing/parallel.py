"""Thread parallelism over chunks of frames, which uses the cores better than threading each small matrix product."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import ceil

import numpy as np
from threadpoolctl import ThreadpoolController

MAX_THREADS = 8
"""Each thread holds one chunk in memory, so the limit bounds the peak memory."""

# glibc returns freed memory to the system, and faults it in again for every chunk, until it has seen a block this large
# freed. On the reference deck this cuts page faults tenfold, and the time of intervals for 2,000 frames by about 15%.
np.empty(30 * 2**20, np.uint8)


def split_into_chunks(item_count: int, max_chunk_size: int) -> list[slice]:
    """Split a range into chunks of nearly equal size, so that the threads finish together.

    Args:
        item_count: The length of the range. Zero gives no chunks.
        max_chunk_size: The largest number of items in a chunk.
    """
    chunk_count = ceil(item_count / max_chunk_size)
    return [
        slice(item_count * index // chunk_count, item_count * (index + 1) // chunk_count)
        for index in range(chunk_count)
    ]


def run_in_threads[Item](function: Callable[[Item], None], items: Sequence[Item]) -> None:
    """Call a function on every item, within the current BLAS thread limit.

    A job that is limited to one BLAS thread therefore stays on one core.

    Args:
        function: The function to call. It must be thread-safe.
        items: Its arguments.
    """
    thread_limit = _get_blas_thread_limit() if len(items) > 1 else 1
    thread_count = min(thread_limit, len(items), MAX_THREADS)
    if thread_count < 2:
        for item in items:
            function(item)
        return
    with _get_blas_controller().limit(limits=thread_limit // thread_count), ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(function, items))


def _get_blas_thread_limit() -> int:
    return min((library["num_threads"] for library in _get_blas_controller().info()), default=1)


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
