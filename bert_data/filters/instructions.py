"""Detecting the instructions of a test set: shared prompts, which prove no document to be a copy.

Items share two kinds of text: instructions, and passages that several questions ask about. A
passage that is taken for an instruction stays in the training data, so doubt means a passage.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.filters.kernels import LINE_END, NO_NGRAM, UNSPACED
from bert_data.filters.matching import find_sorted, occurring
from bert_data.filters.words import Words
from bert_data.native.keyed_random import mix

# An n-gram is shared if more items have it than both of these. Only sentence-length items count.
_MAX_UNSHARED_ITEMS, _MAX_UNSHARED_FRACTION = 10, 0.01
_MIN_SENTENCE_WORDS = 6

# A shared span is a passage in any of three cases.
# 1. It is this long, so that no document has it by chance.
_MIN_PASSAGE_WORDS = 50
# 2. It fills its lines or fields, and no more items share it than a short passage has questions.
_MAX_QUESTIONS = 30
# 3. It has this many of the distinct terms of the adjacent text: its questions quote it.
_MIN_QUOTED_TERMS, _MIN_QUOTED_FRACTION = 4, 0.07
_MIN_TERM_CHARACTERS = 4  # Shorter words are mostly function words.


def split_items(rows: Words) -> Words:
    """The same words, with each line or field as a text."""
    return rows.cut_after(rows.has(LINE_END))


class _Spans(NamedTuple):
    """Rows, split into maximal spans whose words are shared by equally many items."""

    words: Words
    item_counts: Array  # for each span; 0 if it is not shared
    keys: Array  # for each span, a hash of its words


@dataclass(frozen=True)
class _SharedNgrams:
    ngram_words: int
    ngrams: Array  # sorted
    item_counts: Array  # for each n-gram

    @classmethod
    def count(cls, row_batches: Iterator[Words], ngram_words: int) -> Self:
        sentence_count, batch_ngrams = 0, [np.zeros(0, np.uint64)]
        for items in map(split_items, row_batches):
            sentence_count += int(np.count_nonzero(items.counts >= _MIN_SENTENCE_WORDS))
            ngrams = items.ngrams(ngram_words)
            item_indices = items.for_each_word(np.arange(len(items.ends), dtype=np.uint64))
            once_per_item = ngrams[np.unique(ngrams + item_indices, return_index=True)[1]]
            batch_ngrams.append(once_per_item[once_per_item != NO_NGRAM])
        ordered = np.sort(np.concatenate(batch_ngrams))
        limit = max(_MAX_UNSHARED_ITEMS, int(_MAX_UNSHARED_FRACTION * sentence_count))
        shared = occurring(limit + 1, ordered)
        counts = np.searchsorted(ordered, shared, "right") - np.searchsorted(ordered, shared)
        return cls(ngram_words, shared, counts)

    def split_spans(self, rows: Words) -> _Spans:
        items = split_items(rows)
        starts, ngram_indices = find_sorted(items.ngrams(self.ngram_words), self.ngrams)
        lengths = items.find_ngram_stops(self.ngram_words)[starts] - starts
        word_counts = np.zeros(len(rows.hashes), np.int64)
        for offset in range(lengths.max(initial=0)):
            is_inside = offset < lengths
            counts = self.item_counts[ngram_indices[is_inside]]
            np.maximum.at(word_counts, starts[is_inside] + offset, counts)
        spans = rows.split_at_changes(word_counts)
        item_counts = spans.sum(word_counts) // np.diff(spans.ends, prepend=0).clip(min=1)
        return _Spans(spans, item_counts, mix(spans.sum(spans.hashes).view(np.uint64)))


@dataclass(frozen=True)
class Instructions:
    shared: _SharedNgrams
    quoted_keys: Array  # of the shared spans that their questions quote

    @classmethod
    def detect(cls, read_rows: Callable[[], Iterator[Words]], ngram_words: int) -> Self:
        """`read_rows` yields the distinct rows of a test set in batches. It is called twice."""
        shared = _SharedNgrams.count(read_rows(), ngram_words)
        row_batches = read_rows() if len(shared.ngrams) else iter(())
        return cls(shared, _find_quoted_spans(shared, row_batches))

    def mark_words(self, rows: Words) -> Array:
        """For each word, whether it is part of an instruction."""
        spans, items = self.shared.split_spans(rows), split_items(rows)
        is_long = spans.words.counts >= _MIN_PASSAGE_WORDS
        is_passage = spans.words.for_each_word(is_long | np.isin(spans.keys, self.quoted_keys))
        item_counts = spans.words.for_each_word(spans.item_counts)
        is_whole_item = items.for_each_word(items.sum(item_counts == 0) == 0)
        is_passage |= is_whole_item & (item_counts <= _MAX_QUESTIONS)
        return (item_counts > 0) & ~is_passage


def _find_quoted_spans(shared: _SharedNgrams, row_batches: Iterator[Words]) -> Array:
    """The keys of the shared spans that have many of the terms of the adjacent unshared text."""
    span_terms, neighbor_terms = _TermSet(), _TermSet()
    for rows in row_batches:
        spans = shared.split_spans(rows)
        terms = rows.ngrams(1)
        is_term = (terms != NO_NGRAM) & (rows.has(UNSPACED) | (rows.sizes >= _MIN_TERM_CHARACTERS))
        is_candidate = (spans.item_counts > 0) & (spans.words.counts >= _MIN_SENTENCE_WORDS)
        keys = spans.words.for_each_word(spans.keys)
        inside = np.flatnonzero(spans.words.for_each_word(is_candidate))
        span_terms.add(keys[inside[is_term[inside]]], terms[inside[is_term[inside]]])

        unshared = np.flatnonzero(is_term & spans.words.for_each_word(spans.item_counts == 0))
        row_indices = rows.for_each_word(np.arange(len(rows.ends)))
        following = np.searchsorted(inside, unshared)
        for neighbors in (following - 1, following) if len(inside) else ():
            nearest = inside[neighbors.clip(0, len(inside) - 1)]
            is_same_row = row_indices[nearest] == row_indices[unshared]
            neighbor_terms.add(keys[nearest[is_same_row]], terms[unshared[is_same_row]])

    pair_hashes, pair_keys = neighbor_terms.list_distinct()
    keys, key_indices, term_counts = np.unique(pair_keys, return_inverse=True, return_counts=True)
    is_quoted = np.isin(pair_hashes, span_terms.list_distinct()[0])
    quoted_counts = np.bincount(key_indices[is_quoted], minlength=len(keys))
    return keys[quoted_counts >= np.maximum(_MIN_QUOTED_TERMS, _MIN_QUOTED_FRACTION * term_counts)]


class _TermSet:
    """A set of (span key, term) pairs."""

    def __init__(self) -> None:
        self._batches = [np.zeros((2, 0), np.uint64)]

    def add(self, keys: Array, terms: Array) -> None:
        self._batches.append(self._deduplicate(np.stack([keys + terms, keys])))

    def list_distinct(self) -> Array:
        """Two rows: a hash of each pair, and its span key."""
        return self._deduplicate(np.concatenate(self._batches, axis=1))

    @staticmethod
    def _deduplicate(pairs: Array) -> Array:
        return pairs[:, np.unique(pairs[0], return_index=True)[1]]
