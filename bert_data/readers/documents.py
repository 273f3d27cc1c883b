"""`Document`, which input formats yield, and `Lines`, which is many documents as UTF-8.

Everything after the formats works on `Lines`. Plain text is in that form already, so it can skip
the `Document`s: that is the fast path.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array

# Where a document starts: the number of its source and of its file among a run's inputs, from 0,
# and its line or row in that file, from 1.
ORIGIN = np.dtype([("source", "<u4"), ("file", "<u4"), ("line", "<i8")])

# A verbatim document is one line, with these bytes for its line ends. UTF-8 has neither.
LINE_FEED, CARRIAGE_RETURN = b"\xff", b"\xfe"

_BLOCK_BYTES = 1 << 20


class Document(NamedTuple):
    """A document of one file. One that may be too long for memory comes in parts."""

    paragraphs: list[str]  # with --verbatim, the whole text as one
    line: int  # or row, from 1
    is_continued: bool = False  # by the next part
    fields: Mapping[str, Any] | None = None  # its row, with at least the fields that were asked for
    texts: Sequence[str] = ()  # of a table's row: each that its paragraphs are from


class Lines(NamedTuple):
    """Lines of UTF-8 from one file, with an empty one wherever a document ends."""

    text: bytes
    numbers: Array  # for each, the line or row of the file that it is from


class Verdict(NamedTuple):
    """A document's language, and what --keep-language makes of it."""

    language: str
    stays: bool
    excerpt: str  # its start after redaction, if it is dropped and may be shown


def origins_in(file_number: int, lines: Array) -> Array:
    origins = np.zeros(len(lines), ORIGIN)
    origins["file"] = file_number
    origins["line"] = lines
    return origins


def as_one_line(text: str) -> bytes:
    """A verbatim document in UTF-8, with its line ends replaced by placeholders."""
    return text.encode().replace(b"\n", LINE_FEED).replace(b"\r", CARRIAGE_RETURN)


def as_lines(documents: Iterable[Document], verbatim: bool) -> Iterator[Lines]:
    """The documents in blocks of about a megabyte, with a paragraph on each line."""
    encode = as_one_line if verbatim else str.encode
    text = bytearray()
    numbers: list[int] = []
    for document in documents:
        lines = document.paragraphs if document.is_continued else [*document.paragraphs, ""]
        for line in lines:
            text += encode(line)
            text += b"\n"
        numbers += [document.line] * len(lines)
        if len(text) >= _BLOCK_BYTES:
            yield Lines(bytes(text), np.array(numbers, np.int64))
            text.clear()
            numbers.clear()
    yield Lines(bytes(text), np.array(numbers, np.int64))


def whole_documents(parts: Iterable[Document], limit: float = math.inf) -> Iterator[Document]:
    """The documents that have any text, each with its parts joined.

    Of one with over `limit` characters, the rest is left out.
    """
    paragraphs: list[str] = []
    line = length = 0
    for part in parts:
        if part.paragraphs and not (paragraphs or part.is_continued):
            yield part
            continue
        if length <= limit:
            line = line if paragraphs else part.line
            paragraphs += part.paragraphs
            length += sum(map(len, part.paragraphs))
        if paragraphs and not part.is_continued:
            yield Document(paragraphs, line, False, part.fields)
            paragraphs, length = [], 0
    if paragraphs:  # The end of a file ends a document.
        yield Document(paragraphs, line)


def with_line_ends(lines: bytes, line_feed: bytes = b"\n", carriage_return: bytes = b"\r") -> bytes:
    """Verbatim documents with their line ends put back, or with something else in their place."""
    return lines.replace(LINE_FEED, line_feed).replace(CARRIAGE_RETURN, carriage_return)
