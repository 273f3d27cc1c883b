"""Documents that are not language: spam, menus and encoded data.

The measures start from Gopher's, but count words as `words` does, so that one set of thresholds
serves every script. Each marks the words at fault, and a document is junk if too many are.
"""

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.filters import kernels
from bert_data.filters.chain import Filter, FilterChain
from bert_data.filters.kernels import WORD
from bert_data.filters.log import Cause, drops_by_file
from bert_data.filters.short_lines import is_code_or_table, is_menu
from bert_data.filters.words import BYTES_AT_ONCE, Meter, NewMeter, TextBatch, Words
from bert_data.readers.documents import with_line_ends
from bert_data.store.view import Part

# A document with less than this says too little for a measure to judge it by.
_LEAST_WORDS, _LEAST_CHARACTERS, _LEAST_LABELS = 20, 80, 8

_SHORTEST_CODE = 8  # in characters. Genes and formulas are shorter.
MOST_ENCODED = 0.5  # of the characters
# With this much prose, and a word more for so many characters, it is an article with tables.
_PROSE_WORDS, _CHARACTERS_FOR_A_WORD = 150, 200
LEAST_WORDS_IN_A_LABEL = 2.5
# Lines of verse may have fewer words than that, but are longer than a menu's.
_LEAST_WORDS_IN_A_VERSE, _LEAST_BYTES_IN_A_VERSE = 1.5, 15
_REPEATED_WORDS = 5
MOST_REPEATED_NGRAMS = 0.6
_WINDOW_WORDS = 200
MOST_REPEATED_WORDS = 0.8  # of those in such a window

_PREFIX_BYTES = 1 << 12  # of a document, whose syntax is checked before it is dropped
_WORDS_SHOWN = 40


class _Counts(NamedTuple):
    """What the rules go by, for each document."""

    words: Array  # in twentieths
    characters: Array
    encoded_characters: Array
    prose: Array  # in twentieths of a word
    labels: Array
    bars: Array
    ngrams: Array
    repeated_ngrams: Array
    single_words: Array
    repeated_words: Array


def _encoded(words: Words) -> Array:
    """The long words that mix digits with ASCII letters."""
    is_mixed = words.has(kernels.DIGIT) & words.has(kernels.ASCII_LETTER)
    return is_mixed & ~words.has(kernels.OTHER_LETTER) & (words.sizes >= _SHORTEST_CODE)


def _is_prose(words: Words) -> Array:
    """The words of letters that only a space follows, which encoded data hardly has."""
    return ~words.has(kernels.DIGIT | kernels.PUNCTUATION | kernels.LINE_END) & (words.symbols == 0)


def _label_ends(words: Words) -> Array:
    """The words before a bar, or at the end of a line that has no closing punctuation."""
    return words.has(kernels.BAR) | (words.has(kernels.LINE_END) & ~words.has(kernels.PUNCTUATION))


def _repeated_ngrams(words: Words) -> Array:
    return repeats(words.ngrams(_REPEATED_WORDS), words.ends, len(words.hashes) + 1)


def _repeated_words(words: Words) -> Array:
    return repeats(words.ngrams(1), words.ends, _WINDOW_WORDS)


def repeats(ngrams: Array, ends: Array, window: int) -> Array:
    """Whether each n-gram repeats an earlier one in the same window of its text."""
    longest = min(window, int(np.diff(ends, prepend=0).max()))
    slots, is_repeat = np.zeros(16 * (longest + 1), np.int32), np.empty(len(ngrams), bool)
    kernels.mark_repeats(ngrams, ends, window, slots, is_repeat)
    return is_repeat


def _count(words: Words) -> _Counts:
    ngrams, singles = words.ngrams(_REPEATED_WORDS), words.ngrams(1)
    values = _Counts(
        words=words.lengths,
        characters=words.sizes,
        encoded_characters=words.sizes * _encoded(words),
        prose=words.lengths * _is_prose(words),
        labels=_label_ends(words),
        bars=words.has(kernels.BAR),
        ngrams=ngrams != kernels.NO_NGRAM,
        repeated_ngrams=repeats(ngrams, words.ends, len(ngrams) + 1),
        single_words=singles != kernels.NO_NGRAM,
        repeated_words=repeats(singles, words.ends, _WINDOW_WORDS),
    )
    return _Counts(*map(words.sum, values))


class _JunkMeter(Meter):
    def __init__(self, part: Part) -> None:
        self._text = part.open_text()
        self._bounds = self._text.token_bounds(part.documents)
        self._totals = np.zeros((len(_Counts._fields), len(part.documents)), np.int64)

    def add(self, indices: Array, batch: TextBatch) -> None:
        self._totals[:, indices] += _count(batch.words)

    def result(self) -> Array:
        counts = _Counts(*self._totals)
        has_short_labels = _has_short_labels(counts, np.diff(self._bounds))
        has_words = counts.words >= _LEAST_WORDS * WORD
        has_few_words = counts.repeated_words > MOST_REPEATED_WORDS * counts.single_words
        has_few_words &= has_words
        masks = [  # as in `_CAUSES`
            _is_encoded(counts),
            self._test_candidates(has_short_labels, is_menu),
            has_words & (counts.repeated_ngrams > MOST_REPEATED_NGRAMS * counts.ngrams),
            has_few_words & ~self._test_candidates(has_few_words, is_code_or_table),
        ]
        return np.select(masks, list(range(1, len(masks) + 1))).astype(np.uint8)

    def _test_candidates(self, is_candidate: Array, test: Callable[[str], bool]) -> Array:
        """For each document, whether it is a candidate whose text passes `test`."""
        passes = is_candidate.copy()
        for index in np.flatnonzero(is_candidate).tolist():
            passes[index] = test(self._read_prefix(index))
        return passes

    def _read_prefix(self, index: int) -> str:
        document = self._text.ids[self._bounds[index] : self._bounds[index + 1]]
        prefix = with_line_ends(document[:_PREFIX_BYTES].tobytes())
        return unicodedata.normalize("NFC", prefix.decode(errors="ignore"))


def _has_short_labels(counts: _Counts, size: Array) -> Array:
    words, labels = counts.words / WORD, counts.labels
    has_short_labels = (labels >= _LEAST_LABELS) & (words < LEAST_WORDS_IN_A_LABEL * labels)
    may_be_verse = (
        (2 * counts.bars < labels)
        & (words >= _LEAST_WORDS_IN_A_VERSE * labels)
        & (size >= _LEAST_BYTES_IN_A_VERSE * labels)
    )
    return has_short_labels & ~may_be_verse


def _is_encoded(counts: _Counts) -> Array:
    is_mostly_encoded = counts.encoded_characters > MOST_ENCODED * counts.characters
    is_article = counts.prose / WORD > _PROSE_WORDS + counts.characters / _CHARACTERS_FOR_A_WORD
    return is_mostly_encoded & ~is_article & (counts.characters >= _LEAST_CHARACTERS)


def _worst_part(at_fault: Callable[[Words], Array], text: Array) -> int:
    """The offset of the first word at fault, where those stand closest together."""
    words = TextBatch.from_texts([text[: 16 * BYTES_AT_ONCE]]).words
    places = np.flatnonzero(at_fault(words))
    if not len(places):
        return 0
    nearby = np.searchsorted(places, places + _WORDS_SHOWN) - np.arange(len(places))
    first = places[nearby.argmax()]
    return int(words.offsets[first]) if first > _WORDS_SHOWN // 10 else 0


_CAUSES = [
    Cause("junk", explanation, "--drop-junk", partial(_worst_part, at_fault))
    for explanation, at_fault in [
        ("is encoded data, such as base64 or hashes", _encoded),
        ("is a list of short labels", _label_ends),
        ("mostly repeats itself", _repeated_ngrams),
        ("uses the same few words throughout", _repeated_words),
    ]
]


class Junk(Filter):
    def meter(self, chain: FilterChain) -> NewMeter:
        return _JunkMeter

    def apply(self, chain: FilterChain) -> None:
        chain.drop("Dropping junk", _CAUSES, partial(drops_by_file, chain.measured(self)))


FILTER = Junk()
