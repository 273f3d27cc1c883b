"""Reading a chunk as sentences, and tracing a sentence back to its file and line."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import CorpusSettings
from bert_data.engine.helpers import in_helper
from bert_data.readers.chunks import Chunk, FileRange
from bert_data.readers.documents import with_line_ends
from bert_data.readers.input_format import input_format
from bert_data.readers.language_selection import EXAMPLES
from bert_data.readers.line_converter import Converted, LineConverter, needs_only_tidying
from bert_data.readers.notes import ReadingNotes
from bert_data.readers.streaming import StreamedCopy
from bert_data.readers.tidying import LineFinder, find_unusual_lines


class DroppedExample(NamedTuple):
    """A document that --keep-language dropped."""

    line: int  # of the chunk
    language: str
    text: str  # its start, after redaction


class ChunkText(NamedTuple):
    text: bytes  # a sentence on each line, in UTF-8, and an empty line wherever a document ends
    chunk_lines: Array  # for each of those, the line of the chunk that it is from
    range_bounds: list[int]  # the line of the chunk where each of its ranges starts, and the end
    notes: ReadingNotes
    dropped_lines: Array  # the line of the chunk where each document in another language starts
    dropped_examples: list[DroppedExample]  # the first two of those

    def without_placeholders(self) -> bytes:
        """The text with spaces for the line ends within verbatim documents, for counting words."""
        return with_line_ends(self.text, b" ", b" ")


def read_sentences(
    chunk: Chunk, settings: CorpusSettings, find_untidy: LineFinder = find_unusual_lines
) -> ChunkText:
    """Read a chunk, in a helper process if it needs more than tidying.

    A caller that has loaded Numba anyway may pass a faster `find_untidy`.
    """
    if all(needs_only_tidying(part.input_file, settings) for part in chunk):
        return _read(chunk, settings, find_untidy)
    return in_helper(_read, chunk, settings, find_unusual_lines)


def _read(chunk: Chunk, settings: CorpusSettings, find_untidy: LineFinder) -> ChunkText:
    notes = ReadingNotes()
    texts = []
    chunk_lines = []
    dropped = []
    bounds = [0]
    for part in chunk:
        text, counts, its_dropped = _read_range(part, settings, notes, find_untidy)
        texts.append(text)
        chunk_lines.append(np.repeat(np.arange(bounds[-1], bounds[-1] + len(counts)), counts))
        dropped += [(bounds[-1] + line, verdict) for line, verdict in its_dropped]
        bounds.append(bounds[-1] + len(counts))
    dropped_lines = np.array([line for line, _ in dropped], np.int64)
    examples = [DroppedExample(line, it.language, it.excerpt) for line, it in dropped[:EXAMPLES]]
    text = b"".join(texts)
    return ChunkText(text, np.concatenate(chunk_lines), bounds, notes, dropped_lines, examples)


def _read_range(
    part: FileRange, settings: CorpusSettings, notes: ReadingNotes, find_untidy: LineFinder
) -> Converted:
    """A range's sentences, with the counts and the dropped documents by its own lines or rows."""
    input_file, format = part.input_file, input_format(part.input_file)
    converter = LineConverter(input_file, settings, notes.selection, part.continued, find_untidy)
    if isinstance(input_file, StreamedCopy) or format.is_lines_already(input_file, settings):
        text, counts, dropped = part.decode(partial(converter.convert, unfinished=part.unfinished))
        if part.ends_file:  # That ends a document.
            text, counts = text + b"\n", np.append(counts, 1)
        return Converted(text, counts, dropped)

    documents, row_count = format.documents_in(part, settings, notes)
    texts = []
    counts_by_row = np.zeros(row_count, np.int64)
    dropped_rows = []
    for (text, counts, dropped), numbers in converter.convert_documents(documents):
        texts.append(text)
        np.add.at(counts_by_row, numbers - 1, counts)
        dropped_rows += [(int(numbers[line]) - 1, verdict) for line, verdict in dropped]
    return Converted(b"".join(texts), counts_by_row, dropped_rows)


class PlacedChunk(NamedTuple):
    """A chunk that has been read, with what it takes to trace its lines back to their files."""

    chunk: Chunk
    range_bounds: Sequence[int]
    lines_before: int  # in the file that it starts in

    def origins(self, lines: Array) -> Array:
        """The origin of each of these lines of the chunk, which are in ascending order."""
        found = []
        for part, (first, end), before in self._ranges():
            within = lines[np.searchsorted(lines, first) : np.searchsorted(lines, end)]
            found.append(part.input_file.origins_of(within - first + before))
        return np.concatenate(found)

    @property
    def lines_after(self) -> int:
        """The next chunk's `lines_before`: it may start in mid-file, and cannot tell where."""
        *_, (_, (first, end), before) = self._ranges()
        return before + end - first

    def _ranges(self) -> Iterator[tuple[FileRange, tuple[int, int], int]]:
        """Each range, with its lines in the chunk and the number before it in its file."""
        before = self.lines_before
        for part, (first, end) in zip(self.chunk, pairwise(self.range_bounds), strict=True):
            before = before if part.start else 0
            yield part, (first, end), before
            before += end - first
