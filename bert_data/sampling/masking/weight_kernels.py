"""Finding the words of a weights file in sequences of ids.

Words are matched by their bytes, not their ids, since a Korean stem can end in the middle of a
piece. A token's bytes are as in running text: " un", "able".
"""

from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import inline, kernel
from bert_data.tokenizers.driver.text_kernels import BLANK
from bert_data.tokenizers.driver.trie_kernels import NO_NODE, NO_VALUE, WORD_START, child, value_at

# A trie value is `weight << 1 | is_stem`. A stem matches the start of a word; others, a whole one.
IS_STEM = 1
# Weights are fixed-point, so that a draw is the same on every machine. This is an unlisted word's.
ORDINARY_WEIGHT = 1024

_UNDECIDED = -1
_ANY_BIT = 63


class WeightLexicon(NamedTuple):
    """A trie of the weighted words, with lookup tables for each token id."""

    trie: Array
    token_bytes: Array  # uint8, every piece's bytes
    offsets: Array  # where each id's are
    # Walking the trie for every word would take longer than all else. So for each id, as the first
    # piece of a word:
    weights: Array  # int32 [ids, 2]: its weight if the word goes on, and if it ends there
    next_byte_bits: Array  # int64: the `_bit` of each byte with which an entry goes on after it
    first_byte_bit: Array  # uint8: the `_bit` of its own first byte
    walk_from_root: Array  # int32 [ids, 2]: what `_walk` gives from the root


@inline
def _walk(lexicon: WeightLexicon, node: int, token: int) -> tuple[int, int]:
    """The node after a piece's bytes, and the value of the last stem that ends within them."""
    stem = NO_VALUE
    for at in range(lexicon.offsets[token], lexicon.offsets[token + 1]):
        node = child(lexicon.trie, node, lexicon.token_bytes[at])
        if node == NO_NODE:
            break
        value = value_at(lexicon.trie, node)
        if value != NO_VALUE and value & IS_STEM:
            stem = value
    return node, stem


@inline
def _bit(byte: int, follows_space: bool) -> int:
    """A byte's bit in a 64-bit filter.

    There are separate ranges for bytes within a word, letters after a space, and signs after a
    space.
    """
    if not follows_space:
        return byte % 26
    return 26 + byte % 26 if byte >= 0x41 else 52 + byte % 11


@inline
def _next_byte_bits(trie: Array, node: int) -> int:
    bits = 1 << _ANY_BIT
    after_space = child(trie, node, BLANK)
    for byte in range(256):
        if byte != BLANK and child(trie, node, byte) != NO_NODE:
            bits |= 1 << _bit(byte, False)
        if after_space != NO_NODE and child(trie, after_space, byte) != NO_NODE:
            bits |= 1 << _bit(byte, True)
    return bits


@kernel
def fill_shortcuts(lexicon: WeightLexicon) -> None:
    """Fill the lexicon's lookup tables from its trie."""
    for token in range(len(lexicon.weights)):
        node, stem = _walk(lexicon, WORD_START, token)
        lexicon.walk_from_root[token, 0], lexicon.walk_from_root[token, 1] = node, stem
        lexicon.weights[token, :] = ORDINARY_WEIGHT if stem == NO_VALUE else stem >> 1
        lexicon.next_byte_bits[token] = (
            0 if node == NO_NODE else _next_byte_bits(lexicon.trie, node)
        )
        if node != NO_NODE and value_at(lexicon.trie, node) != NO_VALUE:
            lexicon.weights[token, 1] = value_at(lexicon.trie, node) >> 1
        piece = lexicon.token_bytes[lexicon.offsets[token] : lexicon.offsets[token + 1]]
        spaces = int(len(piece) > 0 and piece[0] == BLANK)
        has_text = spaces < len(piece)
        lexicon.first_byte_bit[token] = _bit(piece[spaces], spaces > 0) if has_text else _ANY_BIT


@inline
def _longest_match(
    lexicon: WeightLexicon, tokens: Array, boundaries: Array, at: int
) -> tuple[int, int]:
    """The weight of the longest entry that starts at `at`, and the token after it."""
    weight, end = ORDINARY_WEIGHT, at + 1
    node, value = lexicon.walk_from_root[tokens[at], 0], lexicon.walk_from_root[tokens[at], 1]
    while True:
        at += 1
        ends_word = node != NO_NODE and (at == len(tokens) or boundaries[at] != 0)
        if ends_word and value_at(lexicon.trie, node) != NO_VALUE:
            value = value_at(lexicon.trie, node)
        if value != NO_VALUE:
            weight, end = value >> 1, at
        if node == NO_NODE or at == len(tokens):
            return weight, end
        node, value = _walk(lexicon, node, tokens[at])


@inline
def _weigh_by_table(lexicon: WeightLexicon, tokens: Array, starts: Array, weights: Array) -> None:
    """Look up each token's weight, without branches. _UNDECIDED means a longer entry may match."""
    following, following_starts = tokens[1:], starts[1:]
    for at in range(len(following)):
        token = np.uint32(tokens[at])
        may_go_on = (
            lexicon.next_byte_bits[token]
            >> np.int64(lexicon.first_byte_bit[np.uint32(following[at])])
            & 1
        )
        weight = lexicon.weights[token, following_starts[at] & 1] | -may_go_on
        weights[at] = ORDINARY_WEIGHT + (weight - ORDINARY_WEIGHT) * (starts[at] & 1)
    if len(tokens) and starts[len(following)]:
        weights[len(following)] = _UNDECIDED


@kernel
def weigh_tokens(
    lexicon: WeightLexicon,
    ids: Array,
    boundaries: Array,
    firsts: Array,
    ends: Array,
    weights: Array,
) -> None:
    """Give each token of each `ids[first:end]` the weight of the entry that covers it.

    `weights` start out ordinary.
    """
    for row in range(len(firsts)):
        first, stop = firsts[row], ends[row]
        tokens, starts, found = ids[first:stop], boundaries[first:stop], weights[first:stop]
        _weigh_by_table(lexicon, tokens, starts, found)
        for at in range(len(tokens)):
            if found[at] == _UNDECIDED:
                weight, end = _longest_match(lexicon, tokens, starts, at)
                for each in range(at, end):
                    found[each] = weight
