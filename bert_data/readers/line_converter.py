"""From a file's lines to sentences: tidying, selecting by language, redacting and splitting.

All text of every format passes through here.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import CorpusSettings
from bert_data.readers.documents import Document, Verdict, as_lines, as_one_line, with_line_ends
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import input_format
from bert_data.readers.language_selection import LanguageSelection
from bert_data.readers.languages import UNDETERMINED
from bert_data.readers.notes import SelectionCounts
from bert_data.readers.tidying import (
    PIECE_LENGTH,
    LineFinder,
    compose,
    compose_in_place,
    count_lines,
    find_unusual_lines,
    tidy_paragraph,
    tidy_text,
)


class Converted(NamedTuple):
    text: bytes
    counts: Array  # how many lines each line became
    dropped: list[tuple[int, Verdict]]  # the first line of each document in another language


def needs_splitting(input_file: InputFile, settings: CorpusSettings) -> bool:
    return input_format(input_file).needs_splitting and not settings.verbatim


def needs_languages(input_file: InputFile, settings: CorpusSettings) -> bool:
    if settings.keep_language:
        return True
    return settings.language is None and needs_splitting(input_file, settings)


def needs_only_tidying(input_file: InputFile, settings: CorpusSettings) -> bool:
    """Whether a file's lines take the fast path, on which they stay bytes."""
    return not (settings.keep_language or settings.redact or needs_splitting(input_file, settings))


class LineConverter:
    """Converts consecutive blocks of one file's lines.

    `continued` is the verdict on the document that the first block starts within.
    """

    def __init__(
        self,
        input_file: InputFile,
        settings: CorpusSettings,
        counts: SelectionCounts,
        continued: Verdict | None = None,
        find_untidy: LineFinder = find_unusual_lines,
    ) -> None:
        self._find_untidy = find_untidy
        self._input_file = input_file
        self._settings = settings
        self._counts = counts
        self._selection = LanguageSelection(settings, counts, continued)

    def convert(self, block: bytes, unfinished: Verdict | None = None) -> Converted:
        """Convert some lines. Raises UnicodeDecodeError on invalid UTF-8.

        They must hold the head of their last document, unless that is judged as `unfinished`.
        """
        input_file, settings = self._input_file, self._settings
        if settings.verbatim and settings.composes:
            block = b"\n".join(map(compose, block.split(b"\n")))
        if not needs_only_tidying(input_file, settings):
            return self._convert_tidy(self._decoded(block), unfinished)
        if settings.verbatim:
            text, count = block, count_lines(block)
        else:
            text, count = tidy_text(block, settings.composes, self._find_untidy)
        self._counts.unidentified_bytes += len(text) - count
        return Converted(text, np.ones(count, np.int64), [])

    def convert_documents(self, documents: Iterable[Document]) -> Iterator[tuple[Converted, Array]]:
        """Convert the documents of a range, in parts. With each comes the row of every line."""
        if not needs_splitting(self._input_file, self._settings):
            for block in as_lines(documents, self._settings.verbatim):
                yield self.convert(block.text), block.numbers
            return
        # The splitter takes strings, so these need not become bytes first.
        lines, numbers = _paragraphs_of(documents)
        if self._settings.composes:
            compose_in_place(lines)
        yield self._convert_tidy(lines), np.array(numbers, np.int64)

    def _convert_tidy(self, lines: list[str], unfinished: Verdict | None = None) -> Converted:
        input_file, settings = self._input_file, self._settings
        languages: list[str | None] = [UNDETERMINED] * len(lines)
        dropped: list[tuple[int, Verdict]] = []
        if needs_languages(input_file, settings):
            languages, dropped = self._selection.languages(lines, unfinished)
        if settings.redact:
            pairs = zip(lines, languages, strict=True)
            lines = self._redacted([line if language else "" for line, language in pairs])
        texts = self._encoded(lines, languages)
        counts = np.array([text.count(b"\n") for text in texts], np.int64)
        text = b"".join(texts)
        if not needs_languages(input_file, settings):
            self._counts.unidentified_bytes += len(text) - int(counts.sum())
        return Converted(text, counts, dropped)

    def _decoded(self, block: bytes) -> list[str]:
        if self._settings.verbatim:
            return [with_line_ends(line).decode() for line in block.splitlines()]
        nfc = self._settings.composes
        return [tidy_paragraph(line, nfc) for line in block.splitlines()]

    def _redacted(self, lines: list[str]) -> list[str]:
        from bert_data.readers.redaction import redact  # Its patterns are slow to compile.

        kinds, redactions = self._settings.redact, self._counts.redactions
        if self._settings.verbatim:  # Each has line ends of its own.
            return [line and redact(line, kinds, redactions) for line in lines]
        return redact("\n".join(lines), kinds, redactions).split("\n") if lines else []

    def _encoded(self, lines: list[str], languages: list[str | None]) -> list[bytes]:
        """What each line becomes, which is nothing if it has no language."""
        pairs = zip(lines, languages, strict=True)
        if not needs_splitting(self._input_file, self._settings):
            encode = as_one_line if self._settings.verbatim else str.encode
            return [b"" if language is None else encode(line) + b"\n" for line, language in pairs]
        given = self._settings.language
        return [
            b"" if language is None else self._split(line, given or language)
            for line, language in pairs
        ]

    def _split(self, paragraph: str, language: str) -> bytes:
        known = self._input_file.known_sentences
        if known and (ends := known.ends_in(paragraph, language)):
            return "".join(f"{paragraph[a:b].strip()}\n" for a, b in pairwise([0, *ends])).encode()
        return split_paragraph(paragraph, language)


def _paragraphs_of(documents: Iterable[Document]) -> tuple[list[str], list[int]]:
    """The paragraphs, with an empty one after each document, and the row of each.

    No document outlives this call, so that a huge paragraph can be freed as it is composed.
    """
    paragraphs: list[str] = []
    numbers: list[int] = []
    for document in documents:
        paragraphs += [*document.paragraphs, ""]
        numbers += [document.line] * (len(document.paragraphs) + 1)
    return paragraphs, numbers


def split_paragraph(paragraph: str, language: str) -> bytes:
    """A paragraph with a sentence on each line. An empty one stays an empty line."""
    from bert_data.readers import sentences  # Its patterns are slow to compile.

    if not paragraph:
        return b"\n"
    language = "en" if language == UNDETERMINED else language
    if len(paragraph) <= PIECE_LENGTH:
        return "\n".join([*sentences.split_sentences(paragraph, language), ""]).encode()
    text = bytearray()  # A list of a huge paragraph's sentences would take far more memory.
    for sentence in sentences.each_sentence(paragraph, language):
        text += f"{sentence}\n".encode()
    return bytes(text)
