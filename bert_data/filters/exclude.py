"""Documents that share a passage with the items of `--exclude`."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from bert_data.arrays import Array
from bert_data.filters.chain import Filter, FilterChain
from bert_data.filters.excluded_items import Passages, is_label, least_words
from bert_data.filters.kernels import WORD, mark_passages
from bert_data.filters.log import Cause, drops_by_file
from bert_data.filters.words import BYTES_AT_ONCE, Meter, NewMeter, TextBatch, Words
from bert_data.store.view import Part

EXCLUDED = Cause("excluded", "shares a passage with the excluded text", "--exclude")


class Exclude(Filter):
    def meter(self, chain: FilterChain) -> NewMeter:
        return partial(_PassageMeter, chain.excluded_passages)

    def apply(self, chain: FilterChain) -> None:
        locate = partial(_locate_first_passage, chain.excluded_passages)
        judge = partial(drops_by_file, chain.measured(self))
        chain.drop("Excluding", [EXCLUDED._replace(locate=locate)], judge)


class _PassageMeter(Meter):
    """Finds whether each document has one of the passages."""

    def __init__(self, passage_sets: Sequence[Passages], part: Part) -> None:
        self._finders = _open_finders(passage_sets)
        self._has_one = np.zeros(len(part.documents), bool)

    def add(self, indices: Array, batch: TextBatch) -> None:
        for find, words in product(self._finders, batch.segmentations):
            self._has_one[indices] |= words.sum(find(words)) > 0

    def result(self) -> Array:
        return self._has_one


def find_passages(passages: tuple[Array, Array], ngram_words: int, words: Words) -> Array:
    """For each word, whether one of the passages starts there, with or without labels in it."""
    keep = ~is_label(words)
    is_start = starts_of_passages(passages, ngram_words, words)
    is_start[keep] |= starts_of_passages(passages, ngram_words, words.only(keep))
    return is_start


def starts_of_passages(passages: tuple[Array, Array], ngram_words: int, words: Words) -> Array:
    least = least_words(ngram_words)
    is_start, spans = np.empty(len(words.hashes), bool), (least * WORD, ngram_words * WORD)
    openings = words.ngrams(least)
    mark_passages(*passages, words.hashes, words.lengths, words.ends, openings, *spans, is_start)
    return is_start


def _open_finders(passage_sets: Sequence[Passages]) -> list[Callable[[Words], Array]]:
    return [partial(find_passages, ngrams.open(), length) for ngrams, length in passage_sets]


def _locate_first_passage(passage_sets: Sequence[Passages], text: Array) -> int:
    batch = TextBatch.from_texts([text[: 16 * BYTES_AT_ONCE]])
    searches = product(_open_finders(passage_sets), batch.segmentations)
    offsets = np.concatenate([words.offsets[find(words)] for find, words in searches])
    return int(offsets.min()) if len(offsets) else 0


FILTER = Exclude()
