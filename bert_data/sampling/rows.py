"""A planned instance: a row that lists spans of the token store, and holds no tokens.

A packed instance is several such rows, one for each sequence, which have the same key.
"""

import numpy as np

from bert_data.arrays import Array
from bert_data.sampling.sort_kernels import sort_by_buckets

MAX_ROWS_IN_MEMORY = 1 << 20


def row_type(spans: int) -> np.dtype:
    """The dtype of a row with this many spans. An unused span has length 0.

    The key places the instance in the shuffle, and seeds its masks.
    """
    return np.dtype(
        [
            ("key", np.uint64),
            ("starts", np.int64, (spans,)),
            ("lengths", np.int16, (spans,)),
            ("label", np.int32),
        ],
        align=True,
    )


# BERT's A and B. A single segment leaves B unused.
ROW = row_type(2)
A, B = range(2)


def sorted_by_key(rows: Array) -> Array:
    """A sorted copy of rows. Their keys must be distinct, and spread evenly over some range."""
    keys = rows["key"].copy()
    if len(keys) < 2:
        return rows.copy()
    keys -= keys.min()
    bucket_bits = len(keys).bit_length()
    shift = np.uint64(max(0, int(keys.max()).bit_length() - bucket_bits))
    starts, order = np.zeros((1 << bucket_bits) + 1, np.int32), np.empty(len(keys), np.int32)
    out = np.empty_like(rows)
    sort_by_buckets(rows, keys, shift, starts, order, out)
    return out


def instance_bounds(rows: Array) -> Array:
    """The first row of each packed instance, and then the end."""
    keys = rows["key"]
    return np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [len(keys) > 0]]))
