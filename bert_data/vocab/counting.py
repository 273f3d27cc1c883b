"""`WordCounts`: how often each word and each character occurs in a text."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from bert_data.arrays import Array, load_array
from bert_data.config.settings import TokenizerSettings
from bert_data.io import files
from bert_data.readers.documents import with_line_ends
from bert_data.tokenizers.bpe.byte_level import character_classes
from bert_data.tokenizers.driver.text_kernels import BLANK, NEWLINE, TEXT_PADDING
from bert_data.tokenizers.unicode import from_codes, to_codes
from bert_data.tokenizers.wordpiece.casing import basic_tokenizer
from bert_data.tokenizers.wordpiece.characters import character_table
from bert_data.vocab.counting_kernels import (
    BLANKS_MOVED_TO,
    number_words,
    split_byte_level_words,
    split_words,
    tally_words,
)

# What bounds memory: past this many characters, a table forgets its rarest words.
MAX_CHARACTERS = 4_000_000
# Only this many characters of a word are counted: a longer one is hardly language.
LONGEST_BYTE_LEVEL_WORD = 1000


@dataclass(frozen=True)
class WordCounts:
    """Distinct words with their counts and weights.

    A word's weight is the sum, over documents, of the square root of its count there: a name that
    one article repeats fifty times says less about new text than a word in fifty articles.

    A *form* is a character in its place: `2 * code point`, plus 1 if it does not start the word.
    Forms are counted apart from words, so they stay exact when rare words are forgotten.
    """

    words: Array  # int32 code points, with a space after each word
    counts: Array
    weights: Array
    forms: Array
    form_counts: Array

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def total(self) -> int:
        """The number of words in the text, with those that were forgotten."""
        return int(self.form_counts[self.forms % 2 == 0].sum())

    def lengths(self) -> Array:
        return _lengths(self.words)

    def strings(self) -> list[str]:
        return from_codes(self.words).split(" ")[:-1]

    def where(self, keep: Array) -> Self:
        return replace(
            self,
            words=self.words[np.repeat(keep, self.lengths() + 1)],
            counts=self.counts[keep],
            weights=self.weights[keep],
        )

    def times(self, passes: float) -> Self:
        """The counts of that many passes. Rare words may be lost, but no character is."""
        if passes == 1:
            return self
        # Rounding the running sum keeps the right share of the words that occur once.
        counts = np.diff(np.rint(np.cumsum(self.counts) * passes).astype(np.int64), prepend=0)
        weights, form_counts = (
            np.maximum(1, np.rint(each * passes).astype(np.int64))
            for each in (self.weights, self.form_counts)
        )
        scaled = replace(self, counts=counts, weights=weights, form_counts=form_counts)
        return scaled.where(counts > 0)

    def split_into(self, parts: Iterable[Iterable[str]]) -> WordCounts:
        """The table in which each word is replaced by its parts, which have no blanks."""
        numbers: dict[str, int] = {}
        found, owners = array("i"), array("i")
        for owner, its_parts in enumerate(parts):
            for part in its_parts:
                found.append(numbers.setdefault(part, len(numbers)))
                owners.append(owner)
        counts, weights = np.zeros((2, len(numbers)), np.int64)
        np.add.at(counts, np.asarray(found), self.counts[np.asarray(owners)])
        np.add.at(weights, np.asarray(found), self.weights[np.asarray(owners)])
        return _table(to_codes(" ".join([*numbers, ""])), counts, weights)

    def save(self, path: Path) -> files.FileRecord:
        with files.create(path) as file:
            for values in vars(self).values():
                np.save(file, values)
        return file.record

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls(*(load_array(file) for _ in cls.__dataclass_fields__))


def count_words(text: bytes, settings: TokenizerSettings) -> WordCounts:
    """Count the Basic tokenizer's words in lines of valid UTF-8 that end in LF.

    Protected tokens are left out. A word over the length limit is cut to one character over it.
    """
    return _tally(_split(text, settings))


def count_byte_level_words(text: bytes) -> WordCounts:
    """Count the words of GPT-2's pattern in such lines. Each one's weight is its count."""
    assert text[-1:] in b"\n"
    padded = np.frombuffer(text + bytes(TEXT_PADDING), np.uint8)
    line_stops = np.flatnonzero(padded == NEWLINE)
    words = np.empty(2 * len(text), np.int32)
    size = split_byte_level_words(
        padded, line_stops, character_classes(), LONGEST_BYTE_LEVEL_WORD, words
    )
    table = _tally(words[:size])
    return replace(table, weights=table.counts)


def count_pre_tokens(text: bytes) -> WordCounts:
    """Count the runs of text from one space to the next, each with the spaces before it.

    Hardly any tokenizer has a word that spans two. `text` may hold stand-ins for line ends.
    """
    codes = to_codes(with_line_ends(text).decode())
    is_line_end = to_codes(with_line_ends(text, b" ", b" ").decode()) == NEWLINE
    words = np.where(codes <= BLANK, codes + BLANKS_MOVED_TO, codes).astype(np.int32)
    words[is_line_end] = BLANK
    words[is_line_end & np.roll(is_line_end, 1)] = NEWLINE
    words = np.insert(words, np.flatnonzero((codes == BLANK) & (np.roll(codes, 1) > BLANK)), BLANK)

    ends = np.append(-1, np.flatnonzero(words <= BLANK))
    longest = LONGEST_BYTE_LEVEL_WORD
    too_long = np.flatnonzero(np.diff(ends) > longest + 1)
    cuts = [at for it in too_long for at in range(ends[it] + 1 + longest, ends[it + 1], longest)]
    return _tally(np.insert(words, np.array(cuts, np.int64), BLANK))


def byte_level_words(table: WordCounts) -> list[str]:
    """The words of a table of either kind, as they were in the text."""
    blanks = {BLANKS_MOVED_TO + code: code for code in range(BLANK + 1)}
    return [word.translate(blanks) for word in table.strings()]


def merge_counts(tables: Sequence[WordCounts]) -> WordCounts:
    """The sum of some tables."""

    def joined(name: str) -> Array:
        return np.concatenate([getattr(table, name) for table in tables])

    words, numbers = _distinct(joined("words"))
    counts, weights = np.zeros((2, np.count_nonzero(words == BLANK)), np.int64)
    np.add.at(counts, numbers, joined("counts"))
    np.add.at(weights, numbers, joined("weights"))
    forms = sum_by_key(joined("forms"), joined("form_counts"))
    return WordCounts(words, counts, weights, *forms)


def bounded(table: WordCounts) -> WordCounts:
    """The table without its rarest words, if it has more than MAX_CHARACTERS characters."""
    if len(table.words) <= MAX_CHARACTERS:
        return table
    heaviest_first = np.argsort(-table.weights, kind="stable")
    keep = np.empty(len(table), bool)
    keep[heaviest_first] = np.cumsum(table.lengths()[heaviest_first] + 1) <= MAX_CHARACTERS
    return table.where(keep)


def forms_of(words: Array) -> Array:
    """The form of each character in a list of words. See `WordCounts`."""
    return 2 * words + (np.roll(words, 1) != BLANK)


def sum_by_key(keys: Array, values: Array) -> tuple[Array, Array]:
    """The distinct keys, and the sum of the values of each."""
    sums = np.zeros(keys.max(initial=0) + 1, np.int64)
    np.add.at(sums, keys, values)
    present = np.flatnonzero(sums)
    return present, sums[present]


def _split(text: bytes, settings: TokenizerSettings) -> Array:
    assert settings.max_input_chars_per_word and text[-1:] in b"\n"
    basic = basic_tokenizer(settings)
    table = character_table(settings)
    padded = np.frombuffer(text + bytes(TEXT_PADDING), np.uint8)
    word = np.empty(settings.max_input_chars_per_word + 1, np.int32)
    words = np.empty(2 * len(text), np.int32)
    at = count = 0
    while True:
        at, stop, count = split_words(padded, len(text), table, word, words, at, count)
        if at == len(text):
            return words[:count]
        found = (each for each in basic.tokenize(text[at:stop]) if each not in basic.protect)
        codes = to_codes("".join(each[: len(word)] + " " for each in found))
        words[count : count + len(codes)] = codes
        at = stop
        count += len(codes)


def _tally(every_word: Array) -> WordCounts:
    words, numbers = _distinct(every_word)
    in_document, counts, weights = np.zeros((3, np.count_nonzero(words == BLANK)), np.int64)
    tally_words(numbers, in_document, counts, weights)
    return _table(words, counts, weights)


def _table(words: Array, counts: Array, weights: Array) -> WordCounts:
    forms = sum_by_key(forms_of(words)[words != BLANK], np.repeat(counts, _lengths(words)))
    return WordCounts(words, counts, weights, *forms)


def _distinct(words: Array) -> tuple[Array, Array]:
    """The distinct words, and for each entry of `words` its number among them."""
    entries = int(np.count_nonzero(words <= BLANK))
    slots = np.zeros(1 << (entries * 5 // 4).bit_length(), np.int32)
    distinct = np.empty_like(words)
    starts = np.empty(entries + 1, np.int32)
    numbers = np.empty(entries, np.int32)
    found = number_words(words, slots, distinct, starts, numbers)
    return distinct[: starts[found]].copy(), numbers


def _lengths(words: Array) -> Array:
    return np.diff(np.flatnonzero(words == BLANK), prepend=-1) - 1
