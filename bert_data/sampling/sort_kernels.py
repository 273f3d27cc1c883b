"""Sorting planned rows by their keys."""

from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import kernel


@kernel
def sort_by_buckets(
    rows: Array, keys: Array, shift: Any, starts: Array, order: Array, out: Array
) -> None:
    """Copy the rows to `out` in the order of their keys, by a bucket sort.

    `key >> shift` is a key's bucket, and `starts` has a zero for each bucket and one more. A bucket
    gets about one key, which leaves an insertion sort little to do.
    """
    for key in keys:
        starts[(key >> shift) + np.uint64(1)] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for place in range(len(keys)):
        bucket = keys[place] >> shift
        order[starts[bucket]] = place
        starts[bucket] += 1
    for end in range(1, len(order)):
        place, at = order[end], end
        while at and keys[order[at - 1]] > keys[place]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = place
    for at in range(len(order)):
        out[at] = rows[order[at]]
