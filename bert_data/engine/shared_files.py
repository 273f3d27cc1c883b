"""Large scratch files that many tasks fill side by side, each with a region of its own.

Two machines must not write to one page, as a network filesystem may then lose either's bytes. So a
task writes only the whole pages within its region, and hands its edges to one last task.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import xxhash

from bert_data.io import files
from bert_data.io.files import Count, HashedFile, NewFile, StrPath

PAGE_BYTES = 1 << 16  # the largest that systems have


class FileSlice(msgspec.Struct, frozen=True):
    """Some bytes of a shared file, as a receipt lists them."""

    path: Path
    start: Count
    stop: Count
    xxh3: str

    @classmethod
    def read(cls, path: Path, start: int, stop: int) -> FileSlice:
        digest = xxhash.xxh3_64()
        for block in files.read_blocks(str(path), start, stop):
            digest.update(block)
        return cls(path, start, stop, digest.hexdigest())

    def is_intact(self) -> bool:
        return self.path.is_file() and FileSlice.read(self.path, self.start, self.stop) == self


class _Edge(NamedTuple):
    """The bytes at one end of a region. Regions may share a byte, each with bits of its own."""

    start: int
    content: bytes


class WrittenRegion(NamedTuple):
    """What a task wrote to the shared file, and the file of what it left for `join_regions`."""

    pages: FileSlice
    edges: HashedFile


class RegionWriter:
    """Writes one region's whole pages to the file, and holds back its two edges."""

    def __init__(self, file: NewFile, region: range) -> None:
        self._file = file
        self._region = region
        self._pages = _whole_pages(region)
        self._head = bytearray()
        self._tail = bytearray()

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        room_in_head = self._pages.start - self._region.start - len(self._head)
        self._head += rest[:room_in_head]
        rest = rest[room_in_head:]
        room_in_pages = len(self._pages) - self._file.size
        self._file.write(rest[:room_in_pages])
        self._tail += rest[room_in_pages:]

    def finish(self, edges_path: StrPath) -> WrittenRegion:
        if len(self._head) + self._file.size + len(self._tail) != len(self._region):
            raise ValueError("a region got another number of bytes than it has room for")
        pages = self._pages
        edges = _Edge(self._region.start, bytes(self._head)), _Edge(pages.stop, bytes(self._tail))
        written = FileSlice(Path(self._file.path), pages.start, pages.stop, self._file.record.xxh3)
        return WrittenRegion(written, HashedFile.write(edges_path, msgspec.msgpack.encode(edges)))


def make_room(path: Path, size: int) -> None:
    """Give a shared file its size, and keep whatever an earlier run wrote to it."""
    path.touch()
    os.truncate(path, size)


@contextmanager
def open_region(path: Path, region: range) -> Iterator[RegionWriter]:
    with path.open("r+b") as file:
        file.seek(_whole_pages(region).start)
        yield RegionWriter(NewFile(str(path), file), region)


def join_regions(path: Path, regions: Sequence[WrittenRegion]) -> list[FileSlice]:
    """Write the edges of the regions, which come in order. Returns slices that cover the file."""
    saved = (region.edges.path.read_bytes() for region in regions)
    edges = (edge for it in saved for edge in msgspec.msgpack.decode(it, type=list[_Edge]))
    last_byte = 0
    with path.open("r+b") as raw:
        file = NewFile(str(path), raw)
        for start, content in (edge for edge in edges if edge.content):
            shared_bits = last_byte if start < raw.tell() else 0
            joined = bytes([content[0] | shared_bits]) + content[1:]
            raw.seek(start)
            file.write(joined)
            last_byte = joined[-1]

    slices, done = [], 0
    for pages, _ in regions:
        if pages.start < pages.stop:
            slices += [FileSlice.read(path, done, pages.start), pages]
            done = pages.stop
    # One byte more is asked for than there is, so that the hash fails if the file grows.
    return [*slices, FileSlice.read(path, done, path.stat().st_size + 1)]


def hashed_file(path: Path, slices: Iterable[FileSlice]) -> HashedFile:
    """A shared file, with a hash made from those of its slices. Other files' are passed over."""
    hashes = " ".join(each.xxh3 for each in slices if each.path == path)
    return HashedFile(path, files.hash_of(hashes.encode()))


def _whole_pages(region: range) -> range:
    """The bytes of the pages that lie between a region's first byte and its last."""
    start = (region.start // PAGE_BYTES + 1) * PAGE_BYTES
    stop = (region.stop - 1) // PAGE_BYTES * PAGE_BYTES
    return range(start, stop) if start < stop else range(region.stop, region.stop)
