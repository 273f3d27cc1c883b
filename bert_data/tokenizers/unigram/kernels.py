"""Unigram, compiled: split a pre-token into words, and each into its likeliest pieces."""

from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import implements, inline
from bert_data.tokenizers.driver.kernels import (
    Buffers,
    encode_pre_token,
    note_unknown,
    stands_alone,
)
from bert_data.tokenizers.driver.text_kernels import BLANK, decode_utf8
from bert_data.tokenizers.driver.trie_kernels import (
    NO_NODE,
    NO_VALUE,
    WORD_START,
    child,
    prefetch_child,
    value_at,
)

METASPACE = ord("▁")
# Before a sentence that follows the last one with no space. No UTF-8 text has this byte.
NO_METASPACE = 0xFD
SCRATCH_PER_CHARACTER = 7


class UnigramTables(NamedTuple):
    trie: Array  # of the pieces' code points
    scores: Array  # for each id
    unknown_id: int
    unknown_score: float
    is_dropped: Array  # for the first code points: whether it separates words and belongs to none
    merges_spaces: bool  # whether several spaces count as one


class Lattice(NamedTuple):
    """A word, and for each position the best segmentation of the characters before it."""

    codes: Array
    offsets: Array  # in the text
    totals: Array  # that segmentation's score
    pieces: Array  # its last piece
    starts: Array  # and where that starts
    open_nodes: Array  # the trie's nodes for the pieces that may go on
    open_starts: Array  # and where those start


@inline
def _lattice_in(scratch: Array, size: int) -> Lattice:
    return Lattice(
        scratch[:size],
        scratch[size : 2 * size],
        scratch[2 * size : 3 * size].view(np.float64),
        scratch[3 * size : 4 * size],
        scratch[4 * size : 5 * size],
        scratch[5 * size : 6 * size],
        scratch[6 * size : 7 * size],
    )


@inline
def _read_word(
    tables: UnigramTables, text: Array, at: int, stop: int, word: Lattice
) -> tuple[int, int]:
    """Read one word, and put ▁ before it unless told not to. Returns its end and its length."""
    # The code points that come before the word's first letter.
    lead = int(text[at] != NO_METASPACE)
    at += 1 - lead
    word.codes[0] = METASPACE
    word.offsets[0] = at
    length = 0
    while at < stop:
        code, width = decode_utf8(text, at)
        is_dropped = code < len(tables.is_dropped) and tables.is_dropped[code]
        if is_dropped or code == BLANK or code == METASPACE:
            if length:
                break
            is_merged = code == BLANK and at + 1 < stop and text[at + 1] == BLANK
            lead = 1
            length = int(not (is_dropped or (is_merged and tables.merges_spaces)))
        else:
            length = max(length, lead)
            word.codes[length] = code
            word.offsets[length] = at
            length += 1
        at += width
    word.offsets[length] = at
    return at, length


@inline
def _consider_piece(word: Lattice, start: int, stop: int, piece: int, score: float) -> None:
    """Take a piece if it improves the score. In a tie the longer one stays, as it came first."""
    total = word.totals[start] + score
    if total > word.totals[stop]:
        word.totals[stop] = total
        word.pieces[stop] = piece
        word.starts[stop] = start


@inline
def _viterbi(tables: UnigramTables, word: Lattice, length: int) -> None:
    """Fill the lattice. A character that is not a piece by itself may count as unknown.

    All open pieces take each character together, so that they wait for memory only once.
    """
    word.totals[0] = 0.0
    count = 0
    for at in range(length):
        code, following = word.codes[at], word.codes[min(at + 1, length - 1)]
        word.totals[at + 1] = -np.inf
        word.open_nodes[count], word.open_starts[count] = WORD_START, at
        is_known = False
        still_open = 0
        for each in range(count + 1):
            node, start = child(tables.trie, word.open_nodes[each], code), word.open_starts[each]
            if node == NO_NODE:
                continue
            prefetch_child(tables.trie, node, following)
            word.open_nodes[still_open], word.open_starts[still_open] = node, start
            still_open += 1
            piece = value_at(tables.trie, node)
            if piece != NO_VALUE:
                _consider_piece(word, start, at + 1, piece, tables.scores[piece])
                is_known = start == at
        if not is_known:
            _consider_piece(word, at, at + 1, tables.unknown_id, tables.unknown_score)
        count = still_open


@inline
def _reverse(ids: Array, first: int, end: int) -> None:
    for offset in range((end - first) // 2):
        ids[first + offset], ids[end - 1 - offset] = ids[end - 1 - offset], ids[first + offset]


@implements(encode_pre_token, UnigramTables)
def _encode_pre_token(
    tables: UnigramTables, text: Array, at: int, end: int, out: Buffers, count: int, unknown: int
) -> tuple[int, int]:
    word = _lattice_in(out.scratch, end - at + 2)
    while at < end:
        at, stop = _read_word(tables, text, at, end, word)
        _viterbi(tables, word, stop)
        first = count
        while stop:
            piece, start = word.pieces[stop], word.starts[stop]
            if piece == tables.unknown_id:
                while start and word.pieces[start] == piece:  # Unknown neighbours make one token.
                    start = word.starts[start]
                unknown = note_unknown(out, unknown, text, word.offsets[start], word.offsets[stop])
            out.ids[count] = piece
            count += 1
            stop = start
        _reverse(out.ids, first, count)
    return count, unknown


@implements(stands_alone, UnigramTables)
def _stands_alone(tables: UnigramTables, text: Array, stop: int) -> bool:
    return True
