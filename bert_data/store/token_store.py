"""The token store: a tokenized corpus as flat arrays on disk, read back memory-mapped.

It is the same for every recipe. A saved store and one in a scratch folder have the same
arrays; the scratch one lacks only the headers, which could not be written before the rest.

Filters need the text too. For them it is kept in a second store, whose ids are the bytes of UTF-8.
That has the same documents and sentences, each with a line feed at its end, and no word starts.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np

from bert_data.arrays import Array, load_array, map_array
from bert_data.errors import reading
from bert_data.io.files import HashedFile
from bert_data.readers.documents import ORIGIN
from bert_data.tokenizers.encoded import EncodedText
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.words import WordFinder

# The limits of a range of documents that one task holds.
MOST_DOCUMENTS = 1 << 16
_MOST_SENTENCES = 1 << 21
_FEWEST_TOKENS, _MOST_TOKENS = 1 << 20, 1 << 26
_TASKS_WANTED = 8

TEXT_TYPE = "uint8"  # of the ids in a store of text
MASK_WEIGHT = np.dtype("int32")


def tokens_for_a_task(total: int) -> int:
    return min(max(total // _TASKS_WANTED, _FEWEST_TOKENS), _MOST_TOKENS)


def id_type_for(tokenizer: Tokenizer) -> str:
    """The narrower of the two types that Megatron's format has for ids."""
    return "uint16" if tokenizer.dtype == "uint16" else "int32"


def array_types(id_type: str) -> dict[str, Any]:
    """The name and the type of each of a store's arrays."""
    return {
        "ids": np.dtype(id_type),
        "sentence_offsets": np.dtype("int64"),
        "document_offsets": np.dtype("int64"),
        "word_starts": np.dtype("uint8"),
        "origins": ORIGIN,
        "text_hashes": np.dtype("uint64"),
    }


@dataclass(frozen=True)
class StoredText(EncodedText):
    """The arrays of an open store."""

    word_starts: Array  # a bit for each token, the lowest first: the starts seen in tokenizing
    origins: Array  # for each document
    # For each document. A saved store of format 2 has none until it is opened as an input.
    text_hashes: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    mask_weights: Array | None = None  # for each token, once a run has weighed them

    @property
    def num_documents(self) -> int:
        return len(self.document_offsets) - 1

    def sentence_bounds(self, documents: range) -> Array:
        """Each document's first sentence, and then the end of the last."""
        return self.document_offsets[documents.start : documents.stop + 1]

    def token_bounds(self, documents: range) -> Array:
        """Each document's first token, and then the end of the last."""
        return self.sentence_offsets[self.sentence_bounds(documents)]

    def tokens_of(self, documents: range) -> range:
        first, end = self.document_offsets[[documents.start, documents.stop]]
        return range(self.sentence_offsets[first], self.sentence_offsets[end])

    def sentence_starts(self, documents: range) -> Array:
        """Each sentence's first token, and then the end of the last."""
        first, end = self.sentence_bounds(documents)[[0, -1]]
        return self.sentence_offsets[first : end + 1]

    def sentence_lengths(self, documents: range) -> Array:
        return np.diff(self.sentence_starts(documents))

    def for_each_sentence(self, documents: range, values: Array) -> Array:
        """Each document's value, repeated for each of its sentences."""
        return np.repeat(values, np.diff(self.sentence_bounds(documents)))

    def documents_by_source(self) -> dict[int, range]:
        """The documents of each source that has any. They are in the order of the sources."""
        sources = self.origins["source"]
        found = {}
        first = 0
        while first < len(sources):
            stop = bisect_left(sources, int(sources[first]) + 1, first, key=int)
            found[int(sources[first])] = range(first, stop)
            first = stop
        return found

    def cut_by_tokens(self, documents: range, tokens: int) -> list[range]:
        """Ranges of up to that many tokens. A longer document is a range by itself."""
        firsts = [documents.start]
        while (first := firsts[-1]) < documents.stop:
            sentence = self.document_offsets[first]
            limit = self.sentence_offsets[sentence] + tokens
            last_sentence = np.searchsorted(self.sentence_offsets, limit, side="right") - 1
            last_sentence = min(last_sentence, sentence + _MOST_SENTENCES)
            stop = int(np.searchsorted(self.document_offsets, last_sentence, side="right")) - 1
            firsts.append(min(max(stop, first + 1), first + MOST_DOCUMENTS, documents.stop))
        return [range(first, stop) for first, stop in pairwise(firsts)]

    def unpack_word_starts(self, start: int, stop: int) -> Array:
        """The stored bit of each token in this range."""
        bits = np.unpackbits(self.word_starts[start // 8 : -(-stop // 8)], bitorder="little")
        return bits[start % 8 :][: stop - start]

    def find_word_starts(self, words: WordFinder, start: int, stop: int) -> Array:
        """For each token in this range, 1 if it starts a word."""
        first, end = np.searchsorted(self.sentence_offsets, [start + 1, stop])
        bounds = np.concatenate([[start], self.sentence_offsets[first:end], [stop]]) - start
        return words.in_text(self.ids[start:stop], bounds, self.unpack_word_starts(start, stop))


@dataclass(frozen=True)
class TokenStore:
    """A store's files. It only names them, so it is cheap to send to a worker."""

    files: dict[str, HashedFile]  # for each array
    id_type: str

    @classmethod
    def of_files(cls, arrays: Iterable[HashedFile], id_type: str) -> Self:
        """The store in these files, which are in the order of `array_types`."""
        return cls(dict(zip(array_types(id_type), arrays, strict=True)), id_type)

    def with_array(self, name: str, file: HashedFile) -> TokenStore:
        return TokenStore(self.files | {name: file}, self.id_type)

    def open(self) -> StoredText:
        return StoredText(**{name: self.array(name) for name in self.files})

    def array(self, name: str) -> Array:
        file = self.files[name]
        with reading(file.path):
            file.check_unchanged()
            if file.path.suffix == ".npy":
                array = load_array(file.path, mmap_mode="r")
            else:
                types = array_types(self.id_type) | {"mask_weights": MASK_WEIGHT}
                array = map_array(file.path, types[name])
            file.check_unchanged()
        return array
