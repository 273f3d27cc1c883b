"""Detects that a file was modified after a dataset or a stream was opened on it."""

import os
from contextlib import suppress
from typing import NamedTuple, Self

from bert_data.errors import RunFailure, reading
from bert_data.io import files, remote


class FileVersion(NamedTuple):
    """A file as it was when it was opened, by its size and its modification time or ETag."""

    path: str
    version: object  # None if the file was missing, or its storage reports no version

    @classmethod
    def from_path(cls, path: str) -> Self:
        return cls(path, _read_version(path))

    def check_unchanged(self) -> None:
        """Raise if the file was modified, replaced or removed."""
        if self.version is not None and _read_version(self.path) != self.version:
            raise _build_modified_error(self.path)


class MappedFileVersion(NamedTuple):
    """A memory-mapped file. A mapping outlives a rename or a removal, but shows every write."""

    path: str
    status: os.stat_result

    @classmethod
    def from_path(cls, path: str) -> Self:
        with reading(path):
            return cls(path, os.stat(path))

    def check_unchanged(self) -> None:
        """Raise if the file was modified in place."""
        with suppress(OSError):
            status = os.stat(self.path)
            is_modified = _get_local_version(status) != _get_local_version(self.status)
            if is_modified and os.path.samestat(status, self.status):
                raise _build_modified_error(self.path)


def _read_version(path: str) -> object:
    if files.is_url(path):
        return remote.version_of(remote.details(path) or {})
    with reading(path), suppress(FileNotFoundError):
        return _get_local_version(os.stat(path))
    return None


def _get_local_version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _build_modified_error(path: str) -> RunFailure:
    return RunFailure(
        f"{path}: changed since it was opened, so its rows may have changed",
        "open it again, and write new data to another directory while this one is in use",
    )
