"""Hashing slices of an array of integers, whatever its type."""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import kernel
from bert_data.native.keyed_random import mix

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_slices(ids: Array, bounds: Array) -> Array:
    """A hash of each `ids[bounds[n] : bounds[n + 1]]`."""
    hashes = np.empty(len(bounds) - 1, np.uint64)
    _hash_each(ids, bounds, hashes)
    return hashes


@kernel
def _hash_each(ids: Array, bounds: Array, hashes: Array) -> None:
    for index in range(len(hashes)):
        values = ids[bounds[index] : bounds[index + 1]]
        state = np.uint64(len(values))
        for at in range(len(values)):
            state = (state ^ state >> np.uint64(32) ^ np.uint64(values[at])) * MULTIPLIER
        hashes[index] = mix(state)
