"""A `tokenizer.json`'s normalizer, as a table for a kernel.

The table is made by asking the `tokenizers` library about each character, so the two agree on every
version of Unicode. Where neighbours may affect each other, as a letter and a combining accent do,
the library itself normalizes the word.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import dropwhile, groupby
from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.readers.documents import as_one_line, with_line_ends
from bert_data.tokenizers import library
from bert_data.tokenizers.driver.encoder import TextBuffers
from bert_data.tokenizers.driver.normalizer_kernels import (
    ANYTHING,
    ENTRY,
    MAX_REPLACEMENT,
    SPACE_AFTER,
    NormalizerTable,
    normalize,
    strip_lines,
)
from bert_data.tokenizers.driver.text_kernels import NEWLINE, TEXT_PADDING
from bert_data.tokenizers.encoder import EncodedLines, Encoder
from bert_data.tokenizers.files.tokenizer_file import Component
from bert_data.tokenizers.spacing import ALL_SPACED, Spacing
from bert_data.tokenizers.unicode import WHITESPACE, characters_in, to_codes

# Past here are rare ideographs, tags and private use, which are left to the library.
_TABLE_SIZE = 0x20000
_CACHED_WORDS, _MAX_CACHED_BYTES = 50_000, 64
# A character that grows more than this many times is left to the library too.
_MAX_GROWTH = 4
_BY_CHARACTER = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents"}

_EXTENDS = r"\p{M}\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}"
_PREPENDS = r"\p{GCB=Prepend}"
_FIRST_OF_THREE_BYTES = 0x800


def can_normalize(steps: Sequence[Component]) -> bool:
    """Whether kernels can do these steps. Between two `Strip`s, one table must do them all."""
    return all(is_strip or _has_table([*some]) for is_strip, some in groupby(steps, _is_strip))


def after_normalizing(name: str, steps: Sequence[Component], encoder: Encoder) -> Encoder:
    """An encoder that does these steps first. They must satisfy `can_normalize`."""
    normalizers: list[Normalizer | Stripper] = []
    for is_strip, group in groupby(steps, _is_strip):
        some = list(group)
        normalizers += map(Stripper, some) if is_strip else [Normalizer(name, some)]
    for normalizer in reversed(normalizers):
        encoder = NormalizingEncoder(normalizer, encoder)
    return encoder


def _is_strip(step: Component) -> bool:
    return step["type"] == "Strip"


def _has_table(steps: Sequence[Component]) -> bool:
    """Whether a table can do these steps: literal replacements, known steps, then Precompiled."""
    kinds = [step["type"] for step in dropwhile(_literal_of, steps)]
    return set(kinds[:-1] if kinds[-1:] == ["Precompiled"] else kinds) <= _BY_CHARACTER


class NormalizingEncoder(Encoder):
    """Normalizes text, and passes it to another encoder."""

    def __init__(self, normalizer: Normalizer | Stripper, next_encoder: Encoder) -> None:
        self._normalizer = normalizer
        self._next_encoder = next_encoder

    def encode_lines(self, text: bytes) -> EncodedLines:
        return self._encode(self._next_encoder.encode_lines, text)

    def encode_sentences(self, text: bytes, spacing: Spacing = ALL_SPACED) -> EncodedLines:
        return self._encode(partial(self._next_encoder.encode_sentences, spacing=spacing), text)

    def _encode(self, encode: Callable[[bytes], EncodedLines], text: bytes) -> EncodedLines:
        normal, line_stops = self._normalizer.normalize(text)
        lines = encode(normal)
        # Only a line that was blank ends a document, and not one that has become so.
        lines.line_ends[:, 1] = line_stops
        return replace(lines, text=text)


class Stripper:
    """Takes whitespace off the ends of each line, as a `Strip` step does."""

    def __init__(self, step: Component) -> None:
        self._left, self._right = np.zeros((2, ord(WHITESPACE[-1]) + 1), bool)
        self._left[to_codes(WHITESPACE)] = step["strip_left"]
        self._right[to_codes(WHITESPACE)] = step["strip_right"]

    def normalize(self, text: bytes) -> tuple[bytes, Array]:
        """The stripped lines, and the offset of each line's LF in the original text."""
        data = np.frombuffer(text + bytes(TEXT_PADDING), np.uint8)
        line_stops = np.flatnonzero(data == NEWLINE)
        starts, stops = np.append(0, line_stops + 1)[:-1], line_stops.copy()
        strip_lines(data, starts, stops, self._left, self._right)
        if (stops - starts + 1).sum() == len(text):
            return text, line_stops
        # Each line is a margin, what stays, another margin and its LF.
        ends = np.stack([starts, stops, line_stops, line_stops + 1], axis=1).ravel()
        is_kept = np.repeat(np.tile([False, True], 2 * len(starts)), np.diff(ends, prepend=0))
        return data[: len(text)][is_kept].tobytes(), line_stops


class Normalizer:
    """Normalizes by table, and calls the library for the words that the table cannot do."""

    def __init__(self, name: str, steps: Sequence[Component]) -> None:
        self._by_library = library.normalizer(name, steps)
        self._table = _build_table(steps, self._by_library)
        self._ask_cache = lru_cache(_CACHED_WORDS)(self._ask_library)
        self._buffers = _NormalizerBuffers()

    def normalize(self, text: bytes) -> tuple[bytes, Array]:
        """The normalized lines, and the offset of each line's LF in the original text."""
        buffers = self._buffers
        buffers.load(text)
        size, gaps, lines = normalize(
            self._table, buffers.text, len(text), buffers.out, buffers.gaps, buffers.line_stops
        )
        out = buffers.out.data
        parts: list[bytes | memoryview] = []
        done = 0
        for start, stop, place in buffers.gaps[:gaps].tolist():
            ask = self._ask_cache if stop - start <= _MAX_CACHED_BYTES else self._ask_library
            parts += [out[done:place], ask(text[start:stop])]
            done = place
        return b"".join([*parts, out[done:size]]), buffers.line_stops[:lines]

    def _ask_library(self, text: bytes) -> bytes:
        return as_one_line(self._by_library(with_line_ends(text).decode()))


class _NormalizerBuffers(TextBuffers):
    def allocate(self, size: int) -> None:
        super().allocate(size)
        self.out = np.empty(_MAX_GROWTH * size + TEXT_PADDING, np.uint8)
        self.gaps = np.empty((size // 2, 3), np.int32)
        self.line_stops = np.empty(size, np.int32)


class _Neighbours(NamedTuple):
    """Pairs of characters: any of `left`, then any of `right`. A `left` of None matches all."""

    left: str | None
    right: str


def _build_table(steps: Sequence[Component], by_library: Callable[[str], str]) -> NormalizerTable:
    characters = characters_in(r"[^\p{Cn}\p{Co}\p{Cs}]", _TABLE_SIZE)
    codes = to_codes(characters)
    normal_forms = [as_one_line(by_library(char)) for char in characters]
    sizes = np.array([*map(len, normal_forms)])
    widths = 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, side="right")
    fits = sizes <= np.minimum(MAX_REPLACEMENT, _MAX_GROWTH * widths)

    entries = np.zeros(_TABLE_SIZE + 1, ENTRY)
    entries["offset"][codes] = np.cumsum(sizes) - sizes
    entries["size"][codes] = sizes * fits
    entries["opens"] = entries["joins"] = ANYTHING
    entries["joins"][codes[fits]] = 0
    entries["opens"][to_codes(characters_in(_PREPENDS, _TABLE_SIZE))] |= SPACE_AFTER
    bit = SPACE_AFTER
    for left, right in _neighbours_that_matter(steps, characters):
        if left is not None:
            bit <<= 1
            entries["opens"][to_codes(left)] |= bit
        entries["joins"][to_codes(right)] |= ANYTHING if left is None else bit

    printable = slice(0x20, 0x7F)
    is_unchanged = normal_forms[printable] == [char.encode() for char in characters[printable]]
    return NormalizerTable(
        entries,
        np.frombuffer(b"".join(normal_forms) + bytes(MAX_REPLACEMENT), np.uint8).copy(),
        keeps_ascii=is_unchanged and not entries["joins"][printable].any(),
    )


def _neighbours_that_matter(steps: Sequence[Component], characters: str) -> Iterator[_Neighbours]:
    """The pairs of characters that may normalize differently together than alone.

    Listing too many only costs time. The two exact cases keep Hindi and Thai in the kernel.
    """

    def all_of(character_class: str) -> str:
        return characters_in(f"[{character_class}]", _TABLE_SIZE)

    literals = [literal for literal in map(_literal_of, steps) if literal] + ["\r\n"]
    yield _Neighbours(*("".join(literal[at] for literal in literals) for at in (0, 1)))
    kinds = [step["type"] for step in dropwhile(_literal_of, steps)]
    if kinds == ["NFC"]:  # This is Unicode's quick check.
        yield _Neighbours(None, all_of(r"\p{NFC_QC=N}\p{NFC_QC=M}"))
        yield _Neighbours(all_of(r"\P{ccc=0}"), all_of(r"\P{ccc=0}"))
    elif kinds == ["Precompiled"]:  # It takes a grapheme whole only if that is under six bytes.
        short = characters[: characters.index(chr(_FIRST_OF_THREE_BYTES))]
        yield _Neighbours(None, all_of(_PREPENDS) + "".join(set(all_of(_EXTENDS)) & set(short)))
        yield _Neighbours(short, all_of(_EXTENDS))
    else:
        joining = set(all_of(_EXTENDS + _PREPENDS + r"\p{NFC_QC=M}"))
        firsts = {char: {char, unicodedata.normalize("NFKD", char)[0]} for char in characters}
        yield _Neighbours(None, "".join(char for char in characters if firsts[char] & joining))


def _literal_of(step: Component) -> str | None:
    """What a Replace step looks for, if that is several characters of one word."""
    literal = step["pattern"].get("String", "") if step["type"] == "Replace" else ""
    is_in_table = all(ord(char) < _TABLE_SIZE for char in literal)
    return literal if len(literal) > 1 and literal.split() == [literal] and is_in_table else None
