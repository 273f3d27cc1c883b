"""BERT's tokenizer, compiled: UTF-8 to normalized words by table, and words to pieces by trie.

The text ends in LF. Nothing on one side of ASCII whitespace affects the words on the other.
"""

from typing import NamedTuple

from bert_data.arrays import Array
from bert_data.native.intrinsics import bytes_before_blank
from bert_data.native.jit import implements, inline
from bert_data.tokenizers.driver.kernels import (
    NEEDS_PYTHON,
    Buffers,
    encode_pre_token,
    note_unknown,
    stands_alone,
)
from bert_data.tokenizers.driver.text_kernels import BLANK, JOINED, NEWLINE, decode_utf8
from bert_data.tokenizers.driver.trie_kernels import (
    NO_NODE,
    NO_VALUE,
    WORD_REST,
    WORD_START,
    child,
    value_at,
)

# What the tokenizer does with a character.
LETTER = 0  # Extends the word.
EXPANDING = 1  # Extends it by several characters, as a Hangul syllable does when decomposed.
DROPPED = 2
SPACE = 3
IDEOGRAPH = 4  # A word by itself.
PUNCTUATION = 5  # Likewise.
CONTEXTUAL = 6  # Depends on its neighbours, so plain Python must tokenize the pre-token.

# A table entry is `value << VALUE_SHIFT | flag | kind`. The value is the normalized character, or
# for EXPANDING a row of `expansions`.
KIND_BITS = 7
MAY_START_PROTECTED = 8
VALUE_SHIFT = 4

# Protected token i is read as one character, FIRST_PROTECTED + i, which no text can hold.
FIRST_PROTECTED = 0x110000


class CharacterTable(NamedTuple):
    entries: Array  # int32, one for each code point
    expansions: Array  # int32 [n, 3], padded with 0
    protected: Array  # uint8: the protected tokens, each followed by a space


class WordpieceTables(NamedTuple):
    characters: CharacterTable
    trie: Array
    unknown_id: int


@inline
def _is_whitespace(byte: int) -> bool:
    return byte == BLANK or byte == NEWLINE or byte == 0x09 or byte == 0x0D


@inline
def end_of_pre_token(text: Array, at: int) -> int:
    """The offset of the next ASCII whitespace."""
    while True:
        at += bytes_before_blank(text, at)
        if _is_whitespace(text[at]):
            return at
        at += 1


@inline
def _longest_protected(text: Array, at: int, protected: Array) -> tuple[int, int]:
    """The index and byte length of the longest protected token at `at`; length 0 if none."""
    best_index = best_length = index = length = 0
    matches = True
    for byte in protected:
        if byte != BLANK:
            matches = matches and text[at + length] == byte
            length += 1
            continue
        if matches and length > best_length:
            best_index, best_length = index, length
        index = index + 1
        length = 0
        matches = True
    return best_index, best_length


@inline
def read_word(
    text: Array, at: int, stop: int, table: CharacterTable, word: Array
) -> tuple[int, int, int]:
    """Read one word of a pre-token into `word`. Returns where it ends, its length and its kind.

    The length is 0 at a Unicode space, at a contextual character, and when only dropped characters
    are left. It goes no higher than `len(word)`, which therefore means "too long".
    """
    length = 0
    last = len(word) - 1
    while at < stop:
        code, width = decode_utf8(text, at)
        entry = table.entries[code]
        kind, value = entry & KIND_BITS, entry >> VALUE_SHIFT
        if entry & MAY_START_PROTECTED:
            index, size = _longest_protected(text, at, table.protected)
            if size:
                kind, value, width = PUNCTUATION, FIRST_PROTECTED + index, size
        if kind == LETTER:
            word[min(length, last)] = value
            length += 1
        elif kind == EXPANDING:
            for column in range(3):
                if table.expansions[value, column]:
                    word[min(length, last)] = table.expansions[value, column]
                    length += 1
        elif kind == CONTEXTUAL:
            return at, 0, CONTEXTUAL
        elif kind != DROPPED:
            if length:
                break
            word[0] = value
            return at + width, 0 if kind == SPACE else 1, kind
        at += width
    return at, min(length, len(word)), LETTER


@inline
def _match_pieces(trie: Array, word: Array, length: int, ids: Array, count: int) -> int:
    """Append the word's pieces by greedy longest match. Returns the new count, or -1."""
    start, root = 0, WORD_START
    while start < length:
        node = root
        piece = NO_VALUE
        stop = start
        for at in range(start, length):
            node = child(trie, node, word[at])
            if node == NO_NODE:
                break
            if value_at(trie, node) != NO_VALUE:
                piece, stop = value_at(trie, node), at + 1
        if piece == NO_VALUE:
            return -1
        ids[count] = piece
        count += 1
        start, root = stop, WORD_REST
    return count


@implements(encode_pre_token, WordpieceTables)
def _encode_pre_token(
    tables: WordpieceTables,
    text: Array,
    at: int,
    stop: int,
    out: Buffers,
    count: int,
    unknown: int,
) -> tuple[int, int]:
    word = out.scratch
    follows_word = False
    at += text[at] == BLANK
    while at < stop:
        start, first = at, count
        at, length, kind = read_word(text, at, stop, tables.characters, word)
        if kind == CONTEXTUAL:
            return NEEDS_PYTHON, unknown
        is_word = kind == LETTER or kind == IDEOGRAPH
        if length:
            too_long = length == len(word)
            count = -1 if too_long else _match_pieces(tables.trie, word, length, out.ids, first)
            if count < 0:
                out.ids[first] = tables.unknown_id
                count = first + 1
                unknown = note_unknown(out, unknown, text, start, at)
            if is_word and follows_word:
                out.ids[first] |= JOINED
        follows_word = is_word
    return count, unknown


@implements(stands_alone, WordpieceTables)
def _stands_alone(tables: WordpieceTables, text: Array, stop: int) -> bool:
    return True
