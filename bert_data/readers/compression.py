"""Compressed files, which are recognized by their suffix."""

import bz2
import gzip
import io
import lzma
import os
from collections.abc import Callable
from compression import zstd
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from urllib.parse import urlsplit

from bert_data.io import remote

_SUFFIXES = {".gz": ".gz", ".tgz": ".gz", ".bz2": ".bz2", ".xz": ".xz", ".zst": ".zst"}
_LARGEST_ZSTD_WINDOW = 31  # as a power of 2; Reddit's dumps use it
_READ_BYTES = 1 << 16


def split_suffixes(path: str) -> tuple[str, str | None]:
    """A path's own suffix, in lower case, and that of its compression, as in (".csv", ".gz")."""
    if remote.is_web(path):
        path = urlsplit(path).path
    elif "://" in path:
        path = path.partition("::")[0]  # What follows is where the archive is.
    stem, suffix = os.path.splitext(path.lower())
    if suffix not in _SUFFIXES:
        return suffix, None
    return ".tar" if suffix == ".tgz" else os.path.splitext(stem)[1], _SUFFIXES[suffix]


def decompressing(file: Any, compression: str) -> Any:
    if compression == ".gz":
        return gzip.open(file)
    if compression == ".zst":
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LARGEST_ZSTD_WINDOW}
        return zstd.open(file, options=options)
    new = lzma.LZMADecompressor if compression == ".xz" else bz2.BZ2Decompressor
    return io.BufferedReader(Streams(file, new))


def compressing(file: Any, name: str) -> AbstractContextManager[Any]:
    """A writer that compresses into `file` as `name` says, to the same bytes every time."""
    compression = split_suffixes(name)[1]
    if compression == ".gz":  # Its header would hold the time.
        return gzip.GzipFile(fileobj=file, mode="wb", mtime=0)
    module = {".bz2": bz2, ".xz": lzma, ".zst": zstd}.get(compression or "")
    return module.open(file, "wb") if module else nullcontext(file)


class Streams(io.RawIOBase):
    """Compressed streams that follow each other, with or without NUL bytes between them.

    Python's own readers for xz and bzip2 stop in silence at whatever is not a stream, and it has
    none for zlib.
    """

    def __init__(self, file: Any, new_decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._new_decompressor = new_decompressor
        self._start()

    def _start(self) -> None:
        self._decompressor: Any = None
        self._unread = b""
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Go to an offset from the start, by decompressing all that is before it."""
        if whence != io.SEEK_SET:
            raise io.UnsupportedOperation("a compressed file has no known end")
        if offset < self._position:
            self._file.seek(0)
            self._start()
        while self._position < offset and self.read(min(offset - self._position, _READ_BYTES)):
            pass
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and (self._decompressor or self._begin_stream()):
            data = self._decompressor.decompress(self._unread, len(buffer))
            self._unread = getattr(self._decompressor, "unconsumed_tail", b"")
            if self._decompressor.eof:
                self._unread = self._decompressor.unused_data
                self._decompressor = None
            elif not data and not self._read_more():
                raise EOFError("it ends in the middle of a stream")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _begin_stream(self) -> bool:
        while not (rest := self._unread.lstrip(b"\0")):
            self._unread = b""
            if not self._read_more():
                return False
        self._unread = rest
        self._decompressor = self._new_decompressor()
        return True

    def _read_more(self) -> bool:
        more = self._file.read(_READ_BYTES)
        self._unread += more
        return bool(more)
