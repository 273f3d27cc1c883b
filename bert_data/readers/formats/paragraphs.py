"""Plain text with a paragraph on each line, or hard-wrapped."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError
from bert_data.readers.chunks import FileRange, cut_at_lines, has_plain_lines
from bert_data.readers.decoding import MAX_LINE_BYTES, decode_lines, each_line, transcode
from bert_data.readers.documents import Document, Lines
from bert_data.readers.format_checks import check_text, checked_head
from bert_data.readers.formats.stripping import stripped_documents
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import PATTERN, ReadingNotes

# Text with no blank line at all would otherwise become one line, as large as the file.
_LONGEST_JOINED = 1 << 20
_BLANK_LINE = re.compile(rb"\n\r?\n")
_WRAPPED = CorpusSettings(input_format="paragraphs", document_end="file", join_lines=True)


class Paragraphs(InputFormat):
    has_fields = False

    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        blocks = _checked_blocks(input_file, settings, notes)
        if settings.verbatim:
            parts = _verbatim_documents(blocks, settings, notes)
        else:
            parts = _documents(each_line(blocks), settings, notes)
        return stripped_documents(parts, settings, notes) if settings.strip_html else parts

    def lines(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Lines]:
        if not _has_plain_layout(settings):
            yield from super().lines(input_file, settings, notes)
            return
        first = 1
        for block in _checked_blocks(input_file, settings, notes):
            count = block.count(b"\n")
            yield Lines(block, np.arange(first, first + count))
            first += count

    def is_lines_already(self, input_file: InputFile, settings: CorpusSettings) -> bool:
        return _has_plain_layout(settings) and has_plain_lines(input_file, settings)

    def ranges(
        self, input_file: InputFile, settings: CorpusSettings, size: int
    ) -> list[FileRange] | None:
        if self.is_lines_already(input_file, settings):
            with suppress(BertDataError):  # As when no line is quite empty.
                return list(cut_at_lines(input_file, size, line_end=_BLANK_LINE))
        return None

    def documents_in(
        self, part: FileRange, settings: CorpusSettings, notes: ReadingNotes
    ) -> tuple[Iterable[Document], int]:
        lines = part.decode(lambda text: list(map(bytes.decode, text.splitlines())))
        return _documents(lines, settings, notes), len(lines)

    def lines_in(self, part: FileRange) -> int:
        return len(part.read().splitlines())

    def check_start(self, input_file: InputFile, settings: CorpusSettings) -> None:
        if self.is_lines_already(input_file, settings):
            check_text(input_file, checked_head(input_file, settings), settings)


def paragraphs_of(text: str, join_lines: bool = False) -> list[str]:
    """The paragraphs of one document's text. A blank line in it does not end the document."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.replace("\ufeff", "").split("\n")
    if not join_lines:
        return list(filter(None, map(str.strip, lines)))
    return [
        each for part in _documents(lines, _WRAPPED, ReadingNotes()) for each in part.paragraphs
    ]


def _has_plain_layout(settings: CorpusSettings) -> bool:
    ends_at_blanks = settings.document_end == "blank-line" and not settings.document_pattern
    return ends_at_blanks and not (settings.join_lines or settings.verbatim or settings.strip_html)


def _checked_blocks(
    input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
) -> Iterator[bytes]:
    if settings.verbatim:
        blocks = transcode(input_file, settings, notes, keep_line_ends=True)
    else:
        blocks = decode_lines(input_file, settings, notes)
    for number, block in enumerate(blocks):
        if number == 0:
            check_text(input_file, block, settings)
        yield block


def _documents(
    lines: Iterable[str], settings: CorpusSettings, notes: ReadingNotes
) -> Iterator[Document]:
    """Yield the documents in parts: a paragraph at a time, and then an empty last part."""
    is_marker = _marker_test(settings, notes)
    blank_ends_document = settings.document_end == "blank-line" and not settings.document_pattern
    paragraph: list[str] = []
    length = first_line = 0
    for number, line in enumerate(lines, 1):
        text = line.replace("\ufeff", "").strip()
        ends_here = is_marker(line)
        if text and not ends_here:
            first_line = first_line if paragraph else number
            paragraph.append(text)
            length += len(text)
            if settings.join_lines and length < _LONGEST_JOINED:
                continue
        if paragraph:
            yield Document([_unwrap(paragraph)], first_line, is_continued=True)
            paragraph.clear()
            length = 0
        if ends_here or settings.document_end == "line" or (blank_ends_document and not text):
            yield Document([], number)
    if paragraph:
        yield Document([_unwrap(paragraph)], first_line, is_continued=True)


def _verbatim_documents(
    blocks: Iterable[bytes], settings: CorpusSettings, notes: ReadingNotes
) -> Iterator[Document]:
    """Yield each document as it stands. Only one that is a whole file keeps its last line end."""
    is_marker = _marker_test(settings, notes)
    blank_ends_document = settings.document_end == "blank-line" and not settings.document_pattern
    is_whole_file = settings.document_end == "file" and not settings.document_pattern
    lines: list[bytes] = []
    size = 0

    def finish(last_line: int) -> Iterator[Document]:
        text = b"".join(lines).decode()
        if text and not text.isspace():
            text = text if is_whole_file else text.removesuffix("\n").removesuffix("\r")
            yield Document([text], last_line - len(lines) + 1)
        lines.clear()

    number = 0
    for number, line in enumerate(_lines_with_ends(blocks), 1):
        is_blank = blank_ends_document and line.isspace()
        if is_blank or (settings.document_pattern and is_marker(line.decode().rstrip("\r\n"))):
            yield from finish(number - 1)
            continue
        size = size + len(line) if lines else len(line)
        lines.append(line)
        # One that is too long is handed on at once, to be refused.
        if settings.document_end == "line" or size > MAX_LINE_BYTES + 2:
            yield from finish(number)
    yield from finish(number)


def _lines_with_ends(blocks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for block in blocks:
        *lines, unfinished = (unfinished + block).splitlines(keepends=True) or [b""]
        yield from lines
        if len(unfinished) > MAX_LINE_BYTES + 2:
            break
    yield from filter(None, [unfinished])


def _marker_test(settings: CorpusSettings, notes: ReadingNotes) -> Callable[[str], bool]:
    """A function that tells whether a line matches --document-pattern, and counts the matches."""
    if not settings.document_pattern:
        return lambda line: False
    pattern = re.compile(settings.document_pattern)
    notes.found.setdefault(PATTERN, False)

    def is_marker(line: str) -> bool:
        if matches := bool(pattern.search(unicodedata.normalize("NFC", line))):
            notes.found[PATTERN] = True
            notes.count("pattern_lines")
        return matches

    return is_marker


def _unwrap(lines: list[str]) -> str:
    parts = lines[:1]
    for line in lines[1:]:
        parts += [line] if _is_unspaced(parts[-1][-1]) and _is_unspaced(line[0]) else [" ", line]
    return "".join(parts)


def _is_unspaced(char: str) -> bool:
    """Whether text is wrapped after this with no space, as Chinese and Japanese are."""
    is_wide = unicodedata.east_asian_width(char) in "WF"
    return is_wide and not unicodedata.name(char, "").startswith("HANGUL")


FORMAT = Paragraphs()
