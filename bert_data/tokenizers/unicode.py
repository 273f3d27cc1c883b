"""Unicode helpers: strings as arrays of code points, and the characters in a class."""

import sys
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from bert_data.arrays import Array

# Unicode's whitespace. Unlike Python's, it lacks the separators U+001C to U+001F.
WHITESPACE = "".join(filter(str.isspace, map(chr, [*range(0x1C), *range(0x20, 0x3001)])))


# The rest of Unicode is ideographs, Hangul syllables, private use or unassigned. Not asking about
# those million code points one by one takes the time from a second to hundredths.
_VARIED_RANGES = (
    (0x0000, 0x3400),
    (0xA000, 0xAC00),
    (0xF900, 0x20000),
    (0x2F800, 0x2FA20),
    (0xE0000, 0xE0200),
)
VARIED_CODES = np.concatenate([np.arange(*bounds, dtype=np.int32) for bounds in _VARIED_RANGES])


def to_codes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32).copy()


def from_codes(codes: Array) -> str:
    return codes.astype(np.int32, copy=False).tobytes().decode("utf-32-le", "surrogatepass")


def is_in(codes: Array, *categories: str) -> Array:
    """Whether each code point is in a category such as "Mn", or in a group such as "P".

    Those that are not among `VARIED_CODES` are in none.
    """
    names, numbers = _categories()
    return np.array([name.startswith(categories) for name in names])[numbers[codes]]


def are_punctuation(codes: Array) -> Array:
    """Whether BERT splits at each character: Unicode's punctuation, and ASCII symbols such as $."""
    return is_in(codes, "P") | is_in(codes, "S") & (codes < 0x80)


@cache
def _categories() -> tuple[list[str], Array]:
    """The names of the categories, and for each code point the number of its own."""
    number_of = defaultdict(count(1).__next__, {"": 0})
    found = map(number_of.__getitem__, map(unicodedata.category, from_codes(VARIED_CODES)))
    numbers = np.zeros(sys.maxunicode + 1, np.uint8)
    numbers[VARIED_CODES] = np.frombuffer(bytes(found), np.uint8)
    return [*number_of], numbers


@cache
def compiled(pattern: str) -> Any:
    """A pattern compiled by `regex`, which knows Unicode classes. It is imported on first use."""
    import regex

    return regex.compile(pattern)


def characters_in(character_class: str, stop: int = sys.maxunicode + 1) -> str:
    """Every character of a class such as `\\p{L}`, up to a code point."""
    return "".join(compiled(character_class + "+").findall(from_codes(np.arange(stop))))
