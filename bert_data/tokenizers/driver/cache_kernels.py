"""The word cache: from a word's raw bytes straight to its ids.

Most words repeat, so most never reach normalizing or matching. A slot is one CPU cache line: the
bytes and their length (24 bytes), up to nine ids, and their number. Each word maps to one slot, and
replaces whichever word was there, so the cache never grows and never probes.
"""

from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import copy_bytes, load8, store8
from bert_data.native.jit import inline

_MAX_BYTES = 23
_MAX_IDS = 9
# `look_up` always writes this many values, so that it need not loop.
IDS_PADDING = _MAX_IDS + 1

_MAX_SLOT_BITS = 18
_SLOT_WIDTH = 16
_IDS, _COUNT = 6, 15
_VALUE_BYTES = 4 * IDS_PADDING

Key = tuple[Any, Any, Any]

# Row n keeps the first n of 24 bytes. A longer word has the last row, and no slot has its key.
_KEY_MASKS = (np.tri(_MAX_BYTES + 2, 32, -1, np.uint8) * np.uint8(0xFF)).view(np.uint64)
_KEY_MASKS[-1] = 0
_SPREAD = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def new_cache(slot_bits: int) -> Array:
    """An empty cache of `2 ** slot_bits` slots, each aligned to a CPU cache line."""
    size = _SLOT_WIDTH << min(slot_bits, _MAX_SLOT_BITS)
    cache = np.zeros(size + _SLOT_WIDTH, np.int32)
    return cache[-cache.ctypes.data % 64 // cache.itemsize :][:size]


@inline
def key_of(text: Array, start: int, stop: int) -> Key:
    length = np.uint64(min(stop - start, _MAX_BYTES + 1))
    return (
        load8(text, start) & _KEY_MASKS[length, 0],
        load8(text, start + 8) & _KEY_MASKS[length, 1],
        load8(text, start + 16) & _KEY_MASKS[length, 2] | length << np.uint64(56),
    )


@inline
def slot_of(cache: Array, key: Key) -> Any:
    hashed = key[0] * _SPREAD[0] + key[1] * _SPREAD[1] + key[2] * _SPREAD[2]
    return np.int64(hashed >> np.uint64(64 - _MAX_SLOT_BITS)) * _SLOT_WIDTH & len(cache) - 1


@inline
def look_up(cache: Array, text: Array, start: int, stop: int, ids: Array, count: int) -> int:
    """Append the ids of `text[start:stop]` to `ids[:count]`. Returns the new count, or -1."""
    key = key_of(text, start, stop)
    return look_in(cache, slot_of(cache, key), key, ids, count)


@inline
def look_in(cache: Array, slot: int, key: Key, ids: Array, count: int) -> int:
    """The same, where the key and its slot are known."""
    first, second, third = load8(cache, slot), load8(cache, slot + 2), load8(cache, slot + 4)
    if (first ^ key[0]) | (second ^ key[1]) | (third ^ key[2]):
        return -1
    copy_bytes(ids, count, cache, slot + _IDS, _VALUE_BYTES)
    return count + cache[np.uint64(slot + _COUNT)]


@inline
def remember(
    cache: Array, text: Array, start: int, stop: int, ids: Array, first: int, end: int
) -> None:
    """Store `ids[first:end]` as the ids of `text[start:stop]`, if both fit."""
    if stop - start > _MAX_BYTES or end - first > _MAX_IDS:
        return
    key = key_of(text, start, stop)
    slot = slot_of(cache, key)
    store8(cache, slot, key[0])
    store8(cache, slot + 2, key[1])
    store8(cache, slot + 4, key[2])
    copy_bytes(cache, slot + _IDS, ids, first, _VALUE_BYTES)
    cache[slot + _COUNT] = end - first
