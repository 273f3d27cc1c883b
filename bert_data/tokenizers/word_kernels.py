"""Finding where words start in rows of ids. `words.py` says what a word is."""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import inline, kernel
from bert_data.tokenizers.driver.text_kernels import BLANK

# The flags of a character.
SEPARATE = 1  # punctuation and whitespace, which no word reaches across
ALWAYS_SPLIT = 2  # The tokenizer starts a word here whether or not the text has a space.
STOP = 4  # ends a sentence if a space follows
WIDE_STOP = 8  # ends a sentence with no space, as 。 does
# The next two bits give a character of an unspaced script its length, and are 0 for all others.
LENGTH_SHIFT = 4
UNSPACED = 3 << LENGTH_SHIFT
# These two stand in for the last character of a piece that has none.
ONLY_SPACES = 64
ENDS_SEQUENCE = 128  # [CLS] and [SEP]

# Text counts as segmented if its typical unspaced character is in a word of up to this length:
# 3 ideographs, 5 kana or 10 Thai letters.
LONGEST_SEGMENTED_WORD = 10

# For each id: the flags of its first and last characters, the length of its unspaced ones, and
# whether it has part of a character at either end, as byte-level pieces may.
PIECE = np.dtype([("first", "u1"), ("last", "u1"), ("length", "u1"), ("partial", "u1")])
PARTIAL_START, PARTIAL_END = 1, 2
_LETTER = ord("a")


class WordTables(NamedTuple):
    pieces: Array
    characters: Array  # the flags of each code point; the last serves all beyond it
    token_bytes: Array  # uint8: every piece's bytes
    offsets: Array  # where each id's are
    marks_continuations: bool  # as WordPiece does; others mark a space, which may be missing


@inline
def _read_characters(tables: WordTables, tokens: Array) -> tuple[int, int, int, int]:
    """What `PIECE` records, for the bytes of these tokens together."""
    first, last = -1, ONLY_SPACES
    length = partial = code = missing = 0
    for token in tokens:
        for byte in tables.token_bytes[tables.offsets[token] : tables.offsets[token + 1]]:
            if byte == BLANK and first < 0:
                continue
            if byte & 0xC0 != 0x80:
                missing = int(byte >= 0xC0) + int(byte >= 0xE0) + int(byte >= 0xF0)
                code = byte & 0x3F >> missing if missing else int(byte)
            elif missing:
                missing -= 1
                code = code << 6 | byte & 0x3F
            else:
                partial |= PARTIAL_START
                code = _LETTER
            if not missing:
                last = tables.characters[min(code, len(tables.characters) - 1)]
                first = last if first < 0 else first
                length += (last & UNSPACED) >> LENGTH_SHIFT
    if missing:
        partial, last = partial | PARTIAL_END, 0
    return max(first, 0), last, length, partial


@kernel
def describe_pieces(tables: WordTables, ids: Array) -> None:
    """Fill in `tables.pieces`. `ids` counts from 0."""
    for id_ in range(len(ids)):
        first, last, length, partial = _read_characters(tables, ids[id_ : id_ + 1])
        piece = tables.pieces[id_]
        piece.first, piece.last, piece.length = first, last, min(length, 255)
        piece.partial = partial


@inline
def _read_token(tables: WordTables, tokens: Array, at: int) -> tuple[int, Any, Any, Any]:
    """Read a token, and those that share a character with it. Gives their end, and their flags."""
    piece = tables.pieces[np.uint32(tokens[at])]
    end = at + 1
    if not piece.partial & PARTIAL_END:
        return end, np.int64(piece.first), np.int64(piece.last), np.int64(piece.length)
    while end < len(tokens) and tables.pieces[tokens[end]].partial & PARTIAL_START:
        end += 1
    first, last, length, _ = _read_characters(tables, tokens[at:end])
    return end, np.int64(first), np.int64(last), np.int64(length)


@inline
def _split_at_punctuation(
    tables: WordTables, tokens: Array, starts: Array, at: int
) -> tuple[int, bool]:
    """Mark the words that punctuation makes, up to the end of one sequence.

    Returns that end, and whether the sequence has unspaced text that nobody has segmented.
    """
    before = ONLY_SPACES
    word_length = total = squares = 0
    has_spaces = False
    starts[at] |= not tables.marks_continuations
    while at < len(tokens) and not before & ENDS_SEQUENCE:
        end, first, last, length = _read_token(tables, tokens, at)
        is_space = starts[at] != 0 and not (before | first) & ALWAYS_SPLIT
        # A space between two sentences says nothing of their words.
        is_space = is_space and not before & (WIDE_STOP | ONLY_SPACES)
        # Nor does one beside another script. A space may be a token by itself.
        if is_space and before & UNSPACED and (first & UNSPACED or last & ONLY_SPACES):
            has_spaces = True
        word_length = 0 if is_space else word_length
        squares += length * (2 * word_length + length)
        word_length += length
        total += length
        starts[at] |= (before | first) & SEPARATE != 0 and not before & ONLY_SPACES
        at, before = end, last
    is_segmented = has_spaces and squares <= LONGEST_SEGMENTED_WORD * total
    return at, total > 0 and not is_segmented


@inline
def _split_unspaced_text(tables: WordTables, tokens: Array, starts: Array) -> None:
    at, before = 0, ONLY_SPACES
    while at < len(tokens):
        end, first, last, _ = _read_token(tables, tokens, at)
        starts[at] |= (before | first) & UNSPACED != 0 and not before & ONLY_SPACES
        at, before = end, last


@inline
def _has_unspaced_text(tables: WordTables, tokens: Array) -> bool:
    lengths = 0
    for token in tokens:
        lengths |= tables.pieces[np.uint32(token)].length
    return lengths != 0


@inline
def mark_words(tables: WordTables, tokens: Array, starts: Array) -> None:
    """Add to `starts` the words that no space shows."""
    if tables.marks_continuations and not _has_unspaced_text(tables, tokens):
        return  # WordPiece has split at punctuation already.
    at = 0
    while at < len(tokens):
        end, is_unspaced = _split_at_punctuation(tables, tokens, starts, at)
        if is_unspaced:
            _split_unspaced_text(tables, tokens[at:end], starts[at:end])
        at = end


@kernel
def add_word_starts(
    tables: WordTables, ids: Array, firsts: Array, ends: Array, starts: Array
) -> None:
    """Mark the words in each `ids[first:end]`."""
    for row in range(len(firsts)):
        mark_words(tables, ids[firsts[row] : ends[row]], starts[firsts[row] : ends[row]])
