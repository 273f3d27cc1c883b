"""What each character is to a word: a table for the kernel, filled as texts need its pages.

Letters are folded, so that case, width, ligatures, accents and composition play no part.
"""

import sys
import threading
import unicodedata
from typing import NamedTuple

import numpy as np
import xxhash

from bert_data.arrays import Array
from bert_data.filters.kernels import (
    ASCII_LETTER,
    BAR,
    CHARACTER,
    DIGIT,
    LINE_END,
    MARK,
    OTHER_LETTER,
    PAGE_BITS,
    PUNCTUATION,
    UNSPACED,
    WORD,
    mark_pages,
)

# Lengths, in twentieths of a word. In a script without spaces each letter stands as a short word.
_IDEOGRAPH, _UNSPACED_LETTER = 12, 5
_UNSPACED = {
    range(0x0E00, 0x0F00): _UNSPACED_LETTER,  # Thai and Lao
    range(0x1000, 0x10A0): _UNSPACED_LETTER,  # Burmese
    range(0x1780, 0x1800): _UNSPACED_LETTER,  # Khmer
    range(0x2E80, 0x3130): _IDEOGRAPH,  # and kana
    range(0x31F0, 0x3200): _IDEOGRAPH,
    range(0x3400, 0xA000): _IDEOGRAPH,
    range(0xF900, 0xFB00): _IDEOGRAPH,
    range(0x20000, 0x40000): _IDEOGRAPH,
}
# Korean spacing is optional, so texts are also compared by syllable. Written words average 2.5
# syllables in chat and 3 in prose.
HANGUL_SYLLABLE_LENGTH = 8
_HANGUL = (
    range(0x1100, 0x1200),
    range(0x3130, 0x3190),
    range(0xA960, 0xA980),
    range(0xAC00, 0xD800),
    range(0xFFA0, 0xFFE0),
)
_HANGUL_AFTER_INITIAL = range(0x1160, 0x1200)  # so that a syllable is one letter in NFD too

_IGNORED = [
    *range(0x300, 0x338),  # accents,
    *range(0x339, 0x370),  # but not the stroke of ≠
    *(code for code in range(0x591, 0x5C8) if unicodedata.combining(chr(code))),  # Hebrew's points
    0x640,  # Arabic's stretching stroke,
    *range(0x64B, 0x660),  # and its vowel signs
    0x670,
    *range(0xFE00, 0xFE10),  # variation selectors
]
# Turkish has I as the capital of its dotless i.
_FOLDED = dict.fromkeys(_IGNORED, "") | {0x131: "i"}
_BARS = "|›•"  # Not », which closes a quotation in many languages.
_LINE_ENDS = "\n\r\u2028\u2029"
# Unicode files some of these under letters, symbols or punctuation, against their use.
_APOSTROPHES, _SYMBOLS = "ʹʻʼʽ`´", "#%&@§‰"
_SIGNS = {"-": "-‐‑‒–—−", ".": ".", ",": ",", ":": ":", "/": "/"}
SIGN_OF = {each: ord(sign) for sign, alike in _SIGNS.items() for each in alike}

_PAGES = (sys.maxunicode >> PAGE_BITS) + 1


# Pages that are never touched take no memory.
_word_table = np.zeros(sys.maxunicode + 1, CHARACTER)
_syllable_table = np.zeros(sys.maxunicode + 1, CHARACTER)
_is_filled = np.zeros(_PAGES, bool)
_has_hangul = np.zeros(_PAGES, bool)
_lock = threading.Lock()


class CharacterTables(NamedTuple):
    """Each has a `CHARACTER` for each code point."""

    words: Array
    syllables: Array | None  # in which Hangul is an unspaced script; None if there is no Hangul


def load_tables(text: Array, starts: Array, stops: Array) -> CharacterTables:
    """The tables, filled in for all the code points of these slices."""
    is_used = np.zeros(_PAGES, bool)
    is_used[0] = True
    mark_pages(text, starts, stops, is_used)
    with _lock:
        for page in np.flatnonzero(is_used & ~_is_filled).tolist():
            _fill_page(page)
    return CharacterTables(_word_table, _syllable_table if _has_hangul[is_used].any() else None)


def _fill_page(page: int) -> None:
    codes = range(page << PAGE_BITS, page + 1 << PAGE_BITS)
    entries = np.array([_describe(chr(code)) for code in codes], CHARACTER)
    _word_table[codes.start : codes.stop] = entries
    is_hangul = np.array([any(code in block for block in _HANGUL) for code in codes])
    is_syllable = is_hangul & (entries["kind"] == OTHER_LETTER)
    entries["kind"][is_syllable], entries["length"][is_syllable] = UNSPACED, HANGUL_SYLLABLE_LENGTH
    _syllable_table[codes.start : codes.stop] = entries
    _is_filled[page], _has_hangul[page] = True, is_syllable.any()


def fold(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return decomposed.translate(_FOLDED)


def _describe(character: str) -> tuple[int, ...]:
    """The fields of a `CHARACTER`."""
    folded = fold(character)
    kind, length = kind_of(character)
    if not length and not is_hashed(character):
        return 0, 0, kind, 0, SIGN_OF.get(folded, 0)
    value = rotation = 0
    for number, bits in map(hash_step, folded):
        value = (value >> bits | value << 64 - bits) % 2**64 ^ number
        rotation += bits
    return value, rotation % 64, kind, length, 0


def hash_step(folded: str) -> tuple[int, int]:
    """What a folded code point XORs into a hash, and by how many bits it first rotates that."""
    if "a" <= folded <= "z":
        return ord(folded) << 56, 8
    return xxhash.xxh3_64_intdigest(folded.encode(errors="surrogatepass")), 7


def is_hashed(character: str) -> bool:
    """True for letters, digits, marks and symbols; false for all that is blank, and punctuation."""
    is_blank = fold(character).isspace() or unicodedata.category(character) in ("Cc", "Cf")
    return not is_blank and not kind_of(character)[0] & PUNCTUATION


def kind_of(character: str) -> tuple[int, int]:
    """A character's kind, and the length of a word that it starts. Symbols and spaces have none."""
    folded, category = fold(character), unicodedata.category(character)
    if character in _LINE_ENDS:
        return LINE_END, 0
    if not folded or category[0] == "M" or category == "Cf":
        return MARK, 0
    if folded in _BARS:
        return BAR | PUNCTUATION, 0
    is_punctuation = category[0] == "P" and folded not in _SYMBOLS
    if is_punctuation or character in _APOSTROPHES or folded in SIGN_OF:
        return PUNCTUATION, 0
    if category[0] in "PSZ" or category == "Cc":
        return 0, 0
    if ord(character) in _HANGUL_AFTER_INITIAL or unicodedata.category(folded[0])[0] == "M":
        return MARK, 0
    if category == "Nd" or folded.isdecimal():
        return DIGIT, WORD
    for script, length in _UNSPACED.items():
        if ord(folded[0]) in script:
            return UNSPACED, length
    return ASCII_LETTER if folded.isascii() else OTHER_LETTER, WORD
