"""Cutting a corpus into chunks of whole lines that workers read independently.

A large file is many chunks, and many small files are one. The cuts depend on the input alone.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError, changed_while_read
from bert_data.readers.decoding import ANY_UTF8, MAX_LINE_BYTES, decode_lines
from bert_data.readers.documents import Verdict
from bert_data.readers.input_files import InputFile
from bert_data.readers.sections import first_section_end
from bert_data.readers.tidying import with_line_feeds

_SMALLEST_CHUNK, _LARGEST_CHUNK = 256 << 10, 8 << 20
_CHUNKS_WANTED = 16
_WINDOW_BYTES = 64 << 10
_LINE_END_BYTES = 256


_LINE_END = re.compile(rb"\n|\r(?=[^\n])")


@dataclass(frozen=True)
class FileRange:
    """A range of whole lines in a plain, local, UTF-8 file."""

    input_file: InputFile
    start: int
    stop: int
    preceding: str = field(default="", kw_only=True)  # how the line before it ends
    # On the documents that its start and its end cut through, if languages are looked for.
    continued: Verdict | None = field(default=None, kw_only=True)
    unfinished: Verdict | None = field(default=None, kw_only=True)

    def read_raw(self) -> bytes:
        with self.input_file.open() as file:
            file.seek(self.start)
            text = file.read(self.stop - self.start)
        if len(text) != self.stop - self.start:
            raise changed_while_read(self.input_file)
        return text

    def read(self) -> bytes:
        text = self.read_raw()
        return text.removeprefix(b"\xef\xbb\xbf") if self.start == 0 else text

    def decode[Decoded](self, decoder: Callable[[bytes], Decoded]) -> Decoded:
        """Read it through `decoder`, which raises UnicodeDecodeError on invalid UTF-8."""
        with self.decoding():
            return decoder(self.read())

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Turn a UnicodeDecodeError into an error that names the file and the line."""
        try:
            yield
        except UnicodeDecodeError:
            raise _fault_in(self.input_file) from None

    def lines_before(self) -> int:
        """The number of lines before it. This reads them all, and is only for messages."""
        count = 0
        last = b""
        with replace(self.input_file, block_hashes=None).open() as file:
            for position in range(0, self.start, _LARGEST_CHUNK):
                block = file.read(min(_LARGEST_CHUNK, self.start - position))
                count += block.count(b"\n") + block.count(b"\r") - (last + block).count(b"\r\n")
                last = block[-1:]
        return count

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def ends_file(self) -> bool:
        return self.stop == self.input_file.size


Chunk = Sequence[FileRange]


def has_plain_lines(input_file: InputFile, settings: CorpusSettings) -> bool:
    """Whether a file can be cut at its line ends, and each range be read as UTF-8."""
    is_utf8 = (settings.encoding, settings.encoding_errors) == ("utf-8", "strict")
    return is_utf8 and input_file.is_plain_file


def chunk_bytes(input_files: Iterable[InputFile]) -> int:
    """The size of a chunk: small enough for many workers, large enough to be worth a task."""
    total = sum(input_file.size or 0 for input_file in input_files)
    return min(max(total // _CHUNKS_WANTED, _SMALLEST_CHUNK), _LARGEST_CHUNK)


def group_ranges(ranges: Iterable[FileRange], target: int) -> list[Chunk]:
    chunks: list[list[FileRange]] = []
    room = 0
    for part in ranges:
        if room <= 0:
            chunks.append([])
            room = target
        chunks[-1].append(part)
        room -= part.size
    return list(chunks)


def read_as_it_is(chunk: Chunk) -> bytes:
    """The chunk's lines, each ending in LF, and a blank one after each file's last."""
    return b"".join(part.decode(_checked_lines) + b"\n" * part.ends_file for part in chunk)


def _checked_lines(text: bytes) -> bytes:
    text.decode()
    text = with_line_feeds(text)
    return text if text.endswith(b"\n") else text + b"\n"


def cut_at_lines(
    input_file: InputFile,
    target: int,
    between_sections: bool = False,
    line_end: re.Pattern[bytes] = _LINE_END,
    start: int = 0,
) -> Iterator[FileRange]:
    preceding = ""
    size = input_file.size or 0
    if size > target:
        with input_file.open() as file:
            while size - start > target:
                stop = _next_cut(input_file, file, start + target, line_end)
                if between_sections:
                    file.seek(stop)
                    stop += first_section_end(file)
                if stop - start > MAX_LINE_BYTES:
                    _check_line_lengths(FileRange(input_file, start, stop))
                yield FileRange(input_file.part(start, stop), start, stop, preceding=preceding)
                start, preceding = stop, _end_of_line_before(file, stop)
    if start < size:
        yield FileRange(input_file.part(start, size), start, size, preceding=preceding)


def _next_cut(
    input_file: InputFile, file: BinaryIO, offset: int, line_end: re.Pattern[bytes]
) -> int:
    """The offset just past the first line end at or after `offset`."""
    for position in range(offset, offset + MAX_LINE_BYTES + _WINDOW_BYTES, _WINDOW_BYTES):
        file.seek(position)
        window = file.read(_WINDOW_BYTES + 1)  # One more, to see what follows a last CR.
        if found := line_end.search(window):
            return position + found.end()
        if len(window) <= _WINDOW_BYTES:
            return position + len(window)
    raise _fault_in(input_file)


def _end_of_line_before(file: BinaryIO, offset: int) -> str:
    start = max(0, offset - _LINE_END_BYTES)
    file.seek(start)
    line = file.read(offset - start).splitlines()[-1]
    return line.decode(errors="ignore").strip()


def _check_line_lengths(part: FileRange) -> None:
    if max(map(len, part.read().splitlines())) > MAX_LINE_BYTES:
        raise _fault_in(part.input_file)


def _fault_in(input_file: InputFile) -> BertDataError:
    """The error for a bad range. The file is read again from its start to name the line."""
    try:
        deque(decode_lines(replace(input_file, block_hashes=None), ANY_UTF8), maxlen=0)
    except BertDataError as error:
        return error
    return changed_while_read(input_file)
