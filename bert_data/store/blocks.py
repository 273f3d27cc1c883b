"""A chunk's lines as a block of tokens or of text, and the file where that waits for its place."""

import json
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.store.statistics import TextNotes
from bert_data.store.text_hashes import ChunkEdges, digest_texts, finish
from bert_data.store.text_kernels import copy_slices, list_untidy_lines
from bert_data.store.token_store import id_type_for
from bert_data.store.writing import StoreBlock
from bert_data.tokenizers.encoded import Block
from bert_data.tokenizers.spacing import ALL_SPACED, find_spacing
from bert_data.tokenizers.tokenizer import Tokenizer


class LineBlock(NamedTuple):
    """A block whose sentences are known by their lines in it, from 0."""

    tokens: Block
    word_starts: Array  # a bit for each token; none for text
    sentence_lines: Array
    blank_lines: Array
    notes: TextNotes

    @property
    def first_lines(self) -> Array:
        """The line where each document starts, or this block's share of it."""
        return self.sentence_lines[self.tokens.first_sentences()]

    def align_with(self, text: LineBlock) -> LineBlock:
        """A copy with the sentences of `text`. One that has no tokens is an empty sentence."""
        counts = np.searchsorted(self.sentence_lines, text.sentence_lines, side="right")
        sentence_ends = np.append(0, self.tokens.sentence_ends)[counts]
        tokens = Block(self.tokens.ids, sentence_ends, text.tokens.breaks)
        return text._replace(tokens=tokens, word_starts=self.word_starts, notes=self.notes)


def tokenize_block(
    tokenizer: Tokenizer, text: bytes, verbatim: bool = False, preceding: str = ""
) -> LineBlock:
    """Tokenize some lines. `preceding` is how the line before them ends."""
    if verbatim:
        lines = tokenizer.encoder.encode_documents(text)
    else:
        spacing = ALL_SPACED if tokenizer.splits_like_bert else find_spacing(text, preceding)
        lines = tokenizer.encoder.encode_sentences(text, spacing)
    is_word_start, unsegmented_tokens = lines.word_starts(tokenizer.starts_word)
    return LineBlock(
        lines.block(id_type_for(tokenizer)),
        np.packbits(is_word_start, bitorder="little"),
        lines.lines_with_tokens(),
        lines.blank_lines(),
        TextNotes.of_block(lines.unknown_words, unsegmented_tokens),
    )


def find_untidy_lines(text: bytes) -> tuple[Array, int]:
    """A `LineFinder` that also knows the commonest characters beyond ASCII, and needs no GIL."""
    if not text.endswith(b"\n"):
        raise ValueError("the kernel needs text that ends in a line feed")
    bounds = np.empty((len(text) // 2, 2), np.int32)
    count, lines = list_untidy_lines(np.frombuffer(text, np.uint8), bounds)
    return bounds[:count], lines


class TextLines:
    """Lines of UTF-8, each ending in a line feed."""

    def __init__(self, text: bytes) -> None:
        self._text = np.frombuffer(text, np.uint8)
        self._bounds = np.append(0, np.flatnonzero(self._text == ord("\n")) + 1)

    def to_block(self) -> LineBlock:
        """The text as a block whose ids are its bytes, with a sentence for each non-empty line."""
        is_blank = np.diff(self._bounds) == 1
        sentences, blanks = np.flatnonzero(~is_blank), np.flatnonzero(is_blank)
        starts, stops = self._bounds[sentences], self._bounds[sentences + 1]
        text = join_slices(self._text, starts, stops)
        block = Block(text, np.cumsum(stops - starts), np.searchsorted(sentences, blanks))
        return LineBlock(block, np.zeros(0, np.uint8), sentences, blanks, TextNotes())

    def hash(self, blank_lines: Array, is_composed: bool) -> tuple[Array, ChunkEdges]:
        """The hash of each text between blank lines. Other chunks may add to the outer two."""
        bounds = np.concatenate([[0], self._bounds[blank_lines], self._bounds[-1:]])
        digests = digest_texts(self._text, bounds[:-1], bounds[1:], is_composed)
        return finish(digests), ChunkEdges.of(digests)


def join_slices(source: Array, starts: Array, stops: Array) -> Array:
    """These slices of a read-only array of bytes, end to end."""
    joined = np.empty((stops - starts).sum(), np.uint8)
    copy_slices(source, starts, stops, joined)
    return joined


class WaitingBlock(NamedTuple):
    """What is saved of a block, until the blocks around it are known."""

    ids: Array
    sentence_ends: Array
    breaks: Array
    word_starts: Array
    first_lines: Array  # of each document, in its chunk
    hashes: Array  # as from `TextLines.hash`
    hash_numbers: Array  # which of those each document has

    @classmethod
    def of(cls, block: LineBlock, chunk_lines: Array, hashes: Array) -> Self:
        first_lines = block.first_lines
        hash_numbers = np.searchsorted(block.blank_lines, first_lines)
        return cls(*block.tokens, block.word_starts, chunk_lines[first_lines], hashes, hash_numbers)

    def placed(self, origins: Array, outer_hashes: tuple[int, int]) -> StoreBlock:
        self.hashes[0], self.hashes[-1] = outer_hashes
        is_word_start = None
        if len(self.word_starts):
            is_word_start = np.unpackbits(self.word_starts, count=len(self.ids), bitorder="little")
        tokens = Block(self.ids, self.sentence_ends, self.breaks)
        return StoreBlock(tokens, is_word_start, origins, self.hashes[self.hash_numbers])

    def save(self, path: Path, notes: TextNotes) -> HashedFile:
        shapes = [(array.dtype.str, len(array)) for array in self]
        with files.create(path) as file:
            file.write(json.dumps([shapes, msgspec.to_builtins(notes)]).encode() + b"\n")
            for array in self:
                file.write(array)
        return file.hashed

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            shapes, _ = json.loads(file.readline())
            return cls(*(np.fromfile(file, *shape) for shape in shapes))

    @staticmethod
    def load_notes(path: Path) -> TextNotes:
        with path.open("rb") as file:
            _, notes = json.loads(file.readline())
        return msgspec.convert(notes, TextNotes)
