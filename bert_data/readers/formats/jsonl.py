"""JSON Lines: an object on each line, with a document's text in it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bert_data.config.settings import CorpusSettings
from bert_data.readers.chunks import FileRange, cut_at_lines, has_plain_lines
from bert_data.readers.decoding import transcode, whole_lines
from bert_data.readers.documents import Document
from bert_data.readers.format_checks import checked_head
from bert_data.readers.formats.json_parsing import parse_lines
from bert_data.readers.formats.rows import RowReader
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import ReadingNotes

# A lone CR ends a line only beside an object's brace. Any other is part of its row.
_CR_BETWEEN_ROWS = re.compile(rb"\r(?:(?<=\}\r)|(?=\{))")
_LINE_END = re.compile(rb"\n|\r(?=\{)")


class JsonLines(InputFormat):
    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        reader = RowReader(input_file, self.unit, settings, notes)
        return read_json_lines(reader, transcode(input_file, settings, notes, keep_line_ends=True))

    def check_start(self, input_file: InputFile, settings: CorpusSettings) -> None:
        if has_plain_lines(input_file, settings):
            checked_head(input_file, settings)

    def ranges(
        self, input_file: InputFile, settings: CorpusSettings, size: int
    ) -> list[FileRange] | None:
        if not has_plain_lines(input_file, settings):
            return None
        ranges = cut_at_lines(input_file, size, line_end=_LINE_END)
        return [replace(part, preceding="") for part in ranges]  # Each starts a document.

    def documents_in(
        self, part: FileRange, settings: CorpusSettings, notes: ReadingNotes
    ) -> tuple[Iterable[Document], int]:
        reader = RowReader(part.input_file, self.unit, settings, notes, part)
        lines = _split_lines(_with_line_feeds(part.read()))

        def documents(lines: list[bytes]) -> Iterator[Document]:
            with part.decoding():
                yield from reader.documents(parse_lines(lines, reader))

        return documents(lines), len(lines)

    def lines_in(self, part: FileRange) -> int:
        return len(_split_lines(_with_line_feeds(part.read())))


def read_json_lines(reader: RowReader, blocks: Iterable[bytes]) -> Iterator[Document]:
    """The documents in blocks of UTF-8, whose line ends are as the file has them."""
    whole = whole_lines(reader.input_file, map(_with_line_feeds, blocks))
    lines = (line for block in whole for line in _split_lines(block))
    return reader.documents(parse_lines(lines, reader))


def _with_line_feeds(text: bytes) -> bytes:
    return _CR_BETWEEN_ROWS.sub(b"\n", text.replace(b"\r\n", b"\n")) if b"\r" in text else text


def _split_lines(text: bytes) -> list[bytes]:
    lines = text.split(b"\n")
    return lines if lines[-1] else lines[:-1]


FORMAT = JsonLines()
