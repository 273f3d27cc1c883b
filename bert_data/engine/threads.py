"""An ordered, cancellable thread pool, and the machine's usable cores and memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path

from bert_data.cancellation import stop_this_thread_on

_GRACE_SECONDS = 1.0
_CGROUP_MEMORY_LIMITS = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory.high",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Generator[Result]:
    """`map`, on a pool of threads. The kernels release the GIL, so every core is kept busy."""
    workers = workers or usable_cores()
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=stop_this_thread_on, initargs=(abandoned,))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending[0].result()
                pending.popleft()
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in pending if not future.cancelled()], _GRACE_SECONDS)


@cache
def usable_cores() -> int:
    from loky import cpu_count

    return cpu_count()


@cache
def usable_memory() -> int:
    """The machine's memory in bytes, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # With no limit, the file is missing or says "max".
            limits.append(int(Path(path).read_text()))
    return min(limits)
