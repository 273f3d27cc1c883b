"""Dictionary and run-length encoding, for the columns of a Parquet file that hold ids."""

import numpy as np

from bert_data.arrays import Array
from bert_data.native.jit import inline, kernel
from bert_data.sampling.batch_kernels import Predictions

# A run's count and value take at most this many bytes.
RUN_BYTES = 5


@kernel
def build_dictionary(ids: Array, places: Array, distinct: Array, indices: Array) -> int:
    """List the `distinct` ids in ascending order, and each id's index there. Gives their number.

    `places` has a zero for every id up to the largest, and `distinct` as much room.
    """
    for at in range(len(ids)):
        places[np.uint32(ids[at])] = 1
    count = 0
    for id_ in range(len(places)):
        is_used, places[id_] = places[id_], count
        distinct[np.uint64(count)] = id_
        count += is_used
    for at in range(len(ids)):
        indices[at] = places[np.uint32(ids[at])]
    return count


@inline
def _append_run(out: Array, at: int, count: int, index: int) -> int:
    """Append a run of a 16-bit index, unless its count is 0."""
    if not count:
        return at
    header = count << 1
    while header > 0x7F:
        out[at] = header & 0x7F | 0x80
        header >>= 7
        at += 1
    out[at], out[at + 1], out[at + 2] = header, index & 0xFF, index >> 8
    return at + 3


@kernel
def encode_labels(predictions: Predictions, length: int, no_label: int, out: Array) -> int:
    """Write the labels of a batch as runs, and return their size.

    The predictions' `ids` are indices in a dictionary, and `no_label` is that of all other tokens.
    """
    at = 0
    for row in range(len(predictions.ids)):
        done = 0
        for slot in range(predictions.ids.shape[1]):
            if predictions.weights[row, slot]:
                position = predictions.positions[row, slot]
                at = _append_run(out, at, position - done, no_label)
                at = _append_run(out, at, 1, predictions.ids[row, slot])
                done = position + 1
        at = _append_run(out, at, length - done, no_label)
    return at
