"""BPE over characters, as in SentencePiece, compiled. A character with no token becomes its bytes.

Such a model has no words: it merges a whole text at once. But where no merge can join two
characters, each side merges just as it would alone. So we cut there, and cache the parts.
"""

from typing import Any, NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import implements, inline
from bert_data.tokenizers.bpe.merge_kernels import Merges, merge_word, rank_of, room_for_word
from bert_data.tokenizers.driver.cache_kernels import look_up, remember
from bert_data.tokenizers.driver.kernels import Buffers, encode_pre_token, stands_alone
from bert_data.tokenizers.driver.text_kernels import BLANK, code_before, decode_utf8

NO_TOKEN = -1

_HASH_BITS = 22
_SPREAD = 0x2545F4914F6CDD1D


class CharacterBpeTables(NamedTuple):
    character_ids: Array  # for the first code points, and NO_TOKEN for all others; a space is ▁
    byte_ids: Array
    merges: Merges
    joinable: Array  # a bit for each hash of two characters' ids, set if a merge joins such a pair


def joinable_pairs(lefts: Array, rights: Array) -> Array:
    """The `joinable` of these pairs of ids."""
    is_joinable = np.zeros(1 << _HASH_BITS, bool)
    is_joinable[_hash_of(lefts.astype(np.int64), rights.astype(np.int64))] = True
    return np.packbits(is_joinable, bitorder="little")


@inline
def _hash_of(left: Any, right: Any) -> Any:
    return (left << 32 | right) * _SPREAD >> 64 - _HASH_BITS & (1 << _HASH_BITS) - 1


@inline
def _id_of(tables: CharacterBpeTables, code: int) -> int:
    return tables.character_ids[np.uint64(min(code, len(tables.character_ids) - 1))]


@inline
def _may_join(tables: CharacterBpeTables, left: int, right: int) -> bool:
    bit = _hash_of(left, right)
    return min(left, right) != NO_TOKEN and tables.joinable[np.uint64(bit >> 3)] >> (bit & 7) & 1


@inline
def _read_part(
    tables: CharacterBpeTables, text: Array, at: int, end: int, symbols: Array
) -> tuple[int, int]:
    """Read up to the first two characters that no merge joins. Returns the end and the length."""
    length = 0
    while at < end:
        code, width = decode_utf8(text, at)
        symbols[length] = _id_of(tables, code)
        if length and not _may_join(tables, symbols[length - 1], symbols[length]):
            break
        at, length = at + width, length + 1
    return at, length


@implements(encode_pre_token, CharacterBpeTables)
def _encode_pre_token(
    tables: CharacterBpeTables,
    text: Array,
    at: int,
    end: int,
    out: Buffers,
    count: int,
    unknown: int,
) -> tuple[int, int]:
    size = end - at
    symbols, ranks = room_for_word(out.scratch, size)
    while at < end:
        stop, length = _read_part(tables, text, at, end, symbols)
        if symbols[0] == NO_TOKEN:
            for offset in range(stop - at):
                out.ids[count + offset] = tables.byte_ids[text[at + offset]]
            new_count = count + stop - at
        elif length == 1:
            out.ids[count] = symbols[0]
            new_count = count + 1
        else:
            new_count = look_up(out.cache, text, at, stop, out.ids, count)
        if new_count < 0:
            for left in range(length - 1):
                ranks[left] = rank_of(tables.merges, symbols[left], symbols[left + 1])
            new_count = merge_word(tables.merges, out.scratch, size, length, out.ids, count)
            if stands_alone(tables, text, stop):
                remember(out.cache, text, at, stop, out.ids, count, new_count)
        at, count = stop, new_count
    return count, unknown


@implements(stands_alone, CharacterBpeTables)
def _stands_alone(tables: CharacterBpeTables, text: Array, stop: int) -> bool:
    return not _may_join(tables, _id_of(tables, code_before(text, stop)), _id_of(tables, BLANK))
