"""Helper processes, for the part of a task that would hold the GIL.

A task's thread hands such a call to a helper and waits, so a job uses as many cores as it has
threads. A helper is a plain child that ends when its standard input does, and so when its parent is
killed. The libraries' pools do not fit: `multiprocessing` runs the user's script again in each
child, loky's workers outlive a killed parent, and neither can be started from a daemon.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from logging.handlers import BufferingHandler
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

from bert_data.errors import BertDataError, RunFailure

_MAX_WARNINGS = 100_000

_this_thread = threading.local()


def in_helper[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function in a helper process if this thread may use one, and otherwise here."""
    helpers = getattr(_this_thread, "helpers", None)
    return helpers.call(partial(function, *arguments)) if helpers else function(*arguments)


@contextmanager
def in_background(call: Callable[[], object]) -> Iterator[None]:
    """Make a call in a helper process while the block runs, and wait for it at the block's end.

    It is for work that only saves this process time, so an error in the call is ignored.
    """

    def make_call() -> None:
        with suppress(Exception):
            helpers.call(call)

    helpers = Helpers(1, __name__)
    try:
        thread = threading.Thread(target=make_call, daemon=True)
        thread.start()
        yield
        thread.join()
    finally:
        helpers.close()


class Helpers:
    """Some helper processes. They start at once, and load while this process does."""

    def __init__(self, count: int, preload: str) -> None:
        # With -P, a user's random.py in the current folder is not taken for the library's.
        command = [sys.executable, "-P", "-c", f"import {preload}, {__name__} as it; it.serve()"]
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._idle: SimpleQueue[Any] = SimpleQueue()
        self._all = []
        for _ in range(count):
            # In a session of its own, Ctrl-C does not reach it. This process decides what to stop.
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | environment,
                start_new_session=True,
            )
            self._all.append(process)
            self._idle.put(process)

    @contextmanager
    def used_by_this_thread(self) -> Iterator[None]:
        _this_thread.helpers = self
        try:
            yield
        finally:
            _this_thread.helpers = None

    def call[Result](self, call: Callable[[], Result]) -> Result:
        process = self._idle.get()
        try:
            _send(call, process.stdin)
            reply = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            raise RunFailure(
                f"a helper process ended (exit code {process.wait()})",
                "if memory ran out, lower --workers, then run the same command again",
            ) from error
        finally:
            self._idle.put(process)
        if isinstance(reply, Exception):
            raise reply
        return reply.unwrap()

    def close(self) -> None:
        for process in self._all:
            process.kill()
        for process in self._all:
            process.wait()


def serve() -> None:
    """A helper's main loop."""
    calls: SimpleQueue[Callable[[], Any]] = SimpleQueue()
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # So that no stray print spoils a reply.

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            _send(reply_to(calls.get()), replies)
        except BrokenPipeError:
            os._exit(0)
        except Exception as error:
            _send(error, replies)


class Reply[Result](NamedTuple):
    """The result or the error of a call in another process, and its warnings."""

    result: Result | BertDataError
    warnings: list[str]

    def unwrap(self) -> Result:
        """Log the warnings, and return or raise as the call did."""
        for warning in self.warnings:
            logging.getLogger(__name__).warning(warning)
        if isinstance(self.result, BertDataError):
            raise self.result
        return self.result


def reply_to[Result](call: Callable[[], Result]) -> Reply[Result]:
    """Make a call, and collect its result or error and its warnings, to send to another process."""
    thread = threading.get_ident()
    collected = BufferingHandler(_MAX_WARNINGS)
    collected.addFilter(
        lambda record: record.thread == thread and record.levelno >= logging.WARNING
    )
    logger = logging.getLogger("bert_data")
    logger.addHandler(collected)
    result: Result | BertDataError
    try:
        result = call()
    except BertDataError as error:
        result = error
    finally:
        logger.removeHandler(collected)
    return Reply(result, [record.getMessage() for record in collected.buffer])


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
