"""Keys that match copies of a document whose sentences were split differently.

A cut where the text has no space, as after `。`, counts as whitespace in the lower half of a text
hash. So that half differs between a saved store and a copy that was split by other rules. These
keys have the upper half, which ignores whitespace. As 32 bits would collide, they add a checksum of
the tokens' text, which depends neither on the token boundaries nor on spaces after punctuation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bert_data.arrays import Array, windows
from bert_data.io import files
from bert_data.native.keyed_random import mix
from bert_data.store.text_hashes import is_of_ids
from bert_data.store.view import Part
from bert_data.tokenizers.tokenizer import Tokenizer


@dataclass(frozen=True)
class ResplitKeys:
    """The checksum's terms for each token id. Sums wrap around at 64 bits."""

    byte_sums: Array  # the sum of a random value for each byte that is not whitespace
    gap_terms: Array  # added if whitespace follows: a random value for its last letter, or 0
    starts_with_space: Array

    @classmethod
    def from_tokenizer(cls, tokenizer: Tokenizer) -> Self:
        tokens = tokenizer.token_bytes
        texts = [token.decode(errors="surrogateescape") for token in tokens]
        unspaced = ["".join(text.split()).encode(errors="surrogateescape") for text in texts]
        terms = mix(np.frombuffer(b"".join(unspaced), np.uint8) + np.uint64(1))
        bounds = np.cumsum([0, *map(len, unspaced)])
        last_letters = [ord(text[-1]) if text[-1:].isalnum() else 0 for text in texts]
        return cls(
            byte_sums=np.diff(_compute_prefix_sums(terms)[bounds]),
            gap_terms=mix(np.array(last_letters, np.uint64) << np.uint64(32)),
            starts_with_space=np.array([text[:1].isspace() for text in texts]),
        )

    def identity(self) -> str:
        tables = self.byte_sums, self.gap_terms, self.starts_with_space
        return files.hash_of(b"".join(table.tobytes() for table in tables))

    def find_keys(self, part: Part) -> tuple[Array, Array]:
        """A `KeyFinder` for the selected documents that have a text hash."""
        text, hashes = part.open(), part.text_hashes()
        checksums = self.compute_checksums(text.ids, text.token_bounds(part.documents))
        keys = mix(checksums + mix(hashes >> np.uint64(32)))
        indices = np.flatnonzero(part.is_chosen() & ~is_of_ids(hashes))
        return keys[indices], part.first + indices

    def compute_checksums(self, ids: Array, bounds: Array) -> Array:
        """The checksum of each `ids[bounds[n] : bounds[n + 1]]`."""
        prefix_sums = np.zeros(len(bounds), np.uint64)
        start = bounds[0]
        for window in windows(ids[start : bounds[-1]]):
            stop, offsets = start + len(window), bounds - start
            follows_gap = self.starts_with_space[window]
            follows_gap[offsets[(offsets >= 0) & (bounds < stop)]] = False  # A document's start.
            previous_ids = np.append(ids[start - 1], window[:-1])
            terms = self.byte_sums[window] + self.gap_terms[previous_ids] * follows_gap
            prefix_sums += _compute_prefix_sums(terms)[offsets.clip(0, len(window))]
            start = stop
        return np.diff(prefix_sums)


def _compute_prefix_sums(terms: Array) -> Array:
    return np.append(np.uint64(0), np.cumsum(terms))
