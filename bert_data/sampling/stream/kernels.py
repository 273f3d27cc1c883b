"""Copying spans out of a store, and a keyed permutation that needs no table."""

from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import kernel
from bert_data.native.keyed_random import key_of
from bert_data.sampling.batch_kernels import append_values, copy_word_starts, prefetch_span

ROUNDS = 6
_SPANS_AHEAD = 4


@kernel
def copy_spans(
    ids: Array,
    word_starts: Array,
    starts: Array,
    lengths: Array,
    places: Array,
    copied_ids: Array,
    is_word_start: Array,
) -> None:
    """Copy each span to its place and, unless `is_word_start` is empty, its tokens' bits too."""
    for span in range(len(starts)):
        ahead = min(span + _SPANS_AHEAD, len(starts) - 1)
        prefetch_span(ids, starts[ahead], lengths[ahead])
        start, place, length = starts[span], places[span], lengths[span]
        append_values(copied_ids, place, ids[start : start + length])
        copy_word_starts(word_starts, start, is_word_start[place : place + length])


@kernel
def permute(value: int, size: int, purpose: Any, permuted: Array) -> None:
    """Fill in what each of many random permutations of `range(size)` makes of a value.

    Each is a Feistel network over the next power of four, applied until the result is in range.
    """
    half = 1
    while 1 << 2 * half < size:
        half += 1
    mask = (1 << half) - 1
    for number in range(len(permuted)):
        key, result = key_of(purpose, number), value
        while True:
            left, right = result >> half, result & mask
            for step in range(ROUNDS):
                drawn = int(np.int64(key_of(key, right * ROUNDS + step) >> np.uint64(2)))
                left, right = right, (left + drawn) & mask
            result = left << half | right
            if result < size:
                break
        permuted[number] = result
