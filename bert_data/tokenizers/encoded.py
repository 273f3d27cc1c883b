"""Tokenized text as flat arrays: a whole corpus, and a block of one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array


@dataclass(frozen=True)
class EncodedText:
    """A corpus as ids. A sentence is a line that has tokens; blank lines separate documents.

    Sentence s is `ids[sentence_offsets[s]:sentence_offsets[s + 1]]`, and document d is sentences
    `document_offsets[d]` up to `document_offsets[d + 1]`.
    """

    ids: Array
    sentence_offsets: Array
    document_offsets: Array


class Extent(NamedTuple):
    """The size of a block, which is all that is needed to place the next one."""

    tokens: int
    sentences: int
    documents: int  # whole or in part
    starts_with_break: bool = False
    ends_with_break: bool = True


class TextPosition(NamedTuple):
    """A place in a corpus, as the number of tokens, sentences and documents begun before it."""

    tokens: int
    sentences: int
    documents: int
    is_inside_document: bool

    def is_continued_by(self, extent: Extent) -> bool:
        """Whether a block that starts here continues an earlier document."""
        return self.is_inside_document and not extent.starts_with_break

    def after(self, extent: Extent) -> TextPosition:
        continues = self.is_continued_by(extent)
        return TextPosition(
            self.tokens + extent.tokens,
            self.sentences + extent.sentences,
            self.documents + max(0, extent.documents - continues),
            (continues or extent.sentences > 0) and not extent.ends_with_break,
        )


START = TextPosition(0, 0, 0, is_inside_document=False)


class Block(NamedTuple):
    """A consecutive part of a corpus. Its first and last documents may extend beyond it."""

    ids: Array
    sentence_ends: Array
    breaks: Array  # For each blank line, the number of sentences before it.

    def first_sentences(self) -> Array:
        """The sentences that start a document, or at least this block's share of one."""
        is_first = np.zeros(len(self.sentence_ends) + 1, bool)
        is_first[0] = is_first[self.breaks] = True
        return np.flatnonzero(is_first[:-1])

    def extent(self) -> Extent:
        count = len(self.sentence_ends)
        breaks = 0 in self.breaks[:1], count in self.breaks[-1:]
        return Extent(len(self.ids), count, len(self.first_sentences()), *breaks)


class BlockJoiner:
    """Turns consecutive blocks into consecutive pieces of the three arrays of their text."""

    def __init__(self, start: TextPosition = START) -> None:
        self.position = start

    def add(self, block: Block) -> EncodedText:
        """The block's ids, and the offsets of the sentences and documents that start in it."""
        before, extent = self.position, block.extent()
        self.position = before.after(extent)
        sentence_starts = np.append(0, block.sentence_ends)[: extent.sentences]
        document_starts = block.first_sentences()[int(before.is_continued_by(extent)) :]
        return EncodedText(
            block.ids, sentence_starts + before.tokens, document_starts + before.sentences
        )

    def pieces(self, blocks: Iterable[Block]) -> Iterator[EncodedText]:
        yield from map(self.add, blocks)
        yield self.finish()

    def finish(self) -> EncodedText:
        """The offsets where the last sentence and the last document end."""
        ends = np.array([[self.position.tokens], [self.position.sentences]], np.int64)
        return EncodedText(np.zeros(0, np.uint16), *ends)


def join_blocks(blocks: Iterable[Block], dtype: str, expected_ids: int = 0) -> EncodedText:
    """The whole text, in memory. Each block's ids are put in place while the next are made."""
    joiner = BlockJoiner()
    ids = np.empty(expected_ids, dtype)
    count = 0
    sentence_offsets = []
    document_offsets = []
    for piece in joiner.pieces(blocks):
        if count + len(piece.ids) > len(ids):
            ids.resize(2 * count + len(piece.ids), refcheck=False)
        ids[count : count + len(piece.ids)] = piece.ids
        count += len(piece.ids)
        sentence_offsets.append(piece.sentence_offsets)
        document_offsets.append(piece.document_offsets)
    ids.resize(count, refcheck=False)
    return EncodedText(ids, np.concatenate(sentence_offsets), np.concatenate(document_offsets))
