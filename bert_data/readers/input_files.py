"""`InputFile`: a file to read, whether local, remote, compressed, piped or in an archive."""

import io
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from tempfile import TemporaryFile
from typing import Any, BinaryIO, Self

from bert_data.arrays import Array
from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError, changed_while_read, reading
from bert_data.io import files, remote
from bert_data.io.files import STANDARD_INPUT
from bert_data.readers.checked_file import BlockHashes, CheckedFile, hash_file
from bert_data.readers.compression import decompressing, split_suffixes
from bert_data.readers.documents import origins_in
from bert_data.readers.known_sentences import KnownSentences

_STAMP = "modified "


@dataclass(frozen=True)
class InputFile:
    """One input file. `size` is None for a pipe, which can be read only once."""

    path: str
    size: int | None
    format: str = "sentences"
    number: int = 0  # its place among the inputs
    fingerprint: str | None = None
    block_hashes: BlockHashes | None = field(default=None, repr=False)
    archive: InputFile | None = None  # that it is in, until it is unpacked
    member: str = ""  # its key in that archive
    within: tuple[str, ...] = ()  # its path below the folder or archive that an input named
    location: str = ""  # where any process can open it
    # What the manifest of a cleaned folder says. The keys stand in for those of the source.
    text_key: tuple[str, ...] = ()
    known_sentences: KnownSentences | None = None
    _unique: str = field(init=False, compare=False, default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self) -> None:
        object.__setattr__(self, "location", self.location or files.absolute(self.path))

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    def identity(self) -> list[object]:
        """What a task's receipt depends on. With no fingerprint, a receipt is never reused."""
        version = self.fingerprint or self._unique
        return [version, self.number, self.compression, self.text_key, *self.kind]

    @property
    def kind(self) -> tuple[str, KnownSentences | None]:
        """What decides how its lines become sentences. Files of one kind may share a copy."""
        return self.format, self.known_sentences

    def fingerprinted(self) -> Self:
        """A copy with its fingerprint: a hash of a local file, or a remote file's version."""
        with reading(self):
            if self.is_local_file:
                fingerprint, size, hashes = hash_file(self.location)
                return replace(self, size=size, fingerprint=fingerprint, block_hashes=hashes)
            return replace(self, fingerprint=self._version())

    def stamped(self) -> Self:
        """A copy with a fingerprint that takes no reading: a local file's size and times."""
        with reading(self):
            return replace(self, fingerprint=self._version())

    def check_version(self) -> None:
        """Raise if a remote or stamped file has changed. Others are checked as they are read."""
        has_own_stamp = is_stamp(self.fingerprint) and not self.member
        if self.fingerprint and (self._is_url or has_own_stamp):
            with reading(self):
                if self._version() != self.fingerprint:
                    raise changed_while_read(self)

    def part(self, start: int, stop: int) -> Self:
        """A copy that is small to send, for a task that reads only these bytes."""
        hashes = self.block_hashes and self.block_hashes.around(start, stop)
        return replace(self, block_hashes=hashes)

    def own_settings(self, settings: CorpusSettings) -> CorpusSettings:
        """The source's settings as they apply to this file."""
        return replace(settings, text_key=self.text_key) if self.text_key else settings

    def origins_of(self, lines: Array) -> Array:
        """The origin of each of these lines of the file, which count from 0."""
        return origins_in(self.number, lines + 1)

    @property
    def folder(self) -> str:
        return os.path.dirname(self._own_path)

    @property
    def name(self) -> str:
        return os.path.basename(self._own_path)

    @property
    def _own_path(self) -> str:
        """Its path without the archive that follows it in a URL such as zip://a.txt::corpus.zip."""
        is_chained = files.is_url(self.path) and not self.member
        return self.path.partition("::")[0] if is_chained else self.path

    @property
    def suffix(self) -> str:
        """Its suffix, in lower case, before that of any compression."""
        return split_suffixes(self.path)[0]

    @property
    def compression(self) -> str | None:
        return split_suffixes(self.path)[1]

    @property
    def is_local_file(self) -> bool:
        return self.size is not None and not self._is_url

    @property
    def is_only_here(self) -> bool:
        """Whether only this process can read it, so that its task must not go to a cluster."""
        return self.size is None

    @property
    def _is_url(self) -> bool:
        return files.is_url(self.location)

    @property
    def is_plain_file(self) -> bool:
        """Whether it is local and uncompressed, so that any range of it can be read."""
        return self.is_local_file and not self.compression

    @contextmanager
    def open(self, seeks: bool = False) -> Iterator[BinaryIO]:
        """Open the file, to be decompressed as its suffix says.

        Once it has a fingerprint, a file that has changed since raises an error.
        If the reader `seeks` and the file cannot, it is first copied to a temporary one.
        """
        needs_copy = seeks and not self._can_seek
        with reading(self), ExitStack() as stack:
            self.check_version()
            file: Any = stack.enter_context(self._open_stored(seeks and not needs_copy))
            if self.compression:
                file = stack.enter_context(decompressing(file, self.compression))
            if needs_copy:
                copy = stack.enter_context(TemporaryFile())
                with self.reporting_damage():
                    shutil.copyfileobj(file, copy)
                copy.seek(0)
                file = copy
            yield file
            self.check_version()

    def blocks(self, size: int) -> Iterator[bytes]:
        with self.open() as file, self.reporting_damage() if self.compression else nullcontext():
            # On a pipe, take what has arrived: the other end may be waiting for our answer.
            read = getattr(file, "read1", file.read) if self.size is None else file.read
            while block := read(size):
                yield block

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        """Report a decompressor's error as a damaged file. Those errors have no common class."""
        try:
            yield
        except Exception as error:
            if isinstance(error, BertDataError | CancelledError) or getattr(error, "errno", None):
                raise
            raise BertDataError(
                f"{self}: the archive is cut off or damaged ({error})", "fetch or pack it again"
            ) from error

    @property
    def _can_seek(self) -> bool:
        return not (self.compression or self.size is None or remote.is_web(self.location))

    def _open_stored(self, seeks: bool) -> AbstractContextManager[Any]:
        """Its bytes before any decompression."""
        if self.block_hashes:
            checked = CheckedFile(self.location, self.path, self.size or 0, self.block_hashes)
            return io.BufferedReader(checked, 1)
        if self.path == STANDARD_INPUT:
            return nullcontext(sys.stdin.buffer)
        return files.open_binary(self.location, seeks)

    def _version(self) -> str | None:
        if not self.is_local_file:
            return remote.version_of(remote.details(self.location) or {}) if self._is_url else None
        # A program can put back the time of a modification, but not that of a change.
        status = os.stat(self.location)
        return f"{_STAMP}{status.st_mtime_ns}, changed {status.st_ctime_ns}, {status.st_size} bytes"


def is_stamp(fingerprint: str | None) -> bool:
    """Whether a fingerprint is from `InputFile.stamped`, rather than a hash."""
    return bool(fingerprint and fingerprint.startswith(_STAMP))
