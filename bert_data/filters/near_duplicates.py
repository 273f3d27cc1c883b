"""Documents that share most of their 5-grams with an earlier one that stays.

MinHash proposes pairs, and each is then measured exactly. So the bands can be more sensitive than
FineWeb's 14 of 8, and no document goes for a chance collision.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bert_data.arrays import Array
from bert_data.cancellation import stop_if_abandoned
from bert_data.filters.chain import Filter, FilterChain
from bert_data.filters.kernels import lower_signatures, measure_jaccard
from bert_data.filters.log import DROP, Cause, new_drops
from bert_data.filters.matching import Matches, match_keys, read_group, write_groups
from bert_data.filters.words import BYTES_AT_ONCE, Meter, NewMeter, TextBatch, Words, batches
from bert_data.io.files import HashedFile
from bert_data.native.hashing import hash_slices
from bert_data.native.keyed_random import purpose_key
from bert_data.store.view import Part, StoreView

NEAR_DUPLICATE = Cause(
    "near-duplicate",
    "shares most of its 5-grams with an earlier document",
    "--drop-near-duplicates",
)

SHINGLE_WORDS = 5
_PERMUTATIONS = 96
_LEAST_PROPOSED = 0.9  # of the pairs that are just at the threshold
_PAIRS_AT_ONCE = 1 << 12
# Of longer documents only the beginnings are compared, to confirm what their bands say.
_BYTES_COMPARED = 16 * BYTES_AT_ONCE

_DRAWS = np.array([purpose_key("minhash", n) for n in range(_PERMUTATIONS)])
MULTIPLIERS = _DRAWS.astype(np.uint32) | np.uint32(1)
OFFSETS = (_DRAWS >> np.uint64(32)).astype(np.uint32)


class NearDuplicates(Filter):
    def meter(self, chain: FilterChain) -> NewMeter:
        return partial(_BandMeter, rows_in_a_band(chain.settings.near_duplicate_threshold))

    def apply(self, chain: FilterChain) -> None:
        job, view, threshold = chain.job, chain.view, chain.settings.near_duplicate_threshold
        most_keys = _PERMUTATIONS // rows_in_a_band(threshold) * view.size.documents
        find_keys = partial(_band_keys, chain.measured(self))
        matches = match_keys(job, "5-grams", view, find_keys, most_keys)
        compare = partial(_similar_pairs, view, matches, threshold)
        pairs = job.run("Comparing documents", compare, view.parts)
        documents = sum(len(part.documents) for part in view.parts)
        [drops] = job.run("Choosing what stays", partial(_choose_drops, documents), [pairs])
        chain.drop("Dropping near-duplicates", [NEAR_DUPLICATE], partial(_drops_of, drops))


def rows_in_a_band(threshold: float) -> int:
    """The most rows, and so the fewest chance collisions, that still propose enough pairs."""
    return max(
        rows
        for rows in range(1, _PERMUTATIONS + 1)
        if 1 - (1 - threshold**rows) ** (_PERMUTATIONS // rows) >= _LEAST_PROPOSED
    )


class _BandMeter(Meter):
    """Gives each document a key for each band, or zeros if it is too short to have a 5-gram."""

    def __init__(self, rows: int, part: Part) -> None:
        self._rows = rows
        shape = len(part.documents), _PERMUTATIONS
        self._signatures = np.full(shape, np.iinfo(np.uint32).max, np.uint32)
        self._is_long_enough = np.zeros(len(part.documents), bool)

    def add(self, indices: Array, batch: TextBatch) -> None:
        words, signatures = batch.respaced_words, self._signatures[indices]
        shingles = words.with_symbols().ngrams(SHINGLE_WORDS)
        lower_signatures(shingles, words.ends, MULTIPLIERS, OFFSETS, signatures)
        self._signatures[indices] = signatures
        self._is_long_enough[indices] |= words.counts >= SHINGLE_WORDS

    def result(self) -> Array:
        bands = _PERMUTATIONS // self._rows
        banded = self._signatures[:, : bands * self._rows].ravel()
        keys = hash_slices(banded, np.arange(0, len(banded) + 1, self._rows))
        return keys.reshape(-1, bands) * self._is_long_enough[:, None]


def _band_keys(measured: Sequence[HashedFile], part: Part) -> tuple[Array, Array]:
    keys = np.fromfile(measured[part.index].path, np.uint64).reshape(len(part.documents), -1)
    places = np.flatnonzero(part.is_chosen() & keys.any(axis=1))
    return keys[places].ravel(), np.repeat(part.first + places, keys.shape[1])


def _similar_pairs(
    view: StoreView, matches: Matches, threshold: float, part: Part, path: Path
) -> HashedFile:
    """Write each document with each earlier one that it shares a band with, and is like."""
    proposed = matches.repeats_within(part.index)
    proposed = proposed[np.lexsort((proposed["first"], proposed["number"]))]
    pairs = np.stack([proposed["number"], proposed["first"]], axis=1)
    pairs = pairs[np.diff(pairs, axis=0, prepend=-1).any(axis=1)]
    similarities = np.fromiter(_similarities(view, pairs), float)
    return HashedFile.write(path, pairs[similarities >= threshold].ravel())


def _similarities(view: StoreView, pairs: Array) -> Iterator[float]:
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        whole = view.texts(pairs[start : start + _PAIRS_AT_ONCE].ravel())
        texts = [text[:_BYTES_COMPARED] for text in whole]
        sizes = np.array([len(text) for text in texts])
        for some in batches(sizes[::2] + sizes[1::2]):
            words = TextBatch.from_texts(texts[2 * some.start : 2 * some.stop]).respaced_words
            yield from jaccard_of_pairs(words.with_symbols()).tolist()


def jaccard_of_pairs(words: Words) -> Array:
    """The similarity of the first text to the second, of the third to the fourth, and so on."""
    bounds = np.append(0, words.ends)
    slots = np.empty(4 * np.diff(bounds[::2]).max() + 1, np.uint64)
    similarities = np.empty(len(words.ends) // 2)
    measure_jaccard(words.ngrams(SHINGLE_WORDS), bounds, slots, similarities)
    return similarities


def _choose_drops(documents: int, pair_files: Sequence[HashedFile], path: Path) -> HashedFile:
    """Go through the documents in order, and drop each that is like one that has stayed."""
    flags_path = path.with_suffix(".flags")
    is_dropped = np.memmap(flags_path, np.uint8, "w+", shape=documents).data

    def drops_in(file: HashedFile) -> Array:
        stop_if_abandoned()
        dropped = []
        for document, earlier in np.fromfile(file.path, np.int64).reshape(-1, 2).tolist():
            if not is_dropped[document] and not is_dropped[earlier]:
                is_dropped[document] = True
                dropped.append((document, earlier))
        numbers, like = np.array(dropped, np.int64).reshape(-1, 2).T
        return new_drops(numbers, like=like)

    written = write_groups(path, map(drops_in, pair_files))
    flags_path.unlink()
    return written


def _drops_of(drops: HashedFile, part: Part) -> Array:
    return read_group(drops, part.index, DROP).copy()


FILTER = NearDuplicates()
