"""Python's `random.Random`, draw for draw: MT19937, and how Python turns its words into numbers.

A stream is one uint32 array: the generator's state, the words it yields next, and how many of
those are used. The tests compare it with the `random` module.
"""

import random
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.native.intrinsics import bit_length
from bert_data.native.jit import inline

_SIZE, _SHIFT = 624, 397
_USED = 2 * _SIZE


def new_stream(seed: int) -> Array:
    """A stream as `random.Random(seed)` starts it, so that every seed works alike."""
    stream = np.zeros(_USED + 1, np.uint32)
    stream[:_SIZE] = random.Random(seed).getstate()[1][:_SIZE]
    stream[_USED] = _SIZE
    return stream


@inline
def _twist(word: int, following: int, distant: int) -> int:
    mixed = word & 0x80000000 | following & 0x7FFFFFFF
    return distant ^ mixed >> 1 ^ (mixed & 1) * 0x9908B0DF


@inline
def _refill(stream: Array) -> None:
    for at in range(_SIZE - _SHIFT):
        stream[at] = _twist(stream[at], stream[at + 1], stream[at + _SHIFT])
    for at in range(_SIZE - _SHIFT, _SIZE - 1):
        stream[at] = _twist(stream[at], stream[at + 1], stream[at + _SHIFT - _SIZE])
    stream[_SIZE - 1] = _twist(stream[_SIZE - 1], stream[0], stream[_SHIFT - 1])
    for at in range(_SIZE):
        word = stream[at] ^ stream[at] >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        stream[_SIZE + at] = word ^ word >> 18
    stream[_USED] = 0


@inline
def _next_word(stream: Array) -> Any:
    if stream[_USED] == _SIZE:
        _refill(stream)
    stream[_USED] += 1
    return np.int64(stream[_SIZE + stream[_USED] - 1])


@inline
def _bits_for(stream: Array, limit: int) -> int:
    """Python's `getrandbits(limit.bit_length())`."""
    bits = bit_length(limit)
    low = _next_word(stream)
    if bits <= 32:
        return low >> 32 - bits
    return low | _next_word(stream) >> 64 - bits << 32


@inline
def uniform(stream: Array) -> Any:
    """Python's `random()`."""
    high = _next_word(stream) >> 5
    return (high << 26 | _next_word(stream) >> 6) * 2.0**-53


@inline
def below(stream: Array, limit: int) -> int:
    """Python's `randrange(limit)`, which draws until it hits, even when the limit is 1."""
    while True:
        value = _bits_for(stream, limit)
        if value < limit:
            return value


@inline
def shuffle(stream: Array, items: Array) -> None:
    """Python's `shuffle`. A rejected draw swaps an item with itself, which needs no branch."""
    last = len(items) - 1
    while last > 0:
        draw = _bits_for(stream, last + 1)
        other = min(draw, last)
        items[last], items[other] = items[other], items[last]
        last -= draw <= last
