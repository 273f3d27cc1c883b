"""Merging a word's symbols into tokens: the lowest rank first, and among equals the leftmost."""

from typing import NamedTuple

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import bit_length, lowest_one, prefetch
from bert_data.native.jit import inline, kernel

NO_MERGE = (1 << 21) - 1  # a rank above all others

_ID_BITS = 21
_SPREAD = 0x2545F4914F6CDD1D
_BITS_PER_SLOT = 16
# Up to this many symbols, looking at every pair again for each merge beats keeping a heap.
_SHORT_BITS = 5
_SHORT_WORD = 1 << _SHORT_BITS
_NO_ENTRY = NO_MERGE << _SHORT_BITS
_POSITION_BITS = 32


class Merges(NamedTuple):
    """A vocabulary's merges, as look-up tables."""

    pairs: Array  # a hash table of (left id, right id, rank) in 21 bits each; -1 where empty
    may_merge: Array  # a bit for each hash of a pair, set if `pairs` has such a one
    merged: Array  # for each rank, the id that it makes


def merge_tables(lefts: Array, rights: Array, merged: Array) -> Merges:
    """The tables for the merges `lefts[i] + rights[i] = merged[i]`, small enough to stay cached."""
    pairs = np.full(1 << (len(lefts) * 5 // 4 + 8).bit_length(), -1, np.int64)
    may_merge = np.zeros(len(pairs) * _BITS_PER_SLOT // 64, np.int64)
    merges = Merges(pairs, may_merge, merged.astype(np.int32))
    _fill_tables(merges, lefts.astype(np.int64) << _ID_BITS | rights.astype(np.int64))
    return merges


def scratch_size(symbols: int) -> int:
    return 7 * (symbols + _SHORT_WORD)


@inline
def room_for_word(scratch: Array, size: int) -> tuple[Array, Array]:
    """Arrays for a word's symbols, and for the rank of each one's merge with the next."""
    return scratch[:size], scratch[size : 2 * size]


@inline
def _hash_of(pairs: Array, key: int) -> int:
    return (key * _SPREAD >> 36) & (len(pairs) * _BITS_PER_SLOT - 1)


@inline
def _find_slot(pairs: Array, key: int) -> int:
    """The slot that holds `key`, or the empty one where it belongs."""
    slot = _hash_of(pairs, key) // _BITS_PER_SLOT
    while (pairs[np.uint64(slot)] >> _ID_BITS != key) & (pairs[np.uint64(slot)] >= 0):
        slot = (slot + 1) & (len(pairs) - 1)
    return slot


@inline
def _prefetch_rank(merges: Merges, left: int, right: int) -> None:
    bit = _hash_of(merges.pairs, left << _ID_BITS | right)
    prefetch(merges.may_merge, bit >> 6)
    prefetch(merges.pairs, bit // _BITS_PER_SLOT)


@inline
def rank_of(merges: Merges, left: int, right: int) -> int:
    key = left << _ID_BITS | right
    bit = _hash_of(merges.pairs, key)
    if not merges.may_merge[np.uint64(bit >> 6)] >> (bit & 63) & 1:
        return NO_MERGE
    rank = merges.pairs[np.uint64(_find_slot(merges.pairs, key))] & NO_MERGE
    prefetch(merges.merged, rank)
    return rank


@kernel
def _fill_tables(merges: Merges, keys: Array) -> None:
    for rank in range(len(keys)):
        merges.pairs[_find_slot(merges.pairs, keys[rank])] = keys[rank] << _ID_BITS | rank
        bit = _hash_of(merges.pairs, keys[rank])
        merges.may_merge[bit >> 6] |= 1 << (bit & 63)


@kernel
def rank_all_pairs(merges: Merges, lefts: Array, rights: Array, ranks: Array) -> None:
    for row in range(len(lefts)):
        for column in range(len(rights)):
            ranks[row, column] = rank_of(merges, lefts[row], rights[column])


@inline
def merge_word(
    merges: Merges, scratch: Array, size: int, length: int, ids: Array, count: int
) -> int:
    """Append the tokens of the `length` symbols in `room_for_word`. Returns the new count."""
    symbols, ranks = room_for_word(scratch, size)
    if length <= _SHORT_WORD:
        return _merge_short(merges, symbols[:length], ranks, scratch[2 * size :], ids, count)
    return _merge_long(merges, symbols[:length], ranks, scratch[2 * size :], ids, count)


@inline
def _merge_short(
    merges: Merges, symbols: Array, ranks: Array, room: Array, ids: Array, count: int
) -> int:
    """Scan all pairs for each merge, which needs no branch. Bits mark the symbols that are left."""
    entries = room[:_SHORT_WORD].view(np.int32)
    for at in range(_SHORT_WORD):
        entries[at] = _NO_ENTRY
    for at in range(len(symbols) - 1):
        entries[at] = ranks[at] << _SHORT_BITS | at
    remaining = (1 << len(symbols)) - 1
    least = _least(entries)
    while least < _NO_ENTRY:
        left = least & _SHORT_WORD - 1
        earlier, later = remaining & (1 << left) - 1, remaining & -2 << left
        symbols[left] = symbol = merges.merged[np.uint64(least >> _SHORT_BITS)]
        entries[left] = entries[lowest_one(later)] = _NO_ENTRY
        remaining ^= later & -later
        later &= remaining
        before, after = bit_length(earlier | 1) - 1, lowest_one(later | 1 << len(symbols) - 1)
        _prefetch_rank(merges, symbols[before], symbol)
        _prefetch_rank(merges, symbol, symbols[after])
        if later:
            entries[left] = rank_of(merges, symbol, symbols[after]) << _SHORT_BITS | left
        if earlier:
            entries[before] = rank_of(merges, symbols[before], symbol) << _SHORT_BITS | before
        least = _least(entries)
    while remaining:
        ids[count] = symbols[lowest_one(remaining)]
        count += 1
        remaining &= remaining - 1
    return count


@inline
def _least(entries: Array) -> int:
    least = entries[0]
    for at in range(_SHORT_WORD):
        least = min(least, entries[at])
    return least


@inline
def _merge_long(
    merges: Merges, symbols: Array, ranks: Array, room: Array, ids: Array, count: int
) -> int:
    """Keep the symbols as a linked list, and their pairs in a heap. A merge adds two to that."""
    length = len(symbols)
    after, before, heap = room[:length], room[length : 2 * length + 1], room[2 * length + 1 :]
    size = 0
    ranks[length - 1] = NO_MERGE
    for at in range(length):
        before[at], after[at] = at - 1, at + 1
        size = _push(heap, size, ranks[at], at)
    while size:
        size -= 1
        rank, left = divmod(_pop(heap, size), 1 << _POSITION_BITS)
        if ranks[left] != rank:  # One of the two has changed.
            continue
        right = after[left]
        symbols[left] = merges.merged[rank]
        after[left], before[after[right]] = after[right], left
        ranks[left] = ranks[right] = NO_MERGE
        if after[left] < length:
            ranks[left] = rank_of(merges, symbols[left], symbols[after[left]])
            size = _push(heap, size, ranks[left], left)
        if left:
            ranks[before[left]] = rank_of(merges, symbols[before[left]], symbols[left])
            size = _push(heap, size, ranks[before[left]], before[left])
    at = 0
    while at < length:
        ids[count] = symbols[at]
        count += 1
        at = after[at]
    return count


@inline
def _push(heap: Array, size: int, rank: int, position: int) -> int:
    """Push a pair on the heap, unless it has no merge. Returns the heap's size."""
    if rank == NO_MERGE:
        return size
    entry, at = rank << _POSITION_BITS | position, size
    while at and heap[(at - 1) >> 1] > entry:
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = entry
    return size + 1


@inline
def _pop(heap: Array, size: int) -> int:
    """Take the least entry off the heap. `size` is its size afterwards."""
    top = heap[0]
    at = 0
    while 2 * at + 1 < size:
        lesser = 2 * at + 1
        lesser += heap[lesser + 1] < heap[lesser]
        if heap[size] <= heap[lesser]:
            break
        heap[at], at = heap[lesser], lesser
    heap[at] = heap[size]
    return top
