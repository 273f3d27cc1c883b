"""Stopping a thread's long task, after Ctrl-C or another task's error."""

import threading
from concurrent.futures import CancelledError

_this_thread = threading.local()


def stop_this_thread_on(event: threading.Event) -> None:
    _this_thread.abandoned = event


def stop_if_abandoned() -> None:
    """Raise if the pool has given up on this thread, after Ctrl-C or another task's error."""
    if hasattr(_this_thread, "abandoned") and _this_thread.abandoned.is_set():
        raise CancelledError
