"""Random streams that each start from a key, so that no generator is shared.

A stream is a SplitMix64 generator whose start is a hash of (seed, purpose, what it is for). No draw
depends on an earlier document or instance, so the order of the work cannot change the output.
"""

from typing import Any

import numpy as np
import xxhash

from bert_data.arrays import Array
from bert_data.native.jit import inline

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_HALF = 0xFFFFFFFF
_MULTIPLIER_1 = np.uint64(0xBF58476D1CE4E5B9)
_MULTIPLIER_2 = np.uint64(0x94D049BB133111EB)


def purpose_key(*parts: object) -> np.uint64:
    """The key of one kind of draw, such as `purpose_key(seed, "masks")`."""
    return np.uint64(xxhash.xxh3_64_intdigest(" ".join(map(str, parts)).encode()))


def new_stream() -> Array:
    """Room for a stream's state, which `start_stream` fills."""
    return np.zeros(1, np.uint64)


@inline
def mix(value: Any) -> Any:
    """Scramble 64 bits. No two values give the same result."""
    value = (value ^ (value >> np.uint64(30))) * _MULTIPLIER_1
    value = (value ^ (value >> np.uint64(27))) * _MULTIPLIER_2
    return value ^ (value >> np.uint64(31))


@inline
def key_of(purpose: Any, index: int) -> Any:
    """A random-looking key. Within one purpose, no two indices share it."""
    return mix(mix(purpose + np.uint64(index) * _GAMMA) ^ purpose)


@inline
def start_stream(stream: Array, purpose: Any, index: int) -> None:
    stream[0] = key_of(purpose, index)


@inline
def next_bits(stream: Array) -> Any:
    stream[0] += _GAMMA
    return mix(stream[0])


@inline
def two_below(stream: Array, first_limit: int, second_limit: int) -> tuple[Any, Any]:
    """Two random integers, each from half of one draw. A limit must be far below 2**32."""
    bits = np.int64(next_bits(stream))
    return (bits >> 32 & _HALF) * first_limit >> 32, (bits & _HALF) * second_limit >> 32


@inline
def uniform(stream: Array) -> Any:
    """A random float from 0 up to 1."""
    return np.int64(next_bits(stream) >> np.uint64(11)) * 2.0**-53


@inline
def below(stream: Array, limit: int) -> int:
    """A random integer from 0 up to `limit`."""
    return int(uniform(stream) * limit)
