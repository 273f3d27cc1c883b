"""Figures on a tokenized corpus, for the checks and for the manifests."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from bert_data.arrays import Array, windows
from bert_data.engine.job import Job
from bert_data.io.files import Count
from bert_data.readers.notes import ReadingNotes, ReadingStatistics
from bert_data.store.view import Part, StoreView
from bert_data.tokenizers.words import WordFinder

# Ordinary corpora have up to 11% of their tokens in lines as long as this.
LONG_LINE_TOKENS = 256

# Only the commonest unknown words of each chunk are kept, so their counts are lower bounds.
_UNKNOWN_WORDS_KEPT = 1000
_UNKNOWN_WORDS_REPORTED = 50
_UNKNOWN_WORD_BYTES = 1000


class TextNotes(msgspec.Struct):
    """Statistics that are taken while tokenizing, since the ids cannot give them."""

    unknown_words: dict[str, int] = {}
    unsegmented_tokens: int = 0
    reading: ReadingNotes = msgspec.field(default_factory=ReadingNotes)

    @classmethod
    def of_block(cls, unknown_words: bytes, unsegmented_tokens: int) -> Self:
        """The notes on one block. `unknown_words` has a line for each [UNK]."""
        commonest = Counter(unknown_words.splitlines()).most_common(_UNKNOWN_WORDS_KEPT)
        words = {w[:_UNKNOWN_WORD_BYTES].decode(errors="ignore"): n for w, n in commonest[::-1]}
        return cls(words, unsegmented_tokens)

    def add(self, other: TextNotes) -> None:
        self.reading.add(other.reading)
        self.unsegmented_tokens += other.unsegmented_tokens
        for word, count in other.unknown_words.items():
            self.unknown_words[word] = self.unknown_words.get(word, 0) + count
        if len(self.unknown_words) > 100 * _UNKNOWN_WORDS_KEPT:
            self.unknown_words = self.commonest_unknown(10 * _UNKNOWN_WORDS_KEPT)

    def commonest_unknown(self, count: int = _UNKNOWN_WORDS_REPORTED) -> dict[str, int]:
        return dict(Counter(self.unknown_words).most_common(count))


class Measures(msgspec.Struct, frozen=True):
    """Counts over some documents. Those of several parts can be added."""

    documents: int = 0
    single_sentence_documents: int = 0
    sentences: int = 0
    tokens: int = 0
    words: int = 0
    unknown_tokens: int = 0
    tokens_in_long_sentences: int = 0
    tokens_in_largest_document: int = 0
    # Entry n counts the documents of 2**n tokens up to twice that.
    length_counts: list[int] = []

    def __add__(self, other: Measures) -> Measures:
        lengths = zip_longest(self.length_counts, other.length_counts, fillvalue=0)
        return Measures(
            self.documents + other.documents,
            self.single_sentence_documents + other.single_sentence_documents,
            self.sentences + other.sentences,
            self.tokens + other.tokens,
            self.words + other.words,
            self.unknown_tokens + other.unknown_tokens,
            self.tokens_in_long_sentences + other.tokens_in_long_sentences,
            max(self.tokens_in_largest_document, other.tokens_in_largest_document),
            [ours + theirs for ours, theirs in lengths],
        )


class CorpusStatistics(ReadingStatistics, kw_only=True):
    documents: Count
    single_sentence_documents: Count
    tokens_in_largest_document: Count
    sentences: Count
    tokens: Count
    unknown_tokens: Count
    tokens_in_long_sentences: Count
    unsegmented_tokens: Count = 0
    unknown_words: dict[str, Count]
    duplicate_documents: Count = 0

    @classmethod
    def of(cls, measures: Iterable[Measures], notes: TextNotes, duplicates: int = 0) -> Self:
        total = sum(measures, Measures())
        return cls(
            documents=total.documents,
            single_sentence_documents=total.single_sentence_documents,
            tokens_in_largest_document=total.tokens_in_largest_document,
            sentences=total.sentences,
            tokens=total.tokens,
            unknown_tokens=total.unknown_tokens,
            tokens_in_long_sentences=total.tokens_in_long_sentences,
            unsegmented_tokens=notes.unsegmented_tokens,
            unknown_words=notes.commonest_unknown(),
            duplicate_documents=duplicates,
            **notes.reading.statistics(),
        )


def measure_sources(job: Job, view: StoreView, words: WordFinder, count: int) -> list[Measures]:
    """Count the documents of a view, for each of its `count` sources."""
    totals = [Measures()] * count
    results = job.run("Measuring", partial(_measuring_task, words), view.parts)
    for part, measures in zip(view.parts, results, strict=True):
        totals[part.source] += measures
    return totals


def _measuring_task(words: WordFinder, part: Part, path: Path) -> Measures:
    return measure(words, part)


def measure(words: WordFinder, part: Part) -> Measures:
    """Count the chosen documents of a part. One may be huge, so tokens are taken in windows."""
    text, is_chosen = part.open(), part.is_chosen()
    sentence_bounds = text.sentence_bounds(part.documents)
    token_bounds = text.token_bounds(part.documents)

    def chosen(values: Array, start: int, bounds: Array) -> Array:
        """Of the values for a window's sentences or tokens, those in chosen documents."""
        if not part.mask:
            return values
        return values[np.repeat(is_chosen, np.diff(bounds.clip(start, start + len(values))))]

    in_long_sentences = unknown_tokens = word_count = 0
    sentence_counts = np.diff(sentence_bounds)
    start = sentence_bounds[0]
    for offsets in windows(text.sentence_offsets[start : sentence_bounds[-1] + 1], overlap=1):
        lengths = np.diff(offsets)
        if not lengths.all():  # See `store_text`: these count as no sentences.
            empty_indices = start + np.flatnonzero(lengths == 0)
            sentence_counts -= np.diff(np.searchsorted(empty_indices, sentence_bounds))
        lengths = chosen(lengths, start, sentence_bounds)
        in_long_sentences += int(lengths[lengths > LONG_LINE_TOKENS].sum())
        start += len(offsets) - 1
    start = token_bounds[0]
    for ids in windows(text.ids[start : token_bounds[-1]]):
        is_word_start = text.find_word_starts(words, start, start + len(ids))
        word_count += int(np.count_nonzero(chosen(is_word_start, start, token_bounds)))
        unknown_tokens += int(
            np.count_nonzero(chosen(ids, start, token_bounds) == words.unknown_id)
        )
        start += len(ids)

    is_counted = is_chosen & (sentence_counts > 0)
    sentences, tokens = sentence_counts[is_counted], np.diff(token_bounds)[is_counted]
    return Measures(
        documents=len(tokens),
        single_sentence_documents=int(np.count_nonzero(sentences == 1)),
        sentences=int(sentences.sum()),
        tokens=int(tokens.sum()),
        words=word_count,
        unknown_tokens=unknown_tokens,
        tokens_in_long_sentences=in_long_sentences,
        tokens_in_largest_document=int(tokens.max(initial=0)),
        length_counts=np.bincount(np.log2(tokens).astype(int)).tolist(),
    )
