"""Reading local and remote files, writing them atomically, and checking their hashes."""

import json
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import xxhash

from bert_data.cancellation import stop_if_abandoned
from bert_data.errors import BertDataError, Refusal, UsageError, changed_while_read, reading
from bert_data.io import remote

StrPath = str | os.PathLike[str]

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
# The folders that shards may be in.
SUBFOLDERS = ("train", "eval")
STANDARD_INPUT = "-"
_IN_NO_PATH = r"\0\ud800-\udc7f\udd00-\udfff"  # NUL, and the surrogates that stand for no byte
# Listed files get opened and deleted, so no name may lead out of its folder.
_NAME = rf"[^/\\{_IN_NO_PATH}]+(?<!\.)"
FileName = Annotated[str, msgspec.Meta(pattern=rf"\A({_NAME}/)?{_NAME}\Z")]

_BLOCK_BYTES = 1 << 20
_MAX_SMALL_FILE_BYTES = 256 << 20


class FileRecord(msgspec.Struct, frozen=True):
    """A file that was written, as a receipt or a manifest lists it."""

    name: FileName
    bytes: Count
    xxh3: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")]


@dataclass(frozen=True)
class HashedFile:
    """A local file that a task reads. Two are equal if their hashes are, whatever their paths."""

    path: Path = field(compare=False)
    xxh3: str
    # Its modification time when it was hashed, if other programs may replace it.
    changed_at: int | None = field(default=None, compare=False)

    @classmethod
    def write(cls, path: StrPath, data: Any) -> HashedFile:
        with create(path) as file:
            file.write(data)
        return file.hashed

    def is_intact(self) -> bool:
        return self.path.is_file() and describe(str(self.path)).xxh3 == self.xxh3

    def check_unchanged(self) -> None:
        """Raise if it is no longer the file that was hashed."""
        if self.changed_at not in (None, self.path.stat().st_mtime_ns):
            raise changed_while_read(self.path)


def is_url(path: str) -> bool:
    return "://" in path


def refuse_impossible_path(path: str) -> None:
    if found := re.search(f"[{_IN_NO_PATH}]", path):
        raise UsageError(f"{path}: a path cannot hold the character {found[0]!a}", "take it out")


def join(folder: StrPath, name: str) -> str:
    return f"{os.fspath(folder).rstrip('/')}/{name}"


def absolute(path: str) -> str:
    """The path as a worker needs it, since a worker may have another current folder."""
    return path if is_url(path) else str(Path(path).absolute())


def canonical(path: str) -> str:
    """The normal form of a path, which is the same for all paths to one place."""
    refuse_impossible_path(path)
    return remote.canonical(path) if is_url(path) else os.path.realpath(path)


def exists(path: str) -> bool:
    return remote.details(path) is not None if is_url(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    return _remote_type(path) == "directory" if is_url(path) else os.path.isdir(path)


def is_regular_file(path: str) -> bool:
    """Whether a path is a file like those we write, and no link, folder, pipe or device."""
    if is_url(path):
        return _remote_type(path) == "file"
    return os.path.isfile(path) and not os.path.islink(path)


def _remote_type(url: str) -> str | None:
    return (remote.details(url) or {}).get("type")


def size(path: str) -> int:
    if not is_url(path):
        return os.path.getsize(path)
    with remote.storage(path) as (system, inner):
        return system.size(inner)


def names_in(folder: str) -> list[str]:
    if not is_folder(folder):
        return []
    return sorted(remote.names_in(folder) if is_url(folder) else os.listdir(folder))


def remove(path: str) -> None:
    """Remove a file that we wrote. Anything else that has taken its name is left alone."""
    if is_regular_file(path):
        (remote.remove if is_url(path) else os.unlink)(path)


def refuse_special_file(path: str) -> None:
    """Raise if writing a file there would replace a link, a folder, a pipe or a device."""
    if (exists(path) or os.path.islink(path)) and not is_regular_file(path):
        raise Refusal(
            f"{path}: is not a regular file, and is never replaced", "write somewhere else"
        )


def open_binary(path: str, seeks: bool = False) -> BinaryIO:
    """Open a file to read. Say if the reader `seeks`, or a URL is fetched far beyond each read."""
    refuse_impossible_path(path)
    return remote.open_file(path, seeks) if is_url(path) else open(path, "rb")


def read_bytes(path: str) -> bytes:
    with open_binary(path) as file:
        return file.read()


def read_blocks(path: str, start: int = 0, stop: int = sys.maxsize) -> Iterator[bytes]:
    with open_binary(path) as file:
        if start:
            file.seek(start)
        while block := file.read(min(_BLOCK_BYTES, stop - start)):
            stop_if_abandoned()
            start += len(block)
            yield block


def read_ranges(path: str, ranges: Iterable[Sequence[int]]) -> list[bytes]:
    """The bytes from each start to its stop, with nothing read beyond them."""
    found = []
    with reading(path), open_binary(path, True) if is_url(path) else open(path, "rb", 0) as file:
        for start, stop in ranges:
            file.seek(start)
            found.append(file.read(stop - start))
    return found


def read_small(path: str) -> bytes:
    """The content of a file that should be small. Refuses a huge one."""
    with reading(path), open_binary(path) as file:
        data = file.read(_MAX_SMALL_FILE_BYTES + 1)
    if len(data) > _MAX_SMALL_FILE_BYTES:
        limit = _MAX_SMALL_FILE_BYTES >> 20
        raise BertDataError(f"{path}: over the limit of {limit} MB", "check the path")
    return data


def read_text(path: str, encoding: str = "utf-8-sig") -> str:
    """A small UTF-8 file, such as a vocabulary, with its line ends as they are."""
    try:
        return read_small(path).decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BertDataError(f"{path}, line {line}: not valid UTF-8", "save it as UTF-8") from error


def hash_of(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def describe(path: str) -> FileRecord:
    """A file's name, size and hash."""
    digest = xxhash.xxh3_64()
    size = 0
    for block in read_blocks(path):
        digest.update(block)
        size += len(block)
    return FileRecord(name=os.path.basename(path), bytes=size, xxh3=digest.hexdigest())


def is_intact(path: str, record: FileRecord) -> bool:
    if not (exists(path) if is_url(path) else os.path.isfile(path)):
        return False
    found = describe(path)
    return (found.bytes, found.xxh3) == (record.bytes, record.xxh3)


def is_blank(path: str) -> bool:
    """Whether a file holds only whitespace or NUL bytes, as after a stray `>` or a power cut."""
    return not any(block.strip(b"\0 \r\n") for block in read_blocks(path))


class NewFile:
    """A file being written. It hashes what passes through while that is still in the CPU cache."""

    closed = False

    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path = path
        self._file = file
        self._digest = xxhash.xxh3_64()
        self.size = 0

    def write(self, data: Any) -> int:
        """Append bytes or a contiguous array."""
        stop_if_abandoned()
        written = self._file.write(data)
        self._digest.update(data)
        self.size += written
        return written

    def flush(self) -> None:
        """Do nothing: compressors call this, and nothing may read the file before it is closed."""

    @property
    def record(self) -> FileRecord:
        name = os.path.basename(self.path)
        return FileRecord(name=name, bytes=self.size, xxh3=self._digest.hexdigest())

    @property
    def hashed(self) -> HashedFile:
        """The finished file, for another task to read."""
        return HashedFile(Path(self.path), self._digest.hexdigest())


@contextmanager
def create(path: StrPath, staging: StrPath | None = None) -> Iterator[NewFile]:
    """Write under a hidden name that no shard glob matches, then move the file into place.

    A URL is written in the local folder `staging` and uploaded. There is no fsync: the hashes
    catch what a power cut tears.
    """
    path = os.fspath(path)
    if not is_url(path):
        refuse_special_file(path)
    folder = (staging or tempfile.gettempdir()) if is_url(path) else os.path.dirname(path)
    partial = Path(folder, f"{_partial_stem(os.path.basename(path))}-{uuid.uuid4().hex}")
    try:
        with open(partial, "wb") as file:
            yield NewFile(path, file)
        stop_if_abandoned()
        if is_url(path):
            remote.upload(partial, path)
        else:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path, names: Iterable[str]) -> None:
    """Clear what a killed run left of the files with these names."""
    stems = {path.with_name(_partial_stem(path.name)) for path in map(folder.joinpath, names)}
    for parent in {stem.parent for stem in stems}:
        for path in parent.glob(".bert-data-*"):
            if path.with_name(path.name.rpartition("-")[0]) in stems:
                path.unlink(missing_ok=True)


def _partial_stem(name: str) -> str:
    return f".bert-data-{hash_of(os.fsencode(name))}"


def write(path: StrPath, data: Any) -> FileRecord:
    with create(path) as file:
        file.write(data)
    return file.record


def to_json(value: Any) -> bytes:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    # A file name that is not UTF-8 holds lone surrogates, whose escapes are valid JSON.
    return text.encode(errors="backslashreplace")


def read_json(path: str, fix: str) -> dict[str, Any]:
    try:
        with reading(path):
            value = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise BertDataError(f"{path}: not valid JSON ({error})", fix) from error
    if not isinstance(value, dict):
        raise BertDataError(f"{path}: not a JSON object", fix)
    return value
