"""The errors a user can cause. Each message is one line: where, the cause, and the fix."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Self


class BertDataError(Exception):
    """Bad data or a failed run. The command line exits with 1."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause  # It starts with the file, and the line if there is one.
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause

    def within(self, place: str) -> Self:
        """The same error, with the table or the option that it arose in before its cause."""
        return type(self)(f"{place}: {self.cause}", self.fix)


class UsageError(BertDataError, ValueError):
    """An unknown setting, or one out of range. The command line exits with 2."""

    exit_code = 2


class RunFailure(BertDataError):
    """A failure of the machine or the network, not of the input. Running again may well help."""


class Refusal(BertDataError):
    """A run that cannot go on as asked. Its scratch files are deleted."""


def changed_while_read(name: object) -> RunFailure:
    return RunFailure(f"{name}: changed while it was read", "run again once it is complete")


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest known one, or all of them."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(name, known, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(known)}"


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise BertDataError(
            f"this needs {module} ({error})", f"install bert-data with its [{extra}] extra"
        ) from error


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Report a failure of the operating system as a fault of the file being read."""
    try:
        yield
    except OSError as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise BertDataError(f"{name}: cannot be read ({cause})", "check the path") from error


@contextmanager
def writing(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BertDataError(
            f"{name}: cannot write there ({error.strerror or error})",
            "check the path, its permissions and the free space, then run the same command again",
        ) from error
