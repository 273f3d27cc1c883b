"""Terminal output: results on standard output; progress, notes and warnings on standard error."""

import io
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from bert_data.display import printable
from bert_data.errors import BertDataError

if TYPE_CHECKING:
    from bert_data.engine.tasks import Progress

_bar: Any = None


def make_output_reliable() -> None:
    """Make a failed or partial write to standard output raise a clear error."""
    if sys.stdout is not None:
        raw = io.FileIO(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(_StandardOutput(raw), sys.stdout.encoding)


@contextmanager
def logging_to_terminal() -> Iterator[None]:
    """Show the package's log messages on standard error."""
    logger = logging.getLogger("bert_data")
    handler = _StandardError()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def note(message: str) -> None:
    """Print a line on standard error, without disturbing a progress bar."""
    if _bar is not None:
        _bar.write(printable(message), file=sys.stderr)
    else:
        click.echo(printable(message), err=True)


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    """Yield a callback that shows one progress bar at a time, or None if there is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    def close() -> None:
        global _bar
        if _bar is not None:
            _bar.close()
        _bar = None

    def show(label: str, done: int, total: int) -> None:
        global _bar
        if done == 0:
            close()
            _bar = tqdm(desc=label, total=total, unit="task", leave=False)
        _bar.update(done - _bar.n)

    try:
        yield show
    finally:
        close()


def print_facts(title: str, facts: Iterable[tuple[str, str]]) -> None:
    """Print a title, and under it a table of labels and values."""
    facts = list(facts)
    width = max(len(name) for name, _ in facts)
    click.secho(printable(title), bold=True)
    for name, value in facts:
        click.echo(printable(f"  {name:<{width}}  {value}"))


class _StandardOutput(io.BufferedWriter):
    """Writes all that it is given, or raises a clear error.

    With PYTHONUNBUFFERED set, Python's own standard output drops what one call did not take.
    """

    def write(self, data: Any) -> int:
        with self._clear_error():
            return super().write(data)

    def flush(self) -> None:
        with self._clear_error():
            super().flush()

    @contextmanager
    def _clear_error(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:  # The reader has all that it wants, and click ends quietly.
            raise
        except OSError as error:
            # Redirect it, or Python would try the write again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            raise BertDataError(
                f"standard output: cannot be written ({error.strerror}), so it is incomplete",
                "check the free space where it goes",
            ) from error


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        note(prefix + record.getMessage())
