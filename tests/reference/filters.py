"""The plain-Python twins of the kernels that find words and compare documents."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from bert_data.filters.characters import (
    HANGUL_SYLLABLE_LENGTH,
    SIGN_OF,
    fold,
    hash_step,
    is_hashed,
    kind_of,
)
from bert_data.filters.kernels import (
    ASCII_LETTER,
    DIGIT,
    MARK,
    NGRAM_BASE,
    OTHER_LETTER,
    PUNCTUATION,
    UNSPACED,
)
from reference.native import mix


class Word(NamedTuple):
    letters: str
    symbols: int
    kinds: int
    length: int
    size: int
    offset: int

    @property
    def hash(self) -> int:
        return hash_letters(self.letters)


def polynomial(values: Sequence[int], base: int) -> int:
    return sum(value * base**power for power, value in enumerate(reversed(values))) % 2**64


def hash_letters(text: str) -> int:
    value = 0
    for number, bits in map(hash_step, "".join(fold(each) for each in text if is_hashed(each))):
        value = (value >> bits | value << 64 - bits) % 2**64 ^ number
    return value * int(NGRAM_BASE) % 2**64 >> 32


def get_respaced_kind(character: str) -> tuple[int, int]:
    """`kind_of`, with Hangul as an unspaced script."""
    if kind_of(character)[0] == OTHER_LETTER and "HANGUL" in unicodedata.name(character, ""):
        return UNSPACED, HANGUL_SYLLABLE_LENGTH
    return kind_of(character)


def kinds_in(text: str, kind_of=kind_of) -> int:
    return sum({1 << bit for each in text for bit in range(8) if kind_of(each)[0] >> bit & 1})


def split(text: str, kind_of=kind_of) -> tuple[list[str], list[str]]:
    """The words, and what stands before, between and after them."""
    words: list[str] = []
    gaps = [""]
    for character in text:
        kind, length = kind_of(character)
        is_spaced = kind & (ASCII_LETTER | OTHER_LETTER | DIGIT)
        is_open = words and not gaps[-1]
        if is_open and (kind == MARK or (is_spaced and kind_of(words[-1][0])[0] != UNSPACED)):
            words[-1] += character
        elif length:
            words.append(character)
            gaps.append("")
        else:
            gaps[-1] += character
    return words, gaps


def find_words(text: str, kind_of=kind_of) -> list[Word]:
    words, gaps = split(text, kind_of)
    found = []
    offset = 0
    for number, (before, word, after) in enumerate(zip(gaps, words, gaps[1:], strict=False)):
        punctuation = [each for each in before if kind_of(each)[0] & PUNCTUATION]
        is_signed = punctuation and kind_of(word[0])[0] == DIGIT
        symbols = SIGN_OF.get(fold(punctuation[-1]), 0) if is_signed else 0
        symbols += hash_letters(after) + (0 if number else 2 * hash_letters(before))
        size = sum(kind_of(each)[0] != MARK for each in word)
        offset += len(before.encode())
        kinds, length = kinds_in(word + after, kind_of), kind_of(word[0])[1]
        found.append(Word(word, symbols % 2**32, kinds, length, size, offset))
        offset += len(word.encode())
    return found


def hash_ngram(words: Sequence[Word]) -> int:
    return mix(polynomial([word.hash for word in words], int(NGRAM_BASE))) | 1


def length_of(words: Sequence[Word]) -> int:
    return sum(word.length for word in words)


def hash_ngrams(words: Sequence[Word], span: int) -> list[int]:
    """For each word, the n-gram that starts there, or 0."""
    ngrams = []
    for first in range(len(words)):
        longer = (words[first:stop] for stop in range(first + 1, len(words) + 1))
        ngram = next((it for it in longer if length_of(it) >= span), [] if first else words)
        ngrams.append(hash_ngram(ngram) if ngram else 0)
    return ngrams


def passage_starts(words: Sequence[Word], passages: set[int], least: int, most: int) -> list[bool]:
    def is_passage(first: int, stop: int) -> bool:
        is_long_enough = length_of(words[first:stop]) >= least or stop - first == len(words)
        is_short_enough = length_of(words[first : stop - 1]) < most
        return is_long_enough and is_short_enough and hash_ngram(words[first:stop]) in passages

    places = range(len(words))
    return [any(is_passage(first, last + 1) for last in places[first:]) for first in places]


def repeats(ngrams: Sequence[int], window: int) -> list[bool]:
    """Whether each n-gram is the latest in its slot of a table, which each window starts anew."""
    found = []
    for start in range(0, len(ngrams), window):
        some, latest = ngrams[start : start + window], {}
        size = max(16, 1 << (8 * len(some) - 1).bit_length())
        for ngram in some:
            found.append(ngram != 0 and latest.get(ngram // 2 % size) == ngram)
            latest[ngram // 2 % size] = ngram
    return found


def signature(
    ngrams: Sequence[int], multipliers: Sequence[int], offsets: Sequence[int]
) -> list[int]:
    values = [ngram >> 32 for ngram in ngrams if ngram]
    return [
        min(((value * multiplier + offset) % 2**32 for value in values), default=2**32 - 1)
        for multiplier, offset in zip(multipliers, offsets, strict=True)
    ]


def jaccard(first: Sequence[int], second: Sequence[int]) -> float:
    return len({*first} & {*second} - {0}) / max(1, len({*first, *second} - {0}))
