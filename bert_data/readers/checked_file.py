"""Checking that a local file does not change between its fingerprint and its reading.

The pass that takes the fingerprint also hashes each block. Every later read checks the blocks that
it touches, so text that was changed during a run is never recorded under the old fingerprint.
"""

import io
import os
from typing import Any, NamedTuple, Self

import xxhash

from bert_data.cancellation import stop_if_abandoned
from bert_data.errors import changed_while_read

_BLOCK_BYTES = 1 << 17
_HASH_BYTES = 8


class BlockHashes(NamedTuple):
    """The hashes of some consecutive blocks of a file."""

    first_block: int
    hashes: bytes

    def around(self, start: int, stop: int) -> Self:
        """Only those of the blocks that hold these bytes, which is all that one task needs."""
        first, end = start // _BLOCK_BYTES, -(-stop // _BLOCK_BYTES)
        return self._replace(first_block=first, hashes=self._between(first, end))

    def match(self, block: int, data: memoryview) -> bool:
        return xxhash.xxh3_64_digest(data) == self._between(block, block + 1)

    def _between(self, first: int, end: int) -> bytes:
        start, stop = ((block - self.first_block) * _HASH_BYTES for block in (first, end))
        return self.hashes[start:stop]


def hash_file(path: str) -> tuple[str, int, BlockHashes]:
    """A file's fingerprint, its size and the hashes of its blocks, from one reading."""
    whole = xxhash.xxh3_64()
    hashes = bytearray()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            stop_if_abandoned()
            whole.update(block)
            hashes += xxhash.xxh3_64_digest(block)
        return whole.hexdigest(), file.tell(), BlockHashes(0, bytes(hashes))


class CheckedFile(io.RawIOBase):
    """A file of a known size and known hashes. Reading anything else raises."""

    def __init__(self, path: str, name: str, size: int, hashes: BlockHashes) -> None:
        self._file = open(path, "rb")  # noqa: SIM115
        self._name = name
        self._size = size
        self._hashes = hashes
        self._position = 0
        self._loaded = (-1, memoryview(b""))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = starts[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        block, within = divmod(self._position, _BLOCK_BYTES)
        if not within and len(buffer) >= _BLOCK_BYTES:  # Copying would hold the GIL.
            data = self._read_block(block, memoryview(buffer)[:_BLOCK_BYTES])
        else:
            if self._loaded[0] != block:
                self._loaded = block, self._read_block(block, memoryview(bytearray(_BLOCK_BYTES)))
            data = self._loaded[1][within : within + len(buffer)]
            buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        super().close()
        if hasattr(self, "_file"):
            self._file.close()

    def _read_block(self, block: int, room: memoryview) -> memoryview:
        self._file.seek(block * _BLOCK_BYTES)
        data = room[: self._file.readinto(room)]
        if not self._hashes.match(block, data):
            raise changed_while_read(self._name)
        return data
