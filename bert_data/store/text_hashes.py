"""The hash of a document's text, which tells duplicates and decides what is held out.

Texts have the same hash if they are equal after NFC, with each run of whitespace as one space. The
upper half of the hash ignores whitespace altogether. It decides the split, which so stays the same
whether or not the text was cut into sentences.

Stores keep these hashes, so their definition must never change.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.native.hashing import hash_slices
from bert_data.native.keyed_random import mix
from bert_data.readers.tidying import compose
from bert_data.store.text_kernels import BASE, BUFFER_BYTES, DIGEST, digest_slices

_UPPER_HALF = np.uint64(0xFFFFFFFF00000000)
# A store of format 2 kept nothing of the text. Its documents get a hash of their ids, so marked.
_OF_IDS = np.uint64(1)


def hash_texts(text: Array, starts: Array, stops: Array) -> Array:
    """The hash of each of these slices of UTF-8."""
    return finish(digest_texts(text, starts, stops))


def hash_ids(ids: Array, bounds: Array) -> Array:
    """What stands for the hashes of documents whose text is not known."""
    return hash_slices(ids, bounds) | _OF_IDS


def is_of_ids(hashes: Array) -> Array:
    return (hashes & _OF_IDS).astype(bool)


def is_held_out(hashes: Array, fraction: float) -> Array:
    """Equal documents have equal hashes, and so are never in both splits."""
    return hashes < np.uint64(fraction * 2**64)


def digest_texts(text: Array, starts: Array, stops: Array, is_composed: bool = False) -> Array:
    """A `DIGEST` of each slice. Unlike hashes, those of consecutive lines can be joined."""
    digests, may_compose = np.empty(len(starts), DIGEST), np.empty(len(starts), bool)
    starts, stops = np.array([starts, stops], np.int64)
    digest_slices(text, starts, stops, np.empty(BUFFER_BYTES, np.uint8), digests, may_compose)
    for index in () if is_composed else np.flatnonzero(may_compose):
        written = text[starts[index] : stops[index]].tobytes()
        if (composed := compose(written)) != written:
            bounds = np.array([0, len(composed)])
            array = np.frombuffer(composed, np.uint8)
            [digests[index]] = digest_texts(array, bounds[:1], bounds[1:], is_composed=True)
    return digests


def finish(digests: Array) -> Array:
    """The hashes of the texts with these digests."""
    of_bytes = mix(digests["bytes"] + mix(digests["length"]))
    of_both = mix(of_bytes + digests["gaps"])
    return (of_bytes & _UPPER_HALF | of_both & ~_UPPER_HALF) & ~_OF_IDS


class Digest(NamedTuple):
    """One `DIGEST`, in Python's integers."""

    bytes: int = 0
    gaps: int = 0
    length: int = 0

    def then(self, other: Digest) -> Digest:
        """The digest of this text, and then the lines of another."""
        shift = pow(BASE, self.length, 1 << 64)
        return Digest(
            (self.bytes + other.bytes * shift) % (1 << 64),
            (self.gaps + other.gaps * shift) % (1 << 64),
            self.length + other.length,
        )


class ChunkEdges(NamedTuple):
    """The text before a chunk's first blank line and after its last, which other chunks go on."""

    head: Digest
    tail: Digest | None  # if it has no blank line, all is in its head

    @classmethod
    def of(cls, digests: Array) -> Self:
        """From the digests of all that the chunk's blank lines part."""
        head, tail = (Digest(*digests[index].item()) for index in (0, -1))
        return cls(head, tail if len(digests) > 1 else None)


def hashes_at_edges(chunks: Sequence[ChunkEdges]) -> list[tuple[int, int]]:
    """For each chunk, the hashes of the whole documents that its head and its tail are in."""
    documents = [Digest()]
    numbers = []
    for head, tail in chunks:
        first = len(documents) - 1
        documents[-1] = documents[-1].then(head)
        if tail is not None:
            documents.append(tail)
        numbers.append((first, len(documents) - 1))
    hashes = finish(np.array([*map(tuple, documents)], DIGEST)).tolist()
    return [(hashes[first], hashes[last]) for first, last in numbers]
